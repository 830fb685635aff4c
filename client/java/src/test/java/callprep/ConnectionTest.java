package callprep;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Status;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;

class ConnectionTest {
  @TempDir Path folder;

  static void assertRefused(String field, Executable call) {
    CallprepException error = assertThrows(CallprepException.class, call);
    assertEquals(Status.Code.INVALID_ARGUMENT, error.code());
    assertEquals(field, error.metadata().get("field"), error.getMessage());
  }

  private static ClientBuilder local() {
    return CallprepClient.builder("127.0.0.1:1");
  }

  // A client connects on its first call, and these make none.
  @Test
  void tokenLeavesTheHostOnlyOverTlsOrByConsent() {
    for (String remote : List.of("callprep.test:1", "localhost.test:1", "127.0.0.1.test:1")) {
      assertRefused("token", CallprepClient.builder("127.0.0.1:1", remote).token("secret")::build);
      CallprepClient.builder(remote).token("secret").tls().build().close();
      CallprepClient.builder(remote).token("secret").insecure().build().close();
    }
    CallprepClient.builder("localhost:1", "[::1]:1", "unix:a.sock")
        .token("\uFEFFsecret\r\n")
        .build()
        .close();
  }

  @Test
  void badSettingsAreRefusedByName() throws Exception {
    assertRefused("address", () -> CallprepClient.builder("http://127.0.0.1:1"));
    assertRefused("timeout", () -> local().timeout(Duration.ZERO));
    assertRefused("token", () -> local().token(null));
    assertRefused("token", () -> local().token("two\nlines"));
    assertRefused("caFile", local().caFile(folder.resolve("missing"))::build);
    Path cut = Files.writeString(folder.resolve("cut"), "-----BEGIN CERTIFICATE-----\nMIIB");
    assertRefused("caFile", local().caFile(cut)::build);
  }

  @Test
  void mutualTlsTakesBareKeysInFilesSavedOnWindows() throws Exception {
    Server.shell(
        folder,
        """
        openssl genrsa -traditional -out rsa.key 2048
        openssl ecparam -genkey -name prime256v1 -out ec.key
        for name in rsa ec; do
          openssl req -x509 -key $name.key -out $name.crt -subj /CN=$name -addext subjectAltName=IP:127.0.0.1
        done
        cat rsa.crt ec.crt > both.crt
        """);
    try (var server =
        Server.start(
            "127.0.0.1:0",
            "--tls-cert=" + folder.resolve("rsa.crt"),
            "--tls-key=" + folder.resolve("rsa.key"),
            "--tls-client-ca=" + folder.resolve("both.crt"))) {
      ClientBuilder builder =
          CallprepClient.builder(server.address()).caFile(onWindows("both.crt"));
      for (String name : List.of("rsa", "ec")) {
        try (var client =
            builder.clientCertificate(onWindows(name + ".crt"), onWindows(name + ".key")).build()) {
          assertEquals("anthropic", client.resolveModel("team:chat").getProvider());
        }
      }
      assertRefused(
          "keyFile", builder.clientCertificate(onWindows("rsa.crt"), onWindows("ec.key"))::build);
    }
  }

  private Path onWindows(String name) throws Exception {
    String text = Files.readString(folder.resolve(name)).replace("\n", "\r\n");
    return Files.writeString(folder.resolve("windows-" + name), "\uFEFF" + text);
  }

  @Test
  void callsPassOverTheReplicaThatIsDown() {
    try (var up = Server.start("unix:" + folder.resolve("up"));
        var client =
            CallprepClient.builder(up.address(), "unix:" + folder.resolve("down"))
                .retryFor(Duration.ZERO)
                .build()) {
      for (int call = 0; call < 4; call++) {
        assertEquals("anthropic", client.resolveModel("team:chat").getProvider());
      }
    }
  }

  @Test
  void interruptEndsCallsAndSteps() throws Exception {
    try (var silent = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));
        var client = CallprepClient.builder("127.0.0.1:" + silent.getLocalPort()).build()) {
      Executable step = () -> client.conversation(Options.create()).prune(List.of());
      for (Executable call : List.of(step, () -> client.resolveModel("team:chat"))) {
        Thread.currentThread().interrupt();
        assertEquals("CANCELLED", assertThrows(CallprepException.class, call).reason());
        assertTrue(Thread.interrupted());
      }
    }
  }
}
