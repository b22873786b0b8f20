//! The batch handler, and the packed forms in which events go to a host and replies come back.
//!
//! Events are laid out as a tuple of tuples in Python's `marshal` format, so that Python decodes
//! a whole batch in one call. For anyone else they are fixed offsets and length prefixes.

pub mod numbers;

use std::iter;

use self::numbers::*;
use crate::error::{Error, Result};
use crate::handle::ContextId;
use crate::pipeline::{
    Batch, BatchHost, Event, FRAME_HEADER, FRAME_TAG, FramePacker, Handler, Notice, Roles, Run,
    tagged,
};

const TUPLE: u8 = b'(';
const INT32: u8 = b'i';
const INT64: u8 = b'I';
const RECORD_HEADER: usize = 24;
/// Where a record's bytes or frames begin.
const BODY: usize = RECORD_HEADER + FRAME_HEADER;

pub struct BatchHandler<H>(pub H);

impl<H: BatchHost> Handler for BatchHandler<H> {
    fn roles(&self) -> Roles {
        Roles::BATCHES
    }

    fn batch_host(&self) -> Option<&dyn BatchHost> {
        Some(&self.0)
    }
}

/// The events for one crossing.
pub struct Packer {
    /// All of it is initialised, so that frames can be packed into any part.
    bytes: Vec<u8>,
    length: usize,
    records: u32,
}

impl Packer {
    /// A batch is sent once it is this large, and its buffer stays in place up to `KEPT`.
    const FULL: usize = 256 << 10;
    const KEPT: usize = 4 * Self::FULL;

    pub fn new() -> Self {
        Self { bytes: vec![0; Self::KEPT], length: FRAME_HEADER, records: 0 }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.length >= Self::FULL
    }

    #[inline]
    pub fn begin(&mut self) {
        if self.bytes.len() > Self::KEPT {
            *self = Self::new();
        }
        (self.length, self.records) = (FRAME_HEADER, 0);
    }

    #[inline]
    pub fn finish(&mut self) -> &[u8] {
        self.bytes[..FRAME_HEADER].copy_from_slice(&tagged(TUPLE, self.records));
        &self.bytes[..self.length]
    }

    /// The `size` bytes that follow the records so far.
    #[inline]
    fn room(&mut self, size: usize) -> &mut [u8] {
        if self.length + size > self.bytes.len() {
            self.bytes.resize(self.length + size, 0);
        }
        &mut self.bytes[self.length..][..size]
    }

    /// Makes a record of the `size` bytes that lie behind the room for its header.
    #[inline]
    fn close_record(
        &mut self,
        context: ContextId,
        kind: i32,
        value: i32,
        count: usize,
        size: usize,
    ) {
        let payload = if kind == NETREEL_RECORD_FRAMES { TUPLE } else { FRAME_TAG };
        let header = self.room(BODY);
        header[..5].copy_from_slice(&tagged(TUPLE, 4));
        header[5] = INT64;
        header[6..14].copy_from_slice(&context.raw().to_le_bytes());
        header[14..19].copy_from_slice(&tagged(INT32, kind as u32));
        header[19..RECORD_HEADER].copy_from_slice(&tagged(INT32, value as u32));
        header[RECORD_HEADER..].copy_from_slice(&tagged(payload, count as u32));
        self.length += BODY + size;
        self.records += 1;
    }

    fn record(&mut self, context: ContextId, kind: i32, value: i32, count: usize, body: &[u8]) {
        self.room(BODY + body.len())[BODY..].copy_from_slice(body);
        self.close_record(context, kind, value, count, body.len());
    }

    pub fn pack(&mut self, context: ContextId, host: &dyn BatchHost, room: i32, run: Run<'_>) {
        for notice in run.notices {
            let (kind, value, payload) = describe(notice, host);
            self.record(context, kind, value, payload.len(), &payload);
        }
        if run.frame_count > 0 {
            self.record(context, NETREEL_RECORD_FRAMES, room, run.frame_count, run.frames);
        }
    }

    /// Makes a run of the frames, if any, that `fill` finds in `input` bytes. With an `origin` they
    /// are spans.
    #[inline]
    pub fn pack_frames<R>(
        &mut self,
        context: ContextId,
        room: i32,
        input: usize,
        origin: Option<usize>,
        fill: impl FnOnce(&mut FramePacker<'_>) -> R,
    ) -> R {
        let most = FramePacker::room_for(input, origin);
        let mut frames = FramePacker::new(&mut self.room(BODY + most)[BODY..], origin);
        let result = fill(&mut frames);
        if let (count @ 1.., left) = (frames.count(), frames.room_left()) {
            let size = most - left;
            match origin {
                Some(_) => self.close_record(context, NETREEL_RECORD_SPANS, room, size, size),
                None => self.close_record(context, NETREEL_RECORD_FRAMES, room, count, size),
            }
        }
        result
    }
}

fn describe(notice: Notice, host: &dyn BatchHost) -> (i32, i32, Vec<u8>) {
    let bare = |kind| (kind, 0, Vec::new());
    let failure = |kind, error: Error| {
        (
            kind,
            error.status(),
            [&error.os_error().to_le_bytes(), error.message().as_bytes()].concat(),
        )
    };
    match notice {
        Notice::Added => (NETREEL_RECORD_ADDED, 0, host.tag().to_le_bytes().into()),
        Notice::Removed => bare(NETREEL_RECORD_REMOVED),
        Notice::Event(event) => match event {
            Event::Registered => bare(NETREEL_RECORD_REGISTERED),
            Event::Active => bare(NETREEL_RECORD_ACTIVE),
            Event::Writability(writable) => {
                (NETREEL_RECORD_WRITABILITY, writable.into(), Vec::new())
            }
            Event::InputShutdown => bare(NETREEL_RECORD_INPUT_SHUTDOWN),
            Event::Shutdown => bare(NETREEL_RECORD_SHUTDOWN),
            Event::User(code, data) => (NETREEL_RECORD_USER_EVENT, code, data.into()),
            Event::Error(error) => failure(NETREEL_RECORD_ERROR, error),
            Event::Inactive(Some(cause)) => failure(NETREEL_RECORD_INACTIVE, cause),
            Event::Inactive(None) => bare(NETREEL_RECORD_INACTIVE),
            Event::Unregistered => bare(NETREEL_RECORD_UNREGISTERED),
            Event::ReadComplete => unreachable!("batch handlers do not take read-complete events"),
        },
    }
}

/// One record of a batch, as a host in Rust reads it.
pub struct Record<'a> {
    pub kind: i32,
    pub value: i32,
    /// A notice's data, or a run of packed frames for [`messages`].
    pub payload: &'a [u8],
}

