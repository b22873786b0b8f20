//! The first phase of a turn: waiting, and rebuilding a selector that will not wait.

use std::time::Duration;
use std::{io, thread};

use super::TurnState;
use crate::channel::Reactor;
use crate::selector::Verdict;
use crate::sys::Nanos;

const REST: Duration = Duration::from_millis(1);

impl TurnState {
    #[inline]
    pub(super) fn has_work(&self, reactor: &Reactor, now: Nanos) -> bool {
        let shared = &reactor.shared;
        reactor.has_work()
            || shared.has_commands()
            || self.has_tasks(reactor)
            || shared.next_timer() <= now
    }

    /// Counts as asleep from here on. Returns false if there is work after all.
    #[inline]
    pub(super) fn prepare_to_sleep(&self, reactor: &Reactor) -> io::Result<bool> {
        let shared = &reactor.shared;
        shared.waker.fall_asleep();
        if self.has_work(reactor, self.clock) {
            return Ok(false);
        }
        if !shared.group.options.virtual_clock {
            let deadline = shared.next_timer().min(self.quiet_end).min(self.next_trim);
            reactor.selector.borrow_mut().wake_by(deadline)?;
        }
        Ok(true)
    }

    /// Returns the time at which the wait ended.
    #[inline]
    pub(super) fn select(&mut self, reactor: &Reactor, limit: Nanos) -> Nanos {
        let shared = &reactor.shared;
        if reactor.rebuild_requested.take() {
            rebuild(reactor, "on request");
        }
        shared.metrics.idle_since.set(self.clock);
        let waited = self.wait(reactor, limit);
        shared.waker.rise();
        shared.metrics.idle_since.set(0);
        let now = shared.now();
        let timeout = match waited {
            Ok(timeout) => timeout,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return now,
            Err(error) => {
                let verdict = self.spin.broken(now);
                act(reactor, verdict, &format!("after select failed: {error}"));
                return now;
            }
        };
        let mut useful = self.events.is_empty() && now.saturating_sub(self.clock) >= timeout;
        for event in &self.events {
            useful |= reactor.notice(event);
        }
        if useful || self.has_work(reactor, now) {
            self.spin.useful();
        } else {
            let verdict = self.spin.premature(now);
            act(reactor, verdict, "after a run of premature selects");
        }
        now
    }

    /// Returns the timeout with which it last polled.
    #[inline]
    fn wait(&mut self, reactor: &Reactor, limit: Nanos) -> io::Result<Nanos> {
        let shared = &reactor.shared;
        let spin_until = self.clock.saturating_add(shared.group.options.busy_poll.min(limit));
        let mut now = self.clock;
        loop {
            let spinning = now < spin_until;
            let has_work = self.has_work(reactor, now);
            let timeout =
                if !has_work && !spinning && self.prepare_to_sleep(reactor)? { limit } else { 0 };
            reactor.selector.borrow_mut().select(&mut self.events, timeout)?;
            if !spinning || has_work || !self.events.is_empty() {
                return Ok(timeout);
            }
            now = shared.now();
        }
    }
}

fn act(reactor: &Reactor, verdict: Verdict, why: &str) {
    match verdict {
        Verdict::Carry => {}
        Verdict::Rebuild => rebuild(reactor, why),
        Verdict::Rest => thread::sleep(REST),
    }
}

/// Whatever is ready raises a new edge in the new selector, so the next select loses nothing.
#[cold]
fn rebuild(reactor: &Reactor, why: &str) {
    let shared = &reactor.shared;
    match reactor.rebuild() {
        Ok(()) => {
            shared.metrics.rebuilds.add(1);
            tracing::warn!("loop {} rebuilt its selector {why}", shared.name);
        }
        Err(error) => tracing::error!(
            "loop {} keeps its selector, which it tried to rebuild {why}: {error}",
            shared.name
        ),
    }
}
