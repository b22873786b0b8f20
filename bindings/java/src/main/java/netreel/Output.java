package netreel;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.util.concurrent.CompletableFuture;

/**
 * A channel's outbound side, which keeps calls in order across three routes.
 *
 * <ul>
 *   <li>The loop's own writes are packed, and applied before its next native call.
 *   <li>Another thread adds to the burst or calls the library, which queues the call. The loop's
 *       next write sees {@code BYPASSED} and lets both in first.
 *   <li>While there are Java encoders, another thread's calls wait in the outbox instead. The
 *       handlers' thread empties it before any call of its own.
 * </ul>
 */
final class Output {
  /** What a waiting call is taken to weigh, beside any bytes that it is known to hold. */
  private static final int CALL_BYTES = 64;

  private static final int ENDED = 1;
  private static final int BYPASSED = 2;

  /** Counts encoders, calls in the outbox, and one more until the channel has its handlers. */
  private static final int DETOUR = 4;

  private static final VarHandle OBSTACLES = Bits.of(MethodHandles.lookup(), "obstacles");

  final Channel channel;

  // The channel's and its loop's, one step nearer, as each step delays every write.
  private final Dispatcher loop;
  private final Flow flow;
  private final Replies replies;

  /** One word, so that a write costs one look. */
  private volatile int obstacles = DETOUR;

  /** A close waits in the outbox. */
  private volatile boolean sealed;

  /** Two writes are as good as one of both: it is a stream, and nothing native frames them. */
  private volatile boolean joins;

  private volatile Outbox outbox;
  private volatile Burst burst;

  // For the handlers' thread.
  private boolean open;
  private boolean encoding;
  private Delivery delivery;

  // A prepender may refuse other lengths, which the writer must hear before it writes again.
  private long shortestPacked;
  private long longestPacked;

  Output(Channel channel) {
    this.channel = channel;
    flow = channel.flow;
    loop = channel.dispatcher;
    replies = loop.replies;
  }

  void addDetours(int count) {
    OBSTACLES.getAndAdd(this, count * DETOUR);
  }

  boolean isDirect() {
    return obstacles < DETOUR;
  }

  private boolean is(int obstacle) {
    return (obstacles & obstacle) != 0;
  }

  boolean joinsWrites() {
    return joins;
  }

  void keepWritesApart() {
    joins = false;
  }

  void adaptTo(BuiltIns builtIns) {
    shortestPacked = builtIns.shortestWrite();
    longestPacked = builtIns.longestWrite();
    joins = !channel.recipe.datagrams && !builtIns.framesWrites();
  }

  /** The channel's first handlers are in place. */
  void open() {
    open = true;
    addDetours(-1);
    if (outbox != null) {
      drainAsTask();
    }
  }

  void end() {
    Bits.set(OBSTACLES, this, ENDED, true);
  }

  boolean isWritable() {
    Outbox waiting = outbox;
    return !is(ENDED) && !sealed && (waiting == null || !waiting.isUnwritable());
  }

  boolean write(ChannelOutboundInvoker from, Bytes data) {
    int length = data.length();
    if (obstacles == 0
        && (replies.extendSpan(this, data, length)
            || (loop.isInnermost() && replies.extend(this, data, length)))) {
      flow.wrote(length);
      return true;
    }
    return isDirect() ? send(data) : write(from, data, null);
  }

  boolean write(ChannelOutboundInvoker from, Object message, Delivery wanted) {
    boolean here = channel.inHandlerThread();
    if (here && encoding && wanted == null) {
      return pass(from.nextEncoder(), message, delivery);
    }
    if (is(ENDED) || (sealed && !(here && encoding))) {
      return refuse(wanted);
    }
    if (!here && !isDirect()) {
      return enqueueWrite(from, Bytes.keep(message), wanted);
    }
    if (here) {
      drain();
    }
    return begin(here ? from : null, message, wanted);
  }

  private static boolean refuse(Delivery wanted) {
    if (wanted != null) {
      wanted.refuse();
    }
    return false;
  }

  private boolean enqueueWrite(ChannelOutboundInvoker from, Object message, Delivery wanted) {
    long limit = channel.options.maxQueuedBytes();
    if (outbox().bytes() >= limit) {
      channel.abort(
          new ChannelException(Status.WRITE_LIMIT, 0, limit + " bytes are waiting for encoders"));
      return refuse(wanted);
    }
    enqueue(() -> begin(from, message, wanted), wanted, weigh(message));
    return true;
  }

