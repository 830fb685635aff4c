/** Prune each request on its way to a language model, with its tools and instructions counted. */

import { create } from "@bufbuild/protobuf";
import * as ai from "ai";
import type { Adapter, AdapterOptions } from "../adapter/adapter.js";
import { Call } from "../adapter/call.js";
import { discard, readAhead } from "../adapter/opening.js";
import type { Outcome, Outgoing } from "../adapter/outgoing.js";
import type { Client } from "../client.js";
import { invalid } from "../errors.js";
import { ModelKind } from "../gen/callprep/v1/models_pb.js";
import { type Destination, DestinationSchema } from "../gen/callprep/v1/prepare_pb.js";
import { stringify } from "../json.js";
import { modelName, OWN_PROVIDER } from "../model-names.js";
import type { PruneOptions } from "../options.js";
import { withFiles } from "../patch.js";
import { sdkBody } from "../sdk-call.js";
import { type Failure, failed } from "./calls.js";
import type { SdkModel } from "./sdk-model.js";

export type LanguageModel = SdkModel<"language">;
export type Params = Parameters<LanguageModel["doGenerate"]>[0];
type Message = Params["prompt"][number];
type Streamed = Awaited<ReturnType<LanguageModel["doStream"]>>;

export interface MiddlewareOptions extends AdapterOptions {
  client: Client;
}

/** The parts of a stream that hold no content yet. */
const OPENING_PARTS = ["stream-start", "response-metadata", "raw", "ping"];

/** What an adapter is told of a call. Its own `providerOptions.callprep` outrank the adapter's. */
export async function described(adapter: Adapter, params: Params, model?: string) {
  const { prompt: messages, tools, toolChoice, responseFormat, maxOutputTokens } = params;
  const { [OWN_PROVIDER]: own = {}, ...providerOptions } = params.providerOptions ?? {};
  const set = Object.entries(own).filter(([, value]) => value != null);
  const options: PruneOptions = { ...adapter.options, ...Object.fromEntries(set) };
  const request = { model, messages, tools, toolChoice, responseFormat, maxOutputTokens };
  const body = new TextEncoder().encode(stringify(await sdkBody({ ...request, providerOptions })));
  return { options, body, api: "ai-sdk", signal: params.abortSignal } as const;
}

/** A message that callprep adds may have plain text, where a model takes only parts. */
function inParts(message: Message): Message {
  if (message.role === "system" || typeof message.content !== "string") return message;
  return { ...message, content: [{ type: "text", text: message.content }] } as Message;
}

/** The call's parameters with an attempt's history, and any provider options that it needs. */
async function prepared(params: Params, { body }: Outgoing, model: LanguageModel): Promise<Params> {
  const json = new TextDecoder().decode(body);
  const { messages, providerOptions } = JSON.parse(json);
  const prompt = withFiles<Message[]>(messages, json, params.prompt).map(inParts);
  if (!params.providerOptions && !Object.keys(providerOptions).length) return { ...params, prompt };
  const { [OWN_PROVIDER]: _, ...others } = params.providerOptions ?? {};
  const { transformParams } = ai.defaultSettingsMiddleware({ settings: { providerOptions } });
  const own = { ...params, prompt, providerOptions: others };
  return (await transformParams?.({ type: "generate", params: own, model })) ?? own;
}

async function generated(model: LanguageModel, params: Params) {
  const result = await model.doGenerate(params);
  return { result: () => result };
}

/** A stream whose first part past its opening is an error has failed as a whole. */
export async function streamed(model: LanguageModel, params: Params): Promise<Outcome<Streamed>> {
  const result = await model.doStream(params);
  let failure: Outcome<Streamed>["failure"];
  const stream = await readAhead(result.stream, (part) => {
    if (part.type === "error") {
      const { message, responseBody } = (part.error ?? {}) as Failure;
      failure = { status: 200, error: responseBody ?? `${message} ${stringify(part.error)}` };
    }
    return OPENING_PARTS.includes(part.type);
  });
  return { failure, result: () => ({ ...result, stream }), discard: () => discard(stream) };
}

export type Invoke<T> = (model: LanguageModel, params: Params) => Promise<Outcome<T>>;

/** Place a call, on the model that `modelAt` gives for each attempt. */
export function place<T>(
  call: Call,
  params: Params,
  invoke: Invoke<T>,
  modelAt: (destination: Destination) => LanguageModel,
): Promise<T> {
  return call.place(async (outgoing, abortSignal) => {
    const model = modelAt(outgoing.destination);
    call.adapter.tell(outgoing.report);
    return invoke(model, await prepared({ ...params, abortSignal }, outgoing, model)).catch(failed);
  });
}

export function adapterOf({ client, ...options }: MiddlewareOptions): Adapter {
  if (typeof client?.adapter !== "function") throw invalid("client", "must be a callprep Client");
  return client.adapter(options);
}

/** Prunes for the model that it wraps, or for the one that `model` names. */
export function pruneMiddleware(options: MiddlewareOptions): ai.LanguageModelMiddleware {
  const adapter = adapterOf(options);
  async function pruned<T>(model: LanguageModel, params: Params, invoke: Invoke<T>): Promise<T> {
    const given = await described(adapter, params, modelName(model));
    const call = new Call(adapter, {
      ...given,
      door: "middleware",
      request: { sdkKind: ModelKind.LANGUAGE },
      providers: [], // There is only the wrapped model, so an alias's others are never tried.
      name: () => modelName(given.options.model ?? model),
      direct: (id) => create(DestinationSchema, { id }),
    });
    return place(call, params, invoke, () => model);
  }
  // It wraps the call, and does not just change its parameters, since it may have to call twice.
  return {
    specificationVersion: "v4",
    wrapGenerate: ({ params, model }) => pruned(model, params, generated),
    wrapStream: ({ params, model }) => pruned(model, params, streamed),
  };
}
