//! Adding the built-in decoders, encoders and the idle handler to a recipe.

use std::ffi::{c_char, c_void};

use super::arguments::{self, bytes, or, size_or, switch, within};
use super::errors::guard;
use super::netreel_pipeline;
use crate::error::{Error, Result};
use crate::handlers::{
    DelimiterDecoder, FixedLengthDecoder, Idle, IdleHandler, LengthDecoder, LengthField,
    LengthPrepender, LineDecoder,
};
use crate::status::Status;

/// A user event: no input has reached the idle handler for `reader_ns`.
pub const NETREEL_EVENT_READER_IDLE: i32 = -1;
/// A user event: the peer has taken no output for `writer_ns`.
pub const NETREEL_EVENT_WRITER_IDLE: i32 = -2;
/// A user event: neither has happened for `all_ns`.
pub const NETREEL_EVENT_ALL_IDLE: i32 = -3;

const DEFAULT_MAX_FRAME: usize = 1 << 20;
/// Packed batches count a frame's bytes in 31 bits.
const LARGEST_FRAME: usize = 1 << 30;
const LONGEST_DELIMITER: u64 = 256;

/// `NETREEL_UNLIMITED` and anything else above 1 GiB mean 1 GiB.
pub(super) fn max_frame(option: u64) -> usize {
    size_or(option, DEFAULT_MAX_FRAME).min(LARGEST_FRAME)
}

/// Options for the line and delimiter decoders.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct netreel_line_options {
    /// `sizeof(netreel_line_options)`.
    pub size: usize,
    /// The longest frame, without its delimiter. Default 1 MiB, and never more than 1 GiB.
    pub max_frame_bytes: u64,
    /// Leaves the delimiter on each frame.
    pub keep_delimiter: u32,
}

/// Options for the length-field decoder. They mean what they do in Netty: a frame is `offset`
/// bytes, the field, and then the field's value plus `adjustment` bytes.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct netreel_length_options {
    /// `sizeof(netreel_length_options)`.
    pub size: usize,
    /// The longest frame, header included. Default 1 MiB, and never more than 1 GiB.
    pub max_frame_bytes: u64,
    /// Bytes before the field.
    pub offset: u32,
    /// The field's width: 1, 2, 3, 4 or 8. Default 4.
    pub width: u32,
    /// Added to the field's value.
    pub adjustment: i32,
    /// Bytes dropped from the start of each frame. Default none, so the header is kept.
    pub strip: u32,
    /// The field's lowest byte comes first.
    pub little_endian: u32,
}

/// Options for the length prepender.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct netreel_prepender_options {
    /// `sizeof(netreel_prepender_options)`.
    pub size: usize,
    /// The field's width: 1, 2, 3, 4 or 8. Default 4.
    pub width: u32,
    /// Added to the message's length. Set it to `width` for a length that counts the field.
    pub adjustment: i32,
    /// The field's lowest byte comes first.
    pub little_endian: u32,
}

/// Options for the idle handler. A time that is zero is not watched; one at least must be set.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct netreel_idle_options {
    /// `sizeof(netreel_idle_options)`.
    pub size: usize,
    /// For `NETREEL_EVENT_READER_IDLE`. Time for which the library itself paused does not count.
    pub reader_ns: u64,
    /// For `NETREEL_EVENT_WRITER_IDLE`. A slow download that is moving is not idle.
    pub writer_ns: u64,
    /// For `NETREEL_EVENT_ALL_IDLE`.
    pub all_ns: u64,
}

fn length_field(width: u32, little_endian: u32) -> Result<LengthField> {
    LengthField::fixed(size_or(width.into(), 4), switch(little_endian, false, "little_endian")?)
}

/// Adds a decoder for lines that end with LF or CRLF.
///
/// Like every decoder, it reports `NETREEL_ERR_FRAME_TOO_LONG`, `NETREEL_ERR_FRAME_CORRUPT` or
/// `NETREEL_ERR_FRAME_TRUNCATED` after the frames before the fault, and the channel then closes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_line_decoder(
    pipeline: netreel_pipeline,
    name: *const c_char,
    options: *const netreel_line_options,
) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe {
        let options = arguments::options(options)?;
        let keep_delimiter = switch(options.keep_delimiter, false, "keep_delimiter")?;
        pipeline.add(name, || LineDecoder {
            max_length: max_frame(options.max_frame_bytes),
            keep_delimiter,
        })
    })
}

