// Which failures are worth another try, and when.

import { Code, ConnectError } from "@connectrpc/connect";

import { pause } from "./signal.js";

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

export async function retrying<T>(call: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (const wait of EMIT_WAITS_MS) {
    try {
      return await call();
    } catch (error) {
      if (signal.aborted || !isTransient(error)) throw error;
    }
    await pause(wait, signal);
  }
  return call();
}
