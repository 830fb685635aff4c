/** An adapter's checked options, and its way to ask callprep. */

import { CallprepError, invalid, isClosed } from "../errors.js";
import { ErrorReason } from "../gen/callprep/v1/errors_pb.js";
import type { Report } from "../gen/callprep/v1/pruning_pb.js";
import { isRecord } from "../json.js";
import {
  callback,
  fields,
  flag,
  milliseconds,
  type PruneOptions,
  readOptions,
} from "../options.js";
import type { Attempt, Channel } from "../transport/channel.js";
import { type Transport, within } from "../transport/transport.js";
import { Conversations, Health, Names } from "./memory.js";
import { Watch } from "./watch.js";

export interface AdapterOptions extends PruneOptions {
  /** How long a model call waits for callprep before it goes on without. Default: 1,000. */
  waitMs?: number;
  /** How long a model may take to begin its answer before a failover model is tried. */
  answerTimeoutMs?: number;
  /** By name: the model to call in an outage, if callprep has not yet said where the name leads. */
  fallback?: Record<string, string>;
  /** Report the cuts, and send the history whole. */
  shadow?: boolean;
  /** Called for each request that is made without callprep. */
  onOutage?: (error: CallprepError) => void;
  /** Called with the report of each request that is about to be sent. */
  onReport?: (report: Report) => void;
}

const READERS = {
  waitMs: milliseconds,
  answerTimeoutMs: milliseconds,
  fallback(field: string, value: unknown) {
    if (isRecord(value) && Object.values(value).every((id) => id && typeof id === "string")) {
      return new Map(Object.entries(value as Record<string, string>));
    }
    throw invalid(field, 'must map a name to a model id, as in { "team:fast": "gpt-6-luna" }');
  },
  shadow: flag,
  onOutage: callback<(error: CallprepError) => unknown>,
  onReport: callback<(report: Report) => unknown>,
};

const isRefusal = ({ reason }: CallprepError) =>
  reason in ErrorReason && !["OVERLOADED", "STREAM_CLOSED", "INTERNAL"].includes(reason);

/** What the adapters of one client share, since an application may make one for each request. */
export class Shared {
  readonly conversations = new Conversations();
  readonly names = new Names();
  readonly health = new Health();
  readonly watch: Watch;

  constructor(readonly transport: Transport) {
    this.watch = new Watch(transport);
  }
}

export class Adapter {
  readonly options: PruneOptions;
  readonly own;

  constructor(
    readonly shared: Shared,
    { waitMs, answerTimeoutMs, fallback, shadow, onOutage, onReport, ...options }: AdapterOptions,
  ) {
    const own = { waitMs, answerTimeoutMs, fallback, shadow, onOutage, onReport };
    this.own = fields("", own, READERS);
    this.options = { ...options, model: readOptions(options).model || undefined };
  }

  /** The answer to `question`, or the outage that stands in its place. A refusal is thrown. */
  async ask<T>(
    question: (attempt: Attempt) => Promise<T>,
    signal?: AbortSignal,
    preferred?: Channel,
  ): Promise<T | CallprepError> {
    signal?.throwIfAborted();
    const { watch, transport } = this.shared;
    const known = watch.outage();
    if (known) return known;
    const { waitMs = 1000 } = this.own;
    const giveUp = Date.now() + waitMs;
    // Told of the deadline, a busy server answers in time that it is not ready.
    const hurried = (attempt: Attempt) =>
      question({ ...attempt, deadline: Math.min(attempt.deadline, giveUp) });
    try {
      return await within(waitMs, signal, (stop) =>
        transport.retrying(hurried, stop.signal, preferred),
      );
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof CallprepError) || isRefusal(error) || isClosed(error)) throw error;
      watch.note(error);
      return error;
    }
  }

  /** Tell the application of an outage or a report. Its callback cannot fail the call. */
  tell(news: Report | CallprepError | undefined): void {
    const { onOutage, onReport } = this.own;
    const call = async () =>
      news instanceof CallprepError ? onOutage?.(news) : news && onReport?.(news);
    call().catch((error) => console.warn("a callback of callprep's adapter failed:", error));
  }
}
