// Helpers for abort signals.

import { setTimeout } from "node:timers/promises";

/** Waits, or returns early once the signal aborts. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => undefined);
}

/** A signal that aborts with any of the others, or on release. */
export function anyOf(...signals: (AbortSignal | undefined)[]): {
  signal: AbortSignal;
  release: () => void;
} {
  const controller = new AbortController();
  const release = () => {
    for (const signal of signals) signal?.removeEventListener("abort", release);
    controller.abort();
  };
  for (const signal of signals) signal?.addEventListener("abort", release);
  if (signals.some((signal) => signal?.aborted)) release();
  return { signal: controller.signal, release };
}
