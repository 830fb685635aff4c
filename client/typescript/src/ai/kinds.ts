/**
 * The models that are not language models, each resolved when it is called.
 *
 * The SDK looks at a model before it calls it. What it awaits is the real model's answer. What it
 * reads at once is claimed here, and checked against the real model in the call.
 */

import * as ai from "ai";
import type { Kind } from "../models.js";
import type { CallParams, Deferred } from "./deferred.js";
import type { SdkModel } from "./sdk-model.js";
import { video } from "./video.js";

const MAX_BYTES = Symbol.for("vercel.ai.embeddingModel.maxInputBytesPerCall");
const OPTIONS_OF_CHUNK = Symbol.for("vercel.ai.embeddingModel.providerOptionsTransformer");

function decision<K extends "decision" | "evaluation">(deferred: Deferred<K>) {
  const doDecide: SdkModel<"decision">["doDecide"] = (call) =>
    deferred.place(call, async (model, call) => {
      const { provider, modelId, supportedQuestionTypes } = model;
      for (const [questionId, { type: questionType }] of Object.entries(call.questions)) {
        if (supportedQuestionTypes.includes(questionType)) continue;
        const unsupported = { questionId, questionType, provider, modelId };
        throw new ai.Experimental_DecisionUnsupportedQuestionTypeError(unsupported);
      }
      return model.doDecide(call);
    });
  const supportedQuestionTypes = ["choice", "score", "box", "boolean"] as const;
  return { ...deferred.identity, supportedQuestionTypes, doDecide, doEvaluate: doDecide };
}

export const KINDS: { [K in Exclude<Kind, "language">]: (deferred: Deferred<K>) => SdkModel<K> } = {
  embedding: (deferred) => ({
    ...deferred.identity,
    maxEmbeddingsPerCall: deferred.property("maxEmbeddingsPerCall"),
    supportsParallelCalls: deferred.property("supportsParallelCalls"),
    [MAX_BYTES]: deferred.property(MAX_BYTES),
    async [OPTIONS_OF_CHUNK](chunk: CallParams) {
      return Reflect.get(await deferred.real(), OPTIONS_OF_CHUNK)?.(chunk) ?? chunk.providerOptions;
    },
    doEmbed: deferred.method("doEmbed"),
  }),
  image: (deferred) => ({
    ...deferred.identity,
    maxImagesPerCall: deferred.limit("maxImagesPerCall"),
    supportsFileInputs: deferred.property("supportsFileInputs"),
    supportsMaskInputs: deferred.property("supportsMaskInputs"),
    doGenerate: deferred.method("doGenerate"),
  }),
  transcription: (deferred) => ({
    ...deferred.identity,
    doGenerate: deferred.method("doGenerate"),
    doGenerateFromUrl: (call) =>
      deferred.place(call, async (model, call) => model.doGenerateFromUrl?.(call)),
    doStream: deferred.method("doStream"),
  }),
  speech: (deferred) => ({
    ...deferred.identity,
    doGenerate: deferred.method("doGenerate"),
    doStream: deferred.method("doStream"),
  }),
  reranking: (deferred) => ({ ...deferred.identity, doRerank: deferred.method("doRerank") }),
  video,
  decision,
  evaluation: decision,
  extraction: (deferred) => ({
    ...deferred.identity,
    supportedFieldTypes: ["text", "number", "date", "time", "datetime", "duration", "list"],
    doExtract: (call) =>
      deferred.place(call, async (model, call) => {
        const { provider, modelId, supportedFieldTypes } = model;
        for (const [fieldId, { type: fieldType }] of Object.entries(call.fields)) {
          if (supportedFieldTypes.includes(fieldType)) continue;
          const unsupported = { fieldId, fieldType, provider, modelId };
          throw new ai.Experimental_ExtractionUnsupportedFieldTypeError(unsupported);
        }
        return model.doExtract(call);
      }),
  }),
  files: (deferred) => ({
    ...deferred.identity,
    uploadFile: deferred.method("uploadFile"),
    getFileMetadata: deferred.method("getFileMetadata"),
    downloadFile: deferred.method("downloadFile"),
    deleteFile: deferred.method("deleteFile"),
  }),
  skills: (deferred) => ({ ...deferred.identity, uploadSkill: deferred.method("uploadSkill") }),
};
