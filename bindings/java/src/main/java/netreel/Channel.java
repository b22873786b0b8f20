package netreel;

import java.io.IOException;
import java.net.SocketAddress;
import java.nio.channels.ClosedChannelException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;

/**
 * A connection, or a UDP socket. It stays on one loop for life. Any thread may keep it and call it;
 * once it has closed, writes give false and other operations do nothing.
 */
public final class Channel extends ChannelOutboundInvoker implements AutoCloseable {
  /** The process at the other end of a Unix socket, as it was when it connected. */
  public record PeerCredentials(long pid, long uid, long gid) {}

  final Dispatcher dispatcher;
  final Recipe recipe;
  final Output output;
  final Flow flow;

  /** Null if the handlers run on the loop. */
  final Strand strand;

  // The native handles of the channel and of its batch handler.
  long id;
  long context;

  volatile ChannelOptions options;

  /** A client's future, until the channel is active. */
  LoopFuture<Channel> connecting;

  private final ChannelPipeline pipeline;
  private volatile boolean active;
  private volatile boolean closed;
  private volatile Throwable cause;
  private volatile Map<AttributeKey<?>, AtomicReference<?>> attributes;
  private volatile byte[] lastLocalAddress;
  private volatile byte[] lastRemoteAddress;
  private boolean started;
  private SharedFuture closeFuture;
  private List<Runnable> closeListeners;
  private IOException lastReport;

  Channel(Dispatcher dispatcher, Recipe recipe) {
    this.dispatcher = dispatcher;
    this.recipe = recipe;
    options = recipe.options;
    flow = new Flow(this, recipe.executor != null);
    output = new Output(this);
    strand = recipe.executor == null ? null : new Strand(this, recipe.executor);
    pipeline = new ChannelPipeline(this, recipe.builtIns);
  }

  @Override
  Output output() {
    return output;
  }

  @Override
  ChannelHandlerContext nextEncoder() {
    return pipeline.lastEncoder();
  }

  /** The channel's handlers. */
  public ChannelPipeline pipeline() {
    return pipeline;
  }

  /** The loop that does the channel's I/O. */
  public EventLoop eventLoop() {
    return dispatcher.loop;
  }

  /** False once the channel has begun to close. */
  public boolean isOpen() {
    return !flow.isClosing() && Native.isOpen(id);
  }

  /** True from {@code channelActive} to {@code channelInactive}. */
  public boolean isActive() {
    return active;
  }

  /** False above the high-water mark until the next writability event, and once closing. */
  public boolean isWritable() {
    output.beforeNativeCall(0);
    return output.isWritable() && Native.isWritable(id);
  }

  /**
   * Completes, always normally, after the handlers' last calls. All callers share it, so none can
   * complete or cancel it, and {@code orTimeout} returns a copy.
   */
  public synchronized CompletableFuture<Void> closeFuture() {
    if (closeFuture == null) {
      closeFuture = new SharedFuture(this::dependsOnCaller);
      if (closed) {
        closeFuture.end(null);
      }
    }
    return closeFuture;
  }

  /** Returns false if the channel has closed already. */
  synchronized boolean addCloseListener(Runnable listener) {
    if (closed) {
      return false;
    }
    closeListeners = closeListeners == null ? new ArrayList<>(1) : closeListeners;
    return closeListeners.add(listener);
  }

  synchronized void removeCloseListener(Runnable listener) {
    if (closeListeners != null) {
      closeListeners.remove(listener);
    }
  }

  /** Why the channel closed, if something went wrong. */
  public Optional<Throwable> closeCause() {
    return Optional.ofNullable(cause);
  }

  /** Closes at once: drops queued output and resets the connection. */
  public void abort() {
    output.end();
    flow.discardInput();
    output.beforeNativeCall(0);
    Native.abort(id);
  }

  /** Like {@link #abort()}, with a reason for {@link #closeCause}. */
  public void abort(Throwable reason) {
    Objects.requireNonNull(reason, "reason");
    if (!closed) {
      blame(reason);
    }
    abort();
  }

