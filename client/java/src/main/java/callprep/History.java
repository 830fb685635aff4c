package callprep;

import callprep.v1.Edit;
import callprep.v1.Pins;
import callprep.v1.PruneStreamResponse;
import callprep.v1.Report;
import callprep.v1.Rewrite;
import java.util.ArrayList;
import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** Unpruned messages, and what the server has made of them. It never changes. */
final class History<M> {
  final List<M> sent;
  final Pins pins; // Null if the run has none.

  private final Codec<M> codec;
  private final Report report;
  // By index: what stands in the place of a message that is gone or rewritten.
  private final SortedMap<Integer, List<M>> changes = new TreeMap<>();
  private final SortedMap<Integer, List<Edit>> edits = new TreeMap<>();

  /** An empty history, with which a stream starts. */
  History(Codec<M> codec, Pins pins) {
    this.codec = codec;
    this.pins = pins;
    sent = List.of();
    report = Report.getDefaultInstance();
  }

  /** What a stream holds once it has kept some of the last messages, and gone on to those sent. */
  History(History<M> last, int keep, List<M> sent, PruneStreamResponse answer) {
    this.sent = sent;
    codec = last.codec;
    pins = answer.hasPins() ? answer.getPins() : null;
    changes.putAll(last.changes.headMap(keep));
    edits.putAll(last.edits.headMap(keep));
    for (int index : answer.getChanges().getRestoredList()) {
      changes.remove(index);
      edits.remove(index);
    }
    for (int index : answer.getChanges().getRemovedList()) {
      change(index, List.of());
    }
    for (Rewrite rewrite : answer.getChanges().getRewrittenList()) {
      change(rewrite.getIndex(), codec.rewrite().apply(sent.get(rewrite.getIndex()), rewrite));
    }
    Report latest = answer.getReport();
    edits.putAll(
        latest.getEditsList().stream().collect(Collectors.groupingBy(Edit::getMessageIndex)));

    Report.Builder whole = latest.toBuilder().clearEdits();
    edits.values().forEach(whole::addAllEdits);
    report = whole.build();
  }

  private void change(int index, List<M> forms) {
    changes.put(index, forms);
    edits.remove(index);
  }

  /** How many messages at the start of a list are those held. */
  int shared(List<M> messages) {
    int most = Math.min(sent.size(), messages.size());
    int count = 0;
    while (count < most && sent.get(count).equals(messages.get(count))) {
      count++;
    }
    return count;
  }

  /** What a unary call gives. */
  Pruned<M> result() {
    List<M> pruned = new ArrayList<>();
    int next = 0;
    for (var change : changes.entrySet()) {
      pruned.addAll(sent.subList(next, change.getKey()));
      pruned.addAll(change.getValue());
      next = change.getKey() + 1;
    }
    pruned.addAll(sent.subList(next, sent.size()));
    return new Pruned<>(pruned, report);
  }

  /**
   * The pins for a new stream of these messages, where this history no longer fits to be replayed.
   * They move with their messages if the caller has gone on from the pruned list: that is, if more
   * of the untouched messages stand at their pruned places than at their old ones.
   */
  Pins pinsFor(List<M> messages) {
    int[] places = new int[sent.size() + 1];
    int votesForPruned = 0;
    for (int index = 0; index < sent.size(); index++) {
      M message = sent.get(index);
      int place = places[index];
      if (!changes.containsKey(index)) {
        votesForPruned += place < messages.size() && messages.get(place).equals(message) ? 1 : 0;
        votesForPruned -= index < messages.size() && messages.get(index).equals(message) ? 1 : 0;
      }
      places[index + 1] = place + changes.getOrDefault(index, List.of(message)).size();
    }
    if (votesForPruned <= 0) {
      return pins;
    }
    Pins.Builder moved = Pins.newBuilder().setMoved(true);
    for (int pin : pins.getMessagesList()) {
      if (!List.of().equals(changes.get(pin))) {
        int known = (int) Math.min(Integer.toUnsignedLong(pin), sent.size());
        moved.addMessages(places[known] + pin - known);
      }
    }
    return moved.build();
  }
}
