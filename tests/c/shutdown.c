/* Draining a group. */
#include "support/fixtures.h"

static void shut_down_within(uint64_t timeout_ns) {
    OK(netreel_group_shutdown(group, NETREEL_SHUTDOWN_OPTIONS(.timeout_ns = timeout_ns)));
}

TEST(the_deadline_holds_with_an_idle_client_and_one_that_never_reads) {
    netreel_channel channel;
    open_server(NULL);
    int idle = dial_channel(&channel), deaf = dial_channel(&channel);
    write_pattern(netreel_channel_context(channel), 0, 16 * MIB);
    uint64_t began = now_ns();
    shut_down_within(MS(300));
    expect_end(idle, 0);
    EVENTUALLY(netreel_group_await(group, PATIENCE) == NETREEL_OK);
    CHECK_RANGE(now_ns() - began, MS(300), NETREEL_SECONDS(10));
    CHECK_EQUAL(seen.removed, 2);
    CHECK(!is_listening());
    CHECK_EQUAL(metrics().buffered_bytes, 0);
    close(idle), close(deaf);
    close_all();
}

TEST(an_idle_client_is_not_reset_when_the_loop_is_late_for_the_deadline) {
    netreel_channel channel;
    open_server(NULL);
    int idle = dial_channel(&channel);
    block_loop();
    shut_down_within(MS(1));
    sleep_ms(5);
    unblock_loop();
    expect_end(idle, 0);
    close(idle);
    EVENTUALLY(netreel_group_await(group, PATIENCE) == NETREEL_OK);
    close_all();
}

static void *hurry_soon(void *) {
    sleep_ms(20);
    shut_down_within(1);
    return NULL;
}

TEST(a_wait_for_a_stuck_loop_ends_at_a_deadline_that_was_brought_forward) {
    open_server(NULL);
    block_loop();
    shut_down_within(2 * PATIENCE);
    pthread_t hurrier = start_thread(hurry_soon, NULL);
    FAILS(netreel_group_await(group, PATIENCE), NETREEL_ERR_TIMED_OUT, "user code was still running");
    pthread_join(hurrier, NULL);
    unblock_loop();
    EVENTUALLY(netreel_group_await(group, PATIENCE) == NETREEL_OK);
    close_all();
}

TEST(a_shutdown_sends_what_is_queued_and_waits_for_held_work) {
    netreel_channel channel;
    open_server(NULL);
    int fd = dial_channel(&channel);
    OK(netreel_channel_hold(channel));
    write_pattern(netreel_channel_context(channel), 0, 8 * MIB);
    shut_down_within(2 * PATIENCE);
    shut_down_within(0);
    expect_pattern(fd, 0, 8 * MIB);
    FAILS(netreel_group_await(group, MS(50)), NETREEL_ERR_TIMED_OUT, "still shutting down");
    write_pattern(netreel_channel_context(channel), 0, 10);
    OK(netreel_channel_release(channel));
    expect_pattern(fd, 0, 10);
    expect_end(fd, 0);
    close(fd);
    OK(netreel_group_await(group, PATIENCE));
    CHECK_EQUAL(seen.cause, NETREEL_OK);
    close_all();
}

enum { TASKS, TAIL_TASKS, TIMERS, WRITES, CLOSE_NOTICES, CONNECTS, WATCHES, KINDS };

static struct tally outcomes[KINDS];
static atomic_int accepted[KINDS];
static atomic_bool racing;
static netreel_channel raced_channel;
static netreel_pipeline raced_pipeline;

static void tally_last_watch_call(netreel_watch, uint32_t, const netreel_error *error, void *user) {
    if (error != NULL) tally_completion(error, user);
}

