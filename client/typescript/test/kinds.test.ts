import assert from "node:assert/strict";
import { test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import { MockEmbeddingModelV4 } from "ai/test";
import { createProvider, type Provider } from "callprep-client/ai";
import { failing, serve } from "./support.js";

const { client } = await serve();
const BYTES = new Uint8Array([1, 2, 3]);
const response = { timestamp: new Date(0), modelId: "any", headers: undefined };

/** The `team` provider, over providers whose every model has these members. */
function teamOf(members: object) {
  const make = (modelId?: string) => ({
    specificationVersion: "v4",
    provider: "mock",
    modelId,
    ...members,
  });
  const kinds = [
    "image",
    "transcription",
    "speech",
    "reranking",
    "video",
    "decision",
    "extraction",
  ];
  const names = [...kinds.map((kind) => `${kind}Model`), "files", "skills"];
  const provider = {
    specificationVersion: "v4",
    ...Object.fromEntries(names.map((name) => [name, make])),
  };
  return createProvider({ client, scope: "team", providers: () => provider as Provider });
}

test("embeddings are batched as the real model wants, with the alias's settings", async () => {
  const bodies: { input: string[] }[] = [];
  const fetch: typeof globalThis.fetch = async (_, init) => {
    const body = JSON.parse(String(init?.body));
    bodies.push(body);
    return Response.json({ data: body.input.map(() => ({ embedding: [1, 2] })) });
  };
  const openai = createOpenAI({ apiKey: "none", fetch });
  const batches = async (model: ai.EmbeddingModel) => {
    await ai.embedMany({
      model,
      values: [...Array(2100).fill("a"), ...Array(3).fill("b".repeat(200_000))],
    });
    return bodies.splice(0);
  };
  const sent = await batches(
    createProvider({ client, providers: { openai } }).embeddingModel("team:search"),
  );
  const expected = await batches(openai.embeddingModel("text-embedding-3-large"));
  assert.ok(expected.length > 1);
  assert.deepEqual(
    sent,
    expected.map((body) => ({ ...body, dimensions: 2, user: "team" })),
  );
});

/** A provider whose embeddings are a model's size, one at a time. `before` may throw. */
function embedder(before: (value: string) => void = () => {}): Provider {
  const embeddingModel = (modelId: string) =>
    new MockEmbeddingModelV4({
      maxEmbeddingsPerCall: 1,
      async doEmbed({ values }) {
        before(values[0]);
        return { embeddings: [[modelId.endsWith("large") ? 3072 : 1536]], warnings: [] };
      },
    });
  return { ...ai.customProvider({}), embeddingModel };
}

test("one embedMany that fails over has the vectors of one model", async () => {
  let refusals = 1;
  const openai = embedder((value) => value === "b" && refusals-- > 0 && failing(429)());
  const model = createProvider({
    client,
    providers: { openai, local: () => embedder() },
  }).embeddingModel("team:sturdy");
  const { embeddings } = await ai.embedMany({ model, values: ["a", "b"], maxRetries: 0 });
  assert.deepEqual([embeddings.flat(), refusals], [[3072, 3072], 0]);
});

test("so has one whose alias leads elsewhere between its chunks", async () => {
  const sides = await Promise.all(
    [..."abcdefgh"].map((routingKey) =>
      client.resolveModel("team:canary", { kind: "embedding", routingKey }),
    ),
  );
  const keyOf = (size: string) =>
    "abcdefgh"[sides.findIndex(({ modelId }) => modelId.endsWith(size))];
  const callprep = { routingKey: keyOf("large") };
  const openai = embedder(() => Object.assign(callprep, { routingKey: keyOf("small") }));
  const model = createProvider({ client, providers: { openai } }).embeddingModel("team:canary");
  const embed = async () =>
    (
      await ai.embedMany({ model, values: ["a", "b"], providerOptions: { callprep } })
    ).embeddings.flat();
  assert.deepEqual(
    [await embed(), await embed()],
    [
      [3072, 3072],
      [1536, 1536],
    ],
  );
});

test("images are made in the real model's batches", async () => {
  const sizes: number[] = [];
  const doGenerate = async ({ n }: { n: number }) => {
    sizes.push(n);
    return { images: Array(n).fill(BYTES), warnings: [], response };
  };
  const model = teamOf({ maxImagesPerCall: 2, doGenerate }).imageModel("any");
  await ai.generateImage({ model, prompt: "A cat", n: 3 });
  assert.deepEqual(sizes.sort(), [1, 2]);
});

test("speech, transcription and reranking reach their models", async () => {
  const team = teamOf({
    async doGenerate(this: { modelId: string }, { headers }: { headers: Record<string, string> }) {
      const said = { text: this.modelId, segments: [], warnings: [], response };
      return { ...said, audio: new TextEncoder().encode(headers["x-team"]) };
    },
    doRerank: async () => ({ ranking: [{ index: 1, relevanceScore: 1 }] }),
  });
  const { audio } = await ai.generateSpeech({ model: team.speechModel("voice"), text: "Hi" });
  assert.equal(new TextDecoder().decode(audio.uint8Array), "voice");
  const { text } = await ai.transcribe({ model: team.transcriptionModel("any"), audio: BYTES });
  assert.equal(text, "whisper-1");
  const ranked = await ai.rerank({
    model: team.rerankingModel("any"),
    documents: ["a", "b"],
    query: "b",
  });
  assert.deepEqual(ranked.rerankedDocuments, ["b"]);
});

test("a video is made whether its model generates or starts an operation", async () => {
  const made = {
    videos: [{ type: "binary", data: BYTES, mediaType: "video/mp4" }],
    warnings: [],
    response,
  };
  const polled = {
    doStart: async () => ({ operation: { id: 7 }, warnings: [], response }),
    doStatus: async ({ operation }: { operation: object }) => {
      assert.deepEqual(operation, { id: 7 });
      return { status: "completed", ...made };
    },
  };
  for (const members of [{ doGenerate: async () => made }, polled]) {
    for (const poll of [undefined, { intervalMs: 1 }]) {
      const model = teamOf(members).videoModel("any");
      const { video } = await ai.experimental_generateVideo({ model, prompt: "A cat", poll });
      assert.deepEqual(video.uint8Array, BYTES);
    }
  }
});

test("a question or field that the real model does not take is the SDK's own error", async () => {
  const team = teamOf({
    supportedQuestionTypes: ["boolean"],
    supportedFieldTypes: ["text"],
    doDecide: async () => "decided",
    doExtract: async () => "extracted",
  });
  const decide = (type: string) =>
    team.decisionModel("any").doDecide({ questions: { a: { type } } } as never);
  const extract = (type: string) =>
    team.extractionModel("any").doExtract({ fields: { a: { type } } } as never);
  assert.deepEqual([await decide("boolean"), await extract("text")], ["decided", "extracted"]);
  await assert.rejects(
    async () => decide("score"),
    ai.Experimental_DecisionUnsupportedQuestionTypeError.isInstance,
  );
  await assert.rejects(
    async () => extract("date"),
    ai.Experimental_ExtractionUnsupportedFieldTypeError.isInstance,
  );
});

test("files and skills go to the providers that the config names", async () => {
  const asked: string[] = [];
  const upload = async () => ({ providerReference: { mock: "id" }, warnings: [] });
  const api = {
    specificationVersion: "v4",
    provider: "mock",
    uploadFile: upload,
    uploadSkill: upload,
  } as const;
  const providers = ({ provider }: { provider: string }) => {
    asked.push(provider);
    return ai.customProvider({ files: api, skills: api });
  };
  const team = createProvider({ client, providers, scope: "team" });
  await ai.uploadFile({ api: team, data: BYTES });
  await ai.uploadSkill({ api: ai.createProviderRegistry({ team }).skills("team"), files: [] });
  const unscoped = createProvider({ client, providers });
  await ai.uploadFile({ api: unscoped.files("google"), data: BYTES });
  assert.deepEqual(asked, ["openai", "anthropic", "google"]);
  assert.throws(() => unscoped.files(), { metadata: { field: "scope" } });
});

test("speech and transcription stream if the real model can", async () => {
  for (const kind of ["speechModel", "transcriptionModel"] as const) {
    const stream = (members: object) => {
      const model = teamOf(members)[kind](kind === "speechModel" ? "voice" : "any");
      return Reflect.get(model, "doStream")({});
    };
    assert.equal(await stream({ doStream: async () => "streamed" }), "streamed");
    await assert.rejects(stream({}), ai.UnsupportedFunctionalityError.isInstance);
  }
});
