//! The crossing: one call to a batch host for all of a turn's channels.

use std::ops::Range;
use std::sync::atomic::Ordering;

use super::calls::{self, Located};
use super::peeking::WaitingRead;
use super::state::{Live, flag};
use super::{Effect, Reactor};
use crate::error::{Error, Result};
use crate::handle::{ChannelId, ContextId};
use crate::handlers::batch::numbers::NETREEL_REPLY_CAPACITY;
use crate::handlers::batch::{Packer, Reply, messages, next_reply};
use crate::pipeline::{Batch, Deferred, Offer, RUN_FRAMES};
use crate::status::NETREEL_ERR_FORKED;
use crate::sys;

pub(super) struct Crossing {
    pub events: Packer,
    replies: Box<[u8]>,

    /// Whose runs in `events` came from a backlog, and whose straight from a read.
    runs: Vec<ContextId>,
    reads: Vec<WaitingRead>,
    /// The first run's handler. The others have the same host.
    offer: Option<Offer>,
}

impl Reactor {
    #[inline]
    pub fn run_batches(&self) {
        if !self.batch_ready.is_empty() || !self.waiting_reads.is_empty() {
            self.fill_and_cross();
        }
    }

    fn fill_and_cross(&self) {
        let mut crossing = self.crossing.take().unwrap_or_else(Crossing::new);

        self.waiting_reads.drain(|read| {
            self.guard(read.channel, |live| live.join_with(read, &mut crossing));
        });
        self.batch_ready.drain(|slot| {
            let live = self.slot(slot);
            live.clear(flag::BATCH_LISTED);
            if !live.is_vacant() {
                live.guard(|live| live.join(&mut crossing));
            }
        });
        crossing.cross(self);
        self.read_start.set(0);

        self.crossing.set(Some(crossing));
    }
}

impl Crossing {
    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self {
            events: Packer::new(),
            replies: vec![0; NETREEL_REPLY_CAPACITY].into(),

            runs: Vec::new(),
            reads: Vec::new(),
            offer: None,
        })
    }

    /// Makes way for a run, by crossing with those so far if it cannot go with them.
    #[inline]
    pub fn admit(&mut self, reactor: &Reactor, offer: &Offer) {
        if self
            .offer
            .as_ref()
            .is_some_and(|first| !first.shares_host(offer) || self.events.is_full())
        {
            self.cross(reactor);
        }
    }

    #[inline]
    pub fn add_read(&mut self, read: WaitingRead) {
        self.offer.get_or_insert_with(|| read.route().offer.clone());
        self.reads.push(read);
    }

    /// The part of the read buffer that holds its reads.
    #[inline]
    pub fn input(&self) -> Option<Range<usize>> {
        Some(self.reads.first()?.bytes.start..self.reads.last()?.bytes.end)
    }

    fn cross(&mut self, reactor: &Reactor) {
        let Some(offer) = self.offer.take() else { return };
        let (host, started) = (offer.host(), sys::coarse_now());
        let input = &reactor.read_buffer.borrow()[self.input().unwrap_or_default()];
        let batch = Batch { events: self.events.finish(), input };
        let length = host.deliver(batch, &mut self.replies);
        reactor.report_if_slow(started, &|| format!("handler {:?}", offer.name()));
        let applied = match self.replies.get(..length) {
            Some(replies) => apply_all(replies, batch, Some(reactor)),
            None => {
                Err(Error::invalid("a batch callback returned more than NETREEL_REPLY_CAPACITY"))
            }
        };
        self.events.begin();
        let check = |live: &Live<'_>| {
            if let Err(cause) = &applied {
                // Replies are missing, and there is no telling whose.
                live.abort_for(cause.clone());
            }
            if host.defers() {
                live.set(flag::RUN_CLAIMED | flag::DEFERS_RUNS);
            }
        };
        for read in self.reads.drain(..) {
            reactor.guard(read.channel, |live| {
                check(live);
                live.end_read(&read);
            });
        }
        for context in self.runs.drain(..) {
            reactor.guard(context.channel(), |live| {
                check(live);
                if !live.is(flag::RUN_CLAIMED) {
                    live.pipeline().take_frames(context.handler(), usize::MAX);
                }
            });
        }
    }
}

