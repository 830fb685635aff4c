"""Settings in the spelling of OpenAI's Responses API."""

from typing import Any

from callprep_server.formats.settings import gpt
from callprep_server.formats.settings.worksheet import Api, Json, Worksheet, same_name, snake_keys
from callprep_server.providers.gpt import Gpt

_OPTIONS = {"textVerbosity": "/text/verbosity", **same_name("maxToolCalls", "truncation")}
_REASONING = {"reasoningMode": "/reasoning/mode", "reasoningContext": "/reasoning/context"}
_MOST_LOGPROBS = 20
# The provider's own tools: what each starts from, and what the answer should then include.
_HOSTED: dict[str, tuple[Json, str]] = {
    "openai.web_search": ({}, "web_search_call.action.sources"),
    "openai.web_search_preview": ({}, "web_search_call.action.sources"),
    "openai.file_search": ({}, ""),
    "openai.code_interpreter": ({"container": {}}, "code_interpreter_call.outputs"),
    "openai.image_generation": ({}, ""),
    "openai.local_shell": ({}, ""),
    "openai.apply_patch": ({}, ""),
}


def _spell(sheet: Worksheet) -> None:
    model = gpt.traits(sheet)
    if not model.reasons:
        names = ("reasoning", "reasoningEffort", "reasoningSummary", *_REASONING)
        sheet.leave_out("is not taken by a model that does not reason", *names)
    effort = gpt.effort(sheet, model.efforts)
    gpt.sampling(sheet, model, effort, "/reasoning/effort")
    if effort not in (None, "none") and not _cancels_summary(sheet):
        sheet.options.setdefault("reasoningSummary", "detailed")
    sheet.put("/reasoning/effort", effort)
    sheet.move(sheet.options, {"reasoningSummary": "/reasoning/summary", **_REASONING, **_OPTIONS})
    sheet.move(sheet.options, same_name("conversation"), "/previous_response_id")
    sheet.move(sheet.options, same_name("previousResponseId"), "/conversation")
    sheet.put("/context_management", snake_keys(sheet.options.pop("contextManagement", None)))
    sheet.move(sheet.settings, same_name("maxOutputTokens"))
    _output(sheet)
    _include(sheet, model)
    sheet.put("/tools", sheet.tools(lambda tool: _tool(sheet, tool)) or None)
    sheet.put("/tool_choice", _tool_choice(sheet), only_with="/tools")
    gpt.common_options(sheet)
    # Unlike a message, this field is not stored with the response, so it never piles up.
    texts = [sheet.options.pop("instructions", None)]
    if sheet.options.pop("systemMessageMode", None) != "remove":
        texts += [each["content"] for each in sheet.instructions]
    sheet.put("/instructions", "\n\n".join(map(str, filter(None, texts))) or None)


def _cancels_summary(sheet: Worksheet) -> bool:
    return (sheet.all_options.get("openai") or {}).get("reasoningSummary", "") is None


def _output(sheet: Worksheet) -> None:
    format = sheet.json_format()
    if format and format.get("schema") is not None:
        sheet.put("/text/format", {"type": "json_schema", **gpt.json_schema(sheet, format)})
    elif format:
        sheet.put("/text/format", {"type": "json_object"})
    sheet.options.pop("strictJsonSchema", None)


def _include(sheet: Worksheet, model: Gpt) -> None:
    include = list(sheet.options.pop("include", ()))
    if logprobs := sheet.options.pop("logprobs", None):
        sheet.put("/top_logprobs", _MOST_LOGPROBS if logprobs is True else logprobs)
        include.append("message.output_text.logprobs")
    wants_sources = sheet.options.pop("includeWebSearchSources", True)
    for tool in () if "tools" in sheet.body else sheet.settings.get("tools", ()):
        extra = _HOSTED.get(tool.get("id"), ({}, ""))[1]
        if extra and (wants_sources or "web_search" not in extra):
            include.append(extra)
    if model.reasons and sheet.options.get("store") is False:
        include.append("reasoning.encrypted_content")
    sheet.put("/include", list(dict.fromkeys(include)) or None)


def _tool(sheet: Worksheet, tool: Json) -> Json | None:
    if tool["type"] == "function":
        extras = snake_keys(sheet.options_in(tool), "outputSchema")
        return {"type": "function", "strict": False, **gpt.function(tool), **extras}
    if tool["id"] not in _HOSTED:
        return None
    spelled = _HOSTED[tool["id"]][0] | snake_keys(tool["args"])
    if "ranking" in spelled:
        spelled["ranking_options"] = spelled.pop("ranking")
    if isinstance(spelled.get("container"), dict):
        spelled["container"] = {"type": "auto", **spelled["container"]}
    return {"type": tool["id"].removeprefix("openai."), **spelled}


def _tool_choice(sheet: Worksheet) -> Any:
    kind, name = sheet.tool_choice("/tools")
    match sheet.options.get("allowedTools"):
        case {"toolNames": [*names], **others}:
            del sheet.options["allowedTools"]
            tools = [{"type": "function", "name": each} for each in names]
            return {"type": "allowed_tools", "mode": others.get("mode", "auto"), "tools": tools}
    if f"openai.{name}" in _HOSTED:
        return {"type": name}
    return {"type": "function", "name": name} if kind == "tool" else kind or None


API = Api(
    _spell,
    ("openai",),
    model_key=lambda body: "model",
    user_turn=lambda text: {"role": "user", "content": text},
    instructions_in_history=True,
)
