package netreel;

import static netreel.Packed.MESSAGE_HEADER;

import java.io.IOException;
import java.nio.charset.StandardCharsets;

/** Packed events, as netreel_batch_callback lays them out, on their way to channels' handlers. */
final class Records {
  /** From {@link #deliverRun}: every frame was taken. */
  static final int ALL = Integer.MAX_VALUE;

  private static final int CONTEXT = 6;
  private static final int KIND = 15;
  private static final int VALUE = 20;
  private static final int COUNT = 25;
  private static final int BODY = 29;
  private static final int SPAN = 8;
  private static final int KEPT_CAPACITY = 2 << 20;
  private static final byte[] NONE = {};

  private final Lender lender = new Lender(256);
  private byte[] bytes = NONE;
  private int position;

  /** Of the records. The input that spans point into begins there. */
  private int end;

  /** The form of the frames that are being delivered. */
  private boolean inSpans;

  /** Copies the batch that the loop's thread is being shown: its events, and then its input. */
  void loadBatch(int eventsLength, int length) {
    reserve(length);
    Native.readBatch(bytes);
    position = MESSAGE_HEADER;
    end = eventsLength;
  }

  /** Moves the next run into {@code target}. A channel whose runs are deferred gets no spans. */
  void moveRun(Records target) {
    int start = position;
    skipRun();
    int length = position - start;
    target.reserve(length);
    System.arraycopy(bytes, start, target.bytes, 0, length);
    target.position = 0;
    target.end = length;
  }

  private void reserve(int length) {
    if (bytes.length < length) {
      bytes = new byte[Math.max(length, Math.min(2 * length, KEPT_CAPACITY))];
    }
  }

  void release() {
    if (bytes.length > KEPT_CAPACITY) {
      bytes = NONE;
      lender.lendFrom(null);
    }
  }

  byte[] array() {
    return bytes;
  }

  boolean hasNext() {
    return position < end;
  }

  long context() {
    return Packed.getLong(bytes, position + CONTEXT);
  }

  /** The token in the next record, or zero unless that is a context's first. */
  long token() {
    boolean first = Packed.getInt(bytes, position + KIND) == Constants.RECORD_ADDED;
    return first ? Packed.getLong(bytes, position + BODY) : 0;
  }

  void skipRun() {
    for (long context = context(); hasNext() && context() == context; ) {
      int count = Packed.getInt(bytes, position + COUNT);
      boolean frames = Packed.getInt(bytes, position + KIND) == Constants.RECORD_FRAMES;
      position = frames ? skipFrames(position + BODY, count) : position + BODY + count;
    }
  }

  private int skipFrames(int at, int count) {
    for (int i = 0; i < count; i++) {
      at += MESSAGE_HEADER + Packed.getInt(bytes, at + 1);
    }
    return at;
  }

  private void skipInRun(int frames) {
    position = inSpans ? position + frames * SPAN : skipFrames(position, frames);
  }

  /** Gives the next run to its channel, and returns how many frames were taken. */
  int deliverRun(Channel channel) {
    channel.flow.beginRun();
    for (long context = context(); hasNext() && context() == context; ) {
      int kind = Packed.getInt(bytes, position + KIND);
      int value = Packed.getInt(bytes, position + VALUE);
      int count = Packed.getInt(bytes, position + COUNT);
      int body = position + BODY;
      if (kind == Constants.RECORD_FRAMES || kind == Constants.RECORD_SPANS) {
        inSpans = kind == Constants.RECORD_SPANS;
        return deliverFrames(channel, body, inSpans ? count / SPAN : count, value);
      }
      position = body + count;
      deliverNotice(channel, kind, value, body, count);
    }
    return ALL;
  }

  private int deliverFrames(Channel channel, int at, int count, int room) {
    Flow flow = channel.flow;
    ChannelPipeline pipeline = channel.pipeline();
    lender.lendToThisThread();
    lender.lendFrom(bytes);
    flow.beginFrames(room);
    position = at;
    int left = count;
    boolean delivers = !flow.mustStop();
    if (delivers && flow.takeUnfinished()) {
      pipeline.resumeDecoders();
      skipInRun(1);
      left--;
    }
    if (delivers) {
      left = inSpans ? lendSpans(pipeline, flow, left) : lendFrames(pipeline, flow, left);
    }
    lender.takeBack();
    flow.endFrames();
    skipInRun(left);
    if (delivers) {
      left += flow.isUnfinished() ? 1 : 0;
      pipeline.readComplete();
    }
    return left == 0 || flow.isClosing() ? ALL : count - left;
  }

  /** Returns how many frames are left. */
  private int lendFrames(ChannelPipeline pipeline, Flow flow, int left) {
    int at = position;
    for (; left != 0 && !flow.mustStop(); left--) {
      int length = Packed.getInt(bytes, at + 1);
      pipeline.read(lender.lend(at + MESSAGE_HEADER, length));
      at += MESSAGE_HEADER + length;
    }
    position = at;
    return left;
  }

  private int lendSpans(ChannelPipeline pipeline, Flow flow, int count) {
    byte[] spans = bytes;
    int at = position;
    int stop = at + count * SPAN;
    for (; at < stop && !flow.mustStop(); at += SPAN) {
      long span = Packed.getLong(spans, at);
      pipeline.read(lender.lend(end +  (int) span, (int) (span >>> Integer.SIZE)));
    }
    position = at;
    return (stop - at) / SPAN;
  }

  private void deliverNotice(Channel channel, int kind, int value, int body, int length) {
    ChannelPipeline pipeline = channel.pipeline();
    // The library may close the channel once the notice has been seen.
    channel.output.drain();
    channel.output.sendBurst();
    switch (kind) {
      case Constants.RECORD_ADDED -> channel.start();
      case Constants.RECORD_REGISTERED -> pipeline.fire(Event.REGISTERED, null);
      case Constants.RECORD_ACTIVE -> channel.becomeActive();
      case Constants.RECORD_WRITABILITY -> pipeline.fire(Event.WRITABILITY, null);
      case Constants.RECORD_INPUT_SHUTDOWN -> pipeline.fire(Event.INPUT_SHUTDOWN, null);
      case Constants.RECORD_SHUTDOWN -> pipeline.fire(Event.SHUTDOWN, null);
      case Constants.RECORD_USER_EVENT -> {
        Object event =
            value == Constants.EVENT_TLS_HANDSHAKE
                ? channel.sslSession().orElse(null)
                : IdleStateEvent.of(value);
        if (event != null) {
          pipeline.fire(Event.USER, event);
        }
      }
      case Constants.RECORD_ERROR -> channel.report(error(value, body, length));
      case Constants.RECORD_INACTIVE ->
          channel.becomeInactive(value == Constants.OK ? null : error(value, body, length));
      case Constants.RECORD_UNREGISTERED -> pipeline.fire(Event.UNREGISTERED, null);
      case Constants.RECORD_REMOVED -> channel.end();
      default -> throw new IllegalStateException("unknown kind of record: " + kind);
    }
  }

  private IOException error(int status, int body, int length) {
    String message =
        new String(bytes, body + Integer.BYTES, length - Integer.BYTES, StandardCharsets.UTF_8);
    return Errors.checked(status, Packed.getInt(bytes, body), message);
  }
}
