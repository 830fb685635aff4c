"""What a provider demands of a history, as data. `providers/` has the values for each one."""

import re
from sys import maxsize
from typing import Literal

from msgspec import Struct


class CallIds(Struct, frozen=True):
    """The ids that a provider takes for tool calls."""

    pattern: re.Pattern[str]
    unique: bool = False  # No two calls of a request may share one.
    length: int = 24  # The length of the id that is made up in place of a rejected one.


class Names(Struct, frozen=True):
    """The names that a provider takes for tools or speakers."""

    rejected: re.Pattern[str] | None = None  # A character that no name may have.
    longest: int = maxsize

    def nearest(self, name: str) -> str:
        """The name itself if it is taken, or else one like it that is."""
        return (self.rejected.sub("_", name) if self.rejected else name)[: self.longest]


class Limits(Struct, frozen=True):
    """A provider's limits other than tokens. Bytes are those of the JSON, with files in base64."""

    request_bytes: int = maxsize
    images: int = maxsize
    image_bytes: int = maxsize
    image_side: int = maxsize  # In pixels.
    # A request with more than `many_images` may have none with a side over `many_images_side`.
    many_images: int = maxsize
    many_images_side: int = maxsize
    pdf_pages: int = maxsize  # Of all files together.
    documents: int = maxsize  # Files that are no image, audio or video.


NO_LIMITS = Limits()


class Profile(Struct, frozen=True):
    """What one provider demands of a history.

    Every provider also demands that each call has its result, and each result its call.
    """

    name: str
    api: str = ""

    # Calls and results.
    splits_steps: bool = False  # One step's calls may lie in several adjacent assistant messages.
    takes_late_results: bool = False  # A result may come after the conversation has moved on.
    answers_hosted_calls: bool = False  # A hosted call needs its result before the next user turn.
    call_ids: CallIds | None = None
    needs_declared_tools: bool = False  # Tool content needs tools in the request.
    tool_names: Names | None = None
    # Matches the start of the ids that other providers give their hosted calls.
    foreign_hosted_calls: re.Pattern[str] | None = None
    max_calls: int = maxsize  # The most calls in one message.
    splits_long_steps: bool = True  # A message over `max_calls` can be sent as several.
    longest_arguments: int = maxsize  # In characters.

    # Reasoning.
    pairs_reasoning_items: bool = False  # Stored items and their reasoning need each other.
    binds_thinking_to_prefix: bool = False
    signs_steps: bool = False  # A signed step of the current turn stays or goes whole.
    needs_signatures: bool = False  # Every step of the current turn is signed.
    calls_need_reasoning: bool = False
    keeps_all_reasoning: bool = False  # Every assistant message keeps the reasoning that it has.
    reasoning_filler: str | None = None  # What a step with calls gets if it has no reasoning.
    # A turn that has thinking must start with it, and so must a tool loop that is still open.
    turns_open_with_thinking: bool = False
    takes_reasoning: Literal["any", "signed", "none"] = "any"
    takes_thinking_chunks: bool = False  # Mistral's `thinking` content, in Chat Completions.
    checks_item_ids: bool = False  # It rejects an item whose id another provider made.

    # The order of roles.
    calls_follow_user: bool = False  # A step with calls follows a user message or results.
    starts_with_user: bool = False
    alternates_roles: bool = False
    # The model is unknown, and its chat template may need roles to alternate.
    may_alternate_roles: bool = False
    joins_results: bool = False  # All results of a step are in one message.
    replies_to_results: bool = False  # The assistant speaks between results and a user message.
    # A late system message must stand between a user and an assistant message.
    anchors_system_messages: bool = False
    system_messages: Literal["anywhere", "after-user", "first", "one"] = "anywhere"
    rejects_prefill: bool = False  # The history may not end on an assistant message.
    trims_prefill: bool = False  # The text of a last assistant message may not end in white space.
    marks_prefill: bool = False  # A last assistant message, and no other, has `prefix`.

    # Values.
    rejects_blank_text: bool = False
    rejects_blank_answers: bool = False  # An assistant message needs text or calls.
    rejects_empty_errors: bool = False
    errors_hold_only_text: bool = False
    rejects_empty_call_list: bool = False
    rejects_developer_role: bool = False
    rejects_lone_surrogates: bool = False
    needs_object_arguments: bool = False
    foreign_fields: frozenset[str] = frozenset()  # Other providers' fields of a chat message.
    speaker_names: Names | None = None  # A chat message's `name`.
    checks_citations: bool = False  # What is cited must be in the request.
    checks_block_roles: bool = False  # Only the assistant cites, and only the user has documents.
    checks_image_kinds: bool = False  # It reads only PNG, JPEG, GIF and WebP.
    checks_image_labels: bool = False  # An image's media type must be the true one.
    names_documents: bool = False  # Each has a name of its own, of few kinds of character.

    starts_at_compaction: bool = False  # It ignores all that precedes the last compaction block.
    max_cache_markers: int = 0  # 0: cache markers mean nothing to the provider.
    takes_cache_breakpoints: bool = False  # OpenAI's cache markers, of which it takes any number.
    # Those of image, audio and video that the model cannot read.
    unread_media: frozenset[str] = frozenset()
    limits: Limits = NO_LIMITS

    @property
    def reads_cache_markers(self) -> bool:
        return bool(self.max_cache_markers) or self.takes_cache_breakpoints


NO_PROVIDER = Profile("")
