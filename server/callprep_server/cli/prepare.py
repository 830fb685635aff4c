"""Print the body to send for a provider's request, whose model may be an alias.

Nothing is written unless all of the input could be prepared.
"""

import argparse
from functools import partial
from typing import Any

from callprep_server.cli import prune
from callprep_server.terminal import printable


def _index(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text!r} is not an index, such as 1")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="a request body as JSON, or JSON Lines of them (default: standard input)",
    )
    add(
        "--format",
        metavar="F",
        help="required: openai-chat, openai-responses, anthropic, gemini or bedrock-converse",
    )
    add("--target", type=_index, default=0, metavar="N", help="prepare for the Nth failover model")
    prune.configure_options(parser)


def run(args: argparse.Namespace) -> int:
    from callprep.options import OptionError
    from callprep.v1.prepare_pb2 import PrepareCallRequest

    if args.format is None:
        raise OptionError("--format", "is required, such as openai-chat or anthropic")
    request = partial(PrepareCallRequest, target=args.target)
    return prune.send(args, "PrepareCall", request, partial(_destination, args.target))


def _destination(index: int, response: Any) -> str:
    """What the body cannot say: where it goes, and with which headers."""
    if not response.targets:
        return ""
    target = response.targets[index]
    lines = [f"model: {target.model.provider}:{target.model.model_id}"]
    if target.base_url:
        lines.append(f"base URL: {target.base_url}")
    headers = sorted(target.model.settings.headers.items())
    lines += [f"header: {name}: {value}" for name, value in headers]
    return "".join(f"{printable(line)}\n" for line in lines)
