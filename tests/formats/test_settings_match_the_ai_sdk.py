"""For the same settings, a prepared call sends what the AI SDK's own provider sends.

`_agreed` holds every difference, and docs/reference/prepare.md gives the reasons.
"""

import json
import random
import subprocess
from pathlib import Path

import pytest

from tests.service.preparing import body_of, key_of, prepare, service_of

pytestmark = pytest.mark.node
ORACLE = Path(__file__).parents[1] / "oracle" / "settings.mjs"
CASES_A_MODEL = 80

GPT = (
    "gpt-4o gpt-4.1-mini o3 o4-mini gpt-5 gpt-5-mini gpt-5.1 gpt-5.2 gpt-5.4-mini gpt-5.5 gpt-5.6 "
    "gpt-6-luna gpt-6-sol gpt-6-astra gpt-6.1-sol gpt-7 house-model"
)
CLAUDE = (
    "opus-4-1 sonnet-4-5 haiku-4-5 opus-4-5 sonnet-4-6 opus-4-6 opus-4-7 opus-4-8 opus-5 sonnet-5 "
    "fable-5 fable-5-1 haiku-5-5 sonnet-5-5 opus-5-5 opus-5-6"
)
MODELS = {
    "openai-chat": ("openai", GPT),
    "openai-responses": ("openai", f"{GPT} gpt-5-pro gpt-5.4-pro gpt-5.2-codex"),
    "anthropic": ("anthropic", " ".join(f"claude-{each}" for each in CLAUDE.split())),
    "gemini": (
        "google",
        "gemini-2.0-flash gemini-2.5-flash gemini-2.5-pro gemini-3-flash-preview "
        "gemini-3.1-pro-preview gemini-3.5-flash-lite gemini-3.8-flash gemini-4-neon",
    ),
    "bedrock-converse": (
        "bedrock",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0 us.anthropic.claude-opus-4-6-v1 "
        "us.anthropic.claude-opus-5 global.anthropic.claude-opus-5-5 anthropic.claude-sonnet-5-5 "
        "us.amazon.nova-pro-v1:0 us.amazon.nova-2-lite-v1:0 openai.gpt-oss-120b-1:0 "
        "meta.llama3-1-70b-instruct-v1:0",
    ),
}
SCHEMA = {
    "type": "object",
    "properties": {
        "kind": {"const": "city"},
        "name": {"type": "string", "minLength": 1, "pattern": "^(?!x)", "description": "Its name"},
        "day": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": {"allOf": [{"$ref": "#/$defs/tag"}]}, "maxItems": 3},
    },
    "required": ["kind", "name"],
    "additionalProperties": False,
    "$defs": {"tag": {"oneOf": [{"type": "string", "format": "slug"}, {"const": 0}]}},
}
FIND = {"type": "function", "name": "find", "description": "Finds", "inputSchema": SCHEMA}
SAVE = {**FIND, "name": "save", "strict": True, "inputExamples": [{"input": {"kind": "city"}}]}
SETTINGS = {
    "maxOutputTokens": [100, 5000, 200_000],
    "temperature": [0, 0.5, 1.5],
    "topP": [0.9],
    "topK": [40],
    "presencePenalty": [0.1],
    "frequencyPenalty": [0.2],
    "stopSequences": [["END"]],
    "seed": [7],
    "reasoning": ["provider-default", "none", "minimal", "low", "medium", "high", "xhigh", "max"],
    "responseFormat": [
        {"type": "text"},
        {"type": "json"},
        {"type": "json", "schema": SCHEMA},
        {"type": "json", "schema": SCHEMA, "name": "city", "description": "A city"},
    ],
    "tools": [[FIND], [FIND, SAVE]],
    "toolChoice": [{"type": each} for each in ("auto", "none", "required")]
    + [{"type": "tool", "toolName": "find"}],
    "headers": [{"x-team": "search"}],
}
_OPENAI = {
    "user": ["u1"],
    "store": [True, False],
    "metadata": [{"someKey": "v"}],
    "serviceTier": ["auto"],
    "reasoningEffort": ["none", "high"],
    "promptCacheKey": ["k"],
    "promptCacheOptions": [{"mode": "explicit"}],
    "promptCacheRetention": ["24h"],
    "safetyIdentifier": ["s"],
    "parallelToolCalls": [False],
    "strictJsonSchema": [False],
    "textVerbosity": ["low"],
    "logprobs": [True, 3],
    "systemMessageMode": ["system", "remove"],
}
OPTIONS = {
    "openai-chat": {
        **_OPENAI,
        "logitBias": [{"50256": -100}],
        "maxCompletionTokens": [77],
        "prediction": [{"type": "content", "content": "x"}],
    },
    "openai-responses": {
        **_OPENAI,
        "include": [["file_search_call.results"]],
        "maxToolCalls": [2],
        "reasoningSummary": ["auto", None],
        "reasoningMode": ["standard"],
        "reasoningContext": ["all_turns"],
        "truncation": ["auto"],
        "contextManagement": [[{"type": "compaction", "compactThreshold": 9000}]],
        "allowedTools": [{"toolNames": ["find"]}],
    },
    "anthropic": {
        "thinking": [
            {"type": "enabled", "budgetTokens": 2000},
            {"type": "enabled"},
            {"type": "disabled"},
            {"type": "adaptive", "display": "titles"},
            {"type": "adaptive", "blockBinding": {"prefixMismatchBehavior": "error"}},
        ],
        "effort": ["low", "max"],
        "taskBudget": [{"type": "tokens", "total": 50_000}],
        "speed": ["fast"],
        "serviceTier": ["auto"],
        "inferenceGeo": ["us"],
        "fallbacks": ["default"],
        "cacheControl": [{"type": "ephemeral", "ttl": "1h"}],
        "metadata": [{"userId": "u1"}],
        "disableParallelToolUse": [True, False],
        "anthropicBeta": [["some-beta"]],
        "mcpServers": [[{"type": "url", "name": "docs", "url": "http://127.0.0.1:9/mcp"}]],
        "container": [{"id": "c1"}, {"skills": [{"type": "anthropic", "skillId": "pdf"}]}],
        "contextManagement": [
            {"edits": [{"type": "clear_tool_uses_20250919", "excludeTools": ["find"]}]},
            {"edits": [{"type": "compact_20260112", "pauseAfterCompaction": True}]},
        ],
    },
    "gemini": {
        "thinkingConfig": [{"includeThoughts": True}, {"thinkingBudget": 500}],
        "responseModalities": [["TEXT"]],
        "mediaResolution": ["MEDIA_RESOLUTION_LOW"],
        "imageConfig": [{"aspectRatio": "1:1"}],
        "threshold": ["BLOCK_NONE"],
        "safetySettings": [[{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF"}]],
        "labels": [{"teamName": "a"}],
        "serviceTier": ["flex"],
        "structuredOutputs": [False],
        "retrievalConfig": [{"latLng": {"latitude": 1, "longitude": 2}}],
    },
    "bedrock-converse": {
        "reasoningConfig": [
            {"type": "enabled", "maxReasoningEffort": "high"},
            {"type": "disabled"},
            {"maxReasoningEffort": "low"},
        ],
        "additionalModelRequestFields": [{"a/b": {"c": 1}}],
        "anthropicBeta": [["some-beta"]],
        "serviceTier": ["flex"],
        "requestMetadata": [{"team": "a"}],
        "guardrailConfig": [{"guardrailIdentifier": "g", "guardrailVersion": "1"}],
    },
}
HOSTED = {
    "openai-responses": [
        ("openai.web_search", {"searchContextSize": "low", "filters": {"allowedDomains": ["a.b"]}}),
        ("openai.file_search", {"vectorStoreIds": ["v"], "ranking": {"scoreThreshold": 0.5}}),
        ("openai.code_interpreter", {}),
    ],
    "anthropic": [
        ("anthropic.web_search_20250305", {"maxUses": 2}),
        ("anthropic.web_fetch_20250910", {"allowedDomains": ["a.b"]}),
        ("anthropic.code_execution_20250825", {}),
    ],
}
MARKED = {"anthropic": {"cacheControl": {"type": "ephemeral"}}}
MARKED["bedrock"] = {"cachePoint": {"type": "default"}}
INSTRUCTIONS = [[], [{"content": "Be brief."}], [{"content": "A", "providerOptions": MARKED}] * 2]


def _some(rng, table, share):
    return {name: rng.choice(values) for name, values in table.items() if rng.random() < share}


def _case(rng, format, model):
    share = rng.choice((0.1, 0.3, 0.6))
    settings, options = _some(rng, SETTINGS, share), _some(rng, OPTIONS[format], share / 2)
    if "tools" not in settings:
        # These need tools, which the SDK leaves to the provider to find out.
        for name in ("parallelToolCalls", "allowedTools"):
            options.pop(name, None)
    elif format in HOSTED and rng.random() < 0.3:
        id, args = rng.choice(HOSTED[format])
        hosted = {"type": "provider", "id": id, "name": "hosted", "args": args}
        settings["tools"] = [*settings["tools"], hosted]
    if "toolChoice" in settings:
        options.pop("mcpServers", None)  # To mimic a forced tool, the SDK turns their tools off.
    if "claude" in model and format == "bedrock-converse" and "reasoningConfig" in options:
        old = "4-5" in model or "4-6" in model
        on = {"type": "enabled", "budgetTokens": 2000} if old else {"type": "adaptive"}
        options["reasoningConfig"] = rng.choice([on, {"type": "disabled"}])
    settings["providerOptions"] = {MODELS[format][0]: options, "another": {"x": 1}}
    instructions = rng.choice(INSTRUCTIONS)
    return {"format": format, "model": model, "settings": settings, "instructions": instructions}


def _agreed(case, theirs, ours):
    """Bring the SDK's body to ours where the two differ on purpose."""
    format = case["format"]
    theirs[key_of(format)][-1] = ours[key_of(format)][-1]
    if format == "openai-responses":
        if texts := [each["content"] for each in theirs["input"][:-1]]:
            theirs |= {"instructions": "\n\n".join(texts), "input": theirs["input"][-1:]}
        if "top_logprobs" not in ours and case["model"] in ("o3", "o4-mini", "gpt-5.2-codex"):
            theirs.pop("top_logprobs", None)
            if not (kept := [each for each in theirs.pop("include", ()) if "logprobs" not in each]):
                return theirs
            theirs["include"] = kept
    if format == "openai-chat":  # The API rejects these.
        if case["model"] in ("o3", "o4-mini", "gpt-5", "gpt-5-mini", "gpt-6-luna"):
            theirs.pop("stop", None)
        if case["model"].startswith("gpt-4") and "reasoning_effort" not in ours:
            theirs.pop("reasoning_effort", None)
    if "max_completion_tokens" in theirs:
        theirs.pop("max_tokens", None)  # The API takes only one of them.
    if case["model"] == "gemini-2.0-flash" and case["settings"].get("reasoning"):
        thinking = ours.get("generationConfig", {}).get("thinkingConfig")  # It does not think.
        theirs["generationConfig"].pop("thinkingConfig", None)
        theirs["generationConfig"] |= {"thinkingConfig": thinking} if thinking else {}
    if format == "gemini" and not theirs["generationConfig"]:
        del theirs["generationConfig"]
    if format == "bedrock-converse":
        for key in ("additionalModelResponseFieldPaths", "anthropicBeta"):
            theirs.pop(key, None)
        if theirs["system"] == []:
            del theirs["system"]
        if (top_k := theirs.get("inferenceConfig", {}).pop("topK", None)) is not None:
            places = {"claude": {"top_k": top_k}, "nova": {"inferenceConfig": {"topK": top_k}}}
            for maker in places.keys() & case["model"].replace(".", "-").split("-"):
                theirs.setdefault("additionalModelRequestFields", {}).update(places[maker])
            if not theirs["inferenceConfig"]:
                del theirs["inferenceConfig"]
    return theirs


def _is_out_of_reach(case, sent):
    """The SDK refuses, or sends a `json` tool whose call it turns into the answer's text. Or, on
    Bedrock, it forces a tool while the model thinks, which the API rejects."""
    text = json.dumps(sent.get("body"))
    forces = case["settings"].get("toolChoice", {}).get("type") in ("required", "tool")
    rejected = case["format"] == "bedrock-converse" and forces and "budget_tokens" in text
    return "error" in sent or '"name": "json"' in text or rejected


@pytest.mark.parametrize("format", MODELS)
def test_the_same_settings_send_the_same_values(format):
    provider, models = MODELS[format]
    rng = random.Random(format)
    cases = [_case(rng, format, model) for model in models.split() for _ in range(CASES_A_MODEL)]
    run = subprocess.run(["node", ORACLE], input=json.dumps(cases).encode(), capture_output=True)
    assert run.returncode == 0, run.stderr
    aliases = {
        f"a{at}": {"model": f"{provider}:{case['model']}", "settings": case["settings"]}
        | ({"instructions": [{"role": "system", **each} for each in told]} if told else {})
        for at, case in enumerate(cases)
        for told in [case["instructions"]]
    }
    service, compared = service_of(**aliases), 0
    for at, (case, sent) in enumerate(zip(cases, json.loads(run.stdout), strict=True)):
        if _is_out_of_reach(case, sent):
            continue
        # With a budget, a call asks for `drop_block` as the SDK does for this model.
        budget = {"max_input_tokens": 10**6} if case["model"].endswith("5-6") else {}
        ours = prepare(service, format, body_of(format), model=f"my:a{at}", **budget)
        assert ours.body == _agreed(case, sent["body"], ours.body), case
        for name in ("x-team", "anthropic-beta"):
            theirs = sent["headers"].get(name, "")
            assert set(ours.headers.get(name, "").split(",")) == set(theirs.split(",")), case
        compared += 1
    assert compared > 0.75 * len(cases)