  /** Stops delivering input, from the next frame. Pauses do not nest. */
  public void pause() {
    output.beforeNativeCall(0);
    flow.setPaused(true);
  }

  /** Undoes {@link #pause}. Held input comes first, and then its end. */
  public void resume() {
    output.beforeNativeCall(0);
    flow.setPaused(false);
  }

  /** Whether {@link #pause} is in force. */
  public boolean isPaused() {
    return flow.isPaused();
  }

  /**
   * Counts one piece of work in flight, such as a reply that another thread will write. The peer's
   * EOF and a draining shutdown wait for its {@link #release} before they close the channel.
   */
  public void hold() {
    output.beforeNativeCall(0);
    Native.setHeld(id, true);
  }

  /** Undoes one {@link #hold}. */
  public void release() {
    output.inOrder(() -> Native.setHeld(id, false));
  }

  /** For relays: this channel pauses while {@code sink} is unwritable, until either closes. */
  public void link(Channel sink) {
    output.beforeNativeCall(0);
    flow.link();
    Native.setLinked(id, sink.id, true);
  }

  /** Undoes {@link #link}. */
  public void unlink(Channel sink) {
    output.beforeNativeCall(0);
    Native.setLinked(id, sink.id, false);
  }

  /** The value that is kept with this channel under {@code key}. It starts as null. */
  @SuppressWarnings("unchecked") // The key's type is its value's.
  public <T> AtomicReference<T> attr(AttributeKey<T> key) {
    if (attributes == null) {
      synchronized (this) {
        attributes = attributes == null ? new ConcurrentHashMap<>(2) : attributes;
      }
    }
    return (AtomicReference<T>) attributes.computeIfAbsent(key, absent -> new AtomicReference<>());
  }

  /** The channel's own address. After the close, it is the last one given, or null. */
  public SocketAddress localAddress() {
    byte[] text = Native.property(id, Constants.PROPERTY_LOCAL_ADDRESS);
    return address(text == null ? lastLocalAddress : (lastLocalAddress = text));
  }

  /**
   * The peer's address: after a PROXY header the client's, and on a UDP channel the sender of the
   * datagram being handled. It outlasts the close, and is null if there was no peer.
   */
  public SocketAddress remoteAddress() {
    return address(keepRemoteAddress());
  }

  private byte[] keepRemoteAddress() {
    byte[] text = Native.property(id, Constants.PROPERTY_REMOTE_ADDRESS);
    return text == null ? lastRemoteAddress : (lastRemoteAddress = text);
  }

  /** The host name that {@code connect} was given, if any, while the channel is open. */
  public Optional<String> remoteHost() {
    return property(Constants.PROPERTY_REMOTE_HOST).map(Bytes::toString);
  }

  /** The balancer's address, if a PROXY header has replaced the peer's. */
  public Optional<SocketAddress> proxyAddress() {
    return Optional.ofNullable(address(Native.property(id, Constants.PROPERTY_PROXY_ADDRESS)));
  }

  /** A version 2 PROXY header's TLVs: each a type byte, a 16-bit length and a value. */
  public Optional<Bytes> proxyTlvs() {
    return property(Constants.PROPERTY_PROXY_TLVS);
  }

  /** What a finished TLS handshake agreed, while the channel is open. */
  public Optional<SslSession> sslSession() {
    return SslSession.of(this);
  }

  /** Who is at the other end of a Unix socket. */
  public PeerCredentials peerCredentials() throws IOException {
    long[] peer = Errors.declaring(() -> Native.peerCredentials(id));
    return new PeerCredentials(peer[0], peer[1], peer[2]);
  }

  /** Changes one of the channel's limits or socket options. */
  public <T> void setOption(ChannelOption<T> option, T value) {
    output.beforeNativeCall(0);
    Native.configure(id, ChannelOptions.DEFAULTS.with(option, value).values());
    synchronized (this) {
      options = options.with(option, value);
    }
  }

  /** {@code setsockopt}, for what {@link ChannelOption} lacks. */
  public void setSocketOption(int level, int name, byte[] value) throws IOException {
    Objects.requireNonNull(value, "value");
    output.beforeNativeCall(0);
    Errors.declaringVoid(() -> Native.setSocketOption(id, level, name, value));
  }

