/** The one error that the client throws. */

import { fromBinary } from "@bufbuild/protobuf";
import { type StatusObject, status } from "@grpc/grpc-js";
import type { ErrorReason } from "./gen/callprep/v1/errors_pb.js";
import { ErrorInfoSchema, StatusSchema } from "./gen/status_pb.js";

/** The name of a gRPC status code. */
export type Code = keyof typeof status;
/** A reason from `errors.proto` or, for a failure on the way, the name of its code. */
export type Reason = Exclude<keyof typeof ErrorReason, "UNSPECIFIED"> | Code;

/** A call that failed, at the server, on the way or before it was sent. */
export class CallprepError extends Error {
  override readonly name = "CallprepError";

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

export function fromStatus({ code, details, metadata }: StatusObject): CallprepError {
  const [info] = metadata
    .get("grpc-status-details-bin")
    .flatMap((bytes) => fromBinary(StatusSchema, bytes as Buffer).details)
    .filter((detail) => detail.typeUrl.endsWith("/google.rpc.ErrorInfo"))
    .map((detail) => fromBinary(ErrorInfoSchema, detail.value));
  return new CallprepError(status[code] as Code, details, info?.reason as Reason, info?.metadata);
}
