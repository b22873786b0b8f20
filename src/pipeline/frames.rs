//! Frames as a batch host gets them: a tag, a 32-bit length, the bytes. Or, for a host that reads
//! its input in place, spans: a 32-bit offset and a 32-bit length.

pub(crate) const FRAME_TAG: u8 = b's';
pub(crate) const FRAME_HEADER: usize = 5;
const SPAN: usize = 8;
/// The most in one run. Other channels wait while a host works through it.
pub(crate) const RUN_FRAMES: usize = 1024;

#[inline(always)]
pub fn tagged(tag: u8, number: u32) -> [u8; FRAME_HEADER] {
    let [a, b, c, d] = number.to_le_bytes();
    [tag, a, b, c, d]
}

#[inline(always)]
pub(super) fn header(frame: &[u8]) -> [u8; FRAME_HEADER] {
    tagged(FRAME_TAG, frame.len() as u32)
}

/// `copy_from_slice`, but with no call for the sizes at which the call would be most of the cost.
#[inline(always)]
pub fn copy_short(into: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(into: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        into[..N].copy_from_slice(&from[..N]);
        into[last..].copy_from_slice(&from[last..]);
    }
    match from.len() {
        32..=64 => both_ends::<32>(into, from),
        16..32 => both_ends::<16>(into, from),
        8..16 => both_ends::<8>(into, from),
        _ => into.copy_from_slice(from),
    }
}

/// Packs one run's frames into room that a batch lends.
#[derive(Default)]
pub struct FramePacker<'a> {
    room: &'a mut [u8],
    count: usize,
    /// The address from which spans count, if the frames are to stay where they are.
    origin: Option<usize>,
}

impl<'a> FramePacker<'a> {
    pub fn new(room: &'a mut [u8], origin: Option<usize>) -> Self {
        Self { room, count: 0, origin }
    }

    /// The most room that the frames in so much input can take.
    pub fn room_for(input: usize, origin: Option<usize>) -> usize {
        if origin.is_some() { RUN_FRAMES * SPAN } else { input + RUN_FRAMES * FRAME_HEADER }
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.count == RUN_FRAMES
    }

    #[inline(always)]
    pub fn origin(&self) -> Option<usize> {
        self.origin
    }

    #[inline]
    pub fn push(&mut self, frame: &[u8]) {
        match self.origin {
            Some(origin) => self.push_span(origin, frame),
            None => self.push_copy(frame),
        }
    }

    #[inline(always)]
    pub fn push_span(&mut self, origin: usize, frame: &[u8]) {
        let span = (frame.as_ptr().addr() - origin) as u64 | (frame.len() as u64) << 32;
        self.take(SPAN).copy_from_slice(&span.to_le_bytes());
    }

    #[inline(always)]
    pub fn push_copy(&mut self, frame: &[u8]) {
        let packed = self.take(FRAME_HEADER + frame.len());
        packed[..FRAME_HEADER].copy_from_slice(&header(frame));
        copy_short(&mut packed[FRAME_HEADER..], frame);
    }

    /// The room for one more frame.
    #[inline(always)]
    fn take(&mut self, size: usize) -> &'a mut [u8] {
        self.count += 1;
        self.room.split_off_mut(..size).expect("there is room for a whole run")
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn room_left(&self) -> usize {
        self.room.len()
    }
}
