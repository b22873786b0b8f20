//! Channels, and the two halves of the loop that they live on.
//!
//! [`LoopShared`] is what any thread may touch: queues, timers and each channel's mailbox.
//! [`Reactor`] is what only the loop's thread touches: the selector and the channels themselves.
//! A call finds its channel with [`calls::locate`], and runs at once or goes to the mailbox.

pub mod address;
mod batching;
mod broadcast;
mod budget;
pub mod calls;
mod connector;
mod datagram;
mod deadlines;
mod draining;
mod gather;
mod group_core;
mod inbox;
mod input;
mod lifecycle;
mod links;
mod listener;
mod loop_shared;
mod loop_timers;
mod mailbox;
mod metrics;
mod outbound;
mod output;
mod peeking;
mod reactor;
mod return_paths;
mod server;
mod settings;
mod state;
mod transport;
mod watch;
mod wire;

pub use batching::{apply_replies, further_room};
pub use broadcast::ChannelGroup;
pub use connector::{Connect, Target};
pub use datagram::{OpenDatagram, write_to};
pub(crate) use group_core::DEFAULT_SHUTDOWN_TIMEOUT;
pub use group_core::{GroupCore, Launcher, LoopOptions, Ticket};
pub use inbox::Effect;
pub use links::link;
pub use listener::{Accepted, Listen};
pub use loop_shared::{Command, LoopShared, Task};
pub use mailbox::{Mailbox, Phase};
pub use metrics::netreel_metrics;
pub use outbound::{Completion, Payload};
pub use reactor::Reactor;
pub use server::Server;
pub use settings::{ChannelOptions, Settings};
pub use state::Live;
pub use watch::Watch;
pub use wire::{Wire, WireState};

use crate::pipeline::{NETREEL_PROPERTY_LOCAL_ADDRESS, NETREEL_PROPERTY_REMOTE_ADDRESS};
