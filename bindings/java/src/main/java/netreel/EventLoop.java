package netreel;

import java.time.Duration;
import java.util.List;
import java.util.Objects;

/** One thread that serves many channels, and runs tasks and timers between their events. */
public final class EventLoop extends LoopExecutor {
  final Dispatcher dispatcher;
  private final EventLoopGroup parent;

  /** The thread that runs an embedded loop, once that is known. */
  volatile Thread owner;

  EventLoop(EventLoopGroup parent, long id, EventLoopGroup.Builder options) {
    this.parent = parent;
    dispatcher = new Dispatcher(this, id, options, parent == null);
  }

  /** The loop that the caller is running on, or null. */
  public static EventLoop current() {
    Dispatcher running = Dispatcher.CURRENT.get();
    return running == null ? null : running.loop;
  }

  /** The loop's group, or null for the loop of an {@link EmbeddedChannel}. */
  public EventLoopGroup parent() {
    return parent;
  }

  @Override
  EventLoopGroup group() {
    if (parent == null) {
      throw new UnsupportedOperationException("an embedded channel's loop ends with the channel");
    }
    return parent;
  }

  @Override
  public EventLoop next() {
    return this;
  }

  @Override
  public boolean inEventLoop() {
    return dispatcher.isCurrent();
  }

  @Override
  boolean dependsOnCaller() {
    return inEventLoop() || owner == Thread.currentThread();
  }

  @Override
  public Metrics metrics() {
    return Metrics.of(Native.loopMetrics(dispatcher.id), List.of(this));
  }

  /** Runs the task after this turn's other tasks, just before the turn's flush. */
  public void executeAfterEventLoopIteration(Runnable task) {
    Objects.requireNonNull(task, "task");
    Callbacks.Callback callback = Callbacks.completion(late -> task.run());
    execute(
        () ->
            Callbacks.handOverVoid(
                callback, token -> Native.loopExecuteTail(dispatcher.id, token)));
  }

  /** Has the loop move everything to a new selector before its next select. */
  public void rebuildSelector() {
    Native.loopRebuildSelector(dispatcher.id);
  }

  /**
   * Watches a descriptor, which stays the caller's.
   *
   * @param events {@link Watch#READABLE}, {@link Watch#WRITABLE} or both
   */
  public Watch watch(int descriptor, int events, Watch.Listener listener) {
    return new Watch(this, descriptor, events, listener);
  }

  /**
   * Runs one turn of an {@linkplain EventLoopGroup.Builder#embedded embedded} loop, waiting up to
   * {@code timeout} for work. The first thread to call it owns the loop.
   *
   * @return false once the group has shut down
   */
  public boolean runOnce(Duration timeout) {
    return group().lifetime.runOnce(Checks.nanos(timeout, "timeout"));
  }

  /** A descriptor that is readable whenever an embedded loop has a turn to run. */
  public int descriptor() {
    return Native.loopDescriptor(dispatcher.id);
  }
}
