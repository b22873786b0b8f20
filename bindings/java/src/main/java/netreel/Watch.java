package netreel;

import java.util.Objects;
import java.util.concurrent.CompletableFuture;

/** A descriptor that a loop watches, level-triggered. Closing the watch leaves it open. */
public final class Watch implements AutoCloseable {
  /** A read would not block. A hang-up or an error counts. */
  public static final int READABLE = Constants.READABLE;

  /** A write would not block. A hang-up or an error counts. */
  public static final int WRITABLE = Constants.WRITABLE;

  /** Hears of a ready descriptor. */
  @FunctionalInterface
  public interface Listener {
    /** Runs on the loop in every turn in which the descriptor is ready. Throwing ends the watch. */
    void ready(Watch watch, int events) throws Exception;
  }

  private final SharedFuture closed;
  private final Listener listener;
  private long id;

  Watch(EventLoop loop, int descriptor, int events, Listener listener) {
    this.listener = Objects.requireNonNull(listener, "listener");
    closed = new SharedFuture(loop::dependsOnCaller);
    // The listener may run, and close the watch, before the native call has returned.
    synchronized (this) {
      id =
          Callbacks.handOver(
              this::onCall,
              token -> Native.loopWatch(loop.dispatcher.id, descriptor, events, token));
    }
  }

  private long onCall(Callbacks.Call call) {
    if (call.isLast()) {
      closed.end(call.status() == Constants.ERR_CANCELLED ? null : call.error());
      return 0;
    }
    try {
      listener.ready(this, (int) call.value());
    } catch (Throwable cause) {
      Log.warn("ending a watch whose listener failed", cause);
      close();
    }
    return 0;
  }

  /** Changes what is watched for. */
  public synchronized void modify(int events) {
    Native.watchModify(id, events);
  }

  /** Completes when the watch has ended, after which the descriptor may be closed. */
  public CompletableFuture<Void> closeFuture() {
    return closed;
  }

  /** Ends the watch. */
  @Override
  public synchronized void close() {
    Native.watchCancel(id);
  }
}
