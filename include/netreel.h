/*
 * netreel: event loops and handler pipelines for TCP, UDP and Unix sockets.
 * Generated from src/ffi by `make header`; edit it there.
 *
 * Handles   are values. A stale or wrong one gets an error and never reaches another object.
 * Errors    are statuses; netreel_last_error() has the message. Outputs are written only on
 *           success, and a call that fails never calls back.
 * Callbacks that were accepted have exactly one last call, at shutdown too. Any function may be
 *           called from any callback, except to wait for or run the loop that the callback is on.
 * Options   start with their size. Zero means a field's default and NULL means all defaults.
 * Threads   A call on a channel from outside its loop is queued, in order. If it fails when its
 *           turn comes, the failure goes to its completion, or else is the channel's error event.
 *           A write's error event also ends a stream, so that it has no hole.
 * Fork      A child gets NETREEL_ERR_FORKED for inherited handles, and may make groups of its own.
 */

#ifndef NETREEL_H
#define NETREEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NETREEL_MICROSECONDS(count) ((uint64_t)((count) * UINT64_C(1000)))
#define NETREEL_MILLISECONDS(count) ((uint64_t)((count) * UINT64_C(1000000)))
#define NETREEL_SECONDS(count) ((uint64_t)((count) * UINT64_C(1000000000)))

/* In C, these make a struct in place and fill in its size: NETREEL_GROUP_OPTIONS(.threads = 1). */
#ifndef __cplusplus
#define NETREEL_NO_CHANNEL ((netreel_channel){0})
#define NETREEL_SIZED(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#define NETREEL_CHANNEL_OPTIONS(...) NETREEL_SIZED(netreel_channel_options, __VA_ARGS__)
#define NETREEL_CONNECT_OPTIONS(...) NETREEL_SIZED(netreel_connect_options, __VA_ARGS__)
#define NETREEL_GROUP_OPTIONS(...) NETREEL_SIZED(netreel_group_options, __VA_ARGS__)
#define NETREEL_HANDLER(...) NETREEL_SIZED(netreel_handler, __VA_ARGS__)
#define NETREEL_IDLE_OPTIONS(...) NETREEL_SIZED(netreel_idle_options, __VA_ARGS__)
#define NETREEL_LENGTH_OPTIONS(...) NETREEL_SIZED(netreel_length_options, __VA_ARGS__)
#define NETREEL_LINE_OPTIONS(...) NETREEL_SIZED(netreel_line_options, __VA_ARGS__)
#define NETREEL_LISTEN_OPTIONS(...) NETREEL_SIZED(netreel_listen_options, __VA_ARGS__)
#define NETREEL_POOL_OPTIONS(...) NETREEL_SIZED(netreel_pool_options, __VA_ARGS__)
#define NETREEL_PREPENDER_OPTIONS(...) NETREEL_SIZED(netreel_prepender_options, __VA_ARGS__)
#define NETREEL_PROXY_PROTOCOL_OPTIONS(...) NETREEL_SIZED(netreel_proxy_protocol_options, __VA_ARGS__)
#define NETREEL_SHUTDOWN_OPTIONS(...) NETREEL_SIZED(netreel_shutdown_options, __VA_ARGS__)
#define NETREEL_TLS_OPTIONS(...) NETREEL_SIZED(netreel_tls_options, __VA_ARGS__)
#define NETREEL_UDP_OPTIONS(...) NETREEL_SIZED(netreel_udp_options, __VA_ARGS__)
#endif

/**
 * Enough for any address as text, with its NUL.
 */
#define NETREEL_ADDRESS_CAPACITY 336

/**
 * Closing or closed. The handle stays good until the channel's last callback.
 */
#define NETREEL_CHANNEL_CLOSING 3

/**
 * Connected, though one direction may have been shut down.
 */
#define NETREEL_CHANNEL_CONNECTED 2

/**
 * Not connected yet. Calls wait for the connection.
 */
#define NETREEL_CHANNEL_CONNECTING 1

/**
 * The handle is stale, or is not a channel's.
 */
#define NETREEL_CHANNEL_GONE 0

/**
 * The loop with the fewest channels.
 */
#define NETREEL_CHOOSER_LEAST_CONNECTIONS 1

/**
 * Each loop in turn.
 */
#define NETREEL_CHOOSER_ROUND_ROBIN 0

/**
 * A user event: neither has happened for `all_ns`.
 */
#define NETREEL_EVENT_ALL_IDLE -3

/**
 * A user event: no input has reached the idle handler for `reader_ns`.
 */
#define NETREEL_EVENT_READER_IDLE -1

/**
 * A user event: TLS that was put into an active channel has finished a verified handshake.
 */
#define NETREEL_EVENT_TLS_HANDSHAKE -4

/**
 * A user event: the peer has taken no output for `writer_ns`.
 */
#define NETREEL_EVENT_WRITER_IDLE -2

/**
 * Detail for finding faults.
 */
#define NETREEL_LOG_DEBUG 4

/**
 * Something has stopped working.
 */
#define NETREEL_LOG_ERROR 1

/**
 * Ordinary events.
 */
#define NETREEL_LOG_INFO 3

/**
 * A limit was hit, an error was not handled, a callback blocked, or a selector was rebuilt.
 */
#define NETREEL_LOG_WARN 2

/**
 * For a switch whose default may be on or off: off. Zero, and so `false`, means the default.
 */
#define NETREEL_OFF 2

/**
 * For a switch whose default may be on or off: on. `true` does the same.
 */
#define NETREEL_ON 1

/**
 * On the tail's side of the named handler.
 */
#define NETREEL_PLACE_AFTER 4

/**
 * On the head's side of the named handler.
 */
#define NETREEL_PLACE_BEFORE 3

/**
 * At the head, nearest the socket.
 */
#define NETREEL_PLACE_FIRST 1

/**
 * In place of the named handler, which is removed.
 */
#define NETREEL_PLACE_INSTEAD_OF 5

/**
 * At the tail.
 */
#define NETREEL_PLACE_LAST 2

/**
 * A read would not block. A hang-up or an error counts.
 */
#define NETREEL_READABLE 1

/**
 * The channel is connected.
 */
#define NETREEL_RECORD_ACTIVE 3

/**
 * The first record. The payload is the batch handler's `user` pointer, in 8 bytes.
 */
#define NETREEL_RECORD_ADDED 1

/**
 * The value is the status. The payload is the OS error, in 4 bytes, and then the message.
 */
#define NETREEL_RECORD_ERROR 8

/**
 * Frames. The value is how many bytes may be written before the host must stop, or -1 for no
 * limit. The end of the record stands for read-complete.
 */
#define NETREEL_RECORD_FRAMES 0

/**
 * The cause of the close, laid out as an error. The value is 0 after an orderly close.
 */
#define NETREEL_RECORD_INACTIVE 9

/**
 * The peer will send no more.
 */
#define NETREEL_RECORD_INPUT_SHUTDOWN 5

/**
 * The channel has joined its loop.
 */
#define NETREEL_RECORD_REGISTERED 2

/**
 * The last record.
 */
#define NETREEL_RECORD_REMOVED 11

/**
 * The group or server is draining.
 */
#define NETREEL_RECORD_SHUTDOWN 6

/**
 * As `NETREEL_RECORD_FRAMES`, for a `netreel_batch_in_place_callback`. The payload is a 32-bit
 * offset into `input` and a 32-bit length for each frame, in rising order.
 */
#define NETREEL_RECORD_SPANS 12

/**
 * The channel has left its loop.
 */
#define NETREEL_RECORD_UNREGISTERED 10

/**
 * The value is the event's code and the payload its data.
 */
#define NETREEL_RECORD_USER_EVENT 7

/**
 * The value is 1 if the channel is now writable, else 0.
 */
#define NETREEL_RECORD_WRITABILITY 4

/**
 * The size of the buffer for replies that a batch callback is lent.
 */
#define NETREEL_REPLY_CAPACITY 524288

/**
 * Keep the context's run open after the callback returns, until a `NETREEL_REPLY_TAKE`. The
 * channel's later frames never come as spans.
 */
#define NETREEL_REPLY_DEFER 4

/**
 * Put what other threads have written to the channel ahead of the replies that follow.
 */
#define NETREEL_REPLY_SYNC 5

/**
 * End the context's run, of which `length` frames were taken. The rest are offered again.
 */
#define NETREEL_REPLY_TAKE 3

/**
 * Write the `length` bytes that follow, as one message.
 */
#define NETREEL_REPLY_WRITE 1

/**
 * Write several messages. The `length` bytes that follow are five to skip, then for each message
 * `'s'`, a 32-bit length and its bytes: a list as Python's `marshal` version 2 dumps it.
 */
#define NETREEL_REPLY_WRITE_LIST 2

/**
 * Write `length` bytes of the batch as one message, from the 32-bit offset that follows. It counts
 * through `events` and then `input`, of this thread's innermost `netreel_batch_in_place_callback`.
 */
#define NETREEL_REPLY_WRITE_SPAN 6

/**
 * Each deadline is one period after the last callback returned.
 */
#define NETREEL_TIMER_FIXED_DELAY 2

/**
 * Each deadline is one period after the last deadline, so the timer does not drift.
 */
#define NETREEL_TIMER_FIXED_RATE 1

/**
 * The timer fires once. Its period is ignored.
 */
#define NETREEL_TIMER_ONCE 0

/**
 * For `min_version` and `max_version`: TLS 1.2.
 */
#define NETREEL_TLS_1_2 771

/**
 * For `min_version` and `max_version`: TLS 1.3.
 */
#define NETREEL_TLS_1_3 772

/**
 * For `verify`: a server asks for no certificate. A client accepts any, so anybody on the path
 * can read and change the traffic.
 */
#define NETREEL_TLS_VERIFY_NONE 2

