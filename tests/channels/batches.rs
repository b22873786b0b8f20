//! The packed forms in which a batch host gets events and hands back replies.

use std::cell::RefCell;

use crate::fixtures::*;
use crate::hosts::*;
use crate::support::*;

type Script = Box<dyn FnMut(&[Record]) -> Vec<u8>>;

thread_local!(static SCRIPT: RefCell<Option<Script>> = const { RefCell::new(None) });

/// Adds a host for loops that run on this thread. The script gets each batch and gives replies.
fn hosted(
    front: netreel_pipeline,
    script: impl FnMut(&[Record]) -> Vec<u8> + 'static,
) -> netreel_pipeline {
    extern "C" fn host(events: *const u8, len: usize, replies: *mut u8) -> usize {
        let run = |script: &mut Option<Script>| script.as_mut().unwrap()(&parse(events, len));
        Ledger::current().enter(|| answer(&SCRIPT.with_borrow_mut(run), replies))
    }
    SCRIPT.set(Some(Box::new(script)));
    front.with("host", |to, name| {
        once(
            "a host's release",
            |_| (),
            |user| c!(netreel_pipeline_add_batch(to, name, Some(host), Some(on_release), user)),
        )
    })
}

/// A script that answers each record of frames.
fn on_frames(mut answer: impl FnMut(&Record) -> Vec<u8>) -> impl FnMut(&[Record]) -> Vec<u8> {
    move |batch| {
        batch
            .iter()
            .filter(|record| record.kind == NETREEL_RECORD_FRAMES)
            .flat_map(&mut answer)
            .collect()
    }
}

fn write(ctx: netreel_context, data: &[u8]) -> Vec<u8> {
    [&reply(ctx, NETREEL_REPLY_WRITE, data.len()), data].concat()
}

fn write_list(ctx: netreel_context, messages: &[Bytes]) -> Vec<u8> {
    let item =
        |message: &Bytes| [&b"s"[..], &(message.len() as u32).to_le_bytes(), message].concat();
    let list: Vec<u8> = [b'['; 5].into_iter().chain(messages.iter().flat_map(item)).collect();
    [reply(ctx, NETREEL_REPLY_WRITE_LIST, list.len()), list].concat()
}

#[test]
fn a_channels_life_is_the_documented_records() {
    scenario(|| {
        let log = Log::default();
        let note = log.sink();
        let wire = Embedded::new(hosted(recipe().lines(), move |batch| {
            batch
                .iter()
                .for_each(|record| note((record.kind, record.value, record.payloads.clone())));
            Vec::new()
        }));
        let kinds = || log.take().into_iter().map(|record| record.0).collect::<Vec<_>>();
        assert_eq!(
            kinds(),
            [NETREEL_RECORD_ADDED, NETREEL_RECORD_REGISTERED, NETREEL_RECORD_ACTIVE]
        );
        wire.feed("a\n\nb");
        ok(wire.channel.fire_user_event(7, b"data"));
        ok(wire.channel.raise(NETREEL_OK));
        wire.assert_open();
        let expected = [
            (NETREEL_RECORD_FRAMES, 65_536, vec![bytes("a"), bytes("")]),
            (NETREEL_RECORD_USER_EVENT, 7, vec![bytes("data")]),
            (
                NETREEL_RECORD_ERROR,
                NETREEL_ERR_HANDLER,
                vec![bytes("\0\0\0\0from a test's handler")],
            ),
        ];
        assert_eq!(log.take(), expected);
        ok(netreel_channel_close(wire.channel));
        wire.assert_closes();
        assert_eq!(
            kinds(),
            [NETREEL_RECORD_INACTIVE, NETREEL_RECORD_UNREGISTERED, NETREEL_RECORD_REMOVED]
        );
    });
}

#[test]
fn one_crossing_carries_all_of_a_turns_channels() {
    scenario(|| {
        let workers = group_with(sized!(netreel_group_options { embedded: 1 }));
        let runs = Log::default();
        let note = runs.sink();
        let mut echo = on_frames(|record| write_list(record.ctx, &record.payloads));
        let recipe = hosted(recipe().lines(), move |batch| {
            note(batch.iter().filter(|record| record.kind == NETREEL_RECORD_FRAMES).count());
            echo(batch)
        });
        let address = format!("unix:@netreel-crossing-{}", std::process::id());
        let server =
            Server::listen(&address, recipe, sized!(netreel_listen_options { workers })).unwrap();
        let turn = || out!(netreel_loop_run_once(loop_of(workers, 0), 0)).unwrap();
        let clients = [(); 20].map(|()| server.client());
        until("the accepts", || !turn() && server.connections() == 20);
        turn();
        runs.take();
        clients.iter().for_each(|client| client.send("a\nb\n"));
        turn();
        assert_eq!(runs.all(), [20]);
        clients.into_iter().for_each(|client| client.expect("ab"));
        shut_down(workers, SECOND);
    });
}

