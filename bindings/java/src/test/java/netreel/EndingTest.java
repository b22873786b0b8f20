package netreel;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.WeakReference;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;

/** Ending channels, servers and groups, and waiting for that. */
final class EndingTest extends LoopbackTest {
  @Test
  void aSharedFutureSurvivesItsCallersAndKeepsNothingOfThem() throws Exception {
    Server server = serve(ECHO);
    Channel channel = await(new Bootstrap().group(group).connect(server.address()));
    List<Supplier<CompletableFuture<Void>>> sources =
        List.of(channel::closeFuture, server::closeFuture, group::terminationFuture);
    for (var source : sources) {
      CompletableFuture<Void> shared = source.get();
      assertSame(shared, source.get());
      assertFalse(shared.cancel(true) || shared.complete(null));
      assertFalse(shared.completeExceptionally(new Exception()));
      assertThrows(UnsupportedOperationException.class, () -> shared.obtrudeValue(null));
      assertThrows(TimeoutException.class, () -> shared.get(1, TimeUnit.MILLISECONDS));
      assertInstanceOf(TimeoutException.class, failure(shared.orTimeout(1, TimeUnit.MILLISECONDS)));
      await(shared.completeAsync(() -> null));
      var copy = new WeakReference<>(shared.completeOnTimeout(null, 1, TimeUnit.MILLISECONDS));
      eventually(
          () -> {
            System.gc();
            return copy.refersTo(null);
          },
          "a copy that had timed out was collected");
      assertFalse(shared.isDone() || shared.getNumberOfDependents() > 0);
    }
    var patient = sources.stream().map(one -> one.get().orTimeout(1, TimeUnit.HOURS)).toList();
    group.close();
    patient.forEach(copy -> assertTrue(copy.isDone()));
    sources.forEach(source -> assertTrue(source.get().isDone() && source.get().copy().isDone()));
  }
}
