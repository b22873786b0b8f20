//! Any bytes as a batch host's replies: the well-formed ones apply in order, the first malformed one
//! is an error, and the channel still ends cleanly.

#![no_main]

use netreel_fuzz::*;

/// Stands for the channel's context, which the fuzzer could not guess.
const PLACEHOLDER: &[u8; 8] = b"CONTEXT!";
const KIND_SHIFT: u32 = 60;

extern "C" fn take_everything(_: *const u8, _: usize, _: *mut u8) -> usize {
    0
}

fn number(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?))
}

fn list(mut body: &[u8]) -> Option<Vec<u8>> {
    let mut joined = Vec::new();
    body.split_off(..5)?;
    while let Some(tag) = body.split_off_first() {
        let length = number(&mut body).filter(|_| *tag == b's')?;
        joined.extend(body.split_off(..length as usize)?);
    }
    Some(joined)
}

/// Takes a reply off `rest`, and gives whose it is and what it writes.
fn next_reply(rest: &mut &[u8]) -> Option<(u64, Vec<u8>)> {
    let id = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
    let (operation, length) = (number(rest)?, number(rest)? as usize);
    let written = match operation {
        NETREEL_REPLY_WRITE => rest.split_off(..length)?.to_vec(),
        NETREEL_REPLY_WRITE_LIST => list(rest.split_off(..length)?)?,
        // No batch is being shown, so only an empty span at its start is inside it.
        NETREEL_REPLY_WRITE_SPAN if (length, number(rest)?) == (0, 0) => Vec::new(),
        NETREEL_REPLY_TAKE | NETREEL_REPLY_DEFER | NETREEL_REPLY_SYNC => Vec::new(),
        _ => return None,
    };
    Some((id, written))
}

/// Gives the status of applying the replies on the loop.
fn apply_in_a_task(channel: netreel_channel, replies: &[u8], run: impl FnOnce()) -> Status {
    extern "C" fn task(_: Status, user: *mut std::ffi::c_void) {
        // SAFETY: `user` is the pair below, which outlives the turn.
        let (replies, status) = unsafe { &mut *user.cast::<(&[u8], Status)>() };
        *status = apply(replies);
    }
    let (mut pair, mut on) = ((replies, NETREEL_ERR_INTERNAL), netreel_loop::default());
    // SAFETY: `on` outlives the call.
    ok(unsafe { netreel_channel_loop(channel, &mut on) });
    ok(netreel_loop_execute(on, Some(task), (&raw mut pair).cast()));
    run();
    pair.1
}

fn apply(replies: &[u8]) -> Status {
    // SAFETY: the bytes outlive the call.
    unsafe { netreel_batch_reply(replies.as_ptr().cast(), replies.len()) }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for on_the_loop in [false, true] {
        // SAFETY: the name is the only pointer that is read.
        let add = |to, name| unsafe {
            netreel_pipeline_add_batch(to, name, Some(take_everything), None, std::ptr::null_mut())
        };
        let embedded = Embedded::new(add).unwrap();
        let own = netreel_channel_context(embedded.channel).id;
        let mut replies = data.to_vec();
        for at in (0..data.len()).filter(|&at| data[at..].starts_with(PLACEHOLDER)) {
            replies[at..at + 8].copy_from_slice(&own.to_le_bytes());
        }
        let (mut rest, mut expected, mut well_formed) = (&replies[..], Vec::new(), true);
        while well_formed && !rest.is_empty() {
            match next_reply(&mut rest).filter(|(id, _)| id >> KIND_SHIFT == own >> KIND_SHIFT) {
                Some((id, written)) if id == own => expected.extend(written),
                // Another place on the same channel, which may or may not hold a handler.
                Some((id, _))
                    if netreel_context_channel(netreel_context { id }) == embedded.channel =>
                {
                    return;
                }
                Some(_) => {}
                None => well_formed = false,
            }
        }
        let status = match on_the_loop {
            true => apply_in_a_task(embedded.channel, &replies, || embedded.feed(&[b"frame"])),
            false => apply(&replies),
        };
        assert_eq!(status == NETREEL_OK, well_formed);
        assert_eq!(embedded.output(data.len()), expected);
        ok(netreel_channel_close(embedded.channel));
        ok(embedded.finish());
    }
});
