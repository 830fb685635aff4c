/** What a protocol gives the transport. Every failure is a `CallprepError` or a signal's reason. */

import type { DescMethod } from "@bufbuild/protobuf";

export const MAX_REQUEST_BYTES = 64 * 1024 * 1024;
/** Repairs and the report can make an answer larger than its request. */
export const MAX_ANSWER_BYTES = 4 * MAX_REQUEST_BYTES;

export type Bytes = Uint8Array<ArrayBuffer>;

/** One try at one replica. */
export interface Attempt {
  channel: Channel;
  /** As `Date.now()` counts. It is for the server to know; `signal` enforces it. */
  deadline: number;
  signal: AbortSignal;
}

/** The way to one address. It connects on the first call. */
export interface Channel {
  call(method: DescMethod, payload: Bytes, attempt: Attempt): Promise<Uint8Array>;
  /** Absent where the protocol has no streams. */
  openStream?(method: DescMethod): Stream;
  /** Leave the present connections to the calls that are on them. */
  reconnect?(): void;
  close(): void;
}

/** A stream with one answer to each request. A failure ends it, so no answer comes late. */
export interface Stream {
  readonly channel: Channel;
  readonly ended: boolean;
  exchange(payload: Bytes, signal: AbortSignal): Promise<Uint8Array>;
  close(): void;
}

/** The PEM texts of a TLS connection, and the name to expect. */
export interface Tls {
  ca?: string;
  cert?: string;
  key?: string;
  servername?: string;
}

export interface Endpoint {
  address: string;
  isLocal: boolean;
  headers: Record<string, string>;
  tls?: Tls;
}

/** What differs between Node and the runtimes that have only `fetch`. `#platform` picks one. */
export interface Platform {
  base64(bytes: Uint8Array): string;
  readText(path: string): string;
  /** Compares bytes faster than a loop does. */
  isEqual?(one: Uint8Array, other: Uint8Array): boolean;
  grpcChannel?(endpoint: Endpoint): Channel;
  /** A `fetch` that uses these certificates. */
  secureFetch?(tls: Tls): (url: string, init: RequestInit) => Promise<Response>;
}

export const pathOf = (method: DescMethod) => `/${method.parent.typeName}/${method.name}`;
