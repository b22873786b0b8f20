//! The half of a loop that only its own thread touches.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::os::fd::RawFd;
use std::rc::Rc;
use std::sync::Arc;

use mio::event::Event;

use super::batching::Crossing;
use super::gather::Gather;
use super::input::new_read_buffer;
use super::outbound::Outbound;
use super::peeking::WaitingRead;
use super::state::{Channel, flag};
use super::{Command, Live, LoopShared, Server};
use crate::error::{Doing, Error, Result, contain};
use crate::executor::Callback;
use crate::handle::{ChannelId, Key, LocalPages, Slots, is_inherited};
use crate::pipeline::{Buffers, Lent, Workshop};
use crate::selector::{Interest, Selector, Token};
use crate::status::{NETREEL_ERR_CANCELLED, NETREEL_OK};
use crate::sys::{Arrivals, Elastic, Nanos, Scoped};

thread_local! {
    static CURRENT: Scoped<Reactor> = const { Scoped::new() };
}

/// Anything on a loop that is not an open channel: a listener, a connect, a watched descriptor.
pub(super) trait Source {
    fn registrations(&self, reactor: &Reactor) -> Vec<(RawFd, Interest)>;
    fn notice(&self, _event: &Event) {}
    /// It had an event, or asked for another go.
    fn ready(&self, reactor: &Reactor);
    /// Its timer is due, or the group has begun to drain.
    fn ring(&self, _reactor: &Reactor) {}
    /// It cannot go on.
    fn end(&self, reactor: &Reactor, cause: Error);
}

/// With this much read, a batch host is given it while it is still in the cache.
pub(super) const EARLY_CROSSING: usize = 32 << 10;

/// The room that a list keeps after a burst.
const KEPT_ITEMS: usize = 1 << 14;

/// A work list that can be added to while it is being gone through.
pub struct List<T>(RefCell<Vec<T>>, Cell<Vec<T>>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(RefCell::default(), Cell::default())
    }
}

impl<T> List<T> {
    #[inline]
    pub fn push(&self, item: T) {
        self.0.borrow_mut().push(item);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.borrow().len()
    }

    /// What is added meanwhile waits for the next time.
    #[inline]
    pub fn drain(&self, body: impl FnMut(T)) {
        if !self.is_empty() {
            let mut items = self.0.replace(self.1.take());
            items.drain(..).for_each(body);
            items.shrink_to(KEPT_ITEMS);
            self.1.set(items);
        }
    }
}

pub struct Reactor {
    pub shared: Arc<LoopShared>,
    pub selector: RefCell<Selector>,
    pub(super) channels: LocalPages<Channel>,
    pub(super) slots_used: Cell<u32>,
    pub(super) workshop: Workshop,
    /// Only the loop's top level borrows it, so no callback can ask for it again.
    pub(super) read_buffer: RefCell<Box<[u8]>>,
    /// Where the next read lands. What lies before that waits for a crossing.
    pub(super) read_start: Cell<usize>,
    pub(super) waiting_reads: List<WaitingRead>,
    pub(super) gather: Gather,
    pub(super) arrivals: Lent<Box<Arrivals>>,
    /// The length of the read that is being delivered, or zero.
    pub(super) read_length: Cell<usize>,
    #[expect(clippy::vec_box, reason = "the boxes are what is being kept")]
    pub(super) spare_outbounds: RefCell<Vec<Box<Outbound>>>,
    pub(super) ready: List<u32>,
    pub(super) unsettled: List<u32>,
    pub(super) batch_ready: List<u32>,
    pub(super) crossing: Lent<Box<Crossing>>,
    sources: RefCell<Slots<Rc<dyn Source>>>,
    pub(super) ready_sources: List<Key>,
    pub(super) connecting: RefCell<HashMap<ChannelId, Key>>,
    pub(super) watched: RefCell<HashMap<RawFd, Key>>,
    /// Buffer space that the group's total has yet to hear of.
    pub(super) unreported: Cell<i64>,
    pub(super) last_slow_report: Cell<Nanos>,
    pub rebuild_requested: Cell<bool>,
    pub tail_tasks: List<Callback>,
    pub(super) spare_cancelled: Cell<Elastic<Callback>>,
}

