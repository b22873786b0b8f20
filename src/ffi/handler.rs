//! Users' handlers: a table of C callbacks as a safe [`Handler`].

use std::ffi::c_void;

use super::arguments::{self, User, null};
use super::errors::{from_status, with_c_error};
use super::{max_frame, netreel_context, netreel_error, netreel_release};
use crate::error::{Error, Result};
use crate::handlers::too_long;
use crate::pipeline::{Context, Event, Handler, Operation, Roles, Step};
use crate::status::{NETREEL_ERR_HANDLER, NETREEL_OK, Status};

/// Mixed into a stored `user`, so that a NULL one differs from none. No address looks like it.
const ADDED: usize = 0xa5a5_a5a5_a5a5_a5a5_u64 as usize;

/// A handler callback that carries nothing.
pub type netreel_event_callback = Option<extern "C" fn(ctx: netreel_context, user: *mut c_void)>;
/// A handler callback that carries an error, borrowed for the call.
pub type netreel_error_callback =
    Option<extern "C" fn(ctx: netreel_context, error: *const netreel_error, user: *mut c_void)>;

/// A handler's callbacks. Any may be NULL, which passes the event on. One that is set consumes
/// its event unless it calls the matching `netreel_fire_*` or outbound function.
///
/// They run on the channel's loop, one channel's in order. Bytes are borrowed for the call.
/// `user` is what `on_added` returned for this channel or, without `on_added`, the pointer that
/// the handler was added with. No callback may throw or `longjmp` through the library.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct netreel_handler {
    /// `sizeof(netreel_handler)`.
    pub size: usize,
    /// The first call on a channel. Gets the shared pointer and returns the channel's own `user`.
    pub on_added: Option<extern "C" fn(ctx: netreel_context, shared: *mut c_void) -> *mut c_void>,
    /// The last call on a channel, after the handler's timers and completions.
    pub on_removed: netreel_event_callback,
    /// The channel has joined its loop.
    pub on_registered: netreel_event_callback,
    /// The channel is connected. Behind TLS, the handshake is done.
    pub on_active: netreel_event_callback,
    /// Bytes from the socket, or a frame from the decoder before this handler.
    pub on_read:
        Option<extern "C" fn(ctx: netreel_context, data: *const u8, len: usize, user: *mut c_void)>,
    /// Makes the handler a decoder, in place of `on_read`. It is shown all unconsumed input, of
    /// which it has been shown the first `seen` bytes before to no result. It deals with one frame,
    /// or passes it on with `netreel_fire_read`, and returns how many bytes that consumed; or it
    /// returns zero to wait for more, which is an error once it has passed a frame on. For corrupt
    /// input it calls `netreel_raise`. In front of a pooled handler that changes the pipeline, it
    /// may be shown consumed bytes again.
    pub on_decode: Option<
        extern "C" fn(
            ctx: netreel_context,
            data: *const u8,
            len: usize,
            seen: usize,
            user: *mut c_void,
        ) -> usize,
    >,
    /// A burst of reads is over. Writes are flushed next.
    pub on_read_complete: netreel_event_callback,
    /// Queued output has passed the high-water mark, or fallen below the low one.
    pub on_writability_changed:
        Option<extern "C" fn(ctx: netreel_context, writable: bool, user: *mut c_void)>,
    /// The peer will send no more. A handler that consumes this must close the channel itself.
    pub on_input_shutdown: netreel_event_callback,
    /// The group or server is draining. A handler that consumes this must close the channel itself.
    pub on_shutdown: netreel_event_callback,
    /// From `netreel_fire_user_event`, or a `NETREEL_EVENT_*` from a built-in handler.
    pub on_user_event: Option<
        extern "C" fn(
            ctx: netreel_context,
            code: i32,
            data: *const u8,
            len: usize,
            user: *mut c_void,
        ),
    >,
    /// An error that nobody consumes is logged and closes the channel. A decoder's always closes it.
    pub on_error: netreel_error_callback,
    /// The channel has closed. `error` is the cause, or NULL after an orderly close.
    pub on_inactive: netreel_error_callback,
    /// The channel has left its loop.
    pub on_unregistered: netreel_event_callback,
    /// Makes the handler an encoder. It writes on with `netreel_write`, and its status goes back
    /// to the writer.
    pub on_write: Option<
        extern "C" fn(
            ctx: netreel_context,
            data: *const u8,
            len: usize,
            user: *mut c_void,
        ) -> Status,
    >,
    /// An explicit or automatic flush, where an encoder that gathers must write what it has.
    pub on_flush: netreel_event_callback,
    /// Somebody called `netreel_shutdown_output`.
    pub on_shutdown_output: netreel_event_callback,
    /// Somebody called `netreel_close`. An abort does not come this way.
    pub on_close: netreel_event_callback,
    /// The last callback for the shared pointer, when no recipe, server or channel has the
    /// handler any more. Any thread.
    pub on_release: netreel_release,
    /// The most that `on_decode` may leave unconsumed. Default 1 MiB.
    pub max_frame_bytes: u64,
}

impl netreel_handler {
    /// # Safety
    /// The pointer contract.
    pub(super) unsafe fn read(table: *const Self) -> Result<Self> {
        if table.is_null() {
            return Err(null("handler"));
        }
        // SAFETY: as above.
        let table = unsafe { arguments::options(table) }?;
        if table.on_read.is_some() && table.on_decode.is_some() {
            return Err(Error::invalid("a handler has on_read or on_decode, not both"));
        }
        Ok(table)
    }

