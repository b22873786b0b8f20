//! Users' own decoders.

use proptest::collection::vec;
use proptest::prelude::*;

use crate::fixtures::*;
use crate::support::{Event::*, *};

/// Frames end with a semicolon, and "!" is corrupt. It trusts `seen`.
fn statements(ctx: netreel_context, input: &[u8], seen: usize) -> usize {
    assert!(seen < input.len() && !input[..seen].contains(&b';'));
    let Some(end) = input[seen..].iter().position(|&byte| byte == b';') else { return 0 };
    match &input[..seen + end] {
        b"!" => ok(ctx.raise(NETREEL_ERR_FRAME_CORRUPT)),
        frame => ok(ctx.fire_read(frame)),
    }
    seen + end + 1
}

fn decoding(handler: Handler) -> netreel_pipeline {
    recipe().handler("statements", handler.decoding(statements))
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_split_and_any_pauses_give_a_users_decoder_the_same_frames(
        frames in vec("p|[a-o]{0,3}|[a-o]{400,1100}", 0..8),
        sizes in vec(1..1500usize, 1..5),
    ) {
        let found = scenario(|| {
            let pause = at(read("p"), |ctx| ok(netreel_channel_pause(ctx.channel())));
            let wire = Embedded::new(decoding(Handler::empty()).handler("pause", pause));
            let input: String = frames.iter().flat_map(|frame| [frame, ";"]).collect();
            feed_split(wire, input.as_bytes(), &sizes);
            for _ in &frames {
                ok(netreel_channel_resume(wire.channel));
                wire.run();
            }
            wire.inbound()
        });
        prop_assert_eq!(found, frames.iter().map(bytes).collect::<Vec<_>>());
    }
}

#[test]
fn a_decoder_is_told_how_much_it_has_seen() {
    scenario(|| {
        let calls = Log::default();
        let note = calls.sink();
        let decoder = Handler::empty().decoding(move |ctx, input, seen| {
            note((input.len(), seen));
            statements(ctx, input, seen)
        });
        let wire = Embedded::new(recipe().handler("statements", decoder));
        ["ab", "c", ";d", "e"].into_iter().for_each(|piece| wire.feed(piece));
        assert_eq!(calls.all(), [(2, 0), (3, 2), (5, 3), (1, 0), (2, 1)]);
    });
}

#[test]
fn a_decoder_may_leave_its_limit_unconsumed_and_no_more() {
    for (option, limit) in [(0, MIB), (10, 10)] {
        scenario(|| {
            let mut handler = Handler::empty().decoding(|_, _, _| 0);
            handler.table.max_frame_bytes = option;
            let wire = Embedded::new(recipe().handler("waits", handler));
            wire.feed(vec![b'x'; limit]);
            wire.assert_open();
            wire.feed("x");
            wire.assert_fails(NETREEL_ERR_FRAME_TOO_LONG, &format!("limit of {limit} bytes"));
        });
    }
}

#[test]
fn a_decoders_own_error_comes_to_it_first_and_always_closes() {
    scenario(|| {
        let log = Log::default();
        let record = log.sink();
        let wire = Embedded::new(decoding(Handler::inbound(move |_, event| record(event.clone()))));
        wire.feed("a;!;b;");
        wire.assert_fails(NETREEL_ERR_FRAME_CORRUPT, "from a test's handler");
        assert_eq!(wire.inbound(), ["a"]);
        assert_eq!(log.count(&Error(NETREEL_ERR_FRAME_CORRUPT)), 1);
    });
}

#[test]
fn a_decoder_that_raises_and_consumes_nothing_is_not_asked_again() {
    scenario(|| {
        let calls = Counter::default();
        let count = calls.clone();
        let decoder = Handler::empty().decoding(move |ctx, _, _| {
            count.add(1);
            ok(ctx.raise(NETREEL_OK));
            0
        });
        let wire = Embedded::new(recipe().handler("fails", decoder));
        ok(wire.channel.fire_read("a"));
        ok(wire.channel.fire_read("b"));
        wire.assert_fails(NETREEL_ERR_HANDLER, "from a test's handler");
        assert_eq!(calls.get(), 1);
    });
}

