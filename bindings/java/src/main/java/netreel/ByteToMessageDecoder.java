package netreel;

/**
 * The base of your own framing. It keeps an unfinished frame between reads, up to a limit, and
 * stops between frames when the channel pauses, closes or fills up. Each channel needs its own.
 *
 * <p>When it is removed it passes on what it held. A failure of {@link #decode}, a frame past the
 * limit and EOF inside a frame each go to {@code exceptionCaught} and then close the channel.
 */
public abstract class ByteToMessageDecoder implements ChannelHandler {
  private static final int DEFAULT_LIMIT = 1 << 20;
  private static final String STRANDED =
      "the built-in decoders cannot change while a decoder written in Java holds input";

  private final int maxFrameLength;
  private final Lender lender = new Lender(1);

  /** Input that has not been consumed, or null. */
  private BytesBuilder held;

  /** Input that a handler passed in while {@link #decode} was running, or null. */
  private BytesBuilder arrived;

  private int seen;
  private boolean claimed;
  private boolean decoding;

  /** Allows frames of up to 1 MiB. */
  protected ByteToMessageDecoder() {
    this(DEFAULT_LIMIT);
  }

  /** Allows {@link #decode} to leave up to so many bytes unconsumed. */
  protected ByteToMessageDecoder(int maxFrameLength) {
    this.maxFrameLength = (int) Checks.positive(maxFrameLength, "maxFrameLength");
  }

  /**
   * Looks at all the unconsumed input, and passes at most one frame to {@code ctx.fireChannelRead}.
   *
   * @return how many bytes that consumed, or zero to wait for more
   */
  protected abstract int decode(ChannelHandlerContext ctx, Bytes in) throws Exception;

  /** How much of its input {@link #decode} was shown before, so that a search can start there. */
  protected final int seen() {
    return seen;
  }

  @Override
  public final void channelRead(ChannelHandlerContext ctx, Bytes data) {
    if (decoding) {
      arrived = (arrived == null ? new BytesBuilder() : arrived).writeBytes(data);
    } else if (held == null) {
      int consumed = run(ctx, data.array(), data.offset(), data.length());
      held = consumed < data.length() ? new BytesBuilder().writeBytes(data.slice(consumed)) : null;
      finish(ctx);
    } else {
      held.writeBytes(data);
      resume(ctx);
    }
  }

  @Override
  public void channelInputShutdown(ChannelHandlerContext ctx) throws Exception {
    if (held == null) {
      ctx.fireChannelInputShutdown();
    } else {
      fail(ctx, truncated());
    }
  }

  final void resume(ChannelHandlerContext ctx) {
    if (held != null) {
      BytesBuilder input = held;
      input.discardFirst(run(ctx, input.array, 0, input.length()));
      held = input.length() == 0 ? null : input;
      finish(ctx);
    }
  }

  /** Returns how many bytes were consumed. A failure consumes them all. */
  private int run(ChannelHandlerContext ctx, byte[] array, int offset, int length) {
    Flow flow = ctx.channel().flow;
    int consumed = 0;
    lender.lendToThisThread();
    decoding = true;
    try {
      while (length - consumed > seen && !ctx.isRemoved()) {
        if (flow.isClosing()) {
          return length;
        }
        if (flow.suspendIfStopped()) {
          break;
        }
        int left = length - consumed;
        ctx.firedRead = false;
        int step = decode(ctx, lender.lend(array, offset + consumed, left));
        if (step < 0 || step > left) {
          throw new IllegalStateException("decode() consumed " + step + " of " + left + " bytes");
        }
        if (step == 0 && ctx.firedRead && !ctx.isRemoved() && !flow.isClosing()) {
          throw new IllegalStateException(
              "decode() passed on a message and returned 0; return how many bytes it took");
        }
        if (step == 0 && left > maxFrameLength) {
          throw new TooLongFrameException("a frame is longer than " + maxFrameLength + " bytes");
        }
        seen = step == 0 ? left : 0;
        consumed += step;
      }
      // Passing it on could let plaintext that came behind a STARTTLS pass for protected data.
      if (consumed < length && flow.isReframed()) {
        throw new ChannelException(Status.UNSUPPORTED, 0, STRANDED);
      }
      return consumed;
    } catch (Throwable failure) {
      fail(ctx, failure);
      return length;
    } finally {
      decoding = false;
      lender.takeBack();
    }
  }

  private void finish(ChannelHandlerContext ctx) {
    Channel channel = ctx.channel();
    BytesBuilder late = arrived;
    arrived = null;
    if (late != null) {
      channelRead(ctx, late.toBytes());
    } else if (ctx.isRemoved()) {
      passOnWhatIsHeld(ctx);
    } else if (held != null && channel.recipe.datagrams && !channel.flow.isUnfinished()) {
      fail(ctx, truncated());
    }
  }

  private ChannelException truncated() {
    return new ChannelException(
        Status.FRAME_TRUNCATED, 0, "the input ended " + held.length() + " bytes into a frame");
  }

  private void fail(ChannelHandlerContext ctx, Throwable failure) {
    held = null;
    seen = 0;
    ctx.pipeline().raise(ctx, failure);
    ctx.channel().closeFor(failure);
  }

  final void claim() {
    if (claimed) {
      throw new IllegalStateException("a decoder holds one channel's input; make one for each");
    }
    claimed = true;
  }

  final void checkHoldsNothing() {
    if (held != null && !decoding) {
      throw new IllegalStateException(STRANDED);
    }
  }

  final void passOnWhatIsHeld(ChannelHandlerContext ctx) {
    if (!decoding) {
      BytesBuilder rest = held;
      held = null;
      seen = 0;
      claimed = false;
      if (rest != null && !ctx.channel().flow.isClosing()) {
        ctx.fireChannelRead(rest.toBytes());
      }
    }
  }
}
