"""Run the server, for gRPC and HTTP."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from callprep_server.runtime.settings import ProxySettings, Settings


def configure(parser: argparse.ArgumentParser, for_proxy: bool = False) -> None:
    """Add the command's arguments. The proxy has no RPC port, so it lacks the flags about that."""
    parser.set_defaults(http_listen=None, http_origins=[], streams_mib=128, stream_idle=300)
    add = parser.add_argument
    add(
        "--listen",
        default="127.0.0.1:8787" if for_proxy else "127.0.0.1:50051",
        metavar="ADDRESS",
        help="HOST:PORT or unix:PATH; port 0 takes a free one (default: %(default)s)",
    )
    add(
        "--workers",
        type=_whole(1),
        default=1,
        metavar="N",
        help="processes that share the port; give one a core (default: %(default)s)",
    )

    if not for_proxy:
        add("--config", type=Path, metavar="FILE", help="the registry; changes take effect live")
        _configure_rpcs(parser)

    add = parser.add_argument_group("security").add_argument
    add("--token-file", type=Path, metavar="FILE", help="the bearer tokens to accept, one a line")
    add("--tls-cert", type=Path, metavar="FILE", help="the server's certificate chain, in PEM")
    add("--tls-key", type=Path, metavar="FILE", help="its private key, in PEM")
    add(
        "--tls-client-ca",
        type=Path,
        metavar="FILE",
        help="require client certificates, signed by an authority in this PEM file",
    )
    add(
        "--insecure",
        action="store_true",
        help="listen beyond loopback without TLS and authentication, as a mesh provides them "
        f"(variable: CALLPREP_{'PROXY' if for_proxy else 'SERVE'}_INSECURE)",
    )

    add = parser.add_argument_group("limits, for each worker").add_argument
    add(
        "--cache-mib",
        type=_whole(0),
        metavar="N",
        help="size of the cache of recent conversations; 0 turns it off",
    )
    for flag, default, meaning in (
        ("--in-flight-mib", 128, "shed large requests while this much is being worked on"),
        ("--conversations-mib", 512, "forget adapters' oldest conversations past this much"),
        ("--memory-mib", 1024, "shed requests still arriving while the process holds this much"),
    ):
        meaning += " (default: %(default)s)"
        add(flag, type=_whole(1), default=default, metavar="N", help=meaning)
    for flag, default, least, meaning in (
        ("--connection-age", 300, 1, "have callers reconnect this often, which spreads load"),
        ("--drain-delay", 1, 0, "after SIGTERM, take calls this long while health is NOT_SERVING"),
        ("--drain-timeout", 20, 0, "then give the calls in flight this long to finish"),
    ):
        meaning += " (default: %(default)s)"
        add(flag, type=_seconds(least), default=default, metavar="SECONDS", help=meaning)

    add = parser.add_argument_group("observability").add_argument
    add("--metrics-listen", metavar="HOST:PORT", help="serve Prometheus metrics here, over HTTP")
    add(
        "--health-listen",
        metavar="HOST:PORT",
        help="also serve the health service here, alone and without TLS, for probes",
    )
    add("--otlp-endpoint", metavar="URL", help="send traces to this OTLP/HTTP collector")
    add(
        "--log-level",
        type=str.lower,
        choices=("debug", "info", "warning", "error"),
        default="info",
        help="debug adds a line for each call (default: %(default)s)",
    )


def _configure_rpcs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("HTTP and streams").add_argument
    add(
        "--http-listen",
        metavar="ADDRESS",
        help="also serve the unary RPCs here over HTTP, as JSON or protobuf (the Connect protocol)",
    )
    add(
        "--http-origins",
        type=_origins,
        action="extend",
        metavar="URL,...",
        help="let web pages from these origins call the HTTP port (default: none)",
    )
    add(
        "--streams-mib",
        type=_whole(1),
        metavar="N",
        help="close a worker's longest idle streams when all hold this much (default: %(default)s)",
    )
    add(
        "--stream-idle",
        type=_seconds(0.1),
        metavar="SECONDS",
        help="close a stream that has been idle this long (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    from callprep_server.processes.supervisor import serve

    return serve(settings_of(args))


def settings_of(args: argparse.Namespace, proxy: "ProxySettings | None" = None) -> "Settings":
    from callprep_server.limits import MIB
    from callprep_server.runtime.settings import Address, Settings

    return Settings(
        listen=Address.parse(args.listen),
        http_listen=Address.parse(args.http_listen) if args.http_listen else None,
        http_origins=tuple(args.http_origins),
        health_listen=Address.parse(args.health_listen) if args.health_listen else None,
        metrics_listen=Address.parse(args.metrics_listen) if args.metrics_listen else None,
        workers=args.workers,
        config=args.config,
        token_file=args.token_file,
        tls_cert=args.tls_cert,
        tls_key=args.tls_key,
        tls_client_ca=args.tls_client_ca,
        insecure=args.insecure,
        cache_bytes=None if args.cache_mib is None else args.cache_mib * MIB,
        in_flight_bytes=args.in_flight_mib * MIB,
        stream_bytes=args.streams_mib * MIB,
        conversation_bytes=args.conversations_mib * MIB,
        memory_bytes=args.memory_mib * MIB,
        stream_idle=args.stream_idle,
        connection_age=args.connection_age,
        drain_delay=args.drain_delay,
        drain_timeout=args.drain_timeout,
        log_level=args.log_level,
        otlp_endpoint=args.otlp_endpoint,
        proxy=proxy,
    )


def _origins(text: str) -> list[str]:
    """Origins as a browser writes them: in lower case, with no default port and no last slash."""
    origins = []
    for word in text.lower().replace(",", " ").split():
        url = urlsplit(word)
        origin = f"{url.scheme}://{url.netloc}"
        if not url.hostname or word.rstrip("/") != origin or "*" in word or not word.isascii():
            raise argparse.ArgumentTypeError(
                f"{word!r} is not an origin, such as https://app.example or http://localhost:3000"
            )
        origins.append(origin.removesuffix({"http": ":80", "https": ":443"}.get(url.scheme, "")))
    return origins


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return parse


def _seconds(least: float) -> Callable[[str], float]:
    most = 2_000_000  # gRPC keeps milliseconds in 32 bits.

    def seconds(text: str) -> float:
        if not least <= float(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not from {least} to {most} seconds")
        return float(text)

    return seconds
