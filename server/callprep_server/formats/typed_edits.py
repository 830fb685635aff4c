"""Make the engine's edits to one `ModelMessage` proto."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Raw

from callprep.v1 import messages_pb2 as pb
from callprep_server.formats import jsontext, sdk_parts
from callprep_server.formats.base import Format
from callprep_server.formats.editor import Editor
from callprep_server.formats.notes import moves_to_front, staying_markers
from callprep_server.pruning.edits import (
    AddCacheMarker,
    AddMessage,
    AddResult,
    Edit,
    InsertNote,
    MakeUser,
    Mend,
    MoveFirst,
    RecallFiles,
    RemoveCacheMarkers,
    RemoveItemId,
    RemoveMessage,
    RemovePart,
    Replace,
    RewriteId,
    TakeMessage,
    TakePart,
)
from callprep_server.pruning.outline import ASSISTANT, RESULT, TEXT, Marker, Message


def rewritten(
    format: Format, text: bytes, message: Message, edits: Sequence[Edit], texts: Sequence[bytes]
) -> list[pb.ModelMessage]:
    """What stands in the message's place. `texts` are those of the whole history."""
    found = pb.ModelMessage.FromString(text)
    results, sources = pb.ModelMessage(role=pb.ROLE_TOOL), dict[int, pb.ModelMessage]()
    gone: set[int] = set()
    later: list[MoveFirst | InsertNote | AddMessage | TakeMessage] = []
    goes = False
    for edit in _change(format, found, message, edits, texts):
        match edit:
            case RemovePart():
                gone.add(edit.part.position)
            case RemoveMessage():
                goes = True
            case AddResult():
                result = results.parts.parts.add().tool_result
                result.tool_call_id, result.tool_name = edit.call_id, edit.call.name
                result.output.error_text = edit.text
            case TakePart() if edit.message:
                if (at := edit.part.at) not in sources:
                    sources[at] = pb.ModelMessage.FromString(texts[at])
                for other in _change(format, sources[at], edit.message, edit.edits, texts):
                    format.refuse(other)
                results.parts.parts.append(sources[at].parts.parts[edit.part.position])
            case MoveFirst() | InsertNote() | AddMessage() | TakeMessage():
                later.append(edit)
            case _:
                format.refuse(edit)
    for position in () if goes else sorted(gone, reverse=True):
        del found.parts.parts[position]
    written = [found] * (not goes) + [results] * bool(results.parts.parts)
    for edit in later:
        if isinstance(edit, MoveFirst):
            kinds = [part.kind for part in message.parts if part.position not in gone]
            for source, target in moves_to_front(kinds, edit.kind):
                found.parts.parts.insert(target, found.parts.parts.pop(source))
        elif isinstance(edit, InsertNote):
            note = pb.Part(text=pb.TextPart(text=edit.text))
            found.parts.CopyFrom(pb.PartList(parts=[note, *_blocks(found)]))
        elif isinstance(edit, AddMessage):
            role = pb.ROLE_ASSISTANT if edit.role == ASSISTANT else pb.ROLE_USER
            added = pb.ModelMessage(role=role, text=edit.text)
            if edit.before:
                written.insert(0, added)
            else:
                _place(written, added, written[-1:] if format.profile.alternates_roles else [])
        elif edit.message:
            first, *rest = rewritten(format, texts[edit.index], edit.message, edit.edits, texts)
            _place(written, first, written)
            written += rest
    return written


