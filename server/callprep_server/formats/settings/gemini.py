"""Settings in the spelling of Gemini's `generateContent`.

The API takes each key in camel case or in snake case, and the arguments of Google's Python SDK have
them all under `config`. A default goes into the body's own objects, and yields to any spelling.
"""

from itertools import product
from typing import Any

from callprep_server.formats.settings import schemas
from callprep_server.formats.settings.worksheet import (
    Api,
    Json,
    Worksheet,
    nearest_effort,
    snake,
    thinking_budget,
)
from callprep_server.providers.gemini import Gemini

_GENERATION = "generationConfig"
_SETTINGS = (
    "maxOutputTokens",
    "temperature",
    "topP",
    "topK",
    "stopSequences",
    "seed",
)
_PENALTIES = ("presencePenalty", "frequencyPenalty")
_GENERATION_OPTIONS = ("responseModalities", "mediaResolution", "imageConfig", "audioTimestamp")
_OPTIONS = ("safetySettings", "cachedContent", "labels", "serviceTier", "continuationToken")
_VERTEX_HEADERS = {
    "sharedRequestType": "X-Vertex-AI-LLM-Shared-Request-Type",
    "requestType": "X-Vertex-AI-LLM-Request-Type",
}
_HARMS = ("HATE_SPEECH", "DANGEROUS_CONTENT", "HARASSMENT", "SEXUALLY_EXPLICIT")
_HOSTED = {
    f"google.{snake(key)}": key
    for key in (
        "googleSearch",
        "enterpriseWebSearch",
        "urlContext",
        "codeExecution",
        "fileSearch",
        "googleMaps",
    )
}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY", "tool": "ANY"}
_OUTPUT_TOKENS = 65_536


def _spell(sheet: Worksheet) -> None:
    settings, options = sheet.settings, sheet.options
    if sheet.host == "vertex":
        sheet.headers |= {
            header: options.pop(name) for name, header in _VERTEX_HEADERS.items() if name in options
        }
        sheet.leave_out("is not taken by Vertex AI; use sharedRequestType", "serviceTier")
    elif not Gemini.of(sheet.model).takes_penalties:
        sheet.leave_out("is not taken by this model", *_PENALTIES)
    for name in (*_SETTINGS, *_PENALTIES):
        _put(sheet, (_GENERATION, name), settings.pop(name, None))
    for name in _GENERATION_OPTIONS:
        _put(sheet, (_GENERATION, name), options.pop(name, None))
    if threshold := options.pop("threshold", None):
        rows = [{"category": f"HARM_CATEGORY_{each}", "threshold": threshold} for each in _HARMS]
        options.setdefault("safetySettings", rows)
    for name in _OPTIONS:
        _put(sheet, (name,), options.pop(name, None))
    _thinking(sheet)
    _output(sheet)
    _tools(sheet)
    _put(sheet, ("toolConfig", "retrievalConfig"), options.pop("retrievalConfig", None))
    if parts := [{"text": each["content"]} for each in sheet.instructions]:
        _put(sheet, ("systemInstruction",), {"parts": parts}, ("cachedContent",))


def _thinking(sheet: Worksheet) -> None:
    config = dict(sheet.options.pop("thinkingConfig", {}))
    amounts = ("thinkingLevel", "thinkingBudget")
    model = Gemini.of(sheet.model)
    if not model.thinks:
        sheet.leave_out("is not taken by a model that does not think", "reasoning")
    reasoning = sheet.settings.pop("reasoning", None)
    if reasoning and not any(config.get(each) is not None for each in amounts):
        if model.levels:
            config["thinkingLevel"] = nearest_effort(reasoning, model.levels)
        else:
            config["thinkingBudget"] = thinking_budget(reasoning, _OUTPUT_TOKENS, *model.budgets)
    holder = (_GENERATION, "thinkingConfig")
    for name, value in config.items():
        others = [(*holder, each) for each in amounts] if name in amounts else []
        _put(sheet, (*holder, name), value, *others)


def _output(sheet: Worksheet) -> None:
    structured = sheet.options.pop("structuredOutputs", True)
    tools = sheet.said(_places(sheet, ("tools",))[0]) or sheet.settings.get("tools")
    format, takes_both = sheet.json_format(), Gemini.of(sheet.model).takes_schema_with_tools
    if format and "schema" in format and tools and not takes_both:
        sheet.left_out["responseFormat"] = "cannot be combined with tools for this model"
    elif format:
        kind = (_GENERATION, "responseMimeType")
        if structured and format.get("schema") is not None:
            schema, others = schemas.for_gemini(format["schema"]), [(_GENERATION, "responseSchema")]
            if sheet.said(_places(sheet, kind)[0]) != "application/json":
                others.append(kind)
            _put(sheet, (_GENERATION, "responseJsonSchema"), schema, *others)
        _put(sheet, kind, "application/json")


def _tools(sheet: Worksheet) -> None:
    where = _places(sheet, ("tools",))[0]
    strict = any(tool.get("strict") for tool in sheet.settings.get("tools", ()))
    spelled = sheet.tools(_tool)
    functions = [each for each in spelled if "name" in each]
    hosted = [each for each in spelled if "name" not in each]
    tools = [*hosted, {"functionDeclarations": functions}] if functions else hosted
    _put(sheet, ("tools",), tools or None, ("cachedContent",))
    kind, name = sheet.tool_choice(where)
    mode = _MODES.get(kind)
    if sheet.said(where) is None and functions:
        if (strict or hosted) and kind in ("", "auto"):
            mode = "VALIDATED"
        if hosted and sheet.host != "vertex":
            _put(sheet, ("toolConfig", "includeServerSideToolInvocations"), True)
    if mode and (functions or sheet.said(where)):
        config = {"mode": mode, "allowedFunctionNames": [name]} if name else {"mode": mode}
        _put(sheet, ("toolConfig", "functionCallingConfig"), config, only_with=where)


def _tool(tool: Json) -> Json | None:
    if tool["type"] == "provider":
        return {_HOSTED[tool["id"]]: tool["args"]} if tool["id"] in _HOSTED else None
    return {
        "name": tool["name"],
        "description": tool.get("description", ""),
        "parametersJsonSchema": tool["inputSchema"],
    }


def _put(
    sheet: Worksheet,
    path: tuple[str, ...],
    value: Any,
    *unless: tuple[str, ...],
    only_with: str = "",
) -> None:
    if value is not None:
        pointer, *others = _places(sheet, path)
        others += [place for each in unless if each != path for place in _places(sheet, each)]
        sheet.put(pointer, value, *others, only_with=only_with)


def _places(sheet: Worksheet, path: tuple[str, ...]) -> list[str]:
    """Every spelling of a path. The first is the one that goes furthest into the body."""
    spellings = [dict.fromkeys((key, snake(key))) for key in path]
    if "config" in sheet.body:
        spellings = [
            {"config": None},
            *(dict.fromkeys((snake(key), key)) for key in path if key != _GENERATION),
        ]

    def missing(keys: tuple[str, ...]) -> int:
        ends = range(1, len(keys) + 1)
        return sum(sheet.said("/" + "/".join(keys[:end])) is None for end in ends)

    return ["/" + "/".join(keys) for keys in sorted(product(*spellings), key=missing)]


API = Api(
    _spell,
    ("google", "googleVertex"),
    model_key=lambda body: "model" if "model" in body else "",
    user_turn=lambda text: {"role": "user", "parts": [{"text": text}]},
)
