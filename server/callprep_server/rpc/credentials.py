"""Bearer tokens and TLS files, checked at start and read again while the server runs.

A file that is missing or broken stops the start. Later, it leaves the last good content in force.
No token or key enters an error or the log.
"""

import codecs
import contextlib
import hmac
import logging
import os
import re
import ssl
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import grpc

from callprep_server.errors import Refusal, StartError

_log = logging.getLogger(__name__)


class _Watched:
    """Files that take effect together."""

    what: str

    def __init__(self, *paths: Path) -> None:
        self.failures = 0
        self.reloads = 0
        self._paths = paths
        self._problem = ""
        self._contents = self._read()
        self._adopt(self._contents)

    def poll(self) -> None:
        try:
            if (contents := self._read()) != self._contents:
                self._adopt(contents)
                self._contents = contents
                self.reloads += 1
                _log.info("reloaded the %s", self.what)
            self._problem = ""
        except StartError as error:
            if str(error) != self._problem:
                self._problem = str(error)
                self.failures += 1
                _log.error("keeping the last good %s: %s", self.what, error)

    def _read(self) -> list[bytes]:
        try:
            return [path.read_bytes().removeprefix(codecs.BOM_UTF8) for path in self._paths]
        except OSError as error:
            raise StartError(f"cannot read {error.filename}: {error.strerror}") from None

    def _adopt(self, contents: list[bytes]) -> None:
        """Put the contents in force, or raise `StartError`."""
        raise NotImplementedError


class Tokens(_Watched):
    """A file with one token a line. Blank lines and lines that start with `#` are skipped."""

    what = "tokens"

    def _adopt(self, contents: list[bytes]) -> None:
        tokens = []
        for number, line in enumerate(map(bytes.strip, contents[0].splitlines()), 1):
            if not line or line.startswith(b"#"):
                continue
            if not re.fullmatch(rb"[!-~]+", line):
                raise StartError(
                    f"{self._paths[0]}:{number}: a token is printable ASCII with no spaces, "
                    "alone on its line, in a file saved as UTF-8"
                )
            tokens.append(line)
        if not tokens:
            raise StartError(f"{self._paths[0]} holds no token")
        self._tokens = tokens

    def check(self, metadata: Iterable[Any] | None) -> None:
        """Refuse a call that bears none of the tokens, in a time that tells nothing of them."""
        for key, value in metadata or ():
            if key == "authorization" and value[:7].lower() == "bearer ":
                presented = value[7:].strip().encode(errors="replace")
                known = False
                for token in self._tokens:
                    known |= hmac.compare_digest(token, presented)
                if known:
                    return
                raise Refusal("UNAUTHENTICATED", "the bearer token is not one of this server's")
        raise Refusal("UNAUTHENTICATED", "send a token, as `authorization: Bearer TOKEN`")


class Certificates(_Watched):
    """A certificate chain, its key and, for mutual TLS, the authorities that sign clients."""

    what = "TLS files"

    def _adopt(self, contents: list[bytes]) -> None:
        self._context(contents)

    def context(self) -> ssl.SSLContext:
        """For HTTP: a context that gives each new connection the files then in force."""
        served = self._contents
        first = current = self._context(served)

        def renew(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
            nonlocal served, current
            if served is not self._contents:
                served = self._contents
                current = self._context(served)
            connection.context = current

        first.sni_callback = renew  # Called in every handshake, even one that names no server.
        return first

    def _context(self, contents: list[bytes]) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # A resumed session would let in a client whose authority has since been removed.
        context.num_tickets = 0
        context.options |= ssl.OP_NO_TICKET
        with contextlib.ExitStack() as files:
            chain, key, *authorities = (files.enter_context(_as_file(each)) for each in contents)
            try:
                context.load_cert_chain(chain, key, password="")
            except OSError:
                raise StartError(
                    f"{self._paths[0]} and {self._paths[1]} are not a PEM certificate and its "
                    "unencrypted key"
                ) from None
            for path in authorities:
                context.verify_mode = ssl.CERT_REQUIRED
                try:
                    context.load_verify_locations(path)
                except OSError:
                    raise StartError(f"{self._paths[2]} holds no PEM certificate") from None
        return context

    def credentials(self) -> grpc.ServerCredentials:
        """Credentials that give each new connection the files then in force."""
        served = self._contents

        def renew() -> grpc.ServerCertificateConfiguration | None:
            nonlocal served
            if served is self._contents:
                return None
            served = self._contents
            return _configuration(*served)

        return grpc.dynamic_ssl_server_credentials(
            _configuration(*served),
            renew,  # type: ignore[arg-type]  # None means no change, which the stubs leave out.
            require_client_authentication=len(served) > 2,
        )


def _configuration(
    chain: bytes, key: bytes, authorities: bytes | None = None
) -> grpc.ServerCertificateConfiguration:
    return grpc.ssl_server_certificate_configuration([(key, chain)], authorities)


@contextlib.contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """A path for `ssl`, which reads only files. On Linux it needs no disk that can be written."""
    in_memory = sys.platform == "linux"
    with open(os.memfd_create("pem"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
