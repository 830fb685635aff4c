/**
 * Keep pins on their messages where no stream can: over HTTP, and when a broken stream cannot be
 * given its last history again.
 */

import { RULES } from "./gen/rules.js";
import { stringify } from "./json.js";

const ORIGIN = Symbol("the message's index in the unpruned history");

type Message = { [ORIGIN]?: number };

/** The last step of a run. */
export interface Step {
  texts: string[];
  /** Makes that step's edits again. */
  prune(messages: Message[]): Message[];
  pins: number[];
  /** Whether the pins have left the places that the options gave them. */
  moved: boolean;
}

/** What a message says, less its cache markers and whether its text is a string or a block. */
function words(value: unknown): unknown[] {
  if (typeof value !== "object" || value === null) return [value];
  return Object.entries(value).flatMap(([key, child]) =>
    RULES.cacheMarkers.includes(key) || (key === "type" && child === "text") ? [] : words(child),
  );
}

export const gist = (message: unknown) => stringify(words(message));

/** The pins for the list `texts`, or nothing if they stay where the options have them. */
export function movedPins(last: Step, texts: string[]): number[] | undefined {
  const held: Message[] = last.texts.map((text, at) => ({ ...JSON.parse(text), [ORIGIN]: at }));
  const pruned = last.prune(held);
  const next = texts.map((text) => gist(JSON.parse(text)));

  // Has the caller gone on from the pruned list? Each untouched message votes by where it stands.
  let votesForPruned = 0;
  for (const [place, message] of pruned.entries()) {
    const origin = message[ORIGIN] ?? -1;
    if (message !== held[origin]) continue;
    const said = gist(message);
    votesForPruned += Number(next[place] === said) - Number(next[origin] === said);
  }
  if (votesForPruned > 0) {
    const place = (pin: number) =>
      pin < held.length
        ? pruned.findIndex((message) => message[ORIGIN] === pin)
        : pin + pruned.length - held.length;
    return last.pins.map(place).filter((index) => index >= 0);
  }
  // A caller that went on from a pruned list may come back to the full one.
  const find = (pin: number) => Math.max(pin, next.indexOf(gist(held[pin]), pin));
  return last.moved ? last.pins.map(find) : undefined;
}
