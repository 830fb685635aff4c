import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeEach, test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { Client, type Report } from "callprep-client";
import { createProvider, pruneMiddleware, toSdkModel } from "callprep-client/ai";
import { z } from "zod";
import { eventually, failing, mock, serve, step, tap, user } from "./support.js";

const { address } = await serve();
// A client remembers conversations and failing models, so each test has its own.
let client: Client;
beforeEach(() => {
  client?.close();
  client = new Client(address);
});
const HISTORY = [
  user("Go"),
  ...[1, 2, 3, 4].flatMap((id) => step(id, "read", `${id} word\n`.repeat(300))),
];

test("it works in a registry, as the default provider, and for one provider of the config", async (t) => {
  const openai = mock();
  const callprep = createProvider({ client, providers: { openai } });
  const team = createProvider({ client, providers: { openai }, scope: "team" });
  const registry = ai.createProviderRegistry({ callprep, team });
  globalThis.AI_SDK_DEFAULT_PROVIDER = callprep;
  t.after(() => delete globalThis.AI_SDK_DEFAULT_PROVIDER);
  const models = [
    registry.languageModel("callprep:team:agent"),
    registry.languageModel("team:agent"),
  ];
  for (const model of [...models, "team:agent", team("agent")]) {
    assert.equal((await ai.generateText({ model, prompt: "Go" })).response.modelId, "gpt-4o");
    const { temperature, prompt } = openai.calls.pop() ?? assert.fail();
    assert.deepEqual([temperature, prompt[0].content], [0.5, "Be brief."]);
  }
  const streamed = ai.streamText({ model: "team:agent", prompt: "Go" });
  assert.equal(await streamed.text, "Done", "the alias's middleware simulates the stream");
});

test("a name that does not resolve is the SDK's own error", async () => {
  const callprep = createProvider({ client, providers: {} });
  const failure = (id: string) =>
    ai.generateText({ model: callprep(id), prompt: "Go" }).catch((e) => e);
  const noModel = await failure("team:agnet");
  assert.ok(ai.NoSuchModelError.isInstance(noModel));
  assert.match(noModel.message, /agent/);
  assert.ok(ai.NoSuchProviderError.isInstance(await failure("taem:agent")));
  assert.ok(ai.NoSuchProviderError.isInstance(await failure("team:agent")));
  const model = callprep.embeddingModel("team:agent");
  await assert.rejects(ai.embedMany({ model, values: ["a"] }), { modelType: "embeddingModel" });
});

test("a change of the alias shows in the next call of a model that was made before", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "callprep-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const config = join(folder, "models.yaml");
  const pointAt = (id: string) =>
    writeFileSync(config, `providers: {team: {languageModels: {a: "${id}"}}}`);
  pointAt("openai:gpt-4o");
  const own = await serve(config);
  const [openai, anthropic] = [mock(), mock()];
  const model = createProvider({ client: own.client, providers: { openai, anthropic } })("team:a");
  await ai.generateText({ model, prompt: "Go" });
  pointAt("anthropic:claude-haiku-4-5");
  await eventually(async () => (await own.client.resolveModel("team:a")).provider === "anthropic");
  await ai.generateText({ model, prompt: "Go" });
  assert.deepEqual([openai.calls.length, anthropic.calls.length], [1, 1]);
});

test("a split follows the routing key, or else the first user message", async () => {
  const openai = mock();
  const reports: Report[] = [];
  const onReport = (report: Report) => reports.push(report);
  const model = createProvider({ client, providers: { openai }, onReport })("team:canary");
  const chosen = async (messages: ai.ModelMessage[], routingKey?: string) => {
    await ai.generateText({ model, messages, providerOptions: { callprep: { routingKey } } });
    const { modelId, providerOptions } = openai.calls.pop() ?? assert.fail();
    assert.equal(reports.pop()?.model, `openai:${modelId}`);
    assert.deepEqual(providerOptions, {});
    return modelId;
  };
  const seen = new Set<string>();
  for (let run = 0; run < 12; run++) {
    const routingKey = `user-${run}`;
    const { modelId } = await client.resolveModel("team:canary", { routingKey });
    assert.equal(await chosen([user("Go")], routingKey), modelId);
    const first = await chosen([user(`Task ${run}`)]);
    assert.equal(await chosen([user(`Task ${run}`), ...step(1), user("More")]), first);
    seen.add(first);
  }
  assert.equal(seen.size, 2);
});

