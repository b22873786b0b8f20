//! One channel's pipeline state, small enough to keep for every idle connection.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::iter;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::backlog::Backlog;
use super::layout::{Layout, NOBODY};
use super::local::Local;
use super::{Buffers, Lent, Stages, Transport};
use crate::handle::{ChannelId, ContextId, HandlerId, OUTSIDE};

/// Enough for every channel of a busy turn.
const KEPT_SPARES: usize = 2048;

/// A reason not to deliver the next frame. Each is raised and lowered independently.
#[derive(Clone, Copy)]
pub enum Stop {
    User = 1,
    Unwritable = 1 << 1,
    /// A linked sink is unwritable.
    Link = 1 << 2,
    /// A batch host is behind.
    Backlog = 1 << 3,
    /// Handlers were added or removed, and held input may have to move.
    Rearranging = 1 << 4,
    /// An event is waiting for the outermost callback to return.
    Notice = 1 << 5,
    /// Input is no longer wanted.
    Discard = 1 << 6,
}

#[derive(Clone, Copy)]
pub(super) enum Note {
    /// An outbound handler is running.
    Encoding = 1,
    /// A batch host has a run that it has not finished.
    RunOut = 1 << 1,
    /// A decoder's error is waiting its turn.
    Failing = 1 << 2,
    /// Removed handlers are still in the layout.
    Lingering = 1 << 3,
    /// Every handler has been removed, and none may be added.
    Ending = 1 << 4,
    /// A handler is being told that it was added, and is no encoder, nor is one running inside that.
    Adding = 1 << 5,
    /// A decoder waits until the batch hosts have nothing left.
    InStep = 1 << 6,
}

/// What all the pipelines of one loop share.
#[derive(Default)]
pub struct Workshop {
    pub buffers: Buffers,
    locals: RefCell<Vec<Rc<Local>>>,
    #[expect(clippy::vec_box, reason = "the boxes are what is being kept")]
    backlogs: RefCell<Vec<Box<Backlog>>>,
    layouts: RefCell<HashMap<usize, Weak<Layout>>>,
    /// For how many more calls each read callback is timed by itself, to name a slow one.
    pub(super) vigil: Cell<u32>,
    /// The user's decoder that is being called, until it passes a frame on.
    pub(super) silent_decoder: Cell<Option<ContextId>>,
}

impl Workshop {
    pub(super) fn layout_for(&self, stages: &Stages) -> Rc<Layout> {
        let (mut layouts, address) = (self.layouts.borrow_mut(), Arc::as_ptr(stages).addr());
        if let Some(layout) = layouts.get(&address).and_then(Weak::upgrade) {
            return layout;
        }
        if layouts.len() == layouts.capacity() {
            layouts.retain(|_, layout| layout.strong_count() > 0);
        }
        let layout = Rc::new(Layout::new(stages));
        layouts.insert(address, Rc::downgrade(&layout));
        layout
    }

    pub(super) fn backlog(&self) -> Box<Backlog> {
        self.backlogs.borrow_mut().pop().unwrap_or_default()
    }

    pub(super) fn recycle_backlog(&self, local: &Local) {
        if let Some(mut backlog) = local.backlog.take() {
            backlog.reset(&self.buffers);
            keep(&self.backlogs, backlog);
        }
    }

    fn recycle(&self, local: Rc<Local>) {
        local.held.borrow_mut().release(&self.buffers);
        self.recycle_backlog(&local);
        if local.is_unused() && Rc::strong_count(&local) == 1 {
            local.seen.set(0);
            local.waiting.set(false);
            keep(&self.locals, local);
        }
    }
}

fn keep<T>(spares: &RefCell<Vec<T>>, spare: T) {
    let mut spares = spares.borrow_mut();
    if spares.len() < KEPT_SPARES {
        spares.push(spare);
    }
}

pub struct Chain {
    pub(super) layout: Lent<Rc<Layout>>,
    locals: Lent<Rc<Local>>,
    /// One handler's state is kept here, which spares the usual pipeline a `Local`.
    word: Cell<usize>,
    word_owner: Cell<HandlerId>,
    /// A handler known to have no encoder between itself and the transport.
    pub(super) direct: Cell<HandlerId>,
    /// The next of the recipe's handlers to be told that it was added.
    pub(super) unadded: Cell<HandlerId>,
    /// A bit, by id modulo 8, for each decoder that is running.
    pub(super) decoding: Cell<u8>,
    stops: Cell<u8>,
    notes: Cell<u8>,
}

impl Default for Chain {
    fn default() -> Self {
        Self {
            layout: Lent::default(),
            locals: Lent::default(),
            word: 0.into(),
            word_owner: OUTSIDE.into(),
            direct: NOBODY.into(),
            unadded: NOBODY.into(),
            decoding: 0.into(),
            stops: 0.into(),
            notes: 0.into(),
        }
    }
}

