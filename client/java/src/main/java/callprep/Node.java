package callprep;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;

/** A JSON value. It is text until an edit reaches into it, and then has items or members. */
final class Node {
  final String text;
  List<Node> items;
  Map<String, Node> members;

  Node(String text) {
    this.text = text;
  }

  Node open() throws IOException {
    if (items != null || members != null) {
      return this;
    }
    if (text.stripLeading().startsWith("[")) {
      items = new ArrayList<>();
      Json.split(text, (name, child) -> items.add(new Node(child)));
    } else {
      members = new LinkedHashMap<>();
      Json.split(text, (name, child) -> members.put(name, new Node(child)));
    }
    return this;
  }

  Node get(String name) {
    return items == null ? members.get(name) : items.get(Integer.parseInt(name));
  }

  Collection<Node> children() {
    return members != null ? members.values() : items != null ? items : List.of();
  }

  boolean isString() {
    return text != null && text.startsWith("\"");
  }

  String string() {
    return Json.unquote(text);
  }

  Node remove(String name) {
    return items == null ? members.remove(name) : items.remove(Integer.parseInt(name));
  }

  void put(String name, Node value, boolean replace) {
    if (items == null) {
      members.put(name, value);
    } else if (replace) {
      items.set(Integer.parseInt(name), value);
    } else {
      items.add(name.equals("-") ? items.size() : Integer.parseInt(name), value);
    }
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Node node
        && Objects.equals(text, node.text)
        && Objects.equals(items, node.items)
        && Objects.equals(members, node.members);
  }

  @Override
  public int hashCode() {
    return Objects.hash(text, items, members);
  }

  @Override
  public String toString() {
    if (items != null) {
      return items.stream().map(Node::toString).collect(Collectors.joining(",", "[", "]"));
    }
    if (members == null) {
      return text;
    }
    return members.entrySet().stream()
        .map(member -> Json.quote(member.getKey()) + ":" + member.getValue())
        .collect(Collectors.joining(",", "{", "}"));
  }
}
