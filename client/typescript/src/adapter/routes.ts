/** Know a request by its URL, and address it to a destination. A key goes only to its provider. */

import { create } from "@bufbuild/protobuf";
import { CallprepError } from "../errors.js";
import { type Destination, DestinationSchema } from "../gen/callprep/v1/prepare_pb.js";
import { RULES } from "../gen/rules.js";
import type { Container } from "../json.js";
import type { Attempt } from "./call.js";

/** A provider's key, or a function that gives the current one. `""`: it needs none. */
export type Key = string | (() => string | Promise<string>);

const ROUTES = RULES.routes.map((route) => ({ ...route, pattern: new RegExp(route.path, "d") }));

/** A row of the rules, and where in a URL's path it matches. */
export type Route = (typeof RULES.routes)[number] & { url: URL; at: RegExpExecArray };

export function routeOf(address: string): Route | undefined {
  if (!URL.canParse(address)) return undefined;
  const url = new URL(address);
  for (const route of ROUTES) {
    const at = route.pattern.exec(url.pathname);
    if (at) return { ...route, url, at };
  }
}

/** The model that a request names, in its URL or else in its body. */
export function modelOf({ at }: Route, { model }: Container): string {
  if (at[1]) return decodeURIComponent(at[1]);
  return typeof model === "string" ? model : "";
}

/** The application's own host, with `model` in place of the request's. */
export function ownHost(route: Route, fields: Container, model: string): Destination {
  const [own, span] = [modelOf(route, fields), route.at.indices?.[1]];
  const spelled = encodeURIComponent(model).replaceAll("%40", "@");
  const overrides: Destination["overrides"] = {};
  let path = route.url.pathname;
  if (model !== own && span) path = path.slice(0, span[0]) + spelled + path.slice(span[1]);
  else if (model !== own) {
    overrides.model = JSON.stringify(model);
    path = path.replace(`/deployments/${own}/`, `/deployments/${spelled}/`);
  }
  const url = route.url.origin + path;
  return create(DestinationSchema, { id: model, url, streamUrl: url, overrides });
}

/** The URL and headers of an attempt at a request that had these. */
export async function addressed(
  own: URL,
  ownHeaders: Headers,
  attempt: Attempt,
  keys: Map<string, Key>,
) {
  const { foreign, keyHeader, headers: defaults } = attempt.destination;
  // Whatever the answer says, the application's credentials stay with its own host.
  const url = new URL(foreign ? attempt.url : own);
  const headers = new Headers(
    [...ownHeaders].filter(([name]) => !foreign || RULES.portableHeaders.includes(name)),
  );
  if (foreign) {
    const query = [...own.searchParams].filter(([name]) => RULES.portableQuery.includes(name));
    url.search = String(new URLSearchParams([...query, ...url.searchParams]));
    const key = await keyFor(attempt, keys);
    if (key) headers.set(keyHeader, keyHeader === "authorization" ? `Bearer ${key}` : key);
  } else {
    url.pathname = new URL(attempt.url).pathname;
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

function keyFor({ routing, destination }: Attempt, keys: Map<string, Key>) {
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
