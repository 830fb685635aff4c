/** A video model that can both generate and be polled, whichever of them the real one can. */

import * as ai from "ai";
import { sleep } from "../transport/transport.js";
import { Named } from "./calls.js";
import type { Deferred } from "./deferred.js";
import { type SdkModel, toSdkModel } from "./sdk-model.js";

/** As the SDK polls. */
const POLL_MS = 5000;
const POLL_FOR_MS = 600_000;

type Video = SdkModel<"video">;
type VideoCall = Parameters<NonNullable<Video["doGenerate"]>>[0];
type VideoResult = Awaited<ReturnType<NonNullable<Video["doGenerate"]>>>;

/** The videos of models that have no operations, for a caller who asked to poll. */
const finished = new WeakMap<object, VideoResult>();

/** Some video models only start an operation. The SDK would poll those, had it seen them. */
async function generateVideo(model: Video, call: VideoCall): Promise<VideoResult> {
  if (model.doGenerate) return model.doGenerate(call);
  const { doStart, doStatus } = model as Required<Video>;
  const { abortSignal, headers } = call;
  const { operation, warnings } = await doStart(call);
  for (const giveUp = Date.now() + POLL_FOR_MS; Date.now() < giveUp; ) {
    // A video that has been paid for is not started again because one poll failed.
    const state = await Promise.resolve(doStatus({ operation, abortSignal, headers })).catch(
      (error) => (error?.isRetryable ? undefined : Promise.reject(error)),
    );
    if (state?.status === "error") throw new Error(state.error);
    if (state?.status === "completed")
      return { ...state, warnings: [...warnings, ...state.warnings] };
    await sleep(POLL_MS, abortSignal);
    abortSignal?.throwIfAborted();
  }
  throw new Error(`the video took over ${POLL_FOR_MS / 1000} s; pass poll to wait longer`);
}

export function video(deferred: Deferred<"video">): Video {
  return {
    ...deferred.identity,
    maxVideosPerCall: deferred.limit("maxVideosPerCall"),
    doGenerate: (call) => deferred.place(call, generateVideo),
    async handleWebhookOption(options) {
      const model = await deferred.real();
      if (model.handleWebhookOption) return model.handleWebhookOption(options);
      throw new ai.UnsupportedFunctionalityError({ functionality: `webhook at ${model.provider}` });
    },
    // An operation names its model, since the alias may mean another by the time it is asked about.
    doStart: (call) =>
      deferred.place(call, async (model, call, { provider, modelId }) => {
        if (!model.doStart) {
          const operation = {};
          const result = await generateVideo(model, call);
          finished.set(operation, result);
          return { operation, warnings: [], response: result.response };
        }
        const started = await model.doStart(call);
        return { ...started, operation: { provider, modelId, operation: started.operation } };
      }),
    async doStatus(call) {
      const result = finished.get(call.operation as object);
      if (result) return { status: "completed", ...result };
      const { provider, modelId, operation } = call.operation as Record<string, string>;
      const { setup } = deferred;
      const { routing } = await deferred.peek(deferred.described(call));
      const own = new Named(setup, "video", provider + setup.separator + modelId);
      const destination =
        routing.destinations.find((each) => each.provider === provider) ??
        (await own.peek({ signal: call.abortSignal })).destination;
      const model = toSdkModel(
        { ...own.modelOf(destination), modelId },
        setup.providers,
      ) as Required<Video>;
      return model.doStatus({ ...call, operation });
    },
  };
}
