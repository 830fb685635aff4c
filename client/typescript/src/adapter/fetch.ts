/**
 * A `fetch` that prepares the calls of a vendor's own SDK, and passes on all else untouched.
 *
 * A call that the adapter itself fails gets an answer in the providers' shape of an error, since
 * the SDKs take any exception for a connection error, retry it, and hide its words.
 */

import { CallprepError, invalid } from "../errors.js";
import { RULES } from "../gen/rules.js";
import { isRecord } from "../json.js";
import { Adapter, type AdapterOptions, type Shared } from "./adapter.js";
import { Call } from "./call.js";
import { outcomeOf } from "./opening.js";
import type { Api } from "./outage-body.js";
import { addressed, type Key, thrown } from "./outgoing.js";
import { modelOf, ownHost, routeOf } from "./routes.js";

export interface FetchOptions extends AdapterOptions {
  /** The providers that an alias may move a call to, each with its key. `""`: it needs none. */
  providers?: Record<string, Key | undefined>;
  /** Sends the requests. Default: the runtime's own. */
  fetch?: typeof globalThis.fetch;
}

/** Where the vendors' SDKs state their timeout, in seconds. It spans all attempts. */
const TIMEOUT_HEADERS = ["x-stainless-timeout", "x-server-timeout"];

function readKeys(providers: unknown): Map<string, Key> {
  const isKey = (key: unknown) =>
    typeof key === "function" || (typeof key === "string" && /^[ -~]*$/.test(key.trim()));
  if (!isRecord(providers) || !Object.values(providers).every((key) => isKey(key ?? ""))) {
    throw invalid("providers", "must be an object of keys, by provider");
  }
  return new Map(Object.entries(providers).filter(([, key]) => key != null) as [string, Key][]);
}

function refused({ message, reason, code }: CallprepError): Response {
  const error = {
    message: `callprep: ${message}`,
    type: "callprep_error",
    code: reason,
    status: code,
  };
  return Response.json({ type: "error", error }, { status: reason === "UNAVAILABLE" ? 503 : 400 });
}

export function createFetch(
  shared: Shared,
  { providers = {}, fetch: own, ...options }: FetchOptions,
): typeof globalThis.fetch {
  const keys = readKeys(providers);
  const adapter = new Adapter(shared, options);
  // Taken now, so that the wrapper can itself become the global `fetch`.
  const fetch = own ?? globalThis.fetch;

  return async (input, init) => {
    const request = typeof input === "object" && "url" in input ? input : undefined;
    const isPost = (init?.method ?? request?.method)?.toUpperCase() === "POST";
    const route = isPost ? routeOf(request?.url ?? String(input)) : undefined;
    if (!route) return fetch(input, init);
    const headers = new Headers(init?.headers ?? request?.headers);
    const isForm =
      headers.get("content-type")?.startsWith("multipart/") ||
      String(init?.body?.constructor.name).endsWith("FormData");
    if (isForm || headers.has("content-encoding")) return fetch(input, init);
    headers.delete("content-length");

    const given = init?.body ?? request?.clone().body;
    const isText = typeof given === "string";
    const { url, at, kind } = route;
    const ruleHeaders = [...headers].filter(([name]) =>
      [RULES.versionHeader, RULES.betaHeader].includes(name),
    );
    // The `model` option names a language model.
    const model = !kind || kind === "language" ? (adapter.options.model as string) : undefined;
    const call = new Call(adapter, {
      door: `${url.origin}${at.input.slice(0, at.index)} ${route.path} ${headers.get(RULES.versionHeader)}`,
      request: {
        url: url.origin + url.pathname,
        headers: Object.fromEntries(ruleHeaders),
        presigned: headers.get("authorization")?.startsWith("AWS4-"),
      },
      options: adapter.options,
      caller: RULES.keyHeaders.map((name) => headers.get(name)).join(),
      providers: [...keys.keys()],
      api: kind ? undefined : (route.api as Api),
      body: isText
        ? new TextEncoder().encode(given)
        : new Uint8Array(await new Response(given).arrayBuffer()),
      signal: init?.signal ?? request?.signal,
      answerTimeoutMs: Math.min(
        500 * Number(TIMEOUT_HEADERS.map((name) => headers.get(name)).find(Boolean)),
        2 ** 31 - 1,
      ),
      name: (fields) => model ?? modelOf(route, fields),
      direct: (id, isPlain, fields) => (isPlain ? ownHost(route, fields, id) : undefined),
    });

    const answer = call.place(async (outgoing, signal) => {
      const to = await addressed(url, headers, outgoing, keys);
      const { foreign } = outgoing.destination;
      adapter.tell(outgoing.report);
      try {
        const response = await fetch(to.url, {
          ...init,
          method: "POST",
          headers: to.headers,
          body: isText ? new TextDecoder().decode(outgoing.body) : outgoing.body,
          signal,
          redirect: foreign ? "manual" : (init?.redirect ?? request?.redirect),
        });
        // The SDK would follow a redirect with the first provider's key.
        return await outcomeOf(response, foreign ? ["location", "set-cookie"] : []);
      } catch (error) {
        return thrown(error, { status: 0 });
      }
    });
    return answer.catch((error) =>
      error instanceof CallprepError ? refused(error) : Promise.reject(error),
    );
  };
}
