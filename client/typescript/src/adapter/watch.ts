/**
 * Know whether callprep is away. One call waits to find that out, and the next ones do not wait at
 * all, until a probe finds callprep back.
 */

import { type CallprepError, hasReason, isClosed } from "../errors.js";
import { CallprepService } from "../gen/callprep/v1/service_pb.js";
import { PROBE, type Transport, within } from "../transport/transport.js";

const PROBE_MS = 1000;
const PROBE_PAUSE_MS = 250;
/** An edge runtime stops timers between requests, so what no probe has confirmed is forgotten. */
const TRUSTED_MS = 5000;
/** Probing stops when no call has asked for this long. */
const IDLE_MS = 60_000;

/** Any other failure is a fault in the service or a proxy, which the next request may not meet. */
const isAway = (error: unknown) =>
  hasReason(
    error,
    "UNAVAILABLE",
    "DEADLINE_EXCEEDED",
    "STREAM_CLOSED",
    "OVERLOADED",
    "CANCELLED",
  ) && !isClosed(error);

export class Watch {
  #error?: CallprepError;
  #confirmedAt = 0;
  #askedAt = 0;
  #timer?: ReturnType<typeof setTimeout>;

  constructor(readonly transport: Transport) {}

  outage(): CallprepError | undefined {
    this.#askedAt = Date.now();
    if (this.#askedAt - this.#confirmedAt > TRUSTED_MS) this.#error = undefined;
    return this.#error;
  }

  note(error: CallprepError): void {
    if (!this.#error) {
      console.warn(`callprep is not answering (${error.reason}), so model calls go on without it`);
    }
    if (!isAway(error)) return;
    this.#error = error;
    this.#confirm();
  }

  #confirm(): void {
    this.#confirmedAt = Date.now();
    clearTimeout(this.#timer);
    if (this.#confirmedAt - this.#askedAt > IDLE_MS) return;
    this.#timer = setTimeout(() => this.#probe(), PROBE_PAUSE_MS);
    this.#timer.unref?.();
  }

  async #probe(): Promise<void> {
    try {
      await within(PROBE_MS, undefined, ({ signal }) =>
        this.transport.call(CallprepService.method.resolveModel, PROBE, signal),
      );
    } catch (error) {
      if (isAway(error)) return this.#confirm();
    }
    this.#error = undefined;
  }
}
