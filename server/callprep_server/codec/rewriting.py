"""Make the engine's edits to one JSON message, in whichever way its format spells them."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw

from callprep_server.codec import jsontext
from callprep_server.codec.editor import Editor
from callprep_server.codec.format import Texts
from callprep_server.codec.markers import moves_to_front, staying_markers
from callprep_server.codec.spelling import Spelling
from callprep_server.pruning.edits import (
    AddCacheMarker,
    AddMessage,
    AddResult,
    AddSignature,
    Edit,
    InsertNote,
    MakeUser,
    MarkPrefill,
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
from callprep_server.pruning.outline import (
    ASSISTANT,
    CALL,
    RESULT,
    TEXT,
    Kind,
    Marker,
    Message,
    Part,
)

_JOINED_FIELDS = ("reasoning_content", "reasoning")


class Rewriting:
    """One message on its way to what stands in its place."""

    def __init__(self, format: Spelling, text: Any, message: Message, texts: Texts) -> None:
        self._format = format
        self._editor = Editor(text)
        self._message = message
        self._texts = texts  # Of the whole history, for content that moves here.
        self._sources: dict[int, Rewriting] = {}

    def make(self, edits: Sequence[Edit]) -> Editor:
        """Make all the edits, or raise `UnknownEdit`."""
        format, editor, message = self._format, self._editor, self._message
        gone = [edit.part for edit in edits if type(edit) is RemovePart]
        moves: list[Kind] = []
        results: list[AddResult | TakePart] = []
        beside: list[AddMessage | TakeMessage] = []
        notes: list[InsertNote] = []
        goes = False
        for edit in self._change(edits) if len(gone) < len(edits) else ():
            match edit:
                case RemovePart():
                    pass
                case RemoveMessage():
                    goes = True
                case MoveFirst():
                    moves.append(edit.kind)
                case InsertNote():
                    notes.append(edit)
                case AddResult() | TakePart():
                    results.append(edit)
                case AddMessage() | TakeMessage():
                    beside.append(edit)
                case _:
                    format.refuse(edit)
        left = [] if goes else message.parts
        if gone and not goes:
            lost = set(gone)
            left = [part for part in left if part not in lost]
            format.remove(editor, gone, left)
            for marker in message.markers:
                if marker.part in lost and format.markers_are_blocks:
                    format.unmark(editor, marker)
        editor.settle()
        for kind in moves:
            for source, target in moves_to_front(format.block_kinds(editor, left), kind):
                editor.move((format.content_key,), source, target)
        for note in notes:
            self._insert_note(note.text, left)
        if results or beside or goes:
            self._surround(goes, self._add_results(results, left), beside)
        editor.finish()
        return editor

    def _change(self, edits: Sequence[Edit]) -> list[Edit]:
        """Make the edits that change values where they stand, and return the others."""
        format, editor, others = self._format, self._editor, []
        markers: dict[Part | None, Marker] = {}
        if self._message.markers:
            markers = staying_markers(self._message, edits)
            # These go first, since their paths may lead into what other edits change.
            edits = sorted(edits, key=lambda edit: type(edit) is not RemoveCacheMarkers)
        for edit in edits:
            match edit:
                case RecallFiles():
                    self._copy_output(edit, markers.get(edit.part))
                case Replace():
                    self._replace(edit.part, edit.text, markers.get(edit.part))
                case RewriteId():
                    editor.put(format.id_path(edit.part), edit.id)
                case Mend() if edit.value is None:
                    editor.remove(edit.path)
                case Mend():
                    editor.put(edit.path, Raw(edit.value or b""))
                case RemoveItemId():
                    format.remove_id(editor, edit.part)
                case AddSignature():
                    format.sign(editor, edit.part)
                case AddCacheMarker():
                    format.mark(editor, edit.part, edit.like)
                case RemoveCacheMarkers():
                    for marker in edit.markers:
                        format.unmark(editor, marker)
                case MakeUser():
                    editor.put(("role",), "user")
                case MarkPrefill() if edit.is_prefill:
                    editor.put(("prefix",), True)
                case MarkPrefill():
                    editor.remove(("prefix",))
                case _:
                    others.append(edit)
        return others

    def _replace(self, part: Part, text: str, marker: Marker | None) -> None:
        format, editor = self._format, self._editor
        if part.kind == RESULT:
            format.replace_output(editor, part, text)
        elif part.kind != TEXT:
            editor.put(part.slot, format.text_block(text))
        elif type(editor.get(part.slot)) is dict:
            editor.put((*part.slot, "text"), text)
        else:
            editor.put(part.slot, text)
        self._keep_marker(part, marker)

    def _copy_output(self, edit: RecallFiles, marker: Marker | None) -> None:
        source = Rewriting(self._format, self._texts[edit.source.at], edit.message, self._texts)
        source._change(edit.edits)
        for theirs, own in zip(
            *map(self._format.output_paths, (edit.source, edit.part)), strict=True
        ):
            if (value := source._editor.get(theirs)) is not None:
                self._editor.put(own, Raw(jsontext.encode(value)))
        self._keep_marker(edit.part, marker)

    def _keep_marker(self, part: Part, marker: Marker | None) -> None:
        if marker and not self._format.has_marker(self._editor, part, marker):
            self._format.mark(self._editor, part, marker)

    def _insert_note(self, text: str, left: list[Part]) -> None:
        """Insert a note as a text block, behind any results, since those have to come first."""
        format, editor, path = self._format, self._editor, (self._format.content_key,)
        content = editor.get(path)
        if type(content) is list:
            editor.insert(
                path, _results_end(format.block_kinds(editor, left)), format.text_block(text)
            )
        else:
            editor.put(path, [format.text_block(text), format.text_block(content)])

    def _add_results(self, results: list[AddResult | TakePart], left: list[Part]) -> list[Any]:
        """Put results in the message if it can hold them, or else return messages that do."""
        format, editor = self._format, self._editor
        if not results:
            return []
        blocks = [
            format.result_block(e) if isinstance(e, AddResult) else self._take(e) for e in results
        ]
        if isinstance(first := results[0], TakePart) and first.part.kind == CALL:
            return [format.calls_message(blocks)]  # A step that is too long goes on here.
        if (
            not (format.results_are_users and left and left[0].slot)
            or self._message.role == ASSISTANT
        ):
            return format.result_messages(blocks)
        present = _results_end(format.block_kinds(editor, left))
        for added, (edit, block) in enumerate(zip(results, blocks, strict=True)):
            place = edit.behind if format.results_in_call_order else present
            editor.insert((format.content_key,), place + added, block)
        return []

    def _take(self, edit: TakePart) -> Raw:
        """A part of another message, with its own edits made."""
        assert edit.message
        at = edit.part.at
        if at not in self._sources:
            self._sources[at] = Rewriting(self._format, self._texts[at], edit.message, self._texts)
        source = self._sources[at]
        for other in source._change(edit.edits):
            self._format.refuse(other)
        return Raw(jsontext.encode(source._editor.get(edit.part.slot)))

    def _surround(
        self, goes: bool, after: list[Any], beside: list[AddMessage | TakeMessage]
    ) -> None:
        """Add messages around this one. Those that are to be merged join the last of their role."""
        format, editor = self._format, self._editor
        groups: list[tuple[Editor, list[Editor]]] = [] if goes else [(editor, [])]
        groups += [(Editor(jsontext.encode(each)), []) for each in after]
        before = []
        for edit in beside:
            if isinstance(edit, TakeMessage):
                assert edit.message
                text = self._texts[edit.index]
                taken = format.rewrite(text, edit.message, edit.edits, self._texts).texts()
                for place, each in enumerate(taken):
                    self._place(groups, Editor(each), joins=not place, only_last=bool(place))
            elif edit.before:
                before.append(format.text_message(edit.role, edit.text))
            else:
                added = Editor(jsontext.encode(format.text_message(edit.role, edit.text)))
                self._place(groups, added, joins=False, only_last=True)
        for first, others in groups:
            if others:
                self._merge(first, others)
        if goes:
            editor.discard()
        for first, _ in groups[0 if goes else 1 :]:
            first.finish()
            editor.append(Raw(first.texts()[0]))
        for opening in before:
            editor.prepend(opening)

    def _place(
        self, groups: list[tuple[Editor, list[Editor]]], added: Editor, joins: bool, only_last: bool
    ) -> None:
        """Merge a message into an earlier one of its role, if it `joins` or roles must alternate.

        Otherwise it starts a group of its own.
        """
        if joins or self._format.profile.alternates_roles:
            role = _role(added)
            for first, others in reversed(groups[-1:] if only_last else groups):
                if role == _role(first) and role not in ("tool", None):
                    others.append(added)
                    return
        groups.append((added, []))

    def _merge(self, editor: Editor, others: list[Editor]) -> None:
        """Append the content of other messages. Of their other fields, the first value stands."""
        key = self._format.content_key
        keys = dict.fromkeys(name for other in others for name in other.get(()) if name != "role")
        for name in keys:
            held = editor.get((name,))
            values = [value for other in others if (value := other.get((name,))) is not None]
            every = values if held is None else [held, *values]
            if not values:
                continue
            if name in (key, *_JOINED_FIELDS) and all(type(value) is Raw for value in every):
                texts = filter(None, map(jsontext.text_of, every))
                editor.put((name,), "\n\n".join(texts))
            elif name == key or all(type(value) is list for value in every):
                if type(held) is not list:
                    editor.put((name,), self._blocks(held))
                for block in (block for value in values for block in self._blocks(value)):
                    editor.insert((name,), len(editor.get((name,))), block)
            elif held is None:
                editor.put((name,), values[0])

    def _blocks(self, content: Any) -> list[Any]:
        if type(content) is list:
            return content
        return [self._format.text_block(content)] if content and jsontext.text_of(content) else []


def _results_end(kinds: list[Kind]) -> int:
    return max((at + 1 for at, kind in enumerate(kinds) if kind == RESULT), default=0)


def _role(message: Editor) -> str | None:
    """The role, with its synonyms folded. None: it is a bare part or item."""
    role = jsontext.text_of(message.get(("role",)) or b"").lower()
    if not role and message.get(("parts",)) is None:
        return None
    return {"developer": "system", "function": "user", "": "user"}.get(role, role)
