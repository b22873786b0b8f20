package netreel;

import static netreel.Constants.PLACE_AFTER;
import static netreel.Constants.PLACE_BEFORE;
import static netreel.Constants.PLACE_FIRST;
import static netreel.Constants.PLACE_INSTEAD_OF;
import static netreel.Constants.PLACE_LAST;

import java.util.ArrayList;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.Objects;
import java.util.function.BiPredicate;

/**
 * A channel's handlers, from the head, at the socket, to the tail. {@linkplain BuiltInHandler
 * Built-in handlers} always stand in front of those written in Java.
 *
 * <p>A change that a handler makes applies from the very next byte, and a removed decoder passes on
 * what it held. A change from another thread is queued in order with that thread's writes; if it
 * then fails, the failure goes to {@code exceptionCaught}.
 */
public final class ChannelPipeline {
  /** A handler that was looked for. {@code ctx} is null for a built-in one. */
  private record Found(String name, ChannelHandler handler, ChannelHandlerContext ctx) {}

  private final Channel channel;
  private BuiltIns builtIns;
  private ChannelHandlerContext first;
  private ChannelHandlerContext last;
  private boolean ended;
  private boolean warnedOfMessage;

  ChannelPipeline(Channel channel, BuiltIns builtIns) {
    this.channel = channel;
    setBuiltIns(builtIns);
  }

  /** The channel. */
  public Channel channel() {
    return channel;
  }

  /** Adds handlers at the tail. */
  public ChannelPipeline addLast(ChannelHandler... handlers) {
    for (ChannelHandler handler : handlers) {
      addLast(null, handler);
    }
    return this;
  }

  /** Adds a handler at the tail. The name may be null. */
  public ChannelPipeline addLast(String name, ChannelHandler handler) {
    return add(PLACE_LAST, null, name, handler);
  }

  /** Adds a handler at the head; one written in Java goes behind the built-in ones. */
  public ChannelPipeline addFirst(ChannelHandler handler) {
    return addFirst(null, handler);
  }

  /** Like {@link #addFirst(ChannelHandler)}. The name may be null. */
  public ChannelPipeline addFirst(String name, ChannelHandler handler) {
    return add(PLACE_FIRST, null, name, handler);
  }

  /** Adds a handler in front of the one called {@code base}. The name may be null. */
  public ChannelPipeline addBefore(String base, String name, ChannelHandler handler) {
    return add(PLACE_BEFORE, new Query(base), name, handler);
  }

  /** Adds a handler behind the one called {@code base}. The name may be null. */
  public ChannelPipeline addAfter(String base, String name, ChannelHandler handler) {
    return add(PLACE_AFTER, new Query(base), name, handler);
  }

  /** Puts a handler in place of the one called {@code old}. The name may be null. */
  public ChannelPipeline replace(String old, String name, ChannelHandler handler) {
    return add(PLACE_INSTEAD_OF, new Query(old), name, handler);
  }

  /** Puts a handler in place of {@code old}. The name may be null. */
  public ChannelPipeline replace(ChannelHandler old, String name, ChannelHandler handler) {
    return add(PLACE_INSTEAD_OF, new Query(old), name, handler);
  }

  /** Puts a handler in place of the first of that type. The name may be null. */
  public ChannelPipeline replace(
      Class<? extends ChannelHandler> old, String name, ChannelHandler handler) {
    return add(PLACE_INSTEAD_OF, new Query(old), name, handler);
  }

  /** Removes the handler with this name. */
  public ChannelPipeline remove(String name) {
    return remove(new Query(name));
  }

  /** Removes the handler. */
  public ChannelPipeline remove(ChannelHandler handler) {
    return remove(new Query(handler));
  }

  /** Removes the first handler of this type. */
  public ChannelPipeline remove(Class<? extends ChannelHandler> type) {
    return remove(new Query(type));
  }

  /** The handler with this name, or null. */
  public ChannelHandler get(String name) {
    Found found = find(new Query(name));
    return found == null ? null : found.handler;
  }

  /** The first handler of this type, or null. */
  public <T extends ChannelHandler> T get(Class<T> type) {
    Found found = find(new Query(type));
    return found == null ? null : type.cast(found.handler);
  }

  /** The context of a handler that is written in Java, or null. */
  public ChannelHandlerContext context(ChannelHandler handler) {
    Found found = find(new Query(handler));
    return found == null ? null : found.ctx;
  }

  /** The handlers' names, from head to tail. */
  public List<String> names() {
    return all().stream().map(Found::name).toList();
  }

  /** Queues bytes or a message for the first handler that is written in Java. */
  public void fireChannelRead(Object message) {
    Objects.requireNonNull(message, "message");
    Object kept = message instanceof Bytes data ? data.copy() : message;
    channel.handOver(
        () -> {
          if (kept instanceof Bytes data) {
            read(data);
          } else {
            fire(Event.MESSAGE, kept);
          }
        });
  }

