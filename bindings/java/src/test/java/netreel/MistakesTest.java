package netreel;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.WeakReference;
import java.net.SocketException;
import java.nio.channels.ClosedChannelException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** No mistake in Java may crash the JVM, hang it, or reach another channel. */
final class MistakesTest extends LoopbackTest {
  @ParameterizedTest
  @EnumSource
  void anExceptionGoesOnceToItsHandlerAndThenToTheLog(Mode mode) throws Exception {
    var bug = new IllegalStateException("a bug");
    ChannelHandler thrower =
        new ChannelHandler() {
          @Override
          public void channelRead(ChannelHandlerContext ctx, Bytes line) {
            if (line.isEmpty()) {
              throw bug;
            }
            ctx.write(line);
          }

          @Override
          public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
            events.add(cause);
            ctx.fireExceptionCaught(cause);
          }
        };
    Server server = serve(mode, new LineDecoder(), () -> thrower);
    Peer bystander = peer(server);
    assertEquals("before", peer(server).send("before\n\nafter\n\n").rest());
    assertSame(bug, take(log).getThrown());
    assertEquals(List.of(bug), List.copyOf(events));
    bystander.send("fine\n").expect("fine");
  }

  @Test
  void aStackOverflowCostsOnlyItsChannel() throws Exception {
    ChannelHandler recursive =
        new ChannelHandler() {
          @Override
          public void channelRead(ChannelHandlerContext ctx, Bytes data) {
            if (data.getByte(0) == '!') {
              ctx.channel().isWritable();
              channelRead(ctx, data);
            }
            ctx.write(data);
          }
        };
    Server server = serve(() -> recursive);
    assertEquals("", peer(server).send("!").rest());
    assertInstanceOf(StackOverflowError.class, take(log).getThrown());
    peer(server).send("a").expect("a");
    peer(server).send("b").expect("b");
  }

  @Test
  void aFailedInitializerAbortsItsChannel() throws Exception {
    var bootstrap = bootstrap(Mode.LOOP).childHandler(channel -> channel.pipeline().remove("none"));
    Server server = closing(bootstrap.bind(ANY_PORT));
    assertThrows(SocketException.class, () -> peer(server).rest());
    assertInstanceOf(NoSuchElementException.class, take(log).getThrown());
  }

  @ParameterizedTest
  @EnumSource
  void aClientWhoseHandlersCannotBeSetUpFailsToConnect(Mode mode) throws Exception {
    var bug = new IllegalStateException("a bug");
    HandlerFactory broken =
        () -> {
          throw bug;
        };
    String address = serve(ECHO).address();
    var client = new Bootstrap().group(group);
    if (mode == Mode.POOL) {
      client.executor(pool);
    }
    assertSame(bug, failure(client.pipeline(broken).connect(address)));
    assertSame(bug, failure(client.pipeline().handler(c -> broken.newHandler()).connect(address)));
  }

  @ParameterizedTest
  @EnumSource
  void keptBytesThrowAndCopiesLast(Mode mode) throws Exception {
    List<Bytes> kept = new CopyOnWriteArrayList<>();
    ChannelHandler keeper =
        (ctx, line) -> {
          if (kept.isEmpty()) {
            kept.addAll(List.of(line, line.slice(1), line.copy()));
            events.add(failure(pool.submit(line::length)));
          } else {
            events.add(assertThrows(IllegalStateException.class, kept.get(0)::toString));
          }
        };
    peer(serve(mode, new LineDecoder(), () -> keeper)).send("first\nsecond\n").close();
    next(IllegalStateException.class);
    next(IllegalStateException.class);
    group.close();
    assertThrows(IllegalStateException.class, () -> kept.get(0).getByte(0));
    assertThrows(IllegalStateException.class, kept.get(1)::toByteArray);
    assertEquals("first", kept.get(2).toString());
  }

  @Test
  void aFrameShowsNothingOutsideItself() {
    Bytes middle = Bytes.of("0123456789").slice(2, 4);
    List<Executable> reads =
        List.of(
            () -> middle.getByte(4),
            () -> middle.getByte(-1),
            () -> middle.getInt(1),
            () -> middle.getLong(0),
            () -> middle.slice(1, 4),
            () -> middle.slice(5),
            () -> middle.indexOf((byte) '0', -2),
            () -> middle.getBytes(0, new byte[9], 0, 5));
    reads.forEach(read -> assertThrows(IndexOutOfBoundsException.class, read));
    assertEquals(-1, middle.indexOf((byte) '6', 0));
    assertFalse(middle.startsWith(Bytes.of("23456")));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aChannelThatHasGoneRefusesWritesAndIgnoresTheRest(boolean groupToo) throws Exception {
    Peer peer = peer(serve(() -> new StringEncoder(StandardCharsets.UTF_8), this::announcer));
    ChannelHandlerContext ctx = next(ChannelHandlerContext.class);
    Channel channel = ctx.channel();
    peer.close();
    await(channel.closeFuture());
    if (groupToo) {
      group.close();
    }
    assertFalse(ctx.write("x") || channel.write(Bytes.of("x")) || channel.isWritable());
    assertFalse(channel.isOpen() || channel.isActive() || new ChannelGroup().add(channel));
    assertInstanceOf(ClosedChannelException.class, failure(channel.writeAndFlush("x")));
    channel.pause();
    channel.resume();
    channel.flush();
    channel.link(channel);
    channel.close();
    channel.abort();
    channel.pipeline().addLast(new LineDecoder());
    ctx.fireChannelRead(Bytes.of("x"));
    assertTrue(ctx.schedule(() -> {}, Duration.ZERO).isCancelled());
    assertEquals(Optional.empty(), channel.closeCause());
  }

  @Test
  void aClosedGroupRefusesWork() throws Exception {
    serve(ECHO);
    group.close();
    assertThrows(IllegalStateException.class, () -> serve(ECHO));
    assertThrows(RejectedExecutionException.class, () -> group.execute(() -> {}));
    for (EventLoop loop : group) {
      assertThrows(RejectedExecutionException.class, () -> loop.execute(() -> {}));
      assertThrows(RejectedExecutionException.class, () -> loop.schedule(() -> {}, Duration.ZERO));
    }
  }

  @Test
  void nullsAndBadValuesAreRefused() throws Exception {
    peer(serve(this::announcer));
    Channel channel = next(ChannelHandlerContext.class).channel();
    List<Executable> nulls =
        List.of(
            () -> channel.write((Bytes) null),
            () -> channel.write((Object) null),
            () -> channel.writeTo((String) null, "x"),
            () -> channel.setOption(ChannelOption.TCP_NODELAY, null),
            () -> channel.pipeline().addLast("name", null),
            () -> channel.pipeline().remove((String) null),
            () -> channel.link(null),
            () -> group.execute(null),
            () -> bootstrap(Mode.LOOP).bind((String) null),
            () -> bootstrap(Mode.LOOP).pipeline((HandlerFactory) null));
    nulls.forEach(call -> assertThrows(NullPointerException.class, call));
    List<Executable> values =
        List.of(
            () -> new EventLoopGroup(-1),
            () -> new EventLoopGroup(5000),
            () -> EventLoopGroup.builder().ioRatio(101).build(),
            () -> EventLoopGroup.builder().name("a\0b").build(),
            () -> new LineDecoder(0),
            () -> channel.setOption(ChannelOption.WRITE_TIMEOUT, Duration.ofSeconds(-1)),
            () -> serve(new LengthFieldBasedFrameDecoder(100, 0, 5)),
            () -> serve(ECHO, new LineDecoder()),
            () -> bootstrap(Mode.LOOP).bind("127.0.0.1:0\0"));
    values.forEach(call -> assertThrows(IllegalArgumentException.class, call));
  }

  @Test
  void waitingForTheLoopFromTheLoopThrows() throws Exception {
    var server = new AtomicReference<Server>();
    ChannelHandler waiter =
        (ctx, data) -> {
          EventLoop loop = ctx.channel().eventLoop();
          List<Executable> waits =
              List.of(
                  () -> ctx.writeAndFlush("x").join(),
                  () -> ctx.writeAndFlush("x").thenApply(done -> 1).get(),
                  () -> ctx.channel().closeFuture().get(1, TimeUnit.HOURS),
                  () -> loop.submit(() -> 1).get(),
                  () -> loop.invokeAny(List.of(() -> 1)),
                  () -> loop.schedule(() -> {}, Duration.ofHours(1)).get(),
                  () -> server.get().closeFuture().join(),
                  () -> group.terminationFuture().join(),
                  () -> group.awaitTermination(1, TimeUnit.HOURS));
          waits.forEach(wait -> assertThrows(IllegalStateException.class, wait));
          group.close();
          events.add("all threw");
        };
    server.set(serve(() -> waiter, this::catcher));
    peer(server.get()).send("?");
    assertEquals("all threw", next());
  }

  @Test
  void waitingForItselfFromAPooledHandlerThrows() throws Exception {
    var server = new AtomicReference<Server>();
    Server other = serve(Mode.POOL, ECHO);
    ChannelHandler waiter =
        (ctx, data) -> {
          await(ctx.writeAndFlush("x"));
          await(other.drain(Duration.ofHours(1)));
          var members = new ChannelGroup();
          members.add(ctx.channel());
          List<Executable> waits =
              List.of(
                  () -> await(ctx.schedule(() -> {}, Duration.ZERO)),
                  () -> await(members.close()),
                  () -> await(server.get().drain(Duration.ofHours(1))),
                  () -> await(group.terminationFuture()),
                  () -> group.awaitTermination(PATIENCE_SECONDS, TimeUnit.SECONDS));
          waits.forEach(wait -> assertThrows(IllegalStateException.class, wait));
          events.add("all threw");
        };
    server.set(serve(Mode.POOL, () -> waiter, this::catcher));
    peer(server.get()).send("?");
    assertEquals("all threw", next());
  }

  @ParameterizedTest
  @EnumSource
  void aHandlerThatClosesItsGroupStillAnswers(Mode mode) throws Exception {
    ChannelHandler stopper =
        (ctx, data) -> {
          group.close();
          ctx.write("stopping");
        };
    try (Peer peer = peer(serve(mode, () -> stopper))) {
      assertEquals("stopping", peer.send("?").rest());
    }
    await(group.terminationFuture());
    assertEquals(Set.of(), group.lifetime.pooled.members);
  }

  @Test
  void waitingForAnEmbeddedLoopBetweenItsTurnsThrows() {
    try (var embedded = EventLoopGroup.builder().embedded().build();
        var test = new EmbeddedChannel(new StringEncoder())) {
      embedded.next().runOnce(Duration.ZERO);
      List<Executable> waits =
          List.of(
              () -> await(embedded.submit(() -> 1)),
              () -> await(embedded.schedule(() -> {}, Duration.ZERO)),
              () -> await(embedded.terminationFuture()),
              () -> await(test.channel().writeAndFlush("x")),
              () -> await(test.channel().closeFuture()));
      waits.forEach(wait -> assertThrows(IllegalStateException.class, wait));
    }
  }

  @Test
  void anUnreferencedHandlerFiresAndIsFreedAfterItsChannel() throws Exception {
    HandlerFactory factory =
        () -> {
          ChannelHandler handler = reporter();
          events.add(new WeakReference<>(handler));
          return handler;
        };
    Peer peer = peer(serve(factory));
    var handler = (WeakReference<?>) next();
    System.gc();
    peer.send("alive");
    assertEquals("alive", next());
    peer.close();
    eventually(
        () -> {
          System.gc();
          return handler.get() == null;
        },
        "the handler was collected");
  }
}
