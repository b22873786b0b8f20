package netreel;

import java.util.AbstractSet;
import java.util.Arrays;
import java.util.Iterator;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;

/**
 * A set of channels, on any loops, that are written to together. Any thread may use it, and a
 * member leaves by itself when it closes. A member that does not read holds up no other.
 */
public final class ChannelGroup extends AbstractSet<Channel> {
  private final Map<Channel, Runnable> leavers = new ConcurrentHashMap<>();

  /** The members as an array, or null after a change. */
  private volatile Channel[] snapshot;

  /** Makes an empty one. */
  public ChannelGroup() {}

  /** Adds a channel, unless it is a member or has closed. */
  @Override
  public synchronized boolean add(Channel channel) {
    Runnable leaver = () -> remove(channel);
    if (leavers.containsKey(channel) || !channel.addCloseListener(leaver)) {
      return false;
    }
    leavers.put(channel, leaver);
    snapshot = null;
    return true;
  }

  @Override
  public synchronized boolean remove(Object member) {
    Runnable leaver = leavers.remove(member);
    if (leaver != null) {
      ((Channel) member).removeCloseListener(leaver);
      snapshot = null;
    }
    return leaver != null;
  }

  @Override
  public boolean contains(Object member) {
    return leavers.containsKey(member);
  }

  @Override
  public int size() {
    return leavers.size();
  }

  /** Goes through the members as they are now. */
  @Override
  public Iterator<Channel> iterator() {
    Iterator<Channel> members = Arrays.asList(members()).iterator();
    return new Iterator<>() {
      private Channel current;

      @Override
      public boolean hasNext() {
        return members.hasNext();
      }

      @Override
      public Channel next() {
        return current = members.next();
      }

      @Override
      public void remove() {
        ChannelGroup.this.remove(current);
      }
    };
  }

  private Channel[] members() {
    Channel[] members = snapshot;
    if (members != null) {
      return members;
    }
    synchronized (this) {
      return snapshot = leavers.keySet().toArray(Channel[]::new);
    }
  }

  /** Writes to every member. */
  public void write(Object message) {
    write(message, member -> true);
  }

  /**
   * Writes to the members that match, as {@link Channel#write(Object)} would. Those without Java
   * encoders share one copy of a large message. A member's failure goes to its own handlers.
   */
  public void write(Object message, Predicate<Channel> matcher) {
    Bytes data = Bytes.from(Objects.requireNonNull(message, "message"));
    Channel[] members = members();
    boolean large = data != null && data.length() >= Replies.LARGE_WRITE;
    Channel[] sharers = large ? new Channel[members.length] : null;
    int count = 0;
    for (Channel member : members) {
      if (!matcher.test(member)) {
        continue;
      }
      boolean direct = data != null && member.output.isDirect();
      if (direct && large) {
        sharers[count++] = member;
        continue;
      }
      try {
        if (direct) {
          member.write(data);
        } else {
          member.write(message);
        }
      } catch (RuntimeException failure) {
        member.handOver(() -> member.pipeline().fire(Event.ERROR, Errors.unwrap(failure)));
      }
    }
    if (count > 0) {
      share(data, Arrays.copyOf(sharers, count));
    }
  }

  private static void share(Bytes data, Channel[] members) {
    long[] ids = new long[members.length];
    for (int i = 0; i < ids.length; i++) {
      members[i].output.beforeNativeCall(data.length());
      ids[i] = members[i].id;
    }
    Native.writeToAll(ids, data.array(), data.offset(), data.length());
    for (Channel member : members) {
      member.output.afterNativeCall(true);
    }
  }

  /** Closes every member. The future completes when all have closed. */
  public CompletableFuture<Void> close() {
    Channel[] members = members();
    var closed =
        new LoopFuture<Void>(() -> Arrays.stream(members).anyMatch(Channel::dependsOnCaller));
    Arrays.stream(members).forEach(Channel::close);
    CompletableFuture.allOf(
            Arrays.stream(members).map(Channel::closeFuture).toArray(CompletableFuture<?>[]::new))
        .thenRun(() -> closed.complete(null));
    return closed;
  }
}
