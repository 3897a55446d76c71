"""Connections over https."""

import os
import ssl
from collections.abc import Iterator
from contextlib import closing

import pytest
import trustme

from programs import Programs
from proxy import Proxy

CA = trustme.CA()


@pytest.fixture
def https() -> Iterator[str]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["h2"])
    CA.issue_cert("127.0.0.1").configure_cert(context)
    with closing(Proxy(os.environ["HOOKLANE_SERVER"], context)) as proxy:
        yield f"https://{proxy.address}"


def test_a_given_ca_is_trusted(programs: Programs, owner: str, https: str) -> None:
    ca = CA.cert_pem.bytes().decode()
    assert programs.run("driver", "fields", owner, HOOKLANE_SERVER=https, HOOKLANE_CA=ca) == [
        "i new"
    ]


def test_an_unknown_ca_is_not(programs: Programs, owner: str, https: str) -> None:
    with programs.start("driver", "watch", owner, HOOKLANE_SERVER=https) as lines:
        assert next(lines) == "disconnect"
