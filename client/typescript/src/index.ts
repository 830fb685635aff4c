/** The TypeScript client of callprep. It loads the AI SDK only to read the SDK's schemas. */

import "./runtime.js";

export type { AdapterOptions } from "./adapter/adapter.js";
export type { FetchOptions } from "./adapter/fetch.js";
export { Client, type PreparedCall, type PrunedRequest } from "./client.js";
export type { Conversation } from "./conversation.js";
export { CallprepError, type Code, type Reason } from "./errors.js";
export type { ListedModel } from "./gen/callprep/v1/models_pb.js";
export type { Report } from "./gen/callprep/v1/pruning_pb.js";
export type { PrunedMessages } from "./history.js";
export type { Kind, ResolvedModel } from "./models.js";
export type { Format, PruneOptions, ToolCallRule } from "./options.js";
export type { Settings } from "./transport/connection.js";
export type { CallOptions } from "./transport/transport.js";
