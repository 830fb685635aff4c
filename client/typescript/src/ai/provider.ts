/** An AI SDK provider whose models are callprep's ids. Making a model asks nothing; calling it does. */

import { invalid } from "../errors.js";
import type { Kind } from "../models.js";
import { fields, text } from "../options.js";
import { Named } from "./calls.js";
import { Deferred } from "./deferred.js";
import { KINDS } from "./kinds.js";
import { languageModel } from "./language.js";
import { adapterOf, type MiddlewareOptions } from "./middleware.js";
import { isInstance, type Providers, type SdkModel } from "./sdk-model.js";

type Upload = "files" | "skills";

export interface ProviderOptions extends Omit<MiddlewareOptions, "model"> {
  /** The providers that calls may go to, by callprep's names for them. */
  providers: Providers;
  /** One provider of the config to stand for: with `"team"`, the id `fast` is `team:fast`. */
  scope?: string;
  /** The config's `separator`. Default: `:`. */
  separator?: string;
}

export type CallprepProvider = {
  (id: string): SdkModel<"language">;
  readonly specificationVersion: "v4";
} & { [K in Exclude<Kind, Upload> as `${K}Model`]: (id: string) => SdkModel<K> } & {
  /** `provider` is one of the config. Default: `scope`, or the only instance that takes uploads. */
  [K in Upload]: (provider?: string) => SdkModel<K>;
};

export function createProvider({
  providers,
  scope,
  separator,
  ...options
}: ProviderOptions): CallprepProvider {
  if (Object(providers) !== providers) throw invalid("providers", "is required, as in { openai }");
  if ("model" in options) throw invalid("model", "is no option here; each call names its own");
  fields("", { scope, separator }, { scope: text, separator: text });
  const setup = { adapter: adapterOf(options), providers, separator: separator ?? ":" };
  const prefix = scope ? scope + setup.separator : "";

  function deferred<K extends keyof typeof KINDS>(kind: K, id: string): SdkModel<K> {
    return KINDS[kind](new Deferred(setup, kind, id));
  }

  function onlyUploader(kind: Upload): string {
    const able = Object.entries(providers).filter(([, each]) => isInstance(each) && kind in each);
    if (able.length === 1) return able[0][0];
    throw invalid(
      "scope",
      `is needed to tell whose ${kind} are meant, or else ${kind}("PROVIDER")`,
    );
  }

  const language = (id: string) => languageModel(new Named(setup, "language", prefix + id));
  const factories = (Object.keys(KINDS) as (keyof typeof KINDS)[]).map((kind) =>
    kind === "files" || kind === "skills"
      ? [kind, (provider?: string) => deferred(kind, provider ?? scope ?? onlyUploader(kind))]
      : [`${kind}Model`, (id: string) => deferred(kind, prefix + id)],
  );
  return Object.assign((id: string) => language(id), {
    specificationVersion: "v4",
    languageModel: language,
    ...Object.fromEntries(factories),
  });
}
