"""Pass model calls on to their providers, prepared, for programs whose code cannot change."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from callprep_server.cli import backend, prune, serve

if TYPE_CHECKING:
    from callprep_server.runtime.settings import ProxySettings


def configure(parser: argparse.ArgumentParser) -> None:
    serve.configure(parser, for_proxy=True)
    configure_calls(parser)


def configure_calls(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `run` has too."""
    prune.configure_pruning(parser)
    backend.configure(parser, for_proxy=True)
    add = parser.add_argument_group("the proxy").add_argument
    add("--shadow", action="store_true", help="report the cuts, and send histories whole")
    add("--record", type=Path, metavar="DIR", help="write each call here, for `callprep replay`")
    add(
        "--provider-keys",
        type=_variables,
        default={},
        metavar="NAME=VARIABLE,...",
        help="other providers that an alias may lead to, each with the variable that holds its "
        "key; NAME= for one that needs none",
    )


def _variables(text: str) -> dict[str, str]:
    pairs = [each.strip().partition("=") for each in text.split(",") if each.strip()]
    if not all(name and equals for name, equals, _ in pairs):
        raise argparse.ArgumentTypeError("write NAME=VARIABLE, such as groq=GROQ_API_KEY")
    return {name.strip(): variable.strip() for name, _, variable in pairs}


def settings_of(args: argparse.Namespace, own_urls: dict[str, str]) -> "ProxySettings":
    """The proxy's settings from its flags. All that a worker would refuse is checked here."""
    from callprep._connection import Connection
    from callprep.options import OptionError, Options, prune_options
    from callprep_server.runtime.settings import ProxySettings

    options: Any = {name: vars(args).get(name) for name in Options.__annotations__}
    try:
        prune_options(**options)
    except OptionError as error:
        raise OptionError(prune.flag_of(error.field), error.problem) from None
    keys = {}
    for name, variable in args.provider_keys.items():
        keys[name] = os.environ.get(variable, "").strip() or None
        if variable and not keys[name]:  # It is not quoted, since it may be the key itself.
            raise OptionError("--provider-keys", f"the variable named for {name} is not set")
    options |= {"providers": keys, "shadow": args.shadow}

    servers = [each.strip() for each in args.server.split(",")] if args.server else []
    names = ("token", "tls", "ca_file", "cert_file", "key_file", "server_name")
    connection: Any = {name: getattr(args, name) for name in names}
    connection |= {"insecure": args.server_insecure, "timeout": 3.0}
    if servers:
        Connection(servers, connection)
    if args.record:
        args.record.mkdir(mode=0o700, parents=True, exist_ok=True)
    return ProxySettings(options, servers, connection, args.record, own_urls)


def run(args: argparse.Namespace) -> int:
    from callprep_server.processes import supervisor

    return supervisor.serve(serve.settings_of(args, settings_of(args, {})))
