package netreel;

/**
 * Lends views of a buffer that will be overwritten, one at a time and with no garbage. The views
 * take turns, so one that was kept is almost never the one on loan, and throws when it is read.
 */
final class Lender {
  private final Bytes[] views;
  private Thread borrower;
  private long loan;

  /** {@code count} is a power of two. */
  Lender(int count) {
    views = new Bytes[count];
    for (int i = 0; i < count; i++) {
      views[i] = new Bytes(null, 0, 0, this, -1);
    }
  }

  void lendToThisThread() {
    if (borrower != Thread.currentThread()) {
      borrower = Thread.currentThread();
    }
  }

  /** The views will be of {@code array}. Null lets go of one that will not be lent again. */
  void lendFrom(byte[] array) {
    if (views[0].array() != array) {
      for (Bytes view : views) {
        view.moveTo(array);
      }
    }
  }

  Bytes lend(byte[] array, int offset, int length) {
    lendFrom(array);
    return lend(offset, length);
  }

  /** Ends the last loan too. */
  Bytes lend(int offset, int length) {
    long next = ++loan;
    return views[(int) next & (views.length - 1)].show(offset, length, next);
  }

  void takeBack() {
    loan++;
  }

  boolean isCurrent(long loan) {
    return this.loan == loan && borrower == Thread.currentThread();
  }
}
