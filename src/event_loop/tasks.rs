//! The third phase of a turn: timers, tasks and tail tasks, for their share of the time.

use std::iter;

use super::TurnState;
use crate::channel::{Reactor, Task};
use crate::status::{NETREEL_ERR_CANCELLED, NETREEL_OK, Status};
use crate::sys::{self, Nanos};

/// How many run between two looks at the clock.
const STRIDE: usize = 64;
/// After fetching this many tasks at once, the loop leaves the queue alone for a moment. Fetching
/// each few as they come would cost their producer more than the tasks do.
const STREAM: usize = 4;
const GATHER: Nanos = 10_000;
/// Timers that set timers are all due at once on a clock that stands still.
const MOST_TIMER_STRIDES: usize = 1 << 14;

impl TurnState {
    #[inline]
    pub(super) fn has_tasks(&self, reactor: &Reactor) -> bool {
        !self.tasks.is_empty() || self.next_refill.is_some() || reactor.shared.tasks.has_incoming()
    }

    /// Returns the time that it took.
    #[inline]
    pub(super) fn run_tasks(&mut self, reactor: &Reactor, io_started: Nanos) -> Nanos {
        let shared = &reactor.shared;
        if !self.has_tasks(reactor)
            && shared.next_timer() > io_started
            && reactor.tail_tasks.is_empty()
        {
            return 0;
        }
        let (started, ratio) = (shared.now(), shared.group.options.io_ratio);
        let deadline = match ratio {
            100 => Nanos::MAX,
            _ => started + started.saturating_sub(io_started) * (100 - ratio) / ratio,
        };
        for _ in 0..MOST_TIMER_STRIDES {
            let count = watched(reactor, "a timer", || {
                (0..STRIDE)
                    .take_while(|_| shared.next_timer() <= started && reactor.run_timer(started))
                    .count()
            });
            if count < STRIDE || shared.now() >= deadline {
                break;
            }
        }
        reactor.run_cancelled_timers();
        // What arrives from here on waits for the next turn, so the phase ends at any ratio.
        if ratio == 100 {
            shared.tasks.refill(&mut self.tasks);
        } else if self.tasks.is_empty() && self.next_refill.is_none_or(|time| time <= started) {
            shared.tasks.refill(&mut self.tasks);
            self.next_refill = (self.tasks.len() >= STREAM).then_some(started + GATHER);
        }
        while self.run_stride(reactor, NETREEL_OK) && shared.now() < deadline {}
        run_tail_tasks(reactor, NETREEL_OK);
        shared.now() - started
    }

    /// Returns whether tasks are left.
    fn run_stride(&mut self, reactor: &Reactor, status: Status) -> bool {
        let queue = &reactor.shared.tasks;
        reactor.shared.metrics.tasks_run.add(self.tasks.len().min(STRIDE) as u64);
        watched(reactor, "a task", || {
            for task in iter::from_fn(|| queue.next(&mut self.tasks)).take(STRIDE) {
                match task {
                    Task::Plain(callback) => callback.call(status),
                    Task::Tail(callback) => reactor.tail_tasks.push(callback),
                }
            }
        });
        !self.tasks.is_empty()
    }

    /// Refuses new tasks and runs those that were accepted, as cancelled once it is too late.
    pub(super) fn run_last_tasks(&mut self, reactor: &Reactor) {
        let shared = &reactor.shared;
        let in_time = || shared.group.drain().is_some_and(|drain| shared.now() < drain.deadline);
        let status = || if in_time() { NETREEL_OK } else { NETREEL_ERR_CANCELLED };
        shared.tasks.close();
        shared.tasks.refill(&mut self.tasks);
        while self.run_stride(reactor, status()) {}
        run_tail_tasks(reactor, status());
    }
}

fn run_tail_tasks(reactor: &Reactor, status: Status) {
    if !reactor.tail_tasks.is_empty() {
        watched(reactor, "a tail task", || {
            reactor.tail_tasks.drain(|callback| callback.call(status))
        });
    }
}

fn watched<R>(reactor: &Reactor, what: &str, body: impl FnOnce() -> R) -> R {
    let started = sys::coarse_now();
    let result = body();
    reactor.report_if_slow(started, &|| what.to_owned());
    result
}
