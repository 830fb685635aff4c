// callprep's PruneMessages, answered by the AI SDK's `pruneMessages`. Prints its address.
// It converts only the fields that pruning reads, and parses none of the JSON inside them.
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { pruneMessages } from "ai";

const ROLES = [undefined, "system", "user", "assistant", "tool"];
const REASONING = ["none", "none", "all", "before-last-message"];

function toPart(proto) {
  const tool = proto.toolCall ?? proto.toolResult;
  if (!tool) return { type: proto.reasoning ? "reasoning" : "text", proto };
  const type = proto.toolCall ? "tool-call" : "tool-result";
  return { type, toolCallId: tool.toolCallId, toolName: tool.toolName, proto };
}

function toMessage(proto) {
  return { role: ROLES[proto.role], content: proto.parts?.parts.map(toPart) ?? proto.text, proto };
}

function toProto({ content, proto }) {
  if (proto.parts) proto.parts.parts = content.map((part) => part.proto);
  return proto;
}

function PruneMessages({ request: { messages, options } }, answer) {
  const pruned = pruneMessages({
    messages: messages.map(toMessage),
    reasoning: REASONING[options.reasoning ?? 0],
    toolCalls: options.toolCalls.rules.map((rule) => ({
      type: `before-last-${rule.keepLastMessages}-messages`,
    })),
  });
  answer(null, { messages: pruned.map(toProto) });
}

const includeDirs = [fileURLToPath(new URL("../../protos", import.meta.url))];
const contract = loadSync("callprep/v1/service.proto", { includeDirs });
const server = new grpc.Server({
  "grpc.max_receive_message_length": 64 << 20,
  "grpc-node.flow_control_window": 4 << 20,
  "grpc.enable_channelz": 0,
});
server.addService(contract["callprep.v1.CallprepService"], { PruneMessages });
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(`127.0.0.1:${port}`);
});
