package netreel;

import java.lang.ref.Reference;
import java.net.SocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.BooleanSupplier;
import java.util.function.LongFunction;
import java.util.function.Predicate;

/** A listening socket. Its group's shutdown closes it too. */
public final class Server implements AutoCloseable {
  private static final Duration CLOSE_TIMEOUT = Duration.ofSeconds(15);

  private final List<EventLoopGroup> groups;
  private final BooleanSupplier onItsLoops;
  private final Recipe recipe;
  private final PooledChannels pooled;
  private final Predicate<SocketAddress> acceptFilter;
  private final SharedFuture closed;
  private String address;

  /** The native handle. */
  long id;

  Server(
      EventLoopGroup boss,
      EventLoopGroup workers,
      Recipe recipe,
      Predicate<SocketAddress> acceptFilter) {
    this.acceptFilter = acceptFilter;
    groups = List.of(boss, workers);
    onItsLoops = () -> boss.dependsOnCaller() || workers.dependsOnCaller();
    this.recipe = recipe;
    pooled = workers.lifetime.pooled;
    closed = new SharedFuture(onItsLoops);
  }

  Server open(LongFunction<Long> listen) {
    long made = Callbacks.handOver(this::onCall, listen);
    id = made;
    // The callback keeps this object until the listener has closed, so the cleaner never waits.
    Native.CLEANER.register(this, () -> Native.serverFree(made));
    address = Native.serverAddress(id);
    return this;
  }

  private long onCall(Callbacks.Call call) {
    if (call.isLast()) {
      closed.end(null);
      return 0;
    }
    return Checks.flag(acceptFilter.test(Addresses.parse(call.text())));
  }

  /** The bound address, with its real port, as {@code bind} and {@code connect} take it. */
  public String address() {
    return address;
  }

  /** The same as an Internet or Unix address. */
  public SocketAddress localAddress() {
    return Addresses.parse(address);
  }

  /** How many of the server's channels are open, after {@link #close} too. */
  public long connections() {
    long count = Native.serverConnections(id);
    Reference.reachabilityFence(this);
    return count;
  }

  /** Stops accepting. Clients wait in the backlog. */
  public void pause() {
    Native.serverSetPaused(id, true);
    Reference.reachabilityFence(this);
  }

  /** Accepts again. */
  public void resume() {
    Native.serverSetPaused(id, false);
    Reference.reachabilityFence(this);
  }

  /**
   * Stops listening and drains the server's channels as a group's shutdown would. It may follow
   * {@link #close}.
   *
   * @param timeout channels that are still busy after this long are aborted. A later call can
   *     bring that deadline forward
   * @return a future that completes when the last channel has gone
   */
  public CompletableFuture<Void> drain(Duration timeout) {
    long nanos = Checks.timeout(timeout, "timeout");
    var drained =
        new LoopFuture<Void>(() -> onItsLoops.getAsBoolean() || pooled.isInHandler(this::owns));
    Callbacks.handOverVoid(
        Callbacks.completion(none -> drained.complete(null)),
        token -> Native.serverDrain(id, nanos, token));
    Reference.reachabilityFence(this);
    if (recipe.executor != null) {
      pooled.reclaimAfter(nanos, this::owns, drained);
    }
    // A caller who gives up on the future must not end the sweep.
    return drained.copy();
  }

  private boolean owns(Channel channel) {
    return channel.recipe == recipe;
  }

  /** Completes when the listening socket has closed. */
  public CompletableFuture<Void> closeFuture() {
    return closed;
  }

  /**
   * Stops listening; the channels stay open. Except on a loop, the address is free on return. An
   * embedded loop's own thread runs it meanwhile.
   */
  @Override
  public void close() {
    Native.serverClose(id);
    Reference.reachabilityFence(this);
    if (Dispatcher.CURRENT.get() != null) {
      return;
    }
    boolean inTime = true;
    for (EventLoopGroup group : groups) {
      inTime &= !group.lifetime.isRunByCaller() || group.lifetime.runUntil(closed, CLOSE_TIMEOUT);
    }
    if (!inTime || !awaitClosed()) {
      throw Errors.unchecked(Constants.ERR_TIMED_OUT, 0, "the server is still open");
    }
  }

  /** It ignores interrupts, so that the address is free after an interrupted thread's close too. */
  private boolean awaitClosed() {
    long giveUp = System.nanoTime() + CLOSE_TIMEOUT.toNanos();
    boolean interrupted = false;
    while (!closed.isDone() && giveUp - System.nanoTime() > 0) {
      try {
        closed.get(giveUp - System.nanoTime(), TimeUnit.NANOSECONDS);
      } catch (InterruptedException interruption) {
        interrupted = true;
      } catch (ExecutionException | TimeoutException stillOpen) {
        break;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
    return closed.isDone();
  }
}
