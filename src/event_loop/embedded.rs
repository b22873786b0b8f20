//! Loops that run on their caller's thread, a turn at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::EventLoop;
use crate::channel::LoopShared;
use crate::error::{Error, Result};
use crate::handle::{LoopId, is_inherited};
use crate::status::NETREEL_ERR_LIMIT;
use crate::sys::Nanos;

const MOST_TURNS_UNTIL_IDLE: usize = 1_000_000;

thread_local! {
    static PARKED: RefCell<Parked> = RefCell::default();
}

/// A thread's loops, between their turns. If the thread ends first they are leaked, since
/// dropping them would call handlers from a thread-local's destructor.
#[derive(Default)]
struct Parked(HashMap<LoopId, ManuallyDrop<Box<EventLoop>>>);

impl Drop for Parked {
    /// Embedded channels that nobody can free any more must not use up the process's loops.
    fn drop(&mut self) {
        for shared in self.0.values().map(|parked| &parked.reactor.shared) {
            if shared.group.options.is_for_embedded_channel() && !is_inherited(shared.id.index()) {
                shared.end();
            }
        }
    }
}

/// Returns whether the loop has finished. The first thread to call it owns the loop.
pub fn run_once(shared: &Arc<LoopShared>, timeout: Nanos) -> Result<bool> {
    Ok(turn(shared, timeout)?.is_none())
}

/// Runs turns until none has anything to do.
pub fn run_until_idle(shared: &Arc<LoopShared>) -> Result {
    for _ in 0..MOST_TURNS_UNTIL_IDLE {
        if turn(shared, 0)? != Some(false) {
            return Ok(());
        }
    }
    Err(Error::new(NETREEL_ERR_LIMIT, "the handlers kept making work for a million turns"))
}

/// Returns whether the loop is idle, or nothing if it has finished.
fn turn(shared: &Arc<LoopShared>, timeout: Nanos) -> Result<Option<bool>> {
    if !shared.group.options.embedded {
        return Err(Error::invalid(format!("loop {} is not embedded", shared.name)));
    }
    let mut event_loop = match PARKED.with_borrow_mut(|parked| parked.0.remove(&shared.id)) {
        Some(parked) => ManuallyDrop::into_inner(parked),
        None => Box::new(EventLoop::claim(shared)?),
    };
    shared.waker.rise();
    if event_loop.turn(timeout) {
        event_loop.end();
        return Ok(None);
    }
    let idle = matches!(event_loop.state.prepare_to_sleep(&event_loop.reactor), Ok(true));
    if !idle {
        shared.waker.wake();
    }
    PARKED.with_borrow_mut(|parked| parked.0.insert(shared.id, ManuallyDrop::new(event_loop)));
    Ok(Some(idle))
}
