"""Claim an address for this server alone, or fail: gRPC itself would share it or take it over."""

import contextlib
import dataclasses
import errno
import os
import socket
import sys
from collections.abc import Iterator

from callprep_server.errors import StartError
from callprep_server.runtime.settings import Address


@contextlib.contextmanager
def blaming(address: Address) -> Iterator[None]:
    """Name the address in the error of a failed bind."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise StartError(f"cannot listen on {address}: {cause}") from None


def claim(address: Address, *, shared: bool, held: contextlib.ExitStack) -> Address:
    """Give the address with its real port. One `shared` by workers is reserved while `held` is."""
    if shared and sys.platform != "linux":
        raise StartError("only Linux spreads one port over workers; use --workers 1")
    with blaming(address):
        if address.path:
            _check_vacant(address.path)
            return address
        with socket.create_server(
            (address.host, address.port), family=address.family, dualstack_ipv6=address.host == "::"
        ) as probe:
            address = dataclasses.replace(address, port=probe.getsockname()[1])
            if shared:
                held.enter_context(_reserve(probe))
        return address


def _reserve(probe: socket.socket) -> socket.socket:
    """A socket that takes no connections and lets workers bind, but not another server's probe."""
    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    holder = socket.socket(probe.family)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    # Set only while binding, to pass the closed connections of the last server on this port.
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(probe.getsockname())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    return holder


def _check_vacant(path: str) -> None:
    """Raise if something listens on the socket. gRPC replaces a file left from a crash."""
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(path) == 0:
            raise OSError(errno.EADDRINUSE, "")