for (const status of [429, 529, undefined]) {
  test(`after ${status ?? "no connection"}, the next allowed model gets a request of its own`, async () => {
    const [openai, anthropic] = [mock(failing(status)), mock()];
    const models: string[] = [];
    const onReport = ({ model }: Report) => models.push(model);
    const model = createProvider({ client, providers: { openai, anthropic }, onReport })(
      "team:sturdy",
    );
    await ai.generateText({ model, prompt: "Go", maxRetries: 0 });
    assert.deepEqual(models, ["openai:gpt-4o", "anthropic:claude-sonnet-4-5"]);
    assert.equal(anthropic.calls[0].prompt[0].content, "Be brief.");
  });
}

test("the last provider's error is the call's, and a 401 is no reason to fail over", async () => {
  for (const [first, last] of [
    [500, 503],
    [401, 401],
  ]) {
    const providers = { openai: mock(failing(first)), anthropic: mock(failing(503)) };
    const model = createProvider({ client, providers })("team:sturdy");
    await assert.rejects(ai.generateText({ model, prompt: "Go", maxRetries: 0 }), {
      statusCode: last,
    });
  }
});

test("a request that is too long is fitted tighter once, and so are the run's later ones", async () => {
  const tooLong = failing(
    400,
    '{"error":{"message":"prompt is too long: 4000 tokens > 3000 maximum"}}',
  );
  const openai = mock(({ prompt }) => JSON.stringify(prompt).length > 9000 && tooLong());
  const model = ai.wrapLanguageModel({
    model: openai.languageModel("unheard-of"),
    middleware: pruneMiddleware({ client }),
  });
  await ai.generateText({ model, messages: HISTORY });
  assert.equal(openai.calls.length, 2);
  await ai.generateText({ model, messages: [...HISTORY, user("More")] });
  assert.equal(openai.calls.length, 3);

  const other = mock(failing(400, "bad temperature"));
  const refused = createProvider({ client, providers: { openai: other } })("team:agent");
  await assert.rejects(ai.generateText({ model: refused, messages: HISTORY }), { statusCode: 400 });
  assert.equal(other.calls.length, 1);
});

test("a refusal fails the call, and a mistyped option is refused at once", async () => {
  const openai = mock();
  const model = createProvider({ client, providers: { openai }, maxInputTokens: 2 })("team:agent");
  await assert.rejects(ai.generateText({ model, prompt: "Go" }), { reason: "BUDGET_TOO_SMALL" });
  assert.equal(openai.calls.length, 0);
  const mistyped = { client, maxTokens: 2 };
  assert.throws(() => pruneMiddleware(mistyped), { metadata: { field: "maxTokens" } });
});

test("a step sends only what is new, and never a key", async () => {
  const { client, sent } = await tap(address);
  const model = createProvider({ client, providers: { openai: mock() } })("team:agent");
  const call = {
    model,
    headers: { "x-own": "SECRET" },
    providerOptions: { gateway: { byok: { openai: [{ apiKey: "SECRET" }] } } },
    tools: {
      read: ai.tool({ inputSchema: z.object({}) }),
      mcp: createOpenAI().tools.mcp({
        serverLabel: "a",
        serverUrl: "http://127.0.0.1:1",
        authorization: "SECRET",
      }),
    },
  };
  await ai.generateText({ ...call, messages: HISTORY });
  const first = sent();
  assert.ok(first.length > 9000 && !first.includes("SECRET"));
  await ai.generateText({ ...call, prompt: "Another run, in between" });
  sent();
  await ai.generateText({ ...call, messages: [...HISTORY, ...step(5)] });
  assert.ok(sent().length < 1000);
});

