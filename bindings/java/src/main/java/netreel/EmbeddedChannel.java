package netreel;

import java.lang.ref.WeakReference;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.function.Supplier;

/**
 * A channel with no socket and a virtual clock, for testing handlers. They behave as on an accepted
 * connection. It is for the thread that made it. Each method runs all that is due, and then throws
 * any exception that no handler consumed, wrapped if it is a checked one.
 */
public final class EmbeddedChannel implements AutoCloseable {
  private final Queue<Object> inbound = new ArrayDeque<>();
  private final Dispatcher dispatcher = new EventLoop(null, 0, EventLoopGroup.builder()).dispatcher;
  private final Channel channel;
  private final long id;
  private Throwable unhandled;

  /** What was sent and not yet taken at the close. Null until then. */
  private byte[] lastOutput;

  /** Makes an active channel with these handlers. */
  public EmbeddedChannel(ChannelHandler... handlers) {
    List<HandlerFactory> factories = Arrays.stream(handlers).map(EmbeddedChannel::factory).toList();
    var recipe = new Recipe(factories, null, ChannelOptions.DEFAULTS, null, false, this);
    dispatcher.loop.owner = Thread.currentThread();
    channel = new Channel(dispatcher, recipe);
    long[] options = recipe.options.values();
    // The library keeps its callback until the channel is freed.
    var weak = new WeakReference<>(channel);
    id =
        dispatcher.drive(
            () ->
                recipe.lend(
                    loop -> weak.get(), made -> Native.embeddedNew(dispatcher, made, options)));
    Unclosed.OF_THREAD.get().add(id, this);
  }

  private static HandlerFactory factory(ChannelHandler handler) {
    return handler instanceof BuiltInHandler builtIn ? builtIn : () -> handler;
  }

  /** The channel, for writing to it, pausing it and so on. */
  public Channel channel() {
    return channel;
  }

  /** The channel's pipeline. A change from outside a handler applies at the next call here. */
  public ChannelPipeline pipeline() {
    return channel.pipeline();
  }

  /** Has the peer send bytes or text. Any other message goes to the first Java handler. */
  public void writeInbound(Object message) {
    runPendingTasks();
    Bytes data = Bytes.from(message);
    if (data == null) {
      pipeline().fireChannelRead(message);
      runPendingTasks();
    } else {
      run(() -> Native.embeddedFeed(dispatcher, id, data.toByteArray()));
    }
  }

  /** Writes a message through every encoder. */
  public void writeOutbound(Object message) {
    channel.write(message);
    runPendingTasks();
  }

  /** Takes the next message that reached the pipeline's tail, or gives null. */
  @SuppressWarnings("unchecked") // As in Netty, the test knows what to expect.
  public <T> T readInbound() {
    if (!isFreed()) {
      runPendingTasks();
    }
    return (T) inbound.poll();
  }

  /** Takes all the bytes that the channel has sent. */
  public Bytes readOutbound() {
    if (isFreed()) {
      Bytes rest = Bytes.wrap(lastOutput);
      lastOutput = new byte[0];
      return rest;
    }
    runPendingTasks();
    return Bytes.wrap(call(() -> Native.embeddedReadOutput(dispatcher, id)));
  }

  /** Has the peer end its input. */
  public void shutdownInput() {
    run(() -> Native.embeddedEndInput(dispatcher, id));
  }

  /** Has the peer stop taking output, or take it again, to test back-pressure. */
  public void setBlocked(boolean blocked) {
    run(() -> Native.embeddedSetBlocked(dispatcher, id, blocked));
  }

  /** Moves the clock on, and fires each timer at its time. */
  public void advanceTimeBy(Duration span) {
    long nanos = Checks.nanos(span, "span");
    run(() -> Native.embeddedAdvance(dispatcher, id, nanos));
  }

  /** Runs what is waiting. */
  public void runPendingTasks() {
    advanceTimeBy(Duration.ZERO);
  }

  /**
   * Closes the channel, runs its last callbacks and frees its loop. What the channel has sent or
   * passed on can still be read. One that is dropped unclosed is freed without those callbacks.
   */
  @Override
  public void close() {
    if (isFreed()) {
      return;
    }
    // A call from the wrong thread throws here, before it has closed anything.
    dispatcher.drive(this::catchUp);
    channel.close();
    run(
        () -> {
          catchUp();
          byte[] rest = Native.embeddedReadOutput(dispatcher, id);
          Native.embeddedFree(dispatcher, id);
          Unclosed.OF_THREAD.get().remove(id);
          lastOutput = rest;
          dispatcher.finish();
        });
  }

  private Void catchUp() {
    Native.embeddedAdvance(dispatcher, id, 0);
    return null;
  }

  private boolean isFreed() {
    return lastOutput != null;
  }

  void collect(Object message) {
    inbound.add(message instanceof Bytes data ? data.copy() : message);
  }

  void record(Throwable failure) {
    if (unhandled == null) {
      unhandled = failure;
    } else if (unhandled != failure) {
      unhandled.addSuppressed(failure);
    }
  }

  private void run(Runnable turns) {
    call(
        () -> {
          turns.run();
          return null;
        });
  }

  private <T> T call(Supplier<T> turns) {
    if (isFreed()) {
      throw new IllegalStateException("the EmbeddedChannel has been closed");
    }
    T result = dispatcher.drive(turns);
    Throwable failure = unhandled;
    unhandled = null;
    if (failure != null) {
      throw Errors.unchecked(failure);
    }
    return result;
  }
}
