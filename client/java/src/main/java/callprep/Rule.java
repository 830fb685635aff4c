package callprep;

import java.util.List;

/**
 * Removes the calls of some tools, with their results and approvals.
 *
 * @param type {@code all}, {@code before-last-message} or {@code before-last-N-messages}
 * @param tools those that the rule applies to; null is every tool, and an empty list none
 * @param exceptTools those that it spares
 */
public record Rule(String type, List<String> tools, List<String> exceptTools) {
  /** A rule for just these tools. */
  public static Rule only(String type, String... tools) {
    return new Rule(type, List.of(tools), List.of());
  }

  /** A rule for every tool but these. */
  public static Rule except(String type, String... tools) {
    return new Rule(type, null, List.of(tools));
  }
}
