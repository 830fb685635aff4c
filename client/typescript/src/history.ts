/**
 * The unpruned messages of one stream, and what the server has made of them.
 *
 * Messages are compared by their JSON, so a change in place is seen.
 */

import { create } from "@bufbuild/protobuf";
import {
  type Edit,
  type PruneStreamResponse,
  type Report,
  ReportSchema,
} from "./gen/callprep/v1/pruning_pb.js";
import { stringify } from "./json.js";
import { patched } from "./patch.js";

/** A new array, in which untouched messages are the caller's own objects, and what was done. */
export interface PrunedMessages<M> {
  messages: M[];
  report: Report;
}

/** Messages, and the JSON of each. */
export interface Encoded {
  messages: unknown[];
  texts: string[];
}

export function startsWith(texts: string[], start: string[]): boolean {
  return start.every((text, index) => text === texts[index]);
}

export class History {
  whole: Encoded = { messages: [], texts: [] };
  /** The JSON of the last pruned list. */
  pruned: string[] = [];
  restartFromPruned = false;
  /** For each entry of that list, the index of the message that it stands for. */
  #origins: number[] = [];
  /** By index: a message's patch, or null where it is gone. */
  readonly #changes = new Map<number, string | null>();
  #edits: Edit[] = [];

  constructor(readonly pins: number[]) {}

  get edited(): boolean {
    return this.#changes.size > 0;
  }

  /** Take in the answer to `whole`, and give what a unary call would. */
  record(whole: Encoded, response: PruneStreamResponse): PrunedMessages<unknown> {
    const { removed = [], restored = [], rewritten = [] } = response.changes ?? {};
    const report = response.report ?? create(ReportSchema);
    for (const index of restored) this.#changes.delete(index);
    for (const index of removed) this.#changes.set(index, null);
    for (const { index, patch } of rewritten) this.#changes.set(index, patch);
    const changed = new Set([...removed, ...restored, ...rewritten.map(({ index }) => index)]);
    this.#edits = this.#edits
      .filter((edit) => !changed.has(edit.messageIndex))
      .concat(report.edits)
      .sort((one, other) => one.messageIndex - other.messageIndex);
    report.edits = this.#edits.map((edit) => ({ ...edit }));
    this.whole = whole;
    this.restartFromPruned = response.restartFromPruned;
    return { messages: this.#build(), report };
  }

  /** Edited messages are made anew, as the caller may change those that it has. */
  #build(): unknown[] {
    this.pruned = [];
    this.#origins = [];
    return this.whole.messages.flatMap((message, index) => {
      const patch = this.#changes.get(index);
      if (patch === null) return [];
      const forms = patch === undefined ? [message] : patched([message], patch);
      for (const form of forms) {
        this.pruned.push(patch === undefined ? this.whole.texts[index] : stringify(form));
        this.#origins.push(index);
      }
      return forms;
    });
  }

  /** The pins, for a history that starts with the last pruned list. */
  pinsInPruned(): number[] {
    const pins = new Set(this.pins);
    const { length } = this.whole.messages;
    const placed = this.#origins.flatMap((index, place) => (pins.has(index) ? [place] : []));
    const ahead = this.pins.filter((pin) => pin >= length);
    return placed.concat(ahead.map((pin) => pin - length + this.#origins.length));
  }

  /**
   * The unpruned history behind a list that starts with the pruned one, unless the caller has since
   * changed a message that the list does not show.
   */
  behind(given: Encoded): Encoded | undefined {
    const { texts } = this.whole;
    const messages = [...this.whole.messages];
    for (const index of this.#changes.keys()) {
      if (stringify(messages[index]) !== texts[index]) return undefined;
    }
    this.#origins.forEach((index, place) => {
      if (!this.#changes.has(index)) messages[index] = given.messages[place];
    });
    return {
      messages: messages.concat(given.messages.slice(this.pruned.length)),
      texts: texts.concat(given.texts.slice(this.pruned.length)),
    };
  }
}
