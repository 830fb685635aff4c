/** Know a request by its URL, and find the model that it names. */

import { create } from "@bufbuild/protobuf";
import { type Destination, DestinationSchema } from "../gen/callprep/v1/prepare_pb.js";
import { RULES } from "../gen/rules.js";
import type { Container } from "../json.js";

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
