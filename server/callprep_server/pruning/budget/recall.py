"""Answer the model's calls of the recall tool from the history itself, so that nothing is stored.

Marks and notes give a call an id such as `read#k3x9q2`, which ends in a digest of the call and its
output. So it never comes to mean another call, whatever has been removed and however a server
reuses its own ids. A call's own id serves too, unless several calls have it.
"""

import json
import re
from contextlib import suppress
from itertools import takewhile

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning import wording
from callprep_server.pruning.budget.extracts.extract import is_cut
from callprep_server.pruning.budget.notes import split_notes
from callprep_server.pruning.budget.replacements import charge_on, has_files, text_of
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.edits import Mend, Recall, RecallFiles, RemoveCacheMarkers
from callprep_server.pruning.ids import made_up_id
from callprep_server.pruning.outline import ASSISTANT, HOSTED, RESULT, TEXTLESS, UNKNOWN, Part
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Context, Problem, Scan, Stage

_UNQUOTABLE = re.compile(r'[\s"\\\[\]\x00-\x1f]')  # A mark stands within JSON strings and brackets.
_PAGED_ID = re.compile(r"(.+)/(\d{1,9})")
_NOT_RECALLED = HOSTED | TEXTLESS | UNKNOWN
_SHORT_ID = 16  # Characters. A longer id costs many tokens, so the tool's name stands for it.
_DIGEST_LENGTH = 6
# Characters. The application's own stub for the recall tool answers with no more.
_LONGEST_STUB = 200
_SMALL_INPUT = 120  # Tokens. A note already shows an input this small, so a recall leaves it out.
_PAGES_PER_BUDGET = 4
_LARGEST_COPY = 0.9  # The share of the room that a recalled output with files may take.
_SMALLEST_PAGE = 400  # Characters.


def recall_tool(stage: Stage) -> str:
    """The tool's name as marks give it. It is empty if the model has no such tool."""
    name, declared = stage.policy.recall_tool, stage.context.content.tool_names
    return _UNQUOTABLE.sub("_", name) if name in declared or not declared else ""


def recall_id(stage: Stage, result: Part) -> str:
    """The id with which the model gets a result back, or nothing if it cannot."""
    link, content = stage.link_of.get(result), stage.context.content
    if link is None or (call := link.call) is None or result.flags & _NOT_RECALLED:
        return ""
    if call.name == stage.policy.recall_tool:
        return _asked_id(content.text_of(call))
    output = split_notes(content.text_of(result))[0]
    if is_cut(output) and not result.media:
        return ""
    files = " ".join(str(file.size) for file in result.media)
    whole = "\n".join((call.id, call.name, content.text_of(call), output, files))
    stem = call.id if 0 < len(call.id) <= _SHORT_ID and call.id.isprintable() else call.name
    return f"{_UNQUOTABLE.sub('_', stem)}#{made_up_id(whole, 0, _DIGEST_LENGTH)}"


class _Index(Struct, gc=False):
    until: int = 0  # How many messages are indexed. It advances only when the model recalls.
    results: dict[str, Part | None] = {}  # None: several calls have this id.


