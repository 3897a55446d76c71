export { Code, ConnectError } from "@connectrpc/connect";
export { Client, type ClientOptions, type WatchOptions } from "./client.js";
export { type EventFields, newEvent, newId } from "./event.js";
export * as v1 from "./gen/index.js";
export { isTransient } from "./retry.js";
