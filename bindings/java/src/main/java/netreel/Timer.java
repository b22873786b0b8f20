package netreel;

import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Delayed;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicIntegerFieldUpdater;

/** One scheduled task. It is small, since a server may set and cancel one for each request. */
class Timer<V> implements ScheduledFuture<V> {
  private static final int WAITING = 0;
  private static final int RUNNING = 1;
  private static final int SUCCEEDED = 2;
  private static final int FAILED = 3;
  private static final int CANCELLED = 4;

  @SuppressWarnings("rawtypes") // A class literal has no type arguments.
  private static final AtomicIntegerFieldUpdater<Timer> STATE =
      AtomicIntegerFieldUpdater.newUpdater(Timer.class, "state");

  /** A task with a result, told apart from a Runnable that happens to be Callable too. */
  record Computation(Callable<?> callable) {}

  private final Timers timers;

  /** Positive for a fixed rate, negative for a fixed delay, zero for one firing. */
  private final long period;

  long deadline;

  /** Breaks a tie between deadlines. */
  long order;

  /** The Runnable or Computation, and then its result or failure. */
  private Object payload;

  private volatile int state;

  /** Made only if somebody waits. */
  private volatile CompletableFuture<V> outcome;

  Timer(Timers timers, Object task, long delayNanos, long period) {
    this.timers = timers;
    this.payload = task;
    this.period = period;
    this.deadline = Timers.later(timers.now(), delayNanos);
  }

  /** On the loop, when the deadline has come. */
  void fire() {
    run();
  }

  /** Whether the task cannot run while the caller waits. */
  boolean dependsOnCaller() {
    return timers.loop().dependsOnCaller();
  }

  final void run() {
    if (!STATE.compareAndSet(this, WAITING, RUNNING)) {
      return;
    }
    try {
      if (payload instanceof Computation computation) {
        end(SUCCEEDED, computation.callable().call());
        return;
      }
      ((Runnable) payload).run();
    } catch (Throwable cause) {
      if (payload instanceof Runnable) {
        Log.warn("a scheduled task failed", cause);
      }
      end(FAILED, cause);
      return;
    }
    if (period == 0) {
      end(SUCCEEDED, null);
    } else if (STATE.compareAndSet(this, RUNNING, WAITING)) {
      deadline = period > 0 ? Timers.later(deadline, period) : Timers.later(timers.now(), -period);
      timers.addOrCancel(this);
    }
  }

  private void end(int how, Object result) {
    payload = result;
    STATE.compareAndSet(this, RUNNING, how);
    publish();
  }

  @Override
  public final boolean cancel(boolean mayInterruptIfRunning) {
    for (int seen = state; seen == WAITING || (seen == RUNNING && period != 0); seen = state) {
      if (STATE.compareAndSet(this, seen, CANCELLED)) {
        if (seen == WAITING) {
          payload = null;
          timers.noteCancelled();
        }
        publish();
        return true;
      }
    }
    return false;
  }

  @SuppressWarnings("unchecked") // The payload came from a Callable<V>.
  private void publish() {
    CompletableFuture<V> waiting = outcome;
    if (waiting != null) {
      switch (state) {
        case SUCCEEDED -> waiting.complete((V) payload);
        case FAILED -> waiting.completeExceptionally((Throwable) payload);
        case CANCELLED -> waiting.cancel(false);
        default -> {}
      }
    }
  }

  private synchronized CompletableFuture<V> outcome() {
    if (outcome == null) {
      outcome = new LoopFuture<>(this::dependsOnCaller);
    }
    publish();
    return outcome;
  }

  @Override
  public final boolean isCancelled() {
    return state == CANCELLED;
  }

  @Override
  public final boolean isDone() {
    return state > RUNNING;
  }

  @Override
  public final V get() throws InterruptedException, ExecutionException {
    return outcome().get();
  }

  @Override
  public final V get(long timeout, TimeUnit unit)
      throws InterruptedException, ExecutionException, TimeoutException {
    return outcome().get(timeout, unit);
  }

  @Override
  public final long getDelay(TimeUnit unit) {
    return unit.convert(deadline - timers.now(), TimeUnit.NANOSECONDS);
  }

  @Override
  public final int compareTo(Delayed other) {
    return other instanceof Timer<?> timer && timer.timers == timers
        ? Long.compare(deadline, timer.deadline)
        : Long.compare(getDelay(TimeUnit.NANOSECONDS), other.getDelay(TimeUnit.NANOSECONDS));
  }
}
