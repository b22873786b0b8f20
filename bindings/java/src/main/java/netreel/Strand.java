package netreel;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Executor;

/** Runs one channel's handlers on an executor: in order, one at a time, on any of its threads. */
final class Strand implements Runnable {
  private static final Queue<Records> SPARE = new ArrayBlockingQueue<>(32);

  private final Channel channel;
  private final Executor executor;
  private final Queue<Runnable> work = new ArrayDeque<>(2);
  private boolean busy;

  /** Busy, and no thread has begun to run it. */
  private boolean unclaimed;

  /** Other threads may read a stale value, which is never themselves. */
  private Thread thread;

  Strand(Channel channel, Executor executor) {
    this.channel = channel;
    this.executor = executor;
  }

  boolean isCurrent() {
    return thread == Thread.currentThread();
  }

  /** Takes the channel's run out of the loop's batch. The library offers no other meanwhile. */
  void offer(Records batch) {
    Records spare = SPARE.poll();
    Records run = spare == null ? new Records() : spare;
    batch.moveRun(run);
    execute(() -> deliver(run));
  }

  private void deliver(Records run) {
    int taken = Records.ALL;
    try {
      taken = run.deliverRun(channel);
      channel.output.sendBurst();
    } finally {
      run.release();
      SPARE.offer(run);
      Replies.takeDeferred(channel.context, taken);
    }
  }

  void execute(Runnable task) {
    if (add(task)) {
      submit();
    }
  }

  /** Runs the channel's first task on the caller's thread. */
  void runFirst(Runnable task) {
    if (add(task)) {
      run();
    }
  }

  /** Returns whether the strand was idle. */
  private synchronized boolean add(Runnable task) {
    work.add(task);
    boolean wasIdle = !busy;
    busy = true;
    unclaimed |= wasIdle;
    return wasIdle;
  }

  private void submit() {
    try {
      executor.execute(this);
    } catch (RuntimeException | OutOfMemoryError refusal) {
      if (!channel.flow.isClosing()) {
        Log.warn("aborting " + channel + ": its executor refused a task", refusal);
        channel.abort(refusal);
      }
      // No frames are left to handle, but the handlers must still get their last calls.
      run();
    }
  }

  /** Past a drain's deadline: has the channel's loop run what the executor has not begun. */
  synchronized void reclaim() {
    if (unclaimed) {
      channel.dispatcher.tasks.handOver(this::runInsteadOfExecutor);
    }
  }

  private void runInsteadOfExecutor() {
    int count = claim();
    if (count > 0 && !channel.flow.isClosing()) {
      Log.warn("ending " + channel + " on its loop: its executor missed a drain's deadline");
      channel.abort();
    }
    run(count);
  }

  /** Runs what is waiting now, and then gives other channels a turn. */
  @Override
  public void run() {
    run(claim());
  }

  private void run(int count) {
    if (count == 0) {
      return;
    }
    thread = Thread.currentThread();
    for (int left = count; left > 0; left--) {
      try {
        next().run();
      } catch (Throwable cause) {
        Log.warn("aborting " + channel, cause);
        channel.abort(cause);
      }
    }
    thread = null;
    if (staysBusy()) {
      submit();
    }
  }

  /** Returns how many tasks are waiting, or zero if another thread has got there first. */
  private synchronized int claim() {
    int count = unclaimed ? work.size() : 0;
    unclaimed = false;
    return count;
  }

  private synchronized Runnable next() {
    return work.remove();
  }

  private synchronized boolean staysBusy() {
    busy = !work.isEmpty();
    unclaimed = busy;
    return busy;
  }
}
