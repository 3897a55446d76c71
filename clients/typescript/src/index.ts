export { Code, ConnectError } from "@connectrpc/connect";
export { Client, type ClientOptions } from "./client.js";
export type { ConsumeOptions, Handler } from "./consume.js";
export { type EventFields, newEvent, newId } from "./event.js";
export * as v1 from "./gen/index.js";
export { isTransient } from "./retry.js";
export type { WatchOptions } from "./watch.js";
