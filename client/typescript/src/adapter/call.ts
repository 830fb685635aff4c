/**
 * One call of the application's, through all its attempts. The service decides each of them, and
 * `outage.ts` stands in for it while it cannot. `fetch` and the AI SDK differ only in how they send.
 */

import { fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { CallprepError, refusal, tooLate } from "../errors.js";
import {
  type AdaptCallRequestSchema,
  type Destination,
  type Routing,
  Verdict,
} from "../gen/callprep/v1/prepare_pb.js";
import type { Report } from "../gen/callprep/v1/pruning_pb.js";
import { CallprepService } from "../gen/callprep/v1/service_pb.js";
import { RULES } from "../gen/rules.js";
import type { Container } from "../json.js";
import { type PruneOptions, readOptions } from "../options.js";
import type { Bytes, Attempt as Try } from "../transport/channel.js";
import { serialize, sleep } from "../transport/transport.js";
import type { Adapter } from "./adapter.js";
import type { Api } from "./edits.js";
import type { Conversation } from "./memory.js";
import { failsOver, unprepared } from "./outage.js";
import { difference, type Splice, spliced } from "./splice.js";

const METHOD = CallprepService.method.adaptCall;
const NOTHING = new Uint8Array();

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

/** A request to send. */
export interface Attempt {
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

type Send<T> = (attempt: Attempt, signal?: AbortSignal) => Promise<Outcome<T>>;

/** The outcome of an attempt that threw. */
export const thrown = (error: unknown, failure: Outcome<never>["failure"]): Outcome<never> => ({
  failure,
  result: () => Promise.reject(error),
});

/** A body from the key of its history on. */
function historyOf(body: Uint8Array, api: Api): Uint8Array {
  const key = new TextEncoder().encode(`"${RULES.apis[api].history}"`);
  for (let at = body.indexOf(key[0]); at >= 0; at = body.indexOf(key[0], at + 1)) {
    if (key.every((byte, index) => body[at + index] === byte)) return body.subarray(at);
  }
  return body;
}

export class Call {
  readonly attempts: {
    destination: string;
    status: number;
    error?: string;
    unprepared?: boolean;
  }[] = [];
  readonly failing: string[];
  readonly door: string;
  readonly body: Bytes;
  /** Its conversation's last call that a provider accepted. */
  readonly earlier?: Conversation;
  routing?: Routing;
  /** What callprep last answered for its conversation. */
  #latest?: Conversation;
  readonly #history: Uint8Array;
  readonly #options: string;

  constructor(
    readonly adapter: Adapter,
    readonly given: Given,
  ) {
    const { api, body = NOTHING, options, providers } = given;
    const { conversations, health } = adapter.shared;
    const { shadow } = adapter.own;
    this.door = JSON.stringify([given.door, providers, shadow]);
    this.#options = JSON.stringify([options, shadow]);
    this.body = body;
    this.#history = api ? historyOf(body, api) : NOTHING;
    this.earlier = this.#latest = conversations.find(this.#options, this.#history);
    this.failing = health.failing(given.caller ?? "");
  }

  /** Send it until a provider accepts it, or no attempt is left. `send` throws if it cannot send. */
  async place<T>(send: Send<T>): Promise<T> {
    const { signal } = this.given;
    let last: Outcome<T> | undefined;
    let attempt = await this.next();
    try {
      while (attempt) {
        // A failover model that cannot be called is passed over.
        const id = JSON.stringify(attempt.destination.id);
        const outcome = await this.#timed(send, attempt).catch((error) => {
          if (!last || signal?.aborted) throw error;
          console.warn(`callprep: ${id} cannot be called (${error?.reason ?? error?.name})`);
        });
        if (outcome) {
          last?.discard?.();
          last = outcome;
        }
        const failure = outcome ? outcome.failure : { status: 0 };
        if (failure) signal?.throwIfAborted();
        this.#note(attempt, failure);
        if (!failure) break;
        attempt = await this.next().catch((error) => {
          console.warn(`callprep: a failed call is not tried again: ${refusal(error).message}`);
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
  async next(tellsOfOutage = true): Promise<Attempt | undefined> {
    const { adapter, given } = this;
    const found = await adapter.ask((each) => this.#ask(each), given.signal, this.#latest?.replica);
    if (!(found instanceof CallprepError)) return found;
    if (tellsOfOutage) adapter.tell(found);
    return unprepared(this, found);
  }

  /** Where it goes, or else where its name last led. */
  known(): Routing | undefined {
    return this.routing ?? this.adapter.shared.names.recall(this.door, this.given.name({}));
  }

  /** An attempt that takes too long counts as failed, but goes on unless another is made. */
  async #timed<T>(send: Send<T>, attempt: Attempt): Promise<Outcome<T>> {
    const { signal, answerTimeoutMs } = this.given;
    const ms = this.adapter.own.answerTimeoutMs ?? answerTimeoutMs;
    if (!ms || attempt.routing.destinations.length === 1) return send(attempt, signal);
    const [stop, timer] = [new AbortController(), new AbortController()];
    const sending = send(attempt, signal ? AbortSignal.any([signal, stop.signal]) : stop.signal);
    const late = sleep(ms, timer.signal).then(() => ({
      failure: { status: 0 },
      result: async () => (await sending).result(),
      discard: () => stop.abort(),
    }));
    return Promise.race([sending, late]).finally(() => timer.abort());
  }

  #note({ routing, destination, unprepared }: Attempt, failure: Outcome<unknown>["failure"]): void {
    const { conversations, health } = this.adapter.shared;
    if (routing.destinations.length > 1) {
      const failed = Boolean(failure && failsOver(failure.status));
      health.note(this.given.caller ?? "", destination.id, failed);
    }
    if (failure) {
      for (const each of this.attempts) each.error = "";
      const error = failure.error?.slice(0, RULES.maxErrorBytes).toWellFormed();
      this.attempts.push({
        destination: destination.id,
        status: failure.status,
        error,
        unprepared,
      });
    } else if (!unprepared && this.#latest?.stem.length) {
      conversations.put(this.#latest, this.earlier);
    }
  }

  async #ask(replica: Try): Promise<Attempt | CallprepError | undefined> {
    const { adapter, given, door, body } = this;
    const { names } = adapter.shared;
    const question = {
      ...given.request,
      options: readOptions(given.options),
      providers: given.providers ?? this.known()?.destinations.map((each) => each.provider),
      shadow: adapter.own.shadow,
      failing: this.failing,
      attempts: this.attempts,
      memo: this.earlier?.memo,
    };
    const exchange = async (base?: Conversation) => {
      const splice = { base: base?.base, body: difference(base?.given ?? NOTHING, body) };
      const request = serialize(METHOD.input, { ...question, ...splice });
      const payload = await replica.channel.call(METHOD, request, replica);
      return { base, payload, answer: fromBinary(METHOD.output, payload) };
    };
    let exchanged = await exchange(this.#latest?.base.length ? this.#latest : undefined);
    if (exchanged.answer.verdict === Verdict.ASK_WHOLE) exchanged = await exchange();
    const { base, payload, answer } = exchanged;
    for (const warning of answer.warnings) console.warn(`callprep: ${warning}`);
    const { routing, newRouting, url, report } = answer;
    if (answer.verdict === Verdict.GIVE_UP || !routing) return undefined;

    this.routing = routing;
    const size = 2 * (payload.length - (answer.body?.middle.length ?? 0));
    // Where no conversation holds a routing key's side of a split, that is noted under the key.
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
      replica: replica.channel,
      size: size + body.length + sent.length,
    };
    return { routing, destination, url, body: sent, report };
  }
}