impl Live<'_> {
    pub(super) fn list_for_batch(&self) {
        if self.is(flag::HAD_ITS_SHARE) {
            self.make_ready();
        } else if self.raise(flag::BATCH_LISTED) {
            self.reactor.batch_ready.push(self.id().slot());
        }
    }

    #[inline]
    pub(super) fn begin_run(&self) {
        self.clear(flag::RUN_CLAIMED);
        self.mailbox().slot.interrupted.store(false, Ordering::Relaxed);
    }

    /// How much a host may write before it must stop, or -1 for no limit.
    #[inline]
    pub(super) fn room(&self) -> i32 {
        let room = self.option(|options| options.high_water).saturating_sub(self.unsent());
        // Writes to an ended output take no room either.
        if self.is(flag::UNWRITABLE | flag::NO_OUTPUT | flag::ENCODER_ENDED) {
            -1
        } else {
            i32::try_from(room).unwrap_or(i32::MAX)
        }
    }

    fn join(&self, crossing: &mut Crossing) {
        let pipeline = self.pipeline();
        let Some(offer) = pipeline.next_run() else { return };
        crossing.admit(self.reactor, &offer);
        self.drain_inbox();
        // The crossing or the inbox may have paused the channel, and an empty run would never end.
        if pipeline.next_run().is_none_or(|now| now.handler() != offer.handler()) {
            return self.attend();
        }
        self.begin_run();
        let (context, room) = (self.id().context(offer.handler()), self.room());
        pipeline.open_run(offer.handler(), |run| {
            self.set(if run.frame_count == RUN_FRAMES { flag::HAD_ITS_SHARE } else { 0 });
            crossing.events.pack(context, offer.host(), room, run)
        });
        crossing.runs.push(context);
        crossing.offer.get_or_insert(offer);
    }
}

/// [`Live::room`] in the middle of a run, unless that must stop.
pub fn further_room(id: ChannelId) -> Option<i32> {
    Reactor::current(|reactor| {
        let live = reactor?.live(id).filter(|live| !live.mailbox().is_interrupted())?;
        Some(live.room()).filter(|room| *room >= 0)
    })
}

/// Fails only if the replies are malformed. A write that fails becomes its channel's error event.
pub fn apply_replies(replies: &[u8], batch: Batch<'_>) -> Result {
    apply_all(replies, batch, None)
}

/// `returned_to` is the loop, if these are the host's last words in a crossing.
#[inline(always)]
fn apply_all<'a>(mut replies: &'a [u8], batch: Batch<'a>, returned_to: Option<&Reactor>) -> Result {
    while !replies.is_empty() {
        let (context, reply) = next_reply(&mut replies, batch)?;
        if returned_to
            .filter(|_| !replies.starts_with(&context.raw().to_le_bytes()))
            .and_then(|reactor| reactor.live(context.channel()))
            .is_some_and(|live| answer(&live, context, &reply))
        {
            continue;
        }
        match calls::locate_output(context.channel(), |located| apply(located, context, reply)) {
            Err(error) if error.status() == NETREEL_ERR_FORKED => return Err(error),
            // The channel has gone or is closing, and its cause says why.
            _ => {}
        }
    }
    Ok(())
}

/// Sends the first reply to a read at once, as it is nearly always the only one. Returns whether
/// this was such a reply. One that another follows directly is not brought here.
#[inline(always)]
fn answer(live: &Live<'_>, context: ContextId, reply: &Reply<'_>) -> bool {
    if !live.is(flag::UNANSWERED) || live.plain_writer() != Some(context) {
        return false;
    }
    live.clear(flag::UNANSWERED);
    match *reply {
        Reply::Write(bytes) => live.report_queued(live.send_at_once(bytes)),
        Reply::WriteList(list) => live.gathering(|| write_list(live, context, list)),
        _ => return false,
    }
    true
}

fn write_list(live: &Live<'_>, context: ContextId, list: &[u8]) {
    let from = context.handler();
    live.pipeline().encoding(|| {
        for bytes in messages(list) {
            if !(live.reactor.gather.try_append(context, bytes)
                || live.try_append_from(from, bytes))
            {
                live.report_write(from, live.write_from(from, bytes));
            }
        }
    });
}

/// On the loop, packed writes were made before whatever is now in the inbox, so they leave it be.
#[inline(never)]
fn apply(located: Located<'_>, context: ContextId, reply: Reply<'_>) -> Result {
    let from = context.handler();
    match (located, reply) {
        (Located::Here(live), Reply::Write(bytes)) => {
            live.pipeline().encoding(|| live.report_write(from, live.write_from(from, bytes)));
        }
        (Located::Here(live), Reply::WriteList(list)) => write_list(&live, context, list),
        (Located::Here(live), Reply::Take(frames)) => {
            live.set(flag::RUN_CLAIMED);
            // What the host's other threads did during the run comes before its end.
            live.drain_inbox();
            return live.pipeline().defer(Deferred::Take(from, frames));
        }
        (Located::Here(live), Reply::Defer) => live.set(flag::RUN_CLAIMED | flag::DEFERS_RUNS),
        (Located::Here(live), Reply::Sync) => live.drain_inbox(),
        (Located::There(mailbox), Reply::Write(bytes)) => return mailbox.write(from, bytes),
        (Located::There(mailbox), Reply::WriteList(list)) => {
            return messages(list).try_for_each(|bytes| mailbox.write(from, bytes));
        }
        (Located::There(mailbox), Reply::Take(frames)) => {
            return mailbox.post(Effect::None, move |live| {
                drop(live.pipeline().defer(Deferred::Take(from, frames)))
            });
        }
        (Located::There(_), Reply::Defer | Reply::Sync) => {}
    }
    Ok(())
}
