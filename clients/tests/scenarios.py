"""Runs the scenarios of test_waits.py in the background, all at once, since each mostly waits."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from uuid import uuid4

import pytest

from hooklane import Client, v1
from programs import Programs
from proxy import Proxy

_PATIENCE_SECONDS = 120

Outcomes = dict[str, Future[None]]


@dataclass
class Scene:
    programs: Programs
    admin: Client
    proxy: Proxy
    owner: str
    receiver: str

    def create_endpoint(self, *, pull: bool = False) -> str:
        endpoint = v1.Endpoint(owner=self.owner, pull=pull, url="" if pull else self.receiver)
        request = v1.CreateEndpointRequest(endpoint=endpoint)
        return self.admin.endpoints.CreateEndpoint(request).endpoint.id

    def emit(self) -> str:
        return self.admin.emit(self.owner, "test", None).event_id


@contextmanager
def start_scenarios(tests: Iterable[pytest.Item], receiver: str) -> Iterator[Outcomes]:
    """Start each test's `scenario` for its `driver`, and give the outcomes by the test's id."""

    def run(scenario: Callable[[Scene], None], driver: str) -> None:
        server, token = os.environ["HOOKLANE_SERVER"], os.environ["HOOKLANE_TOKEN"]
        with Client(server, token) as admin, closing(Proxy(server)) as proxy:
            scenario(
                Scene(Programs(driver, _PATIENCE_SECONDS), admin, proxy, uuid4().hex, receiver)
            )

    wanted = {test.nodeid: test.callspec.params for test in tests if hasattr(test, "callspec")}
    with ThreadPoolExecutor(max_workers=100) as pool:
        yield {id: pool.submit(run, **it) for id, it in wanted.items() if "scenario" in it}
