/** A real server for a test file, sample messages and mock models. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";
import { APICallError, customProvider, type ModelMessage, wrapLanguageModel } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { Client } from "callprep-client";
import type { Provider } from "callprep-client/ai";

export const PACKAGE = join(import.meta.dirname, "../..");
export const ROOT = join(PACKAGE, "../..");

/** A server on free loopback ports, and a client of it, until the test or the file's tests end. */
export async function serve(config = join(PACKAGE, "test/models.yaml")) {
  const ports = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"];
  const flags = ["--config", config, ...ports, "--drain-delay", "0"];
  const server = spawn(join(ROOT, ".venv/bin/callprep"), ["serve", ...flags]);
  after(() => server.kill("SIGKILL"));
  let log = "";
  for await (const line of createInterface(server.stderr)) {
    log += `${line}\n`;
    const { message, address, http_address } = line.startsWith("{") && JSON.parse(line);
    if (message !== "serving") continue;
    server.stderr.resume();
    const client = new Client(address);
    after(() => client.close());
    return { address: address as string, url: `http://${http_address}`, client, server };
  }
  throw new Error(`the server did not start:\n${log}`);
}

/** A TCP relay to `address`, which keeps all that callers send through it. */
export async function tap(address: string) {
  const [host, port] = address.split(":");
  const chunks: Buffer[] = [];
  const relay = createServer((near) => {
    const far = connect(Number(port), host);
    near.on("data", (chunk) => chunks.push(chunk));
    for (const socket of [near, far]) socket.unref().on("error", () => {});
    near.pipe(far).pipe(near);
  });
  await once(relay.listen(0, host).unref(), "listening");
  const client = new Client(`${host}:${(relay.address() as AddressInfo).port}`);
  after(() => client.close());
  /** What has been sent since this was last called. */
  const sent = () => Buffer.concat(chunks.splice(0));
  return { client, sent };
}

/** Wait until `check` gives true. */
export async function eventually(check: () => Promise<boolean>): Promise<void> {
  const giveUp = Date.now() + 20_000;
  while (!(await check())) {
    assert.ok(Date.now() < giveUp, "it never came true");
    await setTimeout(50);
  }
}

export function user(content: string): ModelMessage {
  return { role: "user", content };
}

/** A call with reasoning and text, and its result. */
export function step(id: number, toolName = "read", value = "ok"): ModelMessage[] {
  const call = { toolCallId: `c${id}`, toolName };
  return [
    {
      role: "assistant",
      content: [
        { type: "reasoning", text: "hm" },
        { type: "text", text: `Step ${id}` },
        { type: "tool-call", ...call, input: {} },
      ],
    },
    { role: "tool", content: [{ type: "tool-result", ...call, output: { type: "text", value } }] },
  ];
}

/** A seeded source of whole numbers below a bound. */
export function seeded(seed: number): (bound: number) => number {
  let state = seed;
  return (bound) => {
    state = (state * 48271) % 2147483647;
    return state % bound;
  };
}

/** A model that calls the tool `read` so many times, and then answers. */
export function scriptedModel(calls: number, text = "Done"): MockLanguageModelV4 {
  const usage = {
    inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: 1, text: 1, reasoning: 0 },
  };
  const model: MockLanguageModelV4 = new MockLanguageModelV4({
    doGenerate: async () => {
      const turn = model.doGenerateCalls.length;
      const call = {
        type: "tool-call",
        toolCallId: `c${turn}`,
        toolName: "read",
        input: "{}",
      } as const;
      return {
        content:
          turn > calls ? [{ type: "text", text }] : [{ type: "reasoning", text: "hm" }, call],
        finishReason: { unified: turn > calls ? "stop" : "tool-calls", raw: undefined },
        usage,
        warnings: [],
      };
    },
  });
  return model;
}

/** A provider that answers for any id, and notes the ids and calls. `fail` may throw. */
export function mock(fail?: (call: MockLanguageModelV4["doGenerateCalls"][number]) => void) {
  const calls: (MockLanguageModelV4["doGenerateCalls"][number] & { modelId: string })[] = [];
  const languageModel = (modelId: string) =>
    wrapLanguageModel({
      model: scriptedModel(0),
      modelId,
      middleware: {
        async transformParams({ params }) {
          calls.push({ ...params, modelId });
          fail?.(params);
          return params;
        },
      },
    });
  return Object.assign({ ...customProvider({}), languageModel } satisfies Provider, { calls });
}

export function failing(statusCode?: number, responseBody = "") {
  const failure = { message: "no", url: "", requestBodyValues: {}, statusCode, responseBody };
  return () => {
    throw new APICallError({ ...failure, isRetryable: statusCode ? undefined : true });
  };
}
