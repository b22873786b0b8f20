package netreel;

import java.lang.ref.WeakReference;
import java.util.HashMap;
import java.util.Map;

/**
 * The embedded channels that one thread has made and not closed. Each holds one of the process's
 * 4,096 loops. A cleaner will not do, since only this thread may free them.
 */
final class Unclosed {
  static final ThreadLocal<Unclosed> OF_THREAD = ThreadLocal.withInitial(Unclosed::new);

  private static final int BETWEEN_SWEEPS = 256;

  private final Map<Long, WeakReference<EmbeddedChannel>> byHandle = new HashMap<>();
  private int sweepAt = BETWEEN_SWEEPS;

  void add(long handle, EmbeddedChannel channel) {
    byHandle.put(handle, new WeakReference<>(channel));
    if (byHandle.size() < sweepAt) {
      return;
    }
    if (freeUnreachable() < BETWEEN_SWEEPS / 2) {
      // As with direct buffers, the collector cannot tell that anything is running out.
      System.gc();
      freeUnreachable();
    }
    sweepAt = byHandle.size() + BETWEEN_SWEEPS;
  }

  void remove(long handle) {
    byHandle.remove(handle);
  }

  /** Their handlers have gone with them, so their last events go to a loop that knows none. */
  private int freeUnreachable() {
    Dispatcher deaf = new EventLoop(null, 0, EventLoopGroup.builder()).dispatcher;
    var gone = byHandle.keySet().stream().filter(key -> byHandle.get(key).refersTo(null)).toList();
    for (long handle : gone) {
      remove(handle);
      deaf.drive(
          () -> {
            Native.embeddedFree(deaf, handle);
            return null;
          });
    }
    return gone.size();
  }
}
