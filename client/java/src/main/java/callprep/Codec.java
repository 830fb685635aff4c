package callprep;

import callprep.v1.ModelMessage;
import callprep.v1.PruneStreamRequest;
import callprep.v1.Rewrite;
import java.util.List;
import java.util.function.BiFunction;

/**
 * How one kind of message travels.
 *
 * @param request makes a request of a list's messages from an index on
 * @param rewrite gives what stands in the place of a message
 */
record Codec<M>(
    BiFunction<List<M>, Integer, PruneStreamRequest.Builder> request,
    BiFunction<M, Rewrite, List<M>> rewrite) {
  static final Codec<ModelMessage> TYPED =
      new Codec<>(
          (messages, from) ->
              PruneStreamRequest.newBuilder()
                  .addAllMessages(messages.subList(from, messages.size())),
          (message, rewrite) -> rewrite.getMessagesList());

  static final Codec<String> JSON =
      new Codec<>(
          (messages, from) ->
              PruneStreamRequest.newBuilder().setMessagesJson(Json.array(messages, from)),
          (message, rewrite) -> Patch.apply(List.of(message), rewrite.getPatch()));
}
