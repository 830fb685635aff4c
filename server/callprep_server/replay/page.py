"""Write the page of `--html`: one file, which loads nothing and shows content only as text."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec import Raw

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.outline import ASSISTANT, SYSTEM, TOOL, USER
from callprep_server.replay.finding import cause_name
from callprep_server.replay.logs.calls import encode
from callprep_server.replay.logs.recording import owner_only
from callprep_server.replay.scenario import PlayedCall, SentAs
from callprep_server.replay.script import Script

_ROLES = {SYSTEM: "system", USER: "user", ASSISTANT: "assistant", TOOL: "tool"}
_KINDS = {
    number: name.removeprefix("CONTENT_KIND_").removeprefix("TOOL_").replace("_", " ").lower()
    for name, number in pb.ContentKind.items()
}


def trace(script: Script, plays: Mapping[int | None, Sequence[PlayedCall]]) -> bytes:
    """A run as the page takes it. Each distinct message is in it once, under a number."""
    numbers: dict[bytes, int] = {}

    def numbered(texts: Sequence[bytes]) -> list[int]:
        return [numbers.setdefault(text, len(numbers)) for text in texts]

    def changed(index: int, change: SentAs) -> list[Any]:
        causes = {edit.cause for edit in change.edits} - {pb.CAUSE_CACHE_MARKER, pb.CAUSE_EMPTY}
        return [index, numbered(change.sent), ", ".join(map(cause_name, sorted(causes)))]

    def shown(step: PlayedCall) -> dict[str, Any]:
        changes = [changed(*each) for each in step.changes.items()]
        told = {"cut": step.is_cut, "refused": step.is_refused, "missed": step.missed}
        rest = {key: value for key, value in (told | {"changes": changes}).items() if value}
        return {"tokens": step.usage.tokens, "cached": step.usage.read, "keep": step.keep} | rest

    systems = {cue.setup.system: 0 for cue in script.cues}
    systems = {text: number for number, text in enumerate(systems)}
    run: dict[str, Any] = {
        "place": script.place,
        "systems": list(systems),
        "calls": [
            {"keep": cue.keep, "added": numbered(cue.added), "system": systems[cue.setup.system]}
            for cue in script.cues
        ],
        "plays": {str(budget or 0): [*map(shown, steps)] for budget, steps in plays.items()},
    }
    run["messages"] = [
        [_ROLES[each.role], [(_KINDS[p.kind], p.tool, p.written) for p in each.passages]]
        for each in map(script.message_texts.__getitem__, numbers)
    ]
    return encode(run)


def write(
    path: Path, summary: Mapping[str, Any], traces: Sequence[bytes], find: str | None
) -> None:
    """Write the page. It holds the logs' content, so the file is for its owner alone."""
    assets = files(__package__) / "assets"
    html, style, script = ((assets / f"page.{e}").read_text("utf-8") for e in ("html", "css", "js"))
    runs = [Raw(each) for each in sorted(traces, key=len, reverse=True)]
    data = encode({"summary": summary, "runs": runs, "find": find or ""})
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    before, after = html.format(style=style, script=script, digest=digest, data="\0").split("\0")
    if path.is_file():
        path.chmod(0o600)
    with open(path, "wb", opener=owner_only) as out:
        out.writelines([before.encode(), data.replace(b"<", b"\\u003c"), after.encode()])
