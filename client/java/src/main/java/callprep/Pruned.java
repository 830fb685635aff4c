package callprep;

import callprep.v1.Report;
import java.util.List;

/**
 * A pruned history.
 *
 * @param <M> the kind of message: a {@code ModelMessage}, or JSON text
 * @param messages a new list, which the caller may append to
 * @param report what was done, and why
 */
public record Pruned<M>(List<M> messages, Report report) {}
