import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Client, type FetchOptions } from "callprep-client";
import OpenAI from "openai";
import { Conversations, Names, type Prepared } from "#adapter/memory";
import { difference, spliced } from "#adapter/splice";
import { seeded, serve, tap } from "./support.js";

const { address, client } = await serve();
const OPENAI = "https://api.openai.com/v1";
const CREDENTIALS = { authorization: "Bearer SECRET", cookie: "SECRET", "x-own": "SECRET" };
const ASK = [{ role: "user", content: "Go" }];

/** An adapter whose requests are only noted, and answered with these statuses and then with 200. */
function adapter(
  options: FetchOptions = {},
  statuses: (number | Error)[] = [],
  own: Client = client,
) {
  const requests: Request[] = [];
  const fetch = own.fetch({
    ...options,
    async fetch(input, init) {
      requests.push(new Request(input, init));
      const status = statuses.shift() ?? 200;
      if (status instanceof Error) throw status;
      return new Response("the answer", { status });
    },
  });
  const post = (url: string, body: object) =>
    fetch(url, { method: "POST", headers: CREDENTIALS, body: JSON.stringify(body) });
  return { fetch, post, requests };
}

test("all that names no model, or cannot be read, is passed on with the same arguments", async () => {
  const seen: unknown[] = [];
  const fetch = client.fetch({ fetch: async (...call) => new Response(String(seen.push(call))) });
  const calls: Parameters<typeof fetch>[] = [
    [`${OPENAI}/images/edits`, { method: "POST", body: new FormData() }],
    [`${OPENAI}/threads/a/messages`, { method: "POST", body: "{}" }],
    [`${OPENAI}/chat/completions`, undefined],
    [`${OPENAI}/model/a/converse`, { method: "POST", headers: { "content-encoding": "gzip" } }],
  ];
  for (const call of calls) await fetch(...call);
  assert.deepEqual(seen, calls);
});

test("a Request is prepared too, with the alias's headers under its own", async () => {
  const { fetch, requests } = adapter();
  const body = JSON.stringify({ model: "team:agent", messages: ASK });
  const headers = { "x-tier": "own", "content-length": String(body.length) };
  await fetch(new Request(`${OPENAI}/chat/completions`, { method: "POST", headers, body }));
  assert.partialDeepStrictEqual(await requests[0].json(), { model: "gpt-4o", temperature: 0.5 });
  const sent = ["x-team", "x-tier", "content-length"].map((name) => requests[0].headers.get(name));
  assert.deepEqual(sent, ["search", "own", null]);
});

test("a model in the URL is replaced there", async () => {
  const { post, requests } = adapter();
  const bedrock = "http://127.0.0.1:1/model";
  const messages = [{ role: "user", content: [{ text: "Go" }] }];
  await post(`${bedrock}/bedrock%3Aus.amazon.nova-pro-v1%3A0/converse-stream`, { messages });
  const gemini = "http://127.0.0.1:1/v1beta/models";
  const contents = [{ role: "user", parts: [{ text: "Go" }] }];
  await post(`${gemini}/google:gemini-2.5-pro:streamGenerateContent?alt=sse`, { contents });
  const azure = "http://127.0.0.1:1/openai/deployments";
  await post(`${azure}/team:agent/chat/completions?api-version=1`, {
    model: "team:agent",
    messages: ASK,
  });
  assert.deepEqual(
    requests.map(({ url }) => url),
    [
      `${bedrock}/us.amazon.nova-pro-v1%3A0/converse-stream`,
      `${gemini}/gemini-2.5-pro:streamGenerateContent?alt=sse`,
      `${azure}/gpt-4o/chat/completions?api-version=1`,
    ],
  );
});

