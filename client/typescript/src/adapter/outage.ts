/** Make a call's next attempt without callprep, from what its earlier answers said. */

import { create } from "@bufbuild/protobuf";
import { CallprepError } from "../errors.js";
import { type Destination, type Routing, RoutingSchema } from "../gen/callprep/v1/prepare_pb.js";
import { RULES } from "../gen/rules.js";
import { type Container, stringify } from "../json.js";
import type { Attempt, Call } from "./call.js";
import { applyAlias, parsed, repeatChanges } from "./edits.js";

const FAILOVER_STATUS = new RegExp(RULES.failoverStatus);
const STREAMED_PATH = new RegExp(RULES.streamedPath);
const OF_ONE_HOST = new RegExp(`${RULES.hostState}|${RULES.hostReasoning}`);

/** Whether an attempt's status says that another model may do better. */
export const failsOver = (status: number) => FAILOVER_STATUS.test(String(status));

export function unprepared(call: Call, outage: CallprepError): Attempt | undefined {
  const { api, options, request } = call.given;
  const fields = parsed(call.body);
  call.routing ??= remembered(call, fields ?? {}, outage);
  const { routing, earlier } = call;
  const destination = nextDestination(call, routing);
  if (!destination) return undefined;
  let { body } = call;
  if (fields && !request.presigned) {
    const isSame = earlier?.door === call.door && earlier.routing.name === routing.name;
    const recallTool = routing.recallTool || options.recallTool;
    if (api) repeatChanges(fields, api, isSame ? earlier : undefined, recallTool);
    applyAlias(fields, api, destination);
    body = new TextEncoder().encode(stringify(fields));
  }
  const isStreamed = fields?.stream === true || STREAMED_PATH.test(request.url ?? "");
  const url = isStreamed ? destination.streamUrl : destination.url;
  return { routing, destination, url, body, unprepared: true };
}

/** A conversation stays where it was until the config changes. Nothing is guessed from spelling. */
function remembered(
  { adapter, given, door, earlier }: Call,
  fields: Container,
  outage: CallprepError,
): Routing {
  const { names } = adapter.shared;
  const name = given.name(fields);
  const latest = names.recall(door, name);
  const own =
    earlier?.door === door
      ? earlier.routing
      : names.recall(door + (given.options.routingKey ?? ""), name);
  if (own?.name === name && own.configRevision === (latest ?? own).configRevision) return own;
  if (latest) return latest;
  const fallback = adapter.own.fallback?.get(name);
  const mayBeAlias = !fallback && (names.isAlias(name) ?? given.providers?.length !== 0);
  const destination = given.direct(fallback ?? name, !mayBeAlias, fields);
  if (destination) return create(RoutingSchema, { name, destinations: [destination] });
  throw new CallprepError(
    "UNAVAILABLE",
    `callprep is not answering, and has not yet resolved ${JSON.stringify(name.slice(0, 200))}. ` +
      `Give the adapter a fallback for it. The cause: ${outage.message}`,
  );
}

function nextDestination(call: Call, { destinations }: Routing): Destination | undefined {
  const { attempts, failing, given } = call;
  const [first] = destinations;
  const last = attempts.at(-1);
  let left = destinations.filter(
    (each) => !each.foreign || (given.providers?.includes(each.provider) ?? true),
  );
  if (left[0] !== first) return last ? undefined : first; // Sending it says what to do.
  if (last && !failsOver(last.status)) return undefined;
  if (left.length > 1 && OF_ONE_HOST.test(new TextDecoder().decode(call.body))) {
    const holder = (call.earlier ?? first).provider;
    left = left.filter((each) => each.provider === holder);
    if (!left.length) left = [first];
  }
  left = left.filter(({ id }) => !attempts.some((each) => each.destination === id));
  const chosen = left.find(({ id }) => !failing.includes(id)) ?? left.at(0);
  if (last && chosen) {
    const [from, to] = [last.destination, chosen.id].map((id) => JSON.stringify(id));
    console.warn(`callprep: ${from} failed with status ${last.status}; trying ${to}`);
  }
  return chosen;
}
