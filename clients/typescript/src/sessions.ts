// One HTTP/2 connection, which is opened again when it closes.

import type { ClientHttp2Stream } from "node:http2";

import { Code, ConnectError } from "@connectrpc/connect";
import { Http2SessionManager } from "@connectrpc/connect-node";

const CONNECT_TIMEOUT_MS = 5_000;
// By default, gRPC servers and proxies hang up on pings that are less than 5 minutes apart.
const PINGS = { pingIntervalMs: 360_000, pingTimeoutMs: 5_000 };

// Node counts unsent requests against this limit, and drops responses while it is exceeded. The
// default of 10 MB is less than one full batch.
const SESSION_MEMORY_MB = 1_000_000;

export class Sessions extends Http2SessionManager {
  constructor(origin: string, caPem: string | undefined) {
    super(origin, PINGS, { ca: caPem, maxSessionMemory: SESSION_MEMORY_MB });
  }

  override async request(
    ...request: Parameters<Http2SessionManager["request"]>
  ): Promise<ClientHttp2Stream> {
    const timer = setTimeout(() => {
      if (this.state() === "connecting") {
        this.abort(new ConnectError("connecting timed out", Code.Unavailable));
      }
    }, CONNECT_TIMEOUT_MS);
    const stream = await super.request(...request).finally(() => {
      clearTimeout(timer);
    });

    // When the server refuses a request before reading all of it, Node waits for ever to write the
    // rest, which holds the memory and keeps the process alive.
    stream.once("aborted", () => {
      if (stream.readableEnded) stream.destroy();
      else stream.once("end", () => stream.destroy());
    });
    return stream;
  }
}
