/**
 * One call of the application's, through all its attempts. The service decides each of them, unless
 * it is down. `fetch` and the AI SDK differ only in how they send.
 */

import { create, fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { CallprepError, tooLate } from "../errors.js";
import {
  type AdaptCallRequestSchema,
  type Destination,
  type FailedAttempt,
  FailedAttemptSchema,
  type Routing,
  RoutingSchema,
  Verdict,
} from "../gen/callprep/v1/prepare_pb.js";
import { CallprepService } from "../gen/callprep/v1/service_pb.js";
import { RULES } from "../gen/rules.js";
import { type Container, stringify } from "../json.js";
import { type PruneOptions, readOptions } from "../options.js";
import type { Attempt, Bytes } from "../transport/channel.js";
import { serialize, sleep } from "../transport/transport.js";
import type { Adapter } from "./adapter.js";
import type { Prepared } from "./memory.js";
import { failsOver, nextDestination } from "./outage.js";
import { type Api, applyAlias, parsed, repeatChanges } from "./outage-body.js";
import type { Outcome, Outgoing } from "./outgoing.js";
import { difference, type Splice, spliced } from "./splice.js";

const METHOD = CallprepService.method.adaptCall;
const NOTHING = new Uint8Array();
const STREAMED_PATH = new RegExp(RULES.streamedPath);

/** A call as the application made it. */
export interface Given {
  /** Where it was sent. One name may lead to different places from each door. */
  door: string;
  request: Pick<
    MessageInitShape<typeof AdaptCallRequestSchema>,
    "url" | "headers" | "presigned" | "sdkKind"
  >;
  options: PruneOptions;
  /** The application's key, where the adapter can see it. */
  caller?: string;
  /** The providers that it may go to. Absent: any. */
  providers?: string[];
  /** Absent: it is no model call, and has no history. */
  api?: Api;
  body?: Bytes;
  signal?: AbortSignal;
  /** Takes the place of an `answerTimeoutMs` that is not set. */
  answerTimeoutMs?: number;
  /** The name that it asks for, given its body's fields. */
  name(fields: Container): string;
  /** The way to a model that callprep has not described, if it is safe to take. */
  direct(model: string, isPlain: boolean, fields: Container): Destination | undefined;
}

type Send<T> = (outgoing: Outgoing, signal?: AbortSignal) => Promise<Outcome<T>>;

/** A body from the key of its history on. */
function historyOf(body: Uint8Array, api: Api): Uint8Array {
  const key = new TextEncoder().encode(`"${RULES.apis[api].history}"`);
  for (let at = body.indexOf(key[0]); at >= 0; at = body.indexOf(key[0], at + 1)) {
    if (key.every((byte, index) => body[at + index] === byte)) return body.subarray(at);
  }
  return body;
}

export class Call {
  readonly #attempts: FailedAttempt[] = [];
  readonly #failing: string[];
  readonly #door: string;
  readonly #body: Bytes;
  /** Its conversation's last call that a provider accepted. */
  readonly #earlier?: Prepared;
  #routing?: Routing;
  /** What callprep last answered for its conversation. */
  #latest?: Prepared;
  readonly #history: Uint8Array;
  readonly #options: string;

  constructor(
    readonly adapter: Adapter,
    readonly given: Given,
  ) {
    const { api, body = NOTHING, options, providers } = given;
    const { conversations, health } = adapter.shared;
    const { shadow } = adapter.own;
    this.#door = JSON.stringify([given.door, providers, shadow]);
    this.#options = JSON.stringify([options, shadow]);
    this.#body = body;
    this.#history = api ? historyOf(body, api) : NOTHING;
    this.#earlier = this.#latest = conversations.find(this.#options, this.#history);
    this.#failing = health.failing(given.caller ?? "");
  }

  /** Send it until a provider accepts it, or no attempt is left. `send` throws if it cannot send. */
  async place<T>(send: Send<T>): Promise<T> {
    const { signal } = this.given;
    let last: Outcome<T> | undefined;
    let outgoing = await this.next();
    try {
      while (outgoing) {
        // A failover model that cannot be called is passed over.
        const id = JSON.stringify(outgoing.destination.id);
        const outcome = await this.#timed(send, outgoing).catch((error) => {
          if (!last || signal?.aborted) throw error;
          console.warn(`callprep: ${id} cannot be called (${error?.reason ?? error?.name})`);
        });
        if (outcome) {
          last?.discard?.();
          last = outcome;
        }
        const failure = outcome ? outcome.failure : { status: 0 };
        if (failure) signal?.throwIfAborted();
        this.#note(outgoing, failure);
        if (!failure) break;
        outgoing = await this.next().catch((error) => {
          if (!(error instanceof CallprepError)) throw error;
          console.warn(`callprep: a failed call is not tried again: ${error.message}`);
          return undefined;
        });
      }
    } catch (error) {
      last?.discard?.();
      throw error;
    }
    return (last as Outcome<T>).result();
  }

  /** The next attempt. Only a call that has been tried may have none. */
  async next(tellsOfOutage = true): Promise<Outgoing | undefined> {
    const { adapter, given } = this;
    const found = await adapter.ask((each) => this.#ask(each), given.signal, this.#latest?.channel);
    if (!(found instanceof CallprepError)) return found;
    if (tellsOfOutage) adapter.tell(found);
    return this.#unprepared(found);
  }

  /** Where it goes, or else where its name last led. */
  known(): Routing | undefined {
    return this.#routing ?? this.adapter.shared.names.find(this.#door, this.given.name({}));
  }

  /** An attempt that takes too long counts as failed, but goes on unless another is made. */
  async #timed<T>(send: Send<T>, outgoing: Outgoing): Promise<Outcome<T>> {
    const { signal, answerTimeoutMs } = this.given;
    const ms = this.adapter.own.answerTimeoutMs ?? answerTimeoutMs;
    if (!ms || outgoing.routing.destinations.length === 1) return send(outgoing, signal);
    const [stop, timer] = [new AbortController(), new AbortController()];
    const sending = send(outgoing, signal ? AbortSignal.any([signal, stop.signal]) : stop.signal);
    const late = sleep(ms, timer.signal).then(() => ({
      failure: { status: 0 },
      result: async () => (await sending).result(),
      discard: () => stop.abort(),
    }));
    return Promise.race([sending, late]).finally(() => timer.abort());
  }

  #note(
    { routing, destination, unprepared }: Outgoing,
    failure: Outcome<unknown>["failure"],
  ): void {
    const { conversations, health } = this.adapter.shared;
    if (routing.destinations.length > 1) {
      const failed = Boolean(failure && failsOver(failure.status));
      health.note(this.given.caller ?? "", destination.id, failed);
    }
    if (failure) {
      for (const each of this.#attempts) each.error = ""; // callprep reads only the newest.
      const error = failure.error?.slice(0, RULES.maxErrorBytes).toWellFormed();
      const attempt = { destination: destination.id, status: failure.status, error, unprepared };
      this.#attempts.push(create(FailedAttemptSchema, attempt));
    } else if (!unprepared && this.#latest?.stem.length) {
      conversations.put(this.#latest, this.#earlier);
    }
  }

  async #ask(attempt: Attempt): Promise<Outgoing | CallprepError | undefined> {
    const { adapter, given } = this;
    const [door, body] = [this.#door, this.#body];
    const { names } = adapter.shared;
    const question = {
      ...given.request,
      options: readOptions(given.options),
      providers: given.providers ?? this.known()?.destinations.map((each) => each.provider),
      shadow: adapter.own.shadow,
      failing: this.#failing,
      attempts: this.#attempts,
      memo: this.#earlier?.memo,
    };
    const exchange = async (base?: Prepared) => {
      const splice = { base: base?.base, body: difference(base?.given ?? NOTHING, body) };
      const request = serialize(METHOD.input, { ...question, ...splice });
      const payload = await attempt.channel.call(METHOD, request, attempt);
      return { base, payload, answer: fromBinary(METHOD.output, payload) };
    };
    let exchanged = await exchange(this.#latest?.base.length ? this.#latest : undefined);
    if (exchanged.answer.verdict === Verdict.ASK_WHOLE) exchanged = await exchange();
    const { base, payload, answer } = exchanged;
    for (const warning of answer.warnings) console.warn(`callprep: ${warning}`);
    const { routing, newRouting, url, report } = answer;
    if (answer.verdict === Verdict.GIVE_UP || !routing) return undefined;

    this.#routing = routing;
    const size = 2 * (payload.length - (answer.body?.middle.length ?? 0));
    // A call with no history has no conversation to keep its side of a split, so its key does.
    const maySplit = routing.destinations[0].model?.path.some(({ split }) => split.length) ?? true;
    const key = (!given.api && maySplit && given.options.routingKey) || "";
    if (routing.name && newRouting) names.note(door + key, newRouting, size);
    if (answer.verdict === Verdict.NOT_READY) return tooLate();

    const destination = routing.destinations[answer.destination];
    const sent = spliced(base?.sent ?? NOTHING, answer.body as Splice);
    this.#latest = {
      options: this.#options,
      stem: this.#history.subarray(0, answer.stem),
      door,
      given: body,
      sent,
      // As they come, these are views that would hold on to the whole answer.
      base: new Uint8Array(answer.base),
      memo: new Uint8Array(answer.memo),
      routing,
      provider: destination.provider,
      channel: attempt.channel,
      size: size + body.length + sent.length,
    };
    return { routing, destination, url, body: sent, report };
  }

  /** The next attempt, while callprep cannot say. */
  #unprepared(outage: CallprepError): Outgoing | undefined {
    const { api, options, request, providers } = this.given;
    let body = this.#body;
    const fields = parsed(body);
    this.#routing ??= this.#remembered(fields ?? {}, outage);
    const routing = this.#routing;
    const question = { attempts: this.#attempts, failing: this.#failing, providers };
    const destination = nextDestination(routing, question, body, this.#earlier);
    if (!destination) return undefined;
    if (fields && !request.presigned) {
      const recallTool = routing.recallTool || options.recallTool;
      if (api) repeatChanges(fields, api, this.#earlierFor(routing.name), recallTool);
      applyAlias(fields, api, destination);
      body = new TextEncoder().encode(stringify(fields));
    }
    const isStreamed = fields?.stream === true || STREAMED_PATH.test(request.url ?? "");
    const url = isStreamed ? destination.streamUrl : destination.url;
    return { routing, destination, url, body, unprepared: true };
  }

  /** The conversation's own routing, or else its name's, or one to the application's host. */
  #remembered(fields: Container, outage: CallprepError): Routing {
    const { adapter, given } = this;
    const { names } = adapter.shared;
    const name = given.name(fields);
    const latest = names.find(this.#door, name);
    const own =
      this.#earlierFor(name)?.routing ??
      names.find(this.#door + (given.options.routingKey ?? ""), name);
    // A conversation stays on its side of a split, unless the config has changed.
    if (own && own.configRevision === (latest ?? own).configRevision) return own;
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

  /** The conversation's last accepted call, if it was for this name and by the same door. */
  #earlierFor(name: string): Prepared | undefined {
    const earlier = this.#earlier;
    return earlier?.door === this.#door && earlier.routing.name === name ? earlier : undefined;
  }
}
