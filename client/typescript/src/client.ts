/** The client. No call changes its arguments, and every failure is a `CallprepError`. */

import { create, type MessageInitShape, type MessageShape } from "@bufbuild/protobuf";
import type { ModelMessage } from "ai";
import { Adapter, type AdapterOptions, Shared } from "./adapter/adapter.js";
import { createFetch, type FetchOptions } from "./adapter/fetch.js";
import { Conversation } from "./conversation.js";
import { invalid } from "./errors.js";
import type { ListedModel } from "./gen/callprep/v1/models_pb.js";
import { type Report, ReportSchema } from "./gen/callprep/v1/pruning_pb.js";
import { CallprepService } from "./gen/callprep/v1/service_pb.js";
import type { PrunedMessages } from "./history.js";
import {
  type Container,
  isRecord,
  listed,
  stringify,
  wellFormed,
  withoutTransport,
} from "./json.js";
import { isModel } from "./model-names.js";
import { type Kind, type ResolvedModel, readKind, resolved } from "./models.js";
import { choice, type Format, fields, type PruneOptions, readPolicy, text } from "./options.js";
import { patched } from "./patch.js";
import { sdkBody, withMessages } from "./sdk-call.js";
import { connect, type Settings } from "./transport/connection.js";
import { type CallOptions, Transport } from "./transport/transport.js";

const PAGE_SIZE = 1000;
const { pruneStream: _, prepareStream: __, ...UNARY } = CallprepService.method;
type Unary = typeof UNARY;

/** A new body, in which untouched values are the caller's own objects, and what was done. */
export interface PrunedRequest<R> {
  request: R;
  report: Report;
}

/** A body to send as it is, and where to send it. */
export interface PreparedCall<R> extends PrunedRequest<R> {
  /** Absent: the body's model is none that the config or the catalog knows. */
  model?: ResolvedModel<"language">;
  /** Headers to send with it: the alias's, and any beta that the body needs. */
  headers: Record<string, string>;
}

type BodyCall<R> = { request: R; format: Format } & PruneOptions & CallOptions;

/** A copy of the body and of its lists, to which the caller may append whatever was pruned. */
function copyOf(request: unknown): Container {
  if (Array.isArray(request)) throw invalid("request", "is an array; messages go to prune");
  if (!isRecord(request)) throw invalid("request", "must be an object");
  return Object.fromEntries(
    Object.entries(request).map(([key, value]) => [key, Array.isArray(value) ? [...value] : value]),
  );
}

/** An SDK's model may be any provider's. In a body, one that callprep does not know is no error. */
function withModelInBody<O extends PruneOptions>(call: Container, options: O): [Container, O] {
  if (!isModel(options.model)) return [call, options];
  return [
    { ...call, model: options.model },
    { ...options, model: undefined },
  ];
}

/** A connection to `HOST:PORT`, `unix:PATH`, an HTTP URL, or an array of these, which take turns. */
export class Client implements Disposable {
  readonly #transport: Transport;
  readonly #shared: Shared;

  constructor(address: string | readonly string[] = "127.0.0.1:50051", settings: Settings = {}) {
    this.#transport = new Transport(connect(address, settings));
    this.#shared = new Shared(this.#transport);
  }

  /** The AI SDK's `pruneMessages`, with provider rules and token budgets. */
  async pruneMessages(
    call: { messages: readonly ModelMessage[] } & PruneOptions & CallOptions,
  ): Promise<ModelMessage[]> {
    return (await this.prune(call)).messages;
  }

  /** Prune messages of any format, and say what was done. The default format is `ai-sdk`. */
  async prune<M>({
    messages,
    format = "ai-sdk",
    ...rest
  }: { messages: readonly M[]; format?: Format } & PruneOptions & CallOptions): Promise<
    PrunedMessages<M>
  > {
    const list = listed(messages);
    if (format === "ai-sdk" && isModel(rest.model)) {
      const call = { request: { messages: list }, format, ...rest };
      const { request, report } = await this.pruneRequest(call);
      return { messages: request.messages, report };
    }
    const { patch, report } = await this.#pruneJson(stringify(list), true, { format, ...rest });
    return { messages: patched(list, patch), report };
  }

  /**
   * Prune a whole request body: an object, or JSON text. The same kind comes back. In the `ai-sdk`
   * format, a body is the options of `generateText`.
   */
  async pruneRequest<R extends object | string>({
    request,
    ...rest
  }: BodyCall<R>): Promise<PrunedRequest<R>> {
    if (typeof request === "string") {
      const { json, report } = await this.#pruneJson(wellFormed(request), false, rest);
      return { request: json as R, report };
    }
    const root = copyOf(request);
    if (rest.format !== "ai-sdk" || !(root.messages ?? root.prompt)) {
      const json = stringify(withoutTransport(root));
      const { patch, report } = await this.#pruneJson(json, true, rest);
      return { request: patched(root, patch) as R, report };
    }
    const [call, options] = withModelInBody(root, rest);
    const body = await sdkBody(call);
    const { patch, report } = await this.#pruneJson(stringify(body), true, options);
    return { request: withMessages(root, patched(body, patch).messages as []) as R, report };
  }

