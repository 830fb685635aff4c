"""Prepare LLM calls: resolve model names, apply their settings and prune histories.

Results go to standard output and all else to standard error. A failure that the user can mend is
one message, with no traceback. Only the chosen command's module is imported, for a quick start.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from callprep_server.cli import environment
from callprep_server.terminal import printable

COMMANDS = ("serve", "proxy", "run", "prepare", "prune", "replay", "resolve", "models", "check")


def _summary(doc: str | None) -> str:
    return (doc or "").partition("\n")[0]


def build_parser(
    names: Sequence[str] = COMMANDS,
) -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser of the whole command line, and that of each command in `names`."""
    parser = argparse.ArgumentParser(prog="callprep", description=_summary(__doc__))
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    commands = {}
    for name in names:
        module = importlib.import_module(f"{__name__}.{name}")
        summary = _summary(module.__doc__)
        commands[name] = command = subparsers.add_parser(
            name, help=summary, description=summary, epilog=environment.HELP, allow_abbrev=False
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser, commands


def _expected() -> tuple[type[Exception], ...]:
    from callprep.errors import CallprepError
    from callprep.options import OptionError
    from callprep_server.errors import Refusal
    from callprep_server.registry import ConfigError

    return Refusal, CallprepError, OptionError, ConfigError, OSError


def _describe(error: Exception) -> str:
    text = str(error)
    if isinstance(error, OSError) and error.filename is not None:
        text = f"{error.filename}: {error.strerror}"
    text = ": ".join([*getattr(error, "__notes__", ()), text])
    return "\n".join(map(printable, text.split("\n")))


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 for success, 1 for a failure and 2 for a usage error."""
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] not in COMMANDS:
        parser, _ = build_parser()
        if not parser.parse_args(words).version:
            parser.print_help(sys.stderr)
            return 2
        from importlib.metadata import version

        print(f"callprep {version('callprep')}")
        return 0

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    name, *rest = words
    args = environment.parse(build_parser([name])[1][name], rest, os.environ)
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain on flushing again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except _expected() as error:
        print(f"callprep {name}: {_describe(error)}", file=sys.stderr)
        return 1
    return status
