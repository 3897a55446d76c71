// A connection to a server.

import { setMaxListeners } from "node:events";

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  type CallOptions,
  createClient,
  type Client as Service,
  type Transport,
} from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { origin } from "./address.js";
import { Connections } from "./connections.js";
import { type ConsumeOptions, handlePages, type Handler } from "./consume.js";
import { type EventFields, newEvent, newId } from "./event.js";
import * as v1 from "./gen/index.js";
import { type Limits, limits, retrying } from "./retry.js";
import { anyOf } from "./signal.js";
import { type FilterInit, watch, type WatchOptions } from "./watch.js";

type EventInit = MessageInitShape<typeof v1.EventSchema>;

export interface ClientOptions extends Partial<Limits> {
  /** Certificates in PEM to trust for an `https` server, in place of Node's. */
  caPem?: string;
}

/**
 * The generated clients over one connection, which the first call makes and which is mended when
 * it breaks. A call that fails throws a `ConnectError`.
 */
export class Client {
  /** The connection, for a client of your own making. */
  readonly transport: Transport;
  readonly emitter: Service<typeof v1.EmitService>;
  readonly endpoints: Service<typeof v1.EndpointService>;
  readonly deliveries: Service<typeof v1.DeliveryService>;
  readonly eventTypes: Service<typeof v1.EventTypeService>;
  readonly tokens: Service<typeof v1.TokenService>;
  private readonly connections: Connections;
  private readonly limits: Limits;
  private readonly closed = new AbortController();

  /**
   * `server` is `http://HOST:PORT`, `https://HOST:PORT` or a bare `HOST:PORT`, which means https
   * unless the host is loopback.
   */
  constructor(server: string, token: string, options: ClientOptions = {}) {
    const baseUrl = origin(server);
    const bearer = `Bearer ${token.trim()}`;
    if (/[^ -~]/.test(bearer)) throw new TypeError("the token holds characters that no token has");

    // Every emit, watch and pull under way listens to it.
    setMaxListeners(0, this.closed.signal);

    this.limits = limits(options);
    this.connections = new Connections(baseUrl, options.caPem);
    this.transport = createGrpcTransport({
      baseUrl,
      sessionManager: this.connections,
      interceptors: [
        (next) => (request) => {
          request.header.set("authorization", bearer);
          return next(request);
        },
      ],
    });
    this.emitter = createClient(v1.EmitService, this.transport);
    this.endpoints = createClient(v1.EndpointService, this.transport);
    this.deliveries = createClient(v1.DeliveryService, this.transport);
    this.eventTypes = createClient(v1.EventTypeService, this.transport);
    this.tokens = createClient(v1.TokenService, this.transport);
  }

  /** Ends the connection, and all calls on it. An idle client keeps no process alive. */
  close(): void {
    this.closed.abort();
    this.connections.abort();
  }

  /** Emits a value as JSON. See `newEvent` and `emitEvent`. */
  async emit(
    owner: string,
    type: string,
    data: unknown,
    options: EventFields & CallOptions = {},
  ): Promise<v1.EmitResponse> {
    return this.emitEvent(newEvent(owner, type, data, options), options);
  }

  /**
   * Emits an event, and tries again while the server is away, overloaded or silent. An event
   * without an id gets one first, so that it is stored once however often it is sent. `timeoutMs`
   * replaces the client's limits: it bounds each try, and is not retried.
   */
  async emitEvent(event: EventInit, options: CallOptions = {}): Promise<v1.EmitResponse> {
    const request = { event: withId(event) };
    return this.retry((each) => this.emitter.emit(request, each), options);
  }

  /** As `emitEvent`, for up to 1,000 events in order, all or none. */
  async emitBatch(events: EventInit[], options: CallOptions = {}): Promise<v1.EmitResponse[]> {
    const request = { events: events.map(withId) };
    return (await this.retry((each) => this.emitter.emitBatch(request, each), options)).results;
  }

  /**
   * Yields attempts and heartbeats with no gap. The watch starts at the first `next`, resumes
   * after a transient error, and throws any other.
   */
  async *watch(
    filter: FilterInit = {},
    options: WatchOptions = {},
  ): AsyncGenerator<v1.WatchAttemptsResponse, void> {
    const { signal, release } = anyOf(this.closed.signal, options.signal);
    try {
      yield* watch(this.deliveries, this.connections, filter, { ...options, signal });
    } finally {
      release();
    }
  }

  /**
   * Calls `handler` with each event of a pull endpoint, in order, until the signal aborts. A page
   * is confirmed once the handler has finished all of it. What the handler throws ends the loop,
   * and leaves the page unconfirmed. Failed calls are treated as in `watch`.
   */
  async consume(endpointId: string, handler: Handler, options: ConsumeOptions = {}): Promise<void> {
    const { signal, release } = anyOf(this.closed.signal, options.signal);
    const { deliveries, connections } = this;
    const loop = handlePages(deliveries, connections, endpointId, handler, { ...options, signal });
    const ack = await loop.finally(release);
    if (ack && !this.closed.signal.aborted) {
      const request = { endpointId, ack, maxEvents: options.maxEvents };
      await this.retry((each) => deliveries.pullEvents(request, each), {});
    }
  }

  private async retry<T>(call: (options: CallOptions) => Promise<T>, options: CallOptions) {
    const { signal, release } = anyOf(this.closed.signal, options.signal);
    return retrying(call, this.connections, this.limits, { ...options, signal }).finally(release);
  }
}

function withId(event: EventInit): v1.Event {
  const message = create(v1.EventSchema, event);
  return { ...message, id: message.id || newId() };
}