  /** Turn a provider's body into the one to send: its alias resolved and applied, and pruned. */
  async prepareCall<R extends object | string>({
    request,
    format,
    signal,
    ...options
  }: BodyCall<R>): Promise<PreparedCall<R>> {
    const root = typeof request === "string" ? undefined : copyOf(request);
    const json = root ? stringify(withoutTransport(root)) : wellFormed(request as string);
    const call = { json, editsOnly: Boolean(root), ...readPolicy(format, options) };
    const answer = await this.call("prepareCall", call, { signal });
    const [model, ...failover] = answer.targets.flatMap((target) => target.model ?? []);
    return {
      request: (root ? patched(root, answer.patch) : answer.json) as R,
      model: model && resolved("language", { ...model, failover }),
      headers: model?.settings?.headers ?? {},
      report: answer.report ?? create(ReportSchema),
    };
  }

  /** A `fetch` for a vendor's own SDK, which prepares each model call on its way. */
  fetch(options: FetchOptions = {}): typeof globalThis.fetch {
    return createFetch(this.#shared, options);
  }

  /** @internal For `callprep-client/ai`. */
  adapter(options: AdapterOptions): Adapter {
    return new Adapter(this.#shared, options);
  }

  async #pruneJson(
    json: string,
    editsOnly: boolean,
    { format, signal, ...options }: { format: Format } & PruneOptions & CallOptions,
  ) {
    const request = { json, editsOnly, ...readPolicy(format, options) };
    const answer = await this.call("pruneJson", request, { signal });
    return { ...answer, report: answer.report ?? create(ReportSchema) };
  }

  /** Start an agent run. `request` is the body without its messages, so that it counts too. */
  conversation({
    format = "ai-sdk",
    request,
    ...options
  }: { format?: Format; request?: object } & PruneOptions = {}): Conversation {
    const root = copyOf(request ?? {});
    if (format !== "ai-sdk") {
      const json = request ? stringify(withoutTransport(root)) : "";
      return new Conversation(this.#transport, readPolicy(format, options), json);
    }
    const [call, rest] = withModelInBody(root, options);
    const policy = readPolicy(format, rest);
    const json = sdkBody(call).then((body) => stringify({ ...body, messages: undefined }));
    return new Conversation(this.#transport, policy, json);
  }

  /** Follow an id or alias to its provider and model. `settings` override the alias's. */
  async resolveModel<K extends Kind = "language">(
    id: string,
    { signal, ...given }: { kind?: K; settings?: object; routingKey?: string } & CallOptions = {},
  ): Promise<ResolvedModel<NoInfer<K>>> {
    const {
      kind,
      routingKey,
      settings = "",
    } = fields("", given, {
      kind: readKind,
      routingKey: text,
      settings: (field, value) => {
        if (isRecord(value)) return stringify(value);
        throw invalid(field, "must be an object, such as { temperature: 0 }");
      },
    });
    const overrides = { case: "settingsJson", value: settings } as const;
    const request = { id: text("id", id), kind, overrides, routingKey };
    const answer = await this.call("resolveModel", request, { signal });
    return resolved(given.kind ?? ("language" as K), answer);
  }

  /** The aliases and known models that pass the filters, from every page. */
  async listModels({
    signal,
    ...given
  }: { provider?: string; kind?: Kind; capability?: string } & CallOptions = {}): Promise<
    ListedModel[]
  > {
    const filters = fields("", given, { provider: text, kind: readKind, capability: text });
    const models: ListedModel[] = [];
    let pageToken = "";
    do {
      const request = { ...filters, pageSize: PAGE_SIZE, pageToken };
      const page = await this.call("listModels", request, { signal });
      models.push(...page.models);
      pageToken = page.nextPageToken;
    } while (pageToken);
    return models;
  }

  /** Make any unary call with the generated types, and the usual retries and errors. */
  async call<N extends keyof Unary>(
    rpc: N,
    request: MessageInitShape<Unary[N]["input"]>,
    { signal }: CallOptions = {},
  ): Promise<MessageShape<Unary[N]["output"]>> {
    const method = choice<Unary[keyof Unary]>(UNARY)("rpc", rpc) as Unary[N];
    return this.#transport.call<Unary[N]["input"], Unary[N]["output"]>(method, request, signal);
  }

  /** Close the connection, which ends its calls and conversations. */
  close(): void {
    this.#transport.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
