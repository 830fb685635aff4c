/** Choose where a call goes while callprep cannot say, from what its earlier answers said. */

import type { Destination, FailedAttempt, Routing } from "../gen/callprep/v1/prepare_pb.js";
import { RULES } from "../gen/rules.js";
import type { Prepared } from "./memory.js";

const FAILOVER_STATUS = new RegExp(RULES.failoverStatus);
const OF_ONE_HOST = new RegExp(`${RULES.hostState}|${RULES.hostReasoning}`);

/** Whether an attempt's status says that another model may do better. */
export const failsOver = (status: number) => FAILOVER_STATUS.test(String(status));

/** As in `AdaptCallRequest`. With no `providers`, any is allowed. */
interface Question {
  attempts: FailedAttempt[];
  failing: string[];
  providers?: string[];
}

/** The best destination that the attempts have left, or nothing to give up. */
export function nextDestination(
  { destinations }: Routing,
  { attempts, failing, providers }: Question,
  body: Uint8Array,
  earlier?: Prepared,
): Destination | undefined {
  const [first] = destinations;
  const last = attempts.at(-1);
  let left = destinations.filter(
    (each) => !each.foreign || (providers?.includes(each.provider) ?? true),
  );
  // Sending to it fails, with advice on allowing its provider.
  if (left[0] !== first) return last ? undefined : first;
  if (last && !failsOver(last.status)) return undefined;
  if (left.length > 1 && OF_ONE_HOST.test(new TextDecoder().decode(body))) {
    // Only the provider that answered last can read this body.
    const holder = (earlier ?? first).provider;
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
