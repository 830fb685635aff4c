/** A language model that is resolved when it is called, and pruned for the model that gets it. */

import * as ai from "ai";
import { OWN_PROVIDER } from "../model-names.js";
import { asSdkError, lazily, type Named } from "./calls.js";
import { EVERY_URL, filesMiddleware } from "./files.js";
import {
  described,
  type Invoke,
  type LanguageModel,
  type Params,
  place,
  streamed,
} from "./middleware.js";
import { bareModel, middlewareOf } from "./sdk-model.js";

/** The SDK asks for `supportedUrls` without the caller's signal, so that wait is short. */
const URLS_WAIT_MS = 250;

/** A short name for a run, from its first user message. Cache markers do not change it. */
function runKey({ prompt }: Params): string {
  const parts = prompt.find((message) => message.role === "user")?.content ?? [];
  const text = parts.map((part) => (part.type === "text" ? part.text : "")).join("\n");
  let hash = 0x811c9dc5; // FNV-1a
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return `${text.length}-${hash >>> 0}`;
}

export function languageModel(named: Named<"language">): LanguageModel {
  const { adapter, providers } = named.setup;

  async function placed<T>(params: Params, invoke: Invoke<T>): Promise<T> {
    const given = await described(adapter, params);
    given.options.routingKey ??= runKey(params);
    return place(named.call(given), params, invoke, (destination) => {
      const resolved = named.modelOf(destination);
      const middleware = [...middlewareOf(resolved), filesMiddleware];
      return ai.wrapLanguageModel({ model: bareModel(resolved, providers), middleware });
    }).catch(asSdkError);
  }

  /** A wrong guess is made good: the call downloads what its model cannot fetch. */
  async function supportedUrls(): Promise<Record<string, RegExp[]>> {
    try {
      const body = new TextEncoder().encode('{"messages":[]}');
      const destination =
        named.call().known()?.destinations[0] ??
        (await named.peek({ body, signal: AbortSignal.timeout(URLS_WAIT_MS) })).destination;
      return await bareModel(named.modelOf(destination), providers).supportedUrls;
    } catch {
      return EVERY_URL; // The call itself reports the error.
    }
  }

  return {
    specificationVersion: "v4",
    provider: OWN_PROVIDER,
    modelId: named.id,
    supportedUrls: lazily(supportedUrls),
    doGenerate: (params) =>
      placed(params, async (model, pruned) => {
        const result = await model.doGenerate(pruned);
        const modelId = result.response?.modelId ?? model.modelId;
        return { result: () => ({ ...result, response: { ...result.response, modelId } }) };
      }),
    doStream: (params) => placed(params, streamed),
  };
}
