package callprep;

import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;

import callprep.Memory.Slice;
import callprep.Memory.Step;
import callprep.v1.AdaptCallResponse;
import callprep.v1.Routing;
import org.junit.jupiter.api.Test;

class MemoryTest {
  private static final Route.Door DOOR = new Route.Door("", "", "");
  private static final byte[] MEBIBYTE = new byte[1 << 20];

  private final Memory memory = new Memory();

  private static Slice slice(String text) {
    return new Slice(text.getBytes(), 0, text.length());
  }

  private static Step step(String stem) {
    var answer = AdaptCallResponse.getDefaultInstance();
    return new Step(DOOR, slice(stem), MEBIBYTE, new byte[0], answer, null);
  }

  @Test
  void oldestConversationGoesWhenTheBytesAreSpent() {
    long most = Rules.CONVERSATION_BYTES / MEBIBYTE.length;
    for (int run = 0; run < most; run++) {
      memory.replace(null, step("run " + run + ":"));
    }
    assertNull(memory.find(slice("run 0: more")));
    assertNotNull(memory.find(slice("run 1: more")));
  }

  @Test
  void longRunTakesTheRoomOfOneStep() {
    Step other = step("other");
    memory.replace(null, other);
    for (String history = "run"; history.length() < 1000; history += ".") {
      memory.replace(memory.find(slice(history)), step(history));
    }
    assertSame(other, memory.find(slice("other, and more")));
  }

  @Test
  void plainNamesDoNotPushAnAliasOut() {
    memory.noteRouting(DOOR, Routing.newBuilder().setName("team:fast").setAlias(true).build());
    for (int name = 0; name < Rules.NAME_BYTES / 1000; name++) {
      memory.noteRouting(DOOR, Routing.newBuilder().setName("model-" + name).build());
    }
    assertNull(memory.recall("model-0"));
    assertNotNull(memory.recall("team:fast"));
  }
}
