package netreel;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

final class EmbeddedChannelTest {
  record Point(int x, long y) {}

  abstract static class Middle<A, B> extends SimpleChannelInboundHandler<B> {}

  @Test
  void objectsPassThroughTypedHandlers() {
    ChannelHandler decoder =
        (ctx, in) -> ctx.fireChannelRead(new Point(in.getInt(0), in.getLongLE(4)));
    var encoder =
        new MessageToByteEncoder<Point>() {
          @Override
          protected void encode(ChannelHandlerContext ctx, Point point, BytesBuilder out) {
            out.writeInt(point.x()).writeLongLE(point.y());
          }
        };
    var mirror =
        new Middle<String, Point>() {
          @Override
          protected void channelRead0(ChannelHandlerContext ctx, Point point) {
            ctx.write(new Point(-point.x(), -point.y()));
          }
        };
    try (var channel =
        new EmbeddedChannel(
            new VarintFrameDecoder(100), decoder, new VarintLengthPrepender(), encoder, mirror)) {
      channel.writeInbound(new BytesBuilder().writeByte(12).writeInt(7).writeLongLE(9));
      assertEquals(
          new BytesBuilder().writeByte(12).writeInt(-7).writeLongLE(-9).toBytes(),
          channel.readOutbound());
      channel.writeInbound(List.of(1));
      assertEquals(List.of(1), channel.readInbound());
      assertNull(channel.readInbound());
    }
  }

  @ParameterizedTest
  @EnumSource
  void everySplitGivesTheSameFrames(JavaLines.Kind lines) throws Exception {
    Bytes text = Bytes.of("one\r\n\ntwo é\nthree\r\n");
    for (int cut = 0; cut <= text.length(); cut++) {
      try (var channel = new EmbeddedChannel(lines.factory().newHandler(), new StringDecoder())) {
        channel.writeInbound(text.slice(0, cut));
        channel.writeInbound(text.slice(cut));
        assertEquals(
            List.of("one", "", "two é", "three"),
            Stream.generate(channel::readInbound).takeWhile(line -> line != null).toList());
      }
    }
  }

  @Test
  void idlenessAndTimersFollowTheVirtualClock() {
    List<Object> seen = new ArrayList<>();
    var handler =
        new ChannelInboundHandlerAdapter() {
          @Override
          public void handlerAdded(ChannelHandlerContext ctx) {
            Duration period = Duration.ofMinutes(25);
            ctx.scheduleAtFixedRate(() -> seen.add("tick"), period, period);
          }

          @Override
          public void userEventTriggered(ChannelHandlerContext ctx, Object event) {
            seen.add(event);
          }
        };
    var idle = new IdleStateHandler(Duration.ofHours(1), Duration.ZERO, Duration.ZERO);
    try (var channel = new EmbeddedChannel(idle, handler)) {
      channel.advanceTimeBy(Duration.ofMinutes(76));
      assertEquals(List.of("tick", "tick", IdleStateEvent.READER_IDLE, "tick"), seen);
      channel.pipeline().remove(handler);
      channel.advanceTimeBy(Duration.ofHours(3));
      assertEquals(4, seen.size());
    }
  }

  @Test
  void seededTimersFireByDeadlineAndThenInTheOrderSet() {
    var random = new Random(4);
    List<int[]> expected = new ArrayList<>();
    List<int[]> fired = new ArrayList<>();
    try (var channel = new EmbeddedChannel()) {
      EventLoop loop = channel.channel().eventLoop();
      for (int i = 0; i < 5000; i++) {
        int[] seconds = {random.nextInt(50)};
        Future<?> timer = loop.schedule(() -> fired.add(seconds), seconds[0] + 1, TimeUnit.SECONDS);
        if (random.nextInt(4) == 0) {
          expected.add(seconds);
        } else {
          timer.cancel(false);
        }
      }
      channel.advanceTimeBy(Duration.ofMinutes(1));
    }
    expected.sort(Comparator.comparingInt(seconds -> seconds[0]));
    assertEquals(expected, fired);
  }

  @Test
  void aBlockedPeerPausesInputUntilItReads() {
    ChannelHandler amplifier = (ctx, line) -> ctx.write(new byte[100_000]);
    try (var channel = new EmbeddedChannel(new LineDecoder(), amplifier)) {
      channel.setBlocked(true);
      channel.writeInbound("a\nb\nc\n");
      assertFalse(channel.channel().isWritable());
      assertTrue(channel.channel().eventLoop().metrics().bufferedBytes() < 290_000);
      channel.setBlocked(false);
      assertEquals(300_000, channel.readOutbound().length());
    }
  }

