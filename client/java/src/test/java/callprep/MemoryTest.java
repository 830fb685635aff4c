package callprep;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;

import callprep.Memory.Prepared;
import callprep.Memory.Slice;
import callprep.v1.AdaptCallResponse;
import callprep.v1.Routing;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

class MemoryTest {
  private static final Incoming.Door DOOR = new Incoming.Door("", "", "");
  private static final byte[] MEBIBYTE = new byte[1 << 20];

  private long nanos;
  private final Memory memory = new Memory(() -> nanos);

  private static Slice slice(String text) {
    return new Slice(text.getBytes(), 0, text.length());
  }

  private static Prepared prepared(String stem) {
    var answer = AdaptCallResponse.getDefaultInstance();
    return new Prepared(DOOR, slice(stem), MEBIBYTE, new byte[0], answer, null);
  }

  @Test
  void oldestConversationGoesWhenTheBytesAreSpent() {
    long most = Rules.CONVERSATION_BYTES / MEBIBYTE.length;
    for (int run = 0; run < most; run++) {
      memory.noteConversation(null, prepared("run " + run + ":"));
    }
    assertNull(memory.find(slice("run 0: more")));
    assertNotNull(memory.find(slice("run 1: more")));
  }

  @Test
  void longRunTakesTheRoomOfOneStep() {
    Prepared other = prepared("other");
    memory.noteConversation(null, other);
    for (String history = "run"; history.length() < 1000; history += ".") {
      memory.noteConversation(memory.find(slice(history)), prepared(history));
    }
    assertSame(other, memory.find(slice("other, and more")));
  }

  @Test
  void modelThatKeptFailingIsTriedFirstAgainLater() {
    List<String> caller = List.of("key");
    for (int call = 0; call < Rules.FAILURES_IN_A_ROW; call++) {
      memory.noteHealth(caller, "model", true);
    }
    assertEquals(List.of("model"), memory.failing(caller));
    nanos += TimeUnit.SECONDS.toNanos(Rules.FAILING_SECONDS);
    assertEquals(List.of(), memory.failing(caller));
  }

  @Test
  void plainNamesDoNotPushAnAliasOut() {
    memory.noteName(DOOR, Routing.newBuilder().setName("team:fast").setAlias(true).build());
    for (int name = 0; name < Rules.NAME_BYTES / 1000; name++) {
      memory.noteName(DOOR, Routing.newBuilder().setName("model-" + name).build());
    }
    assertNull(memory.findName("model-0"));
    assertNotNull(memory.findName("team:fast"));
  }
}
