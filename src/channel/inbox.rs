//! A channel's inbox: what other threads have asked of it, in order, and how the loop takes it in.

use std::mem;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering;

use super::mailbox::{Remote, kib};
use super::output::{closed, over_limit};
use super::state::flag;
use super::{Command, Live, Mailbox, Phase, datagram};
use crate::error::{Error, Result};
use crate::handle::{HandlerId, OUTSIDE};
use crate::pipeline::{Operation, Roles, Transport, Window};
use crate::status::{NETREEL_ERR_BUFFER_BUDGET, NETREEL_ERR_CLOSED, NETREEL_ERR_LIMIT};
use crate::sys::{lock, memory};

/// An inbox tells the group of its size in steps, so that small ones write nothing shared.
const CHARGE_STEP: usize = 64 << 10;
const SPARE_INBOX_BYTES: usize = 32 << 10;
/// More than this in one inbox is a burst, not steady traffic.
const MANY_WRITES: usize = 1 << 17;

type Call = Box<dyn FnOnce(&Live<'_>) + Send>;

/// What a queued call means to other threads before the loop gets to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    None,
    /// A pooled handler must stop at the next frame.
    Interrupts,
    Writes(Weight),
    ShutsOutput,
    Closes,
    Aborts,
}

impl Effect {
    pub(super) fn of(operation: Operation) -> Self {
        match operation {
            Operation::Flush => Self::None,
            Operation::ShutdownOutput => Self::ShutsOutput,
            Operation::Close => Self::Closes,
        }
    }
}

/// What a write counts for against the water marks, the channel's limit and the group's budget.
#[derive(Clone, Copy, PartialEq)]
pub struct Weight {
    pub bytes: usize,
    pub memory: usize,
    pub charge: usize,
}

impl Weight {
    pub fn of_copy(bytes: &[u8]) -> Self {
        Self {
            bytes: bytes.len(),
            memory: bytes.len(),
            charge: bytes.len() + size_of::<(HandlerId, u32)>(),
        }
    }
}

/// Any call but a plain write.
struct Queued {
    plain_writes_before: usize,
    writes: bool,
    call: Call,
}

#[derive(Default)]
pub(super) struct Inbox {
    bytes: Window,
    /// Each plain write's handler and length.
    writes: Vec<(HandlerId, u32)>,
    calls: Vec<Queued>,
    pub queued: usize,
    memory: usize,
    charge: usize,
    crossed_high_water: bool,
}

impl Inbox {
    fn has_writes(&self) -> bool {
        !self.writes.is_empty() || self.calls.iter().any(|queued| queued.writes)
    }
}

fn steps(charge: usize) -> u64 {
    (charge / CHARGE_STEP * CHARGE_STEP) as u64
}

