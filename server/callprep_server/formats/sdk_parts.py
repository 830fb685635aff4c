"""What the AI SDK's messages mean, whether they come as JSON or typed."""

from typing import Any

from callprep_server.codec import citations, jsontext
from callprep_server.codec.editor import Editor, Path
from callprep_server.codec.format import Format
from callprep_server.codec.jsontext import dig, string
from callprep_server.codec.markers import note_flaw, note_marker
from callprep_server.codec.misread import Misread, pointer
from callprep_server.pruning.outline import (
    ASSISTANT,
    ASYNC,
    BLANK,
    CALL,
    COMPACTION,
    HOSTED,
    ITEM_ID,
    LOADS_TOOLS,
    ONLY_REASONING,
    OTHER,
    PARTIAL,
    PROTECTED,
    REASONING,
    REJECTED,
    SIGNED,
    SYSTEM,
    TOOL,
    UNMARKABLE,
    USER,
    Marker,
    Message,
    Part,
)
from callprep_server.pruning.profile import Profile

ROLES = {"system": SYSTEM, "user": USER, "assistant": ASSISTANT, "tool": TOOL}
HOLDERS = {
    "text": (USER, ASSISTANT),
    "image": (USER,),
    "file": (USER, ASSISTANT),
    "reasoning": (ASSISTANT,),
    "reasoning-file": (ASSISTANT,),
    "custom": (ASSISTANT,),
    "tool-call": (ASSISTANT,),
    "tool-result": (ASSISTANT, TOOL),
    "tool-approval-request": (ASSISTANT,),
    "tool-approval-response": (TOOL,),
}
ITEM_PROVIDERS = ("openai", "azure")
_MARKERS = tuple(
    (provider, key)
    for provider in ("anthropic", "openrouter")
    for key in ("cacheControl", "cache_control")
)
_CACHE_POINTS = (("bedrock", "cachePoint"), ("amazonBedrock", "cachePoint"))
_BREAKPOINTS = tuple((provider, "promptCacheBreakpoint") for provider in ITEM_PROVIDERS)
_CLAUDE_SEALS = ("signature", "redactedData", "redactedContent")
_SEALED = (*_CLAUDE_SEALS, "reasoningEncryptedContent", "thoughtSignature")
_KEPT_KINDS = ("compaction", "mcp_tool_listing")


def misplaced(slot: Any, kind: str, role: int) -> Misread:
    """The fault of a part in a role that cannot hold it."""
    names = {number: name for name, number in ROLES.items()}
    holders = " or ".join(names[holder] for holder in HOLDERS[kind])
    return Misread(pointer(slot), f"a {kind} part belongs to role {holders}, not {names[role]}")


def wrong_content(role: int) -> Misread:
    """The fault of string content in a tool message, or of a list in a system message."""
    need = "a list in a tool message" if role == TOOL else "a string in a system message"
    return Misread(".content", f"must be {need}")


def read_marker(
    profile: Profile, message: Message, part: Part | None, options: Any, *path: str
) -> None:
    """Note the cache marker in provider options that lie at `path`. A part has only one."""
    if keys := marker_keys(options, profile):
        if part and message.markers and message.markers[-1].part is part:
            message.markers = list(message.markers[:-1])
        note_marker(message, part, dig(options, *keys), *path, *keys)


def marker_keys(options: Any, profile: Profile | None = None) -> tuple[str, str] | None:
    """Where provider options have the cache marker that a profile's provider reads, or any."""
    places = _MARKERS + _CACHE_POINTS
    if profile and profile.takes_cache_breakpoints:
        places = _BREAKPOINTS
    elif profile:
        places = _CACHE_POINTS if profile.api == "bedrock-converse" else _MARKERS
    return next((keys for keys in places if type(dig(options, *keys)) is dict), None)


def plain_marker(profile: Profile) -> Marker:
    """The marker to add where there is none to copy."""
    if profile.api == "bedrock-converse":
        return Marker(None, _CACHE_POINTS[0], b'{"type":"default"}')
    if profile.takes_cache_breakpoints:
        return Marker(None, _BREAKPOINTS[0], b'{"mode":"explicit"}')
    return Marker(None, _MARKERS[0], b'{"type":"ephemeral"}')


def remove_item_id(editor: Editor, options: Path) -> None:
    """Take the id under which a part is stored out of its provider options."""
    for provider in ITEM_PROVIDERS:
        editor.remove((*options, provider, "itemId"))


