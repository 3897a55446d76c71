"""A real temporary server for an application's tests. Needs the extra `hooklane[testing]`."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from time import monotonic, sleep
from typing import Any

from hooklane import v1
from hooklane._client import Client

try:
    import psycopg
except ImportError as error:
    raise ImportError("hooklane.testing needs the extra `hooklane[testing]`") from error

__all__ = ["Emitted", "TemporaryServer"]

_FLAGS = ("--ephemeral", "--dev", "--listen", "127.0.0.1:0", "--supervised", "--log", "warn")
_SYSTEM_OWNER = "_system"
_POLL = 0.01
_PATIENCE = 60.0


@dataclass(frozen=True)
class Emitted:
    """An event that the server has stored, with its data parsed."""

    id: str
    owner: str
    type: str
    data: Any
    data_json: str
    subject: str
    source: str
    ordering_key: str
    time: datetime


class TemporaryServer:
    """Starts a server with a Postgres of its own. Both end with `close`, or with this process.

    `program` is looked for on PATH. `client` and `token` have an admin's rights.
    """

    def __init__(self, program: str | os.PathLike[str] = "hooklane-server") -> None:
        # The developer's own settings could point the server at a real database.
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("HOOKLANE_") or name == "HOOKLANE_POSTGRES_BIN"
        }
        self._process = subprocess.Popen(
            [program, *_FLAGS], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        try:
            assert self._process.stdout is not None
            line = self._process.stdout.readline()
            if not line:
                status = self._process.wait()
                raise RuntimeError(f"{program} ended with status {status}: see its stderr")
            ready = json.loads(line)
            self.address: str = ready["address"]
            self.token: str = ready["token"]
            self.database_url: str = ready["database_url"]
            self.client = Client(self.address, self.token)
            # Unless it is given, libpq takes it from PGHOSTADDR, and goes there and not to the URL.
            self._database = psycopg.connect(self.database_url, hostaddr="", autocommit=True)
        except BaseException:
            self._stop()
            raise

    def close(self) -> None:
        """Stop the server, which removes its data."""
        self.client.close()
        self._database.close()
        self._stop()

    def __enter__(self) -> TemporaryServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def events(self, *, owner: str = "", type: str = "") -> list[Emitted]:
        """Return all that has been emitted, oldest first, with all that SQL has committed.

        Hooklane's own alerts are left out, unless `owner` is `_system`.
        """
        self._wait_for_inbox()
        request = v1.ListEventsRequest(owner=owner, type=type, page_size=1000)
        events: list[v1.Event] = []
        while True:
            page = self.client.deliveries.ListEvents(request)
            events += page.events
            if not page.next_page_token:
                return [_parse(it) for it in reversed(events) if owner or it.owner != _SYSTEM_OWNER]
            request.page_token = page.next_page_token

    def wait_for(
        self,
        condition: Callable[[Emitted], object] = lambda _: True,
        *,
        owner: str = "",
        type: str = "",
        timeout: float = 5.0,
    ) -> Emitted:
        """Return the oldest event that matches. Raises AssertionError if none comes in time."""
        deadline = monotonic() + timeout
        while True:
            for event in self.events(owner=owner, type=type):
                if condition(event):
                    return event
            if monotonic() >= deadline:
                seen = "".join(f"\n  {it.owner} {it.type} {it.data_json}" for it in self.events())
                raise AssertionError(f"no such event in {timeout} s. Emitted:{seen or ' nothing'}")
            sleep(_POLL)

    def reset(self) -> None:
        """Remove all events, endpoints, event types and tokens but the admin's."""
        client = self.client
        owners = {event.owner for event in self.events()}
        while True:
            for owner in owners:
                client.endpoints.DeleteOwner(v1.DeleteOwnerRequest(owner=owner))
            endpoints = client.endpoints.ListEndpoints(v1.ListEndpointsRequest()).endpoints
            if not endpoints:
                break
            for endpoint in endpoints:
                client.endpoints.DeleteEndpoint(
                    v1.DeleteEndpointRequest(id=endpoint.id, force=True)
                )
            owners = {endpoint.owner for endpoint in endpoints} - {_SYSTEM_OWNER}
        while types := client.event_types.ListEventTypes(v1.ListEventTypesRequest()).event_types:
            for event_type in types:
                client.event_types.DeleteEventType(v1.DeleteEventTypeRequest(name=event_type.name))
        while tokens := client.tokens.ListTokens(v1.ListTokensRequest()).tokens:
            for token in tokens:
                client.tokens.RevokeToken(v1.RevokeTokenRequest(id=token.id))

    def _wait_for_inbox(self) -> None:
        """Wait until the server has picked up the events that SQL has committed so far."""
        deadline = monotonic() + _PATIENCE
        newest = self._database.execute("SELECT max(num) FROM hooklane.inbox").fetchone()
        waiting = "SELECT 1 FROM hooklane.inbox WHERE num <= %s LIMIT 1"
        while self._database.execute(waiting, newest).fetchone():
            if monotonic() >= deadline:
                raise TimeoutError("the server does not pick up the events that SQL has emitted")
            sleep(_POLL)

    def _stop(self) -> None:
        # Closing stdin would do, were it not that a forked process may hold the pipe too.
        self._process.terminate()
        with self._process:
            self._process.wait(_PATIENCE)


def _parse(event: v1.Event) -> Emitted:
    return Emitted(
        id=event.id,
        owner=event.owner,
        type=event.type,
        data=json.loads(event.data_json or "null"),
        data_json=event.data_json,
        subject=event.subject,
        source=event.source,
        ordering_key=event.ordering_key,
        time=event.time.ToDatetime(timezone.utc),
    )
