//! Gathering, flushing, completions, and the order of writes across threads.

use std::sync::{Arc, Mutex, mpsc};

use crate::fixtures::*;
use crate::hosts::reply_now;
use crate::stepped::pack_writes;
use crate::support::{Event::*, *};

fn bracketing() -> netreel_pipeline {
    recipe().handler("brackets", Handler::empty().encoding(bracket))
}

fn sent_so_far() -> u64 {
    let mut metrics = sized!(netreel_metrics {});
    ok(c!(netreel_loop_metrics(netreel_loop_current(), &mut metrics)));
    metrics.bytes_written
}

#[test]
fn small_writes_wait_for_a_flush_and_a_large_one_does_not() {
    scenario(|| {
        let wire = Embedded::new(recipe());
        let sent = inside(wire, |channel| {
            let steps: [&dyn Fn() -> Status; 4] = [
                &|| channel.write("ab"),
                &|| netreel_flush(channel.ctx()),
                &|| channel.write(pattern(40_000)),
                &|| channel.write("cd"),
            ];
            steps.map(|step| (ok(step()), sent_so_far()).1)
        });
        assert_eq!(sent, [0, 2, 40_002, 40_002]);
        assert_eq!(wire.output(), bytes([b"ab", &pattern(40_000)[..], b"cd"].concat()));
    });
}

#[test]
fn a_read_burst_is_flushed_once() {
    scenario(|| {
        let log = Log::default();
        let wire = Handler::recorder(&log).with_operations();
        let wire = Embedded::new(recipe().handler("head", wire).lines().echo());
        wire.feed("a\nb\nc\n");
        assert_eq!(wire.output(), "abc");
        assert_eq!(log.all()[4..], [ReadComplete, Flush]);
    });
}

#[test]
fn a_write_from_another_thread_precedes_a_later_one_on_the_loop() {
    for (encodes, expected) in [(false, "AB"), (true, "[A][B]")] {
        scenario(|| {
            let handler = Handler::reader(|ctx, _| {
                spawn(move || ok(ctx.write("A"))).join().unwrap();
                ok(ctx.write("B"));
            });
            let front = if encodes { bracketing() } else { recipe() };
            let (_, client) = pair(front.handler("both", handler));
            for _ in 0..3 {
                client.send("go");
                client.expect(expected);
            }
        });
    }
}

#[test]
fn a_write_from_another_thread_precedes_a_later_close_on_the_loop() {
    scenario(|| {
        let handler = Handler::reader(|ctx, _| {
            spawn(move || ok(ctx.write(pattern(MIB)))).join().unwrap();
            ok(netreel_close(ctx));
        });
        let (_, client) = pair(recipe().handler("both", handler));
        client.send("go");
        assert_eq!(client.rest(), Bytes(pattern(MIB)));
    });
}

#[test]
fn a_write_from_another_thread_never_lands_inside_an_encoders_message() {
    scenario(|| {
        let encoder = Handler::empty().encoding(|ctx, data| {
            ok(ctx.write("["));
            if data == b"A" {
                spawn(move || ok(ctx.channel().write("B"))).join().unwrap();
            }
            ok(ctx.write(data));
            ctx.write("]")
        });
        let (channel, client) = pair(recipe().handler("parts", encoder));
        on_loop(channel.event_loop(), move || ok(channel.write("A")));
        client.expect("[A][B]");
    });
}

