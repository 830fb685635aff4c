"""How a JSON format spells each edit. `rewriting.py` decides what to do, and calls these.

Each method has the most common spelling, which a format overrides where its own differs.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import Raw

from callprep_server.codec.editor import Editor, Path
from callprep_server.codec.format import Format
from callprep_server.pruning.edits import AddResult
from callprep_server.pruning.outline import ASSISTANT, Kind, Marker, Part
from callprep_server.pruning.profile import Profile
from callprep_server.tokens.meter import Meter

BREAKPOINT = "prompt_cache_breakpoint"  # Where OpenAI has its cache marker.


class Spelling(Format):
    """The half of `JsonFormat` that writes."""

    content_key: ClassVar[str] = "content"
    # Where a result that is a message of its own has its output.
    output_key: ClassVar[str] = "content"
    text_type: ClassVar[str] = "text"
    results_in_call_order: ClassVar[bool] = False

    def __init__(self, meter: Meter | None, profile: Profile, in_body: bool) -> None:
        super().__init__(meter, profile, in_body)
        self.marker_key = BREAKPOINT if profile.takes_cache_breakpoints else "cache_control"

    def text_block(self, text: Any) -> dict[str, Any]:
        """A part that holds the text."""
        return {"type": self.text_type, "text": text}

    def text_message(self, role: int, text: str) -> dict[str, Any]:
        """A user's or an assistant's message that holds the text."""
        return {"role": "assistant" if role == ASSISTANT else "user", "content": text}

    def remove(self, editor: Editor, gone: list[Part], left: list[Part]) -> None:
        """Remove parts from a message that stays."""
        for part in gone:
            editor.remove_later(part.slot)

    def block_kinds(self, editor: Editor, left: list[Part]) -> list[Kind]:
        """The kind of each block that the message has now."""
        return [part.kind for part in left]

    def mark(self, editor: Editor, part: Part, like: Marker | None) -> None:
        """Put a cache marker on a part. String content has to become a list for that."""
        slot = part.slot
        if len(slot) < 2:
            key = slot[0] if slot else self.output_key
            content = editor.get((key,))
            if type(content) is not list:
                content = [self.text_block(content or "")]
                editor.put((key,), content)
            slot = (key, len(content) - 1)
        plain = b'{"mode":"explicit"}' if self.marker_key == BREAKPOINT else b'{"type":"ephemeral"}'
        editor.put((*slot, self.marker_key), Raw(like.value if like else plain))

    def unmark(self, editor: Editor, marker: Marker) -> None:
        """Take a cache marker off."""
        editor.remove_with_holders((*(marker.part.slot if marker.part else ()), *marker.path))

    def has_marker(self, editor: Editor, part: Part, marker: Marker) -> bool:
        """Whether a part still has its cache marker, now that its content has been replaced."""
        return editor.get((*part.slot, *marker.path)) is not None

    def remove_id(self, editor: Editor, part: Part) -> None:
        """Take the item id off a part."""
        editor.remove(("id",))

    def sign(self, editor: Editor, part: Part) -> None:
        """Give a call Gemini's placeholder for a signature, where the format has a place for it."""

    @abstractmethod
    def id_path(self, part: Part) -> Path:
        """Where a call, or what belongs to it, has the call's id."""

    @abstractmethod
    def output_paths(self, part: Part) -> Sequence[Path]:
        """Where a result has its output, with any files."""

    def replace_output(self, editor: Editor, part: Part, text: str) -> None:
        """Make the text a tool result's whole output."""
        editor.put(self.output_paths(part)[0], text)

    @abstractmethod
    def result_block(self, added: AddResult) -> Any:
        """An error result."""

    def calls_message(self, blocks: list[Any]) -> Any:
        """The message that holds just these calls."""
        return {"role": "assistant", self.content_key: blocks}

    def result_messages(self, blocks: list[Any]) -> list[Any]:
        """The messages that hold just these results."""
        return [{"role": "user", self.content_key: blocks}] if self.results_are_users else blocks
