package netreel;

import java.nio.channels.ClosedChannelException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongFunction;

/** What follows a message through the encoders: a future to complete, or a datagram's recipient. */
final class Delivery {
  final LoopFuture<Void> future;
  final String recipient;

  /** The native writes that the message became, and one more until it is all encoded. */
  private final AtomicInteger parts = new AtomicInteger(1);

  Delivery(Channel channel) {
    future = new LoopFuture<>(channel.dispatcher.loop::dependsOnCaller);
    recipient = null;
  }

  Delivery(String recipient) {
    future = null;
    this.recipient = recipient;
  }

  /** Makes a native write that calls back with a token when the socket has taken it. */
  boolean track(LongFunction<Boolean> write) {
    parts.incrementAndGet();
    boolean accepted = Callbacks.handOver(Callbacks.completion(this::finishPart), write);
    if (!accepted) {
      refuse();
    }
    return accepted;
  }

  void refuse() {
    finishPart(new ClosedChannelException());
  }

  /** {@code failure} is null on success. */
  void finishPart(Throwable failure) {
    if (future != null && (failure != null || parts.decrementAndGet() == 0)) {
      future.finish(null, failure);
    }
  }
}
