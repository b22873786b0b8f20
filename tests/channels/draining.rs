//! What a group's shutdown and a server's drain mean for clients.

use crate::fixtures::*;
use crate::support::{Event::*, *};

/// Runs `test` once with each way to drain. The closure that it gets starts one, with a timeout.
fn both_ways(recipe: impl Fn() -> netreel_pipeline, test: impl Fn(&Service, &dyn Fn(u64))) {
    for whole_group in [true, false] {
        scenario(|| {
            let workers = group(2);
            let service = Service::new(workers, recipe(), narrow());
            test(&service, &|timeout| match whole_group {
                true => start_shutdown(workers, timeout),
                false => ok(drain(&service, timeout, |_| ())),
            });
            ok(netreel_server_await(service.handle, PATIENCE_NS));
            if whole_group {
                ok(netreel_group_await(workers, PATIENCE_NS));
            }
            assert_eq!(service.connections(), 0);
        });
    }
}

fn drain(server: &Server, timeout: u64, then: impl FnOnce(Status) + Send + 'static) -> Status {
    once("on_drained", then, |user| {
        netreel_server_drain(server.handle, timeout, Some(on_release), user)
    })
}

const NO_HURRY: u64 = 3600 * SECOND;

#[test]
fn an_idle_client_is_closed_without_waiting_for_the_deadline() {
    both_ways(
        || recipe().echo(),
        |service, start| {
            let (channel, client) = service.accept();
            client.ping();
            let cause = channel.closed();
            start(NO_HURRY);
            start(NO_HURRY);
            assert_eq!(client.rest(), "");
            drop(client);
            assert_eq!(cause.nth(0), NETREEL_OK);
        },
    );
}

#[test]
fn the_deadline_holds_against_silent_deaf_and_held_clients() {
    both_ways(recipe, |service, start| {
        let [_silent, deaf, held, paused] = [(); 4].map(|()| service.accept());
        ok(deaf.0.write(pattern(4 * MIB)));
        ok(netreel_channel_hold(held.0));
        ok(netreel_channel_pause(paused.0));
        let causes = [deaf.0, held.0].map(Calls::closed);
        start(100 * MILLISECOND);
        assert_eq!(causes.map(|cause| cause.nth(0)), [NETREEL_ERR_TIMED_OUT; 2]);
        until("the others", || service.connections() == 0);
        deaf.1.expect_reset();
    });
}

#[test]
fn a_later_call_brings_the_deadline_forward_and_never_back() {
    for timeouts in [[NO_HURRY, 100 * MILLISECOND], [100 * MILLISECOND, NO_HURRY]] {
        both_ways(recipe, |service, start| {
            let [silent, held] = [(); 2].map(|()| service.accept());
            ok(netreel_channel_hold(held.0));
            let cause = held.0.closed();
            timeouts.into_iter().for_each(start);
            assert_eq!(silent.1.rest(), "");
            assert_eq!(cause.nth(0), NETREEL_ERR_TIMED_OUT);
            until("the other", || service.connections() == 0);
        });
    }
}

#[test]
fn a_later_shutdown_ends_the_quiet_period_unless_it_names_no_timeout() {
    scenario(|| {
        let workers = group(1);
        let service = Service::new(workers, recipe(), narrow());
        let patient =
            sized!(netreel_shutdown_options { timeout_ns: NO_HURRY, quiet_period_ns: NO_HURRY });
        ok(c!(netreel_group_shutdown(workers, &patient)));
        ok(netreel_server_await(service.handle, PATIENCE_NS));
        start_shutdown(workers, 0);
        let waited = netreel_group_await(workers, 50 * MILLISECOND);
        fails(waited, NETREEL_ERR_TIMED_OUT, "still shutting down");
        start_shutdown(workers, NO_HURRY);
        ok(netreel_group_await(workers, PATIENCE_NS));
    });
}

#[test]
fn work_in_flight_and_queued_output_finish_first() {
    let announce =
        || recipe().echo().handler("tell", at(Shutdown, |ctx| ok(ctx.write("draining"))));
    both_ways(announce, |service, start| {
        let (channel, client) = service.accept();
        ok(netreel_channel_hold(channel));
        client.ping();
        start(NO_HURRY);
        client.expect("draining");
        client.ping();
        ok(channel.write(pattern(4 * MIB)));
        ok(netreel_channel_release(channel));
        assert_eq!(client.rest(), Bytes(pattern(4 * MIB)));
    });
}

#[test]
fn a_handler_that_consumes_the_shutdown_event_owns_the_close() {
    let owning = || {
        recipe().handler(
            "owner",
            Handler::inbound(|ctx, event| match event {
                Shutdown => ok(ctx.write("finish up")),
                Read(_) => ok(ctx.write("noted")),
                _ => _ = ctx.pass(event),
            }),
        )
    };
    both_ways(owning, |service, start| {
        let (_, client) = service.accept();
        client.send("first");
        client.expect("noted");
        start(NO_HURRY);
        client.expect("finish up");
        client.send("last");
        client.end_output();
        assert_eq!(client.rest(), "noted");
    });
}