  private static int weigh(Object message) {
    if (message instanceof Bytes bytes) {
      return bytes.length();
    } else if (message instanceof byte[] array) {
      return array.length;
    } else if (message instanceof ByteBuffer buffer) {
      return buffer.remaining();
    }
    return message instanceof String text ? text.length() : 0;
  }

  /** Starts a message on its way: through the encoders, or straight out if {@code from} is null. */
  private boolean begin(ChannelOutboundInvoker from, Object message, Delivery wanted) {
    try {
      boolean accepted = from == null ? pass(null, message, wanted) : encode(from, message, wanted);
      if (wanted != null) {
        wanted.finishPart(null);
      }
      return accepted;
    } catch (RuntimeException | Error failure) {
      if (wanted == null || wanted.future == null) {
        throw failure;
      }
      wanted.finishPart(Errors.unwrap(failure));
      return false;
    }
  }

  private boolean encode(ChannelOutboundInvoker from, Object message, Delivery wanted) {
    boolean wasEncoding = encoding;
    Delivery outer = delivery;
    encoding = true;
    delivery = wanted;
    try {
      return pass(from.nextEncoder(), message, wanted);
    } finally {
      encoding = wasEncoding;
      delivery = outer;
    }
  }

  private boolean pass(ChannelHandlerContext encoder, Object message, Delivery wanted) {
    if (encoder == null) {
      return send(message, wanted);
    }
    try {
      encoder.encoder.write(encoder, message);
    } catch (Exception failure) {
      throw Errors.unchecked(failure);
    }
    return true;
  }

  private boolean send(Object message, Delivery wanted) {
    Bytes data = Bytes.from(message);
    if (data == null) {
      throw new IllegalArgumentException(
          "no encoder turned a " + message.getClass().getName() + " into bytes");
    }
    if (wanted == null) {
      return send(data);
    }
    int length = data.length();
    if (is(ENDED)) {
      return refuse(wanted);
    }
    beforeNativeCall(length);
    long context = channel.context;
    return afterNativeCall(
        wanted.recipient != null
            ? Native.writeTo(context, data.array(), data.offset(), length, wanted.recipient)
            : wanted.track(
                token -> Native.writeThen(context, data.array(), data.offset(), length, token)));
  }

  private boolean send(Bytes data) {
    int length = data.length();
    if (is(ENDED)) {
      return false;
    }
    if (!loop.isInnermost() || channel.strand != null) {
      // What a handler writes from inside an embedded loop's turn must count against its room.
      boolean mayJoin = joins && length < Replies.LARGE_WRITE && !isHandlersLoop();
      return mayJoin && burst().add(data.array(), data.offset(), length)
          ? afterNativeCall(!is(ENDED))
          : sendAlone(data, length);
    }
    if (is(BYPASSED)) {
      Bits.set(OBSTACLES, this, BYPASSED, false);
      sendBurst();
      replies.sync(channel.context);
    }
    if (!replies.takes(data, length)) {
      return sendAlone(data, length);
    }
    if (joins) {
      replies.append(this, data, length);
    } else if (length >= shortestPacked && length <= longestPacked) {
      replies.write(channel.context, data, length);
    } else {
      return sendAlone(data, length);
    }
    flow.wrote(length);
    return true;
  }

  private boolean isHandlersLoop() {
    return loop.isCurrent() && channel.strand == null;
  }

  private boolean sendAlone(Bytes data, int length) {
    beforeNativeCall(length);
    return afterNativeCall(Native.write(channel.context, data.array(), data.offset(), length));
  }

  private Burst burst() {
    if (burst == null) {
      synchronized (this) {
        burst = burst == null ? new Burst(channel) : burst;
      }
    }
    return burst;
  }

  /** Hands the library every write that it has yet to see, but for those in the outbox. */
  void beforeNativeCall(int bytes) {
    if (loop.isInnermost()) {
      replies.apply();
    }
    if (isHandlersLoop()) {
      flow.wrote(bytes);
    }
    Burst joined = burst;
    if (joined != null) {
      joined.send();
    }
  }