static netreel_status attempt(int kind, int quiet_fd) {
    struct tally *tally = &outcomes[kind];
    switch (kind) {
    case TASKS:
        return netreel_loop_execute(loop, tally_task, tally);
    case TAIL_TASKS:
        return netreel_loop_execute_tail(loop, tally_task, tally);
    case TIMERS:
        return netreel_loop_schedule(loop, MS(1), NETREEL_TIMER_ONCE, 0, tally_task, tally, NULL);
    case WRITES:
        return netreel_write_then(netreel_channel_context(raced_channel), "x", 1, tally_completion, tally);
    case CLOSE_NOTICES:
        return netreel_channel_on_closed(raced_channel, tally_completion, tally);
    case CONNECTS:
        return netreel_connect(
            server_address, raced_pipeline,
            NETREEL_CONNECT_OPTIONS(.group = group, .on_connect = tally_connect, .user = tally), NULL);
    default:
        return netreel_loop_watch(loop, quiet_fd, NETREEL_READABLE, tally_last_watch_call, tally, NULL);
    }
}

static void *race(void *quiet_fd) {
    for (int round = 0; racing && round < 2000; round++) {
        for (int kind = 0; kind < KINDS; kind++) {
            if (kind != CONNECTS || round % 50 == 0) {
                netreel_status status = attempt(kind, *(int *)quiet_fd);
                CHECK(status != NETREEL_ERR_INTERNAL);
                accepted[kind] += status == NETREEL_OK;
            }
        }
        if (round % 16 == 0) usleep(1);
    }
    return NULL;
}

TEST(work_that_races_with_a_shutdown_is_refused_or_completes_once) {
    int quiet[2];
    CHECK(pipe(quiet) == 0);
    raced_pipeline = pipeline_of(&probe);
    for (unsigned round = 0; round < 40; round++) {
        open_group(NETREEL_GROUP_OPTIONS(.threads = 2));
        open_server(NULL);
        int fd = dial_channel(&raced_channel);
        racing = true;
        pthread_t racers[] = {start_thread(race, quiet), start_thread(race, quiet)};
        usleep(round * 50);
        shut_down_within(MS(round % 4) + 1);
        EVENTUALLY(netreel_group_await(group, PATIENCE) == NETREEL_OK);
        racing = false;
        pthread_join(racers[0], NULL), pthread_join(racers[1], NULL);
        for (int kind = 0; kind < KINDS; kind++) {
            if (outcomes[kind].ok + outcomes[kind].failed != accepted[kind]) {
                FAIL("%d calls of kind %d were accepted and %d ended", accepted[kind], kind,
                     outcomes[kind].ok + outcomes[kind].failed);
            }
        }
        CHECK_EQUAL(seen.inactive, seen.active);
        close(fd);
        close_all();
    }
    CHECK(accepted[TASKS] > 0 && accepted[WRITES] > 0 && accepted[CONNECTS] > 0);
    OK(netreel_pipeline_free(raced_pipeline));
    close(quiet[0]), close(quiet[1]);
}

static void wait_for_own_loop(void) {
    FAILS(netreel_group_await(group, NETREEL_UNLIMITED), NETREEL_ERR_WRONG_THREAD, "itself");
    FAILS(netreel_server_await(server, NETREEL_UNLIMITED), NETREEL_ERR_WRONG_THREAD, "");
    CHECK(netreel_loop_run(loop) != NETREEL_OK);
    CHECK(netreel_loop_run_once(loop, 0, NULL) != NETREEL_OK);
}

TEST(a_callback_that_waits_for_its_own_loop_gets_an_error) {
    open_server(NULL);
    run_on(loop, wait_for_own_loop);
    close_all();
}

TEST(a_group_can_be_freed_from_its_own_loop) {
    atomic_int terminated = 0;
    open_group(NETREEL_GROUP_OPTIONS(.threads = 2, .on_terminated = count_release, .user = &terminated));
    open_server(NULL);
    int fd = dial(port);
    round_trip(fd);
    run_on(loop, close_all);
    expect_end(fd, 0);
    close(fd);
    EVENTUALLY(terminated == 1);
    CHECK_EQUAL(seen.removed, 1);
}

static void free_group(void *done) {
    OK(netreel_group_free(group));
    count_release(done);
}

