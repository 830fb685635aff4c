// Answers each line of `{messages, ...options}` with what the AI SDK's `pruneMessages` returns.
import { createInterface } from "node:readline";
import { pruneMessages } from "ai";

// Numbers keep their own text, so that the trip through JavaScript does not round them.
const exact = (key, value, { source }) => (typeof value === "number" ? JSON.rawJSON(source) : value);

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(pruneMessages(JSON.parse(line, exact))));
}
