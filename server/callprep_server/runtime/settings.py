"""What an operator chooses about a server. Importing this is cheap, so `--help` stays quick."""

import ipaddress
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from callprep_server.errors import StartError


@dataclass(frozen=True)
class Address:
    """An IP address and a port, or the path of a Unix socket."""

    host: str = ""
    port: int = 0
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read `HOST:PORT` or `unix:PATH`. A name stands for one of its addresses, IPv4 first.

        Given a name, gRPC would settle for whichever of its addresses is free, and so hide that the
        port is in use.
        """
        if text.startswith("unix:") and (path := text.removeprefix("unix:").removeprefix("//")):
            return cls(path=path)
        host, _, port = text.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65536):
            raise StartError(f"{text!r} is no address; write HOST:PORT, such as 127.0.0.1:50051")
        try:
            found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise StartError(f"cannot listen on {text!r}: {error}") from None
        return cls(str(min(found, key=lambda entry: entry[0])[4][0]), int(port))

    @property
    def is_local(self) -> bool:
        return bool(self.path) or ipaddress.ip_address(self.host).is_loopback

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class ProxySettings:
    """What `callprep proxy` has beyond a server's flags."""

    options: Any  # `AdapterOptions`.
    servers: list[str]  # Empty: the service is in the proxy's own process.
    connection: Any  # The client's `Settings` for those servers.
    record: Path | None
    own_urls: dict[str, str]  # For `callprep run`: the base URLs that the user had set, by name.


@dataclass(frozen=True)
class Settings:
    """The flags of `callprep serve`, which explains each. Sizes are bytes and times are seconds."""

    listen: Address
    http_listen: Address | None
    http_origins: tuple[str, ...]
    health_listen: Address | None
    metrics_listen: Address | None
    workers: int
    config: Path | None
    token_file: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    insecure: bool
    cache_bytes: int | None
    in_flight_bytes: int
    stream_bytes: int
    conversation_bytes: int
    memory_bytes: int
    stream_idle: float
    connection_age: float
    drain_delay: float
    drain_timeout: float
    log_level: str
    otlp_endpoint: str | None
    proxy: ProxySettings | None = None  # With it, `listen` is the proxy's, and takes no RPCs.

    def takes_any_host(self, address: Address) -> bool:
        """Whether any `Host` header is accepted, since DNS rebinding is no threat or is waived.

        No web page can reach a Unix socket, rebind its name to a server with TLS, or know a token.
        """
        return bool(address.path or self.tls_cert or self.token_file or self.insecure)

    def __post_init__(self) -> None:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise StartError("TLS needs both --tls-cert and --tls-key")
        if self.tls_client_ca and not self.tls_cert:
            raise StartError("--tls-client-ca needs --tls-cert and --tls-key")
        protected = self.tls_cert and (self.token_file or self.tls_client_ca)
        for address in filter(None, (self.listen, self.http_listen)):
            if not (address.is_local or protected or self.insecure):
                raise StartError(
                    f"{address} can be reached from other machines, so it needs TLS (--tls-cert "
                    "and --tls-key) and authentication (--token-file or --tls-client-ca). If a "
                    "service mesh provides both, say so with --insecure or "
                    f"CALLPREP_{'PROXY' if self.proxy else 'SERVE'}_INSECURE"
                )
            if self.workers > 1 and address.path:
                raise StartError("workers cannot share a Unix socket; use HOST:PORT or --workers 1")
        if self.listen == self.http_listen and (self.listen.port or self.listen.path):
            raise StartError(f"--http-listen needs an address of its own; gRPC has {self.listen}")
        if self.http_origins and not self.http_listen:
            raise StartError("--http-origins needs --http-listen")
        if any(side and side.path for side in (self.health_listen, self.metrics_listen)):
            raise StartError("--health-listen and --metrics-listen take HOST:PORT")
        if self.otlp_endpoint and not self.otlp_endpoint.startswith(("http://", "https://")):
            raise StartError("--otlp-endpoint takes a URL that starts with http:// or https://")
