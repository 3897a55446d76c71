package dev.hooklane;

import com.fasterxml.jackson.databind.ObjectMapper;
import dev.hooklane.v1.AttemptFilter;
import dev.hooklane.v1.DeliveryServiceGrpc;
import dev.hooklane.v1.EmitBatchRequest;
import dev.hooklane.v1.EmitRequest;
import dev.hooklane.v1.EmitResponse;
import dev.hooklane.v1.EmitServiceGrpc;
import dev.hooklane.v1.EndpointServiceGrpc;
import dev.hooklane.v1.Event;
import dev.hooklane.v1.EventTypeServiceGrpc;
import dev.hooklane.v1.TokenServiceGrpc;
import dev.hooklane.v1.WatchAttemptsRequest;
import io.grpc.Channel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.List;
import java.util.function.Consumer;

/**
 * The generated clients over one connection, which the first call makes and which is mended when it
 * breaks. Calls block, and one that fails throws {@link StatusRuntimeException}. Threads may share
 * a client.
 */
public final class Client implements AutoCloseable {
  private final Connection connection;
  private final Retries retries;
  private final ObjectMapper mapper;

  /** Makes a client with the default settings. See {@link #builder}. */
  public Client(String server, String token) {
    this(builder(server, token));
  }

  private Client(Builder settings) {
    connection =
        new Connection(settings.address, settings.token, settings.caPem, settings.customize);
    retries = new Retries(connection, settings.tryTimeout, settings.emitTimeout);
    mapper = settings.mapper == null ? Json.defaultMapper() : settings.mapper;
  }

  /**
   * Takes {@code http://HOST:PORT}, {@code https://HOST:PORT} or a bare {@code HOST:PORT}, which
   * means https unless the host is loopback.
   */
  public static Builder builder(String server, String token) {
    return new Builder(Address.parse(server), token.strip());
  }

  /** Makes an event id: {@code msg_} and a version 7 UUID. Later ids sort after earlier ones. */
  public static String newId() {
    return Ids.next();
  }

  /** Whether the same call may work later: the server or its database was away or overloaded. */
  public static boolean isTransient(StatusRuntimeException error) {
    return Failures.isTransient(error);
  }

  /**
   * Makes an event with {@code data} as JSON. Set any optional fields on the result.
   *
   * @throws IllegalArgumentException for what JSON cannot hold, such as NaN and the infinities
   */
  public Event.Builder newEvent(String owner, String type, Object data) {
    return Event.newBuilder().setOwner(owner).setType(type).setDataJson(Json.encode(mapper, data));
  }

  /** Emits a value as JSON. See {@link #newEvent} and {@link #emitEvent}. */
  public EmitResponse emit(String owner, String type, Object data) {
    return emitEvent(newEvent(owner, type, data).build());
  }

  /**
   * Emits an event, and tries again while the server is away, overloaded or silent. An event
   * without an id gets one first, so that it is stored once however often it is sent.
   */
  public EmitResponse emitEvent(Event event) {
    EmitRequest request = EmitRequest.newBuilder().setEvent(Ids.ensure(event)).build();
    return retries.call(deadline -> emitter().withDeadline(deadline).emit(request));
  }

  /** As {@link #emitEvent}, for up to 1,000 events in order, all or none. */
  public List<EmitResponse> emitBatch(Iterable<Event> events) {
    EmitBatchRequest.Builder request = EmitBatchRequest.newBuilder();
    events.forEach(event -> request.addEvents(Ids.ensure(event)));
    return retries
        .call(deadline -> emitter().withDeadline(deadline).emitBatch(request.build()))
        .getResultsList();
  }

  /** Watches attempts from now on. */
  public Watch watch(AttemptFilter filter) {
    return watch(filter, "", error -> {});
  }

  /**
   * Watches the attempts after {@code cursor}, which is empty for now. {@code onDisconnect} gets
   * each transient error, before the watch resumes.
   */
  public Watch watch(
      AttemptFilter filter, String cursor, Consumer<StatusRuntimeException> onDisconnect) {
    var request = WatchAttemptsRequest.newBuilder().setFilter(filter).setCursor(cursor);
    return new Watch(connection, request, onDisconnect);
  }

