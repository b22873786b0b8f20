//! Reads that wait in the loop's read buffer for the next crossing, where their frames go straight
//! into the batch. See [`Route`].

use std::ops::Range;

use super::batching::Crossing;
use super::state::{Live, flag};
use crate::handle::ChannelId;
use crate::pipeline::{Peeked, RUN_FRAMES, Route};

pub(super) struct WaitingRead {
    pub channel: ChannelId,
    route: Route,
    /// In the read buffer.
    pub bytes: Range<usize>,
    peeked: Peeked,
}

impl Live<'_> {
    /// Whatever could change a route, or must come before the next frame, asks for attention.
    #[inline(always)]
    pub(super) fn may_peek(&self) -> bool {
        const OBSTACLES: u64 = flag::READ_TO_THE_END | flag::INPUT_ENDED | flag::DRAINING;
        !self.is(OBSTACLES | flag::ENDING | flag::ATTEND | flag::DEFERS_RUNS)
    }

    /// Leaves the `length` bytes that were just read where they are.
    #[inline]
    pub(super) fn await_crossing(&self, route: Route, length: usize) {
        let start = self.reactor.read_start.get();
        let bytes = start..start + route.carried + length;
        self.reactor.read_start.set(bytes.end.next_multiple_of(64));
        self.set(flag::HAS_RECEIVED | flag::PEER_SPOKE_LAST);
        let (channel, peeked) = (self.id(), Peeked::default());
        self.reactor.waiting_reads.push(WaitingRead { channel, route, bytes, peeked });
    }

    #[inline]
    pub(super) fn join_with(&self, mut read: WaitingRead, crossing: &mut Crossing) {
        crossing.admit(self.reactor, &read.route.offer);
        self.drain_inbox();
        let buffer = self.reactor.read_buffer.borrow();
        let input = &buffer[read.bytes.clone()];
        if self.may_peek() {
            let context = self.id().context(read.route.offer.handler());
            let start = crossing.input().map_or(read.bytes.start, |input| input.start);
            let origin =
                read.route.offer.host().reads_in_place().then(|| buffer.as_ptr().addr() + start);
            read.peeked =
                crossing.events.pack_frames(context, self.room(), input.len(), origin, |into| {
                    self.pipeline().peek(&read.route, input, into)
                });
        }
        match read.peeked.frames {
            0 => {
                self.deliver(&input[read.route.carried..]);
                self.pipeline().complete_read();
                return self.attend();
            }
            1 => self.set(flag::ONE_FRAME),
            RUN_FRAMES => self.set(flag::HAD_ITS_SHARE),
            _ => {}
        }
        self.begin_run();
        self.set(flag::UNANSWERED);
        crossing.add_read(read);
    }

    #[inline]
    pub(super) fn end_read(&self, read: &WaitingRead) {
        let input = &self.reactor.read_buffer.borrow()[read.bytes.clone()];
        self.clear(flag::UNANSWERED | flag::ONE_FRAME);
        let taken_all = !self.is(flag::RUN_CLAIMED);
        self.pipeline().commit(&read.route, input, read.peeked, taken_all);
        if self.is(flag::LINKED) {
            self.check_sinks();
        }
    }
}

impl WaitingRead {
    pub fn route(&self) -> &Route {
        &self.route
    }
}