impl Reactor {
    pub fn new(shared: Arc<LoopShared>, selector: Selector) -> Self {
        let mut workshop = Workshop::default();
        workshop.buffers = Buffers::beside(shared.group.options.buffer_budget);
        Self {
            shared,
            selector: selector.into(),
            channels: LocalPages::new(),
            slots_used: 0.into(),
            workshop,
            read_buffer: new_read_buffer().into(),
            read_start: 0.into(),
            waiting_reads: List::default(),
            gather: Gather::new(),
            arrivals: Lent::default(),
            read_length: 0.into(),
            spare_outbounds: RefCell::default(),
            ready: List::default(),
            unsettled: List::default(),
            batch_ready: List::default(),
            crossing: Lent::default(),
            sources: RefCell::default(),
            ready_sources: List::default(),
            connecting: RefCell::default(),
            watched: RefCell::default(),
            unreported: 0.into(),
            last_slow_report: 0.into(),
            rebuild_requested: false.into(),
            tail_tasks: List::default(),
            spare_cancelled: Cell::default(),
        }
    }

    #[inline]
    pub fn buffers(&self) -> &Buffers {
        &self.workshop.buffers
    }

    /// Makes this the calling thread's loop while `body` runs.
    pub fn enter<R>(&self, body: impl FnOnce() -> R) -> R {
        CURRENT.with(|current| current.lend(self, body))
    }

    /// The loop whose turn the calling thread is in. A forked child is in none.
    #[inline(always)]
    pub fn current<R>(body: impl FnOnce(Option<&Self>) -> R) -> R {
        Scoped::with(
            &CURRENT,
            #[inline(always)]
            |reactor| body(reactor.filter(|r| !is_inherited(r.shared.id.index()))),
        )
    }