/// Adds a decoder for frames that end with these 1 to 256 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_delimiter_decoder(
    pipeline: netreel_pipeline,
    name: *const c_char,
    delimiter: *const c_void,
    delimiter_len: usize,
    options: *const netreel_line_options,
) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe {
        within(delimiter_len as u64, 1..=LONGEST_DELIMITER, "delimiter_len")?;
        let (delimiter, options) = (bytes(delimiter, delimiter_len)?, arguments::options(options)?);
        let keep_delimiter = switch(options.keep_delimiter, false, "keep_delimiter")?;
        pipeline.add(name, || {
            DelimiterDecoder::new(delimiter, max_frame(options.max_frame_bytes), keep_delimiter)
        })
    })
}

/// Adds a decoder for frames of exactly `frame_bytes`, from 1 byte to 1 GiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_fixed_decoder(
    pipeline: netreel_pipeline,
    name: *const c_char,
    frame_bytes: u64,
) -> Status {
    guard(|| {
        let length = within(frame_bytes, 1..=LARGEST_FRAME as u64, "frame_bytes")? as usize;
        // SAFETY: the pointer contract.
        unsafe { pipeline.add(name, || FixedLengthDecoder(length)) }
    })
}

/// Adds a decoder for frames with a length field.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_length_decoder(
    pipeline: netreel_pipeline,
    name: *const c_char,
    options: *const netreel_length_options,
) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe {
        let options = arguments::options(options)?;
        let (field, max_length) = (
            length_field(options.width, options.little_endian)?,
            max_frame(options.max_frame_bytes),
        );
        let header = u64::from(options.offset) + or(options.width.into(), 4);
        within(header, 1..=max_length as u64, "offset plus width")?;
        pipeline.add(name, || {
            LengthDecoder::new(field, options.offset, options.adjustment, options.strip, max_length)
        })
    })
}

/// Adds an encoder that puts a length in front of each write. A write whose length does not fit
/// the field fails, and nothing of it is sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_length_prepender(
    pipeline: netreel_pipeline,
    name: *const c_char,
    options: *const netreel_prepender_options,
) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe {
        let options = arguments::options(options)?;
        let field = length_field(options.width, options.little_endian)?;
        pipeline.add(name, || LengthPrepender { field, adjustment: options.adjustment.into() })
    })
}

/// Adds a decoder for frames behind a base-128 varint length, as Protocol Buffers delimits them.
/// The length is stripped. `max_frame_bytes` of zero means 1 MiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_varint_decoder(
    pipeline: netreel_pipeline,
    name: *const c_char,
    max_frame_bytes: u64,
) -> Status {
    let decoder = LengthDecoder::new(LengthField::Varint, 0, 0, 0, max_frame(max_frame_bytes));
    // SAFETY: the pointer contract.
    guard(|| unsafe { pipeline.add(name, || decoder) })
}

/// Adds an encoder that puts a varint length in front of each write.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_varint_prepender(
    pipeline: netreel_pipeline,
    name: *const c_char,
) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe {
        pipeline.add(name, || LengthPrepender { field: LengthField::Varint, adjustment: 0 })
    })
}

/// Adds a handler that sends later handlers a user event for each period of idleness. Behind a
/// decoder, only whole frames count as input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_idle_handler(
    pipeline: netreel_pipeline,
    name: *const c_char,
    options: *const netreel_idle_options,
) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe {
        let options = arguments::options(options)?;
        let kinds = [
            (options.reader_ns, NETREEL_EVENT_READER_IDLE),
            (options.writer_ns, NETREEL_EVENT_WRITER_IDLE),
            (options.all_ns, NETREEL_EVENT_ALL_IDLE),
        ];
        if kinds.iter().all(|(after, _)| *after == 0) {
            return Err(Error::invalid(
                "an idle handler needs one of reader_ns, writer_ns and all_ns",
            ));
        }
        pipeline.add(name, || {
            IdleHandler(kinds.map(|(after, code)| Idle { after: or(after, u64::MAX), code }))
        })
    })
}
