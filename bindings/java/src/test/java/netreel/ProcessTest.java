package netreel;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.jar.JarFile;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The built jar, in JVMs and class loaders of its own. */
final class ProcessTest {
  private static final String JAR = "build/netreel.jar";
  private static final String TESTS = "build/java/maven/test-classes";
  private static final int EXITS = Integer.getInteger("netreel.test.exits", 4);

  private final List<Process> started = new ArrayList<>();

  @AfterEach
  void endProcesses() {
    started.forEach(Process::destroyForcibly);
  }

  private Process java(String... arguments) throws IOException {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(List.of("-Xcheck:jni", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"));
    command.addAll(List.of("--enable-native-access=ALL-UNNAMED", "-cp", JAR + ":" + TESTS));
    command.add("-Djava.util.logging.SimpleFormatter.format=%5$s%6$s%n");
    command.addAll(List.of(arguments));
    started.add(new ProcessBuilder(command).redirectErrorStream(true).start());
    return started.get(started.size() - 1);
  }

  private static String finish(Process process, int status) throws Exception {
    var lines = process.inputReader().lines().filter(line -> !LoopbackTest.isAboutSlowness(line));
    String output = lines.collect(Collectors.joining("\n"));
    assertEquals(status, process.waitFor(), output);
    return output;
  }

  private static Peer connect(Process server) throws IOException {
    String line = server.inputReader().readLine();
    assertTrue(line.startsWith("listening on "), line);
    return new Peer(Addresses.parse(line.substring("listening on ".length())));
  }

  @Test
  void aMillionCallbacksFitASmallHeapAndPassTheJniChecks() throws Exception {
    String output = finish(java("-Xmx32m", "netreel.Scenarios", "million"), 0);
    assertTrue(output.endsWith("done"), output);
    assertFalse(output.contains("JNI") || output.contains("Error"), output);
  }

  @Test
  void aLoopQueues4194304Tasks() throws Exception {
    String output = finish(java("-Xmx256m", "netreel.Scenarios", "tasks"), 0);
    assertTrue(output.matches("(?s)4194304 tasks: .*4194304.*done"), output);
  }

  @Test
  void embeddedChannelsThatAreNeverClosedUseNothingUp() throws Exception {
    assertEquals("kept\nfew\ndone", finish(java("-Xmx64m", "netreel.Scenarios", "unclosed"), 0));
  }

  @Test
  @Timeout(600)
  void theJvmExitsCleanlyUnderTraffic() throws Exception {
    for (int i = 0; i < EXITS; i++) {
      assertEquals(
          "done", finish(java("netreel.Scenarios", i % 2 == 0 ? "exit" : "exit-from-loop"), 0));
    }
  }

  @Test
  void theManifestNamesTheLibrarysVersion() throws Exception {
    try (var jar = new JarFile(JAR)) {
      String version = jar.getManifest().getMainAttributes().getValue("Implementation-Version");
      List<String> cargo = Files.readAllLines(Path.of("Cargo.toml"));
      assertTrue(cargo.contains("version = \"" + version + '"'), version);
    }
  }

  @Test
  void twoClassLoadersEachLoadTheJar() throws Exception {
    URL[] path = {Path.of(JAR).toUri().toURL(), Path.of(TESTS).toUri().toURL()};
    try (var one = new URLClassLoader(path, null);
        var other = new URLClassLoader(path, null)) {
      assertNotSame(one.loadClass("netreel.Channel"), other.loadClass("netreel.Channel"));
      for (ClassLoader loader : List.of(one, other, one)) {
        loader.loadClass("netreel.Scenarios").getMethod("echo", int.class).invoke(null, 1000);
      }
    }
  }

  @Test
  void theLibraryIsUnpackedWhereAskedAndLeavesNothing(@TempDir Path folder) throws Exception {
    String setting = "-Dnetreel.native.workdir=" + folder;
    assertTrue(finish(java(setting, "netreel.Scenarios", "echo"), 0).endsWith("done"));
    assertArrayEquals(new String[0], folder.toFile().list());
    String complaint = finish(java(setting + "/absent", "netreel.Scenarios", "echo"), 1);
    assertTrue(
        complaint.contains(folder + "/absent") && complaint.contains("-Dnetreel.native.workdir"));
  }

  @ParameterizedTest
  @ValueSource(strings = {"Echo", "Lines"})
  void anExampleServesAndStopsOnASignal(String name) throws Exception {
    Process server = java("bindings/java/examples/" + name + ".java", "127.0.0.1:0", "2");
    try (Peer peer = connect(server)) {
      peer.send("one\r\ntwo\n").expect("one\r\ntwo\n");
      server.toHandle().destroy();
      assertEquals("", peer.rest());
    }
    assertEquals("", finish(server, 0));
  }

  @Test
  void anExampleNamesABadArgument() throws Exception {
    String output = finish(java("bindings/java/examples/Echo.java", "nowhere"), 1);
    assertTrue(output.matches("error: .*nowhere.*"), output);
  }

  @Test
  void theRpcExampleAnswersCallsInFlightBeforeItExits() throws Exception {
    Process server = java("bindings/java/examples/Rpc.java", "127.0.0.1:0");
    try (Peer peer = connect(server)) {
      var calls = new BytesBuilder();
      calls.writeInt(9).writeInt(1).writeShort(0).writeString("abc");
      calls.writeInt(9).writeInt(2).writeShort(300).writeString("xyz");
      peer.send(calls.toBytes().toByteArray()).expect("\0\0\0\7\0\0\0\1cba");
      server.toHandle().destroy();
      assertEquals("\0\0\0\7\0\0\0\2zyx", peer.rest());
    }
    assertEquals("", finish(server, 0));
  }
}
