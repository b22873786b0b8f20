//! What the loops of a group have in common: options, the buffer budget, and when to stop.

use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::LoopShared;
use super::draining::Clients;
use crate::error::{Error, Result};
use crate::executor::{Latch, Pool};
use crate::status::NETREEL_ERR_SHUT_DOWN;
use crate::sys::{Nanos, SECOND, lock};

pub(crate) const DEFAULT_SHUTDOWN_TIMEOUT: Nanos = 15 * SECOND;
const DRAINING: u64 = 1 << 62;
const STOPPED: u64 = 1 << 63;
const RESOLVER_THREADS: usize = 16;

#[derive(Clone, Copy)]
pub struct LoopOptions {
    pub io_ratio: u64,
    pub max_pending_tasks: u64,
    pub rebuild_threshold: u64,
    pub busy_poll: Nanos,
    pub slow_callback: Nanos,
    pub buffer_budget: u64,
    pub embedded: bool,
    /// Time stands still until it is moved by hand.
    pub virtual_clock: bool,
}

impl LoopOptions {
    /// Such a loop seldom has anything to wait for, and tests make them by the thousand.
    pub fn is_for_embedded_channel(&self) -> bool {
        self.embedded && self.virtual_clock
    }
}

#[derive(Clone, Copy)]
pub struct Drain {
    pub deadline: Nanos,
    pub quiet_period: Nanos,
}

/// A drain's terms, which can be brought forward and never put back.
#[derive(Default)]
pub(super) struct Terms(OnceLock<Mutex<Drain>>);

impl Terms {
    pub fn get(&self) -> Option<Drain> {
        self.0.get().map(|drain| *lock(drain))
    }

    /// Returns the deadline if the terms have changed. A `timeout` of zero asks for the `default`
    /// deadline, or else the usual one, and must not cut short a drain that somebody chose.
    pub fn propose(
        &self,
        now: Nanos,
        timeout: Nanos,
        default: Option<Nanos>,
        quiet_period: Nanos,
    ) -> Option<Nanos> {
        let deadline = match timeout {
            0 => default.unwrap_or(now.saturating_add(DEFAULT_SHUTDOWN_TIMEOUT)),
            _ => now.saturating_add(timeout),
        };
        if self.0.set(Mutex::new(Drain { deadline, quiet_period })).is_ok() {
            return Some(deadline);
        }
        let mut drain = lock(self.0.get()?);
        let is_sooner = deadline < drain.deadline || quiet_period < drain.quiet_period;
        (timeout != 0 && is_sooner).then(|| {
            drain.quiet_period = drain.quiet_period.min(quiet_period);
            drain.deadline = drain.deadline.min(deadline);
            drain.deadline
        })
    }
}

/// Gets a thread for a loop.
pub type Launcher = Box<dyn Fn(&Arc<LoopShared>) -> Result + Send + Sync>;

pub struct GroupCore {
    pub options: LoopOptions,
    pub(super) launcher: Launcher,
    pub(super) buffered: AtomicI64,
    /// What other threads have written and the loops have yet to take.
    pub(super) mailed: AtomicU64,
    /// Channels, listeners and pool jobs, with the two state bits. No loop stops before all are
    /// done, since work on one may still need another.
    work: AtomicU64,
    pub(super) clients: Clients,
    drain: Terms,
    loops: Mutex<Vec<Weak<LoopShared>>>,
    running: AtomicUsize,
    resolver: Mutex<Option<Pool>>,
    pub draining: Latch,
    pub terminated: Latch,
}

/// Keeps a group's loops running.
pub struct Ticket(Arc<GroupCore>);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl GroupCore {
    pub fn new(options: LoopOptions, launcher: Launcher) -> Arc<Self> {
        Arc::new(Self {
            options,
            launcher,
            buffered: 0.into(),
            mailed: 0.into(),
            work: 0.into(),
            clients: Clients::default(),
            drain: Terms::default(),
            loops: Mutex::default(),
            running: 0.into(),
            resolver: Mutex::default(),
            draining: Latch::default(),
            terminated: Latch::default(),
        })
    }

    pub(super) fn enrol(&self, member: &Arc<LoopShared>) {
        lock(&self.loops).push(Arc::downgrade(member));
        self.running.fetch_add(1, Ordering::AcqRel);
    }

    pub(super) fn loops(&self) -> Vec<Arc<LoopShared>> {
        lock(&self.loops).iter().filter_map(Weak::upgrade).collect()
    }

    /// While the group drains, only work that belongs to work in flight is let in.
    pub(super) fn admit(&self, in_flight: bool) -> Result {
        let barred = if in_flight { STOPPED } else { STOPPED | DRAINING };
        let count = |work| (work & barred == 0).then_some(work + 1);
        match self.work.fetch_update(Ordering::AcqRel, Ordering::Acquire, count) {
            Ok(_) => Ok(()),
            Err(_) => Err(Error::new(NETREEL_ERR_SHUT_DOWN, "the group is shutting down")),
        }
    }

    pub(super) fn release(&self) {
        if self.work.fetch_sub(1, Ordering::AcqRel) == DRAINING + 1 {
            self.stop_if_done();
        }
    }

    pub fn ticket(self: &Arc<Self>, in_flight: bool) -> Result<Ticket> {
        self.admit(in_flight).map(|()| Ticket(self.clone()))
    }

    pub fn drain(&self) -> Option<Drain> {
        self.drain.get()
    }

    /// Starts the drain or hurries it, as [`Terms::propose`] decides.
    pub fn begin_drain(&self, now: Nanos, timeout: Nanos, quiet_period: Nanos) {
        if let Some(deadline) = self.drain.propose(now, timeout, None, quiet_period) {
            self.work.fetch_or(DRAINING, Ordering::AcqRel);
            self.draining.open();
            for member in self.loops() {
                member.call_if_running(move |reactor| reactor.drain_channels(None, deadline));
            }
            self.stop_if_done();
        }
    }

    fn stop_if_done(&self) {
        if self
            .work
            .compare_exchange(DRAINING, DRAINING | STOPPED, Ordering::AcqRel, Ordering::Acquire)
            .is_ok()
        {
            self.loops().iter().for_each(|member| member.stop());
        }
    }

    pub(super) fn loop_ended(&self) {
        if self.running.fetch_sub(1, Ordering::AcqRel) == 1 {
            let resolver = lock(&self.resolver).take();
            drop(resolver);
            self.terminated.open();
        }
    }

    /// Runs a look-up where it cannot block a loop.
    pub(super) fn resolve(&self, job: impl FnOnce() + Send + 'static) -> Result {
        let mut resolver = lock(&self.resolver);
        let pool = match resolver.take() {
            Some(pool) => pool,
            None => Pool::new("resolver".into(), RESOLVER_THREADS, u64::MAX)?,
        };
        resolver.insert(pool).execute(Box::new(job));
        Ok(())
    }
}
