package netreel;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.BooleanSupplier;

/** A future that throws, rather than hangs, when the thread that must complete it waits for it. */
class LoopFuture<T> extends CompletableFuture<T> {
  private final BooleanSupplier onCompletingThread;

  LoopFuture(BooleanSupplier onCompletingThread) {
    this.onCompletingThread = onCompletingThread;
  }

  static void checkWait(Future<?> future, BooleanSupplier onCompletingThread) {
    checkWait(!future.isDone() && onCompletingThread.getAsBoolean());
  }

  static void checkWait(boolean wouldHang) {
    if (wouldHang) {
      throw new IllegalStateException(
          "this thread must complete the future, so it cannot wait for it; use whenComplete");
    }
  }

  void finish(T value, Throwable failure) {
    if (failure == null) {
      complete(value);
    } else {
      completeExceptionally(failure);
    }
  }

  @Override
  public <U> LoopFuture<U> newIncompleteFuture() {
    return new LoopFuture<>(onCompletingThread);
  }

  @Override
  public T join() {
    checkWait(this, onCompletingThread);
    return super.join();
  }

  @Override
  public T get() throws InterruptedException, ExecutionException {
    checkWait(this, onCompletingThread);
    return super.get();
  }

  @Override
  public T get(long timeout, TimeUnit unit)
      throws InterruptedException, ExecutionException, TimeoutException {
    checkWait(this, onCompletingThread);
    return super.get(timeout, unit);
  }
}
