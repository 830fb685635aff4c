package callprep.conformance;

import static java.nio.charset.StandardCharsets.UTF_8;

import callprep.CallprepClient;
import callprep.CallprepException;
import callprep.ClientBuilder;
import callprep.Conversation;
import callprep.Options;
import callprep.Pruned;
import callprep.Rule;
import callprep.v1.CallprepServiceGrpc;
import callprep.v1.Format;
import callprep.v1.ListModelsRequest;
import callprep.v1.ListedModel;
import callprep.v1.ModelKind;
import callprep.v1.Report;
import callprep.v1.ResolveModelResponse;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.util.RawValue;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Message;
import com.google.protobuf.util.JsonFormat;
import io.grpc.MethodDescriptor;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.RequestBody;

/** The Java client's runner. tests/conformance/README.md gives the protocol. */
public final class Runner {
  private CallprepClient client;
  private Conversation<String> conversation;
  private Map<String, List<String>> lists;
  private OkHttpClient http;
  private final List<Report> reports = new ArrayList<>();
  private boolean outage;

  private Runner() {}

  /** Answers each line of standard input. */
  public static void main(String[] args) throws IOException {
    var mapper = new ObjectMapper();
    var unbounded = StreamReadConstraints.builder().maxStringLength(Integer.MAX_VALUE).build();
    mapper.getFactory().setStreamReadConstraints(unbounded);
    var runner = new Runner();
    var in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      Object answer;
      try {
        answer = runner.answer(mapper.readTree(line));
      } catch (CallprepException e) {
        var error =
            Map.of(
                "code",
                e.code(),
                "reason",
                e.reason(),
                "message",
                e.getMessage(),
                "metadata",
                e.metadata());
        answer = Map.of("error", error);
      }
      System.out.write(mapper.writeValueAsBytes(answer));
      System.out.println();
    }
  }

  private Object answer(JsonNode line) throws IOException {
    Options options = options(line.path("options"));
    List<String> messages = texts(line.path("messages"));
    String body = line.path("body").asText();
    Format format = Format.valueOf(constant("FORMAT_", line.path("format")));
    ModelKind kind = ModelKind.valueOf(constant("MODEL_KIND_", line.path("kind")));
    return switch (line.get("op").asText()) {
      case "connect" -> connect(line);
      case "call" -> call(line);
      case "pruneMessages" ->
          timed(line, () -> client.pruneMessages(messages, format, options), Runner::list);
      case "pruneRequest" ->
          timed(
              line,
              () -> client.pruneRequest(body, format, options),
              pruned -> Map.of("body", pruned.json(), "report", json(pruned.report())));
      case "resolveModel" ->
          timed(
              line,
              () ->
                  client.resolveModel(
                      line.get("id").asText(),
                      kind,
                      line.path("settings").asText(),
                      line.path("routingKey").asText()),
              model ->
                  Map.of(
                      "provider",
                      model.getProvider(),
                      "modelId",
                      model.getModelId(),
                      "settings",
                      model.getSettingsJson(),
                      "failover",
                      model.getFailoverList().stream().map(Runner::id).toList()));
      case "prepareCall" ->
          timed(
              line,
              () -> client.prepareCall(body, format, options),
              call ->
                  Map.of(
                      "body",
                      call.json(),
                      "report",
                      json(call.report()),
                      "targets",
                      call.targets().stream().map(each -> id(each.getModel())).toList()));
      case "adapter" -> adapter(line, options);
      case "post" -> {
        Request request = request(line);
        yield timed(
            line,
            () -> post(request),
            answer ->
                Map.of(
                    "status",
                    answer.status(),
                    "text",
                    answer.text(),
                    "reports",
                    reports.stream().map(Runner::json).toList(),
                    "outage",
                    outage));
      }
      case "listModels" -> {
        var filter =
            ListModelsRequest.newBuilder()
                .setProvider(line.path("provider").asText())
                .setKind(kind)
                .setCapability(line.path("capability").asText());
        yield timed(
            line,
            () -> client.listModels(filter.build()),
            models -> Map.of("ids", models.stream().map(ListedModel::getId).toList()));
      }
      case "conversation" -> {
        if (conversation != null) {
          conversation.close();
        }
        conversation = client.conversation(body, format, options);
        lists = Map.of("full", List.of(), "pruned", List.of());
        yield Map.of("result", Map.of());
      }
      case "step" -> {
        messages.addAll(0, lists.getOrDefault(line.get("onto").asText(), List.of()));
        Pruned<String> pruned = conversation.prune(messages);
        lists = Map.of("full", messages, "pruned", pruned.messages());
        yield Map.of("result", list(pruned));
      }
      default -> throw new IllegalArgumentException("no such op: " + line.get("op"));
    };
  }

  private Object adapter(JsonNode line, Options options) {
    var adapter =
        client
            .adapter()
            .options(options)
            .shadow(line.path("shadow").asBoolean())
            .patience(Duration.ofMillis(line.path("patienceMs").asLong(1000)))
            .answerTimeout(Duration.ofMillis(line.path("answerTimeoutMs").asLong(60_000)))
            .onReport(reports::add)
            .onOutage(error -> outage = true);
    line.path("providers").forEachEntry((name, key) -> adapter.provider(name, key.asText("")));
    line.path("fallback").forEachEntry((name, id) -> adapter.fallback(name, id.asText()));
    // As in the SDKs' own clients, OkHttp does not send a request twice.
    var builder = new OkHttpClient.Builder().retryOnConnectionFailure(false);
    http = builder.readTimeout(Duration.ZERO).addInterceptor(adapter.okHttp()).build();
    return Map.of("result", Map.of());
  }

  private static Request request(JsonNode line) {
    var request = new Request.Builder().url(line.get("url").asText());
    line.path("headers").forEachEntry((name, value) -> request.header(name, value.asText()));
    return request.post(RequestBody.create(line.get("body").asText().getBytes(UTF_8))).build();
  }

  private record Answer(int status, String text) {}

  private Answer post(Request request) {
    reports.clear();
    outage = false;
    try (var response = http.newCall(request).execute()) {
      return new Answer(response.code(), response.body().string());
    } catch (IOException error) {
      return new Answer(0, "");
    }
  }

  private static String id(ResolveModelResponse model) {
    return model.getProvider() + ":" + model.getModelId();
  }

  private Object connect(JsonNode line) {
    if (client != null) {
      client.close();
    }
    JsonNode address = line.get("address");
    List<String> addresses = address.isArray() ? texts(address) : List.of(address.asText());
    ClientBuilder builder = CallprepClient.builder(addresses.toArray(String[]::new));
    for (var setting : line.properties()) {
      String text = setting.getValue().asText();
      switch (setting.getKey()) {
        case "token" -> builder.token(text);
        case "caFile" -> builder.caFile(Path.of(text));
        case "certFile" ->
            builder.clientCertificate(Path.of(text), Path.of(line.get("keyFile").asText()));
        case "serverName" -> builder.serverName(text);
        case "timeoutMs" -> builder.timeout(Duration.ofMillis(Long.parseLong(text)));
        case "retryForMs" -> builder.retryFor(Duration.ofMillis(Long.parseLong(text)));
        default -> {}
      }
    }
    client = builder.build();
    return Map.of("result", Map.of());
  }

  @SuppressWarnings("unchecked") // Every method of the service takes and gives a protobuf.
  private Object call(JsonNode line) throws IOException {
    var method =
        (MethodDescriptor<Message, Message>)
            CallprepServiceGrpc.getServiceDescriptor().getMethods().stream()
                .filter(each -> line.get("rpc").asText().equals(each.getBareMethodName()))
                .findAny()
                .orElseThrow();
    Message.Builder builder = method.parseRequest(InputStream.nullInputStream()).toBuilder();
    JsonFormat.parser().merge(line.get("request").toString(), builder);
    Message request = builder.build();
    return timed(line, () -> client.call(method, request), Runner::json);
  }

  private static <T> Object timed(JsonNode line, Supplier<T> call, Function<T, Object> write) {
    List<Long> nanos = new ArrayList<>();
    T result;
    do {
      long started = System.nanoTime();
      result = call.get();
      nanos.add(System.nanoTime() - started);
    } while (nanos.size() < line.path("repeat").asInt());
    Object written = write.apply(result);
    return line.has("repeat")
        ? Map.of("result", written, "nanos", nanos)
        : Map.of("result", written);
  }

  private static Options options(JsonNode fields) {
    Options options = Options.create();
    for (var field : fields.properties()) {
      JsonNode value = field.getValue();
      options =
          switch (field.getKey()) {
            case "reasoning" -> options.reasoning(value.asText());
            case "toolCalls" ->
                value.isArray()
                    ? options.toolCalls(value.valueStream().map(Runner::rule).toList())
                    : options.toolCalls(value.asText());
            case "emptyMessages" -> options.emptyMessages(value.asText());
            case "model" -> options.model(value.asText());
            case "maxInputTokens" -> options.maxInputTokens(value.asInt());
            case "fitWindow" -> options.fitWindow(value.asBoolean());
            case "lowWaterPercent" -> options.lowWaterPercent(value.asInt());
            case "reserveToolTokens" -> options.reserveToolTokens(value.asInt());
            case "reserveOutputTokens" -> options.reserveOutputTokens(value.asInt());
            case "pinnedMessages" ->
                options.pinnedMessages(value.valueStream().map(JsonNode::asInt).toList());
            case "pinnedTools" -> options.pinnedTools(texts(value));
            case "pinnedLatest" -> options.pinnedLatest(texts(value));
            case "providerDropsStaleThinking" ->
                options.providerDropsStaleThinking(value.asBoolean());
            case "callsOnServer" -> options.callsOnServer(value.asBoolean());
            case "skipTokenCounts" -> options.skipTokenCounts(value.asBoolean());
            case "explain" -> options.explain(value.asBoolean());
            case "routingKey" -> options.routingKey(value.asText());
            case "recallTool" -> options.recallTool(value.asText());
            case "placeCacheMarkers" -> options.placeCacheMarkers(value.asBoolean());
            case "shortenUserMessages" -> options.shortenUserMessages(value.asBoolean());
            default -> throw new IllegalArgumentException("no such option: " + field.getKey());
          };
    }
    return options;
  }

  private static Rule rule(JsonNode rule) {
    List<String> tools = rule.has("tools") ? texts(rule.get("tools")) : null;
    return new Rule(rule.path("type").asText(), tools, texts(rule.path("exceptTools")));
  }

  private static String constant(String prefix, JsonNode name) {
    return prefix + name.asText("unspecified").replace('-', '_').toUpperCase(Locale.ROOT);
  }

  private static List<String> texts(JsonNode array) {
    return new ArrayList<>(array.valueStream().map(JsonNode::asText).toList());
  }

  private static Object list(Pruned<String> pruned) {
    return Map.of("messages", pruned.messages(), "report", json(pruned.report()));
  }

  private static Object json(Message message) {
    try {
      return new RawValue(JsonFormat.printer().omittingInsignificantWhitespace().print(message));
    } catch (InvalidProtocolBufferException error) {
      throw new UncheckedIOException(error);
    }
  }
}
