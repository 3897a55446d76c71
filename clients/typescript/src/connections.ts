// Replacing a connection without ending the calls on it.
//
// New calls use the current connection. `renew` retires that one, and the next call opens another.
// A retired connection is closed when its last call ends.

import type { ClientHttp2Stream } from "node:http2";

import { Sessions } from "./sessions.js";

export class Connections {
  private current: Sessions;
  // Being current counts as a call.
  private readonly calls = new Map<Sessions, number>();

  constructor(
    readonly authority: string,
    private readonly caPem: string | undefined,
  ) {
    this.current = this.open();
  }

  /** A function that retires the connection of this moment, unless another call has done so. */
  renewal(): () => void {
    const used = this.current;
    return () => {
      if (this.current !== used) return;
      this.current = this.open();
      this.count(used, -1);
    };
  }

  async request(...request: Parameters<Sessions["request"]>): Promise<ClientHttp2Stream> {
    const sessions = this.current;
    const release = () => {
      this.count(sessions, -1);
    };
    this.count(sessions, 1);
    try {
      return (await sessions.request(...request)).once("close", release);
    } catch (error) {
      release();
      throw error;
    }
  }

  notifyResponseByteRead(stream: ClientHttp2Stream): void {
    for (const sessions of this.calls.keys()) sessions.notifyResponseByteRead(stream);
  }

  abort(): void {
    for (const sessions of this.calls.keys()) sessions.abort();
  }

  private open(): Sessions {
    const sessions = new Sessions(this.authority, this.caPem);
    this.count(sessions, 1);
    return sessions;
  }

  private count(sessions: Sessions, change: number): void {
    const calls = (this.calls.get(sessions) ?? 0) + change;
    if (calls > 0) {
      this.calls.set(sessions, calls);
    } else {
      this.calls.delete(sessions);
      sessions.abort();
    }
  }
}
