package callprep;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.anthropic.client.okhttp.AnthropicOkHttpClient;
import com.anthropic.errors.BadRequestException;
import com.anthropic.models.messages.MessageCreateParams;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import io.grpc.Context;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Queue;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import okhttp3.Call;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.RequestBody;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class AdapterTest {
  private static final String CONFIG =
      """
      providers:
        other: {api: openai-chat, baseUrl: "URL/v9", apiKeyEnv: OTHER_KEY}
        proxy: {api: anthropic, baseUrl: "URL/v1"}
        same: {api: anthropic, baseUrl: "HOME/team/v1"}
        my:
          languageModels:
            away: other:big
            spare: {model: "openai:gpt-4o", failover: ["other:big", "openai:gpt-4o-mini"]}
            claude: {model: "same:small", failover: ["proxy:big"]}
            gemini:
              model: google:gemini-2.5-flash
              instructions: Be brief.
              settings: {temperature: 0.5, topK: 3, toolChoice: required, headers: {x-team: a}}
      """;

  // In the place of a status: no answer, and a stream that stops after its opening event.
  private static final int HANG = -1;
  private static final int STALL = -2;

  /** Notes its requests, and answers with its statuses and then with 200. */
  private static final class Provider implements AutoCloseable {
    final List<String> seen = new CopyOnWriteArrayList<>();
    final Queue<Integer> statuses = new ConcurrentLinkedQueue<>();
    final HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    final String url = "http://127.0.0.1:" + server.getAddress().getPort();
    volatile Runnable onRequest = () -> {};

    Provider() throws IOException {
      server.createContext("/", this::answer);
      server.start();
    }

    private void answer(HttpExchange call) throws IOException {
      String body = new String(call.getRequestBody().readAllBytes(), UTF_8);
      seen.add(call.getRequestURI() + " " + new TreeMap<>(call.getRequestHeaders()) + body);
      onRequest.run();
      int status = Objects.requireNonNullElse(statuses.poll(), 200);
      if (status == STALL) {
        call.getResponseHeaders().set("Content-Type", "text/event-stream");
        call.sendResponseHeaders(200, 0);
        call.getResponseBody().write("event: ping\ndata: {}\n\n".getBytes(UTF_8));
        call.getResponseBody().flush();
      }
      if (status < 0) {
        return;
      }
      call.getResponseHeaders().set("Location", "/again");
      call.sendResponseHeaders(status, 0);
      call.getResponseBody().write("{\"id\":\"answer\"}".getBytes(UTF_8));
      call.close();
    }

    @Override
    public void close() {
      server.stop(0);
    }
  }

  @AutoClose Provider home;
  @AutoClose Provider other;
  @AutoClose Server server;
  @AutoClose CallprepClient client;

  @BeforeEach
  void start(@TempDir Path folder) throws IOException {
    home = new Provider();
    other = new Provider();
    String config = CONFIG.replace("URL", other.url).replace("HOME", home.url);
    Path file = Files.writeString(folder.resolve("models.yaml"), config);
    server = Server.start("127.0.0.1:0", "--config", file.toString());
    client = CallprepClient.builder(server.address()).build();
  }

  private AdapterBuilder adapter() {
    return client.adapter().patience(Duration.ofSeconds(20));
  }

  private Call call(OkHttpAdapter adapter, String path, String body) {
    var request = new Request.Builder().url(home.url + path).post(RequestBody.create(body, null));
    request.header("Authorization", "Bearer home-key").header("X-Gateway-Key", "home-key");
    var http = new OkHttpClient.Builder().addInterceptor(adapter).readTimeout(Duration.ZERO);
    return http.build().newCall(request.build());
  }

  private String post(OkHttpAdapter adapter, String path, String body) throws IOException {
    return answerTo(call(adapter, path, body));
  }

  private static String answerTo(Call call) throws IOException {
    try (var response = call.execute()) {
      return response.code() + " " + response.body().string();
    }
  }

  private static String chat(String model) {
    return "{\"model\":\"" + model + "\",\"messages\":[{\"role\":\"user\",\"content\":\"Hi\"}]}";
  }

  private static void assertHas(String text, String... parts) {
    for (String part : parts) {
      assertTrue(text.contains(part), text);
    }
  }

  @Test
  void keyGoesOnlyToItsOwnHost() throws IOException {
    String path = "/v1/chat/completions?key=home-key";
    home.statuses.addAll(List.of(529, 200, 429));
    other.statuses.add(307);
    OkHttpAdapter strict = adapter().okHttp();
    assertHas(post(strict, path, chat("my:away")), "400 ", "PROVIDER_NOT_ALLOWED", "OTHER_KEY");
    post(strict, path, chat("my:spare"));
    assertHas(home.seen.get(1), "gpt-4o-mini", "Bearer home-key");

    OkHttpAdapter allowed = adapter().provider("other", "other-key\n").okHttp();
    assertHas(post(allowed, path, chat("my:spare")), "307 ");
    assertEquals(1, other.seen.size());
    assertHas(other.seen.get(0), "/v9/chat/completions ", "Bearer other-key", "\"big\"");
    assertFalse(other.seen.get(0).contains("home-key"));
  }

  @Test
  void anthropicSdkAddsItsKeyOnlyForItsOwnHost() {
    var builder = AnthropicOkHttpClient.builder().baseUrl(home.url + "/team").apiKey("home-key");
    var sdk = builder.addInterceptor(adapter().provider("proxy", "other-key").anthropic()).build();
    var params = MessageCreateParams.builder().model("my:claude").maxTokens(9).addUserMessage("Hi");
    home.statuses.add(529);
    assertEquals("answer", sdk.async().messages().create(params.build()).join().id());
    sdk.close();
    assertHas(home.seen.get(0), "/team/v1/messages ", "home-key", "\"small\"");
    assertHas(other.seen.get(0), "/v1/messages ", "X-api-key=[other-key]", "Anthropic-version");
    assertFalse(other.seen.get(0).contains("home-key"));
  }

  @Test
  void anthropicSdkFailsOverFromSilenceAndGetsRefusalsInItsOwnShape() {
    var adapter = adapter().provider("proxy", "").answerTimeout(Duration.ofSeconds(1)).anthropic();
    var builder = AnthropicOkHttpClient.builder().baseUrl(home.url + "/team").apiKey("home-key");
    var sdk = builder.maxRetries(0).addInterceptor(adapter).build();
    var params = MessageCreateParams.builder().model("my:claude").maxTokens(9).addUserMessage("Hi");
    home.statuses.addAll(List.of(HANG, STALL));
    assertEquals("answer", sdk.messages().create(params.build()).id());
    sdk.messages().createStreaming(params.build()).close();
    assertEquals(2, other.seen.size());
    var mistyped = params.model("my:cluade").build();
    var refusal = assertThrows(BadRequestException.class, () -> sdk.messages().create(mistyped));
    assertHas(refusal.getMessage(), "NO_SUCH_MODEL");
    sdk.close();
  }

  @Test
  void hangsLeaveTimeForTheNextModel() throws IOException {
    var tokens = new AtomicInteger();
    var adapter = adapter().providerToken("other", () -> "t" + tokens.incrementAndGet()).okHttp();
    post(adapter, "/v1/chat/completions", chat("my:away"));
    home.statuses.add(HANG);
    other.statuses.add(STALL);
    Call call = call(adapter, "/v1/chat/completions", chat("my:spare"));
    call.timeout().timeout(4, TimeUnit.SECONDS);
    assertHas(answerTo(call), "200 ", "answer");
    assertHas(other.seen.get(1), "Bearer t2");
    assertHas(home.seen.get(1), "gpt-4o-mini");
  }

  @Test
  void cancelledCallDoesNotFailOver() {
    var adapter = adapter().provider("other", "").okHttp();
    Call call = call(adapter, "/v1/chat/completions", chat("my:spare"));
    home.statuses.add(HANG);
    home.onRequest = call::cancel;
    assertThrows(IOException.class, call::execute);
    assertEquals(List.of(), other.seen);
  }

  @Test
  void endOfTheGrpcCallBeingServedIsNoOutage() throws Exception {
    OkHttpAdapter adapter = adapter().okHttp();
    var served = Context.current().withCancellation();
    served.cancel(null);
    served.call(() -> post(adapter, "/v1/chat/completions", chat("my:spare")));
    assertHas(home.seen.get(0), "\"gpt-4o\"");
  }

  @Test
  void callbackThatThrowsFailsNoCall() throws IOException {
    var adapter = adapter().onReport(report -> report.getProblems(99)).okHttp();
    assertHas(post(adapter, "/v1/chat/completions", chat("my:spare")), "200 ");
  }

  @Test
  void otherRequestsAndErrorsPassThrough() throws IOException {
    OkHttpAdapter adapter = adapter().okHttp();
    home.statuses.addAll(List.of(200, 400));
    post(adapter, "/v1/threads/1/messages", chat("my:spare"));
    assertHas(home.seen.get(0), chat("my:spare"));
    assertEquals("400 {\"id\":\"answer\"}", post(adapter, "/chat/completions", chat("my:spare")));
    assertHas(post(adapter, "/chat/completions", chat("my:sprae")), "400 ", "NO_SUCH_MODEL");
    assertEquals(2, home.seen.size());
  }

  @Test
  void outageSendsWhatCallprepWould() throws IOException {
    var outages = new AtomicInteger();
    OkHttpAdapter adapter = adapter().onOutage(error -> outages.incrementAndGet()).okHttp();
    String path = "/v1beta/models/my:gemini:streamGenerateContent?alt=sse";
    String body =
        """
        {"contents":[{"parts":[{"text":"Hi"}]}],"generation_config":{"top_k":9007199254740993}}\
        """;
    post(adapter, path, body);
    server.close();
    post(adapter, path, body);
    assertHas(home.seen.get(0), "/models/gemini-2.5-flash:stream", "X-team", "Be brief.", "0.5");
    assertEquals(home.seen.get(0), home.seen.get(1));
    assertEquals(1, outages.get());
    for (String odd : List.of(chat("gpt-4o").replace("Hi", "\\ud800 é"), "{\"model\":", "[1]")) {
      post(adapter, "/chat/completions", odd);
      assertTrue(home.seen.get(home.seen.size() - 1).endsWith(odd), odd);
    }
  }

  @Test
  void replicaThatHangsLeavesTheRotation() throws IOException {
    client.resolveModel("my:spare");
    try (var silent = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
        var both =
            CallprepClient.builder(server.address(), "127.0.0.1:" + silent.getLocalPort())
                .timeout(Duration.ofSeconds(2))
                .build()) {
      int late = 0;
      for (int call = 0; call < 10; call++) {
        try {
          both.resolveModel("my:spare");
        } catch (CallprepException error) {
          late++;
        }
      }
      assertEquals(1, late);
    }
  }
}