#[test]
fn packed_writes_are_separate_messages_to_an_encoder() {
    scenario(|| {
        let front = recipe().handler("brackets", Handler::empty().encoding(bracket)).lines();
        let script = on_frames(|run| {
            [write(run.ctx, b"first"), write_list(run.ctx, &run.payloads)].concat()
        });
        let wire = Embedded::new(hosted(front, script));
        wire.feed("a\n\nb\n");
        assert_eq!(wire.output(), "[first][a][][b]");
    });
}

#[test]
fn frames_that_were_not_taken_are_offered_again() {
    scenario(|| {
        let script = on_frames(|run| {
            [write_list(run.ctx, &run.payloads), reply(run.ctx, NETREEL_REPLY_TAKE, 1)].concat()
        });
        let wire = Embedded::new(hosted(recipe().lines(), script));
        wire.feed("a\nb\nc\n");
        assert_eq!(wire.output(), "abcbcc");
    });
}

#[test]
fn a_deferred_run_keeps_later_frames_waiting_until_it_is_taken() {
    scenario(|| {
        let runs = Log::default();
        let note = runs.sink();
        let script = on_frames(move |run| {
            note(run.clone());
            reply(run.ctx, NETREEL_REPLY_DEFER, 0)
        });
        let wire = Embedded::new(hosted(recipe().lines(), script));
        wire.feed("a\nb\n");
        wire.feed("c\n");
        let ctx = runs.nth(0).ctx;
        assert_eq!(runs.take().len(), 1);
        assert!(!netreel_batch_is_interrupted(ctx));
        ok(netreel_channel_pause(wire.channel));
        assert!(netreel_batch_is_interrupted(ctx));
        ok(reply_now(&[write(ctx, b"late"), reply(ctx, NETREEL_REPLY_TAKE, 1)].concat()));
        assert_eq!((wire.output(), runs.all()), (bytes("late"), vec![]));
        ok(netreel_channel_resume(wire.channel));
        wire.run();
        assert_eq!(runs.nth(0).payloads, ["b", "c"]);
        ok(reply_now(&reply(ctx, NETREEL_REPLY_TAKE, 2)));
    });
}

#[test]
fn packed_writes_go_ahead_of_another_threads_up_to_a_sync() {
    scenario(|| {
        let script = on_frames(|&Record { ctx, .. }| {
            spawn(move || ok(ctx.write("2"))).join().unwrap();
            ok(reply_now(
                &[write(ctx, b"1"), reply(ctx, NETREEL_REPLY_SYNC, 0), write(ctx, b"3")].concat(),
            ));
            ok(ctx.write("4"));
            write(ctx, b"5")
        });
        let wire = Embedded::new(hosted(recipe(), script));
        wire.feed("go");
        assert_eq!(wire.output(), "12345");
    });
}

#[test]
fn a_host_is_told_how_much_it_may_write() {
    scenario(|| {
        let rooms = Log::default();
        let note = rooms.sink();
        let script = on_frames(move |run| {
            note(run.value);
            write(run.ctx, &pattern(60))
        });
        let options = options! { high_water_bytes: 100, max_queued_bytes: 180, pause_when_unwritable: NETREEL_OFF };
        let wire = blocked(hosted(recipe(), script), options);
        (0..4).for_each(|_| wire.feed("go"));
        assert_eq!(rooms.all(), [100, 40, -1, -1]);
        wire.assert_fails(NETREEL_ERR_WRITE_LIMIT, "max_queued_bytes");
    });
}

#[test]
fn malformed_replies_are_named_and_abort_the_batchs_channels() {
    type Fault = fn(netreel_context) -> Vec<u8>;
    let faults: [(Fault, _); 6] = [
        (|ctx| write(ctx, b"")[..15].into(), "header is cut off"),
        (|ctx| reply(ctx, NETREEL_REPLY_WRITE, 1), "body is cut off"),
        (|ctx| reply(ctx, 99, 0), "unknown"),
        (|ctx| span(ctx, 0, 0)[..19].into(), "offset is cut off"),
        (|ctx| span(ctx, 1 << 20, 1), "outside the batch"),
        (
            |ctx| [reply(ctx, NETREEL_REPLY_WRITE_LIST, 6), b"[....N".into()].concat(),
            "other than bytes",
        ),
    ];
    for (fault, words) in faults {
        scenario(|| {
            let wire = Embedded::new(hosted(recipe(), on_frames(move |run| fault(run.ctx))));
            fails(reply_now(&fault(wire.channel.ctx())), NETREEL_ERR_INVALID_ARGUMENT, words);
            wire.feed("go");
            wire.assert_fails(NETREEL_ERR_INVALID_ARGUMENT, words);
        });
    }
}

#[test]
fn replies_for_a_channel_that_has_gone_do_not_stop_the_others() {
    scenario(|| {
        let (gone, live) = (Embedded::new(recipe()), Embedded::new(recipe()));
        gone.end_input();
        ok(reply_now(&[gone, live].map(|wire| write(wire.channel.ctx(), b"x")).concat()));
        assert_eq!(live.output(), "x");
    });
}
