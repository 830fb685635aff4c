"""The shape of a config file. The loader, the JSON Schema and the reference all come from here."""

from collections.abc import Mapping
from typing import Any

from callprep.options import EMPTY_MESSAGES, REASONING, OptionError, prune_options
from callprep.v1.pruning_pb2 import PruneOptions
from callprep_server import limits
from callprep_server.registry.config import checks, credentials
from callprep_server.registry.config.containers import ListOf, Record, Table, TextOr, Variants
from callprep_server.registry.config.shapes import (
    Choice,
    Flag,
    Number,
    Problems,
    Shape,
    Text,
    Wrong,
    snake_case,
)
from callprep_server.registry.endpoints import BUILT_IN, DIALECT_KINDS, KINDS, MODEL_KINDS, SYNONYMS
from callprep_server.registry.quoting import Where, clip
from callprep_server.registry.rows import CAPABILITIES, MODALITIES, PRICES
from callprep_server.registry.settings import PROVIDER_OPTIONS, REQUEST_SETTINGS, SETTINGS, TOKENS

MAX_ID_LENGTH = 1024
TABLES = {f"{kind}Models": SYNONYMS.get(kind, kind) for kind in (*MODEL_KINDS, *SYNONYMS)}
"""The kind of the aliases in each of a provider's tables."""


def check_name(text: str) -> None:
    """Raise `Wrong` unless `text` could be an id, or a part of one."""
    if not 0 < len(text) <= MAX_ID_LENGTH:
        raise Wrong(f"must have 1 to {MAX_ID_LENGTH:,} characters")
    if not text.isprintable():
        raise Wrong("must hold no control or invisible characters")
    if credentials.in_text(text):
        raise Wrong("must not be a credential")


def policy(prune: Mapping[str, Any]) -> PruneOptions:
    """The wire form of a `prune` section."""
    return prune_options(**{snake_case(key): value for key, value in prune.items()})


def _check_prune(prune: dict[str, Any], path: Where, problems: Problems) -> None:
    if problems and problems[-1][0][: len(path)] == path:
        return
    try:
        rules = policy(prune).tool_calls.rules
    except OptionError as error:
        problems.append(((*path, "toolCalls"), f"is wrong: {clip(error.problem, 300)}"))
    else:
        if len(rules) > limits.MAX_RULES:
            problems.append(((*path, "toolCalls"), f"has more than {limits.MAX_RULES} rules"))


def _middleware(name: str, about: str, required: str = "", **keys: tuple[Shape, str]) -> Record:
    return Record(
        name[0].upper() + name[1:],
        f"The SDK's `{name}Middleware`. {about}",
        {"type": (Choice((name,)), "Which middleware."), **keys},
        required=("type", *required.split()),
        shorthand="type",
    )


_NAME = Text(check_name)
_FILLED = Text(checks.check_filled)
_COUNT = Number((0, 2**32 - 1), whole=True)
_TOOL_NAMES = ListOf(Text())
_MODALITIES = ListOf(Choice(MODALITIES))

