import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.standardwebhooks.Webhook;
import com.standardwebhooks.exceptions.WebhookVerificationException;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import dev.hooklane.Client;
import dev.hooklane.Watch;
import dev.hooklane.v1.AttemptFilter;
import dev.hooklane.v1.CreateEndpointRequest;
import dev.hooklane.v1.DeleteEndpointRequest;
import dev.hooklane.v1.Endpoint;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.http.HttpHeaders;
import java.nio.charset.StandardCharsets;

/**
 * Creates an endpoint, emits an event, verifies the request and watches it arrive.
 *
 * <p>Needs {@code com.standardwebhooks:standardwebhooks}, and HOOKLANE_SERVER and HOOKLANE_TOKEN of
 * a server started with --dev.
 */
final class Roundtrip {
  record Order(int order, String customer) {}

  public static void main(String[] arguments) throws Exception {
    HttpServer receiver = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    receiver.start();
    String url = "http://127.0.0.1:" + receiver.getAddress().getPort();

    try (var client =
        new Client(System.getenv("HOOKLANE_SERVER"), System.getenv("HOOKLANE_TOKEN"))) {
      var endpoint = Endpoint.newBuilder().setOwner("java-example").setUrl(url);
      var create = CreateEndpointRequest.newBuilder().setEndpoint(endpoint).build();
      var created = client.endpoints().createEndpoint(create);
      String id = created.getEndpoint().getId();
      Webhook webhook = new Webhook(created.getSecret());
      receiver.createContext("/", exchange -> receive(webhook, exchange));

      try (Watch watch = client.watch(AttemptFilter.newBuilder().setEndpointId(id).build())) {
        watch.next(); // A heartbeat opens the stream. Nothing after it is missed.

        client.emit(endpoint.getOwner(), "order.paid", new Order(4711, "Zoë"));

        for (var message : watch) {
          if (message.hasAttempt()) {
            var it = message.getAttempt();
            System.out.println("attempt " + it.getNumber() + " got " + it.getStatusCode());
            break;
          }
        }
      }

      var delete = DeleteEndpointRequest.newBuilder().setId(id).setForce(true).build();
      client.endpoints().deleteEndpoint(delete);
    } finally {
      receiver.stop(0);
    }
  }

  private static void receive(Webhook webhook, HttpExchange exchange) throws IOException {
    String body = new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8);
    try {
      webhook.verify(body, HttpHeaders.of(exchange.getRequestHeaders(), (name, value) -> true));
      JsonNode event = new ObjectMapper().readTree(body);
      String customer = event.at("/data/customer").asText();
      System.out.println("verified " + event.get("type").asText() + " " + customer);
      exchange.sendResponseHeaders(204, -1);
    } catch (WebhookVerificationException forged) {
      exchange.sendResponseHeaders(401, -1);
    } finally {
      exchange.close();
    }
  }
}
