package callprep;

import static java.nio.charset.StandardCharsets.UTF_8;

import callprep.v1.BodyDefault;
import callprep.v1.Destination;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.stream.Stream;

/** Makes a call's body without callprep, from what its earlier answers said. */
final class OutageBody {
  private final Incoming incoming;
  private final byte[] given;
  private final Node fields;

  OutageBody(Incoming incoming, byte[] given) {
    this.incoming = incoming;
    this.given = given;
    fields = Json.parse(given);
  }

  /** The body as it now is. One that is no object stays, and the provider says what is wrong. */
  byte[] bytes() {
    return fields.members == null ? given : Json.forWire(fields.toString()).getBytes(UTF_8);
  }

  String model() {
    return stringAt(fields, "/model");
  }

  boolean isStreamed() {
    return new Node("true").equals(at(fields, "/stream"))
        || Rules.STREAMED_PATH.matcher(incoming.path()).find();
  }

  /** Says in each result of the recall tool, if there is one, that it is unavailable. */
  void refuseRecalls(String tool) {
    if (tool.isEmpty() || !incoming.route().isModelCall()) {
      return;
    }
    Node recall = incoming.route().recall();
    String callName = stringAt(recall, "/callName");
    String callId = stringAt(recall, "/callId");
    String resultId = stringAt(recall, "/resultId");
    String output = stringAt(recall, "/output");
    List<Node> ids = new ArrayList<>();
    for (Node each : objects(messages(fields), new ArrayList<>())) {
      if (stringAt(each, callName).equals(tool) && each.get(callId) != null) {
        ids.add(each.get(callId));
      }
      if (each.get(output) != null && ids.contains(each.get(resultId))) {
        each.members.put(output, recall.get("value"));
      }
    }
  }

  /** Makes of the first messages what an earlier call made of them, if they are still the same. */
  void repeatChange(Memory.Prepared earlier) {
    List<Node> before = messages(Json.parse(earlier.given()));
    List<Node> after = messages(Json.parse(earlier.sent()));
    while (!before.isEmpty()
        && !after.isEmpty()
        && before.get(before.size() - 1).equals(after.get(after.size() - 1))) {
      before.remove(before.size() - 1);
      after.remove(after.size() - 1);
    }
    // The messages as given, since the results of recalls may have been replaced by now.
    var start = messages(Json.parse(given)).stream().limit(before.size());
    if (!content(start).equals(content(before.stream()))) {
      return;
    }
    List<Node> head = messages(fields).subList(0, before.size());
    head.clear();
    head.addAll(after);
    var marked =
        objects(List.of(fields), new ArrayList<>()).stream()
            .filter(each -> Rules.CACHE_MARKERS.stream().anyMatch(each.members::containsKey));
    if (marked.count() > Rules.MAX_CACHE_MARKERS) {
      head.forEach(OutageBody::unmark);
    }
  }

  /** Puts in the destination's model, and its defaults wherever the body has no value. */
  void apply(Destination destination) {
    if (fields.members == null) {
      return;
    }
    destination
        .getOverridesMap()
        .forEach(
            (name, json) ->
                fields.members.compute(
                    name, (key, old) -> json.isEmpty() ? null : Json.parse(json)));
    boolean instructed =
        messages(fields).stream()
            .anyMatch(each -> List.of("system", "developer").contains(stringAt(each, "/role")));
    for (BodyDefault each : destination.getDefaultsList()) {
      if (holds(each) && !(instructed && each.getPointer().equals("/instructions"))) {
        List<String> keys = Json.keys(each.getPointer());
        Node holder = fields;
        for (String key : keys.subList(0, keys.size() - 1)) {
          holder =
              holder.members.merge(
                  key, Json.parse("{}"), (old, made) -> old.members == null ? made : old);
        }
        holder.members.put(keys.get(keys.size() - 1), Json.parse(each.getValueJson()));
      }
    }
    if (!instructed && !destination.getOpeningMessagesJson().isEmpty()) {
      messages(fields).addAll(0, Json.parse(destination.getOpeningMessagesJson()).items);
    }
  }

  private boolean holds(BodyDefault value) {
    String limit = at(fields, value.getLimit()) == null ? null : at(fields, value.getLimit()).text;
    return at(fields, value.getPointer()) == null
        && value.getUnlessList().stream().allMatch(pointer -> at(fields, pointer) == null)
        && at(fields, value.getOnlyWith()) != null
        && !(limit != null
            && limit.matches("-?\\d+")
            && Double.parseDouble(limit) <= value.getExceeds());
  }

  /** A body's own list of messages, or a spare one if it has none. */
  private List<Node> messages(Node body) {
    Node list = at(body, "/" + incoming.route().history());
    return list == null || list.items == null ? new ArrayList<>() : list.items;
  }

  /** Messages without cache markers, and with text as a block, which a marker turns it into. */
  private static List<Node> content(Stream<Node> messages) {
    List<Node> all = messages.toList();
    for (Node message : all) {
      unmark(message);
      Node text = message.members == null ? null : message.get("content");
      if (text != null && text.isString()) {
        message.members.put("content", Json.parse("[{\"type\":\"text\",\"text\":" + text + "}]"));
      }
    }
    return all;
  }

  /** Takes out cache markers, and the blocks that are nothing else. */
  private static void unmark(Node node) {
    if (node.members != null) {
      node.members.keySet().removeAll(Rules.CACHE_MARKERS);
    } else if (node.items != null) {
      node.items.removeIf(
          each ->
              each.members != null
                  && !each.members.isEmpty()
                  && Rules.CACHE_MARKERS.containsAll(each.members.keySet()));
    }
    node.children().forEach(OutageBody::unmark);
  }

  /** Adds every object at any depth to a list, in the order of the text. */
  private static List<Node> objects(Collection<Node> nodes, List<Node> found) {
    for (Node node : nodes) {
      if (node.members != null) {
        found.add(node);
      }
      objects(node.children(), found);
    }
    return found;
  }

  /** The value at a pointer, or null. If a step is no object, its value, unless that is null. */
  private static Node at(Node node, String pointer) {
    for (String key : Json.keys(pointer)) {
      if (node == null || node.members == null) {
        return node == null || "null".equals(node.text) ? null : node;
      }
      node = node.get(key);
    }
    return node;
  }

  private static String stringAt(Node node, String pointer) {
    Node value = at(node, pointer);
    return value != null && value.isString() ? value.string() : "";
  }
}
