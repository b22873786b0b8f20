package netreel;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

/** The binding keeps up with the C header. */
final class DriftTest {
  /** The functions that the binding does not call, by what it offers instead. */
  private static final Map<String, String> NOT_CALLED =
      Map.of(
          "Java handlers form their own chain",
          "fire_(read|user_event|error|writability_changed|inactive|registered|active"
              + "|read_complete|unregistered)|raise|embedded_(read_inbound|outcome|channel)",
          "the Java objects keep it",
          "(channel|loop)_(set_)?user|channel_(context|loop|on_closed|close_cause|abort_with)"
              + "|channel_group_(remove|members|close)|loop_is_current|context_schedule",
          "another function does the same",
          "channel_(write|close|local_address|remote_address)|version_string|pipeline_add_batch",
          "executors and futures",
          "pool_\\w+|pipeline_add_pooled|(group|server)_await",
          "the collector moves Java's arrays",
          "write_borrowed");

  private static String header() throws IOException {
    return Files.readString(Path.of("include/netreel.h"));
  }

  private static Set<String> names(String pattern, String text) {
    return Pattern.compile(pattern)
        .matcher(text)
        .results()
        .map(match -> match.group(1))
        .collect(Collectors.toCollection(TreeSet::new));
  }

  @Test
  void everyFunctionIsCalledOrAccountedFor() throws IOException {
    Set<String> missing = names("(?m)^\\w[\\w ]*[ *]netreel_(\\w+)\\(", header());
    assertTrue(missing.contains("listen"));
    for (File source : new File("bindings/java/native/src").listFiles()) {
      missing.removeAll(names("netreel_(\\w+)", Files.readString(source.toPath())));
    }
    missing.removeIf(name -> NOT_CALLED.values().stream().anyMatch(name::matches));
    assertEquals(Set.of(), missing);
  }

  @Test
  void theStatusesAreThoseOfTheLibraryAndItsHeader() throws IOException {
    assertEquals(header().split("#define NETREEL_ERR_").length - 1, Status.values().length);
    for (Status status : Status.values()) {
      assertEquals("NETREEL_ERR_" + status, Native.statusName(status.code));
    }
    int version = (Constants.VERSION_MAJOR * 1000 + Constants.VERSION_MINOR) * 1000;
    assertEquals(version + Constants.VERSION_PATCH, Native.version());
  }
}
