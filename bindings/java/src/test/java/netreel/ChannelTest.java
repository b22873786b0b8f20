package netreel;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.BindException;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.SocketException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

final class ChannelTest extends LoopbackTest {
  private ChannelHandler diary() {
    return new ChannelHandler() {
      @Override
      public void channelRead(ChannelHandlerContext ctx, Bytes data) {
        events.add("read " + data);
      }

      @Override
      public void handlerAdded(ChannelHandlerContext ctx) {
        events.add("added");
      }

      @Override
      public void channelRegistered(ChannelHandlerContext ctx) {
        events.add("registered");
      }

      @Override
      public void channelActive(ChannelHandlerContext ctx) {
        events.add("active " + ctx.channel().isActive());
      }

      @Override
      public void channelReadComplete(ChannelHandlerContext ctx) {
        events.add("complete");
      }

      @Override
      public void channelInputShutdown(ChannelHandlerContext ctx) {
        events.add("eof");
        ctx.fireChannelInputShutdown();
      }

      @Override
      public void channelInactive(ChannelHandlerContext ctx) {
        events.add("inactive " + ctx.channel().closeCause());
      }

      @Override
      public void channelUnregistered(ChannelHandlerContext ctx) {
        events.add("unregistered");
      }

      @Override
      public void handlerRemoved(ChannelHandlerContext ctx) {
        events.add("removed");
      }
    };
  }

  @ParameterizedTest
  @CsvSource({"LOOP,false", "LOOP,true", "POOL,false", "POOL,true"})
  void eventsComeOnceAndInOrder(Mode mode, boolean initializer) throws Exception {
    ServerBootstrap bootstrap =
        initializer
            ? bootstrap(mode).childHandler(ch -> ch.pipeline().addLast(new LineDecoder(), diary()))
            : bootstrap(mode).pipeline(new LineDecoder(), this::diary);
    assertEquals("", peer(closing(bootstrap.bind(ANY_PORT))).send("hi\n").finish().rest());
    String expected =
        "added,registered,active true,read hi,complete,eof,inactive"
            + " Optional.empty,unregistered,removed";
    for (String event : expected.split(",")) {
      assertEquals(event, next());
    }
  }

  @ParameterizedTest
  @EnumSource
  void bulkDataComesBackWhole(Mode mode) throws Exception {
    byte[] data = new byte[8 << 20];
    new Random(2).nextBytes(data);
    Peer peer = peer(serve(mode, ECHO));
    Future<Peer> sent = pool.submit(() -> peer.send(data).finish());
    assertArrayEquals(data, peer.read(data.length + 1));
    await(sent);
  }

  @Test
  void aClientConnectsByNameAndWritesEveryKindOfMessage() throws Exception {
    int port = ((InetSocketAddress) serve(ECHO).localAddress()).getPort();
    var bootstrap = new Bootstrap().group(group).pipeline(new LineDecoder(), this::reporter);
    Channel client = await(bootstrap.connect("localhost:" + port));
    client.write("é");
    client.write(new byte[] {'b'});
    client.write(ByteBuffer.wrap(new byte[] {'?', 'c'}).position(1));
    client.write(new BytesBuilder().writeShort(0x6465));
    await(client.writeAndFlush(Bytes.of("f\n")));
    assertEquals("ébcdef", next());
    assertEquals(new InetSocketAddress("127.0.0.1", port), client.remoteAddress());
    var refusal = assertThrows(IllegalArgumentException.class, () -> client.write(42));
    assertTrue(refusal.getMessage().contains("java.lang.Integer"));
  }

  @Test
  void failuresToBindAndConnectAreTheJdksExceptions() throws Exception {
    Server server = serve(ECHO);
    assertThrows(BindException.class, () -> bootstrap(Mode.LOOP).bind(server.address()));
    assertThrows(IllegalArgumentException.class, () -> bootstrap(Mode.LOOP).bind("no port"));
    assertThrows(IllegalStateException.class, () -> new ServerBootstrap().bind(ANY_PORT));
    var refusing = closing(new Socket());
    refusing.bind(new InetSocketAddress("127.0.0.1", 0));
    var client = new Bootstrap().group(group).pipeline(this::diary);
    assertInstanceOf(
        ConnectException.class, failure(client.connect(refusing.getLocalSocketAddress())));
    assertEquals(List.of(), List.copyOf(events));
  }

