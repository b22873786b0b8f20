//! A batch host that reads its input in place, writes spans of it, and asks for more room.

use std::thread;

use crate::hosts::*;
use crate::stepped::*;
use crate::support::{Event::*, *};

/// One span from the first frame's start to the last one's end.
fn whole_run(to: netreel_context, run: &Record) -> Vec<u8> {
    let end = run.offsets.last().unwrap() + run.payloads.last().unwrap().len();
    span(to, run.offsets[0], end - run.offsets[0])
}

#[test]
fn each_read_of_a_turn_is_spanned_as_it_arrived() {
    scenario(|| {
        let (on, log) = (Stepped::new(), Log::default());
        let accept =
            |_| on.accept(host::<IN_PLACE>(recipe().lines(), &log, |run| whole_run(run.ctx, run)));
        let peers: Vec<_> = (0..4).map(accept).collect();
        for (peer, text) in peers.iter().zip(["a\r\nb\n", "no end", "\nc\nd\ne", "f\n"]) {
            peer.client.send(text);
        }
        on.run();
        let outputs: Vec<_> = peers.iter().map(Connection::output).collect();
        assert_eq!(outputs, ["a\r\nb", "", "\nc\nd", "f"]);
    });
}

#[test]
fn a_span_can_go_to_another_channel_at_once_and_is_good_only_in_its_batch() {
    scenario(|| {
        let (on, log, kept) = (Stepped::new(), Log::default(), Log::default());
        let sink = on.accept(inline(recipe(), &log, |_, _| {}));
        let (to, keep) = (sink.channel.ctx(), kept.sink());
        let source = on.accept(host::<IN_PLACE>(recipe(), &log, move |run| {
            let replies = whole_run(to, run);
            ok(reply_now(&replies));
            let elsewhere = thread::scope(|scope| scope.spawn(|| reply_now(&replies)).join());
            assert_eq!(elsewhere.unwrap(), NETREEL_ERR_INVALID_ARGUMENT);
            keep(replies);
            Vec::new()
        }));
        source.client.send("relayed");
        on.run();
        assert_eq!(sink.output(), "relayed");
        fails(reply_now(&kept.all()[0]), NETREEL_ERR_INVALID_ARGUMENT, "outside the batch");
    });
}

#[test]
fn a_span_that_runs_past_the_input_aborts_the_channel() {
    scenario(|| {
        let (on, log) = (Stepped::new(), Log::default());
        let peer =
            on.accept(host::<IN_PLACE>(recipe(), &log, |run| span(run.ctx, run.offsets[0], 5)));
        peer.client.send("four");
        on.run();
        assert_eq!(peer.output(), "");
        assert_eq!(log.count(&Inactive(NETREEL_ERR_INVALID_ARGUMENT)), 1);
    });
}

#[test]
fn frames_are_copied_once_a_run_has_been_deferred() {
    scenario(|| {
        let (on, log, runs) = (Stepped::new(), Log::default(), Log::default());
        let note = runs.sink();
        let peer = on.accept(host::<IN_PLACE>(recipe().lines(), &log, move |run| {
            note(run.clone());
            reply(run.ctx, NETREEL_REPLY_DEFER, 0)
        }));
        let strides = [0, 1].map(|index| {
            peer.client.send("a\nb\n");
            on.run();
            let run = runs.nth(index);
            ok(reply_now(&reply(run.ctx, NETREEL_REPLY_TAKE, 2)));
            on.run();
            run.offsets[1] - run.offsets[0]
        });
        // A line ending lies between spans, and a header between copies.
        assert_eq!(strides, [2, 6]);
    });
}

#[test]
fn there_is_more_room_until_the_socket_is_full() {
    const HIGH_WATER: usize = 1000;
    scenario(|| {
        let (on, log, rooms) = (Stepped::new(), Log::default(), Log::default());
        let note = rooms.sink();
        let recipe = host::<IN_PLACE>(recipe(), &log, move |&Record { ctx, .. }| {
            for size in [300, HIGH_WATER, 1 << 20] {
                ok(reply_now(&pack_writes(ctx, &[Bytes(pattern(size))], false)));
                note(netreel_batch_room(ctx));
            }
            Vec::new()
        });
        let options = options! { send_buffer_bytes: 4096, high_water_bytes: HIGH_WATER as u64, low_water_bytes: 1 };
        let peer = on.accept_with(recipe, options);
        peer.client.send("go");
        on.run();
        assert_eq!(rooms.all(), [700, 0, -1]);
        assert_eq!(netreel_batch_room(peer.channel.ctx()), -1);
    });
}

#[test]
fn a_pause_leaves_no_room() {
    scenario(|| {
        let (on, log, rooms) = (Stepped::new(), Log::default(), Log::default());
        let note = rooms.sink();
        let peer = on.accept(host::<0>(recipe(), &log, move |run| {
            note(netreel_batch_room(run.ctx) - run.value);
            ok(netreel_channel_pause(run.ctx.channel()));
            note(netreel_batch_room(run.ctx));
            Vec::new()
        }));
        peer.client.send("go");
        on.run();
        assert_eq!(rooms.all(), [0, -1]);
    });
}
