/* A loop on the caller's thread, and the descriptor that says when to run it. */
#include "support/fixtures.h"

static int32_t descriptor;

static void open_embedded(void) {
    open_group(NETREEL_GROUP_OPTIONS(.embedded = true));
    OK(netreel_loop_descriptor(loop, &descriptor));
}

/* As a host would: a turn only when the descriptor asks for one. */
static bool turn_when_asked(void) {
    bool finished = false;
    CHECK(is_readable(descriptor, 30000));
    OK(netreel_loop_run_once(loop, 0, &finished));
    return finished;
}

static void settle(void) {
    for (int turn = 0; is_readable(descriptor, 0); turn++) {
        CHECK(turn < 10);
        turn_when_asked();
    }
}

static void *submit_later(void *tally) {
    sleep_ms(20);
    OK(netreel_loop_execute(loop, tally_task, tally));
    return NULL;
}

TEST(each_kind_of_work_makes_the_descriptor_readable_across_rebuilds) {
    struct tally tasks = {0}, timers = {0};
    open_embedded();
    open_server(NULL);
    for (int round = 1; round <= 3; round++) {
        settle();
        pthread_t thread = start_thread(submit_later, &tasks);
        while (tasks.ok < round) turn_when_asked();
        pthread_join(thread, NULL);

        OK(netreel_loop_schedule(loop, MS(10), NETREEL_TIMER_ONCE, 0, tally_task, &timers, NULL));
        while (timers.ok < round) turn_when_asked();

        int fd = dial(port);
        send_pattern(fd, 0, 10);
        while (metrics().bytes_written < 10u * (unsigned)round) turn_when_asked();
        expect_pattern(fd, 0, 10);
        close(fd);
        while (seen.removed < round) turn_when_asked();

        OK(netreel_loop_rebuild_selector(loop));
        while (metrics().rebuilds < (unsigned)round) turn_when_asked();
    }
    CHECK_EQUAL(kernel_calls(PTHREAD_CREATE), 0);
    settle();
    OK(netreel_group_shutdown(group, NETREEL_SHUTDOWN_OPTIONS(.quiet_period_ns = MS(20))));
    while (!turn_when_asked()) {
    }
    FAILS(netreel_loop_run_once(loop, 0, NULL), NETREEL_ERR_STALE_HANDLE, "loop");
    close_all();
}

TEST(work_left_over_from_a_turn_keeps_the_descriptor_readable) {
    struct tally tasks = {0};
    open_embedded();
    for (int task = 0; task < 20000; task++) OK(netreel_loop_execute(loop, tally_task, &tasks));
    while (tasks.ok < 20000) turn_when_asked();
    settle();
    close_all();
}

TEST(turns_that_find_nothing_wait_their_timeout_and_cause_no_rebuild) {
    open_embedded();
    for (int turn = 0; turn < 2000; turn++) OK(netreel_loop_run_once(loop, 0, NULL));
    uint64_t began = now_ns();
    OK(netreel_loop_run_once(loop, MS(30), NULL));
    CHECK_RANGE(now_ns() - began, MS(30), PATIENCE);
    CHECK_EQUAL(metrics().rebuilds, 0);
    close_all();
}

static void *run_from_another_thread(void *) {
    FAILS(netreel_loop_run_once(loop, 0, NULL), NETREEL_ERR_WRONG_THREAD, "thread");
    return NULL;
}

static void run_from_inside(netreel_status status, void *tally) {
    FAILS(netreel_loop_run_once(loop, 0, NULL), NETREEL_ERR_WRONG_THREAD, "");
    FAILS(netreel_group_await(group, NETREEL_UNLIMITED), NETREEL_ERR_WRONG_THREAD, "");
    tally_task(status, tally);
}

TEST(only_the_owner_runs_a_turn_and_never_from_inside_one) {
    struct tally ran = {0};
    open_embedded();
    OK(netreel_loop_execute(loop, run_from_inside, &ran));
    turn_when_asked();
    CHECK(ran.ok == 1 && !netreel_loop_is_current(loop));
    pthread_join(start_thread(run_from_another_thread, NULL), NULL);
    close_all();
}

TEST(freeing_an_embedded_group_that_never_ran_gives_each_callback_its_call) {
    struct tally ended = {0};
    open_embedded();
    open_server(NULL);
    OK(netreel_loop_execute(loop, tally_task, &ended));
    OK(netreel_loop_schedule(loop, PATIENCE, NETREEL_TIMER_ONCE, 0, tally_task, &ended, NULL));
    close_all();
    CHECK(ended.ok == 1 && ended.failed == 1);
}

static void *run_one_turn(void *) {
    OK(netreel_loop_run_once(loop, 0, NULL));
    return NULL;
}

static void *run_to_the_end(void *) {
    run_one_turn(NULL);
    OK(netreel_loop_run(loop));
    return NULL;
}

TEST(another_thread_can_shut_down_and_await_an_embedded_loop) {
    open_embedded();
    open_server(NULL);
    pthread_t owner = start_thread(run_to_the_end, NULL);
    int fd = dial(port);
    round_trip(fd);
    close(fd);
    close_all();
    pthread_join(owner, NULL);
    CHECK_EQUAL(seen.removed, 1);
}

TEST(a_loop_with_a_thread_has_no_descriptor_and_takes_no_turns) {
    open_group(NULL);
    FAILS(netreel_loop_descriptor(loop, &descriptor), NETREEL_ERR_INVALID_ARGUMENT, "embedded");
    FAILS(netreel_loop_run_once(loop, 0, NULL), NETREEL_ERR_INVALID_ARGUMENT, "embedded");
    close_all();
    FAILS(netreel_group_new(NETREEL_GROUP_OPTIONS(.embedded = true, .threads = 2), &group),
          NETREEL_ERR_INVALID_ARGUMENT, "embedded");
}

static netreel_embedded new_embedded_channel(void) {
    netreel_pipeline empty;
    netreel_embedded made;
    OK(netreel_pipeline_new(&empty));
    OK(netreel_embedded_new(empty, NULL, NULL, &made));
    OK(netreel_pipeline_free(empty));
    return made;
}

static void count_readiness(netreel_watch, uint32_t, const netreel_error *error, void *count) {
    *(int *)count += error == NULL;
}

TEST(an_embedded_channel_has_no_descriptors_until_its_loop_watches_one) {
    int ends[2], ready = 0;
    CHECK_EQUAL(pipe(ends), 0);
    int before = open_descriptors();
    netreel_embedded embedded = new_embedded_channel();
    netreel_channel channel;
    OK(netreel_embedded_feed(embedded, "x", 1));
    OK(netreel_embedded_advance(embedded, NETREEL_SECONDS(60)));
    CHECK_EQUAL(open_descriptors(), before);

    OK(netreel_embedded_channel(embedded, &channel));
    OK(netreel_channel_loop(channel, &loop));
    OK(netreel_loop_watch(loop, ends[0], NETREEL_READABLE, count_readiness, &ready, NULL));
    OK(netreel_embedded_advance(embedded, 0));
    CHECK_EQUAL(write(ends[1], "x", 1), 1);
    OK(netreel_loop_run_once(loop, PATIENCE, NULL));
    CHECK_EQUAL(ready, 1);
    CHECK_EQUAL(read(ends[0], &(char){0}, 1), 1);
    OK(netreel_embedded_free(embedded));
    close(ends[0]), close(ends[1]);
}
