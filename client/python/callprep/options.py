"""Turn the SDK's option strings into `PruneOptions`, for the client, command line and config.

A value that is not exactly one of the documented ones is refused, never read as another.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypedDict, TypeVar, Unpack

from callprep.errors import CallprepError, invalid
from callprep.v1 import pruning_pb2 as pb

_P = ParamSpec("_P")
_T = TypeVar("_T")
_UINT32_MAX = 2**32 - 1
_WINDOW = re.compile(r"before-last-([0-9]{1,9})-messages")
_SURROGATE = re.compile(r"[\ud800-\udfff]")

FORMATS = {
    "ai-sdk": pb.FORMAT_AI_SDK,
    "openai-chat": pb.FORMAT_OPENAI_CHAT,
    "openai-responses": pb.FORMAT_OPENAI_RESPONSES,
    "anthropic": pb.FORMAT_ANTHROPIC,
    "gemini": pb.FORMAT_GEMINI,
    "bedrock-converse": pb.FORMAT_BEDROCK_CONVERSE,
}
REASONING = {
    "all": pb.REASONING_ALL,
    "before-last-message": pb.REASONING_BEFORE_LAST_MESSAGE,
    "none": pb.REASONING_NONE,
}
EMPTY_MESSAGES = {"remove": pb.EMPTY_MESSAGES_REMOVE, "keep": pb.EMPTY_MESSAGES_KEEP}


class Options(TypedDict, total=False):
    """The keywords of every prune call. `None` is unset; `PruneOptions` describes each."""

    reasoning: str | None
    tool_calls: str | Sequence[Mapping[str, Any]] | None
    empty_messages: str | None
    model: str | None
    max_input_tokens: int | None
    fit_window: bool | None
    low_water_percent: int | None
    reserve_tool_tokens: int | None
    reserve_output_tokens: int | None
    pinned_messages: Sequence[int] | None
    pinned_tools: Sequence[str] | None
    pinned_latest: Sequence[str] | None
    provider_drops_stale_thinking: bool | None
    calls_on_server: bool | None
    skip_token_counts: bool | None
    explain: bool | None
    routing_key: str | None
    recall_tool: str | None
    place_cache_markers: bool | None
    shorten_user_messages: bool | None


class AdapterOptions(Options, total=False):
    """The keywords of an adapter: those of a prune call, and these."""

    providers: Mapping[str, str | Callable[[], str] | None] | None
    """The other providers that an alias may lead to, each with its key or a function for it."""
    fallback: Mapping[str, str] | None
    """By name, the model id to send to the SDK's own host if callprep has never resolved it."""
    shadow: bool
    """Report the cuts, and send the history whole. Default: False."""
    patience: float
    """Seconds to wait for callprep before a call goes on without it. Default: 1."""
    on_outage: Callable[[CallprepError], object] | None
    """Called each time that callprep fails to prepare a call."""
    on_report: Callable[[pb.Report], object] | None
    """Called for each call that it prepares, with a report that lacks `edits` and `kept`."""


class OptionError(ValueError):
    """An option that cannot be read. `field` is its path in the SDK's spelling."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field
        self.problem = problem


def checked(read: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Read arguments with `read`, refusing bad ones as the server would."""
    try:
        return read(*args, **kwargs)
    except OptionError as error:
        raise invalid(error.field, error.problem) from None


def prune_options(**options: Unpack[Options]) -> pb.PruneOptions:
    """Build the wire form of `options`, or raise `OptionError`."""
    fields: dict[str, Any] = {}
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise OptionError(name, f"no such option; use {', '.join(Options.__annotations__)}")
        if value is not None:
            field = pb.PruneOptions.DESCRIPTOR.fields_by_name[name]
            fields[name] = _READERS.get(name, _flag)(field.camelcase_name, value)
    if fields.get("pinned_messages") == []:  # On the wire, an empty list is an unset one.
        fields["clear_pinned_messages"] = True
    return pb.PruneOptions(**fields)


def choice(field: str, value: object, choices: Mapping[str, _T]) -> _T:
    """Look `value` up among `choices`, or raise `OptionError`."""
    if isinstance(value, str) and value in choices:
        return choices[value]
    raise OptionError(field, f"{value!r:.80} is not one of {', '.join(choices)}")


def _flag(field: str, value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise OptionError(field, "must be true or false")


def _count(field: str, value: object, least: int = 0, most: int = _UINT32_MAX) -> int:
    if type(value) is int and least <= value <= most:
        return value
    raise OptionError(field, f"must be a whole number from {least} to {most}")


def valid_text(field: str, value: object) -> str:
    """`value` if a protobuf string can hold it, or else raise `OptionError`."""
    if not isinstance(value, str):
        raise OptionError(field, "must be a string")
    if _SURROGATE.search(value):
        raise OptionError(field, "must be valid Unicode, but holds a lone surrogate")
    return value


def _each(field: str, value: object) -> list[tuple[str, object]]:
    if isinstance(value, list | tuple | set | frozenset | range):
        return [(f"{field}[{index}]", item) for index, item in enumerate(value)]
    raise OptionError(field, "must be a list")


def _names(field: str, value: object) -> list[str]:
    return [valid_text(*item) for item in _each(field, value)]


def _window(field: str, value: object) -> int:
    if value == "all":
        return 0
    if value == "before-last-message":
        return 1
    if isinstance(value, str) and (match := _WINDOW.fullmatch(value)):
        return int(match[1])
    raise OptionError(
        field,
        f"{value!r:.80} is not all, before-last-message or before-last-N-messages with N in digits",
    )


def _rule(field: str, value: object) -> pb.ToolCallRule:
    if not isinstance(value, Mapping):
        raise OptionError(field, 'must be a rule, such as {"type": "all", "tools": ["search"]}')
    rule = pb.ToolCallRule(keep_last_messages=_window(f"{field}.type", value.get("type")))
    for key, names in value.items():
        if key not in ("type", "tools", "exceptTools", "except_tools"):
            raise OptionError(f"{field}.{key}", "no such key; use type, tools or exceptTools")
        if key == "type" or names is None:
            continue
        listed = rule.tools.names if key == "tools" else rule.except_tools
        listed.extend(_names(f"{field}.{key}", names))
        if key == "tools":
            rule.tools.SetInParent()
    return rule


def _rules(field: str, value: object) -> pb.ToolCallRules:
    if value == "none":
        return pb.ToolCallRules()
    if isinstance(value, str):
        return pb.ToolCallRules(rules=[pb.ToolCallRule(keep_last_messages=_window(field, value))])
    return pb.ToolCallRules(rules=[_rule(*item) for item in _each(field, value)])


_READERS: dict[str, Any] = {
    "reasoning": lambda field, value: choice(field, value, REASONING),
    "tool_calls": _rules,
    "empty_messages": lambda field, value: choice(field, value, EMPTY_MESSAGES),
    "model": valid_text,
    "routing_key": valid_text,
    "recall_tool": valid_text,
    "max_input_tokens": lambda field, value: _count(field, value, 1),
    "low_water_percent": lambda field, value: _count(field, value, 1, 100),
    "reserve_tool_tokens": _count,
    "reserve_output_tokens": _count,
    "pinned_messages": lambda field, value: [_count(*item) for item in _each(field, value)],
    "pinned_tools": lambda field, value: pb.ToolNames(names=_names(field, value)),
    "pinned_latest": lambda field, value: pb.ToolNames(names=_names(field, value)),
}
