"""Check a config file with the server's own loader, and list every problem with its line."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from callprep_server.terminal import printable

if TYPE_CHECKING:
    from callprep_server.registry import Registry


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("file", type=Path, metavar="FILE", help="a config, as YAML or JSON")
    parser.add_argument(
        "--strict", action="store_true", help="fail on warnings too, such as a deprecated model"
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="OLD",
        help="list the names whose answer would change or go if FILE replaced this config",
    )


def run(args: argparse.Namespace) -> int:
    """Check the config. Each problem's line starts with `file:line:`, as editors and CI expect."""
    from callprep_server.registry import ConfigError, load

    try:
        registry = load(args.file)
        old = load(args.against) if args.against else None
    except ConfigError as error:
        print(error, file=sys.stderr)
        return 1
    for warning in registry.warnings:
        print(warning, file=sys.stderr)
    if old:
        _print_changes(old, registry)
    if args.strict and registry.warnings:
        return 1
    count = len(registry.branches)
    print(f"ok: {count:,} alias{'es' * (count != 1)}, revision {registry.revision}")
    return 0


def _print_changes(old: "Registry", new: "Registry") -> None:
    from callprep_server.registry.changes import changes

    found = changes(old, new)
    for verb, name, kinds, details in found:
        of_kinds = "" if kinds == ["language"] else f" ({', '.join(kinds)})"
        print(printable(f"{verb:<8}{name}{of_kinds}"))
        for detail in details:
            print(printable(f"          {detail}"))
    if not found:
        print("no answer changes")
