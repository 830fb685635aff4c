/** Place a call of the AI SDK through the adapter. Errors are the SDK's own. */

import { create } from "@bufbuild/protobuf";
import * as ai from "ai";
import type { Adapter } from "../adapter/adapter.js";
import { Call, type Given } from "../adapter/call.js";
import { type Outcome, type Outgoing, thrown } from "../adapter/outgoing.js";
import { hasReason } from "../errors.js";
import { ResolveModelResponseSchema } from "../gen/callprep/v1/models_pb.js";
import { type Destination, DestinationSchema } from "../gen/callprep/v1/prepare_pb.js";
import { type Kind, type ResolvedModel, readKind, resolved } from "../models.js";
import { isInstance, type Providers } from "./sdk-model.js";

/** What the SDK's providers say of a call that failed. */
export interface Failure {
  statusCode?: number;
  responseBody?: string;
  message?: string;
  isRetryable?: boolean;
}

/** The outcome of a model's error. One that is no provider's answer is thrown on. */
export function failed(error: unknown): Outcome<never> {
  const { statusCode, responseBody, message, isRetryable } = (error ?? {}) as Failure;
  if (statusCode === undefined && !isRetryable) throw error;
  return thrown(error, { status: statusCode ?? 0, error: responseBody ?? message });
}

export function asSdkError(error: unknown): never {
  if (!hasReason(error, "NO_SUCH_MODEL", "NO_SUCH_PROVIDER")) throw error;
  const { modelId, modelType, providerId, availableProviders } = error.metadata;
  const missing = { modelId, modelType: modelType as "languageModel", message: error.message };
  if (error.reason === "NO_SUCH_MODEL") throw new ai.NoSuchModelError(missing);
  const available = availableProviders.split(",").map((name) => name.trim());
  throw new ai.NoSuchProviderError({ ...missing, providerId, availableProviders: available });
}

/** What the models of one `createProvider` share. */
export interface Setup {
  adapter: Adapter;
  providers: Providers;
  separator: string;
}

type Particulars = Partial<Pick<Given, "options" | "api" | "body" | "signal">>;

/** One id, which is resolved each time that it is called. */
export class Named<K extends Kind> {
  constructor(
    readonly setup: Setup,
    readonly kind: K,
    readonly id: string,
  ) {}

  call(particulars: Particulars = {}): Call {
    const { adapter, providers } = this.setup;
    return new Call(adapter, {
      ...particulars,
      door: this.kind,
      request: { sdkKind: readKind("kind", this.kind) },
      options: { ...(particulars.options ?? adapter.options), model: this.id },
      providers: typeof providers === "function" ? undefined : Object.keys(providers),
      name: () => this.id,
      direct: (id) => this.#direct(id),
    });
  }

  modelOf({ model }: Destination): ResolvedModel<K> {
    if (model) return resolved(this.kind, model);
    throw new ai.NoSuchModelError({ modelId: this.id, modelType: `${this.kind}Model` as never });
  }

  /** Where a call would go, without placing it. */
  async peek(particulars?: Particulars): Promise<Outgoing> {
    return (await this.call(particulars).next(false).catch(asSdkError)) as Outgoing;
  }

  /** `PROVIDER:MODEL`, where the application has given that instance. A function needs the config. */
  #direct(id: string): Destination | undefined {
    const { providers, separator } = this.setup;
    const [provider, ...rest] = id.split(separator);
    const given = Object.entries(typeof providers === "function" ? {} : providers);
    if (!given.some(([name, each]) => name === provider && isInstance(each))) return undefined;
    const modelId = rest.join(separator);
    if (!modelId && this.kind !== "files" && this.kind !== "skills") return undefined;
    const model = create(ResolveModelResponseSchema, { provider, modelId, settingsJson: "{}" });
    return create(DestinationSchema, { id, provider, model });
  }
}

/** A value that is worked out each time it is awaited, and not when the property is read. */
export function lazily<T>(load: () => Promise<T>): PromiseLike<T> {
  // biome-ignore lint/suspicious/noThenProperty: the SDK takes a PromiseLike here.
  return { then: (resolve, reject) => load().then(resolve, reject) };
}
