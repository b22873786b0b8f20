package netreel;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.UncheckedIOException;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.management.ManagementFactory;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Frames cross into Java in batches, and no handler can tell. */
final class BatchingTest extends LoopbackTest {
  @Retention(RetentionPolicy.RUNTIME)
  @ParameterizedTest
  @CsvSource({"LOOP,BUILT_IN", "LOOP,JAVA", "POOL,BUILT_IN", "POOL,JAVA"})
  @interface EveryWay {}

  @EveryWay
  void pipelinedFramesComeBackInOrder(Mode mode, JavaLines.Kind lines) throws Exception {
    Peer peer = peer(serve(mode, lines.factory(), () -> (ctx, line) -> ctx.write(line + "\n")));
    String text = IntStream.range(0, 100_000).mapToObj(i -> i + "\n").collect(Collectors.joining());
    Future<Peer> sent = pool.submit(() -> peer.send(text).finish());
    assertEquals(text, peer.rest());
    await(sent);
  }

  @EveryWay
  void aPauseStopsAtTheNextFrameAndEofWaits(Mode mode, JavaLines.Kind lines) throws Exception {
    var resumed = new AtomicInteger();
    ChannelHandler pauser =
        (ctx, line) -> {
          ctx.write(line + "" + resumed.get());
          ctx.channel().pause();
          ctx.schedule(
              () -> {
                resumed.incrementAndGet();
                ctx.channel().resume();
              },
              Duration.ofMillis(5));
        };
    Peer peer = peer(serve(mode, lines.factory(), () -> pauser));
    assertEquals("a0b1c2d3", peer.send("a\nb\nc\nd\n").finish().rest());
  }

  @EveryWay
  void aCloseStopsAtTheNextFrame(Mode mode, JavaLines.Kind lines) throws Exception {
    ChannelHandler closer =
        (ctx, line) -> {
          ctx.write(line);
          ctx.close();
          events.add(line + " then " + ctx.write("late"));
        };
    assertEquals("a", peer(serve(mode, lines.factory(), () -> closer)).send("a\nb\n").rest());
    group.close();
    assertEquals(List.of("a then false"), List.copyOf(events));
  }

  @EveryWay
  void aSwappedDecoderGetsTheVeryNextByte(Mode mode, JavaLines.Kind lines) throws Exception {
    int size = 5_000_000;
    byte[] binary = new byte[size];
    new Random(1).nextBytes(binary);
    ChannelHandler body =
        new ByteToMessageDecoder(size) {
          @Override
          protected int decode(ChannelHandlerContext ctx, Bytes in) {
            if (in.length() < size) {
              return 0;
            }
            ctx.fireChannelRead(in.slice(0, size));
            return size;
          }
        };
    ChannelHandler swapper =
        (ctx, frame) -> {
          events.add(frame.copy());
          if (frame.length() < size) {
            boolean java = lines == JavaLines.Kind.JAVA;
            ctx.pipeline()
                .replace(
                    java ? JavaLines.class : LineDecoder.class,
                    "body",
                    java ? body : new FixedLengthFrameDecoder(size));
          }
        };
    Peer peer = peer(serve(mode, lines.factory(), () -> swapper));
    peer.send(
        new BytesBuilder().writeString("binary\n").writeBytes(binary).toBytes().toByteArray());
    assertEquals(Bytes.of("binary"), next());
    assertArrayEquals(binary, next(Bytes.class).toByteArray());
  }

  @EveryWay
  void aRemovedDecoderPassesOnWhatItHeld(Mode mode, JavaLines.Kind lines) throws Exception {
    ChannelHandler remover =
        (ctx, data) -> {
          ctx.write(data);
          if (data.equals(Bytes.of("raw"))) {
            ctx.pipeline().remove(ctx.pipeline().names().get(0));
          }
        };
    Peer peer = peer(serve(mode, lines.factory(), () -> remover));
    assertEquals("arawb\nc\nd", peer.send("a\nraw\nb\nc\nd").finish().rest());
  }

  @EveryWay
  void largeRepliesWaitForASlowReader(Mode mode, JavaLines.Kind lines) throws Exception {
    int requests = 100;
    byte[] reply = new byte[1 << 20];
    var handled = new AtomicInteger();
    ChannelHandler handler =
        (ctx, line) -> {
          handled.incrementAndGet();
          ctx.write(reply);
        };
    var bootstrap = bootstrap(mode).childOption(ChannelOption.SO_SNDBUF, 64 << 10);
    Peer peer = peer(closing(bootstrap.pipeline(lines.factory(), () -> handler).bind(ANY_PORT)));
    peer.socket.setReceiveBufferSize(1 << 20);
    peer.send("get\n".repeat(requests)).finish();
    for (int received = 0; received < requests; received++) {
      assertTrue(handled.get() < received + 8, "the handler ran ahead of the reader");
      assertEquals(reply.length, peer.read(reply.length).length);
    }
    assertEquals("", peer.rest());
  }

