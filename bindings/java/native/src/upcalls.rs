//! The C callbacks, each a call into Java, and the native methods that work on the current batch.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::{ptr, slice};

use jni_sys::jobject;
use netreel::ffi::*;

use crate::jvm::{self, Callback, Env};
use crate::natives::{ByteArray, Dispatcher, Failure, Token, check};

// What `Dispatcher.dispatch` is called for.
const BATCH: i32 = 0;
const TASKS: i32 = 1;
const TIMERS: i32 = 2;

// `Callbacks.Kind`.
const LAST: i32 = 0;
const REPEATED: i32 = 1;
const START_THREAD: i32 = 2;

thread_local! {
    /// The innermost loop that this thread is running.
    static RUNNING: Cell<Option<(Env, jobject)>> = const { Cell::new(None) };
    static BATCH_SHOWN: Cell<Batch> = const { Cell::new(Batch::NONE) };
}

/// What a batch callback was lent. Java keeps the input right behind the events, in one array.
#[derive(Clone, Copy)]
struct Batch {
    events: *const [u8],
    input: *const [u8],
    replies: *mut u8,
    /// How much of `replies` Java has filled.
    replied: usize,
}

impl Batch {
    const NONE: Self = Self { events: &[], input: &[], replies: ptr::null_mut(), replied: 0 };
}

/// Every call that may run a loop's turn goes through here.
pub fn running<R>(env: Env, dispatcher: Dispatcher, body: impl FnOnce() -> R) -> R {
    let outer = RUNNING.replace(Some((env, dispatcher.0)));
    let result = body();
    RUNNING.set(outer);
    result
}

fn dispatch(kind: i32, values: [i32; 2]) -> bool {
    RUNNING.get().is_some_and(|(env, dispatcher)| env.dispatch(dispatcher, kind, values))
}

pub extern "C" fn on_batch(
    events: *const u8,
    len: usize,
    input: *const u8,
    input_len: usize,
    replies: *mut u8,
) -> usize {
    let outer = BATCH_SHOWN.replace(Batch {
        events: ptr::slice_from_raw_parts(events, len),
        input: ptr::slice_from_raw_parts(input, input_len),
        replies,
        replied: 0,
    });
    let delivered =
        i32::try_from(len + input_len).is_ok_and(|total| dispatch(BATCH, [len as i32, total]));
    let replied = BATCH_SHOWN.replace(outer).replied;
    // An impossible length aborts the batch's channels.
    if delivered { replied } else { usize::MAX }
}

pub extern "C" fn on_tasks(status: i32, _: *mut c_void) {
    dispatch(TASKS, [status, 0]);
}

pub extern "C" fn on_timers(status: i32, _: *mut c_void) {
    if status == NETREEL_OK {
        dispatch(TIMERS, [status, 0]);
    }
}

fn call(user: *mut c_void, kind: i32, details: Callback<'_>) -> Option<i64> {
    let dispatcher = RUNNING.get().map_or(ptr::null_mut(), |(_, dispatcher)| dispatcher);
    let callback = Callback { token: user.addr() as i64, kind, ..details };
    jvm::on_any_thread(|env| env.call_back(dispatcher, &callback))
}

fn with_value(value: u64) -> Callback<'static> {
    Callback { value: value as i64, ..Callback::default() }
}

/// # Safety
/// `text` ends with NUL and outlives `'a`.
unsafe fn with_text<'a>(value: u64, text: *const c_char) -> Callback<'a> {
    // SAFETY: as above.
    Callback { text: Some(unsafe { CStr::from_ptr(text) }), ..with_value(value) }
}

/// # Safety
/// `error` is NULL, or one of netreel's that outlives `'a`.
unsafe fn with_error<'a>(value: u64, error: *const netreel_error) -> Callback<'a> {
    // SAFETY: as above. Its message is never NULL.
    unsafe {
        error.as_ref().map_or(with_value(value), |&netreel_error { status, os_error, message }| {
            Callback { status, os_error, ..with_text(value, message) }
        })
    }
}