impl Chain {
    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stops.get() != 0
    }

    #[inline]
    pub fn is_stopped_by(&self, reason: Stop) -> bool {
        self.stops.get() & reason as u8 != 0
    }

    #[inline]
    pub(super) fn is_stopped_except_by(&self, reason: Stop) -> bool {
        self.stops.get() & !(reason as u8) != 0
    }

    #[inline]
    pub fn set_stop(&self, reason: Stop, on: bool) {
        let others = self.stops.get() & !(reason as u8);
        self.stops.set(if on { others | reason as u8 } else { others });
    }

    #[inline]
    pub(super) fn noted(&self, note: Note) -> bool {
        self.notes.get() & note as u8 != 0
    }

    #[inline]
    pub(super) fn set_note(&self, note: Note, on: bool) {
        let others = self.notes.get() & !(note as u8);
        self.notes.set(if on { others | note as u8 } else { others });
    }

    #[inline]
    pub fn wants_input(&self) -> bool {
        !self.is_stopped() && !self.noted(Note::Failing)
    }

    #[inline]
    pub fn is_encoding(&self) -> bool {
        self.noted(Note::Encoding)
    }

    #[inline]
    pub fn is_adding(&self) -> bool {
        self.noted(Note::Adding)
    }

    #[inline]
    pub fn is_direct(&self, handler: HandlerId) -> bool {
        self.direct.get() == handler
    }

    #[inline]
    pub fn direct(&self) -> Option<HandlerId> {
        Some(self.direct.get()).filter(|&id| id != NOBODY)
    }

    /// Whether nothing is stopped, out or half done.
    #[inline]
    pub(super) fn is_calm(&self) -> bool {
        self.stops.get() | self.notes.get() == 0
    }

    #[inline]
    pub fn has_locals(&self) -> bool {
        self.locals.is_some()
    }

    #[inline]
    pub(super) fn locals(&self) -> impl Iterator<Item = Rc<Local>> + use<> {
        iter::successors(self.locals.get(), |local| local.next.get())
    }

    #[inline(always)]
    pub(super) fn find(&self, id: HandlerId) -> Option<Rc<Local>> {
        if self.has_locals() { self.search(id) } else { None }
    }

    /// For a handler that has kept something, which is usually the only one.
    #[inline(always)]
    pub(super) fn find_kept(&self, id: HandlerId) -> Option<Rc<Local>> {
        self.locals.get().filter(|first| first.id.get() == id).or_else(|| self.search(id))
    }

    #[inline(never)]
    fn search(&self, id: HandlerId) -> Option<Rc<Local>> {
        self.locals().find(|local| local.id.get() == id)
    }

    #[inline(always)]
    pub(super) fn word(&self, id: HandlerId) -> usize {
        if self.word_owner.get() == id {
            return self.word.get();
        }
        self.find(id).map_or(0, |local| local.word.get())
    }
}

/// A chain together with what it needs to run.
#[derive(Clone, Copy)]
pub struct Pipeline<'a> {
    pub channel: ChannelId,
    pub chain: &'a Chain,
    pub transport: &'a dyn Transport,
    pub workshop: &'a Workshop,
}

impl Pipeline<'_> {
    #[inline]
    pub(super) fn layout(&self) -> Rc<Layout> {
        self.chain.layout.get().unwrap_or_default()
    }

    #[inline]
    pub(super) fn buffers(&self) -> &Buffers {
        &self.workshop.buffers
    }

    pub(super) fn local(&self, id: HandlerId) -> Rc<Local> {
        self.chain.find(id).unwrap_or_else(|| {
            let local = self.workshop.locals.borrow_mut().pop().unwrap_or_default();
            local.id.set(id);
            local.next.set(self.chain.locals.take());
            self.chain.locals.set(Some(local.clone()));
            local
        })
    }

    pub(super) fn set_word(&self, id: HandlerId, word: usize) {
        if [OUTSIDE, id].contains(&self.chain.word_owner.get()) {
            self.chain.word_owner.set(id);
            self.chain.word.set(word);
        } else {
            self.local(id).word.set(word);
        }
    }

    /// Drops all that a handler kept.
    pub(super) fn forget(&self, id: HandlerId) {
        if self.chain.word_owner.get() == id {
            self.chain.word_owner.set(OUTSIDE);
            self.chain.word.set(0);
        }
        self.release_locals(|local| local.id.get() == id);
    }

    pub(super) fn release_locals(&self, unwanted: impl Fn(&Local) -> bool) {
        let mut next = self.chain.locals.take();
        while let Some(local) = next {
            next = local.next.take();
            if unwanted(&local) {
                self.workshop.recycle(local);
            } else {
                local.next.set(self.chain.locals.take());
                self.chain.locals.set(Some(local));
            }
        }
    }

    /// Leaves the chain as new, for the slot's next channel.
    pub fn reset(&self) {
        self.release_locals(|_| true);
        let chain = self.chain;
        chain.word.set(0);
        chain.word_owner.set(OUTSIDE);
        chain.direct.set(NOBODY);
        chain.unadded.set(NOBODY);
        [&chain.decoding, &chain.stops, &chain.notes].iter().for_each(|bits| bits.set(0));
        chain.layout.set(None);
    }
}
