"""The settings of a call, in the SDK's spelling, and how defaults merge.

The config and the caller are read by the same shapes, so both are refused for the same faults.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from callprep_server.registry.config import credentials
from callprep_server.registry.config.containers import JsonObject, ListOf, Record, Table, Variants
from callprep_server.registry.config.shapes import Choice, Flag, Number, Problems, Text
from callprep_server.registry.quoting import Where, quoted

TOKENS = Number((1, 2**32 - 1), whole=True)
PROVIDER_OPTIONS = (
    Table(JsonObject(options=True), nullable=True),
    "Options by provider name. Their keys stay as typed.",
)

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def _check_headers(headers: dict[str, Any], path: Where, problems: Problems) -> None:
    spellings: dict[str, str] = {}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            # The name is not echoed, since it may be `Authorization Bearer ...` with its colon
            # misplaced.
            problems.append((path, "holds a name that no HTTP header can have"))
        elif (first := spellings.setdefault(name.lower(), name)) != name:
            problems.append(((*path, name), f"repeats the header {quoted(first)}"))
        elif value and (
            credentials.is_secret_name(name, header=True) or credentials.is_bearer(value)
        ):
            problems.append(((*path, name), credentials.REFUSED))
        elif value and _CONTROL.search(value):
            problems.append(((*path, name), "must be one line, with no control characters"))


def _check_tool_choice(choice: dict[str, Any], path: Where, problems: Problems) -> None:
    if choice.get("type") == "tool" and not choice.get("toolName"):
        problems.append((path, 'needs "toolName"'))


_RESPONSE_FORMAT = Record(
    "ResponseFormat",
    "The form of the output.",
    {
        "type": (Choice(("text", "json")), "Text or JSON."),
        "schema": (JsonObject(), "A JSON Schema of the output."),
        "name": (Text(), "The output's name."),
        "description": (Text(), "What the output is."),
    },
    required=("type",),
    shorthand="type",
    nullable=True,
)
_TOOL_CHOICE = Record(
    "ToolChoice",
    "Whether the model must call a tool.",
    {
        "type": (Choice(("auto", "none", "required", "tool")), "`tool` forces one tool."),
        "toolName": (Text(), "The tool that is forced."),
    },
    required=("type",),
    shorthand="type",
    check=_check_tool_choice,
)
_INPUT_EXAMPLE = Record(
    "InputExample",
    "An example of a tool's input.",
    {"input": (JsonObject(), "The input.")},
    required=("input",),
)
_FUNCTION_TOOL = Record(
    "FunctionTool",
    "A tool that the caller runs.",
    {
        "type": (Choice(("function",)), "Which kind of tool."),
        "name": (Text(), "The name that calls use."),
        "description": (Text(), "What it does."),
        "inputSchema": (JsonObject(), "A JSON Schema of its input."),
        "inputExamples": (ListOf(_INPUT_EXAMPLE), "Examples of its input."),
        "strict": (Flag(), "Whether the provider enforces the schema."),
        "providerOptions": PROVIDER_OPTIONS,
    },
    required=("type", "name", "inputSchema"),
)
_PROVIDER_TOOL = Record(
    "ProviderTool",
    "A tool that the provider defines.",
    {
        "type": (Choice(("provider",)), "Which kind of tool."),
        "id": (Text(), "The tool's id, such as `openai.web_search`."),
        "name": (Text(), "The name that calls use."),
        "args": (JsonObject(options=True), "Its arguments."),
    },
    required=("type", "id", "name"),
    check=lambda tool, path, problems: tool.update(args=tool.get("args") or {}),
)

REQUEST_SETTINGS = Record(
    "RequestSettings",
    "Settings of any kind of model but language. `null` cancels an inner default.",
    {
        "headers": (
            Table(Text(), nullable=True, check=_check_headers),
            "HTTP headers, without credentials. Names merge without regard to case.",
        ),
        "providerOptions": PROVIDER_OPTIONS,
    },
    nullable=True,
)
SETTINGS = Record(
    "Settings",
    "Settings of a language model. `null` cancels an inner default.",
    {
        "maxOutputTokens": (TOKENS, "Most tokens to generate."),
        "temperature": (Number(), "Sampling temperature."),
        "topP": (Number(), "Nucleus sampling."),
        "topK": (Number((-1, 2**31 - 1), whole=True), "Sample from this many likeliest tokens."),
        "presencePenalty": (Number(), "Penalty for tokens that have appeared."),
        "frequencyPenalty": (Number(), "Penalty that grows with each appearance."),
        "stopSequences": (ListOf(Text()), "Texts that end generation."),
        "seed": (Number((-(2**63), 2**63 - 1), whole=True), "Seed for sampling."),
        "reasoning": (
            Choice(
                ("provider-default", "none", "minimal", "low", "medium", "high", "xhigh", "max")
            ),
            "Reasoning effort.",
        ),
        "responseFormat": (_RESPONSE_FORMAT, "Text or JSON output."),
        "tools": (
            ListOf(Variants({"function": _FUNCTION_TOOL, "provider": _PROVIDER_TOOL})),
            "The tools that the model may call.",
        ),
        "toolChoice": (_TOOL_CHOICE, "Whether it must call one."),
        **REQUEST_SETTINGS.keys,
    },
    nullable=True,
)


def merge_settings(layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Merge settings, outermost first, as nested `defaultSettingsMiddleware` does.

    A header keeps the spelling of the outermost layer that has it.
    """
    spellings: dict[str, str] = {}

    def respell(layer: Mapping[str, Any]) -> Mapping[str, Any]:
        if not layer.get("headers"):
            return layer
        headers = layer["headers"].items()
        return {**layer, "headers": {spellings.setdefault(k.lower(), k): v for k, v in headers}}

    return merge([respell(layer) for layer in layers])


def merge(layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Merge objects deeply, outermost first, in time linear in their total size.

    The outermost value of a key wins. If it is an object, it takes in every object under that key,
    even past a layer that has `null` there: that is what merging pairs from the outside in gives.
    """
    by_key: dict[str, list[Any]] = {}
    for layer in reversed(layers):
        for key, value in layer.items():
            by_key.setdefault(key, []).append(value)
    return {
        key: merge([each for each in reversed(values) if isinstance(each, dict)])
        if isinstance(values[-1], dict)
        else values[-1]
        for key, values in by_key.items()
    }