_TOOL_RULE = Record(
    "ToolRule",
    "Removes tool calls, with their results, from all but the last messages.",
    {
        "type": (Text(), "`all`, `before-last-message` or `before-last-N-messages`."),
        "tools": (_TOOL_NAMES, "The tools that it applies to. Default: every tool."),
        "exceptTools": (_TOOL_NAMES, "Tools that it spares."),
    },
    required=("type",),
)
PRUNE = Record(
    "Prune",
    "The default policy for prune calls that name the alias. The call, then the outer alias, "
    "overrides it key by key.",
    {
        "reasoning": (Choice(tuple(REASONING)), "Which reasoning to remove."),
        "toolCalls": (
            TextOr(Text(), ListOf(_TOOL_RULE)),
            "Which tool calls to remove: `none`, a rule's `type`, or rules.",
        ),
        "emptyMessages": (Choice(tuple(EMPTY_MESSAGES)), "What becomes of empty messages."),
        "maxInputTokens": (TOKENS, "The budget for the whole request."),
        "fitWindow": (Flag(), "Take the budget from the model's input limit."),
        "lowWaterPercent": (
            Number((1, 100), whole=True),
            "How far to cut a history that passes its budget.",
        ),
        "reserveToolTokens": (_COUNT, "Tokens to add for what the service cannot see."),
        "reserveOutputTokens": (_COUNT, "Tokens of the window to leave for the answer."),
        "pinnedMessages": (ListOf(_COUNT), "Indexes of messages that are never cut to fit."),
        "pinnedTools": (_TOOL_NAMES, "Tools whose calls and results are never cut to fit."),
        "pinnedLatest": (_TOOL_NAMES, "Tools whose latest call and result are never cut to fit."),
        "providerDropsStaleThinking": (Flag(), "The provider drops stale thinking itself."),
        "callsOnServer": (Flag(), "Earlier calls are stored at the provider."),
        "skipTokenCounts": (Flag(), "Leave token counts out of the report."),
        "recallTool": (Text(), "The tool through which the model gets back what was cut."),
        "placeCacheMarkers": (Flag(), "Add a cache marker even to a request that has none."),
        "shortenUserMessages": (Flag(), "Shorten a user message that cannot fit."),
    },
    check=_check_prune,
)
_PRICES = Record(
    "Prices",
    "Prices in US dollars.",
    {name: (Number((0, 10**9)), f"For {unit}.") for name, (_, _, unit) in PRICES.items()},
    nullable=True,
)
_FACTS = Record(
    "Facts",
    "Overrides the catalog fact by fact. `null` makes a fact unknown.",
    {
        "maxInputTokens": (TOKENS, "Most tokens of input."),
        "maxOutputTokens": (TOKENS, "Most tokens of output."),
        "inputModalities": (_MODALITIES, "What the model reads."),
        "outputModalities": (_MODALITIES, "What it writes."),
        "capabilities": (ListOf(Choice(tuple(CAPABILITIES))), "What it can do."),
        "prices": (_PRICES, "What it costs."),
        "deprecationDate": (Text(checks.check_date), "When it is deprecated, as YYYY-MM-DD."),
    },
    nullable=True,
)
MODEL = Record(
    "Model",
    "What is known of a model, by whichever name it is reached.",
    {
        "catalogId": (_NAME, "The catalog's row for the model, where its own id does not find it."),
        "facts": (_FACTS, "Facts that override the catalog's."),
        "tokenRatio": (
            Number((0.1, 10)),
            "The model's tokens for each o200k_base token, in place of the built-in estimate.",
        ),
        "family": (
            Text(checks.check_family),
            "The model's family, where its id does not tell, such as `qwen` or `claude-4.6`.",
        ),
        "tokenizer": (
            _FILLED,
            "The model's `tokenizer.json`, relative to this file, to count its text with.",
        ),
    },
)

