package netreel;

import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.AbstractExecutorService;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.RunnableFuture;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * What a loop and a group have in common. Each producer's tasks run in order on a loop. Timers are
 * never early, and equal deadlines fire in the order set. A task that throws is logged.
 * Cancelling a task never interrupts its loop.
 */
public abstract sealed class LoopExecutor extends AbstractExecutorService
    implements ScheduledExecutorService permits EventLoop, EventLoopGroup {
  LoopExecutor() {}

  /** The loop for the next task or channel: a group's chooser picks it, and a loop gives itself. */
  public abstract EventLoop next();

  /** Whether the caller is running on this loop, or on one of this group's. */
  public abstract boolean inEventLoop();

  /** The counters, as they are now. */
  public abstract Metrics metrics();

  abstract EventLoopGroup group();

  /** Whether a loop stands still while the caller waits: it is on it, or runs it between calls. */
  abstract boolean dependsOnCaller();

  /**
   * Queues a task. One that is accepted runs, at shutdown too.
   *
   * @throws java.util.concurrent.RejectedExecutionException if the queue is full or the loop ended
   */
  @Override
  public final void execute(Runnable task) {
    Objects.requireNonNull(task, "task");
    next().dispatcher.tasks.execute(task);
  }

  /** Runs the task once, after {@code delay}. */
  public final ScheduledFuture<?> schedule(Runnable task, Duration delay) {
    return schedule(task, TimeUnit.NANOSECONDS.convert(delay), TimeUnit.NANOSECONDS);
  }

  @Override
  public final ScheduledFuture<?> schedule(Runnable task, long delay, TimeUnit unit) {
    return start(task, unit.toNanos(delay), 0);
  }

  @Override
  public final <V> ScheduledFuture<V> schedule(Callable<V> task, long delay, TimeUnit unit) {
    Objects.requireNonNull(task, "task");
    return start(new Timer.Computation(task), unit.toNanos(delay), 0);
  }

  @Override
  public final ScheduledFuture<?> scheduleAtFixedRate(
      Runnable task, long initialDelay, long period, TimeUnit unit) {
    return start(task, unit.toNanos(initialDelay), unit.toNanos(Checks.positive(period, "period")));
  }

  @Override
  public final ScheduledFuture<?> scheduleWithFixedDelay(
      Runnable task, long initialDelay, long delay, TimeUnit unit) {
    return start(task, unit.toNanos(initialDelay), -unit.toNanos(Checks.positive(delay, "delay")));
  }

  private <V> Timer<V> start(Object task, long delayNanos, long period) {
    Objects.requireNonNull(task, "task");
    Timers timers = next().dispatcher.timers;
    return timers.schedule(new Timer<V>(timers, task, delayNanos, period));
  }

  /** Starts the whole group's graceful shutdown. */
  @Override
  public final void shutdown() {
    group().shutdownGracefully();
  }

  /**
   * Shuts the whole group down with no time to drain. Tasks from {@code submit} are cancelled,
   * not returned, and those from {@code execute} still run.
   */
  @Override
  public final List<Runnable> shutdownNow() {
    group().shutdownGracefully(Duration.ZERO, Duration.ZERO);
    return List.of();
  }

  @Override
  public final boolean isShutdown() {
    return group().lifetime.isShuttingDown();
  }

  @Override
  public final boolean isTerminated() {
    return group().lifetime.isOver();
  }

  @Override
  public final boolean awaitTermination(long timeout, TimeUnit unit) throws InterruptedException {
    return group().lifetime.await(unit.toNanos(timeout));
  }

  @Override
  public final <T> T invokeAny(Collection<? extends Callable<T>> tasks)
      throws InterruptedException, ExecutionException {
    LoopFuture.checkWait(dependsOnCaller());
    return super.invokeAny(tasks);
  }

  @Override
  public final <T> T invokeAny(Collection<? extends Callable<T>> tasks, long timeout, TimeUnit unit)
      throws InterruptedException, ExecutionException, TimeoutException {
    LoopFuture.checkWait(dependsOnCaller());
    return super.invokeAny(tasks, timeout, unit);
  }

  @Override
  protected final <T> RunnableFuture<T> newTaskFor(Runnable task, T value) {
    return newTaskFor(Executors.callable(task, value));
  }

  @Override
  protected final <T> RunnableFuture<T> newTaskFor(Callable<T> task) {
    return new Submitted<>(task);
  }

  /** A task from {@code submit}, which is the only kind whose waiters hear of a cancellation. */
  final class Submitted<T> extends FutureTask<T> {
    private Submitted(Callable<T> task) {
      super(task);
    }

    /** An interrupt would outlast the task, and reach every handler on the loop. */
    @Override
    public boolean cancel(boolean mayInterruptIfRunning) {
      return super.cancel(false);
    }

    @Override
    public T get() throws InterruptedException, ExecutionException {
      LoopFuture.checkWait(this, LoopExecutor.this::dependsOnCaller);
      return super.get();
    }

    @Override
    public T get(long timeout, TimeUnit unit)
        throws InterruptedException, ExecutionException, TimeoutException {
      LoopFuture.checkWait(this, LoopExecutor.this::dependsOnCaller);
      return super.get(timeout, unit);
    }
  }
}
