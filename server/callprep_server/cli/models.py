"""List the config's aliases and the catalog's models, with their limits and prices."""

import argparse
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from callprep_server.cli import backend
from callprep_server.cli.resolve import as_json
from callprep_server.terminal import printable

if TYPE_CHECKING:
    from callprep.v1.models_pb2 import ListedModel

_HEADINGS = ("ID", "KIND", "INPUT", "OUTPUT", "$/M IN", "$/M OUT", "NOTES")
_PAGE_SIZE = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("--provider", metavar="ID", help="only ids under this provider")
    add("--kind", help="only this kind, such as language or embedding")
    add("--capability", metavar="NAME", help="only models known to have it, such as tools")
    add("--aliases", action="store_true", help="only what the config defines")
    add("--json", action="store_true", help="print every fact, as one JSON object a line")
    backend.configure(parser)


def run(args: argparse.Namespace) -> int:
    """List every page."""
    models = list(_fetch(args))
    if args.json:
        for model in models:
            print(json.dumps(as_json(model)))
        return 0
    rows = [_HEADINGS, *map(_row, models)]
    # One long id should not push every other row's columns off the screen.
    widths = [min(max(map(len, column)), 48) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<>>>><", widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
    return 0


def _fetch(args: argparse.Namespace) -> Iterator["ListedModel"]:
    from callprep.models import list_request

    request = list_request(args.provider, args.kind, args.capability, _PAGE_SIZE)
    with backend.connect(args) as service:
        while True:
            page = service.call("ListModels", request)
            for model in page.models:
                if args.aliases and not model.alias:
                    return
                yield model
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token


def _row(model: "ListedModel") -> tuple[str, ...]:
    from callprep.models import KIND_NAMES

    facts, prices = model.facts, model.facts.prices
    shares = ", ".join(f"{share.percent:.4g}% {share.id}" for share in model.split)
    notes = (
        model.alias and f"-> {shares or f'{model.provider} {model.model_id}'}".rstrip(),
        ", ".join(model.failover) and f"fails over to {', '.join(model.failover)}",
        model.description,
        facts.deprecation_date and f"deprecated from {facts.deprecation_date}",
    )
    return (
        printable(model.id),
        KIND_NAMES[model.kind],
        f"{facts.max_input_tokens:,}" if facts.max_input_tokens else "",
        f"{facts.max_output_tokens:,}" if facts.max_output_tokens else "",
        f"{prices.input:g}" if prices.HasField("input") else "",
        f"{prices.output:g}" if prices.HasField("output") else "",
        printable("; ".join(note for note in notes if note)),
    )
