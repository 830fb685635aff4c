// Answers registry questions with the AI SDK itself, over mock models.
// Reads a JSON array of {config, queries} on standard input and writes an array of answer lists.
import { readFileSync } from 'node:fs';
import * as ai from 'ai';
import { MockEmbeddingModelV4, MockLanguageModelV4 } from 'ai/test';

const KINDS = ['language', 'embedding', 'image', 'transcription', 'speech', 'reranking', 'video', 'decision', 'extraction'];
const OFFERED = {
  openai: ['language', 'embedding', 'image', 'transcription', 'speech', 'decision', 'extraction', 'files', 'skills'],
  anthropic: ['language', 'decision', 'extraction', 'files', 'skills'],
  google: ['language', 'embedding', 'image', 'transcription', 'speech', 'video', 'decision', 'extraction', 'files'],
  gateway: KINDS,
};

let seen; // What the last call brought to the model, and the middleware that it passed.

function mockModel(provider, kind, modelId) {
  const names = { provider, modelId };
  const record = async params => {
    seen.params = params;
    return { content: [], embeddings: [], warnings: [] };
  };
  if (kind === 'language') return new MockLanguageModelV4({ ...names, doGenerate: record });
  if (kind === 'embedding') return new MockEmbeddingModelV4({ ...names, doEmbed: record });
  return { specificationVersion: 'v4', ...names, doDecide: record };
}

// Like the SDK's own providers: the three required methods throw, and the others are left out.
function mockProvider(name, kinds) {
  const provider = { specificationVersion: 'v4' };
  for (const kind of KINDS.slice(0, 3)) {
    provider[`${kind}Model`] = modelId => {
      throw new ai.NoSuchModelError({ modelId, modelType: `${kind}Model` });
    };
  }
  for (const kind of kinds) {
    if (KINDS.includes(kind)) provider[`${kind}Model`] = modelId => mockModel(name, kind, modelId);
    else provider[kind] = () => ({ provider: name, modelId: '' });
  }
  return provider;
}

function middleware({ settings, instructions, middleware = [] }) {
  const marker = ({ type, tagName }) => ({
    specificationVersion: 'v4',
    transformParams: async ({ params }) => {
      seen.middleware.push(tagName ?? type);
      return params;
    },
  });
  return [
    ...(settings ? [ai.defaultSettingsMiddleware({ settings })] : []),
    ...(instructions ? [ai.defaultInstructionsMiddleware({ instructions })] : []),
    ...middleware.map(marker),
  ];
}

function wrap(kind, model, layer) {
  if (kind === 'language') return ai.wrapLanguageModel({ model, middleware: middleware(layer) });
  if (kind !== 'embedding' || !layer.settings) return model;
  return ai.wrapEmbeddingModel({ model, middleware: ai.defaultEmbeddingSettingsMiddleware(layer) });
}

// A bare string in a custom provider is how the SDK reaches its default provider.
const viaDefault = (kind, id) => ai.customProvider({ [`${kind}Models`]: { id } })[`${kind}Model`]('id');

function build(config) {
  const { separator = ':', defaultProvider = 'gateway' } = config;
  const builtIn = Object.fromEntries(Object.entries(OFFERED).map(([name, kinds]) => [name, mockProvider(name, kinds)]));
  const providers = { ...builtIn };
  for (const [name, entry] of Object.entries(config.providers)) {
    if (entry.api) {
      providers[name] = mockProvider(name, entry.kinds);
      continue;
    }
    const inside = () => (name in builtIn ? { ...providers, [name]: builtIn[name] } : providers);
    const options = { fallbackProvider: inside()[entry.fallbackProvider] };
    for (const upload of ['files', 'skills']) options[upload] = inside()[entry[upload]]?.[upload]();
    for (const table of Object.keys(entry).filter(key => key.endsWith('Models'))) {
      const kind = table.slice(0, -'Models'.length);
      options[table] = {};
      for (const [key, value] of Object.entries(entry[table])) {
        const alias = typeof value === 'string' ? { model: value } : value;
        const get = () => {
          const model = alias.model.includes(separator)
            ? ai.createProviderRegistry(inside(), { separator })[`${kind}Model`](alias.model)
            : viaDefault(kind, alias.model);
          return wrap(kind, model, alias);
        };
        Object.defineProperty(options[table], key, { get });
      }
    }
    providers[name] = ai.customProvider(options);
  }
  globalThis.AI_SDK_DEFAULT_PROVIDER = providers[defaultProvider];
  const registry = ai.createProviderRegistry(providers, { separator, languageModelMiddleware: middleware(config) });
  return ({ id, kind }) => {
    if (kind === 'files' || kind === 'skills') return registry[kind](id);
    if (id.includes(separator)) return registry[`${kind}Model`](id);
    return wrap(kind, viaDefault(kind, id), kind === 'language' ? config : {});
  };
}

async function answer(find, query) {
  let model;
  try {
    model = find(query);
  } catch (error) {
    if (/does not support (file uploads|skills)/.test(error.message)) return { error: 'unsupported' };
    if (!ai.NoSuchModelError.isInstance(error)) throw error;
    const { name, modelId, modelType, providerId, availableProviders } = error;
    return { error: name, modelId, modelType, providerId, availableProviders };
  }
  seen = { params: query.settings, middleware: [] };
  await (model.doGenerate ?? model.doEmbed)?.call(model, { ...query.settings, prompt: [] });
  const { prompt = [], ...settings } = seen.params;
  const instructions = prompt.map(message => message.content);
  return { provider: model.provider, modelId: model.modelId, settings, instructions, middleware: seen.middleware };
}

const answers = [];
for (const { config, queries } of JSON.parse(readFileSync(0, 'utf8'))) {
  const find = build(config);
  const list = [];
  for (const query of queries) list.push(await answer(find, query));
  answers.push(list);
}
process.stdout.write(JSON.stringify(answers));
