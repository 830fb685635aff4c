"""Leave out files that the model cannot read, or that pass a limit of the provider's.

A placeholder takes a file's place, and the text around it stays. The newest message is left alone.
"""

from collections.abc import Callable, Iterator
from sys import maxsize

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.edits import Cause, Placeholder, Replace
from callprep_server.pruning.outline import (
    HAS_MEDIA,
    HOSTED,
    MEDIA,
    RESULT,
    TEXTLESS,
    File,
    Message,
    Part,
)
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.profile import NO_LIMITS, Profile
from callprep_server.pruning.stage import Context, Problem, Scan, Stage
from callprep_server.pruning.wording import EXCESS_MEDIA, PLACEHOLDER, UNREAD_MEDIA

# Past a limit, files go until this share of it is left, so that the prompt cache holds for a while.
_LOW_WATER = 0.75
_COUNTS_TOWARDS: dict[str, Callable[[File], bool]] = {
    "images": lambda file: file.modality == "image",
    "pages": lambda file: file.pages > 0,
    "documents": lambda file: file.modality == "file",
    "bytes": lambda file: True,
}


def leave_out_unreadable_media(stage: Stage, index: int, message: Message) -> None:
    """Replace each file that the model cannot read or that is too large by itself."""
    for part in stage.decisions.left(message.parts):
        if (cause := _fault(stage.profile, part)) and not stage.is_newest(index):
            _leave_out(stage, part, cause)


def _fault(profile: Profile, part: Part) -> Cause | None:
    limits = profile.limits
    for file in part.media:
        if file.modality in profile.unread_media or file.is_unreadable:
            return pb.CAUSE_UNSUPPORTED_MEDIA
        if file.modality == "image" and (
            file.size > limits.image_bytes or file.side > limits.image_side
        ):
            return pb.CAUSE_REQUEST_LIMIT
    if part.media and sum(file.pages for file in part.media) > limits.pdf_pages:
        return pb.CAUSE_REQUEST_LIMIT
    return None


def _leave_out(stage: Stage, part: Part, cause: Cause) -> bool:
    """Put a placeholder in place of the part's files, if text can stand there."""
    if part.kind not in (MEDIA, RESULT) or part.flags & (HOSTED | TEXTLESS):
        return False
    content = stage.context.content
    text = UNREAD_MEDIA if cause == pb.CAUSE_UNSUPPORTED_MEDIA else EXCESS_MEDIA
    if part.kind == RESULT:
        text = content.text_of(part).replace(PLACEHOLDER, text)
    stage.decisions.edit_part(part, Placeholder(cause, part, text), content.tokens_with(part, text))
    return True


def is_whole(decisions: Decisions, part: Part) -> bool:
    """Whether the part is sent with the content that it came with."""
    edits = decisions.edits.get(part, ())
    return part not in decisions.removed and not any(isinstance(edit, Replace) for edit in edits)


class _Notes(Struct, gc=False):
    size: int  # Of the request so far, in bytes.
    images: int = 0
    large_images: int = 0
    documents: int = 0
    pages: int = 0
    parts: list[Part] = []  # The parts with files, oldest first.
    # For each limit, how many of `parts` are dealt with: left out, unable to be, or not counted
    # towards it.
    passed: dict[str, int] = {}


class RequestLimits(Scan):
    """When a message takes the request past a limit, the oldest files that count towards it go."""

    needs = HAS_MEDIA
    reads_sizes = True

    def __init__(self, context: Context, decisions: Decisions) -> None:
        super().__init__(context, decisions)
        self._limits = self.profile.limits
        self._notes = _Notes(self.policy.bytes_elsewhere)
        decisions.keep_notes(self._notes)

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        profile = policy.profile
        return profile.limits is not NO_LIMITS or bool(profile.unread_media)

    def scan(self, start: int, stop: int) -> None:
        notes = self._notes
        for index in range(start, stop):
            message = self.messages[index]
            notes.size += message.size
            if message.flags & HAS_MEDIA:
                for part in message.parts:
                    self._count(part)
            for limit in self._limits_passed(notes) if notes.parts else ():
                self._leave_out_oldest(limit, index)

    def problems(self, final: Decisions) -> Iterator[Problem]:
        newest = len(self.messages) - 1
        for part in reversed(self._notes.parts):
            if part.at < newest:
                break
            if cause := _fault(self.profile, part):
                if cause == pb.CAUSE_UNSUPPORTED_MEDIA:
                    kind, fault = pb.PROBLEM_KIND_UNSUPPORTED_MEDIA, "the model cannot read"
                else:
                    kind, fault = pb.PROBLEM_KIND_TOO_LARGE, "is too large for the provider"
                yield Problem(kind, newest, f"the newest message has a file that {fault}")
                break
        size = self.policy.bytes_elsewhere + self.context.outline.size
        if self._limits_passed(self._notes) or (
            size > self._limits.request_bytes and not self._notes.parts
        ):
            sent = self._sent(final)
            if self._limits_passed(sent):
                fault = (
                    f"{sent.size:,} bytes, {sent.images:,} images and {sent.documents:,} documents "
                    f"of {sent.pages:,} pages are past the provider's limits"
                )
                yield Problem(pb.PROBLEM_KIND_TOO_LARGE, None, f"{fault}, and no older file can go")

    def _sent(self, final: Decisions) -> _Notes:
        """A lower bound on what is sent: parts that are removed or replaced are not counted."""
        sent = _Notes(self.policy.bytes_elsewhere)
        for message in self.messages:
            whole = [part for part in message.parts if is_whole(final, part)]
            is_intact = len(whole) == len(message.parts)
            sent.size += message.size if is_intact else sum(f.size for p in whole for f in p.media)
            for part in whole:
                self._count_files(sent, part, 1)
        return sent

    def _count(self, part: Part) -> None:
        if not part.media:
            return
        if not is_whole(self.decisions, part):
            self._notes.size -= sum(file.size for file in part.media)
        else:
            self._notes.parts.append(part)
            self._count_files(self._notes, part, 1)

    def _count_files(self, notes: _Notes, part: Part, sign: int) -> None:
        for file in part.media:
            if file.modality == "image":
                notes.images += sign
                notes.large_images += sign * (file.side > self._limits.many_images_side)
            elif file.modality == "file":
                notes.documents += sign
                notes.pages += sign * file.pages

    def _limits_passed(self, notes: _Notes, share: float = 1.0) -> list[str]:
        """The keys in `_COUNTS_TOWARDS` of the limits that are more than `share` used up."""
        limits = self._limits
        most_images = min(limits.images, limits.many_images if notes.large_images else maxsize)
        amounts = (
            ("images", notes.images, most_images),
            ("pages", notes.pages, limits.pdf_pages),
            ("documents", notes.documents, limits.documents),
            ("bytes", notes.size, limits.request_bytes),
        )
        return [name for name, amount, most in amounts if amount > most * share]

    def _leave_out_oldest(self, limit: str, before: int) -> None:
        notes = self._notes
        passed = notes.passed.get(limit, 0)
        while passed < len(notes.parts) and limit in self._limits_passed(notes, _LOW_WATER):
            part = notes.parts[passed]
            if part.at >= before:
                break
            passed += 1
            helps = any(map(_COUNTS_TOWARDS[limit], part.media)) and is_whole(self.decisions, part)
            if helps and _leave_out(self, part, pb.CAUSE_REQUEST_LIMIT):
                notes.size -= sum(file.size for file in part.media) - len(EXCESS_MEDIA)
                self._count_files(notes, part, -1)
        self.decisions.note(notes.passed, limit, passed)