  /** Queues an event for the first handler that is written in Java. */
  public void fireUserEventTriggered(Object event) {
    Objects.requireNonNull(event, "event");
    channel.handOver(() -> fire(Event.USER, event));
  }

  /** A name, a type or a handler. */
  private record Query(Object wanted) implements BiPredicate<String, ChannelHandler> {
    Query {
      Objects.requireNonNull(wanted, "the handler to look for");
    }

    @Override
    public boolean test(String name, ChannelHandler handler) {
      return wanted instanceof Class<?> type
          ? type.isInstance(handler)
          : wanted == handler || (wanted instanceof String && wanted.equals(name));
    }
  }

  private synchronized List<Found> all() {
    List<Found> all = new ArrayList<>();
    for (BuiltInHandler.Entry entry : builtIns.entries()) {
      all.add(new Found(entry.name(), entry.handler(), null));
    }
    for (ChannelHandlerContext ctx = first; ctx != null; ctx = ctx.next) {
      all.add(new Found(ctx.name(), ctx.handler, ctx));
    }
    return all;
  }

  private Found find(Query query) {
    return all().stream().filter(one -> query.test(one.name, one.handler)).findFirst().orElse(null);
  }

  private Found require(Query query) {
    Found found = find(query);
    if (found == null) {
      throw new NoSuchElementException("no " + query.wanted + " among the handlers " + names());
    }
    return found;
  }

  private ChannelPipeline change(Runnable change) {
    channel.output.inOrderWithHandlers(
        () -> {
          if (!ended) {
            change.run();
          }
        });
    return this;
  }

  private ChannelPipeline remove(Query query) {
    return change(() -> remove(require(query)));
  }

  private ChannelPipeline add(int place, Query query, String name, ChannelHandler handler) {
    Objects.requireNonNull(handler, "handler");
    return change(
        () -> {
          Found base = query == null ? null : require(query);
          Found namesake = name == null ? null : find(new Query(name));
          if (namesake != null && !(place == PLACE_INSTEAD_OF && namesake.equals(base))) {
            throw new IllegalArgumentException("there is a handler called " + name + " already");
          }
          if (handler instanceof BuiltInHandler builtIn) {
            addBuiltIn(place, base, name, builtIn);
          } else {
            addJava(place, base, name, handler);
          }
        });
  }

  private void addBuiltIn(int place, Found base, String name, BuiltInHandler handler) {
    if (base != null && base.ctx == null) {
      rearrange(handler.role == BuiltInHandler.Role.DECODES || isDecoder(place, base));
      setBuiltIns(builtIns.insert(channel.id, place, base.name, name, handler));
      return;
    }
    // It goes in front of the Java handlers, which must make no difference to them.
    ChannelHandlerContext before = predecessor(place, base);
    if ((handler.role == BuiltInHandler.Role.DECODES && before != null)
        || (handler.role == BuiltInHandler.Role.ENCODES
            && ChannelHandlerContext.encoderFrom(before) != null)) {
      throw handler.misplaced();
    }
    rearrange(handler.role == BuiltInHandler.Role.DECODES);
    int end = place == PLACE_FIRST ? PLACE_FIRST : PLACE_LAST;
    setBuiltIns(builtIns.insert(channel.id, end, null, name, handler));
    if (place == PLACE_INSTEAD_OF) {
      remove(base);
    }
  }

  private static boolean isDecoder(int place, Found base) {
    return place == PLACE_INSTEAD_OF
        && ((BuiltInHandler) base.handler).role == BuiltInHandler.Role.DECODES;
  }

  private void addJava(int place, Found base, String name, ChannelHandler handler) {
    if (base != null && base.ctx == null) {
      builtIns.checkJavaFits(base.name, place == PLACE_BEFORE, handler);
    }
    ChannelHandlerContext before = predecessor(place, base);
    if (place == PLACE_INSTEAD_OF && base.ctx != null) {
      // The old handler passes on what it held when it is told, so the new one is in place first.
      unlink(base.ctx);
      link(before, name, handler);
      tellRemoved(base.ctx);
      return;
    }
    if (place == PLACE_INSTEAD_OF) {
      remove(base);
    }
    link(before, name, handler);
  }

  /** The Java handler that a new one would follow, or null. */
  private ChannelHandlerContext predecessor(int place, Found base) {
    if (base == null || base.ctx == null) {
      return place == PLACE_LAST ? last : null;
    }
    return place == PLACE_AFTER ? base.ctx : base.ctx.previous;
  }

  private void remove(Found found) {
    if (found.ctx == null) {
      rearrange(isDecoder(PLACE_INSTEAD_OF, found));
      setBuiltIns(builtIns.remove(channel.id, found.name));
    } else {
      unlink(found.ctx);
      tellRemoved(found.ctx);
    }
  }

  private synchronized void setBuiltIns(BuiltIns changed) {
    builtIns = changed;
    channel.output.adaptTo(changed);
  }