    pub(super) fn operates(&self) -> bool {
        self.on_flush.is_some() || self.on_shutdown_output.is_some() || self.on_close.is_some()
    }
}

pub(super) struct Foreign {
    pub table: netreel_handler,
    pub shared: User,
}

impl Drop for Foreign {
    fn drop(&mut self) {
        self.table.on_release.inspect(|release| release(self.shared.pointer()));
    }
}

impl Foreign {
    /// Returns the channel's `user`.
    pub fn tell_added(&self, ctx: netreel_context) -> User {
        self.table
            .on_added
            .map_or(self.shared, |added| User::new(added(ctx, self.shared.pointer())))
    }

    /// Gives the event back if the table has no callback for it.
    pub fn tell(&self, ctx: netreel_context, event: Event, user: *mut c_void) -> Option<Event> {
        let table = &self.table;
        let plain = |callback: netreel_event_callback| callback.map(|callback| callback(ctx, user));
        let failure = |callback: netreel_error_callback, error| {
            callback.map(|callback| with_c_error(error, |error| callback(ctx, error, user)))
        };
        let consumed = match &event {
            Event::Registered => plain(table.on_registered),
            Event::Active => plain(table.on_active),
            Event::ReadComplete => plain(table.on_read_complete),
            Event::Writability(writable) => {
                table.on_writability_changed.map(|callback| callback(ctx, *writable, user))
            }
            Event::InputShutdown => plain(table.on_input_shutdown),
            Event::Shutdown => plain(table.on_shutdown),
            Event::User(code, data) => table
                .on_user_event
                .map(|callback| callback(ctx, *code, data.as_ptr(), data.len(), user)),
            Event::Error(error) => failure(table.on_error, Some(error)),
            Event::Inactive(cause) => failure(table.on_inactive, cause.as_ref()),
            Event::Unregistered => plain(table.on_unregistered),
        };
        consumed.is_none().then_some(event)
    }

    /// Nothing until `on_added` has returned, and until then the handler lets everything pass.
    #[inline]
    fn user(&self, ctx: &Context<'_>) -> Option<*mut c_void> {
        match ctx.word() {
            _ if self.table.on_added.is_none() => Some(self.shared.pointer()),
            0 => None,
            word => Some(User(word ^ ADDED).pointer()),
        }
    }
}

impl Handler for Foreign {
    fn roles(&self) -> Roles {
        let table = &self.table;
        Roles::FOREIGN
            | Roles::READS.when(table.on_read.is_some())
            | (Roles::DECODES | Roles::REWINDS).when(table.on_decode.is_some())
            | Roles::READ_COMPLETE.when(table.on_read_complete.is_some())
            | Roles::WRITES.when(table.on_write.is_some())
            | Roles::OPERATES.when(table.operates())
    }

    fn added(&self, ctx: &Context<'_>) {
        if self.table.on_added.is_some() {
            ctx.set_word(self.tell_added(ctx.id().into()).0 ^ ADDED);
        }
    }

    fn removed(&self, ctx: &Context<'_>) {
        if let Some((removed, user)) = self.table.on_removed.zip(self.user(ctx)) {
            removed(ctx.id().into(), user);
        }
    }

    fn read(&self, ctx: &Context<'_>, bytes: &[u8]) {
        match self.table.on_read.zip(self.user(ctx)) {
            Some((read, user)) => read(ctx.id().into(), bytes.as_ptr(), bytes.len(), user),
            None => ctx.fire_read(bytes),
        }
    }

    #[inline]
    fn decode(&self, ctx: &Context<'_>, input: &[u8], seen: usize) -> Result<Step> {
        let Some((decode, user)) = self.table.on_decode.zip(self.user(ctx)) else {
            return Ok(Step::NeedMore);
        };
        let limit = max_frame(self.table.max_frame_bytes);
        let (consumed, fired) = ctx
            .watch_for_frames(|| decode(ctx.id().into(), input.as_ptr(), input.len(), seen, user));
        match consumed {
            // It would be shown the frame again, and pass it on twice.
            0 if fired => Err(Error::new(
                NETREEL_ERR_HANDLER,
                "on_decode passed a frame on and returned 0; return how many bytes it took",
            )),
            0 if input.len() > limit => Err(too_long(format_args!("a frame"), limit)),
            0 => Ok(Step::NeedMore),
            consumed if consumed <= input.len() => Ok(Step::Consumed(consumed)),
            consumed => Err(Error::new(
                NETREEL_ERR_HANDLER,
                format!("on_decode consumed {consumed} of {} bytes", input.len()),
            )),
        }
    }

    fn event(&self, ctx: &Context<'_>, event: Event) {
        let Some(user) = self.user(ctx) else { return ctx.fire(event) };
        if let Some(event) = self.tell(ctx.id().into(), event, user) {
            ctx.fire(event);
        }
    }

    fn write(&self, ctx: &Context<'_>, bytes: &[u8]) -> Result {
        let Some((write, user)) = self.table.on_write.zip(self.user(ctx)) else {
            return ctx.write(bytes);
        };
        match write(ctx.id().into(), bytes.as_ptr(), bytes.len(), user) {
            NETREEL_OK => Ok(()),
            status => Err(from_status(status, "an encoder")),
        }
    }

    fn operate(&self, ctx: &Context<'_>, operation: Operation) {
        let callback = match operation {
            Operation::Flush => self.table.on_flush,
            Operation::ShutdownOutput => self.table.on_shutdown_output,
            Operation::Close => self.table.on_close,
        };
        match callback.zip(self.user(ctx)) {
            Some((callback, user)) => callback(ctx.id().into(), user),
            None => ctx.operate(operation),
        }
    }
}
