package callprep;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import callprep.v1.Format;
import callprep.v1.ModelMessage;
import com.google.protobuf.TextFormat;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.ForwardingClientCall.SimpleForwardingClientCall;
import io.grpc.MethodDescriptor;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.function.Function;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class ConversationTest {
  @AutoClose static final Server SERVER = Server.start();

  // A question, a call and its result, as templates for the call's id and the tool's output.
  private static final List<String> JSON_TURN =
      List.of(
          "{'role': 'user', 'content': 'Read %s'}",
          "{'role': 'assistant', 'content': [{'type': 'reasoning', 'text': 'hm'},"
              + " {'type': 'tool-call', 'toolCallId': '%s', 'toolName': 'read', 'input': 1.0}]}",
          "{'role': 'tool', 'content': [{'type': 'tool-result', 'toolCallId': '%s',"
              + " 'toolName': 'read', 'output': {'type': 'text', 'value': '%s'}}]}");
  private static final List<String> TYPED_TURN =
      List.of(
          "role: ROLE_USER text: 'Read %s'",
          "role: ROLE_ASSISTANT parts { parts { reasoning { text: 'hm' } }"
              + " parts { tool_call { tool_call_id: '%s' tool_name: 'read' input_json: '1' } } }",
          "role: ROLE_TOOL parts { parts { tool_result {"
              + " tool_call_id: '%s' tool_name: 'read' output { text: '%s' } } } }");

  @AutoClose final CallprepClient client = CallprepClient.builder(SERVER.address()).build();

  private static String json(String text) {
    return text.replace('\'', '"');
  }

  private static String said(String role, String text) {
    return json("{'role':'%s','content':'%s'}").formatted(role, text);
  }

  private static ModelMessage typed(String text) {
    try {
      return TextFormat.parse(text, ModelMessage.class);
    } catch (TextFormat.ParseException error) {
      throw new AssertionError(error);
    }
  }

  /** Plays a seeded run that switches styles, leaves calls unanswered and breaks its stream. */
  private static <M> void compare(
      Conversation<M> run,
      List<String> turn,
      Function<String, M> read,
      Function<List<M>, Pruned<M>> unary) {
    var random = new Random(1);
    List<M> full = new ArrayList<>();
    List<M> pruned = new ArrayList<>();
    for (int step = 0; step < 40; step++) {
      int words = 60 * random.nextInt(4);
      for (String template : turn.subList(0, words == 0 ? 2 : 3)) {
        M message = read.apply(template.formatted("c" + step, "word ".repeat(words)));
        full.add(message);
        pruned.add(message);
      }
      if (random.nextInt(8) == 0) {
        run.close();
      }
      List<M> given = random.nextBoolean() ? full : pruned;
      Pruned<M> answer = run.prune(given);
      assertEquals(unary.apply(given), answer, "step " + step);
      pruned = answer.messages();
    }
    assertTrue(pruned.size() < full.size());
  }

  @Test
  void everyStepEqualsTheUnaryCall() {
    var rules =
        Options.create().reasoning("before-last-message").toolCalls("before-last-4-messages");
    var budget =
        Options.create().model("openai:gpt-4o").maxInputTokens(900).pinnedMessages(List.of(0));
    for (Options options : List.of(rules, budget)) {
      compare(
          client.conversation(options),
          TYPED_TURN,
          ConversationTest::typed,
          all -> client.pruneMessages(all, options));
      compare(
          client.conversation(Format.FORMAT_AI_SDK, options),
          JSON_TURN,
          ConversationTest::json,
          all -> client.pruneMessages(all, Format.FORMAT_AI_SDK, options));
    }
  }

  @Test
  void changedMessageIsNoticed() {
    var run = client.conversation(Format.FORMAT_AI_SDK, Options.create());
    var history = new ArrayList<>(List.of(said("user", "Hi"), said("assistant", "Hello")));
    assertEquals(history, run.prune(history).messages());
    history.set(1, said("assistant", ""));
    assertEquals(history.subList(0, 1), run.prune(history).messages());
  }

  @Test
  void pinsFollowTheirMessagesIntoThePrunedList() {
    var options = Options.create().model("team:coder").toolCalls("all").maxInputTokens(600);
    var run = client.conversation(Format.FORMAT_AI_SDK, options.pinnedMessages(List.of(3)));
    List<String> history = new ArrayList<>();
    JSON_TURN.forEach(template -> history.add(json(template.formatted("c", "ok"))));
    String pinned = said("assistant", "Remember this");
    history.addAll(List.of(pinned, said("user", "Go on")));
    List<String> kept = history;
    for (int step = 0; step < 12; step++) {
      kept = run.prune(kept).messages();
      kept.addAll(List.of(said("assistant", "word ".repeat(100)), said("user", "More")));
    }
    assertTrue(kept.size() <= 24 && kept.contains(pinned), kept::toString);
  }

  /** Holds back all requests to the replica that got the first one, once told to freeze. */
  private static final class Freezer implements ClientInterceptor {
    private volatile String first;
    private volatile boolean frozen;

    @Override
    public <Q, A> ClientCall<Q, A> interceptCall(
        MethodDescriptor<Q, A> method, CallOptions options, Channel next) {
      first = Objects.requireNonNullElse(first, next.authority());
      return new SimpleForwardingClientCall<>(next.newCall(method, options)) {
        @Override
        public void sendMessage(Q request) {
          if (!(frozen && next.authority().equals(first))) {
            super.sendMessage(request);
          }
        }

        @Override
        public void halfClose() {} // So no probe brings a replica back.
      };
    }
  }

  @Test
  void runLeavesTheReplicaThatFreezesUnderItsStream() {
    client.conversation(Options.create()).prune(List.of()); // A JVM's first call is slow.
    var freezer = new Freezer();
    String twin = SERVER.address().replace("127.0.0.1", "localhost");
    var builder = CallprepClient.builder(SERVER.address(), twin).intercept(freezer);
    try (var both = builder.timeout(Duration.ofSeconds(2)).build()) {
      var run = both.conversation(Options.create());
      run.prune(List.of());
      freezer.frozen = true;
      var late = assertThrows(CallprepException.class, () -> run.prune(List.of()));
      assertEquals("DEADLINE_EXCEEDED", late.reason());
      assertEquals(List.of(), run.prune(List.of()).messages());
    }
  }
}
