package netreel;

import java.io.IOException;
import java.net.SocketAddress;
import java.util.Objects;
import java.util.function.Predicate;

/** Makes TCP and Unix socket servers. */
public final class ServerBootstrap extends AbstractBootstrap<ServerBootstrap> {
  private EventLoopGroup boss;
  private EventLoopGroup workers;
  private long maxConnections;
  private long backlog;
  private boolean reusePort;
  private boolean listenerPerLoop;
  private boolean ipv6Only;
  private Predicate<SocketAddress> acceptFilter;

  /** Starts from the defaults. */
  public ServerBootstrap() {}

  @Override
  ServerBootstrap self() {
    return this;
  }

  /** One group both accepts and serves. */
  public ServerBootstrap group(EventLoopGroup group) {
    return group(group, group);
  }

  /** A loop of {@code boss} accepts, and the chooser of {@code workers} places each connection. */
  public ServerBootstrap group(EventLoopGroup boss, EventLoopGroup workers) {
    this.boss = Objects.requireNonNull(boss, "boss");
    this.workers = Objects.requireNonNull(workers, "workers");
    return this;
  }

  /** Sets up each accepted channel, after any handlers from {@link #pipeline}. */
  public ServerBootstrap childHandler(ChannelInitializer initializer) {
    this.initializer = Objects.requireNonNull(initializer, "initializer");
    return this;
  }

  /** Sets an option for each accepted channel. */
  public <T> ServerBootstrap childOption(ChannelOption<T> option, T value) {
    options = options.with(option, value);
    return this;
  }

  /** With so many channels open, further clients wait in the backlog. By default none do. */
  public ServerBootstrap maxConnections(long count) {
    maxConnections = Checks.positive(count, "maxConnections");
    return this;
  }

  /** The length of the accept queue. The default is the system's limit. */
  public ServerBootstrap backlog(int length) {
    backlog = Checks.positive(length, "backlog");
    return this;
  }

  /** Sets {@code SO_REUSEPORT}, so that other processes can listen on the same port. */
  public ServerBootstrap reusePort() {
    reusePort = true;
    return this;
  }

  /** Has each worker loop listen, with {@code SO_REUSEPORT}, and keep what it accepts. */
  public ServerBootstrap listenerPerLoop() {
    listenerPerLoop = true;
    return this;
  }

  /** Has {@code [::]} take no IPv4 clients. */
  public ServerBootstrap ipv6Only() {
    ipv6Only = true;
    return this;
  }

  /** Runs on the accepting loop. A peer for which it is false, or throws, is reset. */
  public ServerBootstrap acceptFilter(Predicate<SocketAddress> filter) {
    acceptFilter = Objects.requireNonNull(filter, "filter");
    return this;
  }

  /**
   * Binds and starts accepting.
   *
   * @param address {@code host:port}, {@code [v6]:port}, {@code unix:path} or {@code
   *     unix:@abstract}. Port 0 picks a free one, and a name is resolved inside this call
   */
  public Server bind(String address) throws IOException {
    return listen(Objects.requireNonNull(address, "address"), -1);
  }

  /** Binds an Internet or Unix address and starts accepting. */
  public Server bind(SocketAddress address) throws IOException {
    return bind(Addresses.format(address));
  }

  /** Takes over a socket that is listening already, such as descriptor 3 from systemd. */
  public Server adopt(int descriptor) throws IOException {
    return listen(null, descriptor);
  }

  private Server listen(String address, int descriptor) throws IOException {
    long[] values = {
      listenerPerLoop ? 0 : required(boss).id,
      required(workers).id,
      maxConnections,
      backlog,
      Checks.flag(reusePort),
      Checks.flag(listenerPerLoop),
      Checks.flag(ipv6Only),
      Checks.flag(acceptFilter != null)
    };
    Recipe recipe = recipe(false);
    var server = new Server(boss, workers, recipe, acceptFilter);
    long[] channel = recipe.options.values();
    return Errors.declaring(
        () ->
            recipe.lend(
                loop -> new Channel(loop, recipe),
                handlers ->
                    server.open(
                        token ->
                            Native.listen(address, descriptor, handlers, values, channel, token))));
  }
}
