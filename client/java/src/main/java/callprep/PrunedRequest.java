package callprep;

import callprep.v1.Report;

/**
 * A pruned request body.
 *
 * @param json the body to send, in which every value outside the edits is as it came
 * @param report what was done, and why
 */
public record PrunedRequest(String json, Report report) {}
