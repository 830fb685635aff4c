package callprep;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A real server of examples/models.yaml. */
record Server(Process process, String address) implements AutoCloseable {
  static Server start(String listen, String... flags) {
    var command = new ArrayList<>(List.of("../../.venv/bin/callprep", "serve", "--listen", listen));
    command.addAll(List.of("--config", "../../examples/models.yaml", "--drain-delay", "0"));
    command.addAll(List.of(flags));
    try {
      Process process = new ProcessBuilder(command).start();
      String event =
          process
              .errorReader()
              .lines()
              .filter(line -> line.contains("\"serving\""))
              .findFirst()
              .orElseThrow();
      return new Server(process, new ObjectMapper().readTree(event).get("address").asText());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  static Server start() {
    return start("127.0.0.1:0");
  }

  /** Runs a script that must succeed, and gives what it printed. */
  static String shell(Path folder, String script) throws IOException, InterruptedException {
    Process shell =
        new ProcessBuilder("sh", "-ec", script)
            .directory(folder.toFile())
            .redirectErrorStream(true)
            .start();
    String output = new String(shell.getInputStream().readAllBytes(), UTF_8);
    assertEquals(0, shell.waitFor(), output);
    return output;
  }

  @Override
  public void close() {
    process.toHandle().destroy();
    process.onExit().join();
  }
}