  @Test
  void anUnhandledErrorIsThrownAndClosesTheChannel() {
    try (var channel = new EmbeddedChannel(new LineDecoder(4))) {
      var thrown =
          assertThrows(UncheckedIOException.class, () -> channel.writeInbound("too long\n"));
      assertInstanceOf(TooLongFrameException.class, thrown.getCause());
      assertFalse(channel.channel().isOpen());
    }
  }

  @Test
  void anEncodersFailureGoesToTheWriter() {
    var refusal = new IOException("cannot encode");
    ChannelOutboundHandler failing =
        (ctx, message) -> {
          throw refusal;
        };
    try (var channel = new EmbeddedChannel(failing)) {
      Future<Void> written = channel.channel().writeAndFlush("x");
      channel.runPendingTasks();
      assertSame(refusal, LoopbackTest.failure(written));
      assertSame(
          refusal,
          assertThrows(UncheckedIOException.class, () -> channel.writeOutbound("x")).getCause());
    }
  }

  @Test
  void anEncoderCanWriteBeforeAClose() {
    var polite =
        new ChannelOutboundHandler() {
          @Override
          public void write(ChannelHandlerContext ctx, Object message) {
            ctx.write(message);
          }

          @Override
          public void close(ChannelHandlerContext ctx) {
            ctx.write("bye");
            ctx.close();
          }
        };
    try (var channel = new EmbeddedChannel(polite)) {
      channel.channel().write("hello ");
      channel.channel().close();
      assertFalse(channel.channel().write("late"));
      assertEquals("hello bye", channel.readOutbound().toString());
    }
  }

  @Test
  void handlersAreFoundAndPlacedByName() {
    var text = new StringDecoder();
    try (var channel = new EmbeddedChannel()) {
      ChannelPipeline pipeline = channel.pipeline();
      pipeline
          .addLast("text", text)
          .addFirst("frames", new DelimiterBasedFrameDecoder(10, Bytes.of("--")))
          .addAfter("frames", "upper", (ctx, data) -> ctx.fireChannelRead(data.slice(1)))
          .addLast("length", new LengthFieldPrepender(1))
          .addBefore("frames", null, new VarintLengthPrepender());
      channel.writeInbound("abc--");
      assertEquals("bc", channel.readInbound());
      assertEquals(
          List.of("VarintLengthPrepender", "frames", "length", "upper", "text"), pipeline.names());
      assertSame(text, pipeline.get(StringDecoder.class));
      assertEquals("text", pipeline.context(text).name());
      channel.writeOutbound("x");
      assertEquals("\2\1x", channel.readOutbound().toString());
      pipeline.addLast("text", new StringDecoder());
      assertThrows(IllegalArgumentException.class, channel::runPendingTasks);
    }
  }

  @Test
  void inputThatAJavaDecoderHoldsNeverSkipsANewBuiltInDecoder() {
    ChannelHandler swapper = (ctx, line) -> ctx.pipeline().addFirst(new FixedLengthFrameDecoder(2));
    try (var channel = new EmbeddedChannel(new JavaLines(), swapper)) {
      assertThrows(UncheckedIOException.class, () -> channel.writeInbound("switch\nbehind\n"));
      assertFalse(channel.channel().isOpen());
    }
  }

  @Test
  void aDecoderThatPassesOnAMessageWithoutConsumingItFails() {
    var forgetful =
        new ByteToMessageDecoder() {
          @Override
          protected int decode(ChannelHandlerContext ctx, Bytes in) {
            ctx.fireChannelRead(in.getByte(0));
            return 0;
          }
        };
    try (var channel = new EmbeddedChannel(forgetful)) {
      assertThrows(IllegalStateException.class, () -> channel.writeInbound("a"));
      assertFalse(channel.channel().isOpen());
    }
  }

  @Test
  void whatAChannelLeftCanBeReadAfterItsClose() {
    var last =
        new ChannelInboundHandlerAdapter() {
          @Override
          public void channelInactive(ChannelHandlerContext ctx) {
            ctx.fireChannelRead("the end");
          }
        };
    var channel = new EmbeddedChannel(new StringEncoder(), last);
    channel.channel().write("bye");
    channel.close();
    assertEquals("bye", channel.readOutbound().toString());
    assertTrue(channel.readOutbound().isEmpty());
    assertEquals("the end", channel.readInbound());
    assertThrows(IllegalStateException.class, () -> channel.writeInbound("late"));
  }
}
