package callprep;

import static callprep.ConnectionTest.assertRefused;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class JsonTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          {'n': 1.0 , 'a': [1e999, 0], 'b': [ ]} | 'op':'remove','path':'/0/a/1' | [{'n':1.0,'a':[1e999],'b':[ ]}]
          {'a/~':1,'':true} | 'op':'replace','path':'/0/a~1~0','value':null | [{'a/~':null,'':true}]
          [-0,'\\ud83d',3] | 'op':'move','from':'/0/2','path':'/0/0' | [[3,-0,'\\ud83d']]
          {'a':1,'b':2,'a':3} | 'op':'remove','path':'/0/a' | [{'b':2}]
          [ ] | 'op':'add','path':'/-','value':[] | [[ ], []]
          """)
  void patchChangesOnlyWhatItNames(String message, String operation, String expected) {
    var patched =
        Patch.apply(
            List.of(message.replace('\'', '"')), "[{" + operation.replace('\'', '"') + "}]");
    assertEquals(expected.replace('\'', '"'), patched.toString());
  }

  @Test
  void longStringsAndNumbersPassThroughPatches() {
    String values = "\"" + "a".repeat(21_000_000) + "\"," + "9".repeat(2000);
    var patched =
        Patch.apply(List.of("[0," + values + "]"), "[{\"op\":\"remove\",\"path\":\"/0/0\"}]");
    assertEquals(List.of("[" + values + "]"), patched);
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "{},{}", "{} {}", "{\"a\":"})
  void messageThatIsNotOneValueIsRefused(String text) {
    assertRefused("messages[1]", () -> Json.array(List.of("{}", text), 0));
  }

  @Test
  void onlyLoneSurrogatesAreEscaped() {
    assertEquals("\\ude42🙂\\ud83d", Json.forWire("🙂🙂🙂".substring(1, 5)));
  }
}
