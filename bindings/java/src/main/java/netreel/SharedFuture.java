package netreel;

import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/**
 * The one future that every caller gets for something's end. None of them can complete or cancel
 * it, and a timeout applies to a copy.
 */
final class SharedFuture extends LoopFuture<Void> {
  /** The JDK's own copies would stay attached after they had timed out. */
  private final Set<LoopFuture<Void>> copies = ConcurrentHashMap.newKeySet();

  private volatile Throwable failure;

  SharedFuture(BooleanSupplier onCompletingThread) {
    super(onCompletingThread);
  }

  /** {@code failure} is null on success. */
  void end(Throwable failure) {
    this.failure = failure;
    if (failure == null) {
      super.complete(null);
    } else {
      super.completeExceptionally(failure);
    }
    copies.forEach(copy -> copy.finish(null, failure));
  }

  @Override
  public CompletableFuture<Void> copy() {
    LoopFuture<Void> copy = newIncompleteFuture();
    copies.add(copy);
    copy.whenComplete((none, cause) -> copies.remove(copy));
    if (isDone()) {
      copy.finish(null, failure);
    }
    return copy;
  }

  @Override
  public CompletableFuture<Void> orTimeout(long timeout, TimeUnit unit) {
    return copy().orTimeout(timeout, unit);
  }

  @Override
  public CompletableFuture<Void> completeOnTimeout(Void value, long timeout, TimeUnit unit) {
    return copy().completeOnTimeout(value, timeout, unit);
  }

  @Override
  public CompletableFuture<Void> completeAsync(Supplier<? extends Void> value, Executor executor) {
    return copy().completeAsync(value, executor);
  }

  @Override
  public boolean complete(Void value) {
    return false;
  }

  @Override
  public boolean completeExceptionally(Throwable cause) {
    return false;
  }

  @Override
  public boolean cancel(boolean mayInterruptIfRunning) {
    return false;
  }

  @Override
  public void obtrudeValue(Void value) {
    throw new UnsupportedOperationException("this future is shared; change a copy() of it");
  }

  @Override
  public void obtrudeException(Throwable cause) {
    obtrudeValue(null);
  }
}