TEST(a_group_can_be_freed_from_its_own_last_callback) {
    for (int started = 0; started <= 1; started++) {
        atomic_int freed = 0;
        open_group(NETREEL_GROUP_OPTIONS(.on_terminated = free_group, .user = &freed));
        if (started) run_on(loop, NULL);
        shut_down_within(2 * PATIENCE);
        EVENTUALLY(freed == 1);
    }
}

static void await_group_slowly(void *done) {
    sleep_ms(50);
    netreel_status status = netreel_group_await(group, 0);
    CHECK(status != NETREEL_ERR_INTERNAL);
    count_release(done);
}

TEST(the_last_callback_can_ask_about_a_group_that_another_thread_awaits) {
    atomic_int asked = 0;
    open_group(NETREEL_GROUP_OPTIONS(.on_terminated = await_group_slowly, .user = &asked));
    run_on(loop, NULL);
    shut_down_within(PATIENCE);
    OK(netreel_group_await(group, PATIENCE));
    CHECK_EQUAL(asked, 1);
    close_all();
}

TEST(user_code_that_overruns_the_deadline_is_reported_and_cleaned_up_after) {
    struct tally waiting = {0};
    atomic_int terminated = 0;
    open_group(NETREEL_GROUP_OPTIONS(.on_terminated = count_release, .user = &terminated));
    block_loop();
    for (int task = 0; task < 1000; task++) OK(netreel_loop_execute(loop, tally_task, &waiting));
    shut_down_within(MS(10));
    FAILS(netreel_group_free(group), NETREEL_ERR_TIMED_OUT, "user code");
    CHECK_EQUAL(terminated, 0);
    unblock_loop();
    EVENTUALLY(terminated == 1);
    CHECK_EQUAL(waiting.ok + waiting.failed, 1000);
    CHECK_EQUAL(waiting.status, NETREEL_ERR_CANCELLED);
}

static void resubmit_until_refused(netreel_status, void *refusals) {
    if (netreel_loop_execute(loop, resubmit_until_refused, refusals) != NETREEL_OK) {
        count_release(refusals);
    }
}

TEST(a_task_that_resubmits_itself_cannot_outlast_the_deadline) {
    atomic_int refusals = 0;
    open_group(NULL);
    resubmit_until_refused(NETREEL_OK, &refusals);
    OK(netreel_group_shutdown(group,
                              NETREEL_SHUTDOWN_OPTIONS(.timeout_ns = MS(100), .quiet_period_ns = MS(50))));
    EVENTUALLY(netreel_group_await(group, PATIENCE) == NETREEL_OK);
    CHECK_EQUAL(refusals, 1);
    close_all();
}

TEST(a_task_starts_the_quiet_period_again) {
    open_group(NULL);
    run_on(loop, NULL);
    OK(netreel_group_shutdown(group, NETREEL_SHUTDOWN_OPTIONS(.quiet_period_ns = MS(800))));
    sleep_ms(30);
    uint64_t last_task = now_ns();
    run_on(loop, NULL);
    OK(netreel_group_await(group, PATIENCE));
    CHECK_RANGE(now_ns() - last_task, MS(800), NETREEL_SECONDS(10));
    CHECK_EQUAL(metrics().rebuilds, 0);
    close_all();
}

TEST(shutting_down_the_boss_leaves_channels_and_shutting_down_the_workers_stops_the_boss) {
    for (int boss_first = 0; boss_first <= 1; boss_first++) {
        netreel_group boss;
        OK(netreel_group_new(NETREEL_GROUP_OPTIONS(.threads = 1), &boss));
        open_server(NETREEL_LISTEN_OPTIONS(.boss = boss));
        int fd = dial(port);
        round_trip(fd);
        CHECK(is_listening());
        OK(netreel_group_shutdown(boss_first ? boss : group, NULL));
        OK(netreel_server_await(server, PATIENCE));
        CHECK(!is_listening());
        boss_first ? round_trip(fd) : expect_end(fd, 0);
        close(fd);
        OK(netreel_group_free(boss));
        close_all();
    }
}