test("a call moves to another host only if that is allowed, and then only with that host's key", async () => {
  const call = [
    `${OPENAI}/chat/completions?key=SECRET`,
    { model: "team:private", messages: ASK },
  ] as const;
  const refused = adapter({ providers: { local: undefined } });
  const answer = await refused.post(...call);
  assert.equal(answer.status, 400);
  assert.match(await answer.text(), /pass providers: \{ ."local/);
  assert.equal(refused.requests.length, 0);

  const { post, requests } = adapter({ providers: { local: async () => "own" } });
  await post(...call);
  const [{ url, headers, redirect }] = requests;
  assert.deepEqual([url, redirect], ["http://127.0.0.1:1/v1/chat/completions", "manual"]);
  assert.equal(headers.get("authorization"), "Bearer own");
  assert.doesNotMatch([...headers].join(), /SECRET/);
});

test("failover passes over what is not allowed, and the last answer is the call's", async () => {
  const call = [`${OPENAI}/chat/completions`, { model: "team:sturdy", messages: ASK }] as const;
  for (const first of [429, 529, new TypeError("fetch failed")]) {
    using own = new Client(address);
    const { post, requests } = adapter({ providers: { local: "" } }, [first, 503], own);
    const response = await post(...call);
    assert.deepEqual([response.status, await response.text()], [503, "the answer"]);
    assert.partialDeepStrictEqual(await requests[1].json(), { model: "qwen", temperature: 0.5 });
    assert.deepEqual([requests.length, requests[1].headers.has("authorization")], [2, false]);
  }
  const { post, requests } = adapter({ providers: { local: "" } }, [400]);
  assert.equal(await (await post(...call)).text(), "the answer");
  assert.equal(requests.length, 1);
});

test("a mistyped alias is the SDK's 400, which it does not retry", async () => {
  const fetch = client.fetch({ fetch: () => assert.fail() });
  const { chat } = new OpenAI({ apiKey: "none", baseURL: "http://127.0.0.1:1/v1", fetch });
  await assert.rejects(chat.completions.create({ model: "team:agnet", messages: [] }), {
    status: 400,
    code: "NO_SUCH_MODEL",
    message: /agent/,
  });
});

test("a callback that throws or rejects is logged, and the call goes on", async (t) => {
  const log = t.mock.method(console, "warn", () => {});
  for (const onReport of [() => assert.fail(), async () => assert.fail()]) {
    const { post } = adapter({ onReport });
    assert.ok((await post(`${OPENAI}/chat/completions`, { model: "gpt-4o", messages: ASK })).ok);
  }
  assert.equal(log.mock.callCount(), 2);
});

test("after half the SDK's timeout the next model is tried, and the last is waited for", async () => {
  using own = new Client(address);
  const signals: AbortSignal[] = [];
  const fetch = own.fetch({
    providers: { local: "" },
    async fetch(_, init) {
      if (signals.push(init?.signal as AbortSignal) === 1) await new Promise(() => {});
      await setTimeout(100);
      return new Response("late");
    },
  });
  const body = JSON.stringify({ model: "team:sturdy", messages: ASK });
  const headers = { "x-stainless-timeout": "0.05" };
  const answer = await fetch(`${OPENAI}/chat/completions`, { method: "POST", headers, body });
  assert.equal(await answer.text(), "late");
  assert.deepEqual(
    signals.map(({ aborted }) => aborted),
    [true, false],
  );
});

test("a stream is handed over at its first content, whole, and can be cancelled", async () => {
  const events = ["event: ping\r\ndata: {}\r\n\r", '\ndata: {"text":"é"}\r\n\r\n'];
  const cancelled = Promise.withResolvers();
  const stream = new ReadableStream({
    start(source) {
      for (const each of events) source.enqueue(Buffer.from(each));
    },
    cancel: cancelled.resolve,
  });
  const headers = { "content-type": "text/event-stream" };
  const fetch = client.fetch({ fetch: async () => new Response(stream, { headers }) });
  const body = JSON.stringify({ model: "gpt-4o", messages: ASK, stream: true });
  const answer = await fetch(`${OPENAI}/chat/completions`, { method: "POST", body });
  const reader = answer.body?.getReader() ?? assert.fail();
  for (const each of events) assert.equal(String((await reader.read()).value), each);
  await reader.cancel();
  await cancelled.promise;
});

test("conversations are found by their stems, and the oldest go when the bytes run out", () => {
  const memory = new Conversations(350_000);
  const stems = ["b", "ab", "ca", "aa"];
  for (const stem of stems) {
    memory.put({ options: "", stem: Buffer.from(stem), size: 100_000 } as unknown as Prepared);
  }
  const found = (history: string, options = "") =>
    memory.find(options, Buffer.from(history))?.stem.toString();
  assert.deepEqual(
    stems.map((stem) => found(`${stem} goes on`)),
    [undefined, "ab", "ca", "aa"],
  );
  assert.deepEqual(
    [found("ac"), found("a"), found("ab", "others")],
    [undefined, undefined, undefined],
  );
});

test("plain names are forgotten by bytes, and never push an alias out", () => {
  const names = new Names();
  const note = (name: string, alias = false) =>
    names.note("door", { name, alias } as Parameters<Names["note"]>[1], 2 ** 20);
  note("team:fast", true);
  for (let number = 0; number < 100; number++) note(`model-${number}`);
  assert.deepEqual(
    ["team:fast", "model-0", "model-99"].map((name) => names.find("door", name)?.name),
    ["team:fast", undefined, "model-99"],
  );
});

test("runs that take turns each send only what is new, and no credential", async () => {
  const tapped = await tap(address);
  const { post, requests } = adapter({}, [], tapped.client);
  const runs = ["a ", "b "].map((word) => [{ role: "user", content: word.repeat(10_000) }]);
  for (let turn = 0; turn < 3; turn++) {
    for (const messages of runs) {
      messages.push({ role: "assistant", content: "Né" }, { role: "user", content: `🙂 ${turn}` });
      const request = { model: "team:agent", messages };
      await post(`${OPENAI}/chat/completions?key=SECRET`, request);
      const sent = tapped.sent();
      assert.ok(!sent.includes("SECRET") && sent.length < (turn ? 500 : 30_000));
      const prepared = await client.prepareCall({ request, format: "openai-chat" });
      assert.deepEqual(await requests.pop()?.json(), prepared.request);
    }
  }
});

test("a splice finds the one byte that differs, wherever it is in a long body", () => {
  const earlier = new Uint8Array(3 * 4096);
  for (const at of [0, 4095, 4096, 8193, 12_287]) {
    const expected = { head: at, middle: Uint8Array.of(1), tail: earlier.length - at - 1 };
    assert.deepEqual(difference(earlier, earlier.with(at, 1)), expected);
  }
});

test("a splice turns any bytes into any others", () => {
  const pick = seeded(4);
  const bytes = () => Uint8Array.from({ length: pick(14) }, () => Number(!pick(6)));
  for (let round = 0; round < 2000; round++) {
    const [earlier, next] = [bytes(), bytes()];
    const splice = difference(earlier, next);
    assert.ok(splice.head + splice.tail <= earlier.length);
    assert.deepEqual(spliced(earlier, splice), next);
  }
});
