/** The conformance runner. tests/conformance/README.md gives the protocol. */

import { fromJson, type JsonValue, toJson } from "@bufbuild/protobuf";
import {
  CallprepError,
  Client,
  type Conversation,
  type Format,
  type Kind,
  type PrunedMessages,
  type PruneOptions,
  type Report,
  type ResolvedModel,
} from "callprep-client";
import { ReportSchema } from "callprep-client/v1/pruning";
import { CallprepService } from "callprep-client/v1/service";
import { parse, stringify } from "#json";

interface Line {
  address: string | string[];
  rpc: string;
  request: JsonValue;
  format: Format;
  options: PruneOptions;
  messages: string[];
  body: string;
  id: string;
  kind: Kind;
  settings?: string;
  routingKey?: string;
  providers?: Record<string, string>;
  fallback?: Record<string, string>;
  shadow?: boolean;
  patienceMs?: number;
  answerTimeoutMs?: number;
  url: string;
  headers: Record<string, string>;
  onto: "full" | "pruned" | "nothing";
}

let connect = () => new Client();
let client = connect();
let run: Conversation | undefined;
let adapted = fetch;
let reports: Report[] = [];
let outage = false;
let lists: Partial<Record<Line["onto"], unknown[]>>;
let repeat: number | undefined;
let nanos: number[];

async function timed<T>(call: () => Promise<T>): Promise<T> {
  for (;;) {
    const started = process.hrtime.bigint();
    const result = await call();
    if (nanos.push(Number(process.hrtime.bigint() - started)) >= (repeat ?? 1)) return result;
  }
}

function prunedList({ messages, report }: PrunedMessages<unknown>) {
  return { messages: messages.map(stringify), report: toJson(ReportSchema, report) };
}

const idOf = ({ provider, modelId }: ResolvedModel) => `${provider}:${modelId}`;

const OPS: Record<string, (line: Line) => Promise<unknown>> = {
  async connect({ address, ...settings }) {
    client.close();
    connect = () => new Client(address, settings as object);
    client = connect();
    return {};
  },
  async call({ rpc, request }) {
    const name = (rpc[0].toLowerCase() + rpc.slice(1)) as "pruneJson";
    const { input, output } = CallprepService.method[name];
    const message = fromJson(input, request);
    return toJson(output, await timed(() => client.call(name, message)));
  },
  async pruneMessages({ format, messages, options }) {
    const call = { format, messages: messages.map(parse), ...options };
    return prunedList(await timed(() => client.prune(call)));
  },
  async pruneRequest({ format, body, options }) {
    const call = { format, request: parse(body) as object, ...options };
    const { request, report } = await timed(() => client.pruneRequest(call));
    return { body: stringify(request), report: toJson(ReportSchema, report) };
  },
  async prepareCall({ format, body, options }) {
    const call = { format, request: parse(body) as object, ...options };
    const { request, model, report } = await timed(() => client.prepareCall(call));
    const targets = model ? [model, ...model.failover].map(idOf) : [];
    return { body: stringify(request), report: toJson(ReportSchema, report), targets };
  },
  async resolveModel({ id, kind, routingKey, settings = "{}" }) {
    const call = { kind, routingKey, settings: parse(settings) as object };
    const { provider, modelId, ...model } = await timed(() => client.resolveModel(id, call));
    const failover = model.failover.map(idOf);
    return { provider, modelId, settings: stringify(model.settings), failover };
  },
  async adapter({ options, patienceMs, ...own }) {
    // A case's new adapter knows nothing, and the adapters of one client share what they know.
    client.close();
    client = connect();
    adapted = client.fetch({
      ...options,
      ...(own as object),
      waitMs: patienceMs,
      onReport: (report) => reports.push(report),
      onOutage() {
        outage = true;
      },
    });
    return {};
  },
  async post({ url, headers, body }) {
    const answer = await timed(async () => {
      [reports, outage] = [[], false];
      try {
        const response = await adapted(url, { method: "POST", headers, body });
        return { status: response.status, text: await response.text() };
      } catch {
        return { status: 0, text: "" };
      }
    });
    return { ...answer, reports: reports.map((each) => toJson(ReportSchema, each)), outage };
  },
  async listModels(filters) {
    return { ids: (await timed(() => client.listModels(filters))).map((model) => model.id) };
  },
  async conversation({ format, options, body }) {
    run?.close();
    run = client.conversation({
      format,
      request: body ? (parse(body) as object) : undefined,
      ...options,
    });
    lists = {};
    return {};
  },
  async step({ messages, onto }) {
    const full = (lists[onto] ?? []).concat(messages.map(parse));
    const result = await (run as Conversation).prune(full);
    lists = { full, pruned: result.messages };
    return prunedList(result);
  },
};

async function answer(text: string): Promise<object> {
  const { op, repeat: times, ...line } = JSON.parse(text);
  [repeat, nanos] = [times, []];
  try {
    return { result: await OPS[op](line), nanos: repeat && nanos };
  } catch (error) {
    if (!(error instanceof CallprepError)) throw error;
    const { code, reason, message, metadata } = error;
    return { error: { code, reason, message, metadata } };
  }
}

// Not `readline`, which also ends a line at U+2028.
let pending = "";
for await (const chunk of process.stdin.setEncoding("utf8")) {
  const [first, ...rest] = chunk.split("\n");
  pending += first;
  for (const start of rest) {
    console.log(JSON.stringify(await answer(pending)));
    pending = start;
  }
}
client.close();
