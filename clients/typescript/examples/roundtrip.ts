// Creates an endpoint, emits an event, verifies the request and watches it arrive.
//
// Needs `standardwebhooks`, and HOOKLANE_SERVER and HOOKLANE_TOKEN of a server started with --dev.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

import { Client } from "hooklane";
import { Webhook } from "standardwebhooks";

const receiver = createServer((request, response) => {
  text(request)
    .then((body) => {
      const headers = request.headers as Record<string, string>;
      const event = new Webhook(secret).verify(body, headers) as {
        type: string;
        data: { customer: string };
      };
      console.log("verified", event.type, event.data.customer);
      response.writeHead(204).end();
    })
    .catch(() => response.writeHead(401).end());
});
await once(receiver.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${String((receiver.address() as AddressInfo).port)}`;

const client = new Client(process.env.HOOKLANE_SERVER ?? "", process.env.HOOKLANE_TOKEN ?? "");
const owner = "typescript-example";
const { endpoint, secret } = await client.endpoints.createEndpoint({ endpoint: { owner, url } });

const watch = client.watch({ endpointId: endpoint?.id });
await watch.next(); // A heartbeat opens the stream. Nothing after it is missed.

await client.emit(owner, "order.paid", { order: 4711, customer: "Zoë" });

for await (const { attempt } of watch) {
  if (attempt) {
    console.log("attempt", attempt.number, "got", attempt.statusCode);
    break;
  }
}

await client.endpoints.deleteEndpoint({ id: endpoint?.id, force: true });
receiver.close();
