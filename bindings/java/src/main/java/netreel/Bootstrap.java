package netreel;

import java.io.UncheckedIOException;
import java.net.SocketAddress;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;

/** Makes TCP and Unix socket clients. */
public final class Bootstrap extends AbstractBootstrap<Bootstrap> {
  private LoopExecutor group;
  private long timeoutNanos;

  /** Starts from the defaults. */
  public Bootstrap() {}

  @Override
  Bootstrap self() {
    return this;
  }

  /** The group whose chooser places each channel, or the one loop to use. */
  public Bootstrap group(LoopExecutor group) {
    this.group = Objects.requireNonNull(group, "group");
    return this;
  }

  /** Sets up each channel once it has connected, after any handlers from {@link #pipeline}. */
  public Bootstrap handler(ChannelInitializer initializer) {
    this.initializer = Objects.requireNonNull(initializer, "initializer");
    return this;
  }

  /** Sets an option for each channel. */
  public <T> Bootstrap option(ChannelOption<T> option, T value) {
    options = options.with(option, value);
    return this;
  }

  /** The time for resolving and connecting together. The default is 30 seconds. */
  public Bootstrap connectTimeout(Duration timeout) {
    timeoutNanos = Checks.timeout(timeout, "timeout");
    return this;
  }

  /**
   * Starts connecting. A name is resolved off the loop, and its addresses are tried 250 ms apart.
   *
   * @param address {@code host:port}, {@code [v6]:port}, {@code unix:path} or {@code
   *     unix:@abstract}
   * @return a future that completes when the channel is active, which is after any TLS handshake.
   *     Cancelling it ends the attempt
   */
  public CompletableFuture<Channel> connect(String address) {
    return start(Objects.requireNonNull(address, "address"), -1);
  }

  /** Starts connecting to an Internet or Unix address. */
  public CompletableFuture<Channel> connect(SocketAddress address) {
    return connect(Addresses.format(address));
  }

  /** Takes over a stream socket that is connected already. */
  public CompletableFuture<Channel> adopt(int descriptor) {
    return start(null, descriptor);
  }

  private CompletableFuture<Channel> start(String address, int descriptor) {
    Recipe recipe = recipe(false);
    Dispatcher loop = required(group).next().dispatcher;
    var channel = new Channel(loop, recipe);
    var future = new LoopFuture<Channel>(channel::dependsOnCaller);
    channel.connecting = future;
    Callbacks.Callback onConnect =
        Callbacks.completion(
            error -> {
              if (error != null) {
                future.completeExceptionally(error);
              }
            });
    long[] values = recipe.options.values();
    try {
      long id =
          recipe.lend(
              running -> channel,
              handlers ->
                  Callbacks.<Long>handOver(
                      onConnect,
                      token ->
                          Native.connect(
                              address,
                              descriptor,
                              handlers,
                              loop.id,
                              timeoutNanos,
                              values,
                              token)));
      future.whenComplete(
          (connected, failure) -> {
            if (failure != null) {
              Native.abort(id);
            }
          });
    } catch (UncheckedIOException failure) {
      future.completeExceptionally(failure.getCause());
    }
    return future;
  }
}
