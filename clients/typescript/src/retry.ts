// Which failures are worth another try, and when.

import { type CallOptions, Code, ConnectError } from "@connectrpc/connect";

import type { Connections } from "./connections.js";
import { pause } from "./signal.js";

const MAX_TIMER_MS = 2 ** 31 - 1;
const EMIT_WAITS_MS = [100, 200, 400, 800, 1600];

// Connect gives a broken connection any of these, depending on where in the call it broke.
const BROKEN = [Code.Aborted, Code.Canceled, Code.Internal, Code.InvalidArgument, Code.Unknown];

/**
 * Whether the same call may work later: the server or its database was away or overloaded. A call
 * that you aborted looks like a broken connection, so check your signal first.
 */
export function isTransient(error: unknown): error is ConnectError {
  return (
    error instanceof ConnectError &&
    (error.code === Code.Unavailable ||
      error.code === Code.ResourceExhausted ||
      (BROKEN.includes(error.code) && !error.metadata.has("grpc-status")))
  );
}

export function timedOut(error: unknown): error is ConnectError {
  return error instanceof ConnectError && error.code === Code.DeadlineExceeded;
}

export interface Limits {
  /** Bounds each try of an emit. 10,000 by default. */
  tryTimeoutMs: number;
  /** Bounds a whole emit, with its retries. 30,000 by default. */
  emitTimeoutMs: number;
}

export function limits({ tryTimeoutMs = 10_000, emitTimeoutMs = 30_000 }: Partial<Limits>): Limits {
  if (!(tryTimeoutMs > 0 && emitTimeoutMs > 0)) {
    throw new RangeError("a time limit must be more than zero");
  }
  return { tryTimeoutMs: Math.min(tryTimeoutMs, MAX_TIMER_MS), emitTimeoutMs };
}

/** Makes the tries of one emit. A call's own `timeoutMs` replaces the limits, and is not retried. */
export async function retrying<T>(
  call: (options: CallOptions) => Promise<T>,
  connections: Connections,
  { tryTimeoutMs, emitTimeoutMs }: Limits,
  options: CallOptions & { signal: AbortSignal },
): Promise<T> {
  const byLimits = options.timeoutMs === undefined;
  const deadline = byLimits ? performance.now() + emitTimeoutMs : Infinity;
  const left = () => deadline - performance.now();
  for (let tries = 0; ; tries++) {
    const renew = connections.renewal();
    // Connect takes whole milliseconds, and reads zero as no limit.
    const timeoutMs = options.timeoutMs ?? Math.max(1, Math.ceil(Math.min(tryTimeoutMs, left())));
    try {
      return await call({ ...options, timeoutMs });
    } catch (error) {
      if (timedOut(error)) renew();
      const wait = EMIT_WAITS_MS[tries];
      const worthIt = isTransient(error) || (byLimits && timedOut(error));
      if (options.signal.aborted || !worthIt || wait === undefined || wait >= left()) throw error;
      await pause(wait, options.signal);
    }
  }
}
