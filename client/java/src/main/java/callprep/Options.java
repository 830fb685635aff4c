package callprep;

import static callprep.CallprepException.invalid;

import callprep.v1.EmptyMessages;
import callprep.v1.PruneOptions;
import callprep.v1.Reasoning;
import callprep.v1.ToolCallRule;
import callprep.v1.ToolCallRules;
import callprep.v1.ToolNames;
import java.util.List;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * What to prune. {@link PruneOptions} describes each option, with its default.
 *
 * <p>Options are immutable: each method gives new ones. A string that is not exactly one of those
 * listed is refused, never read as another.
 */
public final class Options {
  private static final Pattern WINDOW = Pattern.compile("before-last-([0-9]{1,9})-messages");

  private final PruneOptions wire;

  private Options(PruneOptions wire) {
    this.wire = wire;
  }

  /** Options with nothing set, so that the alias's policy holds. */
  public static Options create() {
    return new Options(PruneOptions.getDefaultInstance());
  }

  /** The wire form, for use with {@link CallprepClient#call}. */
  public PruneOptions toProto() {
    return wire;
  }

  /** Which reasoning to remove: {@code all}, {@code before-last-message} or {@code none}. */
  public Options reasoning(String which) {
    Reasoning value =
        switch (which) {
          case "all" -> Reasoning.REASONING_ALL;
          case "before-last-message" -> Reasoning.REASONING_BEFORE_LAST_MESSAGE;
          case "none" -> Reasoning.REASONING_NONE;
          default -> throw mistyped("reasoning", which, "all, before-last-message or none");
        };
    return with(next -> next.setReasoning(value));
  }

  /**
   * Which tool calls to remove: {@code all}, {@code before-last-message}, {@code
   * before-last-N-messages} or {@code none}.
   */
  public Options toolCalls(String which) {
    ToolCallRules.Builder rules = ToolCallRules.newBuilder();
    if (!which.equals("none")) {
      rules.addRules(window("toolCalls", which));
    }
    return with(next -> next.setToolCalls(rules));
  }

  /** Which tool calls to remove, where tools differ. The rules are applied in order. */
  public Options toolCalls(List<Rule> which) {
    ToolCallRules.Builder rules = ToolCallRules.newBuilder();
    for (Rule rule : which) {
      var added = window("toolCalls[" + rules.getRulesCount() + "].type", rule.type());
      if (rule.tools() != null) {
        added.setTools(ToolNames.newBuilder().addAllNames(rule.tools()));
      }
      rules.addRules(added.addAllExceptTools(rule.exceptTools()));
    }
    return with(next -> next.setToolCalls(rules));
  }

  /** What becomes of empty messages: {@code remove} or {@code keep}. */
  public Options emptyMessages(String what) {
    EmptyMessages value =
        switch (what) {
          case "remove" -> EmptyMessages.EMPTY_MESSAGES_REMOVE;
          case "keep" -> EmptyMessages.EMPTY_MESSAGES_KEEP;
          default -> throw mistyped("emptyMessages", what, "remove or keep");
        };
    return with(next -> next.setEmptyMessages(value));
  }

  /** The model that will get the history. Its provider's demands then outrank the rules. */
  public Options model(String id) {
    return with(next -> next.setModel(id));
  }

  /** The upper bound on the whole request. */
  public Options maxInputTokens(int tokens) {
    return with(next -> next.setMaxInputTokens(count("maxInputTokens", tokens)));
  }

  /** Whether to take the bound from the model's input limit. */
  public Options fitWindow(boolean fit) {
    return with(next -> next.setFitWindow(fit));
  }

  /** How far a history that passes its budget is cut, as a percentage of the budget. */
  public Options lowWaterPercent(int percent) {
    return with(next -> next.setLowWaterPercent(count("lowWaterPercent", percent)));
  }

