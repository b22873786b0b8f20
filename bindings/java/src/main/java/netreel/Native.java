package netreel;

import java.lang.ref.Cleaner;

/**
 * The native methods, which follow the C API. A failure is thrown as {@link Errors#unchecked} makes
 * it, except that a method that returns a boolean gives false for a closed channel.
 */
final class Native {
  /** Frees the handles of objects that have been collected. */
  static final Cleaner CLEANER = Cleaner.create();

  static {
    NativeLoader.load();
    int header = Constants.VERSION_MAJOR * 1000 + Constants.VERSION_MINOR;
    if (version() / 1000 != header) {
      throw new UnsatisfiedLinkError("netreel's native library does not match its classes");
    }
    Log.forwardNativeMessages();
  }

  private Native() {}

  /** Called from native code. */
  private static long callback(
      Dispatcher running, long token, int kind, long value, int status, int osError, String text) {
    var call = new Callbacks.Call(Callbacks.Kind.values()[kind], value, status, osError, text);
    return Callbacks.invoke(token, call, running);
  }

  /** Called from native code. */
  private static void raise(int status, int osError, String message) {
    throw Errors.unchecked(status, osError, message);
  }

  static native int version();

  static native String statusName(int status);

  static native void setLogCallback(int level, long token);

  static native void readBatch(byte[] into);

  static native int room(long context);

  static native void reply(byte[] replies, int length);

  static native void returnReplies(byte[] replies, int length);

  static native boolean isInterrupted(long context);

  static native long groupNew(String name, long[] values, long token);

  static native long[] groupLoops(long group);

  static native long groupNext(long group);

  static native boolean groupShutdown(long group, long timeoutNanos, long quietPeriodNanos);

  static native void groupFree(long group);

  static native long[] groupMetrics(long group);

  static native long[] loopMetrics(long eventLoop);

  static native void loopRun(Dispatcher dispatcher, long eventLoop);

  static native boolean loopRunOnce(Dispatcher dispatcher, long eventLoop, long timeout);

  static native long loopCurrent();

  static native boolean loopWake(long eventLoop);

  static native void loopExecuteTail(long eventLoop, long token);

  static native long loopSetAlarm(long eventLoop, long delay);

  static native boolean timerCancel(long timer);

  static native long loopNow(long eventLoop);

  static native void loopRebuildSelector(long eventLoop);

  static native int loopDescriptor(long eventLoop);

  static native long loopWatch(long eventLoop, int fd, int events, long token);

  static native void watchModify(long watch, int events);

  static native boolean watchCancel(long watch);

  static native long pipelineNew();

  static native void pipelineFree(long recipe);

  static native void addBatch(long recipe, String name, long token);

  static native void addInitializer(long recipe, String name, long token);

  static native void addLineDecoder(long recipe, String name, long maxFrameBytes, boolean keep);

  static native void addDelimiterDecoder(
      long recipe, String name, byte[] delimiter, long maxFrameBytes, boolean keep);

  static native void addFixedDecoder(long recipe, String name, long frameBytes);

  static native void addLengthDecoder(long recipe, String name, long[] values);

  static native void addLengthPrepender(
      long recipe, String name, int width, int adjustment, boolean littleEndian);

  static native void addVarintDecoder(long recipe, String name, long maxFrameBytes);

  static native void addVarintPrepender(long recipe, String name);

  static native void addIdleHandler(
      long recipe, String name, long readerNanos, long writerNanos, long allNanos);

  static native boolean insert(long channel, int place, String name, long recipe);

  static native boolean remove(long channel, String name);

  static native long find(long channel, String name);

  static native long listen(
      String address, int fd, long recipe, long[] values, long[] channel, long token);

  static native long connect(
      String address,
      int fd,
      long recipe,
      long eventLoop,
      long timeoutNanos,
      long[] channel,
      long token);

  static native long udpOpen(
      String local, String remote, long recipe, long[] values, long[] channel);

  static native String serverAddress(long server);

  static native long serverConnections(long server);

  static native void serverSetPaused(long server, boolean paused);

  static native void serverDrain(long server, long timeoutNanos, long token);

  static native boolean serverClose(long server);

  static native boolean serverFree(long server);

  static native boolean write(long context, byte[] data, int offset, int length);

  static native boolean writeThen(long context, byte[] data, int offset, int length, long token);

  static native boolean writeTo(long context, byte[] data, int offset, int length, String address);

  static native boolean writeFile(long context, String path, long offset, long length, long token);

  static native void writeToAll(long[] channels, byte[] data, int offset, int length);

  static native boolean flush(long context);

  static native boolean shutdownOutput(long context);

  static native boolean close(long context);

  static native boolean fireInputShutdown(long context);

  static native boolean fireShutdown(long context);

  static native long contextChannel(long context);

  static native boolean abort(long channel);

  static native boolean setPaused(long channel, boolean paused);

  static native boolean setHeld(long channel, boolean held);

  static native boolean setLinked(long source, long sink, boolean linked);

  static native boolean isOpen(long channel);

  static native boolean isWritable(long channel);

  static native boolean configure(long channel, long[] options);

  static native void setSocketOption(long channel, int level, int name, byte[] value);

  static native byte[] socketOption(long channel, int level, int name, int capacity);

  static native byte[] property(long channel, int property);

  static native long[] peerCredentials(long channel);

  static native long embeddedNew(Dispatcher dispatcher, long recipe, long[] options);

  static native void embeddedFree(Dispatcher dispatcher, long embedded);

  static native void embeddedFeed(Dispatcher dispatcher, long embedded, byte[] data);

  static native void embeddedEndInput(Dispatcher dispatcher, long embedded);

  static native void embeddedSetBlocked(Dispatcher dispatcher, long embedded, boolean blocked);

  static native void embeddedAdvance(Dispatcher dispatcher, long embedded, long span);

  static native byte[] embeddedReadOutput(Dispatcher dispatcher, long embedded);

  static native long tlsNew(boolean server, String[] texts, long[] values);

  static native void tlsSetCertificate(long tls, String name, String[] texts);

  static native void tlsReload(long tls, String[] texts, long[] values);

  static native boolean tlsFree(long tls);

  static native void addTls(long recipe, String name, long tls, String serverName);

  static native void addProxyProtocolDecoder(long recipe, String name, long timeoutNanos);
}
