"""Creates an endpoint, emits an event, verifies the request and watches it arrive.

Needs `standardwebhooks`, and HOOKLANE_SERVER and HOOKLANE_TOKEN of a server started with --dev.
"""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

from hooklane import Client, v1


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        try:
            event = Webhook(created.secret).verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.send_response(401)
        else:
            print("verified", event["type"], event["data"]["customer"])
            self.send_response(204)
        self.end_headers()


receiver = HTTPServer(("127.0.0.1", 0), Receiver)
threading.Thread(target=receiver.serve_forever, daemon=True).start()

with Client(os.environ["HOOKLANE_SERVER"], os.environ["HOOKLANE_TOKEN"]) as client:
    endpoint = v1.Endpoint(owner="python-example", url=f"http://127.0.0.1:{receiver.server_port}")
    created = client.endpoints.CreateEndpoint(v1.CreateEndpointRequest(endpoint=endpoint))

    watch = client.watch(v1.AttemptFilter(endpoint_id=created.endpoint.id))
    next(watch)  # A heartbeat opens the stream. Nothing after it is missed.

    client.emit(endpoint.owner, "order.paid", {"order": 4711, "customer": "Zoë"})

    attempt = next(message.attempt for message in watch if message.HasField("attempt"))
    print("attempt", attempt.number, "got", attempt.status_code)

    client.endpoints.DeleteEndpoint(v1.DeleteEndpointRequest(id=created.endpoint.id, force=True))