impl Record<'_> {
    /// The event that the record was packed from.
    pub fn event(&self) -> Option<Event> {
        let error = || {
            let (os_error, message) = self.payload.split_first_chunk()?;
            Some(Error::with_os_error(
                self.value,
                i32::from_le_bytes(*os_error),
                String::from_utf8_lossy(message),
            ))
        };
        Some(match self.kind {
            NETREEL_RECORD_REGISTERED => Event::Registered,
            NETREEL_RECORD_ACTIVE => Event::Active,
            NETREEL_RECORD_WRITABILITY => Event::Writability(self.value != 0),
            NETREEL_RECORD_INPUT_SHUTDOWN => Event::InputShutdown,
            NETREEL_RECORD_SHUTDOWN => Event::Shutdown,
            NETREEL_RECORD_USER_EVENT => Event::User(self.value, self.payload.into()),
            NETREEL_RECORD_ERROR => Event::Error(error()?),
            NETREEL_RECORD_INACTIVE => Event::Inactive(error()),
            NETREEL_RECORD_UNREGISTERED => Event::Unregistered,
            _ => return None,
        })
    }
}

#[inline]
fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Whose record is next.
pub fn next_context(rest: &[u8]) -> Option<ContextId> {
    ContextId::parse(u64::from_le_bytes(*rest.get(6..)?.first_chunk()?)).ok()
}

/// Takes the next record off `rest`, which starts after the batch's own five-byte header.
pub fn next_record<'a>(rest: &mut &'a [u8]) -> Option<Record<'a>> {
    let (kind, value) = (u32_at(rest, 15)? as i32, u32_at(rest, 20)? as i32);
    let count = u32_at(rest, RECORD_HEADER + 1)? as usize;
    let body = &rest[BODY..];
    let length = match kind {
        NETREEL_RECORD_FRAMES => {
            messages(body).take(count).map(|frame| FRAME_HEADER + frame.len()).sum()
        }
        _ => count,
    };
    let payload;
    (payload, *rest) = body.split_at_checked(length)?;
    Some(Record { kind, value, payload })
}

/// The messages at the start of `packed`, for as long as they are well formed.
#[inline]
pub fn messages(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let (&[FRAME_TAG, a, b, c, d], rest) = packed.split_first_chunk()? else { return None };
        let message;
        (message, packed) = rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)?;
        Some(message)
    })
}

pub enum Reply<'a> {
    Write(&'a [u8]),
    /// For [`messages`], and known to be well formed.
    WriteList(&'a [u8]),
    Take(usize),
    Defer,
    Sync,
}

#[inline]
fn span(batch: Batch<'_>, offset: usize, length: usize) -> Option<&[u8]> {
    let from = match offset.checked_sub(batch.events.len()) {
        Some(offset) => batch.input.get(offset..)?,
        None => &batch.events[offset..],
    };
    from.get(..length)
}

/// Takes the next reply off `rest`: a 64-bit context, a 32-bit operation and a 32-bit length.
#[inline]
pub fn next_reply<'a>(rest: &mut &'a [u8], batch: Batch<'a>) -> Result<(ContextId, Reply<'a>)> {
    let malformed = |why: &str| Error::invalid(format!("malformed batch reply: {why}"));
    let (Some(context), Some(operation), Some(length)) =
        (rest.first_chunk(), u32_at(rest, 8), u32_at(rest, 12))
    else {
        return Err(malformed("its header is cut off"));
    };
    let context = ContextId::parse(u64::from_le_bytes(*context))?;
    *rest = &rest[16..];
    let mut body =
        || rest.split_off(..length as usize).ok_or_else(|| malformed("its body is cut off"));
    let reply = match operation {
        NETREEL_REPLY_WRITE => Reply::Write(body()?),
        NETREEL_REPLY_WRITE_LIST => {
            let list =
                body()?.get(FRAME_HEADER..).ok_or_else(|| malformed("its list has no header"))?;
            if messages(list).map(|message| FRAME_HEADER + message.len()).sum::<usize>()
                != list.len()
            {
                return Err(malformed("its list holds something other than bytes"));
            }
            Reply::WriteList(list)
        }
        NETREEL_REPLY_WRITE_SPAN => {
            let offset = u32_at(rest, 0).ok_or_else(|| malformed("its offset is cut off"))?;
            *rest = &rest[4..];
            let span = span(batch, offset as usize, length as usize);
            Reply::Write(span.ok_or_else(|| malformed("its span is outside the batch"))?)
        }
        NETREEL_REPLY_TAKE => Reply::Take(length as usize),
        NETREEL_REPLY_DEFER => Reply::Defer,
        NETREEL_REPLY_SYNC => Reply::Sync,
        _ => return Err(malformed("its operation is unknown")),
    };
    Ok((context, reply))
}