  /** Tokens to add for what the service cannot see, such as tool definitions. */
  public Options reserveToolTokens(int tokens) {
    return with(next -> next.setReserveToolTokens(count("reserveToolTokens", tokens)));
  }

  /** Tokens of the window to leave for the answer. */
  public Options reserveOutputTokens(int tokens) {
    return with(next -> next.setReserveOutputTokens(count("reserveOutputTokens", tokens)));
  }

  /** The indexes of messages that are never cut to fit. An empty list clears the alias's. */
  public Options pinnedMessages(List<Integer> indexes) {
    for (int place = 0; place < indexes.size(); place++) {
      count("pinnedMessages[" + place + "]", indexes.get(place));
    }
    // On the wire, an empty list is an unset one.
    return indexes.isEmpty()
        ? with(next -> next.clearPinnedMessages().setClearPinnedMessages(true))
        : with(
            next ->
                next.clearClearPinnedMessages()
                    .clearPinnedMessages()
                    .addAllPinnedMessages(indexes));
  }

  /** The tools whose calls and results are never cut to fit. */
  public Options pinnedTools(List<String> names) {
    return with(next -> next.setPinnedTools(ToolNames.newBuilder().addAllNames(names)));
  }

  /** The tools whose latest call and its result are never cut to fit. */
  public Options pinnedLatest(List<String> names) {
    return with(next -> next.setPinnedLatest(ToolNames.newBuilder().addAllNames(names)));
  }

  /** Whether the provider itself drops thinking whose prefix has changed. */
  public Options providerDropsStaleThinking(boolean drops) {
    return with(next -> next.setProviderDropsStaleThinking(drops));
  }

  /** Whether earlier calls are stored at the provider, so that a leading result is no orphan. */
  public Options callsOnServer(boolean stored) {
    return with(next -> next.setCallsOnServer(stored));
  }

  /** Whether to leave token counts out of the report, which is faster. */
  public Options skipTokenCounts(boolean skip) {
    return with(next -> next.setSkipTokenCounts(skip));
  }

  /** Whether to fill the report's usage. */
  public Options explain(boolean explain) {
    return with(next -> next.setExplain(explain));
  }

  /** Chooses among the targets of an alias's split. */
  public Options routingKey(String key) {
    return with(next -> next.setRoutingKey(key));
  }

  /** The tool through which the model gets back what was cut. An empty name turns it off. */
  public Options recallTool(String name) {
    return with(next -> next.setRecallTool(name));
  }

  /** Whether to keep a cache marker where cuts leave the history alone, even if it has none. */
  public Options placeCacheMarkers(boolean place) {
    return with(next -> next.setPlaceCacheMarkers(place));
  }

  /** Whether to shorten a user message that cannot fit, in place of a refusal. */
  public Options shortenUserMessages(boolean shorten) {
    return with(next -> next.setShortenUserMessages(shorten));
  }

  private Options with(Consumer<PruneOptions.Builder> change) {
    PruneOptions.Builder next = wire.toBuilder();
    change.accept(next);
    return new Options(next.build());
  }

  /** The wire's counts are unsigned, so a negative one would arrive as a huge one. */
  private static int count(String field, int value) {
    if (value < 0) {
      throw invalid(field, value + " is negative");
    }
    return value;
  }

  private static ToolCallRule.Builder window(String field, String type) {
    Matcher match = WINDOW.matcher(type);
    int kept;
    if (match.matches()) {
      kept = Integer.parseInt(match.group(1));
    } else if (type.equals("before-last-message")) {
      kept = 1;
    } else if (type.equals("all")) {
      kept = 0;
    } else {
      throw mistyped(field, type, "all, before-last-message or before-last-N-messages");
    }
    return ToolCallRule.newBuilder().setKeepLastMessages(kept);
  }

  private static CallprepException mistyped(String field, String value, String choices) {
    return invalid(field, Json.quote(String.format("%.80s", value)) + " is not " + choices);
  }
}
