/** A model of any kind that is resolved each time the SDK calls it or awaits one of its limits. */

import * as ai from "ai";
import type { Routing } from "../gen/callprep/v1/prepare_pb.js";
import { OWN_PROVIDER } from "../model-names.js";
import type { Kind, ResolvedModel } from "../models.js";
import { asSdkError, failed, lazily, Named } from "./calls.js";
import { bareModel, type SdkModel, toSdkModel } from "./sdk-model.js";

/** The options of any call. */
export interface CallParams {
  abortSignal?: AbortSignal;
  headers?: object;
  providerOptions?: Record<string, Record<string, unknown>>;
}

/** The chunks of one `embedMany` share their `headers` object, and nothing else. */
const firstChunks = new WeakMap<object, Routing>();

export class Deferred<K extends Kind> extends Named<K> {
  readonly identity = {
    specificationVersion: "v4",
    provider: OWN_PROVIDER,
    modelId: this.id,
  } as const;

  async real(): Promise<SdkModel<K>> {
    return bareModel(this.modelOf((await this.peek()).destination), this.setup.providers);
  }

  /** A property of the real model, for the SDK to await. */
  property<T>(key: string | symbol): PromiseLike<T> {
    return lazily(async () => Reflect.get(await this.real(), key) as T);
  }

  /** A method of the real model, or a number in its place, as in `maxImagesPerCall`. */
  limit(key: string): () => Promise<number | undefined> {
    return async () => {
      const model = await this.real();
      const limit: unknown = Reflect.get(model, key);
      const modelId = Reflect.get(model, "modelId");
      return typeof limit === "function" ? limit.call(model, { modelId }) : limit;
    };
  }

  /** What the adapter is told of a call. */
  described({ abortSignal, providerOptions }: CallParams) {
    const { routingKey = this.setup.adapter.options.routingKey } =
      providerOptions?.[OWN_PROVIDER] ?? {};
    return { options: { routingKey: routingKey as string | undefined }, signal: abortSignal };
  }

  place<C extends CallParams, T>(
    call: C,
    use: (model: SdkModel<K>, call: C, resolved: ResolvedModel<K>) => PromiseLike<T>,
  ): Promise<T> {
    const placing = this.call(this.described(call)).place(
      async ({ routing, destination }, abortSignal) => {
        if (this.kind === "embedding" && call.headers) {
          // All vectors are of the first chunk's model, even if the alias changes between chunks.
          const first = firstChunks.get(call.headers) ?? routing;
          firstChunks.set(call.headers, first);
          destination =
            first.destinations.find(({ id }) => id === destination.id) ?? first.destinations[0];
        }
        const resolved = this.modelOf(destination);
        const model = toSdkModel(resolved, this.setup.providers);
        return use(model, { ...call, abortSignal }, resolved).then(
          (value) => ({ result: () => value }),
          failed,
        );
      },
    );
    return placing.catch(asSdkError);
  }

  /** The method of this name, on whichever model takes the call. */
  method<T>(name: (keyof SdkModel<K> & string) | "doStream"): (call: CallParams) => Promise<T> {
    return (call) =>
      this.place(call, async (model, each, { provider }) => {
        const method: unknown = Reflect.get(model, name);
        if (typeof method === "function") return method(each);
        throw new ai.UnsupportedFunctionalityError({ functionality: `${name} at ${provider}` });
      });
  }
}
