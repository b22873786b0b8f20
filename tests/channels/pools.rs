//! Worker pools: handlers that block, and plain jobs.

use std::ffi::c_void;
use std::sync::Mutex;

use crate::fixtures::*;
use crate::support::{Event::*, *};

type Work = Mutex<Option<Box<dyn FnOnce() + Send>>>;

/// A job's work and its `on_done` share one pointer.
struct Job(&'static Ledger, Work, usize);

fn submit(
    pool: netreel_pool,
    on: netreel_loop,
    work: impl FnOnce() + Send + 'static,
    done: impl FnOnce(Status) + Send + 'static,
) -> Status {
    extern "C" fn run(job: *mut c_void) {
        let Job(ledger, work, _) = kept(job);
        ledger.enter(|| work.lock().unwrap().take().expect("a job ran twice")());
    }
    extern "C" fn finish(status: Status, job: *mut c_void) {
        on_status(status, std::ptr::with_exposed_provenance_mut(kept::<Job>(job).2));
    }
    once("a job's on_done", done, |user| {
        let ledger = Ledger::current();
        let job = Job(ledger, Mutex::new(Some(Box::new(work))), user.expose_provenance());
        netreel_pool_submit(pool, Some(run), on, Some(finish), ledger.keep(job))
    })
}

/// Blocks whoever passes until it is opened.
#[derive(Clone, Default)]
struct Gate {
    arrived: Counter,
    opened: Counter,
}

impl Gate {
    fn pass(&self) {
        self.arrived.add(1);
        self.opened.wait_for(1);
    }

    fn job(&self) -> impl FnOnce() + use<> {
        let gate = self.clone();
        move || gate.pass()
    }

    /// Echoes, but blocks at input that starts with "!".
    fn echo(&self) -> Handler {
        let gate = self.clone();
        Handler::reader(move |ctx, data| {
            assert_eq!(netreel_loop_current().id, 0);
            if data.starts_with(b"!") {
                gate.pass();
            }
            ctx.write(data);
        })
    }
}

#[test]
fn blocked_channels_hold_up_no_other() {
    scenario(|| {
        let gate = Gate::default();
        let server = Server::new(recipe().pooled("echo", gate.echo(), pool(4)));
        let stuck = [(); 3].map(|()| server.client());
        stuck.iter().for_each(|client| client.send("!"));
        gate.arrived.wait_for(3);
        (0..10).for_each(|_| server.client().ping());
        gate.opened.add(1);
        stuck.iter().for_each(|client| client.expect("!"));
    });
}

#[test]
fn a_channel_pauses_behind_a_blocked_handler_and_loses_nothing() {
    scenario(|| {
        let (gate, workers) = (Gate::default(), group(1));
        let server = Server::on(
            workers,
            recipe().fixed(1024).pooled("echo", gate.echo(), pool(4)),
            narrow(),
        );
        let (client, data) = (server.client(), [&[b'!'; 1024], &pattern(8 * MIB)[..]].concat());
        let (sender, copy) = (client.share(), data.clone());
        let sending = spawn(move || sender.send(copy));
        gate.arrived.wait_for(1);
        assert!(settled(|| metrics(workers).bytes_read) <= MIB as u64);
        assert_eq!(gate.arrived.get(), 1);
        gate.opened.add(1);
        client.expect(data);
        sending.join().unwrap();
    });
}

#[test]
fn an_abort_resets_the_peer_at_once_and_the_last_call_waits_for_the_handler() {
    scenario(|| {
        let gate = Gate::default();
        let (channel, client) = pair(recipe().pooled("echo", gate.echo(), pool(2)));
        let cause = channel.closed();
        client.send("!");
        gate.arrived.wait_for(1);
        ok(netreel_channel_abort(channel));
        client.expect_reset();
        assert!(settled(|| cause.all()).is_empty());
        gate.opened.add(1);
        assert_eq!(cause.nth(0), NETREEL_ERR_ABORTED);
    });
}

#[test]
fn a_handler_still_running_at_the_deadline_is_a_timeout_and_is_freed_when_it_returns() {
    scenario(|| {
        let (gate, workers) = (Gate::default(), group(1));
        let client =
            Server::on(workers, recipe().pooled("echo", gate.echo(), pool(1)), options! {})
                .client();
        client.send("!");
        gate.arrived.wait_for(1);
        start_shutdown(workers, 20 * MILLISECOND);
        assert_eq!(netreel_group_await(workers, NETREEL_UNLIMITED), NETREEL_ERR_TIMED_OUT);
        gate.opened.add(1);
        until("the group to end", || netreel_group_await(workers, SECOND) == NETREEL_OK);
    });
}

#[test]
fn frames_pass_in_order_through_two_pooled_handlers_to_an_inline_one() {
    scenario(|| {
        let (pool, forward) = (pool(4), || Handler::observer(|_, _| ()));
        let recipe =
            recipe().fixed(10).pooled("one", forward(), pool).pooled("two", Handler::empty(), pool);
        let client = Server::new(recipe.echo()).client();
        let sender = client.share();
        let sending = spawn(move || {
            sender.send(pattern(300_000));
            sender.end_output();
        });
        assert_eq!(client.rest(), Bytes(pattern(300_000)));
        sending.join().unwrap();
    });
}

#[test]
fn a_pooled_handler_hears_of_eof_and_the_close_though_an_earlier_one_is_pooled_too() {
    scenario(|| {
        let (pool, log) = (pool(2), Log::default());
        let recipe = recipe().pooled("one", Handler::empty(), pool).pooled(
            "two",
            Handler::recorder(&log),
            pool,
        );
        let client = Server::new(recipe).client();
        client.send("a");
        client.end_output();
        log.wait_for(&Removed);
        assert_eq!(notable(&log), [read("a"), InputShutdown, Inactive(NETREEL_OK)]);
        assert_eq!(log.count(&Unregistered), 1);
    });
}

#[test]
fn a_pooled_handler_outlives_its_pools_handle() {
    scenario(|| {
        let pool = out!(netreel_pool_new(std::ptr::null())).unwrap();
        let server = Server::new(recipe().pooled("echo", Handler::echo(), pool));
        ok(netreel_pool_free(pool));
        server.client().ping();
        fails(submit(pool, loop_of(group(1), 0), || (), |_| ()), NETREEL_ERR_STALE_HANDLE, "pool");
    });
}

#[test]
fn a_pooled_handler_cannot_decode_or_encode() {
    scenario(|| {
        let (pool, recipe) = (pool(1), recipe());
        for handler in [
            Handler::empty().decoding(|_, _, _| 0),
            Handler::empty().encoding(bracket),
            Handler::empty().with_operations(),
        ] {
            let add = |table: &_, user| {
                c!(netreel_pipeline_add_pooled(recipe, c"x".as_ptr(), table, user, pool))
            };
            fails(handler.register(add), NETREEL_ERR_INVALID_ARGUMENT, "pooled");
        }
    });
}

#[test]
fn a_job_runs_off_the_loop_and_reports_on_it() {
    scenario(|| {
        let (on, places) = (loop_of(group(2), 1), Log::default());
        let (work, done) = (places.sink(), places.sink());
        ok(submit(
            pool(1),
            on,
            move || work(netreel_loop_current()),
            move |_| done(netreel_loop_current()),
        ));
        assert_eq!([places.nth(0), places.nth(1)], [netreel_loop::default(), on]);
    });
}

#[test]
fn a_pool_grows_to_its_limit_and_then_queues_up_to_its_bound() {
    scenario(|| {
        let (on, gate, done) = (loop_of(group(1), 0), Gate::default(), Log::default());
        let options = sized!(netreel_pool_options { threads: 3, max_pending_jobs: 5 });
        let pool = out!(netreel_pool_new(&options)).unwrap();
        (0..3).for_each(|_| ok(submit(pool, on, gate.job(), done.sink())));
        gate.arrived.wait_for(3);
        (0..5).for_each(|_| ok(submit(pool, on, gate.job(), done.sink())));
        fails(submit(pool, on, gate.job(), done.sink()), NETREEL_ERR_QUEUE_FULL, "5");
        assert_eq!(settled(|| gate.arrived.get()), 3);
        gate.opened.add(1);
        ok(netreel_pool_free(pool));
        assert_eq!(gate.arrived.get(), 8);
        assert_eq!(done.nth(7), NETREEL_OK);
    });
}

#[test]
fn a_group_does_not_finish_shutting_down_before_a_jobs_report() {
    scenario(|| {
        let (workers, gate, done) = (group(1), Gate::default(), Log::default());
        ok(submit(pool(1), loop_of(workers, 0), gate.job(), done.sink()));
        start_shutdown(workers, PATIENCE_NS);
        assert_eq!(netreel_group_await(workers, 50 * MILLISECOND), NETREEL_ERR_TIMED_OUT);
        gate.opened.add(1);
        ok(netreel_group_await(workers, PATIENCE_NS));
        assert_eq!(done.all(), [NETREEL_OK]);
    });
}

#[test]
fn a_job_may_free_its_own_pool() {
    scenario(|| {
        let (pool, done) = (out!(netreel_pool_new(std::ptr::null())).unwrap(), Log::default());
        ok(submit(pool, loop_of(group(1), 0), move || ok(netreel_pool_free(pool)), done.sink()));
        assert_eq!(done.nth(0), NETREEL_OK);
    });
}

/// Returns what `action` returned in a pooled handler on `workers`.
fn in_pooled_handler<const N: usize>(
    workers: netreel_group,
    action: impl Fn(netreel_server) -> [Status; N] + Send + Sync + 'static,
) -> [Status; N] {
    let (own, outcomes) = (Log::default(), Log::default());
    let (known, note) = (own.clone(), outcomes.sink());
    let handler = Handler::reader(move |ctx, data| {
        note(action(netreel_server { id: known.all()[0] }));
        ctx.write(data);
    });
    let server = Server::on(workers, recipe().pooled("waiter", handler, pool(1)), narrow());
    own.sink()(server.handle.id);
    let client = server.client();
    client.send("?");
    client.expect("?");
    outcomes.all().remove(0)
}

#[test]
fn a_pooled_handler_cannot_wait_for_its_own_group_but_can_for_another() {
    scenario(|| {
        let (own, other) = (group(2), group(1));
        let statuses = in_pooled_handler(own, move |_| {
            [own, other].map(|group| {
                ok(c!(netreel_group_shutdown(group, std::ptr::null())));
                netreel_group_await(group, SECOND)
            })
        });
        assert_eq!(statuses, [NETREEL_ERR_WRONG_THREAD, NETREEL_OK]);
    });
}

#[test]
fn a_pooled_handler_frees_its_own_group_without_waiting_and_its_reply_arrives() {
    scenario(|| {
        let own = out!(netreel_group_new(&sized!(netreel_group_options { threads: 1 }))).unwrap();
        assert_eq!(in_pooled_handler(own, move |_| [netreel_group_free(own)]), [NETREEL_OK]);
    });
}

#[test]
fn a_job_cannot_wait_for_the_group_that_it_reports_to_but_its_thread_can_afterwards() {
    scenario(|| {
        let (first, second, pool, statuses) = (group(1), group(1), pool(1), Log::default());
        for reported_to in [first, second] {
            let (on, note) = (out!(netreel_group_next(reported_to)).unwrap(), statuses.sink());
            ok(submit(pool, on, move || note(netreel_group_await(first, 0)), ok));
        }
        shut_down(second, 5 * SECOND);
        assert_eq!(statuses.all(), [NETREEL_ERR_WRONG_THREAD, NETREEL_ERR_TIMED_OUT]);
    });
}

#[test]
fn a_pooled_handler_cannot_wait_for_its_own_servers_drain_but_can_for_anothers() {
    scenario(|| {
        let workers = group(1);
        let other = Server::on(workers, recipe(), narrow()).handle;
        let statuses = in_pooled_handler(workers, move |own| {
            ok(netreel_server_close(own));
            ok(netreel_server_await(own, 5 * SECOND));
            [own, other].map(|server| {
                ok(netreel_server_drain(server, 0, None, std::ptr::null_mut()));
                netreel_server_await(server, 5 * SECOND)
            })
        });
        assert_eq!(statuses, [NETREEL_ERR_WRONG_THREAD, NETREEL_OK]);
    });
}
