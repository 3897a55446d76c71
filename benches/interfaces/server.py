"""A temporary server, with what the rows need to fill it and to check it."""

import json
import os
import subprocess
from pathlib import Path

import psycopg

from hooklane import v1
from hooklane.testing import TemporaryServer
from timing import PATIENCE, check
from traffic import USUAL, compact, records

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
PROGRAMS = Path(os.environ["HOOKLANE_BIN"])
# The developer's own settings could point a program at a real server.
ENVIRONMENT = {name: it for name, it in os.environ.items() if not name.startswith("HOOKLANE_")}


def connect(url: str) -> psycopg.Connection:
    """Its cursors fill in parameters themselves, so a script of several statements can have any."""
    return psycopg.connect(url, hostaddr="", autocommit=True, cursor_factory=psycopg.ClientCursor)


class Server(TemporaryServer):
    def __init__(self) -> None:
        super().__init__(PROGRAMS / "hooklane-server")
        found_by = {"HOOKLANE_SERVER": self.address, "HOOKLANE_TOKEN": self.token}
        self.environment = ENVIRONMENT | found_by

    def __enter__(self) -> "Server":
        return self

    def cli(self, *arguments: str) -> bytes:
        return subprocess.check_output(
            [PROGRAMS / "hooklane", *arguments],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            timeout=PATIENCE,
        )

    def add_pull_endpoint(self, owner: str, id: str = "") -> str:
        """Add an endpoint whose events wait to be pulled. Its id is its owner, unless given."""
        endpoint = v1.Endpoint(id=id or owner, owner=owner, pull=True)
        request = v1.CreateEndpointRequest(endpoint=endpoint)
        return self.client.endpoints.CreateEndpoint(request).endpoint.id

    def add_customers(self, count: int) -> None:
        """Add owners with a disabled endpoint each: one through the API, and copies of it."""
        endpoint = v1.Endpoint(id="original", owner="original", url=f"{self.address}/hooks")
        request = v1.CreateEndpointRequest(endpoint=endpoint, disabled=True)
        self.client.endpoints.CreateEndpoint(request)
        with connect(self.database_url) as database:
            database.execute((HERE / "customers.sql").read_text(), {"copies": count - 1})
            database.execute("VACUUM ANALYZE")
            database.execute("CHECKPOINT")

    def fill(self, owner: str, count: int, data: object = USUAL) -> list[str]:
        """Emit events, and return their ids."""
        events = [v1.Event(**it) for it in records(owner, count, data_json=compact(data))]
        for first in range(0, count, 1000):
            self.client.emit_batch(events[first : first + 1000])
        return [event.id for event in events]

    def check_counts(self, endpoint_id: str, *, pending: int = 0, delivered: int = 0) -> None:
        request = v1.GetEndpointRequest(id=endpoint_id)
        status = self.client.endpoints.GetEndpoint(request).endpoint.status
        found = status.pending_count, status.delivered_count
        check(f"pending and delivered for {endpoint_id}", found, (pending, delivered))

    def check_emitted(self, owner: str, count: int, data: object = USUAL) -> None:
        """Check that so many events wait, and that the last has all of its fields and its data."""
        self.check_counts(owner, pending=count)
        request = v1.ListEventsRequest(owner=owner, page_size=1)
        (last,) = self.client.deliveries.ListEvents(request).events
        check("a subject and a key", bool(last.subject and last.ordering_key), True)
        check("the data", json.loads(last.data_json), data)
