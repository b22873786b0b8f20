//! The kinds of record and reply in a packed batch.

/// Frames. The value is how many bytes may be written before the host must stop, or -1 for no
/// limit. The end of the record stands for read-complete.
pub const NETREEL_RECORD_FRAMES: i32 = 0;
/// The first record. The payload is the batch handler's `user` pointer, in 8 bytes.
pub const NETREEL_RECORD_ADDED: i32 = 1;
/// The channel has joined its loop.
pub const NETREEL_RECORD_REGISTERED: i32 = 2;
/// The channel is connected.
pub const NETREEL_RECORD_ACTIVE: i32 = 3;
/// The value is 1 if the channel is now writable, else 0.
pub const NETREEL_RECORD_WRITABILITY: i32 = 4;
/// The peer will send no more.
pub const NETREEL_RECORD_INPUT_SHUTDOWN: i32 = 5;
/// The group or server is draining.
pub const NETREEL_RECORD_SHUTDOWN: i32 = 6;
/// The value is the event's code and the payload its data.
pub const NETREEL_RECORD_USER_EVENT: i32 = 7;
/// The value is the status. The payload is the OS error, in 4 bytes, and then the message.
pub const NETREEL_RECORD_ERROR: i32 = 8;
/// The cause of the close, laid out as an error. The value is 0 after an orderly close.
pub const NETREEL_RECORD_INACTIVE: i32 = 9;
/// The channel has left its loop.
pub const NETREEL_RECORD_UNREGISTERED: i32 = 10;
/// The last record.
pub const NETREEL_RECORD_REMOVED: i32 = 11;
/// As `NETREEL_RECORD_FRAMES`, for a `netreel_batch_in_place_callback`. The payload is a 32-bit
/// offset into `input` and a 32-bit length for each frame, in rising order.
pub const NETREEL_RECORD_SPANS: i32 = 12;

/// Write the `length` bytes that follow, as one message.
pub const NETREEL_REPLY_WRITE: u32 = 1;
/// Write several messages. The `length` bytes that follow are five to skip, then for each message
/// `'s'`, a 32-bit length and its bytes: a list as Python's `marshal` version 2 dumps it.
pub const NETREEL_REPLY_WRITE_LIST: u32 = 2;
/// End the context's run, of which `length` frames were taken. The rest are offered again.
pub const NETREEL_REPLY_TAKE: u32 = 3;
/// Keep the context's run open after the callback returns, until a `NETREEL_REPLY_TAKE`. The
/// channel's later frames never come as spans.
pub const NETREEL_REPLY_DEFER: u32 = 4;
/// Put what other threads have written to the channel ahead of the replies that follow.
pub const NETREEL_REPLY_SYNC: u32 = 5;
/// Write `length` bytes of the batch as one message, from the 32-bit offset that follows. It counts
/// through `events` and then `input`, of this thread's innermost `netreel_batch_in_place_callback`.
pub const NETREEL_REPLY_WRITE_SPAN: u32 = 6;

/// The size of the buffer for replies that a batch callback is lent.
pub const NETREEL_REPLY_CAPACITY: usize = 524288;
