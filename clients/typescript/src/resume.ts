// How a watch and a pull loop go on after a failure.

import type { ConnectError } from "@connectrpc/connect";

import { isTransient, timedOut } from "./retry.js";

export const RECONNECT_PAUSE_MS = 500;
/** Three of a watch's heartbeats, or a pull's wait and half as much again. */
export const SILENCE_MS = 45_000;

export interface ResumeOptions {
  /** Gets each transient error, before the next try. */
  onDisconnect?: (error: ConnectError) => void;
}

/** Reports an error that is worth another try, and throws any other. */
export function resumeAfter(error: unknown, renew: () => void, options: ResumeOptions): void {
  if (timedOut(error)) renew();
  else if (!isTransient(error)) throw error;
  options.onDisconnect?.(error);
}
