//! The handler chain. It knows no socket and no clock: both come through [`Transport`].
//!
//! Two rules keep re-entry safe. No borrow lives across a handler call: the dispatcher holds an
//! `Rc` of the layout and owns the bytes while they travel. And whatever must not happen inside a
//! callback (replays, removals, errors) only raises a [`Stop`] and waits for [`Pipeline::upkeep`],
//! which the loop calls from its top level.

mod backlog;
mod buffers;
mod chain;
mod context;
mod decode;
mod dispatch;
mod edit;
mod event;
mod frames;
mod handler;
mod held;
mod layout;
mod lent;
mod local;
mod peek;
pub mod property;
mod transport;
mod upkeep;

pub use backlog::{Notice, Offer, Run};
pub use buffers::{Buffers, Window};
pub use chain::{Chain, Pipeline, Stop, Workshop};
pub use context::Context;
pub use decode::{Progress, Sink, Step};
pub use edit::Place;
pub use event::{Event, Operation};
pub(crate) use frames::{FRAME_HEADER, FRAME_TAG, RUN_FRAMES};
pub use frames::{FramePacker, copy_short, tagged};
pub use handler::{Batch, BatchHost, Handler, Recipe, Roles, Stages};
pub use lent::Lent;
pub use local::Deferred;
pub(crate) use peek::CARRIED_BYTES;
pub use peek::{Peeked, Route};
pub use property::*;
pub use transport::Transport;
