/** A request to a destination, and what came of it. A key goes only to its own provider. */

import { CallprepError } from "../errors.js";
import type { Destination, Routing } from "../gen/callprep/v1/prepare_pb.js";
import type { Report } from "../gen/callprep/v1/pruning_pb.js";
import { RULES } from "../gen/rules.js";
import type { Bytes } from "../transport/channel.js";

/** A provider's key, or a function that gives the current one. `""`: it needs none. */
export type Key = string | (() => string | Promise<string>);

/** A request to send. */
export interface Outgoing {
  routing: Routing;
  destination: Destination;
  url: string;
  body: Bytes;
  report?: Report;
  /** It was made without callprep. */
  unprepared?: boolean;
}

/** What came of an attempt. */
export interface Outcome<T> {
  /** As in `FailedAttempt`. Absent: the provider has accepted the request. */
  failure?: { status: number; error?: string };
  /** What the application gets, or a throw, if no other attempt follows. */
  result(): T | Promise<T>;
  discard?(): void;
}

/** The outcome of an attempt that threw. */
export const thrown = (error: unknown, failure: Outcome<never>["failure"]): Outcome<never> => ({
  failure,
  result: () => Promise.reject(error),
});

/** The URL and headers to send, for an application's request that had these. */
export async function addressed(
  own: URL,
  ownHeaders: Headers,
  outgoing: Outgoing,
  keys: Map<string, Key>,
) {
  const { foreign, keyHeader, headers: defaults } = outgoing.destination;
  // Whatever the answer says, the application's credentials stay with its own host.
  const url = new URL(foreign ? outgoing.url : own);
  const headers = new Headers(
    [...ownHeaders].filter(([name]) => !foreign || RULES.portableHeaders.includes(name)),
  );
  if (foreign) {
    const query = [...own.searchParams].filter(([name]) => RULES.portableQuery.includes(name));
    url.search = String(new URLSearchParams([...query, ...url.searchParams]));
    const key = await keyFor(outgoing, keys);
    if (key) headers.set(keyHeader, keyHeader === "authorization" ? `Bearer ${key}` : key);
  } else {
    url.pathname = new URL(outgoing.url).pathname;
  }
  for (const [name, value] of Object.entries(defaults)) {
    const given = headers.get(name);
    if (given === null) headers.set(name, value);
    else if (name === RULES.betaHeader) {
      headers.set(name, [...new Set(`${given},${value}`.split(/\s*,\s*/))].join(","));
    }
  }
  return { url: url.href, headers };
}

function keyFor({ routing, destination }: Outgoing, keys: Map<string, Key>) {
  const { provider, url, apiKeyEnv } = destination;
  const key = keys.get(provider);
  if (key !== undefined) return typeof key === "function" ? key() : key;
  const advice = `{ ${JSON.stringify(provider)}: ${apiKeyEnv ? `process.env.${apiKeyEnv}` : '""'} }`;
  throw new CallprepError(
    "PERMISSION_DENIED",
    `${JSON.stringify(routing.name)} leads to ${provider} at ${url}, which is not the provider ` +
      `that this key is for. To allow it, pass providers: ${advice}`,
    "PROVIDER_NOT_ALLOWED",
    { provider },
  );
}
