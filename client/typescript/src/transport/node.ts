/** The platform of Node. Only this module and those that it imports may use Node's built-ins. */

import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { Agent, request } from "node:https";
import { buffer } from "node:stream/consumers";
import type { Platform } from "./channel.js";
// In this order: grpc-js needs the global `require` while it loads.
import { removeGlobalRequire } from "./global-require.js";
import { GrpcChannel } from "./grpc.js";

removeGlobalRequire();

export const platform: Platform = {
  base64: (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("base64"),
  readText: (path) => readFileSync(path, "utf8"),
  isEqual: (one, other) => Buffer.compare(one, other) === 0,
  grpcChannel: (endpoint) => new GrpcChannel(endpoint),

  // Node's own `fetch` takes no certificates.
  secureFetch(tls) {
    const agent = new Agent({ ...tls, keepAlive: true });
    return async (url, { method, headers, body, signal }) => {
      const options = { method, headers: headers as OutgoingHttpHeaders, agent };
      const sent = request(url, { ...options, signal: signal ?? undefined }).end(body);
      const [answer] = (await once(sent, "response")) as [IncomingMessage];
      // A later failure also ends the answer, and is reported there.
      sent.on("error", () => {});
      return new Response(await buffer(answer), {
        status: answer.statusCode,
        headers: { "content-type": answer.headers["content-type"] ?? "" },
      });
    };
  },
};
