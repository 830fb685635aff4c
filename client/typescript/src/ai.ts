/** Turn a resolved model into an AI SDK model. A call's own settings outrank the resolved ones. */

import * as ai from "ai";
import type { Middleware } from "./gen/callprep/v1/models_pb.js";
import { stringify } from "./json.js";
import type { Kind, ResolvedModel } from "./models.js";

type Registry = ReturnType<typeof ai.createProviderRegistry>;
type Factory<K extends Kind> = K extends "files" | "skills" ? K : `${K}Model`;

/** The SDK's type for a model of this kind. */
export type SdkModel<K extends Kind> = ReturnType<Registry[Factory<K>]>;
/** An SDK provider instance, such as `openai`. */
export type Provider = Parameters<typeof ai.createProviderRegistry>[0][string];

/** A provider with two dialects has a method for each, and `languageModel` may speak the other. */
const DIALECTS: Record<string, string> = { "openai-chat": "chat", "openai-responses": "responses" };
/** The methods that place a call. Each takes one object, with `headers` and `providerOptions`. */
const CALLS = /^(do[A-Z]|(upload|get|download|delete)(File|Skill))/;

/**
 * The SDK model that `model` stands for, with its settings, instructions and middleware applied.
 *
 * `providers` has the caller's instances by callprep's names for them, or is a function that makes
 * one, say from `baseUrl` and `apiKeyEnv`.
 */
export function toSdkModel<K extends Kind>(
  model: ResolvedModel<K>,
  providers: Record<string, Provider> | ((model: ResolvedModel<K>) => Provider),
): SdkModel<K> {
  const provider = typeof providers === "function" ? providers(model) : pick(model, providers);
  const bare = bareModel(model, provider);
  const settings = sdkSettings(model);
  if (model.kind !== "language") return withDefaults(bare, settings) as SdkModel<K>;
  return ai.wrapLanguageModel({
    model: bare as SdkModel<"language">,
    middleware: [
      ai.defaultSettingsMiddleware({ settings }),
      ai.defaultInstructionsMiddleware({ instructions: model.instructions }),
      ...model.middleware.map(sdkMiddleware),
    ],
  }) as SdkModel<K>;
}

function pick({ provider, modelId, kind }: ResolvedModel, providers: Record<string, Provider>) {
  if (Object.hasOwn(providers, provider)) return providers[provider];
  const availableProviders = Object.keys(providers);
  const modelType = `${kind}Model` as "languageModel";
  throw new ai.NoSuchProviderError({
    modelId,
    modelType,
    providerId: provider,
    availableProviders,
  });
}

function bareModel(
  { provider: name, kind, api, modelId }: ResolvedModel,
  provider: Provider,
): object {
  const dialect = kind === "language" && Reflect.get(provider, DIALECTS[api]);
  if (dialect) return dialect.call(provider, modelId);
  // The SDK's registry knows each kind's method, and its error for a provider that lacks one.
  const separator = name.includes(":") ? "\n" : ":";
  const registry = ai.createProviderRegistry({ [name]: provider }, { separator });
  if (kind === "files" || kind === "skills") return registry[kind](name);
  return registry[`${kind}Model` as "languageModel"](`${name}${separator}${modelId}`);
}

/** A cancelled setting or header is left out, as a provider would send its `null`. */
function sdkSettings(model: ResolvedModel): object {
  const present = (values: object) =>
    Object.fromEntries(Object.entries(values).filter(([, value]) => value !== null));
  // The SDK has no place for a bigint.
  const settings = present(JSON.parse(stringify(model.settings)));
  return settings.headers ? { ...settings, headers: present(settings.headers) } : settings;
}

function sdkMiddleware({ kind }: Middleware): ai.LanguageModelMiddleware {
  switch (kind.case) {
    case "extractReasoning": {
      const { opening, closing, separator, startWithReasoning } = kind.value;
      const tagName = { opening, closing };
      return ai.extractReasoningMiddleware({ tagName, separator, startWithReasoning });
    }
    case "extractJson":
      return ai.extractJsonMiddleware();
    case "simulateStreaming":
      return ai.simulateStreamingMiddleware();
    case "addToolInputExamples":
      return ai.addToolInputExamplesMiddleware(kind.value);
    case undefined:
      throw new ai.UnsupportedFunctionalityError({
        functionality: "middleware from a newer server; update callprep-client",
      });
  }
}

/** The SDK wraps only some kinds of model, but its merge of these two settings suits all. */
function withDefaults(model: object, settings: object): object {
  const merge = ai.defaultEmbeddingSettingsMiddleware({ settings }).transformParams as (call: {
    params: unknown;
  }) => PromiseLike<unknown>;
  return new Proxy(model, {
    get(target, key) {
      const member = Reflect.get(target, key);
      if (typeof member !== "function" || key === "constructor") return member;
      if (!CALLS.test(String(key))) return member.bind(target);
      return async (params: unknown) => member.call(target, await merge({ params }));
    },
  });
}
