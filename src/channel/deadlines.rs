//! A channel's time limits: stalled output, lingering after FIN, and draining.
//!
//! They share one timer, which exists only while one of them applies.

use super::loop_timers::Action;
use super::state::{Live, flag};
use crate::error::Error;
use crate::handle::OUTSIDE;
use crate::pipeline::{Deferred, Event};
use crate::status::{NETREEL_ERR_TIMED_OUT, NETREEL_ERR_WRITE_STALLED};
use crate::sys::{MILLISECOND, Nanos, SECOND};

/// How long a draining channel waits for its first request, or for the rest of one.
const GRACE: Nanos = SECOND;
/// Progress inside the kernel shows only when it is looked for.
const LOOKS_PER_WRITE_TIMEOUT: Nanos = 8;

impl Live<'_> {
    fn now(&self) -> Nanos {
        self.reactor.shared.now()
    }

    pub(super) fn check_by(&self, deadline: Nanos) {
        let shared = &self.reactor.shared;
        let timer = self.peek(|extras| extras.timer);
        if deadline < timer.map_or(Nanos::MAX, |(_, due)| due) {
            timer.inspect(|(timer, _)| shared.drop_timer(*timer));
            match shared.add_timer(Action::Channel(self.id()), Some(deadline)) {
                Ok(timer) => self.extras(|extras| extras.timer = Some((timer, deadline))),
                Err(cause) => self.abort_for(cause),
            }
        }
    }

    fn unacknowledged(&self) -> u64 {
        self.channel.socket.unacknowledged()
    }

    /// When the peer last took output. A large socket buffer can drain for minutes before the
    /// selector says anything, so this asks the kernel too.
    pub(super) fn last_progress(&self) -> Nanos {
        let (now, unacknowledged) = (self.now(), self.unacknowledged());
        let is_new = self.raise(flag::TRACKS_OUTPUT);
        let in_flight = unacknowledged > 0 || self.is(flag::BLOCKED);
        self.extras(|extras| {
            let acknowledged = extras.sent.wrapping_sub(unacknowledged);
            if is_new || (in_flight && acknowledged != extras.acknowledged) {
                extras.last_output = now;
            }
            extras.acknowledged = acknowledged;
            extras.last_output
        })
    }

    /// The socket has just refused output.
    pub(super) fn watch_for_stall(&self) {
        let timeout = self.option(|options| options.write_timeout);
        if !self.is(flag::TRACKS_OUTPUT) {
            self.last_progress();
        }
        self.extras(|extras| _ = extras.blocked_since.get_or_insert_with(|| self.now()));
        if timeout != Nanos::MAX {
            self.check_by(self.now().saturating_add(timeout.div_ceil(LOOKS_PER_WRITE_TIMEOUT)));
        }
    }

    /// Closing with input unread would reset the connection and could cost the peer our reply.
    pub(super) fn linger(&self) {
        if self.peek(|extras| extras.linger_deadline).is_none() {
            let now = self.now();
            let (timeout, quiet) =
                self.option(|options| (options.close_timeout, options.close_quiet));
            self.extras(|extras| {
                (extras.linger_deadline, extras.last_input) =
                    (Some(now.saturating_add(timeout)), now)
            });
            self.check_by(now.saturating_add(quiet.min(timeout)));
        }
    }

    pub(super) fn begin_drain(&self, deadline: Nanos) {
        let now = self.now();
        let grace = GRACE.min(deadline.saturating_sub(now) / 2);
        self.extras(|extras| {
            extras.drain_deadline = Some(deadline.min(extras.drain_deadline.unwrap_or(deadline)))
        });
        self.check_by(deadline);
        if self.reactor.shared.group.drain().is_some() {
            self.look_for_own_peer();
        }
        if !self.is(flag::CLOSING | flag::DOOMED) && self.raise(flag::DRAINING) {
            self.extras(|extras| {
                (extras.grace, extras.grace_deadline) = (grace, Some(now + grace))
            });
            self.check_by(now + grace);
            // A request that is already in the socket counts as work in flight.
            self.set(flag::READABLE);
            self.settle_after(|live| {
                live.serve();
                if !live.is_vacant() && !live.is(flag::DOOMED) {
                    let _ = live.pipeline().defer(Deferred::Event(OUTSIDE, Event::Shutdown));
                }
            });
        } else if self.peek(|extras| extras.grace) > grace {
            // The drain is being hurried, and a wait for input must still end before it does.
            self.extras(|extras| {
                extras.grace = grace;
                extras.grace_deadline = extras.grace_deadline.map(|end| end.min(now + grace));
            });
            self.check_by(now + grace);
        }
    }

    /// Whether a draining channel should wait for input that is probably on its way.
    pub(super) fn awaits_request(&self) -> bool {
        self.peek(|extras| extras.grace_deadline).is_some()
            && !self.is(flag::INPUT_ENDED)
            && ((self.is_accepted() && !self.is(flag::HAS_RECEIVED))
                || self.may_read()
                || self.pipeline().has_partial_frame())
    }

    pub(super) fn check_deadlines(&self) {
        let now = self.now();
        self.extras(|extras| extras.timer = None);
        let grace_ended =
            self.extras(|extras| extras.grace_deadline.take_if(|grace| *grace <= now));
        if grace_ended.is_some() || self.is(flag::CLOSE_POSTPONED) {
            // On a late loop the deadline is due too, and an idle channel must not look busy.
            self.settle_after(|live| {
                live.review_postponement();
                live.attend();
            });
            if self.is_vacant() {
                return;
            }
        }
        let (linger, drain, grace) = self.extras(|extras| {
            (extras.linger_deadline, extras.drain_deadline, extras.grace_deadline)
        });
        if self.is(flag::DOOMED) {
            return;
        }
        self.attend();
        if let Some(deadline) = linger {
            self.check_linger(now, deadline.min(drain.unwrap_or(deadline)));
        } else if drain.is_some_and(|deadline| deadline <= now) {
            self.abort_for(Error::new(
                NETREEL_ERR_TIMED_OUT,
                "the channel was still busy at the shutdown deadline",
            ));
        } else {
            drain.into_iter().chain(grace).for_each(|deadline| self.check_by(deadline));
            self.check_stall(now);
        }
    }

    fn check_stall(&self, now: Nanos) {
        let timeout = self.option(|options| options.write_timeout);
        if self.queued() == 0 {
            return;
        }
        let blocked_since = self.peek(|extras| extras.blocked_since).unwrap_or(0);
        if now.saturating_sub(self.last_progress().max(blocked_since)) < timeout {
            return self.watch_for_stall();
        }
        let message = format!("the peer took no output for {} ms", timeout / MILLISECOND);
        self.abort_for(Error::new(NETREEL_ERR_WRITE_STALLED, message));
    }

    fn check_linger(&self, now: Nanos, deadline: Nanos) {
        let quiet = self.option(|options| options.close_quiet);
        let quiet_at = self.peek(|extras| extras.last_input).saturating_add(quiet);
        let acknowledged = self.unacknowledged() == 0;
        if now >= deadline && !acknowledged {
            // The kernel keeps trying after the close, but nobody will know how that went.
            self.set_cause(&Error::new(
                NETREEL_ERR_TIMED_OUT,
                "the peer had not taken all output when the close timed out",
            ));
        }
        if now >= deadline || (now >= quiet_at && acknowledged) {
            return self.finish();
        }
        let again =
            if quiet_at > now { quiet_at } else { now.saturating_add(quiet.max(MILLISECOND)) };
        self.check_by(again.min(deadline));
    }
}