test("a model that cannot fetch a URL gets the file, and one that can gets the URL", async (t) => {
  const link = new URL("https://files.example/a.png");
  const bytes = new Uint8Array([1, 2, 3]);
  const download = t.mock.method(globalThis, "fetch", async () => new Response(bytes));
  const able = (provider: ReturnType<typeof mock>) =>
    ai.wrapProvider({
      provider,
      languageModelMiddleware: { overrideSupportedUrls: () => ({ "image/*": [/^https:/] }) },
    });
  const [openai, anthropic] = [mock(failing(500)), mock()];
  const model = createProvider({ client, providers: { openai: able(openai), anthropic } })(
    "team:sturdy",
  );
  const content = [{ type: "file", data: link, mediaType: "image/png" } as const];
  await ai.generateText({ model, messages: [{ role: "user", content }] });
  assert.partialDeepStrictEqual(openai.calls[0].prompt[1].content, [{ data: { url: link } }]);
  assert.partialDeepStrictEqual(anthropic.calls[0].prompt[1].content, [{ data: { data: bytes } }]);
  assert.equal(download.mock.callCount(), 1);
});

test("a provider that the config has moved is followed by a function, and refused otherwise", async () => {
  const resolved = await client.resolveModel("team:moved");
  const stale = createOpenAI({ name: "xai", baseURL: "http://127.0.0.1:1/v1" });
  const wrapped = ai.wrapProvider({ provider: stale, languageModelMiddleware: {} });
  for (const xai of [stale, wrapped, () => stale]) {
    assert.throws(() => toSdkModel(resolved, { xai }), {
      message: /at http:..127.0.0.1:2.proxy.v1,/,
    });
  }
  toSdkModel(resolved, { xai: createOpenAI({ baseURL: `${resolved.baseUrl}/` }) });

  const urls: unknown[] = [];
  const fetch = async (url: unknown) => new Response("", { status: 400 + urls.push(url) });
  const model = createProvider({
    client,
    providers: { xai: ({ baseUrl }) => createOpenAI({ baseURL: baseUrl, apiKey: "none", fetch }) },
  })("team:moved");
  await assert.rejects(ai.generateText({ model, prompt: "Go" }), { statusCode: 401 });
  assert.deepEqual(urls, ["http://127.0.0.1:2/proxy/v1/responses"]);
});

test("a bare file id reaches the model under its own provider's name", async () => {
  const openai = mock();
  const model = createProvider({ client, providers: { openai } })("team:agent");
  const [call, result] = step(1);
  const output = { type: "content", value: [{ type: "file-id", fileId: "file-1" }] };
  const messages = [
    user("Go"),
    call,
    { ...result, content: [{ ...(result.content[0] as object), output }] },
  ];
  await ai.generateText({ model, messages: messages as ai.ModelMessage[] });
  assert.match(JSON.stringify(openai.calls[0].prompt), /"reference":\{"mock-provider":"file-1"\}/);
});

test("a prompt with one host's stored items goes to no other", async () => {
  const [openai, anthropic] = [mock(failing(429)), mock()];
  const model = createProvider({ client, providers: { openai, anthropic } })("team:sturdy");
  const said = {
    type: "text",
    text: "Hi",
    providerOptions: { openai: { itemId: "msg_1" } },
  } as const;
  const messages: ai.ModelMessage[] = [
    user("Go"),
    { role: "assistant", content: [said] },
    user("On"),
  ];
  await assert.rejects(ai.generateText({ model, messages, maxRetries: 0 }), { statusCode: 429 });
  assert.deepEqual([openai.calls.length, anthropic.calls.length], [1, 0]);
});

test("a stream that opens with an error fails over, and one that has begun does not", async () => {
  const text = (delta: string) => [
    { type: "text-start", id: "a" },
    { type: "text-delta", id: "a", delta },
  ];
  const streaming = (...parts: object[]) => {
    const chunks = [{ type: "stream-start", warnings: [] }, ...parts] as never[];
    const doStream = async () => ({ stream: ai.simulateReadableStream({ chunks }) });
    return { ...mock(), languageModel: () => new MockLanguageModelV4({ doStream }) };
  };
  const error = { type: "error", error: new Error("Overloaded") };
  for (const [parts, expected] of [
    [[error], "second"],
    [[...text("first"), error], "first"],
  ] as const) {
    const providers = { openai: streaming(...parts), anthropic: streaming(...text("second")) };
    const model = createProvider({ client, providers })("team:sturdy");
    const { textStream } = ai.streamText({ model, prompt: "Go", onError() {} });
    assert.deepEqual(await Array.fromAsync(textStream), [expected]);
  }
});

