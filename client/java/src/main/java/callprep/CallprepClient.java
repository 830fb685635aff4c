package callprep;

import callprep.v1.CallprepServiceGrpc;
import callprep.v1.Format;
import callprep.v1.ListModelsRequest;
import callprep.v1.ListModelsResponse;
import callprep.v1.ListedModel;
import callprep.v1.ModelKind;
import callprep.v1.ModelMessage;
import callprep.v1.PrepareCallRequest;
import callprep.v1.PruneJsonRequest;
import callprep.v1.PruneJsonResponse;
import callprep.v1.PruneMessagesRequest;
import callprep.v1.PruneStreamResponse;
import callprep.v1.ResolveModelRequest;
import callprep.v1.ResolveModelResponse;
import callprep.v1.StreamStart;
import com.google.protobuf.Message;
import io.grpc.MethodDescriptor;
import java.util.ArrayList;
import java.util.List;

/** A connection to callprep. Threads may share one. Its calls block, and end on an interrupt. */
public final class CallprepClient implements AutoCloseable {
  /** Where {@code callprep serve} listens unless it is told otherwise. */
  public static final String DEFAULT_ADDRESS = "127.0.0.1:50051";

  private static final int PAGE_SIZE = 1000;

  private final Transport transport;

  CallprepClient(Transport transport) {
    this.transport = transport;
  }

  /** Starts a client for {@code HOST:PORT} or {@code unix:PATH}. Several addresses take turns. */
  public static ClientBuilder builder(String... addresses) {
    return new ClientBuilder(List.of(addresses));
  }

  /** Starts an adapter, which prepares each model call of an SDK on its way to the provider. */
  public AdapterBuilder adapter() {
    return new AdapterBuilder(transport);
  }

  /** Resolves the alias in a provider's body, applies its settings and prunes the history. */
  public PreparedCall prepareCall(String json, Format format, Options options) {
    var request =
        PrepareCallRequest.newBuilder()
            .setJson(Json.forWire(json))
            .setFormat(format)
            .setOptions(options.toProto());
    var response = call(CallprepServiceGrpc.getPrepareCallMethod(), request.build());
    return new PreparedCall(response.getJson(), response.getTargetsList(), response.getReport());
  }

  /** Prunes a typed history. */
  public Pruned<ModelMessage> pruneMessages(List<ModelMessage> messages, Options options) {
    var request =
        PruneMessagesRequest.newBuilder()
            .addAllMessages(messages)
            .setOptions(options.toProto())
            .setEditsOnly(true)
            .build();
    var response = call(CallprepServiceGrpc.getPruneMessagesMethod(), request);
    var answer =
        PruneStreamResponse.newBuilder()
            .setChanges(response.getChanges())
            .setReport(response.getReport());
    var nothing = new History<>(Codec.TYPED, null);
    return new History<>(nothing, 0, request.getMessagesList(), answer.build()).result();
  }

  /** Prunes a list of messages, each of which is JSON text. */
  public Pruned<String> pruneMessages(List<String> messages, Format format, Options options) {
    List<String> given = List.copyOf(messages);
    PruneJsonResponse response = pruneJson(Json.array(given, 0), format, options, true);
    return new Pruned<>(Patch.apply(given, response.getPatch()), response.getReport());
  }

  /** Prunes a provider's whole request body, or its bare list of messages. */
  public PrunedRequest pruneRequest(String json, Format format, Options options) {
    PruneJsonResponse response = pruneJson(Json.forWire(json), format, options, false);
    return new PrunedRequest(response.getJson(), response.getReport());
  }

  private PruneJsonResponse pruneJson(
      String json, Format format, Options options, boolean editsOnly) {
    var request =
        PruneJsonRequest.newBuilder()
            .setJson(json)
            .setFormat(format)
            .setOptions(options.toProto())
            .setEditsOnly(editsOnly);
    return call(CallprepServiceGrpc.getPruneJsonMethod(), request.build());
  }

  /** Starts an agent run of typed messages. */
  public Conversation<ModelMessage> conversation(Options options) {
    var start = StreamStart.newBuilder().setOptions(options.toProto());
    return new Conversation<>(transport, Codec.TYPED, start.build());
  }

  /** Starts an agent run of JSON messages. */
  public Conversation<String> conversation(Format format, Options options) {
    return conversation("", format, options);
  }

  /** Starts an agent run of JSON messages, given the provider's body without its messages. */
  public Conversation<String> conversation(String requestJson, Format format, Options options) {
    var start =
        StreamStart.newBuilder()
            .setRequestJson(Json.forWire(requestJson))
            .setFormat(format)
            .setOptions(options.toProto());
    return new Conversation<>(transport, Codec.JSON, start.build());
  }

  /** Follows a language model's id or alias to its provider, model, settings and limits. */
  public ResolveModelResponse resolveModel(String id) {
    return resolveModel(id, ModelKind.MODEL_KIND_LANGUAGE);
  }

  /** Resolves an id of any kind. */
  public ResolveModelResponse resolveModel(String id, ModelKind kind) {
    return resolveModel(id, kind, "");
  }

  /**
   * Resolves an id with settings that outrank the alias's own. They are a JSON object in the AI
   * SDK's spelling, in which {@code null} cancels a default.
   */
  public ResolveModelResponse resolveModel(String id, ModelKind kind, String settingsJson) {
    return resolveModel(id, kind, settingsJson, "");
  }

  /** Resolves an id for a routing key, which chooses among the targets of a split. */
  public ResolveModelResponse resolveModel(
      String id, ModelKind kind, String settingsJson, String routingKey) {
    var request =
        ResolveModelRequest.newBuilder()
            .setId(id)
            .setKind(kind)
            .setRoutingKey(routingKey)
            .setSettingsJson(Json.forWire(settingsJson));
    return call(CallprepServiceGrpc.getResolveModelMethod(), request.build());
  }

  /** Gives the aliases and known models that pass the request's filters, from every page. */
  public List<ListedModel> listModels(ListModelsRequest filter) {
    List<ListedModel> models = new ArrayList<>();
    ListModelsRequest.Builder request = filter.toBuilder().setPageSize(PAGE_SIZE);
    do {
      ListModelsResponse page = call(CallprepServiceGrpc.getListModelsMethod(), request.build());
      models.addAll(page.getModelsList());
      request.setPageToken(page.getNextPageToken());
    } while (!request.getPageToken().isEmpty());
    return models;
  }

  /**
   * Makes any unary call, such as {@link CallprepServiceGrpc#getPruneJsonMethod}, with the client's
   * deadline, retries and errors.
   */
  public <Q extends Message, A> A call(MethodDescriptor<Q, A> method, Q request) {
    if (method.getType() != MethodDescriptor.MethodType.UNARY) {
      throw CallprepException.invalid("method", "is a stream; use a conversation");
    }
    return transport.call(method, request);
  }

  /** Closes the connection and the streams of its conversations. */
  @Override
  public void close() {
    transport.close();
  }
}
