package callprep;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.regex.Pattern;

/** What an adapter must know while callprep is down. Python's rules.py explains each key. */
final class Rules {
  /** A kind of request that names a model, and what holds for its API. */
  record Route(Pattern path, String kind, String history, Node recall) {
    boolean isModelCall() {
      return kind.isEmpty();
    }

    boolean namesLanguageModel() {
      return isModelCall() || kind.equals("language");
    }
  }

  private static final Node ALL = read();

  static final List<Route> ROUTES = ALL.get("routes").items.stream().map(Rules::route).toList();
  static final Pattern STREAMED_PATH = pattern("streamedPath");
  static final String VERSION_HEADER = ALL.get("versionHeader").string();
  static final String BETA_HEADER = ALL.get("betaHeader").string();
  static final List<String> PORTABLE_HEADERS = strings("portableHeaders");
  static final List<String> PORTABLE_QUERY = strings("portableQuery");
  static final List<String> KEY_HEADERS = strings("keyHeaders");
  static final Pattern FAILOVER_STATUS = pattern("failoverStatus");
  static final long FAILURES_IN_A_ROW = number("failuresInARow");
  static final long FAILING_SECONDS = number("failingSeconds");
  static final long FAILURE_MEMORY_SECONDS = number("failureMemorySeconds");
  static final Pattern HOST_STATE = pattern("hostState");
  static final Pattern HOST_REASONING = pattern("hostReasoning");
  static final List<String> CACHE_MARKERS = strings("cacheMarkers");
  static final long MAX_CACHE_MARKERS = number("maxCacheMarkers");
  static final Pattern EVENT_END = pattern("eventEnd");
  static final Pattern ERROR_EVENT = pattern("errorEvent");
  static final Pattern OPENING_EVENT = pattern("openingEvent");
  static final long MAX_OPENING_BYTES = number("maxOpeningBytes");
  static final long MAX_ERROR_BYTES = number("maxErrorBytes");
  static final long CONVERSATION_BYTES = number("conversationBytes");
  static final long NAME_BYTES = number("nameBytes");

  private Rules() {}

  /** Whether an attempt's status says that another model may do better. */
  static boolean failsOver(int status) {
    return FAILOVER_STATUS.matcher(Integer.toString(status)).find();
  }

  private static Node read() {
    try (InputStream file = Rules.class.getResourceAsStream("/callprep/rules.json")) {
      return Json.parse(file.readAllBytes());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static Route route(Node route) {
    Node api = ALL.get("apis").get(route.get("api").string());
    Pattern path = Pattern.compile(route.get("path").string());
    String kind = route.get("kind").string();
    return new Route(path, kind, api.get("history").string(), api.get("recall"));
  }

  private static Pattern pattern(String key) {
    return Pattern.compile(ALL.get(key).string());
  }

  private static List<String> strings(String key) {
    return ALL.get(key).items.stream().map(Node::string).toList();
  }

  private static long number(String key) {
    return Long.parseLong(ALL.get(key).text);
  }
}
