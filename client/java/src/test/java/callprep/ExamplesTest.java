package callprep;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.api.io.TempDir;

@EnabledIfSystemProperty(
    named = "installed",
    matches = "true",
    disabledReason = "run `make test`, which installs the jar first")
class ExamplesTest {
  @AutoClose static final Server SERVER = Server.start();

  private static String readme(String language) throws Exception {
    String block =
        Files.readString(Path.of("README.md")).split("```" + language + "\n")[1].split("```")[0];
    return block.replace(CallprepClient.DEFAULT_ADDRESS, SERVER.address());
  }

  @Test
  void readmeWorksInAnEmptyProject(@TempDir Path project) throws Exception {
    Files.writeString(project.resolve("Main.java"), readme("java"));
    Files.writeString(
        project.resolve("pom.xml"),
        """
        <project>
          <modelVersion>4.0.0</modelVersion>
          <groupId>newcomer</groupId><artifactId>app</artifactId><version>1</version>
          <dependencies>%s</dependencies>
        </project>
        """
            .formatted(readme("xml")));
    Server.shell(
        project,
        "mvn -B -q org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies");
    assertEquals(readme("text"), Server.shell(project, "java -cp 'target/dependency/*' Main.java"));
  }

  @Test
  void sdkSendsThePrunedRequestWithTheAliasSettings() throws Exception {
    String output =
        Server.shell(
            Path.of("example"), "mvn -B -q compile exec:java -Dexec.args=" + SERVER.address());
    for (String text :
        List.of(
            "budget of 100000",
            "\"model\":\"gpt-6-astra\"",
            "\"effort\":\"high\"",
            "9007199254740993",
            "Reply: By Friday.")) {
      assertTrue(output.contains(text), output);
    }
    assertFalse(output.contains("call_1"), output);
  }
}
