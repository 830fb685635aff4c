import assert from "node:assert/strict";
import { test } from "node:test";
import * as ai from "ai";
import { Client } from "callprep-client";
import { createProvider, pruneMiddleware } from "callprep-client/ai";
import { eventually, mock, scriptedModel, serve, step, user } from "./support.js";

const [first, second] = await Promise.all([serve(), serve()]);
const messages: ai.ModelMessage[] = [
  user("Go"),
  ...step(1),
  { role: "assistant", content: "Read" },
  user("More"),
];
const BODY = { method: "POST", body: '{"model":"team:agent","messages":[]}' };
const URL = "http://127.0.0.1:1/v1/chat/completions";

async function frozen<T>(during: () => Promise<T>): Promise<T> {
  first.server.kill("SIGSTOP");
  try {
    return await during();
  } finally {
    first.server.kill("SIGCONT");
  }
}

test("a run keeps its cut, a new one goes whole as the alias last was, and is pruned when it is back", async (t) => {
  const log = t.mock.method(console, "warn", () => {});
  using client = new Client(first.address);
  const mock = scriptedModel(0);
  const openai = ai.customProvider({ languageModels: { "gpt-4o": mock } });
  const outages: unknown[] = [];
  const onOutage = (error: Error) => outages.push(error);
  // An application may make a provider for each request.
  const callprep = (id: string) =>
    createProvider({ client, providers: { openai }, toolCalls: "all", onOutage })(id);
  const another = [user("Another"), ...messages.slice(1)];
  const isPruned = async (messages = another) => {
    await ai.generateText({ model: callprep("team:agent"), messages });
    const { prompt, temperature } = mock.doGenerateCalls.at(-1) ?? assert.fail();
    assert.deepEqual([prompt[0].content, temperature], ["Be brief.", 0.5]);
    return !prompt.some(({ role }) => role === "tool");
  };
  assert.ok(await isPruned(messages));
  await frozen(async () => {
    assert.deepEqual([await isPruned([...messages, user("On")]), await isPruned()], [true, false]);
    const unknown = ai.generateText({ model: callprep("team:sturdy"), messages });
    await assert.rejects(unknown, { message: /has not yet resolved "team:sturdy"/ });
  });
  assert.equal(outages.length, 3);
  assert.equal(outages[0], outages[1], "only the first call has waited");
  assert.equal(log.mock.callCount(), 1);
  await eventually(isPruned);
});

test("the caller's signal ends the wait, and is no outage", async () => {
  using client = new Client(first.address);
  const options = { client, waitMs: 60_000, onOutage: () => assert.fail() };
  const mock = scriptedModel(0);
  const models = [
    ai.wrapLanguageModel({ model: mock, middleware: pruneMiddleware(options) }),
    createProvider({ ...options, providers: {} })("team:agent"),
  ];
  await frozen(async () => {
    for (const model of models) {
      const call = ai.generateText({ model, messages, abortSignal: AbortSignal.timeout(50) });
      await assert.rejects(call, { name: "TimeoutError" });
    }
    const adapted = client.fetch({ waitMs: 60_000, fetch: () => assert.fail() });
    await assert.rejects(adapted(URL, { ...BODY, signal: AbortSignal.timeout(50) }), {
      name: "TimeoutError",
    });
  });
  assert.equal(mock.doGenerateCalls.length, 0);
});

test("with callprep never reached, the provider calls a model of a given instance or a fallback", async (t) => {
  t.mock.method(console, "warn", () => {});
  using client = new Client("127.0.0.1:1");
  const openai = mock();
  const callprep = createProvider({
    client,
    providers: { openai, local: () => assert.fail() },
    fallback: { "team:fast": "openai:gpt-4o-mini" },
    waitMs: 50,
  });
  const call = (id: string) => ai.generateText({ model: callprep(id), prompt: "Go" });
  await call("openai:gpt-6-luna");
  await call("team:fast");
  for (const id of ["team:private", "local:qwen", "openai", "gpt-4o"]) {
    await assert.rejects(call(id), { reason: "UNAVAILABLE", message: /fallback/ });
  }
  assert.deepEqual(
    openai.calls.map(({ modelId }) => modelId),
    ["gpt-6-luna", "gpt-4o-mini"],
  );
});

