package netreel;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/** Flags that share an {@code int} field, which any thread may change. */
final class Bits {
  private Bits() {}

  static VarHandle of(MethodHandles.Lookup owner, String field) {
    try {
      return owner.findVarHandle(owner.lookupClass(), field, int.class);
    } catch (ReflectiveOperationException missing) {
      throw new AssertionError(missing);
    }
  }

  static void set(VarHandle field, Object owner, int bit, boolean on) {
    if (on) {
      field.getAndBitwiseOr(owner, bit);
    } else {
      field.getAndBitwiseAnd(owner, ~bit);
    }
  }
}