  void sendBurst() {
    if (burst != null) {
      beforeNativeCall(0);
    }
  }

  boolean afterNativeCall(boolean result) {
    if (!is(BYPASSED) && !loop.isInnermost()) {
      Bits.set(OBSTACLES, this, BYPASSED, true);
    }
    return result;
  }

  CompletableFuture<Void> writeFile(String path, long offset, long length) {
    var wanted = new Delivery(channel);
    inOrder(
        wanted,
        () -> {
          try {
            wanted.track(token -> Native.writeFile(channel.context, path, offset, length, token));
            wanted.finishPart(null);
          } catch (RuntimeException failure) {
            wanted.finishPart(Errors.unwrap(failure));
          }
        });
    return wanted.future;
  }

  void flush() {
    inOrder(() -> Native.flush(channel.context));
  }

  void shutdown() {
    inOrder(
        () -> {
          end();
          sendBurst();
          Native.shutdownOutput(channel.context);
        });
  }

  void close(ChannelOutboundInvoker from) {
    if (channel.inHandlerThread()) {
      drain();
      passClose(from.nextEncoder());
    } else if (isDirect()) {
      closeNow();
    } else {
      sealed = true;
      enqueue(
          () -> {
            sealed = false;
            passClose(from.nextEncoder());
          },
          null,
          0);
    }
  }

  private void passClose(ChannelHandlerContext encoder) {
    if (encoder == null) {
      closeNow();
      return;
    }
    boolean wasEncoding = encoding;
    encoding = true;
    try {
      encoder.encoder.close(encoder);
    } catch (Throwable failure) {
      channel.fail(failure);
    } finally {
      encoding = wasEncoding;
    }
  }

  void closeNow() {
    end();
    flow.discardInput();
    beforeNativeCall(0);
    Native.close(channel.context);
  }

  /** Makes a native call behind every write that has returned. */
  void inOrder(Runnable nativeCall) {
    inOrder(null, nativeCall);
  }

  private void inOrder(Delivery wanted, Runnable nativeCall) {
    if (channel.inHandlerThread()) {
      drain();
    } else if (!isDirect()) {
      enqueue(() -> inOrder(nativeCall), wanted, 0);
      return;
    }
    beforeNativeCall(0);
    nativeCall.run();
    afterNativeCall(true);
  }

  /** Runs {@code action} on the handlers' thread, behind every write that has returned. */
  void inOrderWithHandlers(Runnable action) {
    if (channel.inHandlerThread()) {
      drain();
      action.run();
    } else {
      enqueue(action, null, 0);
    }
  }

  private Outbox outbox() {
    if (outbox == null) {
      synchronized (this) {
        outbox = outbox == null ? new Outbox() : outbox;
      }
    }
    return outbox;
  }

  private void enqueue(Runnable action, Delivery wanted, int bytes) {
    addDetours(1);
    var call = new Outbox.Call(action, wanted, (long) CALL_BYTES + bytes);
    if (outbox().add(call, channel.options.highWaterBytes()) == 0) {
      drainLater();
    }
  }

  private void drainLater() {
    if (channel.handOver(this::drainAsTask)) {
      return;
    }
    // The loop has ended, and the calls' futures must hear of it.
    for (Outbox.Call call = outbox.poll(); call != null; call = outbox.poll()) {
      refuse(call.delivery());
    }
  }

  private void drainAsTask() {
    drain();
    if (!open) {
      return;
    }
    if (outbox.size() > 0) {
      drainLater();
    } else if (outbox.recover() && channel.isWritable()) {
      channel.pipeline().fire(Event.WRITABILITY, null);
    }
  }

  /** Makes the calls that are waiting now. An encoder is in the middle of an earlier call. */
  void drain() {
    Outbox waiting = outbox;
    if (waiting == null || encoding || !open) {
      return;
    }
    for (int left = waiting.size(); left > 0; left--) {
      Outbox.Call call = waiting.poll();
      if (call == null) {
        return;
      }
      Throwable failure = null;
      encoding = true;
      try {
        call.action().run();
      } catch (Throwable cause) {
        failure = cause;
      } finally {
        encoding = false;
        addDetours(-1);
      }
      if (failure != null) {
        channel.pipeline().fire(Event.ERROR, Errors.unwrap(failure));
      }
    }
  }
}
