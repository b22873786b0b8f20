//! A channel's life: opening, settling after each piece of work, closing and leaving.
//!
//! | state | set by | leads to |
//! |---|---|---|
//! | `CLOSE_POSTPONED` | shutdown reaching the tail | the next row, once no answer can pass through it |
//! | `CLOSE_WHEN_DONE` | that, or EOF reaching the tail | a close, once no work is in flight |
//! | `CLOSE_ON_ERROR` | a framing or unconsumed error | a close, once batch hosts have seen it |
//! | `CLOSING` | a close reaching the head | flush, FIN, then `DOOMED` at EOF or after the linger |
//! | `INPUT_FAILED` | a reset | `DOOMED`, once earlier input is delivered |
//! | `DOOMED` | the above, or an abort | completions fail, then inactive and unregistered |
//! | `INACTIVE` | that | handlers are removed, once batch hosts have caught up |
//! | `REMOVING` | that | close callbacks, then the handle goes stale |
//!
//! Flags change before handlers are called, and only [`Live::settle`] moves a channel along.

use std::mem;
use std::net::Shutdown;
use std::os::fd::RawFd;
use std::time::Duration;

use socket2::Socket;

use super::listener::Unclaimed;
use super::mailbox::Phase;
use super::output::closed;
use super::state::{Live, flag};
use super::{
    Effect, NETREEL_PROPERTY_LOCAL_ADDRESS, NETREEL_PROPERTY_REMOTE_ADDRESS, Reactor, address,
};
use crate::error::{Error, Result};
use crate::handle::{ChannelId, HandlerId, OUTSIDE};
use crate::pipeline::{Deferred, Event, Operation, Roles, Stop};
use crate::selector::Token;
use crate::status::NETREEL_ERR_INTERNAL;
use crate::sys::{self, Descriptor};

/// A channel that keeps making work for itself continues in the next turn.
const SETTLE_ROUNDS: usize = 64;

/// A socket that is ready to be a channel's.
pub struct Connected {
    pub socket: Socket,
    pub is_unix: bool,
    /// The user's code has had its hands on it.
    pub foreign: bool,
}

impl Reactor {
    /// Moves a reserved channel into its slot. From here on, calls on this loop run at once.
    pub(super) fn occupy(&self, id: ChannelId) -> Live<'_> {
        let live = self.slot(id.slot());
        self.slots_used.update(|used| used.max(id.slot() + 1));
        live.channel.id.set(id);
        let mut remote = live.remote();
        if remote.phase == Phase::Connecting {
            remote.phase = Phase::Connected;
        }
        live.channel.settings.set(remote.settings.clone());
        live
    }
}

