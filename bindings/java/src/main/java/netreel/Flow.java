package netreel;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/**
 * Says when a channel's run must stop, so that a pause, a close, a change of pipeline or a full
 * output takes effect at the next frame although frames arrive in batches.
 */
final class Flow {
  private static final int PAUSED = 1;
  private static final int CLOSING = 2;

  /** Until the next run. */
  private static final int CUT_SHORT = 4;

  /** Only the library knows whether a pooled run may go on. */
  private static final int POOLED = 8;

  /** Or whether a sink has filled up. It outlasts the link, which costs only the asking. */
  private static final int LINKED = 16;

  /** The reasons that stop a run for certain. */
  private static final int CERTAIN = PAUSED | CLOSING | CUT_SHORT;

  private static final VarHandle STOPS = Bits.of(MethodHandles.lookup(), "stops");

  private final Channel channel;

  /** One word, so that a frame costs one look. */
  private volatile int stops;

  // The rest is for the thread that runs the channel's handlers.
  private boolean inFrames;
  private boolean reframed;
  private boolean unfinished;

  /** What may still be written before the run stops. */
  private long room;

  Flow(Channel channel, boolean pooled) {
    this.channel = channel;
    set(POOLED, pooled);
  }

  private boolean is(int reason) {
    return (stops & reason) != 0;
  }

  private void set(int reason, boolean holds) {
    if (is(reason) != holds) {
      Bits.set(STOPS, this, reason, holds);
    }
  }

  /** The lock keeps this flag and the library's alike, or frames would be offered for ever. */
  synchronized void setPaused(boolean paused) {
    set(PAUSED, paused);
    Native.setPaused(channel.id, paused);
  }

  boolean isPaused() {
    return is(PAUSED);
  }

  void link() {
    set(LINKED, true);
  }

  void discardInput() {
    set(CLOSING, true);
  }

  boolean isClosing() {
    return is(CLOSING);
  }

  void beginRun() {
    room = 0;
    reframed = false;
    set(CUT_SHORT, false);
  }

  void beginFrames(int room) {
    this.room = room < 0 ? Long.MAX_VALUE : room + this.room;
    inFrames = true;
  }

  void endFrames() {
    inFrames = false;
  }

  void wrote(int bytes) {
    room -= bytes;
  }

  /** The built-in handlers have changed; {@code input} says whether they now frame differently. */
  void rearrange(boolean input) {
    set(CUT_SHORT, true);
    reframed |= input;
  }

  boolean isReframed() {
    return inFrames && reframed;
  }

  boolean mustStop() {
    int reasons = stops;
    if (reasons != 0) {
      return (reasons & CERTAIN) != 0 || askLibrary();
    }
    return room < 0 && !findRoom();
  }

  private boolean askLibrary() {
    if (!is(POOLED)) {
      if (room < 0) {
        return !findRoom();
      }
      // A sink cannot fill up with writes that are still here.
      channel.dispatcher.replies.applyIfLarge();
    }
    return Native.isInterrupted(channel.context);
  }

  /** The socket has usually taken what was written, and going on is cheaper than a new run. */
  private boolean findRoom() {
    channel.dispatcher.replies.apply();
    room = Native.room(channel.context);
    if (room < 0) {
      set(CUT_SHORT, true);
    }
    return !is(CERTAIN);
  }

  /**
   * For a Java decoder that has more to decode. If it must stop, the frame that fed it stays
   * untaken: the library then holds back later input and its end, and offers the frame again when
   * the channel may go on.
   */
  boolean suspendIfStopped() {
    boolean suspends = inFrames && mustStop();
    if (suspends) {
      unfinished = true;
      set(CUT_SHORT, true);
    }
    return suspends;
  }

  boolean isUnfinished() {
    return unfinished;
  }

  /** Whether the next frame is one that decoders hold already. */
  boolean takeUnfinished() {
    boolean was = unfinished;
    unfinished = false;
    return was;
  }
}
