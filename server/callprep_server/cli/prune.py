"""Prune a history or a request body.

The result has the input's shape, and every value outside the edits is as it came, byte for byte.
Nothing is written unless all of the input could be pruned.
"""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from callprep_server.cli import backend


def _rules(text: str) -> Any:
    if not text.lstrip().startswith(("[", "{")):
        return text
    try:
        rules = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"the rules are not JSON: {error}") from None
    return rules if isinstance(rules, list) else [rules]


def name_list(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def index_list(text: str) -> list[int]:
    if not all(name.isdecimal() for name in name_list(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of indexes, such as 0,4,5")
    return [int(name) for name in name_list(text)]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="JSON, or JSON Lines of messages or of request bodies (default: standard input)",
    )
    add(
        "--format",
        default="ai-sdk",
        metavar="F",
        help="ai-sdk (default), openai-chat, openai-responses, anthropic, gemini or "
        "bedrock-converse",
    )
    configure_options(parser)


def configure_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `prepare` has too."""
    add = parser.add_argument
    add("--edits-only", action="store_true", help="print an RFC 6902 patch in place of the result")
    add("--explain", action="store_true", help="show what went and why, on standard error")
    configure_pruning(parser)
    backend.configure(parser)


def configure_pruning(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each of the client's `Options`, apart from `explain`."""
    add = parser.add_argument
    add("--model", metavar="ID", help="the model or alias whose provider's demands must be met")

    add = parser.add_argument_group("rules").add_argument
    add("--reasoning", metavar="R", help="remove all, before-last-message or none (default)")
    add(
        "--tool-calls",
        type=_rules,
        metavar="T",
        help="remove all, before-last-message, before-last-N-messages or none (default); or rules "
        'as JSON, such as [{"type": "all", "exceptTools": ["ask_user"]}]',
    )
    add("--empty-messages", metavar="E", help="remove (default) or keep")

    budget = parser.add_argument_group("budget")
    for flag, meaning in (
        ("--max-input-tokens", "fit the whole request into this many tokens"),
        ("--low-water-percent", "when over budget, cut to this share of it"),
        ("--reserve-tool-tokens", "add this many for tools that are not in the input"),
        ("--reserve-output-tokens", "leave this much of the window for the answer"),
    ):
        budget.add_argument(flag, type=int, metavar="N", help=meaning)
    add = budget.add_argument
    add("--pinned-messages", type=index_list, metavar="I,J", help="never cut these, counted from 0")
    add("--pinned-tools", type=name_list, metavar="A,B", help="never cut these tools' calls")
    add(
        "--pinned-latest", type=name_list, metavar="A,B", help="never cut these tools' latest calls"
    )
    add("--recall-tool", metavar="NAME", help="the tool through which the model gets back a cut")

    # Each has three states, since an alias or the body may give it a default.
    provider = parser.add_argument_group("provider")
    for group, flag, meaning in (
        (budget, "--fit-window", "fit the request into the model's window"),
        (budget, "--skip-token-counts", "count no tokens unless a budget needs them"),
        (budget, "--shorten-user-messages", "shorten a user message that cannot fit"),
        (budget, "--place-cache-markers", "add a cache marker even if the request has none"),
        (provider, "--provider-drops-stale-thinking", "leave thinking whose prefix has changed"),
        (provider, "--calls-on-server", "earlier calls are stored at the provider"),
    ):
        group.add_argument(flag, action=argparse.BooleanOptionalAction, help=meaning)
    provider.add_argument("--routing-key", metavar="KEY", help="chooses among a split's targets")


def run(args: argparse.Namespace) -> int:
    from callprep.v1.pruning_pb2 import PruneJsonRequest

    return send(args, "PruneJson", PruneJsonRequest, lambda response: "")


def send(
    args: argparse.Namespace,
    rpc: str,
    new_request: Callable[..., Any],
    remarks: Callable[[Any], str],
) -> int:
    """Make one call for each history in the input, and print the results."""
    from callprep.options import FORMATS, OptionError, Options, choice, prune_options
    from callprep_server.cli import inputs
    from callprep_server.cli.explain import explain, problems

    given: Any = {name: getattr(args, name) for name in Options.__annotations__}
    try:
        request = new_request(
            format=choice("format", args.format, FORMATS),
            options=prune_options(**given | {"explain": args.explain or None}),
            edits_only=args.edits_only,
        )
    except OptionError as error:
        raise OptionError(flag_of(error.field), error.problem) from None

    if args.file != "-":
        histories = inputs.read(Path(args.file).read_bytes(), args.file)
    elif sys.stdin.isatty():
        raise OptionError("FILE", "name a file, or pipe a history in")
    else:
        histories = inputs.read(sys.stdin.buffer.read(), "standard input")

    results, explanations = [], []
    with backend.connect(args) as service:
        for history in histories:
            request.json = history.json
            try:
                response = service.call(rpc, request)
            except Exception as error:
                if len(histories) > 1:
                    error.add_note(f"line {history.line}")
                raise
            results.append(
                f"{response.patch}\n" if args.edits_only else history.shape(response.json)
            )
            if told := remarks(response) + (explain if args.explain else problems)(response.report):
                heading = f"== Line {history.line}\n" if len(histories) > 1 else ""
                explanations.append(heading + told)

    sys.stdout.buffer.writelines(result.encode() for result in results)
    sys.stdout.flush()
    sys.stderr.write("\n".join(explanations))
    return 0


def flag_of(field: str) -> str:
    """`toolCalls[0].type` as `--tool-calls[0].type`."""
    name, bracket, rest = field.partition("[")
    return "--" + "".join(f"-{c.lower()}" if c.isupper() else c for c in name) + bracket + rest
