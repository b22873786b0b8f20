package netreel;

import java.time.Duration;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadFactory;
import java.util.function.Function;

/**
 * Event loops, and a chooser that shares channels and tasks among them. A loop's thread starts when
 * the loop is first used, and keeps the JVM alive until the group has shut down.
 */
public final class EventLoopGroup extends LoopExecutor
    implements Iterable<EventLoop>, AutoCloseable {
  final long id;
  final GroupLifetime lifetime;
  private final List<EventLoop> loops;
  private final Function<List<EventLoop>, EventLoop> chooser;

  /** Makes as many loops as {@code NETREEL_THREADS} says, or else twice the usable CPUs. */
  public EventLoopGroup() {
    this(builder());
  }

  /** Makes so many loops. As in Netty, zero means the default. */
  public EventLoopGroup(int threads) {
    this(builder().threads(threads));
  }

  private EventLoopGroup(Builder options) {
    chooser = options.chooser;
    lifetime = new GroupLifetime(this, options.threadFactory, options.embedded);
    id =
        Callbacks.handOver(
            this::onCall, token -> Native.groupNew(options.name, options.values(), token));
    loops =
        Arrays.stream(Native.groupLoops(id))
            .mapToObj(loop -> new EventLoop(this, loop, options))
            .toList();
  }

  /** For a group with other settings. */
  public static Builder builder() {
    return new Builder();
  }

  private long onCall(Callbacks.Call call) {
    switch (call.kind()) {
      case START_THREAD -> lifetime.startThread(find(call.value()).dispatcher, call.text());
      case LAST -> lifetime.leave();
      default -> {
        int index = loops.indexOf(chooser.apply(loops));
        if (index < 0) {
          throw new IllegalStateException("the chooser returned a loop of another group");
        }
        return index;
      }
    }
    return 1;
  }

  private EventLoop find(long loopId) {
    for (EventLoop loop : loops) {
      if (loop.dispatcher.id == loopId) {
        return loop;
      }
    }
    throw new IllegalStateException("the loop is not in this group");
  }

  @Override
  EventLoopGroup group() {
    return this;
  }

  @Override
  public EventLoop next() {
    if (loops.size() == 1) {
      return loops.get(0);
    }
    try {
      return find(Native.groupNext(id));
    } catch (IllegalStateException freed) {
      throw new RejectedExecutionException("the group has shut down", freed);
    }
  }

  /** The loops, in order. */
  public List<EventLoop> loops() {
    return loops;
  }

  @Override
  public Iterator<EventLoop> iterator() {
    return loops.iterator();
  }

  @Override
  public boolean inEventLoop() {
    EventLoop current = EventLoop.current();
    return current != null && current.parent() == this;
  }

  @Override
  boolean dependsOnCaller() {
    return inEventLoop() || loops.get(0).dependsOnCaller();
  }

  /** The totals of the loops' counters, after shutdown too. */
  @Override
  public Metrics metrics() {
    return lifetime.metrics();
  }

  /** Shuts down with no quiet period and a timeout of 15 seconds, unless a shutdown has begun. */
  public CompletableFuture<Void> shutdownGracefully() {
    lifetime.shutDown(0, 0);
    return terminationFuture();
  }

  /**
   * Starts a draining shutdown: servers stop accepting, handlers are told, each channel closes when
   * its work in flight is done, queued tasks run and timers are cancelled. A later call can bring
   * the deadline and the quiet period forward, and never puts them back.
   *
   * @param quietPeriod a loop stops only after this long without a task
   * @param timeout channels that are still busy after this long are aborted
   * @return the {@link #terminationFuture}
   */
  public CompletableFuture<Void> shutdownGracefully(Duration quietPeriod, Duration timeout) {
    lifetime.shutDown(Checks.nanos(quietPeriod, "quietPeriod"), Checks.timeout(timeout, "timeout"));
    return terminationFuture();
  }

  /** Completes when every loop has stopped. */
  public CompletableFuture<Void> terminationFuture() {
    return lifetime.future();
  }

  /** Shuts down gracefully and, except on its loops or in its handlers, waits for its threads. */
  @Override
  public void close() {
    shutdownGracefully();
    try {
      if (!lifetime.isHeldUpByCaller() && !lifetime.awaitShutdown()) {
        Log.warn("a handler or task is still running at the shutdown deadline");
      }
    } catch (InterruptedException interruption) {
      Thread.currentThread().interrupt();
    }
  }

  /** A group's settings. */
  public static final class Builder {
    long maxPendingTasks = 1 << 22;
    int ioRatio = 50;
    private String name = "netreel";
    private long threads;
    private int builtInChooser = Constants.CHOOSER_ROUND_ROBIN;
    private Function<List<EventLoop>, EventLoop> chooser;
    private ThreadFactory threadFactory;
    private boolean embedded;
    private long rebuildThreshold;
    private long busyPollNanos;
    private long slowCallbackNanos;
    private long bufferBudget;

    private Builder() {}

    /** Threads are called NAME-0, NAME-1 and so on. */
    public Builder name(String name) {
      this.name = Objects.requireNonNull(name, "name");
      return this;
    }

    /** The number of loops, up to 1024. Zero means the default. */
    public Builder threads(int count) {
      threads = Checks.atLeast(0, count, "threads");
      return this;
    }

    /** Supplies the loops' threads, and names them. They must be platform threads. */
    public Builder threadFactory(ThreadFactory factory) {
      threadFactory = Objects.requireNonNull(factory, "factory");
      return this;
    }

    /** Picks the loop with the fewest channels, rather than each in turn. */
    public Builder leastConnections() {
      builtInChooser = Constants.CHOOSER_LEAST_CONNECTIONS;
      chooser = null;
      return this;
    }

    /** Picks one of the loops. It runs on whichever thread needs one, and on several at once. */
    public Builder chooser(Function<List<EventLoop>, EventLoop> chooser) {
      this.chooser = Objects.requireNonNull(chooser, "chooser");
      return this;
    }

    /**
     * Weighs I/O against tasks, from 1 to 100. At the default, 50, a turn runs tasks for about 0.1
     * ms; at 100 it runs all that were waiting.
     */
    public Builder ioRatio(int percent) {
      ioRatio = (int) Checks.positive(percent, "ioRatio");
      return this;
    }

    /** How many tasks may wait on each loop, at least 16. The default is 4,194,304. */
    public Builder maxPendingTasks(long count) {
      maxPendingTasks = Checks.atLeast(16, count, "maxPendingTasks");
      return this;
    }

    /** Rebuilds a selector after so many premature selects in a row. The default is 512. */
    public Builder rebuildThreshold(long count) {
      rebuildThreshold = Checks.positive(count, "rebuildThreshold");
      return this;
    }

    /** How long an idle loop polls before it sleeps. By default it does not. */
    public Builder busyPoll(Duration time) {
      busyPollNanos = Checks.nanos(time, "busyPoll");
      return this;
    }

    /** Logs callbacks that block a loop for longer. The default is 500 ms. */
    public Builder slowCallback(Duration time) {
      slowCallbackNanos = Checks.timeout(time, "slowCallback");
      return this;
    }

    /** Past this much buffer space, the largest stalled holder is aborted. The default is 1 GiB. */
    public Builder bufferBudget(long bytes) {
      bufferBudget = Checks.positive(bytes, "bufferBudget");
      return this;
    }

    /** Makes one loop with no thread, which the caller runs with {@link EventLoop#runOnce}. */
    public Builder embedded() {
      embedded = true;
      return this;
    }

    /** Makes the group. */
    public EventLoopGroup build() {
      return new EventLoopGroup(this);
    }

    private long[] values() {
      return new long[] {
        threads,
        builtInChooser,
        Checks.flag(chooser != null),
        ioRatio,
        Checks.flag(embedded),
        rebuildThreshold,
        busyPollNanos,
        slowCallbackNanos,
        bufferBudget
      };
    }
  }
}