test("a model that hangs or cannot be made is passed over, and one that keeps failing is tried last", async () => {
  let hangs = 0;
  const doGenerate = () => new Promise<never>(() => hangs++);
  const openai = { ...mock(), languageModel: () => new MockLanguageModelV4({ doGenerate }) };
  const anthropic = mock();
  const providers = ({ provider }: { provider: string }) =>
    ({ openai, anthropic })[provider] ?? assert.fail();
  const model = createProvider({ client, providers, answerTimeoutMs: 50 })("team:sturdy");
  for (let call = 0; call < 4; call++) await ai.generateText({ model, prompt: "Go" });
  assert.deepEqual([hangs, anthropic.calls.length], [3, 4]);
});

test("the middleware never takes an alias's failover models for the one that it wraps", async () => {
  const own = mock(failing(503));
  const middleware = pruneMiddleware({ client, model: "team:sturdy" });
  const model = ai.wrapLanguageModel({ model: own.languageModel("any"), middleware });
  await assert.rejects(ai.generateText({ model, prompt: "Go", maxRetries: 0 }), {
    statusCode: 503,
  });
  assert.equal(own.calls.length, 1);
});

test("in shadow, a cut is reported and the history is sent whole", async () => {
  const openai = mock();
  const reports: Report[] = [];
  const options = {
    client,
    shadow: true,
    maxInputTokens: 1500,
    onReport: (each: Report) => reports.push(each),
  };
  const model = createProvider({ ...options, providers: { openai } })("team:agent");
  await ai.generateText({ model, messages: HISTORY });
  assert.ok(Number(reports[0].tokensAfter) <= 1500 && Number(reports[0].tokensBefore) > 1500);
  assert.equal(JSON.stringify(openai.calls[0].prompt).match(/word/g)?.length, 1200);
});

/** The body that Claude gets of a run that is cut, with thinking in each step. */
async function sentToClaude(id: string, thinking?: ai.JSONValue) {
  let body = "";
  const fetch: typeof globalThis.fetch = async (_, init) => {
    body = String(init?.body);
    return new Response("", { status: 401 });
  };
  const anthropic = createAnthropic({ apiKey: "none", baseURL: "http://127.0.0.1:1/v1", fetch });
  const signed = '"text":"hm","providerOptions":{"anthropic":{"signature":"SIGNED"}}';
  const call = ai.generateText({
    model: createProvider({ client, providers: { anthropic }, maxInputTokens: 4000 })(id),
    messages: JSON.parse(JSON.stringify(HISTORY).replaceAll('"text":"hm"', signed)),
    providerOptions: { anthropic: { thinking } },
  });
  await assert.rejects(call, { statusCode: 401 });
  assert.ok(Number(body.match(/word/g)?.length) < 1200, "it is cut");
  return body;
}

test("Claude's thinking stays after a cut, where the call asks for drop_block", async () => {
  const thinking = { type: "adaptive", blockBinding: { prefixMismatchBehavior: "drop_block" } };
  assert.match(await sentToClaude("anthropic:claude-sonnet-5-5", thinking), /SIGNED.*4 word/);
});

test("so it does where the call says nothing, for the models that bind their thinking", async () => {
  for (const id of ["anthropic:claude-sonnet-5-5", "anthropic:claude-opus-5-6"]) {
    assert.match(await sentToClaude(id), /"adaptive".*"drop_block".*SIGNED.*4 word/);
  }
  assert.doesNotMatch(await sentToClaude("anthropic:claude-sonnet-4-5"), /drop_block/);
});

test("a bare name that the catalog lacks goes to the default provider", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "callprep-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const config = join(folder, "models.yaml");
  writeFileSync(config, "defaultProvider: openai");
  const openai = mock();
  const callprep = createProvider({ client: (await serve(config)).client, providers: { openai } });
  await ai.generateText({ model: callprep("unheard-of"), prompt: "Go" });
  assert.equal(openai.calls[0].modelId, "unheard-of");
});
