//! Handlers, and the recipes that list them.

use std::ops::BitOr;
use std::sync::{Arc, Mutex};

use super::decode::{Progress, Sink};
use super::{Context, Event, Operation, Step};
use crate::error::{Error, Result};
use crate::handle::{Kind, Object};
use crate::status::{NETREEL_ERR_DUPLICATE, NETREEL_ERR_FRAME_TRUNCATED, NETREEL_ERR_LIMIT};
use crate::sys::lock;

pub(super) const MAX_HANDLERS: usize = 128;

/// What a handler takes part in. The dispatcher skips it for the rest.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Roles(u16);

impl Roles {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const READS: Self = Self(1);
    /// Takes input through `decode`, and the dispatcher accumulates for it.
    pub(crate) const DECODES: Self = Self(1 << 1);
    /// A decoder that may be shown the same bytes again, after a batch host changed the pipeline.
    pub(crate) const REWINDS: Self = Self(1 << 2);
    /// Input is queued for its [`BatchHost`].
    pub(crate) const BATCHES: Self = Self(1 << 3);
    /// Hears that input passed, without being in its way.
    pub(crate) const OBSERVES: Self = Self(1 << 4);
    pub(crate) const READ_COMPLETE: Self = Self(1 << 5);
    pub(crate) const WRITES: Self = Self(1 << 6);
    pub(crate) const OPERATES: Self = Self(1 << 7);
    /// Once it is added, no input that did not pass through it may be delivered.
    pub(crate) const PROTECTS: Self = Self(1 << 8);
    /// Runs the user's code, so it may be what blocks a loop.
    pub(crate) const FOREIGN: Self = Self(1 << 9);
    /// Makes no sense on a datagram channel.
    pub(crate) const NEEDS_STREAM: Self = Self(1 << 10);
    /// Built-in framing, which has no business with ciphertext.
    pub(crate) const FRAMES: Self = Self(1 << 11);
    /// A layout's, never a handler's: a decoder in it [keeps in step](super::layout::Layout::keeps_in_step).
    pub(crate) const IN_STEP: Self = Self(1 << 12);
    pub(crate) const TAKES_INPUT: Self = Self(Self::READS.0 | Self::DECODES.0 | Self::BATCHES.0);

    #[inline]
    pub fn any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl BitOr for Roles {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What a host is shown.
#[derive(Clone, Copy, Default)]
pub struct Batch<'a> {
    pub events: &'a [u8],
    /// The reads in which the events' spans lie.
    pub input: &'a [u8],
}

/// Takes a turn's packed events in one call.
pub trait BatchHost: Send + Sync {
    /// Hosts with the same key share a crossing.
    fn key(&self) -> usize;
    /// Tells the host which of its handlers was added.
    fn tag(&self) -> u64;
    /// Returns how many bytes of packed replies it wrote.
    fn deliver(&self, batch: Batch<'_>, replies: &mut [u8]) -> usize;
    /// Whether it takes spans as well as frames.
    fn reads_in_place(&self) -> bool {
        false
    }
    /// Whether every run is finished later, by another thread.
    fn defers(&self) -> bool {
        false
    }
}

/// Shared by every channel made from a recipe. Per-channel state lives behind the [`Context`].
pub trait Handler: Send + Sync {
    fn roles(&self) -> Roles;

    fn added(&self, _ctx: &Context<'_>) {}

    fn removed(&self, _ctx: &Context<'_>) {}

    fn read(&self, ctx: &Context<'_>, bytes: &[u8]) {
        ctx.fire_read(bytes);
    }

    fn observe_read(&self, _ctx: &Context<'_>) {}

    fn event(&self, ctx: &Context<'_>, event: Event) {
        ctx.fire(event);
    }

    fn write(&self, ctx: &Context<'_>, bytes: &[u8]) -> Result {
        ctx.write(bytes)
    }

    fn operate(&self, ctx: &Context<'_>, operation: Operation) {
        ctx.operate(operation);
    }

    /// The time given to [`Context::set_alarm`] has passed.
    fn alarm(&self, _ctx: &Context<'_>) {}

    /// One step over the bytes so far. The first `seen` were shown before, to no result. An error
    /// closes the channel.
    fn decode(&self, _ctx: &Context<'_>, _input: &[u8], _seen: usize) -> Result<Step> {
        Ok(Step::NeedMore)
    }

    /// The error for input that ended while this decoder held `bytes`.
    fn cut_off(&self, bytes: usize) -> Error {
        Error::new(
            NETREEL_ERR_FRAME_TRUNCATED,
            format!("the input ended {bytes} bytes into a frame"),
        )
    }

    /// Every step over `input`. As a provided method it is compiled once per decoder, with `decode`
    /// inlined into the loop.
    fn drain(&self, ctx: &Context<'_>, input: &[u8], seen: usize, sink: &Sink<'_, '_>) -> Progress {
        sink.drain(
            input,
            seen,
            #[inline(always)]
            |input, seen| self.decode(ctx, input, seen),
        )
    }

    fn batch_host(&self) -> Option<&dyn BatchHost> {
        None
    }
}

pub struct Stage {
    pub name: String,
    pub handler: Box<dyn Handler>,
}

pub type Stages = Arc<[Arc<Stage>]>;

/// A list of handlers. Servers and channels use the list as it was when they were given it.
#[derive(Default)]
pub struct Recipe(Mutex<Stages>);

impl Object for Recipe {
    const KIND: Kind = Kind::Pipeline;
}

impl Recipe {
    /// `make` runs only if there is room, so a user's handler that is refused is never released.
    pub fn add<H: Handler + 'static>(&self, name: &str, make: impl FnOnce() -> H) -> Result {
        let mut stages = lock(&self.0);
        check_room(name, stages.len(), stages.iter().map(|stage| stage.name.as_str()))?;
        let stage = Arc::new(Stage { name: name.to_owned(), handler: Box::new(make()) });
        check_order(stages.iter().chain([&stage]))?;
        *stages = stages.iter().cloned().chain([stage]).collect();
        Ok(())
    }

    pub fn stages(&self) -> Stages {
        lock(&self.0).clone()
    }
}

pub(super) fn check_room<'a>(
    name: &str,
    count: usize,
    mut names: impl Iterator<Item = &'a str>,
) -> Result {
    if names.any(|other| other == name) {
        return Err(Error::new(
            NETREEL_ERR_DUPLICATE,
            format!("the pipeline already has a handler named {name:?}"),
        ));
    }
    if count >= MAX_HANDLERS {
        return Err(Error::new(
            NETREEL_ERR_LIMIT,
            format!("a pipeline holds at most {MAX_HANDLERS} handlers"),
        ));
    }
    Ok(())
}

/// `stages` run from head to tail.
pub(super) fn check_order<'a>(mut stages: impl Iterator<Item = &'a Arc<Stage>>) -> Result {
    let mut next = |role| stages.find(|stage| stage.handler.roles().any(role));
    let Some((framing, tls)) = next(Roles::FRAMES).zip(next(Roles::PROTECTS)) else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "the framing handler {:?} would come before TLS handler {:?}, and work on ciphertext; \
         put TLS first, and for STARTTLS insert it there when the time comes",
        framing.name, tls.name
    )))
}
