package netreel;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Random;
import java.util.concurrent.Future;
import java.util.function.BiConsumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Frames that are written on are not copied, and no mix of writes can tell. */
final class InPlaceTest extends LoopbackTest {
  private static final int[] LONGEST = {1, 9, 70, 70, 70, 70, 600, 5000, 9000};

  /** Writes, for each frame, what a seeded plan says: to channel 0, 1 or both. */
  private record Plan(Random random, int streak) {
    void answer(Bytes frame, BiConsumer<Integer, Bytes> write) {
      int half = frame.length() / 2;
      switch (random.nextInt(streak)) {
        case 1 -> {}
        case 2 -> write.accept(1, frame);
        case 3 -> write.accept(0, frame.copy());
        case 4 -> write.accept(random.nextInt(2), frame.slice(half));
        case 5 -> write.accept(random.nextInt(2), Bytes.of("#".repeat(random.nextInt(6000))));
        case 6 -> {
          write.accept(0, frame);
          write.accept(random.nextInt(2), frame);
        }
        case 7 -> {
          write.accept(0, frame.slice(0, half));
          write.accept(random.nextInt(2), Bytes.of(random.nextBoolean() ? "" : "|"));
          write.accept(0, frame.slice(half));
        }
        default -> write.accept(0, frame);
      }
    }
  }

  private static Bytes line(Random random) {
    var line = new BytesBuilder();
    int longest = random.nextInt(300) == 0 ? 200_000 : LONGEST[random.nextInt(LONGEST.length)];
    random.ints(random.nextInt(longest), 'a', 'z' + 1).forEach(line::writeByte);
    return line.writeByte('\n').toBytes();
  }

  /** A server on one loop, so that a write to another of its channels is packed too. */
  private Server serveOnOneLoop(Mode mode, HandlerFactory... handlers) throws Exception {
    var bootstrap = new ServerBootstrap().group(closing(new EventLoopGroup(1)));
    if (mode == Mode.POOL) {
      bootstrap.executor(pool);
    }
    return bootstrap.pipeline(handlers).bind(ANY_PORT);
  }

  @ParameterizedTest
  @CsvSource({
    "LOOP,8,false", "LOOP,40,false", "LOOP,900,false", "LOOP,12,true", "POOL,12,false"
  })
  void anyMixOfFramesAndOtherBytesArrivesAsWritten(Mode mode, int streak, boolean prepends)
      throws Exception {
    var input = new BytesBuilder();
    BytesBuilder[] expected = {new BytesBuilder(), new BytesBuilder()};
    var lines = new Random(streak);
    var model = new Plan(new Random(1), streak);
    for (int i = 0; i < 4000; i++) {
      Bytes line = line(lines);
      input.writeBytes(line);
      model.answer(
          line,
          (to, data) ->
              (prepends ? expected[to].writeInt(data.length()) : expected[to]).writeBytes(data));
    }

    var plan = new Plan(new Random(1), streak);
    var targets = new ChannelHandlerContext[2];
    HandlerFactory player =
        () -> (ctx, line) -> plan.answer(line, (to, data) -> targets[to].write(data));
    HandlerFactory decoder = LineDecoder.keepingDelimiter();
    Server server =
        prepends
            ? serveOnOneLoop(mode, new LengthFieldPrepender(4), decoder, this::announcer, player)
            : serveOnOneLoop(mode, decoder, this::announcer, player);
    try (Peer source = peer(server)) {
      targets[0] = next(ChannelHandlerContext.class);
      try (Peer bystander = peer(server)) {
        targets[1] = next(ChannelHandlerContext.class);
        Future<byte[]> overheard = pool.submit(() -> bystander.read(expected[1].length()));
        Future<Peer> sent = pool.submit(() -> source.send(input.toBytes().toByteArray()));
        assertArrayEquals(expected[0].toBytes().toByteArray(), source.read(expected[0].length()));
        assertArrayEquals(expected[1].toBytes().toByteArray(), await(overheard));
        assertEquals("", await(sent).finish().rest());
        assertEquals("", bystander.finish().rest());
      }
    }
  }

