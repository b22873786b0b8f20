//! What a pool thread's current job keeps from ending, and so must not wait for.

use std::sync::Arc;

use crate::channel::{GroupCore, LoopShared, Server, calls};
use crate::error::{Error, Result};
use crate::handle::ChannelId;
use crate::status::NETREEL_ERR_WRONG_THREAD;
use crate::sys::Scoped;

thread_local! {
    static RUNNING: Scoped<PooledWork> = const { Scoped::new() };
}

/// Only a wait looks further than this, so a job pays nothing for the check.
pub enum PooledWork {
    Handler(ChannelId),
    /// A plain job that has yet to report to this loop.
    Job(Arc<LoopShared>),
}

impl PooledWork {
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> R {
        RUNNING.with(|running| running.lend(self, body))
    }

    /// Fails if `group` cannot end until the caller has returned.
    pub(super) fn check_group(group: &Arc<GroupCore>) -> Result {
        let is_member = |shared: &LoopShared| Arc::ptr_eq(&shared.group, group);
        Self::refuse("a pooled handler or job cannot wait for its own group", |work| match work {
            Self::Handler(id) => calls::inspect(*id, |mailbox| Ok(is_member(mailbox.shared))),
            Self::Job(shared) => Ok(is_member(shared)),
        })
    }

    /// Fails if `server` cannot finish a drain until the caller has returned.
    pub fn check_drain(server: &Server) -> Result {
        Self::refuse("a pooled handler cannot wait for its own server's drain", |work| match work {
            Self::Handler(id) => calls::inspect(*id, |mailbox| mailbox.was_accepted_by(server)),
            Self::Job(_) => Ok(false),
        })
    }

    fn refuse(why: &'static str, holds_up: impl FnOnce(&Self) -> Result<bool>) -> Result {
        match Scoped::with(&RUNNING, |work| work.map(holds_up)) {
            Some(Ok(true)) => Err(Error::new(NETREEL_ERR_WRONG_THREAD, why)),
            _ => Ok(()),
        }
    }
}
