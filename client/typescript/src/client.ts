/** The client. No call changes its arguments, and every failure is a `CallprepError`. */

import { create, type MessageInitShape, type MessageShape } from "@bufbuild/protobuf";
import type { ModelMessage } from "ai";
import { connect, type Settings } from "./connection.js";
import { Conversation } from "./conversation.js";
import { invalid } from "./errors.js";
import type { ListedModel } from "./gen/callprep/v1/models_pb.js";
import { type Report, ReportSchema } from "./gen/callprep/v1/pruning_pb.js";
import { CallprepService } from "./gen/callprep/v1/service_pb.js";
import type { PrunedMessages } from "./history.js";
import { isRecord, listed, stringify, withoutTransport } from "./json.js";
import { type Kind, type ResolvedModel, readKind, resolved } from "./models.js";
import { choice, type Format, fields, type PruneOptions, readPolicy, text } from "./options.js";
import { patched } from "./patch.js";
import { type CallOptions, Transport } from "./transport.js";

const PAGE_SIZE = 1000;
const { pruneStream: _, ...UNARY } = CallprepService.method;
type Unary = typeof UNARY;

/** A new body, in which untouched values are the caller's own objects, and what was done. */
export interface PrunedRequest<R> {
  request: R;
  report: Report;
}

/** A connection to `HOST:PORT`, `unix:PATH`, or an array of these, which take turns. */
export class Client implements Disposable {
  readonly #transport: Transport;

  constructor(address: string | readonly string[] = "127.0.0.1:50051", settings: Settings = {}) {
    this.#transport = new Transport(connect(address, settings));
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
    const { patch, report } = await this.#pruneJson(stringify(list), true, { format, ...rest });
    return { messages: patched(list, patch), report };
  }

  /** Prune a whole request body: an object, or JSON text. The same kind comes back. */
  async pruneRequest<R extends object | string>({
    request,
    ...rest
  }: { request: R; format: Format } & PruneOptions & CallOptions): Promise<PrunedRequest<R>> {
    if (typeof request === "string") {
      // Protobuf has no lone surrogates, but JSON has an escape for them.
      const escaped = request.isWellFormed()
        ? request
        : request.replace(/\p{Surrogate}/gu, (half) => JSON.stringify(half).slice(1, -1));
      const { json, report } = await this.#pruneJson(escaped, false, rest);
      return { request: json as R, report };
    }
    if (Array.isArray(request)) throw invalid("request", "is an array; messages go to prune");
    const json = stringify(withoutTransport(request));
    // The caller may append to the list that comes back, even if nothing was pruned from it.
    const root = Object.fromEntries(
      Object.entries(request).map(([key, value]) => [
        key,
        Array.isArray(value) ? [...value] : value,
      ]),
    );
    const { patch, report } = await this.#pruneJson(json, true, rest);
    return { request: patched(root, patch) as R, report };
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
    const requestJson = request === undefined ? "" : stringify(withoutTransport(request));
    return new Conversation(this.#transport, { ...readPolicy(format, options), requestJson });
  }

  /** Follow an id or alias to its provider and model. `settings` override the alias's. */
  async resolveModel<K extends Kind = "language">(
    id: string,
    { signal, ...given }: { kind?: K; settings?: object } & CallOptions = {},
  ): Promise<ResolvedModel<NoInfer<K>>> {
    const { kind, settings = "" } = fields("", given, {
      kind: readKind,
      settings: (field, value) => {
        if (isRecord(value)) return stringify(value);
        throw invalid(field, "must be an object, such as { temperature: 0 }");
      },
    });
    const overrides = { case: "settingsJson", value: settings } as const;
    const request = { id: text("id", id), kind, overrides };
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
