"""Run a command, such as a coding agent, with its model calls going through a proxy of its own."""

import argparse
import contextlib
import os

from callprep_server.cli import proxy, serve


def configure(parser: argparse.ArgumentParser) -> None:
    proxy.configure_calls(parser)
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="such as: -- claude"
    )


def run(args: argparse.Namespace) -> int:
    from callprep.options import OptionError
    from callprep_server.processes import agents, launch
    from callprep_server.runtime import ports
    from callprep_server.runtime.settings import Address

    if not (words := args.command[args.command[:1] == ["--"] :]):
        raise OptionError("COMMAND", "name one, as in `callprep run -- claude`")
    server = argparse.ArgumentParser()
    serve.configure(server)
    address = ports.claim(Address("127.0.0.1"), shared=False, held=contextlib.ExitStack())
    flags = server.parse_args([f"--listen={address}", "--drain-timeout=1", "--log-level=warning"])
    flags.config = args.config
    command = agents.pointed(words, dict(os.environ), f"http://{address}")
    return launch.run(command, serve.settings_of(flags, proxy.settings_of(args, command.own_urls)))
