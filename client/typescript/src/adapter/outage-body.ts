/** Edit a body's fields in place, as callprep would have if it were not down. */

import type { BodyDefault, Destination } from "../gen/callprep/v1/prepare_pb.js";
import { RULES } from "../gen/rules.js";
import { type Container, isRecord, parse, stringify } from "../json.js";
import { keysOf, patched } from "../patch.js";
import { gist } from "../pins.js";
import type { Prepared } from "./memory.js";

export type Api = keyof typeof RULES.apis;

const isMarkerKey = (key: string) => RULES.cacheMarkers.includes(key);

/** A body's fields, or nothing if it is no JSON object. The provider then says what is wrong. */
export function parsed(body: Uint8Array): Container | undefined {
  try {
    const value = parse(new TextDecoder("utf-8", { fatal: true }).decode(body));
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function messagesOf(fields: Container | undefined, api?: Api): unknown[] {
  const messages = api && fields?.[RULES.apis[api].history];
  return Array.isArray(messages) ? messages : [];
}

/** What the first `messages` became in the earlier call, and how many they are. */
function lastChange(messages: unknown[], api: Api, { given, sent }: Prepared): [unknown[], number] {
  const [before, after] = [given, sent].map((body) => messagesOf(parsed(body), api));
  while (before.length && after.length && stringify(before.at(-1)) === stringify(after.at(-1))) {
    before.pop();
    after.pop();
  }
  return gist(messages.slice(0, before.length)) === gist(before) ? [after, before.length] : [[], 0];
}

/** Edit the history as in the earlier call, less its cache markers if those are now too many. */
export function repeatChanges(
  fields: Container,
  api: Api,
  earlier?: Prepared,
  recallTool?: string,
): void {
  const messages = messagesOf(fields, api);
  const [head, count] = earlier && messages.length ? lastChange(messages, api, earlier) : [[], 0];
  if (recallTool) refuseRecalls(messages, api, recallTool);
  if (!head.length && !count) return;
  const [key, rest] = [RULES.apis[api].history, messages.slice(count)];
  fields[key] = [...head, ...rest];
  const markers = objectsIn(fields).filter((each) => Object.keys(each).some(isMarkerKey));
  if (markers.length > RULES.maxCacheMarkers) fields[key] = [...head.map(unmarked), ...rest];
}

/** Say in each result of the recall tool that it is unavailable. */
function refuseRecalls(messages: unknown[], api: Api, tool: string): void {
  const { callName, callId, resultId, output, value } = RULES.apis[api].recall;
  const ids = new Set();
  for (const each of objectsIn(messages)) {
    if (valueAt(each, callName) === tool && callId in each) ids.add(each[callId]);
    if (output in each && ids.has(each[resultId])) each[output] = value;
  }
}

/** Put in the destination's model, and its defaults wherever the body has no value. */
export function applyAlias(fields: Container, api: Api | undefined, to: Destination): void {
  for (const [name, value] of Object.entries(to.overrides)) {
    fields[name] = value ? parse(value) : undefined;
  }
  const messages = messagesOf(fields, api);
  const isInstructed = messages.some((each) =>
    ["system", "developer"].includes(valueAt(each, "/role") as string),
  );
  for (const each of to.defaults) {
    if (!holds(each, fields) || (isInstructed && each.pointer === "/instructions")) continue;
    patched(
      fields,
      `[{"op":"add","path":${JSON.stringify(each.pointer)},"value":${each.valueJson}}]`,
    );
  }
  if (!isInstructed) messages.unshift(...JSON.parse(to.openingMessagesJson || "[]"));
}

function holds(
  { pointer, unless, onlyWith, limit, exceeds }: BodyDefault,
  fields: Container,
): boolean {
  const isSet = (at: string) => valueAt(fields, at) !== undefined;
  const room = valueAt(fields, limit);
  const isTight = typeof room === "number" && room <= exceeds;
  return ![pointer, ...unless].some(isSet) && isSet(onlyWith) && !isTight;
}

/** The value at a pointer. If a step is no object, that step's value, with `null` as absent. */
const valueAt = (root: unknown, pointer: string) =>
  keysOf(pointer).reduce(
    (value, key) => (isRecord(value) ? value[key] : (value ?? undefined)),
    root,
  );

function objectsIn(value: unknown): Container[] {
  if (Array.isArray(value)) return value.flatMap(objectsIn);
  return isRecord(value) ? [value, ...Object.values(value).flatMap(objectsIn)] : [];
}

/** A copy without cache markers, or blocks that are only a marker. */
function unmarked(value: unknown): unknown {
  if (Array.isArray(value)) return value.filter((each) => !isMarker(each)).map(unmarked);
  if (!isRecord(value)) return value;
  const kept = Object.entries(value).filter(([key]) => !isMarkerKey(key));
  return Object.fromEntries(kept.map(([key, each]) => [key, unmarked(each)]));
}

function isMarker(value: unknown): boolean {
  const keys = isRecord(value) ? Object.keys(value) : [];
  return keys.length > 0 && keys.every(isMarkerKey);
}
