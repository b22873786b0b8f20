//! The four ways to run a handler, two of them through a batch host written from the header.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Inline,
    Pooled,
    /// A host that handles each run inside the batch callback, as Python does.
    Batched,
    /// A host that defers each run to another thread.
    Deferred,
}

/// Makes a test for each mode from each function of a [`Mode`].
macro_rules! in_every_mode {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            in_every_mode!(@ $test: inline Inline, pooled Pooled, batched Batched, deferred Deferred);
        }
    )*};
    (@ $test:ident: $($name:ident $mode:ident),*) => {$(
        #[test]
        fn $name() {
            $crate::support::scenario(|| super::$test($crate::hosts::Mode::$mode));
        }
    )*};
}

impl Mode {
    pub fn add(self, recipe: netreel_pipeline, name: &str, handler: Handler) -> netreel_pipeline {
        match self {
            Self::Inline => recipe.handler(name, handler),
            Self::Pooled => recipe.pooled(name, handler, pool(4)),
            Self::Batched | Self::Deferred => recipe.with(name, |recipe, name| {
                handler.register(|&table, shared| {
                    let (ledger, shared) = (Ledger::current(), shared.expose_provenance());
                    let user = ledger.keep(Guest { ledger, table, shared, mode: self });
                    c!(netreel_pipeline_add_batch(recipe, name, Some(host), Some(release), user))
                })
            }),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub ctx: netreel_context,
    pub kind: i32,
    pub value: i32,
    /// The frames, or the one payload of any other record.
    pub payloads: Vec<Bytes>,
    /// Where each payload lies, as a `NETREEL_REPLY_WRITE_SPAN` counts.
    pub offsets: Vec<usize>,
}

pub fn parse(events: *const u8, len: usize) -> Vec<Record> {
    parse_in_place(lent(events, len), None)
}

/// Spans come out as frames.
pub fn parse_in_place(events: &[u8], input: Option<&[u8]>) -> Vec<Record> {
    fn tagged<const N: usize>(rest: &mut &[u8], tag: u8) -> [u8; N] {
        assert_eq!(rest.split_off_first(), Some(&tag));
        rest.split_off(..N).unwrap().try_into().unwrap()
    }
    let number = |rest: &mut &[u8], tag| i32::from_le_bytes(tagged(rest, tag));
    let payload = |rest: &mut &[u8]| {
        let len = number(rest, b's') as usize;
        (events.len() - rest.len(), bytes(rest.split_off(..len).unwrap()))
    };
    let spanned = |span: &[u8]| {
        let field = |at: usize| u32::from_le_bytes(span[at..at + 4].try_into().unwrap()) as usize;
        let input = input.expect("spans for a host that did not ask for them");
        (events.len() + field(0), bytes(&input[field(0)..][..field(4)]))
    };
    let rest = &mut &events[..];
    let records = (0..number(rest, b'(')).map(|_| {
        assert_eq!(number(rest, b'('), 4);
        let ctx = netreel_context { id: u64::from_le_bytes(tagged(rest, b'I')) };
        let (mut kind, value) = (number(rest, b'i'), number(rest, b'i'));
        let count = if kind == NETREEL_RECORD_FRAMES { number(rest, b'(') } else { 1 };
        let (mut offsets, mut payloads): (_, Vec<_>) = (0..count).map(|_| payload(rest)).unzip();
        if kind == NETREEL_RECORD_SPANS {
            (offsets, payloads) = payloads[0].chunks(8).map(spanned).unzip();
            kind = NETREEL_RECORD_FRAMES;
        }
        Record { ctx, kind, value, payloads, offsets }
    });
    let records = records.collect();
    assert!(rest.is_empty(), "bytes after the last record");
    records
}

impl Record {
    /// The pointer in a `NETREEL_RECORD_ADDED`.
    pub fn user(&self) -> *mut c_void {
        pointer(usize::from_le_bytes(self.payloads[0][..].try_into().unwrap()))
    }
}

pub fn reply(ctx: netreel_context, operation: u32, length: usize) -> Vec<u8> {
    [&ctx.id.to_le_bytes()[..], &operation.to_le_bytes(), &(length as u32).to_le_bytes()].concat()
}

pub fn span(ctx: netreel_context, offset: usize, length: usize) -> Vec<u8> {
    [&reply(ctx, NETREEL_REPLY_WRITE_SPAN, length)[..], &(offset as u32).to_le_bytes()].concat()
}

pub fn reply_now(replies: &[u8]) -> Status {
    c!(netreel_batch_reply(replies.as_ptr().cast(), replies.len()))
}

/// Puts `packed` in the buffer that a batch callback was lent.
pub fn answer(packed: &[u8], replies: *mut u8) -> usize {
    assert!(packed.len() <= NETREEL_REPLY_CAPACITY);
    c!(replies.copy_from(packed.as_ptr(), packed.len()));
    packed.len()
}

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

struct Guest {
    ledger: &'static Ledger,
    table: netreel_handler,
    shared: usize,
    mode: Mode,
}

/// Each context's guest, and what its `on_added` returned.
static GUESTS: Mutex<BTreeMap<u64, (&Guest, usize)>> = Mutex::new(BTreeMap::new());

extern "C" fn release(guest: *mut c_void) {
    let guest: &Guest = kept(guest);
    guest.table.on_release.unwrap()(pointer(guest.shared));
}

extern "C" fn host(events: *const u8, len: usize, replies: *mut u8) -> usize {
    let mut packed = Vec::new();
    for run in parse(events, len).chunk_by(|a, b| a.ctx == b.ctx) {
        let (ctx, run) = (run[0].ctx, run.to_vec());
        let (guest, user) = match run[0].kind {
            NETREEL_RECORD_ADDED => (kept::<Guest>(run[0].user()), 0),
            _ => GUESTS.lock().unwrap()[&ctx.id],
        };
        let handle = move || reply(ctx, NETREEL_REPLY_TAKE, guest.run(&run, pointer(user)));
        packed.extend(guest.ledger.enter(|| {
            if guest.mode == Mode::Batched {
                return handle();
            }
            spawn(move || ok(reply_now(&handle())));
            reply(ctx, NETREEL_REPLY_DEFER, 0)
        }));
    }
    answer(&packed, replies)
}

impl Guest {
    /// Returns how many frames were taken.
    fn run(&'static self, records: &[Record], mut user: *mut c_void) -> usize {
        let (table, mut taken) = (&self.table, 0);
        for Record { ctx, kind, value, payloads, .. } in records {
            let (ctx, value, data) = (*ctx, *value, &payloads[0]);
            let error = netreel_error { status: value, os_error: 0, message: c"".as_ptr() };
            let plain = |callback: netreel_event_callback| callback.unwrap()(ctx, user);
            match *kind {
                NETREEL_RECORD_ADDED => {
                    user = table.on_added.unwrap()(ctx, pointer(self.shared));
                    GUESTS.lock().unwrap().insert(ctx.id, (self, user.expose_provenance()));
                }
                NETREEL_RECORD_FRAMES => {
                    for frame in payloads.iter().take_while(|_| !netreel_batch_is_interrupted(ctx))
                    {
                        table.on_read.unwrap()(ctx, frame.as_ptr(), frame.len(), user);
                        taken += 1;
                    }
                    plain(table.on_read_complete);
                }
                NETREEL_RECORD_WRITABILITY => {
                    table.on_writability_changed.unwrap()(ctx, value == 1, user);
                }
                NETREEL_RECORD_USER_EVENT => {
                    table.on_user_event.unwrap()(ctx, value, data.as_ptr(), data.len(), user);
                }
                NETREEL_RECORD_ERROR => table.on_error.unwrap()(ctx, &error, user),
                NETREEL_RECORD_INACTIVE => table.on_inactive.unwrap()(ctx, &error, user),
                NETREEL_RECORD_REGISTERED => plain(table.on_registered),
                NETREEL_RECORD_ACTIVE => plain(table.on_active),
                NETREEL_RECORD_INPUT_SHUTDOWN => plain(table.on_input_shutdown),
                NETREEL_RECORD_SHUTDOWN => plain(table.on_shutdown),
                NETREEL_RECORD_UNREGISTERED => plain(table.on_unregistered),
                NETREEL_RECORD_REMOVED => plain(table.on_removed),
                _ => panic!("a record of kind {kind}"),
            }
        }
        taken
    }
}