pub extern "C" fn on_release(user: *mut c_void) {
    call(user, LAST, Callback::default());
}

pub extern "C" fn on_task(status: i32, user: *mut c_void) {
    call(user, LAST, Callback { status, ..Callback::default() });
}

pub extern "C" fn on_complete(error: *const netreel_error, user: *mut c_void) {
    // SAFETY: netreel lends the error for the callback.
    call(user, LAST, unsafe { with_error(0, error) });
}

pub extern "C" fn on_connect(_: netreel_channel, error: *const netreel_error, user: *mut c_void) {
    on_complete(error, user);
}

pub extern "C" fn on_added(context: netreel_context, user: *mut c_void) -> *mut c_void {
    call(user, REPEATED, with_value(netreel_context_channel(context).id));
    user
}

pub extern "C" fn on_accept(connection: *mut netreel_accept, user: *mut c_void) -> bool {
    // SAFETY: netreel lends the connection and its address for the callback.
    call(user, REPEATED, unsafe { with_text(0, (*connection).remote_address) }) == Some(1)
}

pub extern "C" fn on_ready(
    _: netreel_watch,
    events: u32,
    error: *const netreel_error,
    user: *mut c_void,
) {
    let kind = if error.is_null() { REPEATED } else { LAST };
    // SAFETY: netreel lends the error for the callback.
    call(user, kind, unsafe { with_error(events.into(), error) });
}

pub extern "C" fn choose(count: u32, user: *mut c_void) -> u32 {
    call(user, REPEATED, with_value(count.into())).unwrap_or(0) as u32
}

pub extern "C" fn start_thread(
    event_loop: netreel_loop,
    name: *const c_char,
    user: *mut c_void,
) -> i32 {
    // SAFETY: netreel lends the name for the callback.
    match call(user, START_THREAD, unsafe { with_text(event_loop.id, name) }) {
        Some(1) => NETREEL_OK,
        _ => NETREEL_ERR_LIMIT,
    }
}

extern "C" fn on_log(level: u32, message: *const c_char, user: *mut c_void) {
    // SAFETY: netreel lends the message for the callback.
    call(user, REPEATED, unsafe { with_text(level.into(), message) });
}

natives! {
    fn version(_) -> u32 {
        Ok(netreel_version())
    }

    fn statusName(_, status: i32) -> Option<String> {
        // SAFETY: the name is static and ends with NUL.
        Ok(Some(unsafe { CStr::from_ptr(netreel_status_name(status)) }.to_string_lossy().into()))
    }

    fn setLogCallback(_, level: u32, token: Token) -> () {
        check(netreel_set_log_callback(level, Some(on_log), Some(on_release), token.0))
    }

    fn readBatch(env, into: ByteArray) -> () {
        let batch = BATCH_SHOWN.get();
        // SAFETY: `on_batch` is further up this thread's stack, or the slices are empty and static.
        let (events, input) = unsafe { (&*batch.events, &*batch.input) };
        env.fill(into.0, 0, events)?;
        env.fill(into.0, events.len(), input)
    }

    fn reply(env, replies: ByteArray, length: i32) -> () {
        env.with_bytes(replies.0, 0, length, |replies| {
            check(c!(netreel_batch_reply(replies.as_ptr().cast(), replies.len())))
        })
    }

    fn returnReplies(env, replies: ByteArray, length: u32) -> () {
        let (batch, length) = (BATCH_SHOWN.get(), length as usize);
        if batch.replies.is_null() || length > NETREEL_REPLY_CAPACITY {
            return Err(Failure::invalid("no batch has room for these replies"));
        }
        // SAFETY: `on_batch` is further up this thread's stack, and was lent that many bytes.
        env.copy_out(replies.0, unsafe { slice::from_raw_parts_mut(batch.replies, length) })?;
        BATCH_SHOWN.set(Batch { replied: length, ..batch });
        Ok(())
    }

    fn room(_, context: netreel_context) -> i32 {
        Ok(netreel_batch_room(context))
    }

    fn isInterrupted(_, context: netreel_context) -> bool {
        Ok(netreel_batch_is_interrupted(context))
    }
}
