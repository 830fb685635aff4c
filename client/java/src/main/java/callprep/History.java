package callprep;

import callprep.v1.Changes;
import callprep.v1.Edit;
import callprep.v1.Report;
import callprep.v1.Rewrite;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** Unpruned messages, and what the server has made of them. It never changes. */
final class History<M> {
  final List<M> sent;
  final List<M> pruned = new ArrayList<>();
  final Report report;

  private final Codec<M> codec;
  // The index of the message that each entry of `pruned` stands for.
  private final List<Integer> origins = new ArrayList<>();
  // By index: what stands in the place of a message that is gone or rewritten.
  private final Map<Integer, List<M>> changed = new HashMap<>();
  private final SortedMap<Integer, List<Edit>> edits = new TreeMap<>();

  History(Codec<M> codec) {
    this.codec = codec;
    sent = List.of();
    report = Report.getDefaultInstance();
  }

  /** The history that follows from an answer, with the report that a unary call would give. */
  History(History<M> last, List<M> sent, Changes changes, Report latest) {
    this.sent = sent;
    codec = last.codec;
    changed.putAll(last.changed);
    edits.putAll(last.edits);
    for (int index : changes.getRestoredList()) {
      changed.remove(index);
      edits.remove(index);
    }
    for (int index : changes.getRemovedList()) {
      change(index, List.of());
    }
    for (Rewrite rewrite : changes.getRewrittenList()) {
      change(rewrite.getIndex(), codec.rewrite().apply(sent.get(rewrite.getIndex()), rewrite));
    }
    edits.putAll(
        latest.getEditsList().stream().collect(Collectors.groupingBy(Edit::getMessageIndex)));

    Report.Builder whole = latest.toBuilder().clearEdits();
    edits.values().forEach(whole::addAllEdits);
    report = whole.build();
    for (int index = 0; index < sent.size(); index++) {
      for (M form : changed.getOrDefault(index, List.of(sent.get(index)))) {
        pruned.add(form);
        origins.add(index);
      }
    }
  }

  private void change(int index, List<M> forms) {
    changed.put(index, forms);
    edits.remove(index);
  }

  boolean isEdited() {
    return !changed.isEmpty();
  }

  Pruned<M> result() {
    return new Pruned<>(new ArrayList<>(pruned), report);
  }

  /** The pins for a history that starts with the pruned list. */
  List<Integer> pinsInPruned(List<Integer> pins) {
    Set<Integer> pinned = Set.copyOf(pins);
    List<Integer> moved = new ArrayList<>();
    for (int place = 0; place < origins.size(); place++) {
      if (pinned.contains(origins.get(place))) {
        moved.add(place);
      }
    }
    for (int pin : pins) {
      if (pin >= sent.size()) {
        moved.add(pin - sent.size() + pruned.size());
      }
    }
    return moved;
  }
}
