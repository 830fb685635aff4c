package callprep;

import io.grpc.Status;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * Applies the server's RFC 6902 patches to JSON text. Only the containers on the way to an edit are
 * parsed, so every other value stays character for character.
 */
final class Patch {
  private Patch() {}

  /** A JSON value. It is text until a patch reaches into it, and then has items or members. */
  private static final class Node {
    private final String text;
    private List<Node> items;
    private Map<String, Node> members;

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

  private record Place(Node parent, String name) {
    static Place of(Node root, Node pointer) throws IOException {
      String[] tokens = Json.unquote(pointer.text).split("/", -1);
      Place place = null;
      for (int depth = 1; depth < tokens.length; depth++) {
        Node parent = place == null ? root : place.parent.get(place.name).open();
        place = new Place(parent, tokens[depth].replace("~1", "/").replace("~0", "~"));
      }
      return place;
    }

    Node remove() {
      return parent.remove(name);
    }
  }

  /** Applies a patch to a list of messages, and gives a new list. */
  static List<String> apply(List<String> messages, String patch) {
    Node root = new Node(null);
    root.items = messages.stream().map(Node::new).collect(Collectors.toCollection(ArrayList::new));
    try {
      for (Node operation : new Node(patch).open().items) {
        apply(root, operation.open());
      }
    } catch (IOException error) {
      throw new CallprepException(Status.Code.INTERNAL, "the server's patch cannot be read");
    }
    return root.items.stream().map(Node::toString).collect(Collectors.toCollection(ArrayList::new));
  }

  private static void apply(Node root, Node operation) throws IOException {
    String op = Json.unquote(operation.get("op").text);
    Node value =
        op.equals("move") ? Place.of(root, operation.get("from")).remove() : operation.get("value");
    Place place = Place.of(root, operation.get("path"));
    switch (op) {
      case "remove" -> place.remove();
      case "add", "move", "replace" -> place.parent.put(place.name, value, op.equals("replace"));
      default -> throw new IOException("no such operation");
    }
  }
}
