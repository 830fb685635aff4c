"""The settings that OpenAI's two APIs spell alike."""

from typing import Any

from callprep_server.formats.settings import schemas
from callprep_server.formats.settings.worksheet import (
    EFFORTS,
    Json,
    Worksheet,
    nearest_effort,
    present,
    same_name,
    snake_keys,
)
from callprep_server.providers.gpt import Gpt

_OPTIONS = same_name("user", "store", "metadata", "serviceTier", "promptCacheKey")
_OPTIONS |= same_name("promptCacheRetention", "safetyIdentifier")


def traits(sheet: Worksheet) -> Gpt:
    """What the sheet's model takes."""
    model = Gpt.of(sheet.model)
    return model._replace(reasons=sheet.options.pop("forceReasoning", model.reasons))


def effort(sheet: Worksheet, offered: list[str]) -> Any:
    """The effort: the provider's own option, or the offered one nearest to `reasoning`."""
    samples = any(sheet.said(each) not in (None, 1) for each in ("/temperature", "/top_p"))
    if samples and "none" in offered and sheet.settings.get("reasoning") != "none":
        sheet.leave_out("cannot be combined with the request's sampling", "reasoning")
    asked = sheet.settings.pop("reasoning", None)
    nearest = asked and nearest_effort(asked, offered or ("none", *EFFORTS))
    return sheet.options.pop("reasoningEffort", nearest)


def sampling(sheet: Worksheet, model: Gpt, effort: Any, effort_pointer: str) -> None:
    """Spell `temperature` and `topP`, which a model takes only while it does not reason."""
    effort = sheet.said(effort_pointer) or effort
    if model.reasons and not (effort == "none" and "none" in model.efforts):
        sheet.leave_out("is not taken while the model reasons", "temperature", "topP", "logprobs")
    conflicts = sheet.unsaid(effort_pointer) if model.reasons else ()
    sheet.move(sheet.settings, same_name("temperature", "topP"), *conflicts)


def common_options(sheet: Worksheet) -> None:
    """Spell the options that both APIs have. The alias's tools must be in already."""
    if not Gpt.of(sheet.model).takes_cache_retention:
        sheet.leave_out(
            "is not taken by this model; use promptCacheOptions", "promptCacheRetention"
        )
    sheet.move(sheet.options, _OPTIONS)
    sheet.put("/prompt_cache_options", snake_keys(sheet.options.pop("promptCacheOptions", None)))
    parallel = sheet.options.pop("parallelToolCalls", None)
    sheet.put("/parallel_tool_calls", parallel, only_with="/tools")


def json_schema(sheet: Worksheet, format: Json) -> Json:
    """The description of an output that has a schema."""
    return present(
        {
            "name": format.get("name") or "response",
            "description": format.get("description"),
            "strict": sheet.options.get("strictJsonSchema", True),
            "schema": schemas.for_openai(format["schema"]),
        }
    )


def function(tool: Json) -> Json:
    """The description of a function."""
    named = {key: tool.get(key) for key in ("name", "description", "strict")}
    return present(named) | {"parameters": schemas.for_openai(tool["inputSchema"])}