impl Mailbox<'_> {
    #[inline]
    pub(super) fn write(&self, from: HandlerId, bytes: &[u8]) -> Result {
        let Ok(length) = u32::try_from(bytes.len()) else {
            return Err(Error::new(
                NETREEL_ERR_LIMIT,
                "a write from another thread must be under 4 GiB",
            ));
        };
        self.deliver(Effect::Writes(Weight::of_copy(bytes)), |inbox| {
            if !inbox.bytes.try_append(bytes) {
                inbox.bytes.append_or_fail(bytes, &lock(&self.shared.mail_buffers))?;
            }
            inbox.writes.push((from, length));
            Ok(())
        })
    }

    /// If this succeeds, `call` runs on the loop exactly once, even if the channel closes first.
    pub(super) fn post(
        &self,
        effect: Effect,
        call: impl FnOnce(&Live<'_>) + Send + 'static,
    ) -> Result {
        self.post_after(effect, || (), call)
    }

    /// `accepted` runs once nothing can fail, and before the loop can see the call.
    pub(super) fn post_after(
        &self,
        effect: Effect,
        accepted: impl FnOnce(),
        call: impl FnOnce(&Live<'_>) + Send + 'static,
    ) -> Result {
        self.deliver(effect, |inbox| {
            accepted();
            inbox.calls.push(Queued {
                plain_writes_before: inbox.writes.len(),
                writes: matches!(effect, Effect::Writes(_)),
                call: Box::new(call),
            });
            Ok(())
        })
    }

    /// Why a write must be refused, if it must. The budget is shared with the loops, which shed
    /// stalled channels to keep within it; so a writer is blamed only if inboxes hold much of it.
    #[inline]
    fn check_room(&self, remote: &Remote, weight: Weight) -> Result {
        let Some(settings) = &remote.settings else { return Ok(()) };
        let (memory, charge) =
            remote.inbox.as_ref().map_or((0, 0), |inbox| (inbox.memory, inbox.charge));
        let (limit, group) = (settings.options.max_queued, &self.shared.group);
        if remote.backlog_kib as usize * 1024 + memory >= limit {
            return Err(if settings.datagram {
                datagram::queue_full(limit)
            } else {
                over_limit(limit)
            });
        }
        if steps(charge + weight.charge) > steps(charge) && charge > 0 {
            let (mailed, budget) =
                (group.mailed.load(Ordering::Relaxed), group.options.buffer_budget);
            if mailed > budget / 2
                && mailed.saturating_add_signed(group.buffered.load(Ordering::Relaxed)) > budget
            {
                let message = format!(
                    "writes waiting for the loops put the group over its buffer_budget_bytes of {budget}"
                );
                return Err(Error::new(NETREEL_ERR_BUFFER_BUDGET, message));
            }
        }
        Ok(())
    }

    /// A stream never has a hole, so a write that is refused ends it.
    #[cold]
    fn refuse(&self, mut remote: MutexGuard<'_, Remote>, cause: Error) -> Error {
        if remote.settings.as_ref().is_some_and(|settings| !settings.datagram) {
            remote.sealed = true;
            drop(remote);
            let cause = cause.clone();
            drop(self.post(Effect::Aborts, move |live| live.abort_for(cause)));
        }
        cause
    }

    #[inline]
    fn deliver(&self, effect: Effect, add: impl FnOnce(&mut Inbox) -> Result) -> Result {
        let mut guard = self.lock()?;
        if let Effect::Writes(weight) = effect {
            if guard.sealed {
                return Err(closed());
            }
            if let Err(cause) = self.check_room(&guard, weight) {
                return Err(self.refuse(guard, cause));
            }
        }
        let remote = &mut *guard;
        let high_water = remote.settings.as_ref().map_or(0, |settings| settings.options.high_water);
        let backlog = remote.backlog_kib as usize * 1024;
        let mut notify = remote.inbox.is_none();
        let inbox = remote.inbox.get_or_insert_with(|| {
            self.slot.has_mail.store(true, Ordering::Relaxed);
            self.shared.mailboxes.with_mail.fetch_add(1, Ordering::Release);
            self.shared.mailboxes.spare.pop().unwrap_or_default()
        });
        let added = add(inbox);
        let interrupts = match effect {
            Effect::None => false,
            Effect::Interrupts => true,
            Effect::Writes(weight) => {
                inbox.queued = inbox.queued.saturating_add(weight.bytes);
                inbox.memory += weight.memory;
                let before = steps(inbox.charge);
                inbox.charge += weight.charge;
                if steps(inbox.charge) > before {
                    self.shared
                        .group
                        .mailed
                        .fetch_add(steps(inbox.charge) - before, Ordering::Relaxed);
                }
                let crossed =
                    !remote.unwritable && backlog.saturating_add(inbox.queued) > high_water;
                remote.unwritable |= crossed;
                inbox.crossed_high_water |= crossed;
                crossed
            }
            Effect::ShutsOutput | Effect::Closes | Effect::Aborts => {
                remote.sealed = true;
                // A close behind unsent writes waits for the connection that they need.
                let cancels =
                    effect == Effect::Aborts || (effect == Effect::Closes && inbox.queued == 0);
                if remote.phase == Phase::Connecting && cancels {
                    (remote.phase, notify) = (Phase::Closing, true);
                }
                effect != Effect::ShutsOutput
            }
        };
        if interrupts {
            self.slot.interrupted.store(true, Ordering::Relaxed);
        }
        drop(guard);
        if notify {
            // A loop ends only after its channels, and those empty their inboxes first.
            drop(self.shared.submit(Command::Mail(self.id)));
        }
        if interrupts && matches!(effect, Effect::Writes(..)) {
            self.wake_sources();
        }
        added.or_else(|cause| Err(self.refuse(self.lock()?, cause)))
    }

    fn take_inbox(&self, remote: &mut Remote) -> Option<Box<Inbox>> {
        let inbox = remote.inbox.take()?;
        self.slot.has_mail.store(false, Ordering::Relaxed);
        self.shared.mailboxes.with_mail.fetch_sub(1, Ordering::Relaxed);
        // Until the loop says what is left of it, the inbox still counts.
        remote.backlog_kib = remote.backlog_kib.saturating_add(kib(inbox.memory));
        Some(inbox)
    }
}

impl<'a> Live<'a> {
    #[inline]
    fn has_mail(&self) -> bool {
        !self.reactor.shared.mailboxes.are_all_empty()
            && self.mailbox().slot.has_mail.load(Ordering::Relaxed)
    }

    /// Puts what other threads have sent ahead of whatever the caller does next. An encoder
    /// passing data on is in the middle of an earlier call, so for it this does nothing.
    #[inline]
    pub fn drain_inbox(&self) {
        if self.has_mail() && !self.channel.chain.is_encoding() {
            let inbox = self.mailbox().take_inbox(&mut self.remote());
            inbox.into_iter().for_each(|inbox| {
                self.pipeline().encoding(|| self.without_sender(|| self.open_inbox(inbox)))
            });
        }
    }

    /// For a call that could not drain the inbox: the mailbox to join, if accepted writes wait.
    #[cold]
    pub(super) fn behind_waiting_writes(&self) -> Option<Mailbox<'a>> {
        let waiting = self.is(flag::MORE_WRITES)
            || self.remote().inbox.as_ref().is_some_and(|inbox| inbox.has_writes());
        waiting.then(|| {
            self.set(flag::SELF_MAILED);
            self.mailbox()
        })
    }

    fn open_inbox(&self, mut inbox: Box<Inbox>) {
        self.set(flag::PUBLISHED | flag::MORE_WRITES);
        self.clear(flag::SELF_MAILED);
        let last_to_write = inbox.calls.iter().rposition(|queued| queued.writes);
        let (mut bytes, mut done) = (inbox.bytes.bytes(), 0);
        for (index, queued) in inbox.calls.drain(..).enumerate() {
            self.write_queued(&inbox.writes[done..queued.plain_writes_before], &mut bytes);
            done = queued.plain_writes_before;
            if done == inbox.writes.len() && Some(index) > last_to_write {
                self.clear(flag::MORE_WRITES);
            }
            (queued.call)(self);
        }
        self.write_queued(&inbox.writes[done..], &mut bytes);
        self.clear(flag::MORE_WRITES);
        if let charged @ 1.. = steps(mem::take(&mut inbox.charge)) {
            self.reactor.shared.group.mailed.fetch_sub(charged, Ordering::Relaxed);
        }
        if mem::take(&mut inbox.crossed_high_water) {
            self.become_unwritable();
        }
        self.attend();
        self.recycle(inbox);
    }

    /// Only an inbox that is likely to be used next stays large.
    fn recycle(&self, mut inbox: Box<Inbox>) {
        let shared = &self.reactor.shared;
        let spare = &shared.mailboxes.spare;
        let kept = if spare.is_empty() { 8 * SPARE_INBOX_BYTES } else { SPARE_INBOX_BYTES };
        if inbox.bytes.capacity() > kept {
            let buffers = lock(&shared.mail_buffers);
            inbox.bytes.release(&buffers);
            shared.note_surplus(buffers.has_surplus());
        }
        if inbox.writes.capacity() > MANY_WRITES {
            memory::release(mem::take(&mut inbox.writes));
        }
        (inbox.queued, inbox.memory) = (0, 0);
        inbox.bytes.truncate(0);
        inbox.writes.clear();
        inbox.writes.shrink_to(kept / 8);
        drop(spare.push(inbox));
    }

    fn write_queued(&self, writes: &[(HandlerId, u32)], bytes: &mut &[u8]) {
        for run in writes.chunk_by(|a, b| a.0 == b.0) {
            let mut write = |length: usize| {
                let message = bytes.split_off(..length).unwrap_or_default();
                self.report_write(run[0].0, self.write_from(run[0].0, message));
            };
            if self.keeps_messages_apart(run[0].0) {
                run.iter().for_each(|(_, length)| write(*length as usize));
            } else {
                write(run.iter().map(|(_, length)| *length as usize).sum());
            }
        }
    }

    /// Whether two writes from this handler differ from one write of both.
    pub(super) fn keeps_messages_apart(&self, from: HandlerId) -> bool {
        self.is(flag::DATAGRAM)
            || !matches!(self.pipeline().has_before(from, Roles::WRITES), Ok(false))
    }

    /// A call that was accepted earlier has no caller left to fail to, so its error becomes an
    /// event. A close or a dead socket needs none: its cause says what happened.
    pub(super) fn report_queued(&self, result: Result) {
        if let Err(error) = result
            && error.status() != NETREEL_ERR_CLOSED
            && !self.is(flag::DOOMED | flag::OUTPUT_FAILED)
        {
            drop(self.pipeline().raise(OUTSIDE, error));
        }
    }

    /// The same for a write. Its writer has gone on, so a stream ends here rather than have a hole.
    #[inline]
    pub(super) fn report_write(&self, from: HandlerId, written: Result) {
        if let Err(cause) = written {
            // An output that has ended can have none, and its input is still to be delivered.
            if cause.status() != NETREEL_ERR_CLOSED && !self.is(flag::DATAGRAM | flag::NO_OUTPUT) {
                let encoder = self.pipeline().encoder_before(from);
                encoder.inspect(|&encoder| self.refuse_writes_through(encoder));
                self.fail(cause.clone());
            }
            self.report_queued(Err(cause));
        }
    }
}
