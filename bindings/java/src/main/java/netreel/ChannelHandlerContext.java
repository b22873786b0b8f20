package netreel;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledFuture;

/**
 * One handler's place on one channel. Any thread may keep it and call it. The {@code fire} methods
 * pass an event to the next handler: at once from a handler, and otherwise through a queue.
 */
public final class ChannelHandlerContext extends ChannelOutboundInvoker {
  final ChannelHandler handler;

  /** The handler again, if it takes writes. */
  final ChannelOutboundHandler encoder;

  /** Null unless the user gave one. */
  final String givenName;

  // A removed context keeps its links, so that what it passes on still finds its way.
  ChannelHandlerContext previous;
  ChannelHandlerContext next;
  private volatile boolean removed;

  /** Set by each read that the handler passes on, for a decoder to clear and check. */
  boolean firedRead;

  private final Channel channel;
  private final Output output;
  private List<Timer<?>> timers;
  private int sweepAt;

  ChannelHandlerContext(Channel channel, String name, ChannelHandler handler) {
    this.channel = channel;
    this.handler = handler;
    output = channel.output;
    givenName = name;
    encoder = handler instanceof ChannelOutboundHandler outbound ? outbound : null;
  }

  @Override
  Output output() {
    return output;
  }

  @Override
  ChannelHandlerContext nextEncoder() {
    return encoderFrom(previous);
  }

  static ChannelHandlerContext encoderFrom(ChannelHandlerContext ctx) {
    while (ctx != null && (ctx.encoder == null || ctx.removed)) {
      ctx = ctx.previous;
    }
    return ctx;
  }

  /** After a removal, that is whatever now stands in this handler's place. */
  private ChannelHandlerContext successor() {
    ChannelHandlerContext ctx = this;
    while (ctx != null && ctx.removed) {
      ctx = ctx.previous;
    }
    return ctx == null ? pipeline().first() : ctx.next;
  }

  /** The channel. */
  public Channel channel() {
    return channel;
  }

  /** The channel's pipeline. */
  public ChannelPipeline pipeline() {
    return channel.pipeline();
  }

  /** The handler. */
  public ChannelHandler handler() {
    return handler;
  }

  /** The name that the handler was added with, or else its class's. */
  public String name() {
    return givenName == null ? handler.getClass().getSimpleName() : givenName;
  }

  /** Whether the handler has left the pipeline. */
  public boolean isRemoved() {
    return removed;
  }

  /**
   * Runs tasks where the channel's handlers run, one at a time with them. What a task throws goes
   * to this handler's {@code exceptionCaught}.
   */
  public Executor executor() {
    return task -> {
      if (!channel.handOver(guarded(task))) {
        throw new RejectedExecutionException("the loop has shut down");
      }
    };
  }

  /**
   * Runs the task once, as {@link #executor} would. It is cancelled when the handler is removed.
   */
  public ScheduledFuture<?> schedule(Runnable task, Duration delay) {
    return start(task, delay, 0);
  }

  /** Like {@link #schedule}, and then each time one period after the last deadline. */
  public ScheduledFuture<?> scheduleAtFixedRate(Runnable task, Duration delay, Duration period) {
    return start(task, delay, Checks.positive(Checks.nanos(period, "period"), "period"));
  }

  /** Like {@link #schedule}, and then each time one pause after the task returned. */
  public ScheduledFuture<?> scheduleWithFixedDelay(Runnable task, Duration delay, Duration pause) {
    return start(task, delay, -Checks.positive(Checks.nanos(pause, "pause"), "pause"));
  }

  private Runnable guarded(Runnable task) {
    Objects.requireNonNull(task, "task");
    return () -> {
      try {
        task.run();
      } catch (Throwable cause) {
        pipeline().raise(this, cause);
      }
    };
  }

  private Timer<?> start(Runnable task, Duration delay, long period) {
    Timers queue = channel.dispatcher.timers;
    long delayNanos = delay.isNegative() ? 0 : Checks.nanos(delay, "delay");
    Timer<?> timer =
        new Timer<Void>(queue, guarded(task), delayNanos, period) {
          @Override
          void fire() {
            if (channel.strand == null) {
              run();
            } else {
              channel.strand.execute(this::run);
            }
          }

          @Override
          boolean dependsOnCaller() {
            return channel.dependsOnCaller();
          }
        };
    if (adopt(timer)) {
      queue.addOrCancel(timer);
    } else {
      timer.cancel(false);
    }
    return timer;
  }

  private synchronized boolean adopt(Timer<?> timer) {
    if (removed) {
      return false;
    }
    timers = timers == null ? new ArrayList<>(2) : timers;
    if (timers.size() >= sweepAt) {
      timers.removeIf(Timer::isDone);
      sweepAt = 2 * timers.size() + 2;
    }
    return timers.add(timer);
  }

  synchronized void markRemoved() {
    removed = true;
    if (timers != null) {
      timers.forEach(timer -> timer.cancel(false));
      timers = null;
    }
  }

  /** Passes bytes on. */
  public void fireChannelRead(Bytes data) {
    Objects.requireNonNull(data, "data");
    if (channel.inHandlerThread()) {
      firedRead = true;
      pipeline().read(successor(), data);
    } else {
      Bytes copy = data.copy();
      channel.handOver(() -> pipeline().read(successor(), copy));
    }
  }

  /** Passes on a decoded message, or bytes. */
  public void fireChannelRead(Object message) {
    if (message instanceof Bytes data) {
      fireChannelRead(data);
    } else {
      fire(Event.MESSAGE, Objects.requireNonNull(message, "message"));
    }
  }

  /** Passes on {@code channelReadComplete}. */
  public void fireChannelReadComplete() {
    if (channel.inHandlerThread()) {
      pipeline().readComplete(successor());
    } else {
      channel.handOver(this::fireChannelReadComplete);
    }
  }

  /** Passes on {@code channelRegistered}. */
  public void fireChannelRegistered() {
    fire(Event.REGISTERED, null);
  }

  /** Passes on {@code channelActive}. */
  public void fireChannelActive() {
    fire(Event.ACTIVE, null);
  }

  /** Passes on {@code channelWritabilityChanged}. */
  public void fireChannelWritabilityChanged() {
    fire(Event.WRITABILITY, null);
  }

  /** Passes on {@code channelInputShutdown}. At the tail, it closes once work in flight is done. */
  public void fireChannelInputShutdown() {
    fire(Event.INPUT_SHUTDOWN, null);
  }

  /** Passes on {@code channelShutdown}. At the tail, it closes once work in flight is done. */
  public void fireChannelShutdown() {
    fire(Event.SHUTDOWN, null);
  }

  /** Passes on an event, which may be any object. */
  public void fireUserEventTriggered(Object event) {
    fire(Event.USER, Objects.requireNonNull(event, "event"));
  }

  /** Passes on a failure. */
  public void fireExceptionCaught(Throwable cause) {
    fire(Event.ERROR, Objects.requireNonNull(cause, "cause"));
  }

  /** Passes on {@code channelInactive}. */
  public void fireChannelInactive() {
    fire(Event.INACTIVE, null);
  }

  /** Passes on {@code channelUnregistered}. */
  public void fireChannelUnregistered() {
    fire(Event.UNREGISTERED, null);
  }

  private void fire(Event event, Object detail) {
    if (channel.inHandlerThread()) {
      firedRead |= event == Event.MESSAGE;
      pipeline().fire(successor(), event, detail);
    } else {
      channel.handOver(() -> fire(event, detail));
    }
  }
}
