package netreel;

import static netreel.Packed.MESSAGE_HEADER;

/**
 * A loop's writes, packed so that one native call applies them all. It is for the loop's thread.
 * Any call here may overflow a handler's stack, so the replies are well formed before each one.
 */
final class Replies {
  /** From this size, a native call of its own costs a write less than the extra copy. */
  static final int LARGE_WRITE = 4096;

  private static final int HEADER = 16;
  private static final int CAPACITY = 64 << 10;

  /** Up to here, there is room for the open span and for one more write. */
  private static final int FULL = CAPACITY - 3 * LARGE_WRITE;

  /** Spans take no room, so this is what has the library hear of them and apply its limits. */
  private static final int MOST_IN_SPANS = 4 << 20;

  private byte[] bytes;
  private int length;
  private long inSpans;

  // Consecutive writes to one context make one reply. At most one of these is set.
  private long listContext;
  private Output joined;
  private int openBody;

  /** The library has these bytes too, so a write of them need only say where they lie. */
  private byte[] batch;

  // The latest write, if it was from the batch. It is packed late, as the next frame may follow.
  private Output spanTo;
  private int spanStart;
  private int spanEnd;

  void allocate() {
    bytes = new byte[CAPACITY];
  }

  /** {@code batch} holds what the library is showing. No span may be waiting. */
  void setBatch(byte[] batch) {
    // The comparison is cheaper than the collector's barrier.
    if (this.batch != batch) {
      this.batch = batch;
    }
  }

  /** Whether {@link #write} or {@link #append} may be called with these bytes. */
  boolean takes(Bytes data, int count) {
    return length <= FULL
        && (count < LARGE_WRITE || (data.array() == batch && inSpans < MOST_IN_SPANS));
  }

  /** Adds a message. */
  void write(long context, Bytes data, int count) {
    packSpan(null);
    if (count >= LARGE_WRITE) {
      addSpan(context, data.offset(), count);
      return;
    }
    if (context != listContext) {
      open(context, Constants.REPLY_WRITE_LIST);
      listContext = context;
      length += MESSAGE_HEADER;
    }
    int at = length;
    bytes[at] = 's';
    Packed.putInt(bytes, at + 1, count);
    System.arraycopy(data.array(), data.offset(), bytes, at + MESSAGE_HEADER, count);
    length = at + MESSAGE_HEADER + count;
  }

  /** Like {@link #write}, but joins the bytes to the last write's. */
  void append(Output to, Bytes data, int count) {
    packSpan(to);
    byte[] array = data.array();
    int offset = data.offset();
    if (array == batch && (to != joined || count >= LARGE_WRITE)) {
      spanTo = to;
      spanStart = offset;
      spanEnd = offset + count;
    } else {
      join(to, array, offset, count);
    }
  }

  /**
   * The whole cost of writing the frame behind the one that was written last. Any thread may ask,
   * as only the loop's can hold a good view of the batch.
   */
  boolean extendSpan(Output to, Bytes data, int count) {
    int offset = data.offset();
    if (data.array() != batch || to != spanTo || offset != spanEnd) {
      return false;
    }
    spanEnd = offset + count;
    return true;
  }

  /** The whole cost of most other writes. Returns false unless this one carries on a reply. */
  boolean extend(Output to, Bytes data, int count) {
    if (to != joined || spanTo != null || count >= LARGE_WRITE || length > FULL) {
      return false;
    }
    copy(data.array(), data.offset(), count);
    return true;
  }

  /** A short span is copied if that joins it to the write before it, or to {@code next}'s. */
  private void packSpan(Output next) {
    Output to = spanTo;
    if (to == null) {
      return;
    }
    int count = spanEnd - spanStart;
    if (count < LARGE_WRITE && (to == joined || to == next)) {
      join(to, batch, spanStart, count);
    } else {
      addSpan(to.channel.context, spanStart, count);
    }
    spanTo = null;
  }

  private void addSpan(long context, int offset, int count) {
    closeWrite();
    putHeader(bytes, length, context, Constants.REPLY_WRITE_SPAN, count);
    Packed.putInt(bytes, length + HEADER, offset);
    length += HEADER + Integer.BYTES;
    inSpans += count;
  }

  private void join(Output to, byte[] data, int offset, int count) {
    if (to != joined) {
      open(to.channel.context, Constants.REPLY_WRITE);
      joined = to;
    }
    copy(data, offset, count);
  }

  private void copy(byte[] data, int offset, int count) {
    int at = length;
    System.arraycopy(data, offset, bytes, at, count);
    length = at + count;
  }

  private void open(long context, int operation) {
    closeWrite();
    putHeader(bytes, length, context, operation, 0);
    length += HEADER;
    openBody = length;
  }

  private void closeWrite() {
    if (listContext != 0 || joined != null) {
      Packed.putInt(bytes, openBody - Integer.BYTES, length - openBody);
      listContext = 0;
      joined = null;
    }
  }

  void defer(long context) {
    add(context, Constants.REPLY_DEFER, 0);
  }

  /**
   * Ends a run early. Like {@link #sync}, it lets in what other threads have written, so it is
   * applied at once: later, it could let in writes that were made after ones packed behind it.
   */
  void take(long context, int frames) {
    add(context, Constants.REPLY_TAKE, frames);
    apply();
  }

  /** Puts what other threads have written to the channel ahead of the next write. */
  void sync(long context) {
    add(context, Constants.REPLY_SYNC, 0);
    apply();
  }

  /** Ends a deferred run, from any thread. */
  static void takeDeferred(long context, int frames) {
    byte[] reply = new byte[HEADER];
    putHeader(reply, 0, context, Constants.REPLY_TAKE, frames);
    Native.reply(reply, HEADER);
  }

  void apply() {
    int count = finish();
    if (count > 0) {
      length = 0;
      try {
        Native.reply(bytes, count);
      } catch (StackOverflowError notCalled) {
        // One handler's runaway recursion must not cost other channels their writes.
        length = count;
        throw notCalled;
      }
    }
  }

  void applyIfLarge() {
    if (length + inSpans + (spanTo == null ? 0 : spanEnd - spanStart) >= LARGE_WRITE) {
      apply();
    }
  }

  /** Leaves the rest for the library to apply as soon as the batch's call has returned. */
  void returnWithBatch() {
    if (finish() > 0) {
      Native.returnReplies(bytes, length);
      length = 0;
    }
  }

  /** For when a batch has ended without them: their spans would mean other bytes in the next. */
  void discard() {
    length = 0;
    listContext = 0;
    joined = null;
    spanTo = null;
  }

  private int finish() {
    packSpan(null);
    closeWrite();
    inSpans = 0;
    return length;
  }

  private void add(long context, int operation, int value) {
    while (length > FULL) {
      apply();
    }
    packSpan(null);
    closeWrite();
    putHeader(bytes, length, context, operation, value);
    length += HEADER;
  }

  private static void putHeader(byte[] into, int at, long context, int operation, int value) {
    Packed.putLong(into, at, context);
    Packed.putInt(into, at + 8, operation);
    Packed.putInt(into, at + 12, value);
  }
}
