//! A server as any thread sees it: its listeners' orders, and the count of its channels.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::group_core::Terms;
use super::{GroupCore, LoopShared};
use crate::executor::Latch;
use crate::handle::{Key, Kind, Object};
use crate::sys::{self, Nanos, lock};

pub struct Server {
    pub address: String,
    acceptors: Vec<Arc<LoopShared>>,
    workers: Arc<GroupCore>,
    max_connections: u64,
    channels: AtomicU64,
    /// Taken by channels and by accepts under way, so that several listeners keep to the limit.
    places_taken: AtomicU64,
    /// A listener found no place, and waits to hear of one.
    place_wanted: AtomicBool,
    listeners: Mutex<Vec<(Arc<LoopShared>, Key)>>,
    listening: AtomicUsize,
    paused: AtomicBool,
    closing: AtomicBool,
    drain: Terms,
    /// Opens when the listening sockets have closed.
    pub closed: Latch,
    /// Opens when they, and every channel that they accepted, have.
    pub drained: Latch,
}

impl Object for Server {
    const KIND: Kind = Kind::Server;
}

impl Server {
    pub(super) fn new(
        address: String,
        acceptors: &[Arc<LoopShared>],
        workers: Arc<GroupCore>,
        max_connections: u64,
    ) -> Self {
        Self {
            address,
            acceptors: acceptors.to_vec(),
            workers,
            max_connections,
            channels: 0.into(),
            places_taken: 0.into(),
            place_wanted: false.into(),
            listeners: Mutex::default(),
            listening: acceptors.len().into(),
            paused: false.into(),
            closing: false.into(),
            drain: Terms::default(),
            closed: Latch::default(),
            drained: Latch::default(),
        }
    }

    pub(super) fn listener_started(&self, on: Arc<LoopShared>, key: Key) {
        lock(&self.listeners).push((on, key));
    }

    pub(super) fn listener_closed(&self) {
        if self.listening.fetch_sub(1, Ordering::SeqCst) == 1 {
            lock(&self.listeners).clear();
            self.closed.open();
            self.check_drained();
        }
    }

    /// Has each listener look at its orders again.
    fn alert(&self) {
        for (on, key) in lock(&self.listeners).iter() {
            let key = *key;
            on.call_if_running(move |reactor| reactor.ready_sources.push(key));
        }
    }

    /// Whether a listener may accept. If so, it calls [`Self::free_place`] afterwards.
    pub(super) fn take_place(&self) -> bool {
        let one_more = |taken| (taken < self.max_connections).then(|| taken + 1);
        let take =
            || self.places_taken.fetch_update(Ordering::SeqCst, Ordering::SeqCst, one_more).is_ok();
        let ask_and_take = || {
            self.place_wanted.store(true, Ordering::SeqCst);
            take()
        };
        !self.paused.load(Ordering::Acquire) && (take() || ask_and_take())
    }

    pub(super) fn free_place(&self) {
        self.places_taken.fetch_sub(1, Ordering::SeqCst);
        if self.place_wanted.swap(false, Ordering::SeqCst) {
            self.alert();
        }
    }

    pub fn connections(&self) -> u64 {
        self.channels.load(Ordering::SeqCst)
    }

    pub(super) fn channel_added(&self) {
        self.places_taken.fetch_add(1, Ordering::SeqCst);
        self.channels.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) fn channel_removed(&self) {
        self.channels.fetch_sub(1, Ordering::SeqCst);
        self.free_place();
        self.check_drained();
    }

    fn check_drained(&self) {
        if self.listening.load(Ordering::SeqCst) == 0 && self.connections() == 0 {
            self.drained.open();
        }
    }

    pub fn set_paused(&self, paused: bool) {
        self.paused.store(paused, Ordering::Release);
        self.alert();
    }

    pub(super) fn is_closing(&self) -> bool {
        self.closing.load(Ordering::Acquire)
    }

    pub fn close(&self) {
        self.closing.store(true, Ordering::Release);
        self.alert();
    }

    pub fn drain_deadline(&self) -> Option<Nanos> {
        self.drain.get().map(|drain| drain.deadline)
    }

    /// Starts the drain or hurries it, as [`Terms::propose`] decides.
    pub fn drain(self: &Arc<Self>, timeout: Nanos) {
        // The default must not cut short a shutdown that has begun.
        let default = self.workers.drain().map(|shutdown| shutdown.deadline);
        if let Some(deadline) = self.drain.propose(sys::now(), timeout, default, 0) {
            self.close();
            for worker in self.workers.loops() {
                let server = self.clone();
                worker.call_if_running(move |reactor| {
                    reactor.drain_channels(Some(&server), deadline)
                });
            }
        }
    }

    /// The loops that must run for the server to finish.
    pub fn loops(&self) -> Vec<Arc<LoopShared>> {
        self.acceptors.iter().cloned().chain(self.workers.loops()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::group::default_loop_options;
    use crate::sys::SECOND;

    #[test]
    fn a_drain_with_no_timeout_lasts_as_long_as_a_shutdown_that_has_begun() {
        let workers = GroupCore::new(default_loop_options(), Box::new(|_| Ok(())));
        workers.begin_drain(sys::now(), 60 * SECOND, 0);
        let server = Arc::new(Server::new(String::new(), &[], workers.clone(), 0));
        server.drain(0);
        assert_eq!(server.drain_deadline(), workers.drain().map(|shutdown| shutdown.deadline));
    }
}
