/**
 * One agent run over `PruneStream`.
 *
 * The run keeps all that its stream has received, and sends that again when the stream breaks, so
 * a break never changes an answer. A call that fails leaves the run as it was.
 */

import { fromBinary } from "@bufbuild/protobuf";
import { CallprepError } from "./errors.js";
import {
  PruneStreamRequestSchema,
  PruneStreamResponseSchema,
} from "./gen/callprep/v1/pruning_pb.js";
import { type Encoded, History, type PrunedMessages, startsWith } from "./history.js";
import { listed, stringify } from "./json.js";
import type { Policy } from "./options.js";
import { type CallOptions, type Stream, serialize, type Transport } from "./transport.js";

const dropped = new FinalizationRegistry<Stream>((stream) => stream.close());

/** Sends only the messages that are new since its last call. Make it with `Client.conversation`. */
export class Conversation implements Disposable {
  readonly #transport: Transport;
  readonly #start: Policy & { requestJson: string };
  #history: History;
  #followsPruned = false;
  #stream?: Stream;
  #queue: Promise<void> = Promise.resolve();

  constructor(transport: Transport, start: Policy & { requestJson: string }) {
    this.#transport = transport;
    this.#start = start;
    this.#history = new History(start.options.pinnedMessages);
  }

  /** Prune the full history, or the last pruned one with new messages appended. Calls take turns. */
  async prune<M>(messages: readonly M[], { signal }: CallOptions = {}): Promise<PrunedMessages<M>> {
    const list = listed(messages);
    const given = { messages: list, texts: list.map(stringify) };
    return (await this.#inTurn(() => this.#prune(given, signal))) as PrunedMessages<M>;
  }

  /** End the stream, once the calls already made have ended. A later call starts another. */
  close(): void {
    void this.#inTurn(async () => this.#use(undefined));
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #inTurn<T>(job: () => Promise<T>): Promise<T> {
    const outcome = this.#queue.then(job);
    const ignore = () => {};
    this.#queue = outcome.then(ignore, ignore);
    return outcome;
  }

  #use(stream: Stream | undefined): void {
    this.#stream?.close();
    dropped.unregister(this);
    this.#stream = stream;
    if (stream) dropped.register(this, stream, this);
  }

  async #prune(given: Encoded, signal?: AbortSignal): Promise<PrunedMessages<unknown>> {
    const last = this.#history;
    const extendsPruned = startsWith(given.texts, last.pruned);
    // With edits at the very end, a list may extend both. The longer match is the one meant.
    const prunedIsLonger = extendsPruned && last.pruned.length > last.whole.texts.length;
    if (!prunedIsLonger && startsWith(given.texts, last.whole.texts)) {
      this.#followsPruned &&= !last.edited;
      return this.#send(given, last.pins, signal);
    }

    this.#followsPruned ||= extendsPruned;
    const whole = extendsPruned && !last.restartFromPruned && last.behind(given);
    try {
      if (whole) return await this.#send(whole, last.pins, signal);
    } catch (error) {
      // A long run outgrows a stream's limits, though the list in hand does not.
      if (!(error instanceof CallprepError && error.reason === "LIMIT_EXCEEDED")) throw error;
    }
    this.#use(undefined);
    return this.#send(given, this.#followsPruned ? last.pinsInPruned() : last.pins, signal);
  }

  /** An open stream has received the start of `whole`. Any other gets all of it. */
  #send(whole: Encoded, pins: number[], signal?: AbortSignal): Promise<PrunedMessages<unknown>> {
    return this.#transport.retrying(async (channel, deadline) => {
      const open = this.#stream?.ended === false ? this.#stream : undefined;
      const history = open ? this.#history : new History(pins);
      const options = { ...this.#start.options, pinnedMessages: pins };
      const payload = serialize(PruneStreamRequestSchema, {
        start: open ? undefined : { ...this.#start, options },
        messagesJson: `[${whole.texts.slice(history.whole.texts.length).join(",")}]`,
      });
      const stream = open ?? this.#transport.openStream(channel);
      if (!open) this.#use(stream);
      const answer = await stream.exchange(payload, deadline, signal);
      this.#history = history;
      return history.record(whole, fromBinary(PruneStreamResponseSchema, answer));
    }, signal);
  }
}