  @ParameterizedTest
  @CsvSource({
    "LOOP,BUILT_IN,1,3000,32",
    "LOOP,BUILT_IN,1,50000,256",
    "LOOP,BUILT_IN,2,3000,256",
    "LOOP,JAVA,1,50000,256",
    "POOL,BUILT_IN,1,50000,256"
  })
  void aLinkedSourceStopsInTheMiddleOfARunForItsSink(
      Mode mode, JavaLines.Kind lines, int loops, int size, int limitKib) throws Exception {
    var sink = new CompletableFuture<Channel>();
    byte[] reply = new byte[size];
    int requests = 3_000_000 / size;
    HandlerFactory relay = () -> (ctx, line) -> sink.join().write(reply);
    var bootstrap = bootstrap(mode).group(closing(new EventLoopGroup(loops)));
    bootstrap.childOption(ChannelOption.SO_SNDBUF, 16 << 10);
    bootstrap.childOption(ChannelOption.MAX_QUEUED_BYTES, limitKib << 10);
    Server server = bootstrap.pipeline(lines.factory(), this::announcer, relay).bind(ANY_PORT);
    try (Peer from = peer(server)) {
      Channel source = next(ChannelHandlerContext.class).channel();
      try (Peer to = peer(server)) {
        sink.complete(next(ChannelHandlerContext.class).channel());
        source.link(sink.join());
        await(source.eventLoop().submit(() -> {}));
        from.send("get\n".repeat(requests));
        eventually(() -> !sink.join().isWritable(), "the sink is full");
        assertEquals(requests * size, to.read(requests * size).length);
      }
    }
  }

  @EveryWay
  void eofInsideAFrameIsReportedAfterTheWholeOnes(Mode mode, JavaLines.Kind lines)
      throws Exception {
    Peer peer = peer(serve(mode, lines.factory(), this::reporter, this::catcher));
    assertEquals("", peer.send("whole\r\npart").finish().rest());
    assertEquals("whole", next());
    assertEquals(Status.FRAME_TRUNCATED, next(ChannelException.class).status());
  }

  @EveryWay
  void aFramePastTheLimitClosesTheChannel(Mode mode, JavaLines.Kind lines) throws Exception {
    Peer peer = peer(serve(mode, lines.factory(), this::catcher));
    assertEquals("", peer.send(new byte[(1 << 20) + 10]).rest());
    next(TooLongFrameException.class);
  }

  @ParameterizedTest
  @EnumSource
  void aWriteThatHasReturnedPrecedesTheNext(Mode mode) throws Exception {
    checkOrderAcrossThreads(mode, ChannelInboundHandlerAdapter::new);
  }

  @ParameterizedTest
  @EnumSource
  void thatHoldsThroughAJavaEncoderToo(Mode mode) throws Exception {
    var writers = ConcurrentHashMap.<Thread>newKeySet();
    ChannelOutboundHandler halves =
        (ctx, message) -> {
          writers.add(Thread.currentThread());
          Bytes data = Bytes.of(message.toString());
          ctx.write(data.slice(0, 1));
          ctx.write(data.slice(1));
        };
    checkOrderAcrossThreads(mode, () -> halves);
    assertTrue(writers.stream().noneMatch(thread -> thread.getName().equals("other")));
  }

  private void checkOrderAcrossThreads(Mode mode, HandlerFactory encoder) throws Exception {
    ExecutorService other = Executors.newSingleThreadExecutor(task -> new Thread(task, "other"));
    String large = "x".repeat(5000);
    ChannelHandler handler =
        (ctx, line) -> {
          var everyone = new ChannelGroup();
          everyone.add(ctx.channel());
          ctx.write("1.");
          await(other.submit(() -> ctx.write("2.")));
          ctx.write("3.");
          await(other.submit(() -> everyone.write(large)));
          ctx.write("4.");
          if (line.isEmpty()) {
            await(other.submit(() -> ctx.write("5.")));
            ctx.close();
          }
        };
    Peer peer = peer(serve(mode, new LineDecoder(), encoder, () -> handler));
    String round = "1.2.3." + large + "4.";
    assertEquals(round.repeat(51) + "5.", peer.send("go\n".repeat(50) + "\n").rest());
    other.shutdown();
  }

  @ParameterizedTest
  @EnumSource
  void threadsThatTakeTurnsWriteInTurn(Mode mode) throws Exception {
    Peer peer = peer(serve(mode, this::announcer));
    ChannelHandlerContext ctx = next(ChannelHandlerContext.class);
    List<Executor> threads =
        List.of(Runnable::run, ctx.executor(), pool, group.next(), group.next());
    Future<String> received = pool.submit(peer::rest);
    var random = new Random(6);
    var expected = new StringBuilder();
    for (int turn = 0; turn < 1500; turn++) {
      String text = (turn + ";").repeat(1 << random.nextInt(11));
      int copies = 1 + random.nextInt(8);
      expected.append(text.repeat(copies));
      Runnable write = () -> IntStream.range(0, copies).forEach(i -> ctx.write(text));
      await(CompletableFuture.runAsync(write, threads.get(random.nextInt(threads.size()))));
    }
    ctx.close();
    assertTrue(expected.toString().equals(await(received)), "the writes arrived in another order");
  }

