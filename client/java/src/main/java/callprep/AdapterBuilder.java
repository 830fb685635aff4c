package callprep;

import static callprep.CallprepException.invalid;

import callprep.v1.AdaptCallRequest;
import callprep.v1.Report;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * How an adapter prepares calls. Get one from {@link CallprepClient#adapter}.
 *
 * <p>An adapter leaves alone all that is not a model call, and goes on when callprep does not.
 * Threads may share one. Making one waits for a connection, for as long as its patience at most.
 */
public final class AdapterBuilder {
  private final Transport transport;
  private final Map<String, Supplier<String>> keys = new HashMap<>();
  private final Map<String, String> fallback = new HashMap<>();
  private Options options = Options.create();
  private Duration patience = Duration.ofSeconds(1);
  private Duration answerTimeout;
  private boolean shadow;
  private Consumer<Report> onReport = report -> {};
  private Consumer<CallprepException> onOutage = error -> {};

  AdapterBuilder(Transport transport) {
    this.transport = transport;
  }

  /** Says what to prune, over each alias's own policy. */
  public AdapterBuilder options(Options options) {
    this.options = Objects.requireNonNull(options);
    return this;
  }

  /** Lets aliases lead to another provider, with its key, which is empty if it needs none. */
  public AdapterBuilder provider(String name, String key) {
    String checked = checkedKey(name, key);
    return providerToken(name, () -> checked);
  }

  /** Like {@link #provider}, for a key that expires. It is asked for at each request. */
  public AdapterBuilder providerToken(String name, Supplier<String> token) {
    Objects.requireNonNull(token);
    keys.put(name, () -> checkedKey(name, token.get()));
    return this;
  }

  /** Gives the model id to send to the SDK's own host, in an outage before a name is resolved. */
  public AdapterBuilder fallback(String name, String modelId) {
    if (name == null || name.isEmpty() || modelId == null || modelId.isEmpty()) {
      throw invalid("fallback", "must be a name and a model id, such as team:fast and gpt-6-luna");
    }
    fallback.put(name, modelId);
    return this;
  }

  /** Says whether to only report the cuts, and send the history whole. */
  public AdapterBuilder shadow(boolean shadow) {
    this.shadow = shadow;
    return this;
  }

  /** Says how long a call waits for callprep before it goes on without. Default: 1 second. */
  public AdapterBuilder patience(Duration patience) {
    if (patience.isNegative() || patience.isZero()) {
      throw invalid("patience", "must be positive");
    }
    this.patience = patience;
    return this;
  }

  /** Says how long a provider may be silent before its attempt fails. */
  public AdapterBuilder answerTimeout(Duration answerTimeout) {
    if (answerTimeout.toMillis() < 1) {
      throw invalid("answerTimeout", "must be a millisecond or more");
    }
    this.answerTimeout = answerTimeout;
    return this;
  }

  /** Tells the application what was done to each request. */
  public AdapterBuilder onReport(Consumer<Report> onReport) {
    this.onReport = Objects.requireNonNull(onReport);
    return this;
  }

  /** Tells the application of each call that goes on without callprep. */
  public AdapterBuilder onOutage(Consumer<CallprepException> onOutage) {
    this.onOutage = Objects.requireNonNull(onOutage);
    return this;
  }

  /** Makes an adapter for the OpenAI SDK's {@code addInterceptor}, or for any OkHttp client. */
  public OkHttpAdapter okHttp() {
    return new OkHttpAdapter(build());
  }

  /** Makes an adapter for the Anthropic SDK's {@code addInterceptor}. */
  public AnthropicAdapter anthropic() {
    return new AnthropicAdapter(build());
  }

  Adapter build() {
    transport.warmUp(patience);
    var question = AdaptCallRequest.newBuilder().setOptions(options.toProto()).setShadow(shadow);
    question.addAllProviders(keys.keySet());
    var settings =
        new Adapter.Settings(
            question.build(),
            Map.copyOf(keys),
            Map.copyOf(fallback),
            patience,
            answerTimeout,
            onReport,
            onOutage);
    return new Adapter(transport, settings);
  }

  private static String checkedKey(String provider, String key) {
    if (key == null || !key.strip().matches("[ -~]*")) {
      throw invalid("providers." + provider, "must be a key, or empty where none is needed");
    }
    return key.strip();
  }
}
