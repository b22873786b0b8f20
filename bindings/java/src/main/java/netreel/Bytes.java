package netreel;

import java.nio.ByteBuffer;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Objects;

/**
 * A read-only run of bytes. Numbers are big-endian unless the method's name ends with LE.
 *
 * <p>The bytes that a handler is given are <b>borrowed</b>: good during that call, on that thread.
 * Use {@link #copy} to keep them or pass them to another thread. There is nothing to release. A
 * borrowed view that is read later throws {@link IllegalStateException}, or at worst is being lent
 * again at that moment; it never reaches native memory.
 */
public final class Bytes {
  private final Lender lender;
  private byte[] array;
  private int offset;
  private int length;
  private long loan;

  Bytes(byte[] array, int offset, int length, Lender lender, long loan) {
    this.lender = lender;
    this.array = array;
    show(offset, length, loan);
  }

  /** The text in UTF-8. */
  public static Bytes of(CharSequence text) {
    return wrap(text.toString().getBytes(StandardCharsets.UTF_8));
  }

  /** A view of the array, which is not copied. */
  public static Bytes wrap(byte[] array) {
    return wrap(array, 0, array.length);
  }

  /** A view of part of the array, which is not copied. */
  public static Bytes wrap(byte[] array, int offset, int length) {
    Objects.checkFromIndexSize(offset, length, array.length);
    return new Bytes(array, offset, length, null, 0);
  }

  /** A copy of the buffer's remaining bytes. Its position stays as it is. */
  public static Bytes copyOf(ByteBuffer buffer) {
    byte[] copy = new byte[buffer.remaining()];
    buffer.get(buffer.position(), copy);
    return wrap(copy);
  }

  /** The bytes of a message that needs no encoder, or null. */
  static Bytes from(Object message) {
    if (message instanceof Bytes bytes) {
      return bytes;
    } else if (message instanceof byte[] array) {
      return wrap(array);
    } else if (message instanceof CharSequence text) {
      return of(text);
    } else if (message instanceof BytesBuilder builder) {
      return wrap(builder.array, 0, builder.length());
    }
    return message instanceof ByteBuffer buffer ? copyOf(buffer) : null;
  }

  /** The message in a form that its sender can no longer change or take back. */
  static Object keep(Object message) {
    if (message instanceof Bytes bytes) {
      return bytes.copy();
    } else if (message instanceof byte[] array) {
      return array.clone();
    } else if (message instanceof CharSequence text) {
      return text.toString();
    } else if (message instanceof BytesBuilder builder) {
      return builder.toBytes();
    }
    return message instanceof ByteBuffer buffer ? ByteBuffer.wrap(copyOf(buffer).array) : message;
  }

  void moveTo(byte[] array) {
    this.array = array;
  }

  Bytes show(int offset, int length, long loan) {
    this.offset = offset;
    this.length = length;
    this.loan = loan;
    return this;
  }

  byte[] array() {
    return array;
  }

  int offset() {
    return offset;
  }

  /** The number of bytes. */
  public int length() {
    if (lender != null && !lender.isCurrent(loan)) {
      throw new IllegalStateException(
          "these bytes were borrowed for one call, on one thread; keep a copy() instead");
    }
    return length;
  }

  /** Whether there are none. */
  public boolean isEmpty() {
    return length() == 0;
  }

  private int at(int index, int count) {
    return Objects.checkFromIndexSize(index, count, length()) + offset;
  }

  /** The byte at {@code index}. */
  public byte getByte(int index) {
    return array[Objects.checkIndex(index, length()) + offset];
  }

  /** The byte at {@code index}, from 0 to 255. */
  public int getUnsignedByte(int index) {
    return Byte.toUnsignedInt(getByte(index));
  }

  /** The two bytes at {@code index}. */
  public short getShort(int index) {
    return Short.reverseBytes(getShortLE(index));
  }

  /** The two bytes at {@code index}, from 0 to 65,535. */
  public int getUnsignedShort(int index) {
    return Short.toUnsignedInt(getShort(index));
  }

  /** The four bytes at {@code index}. */
  public int getInt(int index) {
    return Integer.reverseBytes(getIntLE(index));
  }

  /** The eight bytes at {@code index}. */
  public long getLong(int index) {
    return Long.reverseBytes(getLongLE(index));
  }

  /** The two bytes at {@code index}, lowest first. */
  public short getShortLE(int index) {
    return Packed.getShort(array, at(index, Short.BYTES));
  }

  /** The four bytes at {@code index}, lowest first. */
  public int getIntLE(int index) {
    return Packed.getInt(array, at(index, Integer.BYTES));
  }

  /** The eight bytes at {@code index}, lowest first. */
  public long getLongLE(int index) {
    return Packed.getLong(array, at(index, Long.BYTES));
  }

  /** Copies {@code count} bytes from {@code index} into {@code target}. */
  public void getBytes(int index, byte[] target, int targetOffset, int count) {
    System.arraycopy(array, at(index, count), target, targetOffset, count);
  }

  /** The first index of {@code value} at or after {@code from}, or -1. */
  public int indexOf(byte value, int from) {
    for (int i = at(from, 0), end = offset + length; i < end; i++) {
      if (array[i] == value) {
        return i - offset;
      }
    }
    return -1;
  }

  /** Whether these bytes begin with {@code prefix}. */
  public boolean startsWith(Bytes prefix) {
    int count = prefix.length();
    return count <= length()
        && Arrays.equals(
            array, offset, offset + count, prefix.array, prefix.offset, prefix.offset + count);
  }

  /** A view of {@code count} bytes from {@code index}. It is borrowed if these bytes are. */
  public Bytes slice(int index, int count) {
    return new Bytes(array, at(index, count), count, lender, loan);
  }

  /** A view of the bytes from {@code index} on. */
  public Bytes slice(int index) {
    return slice(index, length() - index);
  }

  /** A copy that any thread may keep. */
  public Bytes copy() {
    return wrap(toByteArray());
  }

  /** A copy, as an array. */
  public byte[] toByteArray() {
    int count = length();
    return Arrays.copyOfRange(array, offset, offset + count);
  }

  /** A copy, as a buffer. */
  public ByteBuffer toByteBuffer() {
    return ByteBuffer.wrap(toByteArray());
  }

  /** The bytes decoded as text. */
  public String toString(Charset charset) {
    return new String(array, offset, length(), charset);
  }

  /** The bytes decoded as UTF-8. */
  @Override
  public String toString() {
    return toString(StandardCharsets.UTF_8);
  }

  /** Compares contents. */
  @Override
  public boolean equals(Object other) {
    return other instanceof Bytes bytes && bytes.length() == length() && startsWith(bytes);
  }

  @Override
  public int hashCode() {
    int hash = 1;
    for (int i = 0, count = length(); i < count; i++) {
      hash = 31 * hash + array[offset + i];
    }
    return hash;
  }
}