  private void rearrange(boolean reframes) {
    for (ChannelHandlerContext ctx = first; reframes && ctx != null; ctx = ctx.next) {
      if (ctx.handler instanceof ByteToMessageDecoder decoder) {
        decoder.checkHoldsNothing();
      }
    }
    // The new handler may frame each write.
    channel.output.keepWritesApart();
    channel.output.beforeNativeCall(0);
    channel.flow.rearrange(reframes);
    // From inside an embedded loop's turn the change is queued, and no write may overtake it.
    channel.output.afterNativeCall(true);
  }

  void append(ChannelHandler handler) {
    link(last, null, handler);
  }

  private void link(ChannelHandlerContext before, String name, ChannelHandler handler) {
    var ctx = new ChannelHandlerContext(channel, name, handler);
    if (handler instanceof ByteToMessageDecoder decoder) {
      decoder.claim();
    }
    synchronized (this) {
      ChannelHandlerContext after = before == null ? first : before.next;
      join(before, ctx);
      join(ctx, after);
    }
    if (ctx.encoder != null) {
      channel.output.addDetours(1);
    }
    try {
      handler.handlerAdded(ctx);
    } catch (Throwable cause) {
      raise(ctx, cause);
    }
  }

  private void unlink(ChannelHandlerContext ctx) {
    synchronized (this) {
      join(ctx.previous, ctx.next);
    }
    ctx.markRemoved();
    if (ctx.encoder != null) {
      channel.output.addDetours(-1);
    }
  }

  private void join(ChannelHandlerContext before, ChannelHandlerContext after) {
    if (before == null) {
      first = after;
    } else {
      before.next = after;
    }
    if (after == null) {
      last = before;
    } else {
      after.previous = before;
    }
  }

  private void tellRemoved(ChannelHandlerContext ctx) {
    try {
      if (ctx.handler instanceof ByteToMessageDecoder decoder) {
        decoder.passOnWhatIsHeld(ctx);
      }
      ctx.handler.handlerRemoved(ctx);
    } catch (Throwable cause) {
      raise(ctx, cause);
    }
  }

  void becomeActive() {
    setBuiltIns(builtIns.withoutPreamble());
    fire(Event.ACTIVE, null);
  }

  void removeAll() {
    ended = true;
    while (last != null) {
      remove(new Found(null, last.handler, last));
    }
  }

  ChannelHandlerContext first() {
    return first;
  }

  ChannelHandlerContext lastEncoder() {
    return ChannelHandlerContext.encoderFrom(last);
  }

  /** The tail goes first, since its input is older. */
  void resumeDecoders() {
    for (ChannelHandlerContext ctx = last; ctx != null; ctx = ctx.previous) {
      if (!ctx.isRemoved() && ctx.handler instanceof ByteToMessageDecoder decoder) {
        decoder.resume(ctx);
      }
    }
  }

  void read(Bytes data) {
    read(first, data);
  }

  void read(ChannelHandlerContext ctx, Bytes data) {
    if (ctx == null) {
      reachTail(Event.MESSAGE, data);
      return;
    }
    try {
      ctx.handler.channelRead(ctx, data);
    } catch (Throwable cause) {
      raise(ctx, cause);
    }
  }

  void readComplete() {
    readComplete(first);
  }

  void readComplete(ChannelHandlerContext ctx) {
    try {
      if (ctx != null) {
        ctx.handler.channelReadComplete(ctx);
      }
    } catch (Throwable cause) {
      raise(ctx, cause);
    }
  }

  void fire(Event event, Object detail) {
    fire(first, event, detail);
  }

  void fire(ChannelHandlerContext ctx, Event event, Object detail) {
    if (ctx == null) {
      reachTail(event, detail);
      return;
    }
    try {
      event.tell(ctx.handler, ctx, detail);
    } catch (Throwable cause) {
      if (event != Event.ERROR) {
        raise(ctx, cause);
        return;
      }
      if (cause != detail) {
        cause.addSuppressed((Throwable) detail);
      }
      channel.fail(cause);
    }
  }

  /** A handler's own failure. A removed handler has had its last call, so it only passes it on. */
  void raise(ChannelHandlerContext ctx, Throwable cause) {
    if (ctx.isRemoved()) {
      ctx.fireExceptionCaught(cause);
    } else {
      fire(ctx, Event.ERROR, cause);
    }
  }

  private void reachTail(Event event, Object detail) {
    switch (event) {
      case MESSAGE -> drop(detail);
      case ERROR -> channel.fail((Throwable) detail);
      case INPUT_SHUTDOWN ->
          channel.output.inOrder(() -> Native.fireInputShutdown(channel.context));
      case SHUTDOWN -> channel.output.inOrder(() -> Native.fireShutdown(channel.context));
      default -> {}
    }
  }

  private void drop(Object message) {
    if (channel.recipe.embedded != null) {
      channel.recipe.embedded.collect(message);
    } else if (!warnedOfMessage && !ended) {
      warnedOfMessage = true;
      Log.warn("no handler took a " + message.getClass().getName() + " on " + channel);
    }
  }
}
