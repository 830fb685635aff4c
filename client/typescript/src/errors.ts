/** The one error that the client throws. */

import { fromBinary } from "@bufbuild/protobuf";
import type { ErrorReason } from "./gen/callprep/v1/errors_pb.js";
import { ErrorInfoSchema } from "./gen/status_pb.js";

export const CODES = [
  "OK",
  "CANCELLED",
  "UNKNOWN",
  "INVALID_ARGUMENT",
  "DEADLINE_EXCEEDED",
  "NOT_FOUND",
  "ALREADY_EXISTS",
  "PERMISSION_DENIED",
  "RESOURCE_EXHAUSTED",
  "FAILED_PRECONDITION",
  "ABORTED",
  "OUT_OF_RANGE",
  "UNIMPLEMENTED",
  "INTERNAL",
  "UNAVAILABLE",
  "DATA_LOSS",
  "UNAUTHENTICATED",
] as const;

/** The name of a gRPC status code. */
export type Code = (typeof CODES)[number];
/** A reason from `errors.proto`, an adapter's own or, for a failure on the way, the name of its code. */
export type Reason =
  Exclude<keyof typeof ErrorReason, "UNSPECIFIED"> | "PROVIDER_NOT_ALLOWED" | Code;

/** A call that failed, at the server, on the way or before it was sent. */
export class CallprepError extends Error {
  override readonly name = "CallprepError";

  /** A bundler may give each route its own copy of this package, while they share one client. */
  static [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof Error && value.name === "CallprepError";
  }

  constructor(
    readonly code: Code,
    message: string,
    readonly reason: Reason = code,
    /** `errors.proto` lists each reason's keys. */
    readonly metadata: Readonly<Record<string, string>> = {},
  ) {
    super(message);
  }
}

/** A bad argument, as the server would report it. */
export function invalid(field: string, problem: string): CallprepError {
  return new CallprepError("INVALID_ARGUMENT", `${field}: ${problem}`, "INVALID_FIELD", { field });
}

/** A request past a limit, as the server would report it. */
export function pastLimit(what: string, value: number, limit: number): CallprepError {
  return new CallprepError(
    "INVALID_ARGUMENT",
    `too many ${what}: ${value.toLocaleString("en")}, and the limit is ${limit.toLocaleString("en")}`,
    "LIMIT_EXCEEDED",
    { what, value: String(value), limit: String(limit) },
  );
}

/** A status from the server, with the reason that its details give. */
export function fromStatus(
  code: Code,
  message: string,
  details: { typeUrl: string; value: Uint8Array }[],
): CallprepError {
  const found = details.find(({ typeUrl }) => typeUrl.endsWith("google.rpc.ErrorInfo"));
  const info = found && fromBinary(ErrorInfoSchema, found.value);
  return new CallprepError(code, message, info?.reason as Reason, info?.metadata);
}

/** Whether `error` is callprep's, for one of these reasons. */
export function hasReason(error: unknown, ...reasons: Reason[]): error is CallprepError {
  return error instanceof CallprepError && reasons.includes(error.reason);
}

const CLOSED = "the client is closed";

export const closed = () => new CallprepError("CANCELLED", CLOSED);
export const isClosed = (error: unknown) =>
  hasReason(error, "CANCELLED") && error.message === CLOSED;
export const tooLate = () =>
  new CallprepError("DEADLINE_EXCEEDED", "the server did not answer in time");
