import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.AdaptiveRecvByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.ChannelPipeline;
import io.netty.channel.DefaultFileRegion;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.group.ChannelGroup;
import io.netty.channel.group.ChannelMatchers;
import io.netty.channel.group.DefaultChannelGroup;
import io.netty.channel.socket.DatagramPacket;
import io.netty.handler.codec.LengthFieldBasedFrameDecoder;
import io.netty.handler.codec.LineBasedFrameDecoder;
import io.netty.handler.ssl.SslContext;
import io.netty.handler.ssl.SslContextBuilder;
import io.netty.handler.ssl.SslProvider;
import io.netty.util.concurrent.DefaultEventExecutor;
import io.netty.util.concurrent.DefaultEventExecutorGroup;
import io.netty.util.concurrent.EventExecutor;
import io.netty.util.concurrent.EventExecutorGroup;
import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URI;

/** Netty on one loop, with void promises and a flush on read-complete. */
final class NettyServer {
  private static final int MAX_FRAME = 1 << 20;
  private static final int READ_SIZE = 256 * 1024;

  private final Transport transport = Transport.valueOf(System.getProperty("transport"));
  private final EventLoopGroup group = new MultiThreadIoEventLoopGroup(1, transport.ioHandlers());
  private final EventExecutorGroup pool = new DefaultEventExecutorGroup(Contract.POOL_THREADS);
  private final EventExecutor producer = new DefaultEventExecutor();
  private final ChannelGroup members = new DefaultChannelGroup(group.next());
  private final Contract contract;
  private final SslContext tls;

  private NettyServer(Contract contract) throws IOException {
    this.contract = contract;
    this.tls = contract.mode().startsWith("tls-") ? boringSsl(contract) : null;
  }

  public static void main(String[] args) throws IOException {
    new NettyServer(Contract.parse(args)).run();
  }

  private static SslContext boringSsl(Contract contract) throws IOException {
    return SslContextBuilder.forServer(new File(contract.certificate()), new File(contract.key()))
        .sslProvider(SslProvider.OPENSSL_REFCNT)
        .build();
  }

  private void run() throws IOException {
    var loop = group.next();
    switch (contract.mode()) {
      case "tasks" -> Contract.serveJobs((count, n) -> Contract.runTasks(loop, count, n));
      case "timers" -> Contract.serveJobs((count, n) -> Contract.runTimers(loop, count));
      default -> System.out.println("listening on " + bind());
    }
  }

  private String bind() {
    if (contract.mode().equals("unix")) {
      var path = transport.unixAddress(contract.address().substring("unix:".length()));
      streams().channel(transport.unix).bind(path).syncUninterruptibly();
      return contract.address();
    }
    var bootstrap =
        contract.mode().equals("udp")
            ? new Bootstrap().group(group).channel(transport.udp).handler(new DatagramEcho())
            : streams().channel(transport.tcp);
    URI uri = URI.create("//" + contract.address());
    Channel bound = bootstrap.bind(uri.getHost(), uri.getPort()).syncUninterruptibly().channel();
    return uri.getHost() + ":" + ((InetSocketAddress) bound.localAddress()).getPort();
  }

  private ServerBootstrap streams() {
    var bootstrap = new ServerBootstrap().group(group);
    transport.configure(bootstrap);
    return bootstrap
        .childOption(
            ChannelOption.RECVBUF_ALLOCATOR, new AdaptiveRecvByteBufAllocator(64, 2048, READ_SIZE))
        .childHandler(
            new ChannelInitializer<>() {
              @Override
              protected void initChannel(Channel channel) {
                addHandlers(channel.pipeline());
              }
            });
  }

  @SuppressWarnings("deprecation") // Nothing else runs a handler on a pool.
  private void addHandlers(ChannelPipeline pipeline) {
    if (tls != null) {
      pipeline.addLast(tls.newHandler(pipeline.channel().alloc()));
    }
    switch (contract.mode()) {
      case "echo", "unix", "tls-echo" -> pipeline.addLast(new Echo());
      case "lines", "tls-lines" -> pipeline.addLast(lines(), new Echo());
      case "lengths" ->
          pipeline.addLast(new LengthFieldBasedFrameDecoder(MAX_FRAME, 0, 4), new Echo());
      case "copied" -> pipeline.addLast(lines(), new CopyingEcho());
      case "pooled" -> pipeline.addLast(lines()).addLast(pool, new Echo());
      case "push" -> pipeline.addLast(lines(), new Push());
      case "sendfile" -> pipeline.addLast(lines(), new SendFile());
      case "broadcast" -> pipeline.addLast(lines(), new Broadcast());
      case "chain" -> {
        pipeline.addLast(lines());
        for (int i = 0; i < Contract.CHAIN_HANDLERS; i++) {
          pipeline.addLast(new PassOn());
        }
        pipeline.addLast(new Echo());
      }
      default -> throw new IllegalArgumentException("unknown mode " + contract.mode());
    }
  }

  private static LineBasedFrameDecoder lines() {
    return new LineBasedFrameDecoder(MAX_FRAME, false, false);
  }

  private static class Echo extends ChannelInboundHandlerAdapter {
    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
      ctx.write(message, ctx.voidPromise());
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext ctx) {
      ctx.flush();
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
      if (!(cause instanceof IOException)) {
        cause.printStackTrace();
      }
      ctx.close();
    }
  }

  private static final class CopyingEcho extends Echo {
    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
      ByteBuf line = (ByteBuf) message;
      ctx.write(line.copy(), ctx.voidPromise());
      line.release();
    }
  }

  private static final class DatagramEcho extends Echo {
    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
      var packet = (DatagramPacket) message;
      super.channelRead(ctx, new DatagramPacket(packet.content(), packet.sender()));
    }
  }

  private static final class SendFile extends Echo {
    private static final File FILE = Contract.SENT_FILE.toFile();

    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
      var line = (ByteBuf) message;
      long length = line.readableBytes() * Contract.FILE_BYTES_PER_BYTE;
      line.release();
      super.channelRead(ctx, new DefaultFileRegion(FILE, 0, length));
    }
  }

  private static final class PassOn extends ChannelInboundHandlerAdapter {
    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
      ctx.fireChannelRead(message);
    }
  }

  private final class Push extends Echo {
    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
      var line = (ByteBuf) message;
      producer.execute(
          () -> {
            for (int i = 0; i < Contract.PUSH_COPIES; i++) {
              ctx.write(line.retainedDuplicate(), ctx.voidPromise());
            }
            ctx.flush();
            line.release();
          });
    }
  }

  private final class Broadcast extends Echo {
    @Override
    public void channelActive(ChannelHandlerContext ctx) {
      members.add(ctx.channel());
    }

    @Override
    public void channelRead(ChannelHandlerContext ctx, Object line) {
      members.write(line, ChannelMatchers.all(), true);
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext ctx) {
      members.flush();
    }
  }
}
