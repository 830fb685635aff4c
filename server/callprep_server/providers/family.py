"""What a module of this package says about its models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from callprep_server.tokens.costs import TokenCosts

Rules = dict[str, Any]  # Fields of `Profile`.

# Hosts that take a request apart and build the prompt themselves. Any other may hand the messages
# to the chat template that was published with the model.
_OWN_PROMPTS = frozenset(
    ["azure", "bedrock", "cerebras", "gateway", "google", "groq", "mistral", "openrouter", "vertex"]
)


@dataclass(frozen=True, slots=True)
class Route:
    """How a request reaches its model, and what in it bears on the model's demands."""

    api: str
    model_id: str = ""  # In lower case.
    host: str = ""  # The built-in provider that serves it, if that is known.
    window: int = 0  # The model's input limit, if that is known.
    thinking: str = ""  # The `type` of the request's thinking setting, such as `enabled`.
    has_tools: bool = False
    through_sdk: bool = False  # The messages are the AI SDK's, which converts them.
    is_own_server: bool = False  # The config names an endpoint that is no built-in provider's.
    version: str = ""  # Of the API, as the body or the config names it.
    betas: tuple[str, ...] = ()  # The features of the API that the request opts in to.

    def is_at(self, host: str) -> bool:
        """Whether `host` serves the model. If no host is known, an id with no `/` or `:` counts."""
        return self.host == host or not (self.host or "/" in self.model_id or ":" in self.model_id)

    @property
    def runs_template(self) -> bool:
        """Whether the model's published chat template may see the messages."""
        return self.api != "bedrock-converse" and self.host not in _OWN_PROMPTS


def template_rules(route: Route) -> Rules:
    """What every server demands that renders a chat template: it parses all that it is sent."""
    strict = route.runs_template
    return {"needs_object_arguments": True, "rejects_lone_surrogates": True} if strict else {}


@dataclass(frozen=True, slots=True)
class Family:
    """Models that make the same demands and count alike."""

    name: str
    api: str  # The API that the AI SDK's gateway reaches them through.
    costs: TokenCosts
    rules: Callable[[Route], Rules]
    # What differs from `costs` behind an API, at a host, or through the `ai-sdk`.
    costs_at: Mapping[str, dict[str, Any]] = field(default_factory=dict)