  /** As {@link #consume(String, Handler, ConsumeOptions)}, until the thread is interrupted. */
  public <E extends Exception> void consume(String endpointId, Handler<E> handler)
      throws E, InterruptedException {
    consume(endpointId, handler, new ConsumeOptions());
  }

  /**
   * Calls {@code handler} with each event of a pull endpoint, in order, on this thread. A page is
   * confirmed once the handler has returned for all of it. What the handler throws ends the loop,
   * and leaves the page unconfirmed. Failed calls are treated as in a {@link Watch}.
   *
   * @throws InterruptedException after confirming the last page that was handled in full
   */
  public <E extends Exception> void consume(
      String endpointId, Handler<E> handler, ConsumeOptions options)
      throws E, InterruptedException {
    new PullLoop(retries, endpointId, options).run(handler);
  }

  /** Returns the generated stub for emitting, without ids, retries or time limits. */
  public EmitServiceGrpc.EmitServiceBlockingStub emitter() {
    return EmitServiceGrpc.newBlockingStub(channel());
  }

  /** Returns the generated stub for endpoints. */
  public EndpointServiceGrpc.EndpointServiceBlockingStub endpoints() {
    return EndpointServiceGrpc.newBlockingStub(channel());
  }

  /** Returns the generated stub for deliveries. */
  public DeliveryServiceGrpc.DeliveryServiceBlockingStub deliveries() {
    return DeliveryServiceGrpc.newBlockingStub(channel());
  }

  /** Returns the generated stub for event types. */
  public EventTypeServiceGrpc.EventTypeServiceBlockingStub eventTypes() {
    return EventTypeServiceGrpc.newBlockingStub(channel());
  }

  /** Returns the generated stub for tokens. */
  public TokenServiceGrpc.TokenServiceBlockingStub tokens() {
    return TokenServiceGrpc.newBlockingStub(channel());
  }

  /** Returns the connection, for a stub of your own making, such as an asynchronous one. */
  public Channel channel() {
    return connection.channel();
  }

  /** Ends the connection and the calls on it. */
  @Override
  public void close() {
    connection.channel().shutdownNow();
  }

  /** The settings of a client. */
  public static final class Builder {
    private final Address address;
    private final String token;
    private byte[] caPem;
    private Duration tryTimeout = Duration.ofSeconds(10);
    private Duration emitTimeout = Duration.ofSeconds(30);
    private ObjectMapper mapper;
    private Consumer<ManagedChannelBuilder<?>> customize = channel -> {};

    private Builder(Address address, String token) {
      this.address = address;
      this.token = token;
    }

    /** Gives certificates in PEM to trust for an https server, in place of the JVM's. */
    public Builder caPem(byte[] pem) {
      caPem = pem.clone();
      return this;
    }

    /** Bounds each try of an emit. The default is 10 seconds. */
    public Builder tryTimeout(Duration limit) {
      tryTimeout = positive(limit);
      return this;
    }

    /** Bounds a whole emit, with its retries. The default is 30 seconds. */
    public Builder emitTimeout(Duration limit) {
      emitTimeout = positive(limit);
      return this;
    }

    /** Gives the mapper that encodes data. The default writes dates and times in ISO 8601. */
    public Builder objectMapper(ObjectMapper mapper) {
      this.mapper = mapper;
      return this;
    }

    /** Adds gRPC's own settings, such as interceptors for tracing. */
    public Builder customizeChannel(Consumer<ManagedChannelBuilder<?>> customize) {
      this.customize = this.customize.andThen(customize);
      return this;
    }

    /** Makes the client. */
    public Client build() {
      return new Client(this);
    }

    private static Duration positive(Duration limit) {
      if (limit.isNegative() || limit.isZero()) {
        throw new IllegalArgumentException("a time limit must be more than zero");
      }
      return limit;
    }
  }
}
