//! A set of channels, on any loops, that are written to together.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::{Payload, Reactor, calls};
use crate::error::{Result, try_copy};
use crate::handle::{ChannelId, ContextId, Kind, OUTSIDE, Object};
use crate::status::NETREEL_ERR_STALE_HANDLE;
use crate::sys::lock;

/// Below this size a copy per member is cheaper than sharing.
const SHARED_FROM: usize = 2048;

#[derive(Default)]
struct Members {
    /// Copied on write, so that a broadcast holds no lock while encoders run.
    ids: Arc<BTreeSet<ChannelId>>,
    /// Closed members are swept out whenever the set has doubled.
    sweep_at: usize,
}

#[derive(Default)]
pub struct ChannelGroup(Mutex<Members>);

impl Object for ChannelGroup {
    const KIND: Kind = Kind::ChannelGroup;
}

impl Members {
    fn sweep(&mut self) {
        let is_open = |id: &ChannelId| calls::check_exists(*id).is_ok();
        if !self.ids.iter().all(is_open) {
            Arc::make_mut(&mut self.ids).retain(is_open);
        }
        self.sweep_at = 2 * self.ids.len() + 16;
    }
}

impl ChannelGroup {
    pub fn add(&self, id: ChannelId) -> Result {
        calls::check_exists(id)?;
        let mut members = lock(&self.0);
        if members.ids.len() >= members.sweep_at {
            members.sweep();
        }
        Arc::make_mut(&mut members.ids).insert(id);
        Ok(())
    }

    pub fn remove(&self, id: ChannelId) {
        Arc::make_mut(&mut lock(&self.0).ids).remove(&id);
    }

    pub fn members(&self) -> Arc<BTreeSet<ChannelId>> {
        let mut members = lock(&self.0);
        members.sweep();
        members.ids.clone()
    }

    /// One member's failure is that channel's affair: it does not stop the others.
    pub fn for_each(&self, except: Option<ChannelId>, call: impl Fn(ContextId) -> Result) {
        let ids = lock(&self.0).ids.clone();
        let mut stale = false;
        for id in ids.iter().filter(|id| Some(**id) != except) {
            stale |= call(id.context(OUTSIDE))
                .is_err_and(|error| error.status() == NETREEL_ERR_STALE_HANDLE);
        }
        drop(ids);
        if stale {
            lock(&self.0).sweep();
        }
    }

    pub fn write(&self, bytes: &[u8], except: Option<ChannelId>) -> Result {
        // Nobody is told of one member's error, so an encoder's must become that channel's event.
        let report = |context: ContextId, written: Result| {
            written.or_else(|error| {
                calls::perform(context.channel(), super::Effect::None, |live| {
                    live.report_write(OUTSIDE, Err(error));
                    Ok(())
                })
            })
        };
        if bytes.len() < SHARED_FROM {
            Reactor::current(|reactor| {
                self.for_each(except, |member| {
                    report(member, calls::write_with(reactor, member, bytes))
                })
            });
            return Ok(());
        }
        let charge = bytes.len().div_ceil(lock(&self.0).ids.len().max(1));
        let shared = Arc::new(try_copy(bytes)?);
        self.for_each(except, |member| {
            report(
                member,
                calls::write_payload(member, Payload::Shared(shared.clone(), charge), None),
            )
        });
        Ok(())
    }
}
