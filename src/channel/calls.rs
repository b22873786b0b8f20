//! Calls on a channel from any thread: run now on its loop, or queued in its inbox.

use std::sync::Arc;

use super::loop_timers::Action;
use super::state::flag;
use super::{
    ChannelOptions, Completion, Effect, Live, LoopShared, Mailbox, Payload, Reactor, Settings,
};
use crate::error::{Doing, Error, Result, try_copy};
use crate::executor::{Callback, Repeat};
use crate::handle::{ChannelId, ContextId, HandlerId, Kind, OUTSIDE, TimerId};
use crate::pipeline::{Deferred, Event, Operation, Pipeline, Stop};
use crate::status::{NETREEL_ERR_ABORTED, NETREEL_ERR_CLOSED, NETREEL_ERR_UNSUPPORTED};
use crate::sys::Nanos;

pub enum Located<'a> {
    Here(Live<'a>),
    /// On another loop, or not open yet.
    There(Mailbox<'a>),
}

#[inline]
pub fn locate<R>(id: ChannelId, body: impl FnOnce(Located<'_>) -> Result<R>) -> Result<R> {
    Reactor::current(|reactor| match reactor.and_then(|reactor| reactor.live(id)) {
        Some(live) => body(Located::Here(live)),
        None => LoopShared::at(id.loop_index(), Kind::Channel, |shared| {
            body(Located::There(shared.mailbox(id)?))
        }),
    })
}

/// For a write or a close. From inside a handler's `added` the inbox cannot be drained first, as
/// that handler is not ready for it, so the call joins the inbox if writes wait there.
#[inline(always)]
pub fn locate_output<R>(id: ChannelId, body: impl FnOnce(Located<'_>) -> Result<R>) -> Result<R> {
    locate(
        id,
        #[inline(always)]
        |located| {
            body(match located {
                Located::Here(live) if live.channel.chain.is_adding() => {
                    live.behind_waiting_writes().map_or(Located::Here(live), Located::There)
                }
                located => located,
            })
        },
    )
}

/// For what any thread can answer without the loop.
pub fn inspect<R>(id: ChannelId, body: impl FnOnce(Mailbox<'_>) -> Result<R>) -> Result<R> {
    locate(id, |located| match located {
        Located::Here(live) => body(live.mailbox()),
        Located::There(mailbox) => body(mailbox),
    })
}

/// Fails if the handle is stale.
pub fn check_exists(id: ChannelId) -> Result {
    inspect(id, |_| Ok(()))
}

/// Runs `call` in order with the channel's writes. If it had to be queued, its error becomes the
/// channel's error event.
pub fn perform(
    id: ChannelId,
    effect: Effect,
    call: impl FnOnce(&Live<'_>) -> Result + Send + 'static,
) -> Result {
    locate(id, |located| located.perform(effect, call))
}

impl Located<'_> {
    fn perform(
        self,
        effect: Effect,
        call: impl FnOnce(&Live<'_>) -> Result + Send + 'static,
    ) -> Result {
        match self {
            Self::Here(live) => {
                live.drain_inbox();
                call(&live)
            }
            Self::There(mailbox) => mailbox.post(effect, |live| live.report_queued(call(live))),
        }
    }
}

/// The usual write, a reply to the read that is being handled. It cannot fail or panic; on `false`
/// the caller goes on to [`write_with`].
#[inline(always)]
pub fn try_gather(reactor: &Reactor, context: ContextId, bytes: &[u8]) -> bool {
    reactor.shared.mailboxes.are_all_empty() && reactor.gather.try_append(context, bytes)
}

/// [`write`], by a shorter way if the channel is on `reactor`, which is the calling thread's.
#[inline(always)]
pub fn write_with(reactor: Option<&Reactor>, context: ContextId, bytes: &[u8]) -> Result {
    let calm = reactor.filter(|reactor| reactor.shared.mailboxes.are_all_empty());
    match (calm.and_then(|reactor| reactor.live(context.channel())), context.handler()) {
        (Some(live), from) if live.try_append_from(from, bytes) => Ok(()),
        (Some(live), from) if !live.channel.chain.is_adding() => live.write_from(from, bytes),
        _ => write(context, bytes),
    }
}

#[inline(never)]
pub fn write(context: ContextId, bytes: &[u8]) -> Result {
    locate_output(context.channel(), |located| match located {
        Located::Here(live) => {
            live.drain_inbox();
            live.write_from(context.handler(), bytes)
        }
        Located::There(mailbox) => mailbox.write(context.handler(), bytes),
    })
}

pub fn write_then(context: ContextId, bytes: &[u8], completion: Completion) -> Result {
    locate_output(context.channel(), |located| match located {
        Located::Here(live) => {
            live.drain_inbox();
            live.pipeline().check_not_retired(context.handler())?;
            live.write_from(context.handler(), bytes)?;
            live.complete_later(context.handler(), completion);
            Ok(())
        }
        Located::There(_) => {
            let copy = Payload::Shared(Arc::new(try_copy(bytes)?), bytes.len());
            write_payload(context, copy, Some(completion))
        }
    })
}

/// An encoder is shown a shared buffer as an ordinary write.
pub fn write_payload(
    context: ContextId,
    payload: Payload,
    completion: Option<Completion>,
) -> Result {
    let from = context.handler();
    locate_output(context.channel(), |located| match located {
        Located::Here(live) => {
            live.drain_inbox();
            if completion.is_some() {
                live.pipeline().check_not_retired(from)?;
            }
            live.write_payload(from, payload)?;
            completion.into_iter().for_each(|completion| live.complete_later(from, completion));
            Ok(())
        }
        Located::There(mailbox) => {
            mailbox.post(Effect::Writes(payload.weight()), move |live| {
                match (live.write_payload(from, payload), completion) {
                    (Ok(()), Some(completion)) => live.complete_later(from, completion),
                    (Err(cause), Some(completion)) => live.fail_later(from, completion, cause),
                    (written, None) => live.report_write(from, written),
                }
            })
        }
    })
}

impl Live<'_> {
    fn write_payload(&self, from: HandlerId, payload: Payload) -> Result {
        match payload {
            _ if !self.keeps_messages_apart(from) => self.queue_payload(payload),
            Payload::Shared(bytes, _) => self.write_from(from, (*bytes).as_ref()),
            _ => Err(Error::new(
                NETREEL_ERR_UNSUPPORTED,
                "a file cannot be sent through an encoder, TLS or UDP; write its bytes",
            )),
        }
    }

    fn complete_later(&self, owner: HandlerId, completion: Completion) {
        self.add_completion(owner, completion);
        // An encoder may have taken the write and then closed or aborted the channel.
        if self.is(flag::OUTPUT_FAILED | flag::DOOMED) {
            let cause =
                self.peek(|extras| extras.cause.clone()).unwrap_or_else(super::output::closed);
            self.outbound(|outbound| outbound.discard(cause, &self.reactor.workshop.buffers));
        } else if self.is(flag::OUTPUT_SHUT) {
            self.flush_socket();
        }
    }

    fn fail_later(&self, owner: HandlerId, completion: Completion, cause: Error) {
        let why_closed = self.peek(|extras| extras.cause.clone());
        let cause = why_closed.filter(|_| cause.status() == NETREEL_ERR_CLOSED).unwrap_or(cause);
        self.complete_later(owner, Box::new(move |_| completion(Some(&cause))));
    }
}

pub fn operate(context: ContextId, operation: Operation) -> Result {
    let from = context.handler();
    let call = move |live: &Live<'_>| match operation {
        Operation::Flush => live.pipeline().operate(from, operation),
        _ => live.end_output(from, operation),
    };
    locate_output(context.channel(), |located| located.perform(Effect::of(operation), call))
}

/// Adds or removes handlers.
pub fn edit(id: ChannelId, change: impl FnOnce(Pipeline<'_>) -> Result + Send + 'static) -> Result {
    perform(id, Effect::Interrupts, |live| {
        live.flush_encoders(OUTSIDE);
        change(live.pipeline())
    })
}

pub fn abort(id: ChannelId, cause: Option<Error>) -> Result {
    let cause = cause.unwrap_or_else(|| Error::new(NETREEL_ERR_ABORTED, "the channel was aborted"));
    perform(id, Effect::Aborts, |live| {
        live.reset_for(cause);
        Ok(())
    })
}

pub fn set_paused(id: ChannelId, paused: bool) -> Result {
    perform(id, if paused { Effect::Interrupts } else { Effect::None }, move |live| {
        if paused {
            live.pipeline().stop(Stop::User)
        } else {
            live.pipeline().resume(Stop::User)
        }
        Ok(())
    })
}

pub fn set_held(id: ChannelId, held: bool) -> Result {
    perform(id, Effect::None, move |live| {
        let holds = live.peek(|extras| extras.holds).checked_add_signed(if held { 1 } else { -1 });
        let holds = holds.ok_or_else(|| {
            Error::invalid("the channel was released more often than it was held")
        })?;
        live.extras(|extras| extras.holds = holds);
        live.attend();
        Ok(())
    })
}

pub fn on_close(id: ChannelId, completion: Completion) -> Result {
    perform(id, Effect::None, |live| {
        live.extras(|extras| extras.on_close.push(completion));
        Ok(())
    })
}

/// Nests on the loop. From outside the pipeline, or another thread, it waits for the top level.
#[inline(always)]
pub fn fire_read(context: ContextId, bytes: &[u8]) -> Result {
    let from = context.handler();
    Reactor::current(
        #[inline(always)]
        |reactor| match reactor.and_then(|reactor| reactor.live(context.channel())) {
            Some(live) if from != OUTSIDE => live.pipeline().fire_read(from, bytes),
            _ => defer_read(context, bytes),
        },
    )
}

#[inline(never)]
fn defer_read(context: ContextId, bytes: &[u8]) -> Result {
    defer(context.channel(), Deferred::Read(context.handler(), bytes.to_vec()))
}

pub fn fire(context: ContextId, event: Event) -> Result {
    let from = context.handler();
    locate(context.channel(), |located| match located {
        Located::Here(live) if from != OUTSIDE && !matches!(event, Event::Error(_)) => {
            live.pipeline().fire(from, event)
        }
        _ => defer(context.channel(), Deferred::Event(from, event)),
    })
}

pub fn defer(id: ChannelId, item: Deferred) -> Result {
    let effect = if matches!(item, Deferred::Event(_, Event::Error(_))) {
        Effect::Interrupts
    } else {
        Effect::None
    };
    perform(id, effect, move |live| {
        if effect == Effect::Interrupts {
            live.pipeline().interrupt();
        }
        live.pipeline().defer(item)
    })
}

/// The timer is armed only once its handler has adopted it, so it can never outlive that handler.
/// `announce` gets its handle before it can fire.
pub fn schedule(
    context: ContextId,
    delay: Nanos,
    repeat: Repeat,
    callback: Callback,
    announce: impl FnOnce(TimerId),
) -> Result {
    let add = |shared: &LoopShared| -> Result<_> {
        Ok((
            shared.add_timer(Action::User(callback, repeat), None)?,
            shared.now().saturating_add(delay),
        ))
    };
    let adopt = move |live: &Live<'_>, timer, deadline| {
        live.pipeline()
            .adopt_timer(context.handler(), timer)
            .map(|()| live.reactor.shared.arm(timer, deadline))
    };
    locate(context.channel(), |located| match located {
        Located::Here(live) => {
            let (timer, deadline) = add(&live.reactor.shared)?;
            adopt(&live, timer, deadline)
                .map(|()| announce(timer))
                .inspect_err(|_| live.reactor.shared.drop_timer(timer))
        }
        Located::There(mailbox) => {
            // A loop that ended now would call back a timer that is about to be refused.
            let _ticket = mailbox.shared.group.ticket(true)?;
            let (timer, deadline) = add(mailbox.shared)?;
            let posted = mailbox.post_after(
                Effect::None,
                || announce(timer),
                move |live| {
                    if adopt(live, timer, deadline).is_err() {
                        drop(live.reactor.shared.cancel(timer));
                    }
                },
            );
            posted.inspect_err(|_| mailbox.shared.drop_timer(timer))
        }
    })
}

/// The user's code is about to set socket options that the library knows nothing of.
pub fn mark_foreign(id: ChannelId) -> Result {
    perform(id, Effect::None, |live| {
        live.set(flag::FOREIGN_SOCKET);
        Ok(())
    })
}

pub fn configure(
    id: ChannelId,
    change: impl Fn(ChannelOptions) -> Result<ChannelOptions> + Send + 'static,
) -> Result {
    // Checked here first, so that a caller on another thread hears of a bad value.
    inspect(id, |mailbox| {
        mailbox
            .lock()?
            .settings
            .as_ref()
            .map_or(Ok(()), |settings| change(settings.options).map(drop))
    })?;
    perform(id, Effect::None, move |live| {
        let Some(settings) = live.channel.settings.get() else { return Ok(()) };
        let options = change(settings.options)?;
        if !live.is(flag::WIRED | flag::DOOMED) {
            let applied = live.channel.socket.with(|socket| {
                options.apply(socket, !settings.datagram && !socket.local_addr()?.is_unix())
            });
            applied.doing("setting socket options")?;
        }
        let settings = Arc::new(Settings { options, ..(*settings).clone() });
        live.remote().settings = Some(settings.clone());
        live.channel.settings.set(Some(settings));
        live.clear(flag::APPEND_OK);
        live.channel
            .chain
            .set_stop(Stop::Unwritable, live.is(flag::UNWRITABLE) && live.pauses_when_unwritable());
        if live.is(flag::BLOCKED) {
            live.watch_for_stall();
        }
        if live.unsent() > options.high_water {
            // A failure has already been made the channel's cause.
            let _ = live.after_queueing();
        }
        live.attend();
        Ok(())
    })
}
