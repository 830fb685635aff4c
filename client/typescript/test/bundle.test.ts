/** The client in a bundle: for Node, and for a realm that has only the web's globals. */

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { runInNewContext } from "node:vm";
import { build } from "esbuild";
import { PACKAGE, serve } from "./support.js";

const { address, url } = await serve();
const WEB =
  `AbortController AbortSignal atob btoa clearTimeout console crypto DOMException fetch Headers
  performance ReadableStream Request Response setTimeout structuredClone TextDecoder TextEncoder
  TransformStream URL WritableStream`.split(/\s+/);

const PROGRAM = `
  import { createOpenAI } from "@ai-sdk/openai";
  import { generateText } from "ai";
  import { Client } from "callprep-client";
  import { createProvider } from "callprep-client/ai";

  globalThis.main = async (address) => {
    const client = new Client(address);
    const bodies = [];
    const fetch = async (_, { body }) => {
      bodies.push(JSON.parse(body));
      return Response.json({ choices: [{ index: 0, message: { role: "assistant", content: "Hi" } }] });
    };
    const local = ({ baseUrl }) => createOpenAI({ baseURL: baseUrl, apiKey: "none", fetch });
    const { text } = await generateText({
      model: createProvider({ client, providers: { local } })("team:private"),
      messages: [{ role: "user", content: [{ type: "file", data: new Uint8Array(9), mediaType: "image/png" }] }],
    });
    const body = JSON.stringify({ model: "team:agent", messages: [{ role: "user", content: "Go" }] });
    await client.fetch({ fetch })("http://127.0.0.1:1/v1/chat/completions", { method: "POST", body });
    const { reason } = await client.resolveModel("team:agnet").catch((error) => error);
    return [text, ...bodies.map(({ model }) => model), reason].join(" ");
  };
`;

for (const conditions of [[], ["workerd", "worker"], ["edge-light"]]) {
  test(`a bundle for ${conditions[0] ?? "a browser"} builds and runs`, async () => {
    // A Node built-in anywhere in it fails the build.
    const { outputFiles } = await build({
      stdin: { contents: PROGRAM, resolveDir: PACKAGE },
      bundle: true,
      platform: "browser",
      conditions,
      write: false,
      logLevel: "silent",
    });
    const realm = Object.fromEntries(WEB.map((name) => [name, Reflect.get(globalThis, name)]));
    runInNewContext(outputFiles[0].text, realm);
    for (const server of [url, url.replace("http://", "")]) {
      assert.equal(await realm.main(server), "Hi qwen gpt-4o NO_SUCH_MODEL");
    }
  });
}

for (const [format, type] of [
  ["esm", "module"],
  ["cjs", "commonjs"],
] as const) {
  test(`a bundle for Node in ${format} calls over gRPC and HTTP`, async () => {
    const calls = `main("${address}").then(console.log).then(() => main("${url}")).then(console.log)`;
    const { outputFiles } = await build({
      stdin: { contents: PROGRAM + calls, resolveDir: PACKAGE },
      bundle: true,
      platform: "node",
      format,
      write: false,
      logLevel: "silent",
    });
    const printed = execFileSync(process.execPath, [`--input-type=${type}`], {
      input: outputFiles[0].text,
      encoding: "utf8",
    });
    assert.equal(printed, "Hi qwen gpt-4o NO_SUCH_MODEL\n".repeat(2));
  });
}

test("loading the client leaves no global require", () => {
  assert.equal("require" in globalThis, false);
});

test("a runtime that is too old is told so by each entry point", async () => {
  for (const entry of ["index", "ai"]) {
    const program = `delete Promise.withResolvers; import("${join(PACKAGE, `dist/${entry}.js`)}")`;
    await assert.rejects(promisify(execFile)(process.execPath, ["-e", program]), /needs Node 22/);
  }
});