impl Live<'_> {
    /// For a socket that nobody is waiting to hear about.
    pub(super) fn open(&self, connected: Connected, mut unclaimed: Unclaimed) {
        match self.attach(connected) {
            Ok(()) => {
                unclaimed.0 = None;
                self.start(|| ());
            }
            Err(cause) => {
                tracing::warn!("could not open {}: {cause}", self.describe());
                self.set(flag::RESETS);
                self.never_opened(&cause);
            }
        }
    }

    pub(super) fn attach(&self, Connected { socket, is_unix, foreign }: Connected) -> Result {
        self.channel.socket.put(socket);
        // A Unix socket's read also stops short at passed descriptors or credentials.
        self.set(if is_unix { flag::HAS_BARRIERS } else { 0 });
        self.set(if foreign { flag::FOREIGN_SOCKET } else { 0 });
        self.remote().fd = Some(self.channel.socket.fd());
        self.reactor.register(self.channel.socket.fd(), Token::Channel(self.id()), self.interest())
    }

    /// `connected` runs once the handlers are in place, before they hear of the connection.
    pub(super) fn start(&self, connected: impl FnOnce()) {
        let Some(settings) = self.channel.settings.get() else { return };
        self.reactor.shared.metrics.channels_opened.add(1);
        let pipeline = self.pipeline();
        pipeline.start(&settings.stages);
        self.drain_inbox();
        connected();
        let _ = pipeline.fire(OUTSIDE, Event::Registered);
        let _ = pipeline.fire(OUTSIDE, Event::Active);
        let of_group = self.reactor.shared.group.drain().map(|drain| drain.deadline);
        let of_server = settings.server.as_ref().and_then(|server| server.drain_deadline());
        self.attend();
        if let Some(deadline) = of_group.into_iter().chain(of_server).min() {
            self.begin_drain(deadline);
        }
    }

    /// Ends a channel that has no handlers to tell.
    pub(super) fn never_opened(&self, cause: &Error) {
        self.set(flag::DOOMED | flag::INACTIVE);
        self.fail_output(cause.clone());
        self.drain_inbox();
    }

    /// Does some work at the loop's top level, and then all that the work left waiting.
    #[inline(always)]
    pub(super) fn settle_after(&self, work: impl FnOnce(&Self)) {
        if self.is_vacant() {
            return;
        }
        // Counting as listed keeps the channel off the list while it is being seen to anyway.
        let unlisted = self.raise(flag::LISTED);
        self.guard(
            #[inline(always)]
            |live| {
                work(live);
                if live.is(flag::ATTEND | flag::READABLE) || live.channel.chain.has_locals() {
                    live.settle();
                }
            },
        );
        if unlisted {
            self.clear(flag::LISTED);
            if self.is(flag::ATTEND) {
                self.attend();
            }
        }
    }

    pub(super) fn settle(&self) {
        for _ in 0..SETTLE_ROUNDS {
            if !self.is(flag::ATTEND) {
                break;
            }
            self.clear(flag::ATTEND);
            if self.complete() || self.tell_writability() || self.pipeline().upkeep() {
                self.set(flag::ATTEND);
                continue;
            }
            self.flush();
            if self.is(flag::ENDING) && !self.is(flag::ATTEND) {
                self.advance();
            }
        }
        if self.is_vacant() {
            return;
        }
        if self.is(flag::ATTEND) {
            // Work that never runs out must not keep output waiting.
            self.flush();
        }
        self.tidy_output();
        self.account();
        if self.may_read() {
            self.make_ready();
        }
        if self.pipeline().has_run_to_offer() {
            self.list_for_batch();
        }
    }

    /// Takes the next step in the table above, if it is due.
    fn advance(&self) {
        let pipeline = self.pipeline();
        let input_is_over = self.is(flag::SOCKET_EOF | flag::INPUT_FAILED);
        if self.is(flag::DOOMED) {
            return self.leave();
        }
        if self.is(flag::OUTPUT_FAILED) && input_is_over {
            if !pipeline.has_work() || self.is(flag::CLOSING) {
                self.finish();
            }
            return;
        }
        if self.is(flag::OUTPUT_SHUT) && self.queued() == 0 && self.raise(flag::FIN_SENT) {
            let closes_now =
                self.is(flag::CLOSING) && input_is_over && !pipeline.may_have(Roles::BATCHES);
            if !closes_now || self.may_be_copied() {
                // If the peer has gone, the next read says so.
                let _ = self.channel.socket.with(|socket| socket.shutdown(Shutdown::Write));
            }
        }
        if self.is(flag::CLOSING) {
            if self.is(flag::OUTPUT_FAILED)
                || (self.is(flag::FIN_SENT)
                    && (input_is_over || self.is(flag::WIRED | flag::DATAGRAM)))
            {
                self.finish();
            } else if self.is(flag::FIN_SENT) {
                self.linger();
            }
            return;
        }
        // A hold may be waiting there.
        self.drain_inbox();
        if self.is(flag::ATTEND) {
            return;
        }
        let done = || {
            self.peek(|extras| extras.holds) == 0 && !pipeline.has_work() && !self.awaits_request()
        };
        let due = (self.is(flag::CLOSE_ON_ERROR) && !pipeline.is_with_host())
            || (self.is(flag::CLOSE_WHEN_DONE) && done());
        if due && self.raise(flag::CLOSE_SENT) {
            let _ = self.end_output(OUTSIDE, Operation::Close);
            self.attend();
        }
    }

    /// Seals before draining, so that no accepted write can arrive behind the operation.
    pub(super) fn end_output(&self, from: HandlerId, operation: Operation) -> Result {
        self.remote().sealed = true;
        self.drain_inbox();
        if let Some(mailbox) = self.behind_waiting_writes() {
            // Inside an encoder, where they cannot be let in.
            let again = move |live: &Live<'_>| live.report_queued(live.end_output(from, operation));
            return mailbox.post(Effect::of(operation), again);
        }
        self.flush_encoders(from);
        let result = self.pipeline().operate(from, operation);
        if !self.is(flag::NO_OUTPUT | flag::ENCODER_ENDED) {
            // A handler has put it off, and not just until it has sent what came before.
            self.remote().sealed = false;
        }
        result
    }

    /// An operation has reached the head.
    pub(super) fn shut_output(&self, closing: bool) {
        if closing && self.raise(flag::CLOSING) {
            self.pipeline().stop(Stop::Discard);
        }
        if self.raise(flag::OUTPUT_SHUT) {
            self.peek(|extras| extras.withheld = 0);
            self.flush_socket();
        }
        self.seal();
    }

    /// The first cause stands.
    pub(super) fn set_cause(&self, cause: &Error) {
        if self.extras(|extras| extras.cause.is_none()) {
            self.extras(|extras| extras.cause = Some(cause.clone()));
            self.remote().facts.get_or_insert_default().cause = Some(cause.clone());
        }
    }

    /// Drops everything and resets the connection. Returns false if it had already ended.
    pub(super) fn reset_for(&self, cause: Error) -> bool {
        let was_open = !self.is(flag::DOOMED);
        if was_open {
            self.set(flag::RESETS);
            self.fail_output(cause);
            self.finish();
        }
        was_open
    }

    /// The same, when it is the library's own decision.
    pub fn abort_for(&self, cause: Error) {
        // The log comes last, since its callback may use this channel.
        match cause.status() {
            _ if !self.reset_for(cause.clone()) => {}
            NETREEL_ERR_INTERNAL => tracing::error!("aborting {}: {cause}", self.describe()),
            _ => tracing::warn!("aborting {}: {cause}", self.describe()),
        }
    }

    pub(super) fn finish(&self) {
        self.set(flag::DOOMED);
        self.pipeline().stop(Stop::Discard);
        let cause = self.peek(|extras| extras.cause.clone());
        let buffers = &self.reactor.workshop.buffers;
        self.output().with(|outbound| outbound.discard(cause.unwrap_or_else(closed), buffers));
        self.seal();
    }

    pub(super) fn describe(&self) -> String {
        match Descriptor::peer_address(self.channel.socket.fd()) {
            Ok(peer) => format!("the channel with {}", address::format(&peer)),
            Err(_) => "a channel".to_owned(),
        }
    }

    fn leave(&self) {
        let pipeline = self.pipeline();
        self.drain_inbox();
        if self.is(flag::ATTEND) {
            return;
        }
        if self.raise(flag::INACTIVE) {
            // Whoever hears that a UDP channel has closed may bind its port again.
            if self.is(flag::RESETS | flag::DATAGRAM) {
                self.reset_socket();
            }
            let _ =
                pipeline.fire(OUTSIDE, Event::Inactive(self.peek(|extras| extras.cause.clone())));
            let _ = pipeline.defer(Deferred::Event(OUTSIDE, Event::Unregistered));
        } else if pipeline.is_with_host() {
            // The end of the host's run brings the channel back here.
        } else if self.raise(flag::REMOVING) {
            pipeline.end();
            pipeline.cancel_outside_timers();
        } else if pipeline.is_empty() {
            let (callbacks, cause) =
                self.peek(|extras| (mem::take(&mut extras.on_close), extras.cause.clone()));
            if callbacks.is_empty() && self.give_up_handle() {
                return self.vacate();
            }
            callbacks.into_iter().for_each(|callback| callback(cause.as_ref()));
            self.attend();
        }
    }

    /// The peer should hear at once, though a pooled handler may keep the channel for a while.
    fn reset_socket(&self) {
        let fd = self.channel.socket.fd();
        let mut remote = self.remote();
        let sides: [(_, fn(RawFd) -> _); 2] = [
            (NETREEL_PROPERTY_LOCAL_ADDRESS, Descriptor::local_address),
            (NETREEL_PROPERTY_REMOTE_ADDRESS, Descriptor::peer_address),
        ];
        for (property, ask) in sides {
            let known = remote
                .facts
                .iter()
                .flat_map(|facts| &facts.properties)
                .any(|(key, _)| *key == property);
            if let (false, Ok(address)) = (known, ask(fd)) {
                remote.publish(property, address::format(&address).into_bytes());
            }
        }
        remote.fd = None;
        drop(remote);
        self.close_socket();
    }

    fn may_be_copied(&self) -> bool {
        self.is(flag::FOREIGN_SOCKET) || sys::has_forked()
    }

    fn close_socket(&self) {
        let fd = self.channel.socket.fd();
        let Some(socket) = self.channel.socket.take() else { return };
        if self.may_be_copied() {
            // Closing deregisters a socket only if no copy of it is left.
            let _ = self.reactor.selector.borrow().deregister(fd);
        }
        if self.is(flag::RESETS) {
            let _ = socket.set_linger(Some(Duration::ZERO));
            if self.may_be_copied() {
                sys::disconnect(&socket);
            }
        } else if self.is(flag::FOREIGN_SOCKET)
            && socket.linger().is_ok_and(|linger| linger > Some(Duration::ZERO))
        {
            // SO_LINGER would make the close block the loop.
            let _ = socket.set_linger(None);
        }
    }

    fn vacate(&self) {
        self.close_socket();
        self.pipeline().reset();
        self.output().with(|outbound| outbound.discard(closed(), &self.reactor.workshop.buffers));
        self.clear(flag::PUBLISHED);
        self.tidy_output();
        self.account();
        if let Some(extras) = self.channel.extras.take() {
            extras.timer.inspect(|(timer, _)| self.reactor.shared.drop_timer(*timer));
            extras.wire.as_ref().inspect(|wire| wire.close(extras.cause.clone()));
        }
        self.cease_to_be_client();
        self.clear(!flag::LISTS);
        self.channel.id.set(ChannelId::default());
        let server = self.channel.settings.take().and_then(|settings| settings.server.clone());
        server.inspect(|server| server.channel_removed());
        self.reactor.shared.group.release();
    }
}