_DELIMITERS = Record(
    "Delimiters",
    "Literal delimiters of reasoning.",
    {"opening": (_FILLED, "What opens it."), "closing": (_FILLED, "What closes it.")},
    required=("opening", "closing"),
)
_MIDDLEWARE = (
    _middleware(
        "extractReasoning",
        "Reads delimited text as reasoning.",
        required="tagName",
        tagName=(TextOr(_FILLED, _DELIMITERS), "An XML tag's name, such as `think`."),
        separator=(Text(), "What joins the pieces of text. Default: a new line."),
        startWithReasoning=(Flag(), "The output starts inside the reasoning. Default: false."),
    ),
    _middleware("extractJson", "Strips Markdown code fences from JSON."),
    _middleware("simulateStreaming", "Serves a streaming call from one that does not stream."),
    _middleware(
        "addToolInputExamples",
        "Appends each tool's input examples to its description.",
        prefix=(Text(), "The line before the examples. Default: `Input Examples:`."),
        remove=(Flag(), "Drop the tool's own `inputExamples`. Default: true."),
    ),
)
_INSTRUCTION = Record(
    "Instruction",
    "A default system message.",
    {
        "role": (Choice(("system",)), "May be left out."),
        "content": (Text(), "Its text."),
        "providerOptions": PROVIDER_OPTIONS,
    },
    required=("content",),
    shorthand="content",
)
_DEFAULTS: dict[str, tuple[Shape, str]] = {
    "settings": (SETTINGS, "Default settings of language calls."),
    "instructions": (
        ListOf(_INSTRUCTION, single=True),
        "System messages for language calls that have none. The outermost win.",
    ),
    "middleware": (
        ListOf(
            Variants({each.name[0].lower() + each.name[1:]: each for each in _MIDDLEWARE}),
            single=True,
        ),
        "Middleware for language calls, outermost first.",
    ),
}
_SPLIT_TARGET = Record(
    "SplitTarget",
    "One target of a split. Its share of the routing keys is its weight over the sum of them all.",
    {
        "model": (_NAME, "A model, or another alias."),
        "weight": (Number((0, 10**9)), "Its weight. With 0 it gets no call."),
    },
    required=("model", "weight"),
)
_LINK: dict[str, tuple[Shape, str]] = {
    "model": (_NAME, "The id that it stands for: a model, or another alias."),
    "split": (
        ListOf(_SPLIT_TARGET),
        "In place of `model`: targets that share the calls, by a hash of the routing key.",
    ),
    "failover": (
        ListOf(_NAME, single=True),
        "The ids to try, in order, when the model is overloaded or down.",
    ),
    "description": (Text(), "What it is for, shown in listings."),
}
_LANGUAGE_ALIAS = Record(
    "LanguageAlias",
    "A name for a language model.",
    {**_LINK, **_DEFAULTS, "prune": (PRUNE, "The default pruning policy."), **MODEL.keys},
    one_of=("model", "split"),
    shorthand="model",
    check=checks.check_split,
)
_ALIAS = Record(
    "Alias",
    "A name for a model of any other kind.",
    {
        **_LINK,
        "settings": (REQUEST_SETTINGS, "Default settings."),
        "catalogId": MODEL.keys["catalogId"],
        "facts": MODEL.keys["facts"],
    },
    one_of=("model", "split"),
    shorthand="model",
    check=checks.check_split,
)
ENDPOINT_KEYS: dict[str, tuple[Shape, str]] = {
    "api": (
        ListOf(Choice(tuple(DIALECT_KINDS)), single=True),
        "The endpoint's dialect, or all that it speaks with the preferred one first.",
    ),
    "baseUrl": (Text(checks.check_url), "The endpoint's URL, without credentials."),
    "apiKeyEnv": (Text(checks.check_variable), "The variable from which callers read the key."),
    "kinds": (
        ListOf(Choice((*KINDS, *SYNONYMS))),
        "What the endpoint offers. Default: as its dialect does.",
    ),
    "catalogProvider": (
        Choice(tuple(BUILT_IN)),
        "The built-in provider whose catalog rows describe the endpoint's models. With `azure`, "
        "`bedrock` or `vertex`, the endpoint needs no `api` or `baseUrl` of its own.",
    ),
    "region": (
        Text(checks.check_label),
        "For Bedrock and Vertex: the region, or Vertex's location.",
    ),
    "project": (Text(checks.check_project), "For Vertex: the Google Cloud project."),
    "resourceName": (Text(checks.check_label), "For Azure: the resource, as in its host name."),
    "apiVersion": (Text(checks.check_label), "For Azure: the `api-version` of calls."),
}
_PROVIDER = Record(
    "Provider",
    "An endpoint of one's own (`api` and `baseUrl`), a set of aliases, or both. Under a built-in "
    "provider's name, the endpoint's keys change that provider.",
    {
        **ENDPOINT_KEYS,
        **{
            table: (
                Table(_LANGUAGE_ALIAS if kind == "language" else _ALIAS),
                f"Aliases of {kind} models.",
            )
            for table, kind in TABLES.items()
        },
        "files": (_NAME, "The provider that takes file uploads. Default: the fallback's."),
        "skills": (_NAME, "The provider that takes skill uploads. Default: the fallback's."),
        "fallbackProvider": (_NAME, "The provider that gets every name with no alias here."),
    },
)
CONFIG = Record(
    "Config",
    "A callprep model registry. Keys that start with `x-` are ignored, and can hold YAML anchors.",
    {
        "defaultProvider": (_NAME, "Takes ids that name no provider. Default: `gateway`."),
        "separator": (_NAME, "What stands between provider and model. Default: `:`."),
        "providers": (Table(_PROVIDER), "Providers by id, beside the built-in ones."),
        **_DEFAULTS,
        "embeddingSettings": (REQUEST_SETTINGS, "Default settings of embedding calls."),
        "models": (
            Table(MODEL),
            "Facts by a model's id on the wire, as `provider:model` or alone for any provider.",
        ),
        "catalog": (
            _FILLED,
            "A JSON file in the format of LiteLLM's model table, relative to this file. Its rows "
            "replace those of the built-in catalog.",
        ),
    },
    ignored=r"^(x-|\$schema$)",
)