#[test]
fn a_request_that_is_already_in_the_socket_or_the_backlog_is_answered() {
    both_ways(
        || recipe().lines().echo(),
        |service, start| {
            let clients = [(); 20].map(|()| {
                let client = service.client();
                client.send("request\n");
                client
            });
            start(NO_HURRY);
            clients.into_iter().for_each(|client| assert_eq!(client.rest(), "request"));
        },
    );
}

#[test]
fn a_pooled_request_in_progress_and_those_behind_it_are_answered() {
    let (entered, may_go_on) = (Counter::default(), Counter::default());
    let slow = || {
        let (entered, may_go_on) = (entered.clone(), may_go_on.clone());
        let handler = Handler::reader(move |ctx, frame| {
            if frame == b"a" {
                may_go_on.wait_for(entered.add(1));
            }
            ok(bracket(ctx, frame));
        });
        recipe().lines().pooled("slow", handler, pool(2))
    };
    both_ways(slow, |service, start| {
        let client = service.client();
        client.send("a\nb\n");
        entered.wait_for(may_go_on.get() + 1);
        start(NO_HURRY);
        assert_eq!(settled(|| service.connections()), 1);
        may_go_on.add(1);
        assert_eq!(client.rest(), "[a][b]");
    });
}

#[test]
fn draining_one_server_leaves_another_on_the_same_loop_alone() {
    scenario(|| {
        let (workers, drained) = (group(1), Log::default());
        let [first, second] = [(); 2].map(|()| Server::on(workers, recipe().echo(), options! {}));
        let [leaving, staying] = [first.client(), second.client()];
        leaving.ping();
        ok(drain(&first, NO_HURRY, drained.sink()));
        assert_eq!(leaving.rest(), "");
        drop(leaving);
        drained.nth(0);
        ok(drain(&first, NO_HURRY, drained.sink()));
        drained.nth(1);
        staying.ping();
        second.client().ping();
    });
}

#[test]
fn shutting_down_either_of_a_servers_groups_closes_its_listener() {
    for stops_boss in [true, false] {
        scenario(|| {
            let (boss, workers) = (group(1), group(1));
            let options = sized!(netreel_listen_options { boss, workers });
            let server = Server::listen("127.0.0.1:0", recipe().echo(), options).unwrap();
            server.client().ping();
            shut_down(if stops_boss { boss } else { workers }, NO_HURRY);
            ok(netreel_server_await(server.handle, PATIENCE_NS));
        });
    }
}

/// The harness checks that what was accepted completed once, and that what was refused did not.
#[test]
fn writes_tasks_connects_and_accepts_that_race_with_shutdown_are_refused_or_complete_once() {
    for round in 0..30 {
        scenario(|| {
            let (boss, workers, channels, progress) =
                (group(1), group(2), Log::default(), Counter::default());
            let handlers = recipe().handler("greeter", Handler::greeter(&channels));
            let address = format!("unix:@netreel-race-{}", std::process::id());
            let server = Server::listen(
                &address,
                handlers,
                sized!(netreel_listen_options { boss, workers }),
            )
            .unwrap();
            let client = server.client();
            let (channel, event_loop, sent) =
                (channels.nth(0), loop_of(workers, 1), Counter::default());
            let race = |attempt: Box<dyn Fn() -> bool + Send>, most| {
                let progress = progress.clone();
                spawn(move || (0..most).take_while(|_| attempt()).for_each(|_| _ = progress.add(1)))
            };
            let (count, target) = (sent.clone(), address.clone());
            let write = move || {
                let count = count.clone();
                channel.write_then(b"x", move |status| _ = count.add(usize::from(status == 0))) == 0
            };
            let dial = move || {
                connect(&target, handlers, sized!(netreel_connect_options { group: workers }))
                    .is_ok()
            };
            let racers = [
                race(Box::new(write), 2000),
                race(Box::new(move || execute(event_loop, |_| ()) == 0), 2000),
                race(Box::new(move || channel.schedule(1000, |_| ()) == 0), 2000),
                race(Box::new(move || Peer::try_connect(&address, |_| ()).is_ok()), 40),
                race(Box::new(dial), 40),
            ];
            client.send("request");
            progress.wait_for(round * 50);
            start_shutdown(workers, 5 * SECOND);
            let received = client.rest().len();
            drop(client);
            racers.into_iter().for_each(|racer| racer.join().unwrap());
            ok(netreel_group_await(workers, PATIENCE_NS));
            assert_eq!(received, sent.get());
        });
    }
}
