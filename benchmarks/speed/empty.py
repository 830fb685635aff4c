"""The floor: a `grpc.aio` server on uvloop that answers with nothing. It prints its address."""

from typing import Any

import grpc
import uvloop

PATH = "/Empty/Call"


async def _answer(request: bytes, context: object) -> bytes:
    return b""


async def _serve() -> None:
    methods: dict[str, Any] = {"Call": grpc.unary_unary_rpc_method_handler(_answer)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Empty", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"127.0.0.1:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(_serve())