  @ParameterizedTest
  @EnumSource
  void aHoldKeepsTheChannelOpenForAReplyFromAnotherThread(Mode mode) throws Exception {
    ChannelHandler holder =
        new ChannelHandler() {
          @Override
          public void channelRead(ChannelHandlerContext ctx, Bytes data) {
            ctx.channel().hold();
          }

          @Override
          public void channelInputShutdown(ChannelHandlerContext ctx) {
            ctx.fireChannelInputShutdown();
            events.add(ctx);
          }
        };
    Peer peer = peer(serve(mode, () -> new StringEncoder(StandardCharsets.US_ASCII), () -> holder));
    peer.send("?").finish();
    ChannelHandlerContext ctx = next(ChannelHandlerContext.class);
    assertTrue(ctx.write("late reply"));
    ctx.channel().release();
    assertEquals("late reply", peer.rest());
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void anotherThreadSeesTheWaterMarks(boolean encoded) throws Exception {
    var writable = new Semaphore(0);
    ChannelHandler watcher =
        new ChannelInboundHandlerAdapter() {
          @Override
          public void channelWritabilityChanged(ChannelHandlerContext ctx) {
            writable.release();
          }
        };
    HandlerFactory first =
        encoded
            ? () -> new StringEncoder(StandardCharsets.UTF_8)
            : ChannelInboundHandlerAdapter::new;
    Peer peer = peer(serve(first, this::announcer, () -> watcher));
    Channel channel = next(ChannelHandlerContext.class).channel();
    var gate = new CountDownLatch(1);
    channel.eventLoop().submit(() -> events.add("blocked") && gate.await(20, TimeUnit.SECONDS));
    next();
    int written = 0;
    for (; channel.isWritable(); written++) {
      assertTrue(written < 66 && channel.write(new byte[1024]));
    }
    gate.countDown();
    assertEquals(written * 1024, peer.read(written * 1024).length);
    do {
      assertTrue(writable.tryAcquire(PATIENCE_SECONDS, TimeUnit.SECONDS));
    } while (!channel.isWritable());
  }

  @Test
  void aPeerThatNeverReadsIsAbortedAtTheLimit() throws Exception {
    var bootstrap = bootstrap(Mode.LOOP).childOption(ChannelOption.MAX_QUEUED_BYTES, 1 << 20);
    peer(closing(bootstrap.pipeline(this::announcer).bind(ANY_PORT)));
    Channel channel = next(ChannelHandlerContext.class).channel();
    for (int i = 0; channel.write(new byte[64 << 10]); i++) {
      assertTrue(i < 1000);
    }
    await(channel.closeFuture());
    var cause = assertInstanceOf(ChannelException.class, channel.closeCause().orElseThrow());
    assertEquals(Status.WRITE_LIMIT, cause.status());
  }

  @Test
  void writesChainedOnTheirFuturesAllArrive() throws Exception {
    Peer peer = peer(serve(this::announcer));
    ChannelHandlerContext ctx = next(ChannelHandlerContext.class);
    ctx.executor().execute(() -> writeChain(ctx, 100_000));
    assertEquals("x".repeat(100_000), peer.rest());
  }

  private static void writeChain(ChannelHandlerContext ctx, int left) {
    if (left == 0) {
      ctx.close();
    } else {
      ctx.writeAndFlush("x").thenRun(() -> writeChain(ctx, left - 1));
    }
  }

  @Test
  void aFileGoesOutInOrderWithOtherWrites(@TempDir Path folder) throws Exception {
    Path file = Files.writeString(folder.resolve("digits"), "0123456789");
    ChannelHandler sender =
        (ctx, data) -> {
          ctx.write("<");
          events.add(ctx.writeFile(file, 2, 5));
          events.add(ctx.writeFile(folder.resolve("absent"), 0, 1));
          ctx.write(">");
          ctx.shutdownOutput();
        };
    assertEquals("<23456>", peer(serve(() -> sender)).send("?").rest());
    await((Future<?>) next());
    assertTrue(failure((Future<?>) next()).getMessage().contains("absent"));
  }

  @Test
  void aGroupWritesToItsMembersAndLosesThoseThatClose() throws Exception {
    Server server = serve(this::announcer);
    var members = new ChannelGroup();
    var name = AttributeKey.<Integer>valueOf("number");
    List<Peer> peers = new ArrayList<>();
    for (int i = 0; i < 4; i++) {
      peers.add(peer(server));
      Channel channel = next(ChannelHandlerContext.class).channel();
      channel.attr(name).set(i);
      assertTrue(members.add(channel));
      assertFalse(members.add(channel));
    }
    peers.remove(3).close();
    eventually(() -> members.size() == 3, "the closed member has left");
    String large = "L".repeat(100_000);
    members.write("a");
    members.write(large, member -> member.attr(name).get() != 0);
    members.write("b");
    CompletableFuture<Void> closed = members.close();
    for (Peer peer : peers) {
      assertEquals(peer == peers.get(0) ? "ab" : "a" + large + "b", peer.rest());
      peer.close();
    }
    await(closed);
    assertTrue(members.isEmpty());
  }

  @Test
  void aLinkedSourcePausesForItsSink() throws Exception {
    Server server = serve(this::announcer);
    Peer from = peer(server);
    Channel source = next(ChannelHandlerContext.class).channel();
    Peer to = peer(server);
    Channel sink = next(ChannelHandlerContext.class).channel();
    sink.setOption(ChannelOption.MAX_QUEUED_BYTES, 4 << 20);
    source.link(sink);
    source.pipeline().addLast((ctx, data) -> sink.write(data));
    await(source.eventLoop().submit(() -> {}));
    byte[] data = new byte[48 << 20];
    new Random(3).nextBytes(data);
    Future<Peer> sent = pool.submit(() -> from.send(data));
    eventually(() -> !sink.isWritable(), "the sink is full");
    assertArrayEquals(data, to.read(data.length));
    await(sent);
  }

  @Test
  void anAbortResetsThePeerAndKeepsItsReason() throws Exception {
    Peer peer = peer(serve(this::announcer));
    Channel channel = next(ChannelHandlerContext.class).channel();
    assertTrue(channel.isOpen() && !channel.closeFuture().cancel(false));
    var reason = new IOException("over quota");
    channel.abort(reason);
    assertFalse(channel.isOpen());
    assertThrows(SocketException.class, peer::rest);
    await(channel.closeFuture());
    assertEquals(Optional.of(reason), channel.closeCause());
  }

  @Test
  void optionsReachTheSocket() throws Exception {
    int tcp = 6;
    int noDelay = 1;
    peer(serve(this::announcer));
    Channel channel = next(ChannelHandlerContext.class).channel();
    assertEquals(1, Bytes.wrap(channel.socketOption(tcp, noDelay, 4)).getIntLE(0));
    await(channel.eventLoop().submit(() -> channel.setOption(ChannelOption.TCP_NODELAY, false)));
    assertEquals(0, Bytes.wrap(channel.socketOption(tcp, noDelay, 4)).getIntLE(0));
    channel.setSocketOption(tcp, noDelay, new byte[] {1, 0, 0, 0});
    assertEquals(1, Bytes.wrap(channel.socketOption(tcp, noDelay, 4)).getIntLE(0));
    assertThrows(IOException.class, () -> channel.socketOption(tcp, -7, 4));
  }

  @Test
  void aServerFiltersPausesAndCounts() throws Exception {
    var admit = new AtomicBoolean();
    var bootstrap = bootstrap(Mode.LOOP).acceptFilter(peer -> events.add(peer) && admit.get());
    Server server = closing(bootstrap.pipeline(ECHO).bind(ANY_PORT));
    assertThrows(SocketException.class, () -> peer(server).rest());
    next(InetSocketAddress.class);
    admit.set(true);
    server.pause();
    Peer waiting = peer(server).send("x");
    server.resume();
    waiting.expect("x");
    assertEquals(waiting.socket.getLocalSocketAddress(), next());
    assertEquals(1, server.connections());
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aDrainAnswersTheRequestsInFlight(boolean wholeGroup) throws Exception {
    var gate = new CountDownLatch(1);
    ChannelHandler slow =
        (ctx, line) -> {
          events.add("working");
          gate.await();
          ctx.write(line);
        };
    Server server = serve(Mode.POOL, new LineDecoder(), () -> slow);
    Peer peer = peer(server).send("one\ntwo\n");
    next();
    Future<Void> drained =
        wholeGroup
            ? group.shutdownGracefully()
            : server.drain(Duration.ofSeconds(PATIENCE_SECONDS));
    await(server.closeFuture());
    assertFalse(drained.isDone());
    gate.countDown();
    assertEquals("onetwo", peer.rest());
    peer.close();
    await(drained);
  }
}
