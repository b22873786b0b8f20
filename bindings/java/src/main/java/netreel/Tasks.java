package netreel;

import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** A loop's tasks. They wait in Java, and one native task stands for all of them. */
final class Tasks {
  /** How many run between two looks at the clock. */
  private static final int STRIDE = 64;

  /** How long tasks run in one turn at an I/O ratio of 50. */
  private static final long EVEN_SHARE_NANOS = 100_000;

  private static final long STALL_NANOS = 10_000;

  private final TaskQueue queue = new TaskQueue();
  private final AtomicBoolean awake = new AtomicBoolean();
  private final AtomicLong rejected = new AtomicLong();
  private final Dispatcher dispatcher;
  private final long limit;
  private final long shareNanos;
  private volatile boolean started;
  private boolean pastDeadline;

  Tasks(Dispatcher dispatcher, long limit, int ioRatio) {
    this.dispatcher = dispatcher;
    this.limit = limit;
    shareNanos = ioRatio == 100 ? Long.MAX_VALUE : EVEN_SHARE_NANOS * (100 - ioRatio) / ioRatio;
  }

  void execute(Runnable task) {
    if (!offer(task, limit)) {
      rejected.incrementAndGet();
      throw new RejectedExecutionException(
          started && !queue.isClosed()
              ? limit + " tasks are waiting for the loop already"
              : "the loop has shut down");
    }
  }

  /** For the binding's own work, which only the loop's end refuses. */
  boolean handOver(Runnable task) {
    return offer(task, Long.MAX_VALUE);
  }

  private boolean offer(Runnable task, long most) {
    // Once a loop has a thread, that thread sees to every task that the queue accepts.
    if (!started) {
      if (!Native.loopWake(dispatcher.id)) {
        return false;
      }
      started = true;
    }
    if (!queue.offer(task, most)) {
      return false;
    }
    wake();
    return true;
  }

  private void wake() {
    if (!awake.get() && awake.compareAndSet(false, true)) {
      Native.loopWake(dispatcher.id);
    }
  }

  /** {@code inTime} is false once a shutdown's deadline has passed. */
  void run(boolean inTime) {
    pastDeadline |= !inTime;
    try {
      long began = System.nanoTime();
      long left = queue.size();
      while (left > 0 && runSome((int) Math.min(left, STRIDE))) {
        left -= STRIDE;
        if (left > 0 && System.nanoTime() - began >= shareNanos) {
          break;
        }
      }
    } finally {
      awake.set(false);
      if (queue.size() > 0) {
        wake();
      }
    }
  }

  /** Returns whether there were so many. */
  private boolean runSome(int count) {
    for (int i = 0; i < count; i++) {
      Runnable task = queue.poll();
      if (task == null) {
        // Its producer was stopped between claiming the slot and filling it.
        // Yielding would not get it a core; a short sleep does.
        LockSupport.parkNanos(STALL_NANOS);
        return false;
      }
      try {
        if (pastDeadline && task instanceof LoopExecutor.Submitted<?> future) {
          future.cancel(false);
        } else {
          task.run();
        }
      } catch (Throwable cause) {
        Log.warn("a task failed", cause);
      }
    }
    return true;
  }

  void finish() {
    queue.close();
    EventLoopGroup group = dispatcher.loop.parent();
    while (queue.size() > 0) {
      pastDeadline |= group != null && group.lifetime.isPastDeadline();
      runSome(1);
    }
  }

  long pending() {
    return queue.size();
  }

  long taken() {
    return queue.taken();
  }

  long rejected() {
    return rejected.get();
  }
}