#[test]
fn consuming_more_than_was_shown_is_an_error() {
    scenario(|| {
        let greedy = Handler::empty().decoding(|_, input, _| input.len() + 1);
        let wire = Embedded::new(recipe().handler("greedy", greedy));
        wire.feed("abc");
        wire.assert_fails(NETREEL_ERR_HANDLER, "consumed 4 of 3");
    });
}

#[test]
fn a_decoder_that_passes_a_frame_on_and_consumes_nothing_fails() {
    scenario(|| {
        let forgetful =
            Handler::empty().decoding(|ctx, input, _| (ctx.pass(&Event::Read(bytes(input))), 0).1);
        let wire = Embedded::new(recipe().handler("forgetful", forgetful));
        wire.feed("a");
        assert_eq!(wire.inbound(), ["a"]);
        wire.assert_fails(NETREEL_ERR_HANDLER, "passed a frame on and returned 0");
    });
}

#[test]
fn a_decoder_whose_last_frame_closes_the_channel_need_not_consume_it() {
    scenario(|| {
        let last = Handler::empty().decoding(|ctx, input, _| {
            ctx.pass(&Event::Read(bytes(input)));
            ok(ctx.write("bye"));
            ok(netreel_close(ctx));
            0
        });
        let wire = Embedded::new(recipe().handler("last", last));
        wire.feed("a");
        assert_eq!(wire.output(), "bye");
        wire.end_input();
        wire.assert_closes();
    });
}

#[test]
fn eof_inside_a_users_frame_is_reported() {
    scenario(|| {
        let wire = Embedded::new(decoding(Handler::empty()));
        wire.feed("a;b");
        wire.end_input();
        wire.assert_fails(NETREEL_ERR_FRAME_TRUNCATED, "1 byte");
    });
}

#[test]
fn a_decoder_that_removes_itself_passes_on_only_what_it_did_not_consume() {
    for sizes in [&[100][..], &[1, 100], &[3, 100]] {
        scenario(|| {
            let preamble = Handler::empty().decoding(|ctx, input, _| match input.len() {
                ..4 => 0,
                _ => (ok(ctx.remove("preamble")), 4).1,
            });
            let wire = Embedded::new(recipe().handler("preamble", preamble).lines());
            feed_split(wire, b"HELOa\nb\n", sizes);
            assert_eq!(wire.inbound(), ["a", "b"]);
        });
    }
}

#[test]
fn a_decoder_that_only_sniffs_leaves_every_byte_to_its_replacement() {
    scenario(|| {
        let lines = recipe().lines();
        let sniffer = Handler::empty().decoding(move |ctx, input, _| {
            if input.len() >= 3 {
                ok(ctx.insert(NETREEL_PLACE_INSTEAD_OF, "sniffer", lines));
            }
            0
        });
        let wire = Embedded::new(recipe().handler("sniffer", sniffer));
        feed_split(wire, b"GET\n/\n", &[2, 9]);
        assert_eq!(wire.inbound(), ["GET", "/"]);
    });
}

#[test]
fn input_fired_at_a_running_decoder_waits_behind_what_it_has() {
    scenario(|| {
        let front = Log::default();
        let inject = {
            let front = front.clone();
            at(read("a"), move |_| ok(Calls::fire_read(front.nth(0), "injected;")))
        };
        let recipe = recipe()
            .handler("front", at(Added, front.sink()))
            .handler("statements", Handler::empty().decoding(statements))
            .handler("inject", inject);
        let wire = Embedded::new(recipe);
        wire.feed("a;b;");
        assert_eq!(wire.inbound(), ["a", "b", "injected"]);
    });
}

#[test]
fn a_dozen_decoders_in_a_row_pass_every_frame() {
    scenario(|| {
        let chain = (0..12).fold(recipe(), |recipe, index| {
            recipe.with(&index.to_string(), |to, name| {
                c!(netreel_pipeline_add_fixed_decoder(to, name, 12 - index))
            })
        });
        let (wire, input) = (Embedded::new(chain), pattern(27_720));
        feed_split(wire, &input, &[1000]);
        wire.end_input();
        wire.assert_closes();
        assert_eq!(wire.inbound(), input.chunks(1).map(bytes).collect::<Vec<_>>());
    });
}
