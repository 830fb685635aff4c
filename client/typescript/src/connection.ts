/**
 * Check where and how to connect, and open the channels.
 *
 * A token never leaves this host in clear unless `insecure` says so, and a TLS file that cannot be
 * read is an error, never a reason to go on without it.
 */

import { readFileSync } from "node:fs";
import { isIPv4 } from "node:net";
import * as grpc from "@grpc/grpc-js";
import { invalid } from "./errors.js";
import { count, fields, flag, type Reader, text } from "./options.js";

export const MAX_REQUEST_BYTES = 64 * 1024 * 1024;

const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  // Repairs and the report can make an answer larger than its request.
  "grpc.max_receive_message_length": 4 * MAX_REQUEST_BYTES,
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  // The transport retries, so gRPC need not keep what it has sent.
  "grpc.enable_retries": 0,
  // Otherwise the clients of one process share a connection, and so one worker.
  "grpc.use_local_subchannel_pool": 1,
  // With Node's own 64 KiB, a large answer waits for a round trip again and again.
  "grpc-node.flow_control_window": 4 * 1024 * 1024,
};

export interface Settings {
  /** For a call or one step of a conversation, retries included. Default: 30,000. */
  timeoutMs?: number;
  /** How long to keep trying a server that is down or overloaded. Default: 10,000. */
  retryForMs?: number;
  /** A bearer token. */
  token?: string;
  /** Use TLS. Any of the next four implies it. */
  tls?: boolean;
  /** The CA certificates to trust, as PEM. Default: the public ones. */
  caFile?: string;
  /** This client's certificate, for mutual TLS. */
  certFile?: string;
  /** That certificate's key. */
  keyFile?: string;
  /** The name in the server's certificate, where it is not the address's host. */
  serverName?: string;
  /** Send the token beyond this host without TLS, because a mesh encrypts the traffic. */
  insecure?: boolean;
}

const pem: Reader<Buffer> = (field, value) => {
  const path = text(field, value);
  let content: Buffer;
  try {
    content = readFileSync(path);
  } catch (error) {
    throw invalid(field, `cannot read ${path}: ${(error as NodeJS.ErrnoException).code}`);
  }
  if (!content.includes("-----BEGIN ")) throw invalid(field, `${path} is not a PEM file`);
  return content;
};

// A timer that is set for longer fires at once.
const milliseconds = count(0, 2 ** 31 - 1);

const READERS = {
  timeoutMs: milliseconds,
  retryForMs: milliseconds,
  token: (field: string, value: unknown) => {
    if (typeof value === "string" && /^[ -~]+$/.test(value.trim())) return value.trim();
    throw invalid(field, "must be one line of ASCII text");
  },
  tls: flag,
  caFile: pem,
  certFile: pem,
  keyFile: pem,
  serverName: text,
  insecure: flag,
} satisfies Record<keyof Settings, Reader<unknown>>;

function isLocal(address: string): boolean {
  const host = address.replace(/:\d+$/, "").toLowerCase();
  return (
    address.startsWith("unix:") ||
    ["localhost", "[::1]"].includes(host) ||
    (isIPv4(host) && host.startsWith("127."))
  );
}

function secure(ca?: Buffer, cert?: Buffer, key?: Buffer): grpc.ChannelCredentials {
  if (!cert !== !key) {
    throw invalid(key ? "certFile" : "keyFile", "mutual TLS needs both a certificate and its key");
  }
  try {
    return grpc.credentials.createSsl(ca, key, cert);
  } catch (error) {
    throw invalid("certFile", `cannot be used with keyFile: ${(error as Error).message}`);
  }
}

/** A client's checked settings, with a channel for each address. None connects before a call. */
export interface Connection {
  channels: grpc.Client[];
  metadata: grpc.Metadata;
  timeoutMs: number;
  retryForMs: number;
}

export function connect(address: string | readonly string[], settings: Settings): Connection {
  const addresses = [address].flat();
  const isAddress = (each: unknown) => typeof each === "string" && /^(?!https?:\/)\S/.test(each);
  if (!addresses.length || !addresses.every(isAddress)) {
    throw invalid("address", "must be HOST:PORT, unix:PATH or an array of these");
  }
  const read = fields("", settings, READERS);
  const { timeoutMs = 30_000, retryForMs = 10_000, caFile, certFile, keyFile, serverName } = read;
  const tls = read.tls || caFile || certFile || keyFile || serverName;
  const credentials = tls ? secure(caFile, certFile, keyFile) : grpc.credentials.createInsecure();
  const metadata = new grpc.Metadata();
  if (read.token) {
    if (!tls && !read.insecure && !addresses.every(isLocal)) {
      const problem = "would leave this host in clear; turn on tls, or insecure if a mesh encrypts";
      throw invalid("token", problem);
    }
    metadata.set("authorization", `Bearer ${read.token}`);
  }
  const channels = addresses.map(
    (each) =>
      new grpc.Client(each, credentials, {
        ...CHANNEL_OPTIONS,
        ...(isLocal(each) && { "grpc.enable_http_proxy": 0 }),
        ...(serverName && { "grpc.ssl_target_name_override": serverName }),
      }),
  );
  return { channels, metadata, timeoutMs, retryForMs };
}