class Recalls(Scan):
    """Fills in the results of the recall tool. It needs no budget, since a run may lose one."""

    def __init__(self, context: Context, decisions: Decisions) -> None:
        super().__init__(context, decisions)
        self._content = context.content
        self._index = _Index()
        decisions.keep_notes(self._index)

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return bool(policy.recall_tool)

    def problems(self, final: Decisions) -> list[Problem]:
        if recall_tool(self):
            return []
        fault = "the request does not declare the recall tool, so cuts do not mention it"
        return [Problem(pb.PROBLEM_KIND_UNDECLARED_TOOLS, None, fault)]

    def scan(self, start: int, stop: int) -> None:
        for message in self.messages[start:stop]:
            for result, call in self._answered(self.decisions.left(message.parts)):
                if call.name == self.policy.recall_tool and self._is_stub(result):
                    self._index_until(result.at)
                    self._answer(result, _asked_id(self._content.text_of(call)))

    def _answered(self, parts: list[Part]) -> list[tuple[Part, Part]]:
        """The results among the parts, each with its call."""
        return [
            (part, link.call)
            for part in parts
            if part.kind == RESULT and not part.flags & _NOT_RECALLED
            if (link := self.link_of.get(part)) and link.call
        ]

    def _is_stub(self, result: Part) -> bool:
        """Whether a result is the application's stub, not an answer kept from earlier."""
        present = self._content.text_of(result)
        is_ours = is_cut(present) or "[callprep" in present or f"<{wording.NOTE_TAG}>" in present
        return len(present) <= _LONGEST_STUB and not is_ours

    def _index_until(self, until: int) -> None:
        results, note = self._index.results, self.decisions.note
        for message in self.messages[self._index.until : until]:
            for result, call in self._answered(message.parts):
                if call.name == self.policy.recall_tool:
                    continue
                for id in {call.id, self.decisions.id_of(call)} - {""}:
                    earlier = results.get(id, result)
                    is_same_call = earlier and self.link_of[earlier].call is call
                    note(results, id, result if is_same_call else None)
                if id := recall_id(self, result):
                    note(results, id, result)
        self._index.until = until

    def _answer(self, stub: Part, id: str) -> None:
        results, page = self._index.results, 1
        if id not in results and (paged := _PAGED_ID.fullmatch(id)):
            id, page = paged[1], int(paged[2])
        source = results.get(id)
        if source and has_files(self.decisions, source) and self._fits_whole(source):
            self._copy_files(stub, source)
            return
        if source is None:
            text = wording.SHARED_ID if id in results else wording.NOT_RECALLED
        else:
            text = self._page(source, id, page)
        if text != self._content.text_of(stub):
            tokens = self._content.tokens_with(stub, text) + charge_on(self, stub)
            self.decisions.edit_part(stub, Recall(pb.CAUSE_RECALL, stub, text), tokens)

    def _copy_files(self, stub: Part, source: Part) -> None:
        message = self.messages[source.at]
        markers = [marker for marker in message.markers if marker.part is source]
        mends = [edit for edit in self.decisions.edits.get(source, ()) if type(edit) is Mend]
        edits = [RemoveCacheMarkers(pb.CAUSE_CACHE_MARKER, source, markers), *mends]
        edit = RecallFiles(pb.CAUSE_RECALL, stub, text_of(self, source), source, message, edits)
        tokens = source.tokens + source.ignored_tokens + stub.extra_tokens + charge_on(self, stub)
        self.decisions.edit_part(stub, edit, tokens)

    def _page(self, source: Part, id: str, number: int) -> str:
        """One page of a call's output, after its input if that is large."""
        call, tokens = self.link_of[source].call, source.tokens + source.ignored_tokens
        text = split_notes(text_of(self, source))[0]
        if is_cut(text) and not source.media:
            return wording.NOT_RECALLED
        if source.media:
            text = text.replace(wording.PLACEHOLDER, wording.FILE_TOO_LARGE)
        if call and (input_tokens := call.tokens + call.ignored_tokens) > _SMALL_INPUT:
            text = wording.RECALLED_CALL.format(input=self._content.text_of(call), output=text)
            tokens += input_tokens
        pages = _pages(text, self._page_size(len(text), tokens))
        if not 1 <= number <= len(pages):
            return wording.NO_SUCH_PAGE.format(id=id, pages=len(pages))
        if len(pages) == 1:
            return text
        ending = wording.NEXT_PAGE if number < len(pages) else wording.LAST_PAGE
        facts = {"page": number, "next": number + 1, "pages": len(pages), "id": id}
        return f"{pages[number - 1]}\n{ending.format(tool=recall_tool(self), **facts)}"

    def _page_size(self, characters: int, tokens: int) -> int:
        """A page's size in characters: the same all through a run, and too small to be cut."""
        if (room := self._room()) is None:
            return characters
        return max(room // _PAGES_PER_BUDGET * characters // max(tokens, 1), _SMALLEST_PAGE)

    def _fits_whole(self, source: Part) -> bool:
        """Whether a copy of the result would fit.

        If not, it would be cut at once, and the model would ask for it for ever.
        """
        room = self._room()
        return room is None or source.tokens + source.ignored_tokens <= room * _LARGEST_COPY

    def _room(self) -> int | None:
        if (budget := self.policy.budget) is None:
            return None
        opening = takewhile(lambda message: message.role != ASSISTANT, self.messages)
        tokens = sum(part.tokens for message in opening for part in message.parts)
        return budget.tokens - self._content.base_tokens - tokens


def _asked_id(input: str) -> str:
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        return _UNQUOTABLE.sub("_", str(json.loads(input)["id"]).strip())
    return ""


def _pages(text: str, size: int) -> list[str]:
    """Split a text into pages, each ending at a line break if its second half has one."""
    pages, start = [], 0
    while len(text) - start > size:
        stop = text.rfind("\n", start + size // 2, start + size) + 1 or start + size
        pages.append(text[start:stop])
        start = stop
    return [*pages, text[start:]]
