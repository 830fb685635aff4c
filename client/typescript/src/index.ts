/** The TypeScript client of callprep. It loads no AI SDK code; `callprep-client/ai` does. */

export { Client, type PrunedRequest } from "./client.js";
export type { Settings } from "./connection.js";
export type { Conversation } from "./conversation.js";
export { CallprepError, type Code, type Reason } from "./errors.js";
export type { ListedModel } from "./gen/callprep/v1/models_pb.js";
export type { Report } from "./gen/callprep/v1/pruning_pb.js";
export type { PrunedMessages } from "./history.js";
export type { Kind, ResolvedModel } from "./models.js";
export type { Format, PruneOptions, ToolCallRule } from "./options.js";
export type { CallOptions } from "./transport.js";
