package netreel;

import java.util.concurrent.RejectedExecutionException;

/** A loop's timers. They wait in Java, and one native timer, the alarm, stands for the earliest. */
final class Timers {
  private static final long NEVER = Long.MAX_VALUE;
  private static final long ORIGIN = System.nanoTime();
  private static final int MOST_PER_ALARM = 256;

  private final TimerHeap heap = new TimerHeap();
  private final Dispatcher dispatcher;
  private final boolean virtualClock;
  private final Runnable noteCancelled = this::noteCancelled;
  private long alarm;
  private long alarmDeadline = NEVER;
  private boolean changed;
  private boolean finished;

  /** Cancelled timers stay in the heap until a sweep, which is cheaper than taking each out. */
  private int cancelled;

  private volatile long fired;

  Timers(Dispatcher dispatcher, boolean virtualClock) {
    this.dispatcher = dispatcher;
    this.virtualClock = virtualClock;
  }

  static long later(long time, long delay) {
    long sum = time + Math.max(0, delay);
    return sum < 0 ? NEVER : sum;
  }

  long now() {
    return virtualClock ? Native.loopNow(dispatcher.id) : realTime();
  }

  static long realTime() {
    return System.nanoTime() - ORIGIN;
  }

  EventLoop loop() {
    return dispatcher.loop;
  }

  private boolean isOnLoop() {
    return dispatcher.isCurrent();
  }

  <T extends Timer<?>> T schedule(T timer) {
    if (!add(timer)) {
      throw new RejectedExecutionException("the loop has shut down");
    }
    return timer;
  }

  void addOrCancel(Timer<?> timer) {
    if (!add(timer)) {
      timer.cancel(false);
    }
  }

  private boolean add(Timer<?> timer) {
    if (!isOnLoop()) {
      return dispatcher.tasks.handOver(() -> addOrCancel(timer));
    }
    if (!finished) {
      heap.add(timer);
      changed = true;
    }
    return !finished;
  }

  void noteCancelled() {
    if (isOnLoop()) {
      cancelled++;
      changed = true;
    } else {
      dispatcher.tasks.handOver(noteCancelled);
    }
  }

  void runDue() {
    alarm = 0;
    alarmDeadline = NEVER;
    changed = true;
    long now = now();
    int count = 0;
    for (int i = 0; i < MOST_PER_ALARM && heap.size() > 0 && heap.first().deadline <= now; i++) {
      Timer<?> timer = heap.removeFirst();
      if (timer.isCancelled()) {
        cancelled = Math.max(0, cancelled - 1);
      } else {
        timer.fire();
        count++;
      }
    }
    fired += count;
  }

  void setAlarm() {
    if (!changed) {
      return;
    }
    changed = false;
    if (2 * cancelled > heap.size()) {
      heap.removeCancelled();
      cancelled = 0;
    }
    // An alarm that is too early is left alone: it costs one wake-up, and moving it costs more.
    long deadline = heap.size() == 0 ? NEVER : heap.first().deadline;
    if (deadline < alarmDeadline) {
      if (alarm != 0) {
        Native.timerCancel(alarm);
      }
      alarmDeadline = deadline;
      alarm = Native.loopSetAlarm(dispatcher.id, Math.max(0, deadline - now()));
    }
  }

  void finish() {
    finished = true;
    while (heap.size() > 0) {
      heap.removeFirst().cancel(false);
    }
  }

  long fired() {
    return fired;
  }
}
