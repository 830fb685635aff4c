/** What adapters remember. Each thing is of one conversation, one name or one destination. */

import type { Routing } from "../gen/callprep/v1/prepare_pb.js";
import { RULES } from "../gen/rules.js";
import type { Bytes, Channel } from "../transport/channel.js";
import { commonLength } from "./splice.js";

/** What an entry costs beside its content. */
const ENTRY_BYTES = 1024;

/** A map with room for so many bytes, which forgets what was set longest ago. */
class Recent<K, V> {
  readonly #entries = new Map<K, { value: V; size: number }>();

  constructor(
    private room: number,
    private readonly onDelete?: (value: V) => void,
  ) {}

  get(key: K): V | undefined {
    return this.#entries.get(key)?.value;
  }

  set(key: K, value: V, bytes: number): void {
    this.delete(key);
    this.#entries.set(key, { value, size: bytes + ENTRY_BYTES });
    this.room -= bytes + ENTRY_BYTES;
    while (this.room < 0) this.delete(this.#entries.keys().next().value as K);
  }

  delete(key: K): void {
    const entry = this.#entries.get(key);
    if (!entry) return;
    this.#entries.delete(key);
    this.room += entry.size;
    this.onDelete?.(entry.value);
  }
}

/** A conversation's call, as the application gave it and as callprep prepared it. */
export interface Prepared {
  /** Calls with other options are never of the same conversation. */
  options: string;
  /** The first half or so of its history. */
  stem: Uint8Array;
  door: string;
  given: Bytes;
  sent: Bytes;
  base: Uint8Array;
  memo: Uint8Array;
  routing: Routing;
  /** The provider that it was sent to. */
  provider: string;
  channel: Channel;
  /** About how many bytes all this takes. */
  size: number;
}

/**
 * An SDK does not say which conversation a call belongs to. So each is filed under its stem: in
 * byte order, a history comes right after its own stem.
 */
export class Conversations {
  readonly #sorted: Prepared[] = [];
  readonly #recent: Recent<Prepared, Prepared>;

  constructor(bytes = RULES.conversationBytes) {
    this.#recent = new Recent(bytes, (old) => this.#sorted.splice(this.#sorted.indexOf(old), 1));
  }

  /** The conversation whose stem `history` starts with. */
  find(options: string, history: Uint8Array): Prepared | undefined {
    const found = this.#sorted[this.#placeOf(options, history) - 1];
    const goesOn = found?.options === options && commonLength(found.stem, history);
    return found && goesOn === found.stem.length ? found : undefined;
  }

  /** File a conversation, in place of its earlier call and of any with the same stem. */
  put(latest: Prepared, earlier?: Prepared): void {
    if (earlier) this.#recent.delete(earlier);
    const twin = this.find(latest.options, latest.stem);
    if (twin?.stem.length === latest.stem.length) this.#recent.delete(twin);
    this.#sorted.splice(this.#placeOf(latest.options, latest.stem), 0, latest);
    this.#recent.set(latest, latest, latest.size);
  }

  /** The index of the first conversation that sorts after these. */
  #placeOf(options: string, history: Uint8Array): number {
    const isAfter = ({ options: its, stem }: Prepared) => {
      if (its !== options) return its > options;
      const same = commonLength(stem, history);
      return (stem[same] ?? -1) > (history[same] ?? -1);
    };
    let [low, high] = [0, this.#sorted.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (isAfter(this.#sorted[middle])) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}

/** Where each recent name leads from each door. Plain names cannot crowd out the aliases. */
export class Names {
  readonly #aliases = new Recent<string, Routing>(RULES.nameBytes / 2);
  readonly #plain = new Recent<string, Routing>(RULES.nameBytes / 2);

  note(door: string, routing: Routing, bytes: number): void {
    for (const key of [`\n${routing.name}`, `${door}\n${routing.name}`]) {
      (routing.alias ? this.#plain : this.#aliases).delete(key);
      (routing.alias ? this.#aliases : this.#plain).set(key, routing, key.length + bytes);
    }
  }

  /** Whether the name was an alias when it was last used, at any door. */
  isAlias(name: string): boolean | undefined {
    return (this.#aliases.get(`\n${name}`) ?? this.#plain.get(`\n${name}`))?.alias;
  }

  find(door: string, name: string): Routing | undefined {
    return (this.isAlias(name) ? this.#aliases : this.#plain).get(`${door}\n${name}`);
  }
}

/** The destinations whose latest calls have failed, counted for each key, as quotas are. */
export class Health {
  readonly #failures = new Map<string, { count: number; last: number }>();

  note(caller: string, id: string, failed: boolean): void {
    const key = `${caller}\n${id}`;
    const count = (this.#failures.get(key)?.count ?? 0) + 1;
    if (failed) this.#failures.set(key, { count, last: Date.now() });
    else this.#failures.delete(key);
  }

  failing(caller: string): string[] {
    const found = [];
    for (const [key, { count, last }] of this.#failures) {
      const seconds = (Date.now() - last) / 1000;
      const isFailing = count >= RULES.failuresInARow && seconds < RULES.failingSeconds;
      if (seconds > RULES.failureMemorySeconds) this.#failures.delete(key);
      else if (isFailing && key.startsWith(`${caller}\n`)) found.push(key.slice(caller.length + 1));
    }
    return found;
  }
}
