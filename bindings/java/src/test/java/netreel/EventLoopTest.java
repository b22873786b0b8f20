package netreel;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledForJreRange;
import org.junit.jupiter.api.condition.JRE;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

final class EventLoopTest extends LoopbackTest {
  private final EventLoop loop = group.loops().get(0);

  @Test
  void eachProducersTasksRunInOrder() throws Exception {
    int each = 50_000;
    int[] ran = new int[4];
    List<Future<?>> producers = new ArrayList<>();
    for (int p = 0; p < ran.length; p++) {
      int producer = p;
      Runnable produce =
          () ->
              IntStream.range(0, each)
                  .forEach(i -> loop.execute(() -> ran[producer] += ran[producer] == i ? 1 : 0));
      producers.add(pool.submit(produce));
    }
    for (Future<?> producer : producers) {
      await(producer);
    }
    assertArrayEquals(new int[] {each, each, each, each}, await(loop.submit(() -> ran.clone())));
  }

  @Test
  void noWakeUpIsLostAcrossRebuilds() throws Exception {
    for (int round = 0; round < 5000; round++) {
      if (round % 500 == 0) {
        loop.rebuildSelector();
      }
      assertSame(loop, await(loop.submit(EventLoop::current)));
    }
    assertTrue(loop.metrics().rebuilds() > 0);
    assertTrue(group.metrics().tasksRun() >= 5000);
    assertNull(EventLoop.current());
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 50, 100})
  void aTaskThatResubmitsItselfLetsIoGoOn(int ratio) throws Exception {
    var busy = EventLoopGroup.builder().threads(1).ioRatio(ratio).build();
    var stop = new AtomicBoolean();
    busy.execute(
        new Runnable() {
          @Override
          public void run() {
            if (!stop.get()) {
              busy.execute(this);
            }
          }
        });
    try (busy;
        var server = new ServerBootstrap().group(busy).pipeline(ECHO).bind(ANY_PORT);
        var peer = new Peer(server.localAddress())) {
      peer.send("x").expect("x");
      stop.set(true);
    }
  }

  @Test
  void aFullQueueRejectsAndAFailedTaskIsLogged() throws Exception {
    var small = closing(EventLoopGroup.builder().threads(1).maxPendingTasks(16).build());
    var gate = new CountDownLatch(1);
    small.submit(() -> events.add("blocked") && gate.await(20, TimeUnit.SECONDS));
    next();
    var bug = new AssertionError("a bug");
    small.execute(
        () -> {
          throw bug;
        });
    IntStream.range(0, 15).forEach(i -> small.execute(() -> events.add(i)));
    assertThrows(RejectedExecutionException.class, () -> small.execute(() -> {}));
    assertEquals(16, small.metrics().pendingTasks());
    assertEquals(1, small.metrics().rejectedTasks());
    gate.countDown();
    small.close();
    assertEquals(15, events.size());
    assertTrue(log.stream().anyMatch(entry -> entry.getThrown() == bug));
  }

  @Test
  void aTaskThatRacesWithShutdownIsRefusedOrRunsOnce() throws Exception {
    for (int round = 0; round < 50; round++) {
      var racing = new EventLoopGroup(2);
      var ran = new AtomicInteger();
      Future<Integer> accepted =
          pool.submit(
              () -> {
                int count = 0;
                try {
                  for (; count < 20_000; count++) {
                    racing.execute(ran::incrementAndGet);
                  }
                  return count;
                } catch (RejectedExecutionException refused) {
                  return count;
                }
              });
      Thread.sleep(round % 3);
      racing.close();
      assertTrue(racing.isTerminated());
      assertEquals(await(accepted), ran.get());
    }
  }

  @Test
  void timersFireInOrderAndNeverEarly() throws Exception {
    long began = System.nanoTime();
    for (int millis : new int[] {300, 1, 150}) {
      Runnable report =
          () -> events.add(System.nanoTime() - began >= millis * 1_000_000L ? millis : -1);
      loop.schedule(report, Duration.ofMillis(millis));
    }
    assertEquals(Set.of(1, 150, 300), Set.of(next(), next(), next()));
    assertEquals("value", await(group.schedule(() -> "value", 1, TimeUnit.MICROSECONDS)));
    Callable<String> failing =
        () -> {
          throw new IOException("no value");
        };
    assertInstanceOf(IOException.class, failure(loop.schedule(failing, 0, TimeUnit.SECONDS)));
  }

  @Test
  void aRepeatingTimerRunsUntilCancelled() throws Exception {
    ScheduledFuture<?> timer =
        loop.scheduleAtFixedRate(() -> events.add("tick"), 0, 1, TimeUnit.MILLISECONDS);
    next();
    next();
    assertTrue(timer.cancel(false));
    assertFalse(timer.cancel(false));
    await(loop.submit(events::clear));
    assertEquals(0, await(loop.schedule(events::size, 20, TimeUnit.MILLISECONDS)));
    assertThrows(CancellationException.class, timer::get);
  }

  @Test
  void shutdownCancelsTimersAndEndsThreads() throws Exception {
    ScheduledFuture<?> never = loop.schedule(() -> {}, ChronoUnit.FOREVER.getDuration());
    Thread thread = await(loop.submit(Thread::currentThread));
    assertEquals("netreel-0", thread.getName());
    assertTrue(never.getDelay(TimeUnit.DAYS) > 100_000);
    group.close();
    assertTrue(never.isCancelled() && loop.isShutdown() && loop.isTerminated());
    assertFalse(thread.isAlive());
    assertEquals(0, group.metrics().channels());
  }

  @Test
  void aShutdownsDeadlineHoldsAgainstAHandlerThatWillNotClose() throws Exception {
    peer(serve(this::announcer));
    Channel channel = next(ChannelHandlerContext.class).channel();
    await(channel.eventLoop().submit(channel::hold));
    await(group.shutdownGracefully(Duration.ZERO, Duration.ofMillis(50)));
    assertInstanceOf(SocketTimeoutException.class, channel.closeCause().orElseThrow());
  }

  @Test
  void theChooserAndThreadFactoryAreTheUsers() throws Exception {
    var broken = new AtomicBoolean(true);
    EventLoopGroup custom =
        EventLoopGroup.builder()
            .threads(3)
            .chooser(loops -> loops.get(2))
            .threadFactory(task -> broken.get() ? null : new Thread(task, "mine"))
            .build();
    try (custom) {
      assertSame(custom.loops().get(2), custom.next());
      assertThrows(RuntimeException.class, () -> custom.execute(() -> {}));
      broken.set(false);
      assertEquals("mine", await(custom.submit(() -> Thread.currentThread().getName())));
    }
    assertTrue(custom.isTerminated());
    assertNotSame(group.next(), group.next());
  }

  @Test
  void leastConnectionsAvoidsABusyLoop() throws Exception {
    try (var workers = EventLoopGroup.builder().threads(2).leastConnections().build();
        var server =
            new ServerBootstrap().group(group, workers).pipeline(this::announcer).bind(ANY_PORT);
        var peer = new Peer(server.localAddress())) {
      EventLoop busy = next(ChannelHandlerContext.class).channel().eventLoop();
      assertTrue(peer.socket.isConnected() && busy.parent() == workers);
      assertNotSame(busy, workers.next());
      assertNotSame(busy, workers.next());
    }
  }

  @Test
  void aTailTaskRunsAfterTheTurnsOthers() throws Exception {
    try (var embedded = EventLoopGroup.builder().embedded().ioRatio(100).build()) {
      EventLoop own = embedded.next();
      own.executeAfterEventLoopIteration(() -> events.add("tail"));
      own.execute(() -> events.add("task"));
      assertTrue(events.isEmpty() && own.descriptor() >= 0);
      assertTrue(own.runOnce(Duration.ZERO));
      assertEquals(List.of("task", "tail"), List.copyOf(events));
    }
  }

  @Test
  void anEmbeddedLoopServesOnTheCallersThread() throws Exception {
    var embedded = EventLoopGroup.builder().embedded().build();
    ChannelHandler handler = (ctx, data) -> events.add(Thread.currentThread());
    try (embedded;
        var server = new ServerBootstrap().group(embedded).pipeline(() -> handler).bind(ANY_PORT);
        var peer = new Peer(server.localAddress())) {
      peer.send("x");
      while (events.isEmpty()) {
        embedded.next().runOnce(Duration.ofSeconds(1));
      }
      assertSame(Thread.currentThread(), next());
    }
    assertTrue(embedded.isTerminated());
  }

  @Test
  void aWatchedDescriptorReportsReadiness() throws Exception {
    Pipe pipe = Pipe.open();
    try (var source = pipe.source();
        var sink = pipe.sink()) {
      Watch watch =
          loop.watch(
              TransportTest.descriptor(source),
              Watch.READABLE,
              (self, ready) -> {
                events.add(ready);
                self.close();
              });
      sink.write(ByteBuffer.allocate(1));
      await(watch.closeFuture());
      assertEquals(List.of(Watch.READABLE), List.copyOf(events));
    }
  }

  @Test
  void cancellingARunningTaskLeavesItsLoopUninterrupted() throws Exception {
    EventLoop loop = group.next();
    var cancelled = new Semaphore(0);
    Future<?> task =
        loop.submit(
            () -> {
              events.add("running");
              cancelled.acquireUninterruptibly();
            });
    next();
    task.cancel(true);
    cancelled.release();
    assertFalse(await(loop.submit(Thread::interrupted)));
  }

  @Test
  @EnabledForJreRange(min = JRE.JAVA_21)
  void aLoopRefusesAVirtualThread() throws Exception {
    Object virtual = Thread.class.getMethod("ofVirtual").invoke(null);
    var factory =
        (ThreadFactory)
            Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(virtual);
    try (var loops = EventLoopGroup.builder().threads(1).threadFactory(factory).build()) {
      assertThrows(UncheckedIOException.class, () -> loops.execute(() -> {}));
      assertTrue(take(log).getThrown().getMessage().contains("platform threads"));
    }
  }
}
