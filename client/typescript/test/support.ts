/** A real server for a test file, sample messages and mock models. */

import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import type { ModelMessage } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { Client } from "callprep-client";

export const PACKAGE = join(import.meta.dirname, "../..");
export const ROOT = join(PACKAGE, "../..");

/** A server on a free loopback port, and a client of it, until the file's tests end. */
export async function serve(config = join(PACKAGE, "test/models.yaml")) {
  const flags = ["--config", config, "--listen", "127.0.0.1:0", "--drain-delay", "0"];
  const server = spawn(join(ROOT, ".venv/bin/callprep"), ["serve", ...flags]);
  after(() => server.kill("SIGINT"));
  let log = "";
  for await (const line of createInterface(server.stderr)) {
    log += `${line}\n`;
    const { message, address } = line.startsWith("{") && JSON.parse(line);
    if (message !== "serving") continue;
    const client = new Client(address);
    after(() => client.close());
    return { address: address as string, client };
  }
  throw new Error(`the server did not start:\n${log}`);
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
