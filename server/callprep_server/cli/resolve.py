"""Print the provider, model, settings and limits that an id stands for, as JSON."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from callprep_server.cli import backend

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from callprep.v1.models_pb2 import ResolveModelResponse


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("id", metavar="ID", help="such as openai:gpt-6-astra or my-openai:fast")
    parser.add_argument(
        "--kind",
        default="language",
        help="language (default), embedding, image, transcription, speech, reranking, video, "
        "evaluation, decision, extraction, files or skills",
    )
    parser.add_argument(
        "--settings",
        default="",
        metavar="JSON",
        help="""the caller's own settings, such as '{"temperature": 0}'""",
    )
    parser.add_argument(
        "--routing-key",
        default="",
        metavar="KEY",
        help="chooses among the targets of a split, such as a user's id (default: the first)",
    )
    backend.configure(parser)


def run(args: argparse.Namespace) -> int:
    """Resolve one id."""
    from callprep.models import resolve_request
    from callprep.options import valid_text

    request = resolve_request(args.id, args.kind)
    request.settings_json = valid_text("settings", args.settings)
    request.routing_key = valid_text("routingKey", args.routing_key)
    with backend.connect(args) as service:
        response = service.call("ResolveModel", request)
    print(json.dumps(_as_configured(response), indent=2))
    return 0


def _as_configured(response: "ResolveModelResponse") -> dict[str, Any]:
    """An answer with its settings, instructions and policy as a config spells them."""
    from callprep.models import ResolvedModel

    model = ResolvedModel.from_proto(response)
    answer = as_json(response)
    answer["settings"] = model.settings
    del answer["settingsJson"]
    if model.instructions:
        answer["instructions"] = model.instructions
    if "prune" in answer:
        answer["prune"] = _policy(answer["prune"])
    if response.failover:
        answer["failover"] = [_as_configured(each) for each in response.failover]
    for step in answer["path"]:
        step["outcome"] = _word(step["outcome"], "PATH_OUTCOME_")
        _show_zero_shares(step)
    return answer


def _policy(prune: dict[str, Any]) -> dict[str, Any]:
    """`PruneOptions`, given in protobuf's JSON, as a config's `prune` section."""
    for key, prefix in (("reasoning", "REASONING_"), ("emptyMessages", "EMPTY_MESSAGES_")):
        if key in prune:
            prune[key] = _word(prune[key], prefix)
    if prune.pop("clearPinnedMessages", False):
        prune["pinnedMessages"] = []
    for key in prune.keys() & ("pinnedTools", "pinnedLatest"):
        prune[key] = prune[key].get("names", [])
    if "toolCalls" in prune:
        prune["toolCalls"] = [_rule(each) for each in prune["toolCalls"].get("rules", ())] or "none"
    return prune


def _rule(rule: dict[str, Any]) -> dict[str, Any]:
    kept = rule.pop("keepLastMessages")
    if "tools" in rule:
        rule["tools"] = rule["tools"].get("names", [])
    window = {0: "all", 1: "before-last-message"}.get(kept, f"before-last-{kept}-messages")
    return {"type": window, **rule}


def _word(name: str, prefix: str) -> str:
    return name.removeprefix(prefix).lower().replace("_", "-")


def _show_zero_shares(holder: dict[str, Any]) -> None:
    for share in holder.get("split", ()):
        share.setdefault("percent", 0)


def as_json(message: "Message") -> dict[str, Any]:
    """An answer with a `kind` as JSON, with the kind spelled as `--kind` takes it."""
    from google.protobuf.json_format import MessageToDict

    answer = MessageToDict(message)
    _show_zero_shares(answer)
    return answer | {"kind": _word(answer["kind"], "MODEL_KIND_")}
