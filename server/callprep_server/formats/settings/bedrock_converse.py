"""Settings in the spelling of Amazon Bedrock's Converse API.

What Converse has no field for goes to the model in its own spelling, as additional fields.
"""

from typing import Any

from callprep_server.codec.jsontext import dig
from callprep_server.formats.settings import claude
from callprep_server.formats.settings.defaults import pointer_to
from callprep_server.formats.settings.worksheet import (
    EFFORTS,
    Api,
    Json,
    Worksheet,
    nearest_effort,
    present,
)
from callprep_server.providers import gpt, nova
from callprep_server.providers.claude import Claude

_MORE = "/additionalModelRequestFields"
_LIMIT = "/inferenceConfig/maxTokens"
_TOOLS = "/toolConfig/tools"
_SAMPLING = {name: f"/inferenceConfig/{name}" for name in ("temperature", "topP")}
_OPTIONS = ("guardrailConfig", "requestMetadata", "performanceConfig", "promptVariables")
_ANSWER_TOKENS = 4096  # Beside a thinking budget, where nothing gives a limit.
_THREE_EFFORTS = ("low", "medium", "high")


def _spell(sheet: Worksheet) -> None:
    more = sheet.options.pop("additionalModelRequestFields", {})
    config = sheet.options.pop("reasoningConfig", {})
    model = Claude.of(sheet.model)
    thinking = None
    if model.version > (0, 0):
        thinking = _for_claude(sheet, model, config)
    else:
        _for_others(sheet, config)
    limits = {"maxOutputTokens": _LIMIT, "stopSequences": "/inferenceConfig/stopSequences"}
    sheet.move(sheet.settings, limits)
    sheet.move(sheet.options, {name: f"/{name}" for name in _OPTIONS})
    sheet.move(sheet.options, {"serviceTier": "/serviceTier/type"})
    sheet.move(sheet.options, {"anthropicBeta": f"{_MORE}/anthropic_beta"})
    _tools(sheet, model, thinking)
    for key, value in more.items():
        # Beside an effort or a format that is spelled above, there may be more in these.
        shared = key in ("output_config", "reasoning") and isinstance(value, dict)
        for inner, each in value.items() if shared else [("", value)]:
            sheet.put(_MORE + pointer_to(key) + (inner and pointer_to(inner)), each)
    blocks: list[Json] = []
    for each in sheet.instructions:
        blocks.append({"text": each["content"]})
        if point := sheet.options_in(each).get("cachePoint"):
            blocks.append({"cachePoint": point})
    sheet.put("/system", blocks or None)


def _for_claude(sheet: Worksheet, model: Claude, config: Json) -> Any:
    """Spell what is Claude's own, and return the thinking that the request will have."""
    names = {"type": "type", "budgetTokens": "budget_tokens", "display": "display"}
    thinking = present({key: config.get(name) for name, key in names.items()})
    effort = config.get("maxReasoningEffort")
    reasoning = sheet.settings.pop("reasoning", None)
    if reasoning and thinking.get("type") != "disabled":
        portable, portable_effort = claude.from_reasoning(model, reasoning)
        thinking = portable if reasoning == "none" else portable | thinking
        effort = effort or portable_effort
    if thinking.get("type") != "enabled":
        thinking.pop("budget_tokens", None)
    if not model.thinks or "type" not in thinking:
        thinking = {}
    thinking, effort = claude.accepted(sheet, model, thinking, effort)
    places = (_SAMPLING["temperature"], _SAMPLING["topP"], f"{_MORE}/top_k")
    samples = claude.rules_out_thinking(*map(sheet.said, places))
    thinking = claude.beside_body(sheet, thinking, sheet.said(_LIMIT), samples)
    in_force = sheet.said(f"{_MORE}/thinking") or thinking
    claude.limit_sampling(sheet, model, in_force)
    if type(budget := dig(in_force, "budget_tokens")) is int:
        sheet.put(_LIMIT, sheet.settings.pop("maxOutputTokens", _ANSWER_TOKENS) + budget)
    sheet.clamp_temperature()
    sampling = {**_SAMPLING, "topK": f"{_MORE}/top_k"}
    sheet.move(sheet.settings, sampling, *sheet.unsaid(f"{_MORE}/thinking"))
    sheet.put(f"{_MORE}/thinking", thinking or None)
    sheet.put(f"{_MORE}/output_config/effort", effort, "/outputConfig/effort")
    format = claude.output_format(sheet, model)
    sheet.put(f"{_MORE}/output_config/format", format, "/outputConfig/textFormat")
    return in_force


