//! How channels and pipelines behave, seen through the C ABI.

// `sized!` fills in defaults, whether or not any field is left.
#![allow(clippy::needless_update)]

#[macro_use]
#[path = "../support/mod.rs"]
mod support;
#[macro_use]
mod fixtures;
#[macro_use]
mod hosts;
mod stepped;

mod addresses;
mod arguments;
mod back_pressure;
mod batches;
mod channel_groups;
mod closing;
mod connecting;
mod decoders;
mod draining;
mod embedded;
mod framing;
mod gathering;
mod idle;
mod in_place;
mod limits;
mod line_scanning;
mod links;
mod lookahead;
mod modes;
mod ordering;
mod peeking;
mod peeking_model;
mod pipeline;
mod pools;
mod resolver;
mod servers;
mod upstreams;
mod writes;
mod zero_copy;
