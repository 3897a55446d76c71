"""A gRPC server that fails emits in ways that the real one cannot be asked to."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import grpc

from hooklane import v1


@dataclass
class Try:
    id: str
    peer: str
    timeout: float
    arrival: float


@contextmanager
def server_failing_with(*codes: grpc.StatusCode | None) -> Iterator[tuple[str, list[Try]]]:
    """Answer with these codes, or not at all for None, then accept. Gives the address and tries."""
    tries: list[Try] = []

    def emit(request: bytes, context: grpc.ServicerContext) -> bytes:
        id = v1.EmitRequest.FromString(request).event.id
        tries.append(Try(id, context.peer(), context.time_remaining(), time.monotonic()))
        if len(tries) <= len(codes):
            if code := codes[len(tries) - 1]:
                context.abort(code, "as the test asked")
            ended = threading.Event()
            if context.add_callback(ended.set):
                ended.wait()
        return v1.EmitResponse(event_id=id).SerializeToString()

    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        "Emit": grpc.unary_unary_rpc_method_handler(emit)
    }
    service = grpc.method_handlers_generic_handler("hooklane.v1.EmitService", methods)
    server = grpc.server(ThreadPoolExecutor(100), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}", tries
    finally:
        server.stop(None)