  /** {@code getsockopt}, for a value of up to {@code capacity} bytes. */
  public byte[] socketOption(int level, int name, int capacity) throws IOException {
    int size = (int) Math.min(Checks.positive(capacity, "capacity"), 1 << 16);
    return Errors.declaring(() -> Native.socketOption(id, level, name, size));
  }

  @Override
  public String toString() {
    SocketAddress peer = remoteAddress();
    return peer == null ? "a channel" : "the channel with " + Addresses.format(peer);
  }

  Optional<Bytes> property(int property) {
    return Optional.ofNullable(Native.property(id, property)).map(Bytes::wrap);
  }

  private static SocketAddress address(byte[] text) {
    return text == null ? null : Addresses.parse(Bytes.wrap(text).toString());
  }

  boolean inHandlerThread() {
    return (strand == null ? dispatcher.isCurrent() : strand.isCurrent()) && started;
  }

  /** Whether the channel's events stand still while the caller waits. */
  boolean dependsOnCaller() {
    return dispatcher.loop.dependsOnCaller() || inHandlerThread();
  }

  /** Queues a task for the handlers' thread. Returns false if the loop has ended. */
  boolean handOver(Runnable task) {
    if (strand == null) {
      return dispatcher.tasks.handOver(task);
    }
    strand.execute(task);
    return true;
  }

  /** Makes the channel's Java handlers, unless its initializer has. */
  void start() {
    if (started) {
      return;
    }
    started = true;
    try {
      recipe.addHandlers(this);
    } catch (Throwable failure) {
      Log.warn("aborting " + this + ": its handlers could not be set up", failure);
      abort(failure);
    }
    output.open();
  }

  void becomeActive() {
    active = true;
    // If its handlers could not be set up, a client's future fails when the channel ends.
    boolean failed = cause != null && flow.isClosing();
    pipeline.becomeActive();
    if (failed) {
      return;
    }
    LoopFuture<Channel> waiting = connecting;
    connecting = null;
    if (waiting != null && !waiting.complete(this)) {
      abort();
    }
  }

  /** An error from the library. */
  void report(IOException error) {
    lastReport = error;
    if (!active) {
      blame(error);
    }
    pipeline.fire(Event.ERROR, error);
  }

  /** An error that no handler consumed. */
  void fail(Throwable failure) {
    if (recipe.embedded != null) {
      recipe.embedded.record(failure);
    } else if (failure != lastReport) {
      Log.warn("unhandled exception on " + this, failure);
    } else if (connecting == null) {
      Log.warn("unhandled error on " + this + ": " + failure.getMessage());
    }
    closeFor(failure);
  }

  void closeFor(Throwable failure) {
    if (!recipe.datagrams) {
      blame(failure);
      output.drain();
      output.closeNow();
    }
  }

  /** The first cause stands. */
  private synchronized void blame(Throwable failure) {
    cause = cause == null ? failure : cause;
  }

  void becomeInactive(IOException error) {
    blame(error);
    active = false;
    output.end();
    flow.discardInput();
    pipeline.fire(Event.INACTIVE, null);
  }

  void end() {
    keepRemoteAddress();
    output.end();
    flow.discardInput();
    pipeline.removeAll();
    if (strand == null) {
      dispatcher.channels.remove(this);
    } else {
      dispatcher.tasks.handOver(() -> dispatcher.channels.remove(this));
    }
    List<Runnable> waiting;
    SharedFuture future;
    synchronized (this) {
      closed = true;
      future = closeFuture;
      waiting = closeListeners;
      closeListeners = null;
    }
    if (connecting != null) {
      connecting.completeExceptionally(cause == null ? new ClosedChannelException() : cause);
    }
    if (waiting != null) {
      waiting.forEach(Runnable::run);
    }
    if (future != null) {
      future.end(null);
    }
    if (strand != null) {
      dispatcher.loop.parent().lifetime.pooled.members.remove(this);
    }
  }
}
