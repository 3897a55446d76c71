"""Where a client connects, and with which settings."""

import re

import grpc

from hooklane._address import locate

_OPTIONS = (
    # By default, gRPC servers and proxies hang up on pings that are less than 5 minutes apart.
    ("grpc.keepalive_time_ms", 360_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    # A watch sends no data, and by default its pings would stop after the second.
    ("grpc.http2.max_pings_without_data", 0),
    # Calls fail at once between reconnects, and the default pause outlasts an emit's retries.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    # Despite its name, this is the time allowed for connecting.
    ("grpc.min_reconnect_backoff_ms", 5_000),
    # Or else a new channel would share the connection of the one that it replaces.
    ("grpc.use_local_subchannel_pool", 1),
)


class Target:
    """A checked address and token."""

    def __init__(self, server: str, token: str, ca_pem: bytes | None) -> None:
        scheme, address = locate(server)
        token = token.strip()
        if not re.fullmatch("[ -~]*", token):
            raise ValueError("the token holds characters that no token has")
        # Sent as plain metadata, since gRPC sends call credentials over TLS only.
        self.bearer = ("authorization", f"Bearer {token}")
        self._name = f"dns:///{address}"
        self._tls = grpc.ssl_channel_credentials(ca_pem) if scheme == "https" else None

    def open(self) -> grpc.Channel:
        if self._tls is None:
            return grpc.insecure_channel(self._name, _OPTIONS)
        return grpc.secure_channel(self._name, self._tls, _OPTIONS)

    def open_async(self) -> grpc.aio.Channel:
        if self._tls is None:
            return grpc.aio.insecure_channel(self._name, _OPTIONS)
        return grpc.aio.secure_channel(self._name, self._tls, _OPTIONS)