  @ParameterizedTest
  @EnumSource
  void writesStayApartForAPrependerWhileItIsThere(Mode mode) throws Exception {
    ChannelHandler handler =
        (ctx, data) -> {
          Runnable two = () -> Stream.of("a", "bc").forEach(ctx::write);
          for (int round = 0; round < 3; round++) {
            two.run();
            await(pool.submit(two));
            if (round == 0) {
              ctx.pipeline().addFirst("length", new LengthFieldPrepender(1));
            } else if (round == 1) {
              ctx.pipeline().remove("length");
            }
          }
          ctx.close();
        };
    assertEquals("abcabc\1a\2bc\1a\2bcabcabc", peer(serve(mode, () -> handler)).send("?").rest());
  }

  @ParameterizedTest
  @CsvSource({"1,0,256", "1,0,5000", "2,2,65534", "1,-1,0"})
  void nothingFollowsAWriteThatAPrependerRefuses(int width, int adjustment, int refused)
      throws Exception {
    var prepender = new LengthFieldPrepender(ByteOrder.LITTLE_ENDIAN, width, adjustment, false);
    var channel = new EmbeddedChannel(prepender, new LineDecoder(), ECHO.newHandler());
    String input = "a\n" + "x".repeat(refused) + "\nb\n";
    var failure = assertThrows(UncheckedIOException.class, () -> channel.writeInbound(input));
    assertTrue(failure.getMessage().contains("length"), failure.getMessage());
    channel.close();
    assertEquals("a", channel.readOutbound().slice(width).toString());
  }

  @Test
  void aBlockedPooledHandlerHoldsUpNeitherItsWritesNorOtherChannels() throws Exception {
    var gate = new CountDownLatch(1);
    ChannelHandler handler =
        (ctx, line) -> {
          ctx.write(line);
          if (line.equals(Bytes.of("block"))) {
            gate.await();
          }
        };
    Server server = serve(Mode.POOL, new LineDecoder(), () -> handler);
    Peer blocked = peer(server).send("block\nafter\n").finish();
    blocked.expect("block");
    for (int i = 0; i < 4; i++) {
      peer(server).send("free\n").expect("free");
    }
    gate.countDown();
    assertEquals("after", blocked.rest());
  }

  @Test
  void handlersBlockOnVirtualThreads() throws Exception {
    // Not an annotation: JUnit would make this object, and its group, and never clean up.
    assumeTrue(Runtime.version().feature() >= 21);
    var virtual =
        (Executor) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
    int clients = 200;
    var everybody = new CountDownLatch(clients);
    ChannelHandler handler =
        (ctx, line) -> {
          everybody.countDown();
          everybody.await();
          ctx.write(line);
        };
    var bootstrap = bootstrap(Mode.LOOP).executor(virtual);
    Server server = closing(bootstrap.pipeline(new LineDecoder(), () -> handler).bind(ANY_PORT));
    List<Peer> peers = new ArrayList<>();
    for (int i = 0; i < clients; i++) {
      peers.add(peer(server).send(i + "\n").finish());
    }
    for (int i = 0; i < clients; i++) {
      assertEquals("" + i, peers.get(i).rest());
    }
  }

  @Test
  void aChannelWhoseExecutorRefusesIsAbortedAndItsHandlersAreRemoved() throws Exception {
    Peer peer = peer(serve(Mode.POOL, this::announcer, ECHO));
    Channel channel = next(ChannelHandlerContext.class).channel();
    pool.shutdown();
    peer.send("x");
    await(channel.closeFuture());
    assertInstanceOf(RejectedExecutionException.class, channel.closeCause().orElseThrow());
    assertEquals(List.of(), channel.pipeline().names());
  }

  @Test
  void theLoopMakesNoGarbagePerMessage() throws Exception {
    var threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    Peer peer = peer(serve(LineDecoder.keepingDelimiter(), this::announcer, ECHO));
    EventLoop loop = next(ChannelHandlerContext.class).channel().eventLoop();
    String burst = "a line\n".repeat(10);
    long[] allocated = new long[2];
    for (int pass = 0; pass < 2; pass++) {
      for (int i = 0; i < 2000; i++) {
        peer.send(burst).expect(burst);
      }
      allocated[pass] = await(loop.submit(threads::getCurrentThreadAllocatedBytes));
    }
    assertTrue(allocated[1] - allocated[0] < 20_000, allocated[1] - allocated[0] + " bytes");
  }
}
