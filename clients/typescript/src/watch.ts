// A stream of attempts that resumes.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError, type Client as Service } from "@connectrpc/connect";

import type { Connections } from "./connections.js";
import type * as v1 from "./gen/index.js";
import { RECONNECT_PAUSE_MS, resumeAfter, type ResumeOptions, SILENCE_MS } from "./resume.js";
import { anyOf, pause } from "./signal.js";

export type FilterInit = MessageInitShape<typeof v1.AttemptFilterSchema>;

export interface WatchOptions extends ResumeOptions {
  /** Resume after this cursor. Without one the watch starts from now. */
  cursor?: string;
  /** Ends the watch, without an error. */
  signal?: AbortSignal;
}

export async function* watch(
  deliveries: Service<typeof v1.DeliveryService>,
  connections: Connections,
  filter: FilterInit,
  options: WatchOptions & { signal: AbortSignal },
): AsyncGenerator<v1.WatchAttemptsResponse, void> {
  const ended = () => options.signal.aborted;
  let { cursor } = options;
  while (!ended()) {
    const renew = connections.renewal();
    const { signal, release } = anyOf(options.signal);
    let timer = setTimeout(release, SILENCE_MS);
    try {
      for await (const message of deliveries.watchAttempts({ filter, cursor }, { signal })) {
        // The time that the caller takes over a message is not silence.
        clearTimeout(timer);
        cursor = message.cursor;
        yield message;
        timer = setTimeout(release, SILENCE_MS);
      }
    } catch (error) {
      if (ended()) return;
      resumeAfter(signal.aborted ? silence() : error, renew, options);
    } finally {
      clearTimeout(timer);
      // Leaving a loop over Connect's stream does not end the call. Aborting does.
      release();
    }
    await pause(RECONNECT_PAUSE_MS, options.signal);
  }
}

function silence(): ConnectError {
  const message = `the server has been silent for ${String(SILENCE_MS / 1000)} s`;
  return new ConnectError(message, Code.DeadlineExceeded);
}
