package netreel;

import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/** A group's threads and its end, which comes when the native loops and those threads are done. */
final class GroupLifetime {
  /** Aborting what is left at a shutdown's deadline takes a moment too. */
  private static final long PAST_DEADLINE = TimeUnit.MILLISECONDS.toNanos(500);

  private static final long DEFAULT_TIMEOUT = TimeUnit.SECONDS.toNanos(15);
  private static final long LOOK_AGAIN = TimeUnit.MILLISECONDS.toNanos(10);

  private final EventLoopGroup group;
  private final ThreadFactory factory;
  private final boolean embedded;
  private final List<Thread> threads = new CopyOnWriteArrayList<>();
  private final CountDownLatch over = new CountDownLatch(1);
  private final SharedFuture terminated;

  final PooledChannels pooled = new PooledChannels();

  /** The native group, and each loop that has Java work left. */
  private final AtomicInteger parties;

  private volatile boolean shuttingDown;
  private volatile long deadline = Long.MAX_VALUE;
  private Metrics lastMetrics;

  GroupLifetime(EventLoopGroup group, ThreadFactory factory, boolean embedded) {
    this.group = group;
    this.factory = factory;
    this.embedded = embedded;
    parties = new AtomicInteger(embedded ? 2 : 1);
    terminated = new SharedFuture(() -> group.dependsOnCaller() || isHeldUpByCaller());
  }

  /** Whether the caller is in a task or a handler, whose end the shutdown waits for. */
  boolean isHeldUpByCaller() {
    return group.inEventLoop() || pooled.isInHandler(channel -> true);
  }

  void startThread(Dispatcher dispatcher, String name) {
    Runnable body = () -> runToEnd(dispatcher);
    Thread thread = factory == null ? new Thread(body, name) : factory.newThread(body);
    if (factory == null) {
      // Or else it would depend on which thread happened to use the loop first.
      thread.setDaemon(false);
    } else if (isVirtual(Objects.requireNonNull(thread, "the thread factory gave null"))) {
      throw new IllegalArgumentException(
          "a loop would keep a virtual thread's carrier for good; give the group platform threads,"
              + " and virtual ones to the bootstrap's executor()");
    }
    parties.incrementAndGet();
    try {
      threads.add(thread);
      thread.start();
    } catch (Throwable failure) {
      threads.remove(thread);
      leave();
      throw failure;
    }
  }

  private static boolean isVirtual(Thread thread) {
    try {
      return (Boolean) Thread.class.getMethod("isVirtual").invoke(thread);
    } catch (ReflectiveOperationException beforeJava19) {
      return false;
    }
  }

  private void runToEnd(Dispatcher dispatcher) {
    try {
      dispatcher.drive(
          () -> {
            Native.loopRun(dispatcher, dispatcher.id);
            dispatcher.finish();
            return null;
          });
    } finally {
      leave();
    }
  }

  boolean runOnce(long timeoutNanos) {
    if (!embedded) {
      throw new IllegalStateException("only an embedded loop is run by its caller");
    }
    if (isOver()) {
      return false;
    }
    EventLoop loop = group.loops().get(0);
    Dispatcher dispatcher = loop.dispatcher;
    boolean finished =
        dispatcher.drive(
            () -> {
              boolean last = Native.loopRunOnce(dispatcher, dispatcher.id, timeoutNanos);
              if (loop.owner == null) {
                loop.owner = Thread.currentThread();
              }
              if (last) {
                dispatcher.finish();
              }
              return last;
            });
    if (finished) {
      leave();
    }
    return !finished;
  }

  /** Whether the loop is embedded, and is this thread's or nobody's yet. */
  boolean isRunByCaller() {
    Thread owner = group.loops().get(0).owner;
    return embedded && (owner == null || owner == Thread.currentThread());
  }

  /** Returns false if the time ran out first. Another thread may complete {@code goal}. */
  boolean runUntil(Future<?> goal, Duration timeout) {
    long began = System.nanoTime();
    while (!goal.isDone() && runOnce(LOOK_AGAIN)) {
      if (System.nanoTime() - began > timeout.toNanos()) {
        return goal.isDone();
      }
    }
    return true;
  }

  void leave() {
    if (parties.decrementAndGet() == 0) {
      synchronized (this) {
        lastMetrics = metrics();
        Native.groupFree(group.id);
      }
      over.countDown();
      terminated.end(null);
    }
  }

  synchronized Metrics metrics() {
    return lastMetrics != null ? lastMetrics : Metrics.of(Native.groupMetrics(group.id), group);
  }

  /** As in the library, a timeout of zero is the default, and never hurries a shutdown. */
  void shutDown(long quietNanos, long timeoutNanos) {
    if (bringDeadlineForward(timeoutNanos)) {
      pooled.reclaimAfter(deadline - Timers.realTime(), channel -> true, terminated);
    }
    Dispatcher running = Dispatcher.CURRENT.get();
    if (running != null) {
      running.settle();
    }
    Native.groupShutdown(group.id, timeoutNanos, quietNanos);
  }

  /** Returns whether it has moved. */
  private synchronized boolean bringDeadlineForward(long timeoutNanos) {
    long before = deadline;
    if (timeoutNanos != 0 || !shuttingDown) {
      long timeout = timeoutNanos == 0 ? DEFAULT_TIMEOUT : timeoutNanos;
      deadline = Math.min(deadline, Timers.later(Timers.realTime(), timeout));
      shuttingDown = true;
    }
    return deadline < before;
  }

  boolean isShuttingDown() {
    return shuttingDown;
  }

  boolean isPastDeadline() {
    return shuttingDown && Timers.realTime() >= deadline;
  }

  boolean isOver() {
    return over.getCount() == 0;
  }

  CompletableFuture<Void> future() {
    return terminated;
  }

  /** Waits for as long as the shutdown may take, which another thread may shorten meanwhile. */
  boolean awaitShutdown() throws InterruptedException {
    boolean isLast;
    do {
      isLast = isPastDeadline();
    } while (!await(PAST_DEADLINE) && !isLast);
    // What the termination future calls may keep a loop's thread for longer.
    return isOver() && await(deadline - Timers.realTime());
  }

  boolean await(long timeoutNanos) throws InterruptedException {
    LoopFuture.checkWait(terminated, this::isHeldUpByCaller);
    long began = System.nanoTime();
    if (isRunByCaller()) {
      long left = Math.max(0, timeoutNanos);
      while (runOnce(left) && left > 0) {
        left = Math.max(0, timeoutNanos - (System.nanoTime() - began));
      }
      return isOver();
    }
    if (!over.await(timeoutNanos, TimeUnit.NANOSECONDS)) {
      return false;
    }
    for (Thread thread : threads) {
      if (thread != Thread.currentThread()) {
        TimeUnit.NANOSECONDS.timedJoin(thread, timeoutNanos - (System.nanoTime() - began));
      }
    }
    return true;
  }
}
