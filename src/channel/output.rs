//! From the head of the pipeline to the socket: gathering, flushing and the water marks.

use std::io::{self, IoSlice};

use super::mailbox::Phase;
use super::outbound::{Completion, Front, Outbound, Payload};
use super::state::{Live, flag};
use crate::error::{Doing, Error, Result};
use crate::handle::{HandlerId, OUTSIDE};
use crate::pipeline::{Event, Operation, Roles, Stop};
use crate::selector::{Interest, Token};
use crate::status::{NETREEL_ERR_CLOSED, NETREEL_ERR_WRITE_LIMIT};

/// From this size a copy costs more than gathering could save.
const LARGE_WRITE: usize = 32 << 10;
/// A write of at least this size that is as long as the whole read has nothing to be gathered with.
pub(super) const WHOLE_READ: usize = 4 << 10;
const SENDS_PER_FLUSH: usize = 16;
const SLICES_PER_SEND: usize = 64;
const SPARE_OUTBOUNDS: usize = 2048;

#[cold]
pub(super) fn closed() -> Error {
    Error::new(NETREEL_ERR_CLOSED, "the channel's output is closed")
}

#[cold]
pub(super) fn over_limit(limit: usize) -> Error {
    Error::new(
        NETREEL_ERR_WRITE_LIMIT,
        format!("a write found the channel's max_queued_bytes of {limit} already queued"),
    )
}

