/**
 * The messages that a stream holds, and what the server has made of them. A history never changes.
 *
 * Messages are kept and compared as JSON, so a change in place is seen.
 */

import { create } from "@bufbuild/protobuf";
import {
  type Edit,
  type Pins,
  type PruneStreamResponse,
  type Report,
  ReportSchema,
} from "./gen/callprep/v1/pruning_pb.js";
import { patched } from "./patch.js";
import { movedPins } from "./pins.js";

/** A new array, in which untouched messages are the caller's own objects, and what was done. */
export interface PrunedMessages<M> {
  messages: M[];
  report: Report;
}

export class History {
  constructor(
    readonly pins?: Pins,
    readonly texts: string[] = [],
    /** By index: a message's patch, or null where it is gone. */
    private readonly changes = new Map<number, string | null>(),
    private readonly edits: Edit[] = [],
    /** The last answer's report, without its edits. */
    private readonly totals = create(ReportSchema),
  ) {}

  /** How many messages at the start of `texts` are those held. */
  shared(texts: string[]): number {
    const first = this.texts.findIndex((text, index) => text !== texts[index]);
    return first < 0 ? this.texts.length : first;
  }

  /** What the stream holds once it has kept `keep` messages and gone on to `texts`. */
  after(keep: number, texts: string[], answer: PruneStreamResponse): History {
    const { report = create(ReportSchema), pins } = answer;
    const { removed = [], restored = [], rewritten = [] } = answer.changes ?? {};
    const changes = new Map([...this.changes].filter(([index]) => index < keep));
    for (const index of restored) changes.delete(index);
    for (const index of removed) changes.set(index, null);
    for (const { index, patch } of rewritten) changes.set(index, patch);
    const changed = new Set([...removed, ...restored, ...rewritten.map(({ index }) => index)]);
    const edits = this.edits
      .filter(({ messageIndex }) => messageIndex < keep && !changed.has(messageIndex))
      .concat(report.edits)
      .sort((one, other) => one.messageIndex - other.messageIndex);
    return new History(pins, texts, changes, edits, { ...report, edits: [] });
  }

  /** What a unary call gives. Edited messages are made anew, as the caller may change them. */
  result(given: unknown[]): PrunedMessages<unknown> {
    const messages = given.flatMap((message, index) => {
      const patch = this.changes.get(index);
      if (patch === null) return [];
      return patch === undefined ? [message] : patched([message], patch, given);
    });
    const edits = this.edits.map((edit) => ({ ...edit }));
    return { messages, report: { ...this.totals, edits } };
  }

  /** The pins for a new stream of `texts`, where this history no longer fits to be replayed. */
  pinsFor(texts: string[]): Pins | undefined {
    if (!this.pins) return undefined;
    const prune = <M>(messages: M[]) => this.result(messages).messages as M[];
    const { messages: pins, moved } = this.pins;
    const messages = movedPins({ texts: this.texts, prune, pins, moved }, texts);
    return messages ? { ...this.pins, messages, moved: true } : this.pins;
  }
}