def _change(
    format: Format,
    found: pb.ModelMessage,
    message: Message,
    edits: Sequence[Edit],
    texts: Sequence[bytes],
) -> list[Edit]:
    """Make the edits that change values where they stand, and return the others."""
    parts, markers, others = found.parts.parts, staying_markers(message, edits), []
    for edit in edits:
        match edit:
            case RecallFiles():
                source = pb.ModelMessage.FromString(texts[edit.source.at])
                _change(format, source, edit.message, edit.edits, texts)
                files = source.parts.parts[edit.source.position].tool_result.output.content
                parts[edit.part.position].tool_result.output.content.CopyFrom(files)
            case Replace() if not parts:
                found.text = edit.text
            case Replace():
                _replace(format, parts[edit.part.position], edit, markers.get(edit.part))
            case RewriteId():
                part = parts[edit.part.position]
                getattr(part, part.WhichOneof("kind") or "").tool_call_id = edit.id
            case Mend() if edit.part:
                _mend(parts[edit.part.position], edit.path[2:], edit.value)
            case Mend():  # The only flaw of a whole message is that it has no reasoning.
                parts.add().reasoning.text = format.profile.reasoning_filler or ""
            case RemoveItemId():
                with _options_of(parts[edit.part.position]) as options:
                    for provider in sdk_parts.ITEM_PROVIDERS:
                        options.remove((provider, "itemId"))
            case AddCacheMarker():
                _mark(format, parts[edit.part.position] if parts else found, edit.like)
            case RemoveCacheMarkers():
                for marker in edit.markers:
                    _unmark(found, marker)
            case MakeUser():
                found.role = pb.ROLE_USER
            case _:
                others.append(edit)
    return others


def _place(
    written: list[pb.ModelMessage], added: pb.ModelMessage, hosts: Sequence[pb.ModelMessage]
) -> None:
    """Merge a message into the last of the `hosts` that has its role, or else append it."""
    host = next((each for each in reversed(hosts) if each.role == added.role), None)
    if host is None:
        written.append(added)
        return
    if host.HasField("text") and added.HasField("text"):
        host.text = "\n\n".join(filter(None, (host.text, added.text)))
    else:
        blocks = [block for each in (host, added) for block in _blocks(each)]
        host.parts.CopyFrom(pb.PartList(parts=blocks))
    if not host.provider_options_json:
        host.provider_options_json = added.provider_options_json


def _blocks(message: pb.ModelMessage) -> Sequence[pb.Part]:
    return [pb.Part(text=pb.TextPart(text=message.text))] if message.text else message.parts.parts


def _replace(format: Format, found: pb.Part, edit: Replace, marker: Marker | None) -> None:
    kind = edit.part.kind
    if kind == RESULT:
        output = found.tool_result.output
        failed = output.WhichOneof("kind") in ("error_text", "error_json")
        setattr(output, "error_text" if failed else "text", edit.text)
    elif kind == TEXT:
        found.text.text = edit.text
    else:
        found.Clear()
        found.text.text = edit.text
        if marker:
            _mark(format, found, marker)


def _mend(found: pb.Part, path: Sequence[str | int], value: bytes | None) -> None:
    """Mend what is at a path under a part, in the SDK's spelling."""
    output = found.tool_result.output
    if path[0] == "providerOptions":
        with _options_of(found) as options:
            options.remove(tuple(path[1:]))
    elif value is None:
        del output.content.items[int(path[-1])]
    elif path[0] == "toolName":
        found.tool_call.tool_name = jsontext.text_of(value)
    elif path[-1] == "mediaType":
        item = output.content.items[int(path[-2])]
        (item.image if item.HasField("image") else item.file).media_type = jsontext.text_of(value)
    elif path[0] == "input":
        found.tool_call.input_json = value.decode()
    elif (kind := output.WhichOneof("kind")) in ("json", "error_json"):
        setattr(output, kind, value.decode())
    else:
        output.error_text = jsontext.text_of(value)


def _mark(format: Format, holder: Any, like: Marker | None) -> None:
    like = like or sdk_parts.plain_marker(format.profile)
    with _options_of(holder) as options:
        options.put(like.path[-2:], Raw(like.value))


def _unmark(message: pb.ModelMessage, marker: Marker) -> None:
    holder: Any = message.parts.parts[marker.part.position] if marker.part else message
    holder = holder.tool_result.output if marker.path[0] == "output" else holder
    with _options_of(holder) as options:
        options.remove_with_holders(marker.path[-2:])
    if holder.provider_options_json == "{}":
        holder.ClearField("provider_options_json")


@contextmanager
def _options_of(holder: Any) -> Iterator[Editor]:
    """Edit the provider options of a message, a part or an output."""
    text = (holder.provider_options_json or "{}").encode()
    editor = Editor(jsontext.parse(text, "providerOptions", jsontext.SLICE))
    yield editor
    editor.finish()
    holder.provider_options_json = jsontext.unmask(editor.texts()[0])
