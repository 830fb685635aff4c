// POST /FORMAT?reasoning=&toolCalls= with a JSON history, and get it back pruned. Prints its address.
import { createServer } from "node:http";
import { pruneMessages } from "ai";
import { providers } from "./providers.mjs";

const server = createServer((request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const url = new URL(request.url, "http://localhost");
    const format = url.pathname.slice(1);
    const options = Object.fromEntries(url.searchParams);
    const body = JSON.parse(Buffer.concat(chunks).toString());
    const pruned =
      format === "ai-sdk"
        ? pruneMessages({ messages: body, ...options })
        : providers[format](body, Number(options.toolCalls.match(/\d+/)[0]));
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(pruned));
  });
});
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", () => console.log(`127.0.0.1:${server.address().port}`));