#[test]
fn writes_that_take_turns_across_threads_and_loops_arrive_in_that_order() {
    scenario(|| {
        let workers = group(2);
        let (channel, client) = Service::new(workers, bracketing(), options! {}).accept();
        let next = Arc::new(Mutex::new(0));
        let write = move || {
            let mut next = next.lock().unwrap();
            ok(channel.write(format!("{next}")));
            *next += 1;
        };
        let threads = [0, 1].map(|index| {
            let write = write.clone();
            spawn(move || {
                for _ in 0..5000 {
                    write();
                    let write = write.clone();
                    ok(execute(loop_of(workers, index), move |_| write()));
                }
            })
        });
        client.expect((0..20_000).map(|number| format!("[{number}]")).collect::<String>());
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn every_write_that_beats_a_close_is_sent() {
    scenario(|| {
        let service = Service::new(group(1), recipe(), options! {});
        for round in 0..50 {
            let ((channel, client), accepted) = (service.accept(), Counter::default());
            let count = accepted.clone();
            let writer = spawn(move || {
                while count.get() < 100_000 && channel.write("x") == NETREEL_OK {
                    count.add(1);
                }
            });
            accepted.wait_for(1);
            let close = move || ok(netreel_channel_close(channel));
            if round % 2 == 0 {
                close()
            } else {
                on_loop(channel.event_loop(), close)
            }
            writer.join().unwrap();
            assert_eq!(client.rest().len(), accepted.get());
        }
    });
}

#[test]
fn writes_chained_from_completions_all_arrive_on_a_shallow_stack() {
    fn chain(channel: netreel_channel, left: u32, depths: mpsc::Sender<usize>) {
        let next = move |status: Status| {
            ok(status);
            depths.send((&raw const status).addr()).unwrap();
            if left > 1 {
                chain(channel, left - 1, depths);
            }
        };
        ok(channel.write_then(&left.to_be_bytes(), next));
    }
    scenario(|| {
        let (wire, (sender, depths)) = (Embedded::new(recipe()), mpsc::channel());
        chain(wire.channel, 100_000, sender);
        assert_eq!(wire.output(), Bytes((1..=100_000).rev().flat_map(u32::to_be_bytes).collect()));
        let depths: Vec<_> = depths.try_iter().collect();
        assert_eq!(depths.len(), 100_000);
        assert!(depths.iter().max().unwrap() - depths.iter().min().unwrap() < 32 * KIB);
    });
}

#[test]
fn completions_wait_for_the_socket_and_keep_their_order() {
    scenario(|| {
        let (wire, done) = (blocked(bracketing(), options! {}), Log::default());
        for (index, data) in ["a", "", "c"].into_iter().enumerate() {
            let done = done.sink();
            ok(wire.channel.write_then(data.as_bytes(), move |status| done((index, status))));
        }
        wire.run();
        assert!(done.all().is_empty());
        wire.set_blocked(false);
        assert_eq!(done.all(), [(0, NETREEL_OK), (1, NETREEL_OK), (2, NETREEL_OK)]);
        assert_eq!(wire.output(), "[a][][c]");
    });
}

#[test]
fn an_empty_write_completes() {
    scenario(|| {
        let (wire, done) = (Embedded::new(recipe()), Log::default());
        ok(wire.channel.write_then(b"", done.sink()));
        assert_eq!(wire.output(), "");
        assert_eq!(done.all(), [NETREEL_OK]);
    });
}

#[test]
fn a_completion_never_runs_inside_the_call_or_callback_that_wrote() {
    scenario(|| {
        let (wire, done) = (Embedded::new(recipe()), Log::default());
        let seen = done.clone();
        let early = inside(wire, move |channel| {
            ok(channel.write_then(&pattern(MIB), seen.sink()));
            ok(netreel_flush(channel.ctx()));
            seen.all()
        });
        assert_eq!((early, done.all()), (vec![], vec![NETREEL_OK]));
    });
}

#[test]
fn bytes_that_the_socket_took_complete_well_though_an_abort_follows() {
    scenario(|| {
        let (wire, done) = (Embedded::new(recipe()), Log::default());
        let (first, second) = (done.sink(), done.sink());
        inside(wire, move |channel| {
            ok(channel.write_then(b"sent", first));
            ok(netreel_flush(channel.ctx()));
            ok(channel.write_then(b"dropped", second));
            ok(netreel_channel_abort(channel));
        });
        assert_eq!(wire.output(), "sent");
        assert_eq!(done.all(), [NETREEL_OK, NETREEL_ERR_ABORTED]);
    });
}

fn refusing() -> netreel_pipeline {
    let encode = |ctx: netreel_context, data: &[u8]| match data {
        b"bad" => NETREEL_ERR_HANDLER,
        _ => ctx.write(data),
    };
    recipe().handler("refuse", Handler::empty().encoding(encode))
}

#[test]
fn an_encoders_failure_goes_to_the_writer_or_its_completion() {
    scenario(|| {
        let (wire, done) = (Embedded::new(refusing()), Log::default());
        inside(wire, |channel| fails(channel.write("bad"), NETREEL_ERR_HANDLER, "encoder"));
        ok(wire.channel.write_then(b"bad", done.sink()));
        ok(wire.channel.write("good"));
        assert_eq!(wire.output(), "good");
        assert_eq!(done.all(), [NETREEL_ERR_HANDLER]);
        wire.assert_open();
    });
}

#[test]
fn a_queued_write_that_fails_ends_the_stream_there_though_a_handler_consumes_the_error() {
    scenario(|| {
        let log = Log::default();
        let note = log.sink();
        let forgiving = Handler::inbound(move |ctx, event| match event {
            Error(status) => note((*status, ctx.write("sorry"))),
            _ => _ = ctx.pass(event),
        });
        let wire = Embedded::new(refusing().handler("forgiving", forgiving));
        ["before", "bad", "after"].into_iter().for_each(|data| ok(wire.channel.write(data)));
        wire.assert_fails(NETREEL_ERR_HANDLER, "encoder");
        assert_eq!(wire.output(), "before");
        assert_eq!(log.all(), [(NETREEL_ERR_HANDLER, NETREEL_ERR_CLOSED)]);
    });
}

#[test]
fn a_packed_write_that_fails_ends_the_stream_there() {
    scenario(|| {
        let wire = Embedded::new(refusing());
        let messages = ["before", "bad", "after"].map(bytes);
        inside(wire, move |channel| ok(reply_now(&pack_writes(channel.ctx(), &messages, true))));
        wire.assert_fails(NETREEL_ERR_HANDLER, "encoder");
        assert_eq!(wire.output(), "before");
    });
}

/// Keeps what is written until a flush, as the header allows.
fn gathering() -> netreel_pipeline {
    let held = Log::<Bytes>::default();
    let hold = held.sink();
    let handler = Handler::inbound(move |ctx, event| {
        if *event == Flush {
            held.take().into_iter().for_each(|data| ok(bracket(ctx, &data)));
        }
        ctx.pass(event);
    });
    let handler = handler.with_operations().encoding(move |_, data| (hold(bytes(data)), 0).1);
    recipe().handler("gather", handler)
}

#[test]
fn an_encoder_that_gathers_is_flushed_without_being_asked() {
    scenario(|| {
        let (wire, done) = (Embedded::new(gathering()), Log::default());
        ok(wire.channel.write("a"));
        assert_eq!(wire.output(), "[a]");
        wire.set_blocked(true);
        ok(wire.channel.write_then(b"b", done.sink()));
        wire.run();
        assert!(done.all().is_empty());
        wire.set_blocked(false);
        assert_eq!(wire.output(), "[b]");
        assert_eq!(done.all(), [NETREEL_OK]);
    });
}

#[test]
fn an_encoder_that_gathers_is_flushed_before_the_output_ends() {
    for end in [Close, ShutdownOutput] {
        scenario(|| {
            let wire = Embedded::new(gathering());
            inside(wire, move |channel| {
                ok(channel.write("last"));
                ok(channel.pass(&end));
            });
            assert_eq!(wire.output(), "[last]");
        });
    }
}

#[test]
fn a_closed_channels_handle_never_reaches_the_next_connection() {
    scenario(|| {
        let service = Service::new(group(1), recipe().echo(), options! {});
        let (old, client) = service.accept();
        drop(client);
        until("the handle to go stale", || netreel_channel_state(old) == NETREEL_CHANNEL_GONE);
        let (new, client) = service.accept();
        assert_ne!(old, new);
        let misuse = move || {
            fails(old.write("stray"), NETREEL_ERR_STALE_HANDLE, "channel");
            fails(netreel_channel_abort(old), NETREEL_ERR_STALE_HANDLE, "channel");
        };
        misuse();
        on_loop(new.event_loop(), misuse);
        client.ping();
    });
}

#[test]
fn a_peer_that_never_stops_sending_holds_up_no_other_channel_or_timer() {
    scenario(|| {
        let (received, stop) = (Counter::default(), Counter::default());
        let count = received.clone();
        let sink = Handler::reader(move |_, data| _ = count.add(data.len()));
        let workers = group(1);
        let flooder = Server::on(workers, recipe().handler("sink", sink), options! {}).client();
        let (channel, client) = Service::new(workers, recipe().echo(), options! {}).accept();
        let stopped = stop.clone();
        let flood = spawn(move || {
            let chunk = vec![0; MIB];
            (0..20_000).take_while(|_| stopped.get() == 0).map(|_| flooder.send(&chunk)).count()
        });
        received.wait_for(MIB);
        for _ in 0..5 {
            client.ping();
            ok(channel.schedule(MILLISECOND, move |_| ok(channel.write("tick"))));
            client.expect("tick");
        }
        assert!(!flood.is_finished());
        stop.add(1);
        received.wait_for(flood.join().unwrap() * MIB);
    });
}
