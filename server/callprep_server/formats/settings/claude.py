"""Claude's own settings, shared by the APIs through which it is called."""

from typing import Any

from callprep_server.codec.jsontext import dig
from callprep_server.formats.settings import schemas
from callprep_server.formats.settings.worksheet import (
    Json,
    Worksheet,
    nearest_effort,
    thinking_budget,
)
from callprep_server.providers.claude import Claude

SAMPLING = ("temperature", "topP", "topK")
_LEAST_BUDGET = 1024
_LEAST_TOP_P = 0.95  # While the model thinks.
_LEGACY_OUTPUT_TOKENS = 4096


def from_reasoning(model: Claude, reasoning: str) -> tuple[Json, str | None]:
    """The thinking and the effort that stand for the portable setting."""
    if reasoning == "none":
        return {"type": model.least_thinking}, "low" if model.least_thinking == "adaptive" else None
    if model.efforts:
        return {"type": "adaptive"}, nearest_effort(reasoning, model.efforts)
    most = model.output_tokens or _LEGACY_OUTPUT_TOKENS
    budget = thinking_budget(reasoning, most, _LEAST_BUDGET, most)
    return {"type": "enabled", "budget_tokens": budget}, None


def accepted(sheet: Worksheet, model: Claude, thinking: Json, effort: Any) -> tuple[Json, Any]:
    """The nearest thinking and effort that the model takes."""
    asked = kind = thinking.get("type")
    if kind in ("disabled", "between_tools") and model.always_thinks:
        kind = model.least_thinking
    elif kind == "enabled" and not model.takes_thinking_budget:
        kind = "adaptive"
    if kind != asked:
        sheet.left_out["thinking"] = f"cannot be {asked} for this model, so it is {kind}"
        thinking = {"type": kind}
    elif kind == "enabled":
        thinking = {"budget_tokens": _LEAST_BUDGET, **thinking}
    is_off = kind in ("disabled", "between_tools")
    if model.needs_thinking_above_high and is_off and effort in ("xhigh", "max"):
        sheet.left_out["effort"] = "cannot be above high without thinking, so it is high"
        effort = "high"
    return thinking, effort


def beside_body(sheet: Worksheet, thinking: Json, limit: Any, conflicts: bool) -> Json:
    """Fit the thinking to the body's own output limit. With `conflicts`, leave it out."""
    if conflicts and is_on(thinking):
        sheet.left_out["thinking"] = "cannot be combined with the request's sampling or tool choice"
        return {}
    if type(limit) is not int or thinking.get("budget_tokens", 0) < limit:
        return thinking
    if limit <= _LEAST_BUDGET:
        sheet.left_out["thinking"] = f"needs an output limit above {_LEAST_BUDGET:,} tokens"
        return {}
    sheet.left_out["thinking"] = "has a budget past the request's output limit, so it gets less"
    return {**thinking, "budget_tokens": max(limit // 2, _LEAST_BUDGET)}


def rules_out_thinking(temperature: Any, top_p: Any, top_k: Any = None) -> bool:
    """Whether a body's own sampling is rejected beside thinking."""
    is_narrow = isinstance(top_p, int | float) and top_p < _LEAST_TOP_P
    return temperature not in (None, 1) or top_k is not None or is_narrow


def is_on(thinking: Any) -> bool:
    """Whether a request's `thinking` asks for any."""
    return dig(thinking, "type") not in (None, "disabled")


def limit_sampling(sheet: Worksheet, model: Claude, thinking: Any) -> None:
    """Leave out the sampling settings that would be rejected."""
    if not model.takes_sampling:
        sheet.leave_out("is not taken by this model", *SAMPLING)
    elif is_on(thinking):
        sheet.leave_out("is not taken while the model thinks", *SAMPLING)


def output_format(sheet: Worksheet, model: Claude) -> Json | None:
    """The alias's `responseFormat` as structured output."""
    forced = sheet.options.pop("structuredOutputMode", None) == "outputFormat"
    if not (format := sheet.json_format()):
        return None
    schema = format.get("schema")
    if schema is None:
        sheet.left_out["responseFormat"] = "needs a schema in this API"
    elif not forced and not model.takes_schemas:
        sheet.left_out["responseFormat"] = "is not taken by this model"
    elif not forced and schemas.has_open_object(schema):
        sheet.left_out["responseFormat"] = "needs a schema whose objects list all their keys"
    else:
        return {"type": "json_schema", "schema": schemas.for_claude(schema)}
    return None


def unforced(sheet: Worksheet, model: Claude, thinking: Any, kind: str) -> str:
    """The type of a tool choice, or `auto` where the model cannot be made to call a tool."""
    refuses = not model.takes_forced_tools or dig(thinking, "type") == "enabled"
    if refuses and kind in ("required", "tool"):
        sheet.left_out["toolChoice"] = "cannot force a tool while this model thinks, so it is auto"
        return "auto"
    return kind


def tool_choice(kind: str, name: str, one_at_a_time: Any) -> Json:
    """A choice in the spelling of the Messages API."""
    choice: Json = {"type": "any" if kind == "required" else kind or "auto"}
    if kind == "tool":
        choice["name"] = name
    if one_at_a_time is not None and kind != "none":
        choice["disable_parallel_tool_use"] = one_at_a_time
    return choice
