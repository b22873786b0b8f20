//! Running a decoder over borrowed input, and keeping only what it leaves.

use std::cell::Cell;
use std::mem;
use std::ops::Range;
use std::rc::Rc;

use super::chain::Note;
use super::layout::Layout;
use super::local::Local;
use super::{Context, FramePacker, Handler, Pipeline, Roles, Window};
use crate::error::{Error, Result};
use crate::handle::HandlerId;

/// The least that is added to a partial frame before the decoder is asked again.
const TOP_UP: usize = 512;

/// What one call of a decoder found.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    NeedMore,
    /// Pass on this part of the input, and consume so many bytes.
    Frame(Range<usize>, usize),
    /// Consume so many bytes, at least one. The decoder has passed on what it wanted to.
    Consumed(usize),
}

pub struct Progress {
    pub(super) consumed: usize,
    /// How much of the rest the decoder has been shown. If not all, something stopped it.
    seen: usize,
    error: Option<Error>,
}

/// Where a decoder's frames go. Any change to the pipeline stops the decoder, so this is worked
/// out once per burst rather than once per frame.
pub struct Sink<'a, 'b> {
    pipeline: &'a Pipeline<'a>,
    target: Target<'a, 'b>,
}

enum Target<'a, 'b> {
    Handler(&'a dyn Handler, Context<'a>),
    /// Straight into a batch.
    Packer(&'a Cell<FramePacker<'b>>),
    /// Straight to a batch host's queue, which keeps the raw bytes so that it can give them back.
    Backlog(Rc<Local>),
    Onward(&'a Layout, usize),
    /// Onward, but only while the batch hosts have nothing to do.
    InStep(&'a Layout, usize),
}

/// Runs `decode` for as long as `take`, which gets each frame and what it consumed, says to go on.
#[inline(always)]
fn steps(
    input: &[u8],
    mut seen: usize,
    mut decode: impl FnMut(&[u8], usize) -> Result<Step>,
    mut take: impl FnMut(Option<&[u8]>, usize) -> bool,
) -> Progress {
    let (mut rest, mut error) = (input, None);
    while rest.len() > seen {
        let (frame, consumed) = match decode(rest, seen) {
            Ok(Step::Frame(frame, consumed)) => (Some(&rest[frame]), consumed),
            Ok(Step::Consumed(consumed)) => (None, consumed),
            Ok(Step::NeedMore) => {
                seen = rest.len();
                break;
            }
            Err(cause) => {
                error = Some(cause);
                break;
            }
        };
        (rest, seen) = (&rest[consumed..], 0);
        if !take(frame, consumed) {
            break;
        }
    }
    Progress { consumed: input.len() - rest.len(), seen, error }
}

#[inline(always)]
fn pack<'a>(
    input: &[u8],
    seen: usize,
    decode: impl FnMut(&[u8], usize) -> Result<Step>,
    packer: &mut FramePacker<'a>,
    push: impl Fn(&mut FramePacker<'a>, &[u8]),
) -> Progress {
    steps(
        input,
        seen,
        decode,
        #[inline(always)]
        |frame, _| {
            if let Some(frame) = frame {
                push(packer, frame);
            }
            !packer.is_full()
        },
    )
}

impl<'a, 'b> Sink<'a, 'b> {
    pub(super) fn packing(pipeline: &'a Pipeline<'a>, packer: &'a Cell<FramePacker<'b>>) -> Self {
        Self { pipeline, target: Target::Packer(packer) }
    }

    /// Takes what `decode` finds in `input`, with a loop of its own for each common target.
    #[inline(always)]
    pub fn drain(
        &self,
        input: &[u8],
        seen: usize,
        decode: impl FnMut(&[u8], usize) -> Result<Step>,
    ) -> Progress {
        let chain = self.pipeline.chain;
        match &self.target {
            _ if chain.is_stopped() => Progress { consumed: 0, seen, error: None },
            Target::Handler(handler, ctx) => steps(
                input,
                seen,
                decode,
                #[inline(always)]
                |frame, _| {
                    frame.inspect(|frame| handler.read(ctx, frame));
                    !chain.is_stopped()
                },
            ),
            Target::Packer(cell) => {
                let mut packer = cell.take();
                let progress = match packer.origin() {
                    Some(origin) => pack(
                        input,
                        seen,
                        decode,
                        &mut packer,
                        #[inline(always)]
                        |packer, frame| packer.push_span(origin, frame),
                    ),
                    None => pack(input, seen, decode, &mut packer, FramePacker::push_copy),
                };
                cell.set(packer);
                progress
            }
            _ => steps(input, seen, decode, |frame, consumed| {
                self.pass_on(frame, consumed);
                !chain.is_stopped()
            }),
        }
    }

    #[inline(never)]
    fn pass_on(&self, frame: Option<&[u8]>, consumed: usize) {
        let pipeline = self.pipeline;
        match (&self.target, frame) {
            (Target::Backlog(local), Some(frame)) => pipeline.queue_frame(local, frame, consumed),
            (Target::Backlog(local), None) => {
                pipeline.backlog(local, |backlog| backlog.credit_step(consumed))
            }
            (Target::Onward(layout, start), Some(frame)) => {
                pipeline.read_from(layout, *start, frame)
            }
            (Target::InStep(layout, start), frame) => {
                frame.inspect(|frame| pipeline.read_from(layout, *start, frame));
                pipeline.wait_for_hosts();
            }
            _ => {}
        }
    }
}

impl Pipeline<'_> {
    /// Shows the decoder at `index` what it holds, followed by `input`.
    pub(super) fn decode(&self, layout: &Layout, index: usize, input: &[u8]) {
        let id = layout.nodes[index].id;
        let (local, running) = (self.chain.find(id), 1 << (id % 8));
        let failed = local.as_ref().is_some_and(|local| local.has_failed());
        if failed || self.chain.is_stopped() || self.chain.decoding.get() & running != 0 {
            return self.hold(id, input);
        }
        let had_local = local.is_some();
        let (mut held, mut seen) =
            local.map_or_else(Default::default, |local| (local.held.take(), local.seen.take()));
        let (mut used, mut error) = (0, None);
        self.chain.decoding.update(|bits| bits | running);

        // Finish a partial frame with as little copying as possible, then go back to borrowing.
        while !held.is_empty() {
            let piece = (input.len() - used).min(held.len().max(TOP_UP));
            self.accumulate(&mut held, &input[used..][..piece]);
            used += piece;
            let progress = self.run(layout, index, held.bytes(), seen);
            held.advance(progress.consumed);
            (seen, error) = (progress.seen, progress.error);
            if held.len() <= used {
                used -= held.len();
                held.advance(held.len());
            } else if used == input.len() || seen < held.len() {
                break;
            }
        }
        if held.is_empty() && error.is_none() && input.len() - used > seen {
            let progress = self.run(layout, index, &input[used..], seen);
            used += progress.consumed;
            (seen, error) = (progress.seen, progress.error);
        }

        self.chain.decoding.update(|bits| bits & !running);
        if had_local {
            // It may have nothing left to keep.
            self.transport.attend();
        }
        self.accumulate(&mut held, &input[used..]);
        held.trim(self.buffers());
        if !held.is_empty() {
            let local = self.local(id);
            local.waiting.update(|waiting| waiting || seen < held.len());
            local.seen.set(seen);
            // A callback may have fed this decoder again meanwhile.
            let mut kept = local.held.borrow_mut();
            held.absorb(mem::take(&mut kept), self.buffers());
            *kept = held;
            self.transport.attend();
        }
        if let Some(error) = error {
            self.fail_decoder(id, error);
        }
    }

    /// Aborting stops all delivery, so the gap that a failure leaves is never seen.
    #[inline]
    pub(super) fn accumulate(&self, held: &mut Window, bytes: &[u8]) {
        if let Err(cause) = held.append_or_fail(bytes, self.buffers()) {
            self.transport.abort(cause);
        }
    }

    fn run(&self, layout: &Layout, index: usize, input: &[u8], seen: usize) -> Progress {
        let node = &layout.nodes[index];
        if layout.roles.any(Roles::IN_STEP) && layout.keeps_in_step(index) {
            self.wait_for_hosts();
            let sink = Sink { pipeline: self, target: Target::InStep(layout, index + 1) };
            return node.handler().drain(&self.context(node), input, seen, &sink);
        }
        let reader = layout.reader_from(index + 1);
        let target = match reader.map(|reader| &layout.nodes[reader]) {
            Some(next) if self.must_wait(next) => None,
            Some(next) if next.roles.any(Roles::BATCHES) && node.roles.any(Roles::REWINDS) => {
                let local = self.local(next.id);
                self.backlog(&local, |backlog| backlog.begin_steps(node.id));
                Some(Target::Backlog(local))
            }
            Some(next) if next.roles.any(Roles::DECODES | Roles::BATCHES) => None,
            Some(next) if self.workshop.vigil.get() == 0 => {
                Some(Target::Handler(next.handler(), self.context(next)))
            }
            _ => None,
        };
        let shortcut = target.is_some();
        let sink =
            Sink { pipeline: self, target: target.unwrap_or(Target::Onward(layout, index + 1)) };
        let progress = node.handler().drain(&self.context(node), input, seen, &sink);
        if let Target::Backlog(local) = &sink.target {
            self.backlog(local, |backlog| {
                backlog.keep_raw(&input[..progress.consumed], self.buffers())
            });
            self.transport.attend();
        }
        if shortcut && progress.consumed > 0 && !node.roles.any(Roles::PROTECTS) {
            self.tell_observers(layout, index + 1, reader);
        }
        progress
    }

    /// The error is delivered after the frames before it, unless those replace the decoder.
    pub(super) fn fail_decoder(&self, id: HandlerId, error: Error) {
        self.local(id).rare(|rare| rare.failure = rare.failure.take().or(Some(error)));
        self.chain.set_note(Note::Failing, true);
        self.chain.set_stop(super::Stop::Notice, true);
        self.transport.attend();
    }
}
