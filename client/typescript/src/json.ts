/**
 * Write histories as JSON, in the forms that users hold them.
 *
 * The JSON is only the server's view: its answer is a patch, applied to the caller's own objects.
 * So bytes may travel as base64, and a schema object as its JSON Schema.
 */

import { platform } from "#platform";
import { invalid, pastLimit } from "./errors.js";

/** The server's own limit is lower. This one ends the walk of a value that holds itself. */
const MAX_DEPTH = 1000;
/** Arguments of the SDKs that are no part of a body. They may hold keys, so they stay here. */
const TRANSPORT = new Set(["headers", "httpOptions", "abortSignal"]);

export type Container = Record<string, unknown>;

interface Convertible {
  toJSON?: () => unknown;
  "~standard"?: { jsonSchema?: { input(options: { target: string }): unknown } };
}

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

export function isRecord(value: unknown): value is Container {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A new object or array with the same JSON as `value`, and the same children. */
export function opened(value: unknown): Container {
  const { toJSON } = value as Convertible;
  const plain = typeof toJSON === "function" ? toJSON.call(value) : value;
  return (Array.isArray(plain) ? [...plain] : { ...(plain as object) }) as Container;
}

function bytesOf(value: object): Uint8Array | undefined {
  if (ArrayBuffer.isView(value)) {
    return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  }
  // Not `instanceof`, which fails for a buffer from another realm.
  const isBuffer = Object.prototype.toString.call(value).endsWith("ArrayBuffer]");
  return isBuffer ? new Uint8Array(value as ArrayBuffer) : undefined;
}

/** The bytes and URLs inside `value`, by the strings that they travel as. */
export function filesIn(value: unknown, found = new Map<string, object>()): Map<string, object> {
  if (typeof value !== "object" || value === null) return found;
  if (value instanceof URL || bytesOf(value)) return found.set(view(value, 0) as string, value);
  for (const child of Object.values(value)) filesIn(child, found);
  return found;
}

/**
 * `value` in terms that `JSON.stringify` writes rightly, copied only where they differ.
 * A replacer would do the same, but takes `stringify` off its fast path.
 */
function view(value: unknown, depth: number): unknown {
  if (typeof value === "bigint") return rawJSON(String(value));
  if (typeof value !== "object" || value === null) return value;
  if (depth > MAX_DEPTH) throw pastLimit("levels of nesting, as in a cycle", depth, MAX_DEPTH);
  if (value.constructor !== Object && !Array.isArray(value)) {
    const bytes = bytesOf(value);
    if (bytes) return platform.base64(bytes);
    const schema = (value as Convertible)["~standard"]?.jsonSchema;
    if (schema) return schema.input({ target: "draft-07" });
  }
  const { toJSON } = value as Convertible;
  if (typeof toJSON === "function") return view(toJSON.call(value), depth + 1);
  let copy: Container | undefined;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const child = (value as Container)[key];
    const seen = view(child, depth + 1);
    if (seen !== child) {
      copy ??= opened(value);
      copy[key] = seen;
    }
  }
  return copy ?? value;
}

export function stringify(value: unknown): string {
  return JSON.stringify(view(value, 0)) ?? "null";
}

/** JSON text that protobuf can carry: it has no lone surrogates, but JSON has an escape for them. */
export function wellFormed(json: string): string {
  if (json.isWellFormed()) return json;
  return json.replace(/\p{Surrogate}/gu, (half) => JSON.stringify(half).slice(1, -1));
}

/** As `JSON.parse`, but an integer that no double holds becomes a bigint. */
export function parse(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source = "" }: { source?: string } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value,
  );
}

/** A new array of the caller's messages, which later changes to theirs do not reach. */
export function listed<M>(messages: readonly M[]): M[] {
  if (Array.isArray(messages)) return [...messages];
  throw invalid("messages", "must be an array; a body or JSON text goes to pruneRequest");
}

/** A body less what the provider would not get in it. */
export function withoutTransport(body: Container): Container {
  const kept = Object.entries(body)
    .filter(([key]) => !TRANSPORT.has(key))
    .map(([key, value]) => [
      key,
      key === "config" && isRecord(value) ? withoutTransport(value) : value,
    ]);
  return Object.fromEntries(kept);
}