test("the model option takes the place of a language model only", async (t) => {
  t.mock.method(console, "warn", () => {});
  using client = new Client("127.0.0.1:1");
  const fetch = async (_: unknown, init?: RequestInit) => new Response(init?.body);
  const adapted = client.fetch({ model: "llama3.1:8b", waitMs: 50, fetch });
  const sent = async (url: string) =>
    (await adapted(url, { method: "POST", body: '{"model":"own"}' })).json();
  assert.deepEqual(await sent(URL), { model: "llama3.1:8b" });
  assert.deepEqual(await sent("http://127.0.0.1:1/v1/embeddings"), { model: "own" });
});

test("a cut holds though the SDK's cache marker has moved, and files stay the caller's own", async (t) => {
  t.mock.method(console, "warn", () => {});
  using client = new Client(first.address);
  const own = mock();
  const middleware = pruneMiddleware({ client, toolCalls: "all" });
  const model = ai.wrapLanguageModel({ model: own.languageModel("any"), middleware });
  const data = new Uint8Array([1, 2, 3]);
  const start: ai.ModelMessage = {
    role: "user",
    content: [{ type: "file", data, mediaType: "image/png" }],
  };
  const providerOptions = { anthropic: { cacheControl: { type: "ephemeral" } } };
  const marked = (...history: ai.ModelMessage[]) =>
    ai.generateText({
      model,
      messages: history.with(-1, { ...history[history.length - 1], providerOptions }),
    });
  await marked(start, ...messages, ...step(2));
  await frozen(() => marked(start, ...messages, ...step(2), user("On")));
  const [before, during] = own.calls.map(({ prompt }) => prompt);
  assert.deepEqual(during.slice(0, -1), before);
  assert.partialDeepStrictEqual(during[0].content, [{ data: { data } }]);
});

for (const key of ["address", "url"] as const) {
  test(`a replica that hangs fails no call, leaves the rotation and comes back, by ${key}`, async () => {
    const asked: string[] = [];
    const fetch = (url: string, init: RequestInit) => {
      if (url.endsWith("ListModels")) asked.push(url);
      return globalThis.fetch(url, init);
    };
    using client = new Client([first[key], second[key]], {
      timeoutMs: 10_000,
      retryForMs: 0,
      fetch,
    });
    const runs = [client.conversation(), client.conversation()];
    const useAll = async () => {
      for (const run of runs) assert.deepEqual((await run.prune(messages)).messages, messages);
      for (const _ of runs) await client.listModels({ provider: "team" });
      return asked.splice(0).some((url) => url.startsWith(first.url));
    };
    await useAll();
    await frozen(async () => {
      await useAll();
      assert.equal(await useAll(), false);
    });
    if (key === "url") await eventually(useAll);
  });
}

test("a request that went unpruned and is refused goes again, once callprep is back", async (t) => {
  t.mock.method(console, "warn", () => {});
  let faults = 1;
  using client = new Client(first.url, {
    fetch: async (url, init) =>
      faults-- > 0 ? new Response("", { status: 500 }) : fetch(url, init),
  });
  const adapted = client.fetch({
    reasoning: "all",
    fetch: async (_, init) =>
      new Response("", { status: String(init?.body).includes("Hmm") ? 400 : 200 }),
  });
  const thought = { role: "assistant", content: "Yes", reasoning_content: "Hmm" };
  const body = JSON.stringify({ model: "gpt-4o", messages: [user("Go"), thought, user("On")] });
  assert.equal((await adapted(URL, { method: "POST", body })).status, 200);
});

test("a run stays on its side of a split, and a new one does not follow the last caller", async (t) => {
  t.mock.method(console, "warn", () => {});
  using client = new Client(first.address);
  const openai = mock();
  const model = createProvider({ client, providers: { openai } })("team:canary");
  const chosen = async (prompt: string) =>
    (await ai.generateText({ model, prompt })).response.modelId;
  let run = 0;
  while ((await chosen(`Task ${run}`)) !== "gpt-4.1") run++;
  await frozen(async () => {
    assert.deepEqual([await chosen(`Task ${run}`), await chosen("New")], ["gpt-4.1", "gpt-4o"]);
  });
});
