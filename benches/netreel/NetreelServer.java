import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import netreel.Bytes;
import netreel.ChannelGroup;
import netreel.ChannelHandler;
import netreel.ChannelHandlerContext;
import netreel.DatagramBootstrap;
import netreel.EventLoopGroup;
import netreel.HandlerFactory;
import netreel.LengthFieldBasedFrameDecoder;
import netreel.LineDecoder;
import netreel.ServerBootstrap;
import netreel.SslContextBuilder;

/** netreel's Java binding on one loop: the obvious handlers, on default settings. */
final class NetreelServer {
  private static final HandlerFactory ECHO = () -> (ctx, data) -> ctx.write(data);

  private final EventLoopGroup group = new EventLoopGroup(1);
  private final Executor producer = Executors.newSingleThreadExecutor();
  private final ChannelGroup members = new ChannelGroup();
  private final Contract contract;

  private NetreelServer(Contract contract) {
    this.contract = contract;
  }

  public static void main(String[] args) throws IOException {
    new NetreelServer(Contract.parse(args)).run();
  }

  private void run() throws IOException {
    var loop = group.next();
    switch (contract.mode()) {
      case "tasks" -> Contract.serveJobs((count, n) -> Contract.runTasks(loop, count, n));
      case "timers" -> Contract.serveJobs((count, n) -> Contract.runTimers(loop, count));
      case "udp" -> System.out.println("listening on " + bindDatagrams());
      default -> System.out.println("listening on " + bindStreams());
    }
  }

  private String bindDatagrams() throws IOException {
    var channel = new DatagramBootstrap().group(group).pipeline(ECHO).bind(contract.address());
    return channel.localAddress().toString().substring("/".length());
  }

  private String bindStreams() throws IOException {
    var bootstrap = new ServerBootstrap().group(group);
    if (contract.mode().equals("pooled")) {
      bootstrap.executor(Executors.newFixedThreadPool(Contract.POOL_THREADS));
    }
    List<HandlerFactory> handlers = new ArrayList<>();
    if (contract.mode().startsWith("tls-")) {
      var tls =
          SslContextBuilder.forServer(Path.of(contract.certificate()), Path.of(contract.key()));
      handlers.add(tls.build().newHandler());
    }
    handlers.addAll(protocol());
    return bootstrap
        .pipeline(handlers.toArray(HandlerFactory[]::new))
        .bind(contract.address())
        .address();
  }

  private List<HandlerFactory> protocol() {
    HandlerFactory lines = LineDecoder.keepingDelimiter();
    return switch (contract.mode()) {
      case "echo", "unix", "tls-echo" -> List.of(ECHO);
      case "lines", "tls-lines", "pooled" -> List.of(lines, ECHO);
      case "lengths" -> List.of(new LengthFieldBasedFrameDecoder(1 << 20, 0, 4), ECHO);
      case "copied" -> List.of(lines, () -> (ctx, line) -> ctx.write(line.copy()));
      case "push" -> List.of(lines, () -> this::push);
      case "sendfile" -> List.of(lines, () -> NetreelServer::sendFile);
      case "broadcast" -> List.of(lines, Broadcast::new);
      case "chain" -> {
        List<HandlerFactory> chain = new ArrayList<>(List.of(lines));
        for (int i = 0; i < Contract.CHAIN_HANDLERS; i++) {
          chain.add(() -> (ctx, line) -> ctx.fireChannelRead(line));
        }
        chain.add(ECHO);
        yield chain;
      }
      default -> throw new IllegalArgumentException("unknown mode " + contract.mode());
    };
  }

  private static void sendFile(ChannelHandlerContext ctx, Bytes line) {
    ctx.writeFile(Contract.SENT_FILE, 0, line.length() * Contract.FILE_BYTES_PER_BYTE);
  }

  private void push(ChannelHandlerContext ctx, Bytes line) {
    Bytes kept = line.copy();
    producer.execute(
        () -> {
          for (int i = 0; i < Contract.PUSH_COPIES; i++) {
            ctx.write(kept);
          }
        });
  }

  private final class Broadcast implements ChannelHandler {
    @Override
    public void channelActive(ChannelHandlerContext ctx) {
      members.add(ctx.channel());
    }

    @Override
    public void channelRead(ChannelHandlerContext ctx, Bytes line) {
      members.write(line);
    }
  }
}
