package netreel;

import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;

/** A group's channels whose handlers run on an executor. */
final class PooledChannels {
  /** How long after a deadline, and then how often, strands are taken from their executors. */
  private static final long SWEEP_NANOS = TimeUnit.MILLISECONDS.toNanos(50);

  final Set<Channel> members = ConcurrentHashMap.newKeySet();

  /** The first member's loop. Every loop runs until the group's last channel has gone. */
  private final CompletableFuture<Timers> clock = new CompletableFuture<>();

  void add(Channel channel) {
    members.add(channel);
    clock.complete(channel.dispatcher.timers);
  }

  /** It searches, which is only before a wait, so that running a handler need not mark a thread. */
  boolean isInHandler(Predicate<Channel> among) {
    return members.stream().anyMatch(one -> one.strand.isCurrent() && among.test(one));
  }

  /**
   * An executor may drop a task that it has accepted, and nothing tells that from a slow one. So
   * from a drain's deadline until it is {@code over}, loops run the strands that are still waiting.
   */
  void reclaimAfter(long timeoutNanos, Predicate<Channel> among, CompletableFuture<?> over) {
    long first = Timers.later(Timers.later(Timers.realTime(), timeoutNanos), SWEEP_NANOS);
    Runnable sweep = () -> members.stream().filter(among).forEach(one -> one.strand.reclaim());
    clock.thenAccept(
        timers -> {
          var timer = new Timer<Void>(timers, sweep, first - Timers.realTime(), -SWEEP_NANOS);
          timers.addOrCancel(timer);
          over.thenRun(() -> timer.cancel(false));
        });
  }
}
