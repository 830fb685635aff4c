"""Print the provider, model, settings and limits that an id stands for, as JSON."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from callprep_server.cli import backend

if TYPE_CHECKING:
    from google.protobuf.message import Message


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
    backend.configure(parser)


def run(args: argparse.Namespace) -> int:
    """Resolve one id."""
    from callprep.models import ResolvedModel, resolve_request, valid_text

    request = resolve_request(args.id, args.kind)
    request.settings_json = valid_text("settings", args.settings)
    with backend.connect(args) as service:
        response = service.call("ResolveModel", request)
    model = ResolvedModel.from_proto(response)
    answer = as_json(response)
    answer["settings"] = model.settings
    del answer["settingsJson"]
    if model.instructions:
        answer["instructions"] = model.instructions
    for step in answer["path"]:
        step["outcome"] = step["outcome"].removeprefix("PATH_OUTCOME_").lower().replace("_", "-")
    print(json.dumps(answer, indent=2))
    return 0


def as_json(message: "Message") -> dict[str, Any]:
    """An answer with a `kind` as JSON, with the kind spelled as `--kind` takes it."""
    from google.protobuf.json_format import MessageToDict

    answer = MessageToDict(message)
    return answer | {"kind": answer["kind"].removeprefix("MODEL_KIND_").lower()}
