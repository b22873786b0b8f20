//! The embedded channel, for testing handlers.

use std::ffi::c_void;
use std::sync::Arc;

use super::arguments::{Buffer, Put, User, bytes, output};
use super::errors::{guard, remember};
use super::library::prepare;
use super::{
    netreel_channel, netreel_channel_options, netreel_embedded, netreel_error, netreel_last_error,
    netreel_pipeline,
};
use crate::channel::WireState;
use crate::error::{Error, Result};
use crate::group::EmbeddedChannel;
use crate::handle;
use crate::status::{NETREEL_ERR_CLOSED, NETREEL_ERR_NOT_FOUND, Status};

impl netreel_embedded {
    fn find(self) -> Result<Arc<EmbeddedChannel>> {
        let embedded = handle::lookup::<EmbeddedChannel>(self.id)?;
        embedded.check_caller().map(|()| embedded)
    }

    /// Runs what is waiting, lets `body` at the wire, and runs what that causes.
    fn drive<R>(self, body: impl FnOnce(&mut WireState) -> Result<R>) -> Result<R> {
        let embedded = self.find()?;
        embedded.run()?;
        let result = body(&mut embedded.wire.state())?;
        embedded.run().map(|()| result)
    }
}

/// Makes an active channel with the recipe's handlers, no socket and a virtual clock. It has an
/// accepted channel's defaults, and `channel_user` as its user pointer.
///
/// Its handlers, timers and tasks run inside the `netreel_embedded_*` calls, which are for the
/// thread that made it, outside its callbacks. Each runs everything that is due before it returns.
/// It holds no descriptors, and its loop has no `netreel_loop_descriptor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_embedded_new(
    pipeline: netreel_pipeline,
    options: *const netreel_channel_options,
    channel_user: *mut c_void,
    embedded: *mut netreel_embedded,
) -> Status {
    guard(|| {
        prepare()?;
        // SAFETY: the pointer contract.
        let (options, out) = unsafe {
            (netreel_channel_options::read(options, true)?, output(embedded, "embedded")?)
        };
        let made = EmbeddedChannel::new(pipeline.stages()?, options, User::new(channel_user).0)?;
        out.put(netreel_embedded { id: handle::insert(Arc::new(made))? })
    })
}

/// Closes the channel if it is open, runs its last callbacks, and frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_embedded_free(embedded: netreel_embedded) -> Status {
    guard(|| embedded.find().and_then(|_| handle::remove::<EmbeddedChannel>(embedded.id)?.end()))
}

/// The channel, for any `netreel_channel_*` call. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_embedded_channel(
    embedded: netreel_embedded,
    channel: *mut netreel_channel,
) -> Status {
    guard(|| {
        // SAFETY: the pointer contract.
        unsafe { output(channel, "channel") }?
            .put(handle::lookup::<EmbeddedChannel>(embedded.id)?.channel.into())
    })
}

/// Has the peer send `data`, as one read if it is at most 128 KiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_embedded_feed(
    embedded: netreel_embedded,
    data: *const c_void,
    len: usize,
) -> Status {
    guard(|| {
        // SAFETY: the pointer contract.
        let data = unsafe { bytes(data, len) }?;
        embedded.drive(|wire| {
            if wire.input_ended || wire.closed.is_some() {
                return Err(Error::new(NETREEL_ERR_CLOSED, "the channel's input has ended"));
            }
            wire.input.extend(data.chunks(128 << 10).map(<[u8]>::to_vec));
            Ok(())
        })
    })
}

/// Has the peer end its input.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_embedded_end_input(embedded: netreel_embedded) -> Status {
    guard(|| {
        embedded.drive(|wire| {
            wire.input_ended = true;
            Ok(())
        })
    })
}

/// Has the peer stop taking output, or take it again, to test back-pressure.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_embedded_set_blocked(
    embedded: netreel_embedded,
    blocked: bool,
) -> Status {
    guard(|| {
        embedded.drive(|wire| {
            wire.blocked = blocked;
            Ok(())
        })
    })
}

/// Moves the clock on, and fires each timer at its time. Zero only runs what is waiting.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_embedded_advance(embedded: netreel_embedded, ns: u64) -> Status {
    guard(|| embedded.find()?.advance(ns))
}

/// Takes up to `capacity` of the bytes that the channel has sent, and sets `len` to how many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_embedded_read_output(
    embedded: netreel_embedded,
    buffer: *mut c_void,
    capacity: usize,
    len: *mut usize,
) -> Status {
    guard(|| {
        // SAFETY: the pointer contract.
        let (buffer, len) =
            unsafe { (Buffer::new(buffer.cast::<u8>(), capacity)?, output(len, "len")?) };
        embedded.drive(|wire| {
            len.put(buffer.fill(wire.output.drain(..capacity.min(wire.output.len()))))
        })
    })
}

/// Sets `len` to the length of the next message that reached the pipeline's tail, and takes the
/// message if it fits in `capacity`. Fails with `NETREEL_ERR_NOT_FOUND` if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_embedded_read_inbound(
    embedded: netreel_embedded,
    buffer: *mut c_void,
    capacity: usize,
    len: *mut usize,
) -> Status {
    guard(|| {
        // SAFETY: the pointer contract.
        let (buffer, len) =
            unsafe { (Buffer::new(buffer.cast::<u8>(), capacity)?, output(len, "len")?) };
        embedded.drive(|wire| {
            let length = wire.inbound.front().map(Vec::len);
            let length = length.ok_or_else(|| {
                Error::new(NETREEL_ERR_NOT_FOUND, "no message has reached the tail")
            })?;
            if length <= capacity {
                buffer.fill(wire.inbound.pop_front().unwrap_or_default());
            }
            len.put(length)
        })
    })
}

/// Whether the channel has closed and, as `netreel_channel_close_cause` gives it, why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_embedded_outcome(
    embedded: netreel_embedded,
    closed: *mut bool,
    cause: *mut *const netreel_error,
) -> Status {
    guard(|| {
        // SAFETY: the pointer contract.
        let (closed, cause) = unsafe { (output(closed, "closed")?, output(cause, "cause")?) };
        let outcome = embedded.drive(|wire| Ok(wire.closed.clone()))?;
        closed.put(outcome.is_some())?;
        cause
            .put(outcome.flatten().map(remember).map_or(std::ptr::null(), |_| netreel_last_error()))
    })
}
