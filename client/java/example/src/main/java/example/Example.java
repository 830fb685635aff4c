package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import callprep.CallprepClient;
import callprep.Options;
import callprep.PrunedRequest;
import callprep.Rule;
import callprep.v1.CallSettings;
import callprep.v1.Format;
import callprep.v1.Instruction;
import callprep.v1.ResolveModelResponse;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.openai.client.OpenAIClient;
import com.openai.client.okhttp.OpenAIOkHttpClient;
import com.openai.core.ObjectMappers;
import com.openai.models.Reasoning;
import com.openai.models.ReasoningEffort;
import com.openai.models.responses.EasyInputMessage;
import com.openai.models.responses.EasyInputMessage.Role;
import com.openai.models.responses.ResponseCreateParams;
import com.openai.models.responses.ResponseFunctionToolCall;
import com.openai.models.responses.ResponseInputItem;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Resolves an alias, applies its settings to a request of the OpenAI SDK, prunes that request and
 * sends it to a mock of OpenAI on this machine.
 *
 * <pre>
 * callprep serve --config examples/models.yaml
 * mvn -q compile exec:java [-Dexec.args=ADDRESS]
 * </pre>
 */
public final class Example {
  private static final String ALIAS = "my-openai:agent";
  private static final ObjectMapper JSON = ObjectMappers.jsonMapper();

  private Example() {}

  /** Takes the address of callprep, where that is not the default one. */
  public static void main(String[] args) throws IOException {
    String address = args.length > 0 ? args[0] : CallprepClient.DEFAULT_ADDRESS;
    try (CallprepClient client = CallprepClient.builder(address).build()) {
      send(prepare(client));
    }
  }

  private static ResponseCreateParams prepare(CallprepClient client) throws IOException {
    ResolveModelResponse model = client.resolveModel(ALIAS);
    if (!model.getApi().equals("openai-responses")) {
      throw new IllegalStateException(ALIAS + " needs an SDK for " + model.getApi());
    }
    ResponseCreateParams params = apply(model).inputOfResponse(history()).build();

    // Naming the alias brings in its own prune policy.
    Options options =
        Options.create()
            .model(ALIAS)
            .toolCalls(List.of(Rule.only("before-last-message", "search_help")));
    String body = JSON.writeValueAsString(params._body());
    PrunedRequest pruned = client.pruneRequest(body, Format.FORMAT_OPENAI_RESPONSES, options);
    System.out.printf(
        "%d tokens became %d of a budget of %d%n",
        pruned.report().getTokensBefore(),
        pruned.report().getTokensAfter(),
        pruned.report().getBudget());
    return params.toBuilder()
        .body(JSON.readValue(pruned.json(), ResponseCreateParams.Body.class))
        .build();
  }

  /** Starts a request with the model's id, instructions, headers and commonest settings. */
  private static ResponseCreateParams.Builder apply(ResolveModelResponse model) throws IOException {
    ResponseCreateParams.Builder params = ResponseCreateParams.builder().model(model.getModelId());
    CallSettings settings = model.getSettings();
    settings.getHeadersMap().forEach(params::putAdditionalHeader);
    if (settings.hasMaxOutputTokens()) {
      params.maxOutputTokens(settings.getMaxOutputTokens());
    }
    if (settings.hasTemperature()) {
      params.temperature(settings.getTemperature());
    }
    JsonNode effort =
        JSON.readTree(model.getSettingsJson()).at("/providerOptions/openai/reasoningEffort");
    if (effort.isTextual()) {
      params.reasoning(Reasoning.builder().effort(ReasoningEffort.of(effort.asText())).build());
    }
    if (model.getInstructionsCount() > 0) {
      var texts = model.getInstructionsList().stream().map(Instruction::getContent);
      params.instructions(texts.collect(Collectors.joining("\n\n")));
    }
    return params;
  }

  private static List<ResponseInputItem> history() {
    return List.of(
        message(Role.USER, "Where is my order?"),
        call("call_1", "search_help", "{\"query\":\"late orders\"}"),
        output("call_1", "Most orders arrive within five working days."),
        call("call_2", "find_order", "{\"id\":9007199254740993}"),
        output("call_2", "Shipped on Monday."),
        message(Role.ASSISTANT, "It shipped on Monday."),
        message(Role.USER, "When will it arrive?"));
  }

  private static ResponseInputItem message(Role role, String text) {
    return ResponseInputItem.ofEasyInputMessage(
        EasyInputMessage.builder().role(role).content(text).build());
  }

  private static ResponseInputItem call(String id, String tool, String arguments) {
    return ResponseInputItem.ofFunctionCall(
        ResponseFunctionToolCall.builder().callId(id).name(tool).arguments(arguments).build());
  }

  private static ResponseInputItem output(String id, String text) {
    return ResponseInputItem.ofFunctionCallOutput(
        ResponseInputItem.FunctionCallOutput.builder().callId(id).output(text).build());
  }

  private static void send(ResponseCreateParams params) throws IOException {
    HttpServer mock = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    mock.createContext("/responses", Example::answer);
    mock.start();
    // For the real provider, use model.getBaseUrl() and System.getenv(model.getApiKeyEnv()).
    String url = "http://127.0.0.1:" + mock.getAddress().getPort();
    OpenAIClient sdk = OpenAIOkHttpClient.builder().baseUrl(url).apiKey("mock").build();
    try {
      var reply = sdk.responses().create(params).output().get(0).asMessage();
      System.out.println("Reply: " + reply.content().get(0).asOutputText().text());
    } finally {
      sdk.close();
      mock.stop(0);
    }
  }

  /** Stands in for OpenAI. */
  private static void answer(HttpExchange exchange) throws IOException {
    System.out.println(
        "The mock received: " + new String(exchange.getRequestBody().readAllBytes(), UTF_8));
    String reply =
        """
        {"output": [{"type": "message", "content": [{"type": "output_text", "text": "By Friday."}]}]}
        """;
    exchange.getResponseHeaders().set("Content-Type", "application/json");
    exchange.sendResponseHeaders(200, 0);
    exchange.getResponseBody().write(reply.getBytes(UTF_8));
    exchange.close();
  }
}