def reasoning_part(format: Format, slot: Any, text: str) -> Part:
    """Outline reasoning. Filler that the provider needs is not counted as such, so it stays."""
    if format.profile.reasoning_filler and text == format.profile.reasoning_filler:
        return Part(OTHER, slot, BLANK | UNMARKABLE)
    part = Part(REASONING, slot)
    if format.meter:
        format.meter.reasoning(part, text)
    return part


def fill_reasoning(format: Format, message: Message) -> None:
    """Give a step with calls the blank reasoning that its provider takes in place of none."""
    parts = message.parts
    calls = [part for part in parts if part.kind == CALL and not part.flags & HOSTED]
    if calls and not any(part.kind == REASONING or _is_filler(part) for part in parts):
        filler = {"type": "reasoning", "text": format.profile.reasoning_filler}
        note_flaw(message, None, ("content", len(parts)), jsontext.encode(filler))
        if format.meter:
            parts[-1].tokens += format.meter.costs.part


def _is_filler(part: Part) -> bool:
    return part.kind == OTHER and bool(part.flags & BLANK)


def check_reasoning(format: Format, message: Message) -> None:
    """Flag reasoning that the SDK's provider would skip, which may leave its message empty."""
    takes = format.profile.takes_reasoning
    for part in message.parts if takes == "none" else ():
        part.flags |= REJECTED if part.kind == REASONING else 0
    if takes == "signed" and all(
        p.kind == REASONING and not p.flags & SIGNED for p in message.parts
    ):
        message.flags |= ONLY_REASONING


def read_message_options(profile: Profile, message: Message, options: Any) -> None:
    """Note what a message's provider options demand."""
    read_marker(profile, message, None, options, "providerOptions")
    if message.role == SYSTEM:
        # Options can be all that a system message is for.
        message.parts[0].flags &= ~BLANK


def read_part_options(format: Format, message: Message, part: Part, options: Any) -> None:
    """Note what a part's provider options demand."""
    if type(options) is not dict:
        return
    read_marker(format.profile, message, part, options, "providerOptions")
    for provider, own in options.items():
        if type(own) is not dict:
            continue
        if provider in ITEM_PROVIDERS and own.get("itemId"):
            part.flags |= ITEM_ID
        if own.get("async") is True:
            part.flags |= ASYNC
        if own.get("thoughtSignature") or own.get("reasoning_details"):
            part.flags = (part.flags | SIGNED) & ~BLANK
        if own.get("type") == "compaction":
            message.flags |= PROTECTED
            part.flags |= 0 if part.flags & BLANK else COMPACTION
        if cited := own.get("citations"):
            path = (*part.slot, "providerOptions", provider, "citations")
            citations.note_citations(part, cited, path)
        if own.get("status") == "running":
            part.flags |= PARTIAL
        caller = own.get("caller")
        part.ref = string(dig(caller, "toolId") or dig(caller, "callerId")) or part.ref
        if part.kind == REASONING and any(map(own.get, _CLAUDE_SEALS)):
            part.flags |= SIGNED
        if meter := format.meter:
            for key in (*_SEALED, "encryptedContent"):
                meter.sealed(part, string(own.get(key)))


def read_custom(message: Message, part: Part, kind: str) -> None:
    """Note what the kind of a custom part demands."""
    part.flags |= UNMARKABLE
    if kind.endswith(_KEPT_KINDS):
        message.flags |= PROTECTED


def read_json_output(part: Part, output: bytes) -> None:
    """Note whether a JSON output is a tool search's, and what in it can be cited."""
    if part.flags & HOSTED:
        citations.note_hosted_sources(part, jsontext.value(output))
    if part.name == "tool_search" or (part.flags & HOSTED and b'"tool_reference"' in output):
        part.flags |= LOADS_TOOLS


def read_file(format: Format, part: Part, media_type: str) -> None:
    """Note a file that Claude gets as a document, which can be cited."""
    if format.profile.checks_citations and not media_type.startswith("image"):
        part.sources += (citations.DOCUMENT,)


def refuse_markers(message: Message) -> None:
    """Flag the parts that cannot carry one of OpenAI's cache markers.

    OpenAI takes none on what the model wrote, and the SDK reads none on a bare string.
    """
    for part in message.parts:
        if message.role == ASSISTANT or (message.role == USER and len(part.slot) == 1):
            part.flags |= UNMARKABLE


def read_item_options(part: Part, options: Any) -> None:
    """Note what the provider options of an item of a tool's output demand."""
    if dig(options, "anthropic", "type") == "tool-reference":
        part.flags |= LOADS_TOOLS
