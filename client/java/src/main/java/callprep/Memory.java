package callprep;

import callprep.Incoming.Door;
import callprep.v1.AdaptCallResponse;
import callprep.v1.Destination;
import callprep.v1.Routing;
import io.grpc.Channel;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * What an adapter remembers. Each thing is of one conversation, one name or one destination.
 *
 * <p>An SDK does not say which conversation a call belongs to. So each is filed under its stem: the
 * first half or so of its history. In byte order, a history comes right after its own stem.
 */
final class Memory {
  private static final int ENTRY_BYTES = 1024; // What an entry costs beside its content.

  /** Part of a body, in byte order. */
  record Slice(byte[] bytes, int from, int to) implements Comparable<Slice> {
    Slice first(int length) {
      return new Slice(bytes, from, Math.min(to, from + length));
    }

    int length() {
      return to - from;
    }

    @Override
    public int compareTo(Slice other) {
      return Arrays.compareUnsigned(bytes, from, to, other.bytes, other.from, other.to);
    }
  }

  /** A conversation's call as it was given and as it was sent. The answer has no body. */
  record Prepared(
      Door door, Slice stem, byte[] given, byte[] sent, AdaptCallResponse answer, Channel channel) {
    long size() {
      return ENTRY_BYTES + given.length + sent.length + 2L * answer.getSerializedSize();
    }

    Destination destination() {
      return answer.getRouting().getDestinations(answer.getDestination());
    }
  }

  /** Where a name leads from each door. */
  record Name(boolean alias, Map<Door, Routing> routings) {
    long size() {
      return routings.values().stream()
          .mapToLong(each -> ENTRY_BYTES + each.getSerializedSize())
          .sum();
    }
  }

  /** Failures are counted for each of the application's keys, since quotas are. */
  private record CallerAt(List<String> caller, String destination) {}

  private record Failures(long count, long lastNanos) {}

  private final LongSupplier nanoTime;
  private final TreeMap<Slice, Prepared> conversations = new TreeMap<>();
  // These three have the oldest first.
  private final Set<Slice> stems = new LinkedHashSet<>();
  private final Map<String, Name> plainNames = new LinkedHashMap<>();
  private final Map<String, Name> aliases = new LinkedHashMap<>();
  private final Map<CallerAt, Failures> failures = new HashMap<>();
  private long conversationBytes;
  private long nameBytes;

  Memory(LongSupplier nanoTime) {
    this.nanoTime = nanoTime;
  }

  /** The last call of the conversation that a history goes on from, or null. */
  synchronized Prepared find(Slice history) {
    var found = conversations.floorEntry(history);
    return found != null && history.first(found.getKey().length()).compareTo(found.getKey()) == 0
        ? found.getValue()
        : null;
  }

  /** Files a call in the place of its conversation's earlier one, which may be null. */
  synchronized void noteConversation(Prepared earlier, Prepared prepared) {
    if (earlier != null && conversations.get(earlier.stem()) == earlier) {
      forget(earlier.stem());
    }
    forget(prepared.stem());
    conversations.put(prepared.stem(), prepared);
    stems.add(prepared.stem());
    conversationBytes += prepared.size();
    while (conversationBytes > Rules.CONVERSATION_BYTES) {
      forget(stems.iterator().next());
    }
  }

  private void forget(Slice stem) {
    Prepared prepared = conversations.remove(stem);
    if (prepared != null) {
      stems.remove(prepared.stem());
      conversationBytes -= prepared.size();
    }
  }

  /** What is known of a name, or null. */
  synchronized Name findName(String name) {
    return aliases.getOrDefault(name, plainNames.get(name));
  }

  /** Notes where a name leads. Aliases are the last to be forgotten. */
  synchronized void noteName(Door door, Routing routing) {
    Map<Door, Routing> routings = new HashMap<>();
    Name known = findName(routing.getName());
    if (known != null) {
      (known.alias() ? aliases : plainNames).remove(routing.getName());
      nameBytes -= known.size();
      routings.putAll(known.alias() == routing.getAlias() ? known.routings() : Map.of());
    }
    routings.put(door, routing);
    Name name = new Name(routing.getAlias(), routings);
    (name.alias() ? aliases : plainNames).put(routing.getName(), name);
    nameBytes += name.size();
    while (nameBytes > Rules.NAME_BYTES) {
      var oldest = (plainNames.isEmpty() ? aliases : plainNames).values().iterator();
      nameBytes -= oldest.next().size();
      oldest.remove();
    }
  }

  synchronized void noteHealth(List<String> caller, String destination, boolean failed) {
    var at = new CallerAt(caller, destination);
    Failures before = failures.remove(at);
    if (failed) {
      long count = before == null ? 1 : before.count() + 1;
      failures.put(at, new Failures(count, nanoTime.getAsLong()));
    }
  }

  /** The destinations that keep failing for this caller. */
  synchronized List<String> failing(List<String> caller) {
    failures.values().removeIf(each -> secondsSince(each) > Rules.FAILURE_MEMORY_SECONDS);
    return failures.entrySet().stream()
        .filter(each -> each.getKey().caller().equals(caller))
        .filter(each -> each.getValue().count() >= Rules.FAILURES_IN_A_ROW)
        .filter(each -> secondsSince(each.getValue()) < Rules.FAILING_SECONDS)
        .map(each -> each.getKey().destination())
        .toList();
  }

  private long secondsSince(Failures latest) {
    return TimeUnit.NANOSECONDS.toSeconds(nanoTime.getAsLong() - latest.lastNanos());
  }
}
