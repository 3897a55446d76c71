"""The fixtures that pytest finds by this package's entry point."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from hooklane.testing import TemporaryServer


@pytest.fixture(scope="session")
def hooklane_server() -> Iterator[TemporaryServer]:
    """A temporary Hooklane server for the whole run."""
    # Imported here, since pytest loads this file for those without the extra too.
    from hooklane.testing import TemporaryServer

    with TemporaryServer() as server:
        yield server


@pytest.fixture
def hooklane(hooklane_server: TemporaryServer) -> TemporaryServer:
    """The temporary Hooklane server, with nothing left in it from earlier tests."""
    hooklane_server.reset()
    return hooklane_server
