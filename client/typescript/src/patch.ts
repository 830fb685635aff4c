/**
 * Apply the server's RFC 6902 patches without changing the original.
 *
 * Only the containers on the way to an edit are copied, once each. All else is shared.
 */

import { type Container, filesIn, opened, parse } from "./json.js";

interface Operation {
  op: "add" | "remove" | "replace" | "move";
  path: string;
  from: string;
  value: unknown;
}

/**
 * An array with a gap at the last edit. The server's edits run along the history, so each moves
 * only the elements since the one before, where `splice` would move all that follow.
 */
class Gapped {
  readonly #after: unknown[];

  constructor(readonly before: unknown[]) {
    this.#after = before.splice(0).reverse();
  }

  /** Make `before` hold the first `length` elements, or all. */
  seek(length = Infinity): unknown[] {
    while (this.before.length > length) this.#after.push(this.before.pop());
    while (this.before.length < length && this.#after.length) this.before.push(this.#after.pop());
    return this.before;
  }
}

/** The keys along an RFC 6901 pointer. */
export function keysOf(pointer: string): string[] {
  const escaped = pointer.split("/").slice(1);
  return escaped.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
}

/** The keys under which a format holds a file's bytes or URL. */
const FILE_KEYS = ["bytes", "redactedContent", "data", "image", "url"];
const HOLDS_FILE = new RegExp(`"(${FILE_KEYS.join("|")})": ?"`);

/** A part that moves between messages comes as JSON. Put the caller's bytes and URLs back in it. */
function restoreFiles(value: unknown, files: Map<string, object>): void {
  if (typeof value !== "object" || value === null) return;
  for (const [key, child] of Object.entries(value)) {
    if (FILE_KEYS.includes(key) && files.has(child)) (value as Container)[key] = files.get(child);
    else restoreFiles(child, files);
  }
}

/** `value`, which was parsed from `json`, with the bytes and URLs of `history` put back in it. */
export function withFiles<T>(value: T, json: string, history: unknown): T {
  if (HOLDS_FILE.test(json)) restoreFiles(value, filesIn(history));
  return value;
}

/**
 * Apply `patch` to `root`, a new array or object whose children are left as they are. `history` is
 * all the messages that were sent. An object that is missing on the way to an edit is made.
 */
export function patched<T extends object>(root: T, patch: string, history: unknown = root): T {
  const operations = withFiles(parse(patch || "[]") as Operation[], patch, history);
  const copies = new Set<unknown>();
  const arrays = new Map<unknown[], Gapped>();

  /** The array, up to the element at `key` and no further. `-` is the end. */
  function upTo(array: unknown[], key: string, inclusive: boolean): unknown[] {
    const gapped = arrays.get(array) ?? new Gapped(array);
    arrays.set(array, gapped);
    return gapped.seek(key === "-" ? Infinity : Number(key) + Number(inclusive));
  }

  /** The container that `pointer` leads into, which may be changed, and the key in it. */
  function locate(pointer: string): [Container, string] {
    const keys = keysOf(pointer);
    let container = root as Container;
    for (const key of keys.slice(0, -1)) {
      if (Array.isArray(container)) upTo(container, key, true);
      if (!copies.has(container[key])) {
        set(container, key, opened(container[key] ?? {}));
        copies.add(container[key]);
      }
      container = container[key] as Container;
    }
    return [container, keys[keys.length - 1]];
  }

  function take(pointer: string): unknown {
    const [container, key] = locate(pointer);
    if (Array.isArray(container)) return upTo(container, key, true).pop();
    const value = container[key];
    delete container[key];
    return value;
  }

  for (const { op, path, from, value } of operations) {
    if (op === "remove") {
      take(path);
      continue;
    }
    const added = op === "move" ? take(from) : value;
    const [container, key] = locate(path);
    if (!Array.isArray(container)) set(container, key, added);
    else if (op === "replace") upTo(container, key, true)[Number(key)] = added;
    else upTo(container, key, false).push(added);
  }
  for (const gapped of arrays.values()) gapped.seek();
  return root;
}

/** Plain assignment would let the key `__proto__` reach the prototype. */
function set(container: Container, key: string, value: unknown): void {
  const attributes = { value, writable: true, enumerable: true, configurable: true };
  Object.defineProperty(container, key, attributes);
}