def _for_others(sheet: Worksheet, config: Json) -> None:
    name, effort = sheet.model, config.get("maxReasoningEffort")
    is_nova_2, is_gpt, is_open = nova.reasons(name), gpt.NAME.search(name), gpt.Gpt.of(name).is_open
    if is_gpt:
        rejected = () if is_open else _SAMPLING
        sheet.leave_out("is not taken by this model", "stopSequences", *rejected)
    sheet.clamp_temperature()
    sheet.move(sheet.settings, _SAMPLING)
    if nova.NAME.search(name):
        sheet.move(sheet.settings, {"topK": f"{_MORE}/inferenceConfig/topK"})
    if is_gpt or is_nova_2 or config:
        reasoning = sheet.settings.pop("reasoning", None)
        is_off = config.get("type") == "disabled" or (is_nova_2 and reasoning == "none")
        if reasoning and not effort and not is_off:
            few = is_nova_2 or is_open
            effort = nearest_effort(reasoning, _THREE_EFFORTS if few else ("none", *EFFORTS))
            config = {"type": "enabled", **config} if is_nova_2 else config
    if is_open:
        sheet.put(f"{_MORE}/reasoning_effort", effort)
    elif is_gpt:
        sheet.put(f"{_MORE}/reasoning/effort", effort)
    elif effort:
        sheet.put(f"{_MORE}/reasoningConfig", {**config, "maxReasoningEffort": effort})
        if is_nova_2 and config.get("type") == "enabled" and effort not in ("low", "medium"):
            sheet.leave_out("is not taken at a high effort", "maxOutputTokens")
    if sheet.settings.get("responseFormat", {}).get("type") == "text":
        del sheet.settings["responseFormat"]


def _tools(sheet: Worksheet, model: Claude, thinking: Any) -> None:
    tools = sheet.tools(_tool)
    asked, name = sheet.tool_choice(_TOOLS)
    if asked == "none":
        if sheet.said(_TOOLS):
            sheet.left_out["toolChoice"] = "cannot be none in this API"
        return
    is_claude = model.version > (0, 0)
    kind = claude.unforced(sheet, model, thinking, asked)
    if asked == "tool" and not (is_claude and kind == "tool"):
        tools = [each for each in tools if each["toolSpec"]["name"] == name]
    sheet.put(_TOOLS, tools or None)
    one_at_a_time = dig(sheet.all_options, "anthropic", "disableParallelToolUse")
    own, common = f"{_MORE}/tool_choice", "/toolConfig/toolChoice"
    if is_claude and (kind == "tool" if one_at_a_time is None else one_at_a_time):
        sheet.put(own, claude.tool_choice(kind, name, True), common, only_with=_TOOLS)
    elif kind:
        choice = {"any" if kind == "required" else kind: {"name": name} if kind == "tool" else {}}
        sheet.put(common, choice, own, only_with=_TOOLS)


def _tool(tool: Json) -> Json | None:
    if tool["type"] != "function":
        return None
    named = {"name": tool["name"], "description": tool.get("description") or None}
    spec = {**named, "strict": tool.get("strict"), "inputSchema": {"json": tool["inputSchema"]}}
    return {"toolSpec": present(spec)}


API = Api(
    _spell,
    ("bedrock", "amazonBedrock"),
    model_key=lambda body: "modelId" if "modelId" in body else "",
    user_turn=lambda text: {"role": "user", "content": [{"text": text}]},
)
