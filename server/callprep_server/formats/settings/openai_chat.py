"""Settings in the spelling of OpenAI's Chat Completions, and of the servers that copy it."""

from typing import Any

from callprep_server.formats.settings import gpt
from callprep_server.formats.settings.defaults import pointer_to
from callprep_server.formats.settings.worksheet import Api, Json, Worksheet, same_name, snake
from callprep_server.providers import grok
from callprep_server.providers.gpt import Gpt

_SETTINGS = {"stopSequences": "/stop", "seed": "/seed"}
_PENALTIES = same_name("presencePenalty", "frequencyPenalty")
_OPTIONS = {"textVerbosity": "/verbosity", **same_name("prediction", "logitBias")}


def _spell(sheet: Worksheet) -> None:
    model = gpt.traits(sheet)
    rejected = grok.rejected_settings(sheet.model)
    rejected += [] if model.takes_stop else ["stopSequences"]
    rejected += ["reasoning"] if model.rejects_effort and not model.reasons else []
    sheet.leave_out("is not taken by this model", *rejected)
    tools = sheet.tools(_tool)
    effort = _effort(sheet, model, bool(sheet.body.get("tools", tools)))
    if model.reasons:
        sheet.leave_out("is not taken by a model that reasons", *_PENALTIES, "logitBias")
    elif model.searches:
        sheet.leave_out("is not taken by a search model", "temperature")
    gpt.sampling(sheet, model, effort, "/reasoning_effort")
    sheet.put("/reasoning_effort", effort)
    sheet.move(sheet.settings, _SETTINGS | _PENALTIES)
    sheet.move(sheet.options, _OPTIONS)
    sheet.move(sheet.options, same_name("maxCompletionTokens"), "/max_tokens")
    limit, other = "/max_tokens", "/max_completion_tokens"
    if model.reasons:
        limit, other = other, limit
    sheet.move(sheet.settings, {"maxOutputTokens": limit}, other)
    if (logprobs := sheet.options.pop("logprobs", False)) is not False:
        if not model.reasons:
            sheet.put("/top_logprobs", 0 if logprobs is True else logprobs, "/logprobs")
        sheet.put("/logprobs", True)
    _output(sheet)
    sheet.put("/tools", tools or None, "/functions")
    kind, name = sheet.tool_choice("/tools")
    choice = {"type": "function", "function": {"name": name}} if kind == "tool" else kind
    sheet.put("/tool_choice", choice or None, only_with="/tools")
    gpt.common_options(sheet)
    role = sheet.options.pop("systemMessageMode", "developer" if model.reasons else "system")
    if role != "remove":
        sheet.opening = [{"role": role, "content": each["content"]} for each in sheet.instructions]
    if sheet.host not in ("openai", "azure"):
        # A compatible server has options of its own.
        for key in (sheet.all_options.get(sheet.provider) or {}).keys() & sheet.options.keys():
            sheet.put(pointer_to(snake(key)), sheet.options.pop(key))


def _effort(sheet: Worksheet, model: Gpt, has_tools: bool) -> Any:
    if has_tools and model.chat_tools_need_no_reasoning and "reasoningEffort" not in sheet.options:
        if sheet.settings.get("reasoning") != "none":
            sheet.leave_out(
                "cannot be combined with tools here; use the Responses API", "reasoning"
            )
        sheet.settings.pop("reasoning", None)
        return "none" if "none" in model.efforts else None
    return gpt.effort(sheet, [each for each in model.efforts if each != "max"])


def _output(sheet: Worksheet) -> None:
    format = sheet.json_format()
    if format and format.get("schema") is not None:
        schema = gpt.json_schema(sheet, format)
        sheet.put("/response_format", {"type": "json_schema", "json_schema": schema})
    elif format:
        sheet.put("/response_format", {"type": "json_object"})
    sheet.options.pop("strictJsonSchema", None)


def _tool(tool: Json) -> Json | None:
    is_function = tool["type"] == "function"
    return {"type": "function", "function": gpt.function(tool)} if is_function else None


API = Api(
    _spell,
    ("openai",),
    model_key=lambda body: "model",
    user_turn=lambda text: {"role": "user", "content": text},
    instructions_in_history=True,
)