  @Test
  void aFrameIsWrittenRightAroundAndInsideAnEmbeddedChannelsTurn() throws Exception {
    ChannelHandler nesting =
        (ctx, line) -> {
          ctx.write(line);
          ChannelHandler inner =
              (innerCtx, text) -> {
                ctx.write(line);
                ctx.write(text);
                ctx.flush();
              };
          try (var embedded = new EmbeddedChannel(inner)) {
            embedded.writeInbound(Bytes.of("-".repeat(100)));
          }
          ctx.write(line);
        };
    Peer peer = peer(serve(new LineDecoder(), () -> nesting));
    String inner = "-".repeat(100);
    assertEquals("aa" + inner + "abb" + inner + "b", peer.send("a\nb\n").finish().rest());
  }

  @Test
  void theLongestPackedWritesFitHoweverFullTheRepliesAre() {
    int longest = Replies.LARGE_WRITE - 1;
    for (int fillers = 80; fillers < 130; fillers++) {
      int count = fillers;
      ChannelHandler handler =
          (ctx, frame) -> {
            for (int i = 0; i < count; i++) {
              ctx.write(new byte[500]);
            }
            ctx.write(frame);
            ctx.write(frame.slice(1));
            ctx.write(frame.slice(1).copy());
          };
      try (var channel = new EmbeddedChannel(handler)) {
        channel.writeInbound(new byte[longest + 1]);
        assertEquals(500 * count + 3 * longest + 1, channel.readOutbound().length());
      }
    }
  }

  private static void inEmbeddedTurn(Runnable action) {
    try (var embedded = new EmbeddedChannel((ctx, text) -> action.run())) {
      embedded.writeInbound("?");
    }
  }

  @Test
  void aChangeFromInsideAnEmbeddedChannelsTurnPrecedesTheNextWrite() throws Exception {
    ChannelHandler nesting =
        (ctx, line) -> {
          inEmbeddedTurn(() -> ctx.pipeline().addFirst(new LengthFieldPrepender(1)));
          ctx.write(line);
        };
    assertEquals("\1a", peer(serve(new LineDecoder(), () -> nesting)).send("a\n").finish().rest());
  }

  @ParameterizedTest
  @ValueSource(ints = {3000, 50_000})
  void writesFromInsideAnEmbeddedChannelsTurnWaitForTheReader(int size) throws Exception {
    byte[] reply = new byte[size];
    int requests = 1_500_000 / size;
    HandlerFactory nesting = () -> (ctx, line) -> inEmbeddedTurn(() -> ctx.write(reply));
    var bootstrap = bootstrap(Mode.LOOP).childOption(ChannelOption.MAX_QUEUED_BYTES, 256 << 10);
    Peer peer = peer(closing(bootstrap.pipeline(new LineDecoder(), nesting).bind(ANY_PORT)));
    assertEquals(requests * size, peer.send("get\n".repeat(requests)).finish().rest().length());
  }

  @ParameterizedTest
  @ValueSource(ints = {10, 5000, 100_000})
  void aHandlerThatWritesUntilItIsRefusedIsRefused(int size) throws Exception {
    ChannelHandler flooder =
        (ctx, frame) -> {
          long written = 0;
          while (written < 1 << 28 && ctx.write(frame)) {
            written += size;
          }
          events.add(written);
        };
    var bootstrap = bootstrap(Mode.LOOP).childOption(ChannelOption.MAX_QUEUED_BYTES, 1 << 20);
    bootstrap.pipeline(new FixedLengthFrameDecoder(size), () -> flooder);
    peer(closing(bootstrap.bind(ANY_PORT))).send(new byte[size]);
    long written = next(Long.class);
    assertTrue(written < 64 << 20, written + " bytes were accepted");
  }
}
