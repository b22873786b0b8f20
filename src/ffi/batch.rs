//! The batch handler, for language bindings.

use std::ffi::{c_char, c_void};

use super::arguments::{Owned, User, bytes, null};
use super::errors::guard;
use super::{netreel_context, netreel_pipeline, netreel_release};
use crate::channel::{apply_replies, calls, further_room};
use crate::handlers::batch::BatchHandler;
use crate::pipeline::{Batch, BatchHost};
use crate::status::Status;
use crate::sys::Scoped;

thread_local! {
    /// The events and input of the innermost in-place callback on this thread.
    static SHOWN: Scoped<[*const [u8]; 2]> = const { Scoped::new() };
}

/// Gets a turn's events for all channels whose batch handlers have this function, on their loop.
/// It packs up to `NETREEL_REPLY_CAPACITY` bytes of replies and returns their length. For a given
/// loop `replies` never moves, and `events` moves only around a batch of over 1 MiB. Both are
/// borrowed for the call. Numbers are little-endian and unaligned.
///
/// `events` is `'('`, a 32-bit count, and that many records. A record is `'('`, a 32-bit 4, `'I'`,
/// the context's 64-bit id, `'i'`, a 32-bit `NETREEL_RECORD_*`, `'i'`, a 32-bit value, and a
/// payload. A payload is `'s'`, a 32-bit length and its bytes; for frames it is `'('`, a 32-bit
/// count, and that many of those. Python's `marshal.loads` reads all of it.
///
/// A context's records are adjacent and make one run, with its frames last. The host consumes an
/// event unless it calls the matching `netreel_fire_*`. All frames count as taken when the
/// callback returns, unless a reply takes fewer or defers. A host stops at the next frame, and
/// says so, once it has paused, closed or changed the pipeline, or written more than it may.
///
/// A reply is a context's 64-bit id, a 32-bit `NETREEL_REPLY_*`, a 32-bit length, and for writes
/// that many bytes.
pub type netreel_batch_callback =
    Option<extern "C" fn(events: *const u8, len: usize, replies: *mut u8) -> usize>;

/// As `netreel_batch_callback`, but frames that come straight from a read are not copied into
/// `events`. Their record is a `NETREEL_RECORD_SPANS`, and they lie in `input`, which is borrowed
/// for the call. The bytes between spans mean nothing.
pub type netreel_batch_in_place_callback = Option<
    extern "C" fn(
        events: *const u8,
        len: usize,
        input: *const u8,
        input_len: usize,
        replies: *mut u8,
    ) -> usize,
>;

#[derive(Clone, Copy)]
enum OnBatch {
    Packed(extern "C" fn(*const u8, usize, *mut u8) -> usize),
    InPlace(extern "C" fn(*const u8, usize, *const u8, usize, *mut u8) -> usize),
}

struct ForeignHost {
    on_batch: OnBatch,
    user: Owned,
}

impl BatchHost for ForeignHost {
    fn key(&self) -> usize {
        match self.on_batch {
            OnBatch::Packed(on_batch) => on_batch as usize,
            OnBatch::InPlace(on_batch) => on_batch as usize,
        }
    }

    fn tag(&self) -> u64 {
        self.user.0.0 as u64
    }

    fn deliver(&self, Batch { events, input }: Batch<'_>, replies: &mut [u8]) -> usize {
        // If ctypes cannot enter a callback, it returns any number. That must not repeat old replies.
        replies[..size_of::<u64>()].fill(0);
        let replies = replies.as_mut_ptr();
        match self.on_batch {
            OnBatch::Packed(on_batch) => on_batch(events.as_ptr(), events.len(), replies),
            OnBatch::InPlace(on_batch) => SHOWN.with(|shown| {
                shown.lend(&[events, input], || {
                    on_batch(events.as_ptr(), events.len(), input.as_ptr(), input.len(), replies)
                })
            }),
        }
    }

    fn reads_in_place(&self) -> bool {
        matches!(self.on_batch, OnBatch::InPlace(_))
    }
}

/// # Safety
/// The pointer contract.
unsafe fn add_host(
    pipeline: netreel_pipeline,
    name: *const c_char,
    on_batch: Option<OnBatch>,
    on_release: netreel_release,
    user: *mut c_void,
) -> Status {
    guard(|| {
        let on_batch = on_batch.ok_or_else(|| null("on_batch"))?;
        let host =
            || BatchHandler(ForeignHost { on_batch, user: Owned(User::new(user), on_release) });
        // SAFETY: as above.
        unsafe { pipeline.add(name, host) }
    })
}

/// Adds a handler whose events go to `on_batch`, packed, in one call per turn. It is for bindings,
/// to which a call per event would cost too much. `user` comes back in `NETREEL_RECORD_ADDED`, and
/// `on_release`, which may be NULL, is its last callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_batch(
    pipeline: netreel_pipeline,
    name: *const c_char,
    on_batch: netreel_batch_callback,
    on_release: netreel_release,
    user: *mut c_void,
) -> Status {
    // SAFETY: the pointer contract.
    unsafe { add_host(pipeline, name, on_batch.map(OnBatch::Packed), on_release, user) }
}

/// As `netreel_pipeline_add_batch`, for a host that has no use for a copy of each frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_batch_in_place(
    pipeline: netreel_pipeline,
    name: *const c_char,
    on_batch: netreel_batch_in_place_callback,
    on_release: netreel_release,
    user: *mut c_void,
) -> Status {
    // SAFETY: the pointer contract.
    unsafe { add_host(pipeline, name, on_batch.map(OnBatch::InPlace), on_release, user) }
}

/// Applies packed replies now, as a host must before any other call that they should precede.
/// Any thread. On the channel's loop, they go ahead of what other threads have written, up to a
/// `NETREEL_REPLY_SYNC`. It fails only if they are malformed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_batch_reply(replies: *const c_void, len: usize) -> Status {
    let batch = Scoped::with(&SHOWN, |shown| shown.copied()).map(|[events, input]| {
        // SAFETY: `deliver` is further up this thread's stack, and borrows both.
        unsafe { Batch { events: &*events, input: &*input } }
    });
    // SAFETY: the pointer contract.
    guard(|| apply_replies(unsafe { bytes(replies, len) }?, batch.unwrap_or_default()))
}

/// For a host that has written what its record allowed, and has applied those replies: how many
/// more bytes it may write in this run, or -1 if it must stop. Off the channel's loop it is -1.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_batch_room(ctx: netreel_context) -> i32 {
    ctx.parse().ok().and_then(|id| further_room(id.channel())).unwrap_or(-1)
}

/// Whether a deferred run should stop before its next frame, because since it began the channel
/// was paused, closed, changed or made unwritable. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_batch_is_interrupted(ctx: netreel_context) -> bool {
    ctx.parse()
        .and_then(|id| calls::inspect(id.channel(), |mailbox| Ok(mailbox.is_interrupted())))
        .unwrap_or(true)
}