impl Live<'_> {
    #[inline(always)]
    pub(super) fn outbound<R>(&self, body: impl FnOnce(&mut Outbound) -> R) -> R {
        let spare = || self.reactor.spare_outbounds.borrow_mut().pop().unwrap_or_default();
        self.output().with_or(
            spare,
            #[inline(always)]
            |outbound| body(outbound),
        )
    }

    #[inline]
    pub(super) fn queued(&self) -> usize {
        self.output().with(|outbound| outbound.queued()).unwrap_or(0)
    }

    /// All that has been written and not sent, in encoders too.
    #[inline]
    pub(super) fn unsent(&self) -> usize {
        self.queued() + self.peek(|extras| extras.withheld)
    }

    pub(super) fn unsent_in_memory(&self) -> usize {
        self.output().with(|outbound| outbound.in_memory()).unwrap_or(0)
            + self.peek(|extras| extras.withheld)
    }

    /// For small writes that follow one another.
    #[inline(always)]
    pub(super) fn try_append(&self, bytes: &[u8]) -> bool {
        self.is(flag::APPEND_OK)
            && self.output().with(|outbound| outbound.try_append(bytes)) == Some(true)
    }

    /// The same for a caller's write, if no encoder would see it.
    #[inline(always)]
    pub(super) fn try_append_from(&self, from: HandlerId, bytes: &[u8]) -> bool {
        self.channel.chain.is_direct(from) && self.try_append(bytes)
    }

    /// A write from a caller, as opposed to an encoder's output.
    #[inline]
    pub(super) fn write_from(&self, from: HandlerId, bytes: &[u8]) -> Result {
        if !self.channel.chain.is_direct(from) {
            // An encoder may only gather it, so the checks and the flush cannot be left to the head.
            if self.is(flag::NO_OUTPUT | flag::ENCODER_ENDED) {
                self.check_open_for(from)?;
            }
            self.set(flag::DIRTY);
            self.attend();
        }
        self.pipeline().write(from, bytes)
    }

    #[inline]
    pub(super) fn check_open(&self) -> Result {
        if self.is(flag::NO_OUTPUT) { Err(closed()) } else { Ok(()) }
    }

    /// Handlers nearer the head than an encoder that has ended still carry its last output.
    #[cold]
    fn check_open_for(&self, from: HandlerId) -> Result {
        self.check_open()?;
        let ended = self.peek(|extras| extras.ended_encoder);
        if self.pipeline().writes_through(from, ended) { Err(closed()) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn check_limit(&self, in_memory: usize) -> Result {
        let limit = self.option(|options| options.max_queued);
        if in_memory < limit {
            return Ok(());
        }
        self.abort_for(over_limit(limit));
        Err(over_limit(limit))
    }

    fn admit(&self) -> Result {
        self.check_open()?;
        let in_memory = || self.output().with(|outbound| outbound.in_memory()).unwrap_or(0);
        if in_memory() < self.option(|options| options.max_queued) {
            return Ok(());
        }
        // Only what the socket refuses counts.
        self.send(&[])?;
        self.check_limit(in_memory())
    }

    pub(super) fn queue_bytes(&self, bytes: &[u8]) -> Result {
        if self.is(flag::DATAGRAM) {
            return self.queue_datagram(bytes);
        }
        self.admit()?;
        self.queue_admitted(bytes)
    }

    #[inline(always)]
    pub(super) fn queue_admitted(&self, mut bytes: &[u8]) -> Result {
        let large = bytes.len() >= LARGE_WRITE
            || (bytes.len() >= WHOLE_READ
                && (bytes.len() == self.reactor.read_length.get() || self.is(flag::ONE_FRAME)));
        let high_water = self
            .option(|options| options.high_water)
            .saturating_sub(self.peek(|extras| extras.withheld));
        if large {
            bytes = self.send(bytes)?;
        } else if !bytes.is_empty() && self.queued() + bytes.len() > high_water {
            // The kernel must have the queue now, but a packet for its end can wait for these bytes.
            self.set(flag::MORE_TO_SEND);
            let sent = self.send(&[]);
            self.clear(flag::MORE_TO_SEND);
            sent?;
        }
        self.outbound(|outbound| {
            outbound.append(bytes, &self.reactor.workshop.buffers);
            outbound.limit = high_water.min(LARGE_WRITE - 1 + outbound.queued());
        });
        if !large {
            self.set(flag::APPEND_OK);
        }
        self.after_queueing()
    }

    pub(super) fn queue_payload(&self, payload: Payload) -> Result {
        self.admit()?;
        self.outbound(|outbound| outbound.push(payload));
        self.after_queueing()
    }

    /// Fails if the channel did not survive the write.
    #[inline]
    pub(super) fn after_queueing(&self) -> Result {
        self.set(flag::DIRTY);
        self.attend();
        let high_water = self.option(|options| options.high_water);
        if self.unsent() <= high_water {
            return Ok(());
        }
        self.send(&[])?;
        if self.unsent() > high_water {
            self.become_unwritable();
            self.account();
        }
        match self.peek(|extras| extras.cause.clone()) {
            Some(cause) if self.is(flag::DOOMED) => Err(cause),
            _ => Ok(()),
        }
    }

    pub(super) fn add_completion(&self, owner: HandlerId, completion: Completion) {
        self.pipeline().count_completion(owner, true);
        self.outbound(|outbound| outbound.add_completion(owner, completion));
        if self.is(flag::DATAGRAM) {
            // Each datagram fails or succeeds by itself.
            self.outbound(Outbound::place_completions);
        }
        self.set(flag::DIRTY);
        self.attend();
    }

    /// Sends the queue and then `extra`, as far as the socket takes them. Returns what is left of
    /// `extra`.
    #[inline(never)]
    pub(super) fn send<'b>(&self, extra: &'b [u8]) -> Result<&'b [u8]> {
        self.send_inline(extra)
    }

    /// The kernel clears the processor's return predictions, so every frame above a system call
    /// costs a misprediction. The usual read and flush are therefore inlined all the way down.
    #[inline(always)]
    pub(super) fn send_inline<'b>(&self, mut extra: &'b [u8]) -> Result<&'b [u8]> {
        for _ in 0..SENDS_PER_FLUSH {
            let queued = self.queued();
            if self.is(flag::BLOCKED) || (queued == 0 && extra.is_empty()) {
                return Ok(extra);
            }
            if self.is(flag::DATAGRAM) {
                if !self.send_datagrams() {
                    self.block()?;
                }
                continue;
            }
            let sent = match queued {
                0 => self.transmit(&[IoSlice::new(extra)]),
                _ => self.outbound(
                    #[inline(always)]
                    |outbound| self.send_once(outbound, extra),
                ),
            };
            match sent {
                Ok(sent) => {
                    extra = &extra[sent.saturating_sub(queued)..];
                    self.note_sent(sent);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.block()?,
                Err(error) => return Err(self.send_failed(&error)),
            }
        }
        // Let other channels have their turn.
        self.make_ready();
        Ok(extra)
    }

    #[inline(always)]
    fn send_once(&self, outbound: &mut Outbound, extra: &[u8]) -> io::Result<usize> {
        let sent = match (outbound.as_one(), extra) {
            (Some(only), []) => self.transmit(&[IoSlice::new(only)]),
            _ => self.send_many(outbound, extra),
        }?;
        outbound.advance(sent.min(outbound.queued()), &self.reactor.workshop.buffers);
        Ok(sent)
    }

    #[inline(never)]
    fn send_many(&self, outbound: &Outbound, extra: &[u8]) -> io::Result<usize> {
        let mut slices = [IoSlice::new(&[]); SLICES_PER_SEND + 1];
        match outbound.front(&mut slices[..SLICES_PER_SEND]) {
            Front::Slices(count, whole) => {
                slices[count] = IoSlice::new(extra);
                self.transmit(&slices[..count + usize::from(whole)])
            }
            Front::File(file, offset, length) => {
                let sent = match self.wire() {
                    Some(wire) => wire.send_file(file, offset, length),
                    None => self.channel.socket.send_file(file, offset, length),
                };
                match sent? {
                    0 => {
                        Err(io::Error::other("the file ended before the range that was to be sent"))
                    }
                    sent => Ok(sent),
                }
            }
        }
    }

    #[inline(always)]
    fn transmit(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match self.wire() {
            Some(wire) => wire.send(slices),
            None => self.channel.socket.send(slices, self.is(flag::MORE_TO_SEND)),
        }
    }

    #[inline]
    pub(super) fn note_sent(&self, bytes: usize) {
        self.reactor.shared.metrics.bytes_written.add(bytes as u64);
        self.clear(flag::PEER_SPOKE_LAST);
        if self.is(flag::TRACKS_OUTPUT) {
            let now = self.reactor.shared.now();
            self.extras(|extras| {
                (extras.sent, extras.last_output) = (extras.sent + bytes as u64, now);
                extras.blocked_since = None;
            });
        }
    }

    /// Urgent data ends a read early, so the selector must mention it.
    pub(super) fn interest(&self) -> Interest {
        let input = Interest::READABLE | Interest::PRIORITY;
        if self.is(flag::WRITE_INTEREST) { input | Interest::WRITABLE } else { input }
    }

    /// Asking for writability all the time would double a Unix socket's events.
    pub(super) fn set_write_interest(&self, wanted: bool) -> Result {
        if wanted == self.is(flag::WRITE_INTEREST) || self.is(flag::WIRED | flag::DOOMED) {
            return Ok(());
        }
        self.channel.flags.update(|flags| flags ^ flag::WRITE_INTEREST);
        self.reregister()
    }

    pub(super) fn reregister(&self) -> Result {
        let (fd, token) = (self.channel.socket.fd(), Token::Channel(self.id()));
        let changed = self.reactor.selector.borrow().reregister(fd, token, self.interest());
        changed
            .doing("changing the channel's interests")
            .inspect_err(|cause| self.abort_for(cause.clone()))
    }

    fn block(&self) -> Result {
        self.set(flag::BLOCKED);
        self.watch_for_stall();
        self.set_write_interest(true)
    }

    #[cold]
    fn send_failed(&self, error: &io::Error) -> Error {
        let cause = Error::io("writing to the socket", error);
        if matches!(
            error.kind(),
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset | io::ErrorKind::TimedOut
        ) {
            // The peer is gone, but what it sent first is still to be delivered.
            self.fail_output(cause.clone());
            self.set(flag::READABLE | flag::READ_TO_THE_END);
        } else {
            self.abort_for(cause.clone());
        }
        cause
    }

    /// Drops unsent output, and with it every reason to wait for the peer.
    pub(super) fn fail_output(&self, cause: Error) {
        self.set_cause(&cause);
        self.set(flag::OUTPUT_FAILED);
        self.clear(flag::BLOCKED);
        self.output().with(|outbound| outbound.discard(cause, &self.reactor.workshop.buffers));
        self.peek(|extras| extras.withheld = 0);
        self.seal();
    }

    /// No more writes are taken, so nobody should wait to make one.
    pub(super) fn seal(&self) {
        self.clear(flag::APPEND_OK);
        let mut remote = self.remote();
        remote.sealed = true;
        if self.is(flag::CLOSING | flag::OUTPUT_FAILED | flag::DOOMED) {
            remote.phase = Phase::Closing;
        }
        drop(remote);
        self.wake_sources();
        if self.is(flag::OUTPUT_FAILED) {
            self.pipeline().resume(Stop::Unwritable);
        }
        self.attend();
    }

    /// A flush has reached the head.
    #[inline(always)]
    pub(super) fn flush_socket(&self) {
        let waiting = self.output().with(|outbound| outbound.completion_count() > 0) == Some(true);
        if waiting && !self.is(flag::OUTPUT_FAILED) && self.peek(|extras| extras.withheld) == 0 {
            self.outbound(Outbound::place_completions);
        }
        // A failure has already been made the channel's cause.
        let _ = self.send_inline(&[]);
        if waiting || self.is(flag::UNWRITABLE) {
            self.attend();
        }
    }

    /// Gets what encoders have gathered out of them, as must happen before they end or move.
    #[inline]
    pub(super) fn flush_encoders(&self, from: HandlerId) {
        if self.is(flag::DIRTY)
            && self.pipeline().may_have(Roles::OPERATES)
            && self.raise(flag::FLUSHING)
        {
            let _ = self.pipeline().operate(from, Operation::Flush);
            self.clear(flag::FLUSHING);
        }
    }

    #[inline(always)]
    pub(super) fn flush(&self) {
        if self.is(flag::DIRTY) && !self.is(flag::DOOMED) {
            self.flush_encoders(OUTSIDE);
            self.clear(flag::DIRTY | flag::APPEND_OK);
            // A handler may hold back a flush, but not bytes that have reached the head.
            self.flush_socket();
        }
    }

    /// Calls the completions that are done now, and returns whether there were any.
    #[inline]
    pub(super) fn complete(&self) -> bool {
        let waiting = self.output().with(|outbound| outbound.completion_count()).unwrap_or(0);
        waiting > 0 && self.complete_up_to(waiting)
    }

    fn complete_up_to(&self, most: usize) -> bool {
        let next = || self.outbound(Outbound::next_completed);
        let done = std::iter::from_fn(next).take(most).map(|(owner, completion, cause)| {
            self.pipeline().count_completion(owner, false);
            completion(cause.as_ref());
        });
        done.count() > 0
    }

    pub(super) fn pauses_when_unwritable(&self) -> bool {
        self.option(|options| options.pause_when_unwritable)
            && !self.is(flag::LINKED | flag::OUTPUT_FAILED | flag::READS_DESPITE_OUTPUT)
    }

    pub(super) fn become_unwritable(&self) {
        if self.raise(flag::UNWRITABLE) {
            self.remote().unwritable = true;
            self.pipeline().stop(if self.pauses_when_unwritable() {
                Stop::Unwritable
            } else {
                Stop::Notice
            });
            self.wake_sources();
        }
    }

    /// Fires at most one event. Whoever saw the channel unwritable is sure to get both.
    #[inline]
    pub(super) fn tell_writability(&self) -> bool {
        self.is(flag::UNWRITABLE)
            && !self.is(flag::OUTPUT_FAILED | flag::CLOSING | flag::DOOMED)
            && self.change_writability()
    }

    fn change_writability(&self) -> bool {
        let writable = !self.raise(flag::TOLD_UNWRITABLE);
        if writable {
            let mut remote = self.remote();
            if self.unsent().saturating_add(remote.inbox_bytes())
                >= self.option(|options| options.low_water).max(1)
            {
                return false;
            }
            remote.unwritable = false;
            remote.set_backlog(self.unsent_in_memory());
            drop(remote);
            self.clear(flag::UNWRITABLE | flag::TOLD_UNWRITABLE);
            self.pipeline().resume(Stop::Unwritable);
            self.wake_sources();
        }
        let _ = self.pipeline().fire(OUTSIDE, Event::Writability(writable));
        true
    }

    /// Gives back an outbound buffer that is finished, and tells other threads of one that is not.
    #[inline]
    pub(super) fn tidy_output(&self) {
        self.clear(flag::APPEND_OK);
        if let Some(mut outbound) = self.output().take() {
            if outbound.is_finished() {
                let mut spares = self.reactor.spare_outbounds.borrow_mut();
                // The usual turn reuses one buffer for every channel, so that one keeps its tail.
                outbound.recycle(spares.is_empty(), &self.reactor.workshop.buffers);
                if spares.len() < SPARE_OUTBOUNDS {
                    spares.push(outbound);
                }
            } else {
                self.output().set(Some(outbound));
                self.set(flag::PUBLISHED);
            }
        }
        if self.is(flag::PUBLISHED) {
            let backlog = self.unsent_in_memory();
            self.remote().set_backlog(backlog);
            if backlog == 0 {
                self.clear(flag::PUBLISHED);
            }
        }
    }
}
