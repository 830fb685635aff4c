/**
 * An agent run where there are no streams. Each step sends the whole history, and the server's cache
 * finds what is new in it.
 */

import { create } from "@bufbuild/protobuf";
import { hasReason } from "./errors.js";
import { Format, ReportSchema } from "./gen/callprep/v1/pruning_pb.js";
import { CallprepService } from "./gen/callprep/v1/service_pb.js";
import type { PrunedMessages } from "./history.js";
import type { Start } from "./options.js";
import { patched } from "./patch.js";
import { movedPins } from "./pins.js";
import type { Transport } from "./transport/transport.js";

const { pruneJson, resolveModel } = CallprepService.method;
const LIST_KEYS: Partial<Record<Format, string>> = {
  [Format.GEMINI]: "contents",
  [Format.OPENAI_RESPONSES]: "input",
};

export class UnaryRun {
  readonly #transport: Transport;
  readonly #start: Start;
  readonly #key: string;
  /** The last step that was answered. `moved` are its pins, once they are not the options'. */
  #last?: { texts: string[]; patch: string; model: string; moved?: number[] };

  constructor(transport: Transport, start: Start) {
    this.#transport = transport;
    this.#start = start;
    this.#key = LIST_KEYS[start.format] ?? "messages";
  }

  /** `texts` are the `given` messages as JSON. */
  async prune(
    given: unknown[],
    texts: string[],
    signal?: AbortSignal,
  ): Promise<PrunedMessages<unknown>> {
    const { format, requestJson } = this.#start;
    const moved = await this.#movedPins(texts, signal);
    const options = moved
      ? { ...this.#start.options, pinnedMessages: moved, clearPinnedMessages: true }
      : this.#start.options;
    const opening = requestJson.length > 2 ? `${requestJson.slice(0, -1)},` : "{";
    const json = `${opening}"${this.#key}":[${texts.join(",")}]}`;
    const request = { json, format, options, editsOnly: true };
    const answer = await this.#transport.call(pruneJson, request, signal);
    const { patch, report = create(ReportSchema) } = answer;
    this.#last = { texts, patch, model: report.model, moved };
    return { messages: this.#patched(given, patch), report };
  }

  close(): void {}

  #patched<M>(messages: M[], patch: string): M[] {
    return patched({ [this.#key]: [...messages] }, patch)[this.#key];
  }

  async #movedPins(texts: string[], signal?: AbortSignal): Promise<number[] | undefined> {
    const last = this.#last;
    if (!last || last.texts.every((text, index) => text === texts[index])) return last?.moved;
    const pins = last.moved ?? (await this.#givenPins(last.model, signal));
    if (!pins.length) return last.moved;
    const prune = <M>(messages: M[]) => this.#patched(messages, last.patch);
    return movedPins({ texts: last.texts, prune, pins, moved: Boolean(last.moved) }, texts);
  }

  /** The pins of the options, or else those of the alias. */
  async #givenPins(knownModel: string, signal?: AbortSignal): Promise<number[]> {
    const { options, requestJson } = this.#start;
    const { pinnedMessages, clearPinnedMessages, routingKey } = options;
    if (pinnedMessages.length || clearPinnedMessages || !knownModel) return pinnedMessages;
    const id = options.model || JSON.parse(requestJson).model;
    try {
      const { prune } = await this.#transport.call(resolveModel, { id, routingKey }, signal);
      return prune?.pinnedMessages ?? [];
    } catch (error) {
      // A provider's own id for a model is no alias.
      if (hasReason(error, "NO_SUCH_MODEL", "NO_SUCH_PROVIDER")) return [];
      throw error;
    }
  }
}
