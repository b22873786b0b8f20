package netreel;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.WeakReference;
import java.net.SocketTimeoutException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorCompletionService;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Ending channels, servers and groups, and waiting for that. */
final class EndingTest extends LoopbackTest {
  private static final Duration NO_HURRY = Duration.ofHours(1);

  @Test
  void aSharedFutureSurvivesItsCallersAndKeepsNothingOfThem() throws Exception {
    Server server = serve(ECHO);
    Channel channel = await(new Bootstrap().group(group).connect(server.address()));
    List<Supplier<CompletableFuture<Void>>> sources =
        List.of(channel::closeFuture, server::closeFuture, group::terminationFuture);
    for (var source : sources) {
      CompletableFuture<Void> shared = source.get();
      assertSame(shared, source.get());
      assertFalse(shared.cancel(true) || shared.complete(null));
      assertFalse(shared.completeExceptionally(new Exception()));
      assertThrows(UnsupportedOperationException.class, () -> shared.obtrudeValue(null));
      assertThrows(TimeoutException.class, () -> shared.get(1, TimeUnit.MILLISECONDS));
      assertInstanceOf(TimeoutException.class, failure(shared.orTimeout(1, TimeUnit.MILLISECONDS)));
      await(shared.completeAsync(() -> null));
      var copy = new WeakReference<>(shared.completeOnTimeout(null, 1, TimeUnit.MILLISECONDS));
      eventually(
          () -> {
            System.gc();
            return copy.refersTo(null);
          },
          "a copy that had timed out was collected");
      assertFalse(shared.isDone() || shared.getNumberOfDependents() > 0);
    }
    var patient = sources.stream().map(one -> one.get().orTimeout(1, TimeUnit.HOURS)).toList();
    group.close();
    patient.forEach(copy -> assertTrue(copy.isDone()));
    sources.forEach(source -> assertTrue(source.get().isDone() && source.get().copy().isDone()));
  }

  private Channel heldChannel(Server server) throws Exception {
    peer(server);
    Channel channel = next(ChannelHandlerContext.class).channel();
    channel.hold();
    return channel;
  }

  @Test
  void shutdownNowHurriesAShutdownThatHasBegun() throws Exception {
    Channel held = heldChannel(serve(this::announcer));
    group.shutdownGracefully(NO_HURRY, NO_HURRY);
    assertFalse(group.awaitTermination(20, TimeUnit.MILLISECONDS));
    group.shutdownNow();
    await(group.terminationFuture());
    assertInstanceOf(SocketTimeoutException.class, held.closeCause().orElseThrow());
  }

  @Test
  void shutdownNowCancelsTheTasksThatAShutdownWasWorkingThrough() throws Exception {
    EventLoop loop = group.next();
    var gate = new CompletableFuture<Void>();
    loop.execute(gate::join);
    // By the last of these the library's loop has ended, and only Java's queue is left.
    for (int i = 0; i < 1000; i++) {
      loop.execute(() -> LockSupport.parkNanos(10_000));
    }
    loop.execute(group::shutdownNow);
    Future<?> last = loop.submit(() -> {});
    group.shutdown();
    gate.complete(null);
    await(group.terminationFuture());
    assertTrue(last.isCancelled());
  }

  @Test
  void closeLeavesAChosenShutdownAsItIs() throws Exception {
    await(group.submit(() -> {}));
    group.shutdownGracefully(NO_HURRY, NO_HURRY);
    Future<?> closing = pool.submit(group::close);
    group.shutdown();
    assertThrows(TimeoutException.class, () -> closing.get(100, TimeUnit.MILLISECONDS));
    group.shutdownGracefully(Duration.ZERO, NO_HURRY);
    await(closing);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void anExecutorThatDropsTasksHoldsUpNoDrainPastItsDeadline(boolean wholeGroup) throws Exception {
    var dropping = new AtomicBoolean();
    var dropped = new LinkedBlockingQueue<Runnable>();
    Executor working = pool;
    Executor executor = task -> (dropping.get() ? (Executor) dropped::add : working).execute(task);
    var bootstrap = bootstrap(Mode.LOOP).executor(executor);
    Server server = closing(bootstrap.pipeline(this::announcer, this::reporter).bind(ANY_PORT));
    Peer talker = peer(server);
    Channel busy = next(ChannelHandlerContext.class).channel();
    peer(server);
    Channel idle = next(ChannelHandlerContext.class).channel();
    dropping.set(true);
    talker.send("never handled");
    Runnable late = take(dropped);
    Duration timeout = Duration.ofMillis(20);
    await(wholeGroup ? group.shutdownGracefully(Duration.ZERO, timeout) : server.drain(timeout));
    for (Channel channel : List.of(busy, idle)) {
      assertTrue(channel.closeFuture().isDone());
      assertInstanceOf(SocketTimeoutException.class, channel.closeCause().orElseThrow());
    }
    late.run();
    assertEquals(List.of(), List.copyOf(events));
  }

  @Test
  void aGroupEndsThoughItsExecutorNeverRanAnything() throws Exception {
    peer(closing(bootstrap(Mode.LOOP).executor(events::add).pipeline(ECHO).bind(ANY_PORT)));
    next();
    await(group.shutdownGracefully(Duration.ZERO, Duration.ZERO));
  }

  @Test
  void aClosedServerCanStillBeCountedAndDrained() throws Exception {
    Server server = serve(this::announcer);
    heldChannel(server);
    Thread.currentThread().interrupt();
    server.close();
    assertTrue(Thread.interrupted() && server.closeFuture().isDone());
    assertEquals(1, server.connections());
    Future<?> patient = server.drain(NO_HURRY);
    await(server.drain(Duration.ZERO));
    await(patient);
    group.close();
    await(server.drain(NO_HURRY));
    assertEquals(0, server.connections());
  }

  @Test
  void shutdownNowLeavesNobodyWaitingForAWrappedTask() throws Exception {
    EventLoop loop = group.next();
    var gate = new CompletableFuture<Void>();
    // A loop's first task comes with a spare wake-up, which would run the later ones in time.
    await(loop.schedule(() -> {}, Duration.ofMillis(1)));
    loop.execute(
        () -> {
          events.add("running");
          gate.join();
        });
    next();
    Future<Integer> supplied = CompletableFuture.supplyAsync(() -> 1, loop);
    Future<Integer> wrapped = new ExecutorCompletionService<Integer>(loop).submit(() -> 2);
    group.shutdownNow();
    gate.complete(null);
    assertEquals(List.of(1, 2), List.of(await(supplied), await(wrapped)));
  }

  @Test
  void aUdpPortIsFreeOnceItsChannelHasClosed() throws Exception {
    var bootstrap = new DatagramBootstrap().group(group).executor(pool).pipeline(ECHO);
    Channel first = bootstrap.bind(ANY_PORT);
    String address = Addresses.format(first.localAddress());
    Future<Channel> second =
        first.closeFuture().thenApply(none -> assertDoesNotThrow(() -> bootstrap.bind(address)));
    first.close();
    assertEquals(first.localAddress(), await(second).localAddress());
  }
}
