package netreel;

import java.util.ArrayList;
import java.util.List;
import netreel.BuiltInHandler.Entry;
import netreel.BuiltInHandler.Role;

/** The native part of a pipeline, as Java knows it. It never changes, so channels can share it. */
record BuiltIns(List<Entry> entries) {
  static final BuiltIns NONE = new BuiltIns(List.of());

  /** The native name of the batch handler, behind which the Java handlers run. */
  static final String JAVA = "(java)";

  private static final int LONGEST_HEADER = 10;

  BuiltIns plus(BuiltInHandler handler) {
    return with(entries.size(), entry(null, handler));
  }

  /** Changes the live channel too. */
  BuiltIns insert(long channel, int place, String base, String name, BuiltInHandler handler) {
    Entry entry = entry(name, handler);
    boolean last = place == Constants.PLACE_LAST;
    BuiltInHandler.withRecipe(
        List.of(entry),
        recipe ->
            Native.insert(
                channel, last ? Constants.PLACE_BEFORE : place, last ? JAVA : base, recipe));
    return switch (place) {
      case Constants.PLACE_FIRST -> with(0, entry);
      case Constants.PLACE_LAST -> with(entries.size(), entry);
      case Constants.PLACE_BEFORE -> with(indexOf(base), entry);
      case Constants.PLACE_AFTER -> with(indexOf(base) + 1, entry);
      default -> without(base).with(indexOf(base), entry);
    };
  }

  /** Changes the live channel too. */
  BuiltIns remove(long channel, String name) {
    Native.remove(channel, name);
    return without(name);
  }

  /** A Java handler that is asked for beside {@code base} really goes behind every built-in one. */
  void checkJavaFits(String base, boolean before, ChannelHandler handler) {
    for (Entry passed : entries.subList(indexOf(base) + (before ? 0 : 1), entries.size())) {
      Role role = passed.handler().role;
      if (role == Role.DECODES
          || (role == Role.ENCODES && handler instanceof ChannelOutboundHandler)) {
        throw passed.handler().misplaced();
      }
    }
  }

  boolean framesWrites() {
    for (Entry entry : entries) {
      if (entry.handler().role == Role.ENCODES) {
        return true;
      }
    }
    return false;
  }

  /** Writes from this length to {@link #longestWrite} are sure to fit every length field. */
  long shortestWrite() {
    long shortest = 0;
    for (Entry entry : entries) {
      if (entry.handler() instanceof LengthFieldPrepender prepender) {
        shortest = Math.max(shortest, prepender.shortestWrite());
      }
    }
    return shortest;
  }

  long longestWrite() {
    long longest = Long.MAX_VALUE;
    for (Entry entry : entries) {
      // Those nearer the head count this one's header.
      longest -= entry.handler().role == Role.ENCODES ? LONGEST_HEADER : 0;
      if (entry.handler() instanceof LengthFieldPrepender prepender) {
        longest = Math.min(longest, prepender.longestWrite());
      }
    }
    return longest;
  }

  /** The PROXY decoder leaves the native pipeline by itself. */
  BuiltIns withoutPreamble() {
    boolean has = !entries.isEmpty() && entries.get(0).handler() instanceof ProxyProtocolDecoder;
    return has ? without(entries.get(0).name()) : this;
  }

  private Entry entry(String given, BuiltInHandler handler) {
    String name = given == null ? handler.getClass().getSimpleName() : given;
    for (int number = 2; given == null && indexOf(name) >= 0; number++) {
      name = handler.getClass().getSimpleName() + "#" + number;
    }
    return new Entry(name, handler);
  }

  private int indexOf(String name) {
    return entries.stream().map(Entry::name).toList().indexOf(name);
  }

  private BuiltIns with(int index, Entry entry) {
    List<Entry> changed = new ArrayList<>(entries);
    changed.add(index, entry);
    return new BuiltIns(List.copyOf(changed));
  }

  private BuiltIns without(String name) {
    return new BuiltIns(entries.stream().filter(entry -> !entry.name().equals(name)).toList());
  }
}
