/**
 * The Java client of callprep, which prunes the history of an LLM call and resolves model names.
 * Start with {@link callprep.CallprepClient}.
 *
 * <p>JSON stays text on its way through the client, so big integers and key order survive. No call
 * changes its arguments, and every failure is a {@link callprep.CallprepException}.
 */
package callprep;
