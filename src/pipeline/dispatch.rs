//! Passing bytes, events and operations from one handler to the next.

use super::backlog::Notice;
use super::chain::Note;
use super::layout::{Layout, NOBODY, Node};
use super::{Context, Deferred, Event, Operation, Pipeline, Roles, Stages, Stop};
use crate::error::{Error, Result};
use crate::handle::{HandlerId, OUTSIDE};

/// How many read callbacks are timed one by one after a slow burst.
const VIGIL_CALLS: u32 = 100_000;

impl Pipeline<'_> {
    /// Gives the channel its handlers, and tells each.
    pub fn start(&self, stages: &Stages) {
        self.chain.layout.set(Some(self.workshop.layout_for(stages)));
        self.chain.unadded.set(1);
        self.finish_adding();
    }

    /// A handler's `added` may reach later handlers, which must have been added by then.
    #[inline]
    pub(super) fn finish_adding(&self) {
        if self.chain.unadded.get() != NOBODY {
            self.add_the_rest();
        }
    }

    /// What a handler sends towards the head meets only handlers that were added before it.
    #[inline]
    fn finish_adding_for(&self, from: HandlerId) {
        if from == OUTSIDE {
            self.finish_adding();
        }
    }

    #[cold]
    fn add_the_rest(&self) {
        while self.chain.unadded.get() != NOBODY {
            let (layout, id) = (self.layout(), self.chain.unadded.get());
            let node = layout.nodes.get(usize::from(id) - 1);
            self.chain.unadded.set(if node.is_some() { id + 1 } else { NOBODY });
            if let Some(node) = node {
                self.tell_added(node);
            }
        }
    }

    pub(super) fn tell_added(&self, node: &Node) {
        if node.roles.any(Roles::BATCHES) {
            self.post(node.id, Notice::Added);
        } else {
            // Other threads' writes wait until the handler is ready for them.
            self.encoding(|| {
                // What an encoder writes here is a preamble to all that it will encode.
                self.chain.set_note(Note::Adding, !node.roles.any(Roles::WRITES));
                self.call(node, |ctx| node.handler().added(ctx));
            });
        }
    }

    #[inline(always)]
    pub(super) fn context(&self, node: &Node) -> Context<'_> {
        Context {
            pipeline: self,
            id: self.channel.context(node.id),
            word: if node.roles.any(Roles::FOREIGN) { self.chain.word(node.id) } else { 0 },
        }
    }

    /// Calls a handler, and reports it if it blocks the loop.
    pub(super) fn call<R>(&self, node: &Node, body: impl FnOnce(&Context<'_>) -> R) -> R {
        if !node.roles.any(Roles::FOREIGN) {
            return body(&self.context(node));
        }
        let started = self.transport.stopwatch();
        let result = body(&self.context(node));
        self.transport.report_if_slow(started, &|| format!("handler {:?}", node.stage.name));
        result
    }

    /// Times a whole burst of reads, since a clock per frame would cost as much as the frame.
    #[inline]
    pub(super) fn burst(&self, layout: &Layout, body: impl FnOnce()) {
        let started = self.transport.stopwatch();
        body();
        let suspects = || {
            let foreign = layout.nodes.iter().filter(|node| node.roles.any(Roles::FOREIGN));
            let names: Vec<_> = foreign.map(|node| format!("{:?}", node.stage.name)).collect();
            format!("handler {}", names.join(" or "))
        };
        if self.transport.report_if_slow(started, &suspects) {
            self.workshop.vigil.set(VIGIL_CALLS);
        }
    }

    /// Bytes from the transport.
    pub fn read(&self, bytes: &[u8]) {
        let layout = self.layout();
        self.burst(&layout, || self.read_from(&layout, 0, bytes));
    }

    #[inline(always)]
    pub fn fire_read(&self, from: HandlerId, bytes: &[u8]) -> Result {
        let context = self.channel.context(from);
        self.workshop.silent_decoder.update(|silent| silent.filter(|silent| *silent != context));
        self.finish_adding();
        let layout = self.layout();
        self.read_from(&layout, layout.after(from)?, bytes);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn read_from(&self, layout: &Layout, start: usize, bytes: &[u8]) {
        let reader = layout.reader_from(start);
        self.tell_observers(layout, start, reader);
        match reader {
            Some(index) => self.enter(layout, index, bytes),
            None => self.transport.unconsumed_read(bytes),
        }
    }

    #[inline]
    pub(super) fn tell_observers(&self, layout: &Layout, start: usize, reader: Option<usize>) {
        if layout.roles.any(Roles::OBSERVES) {
            self.tell_observers_slowly(layout, start, reader);
        }
    }

    #[inline(never)]
    fn tell_observers_slowly(&self, layout: &Layout, start: usize, reader: Option<usize>) {
        let passed = &layout.nodes[start..reader.unwrap_or(layout.nodes.len())];
        for node in passed.iter().filter(|node| node.plays(Roles::OBSERVES)) {
            node.handler().observe_read(&self.context(node));
        }
    }

    #[inline(always)]
    pub(super) fn enter(&self, layout: &Layout, index: usize, bytes: &[u8]) {
        let node = &layout.nodes[index];
        let is_usual = node.roles.any(Roles::READS)
            && !self.chain.is_stopped()
            && self.workshop.vigil.get() == 0;
        if is_usual && !self.must_wait(node) {
            node.handler().read(&self.context(node), bytes);
        } else {
            self.enter_slowly(layout, index, bytes);
        }
    }

    #[inline(never)]
    fn enter_slowly(&self, layout: &Layout, index: usize, bytes: &[u8]) {
        let node = &layout.nodes[index];
        if self.chain.is_stopped_by(Stop::Discard) {
            return;
        }
        if self.must_wait(node) {
            self.hold_for(node, bytes);
        } else {
            self.let_in(layout, index, bytes);
        }
    }

    #[inline(always)]
    pub(super) fn let_in(&self, layout: &Layout, index: usize, bytes: &[u8]) {
        let node = &layout.nodes[index];
        if node.roles.any(Roles::DECODES) {
            self.decode(layout, index, bytes);
        } else if node.roles.any(Roles::BATCHES) {
            self.queue_frame(&self.local(node.id), bytes, 0);
        } else {
            self.workshop.vigil.update(|calls| calls.saturating_sub(1));
            self.call(node, |ctx| node.handler().read(ctx, bytes));
        }
    }

    /// Whether input for `node` must queue behind what it already holds.
    #[inline(always)]
    pub(super) fn must_wait(&self, node: &Node) -> bool {
        node.gated.get() || self.chain.find(node.id).is_some_and(|local| local.waiting.get())
    }

    pub(super) fn hold(&self, id: HandlerId, bytes: &[u8]) {
        let local = self.local(id);
        let mut held = local.held.take();
        self.accumulate(&mut held, bytes);
        local.held.replace(held);
        local.waiting.set(true);
        self.transport.attend();
    }

    /// False only if no handler plays `role`.
    #[inline]
    pub fn may_have(&self, role: Roles) -> bool {
        self.chain.layout.with(|layout| layout.roles.any(role)) == Some(true)
    }

    #[inline]
    pub fn complete_read(&self) {
        if self.may_have(Roles::READ_COMPLETE) {
            let _ = self.fire(OUTSIDE, Event::ReadComplete);
        }
    }

    pub fn fire(&self, from: HandlerId, event: Event) -> Result {
        self.finish_adding();
        let layout = self.layout();
        let start = layout.after(from)?;
        if matches!(event, Event::InputShutdown) && self.delays_end(&layout, start) {
            self.local(OUTSIDE).rare(|rare| rare.parked_end = Some(from));
            self.transport.attend();
        } else {
            self.fire_from(&layout, start, event);
        }
        Ok(())
    }

    pub(super) fn fire_from(&self, layout: &Layout, start: usize, event: Event) {
        let wants = |node: &&Node| match event {
            Event::ReadComplete => node.plays(Roles::READ_COMPLETE),
            _ => node.is_live(),
        };
        let Some(node) = layout.nodes[start..].iter().find(wants) else {
            return self.transport.unconsumed(event);
        };
        if node.roles.any(Roles::BATCHES) {
            return match event {
                Event::Writability(_) => self.post_ahead_of_frames(node.id, event),
                _ => self.post(node.id, Notice::Event(event)),
            };
        }
        if matches!(event, Event::InputShutdown) && self.cut_off(node) {
            // If the decoder is replaced before its error is delivered, the end is still owed.
            let before = start.checked_sub(1).map_or(OUTSIDE, |index| layout.nodes[index].id);
            return self.local(OUTSIDE).rare(|rare| rare.parked_end = Some(before));
        }
        self.call(node, |ctx| node.handler().event(ctx, event));
    }

    /// Fails a decoder that holds part of a frame, and returns whether it did.
    pub(super) fn cut_off(&self, node: &Node) -> bool {
        let partial = self.chain.find(node.id).map_or(0, |local| local.held.borrow().len());
        if partial > 0 {
            self.fail_decoder(node.id, node.handler().cut_off(partial));
        }
        partial > 0
    }

    /// Reports a failure of the handler's own, to that handler first, once no callback is
    /// running. A decoder's failure always closes the channel.
    pub fn raise(&self, id: HandlerId, error: Error) -> Result {
        let layout = self.layout();
        if id != OUTSIDE && layout.nodes[layout.index_of(id)?].plays(Roles::DECODES) {
            self.fail_decoder(id, error);
            return Ok(());
        }
        self.defer(Deferred::Raise(id, error))
    }

    pub fn defer(&self, item: Deferred) -> Result {
        let (Deferred::Read(id, _)
        | Deferred::Event(id, _)
        | Deferred::Raise(id, _)
        | Deferred::Take(id, _)) = item;
        self.layout().after(id)?;
        if matches!(item, Deferred::Raise(..)) {
            self.interrupt();
        }
        self.local(OUTSIDE).rare(|rare| rare.deferred.push_back(item));
        self.transport.attend();
        Ok(())
    }

    /// Stops delivery at the next frame, so that the loop can tell the handlers something first.
    pub fn interrupt(&self) {
        self.stop(Stop::Notice);
    }

    pub fn stop(&self, reason: Stop) {
        self.chain.set_stop(reason, true);
        if self.chain.noted(Note::RunOut) {
            self.transport.interrupt_run();
        }
        self.transport.attend();
    }

    pub fn resume(&self, reason: Stop) {
        if self.chain.is_stopped_by(reason) {
            self.chain.set_stop(reason, false);
            self.transport.attend();
            if !matches!(reason, Stop::User) {
                // The peer could not be heard meanwhile, so its silence starts now.
                self.tell_observers(&self.layout(), 0, None);
            }
        }
    }

    /// Whether a handler between `id` and the head plays `role`.
    #[inline]
    pub fn has_before(&self, id: HandlerId, role: Roles) -> Result<bool> {
        Ok(self.layout().before(id, role)?.is_some())
    }

    /// The first that sees what `from` writes.
    pub fn encoder_before(&self, from: HandlerId) -> Option<HandlerId> {
        Some(self.layout().before(from, Roles::WRITES).ok()??.id)
    }

    /// Whether what `from` writes goes through `encoder`.
    pub fn writes_through(&self, from: HandlerId, encoder: HandlerId) -> bool {
        let layout = self.layout();
        let mut before = layout.nodes.iter().take_while(|node| node.id != from);
        before.any(|node| node.id == encoder && node.is_live())
    }

    pub fn write(&self, from: HandlerId, bytes: &[u8]) -> Result {
        if !self.chain.is_direct(from) {
            self.finish_adding_for(from);
            if let Some(node) = self.layout().before(from, Roles::WRITES)? {
                return self.encoding(|| node.handler().write(&self.context(node), bytes));
            }
            self.chain.direct.set(from);
        }
        self.transport.write(bytes)
    }

    pub fn operate(&self, from: HandlerId, operation: Operation) -> Result {
        self.finish_adding_for(from);
        match self.layout().before(from, Roles::OPERATES)? {
            Some(node) => {
                self.encoding(|| self.call(node, |ctx| node.handler().operate(ctx, operation)))
            }
            None => self.transport.perform(operation),
        }
        Ok(())
    }

    /// Calls made inside `body` are part of an outbound operation, not new ones.
    #[inline]
    pub fn encoding<R>(&self, body: impl FnOnce() -> R) -> R {
        let outer = (self.chain.is_encoding(), self.chain.is_adding());
        self.chain.set_note(Note::Encoding, true);
        self.chain.set_note(Note::Adding, false);
        let result = body();
        self.chain.set_note(Note::Encoding, outer.0);
        self.chain.set_note(Note::Adding, outer.1);
        result
    }

    /// A handler's alarm is due.
    pub fn ring(&self, id: HandlerId) {
        let layout = self.layout();
        if let Some(node) = layout.nodes.iter().find(|node| node.id == id && node.is_live()) {
            self.local(id).alarm.set(None);
            node.handler().alarm(&self.context(node));
        }
    }

    /// The live handler called `name`.
    pub fn find(&self, name: &str) -> Result<HandlerId> {
        let layout = self.layout();
        Ok(layout.nodes[layout.named(name)?].id)
    }
}
