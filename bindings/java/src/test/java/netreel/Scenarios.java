package netreel;

import java.io.File;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;

/** Programs that {@link ProcessTest} runs in a JVM, or a class loader, of their own. */
public final class Scenarios {
  private static final int IN_FLIGHT = 100;

  private Scenarios() {}

  /** Runs the named one, and prints "done". */
  public static void main(String[] args) throws Exception {
    switch (args[0]) {
      case "echo" -> echo(1000);
      case "million" -> million();
      case "tasks" -> fillTaskQueue();
      case "unclosed" -> dropEmbeddedChannels();
      case "exit" -> exitUnderTraffic(false);
      case "exit-from-loop" -> exitUnderTraffic(true);
      default -> throw new IllegalArgumentException(args[0]);
    }
    System.out.println("done");
  }

  /** Bounces lines between a client and a server, and calls {@code each} on every return. */
  private static void bounce(EventLoopGroup group, Executor executor, Runnable each)
      throws IOException {
    ChannelHandler echo = (ctx, line) -> ctx.write(line);
    var server = new ServerBootstrap().group(group).executor(executor);
    String address =
        server.pipeline(LineDecoder.keepingDelimiter(), () -> echo).bind("127.0.0.1:0").address();
    ChannelHandler counter =
        (ctx, line) -> {
          each.run();
          ctx.write(line);
        };
    var client =
        new Bootstrap().group(group).pipeline(LineDecoder.keepingDelimiter(), () -> counter);
    client.connect(address).join().write("line\n".repeat(IN_FLIGHT));
  }

  /** Returns after so many round trips, with its group shut down. */
  public static void echo(int count) throws IOException, InterruptedException {
    var returned = new CountDownLatch(count);
    var group = new EventLoopGroup(1);
    bounce(group, Runnable::run, returned::countDown);
    returned.await();
    group.shutdownNow();
    group.close();
  }

  /** Each kind of call from native code, often enough for a leak to fill a small heap. */
  private static void million() throws Exception {
    echo(1_000_000);
    try (var group = new EventLoopGroup(1)) {
      for (int round = 0; round < 200; round++) {
        var ran = new CountDownLatch(2000);
        for (int i = 0; i < 1000; i++) {
          byte[] ballast = new byte[256];
          group.next().executeAfterEventLoopIteration(() -> ran.countDown());
          group.schedule(ran::countDown, Duration.ZERO);
          group.schedule(ballast::clone, 1, TimeUnit.HOURS).cancel(false);
        }
        ran.await();
      }
    }
  }

  /** Prints how many tasks a loop takes by default, and why it takes no more. */
  private static void fillTaskQueue() {
    int accepted = 0;
    try (var group = EventLoopGroup.builder().embedded().build()) {
      for (EventLoop loop = group.next(); accepted < 5_000_000; accepted++) {
        loop.execute(() -> {});
      }
    } catch (RejectedExecutionException full) {
      System.out.println(accepted + " tasks: " + full.getMessage());
    }
  }

  /** More than a process has loops: on one thread, and then on threads that end. */
  private static void dropEmbeddedChannels() throws Exception {
    var kept = new EmbeddedChannel(new LineDecoder());
    dropEmbeddedChannels(5000);
    for (int i = 0; i < 50; i++) {
      var task = new FutureTask<Void>(() -> dropEmbeddedChannels(100), null);
      new Thread(task).start();
      task.get();
    }
    kept.writeInbound("kept\n");
    System.out.println(kept.<Bytes>readInbound());
    System.out.println(new File("/proc/self/fd").list().length < 100 ? "few" : "many");
  }

  private static void dropEmbeddedChannels(int count) {
    for (int i = 0; i < count; i++) {
      // As an inner class of a test does, the handler refers to its EmbeddedChannel.
      var self = new EmbeddedChannel[1];
      ChannelHandler handler = (ctx, line) -> ctx.schedule(self[0]::close, Duration.ofHours(1));
      self[0] = new EmbeddedChannel(new LineDecoder(), handler);
      self[0].writeInbound("one\ntw");
    }
  }

  private static void exitUnderTraffic(boolean fromLoop) throws Exception {
    var returned = new CountDownLatch(5000);
    var group = new EventLoopGroup(2);
    bounce(group, Executors.newCachedThreadPool(), returned::countDown);
    returned.await();
    System.out.println("done");
    Executor exiter = fromLoop ? group : Runnable::run;
    exiter.execute(() -> System.exit(0));
    new CountDownLatch(1).await();
  }
}
