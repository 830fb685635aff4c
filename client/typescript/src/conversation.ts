/** One agent run. Each call prunes the list as given, and one that fails leaves the run as it was. */

import type { PrunedMessages } from "./history.js";
import { listed, stringify } from "./json.js";
import type { Policy } from "./options.js";
import { StreamRun } from "./stream-run.js";
import type { CallOptions, Transport } from "./transport/transport.js";
import { UnaryRun } from "./unary-run.js";

type Run = StreamRun | UnaryRun;

const ignore = () => {};

/** Sends only the messages that are new since its last call. Make it with `Client.conversation`. */
export class Conversation implements Disposable {
  readonly #run: Promise<Run>;
  #queue: Promise<void>;

  constructor(transport: Transport, policy: Policy, requestJson: string | Promise<string>) {
    const Kind = transport.hasStreams ? StreamRun : UnaryRun;
    this.#run = Promise.resolve(requestJson).then(
      (json) => new Kind(transport, { ...policy, requestJson: json }),
    );
    this.#queue = this.#run.then(ignore, ignore);
  }

  /** Prune the list as given. Calls take turns. */
  async prune<M>(messages: readonly M[], { signal }: CallOptions = {}): Promise<PrunedMessages<M>> {
    const given = listed(messages);
    const texts = given.map(stringify);
    return this.#inTurn((run) => run.prune(given, texts, signal) as Promise<PrunedMessages<M>>);
  }

  /** End the stream, once the calls already made have ended. A later call starts another. */
  close(): void {
    void this.#inTurn(async (run) => run.close());
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #inTurn<T>(job: (run: Run) => Promise<T>): Promise<T> {
    const outcome = this.#queue.then(() => this.#run).then(job);
    this.#queue = outcome.then(ignore, ignore);
    return outcome;
  }
}
