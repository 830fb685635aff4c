"""The worksheet on which an alias's settings are translated for one API.

An API's module takes from it each setting that it spells. What remains is reported as left out.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgspec

from callprep_server.codec import jsontext
from callprep_server.codec.format import Fields
from callprep_server.codec.jsontext import dig
from callprep_server.formats.settings.defaults import Default, keys_of

Json = dict[str, Any]
EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
_SHARE_OF_OUTPUT = dict(zip(EFFORTS, (0.02, 0.1, 0.3, 0.6, 0.9, 0.95), strict=True))
_Word = Annotated[str, msgspec.Meta(pattern=r"\A[ -~]*\Z")]  # Some go into a header.
# The config takes any JSON as an option. These are looked into, not only passed on.
_OPTION_TYPES: dict[str, Any] = {
    **dict.fromkeys(["thinking", "thinkingConfig", "reasoningConfig"], Json),
    "additionalModelRequestFields": Json,
    **dict.fromkeys(["include", "anthropicBeta"], list[_Word]),
    **dict.fromkeys(["sharedRequestType", "requestType"], _Word),
}
_CAPITAL = re.compile(r"(?<=[a-z0-9])[A-Z]")


class Callee(NamedTuple):
    """The model that a call is for."""

    provider: str
    host: str  # The built-in provider that serves it; empty for an endpoint of one's own.
    model: str  # The id that tells most about it, in lower case.


class Worksheet:
    """The settings still to be spelled for one model and body, and the defaults made so far."""

    def __init__(
        self,
        api: "Api",
        callee: Callee,
        settings: Mapping[str, Any],
        instructions: Sequence[Mapping[str, Any]],
        body: Fields,
    ) -> None:
        self.provider, self.host, self.model = callee
        self.instructions, self.body = instructions, body
        self.settings = present(settings)
        if self.settings.get("reasoning") == "provider-default":
            del self.settings["reasoning"]
        self.all_options: Json = self.settings.pop("providerOptions", {})
        self._namespaces = (*api.namespaces, self.host, self.provider)
        self.options = self.options_in({"providerOptions": self.all_options})
        self.headers: dict[str, str] = present(self.settings.pop("headers", {}))
        self.defaults: list[Default] = []
        self.opening: list[Json] = []  # Messages for the start of the history.
        # The reason for each setting that is left out, by its name.
        self.left_out: dict[str, str] = {}
        for name, kind in _OPTION_TYPES.items():
            try:
                msgspec.convert(self.options.get(name), kind | None)
            except msgspec.ValidationError:
                self.leave_out("has a value of the wrong type", name)

    def options_in(self, holder: Mapping[str, Any]) -> Json:
        """The provider options of a tool or an instruction that are meant for this API."""
        tables = (dig(holder, "providerOptions", name) or {} for name in self._namespaces)
        return present({key: value for table in tables for key, value in table.items()})

    def said(self, pointer: str) -> Any:
        """The value that the request's own body has at a pointer, or None."""
        return dig(self.body, *keys_of(pointer))

    def unsaid(self, *pointers: str) -> tuple[str, ...]:
        """The pointers at which this body has nothing, though another body may have a conflict."""
        return tuple(each for each in pointers if self.said(each) is None)

    def put(self, pointer: str, value: Any, *unless: str, only_with: str = "") -> None:
        """Add a default, if there is a value."""
        if value is not None:
            self.defaults.append(Default(pointer, value, unless, only_with))

    def move(self, source: Json, pointers: Mapping[str, str], *unless: str) -> None:
        """Move settings or options from `source` to defaults, each at its pointer in `pointers`."""
        for name, pointer in pointers.items():
            self.put(pointer, source.pop(name, None), *unless)

    def leave_out(self, why: str, *names: str) -> None:
        """Drop these settings or options, and record `why` for each that was set."""
        for name in names:
            if self.settings.pop(name, self.options.pop(name, None)) is not None:
                self.left_out[name] = why

    def clamp_temperature(self) -> None:
        """Bring the temperature into the range from 0 to 1."""
        if not 0 <= (asked := self.settings.get("temperature", 0)) <= 1:
            self.settings["temperature"] = min(max(asked, 0), 1)
            self.left_out["temperature"] = "must be from 0 to 1, so the nearest value is sent"

    def add_header_value(self, name: str, value: str) -> None:
        """Add to a header that holds a list."""
        name = next((each for each in self.headers if each.lower() == name), name)
        values = [each.strip() for each in self.headers.get(name, "").split(",")]
        self.headers[name] = ",".join(filter(None, dict.fromkeys([*values, value])))

    def tools(self, spell: Callable[[Json], Any]) -> list[Any]:
        """The alias's tools. `spell` gives None for one that the API has no way to declare."""
        spelled = [(tool["name"], spell(tool)) for tool in self.settings.pop("tools", ())]
        for name, tool in spelled:
            if tool is None:
                self.left_out[f"tools.{name}"] = "is a provider's tool that is not known here"
        return [tool for _, tool in spelled if tool is not None]

    def tool_choice(self, tools_pointer: str) -> tuple[str, str]:
        """The type of the alias's choice, and its tool. Both are empty if it has none."""
        choice = self.settings.pop("toolChoice", {})
        name, declared = choice.get("toolName", ""), self.said(tools_pointer)
        if (
            name
            and declared
            and b'"name":' + jsontext.encode(name) not in jsontext.encode(declared)
        ):
            self.left_out["toolChoice"] = "names a tool that the request does not declare"
            return "", ""
        return choice.get("type", ""), name

    def json_format(self) -> Json | None:
        """The alias's `responseFormat`, if it asks for JSON."""
        format: Json = self.settings.pop("responseFormat", {})
        return format if format.get("type") == "json" else None


@dataclass(frozen=True, slots=True)
class Api:
    """How one API spells a call."""

    spell: Callable[[Worksheet], None]
    # The keys of `providerOptions` that apply, weakest first. The provider's own comes last.
    namespaces: tuple[str, ...]
    # The key of the model's id in a body. Empty: the id is in the URL.
    model_key: Callable[[Fields], str]
    user_turn: Callable[[str], Json]
    instructions_in_history: bool = False  # A system message there outranks the alias's.


def present(values: Mapping[str, Any]) -> Json:
    """The values that are not None."""
    return {key: value for key, value in values.items() if value is not None}


def snake(name: str) -> str:
    """`topP` as `top_p`."""
    return _CAPITAL.sub(r"_\g<0>", name).lower()


def snake_keys(value: Any, *verbatim: str) -> Any:
    """A value with all its keys in snake case, but for what is under the keys `verbatim`."""
    if isinstance(value, list):
        return [snake_keys(each, *verbatim) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        snake(key): each if key in verbatim else snake_keys(each, *verbatim)
        for key, each in present(value).items()
    }


def same_name(*names: str) -> dict[str, str]:
    """Pointers for options that go to the top of a body, in snake case."""
    return {name: f"/{snake(name)}" for name in names}


def nearest_effort(asked: str, offered: Sequence[str]) -> str | None:
    """The effort itself, or else the next lower one on offer, or else the next higher."""
    at = EFFORTS.index(asked) if asked in EFFORTS else 0
    order = (asked, *reversed(EFFORTS[:at]), *EFFORTS[at:])
    return next((each for each in order if each in offered), None)


def thinking_budget(effort: str, output_tokens: int, least: int, most: int) -> int:
    """The tokens to think with, for a model that takes no effort."""
    return min(most, max(least, round(output_tokens * _SHARE_OF_OUTPUT.get(effort, 0))))
