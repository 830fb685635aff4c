package callprep;

import io.grpc.Status;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Applies the server's RFC 6902 patches to JSON text. Only the containers on the way to an edit are
 * parsed, so every other value stays character for character.
 */
final class Patch {
  private Patch() {}

  private record Place(Node parent, String name) {
    static Place of(Node root, Node pointer) throws IOException {
      Place place = null;
      for (String key : Json.keys(pointer.string())) {
        Node parent = place == null ? root : place.parent.get(place.name).open();
        place = new Place(parent, key);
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
    String op = operation.get("op").string();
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