    #[inline(always)]
    pub fn live(&self, id: ChannelId) -> Option<Live<'_>> {
        let channel = self.channels.get(id.slot()).filter(|channel| channel.id.get() == id)?;
        Some(Live { reactor: self, channel })
    }

    /// Whatever is in a slot, which may be nothing.
    #[inline]
    pub(super) fn slot(&self, slot: u32) -> Live<'_> {
        Live { reactor: self, channel: self.channels.get_or_grow(slot) }
    }

    pub(super) fn all_channels(&self) -> impl Iterator<Item = Live<'_>> {
        (0..self.slots_used.get()).map(|slot| self.slot(slot)).filter(|live| !live.is_vacant())
    }

    /// Works on a channel that may be gone. A panic costs that channel, and not the loop.
    #[inline]
    pub(super) fn guard(&self, id: ChannelId, body: impl FnOnce(&Live<'_>)) {
        if let Some(live) = self.live(id) {
            live.guard(body);
        }
    }

    /// Takes in one event, and returns whether it was for something alive.
    #[inline]
    pub fn notice(&self, event: &Event) -> bool {
        match Token::of(event) {
            Token::Bell => true,
            Token::Alarm => {
                self.selector.borrow_mut().alarm_rang();
                true
            }
            Token::Channel(id) => self.live(id).map(|live| live.notice(event)).is_some(),
            Token::Source(key) => {
                let source = self.source(key).inspect(|source| source.notice(event));
                source.map(|_| self.ready_sources.push(key)).is_some()
            }
        }
    }

    #[inline]
    pub fn serve_ready(&self) {
        let bytes_read = &self.shared.metrics.bytes_read;
        let mut cross_at = bytes_read.get() + EARLY_CROSSING as u64;
        self.ready.drain(|slot| {
            let live = self.slot(slot);
            live.clear(flag::READY_LISTED | flag::HAD_ITS_SHARE);
            live.settle_after(
                #[inline(always)]
                |live| live.serve(),
            );
            if self.read_start.get() >= EARLY_CROSSING
                || (!self.batch_ready.is_empty() && bytes_read.get() >= cross_at)
            {
                self.run_batches();
                self.settle_all();
                cross_at = bytes_read.get() + EARLY_CROSSING as u64;
            }
        });
        self.ready_sources
            .drain(|key| self.source(key).into_iter().for_each(|source| source.ready(self)));
    }

    /// Flushes, and tells handlers what had to wait.
    #[inline]
    pub fn settle_all(&self) {
        self.unsettled.drain(|slot| {
            let live = self.slot(slot);
            live.clear(flag::LISTED);
            if live.is(flag::ATTEND) {
                live.settle_after(|_| ());
            }
        });
    }

    #[inline]
    pub fn is_unsettled(&self) -> bool {
        !self.unsettled.is_empty() || !self.batch_ready.is_empty() || !self.waiting_reads.is_empty()
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.is_unsettled()
            || !self.ready.is_empty()
            || !self.ready_sources.is_empty()
            || self.rebuild_requested.get()
            || !self.tail_tasks.is_empty()
    }

    pub fn obey(&self, command: Command) {
        match command {
            Command::Mail(id) => {
                self.guard(id, |live| live.drain_inbox());
                // A connect looks for a cancellation whenever it is made ready.
                if let Some(&key) = self.connecting.borrow().get(&id) {
                    self.ready_sources.push(key);
                }
            }
            Command::Open(id, connected, unclaimed) => {
                self.occupy(id).settle_after(|live| live.open(connected, unclaimed))
            }
            Command::JobDone(on_done, _ticket) => on_done.call(NETREEL_OK),
            Command::Call(call) => call(self),
        }
    }

    pub(super) fn add_source<S: Source + 'static>(&self, make: impl FnOnce(Key) -> S) -> Rc<S> {
        let mut sources = self.sources.borrow_mut();
        let key = sources.next_key();
        let source = Rc::new(make(key));
        sources.insert(source.clone()).expect("descriptors run out long before keys");
        source
    }

    pub(super) fn source(&self, key: Key) -> Option<Rc<dyn Source>> {
        self.sources.borrow().get(key).cloned()
    }

    /// Returns whether it was still there.
    pub(super) fn remove_source(&self, key: Key) -> bool {
        let removed = self.sources.borrow_mut().remove(key);
        removed.is_some()
    }

    fn each_source(&self, mut body: impl FnMut(Key, &dyn Source)) {
        let keys = self.sources.borrow().keys();
        for key in keys {
            self.source(key).inspect(|source| body(key, &**source));
        }
    }

    pub(super) fn register(&self, fd: RawFd, token: Token, interest: Interest) -> Result {
        self.selector
            .borrow()
            .register(fd, token, interest)
            .doing("registering with the selector")?;
        self.evict_watch(fd);
        Ok(())
    }

    /// Moves everything to a new selector. What cannot move is closed, with the cause.
    pub fn rebuild(&self) -> Result {
        self.selector.borrow_mut().reopen()?;
        let register = |fd, token, interest| -> Result {
            let moved: io::Result<()> = self.selector.borrow().register(fd, token, interest);
            moved.doing("moving to a new selector")
        };
        for live in self.all_channels().filter(|live| !live.is(flag::DOOMED | flag::WIRED)) {
            if let Err(cause) =
                register(live.channel.socket.fd(), Token::Channel(live.id()), live.interest())
            {
                live.abort_for(cause);
            }
        }
        self.each_source(|key, source| {
            let mut registrations = source.registrations(self).into_iter();
            if let Err(cause) = registrations
                .try_for_each(|(fd, interest)| register(fd, Token::Source(key), interest))
            {
                source.end(self, cause);
            }
        });
        Ok(())
    }

    /// Drains one server's channels, or all.
    pub(super) fn drain_channels(&self, of: Option<&Arc<Server>>, deadline: Nanos) {
        // A drain reads, and tells handlers. Neither may overtake a read that waits for a crossing.
        self.run_batches();
        for live in self.all_channels() {
            let server =
                live.channel.settings.with(|settings| settings.server.as_ref().map(Arc::as_ptr));
            if of.is_none_or(|of| server == Some(Some(Arc::as_ptr(of)))) {
                live.guard(|live| live.begin_drain(deadline));
            }
        }
        self.each_source(|_, source| source.ring(self));
    }

    pub fn end_sources(&self) {
        self.each_source(|_, source| {
            source.end(self, Error::new(NETREEL_ERR_CANCELLED, "the loop has shut down"))
        });
    }
}

impl Live<'_> {
    #[inline]
    pub(super) fn is_vacant(&self) -> bool {
        self.id() == ChannelId::default()
    }

    #[inline(always)]
    pub(super) fn guard(&self, body: impl FnOnce(&Self)) {
        if let Err(bug) = contain(|| body(self))
            && !self.is_vacant()
        {
            self.abort_for(bug);
        }
    }
}
