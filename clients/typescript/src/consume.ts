// The loop over a pull endpoint.

import { types } from "node:util";

import type { Client as Service } from "@connectrpc/connect";

import type { Connections } from "./connections.js";
import type * as v1 from "./gen/index.js";
import { RECONNECT_PAUSE_MS, resumeAfter, type ResumeOptions, SILENCE_MS } from "./resume.js";
import { pause } from "./signal.js";

const WAIT = { seconds: 30n };

export type Handler = (event: v1.Event) => unknown;

export interface ConsumeOptions extends ResumeOptions {
  /** Stops the loop, which finishes and confirms the page in hand. */
  signal?: AbortSignal;
  /** The most events in a page: up to 1,000, and 100 by default. */
  maxEvents?: number;
}

/** Runs until the signal aborts, and returns the receipt that is still to be sent, if any. */
export async function handlePages(
  deliveries: Service<typeof v1.DeliveryService>,
  connections: Connections,
  endpointId: string,
  handler: Handler,
  options: ConsumeOptions & { signal: AbortSignal },
): Promise<string> {
  const { signal, maxEvents } = options;
  const stopped = () => signal.aborted;
  let ack = "";
  while (!stopped()) {
    const renew = connections.renewal();
    let page: v1.PullEventsResponse;
    try {
      const request = { endpointId, ack, maxEvents, wait: WAIT };
      page = await deliveries.pullEvents(request, { signal, timeoutMs: SILENCE_MS });
    } catch (error) {
      if (stopped()) break;
      resumeAfter(error, renew, options);
      await pause(RECONNECT_PAUSE_MS, signal);
      continue;
    }
    for (const event of page.events) {
      // A generator function returns before its body runs, so its page must not be confirmed.
      if (types.isGeneratorObject(await handler(event))) {
        throw new TypeError("a handler cannot be a generator");
      }
    }
    ack = page.receipt;
  }
  return ack;
}
