package netreel;

import java.nio.ByteOrder;

/** Puts a length in front of each write. A write whose length does not fit is an error. */
public final class LengthFieldPrepender extends BuiltInHandler {
  private final int width;
  private final int adjustment;
  private final boolean littleEndian;

  /** The field has 1, 2, 3, 4 or 8 bytes, and does not count itself. */
  public LengthFieldPrepender(int width) {
    this(width, false);
  }

  /** The field may count itself. */
  public LengthFieldPrepender(int width, boolean countsItself) {
    this(ByteOrder.BIG_ENDIAN, width, 0, countsItself);
  }

  /** Adds {@code adjustment} to the length, and writes it in that order. */
  public LengthFieldPrepender(ByteOrder order, int width, int adjustment, boolean countsItself) {
    super(Role.ENCODES);
    this.width = (int) Checks.positive(width, "width");
    this.adjustment = Math.addExact(adjustment, countsItself ? width : 0);
    littleEndian = order.equals(ByteOrder.LITTLE_ENDIAN);
  }

  long shortestWrite() {
    return -(long) adjustment;
  }

  long longestWrite() {
    return (1L << (Byte.SIZE * Math.min(width, 7))) - 1 - adjustment;
  }

  @Override
  void addTo(long recipe, String name) {
    Native.addLengthPrepender(recipe, name, width, adjustment, littleEndian);
  }
}
