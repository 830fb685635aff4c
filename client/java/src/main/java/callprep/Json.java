package callprep;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.core.io.JsonStringEncoder;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.function.BiConsumer;

/** Splits and joins JSON text. No value is converted, so none can change. */
final class Json {
  // The server has the limits.
  private static final JsonFactory FACTORY =
      JsonFactory.builder()
          .disable(JsonFactory.Feature.CANONICALIZE_FIELD_NAMES)
          .streamReadConstraints(
              StreamReadConstraints.builder()
                  .maxStringLength(Integer.MAX_VALUE)
                  .maxNumberLength(Integer.MAX_VALUE)
                  .maxNameLength(Integer.MAX_VALUE)
                  .build())
          .build();

  private Json() {}

  /** Gives each child of a container as its text, with its name, which is null in an array. */
  static void split(String container, BiConsumer<String, String> child) throws IOException {
    try (JsonParser parser = FACTORY.createParser(container.toCharArray())) {
      parser.nextToken();
      while (!parser.nextValue().isStructEnd()) {
        String name = parser.currentName();
        int start = (int) parser.currentTokenLocation().getCharOffset();
        parser.skipChildren().finishToken();
        child.accept(
            name, container.substring(start, (int) parser.currentLocation().getCharOffset()));
      }
    }
  }

  /** Reads a value with all its containers open. What is not JSON reads as JSON's null. */
  static Node parse(byte[] json) {
    try (JsonParser parser = FACTORY.createParser(json)) {
      Node value = parser.nextToken() == null ? null : parse(parser);
      return value != null && parser.nextToken() == null ? value : new Node("null");
    } catch (IOException malformed) {
      return new Node("null");
    }
  }

  static Node parse(String json) {
    return parse(forWire(json).getBytes(UTF_8));
  }

  private static Node parse(JsonParser parser) throws IOException {
    Node container = new Node(null);
    switch (parser.currentToken()) {
      case START_ARRAY -> {
        container.items = new ArrayList<>();
        while (parser.nextToken() != JsonToken.END_ARRAY) {
          container.items.add(parse(parser));
        }
      }
      case START_OBJECT -> {
        container.members = new LinkedHashMap<>();
        while (parser.nextValue() != JsonToken.END_OBJECT) {
          container.members.put(parser.currentName(), parse(parser));
        }
      }
      default -> {
        return new Node(
            parser.hasToken(JsonToken.VALUE_STRING) ? quote(parser.getText()) : parser.getText());
      }
    }
    return container;
  }

  /** The steps of an RFC 6901 pointer. */
  static List<String> keys(String pointer) {
    return Arrays.stream(pointer.split("/", -1))
        .skip(1)
        .map(token -> token.replace("~1", "/").replace("~0", "~"))
        .toList();
  }

  static String quote(String value) {
    return '"' + new String(JsonStringEncoder.getInstance().quoteAsString(value)) + '"';
  }

  static String unquote(String text) {
    try (JsonParser parser = FACTORY.createParser(text)) {
      return parser.nextTextValue();
    } catch (IOException malformed) {
      throw new UncheckedIOException(malformed);
    }
  }

  /** The messages from an index on, as an array for the wire. */
  static String array(List<String> messages, int from) {
    for (int index = from; index < messages.size(); index++) {
      // Two values in one message would shift the index of every later one.
      if (!isOneValue(messages.get(index))) {
        throw CallprepException.refused(
            "MALFORMED", "messages[" + index + "]", "must be one JSON value");
      }
    }
    return forWire("[" + String.join(",", messages.subList(from, messages.size())) + "]");
  }

  private static boolean isOneValue(String text) {
    try (JsonParser parser = FACTORY.createParser(text)) {
      return parser.nextToken() != null && parser.skipChildren().nextToken() == null;
    } catch (IOException malformed) {
      return false;
    }
  }

  /** Escapes each lone surrogate, which protobuf would turn into a question mark. */
  static String forWire(String json) {
    StringBuilder escaped = new StringBuilder();
    int copied = 0;
    int at = 0;
    while (at < json.length()) {
      int point = json.codePointAt(at);
      if (point >= Character.MIN_SURROGATE && point <= Character.MAX_SURROGATE) {
        escaped.append(json, copied, at).append("\\u").append(Integer.toHexString(point));
        copied = at + 1;
      }
      at += Character.charCount(point);
    }
    return copied == 0 ? json : escaped.append(json, copied, json.length()).toString();
  }
}
