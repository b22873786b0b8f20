//! Frames whose length is known up front: fixed, or given in a header.

use std::ops::Range;

use super::{framing_roles, too_long};
use crate::error::{Error, Result};
use crate::pipeline::{Context, Handler, Progress, Roles, Sink, Step};
use crate::status::{NETREEL_ERR_FRAME_CORRUPT, NETREEL_ERR_FRAME_TOO_LONG};

const MAX_VARINT_BYTES: usize = 10;

pub struct FixedLengthDecoder(pub usize);

impl Handler for FixedLengthDecoder {
    fn roles(&self) -> Roles {
        framing_roles()
    }

    #[inline]
    fn decode(&self, _: &Context<'_>, input: &[u8], _: usize) -> Result<Step> {
        Ok(if input.len() < self.0 { Step::NeedMore } else { Step::Frame(0..self.0, self.0) })
    }
}

/// How a length is written.
#[derive(Clone, Copy)]
pub enum LengthField {
    BigEndian(usize),
    LittleEndian(usize),
    /// Seven bits a byte, the lowest first, as in Protocol Buffers.
    Varint,
}

#[cold]
fn corrupt(message: String) -> Error {
    Error::new(NETREEL_ERR_FRAME_CORRUPT, message)
}

impl LengthField {
    pub fn fixed(width: usize, little_endian: bool) -> Result<Self> {
        match width {
            1..=4 | 8 if little_endian => Ok(Self::LittleEndian(width)),
            1..=4 | 8 => Ok(Self::BigEndian(width)),
            _ => Err(Error::invalid(format!(
                "a length field's width is 1, 2, 3, 4 or 8, not {width}"
            ))),
        }
    }

    /// The value and the field's width, once all of it is there.
    #[inline(always)]
    fn read(self, input: &[u8]) -> Result<Option<(u64, usize)>> {
        let push = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        Ok(match self {
            Self::BigEndian(4) => {
                input.first_chunk().map(|field| (u32::from_be_bytes(*field).into(), 4))
            }
            Self::BigEndian(width) => {
                input.get(..width).map(|field| (field.iter().fold(0, push), width))
            }
            Self::LittleEndian(width) => {
                input.get(..width).map(|field| (field.iter().rev().fold(0, push), width))
            }
            Self::Varint => {
                let mut value = 0;
                for (index, &byte) in input.iter().enumerate() {
                    if index == MAX_VARINT_BYTES - 1 && byte > 1 {
                        return Err(corrupt("a varint length overflows 64 bits".into()));
                    }
                    value |= u64::from(byte & 0x7f) << (7 * index);
                    if byte < 0x80 {
                        return Ok(Some((value, index + 1)));
                    }
                }
                None
            }
        })
    }

    /// Returns the field's width, or nothing if `value` does not fit.
    #[inline]
    fn write(self, mut value: u64, into: &mut [u8; MAX_VARINT_BYTES]) -> Option<usize> {
        let (bytes, width) = match self {
            Self::BigEndian(width) => ((value << (64 - 8 * width)).to_be_bytes(), width),
            Self::LittleEndian(width) => (value.to_le_bytes(), width),
            Self::Varint => {
                let mut width = 0;
                while value >= 0x80 {
                    into[width] = value as u8 | 0x80;
                    (value, width) = (value >> 7, width + 1);
                }
                into[width] = value as u8;
                return Some(width + 1);
            }
        };
        into[..8].copy_from_slice(&bytes);
        (width == 8 || value >> (8 * width) == 0).then_some(width)
    }
}

/// The frame is `offset`, the field, and then the field's value plus `adjustment` bytes.
pub struct LengthDecoder {
    field: LengthField,
    offset: usize,
    adjustment: i64,
    /// How much of the frame's start is dropped. A varint's header always is.
    strip: usize,
    /// Counts the header too, except for a varint.
    max_length: usize,
    /// The field's values that make a good frame.
    values: Range<u64>,
}

impl LengthDecoder {
    pub fn new(
        field: LengthField,
        offset: u32,
        adjustment: i32,
        strip: u32,
        max_length: usize,
    ) -> Self {
        let counted = match field {
            LengthField::BigEndian(width) | LengthField::LittleEndian(width) => {
                i64::from(offset) + width as i64
            }
            LengthField::Varint => 0,
        };
        let adjustment = i64::from(adjustment);
        let bodies = (i64::from(strip) - counted).max(0)..max_length as i64 - counted + 1;
        let [start, end] = [bodies.start, bodies.end].map(|body| (body - adjustment).max(0) as u64);
        let (offset, strip) = (offset as usize, strip as usize);
        Self { field, offset, adjustment, strip, max_length, values: start..end }
    }

    #[inline(always)]
    fn step(&self, field: LengthField, input: &[u8]) -> Result<Step> {
        let Some(from_field) = input.get(self.offset..) else { return Ok(Step::NeedMore) };
        let Some((value, width)) = field.read(from_field)? else { return Ok(Step::NeedMore) };
        let header = self.offset + width;
        if !self.values.contains(&value) {
            return Err(self.refuse(value, header));
        }
        let total = (value as i64 + (header as i64 + self.adjustment)) as usize;
        let strip = if matches!(field, LengthField::Varint) { header } else { self.strip };
        Ok(if input.len() < total { Step::NeedMore } else { Step::Frame(strip..total, total) })
    }

    #[cold]
    fn refuse(&self, value: u64, header: usize) -> Error {
        let body = i128::from(value) + i128::from(self.adjustment);
        let total = body + header as i128;
        if body < 0 || value > i64::MAX as u64 {
            corrupt(format!("a length field of {value:#x} gives a negative length"))
        } else if value >= self.values.end {
            too_long(format_args!("a frame of {total} bytes"), self.max_length)
        } else {
            corrupt(format!("a frame of {total} bytes is shorter than the {} to strip", self.strip))
        }
    }
}

impl Handler for LengthDecoder {
    fn roles(&self) -> Roles {
        framing_roles()
    }

    fn decode(&self, _: &Context<'_>, input: &[u8], _: usize) -> Result<Step> {
        self.step(self.field, input)
    }

    /// The commonest field has a loop of its own.
    fn drain(&self, _: &Context<'_>, input: &[u8], seen: usize, sink: &Sink<'_, '_>) -> Progress {
        match self.field {
            LengthField::BigEndian(4) => sink.drain(
                input,
                seen,
                #[inline(always)]
                |rest, _| self.step(LengthField::BigEndian(4), rest),
            ),
            field => sink.drain(
                input,
                seen,
                #[inline(always)]
                |rest, _| self.step(field, rest),
            ),
        }
    }
}

/// Puts each message's length, plus `adjustment`, in front of it.
pub struct LengthPrepender {
    pub field: LengthField,
    pub adjustment: i64,
}

impl Handler for LengthPrepender {
    fn roles(&self) -> Roles {
        Roles::WRITES | Roles::FRAMES
    }

    fn write(&self, ctx: &Context<'_>, bytes: &[u8]) -> Result {
        let Some(value) = (bytes.len() as u64).checked_add_signed(self.adjustment) else {
            return Err(corrupt(format!(
                "a message of {} bytes gives a negative length",
                bytes.len()
            )));
        };
        let mut header = [0; MAX_VARINT_BYTES];
        let Some(width) = self.field.write(value, &mut header) else {
            let message = format!("a length of {value} does not fit the length field");
            return Err(Error::new(NETREEL_ERR_FRAME_TOO_LONG, message));
        };
        ctx.write_joined(&header[..width], bytes)
    }
}
