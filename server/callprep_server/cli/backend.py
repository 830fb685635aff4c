"""Answer a command's calls in this process, or from a server. Both give the same answers."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from callprep import Client

# Someone is waiting at a terminal, so a server that is down is reported soon.
_RETRY_SECONDS = 3.0


def configure(parser: argparse.ArgumentParser, for_proxy: bool = False) -> None:
    """Add the flags that say who answers. The proxy has a deadline and `--insecure` of its own."""
    group = parser.add_argument_group("who answers (default: this process)")
    source = group.add_mutually_exclusive_group()
    source.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="providers and aliases, as YAML (default: the built-in providers)",
    )
    source.add_argument(
        "--server", metavar="HOST:PORT", help="a server, or unix:PATH; separate several by commas"
    )
    add = parser.add_argument_group("with --server").add_argument
    if not for_proxy:
        add(
            "--timeout",
            type=float,
            default=30.0,
            metavar="SECONDS",
            help="for a call (default: 30)",
        )
    add("--token", help="a bearer token; prefer CALLPREP_TOKEN, which others cannot see in ps")
    add("--tls", action="store_true", help="use TLS; the four flags below imply it")
    add("--ca-file", metavar="FILE", help="CA certificates to trust (default: public ones)")
    add("--cert-file", metavar="FILE", help="this client's certificate, for mutual TLS")
    add("--key-file", metavar="FILE", help="that certificate's key")
    add("--server-name", metavar="NAME", help="the name in the server's certificate")
    insecure = "--server-insecure" if for_proxy else "--insecure"
    add(insecure, action="store_true", help="send the token beyond this host without TLS")


def connect(args: argparse.Namespace) -> "Client":
    """The client that the flags choose, to use in a `with`."""
    from callprep import Client

    if args.server is None:
        return Client.embedded(args.config, reload=False, cache_bytes=0)
    return Client(
        [address.strip() for address in args.server.split(",")],
        timeout=args.timeout,
        retry_for=_RETRY_SECONDS,
        token=args.token,
        tls=args.tls,
        ca_file=args.ca_file,
        cert_file=args.cert_file,
        key_file=args.key_file,
        server_name=args.server_name,
        insecure=args.insecure,
    )