/**
 * For a server's `verify`: a client may present no certificate, but not an untrusted one.
 */
#define NETREEL_TLS_VERIFY_OPTIONAL 3

/**
 * For `verify`: the peer must present a certificate that is trusted.
 */
#define NETREEL_TLS_VERIFY_REQUIRED 1

/**
 * For a limit or a timeout: none.
 */
#define NETREEL_UNLIMITED UINT64_MAX

/**
 * Changes when the ABI does. It is in the soname.
 */
#define NETREEL_VERSION_MAJOR 0

/**
 * Changes when something is added.
 */
#define NETREEL_VERSION_MINOR 1

/**
 * Changes with fixes alone.
 */
#define NETREEL_VERSION_PATCH 0

/**
 * A write would not block. A hang-up or an error counts.
 */
#define NETREEL_WRITABLE 2

/**
 * `NETREEL_OK` or one of the `NETREEL_ERR_*` numbers.
 */
typedef int32_t netreel_status;

/**
 * A recipe: the handlers that each new channel starts with.
 */
typedef struct netreel_pipeline {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_pipeline;

/**
 * Gets a turn's events for all channels whose batch handlers have this function, on their loop.
 * It packs up to `NETREEL_REPLY_CAPACITY` bytes of replies and returns their length. For a given
 * loop `replies` never moves, and `events` moves only around a batch of over 1 MiB. Both are
 * borrowed for the call. Numbers are little-endian and unaligned.
 *
 * `events` is `'('`, a 32-bit count, and that many records. A record is `'('`, a 32-bit 4, `'I'`,
 * the context's 64-bit id, `'i'`, a 32-bit `NETREEL_RECORD_*`, `'i'`, a 32-bit value, and a
 * payload. A payload is `'s'`, a 32-bit length and its bytes; for frames it is `'('`, a 32-bit
 * count, and that many of those. Python's `marshal.loads` reads all of it.
 *
 * A context's records are adjacent and make one run, with its frames last. The host consumes an
 * event unless it calls the matching `netreel_fire_*`. All frames count as taken when the
 * callback returns, unless a reply takes fewer or defers. A host stops at the next frame, and
 * says so, once it has paused, closed or changed the pipeline, or written more than it may.
 *
 * A reply is a context's 64-bit id, a 32-bit `NETREEL_REPLY_*`, a 32-bit length, and for writes
 * that many bytes.
 */
typedef size_t (*netreel_batch_callback)(const uint8_t *events, size_t len, uint8_t *replies);

/**
 * The last callback for a `user` pointer, where it can be freed.
 */
typedef void (*netreel_release)(void *user);

/**
 * As `netreel_batch_callback`, but frames that come straight from a read are not copied into
 * `events`. Their record is a `NETREEL_RECORD_SPANS`, and they lie in `input`, which is borrowed
 * for the call. The bytes between spans mean nothing.
 */
typedef size_t (*netreel_batch_in_place_callback)(const uint8_t *events,
                                                  size_t len,
                                                  const uint8_t *input,
                                                  size_t input_len,
                                                  uint8_t *replies);

/**
 * One handler's place on one channel. It can be kept and used from any thread, and goes
 * stale after the handler's `on_removed`.
 */
typedef struct netreel_context {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_context;

/**
 * A connection. It can be kept, compared by `id` and used from any thread. It goes stale
 * after its handlers' last callbacks, and never names another connection.
 */
typedef struct netreel_channel {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_channel;

/**
 * What went wrong.
 */
typedef struct netreel_error {
  /**
   * One of the `NETREEL_ERR_*` numbers.
   */
  netreel_status status;
  /**
   * The `errno` behind it, or zero.
   */
  int32_t os_error;
  /**
   * One line of UTF-8 that names the cause and what was being done.
   */
  const char *message;
} netreel_error;

/**
 * The end of an operation. `error` is NULL on success, and is borrowed for the call.
 */
typedef void (*netreel_completion)(const struct netreel_error *error, void *user);

/**
 * One event loop. It is good until its group has shut down.
 */
typedef struct netreel_loop {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_loop;

/**
 * The process at the other end of a Unix socket, as it was when it connected.
 */
typedef struct netreel_credentials {
  /**
   * Its process id.
   */
  uint32_t pid;
  /**
   * Its effective user id.
   */
  uint32_t uid;
  /**
   * Its effective group id.
   */
  uint32_t gid;
} netreel_credentials;

/**
 * A set of channels that are written to together.
 */
typedef struct netreel_channel_group {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_channel_group;

/**
 * A channel's limits and socket options. Limits and timeouts take `NETREEL_UNLIMITED`.
 */
typedef struct netreel_channel_options {
  /**
   * `sizeof(netreel_channel_options)`.
   */
  size_t size;
  /**
   * With more output queued, the channel is unwritable. Default 64 KiB, or half of
   * `max_queued_bytes` if that is less.
   */
  uint64_t high_water_bytes;
  /**
   * With less, it is writable again. Default half the high-water mark.
   */
  uint64_t low_water_bytes;
  /**
   * A write that finds this much queued fails, and aborts the channel. Default 64 MiB.
   */
  uint64_t max_queued_bytes;
  /**
   * With output queued and no progress for this long, the channel is aborted. Default 60 s.
   */
  uint64_t write_timeout_ns;
  /**
   * The longest that a close waits for the peer once FIN is sent. Default 30 s.
   */
  uint64_t close_timeout_ns;
  /**
   * It waits no longer once all is acknowledged and the peer is quiet for this long. Default 1 s.
   */
  uint64_t close_quiet_ns;
  /**
   * `SO_SNDBUF`. Default: the kernel tunes it.
   */
  uint32_t send_buffer_bytes;
  /**
   * `SO_RCVBUF`. Default: the kernel tunes it.
   */
  uint32_t receive_buffer_bytes;
  /**
   * Stops reading while unwritable. Default: on for accepted channels, off for connecting ones.
   */
  uint32_t pause_when_unwritable;
  /**
   * `TCP_NODELAY`. Default on.
   */
  uint32_t no_delay;
  /**
   * `SO_KEEPALIVE`. Default on.
   */
  uint32_t keep_alive;
} netreel_channel_options;

/**
 * Event loops, and a chooser that shares work among them.
 */
typedef struct netreel_group {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_group;

/**
 * Options for `netreel_connect`. One of `event_loop` and `group` is required.
 */
typedef struct netreel_connect_options {
  /**
   * `sizeof(netreel_connect_options)`.
   */
  size_t size;
  /**
   * The channel's loop.
   */
  struct netreel_loop event_loop;
  /**
   * Without `event_loop`, this group's chooser picks one.
   */
  struct netreel_group group;
  /**
   * The channel's limits and socket options.
   */
  const struct netreel_channel_options *channel;
  /**
   * For resolving and connecting together. Default 30 s.
   */
  uint64_t timeout_ns;
  /**
   * Called once, on the loop. On success `error` is NULL, and the handlers have been added and
   * are about to become active. After a failure they get no callback at all.
   */
  void (*on_connect)(struct netreel_channel channel, const struct netreel_error *error, void *user);
  /**
   * For `on_connect`.
   */
  void *user;
  /**
   * The channel's user pointer: an argument for this connection's handlers.
   */
  void *channel_user;
} netreel_connect_options;

/**
 * Options for the line and delimiter decoders.
 */
typedef struct netreel_line_options {
  /**
   * `sizeof(netreel_line_options)`.
   */
  size_t size;
  /**
   * The longest frame, without its delimiter. Default 1 MiB, and never more than 1 GiB.
   */
  uint64_t max_frame_bytes;
  /**
   * Leaves the delimiter on each frame.
   */
  uint32_t keep_delimiter;
} netreel_line_options;

/**
 * Options for the length-field decoder. They mean what they do in Netty: a frame is `offset`
 * bytes, the field, and then the field's value plus `adjustment` bytes.
 */
typedef struct netreel_length_options {
  /**
   * `sizeof(netreel_length_options)`.
   */
  size_t size;
  /**
   * The longest frame, header included. Default 1 MiB, and never more than 1 GiB.
   */
  uint64_t max_frame_bytes;
  /**
   * Bytes before the field.
   */
  uint32_t offset;
  /**
   * The field's width: 1, 2, 3, 4 or 8. Default 4.
   */
  uint32_t width;
  /**
   * Added to the field's value.
   */
  int32_t adjustment;
  /**
   * Bytes dropped from the start of each frame. Default none, so the header is kept.
   */
  uint32_t strip;
  /**
   * The field's lowest byte comes first.
   */
  uint32_t little_endian;
} netreel_length_options;

/**
 * Options for the length prepender.
 */
typedef struct netreel_prepender_options {
  /**
   * `sizeof(netreel_prepender_options)`.
   */
  size_t size;
  /**
   * The field's width: 1, 2, 3, 4 or 8. Default 4.
   */
  uint32_t width;
  /**
   * Added to the message's length. Set it to `width` for a length that counts the field.
   */
  int32_t adjustment;
  /**
   * The field's lowest byte comes first.
   */
  uint32_t little_endian;
} netreel_prepender_options;

/**
 * Options for the idle handler. A time that is zero is not watched; one at least must be set.
 */
typedef struct netreel_idle_options {
  /**
   * `sizeof(netreel_idle_options)`.
   */
  size_t size;
  /**
   * For `NETREEL_EVENT_READER_IDLE`. Time for which the library itself paused does not count.
   */
  uint64_t reader_ns;
  /**
   * For `NETREEL_EVENT_WRITER_IDLE`. A slow download that is moving is not idle.
   */
  uint64_t writer_ns;
  /**
   * For `NETREEL_EVENT_ALL_IDLE`.
   */
  uint64_t all_ns;
} netreel_idle_options;

/**
 * A channel with no socket and a virtual clock, for testing handlers.
 */
typedef struct netreel_embedded {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_embedded;

/**
 * A task, timer or job callback. `status` is `NETREEL_OK` or `NETREEL_ERR_CANCELLED`.
 */
typedef void (*netreel_callback)(netreel_status status, void *user);

/**
 * A timer. It goes stale when it is cancelled, or fires for the only time.
 */
typedef struct netreel_timer {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_timer;

/**
 * Counters for a loop, or totals for a group. Times are in nanoseconds.
 */
typedef struct netreel_metrics {
  /**
   * Set it to `sizeof(netreel_metrics)` before the call.
   */
  size_t size;
  /**
   * Channels that are connecting or open now.
   */
  uint64_t channels;
  /**
   * Channels opened so far.
   */
  uint64_t channels_opened;
  /**
   * Bytes received from sockets.
   */
  uint64_t bytes_read;
  /**
   * Bytes that sockets have taken.
   */
  uint64_t bytes_written;
  /**
   * Buffer space held now, for unsent output and undelivered input.
   */
  uint64_t buffered_bytes;
  /**
   * Users' tasks waiting now.
   */
  uint64_t pending_tasks;
  /**
   * Tasks refused so far.
   */
  uint64_t rejected_tasks;
  /**
   * Tasks and timer callbacks run so far.
   */
  uint64_t tasks_run;
  /**
   * Time spent on channels and their handlers.
   */
  uint64_t io_ns;
  /**
   * Time spent on timers and tasks.
   */
  uint64_t task_ns;
  /**
   * Time spent waiting in the selector.
   */
  uint64_t idle_ns;
  /**
   * The longest turn, without its wait.
   */
  uint64_t longest_turn_ns;
  /**
   * Turns so far.
   */
  uint64_t turns;
  /**
   * Times that another thread had to wake the loop.
   */
  uint64_t wake_ups;
  /**
   * Selector rebuilds so far.
   */
  uint64_t rebuilds;
} netreel_metrics;

/**
 * Options for `netreel_group_new`.
 */
typedef struct netreel_group_options {
  /**
   * `sizeof(netreel_group_options)`.
   */
  size_t size;
  /**
   * Threads are called NAME-0, NAME-1 and so on. Default `"netreel"`.
   */
  const char *name;
  /**
   * The number of loops, up to 1024. Default `NETREEL_THREADS` from the environment, else twice
   * the CPUs that the process may use.
   */
  uint32_t threads;
  /**
   * A `NETREEL_CHOOSER_*` value.
   */
  uint32_t chooser;
  /**
   * The percentage of a busy loop's time that goes to I/O rather than tasks, from 1 to 100.
   * At 100, a turn runs every task that was waiting. Default 50.
   */
  uint32_t io_ratio;
  /**
   * Makes one loop that has no thread: the caller runs it with `netreel_loop_run_once`.
   */
  uint32_t embedded;
  /**
   * How many users' tasks may wait on each loop, at least 16. Default 4,194,304.
   */
  uint64_t max_pending_tasks;
  /**
   * After so many premature selects in a row, a loop rebuilds its selector. Default
   * `NETREEL_REBUILD_THRESHOLD` from the environment, else 512. `NETREEL_UNLIMITED` here, or
   * `off` there, is never.
   */
  uint64_t rebuild_threshold;
  /**
   * How long an idle loop polls before it sleeps. Default: not at all.
   */
  uint64_t busy_poll_ns;
  /**
   * A callback that takes longer is logged. Default 500 ms.
   */
  uint64_t slow_callback_ns;
  /**
   * The buffer space that all channels together may hold. Past it, the largest stalled holder
   * is aborted. Default 1 GiB.
   */
  uint64_t buffer_budget_bytes;
  /**
   * Replaces `chooser`. Returns a loop's index, which is taken modulo `count`. It runs on
   * whichever thread needs a loop, and on several at once.
   */
  uint32_t (*choose)(uint32_t count, void *user);
  /**
   * Supplies a loop's thread, which must call `netreel_loop_run(event_loop)`. It runs on the
   * thread that first uses the loop, and a status other than `NETREEL_OK` fails that use.
   */
  netreel_status (*thread_factory)(struct netreel_loop event_loop, const char *name, void *user);
  /**
   * The last callback for `user`, when every loop has stopped. Any thread.
   */
  netreel_release on_terminated;
  /**
   * For the three callbacks above.
   */
  void *user;
} netreel_group_options;

/**
 * Options for `netreel_group_shutdown`.
 */
typedef struct netreel_shutdown_options {
  /**
   * `sizeof(netreel_shutdown_options)`.
   */
  size_t size;
  /**
   * Channels that are still busy after this long are aborted. Default 15 s.
   */
  uint64_t timeout_ns;
  /**
   * A loop stops only after this long without a task. Default: at once.
   */
  uint64_t quiet_period_ns;
} netreel_shutdown_options;

/**
 * Gets one line of UTF-8, without control characters, on whichever thread logged it.
 */
typedef void (*netreel_log_callback)(uint32_t level, const char *message, void *user);

/**
 * A handler callback that carries nothing.
 */
typedef void (*netreel_event_callback)(struct netreel_context ctx, void *user);

/**
 * A handler callback that carries an error, borrowed for the call.
 */
typedef void (*netreel_error_callback)(struct netreel_context ctx,
                                       const struct netreel_error *error,
                                       void *user);

/**
 * A handler's callbacks. Any may be NULL, which passes the event on. One that is set consumes
 * its event unless it calls the matching `netreel_fire_*` or outbound function.
 *
 * They run on the channel's loop, one channel's in order. Bytes are borrowed for the call.
 * `user` is what `on_added` returned for this channel or, without `on_added`, the pointer that
 * the handler was added with. No callback may throw or `longjmp` through the library.
 */
typedef struct netreel_handler {
  /**
   * `sizeof(netreel_handler)`.
   */
  size_t size;
  /**
   * The first call on a channel. Gets the shared pointer and returns the channel's own `user`.
   */
  void *(*on_added)(struct netreel_context ctx, void *shared);
  /**
   * The last call on a channel, after the handler's timers and completions.
   */
  netreel_event_callback on_removed;
  /**
   * The channel has joined its loop.
   */
  netreel_event_callback on_registered;
  /**
   * The channel is connected. Behind TLS, the handshake is done.
   */
  netreel_event_callback on_active;
  /**
   * Bytes from the socket, or a frame from the decoder before this handler.
   */
  void (*on_read)(struct netreel_context ctx, const uint8_t *data, size_t len, void *user);
  /**
   * Makes the handler a decoder, in place of `on_read`. It is shown all unconsumed input, of
   * which it has been shown the first `seen` bytes before to no result. It deals with one frame,
   * or passes it on with `netreel_fire_read`, and returns how many bytes that consumed; or it
   * returns zero to wait for more, which is an error once it has passed a frame on. For corrupt
   * input it calls `netreel_raise`. In front of a pooled handler that changes the pipeline, it
   * may be shown consumed bytes again.
   */
  size_t (*on_decode)(struct netreel_context ctx,
                      const uint8_t *data,
                      size_t len,
                      size_t seen,
                      void *user);
  /**
   * A burst of reads is over. Writes are flushed next.
   */
  netreel_event_callback on_read_complete;
  /**
   * Queued output has passed the high-water mark, or fallen below the low one.
   */
  void (*on_writability_changed)(struct netreel_context ctx, bool writable, void *user);
  /**
   * The peer will send no more. A handler that consumes this must close the channel itself.
   */
  netreel_event_callback on_input_shutdown;
  /**
   * The group or server is draining. A handler that consumes this must close the channel itself.
   */
  netreel_event_callback on_shutdown;
  /**
   * From `netreel_fire_user_event`, or a `NETREEL_EVENT_*` from a built-in handler.
   */
  void (*on_user_event)(struct netreel_context ctx,
                        int32_t code,
                        const uint8_t *data,
                        size_t len,
                        void *user);
  /**
   * An error that nobody consumes is logged and closes the channel. A decoder's always closes it.
   */
  netreel_error_callback on_error;
  /**
   * The channel has closed. `error` is the cause, or NULL after an orderly close.
   */
  netreel_error_callback on_inactive;
  /**
   * The channel has left its loop.
   */
  netreel_event_callback on_unregistered;
  /**
   * Makes the handler an encoder. It writes on with `netreel_write`, and its status goes back
   * to the writer.
   */
  netreel_status (*on_write)(struct netreel_context ctx, const uint8_t *data, size_t len, void *user);
  /**
   * An explicit or automatic flush, where an encoder that gathers must write what it has.
   */
  netreel_event_callback on_flush;
  /**
   * Somebody called `netreel_shutdown_output`.
   */
  netreel_event_callback on_shutdown_output;
  /**
   * Somebody called `netreel_close`. An abort does not come this way.
   */
  netreel_event_callback on_close;
  /**
   * The last callback for the shared pointer, when no recipe, server or channel has the
   * handler any more. Any thread.
   */
  netreel_release on_release;
  /**
   * The most that `on_decode` may leave unconsumed. Default 1 MiB.
   */
  uint64_t max_frame_bytes;
} netreel_handler;

/**
 * Options for `netreel_pool_new`.
 */
typedef struct netreel_pool_options {
  /**
   * `sizeof(netreel_pool_options)`.
   */
  size_t size;
  /**
   * Threads are called NAME-0, NAME-1 and so on. Default `"pool"`.
   */
  const char *name;
  /**
   * How many plain jobs may wait. Default 1,048,576.
   */
  uint64_t max_pending_jobs;
  /**
   * The most threads. They start as work finds all others busy. Default 64.
   */
  uint32_t threads;
} netreel_pool_options;

/**
 * Threads for handlers and jobs that may block.
 */
typedef struct netreel_pool {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_pool;

/**
 * Options for the PROXY protocol decoder.
 */
typedef struct netreel_proxy_protocol_options {
  /**
   * `sizeof(netreel_proxy_protocol_options)`.
   */
  size_t size;
  /**
   * For the whole header to arrive. Default 10 s.
   */
  uint64_t timeout_ns;
} netreel_proxy_protocol_options;

/**
 * A connection that has been accepted and has no channel yet. It is borrowed for the callback.
 */
typedef struct netreel_accept {
  /**
   * The socket, for `setsockopt`. Do not close it.
   */
  int32_t fd;
  /**
   * The peer's address.
   */
  const char *remote_address;
  /**
   * All zero. What the callback sets overrides the server's options for this channel.
   */
  struct netreel_channel_options *options;
  /**
   * What the callback stores here becomes the channel's user pointer.
   */
  void *channel_user;
  /**
   * May be set too. It gets `channel_user`, on any loop, if no handler ever will: the connection
   * was refused, or its channel could not be opened.
   */
  netreel_release on_dropped;
} netreel_accept;

/**
 * Options for `netreel_listen`. One of `boss` and `workers` is required; alone, it does both jobs.
 */
typedef struct netreel_listen_options {
  /**
   * `sizeof(netreel_listen_options)`.
   */
  size_t size;
  /**
   * One of its loops accepts.
   */
  struct netreel_group boss;
  /**
   * Its chooser picks a loop for each connection.
   */
  struct netreel_group workers;
  /**
   * For the accepted channels.
   */
  const struct netreel_channel_options *channel;
  /**
   * With this many channels open, further clients wait in the backlog. Default: no limit.
   */
  uint64_t max_connections;
  /**
   * Default: the system's limit.
   */
  uint32_t backlog;
  /**
   * `SO_REUSEPORT`, so that other processes can listen on the same port.
   */
  uint32_t reuse_port;
  /**
   * Each worker loop listens, with `SO_REUSEPORT`, and keeps what it accepts. No boss is used.
   */
  uint32_t listener_per_loop;
  /**
   * `[::]` takes no IPv4 clients, which leaves the port free for `0.0.0.0`.
   */
  uint32_t ipv6_only;
  /**
   * Runs on the accepting loop. Returns false to refuse the connection, which is reset.
   */
  bool (*on_accept)(struct netreel_accept *connection, void *user);
  /**
   * The last callback for `user`, when the listening socket has closed. Any thread.
   */
  netreel_release on_closed;
  /**
   * For the two callbacks above.
   */
  void *user;
} netreel_listen_options;

/**
 * A listening socket and the count of the channels that it accepted.
 */
typedef struct netreel_server {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_server;

/**
 * Options for a TLS configuration. Certificates and keys are PEM, each given as a `_file` path or
 * as `_pem` text. Strings are copied.
 */
typedef struct netreel_tls_options {
  /**
   * `sizeof(netreel_tls_options)`.
   */
  size_t size;
  /**
   * This side's certificate, followed by its intermediates. A server needs one.
   */
  const char *certificate_file;
  /**
   * The same as text.
   */
  const char *certificate_pem;
  /**
   * Its unencrypted PKCS#8, PKCS#1 or SEC1 key. Default: the key beside the certificate.
   */
  const char *key_file;
  /**
   * The same as text.
   */
  const char *key_pem;
  /**
   * The only authorities, or self-signed certificates, to trust. A client's default is the
   * system's roots. A server has no default.
   */
  const char *trust_file;
  /**
   * The same as text.
   */
  const char *trust_pem;
  /**
   * ALPN protocols, best first, with commas between: `"h2,http/1.1"`. Default none.
   */
  const char *alpn;
  /**
   * Default 10 s.
   */
  uint64_t handshake_timeout_ns;
  /**
   * A `NETREEL_TLS_VERIFY_*`. Default: required, except on a server with nothing to trust.
   */
  uint32_t verify;
  /**
   * Default `NETREEL_TLS_1_2`.
   */
  uint32_t min_version;
  /**
   * Default `NETREEL_TLS_1_3`.
   */
  uint32_t max_version;
  /**
   * Session resumption. Default on.
   */
  uint32_t resumption;
  /**
   * Takes an end of input between records, with no close_notify, as an ordinary end rather than
   * `NETREEL_ERR_TLS_TRUNCATED`. For protocols that mark the end of each message themselves.
   */
  uint32_t allow_truncation;
} netreel_tls_options;

/**
 * One side's certificates and TLS settings, and its resumable sessions. Any number of recipes
 * and loops may share one.
 */
typedef struct netreel_tls {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_tls;

/**
 * Options for `netreel_udp_open`. One of `event_loop` and `group` is required.
 */
typedef struct netreel_udp_options {
  /**
   * `sizeof(netreel_udp_options)`.
   */
  size_t size;
  /**
   * The channel's loop.
   */
  struct netreel_loop event_loop;
  /**
   * Without `event_loop`, this group's chooser picks one.
   */
  struct netreel_group group;
  /**
   * Connects the socket: plain writes go to this address, and only its datagrams come in.
   */
  const char *remote_address;
  /**
   * The water marks and socket buffers. Here `max_queued_bytes` defaults to 4 MiB, and a write
   * that finds it reached gets `NETREEL_ERR_QUEUE_FULL`, which costs only that datagram.
   */
  const struct netreel_channel_options *channel;
  /**
   * The channel's user pointer.
   */
  void *channel_user;
  /**
   * `SO_REUSEPORT`, so that other loops or processes can bind the same port.
   */
  uint32_t reuse_port;
  /**
   * `SO_BROADCAST`.
   */
  uint32_t broadcast;
  /**
   * `[::]` takes no IPv4 datagrams.
   */
  uint32_t ipv6_only;
} netreel_udp_options;

/**
 * A watched descriptor.
 */
typedef struct netreel_watch {
  /**
   * Opaque. Zero is no handle.
   */
  uint64_t id;
} netreel_watch;

/**
 * Runs on the loop in every turn in which the descriptor is ready, with `error` NULL. The last
 * call has no events and an error: `NETREEL_ERR_CANCELLED`, or why the watch could not go on.
 */
typedef void (*netreel_watch_callback)(struct netreel_watch watch,
                                       uint32_t events,
                                       const struct netreel_error *error,
                                       void *user);

/**
 * The channel was aborted on request.
 */
#define NETREEL_ERR_ABORTED 19

/**
 * The address is malformed.
 */
#define NETREEL_ERR_ADDRESS 12

/**
 * The group was over its `buffer_budget_bytes` and this channel held the most.
 */
#define NETREEL_ERR_BUFFER_BUDGET 22

/**
 * The operation was cancelled, by request or by shutdown.
 */
#define NETREEL_ERR_CANCELLED 8

/**
 * The channel, or its output, is closing or closed.
 */
#define NETREEL_ERR_CLOSED 10

/**
 * The name or descriptor is already in use there.
 */
#define NETREEL_ERR_DUPLICATE 15

/**
 * The handle was inherited through fork and belongs to the parent.
 */
#define NETREEL_ERR_FORKED 5

/**
 * A frame's header is impossible, such as a negative length.
 */
#define NETREEL_ERR_FRAME_CORRUPT 24

/**
 * A frame is longer than its limit.
 */
#define NETREEL_ERR_FRAME_TOO_LONG 23

/**
 * The input ended inside a frame.
 */
#define NETREEL_ERR_FRAME_TRUNCATED 25

/**
 * A handler reported a failure of its own.
 */
#define NETREEL_ERR_HANDLER 26

/**
 * A bug in netreel was contained. Please report the message.
 */
#define NETREEL_ERR_INTERNAL 18

/**
 * An argument, option or environment value is NULL, malformed or out of range.
 */
#define NETREEL_ERR_INVALID_ARGUMENT 1

/**
 * The value is not a handle of the expected kind.
 */
#define NETREEL_ERR_INVALID_HANDLE 2

/**
 * A system call failed; the OS error says how.
 */
#define NETREEL_ERR_IO 11

/**
 * A fixed limit was reached, such as the number of loops, or a buffer is too small.
 */
#define NETREEL_ERR_LIMIT 16

/**
 * There is no such handler, property or message.
 */
#define NETREEL_ERR_NOT_FOUND 14

/**
 * The PROXY protocol header is missing or malformed.
 */
#define NETREEL_ERR_PROXY_PROTOCOL 29

/**
 * A bounded queue has no room. Nothing was queued.
 */
#define NETREEL_ERR_QUEUE_FULL 7

/**
 * The host name did not resolve.
 */
#define NETREEL_ERR_RESOLVE 13

/**
 * The group or pool is shutting down or has shut down.
 */
#define NETREEL_ERR_SHUT_DOWN 6

/**
 * The handle's object is gone: freed, closed, fired or removed.
 */
#define NETREEL_ERR_STALE_HANDLE 3

/**
 * A deadline passed.
 */
#define NETREEL_ERR_TIMED_OUT 9

/**
 * TLS failed: a bad certificate, key, handshake or record.
 */
#define NETREEL_ERR_TLS 27

/**
 * The connection ended without TLS's close_notify, so data may be missing.
 */
#define NETREEL_ERR_TLS_TRUNCATED 28

/**
 * This build, or this kind of channel, cannot do that.
 */
#define NETREEL_ERR_UNSUPPORTED 17

/**
 * A write found the channel's `max_queued_bytes` already queued.
 */
#define NETREEL_ERR_WRITE_LIMIT 21

/**
 * The peer took no output for the channel's `write_timeout_ns`.
 */
#define NETREEL_ERR_WRITE_STALLED 20

/**
 * The call is not allowed on this thread, such as waiting for a loop on that loop.
 */
#define NETREEL_ERR_WRONG_THREAD 4

/**
 * Success.
 */
#define NETREEL_OK 0

/**
 * The channel's own address, as text.
 */
#define NETREEL_PROPERTY_LOCAL_ADDRESS 1

/**
 * The balancer's address, as text, once its PROXY header has replaced the peer's.
 */
#define NETREEL_PROPERTY_PROXY_ADDRESS 11

/**
 * A version 2 PROXY header's TLVs, if any: each a type byte, a big-endian 16-bit length, a value.
 */
#define NETREEL_PROPERTY_PROXY_TLVS 12

/**
 * The peer's address, as text.
 */
#define NETREEL_PROPERTY_REMOTE_ADDRESS 2

/**
 * The host name that was given to `netreel_connect`, if it was given one.
 */
#define NETREEL_PROPERTY_REMOTE_HOST 3

/**
 * The protocol agreed by ALPN, if any.
 */
#define NETREEL_PROPERTY_TLS_ALPN 6

/**
 * The cipher suite's IANA name, such as `TLS_AES_256_GCM_SHA384`.
 */
#define NETREEL_PROPERTY_TLS_CIPHER 5

/**
 * The peer's own certificate in DER, if it presented one.
 */
#define NETREEL_PROPERTY_TLS_PEER_CERTIFICATE 9

/**
 * That certificate and the ones that the peer sent after it, in DER, end to end.
 */
#define NETREEL_PROPERTY_TLS_PEER_CHAIN 10

/**
 * The SHA-256 of the peer's certificate, as 64 lower-case hex digits.
 */
#define NETREEL_PROPERTY_TLS_PEER_FINGERPRINT 14

/**
 * The common name in the peer's certificate, as UTF-8, or without one its first DNS or URI
 * subjectAltName. There is none if it has several common names, or a control character in one.
 */
#define NETREEL_PROPERTY_TLS_PEER_NAME 13

/**
 * The text `1` if the handshake resumed a session, or else `0`.
 */
#define NETREEL_PROPERTY_TLS_RESUMED 8

/**
 * The name that the client asked for. A server has it, in lower case, only if SNI carried it.
 */
#define NETREEL_PROPERTY_TLS_SERVER_NAME 7

/**
 * `TLSv1.2` or `TLSv1.3`. Like the other TLS properties, it is set by a finished handshake.
 */
#define NETREEL_PROPERTY_TLS_VERSION 4

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Adds a handler whose events go to `on_batch`, packed, in one call per turn. It is for bindings,
 * to which a call per event would cost too much. `user` comes back in `NETREEL_RECORD_ADDED`, and
 * `on_release`, which may be NULL, is its last callback.
 */
netreel_status netreel_pipeline_add_batch(struct netreel_pipeline pipeline,
                                          const char *name,
                                          netreel_batch_callback on_batch,
                                          netreel_release on_release,
                                          void *user);

/**
 * As `netreel_pipeline_add_batch`, for a host that has no use for a copy of each frame.
 */
netreel_status netreel_pipeline_add_batch_in_place(struct netreel_pipeline pipeline,
                                                   const char *name,
                                                   netreel_batch_in_place_callback on_batch,
                                                   netreel_release on_release,
                                                   void *user);

/**
 * Applies packed replies now, as a host must before any other call that they should precede.
 * Any thread. On the channel's loop, they go ahead of what other threads have written, up to a
 * `NETREEL_REPLY_SYNC`. It fails only if they are malformed.
 */
netreel_status netreel_batch_reply(const void *replies, size_t len);

/**
 * For a host that has written what its record allowed, and has applied those replies: how many
 * more bytes it may write in this run, or -1 if it must stop. Off the channel's loop it is -1.
 */
int32_t netreel_batch_room(struct netreel_context ctx);

/**
 * Whether a deferred run should stop before its next frame, because since it began the channel
 * was paused, closed, changed or made unwritable. Any thread.
 */
bool netreel_batch_is_interrupted(struct netreel_context ctx);

/**
 * A context for a caller who is not a handler: what it writes passes through every encoder, and
 * what it fires starts at the head. This only converts the handle, so it cannot fail.
 */
struct netreel_context netreel_channel_context(struct netreel_channel channel);

/**
 * `netreel_write` from the tail, through every encoder.
 */
netreel_status netreel_channel_write(struct netreel_channel channel, const void *data, size_t len);

/**
 * `netreel_close` from the tail.
 */
netreel_status netreel_channel_close(struct netreel_channel channel);

/**
 * Closes at once: drops queued output and resets the connection, or cancels a connect. Any thread.
 */
netreel_status netreel_channel_abort(struct netreel_channel channel);

/**
 * Like `netreel_channel_abort`, with a cause of the caller's in place of `NETREEL_ERR_ABORTED`.
 */
netreel_status netreel_channel_abort_with(struct netreel_channel channel,
                                          const struct netreel_error *cause);

/**
 * Stops delivering input, from the next frame. Pauses do not nest. Any thread.
 */
netreel_status netreel_channel_pause(struct netreel_channel channel);

/**
 * Undoes `netreel_channel_pause`. Held input comes first, and then its end. Any thread.
 */
netreel_status netreel_channel_resume(struct netreel_channel channel);

/**
 * Counts one piece of work in flight, such as a reply that another thread will write. The peer's
 * EOF and a draining shutdown wait for it before they close the channel. Any thread.
 */
netreel_status netreel_channel_hold(struct netreel_channel channel);

/**
 * Undoes one `netreel_channel_hold`. Any thread.
 */
netreel_status netreel_channel_release(struct netreel_channel channel);

/**
 * For relays: `source` pauses while `sink` is unwritable, and no longer for its own output. The
 * link ends when either closes. They may be on different loops, or still connecting. Any thread.
 */
netreel_status netreel_channel_link(struct netreel_channel source, struct netreel_channel sink);

/**
 * Undoes `netreel_channel_link`. Any thread.
 */
netreel_status netreel_channel_unlink(struct netreel_channel source, struct netreel_channel sink);

/**
 * Calls `on_closed` on the loop, with the cause, after the channel's handlers have been removed
 * or its connect has failed. The handle is good until it returns, so this is the place to free
 * the channel's user pointer. Any thread; but off the loop the channel may be gone already, so
 * for a new connection call this from `on_connect`.
 */
netreel_status netreel_channel_on_closed(struct netreel_channel channel,
                                         netreel_completion on_closed,
                                         void *user);

/**
 * False above the high-water mark, until `on_writability_changed` says otherwise; and false once
 * the channel is closing or gone. Any thread.
 */
bool netreel_channel_is_writable(struct netreel_channel channel);

/**
 * A `NETREEL_CHANNEL_*` state. It follows the socket, so a TLS handshake counts as connected.
 * Any thread.
 */
uint32_t netreel_channel_state(struct netreel_channel channel);

/**
 * The loop that the channel stays on. Any thread.
 */
netreel_status netreel_channel_loop(struct netreel_channel channel,
                                    struct netreel_loop *event_loop);

/**
 * Keeps a pointer with the channel. The library never frees it. Any thread.
 */
netreel_status netreel_channel_set_user(struct netreel_channel channel, void *user);

/**
 * The channel's pointer, or NULL if it has none or is gone. Any thread.
 */
void *netreel_channel_user(struct netreel_channel channel);

/**
 * Why the channel is closing, or NULL if nothing has gone wrong. It is kept where
 * `netreel_last_error` is, and is good for as long. Any thread.
 */
netreel_status netreel_channel_close_cause(struct netreel_channel channel,
                                           const struct netreel_error **cause);

/**
 * The channel's own address as text. See `NETREEL_ADDRESS_CAPACITY`. Any thread.
 */
netreel_status netreel_channel_local_address(struct netreel_channel channel,
                                             char *buffer,
                                             size_t capacity);

/**
 * The peer's address as text, after a reset too. Any thread.
 */
netreel_status netreel_channel_remote_address(struct netreel_channel channel,
                                              char *buffer,
                                              size_t capacity);

/**
 * Copies as much of a `NETREEL_PROPERTY_*` as fits, with no NUL, and sets `len` to its whole
 * length. Fails with `NETREEL_ERR_NOT_FOUND` if the channel does not have it. Any thread.
 */
netreel_status netreel_channel_property(struct netreel_channel channel,
                                        uint32_t property,
                                        void *buffer,
                                        size_t capacity,
                                        size_t *len);

/**
 * Who is at the other end of a Unix socket. Any thread.
 */
netreel_status netreel_channel_peer_credentials(struct netreel_channel channel,
                                                struct netreel_credentials *credentials);

/**
 * Makes an empty set of channels. They may be on any loops, and leave it by themselves when they
 * close. Any thread may call any of these functions.
 */
netreel_status netreel_channel_group_new(struct netreel_channel_group *group);

/**
 * Frees the set. Its members stay open.
 */
netreel_status netreel_channel_group_free(struct netreel_channel_group group);

/**
 * Adds a channel, unless it is a member already.
 */
netreel_status netreel_channel_group_add(struct netreel_channel_group group,
                                         struct netreel_channel channel);

/**
 * Removes a channel, if it is a member.
 */
netreel_status netreel_channel_group_remove(struct netreel_channel_group group,
                                            struct netreel_channel channel);

/**
 * Copies as many members as fit, and sets `count` to how many there are. With a `capacity` of
 * zero, `members` may be NULL.
 */
netreel_status netreel_channel_group_members(struct netreel_channel_group group,
                                             struct netreel_channel *members,
                                             size_t capacity,
                                             size_t *count);

/**
 * Writes to every member but `except`, which may be `NETREEL_NO_CHANNEL`, as `netreel_channel_write` would.
 * A large message is copied once and shared. A member that does not read is aborted at its own
 * limits, and holds up no other.
 */
netreel_status netreel_channel_group_write(struct netreel_channel_group group,
                                           const void *data,
                                           size_t len,
                                           struct netreel_channel except);

/**
 * Closes every member, as `netreel_channel_close` would.
 */
netreel_status netreel_channel_group_close(struct netreel_channel_group group);

/**
 * Changes a live channel's options. Here, zero leaves an option as it is. Any thread.
 */
netreel_status netreel_channel_configure(struct netreel_channel channel,
                                         const struct netreel_channel_options *options);

/**
 * `setsockopt` on a connected channel, for what the options above lack. Any thread.
 */
netreel_status netreel_channel_set_socket_option(struct netreel_channel channel,
                                                 int32_t level,
                                                 int32_t name,
                                                 const void *value,
                                                 size_t len);

/**
 * `getsockopt` on a connected channel. `len` gets the value's length. Any thread.
 */
netreel_status netreel_channel_socket_option(struct netreel_channel channel,
                                             int32_t level,
                                             int32_t name,
                                             void *value,
                                             size_t capacity,
                                             size_t *len);

/**
 * Starts connecting, and returns at once. A name is resolved off the loop, and its addresses are
 * tried 250 ms apart. `channel` may be NULL. It is usable straight away: calls on it wait for the
 * connection, and `netreel_channel_abort` cancels. Any thread.
 */
netreel_status netreel_connect(const char *address,
                               struct netreel_pipeline pipeline,
                               const struct netreel_connect_options *options,
                               struct netreel_channel *channel);

/**
 * Like `netreel_connect`, for a stream socket that is already connected. On success the library
 * owns `fd`, and the caller must not use or close it.
 */
netreel_status netreel_connect_descriptor(int32_t fd,
                                          struct netreel_pipeline pipeline,
                                          const struct netreel_connect_options *options,
                                          struct netreel_channel *channel);

/**
 * Adds a decoder for lines that end with LF or CRLF.
 *
 * Like every decoder, it reports `NETREEL_ERR_FRAME_TOO_LONG`, `NETREEL_ERR_FRAME_CORRUPT` or
 * `NETREEL_ERR_FRAME_TRUNCATED` after the frames before the fault, and the channel then closes.
 */
netreel_status netreel_pipeline_add_line_decoder(struct netreel_pipeline pipeline,
                                                 const char *name,
                                                 const struct netreel_line_options *options);

/**
 * Adds a decoder for frames that end with these 1 to 256 bytes.
 */
netreel_status netreel_pipeline_add_delimiter_decoder(struct netreel_pipeline pipeline,
                                                      const char *name,
                                                      const void *delimiter,
                                                      size_t delimiter_len,
                                                      const struct netreel_line_options *options);

/**
 * Adds a decoder for frames of exactly `frame_bytes`, from 1 byte to 1 GiB.
 */
netreel_status netreel_pipeline_add_fixed_decoder(struct netreel_pipeline pipeline,
                                                  const char *name,
                                                  uint64_t frame_bytes);

/**
 * Adds a decoder for frames with a length field.
 */
netreel_status netreel_pipeline_add_length_decoder(struct netreel_pipeline pipeline,
                                                   const char *name,
                                                   const struct netreel_length_options *options);

/**
 * Adds an encoder that puts a length in front of each write. A write whose length does not fit
 * the field fails, and nothing of it is sent.
 */
netreel_status netreel_pipeline_add_length_prepender(struct netreel_pipeline pipeline,
                                                     const char *name,
                                                     const struct netreel_prepender_options *options);

/**
 * Adds a decoder for frames behind a base-128 varint length, as Protocol Buffers delimits them.
 * The length is stripped. `max_frame_bytes` of zero means 1 MiB.
 */
netreel_status netreel_pipeline_add_varint_decoder(struct netreel_pipeline pipeline,
                                                   const char *name,
                                                   uint64_t max_frame_bytes);

/**
 * Adds an encoder that puts a varint length in front of each write.
 */
netreel_status netreel_pipeline_add_varint_prepender(struct netreel_pipeline pipeline,
                                                     const char *name);

/**
 * Adds a handler that sends later handlers a user event for each period of idleness. Behind a
 * decoder, only whole frames count as input.
 */
netreel_status netreel_pipeline_add_idle_handler(struct netreel_pipeline pipeline,
                                                 const char *name,
                                                 const struct netreel_idle_options *options);

/**
 * The context's channel. This only converts the handle, so it cannot fail.
 */
struct netreel_channel netreel_context_channel(struct netreel_context ctx);

/**
 * Copies `data` into the channel's output, through any encoders between `ctx` and the head.
 * Writes are gathered, and flushed without being asked.
 *
 * Any thread: a write that has returned precedes every later write or close. Fails with
 * `NETREEL_ERR_CLOSED` once the channel is closing, and with `NETREEL_ERR_WRITE_LIMIT`, which
 * aborts it, if `max_queued_bytes` are already queued.
 */
netreel_status netreel_write(struct netreel_context ctx, const void *data, size_t len);

/**
 * Like `netreel_write`, and then calls `on_complete` on the loop once the socket has taken the
 * bytes, or with the reason why it never will.
 */
netreel_status netreel_write_then(struct netreel_context ctx,
                                  const void *data,
                                  size_t len,
                                  netreel_completion on_complete,
                                  void *user);

/**
 * Like `netreel_write_then`, without the copy. If the call succeeds, `data` must stay valid and
 * unchanged until `on_complete`, which is where to release it.
 */
netreel_status netreel_write_borrowed(struct netreel_context ctx,
                                      const void *data,
                                      size_t len,
                                      netreel_completion on_complete,
                                      void *user);

/**
 * Sends a range of a regular file with `sendfile`, in order with other writes. The descriptor is
 * duplicated, so the caller may close it at once. `on_complete` may be NULL. It fails with
 * `NETREEL_ERR_UNSUPPORTED` through an encoder or TLS. A file that shrinks meanwhile aborts the
 * channel. The kernel sends from the file's own pages, after the completion too, so replace a file
 * by renaming rather than by writing over it. Any thread.
 */
netreel_status netreel_write_file(struct netreel_context ctx,
                                  int32_t fd,
                                  uint64_t offset,
                                  uint64_t len,
                                  netreel_completion on_complete,
                                  void *user);

/**
 * Sends what is queued now, rather than at the end of the burst or turn. Any thread.
 */
netreel_status netreel_flush(struct netreel_context ctx);

/**
 * Sends what is queued and then FIN. Input goes on. Any thread.
 */
netreel_status netreel_shutdown_output(struct netreel_context ctx);

/**
 * Closes in an orderly way: discards further input, sends what is queued and then FIN, and waits
 * for the peer to finish. A connect with nothing written yet is cancelled. Any thread.
 */
netreel_status netreel_close(struct netreel_context ctx);

/**
 * Makes an active channel with the recipe's handlers, no socket and a virtual clock. It has an
 * accepted channel's defaults, and `channel_user` as its user pointer.
 *
 * Its handlers, timers and tasks run inside the `netreel_embedded_*` calls, which are for the
 * thread that made it, outside its callbacks. Each runs everything that is due before it returns.
 * It holds no descriptors, and its loop has no `netreel_loop_descriptor`.
 */
netreel_status netreel_embedded_new(struct netreel_pipeline pipeline,
                                    const struct netreel_channel_options *options,
                                    void *channel_user,
                                    struct netreel_embedded *embedded);

/**
 * Closes the channel if it is open, runs its last callbacks, and frees the handle.
 */
netreel_status netreel_embedded_free(struct netreel_embedded embedded);

/**
 * The channel, for any `netreel_channel_*` call. Any thread.
 */
netreel_status netreel_embedded_channel(struct netreel_embedded embedded,
                                        struct netreel_channel *channel);

/**
 * Has the peer send `data`, as one read if it is at most 128 KiB.
 */
netreel_status netreel_embedded_feed(struct netreel_embedded embedded,
                                     const void *data,
                                     size_t len);

/**
 * Has the peer end its input.
 */
netreel_status netreel_embedded_end_input(struct netreel_embedded embedded);

/**
 * Has the peer stop taking output, or take it again, to test back-pressure.
 */
netreel_status netreel_embedded_set_blocked(struct netreel_embedded embedded, bool blocked);

/**
 * Moves the clock on, and fires each timer at its time. Zero only runs what is waiting.
 */
netreel_status netreel_embedded_advance(struct netreel_embedded embedded, uint64_t ns);

/**
 * Takes up to `capacity` of the bytes that the channel has sent, and sets `len` to how many.
 */
netreel_status netreel_embedded_read_output(struct netreel_embedded embedded,
                                            void *buffer,
                                            size_t capacity,
                                            size_t *len);

/**
 * Sets `len` to the length of the next message that reached the pipeline's tail, and takes the
 * message if it fits in `capacity`. Fails with `NETREEL_ERR_NOT_FOUND` if there is none.
 */
netreel_status netreel_embedded_read_inbound(struct netreel_embedded embedded,
                                             void *buffer,
                                             size_t capacity,
                                             size_t *len);

/**
 * Whether the channel has closed and, as `netreel_channel_close_cause` gives it, why.
 */
netreel_status netreel_embedded_outcome(struct netreel_embedded embedded,
                                        bool *closed,
                                        const struct netreel_error **cause);

/**
 * The error of this thread's last failed call. It is never NULL, and is good until the next
 * failure on this thread.
 */
const struct netreel_error *netreel_last_error(void);

/**
 * The name of a status, such as `"NETREEL_ERR_CLOSED"`, or `"unknown"`. The string is static.
 */
const char *netreel_status_name(netreel_status status);

/**
 * The loop whose callback the caller is in. Its `id` is zero on any other thread.
 */
struct netreel_loop netreel_loop_current(void);

/**
 * Whether the caller is in one of this loop's callbacks.
 */
bool netreel_loop_is_current(struct netreel_loop event_loop);

/**
 * Runs `callback` on the loop, after this thread's earlier tasks. It is called exactly once, as
 * cancelled if a shutdown's deadline came first. Fails with `NETREEL_ERR_QUEUE_FULL` at
 * `max_pending_tasks`. Any thread.
 */
netreel_status netreel_loop_execute(struct netreel_loop event_loop,
                                    netreel_callback callback,
                                    void *user);

/**
 * Like `netreel_loop_execute`, but runs after the turn's other tasks, just before its flush.
 */
netreel_status netreel_loop_execute_tail(struct netreel_loop event_loop,
                                         netreel_callback callback,
                                         void *user);

/**
 * Runs `callback` on the loop after `delay_ns`, never earlier, and then as `mode` says. Equal
 * deadlines fire in the order set. The last call is the only firing of a `NETREEL_TIMER_ONCE`, or
 * one with `NETREEL_ERR_CANCELLED`, at shutdown too. `timer` may be NULL. Any thread.
 */
netreel_status netreel_loop_schedule(struct netreel_loop event_loop,
                                     uint64_t delay_ns,
                                     uint32_t mode,
                                     uint64_t period_ns,
                                     netreel_callback callback,
                                     void *user,
                                     struct netreel_timer *timer);

/**
 * Like `netreel_loop_schedule` on the channel's loop, but the timer ends with the context's
 * handler: it is cancelled before `on_removed`.
 */
netreel_status netreel_context_schedule(struct netreel_context ctx,
                                        uint64_t delay_ns,
                                        uint32_t mode,
                                        uint64_t period_ns,
                                        netreel_callback callback,
                                        void *user,
                                        struct netreel_timer *timer);

/**
 * Cancels a timer. Its last call follows on its loop, never inside this one. Fails with
 * `NETREEL_ERR_STALE_HANDLE` if it has already fired for the only time, or ended. Any thread.
 */
netreel_status netreel_timer_cancel(struct netreel_timer timer);

/**
 * The time by the loop's monotonic clock, which is virtual for an embedded channel. Any thread.
 */
netreel_status netreel_loop_now(struct netreel_loop event_loop, uint64_t *now_ns);

/**
 * Keeps a pointer with the loop. The library never frees it. Any thread.
 */
netreel_status netreel_loop_set_user(struct netreel_loop event_loop, void *user);

/**
 * The pointer from `netreel_loop_set_user`, or NULL. Any thread.
 */
netreel_status netreel_loop_user(struct netreel_loop event_loop, void **user);

/**
 * Has the loop move everything to a new selector before its next select. Any thread.
 */
netreel_status netreel_loop_rebuild_selector(struct netreel_loop event_loop);

/**
 * The loop's counters. Any thread.
 */
netreel_status netreel_loop_metrics(struct netreel_loop event_loop,
                                    struct netreel_metrics *metrics);

/**
 * Runs the loop on the calling thread until its group has shut down. It is for a thread that a
 * thread factory made, or for an embedded loop.
 */
netreel_status netreel_loop_run(struct netreel_loop event_loop);

/**
 * Runs one turn of an embedded loop, waiting up to `timeout_ns` for work. The first thread to do
 * so owns the loop; any other, and the loop's own callbacks, get `NETREEL_ERR_WRONG_THREAD`.
 * `finished` may be NULL. It is set by the turn that ends a shutdown, which closes the loop's
 * descriptor and makes its handle stale.
 */
netreel_status netreel_loop_run_once(struct netreel_loop event_loop,
                                     uint64_t timeout_ns,
                                     bool *finished);

/**
 * A descriptor that is readable whenever an embedded loop has a turn to run. Watch it
 * level-triggered, and neither read nor close it. It stays the same across rebuilds. Any thread.
 */
netreel_status netreel_loop_descriptor(struct netreel_loop event_loop, int32_t *fd);

/**
 * Passes bytes to the next handler.
 *
 * From a handler's context on the loop, this and the other `netreel_fire_*` calls nest: the next
 * handler runs before they return, on borrowed bytes. From another thread, or from
 * `netreel_channel_context`, they are copied and delivered in order once no callback is running.
 */
netreel_status netreel_fire_read(struct netreel_context ctx, const void *data, size_t len);

/**
 * Sends a user event to the next handler. Negative codes are the library's; `data` may be NULL.
 */
netreel_status netreel_fire_user_event(struct netreel_context ctx,
                                       int32_t code,
                                       const void *data,
                                       size_t len);

/**
 * Passes an error to the next handler, once the outermost callback has returned.
 */
netreel_status netreel_fire_error(struct netreel_context ctx, const struct netreel_error *error);

/**
 * Reports the handler's own failure. It is like `netreel_fire_error`, but starts at this
 * handler's `on_error`. A status of zero becomes `NETREEL_ERR_HANDLER`. From a decoder it always
 * closes the channel.
 */
netreel_status netreel_raise(struct netreel_context ctx, const struct netreel_error *error);

/**
 * Passes on `on_writability_changed`.
 */
netreel_status netreel_fire_writability_changed(struct netreel_context ctx, bool writable);

/**
 * Passes on `on_inactive`, with the channel's cause.
 */
netreel_status netreel_fire_inactive(struct netreel_context ctx);

/**
 * Passes on `on_registered`.
 */
netreel_status netreel_fire_registered(struct netreel_context ctx);

/**
 * Passes on `on_active`.
 */
netreel_status netreel_fire_active(struct netreel_context ctx);

/**
 * Passes on `on_read_complete`.
 */
netreel_status netreel_fire_read_complete(struct netreel_context ctx);

/**
 * Passes on `on_input_shutdown`.
 */
netreel_status netreel_fire_input_shutdown(struct netreel_context ctx);

/**
 * Passes on `on_shutdown`.
 */
netreel_status netreel_fire_shutdown(struct netreel_context ctx);

/**
 * Passes on `on_unregistered`.
 */
netreel_status netreel_fire_unregistered(struct netreel_context ctx);

/**
 * Makes a group. A loop's thread starts when the loop is first used.
 */
netreel_status netreel_group_new(const struct netreel_group_options *options,
                                 struct netreel_group *group);

/**
 * Starts a draining shutdown and returns at once. Servers that use the group stop accepting,
 * handlers get `on_shutdown`, each channel closes when its work in flight is done, timers are
 * cancelled, queued tasks run, and the loops stop. Accepted channels close before the others, so
 * that an upstream can still answer them. Any thread.
 *
 * A later call that sets `timeout_ns` brings the deadline and the quiet period forward, if its own
 * are sooner, and never puts them back. One that does not set it changes nothing.
 */
netreel_status netreel_group_shutdown(struct netreel_group group,
                                      const struct netreel_shutdown_options *options);

/**
 * Waits until the group has shut down and its threads have ended. Fails with
 * `NETREEL_ERR_TIMED_OUT` after `timeout_ns`, or if user code is still running at the shutdown's
 * deadline. An embedded loop's own thread may wait between turns, and runs the loop meanwhile.
 *
 * Code that the group has to wait for gets `NETREEL_ERR_WRONG_THREAD` at once: a callback on one
 * of its loops, a pooled handler of one of its channels, or a pool job that reports to it.
 */
netreel_status netreel_group_await(struct netreel_group group, uint64_t timeout_ns);

/**
 * Shuts the group down, waits for it as `netreel_group_await` does, and frees the handle. A
 * shutdown that has begun keeps its deadline. Where that wait would be on the wrong thread, it
 * succeeds without waiting. The handle is freed after a timeout too.
 */
netreel_status netreel_group_free(struct netreel_group group);

/**
 * The number of loops. Any thread.
 */
netreel_status netreel_group_size(struct netreel_group group, uint32_t *count);

/**
 * The loop at `index`. Any thread.
 */
netreel_status netreel_group_loop(struct netreel_group group,
                                  uint32_t index,
                                  struct netreel_loop *event_loop);

/**
 * The loop that the chooser picks next. Any thread.
 */
netreel_status netreel_group_next(struct netreel_group group, struct netreel_loop *event_loop);

/**
 * The totals of the group's loops, after shutdown too. Any thread.
 */
netreel_status netreel_group_metrics(struct netreel_group group, struct netreel_metrics *metrics);

/**
 * The loaded library's version, as major * 1000000 + minor * 1000 + patch. It serves a program
 * if its major equals that of the program's header and its minor is no lower.
 */
uint32_t netreel_version(void);

/**
 * The same as a static string, such as `"1.2.3"`.
 */
const char *netreel_version_string(void);

/**
 * Sends messages up to `level` to `callback`, in place of any earlier one. NULL turns it off.
 * `on_release` may be NULL; it runs once the callback has been replaced and is no longer running.
 * Any thread.
 *
 * Apart from this, `NETREEL_LOG=off|error|warn|info|debug` in the environment prints to stderr.
 */
netreel_status netreel_set_log_callback(uint32_t level,
                                        netreel_log_callback callback,
                                        netreel_release on_release,
                                        void *user);

/**
 * Makes an empty recipe. Handlers are added from head to tail, each under a name of its own, up
 * to 128. Whatever is given a recipe takes its handlers as they are then. Any thread.
 */
netreel_status netreel_pipeline_new(struct netreel_pipeline *pipeline);

/**
 * Frees a recipe. Servers and channels that were given it are not affected. Any thread.
 */
netreel_status netreel_pipeline_free(struct netreel_pipeline pipeline);

/**
 * Adds a handler at the tail. The table is copied. `user` is shared by all channels, on all
 * their loops. Any thread.
 */
netreel_status netreel_pipeline_add(struct netreel_pipeline pipeline,
                                    const char *name,
                                    const struct netreel_handler *handler,
                                    void *user);

/**
 * Puts a recipe's handlers into a live channel, at a `NETREEL_PLACE_*`. `name` is not used for
 * first and last. The change applies from the very next byte: input that a decoder has not
 * consumed goes through a handler that is put in front of it, or in its place. Any thread.
 */
netreel_status netreel_channel_insert(struct netreel_channel channel,
                                      uint32_t place,
                                      const char *name,
                                      struct netreel_pipeline handlers);

/**
 * Removes a handler from a live channel. A decoder passes on what it held. The handler's
 * `on_removed` comes after the outermost callback has returned. Any thread.
 */
netreel_status netreel_channel_remove(struct netreel_channel channel, const char *name);

/**
 * The context of the handler called `name`, or `NETREEL_ERR_NOT_FOUND`. Only on the channel's loop.
 */
netreel_status netreel_channel_find(struct netreel_channel channel,
                                    const char *name,
                                    struct netreel_context *ctx);

/**
 * Makes a pool, with one thread so far. Any thread.
 */
netreel_status netreel_pool_new(const struct netreel_pool_options *options,
                                struct netreel_pool *pool);

/**
 * Frees the handle. Except on a loop or in the pool, it first waits until the pool is idle. The
 * threads end once no recipe, server or channel has one of the pool's handlers.
 */
netreel_status netreel_pool_free(struct netreel_pool pool);

/**
 * Runs `work` on the pool and then, if it is not NULL, `on_done` on `event_loop`, whose group
 * does not finish shutting down before that. Fails with `NETREEL_ERR_QUEUE_FULL` at
 * `max_pending_jobs`. Without `on_done`, `event_loop` is not used. Any thread.
 */
netreel_status netreel_pool_submit(struct netreel_pool pool,
                                   void (*work)(void *user),
                                   struct netreel_loop event_loop,
                                   netreel_callback on_done,
                                   void *user);

/**
 * Adds an inbound handler whose callbacks run on `pool`, where they may block. It sees a
 * channel's events in order and one at a time, on any of the pool's threads, and counts as work
 * in flight. A pause, close or pipeline change that it makes applies from the next frame. The
 * channel pauses while 256 KiB wait for it. Its timers and completions run on the loop.
 *
 * Put it directly behind its decoder. With another reading handler in between, each frame waits
 * until the last has been handled, which costs tens of microseconds a frame.
 */
netreel_status netreel_pipeline_add_pooled(struct netreel_pipeline pipeline,
                                           const char *name,
                                           const struct netreel_handler *handler,
                                           void *user,
                                           struct netreel_pool pool);

/**
 * Adds a decoder for the PROXY protocol header, version 1 or 2, that a balancer sends first. It
 * goes before every other handler, TLS included, and removes itself once it has the header.
 *
 * Later handlers see `on_active` only then, with the channel's addresses replaced by the
 * header's. Without a valid header they get `NETREEL_ERR_PROXY_PROTOCOL` or
 * `NETREEL_ERR_TIMED_OUT`, and neither `on_active` nor `on_inactive`. A peer that leaves without
 * sending anything is no error. The header is believed, so let only the balancer reach the
 * listener. Any thread.
 */
netreel_status netreel_pipeline_add_proxy_protocol_decoder(struct netreel_pipeline pipeline,
                                                           const char *name,
                                                           const struct netreel_proxy_protocol_options *options);

/**
 * Binds `address` and starts accepting. Each connection gets the recipe's handlers.
 *
 * An address is `host:port`, `[v6]:port`, `unix:path` or `unix:@abstract`. Port 0 picks a free
 * one. A host name is resolved inside this call. A Unix path that nobody listens on any more is
 * reused, and the path is removed when the server closes. Any thread.
 */
netreel_status netreel_listen(const char *address,
                              struct netreel_pipeline pipeline,
                              const struct netreel_listen_options *options,
                              struct netreel_server *server);

/**
 * Like `netreel_listen`, on a socket that is already listening, such as one from systemd.
 * On success the library owns `fd`, and the caller must not use or close it.
 */
netreel_status netreel_listen_descriptor(int32_t fd,
                                         struct netreel_pipeline pipeline,
                                         const struct netreel_listen_options *options,
                                         struct netreel_server *server);

/**
 * The address that the server is bound to, with its real port. Any thread.
 */
netreel_status netreel_server_address(struct netreel_server server, char *buffer, size_t capacity);

/**
 * How many of the server's channels are open. Any thread.
 */
netreel_status netreel_server_connections(struct netreel_server server, uint64_t *count);

/**
 * Stops accepting. Clients wait in the backlog. Any thread.
 */
netreel_status netreel_server_pause(struct netreel_server server);

/**
 * Accepts again. Any thread.
 */
netreel_status netreel_server_resume(struct netreel_server server);

/**
 * Closes the listening socket, soon. Its channels stay open. Any thread.
 */
netreel_status netreel_server_close(struct netreel_server server);

/**
 * Closes the listening socket and drains the server's channels as a group's shutdown would,
 * aborting those that are still busy after `timeout_ns`. Zero means 15 s, or the time that a
 * shutdown of its workers has left. It returns at once. `on_drained` may be NULL; it runs on any
 * thread when the last channel has gone. Any thread.
 *
 * A later call with a timeout other than zero can bring the deadline forward, never back.
 */
netreel_status netreel_server_drain(struct netreel_server server,
                                    uint64_t timeout_ns,
                                    netreel_release on_drained,
                                    void *user);

/**
 * Waits until the listening socket has closed and, after `netreel_server_drain`, the channels
 * too. Fails with `NETREEL_ERR_TIMED_OUT`, or `NETREEL_ERR_WRONG_THREAD` on a loop that the
 * server uses and, after a drain, in a pooled handler of one of its channels.
 */
netreel_status netreel_server_await(struct netreel_server server, uint64_t timeout_ns);

/**
 * Closes the listening socket and frees the handle. The channels stay open. Except on a loop, it
 * waits until the address is free again.
 */
netreel_status netreel_server_free(struct netreel_server server);

/**
 * Makes a server's configuration. Files are read now, on the caller's thread: one that cannot be
 * read gives `NETREEL_ERR_IO`, and a bad certificate or key `NETREEL_ERR_TLS`. In a build without
 * TLS, every TLS call gives `NETREEL_ERR_UNSUPPORTED`. Any thread.
 */
netreel_status netreel_tls_server_new(const struct netreel_tls_options *options,
                                      struct netreel_tls *tls);

/**
 * Makes a client's configuration, in the same way. With NULL options it verifies servers against
 * the system's roots. Any thread.
 */
netreel_status netreel_tls_client_new(const struct netreel_tls_options *options,
                                      struct netreel_tls *tls);

/**
 * Has a server present another certificate to clients that ask, by SNI, for `server_name`:
 * `example.com`, or `*.example.com` for any one label. It replaces an earlier one for that name.
 * Only the certificate and key of `options` are used. Any thread.
 */
netreel_status netreel_tls_set_certificate(struct netreel_tls tls,
                                           const char *server_name,
                                           const struct netreel_tls_options *options);

/**
 * Reads every file again, and takes `options` in place of the old ones unless it is NULL. New
 * handshakes use the result and resume no older session; open channels go on as they are. After
 * a failure nothing has changed. Options that drop the trusted issuers must set `verify` to say
 * that this is meant. Any thread.
 */
netreel_status netreel_tls_reload(struct netreel_tls tls,
                                  const struct netreel_tls_options *options);

/**
 * Frees the handle. Recipes and channels that use the configuration are not affected. Any thread.
 */
netreel_status netreel_tls_free(struct netreel_tls tls);

/**
 * Adds TLS, usually at the head. A client checks the certificate against `server_name`, or if that
 * is NULL against the host that it connected to. For a server it is NULL. A built-in framing
 * decoder or prepender before it is `NETREEL_ERR_INVALID_ARGUMENT`. Any thread.
 *
 * Later handlers see `on_active` after a verified handshake, and the `NETREEL_PROPERTY_TLS_*` are
 * set by then. If it fails they get `on_error`, and neither `on_active` nor `on_inactive`; the
 * error is also the channel's cause. `on_connect` speaks only of the socket. Earlier writes wait
 * for the handshake, and so does a close behind them.
 *
 * For STARTTLS, write the last plaintext and then `netreel_channel_insert` a recipe with this
 * handler first. Later handlers get `NETREEL_EVENT_TLS_HANDSHAKE` in place of `on_active`.
 */
netreel_status netreel_pipeline_add_tls(struct netreel_pipeline pipeline,
                                        const char *name,
                                        struct netreel_tls tls,
                                        const char *server_name);

/**
 * Opens a UDP channel bound to `address`, which may be NULL if there is a `remote_address`. Host
 * names are resolved inside this call. Any thread.
 *
 * Each datagram is one read and each write is one datagram; a decoder never joins two. While a
 * datagram is being handled, by a pooled handler too, `netreel_channel_remote_address` gives its
 * sender and `netreel_write` answers it. At any other time an unconnected channel needs
 * `netreel_write_to`. Errors, such as a connected channel's ICMP errors, are events and never
 * close the channel. On `0.0.0.0` or `[::]`, a peer is answered from the address that it wrote to.
 */
netreel_status netreel_udp_open(const char *address,
                                struct netreel_pipeline pipeline,
                                const struct netreel_udp_options *options,
                                struct netreel_channel *channel);

/**
 * Like `netreel_write` on a UDP channel, to a numeric `address`. Any thread.
 */
netreel_status netreel_write_to(struct netreel_context ctx,
                                const char *address,
                                const void *data,
                                size_t len);

/**
 * Watches `fd`, which stays the caller's, level-triggered. Close it after the last callback, or
 * on the loop after `netreel_watch_cancel`. `watch` may be NULL. Any thread.
 */
netreel_status netreel_loop_watch(struct netreel_loop event_loop,
                                  int32_t fd,
                                  uint32_t events,
                                  netreel_watch_callback callback,
                                  void *user,
                                  struct netreel_watch *watch);

/**
 * Changes what is watched for. Any thread.
 */
netreel_status netreel_watch_modify(struct netreel_watch watch, uint32_t events);

/**
 * Ends the watch. Its last callback follows on the loop. Any thread.
 */
netreel_status netreel_watch_cancel(struct netreel_watch watch);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* NETREEL_H */
