package netreel;

import java.util.List;
import java.util.Objects;
import java.util.concurrent.Executor;
import java.util.function.Function;
import java.util.function.LongFunction;

/** What a bootstrap's channels start with, as it was when it bound or connected. */
final class Recipe {
  private static final String INITIALIZER = "(initializer)";

  final BuiltIns builtIns;
  final ChannelOptions options;
  final Executor executor;
  final boolean datagrams;

  /** Null except in a test. */
  final EmbeddedChannel embedded;

  private final List<HandlerFactory> factories;
  private final ChannelInitializer initializer;

  Recipe(
      List<HandlerFactory> factories,
      ChannelInitializer initializer,
      ChannelOptions options,
      Executor executor,
      boolean datagrams,
      EmbeddedChannel embedded) {
    BuiltIns found = BuiltIns.NONE;
    boolean afterJava = false;
    for (HandlerFactory factory : factories) {
      if (factory instanceof BuiltInHandler builtIn) {
        if (afterJava && builtIn.role == BuiltInHandler.Role.DECODES) {
          throw builtIn.misplaced();
        }
        found = found.plus(builtIn);
      } else {
        afterJava = true;
      }
    }
    this.builtIns = found;
    this.factories = factories;
    this.initializer = initializer;
    this.options = options;
    this.executor = executor;
    this.datagrams = datagrams;
    this.embedded = embedded;
  }

  /** Lends the native recipe. {@code source} gives the object for each channel that it makes. */
  <T> T lend(Function<Dispatcher, Channel> source, LongFunction<T> use) {
    var opener = new Opener(source);
    return BuiltInHandler.withRecipe(
        builtIns.entries(),
        recipe -> {
          Callbacks.handOverVoid(opener, token -> Native.addBatch(recipe, BuiltIns.JAVA, token));
          if (initializer != null) {
            Callbacks.handOverVoid(
                opener, token -> Native.addInitializer(recipe, INITIALIZER, token));
          }
          return use.apply(recipe);
        });
  }

  void addHandlers(Channel channel) throws Exception {
    ChannelPipeline pipeline = channel.pipeline();
    for (HandlerFactory factory : factories) {
      if (factory instanceof BuiltInHandler builtIn) {
        if (builtIn.role == BuiltInHandler.Role.ENCODES && pipeline.lastEncoder() != null) {
          throw builtIn.misplaced();
        }
        continue;
      }
      ChannelHandler handler = Objects.requireNonNull(factory.newHandler(), "a factory's handler");
      if (handler instanceof BuiltInHandler) {
        throw new IllegalArgumentException(
            "give pipeline() the " + handler.getClass().getSimpleName() + " itself, not a factory");
      }
      pipeline.append(handler);
    }
    if (initializer != null) {
      initializer.initChannel(channel);
    }
  }

  /** Gives each new native channel its Java object. */
  record Opener(Function<Dispatcher, Channel> source) implements Callbacks.Callback {
    Channel open(Dispatcher dispatcher, long context) {
      if (dispatcher.id == 0) {
        dispatcher.id = Native.loopCurrent();
      }
      Channel channel = source.apply(dispatcher);
      channel.id = Native.contextChannel(context);
      channel.context = context;
      dispatcher.channels.add(channel);
      if (channel.strand != null) {
        dispatcher.loop.parent().lifetime.pooled.add(channel);
      }
      return channel;
    }

    /** An initializer runs before the first event, so that it can add TLS in time. */
    @Override
    public long call(Callbacks.Call call) {
      if (!call.isLast()) {
        Channel channel = open(Dispatcher.CURRENT.get(), Native.find(call.value(), BuiltIns.JAVA));
        if (channel.strand == null) {
          channel.start();
        } else {
          channel.strand.runFirst(channel::start);
        }
      }
      return 0;
    }
  }
}
