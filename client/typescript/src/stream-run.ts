/**
 * An agent run over `PruneStream`.
 *
 * Each step sends only what follows the messages that it shares with the last list.
 */

import { fromBinary } from "@bufbuild/protobuf";
import { hasReason } from "./errors.js";
import { CallprepService } from "./gen/callprep/v1/service_pb.js";
import { History, type PrunedMessages } from "./history.js";
import type { Start } from "./options.js";
import type { Attempt, Stream } from "./transport/channel.js";
import { serialize, type Transport } from "./transport/transport.js";

const METHOD = CallprepService.method.pruneStream;
/** Made on first use, as some runtimes without streams have no `FinalizationRegistry`. */
let dropped: FinalizationRegistry<Stream> | undefined;

export class StreamRun {
  readonly #transport: Transport;
  readonly #start: Start;
  /** The last history that was answered. An open stream holds it. */
  #last = new History();
  #stream?: Stream;

  constructor(transport: Transport, start: Start) {
    this.#transport = transport;
    this.#start = start;
  }

  /** `texts` are the `given` messages as JSON. */
  async prune(
    given: unknown[],
    texts: string[],
    signal?: AbortSignal,
  ): Promise<PrunedMessages<unknown>> {
    const step = (attempt: Attempt) => this.#attempt(attempt, texts);
    await this.#transport.retrying(step, signal, this.#stream?.channel);
    return this.#last.result(given);
  }

  close(): void {
    this.#stream?.close();
    this.#stream = undefined;
    dropped?.unregister(this);
  }

  async #attempt(attempt: Attempt, texts: string[]): Promise<void> {
    try {
      const isOpen = this.#stream?.channel === attempt.channel && !this.#stream.ended;
      const held = isOpen ? this.#last : await this.#resume(attempt, texts);
      this.#last = await this.#exchange(attempt, held, texts);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Start anew. A run with pins replays its last history, so the server can move them. */
  async #resume(attempt: Attempt, texts: string[]): Promise<History> {
    this.close();
    const empty = new History(this.#last.pins);
    if (!empty.pins) return empty;
    try {
      return await this.#exchange(attempt, empty, this.#last.texts);
    } catch (error) {
      // After a reload the last history may no longer fit, though the new one does.
      if (!hasReason(error, "BUDGET_TOO_SMALL")) throw error;
      this.close();
      return new History(this.#last.pinsFor(texts));
    }
  }

  async #exchange({ channel, signal }: Attempt, held: History, texts: string[]): Promise<History> {
    const keep = held.shared(texts);
    const payload = serialize(METHOD.input, {
      start: this.#stream ? undefined : { ...this.#start, pins: held.pins },
      keepMessages: keep < held.texts.length ? keep : undefined,
      messagesJson: `[${texts.slice(keep).join(",")}]`,
    });
    if (!this.#stream) {
      this.#stream = channel.openStream?.(METHOD) as Stream;
      dropped ??= new FinalizationRegistry((stream) => stream.close());
      dropped.register(this, this.#stream, this);
    }
    const answer = await this.#stream.exchange(payload, signal);
    return held.after(keep, texts, fromBinary(METHOD.output, answer));
  }
}
