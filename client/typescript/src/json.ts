/**
 * Write histories as JSON, in the forms that users hold them.
 *
 * The JSON is only the server's view: its answer is a patch, applied to the caller's own objects.
 * So bytes may travel as base64, and a schema object as its JSON Schema.
 */

import { isAnyArrayBuffer } from "node:util/types";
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

/**
 * `value` in terms that `JSON.stringify` writes rightly, copied only where they differ.
 * A replacer would do the same, but takes `stringify` off its fast path.
 */
function view(value: unknown, depth: number): unknown {
  if (typeof value === "bigint") return rawJSON(String(value));
  if (typeof value !== "object" || value === null) return value;
  if (depth > MAX_DEPTH) throw pastLimit("levels of nesting, as in a cycle", depth, MAX_DEPTH);
  if (value.constructor !== Object && !Array.isArray(value)) {
    if (isAnyArrayBuffer(value)) return Buffer.from(value).toString("base64");
    if (ArrayBuffer.isView(value)) {
      return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64");
    }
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

/** As `JSON.parse`, but an integer that no double holds becomes a bigint. */
export function parse(text: string): unknown {
  return JSON.parse(text, (_, value, { source = "" }: { source?: string } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value,
  );
}

/** A new array of the caller's messages, which later changes to theirs do not reach. */
export function listed<M>(messages: readonly M[]): M[] {
  if (Array.isArray(messages)) return [...messages];
  throw invalid("messages", "must be an array; a body or JSON text goes to pruneRequest");
}

/** A body less what the provider would not get in it, such as an SDK's model object. */
export function withoutTransport(body: unknown): Container {
  if (!isRecord(body)) throw invalid("request", "must be an object");
  const kept = Object.entries(body)
    .filter(([key, value]) => !TRANSPORT.has(key) && !(key === "model" && isRecord(value)))
    .map(([key, value]) => [
      key,
      key === "config" && isRecord(value) ? withoutTransport(value) : value,
    ]);
  return Object.fromEntries(kept);
}
