/**
 * Turn the SDK's option strings into `PruneOptions`.
 *
 * A name or value that is not exactly a documented one is refused, never read as another.
 */

import { create } from "@bufbuild/protobuf";
import { invalid } from "./errors.js";
import * as pb from "./gen/callprep/v1/pruning_pb.js";
import { isModel, type ModelObject, modelName } from "./model-names.js";

const FORMATS = {
  "ai-sdk": pb.Format.AI_SDK,
  "openai-chat": pb.Format.OPENAI_CHAT,
  "openai-responses": pb.Format.OPENAI_RESPONSES,
  anthropic: pb.Format.ANTHROPIC,
  gemini: pb.Format.GEMINI,
  "bedrock-converse": pb.Format.BEDROCK_CONVERSE,
};
const REASONING = {
  all: pb.Reasoning.ALL,
  "before-last-message": pb.Reasoning.BEFORE_LAST_MESSAGE,
  none: pb.Reasoning.NONE,
};
const EMPTY_MESSAGES = { remove: pb.EmptyMessages.REMOVE, keep: pb.EmptyMessages.KEEP };

export type Format = keyof typeof FORMATS;
type Window = "all" | "before-last-message" | `before-last-${number}-messages`;

export interface ToolCallRule {
  type: Window;
  /** The tools that the rule applies to. Default: every tool. */
  tools?: readonly string[];
  /** Tools that the rule spares. */
  exceptTools?: readonly string[];
}

/** What to prune. `pruning.proto` describes each option, and its default. */
export interface PruneOptions {
  reasoning?: keyof typeof REASONING;
  toolCalls?: Window | "none" | readonly ToolCallRule[];
  emptyMessages?: keyof typeof EMPTY_MESSAGES;
  /** The id, alias or SDK object of the model that gets the history. Its demands outrank rules. */
  model?: string | ModelObject;
  /** Upper bound on the whole request, in tokens. */
  maxInputTokens?: number;
  /** Take the bound from the model's input limit. */
  fitWindow?: boolean;
  lowWaterPercent?: number;
  reserveToolTokens?: number;
  reserveOutputTokens?: number;
  /** Indexes of messages that are never cut to fit. An empty list clears the alias's. */
  pinnedMessages?: readonly number[];
  pinnedTools?: readonly string[];
  /** Tools whose latest call and its result are never cut to fit. */
  pinnedLatest?: readonly string[];
  providerDropsStaleThinking?: boolean;
  callsOnServer?: boolean;
  skipTokenCounts?: boolean;
  explain?: boolean;
  /** Chooses among the targets of an alias's `split`, such as a user's id. */
  routingKey?: string;
  /** The name of a tool, with one argument `id`, through which the model gets back what was cut. */
  recallTool?: string;
  placeCacheMarkers?: boolean;
  shortenUserMessages?: boolean;
}

export type Reader<T> = (field: string, value: unknown) => T;
type Readers = Record<string, Reader<unknown>>;

/** Read each key of an object with its own reader. `undefined` and `null` are unset. */
export function fields<R extends Readers>(
  prefix: string,
  given: object,
  readers: R,
): { [K in keyof R]?: ReturnType<R[K]> } {
  const entries = Object.entries(given).flatMap(([key, value]) => {
    if (!Object.hasOwn(readers, key)) {
      throw invalid(prefix + key, `no such option; use ${Object.keys(readers).join(", ")}`);
    }
    return value == null ? [] : [[key, readers[key](prefix + key, value)]];
  });
  return Object.fromEntries(entries);
}

export function choice<T>(choices: Record<string, T>): Reader<T> {
  return (field, value) => {
    if (typeof value === "string" && Object.hasOwn(choices, value)) return choices[value];
    throw invalid(field, `must be one of ${Object.keys(choices).join(", ")}`);
  };
}

export const flag: Reader<boolean> = (field, value) => {
  if (typeof value === "boolean") return value;
  throw invalid(field, "must be true or false");
};

export const text: Reader<string> = (field, value) => {
  if (typeof value === "string" && value.isWellFormed()) return value;
  throw invalid(field, "must be a string, with no lone surrogate");
};

export function count(least = 0, most = 2 ** 32 - 1): Reader<number> {
  return (field, value) => {
    if (typeof value === "number" && Number.isInteger(value) && least <= value && value <= most) {
      return value;
    }
    throw invalid(field, `must be a whole number from ${least} to ${most}`);
  };
}

// A timer that is set for longer fires at once.
export const milliseconds = count(0, 2 ** 31 - 1);

export function callback<F>(field: string, value: unknown): F {
  if (typeof value === "function") return value as F;
  throw invalid(field, "must be a function");
}

export function list<T>(read: Reader<T>): Reader<T[]> {
  return (field, value) => {
    if (!Array.isArray(value)) throw invalid(field, "must be an array");
    return Array.from(value, (item, index) => read(`${field}[${index}]`, item));
  };
}

const toolNames = (field: string, value: unknown) => ({ names: list(text)(field, value) });

const keptMessages: Reader<number> = (field, value) => {
  if (value === "all") return 0;
  if (value === "before-last-message") return 1;
  const match = typeof value === "string" && /^before-last-(\d{1,9})-messages$/.exec(value);
  if (match) return Number(match[1]);
  throw invalid(
    field,
    "must be all, before-last-message or before-last-N-messages with N in digits",
  );
};

function rule(field: string, value: unknown) {
  if (typeof value !== "object" || value === null) {
    throw invalid(field, 'must be a rule, such as { type: "all", tools: ["search"] }');
  }
  const readers = { type: keptMessages, tools: toolNames, exceptTools: list(text) };
  const { type, ...tools } = fields(`${field}.`, value, readers);
  if (type === undefined) throw invalid(`${field}.type`, "is required");
  return { keepLastMessages: type, ...tools };
}

const READERS = {
  reasoning: choice(REASONING),
  toolCalls: (field: string, value: unknown) => {
    if (typeof value !== "string") return { rules: list(rule)(field, value) };
    return { rules: value === "none" ? [] : [{ keepLastMessages: keptMessages(field, value) }] };
  },
  emptyMessages: choice(EMPTY_MESSAGES),
  model: (field: string, value: unknown) => modelName(isModel(value) ? value : text(field, value)),
  maxInputTokens: count(1),
  fitWindow: flag,
  lowWaterPercent: count(1, 100),
  reserveToolTokens: count(),
  reserveOutputTokens: count(),
  pinnedMessages: list(count()),
  pinnedTools: toolNames,
  pinnedLatest: toolNames,
  providerDropsStaleThinking: flag,
  callsOnServer: flag,
  skipTokenCounts: flag,
  explain: flag,
  routingKey: text,
  recallTool: text,
  placeCacheMarkers: flag,
  shortenUserMessages: flag,
} satisfies Record<keyof PruneOptions, Reader<unknown>>;

/** A format and options, as the requests hold them. */
export interface Policy {
  format: pb.Format;
  options: pb.PruneOptions;
}

/** What holds for a whole run. */
export interface Start extends Policy {
  requestJson: string;
}

export function readOptions(options: PruneOptions): pb.PruneOptions {
  const wire = create(pb.PruneOptionsSchema, fields("", options, READERS));
  // On the wire, an empty list is an unset one.
  if (options.pinnedMessages?.length === 0) wire.clearPinnedMessages = true;
  return wire;
}

export function readPolicy(format: Format, options: PruneOptions): Policy {
  return { format: choice(FORMATS)("format", format), options: readOptions(options) };
}
