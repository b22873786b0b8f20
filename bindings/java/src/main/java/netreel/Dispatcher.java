package netreel;

import java.util.function.Supplier;

/** The Java half of one loop. Native code calls it once for each batch, task phase and alarm. */
final class Dispatcher {
  private static final int BATCH = 0;
  private static final int TASKS = 1;
  private static final int TIMERS = 2;

  /** The loop that this thread is running, for callbacks that are not told. */
  static final ThreadLocal<Dispatcher> CURRENT = new ThreadLocal<>();

  final EventLoop loop;
  final ChannelTable channels = new ChannelTable();
  final Replies replies = new Replies();
  final Tasks tasks;
  final Timers timers;

  /** The native handle. An embedded channel's loop learns it in its first turn. */
  long id;

  /** It waits for the first turn, since many loops of a group never run. */
  private Records records;

  /** Null while an encoder has it. */
  Scratch scratch;

  /** Other threads may read a stale value, which is never themselves. */
  private Thread thread;

  /** The same, but null while a handler runs an embedded loop. */
  private Thread innermost;

  Dispatcher(EventLoop loop, long id, EventLoopGroup.Builder options, boolean virtualClock) {
    this.loop = loop;
    this.id = id;
    tasks = new Tasks(this, options.maxPendingTasks, options.ioRatio);
    timers = new Timers(this, virtualClock);
  }

  boolean isCurrent() {
    return thread == Thread.currentThread();
  }

  /** Whether writes may be packed. To the library, an embedded loop's turn is another thread. */
  boolean isInnermost() {
    return innermost == Thread.currentThread();
  }

  /** Makes a native call that runs turns of this loop on this thread. */
  <T> T drive(Supplier<T> turns) {
    synchronized (this) {
      if (thread != null) {
        throw new IllegalStateException("the loop is running already");
      }
      thread = Thread.currentThread();
    }
    Dispatcher outer = CURRENT.get();
    try {
      if (outer != null) {
        outer.replies.apply();
        outer.innermost = null;
      }
      innermost = thread;
      CURRENT.set(this);
      if (records == null) {
        replies.allocate();
        records = new Records();
      }
      return turns.get();
    } finally {
      innermost = null;
      if (outer != null) {
        outer.innermost = thread;
      }
      CURRENT.set(outer);
      synchronized (this) {
        thread = null;
      }
    }
  }

  /** The native loop has ended: whatever was accepted since is run or cancelled. */
  void finish() {
    tasks.finish();
    timers.finish();
  }

  /** Called from native code. A batch comes with the length of its events, and its whole length. */
  private void dispatch(int kind, int value, int second) {
    try {
      switch (kind) {
        case BATCH -> deliverBatch(value, second);
        case TASKS -> tasks.run(value == Constants.OK);
        case TIMERS -> timers.runDue();
        default -> throw new IllegalArgumentException("unknown kind of dispatch: " + kind);
      }
    } finally {
      try {
        settle();
      } catch (StackOverflowError unsettled) {
        if (kind == BATCH) {
          replies.discard();
        }
        throw unsettled;
      }
    }
  }

  /** Hands over what Java has put off. Every return to native code does this first. */
  void settle() {
    replies.apply();
    timers.setAlarm();
  }

  private void deliverBatch(int eventsLength, int length) {
    records.loadBatch(eventsLength, length);
    replies.setBatch(records.array());
    while (records.hasNext()) {
      long context = records.context();
      Channel channel = channels.get(context);
      if (channel == null) {
        if (!(Callbacks.find(records.token()) instanceof Recipe.Opener opener)) {
          // An earlier batch was lost to an exhausted heap, and its channels were aborted.
          records.skipRun();
          continue;
        }
        channel = opener.open(this, context);
      }
      if (channel.strand != null) {
        replies.defer(context);
        channel.strand.offer(records);
        continue;
      }
      int taken = records.deliverRun(channel);
      if (taken != Records.ALL) {
        replies.take(context, taken);
      }
    }
    replies.returnWithBatch();
    records.release();
    replies.setBatch(records.array());
  }
}
