import com.google.protobuf.Timestamp;
import dev.hooklane.Client;
import dev.hooklane.ConsumeOptions;
import dev.hooklane.v1.AttemptFilter;
import dev.hooklane.v1.EmitResponse;
import dev.hooklane.v1.Event;
import dev.hooklane.v1.WatchAttemptsRequest;
import io.grpc.Context;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/** The Java client, as the tests run it. clients/tests/programs.py lists the commands. */
final class Driver {
  private static final Map<String, String> DATA = Map.of("text", "Zoë <b>&</b> 🦀");
  private static final List<Object> NOT_JSON =
      List.of(
          Double.NaN,
          Map.of("a", List.of(Double.POSITIVE_INFINITY)),
          Float.NEGATIVE_INFINITY,
          new double[] {1, Double.NaN},
          new Object(),
          Collections.singletonMap(null, 1));

  public static void main(String[] arguments) throws Exception {
    var builder = Client.builder(System.getenv("HOOKLANE_SERVER"), System.getenv("HOOKLANE_TOKEN"));
    setting("HOOKLANE_CA").ifPresent(ca -> builder.caPem(ca.getBytes(StandardCharsets.UTF_8)));
    setting("TRY_TIMEOUT_MS").map(Driver::millis).ifPresent(builder::tryTimeout);
    setting("EMIT_TIMEOUT_MS").map(Driver::millis).ifPresent(builder::emitTimeout);
    try (Client client = builder.build()) {
      run(client, arguments[0], arguments[1]);
    } catch (StatusRuntimeException error) {
      System.out.println("error " + error.getStatus().getCode().value());
    }
  }

  private static void run(Client client, String command, String owner) throws Exception {
    Event.Builder event = client.newEvent(owner, "test", DATA);
    AttemptFilter mine = AttemptFilter.newBuilder().setOwner(owner).build();
    switch (command) {
      case "emit" -> report(client.emit(owner, "test", DATA));
      case "batch" ->
          client.emitBatch(Collections.nCopies(100, event.build())).forEach(Driver::report);
      case "too-large" -> report(client.emit(owner, "test", "x".repeat(20_000_000)));
      case "fields" -> {
        event.setId("i").setSubject("s").setSource("o").setOrderingKey("k");
        event.setTime(Timestamp.newBuilder().setSeconds(1_700_000_000).setNanos(250_000_000));
        report(client.emitEvent(event.build()));
      }
      case "not-json" -> {
        for (Object data : NOT_JSON) {
          try {
            report(client.emit(owner, "test", data));
          } catch (IllegalArgumentException refusal) {
            System.out.println("refused");
          }
        }
      }
      case "watch" -> {
        for (var message : client.watch(mine, "", Driver::reportDisconnect)) {
          String id = message.getAttempt().getEventId();
          System.out.println(id.isEmpty() ? "heartbeat" : id);
        }
      }
      case "beside" -> {
        try (var context = Context.current().withCancellation()) {
          System.out.println(context.call(() -> beside(client, mine, event.build())));
        }
        System.in.read();
      }
      case "consume" -> consume(client, owner);
      default -> throw new IllegalArgumentException(command);
    }
  }

  private static String beside(Client client, AttemptFilter mine, Event event) throws IOException {
    var request = WatchAttemptsRequest.newBuilder().setFilter(mine).build();
    var stream = client.deliveries().watchAttempts(request);
    stream.next();
    System.out.println("watching");
    System.in.read();
    report(client.emitEvent(event));
    var message = stream.next();
    while (!message.hasAttempt()) {
      message = stream.next();
    }
    return message.getAttempt().getEventId();
  }

  private static void consume(Client client, String endpointId) {
    var stop = new CompletableFuture<Void>();
    var ended = new CompletableFuture<Void>();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      stop.complete(null);
      ended.join();
    }));
    var options = new ConsumeOptions().until(stop).maxEvents(3);
    try {
      client.consume(
          endpointId, event -> handle(event, stop), options.onDisconnect(Driver::reportDisconnect));
      System.out.println("stopped");
    } catch (InterruptedException interrupt) {
      System.out.println("interrupted");
    } catch (IOException error) {
      System.out.println("handler failed");
    } finally {
      ended.complete(null);
    }
  }

  private static void handle(Event event, CompletableFuture<Void> stop) throws IOException {
    System.out.println(event.getId());
    switch (event.getType()) {
      case "fail" -> throw new IOException();
      case "stop" -> stop.complete(null);
      case "interrupt" -> Thread.currentThread().interrupt();
      default -> {}
    }
  }

  private static Optional<String> setting(String name) {
    return Optional.ofNullable(System.getenv(name)).filter(value -> !value.isEmpty());
  }

  private static Duration millis(String count) {
    return Duration.ofMillis(Long.parseLong(count));
  }

  private static void report(EmitResponse response) {
    System.out.println(response.getEventId() + (response.getDuplicate() ? " duplicate" : " new"));
  }

  private static void reportDisconnect(StatusRuntimeException error) {
    System.out.println("disconnect");
  }
}
