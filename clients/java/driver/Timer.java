import com.fasterxml.jackson.databind.ObjectMapper;
import dev.hooklane.Client;
import dev.hooklane.ConsumeOptions;
import dev.hooklane.Handler;
import dev.hooklane.v1.EmitResponse;
import dev.hooklane.v1.Event;
import java.io.File;
import java.util.List;
import java.util.Scanner;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;

/** The client, as it is timed. benches/interfaces/languages.py lists the commands. */
final class Timer {
  private static final int BATCH = 100;

  private static Object data;

  public static void main(String[] arguments) throws Exception {
    var input = new Scanner(System.in);
    String server = System.getenv("HOOKLANE_SERVER");
    try (var client = new Client(server, System.getenv("HOOKLANE_TOKEN"))) {
      while (input.hasNext()) {
        System.out.println(run(client, input.next(), input.next(), input.nextInt()));
      }
    }
  }

  private static int run(Client client, String command, String name, int count) throws Exception {
    return switch (command) {
      case "load" -> {
        data = new ObjectMapper().readValue(new File(name), Object.class);
        yield 0;
      }
      case "emit" ->
          IntStream.range(0, count)
              .map(number -> client.emitEvent(event(client, name, number)).getDeliveryCount())
              .sum();
      case "batch" ->
          IntStream.range(0, count / BATCH).map(at -> batch(client, name, at * BATCH)).sum();
      case "pull" -> pull(client, name, count);
      default -> throw new IllegalArgumentException(command);
    };
  }

  private static int batch(Client client, String owner, int first) {
    List<Event> events =
        IntStream.range(first, first + BATCH).mapToObj(at -> event(client, owner, at)).toList();
    return client.emitBatch(events).stream().mapToInt(EmitResponse::getDeliveryCount).sum();
  }

  private static int pull(Client client, String endpointId, int count) throws InterruptedException {
    var stop = new CompletableFuture<Void>();
    var seen = new AtomicInteger();
    Handler<RuntimeException> tally =
        event -> {
          if (seen.incrementAndGet() == count) {
            stop.complete(null);
          }
        };
    client.consume(endpointId, tally, new ConsumeOptions().until(stop));
    return seen.get();
  }

  private static Event event(Client client, String owner, int number) {
    String key = "orders/" + number;
    Event.Builder event = client.newEvent(owner, "order.paid", data);
    return event.setId(UUID.randomUUID().toString()).setSubject(key).setOrderingKey(key).build();
  }
}
