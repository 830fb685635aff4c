"""OpenAI's GPT and o-series."""

import re
from typing import NamedTuple

from callprep_server.providers.family import Family, Route, Rules, template_rules
from callprep_server.pruning.profile import CallIds, Limits, Names
from callprep_server.tokens.costs import InputRoom, TokenCosts, shared_window
from callprep_server.tokens.images import by_detail, patched, tiled
from callprep_server.tokens.vocabularies import Encoding

_O_SERIES = r"(?:^|(?<=[/:.]))o\d(?:-|$)|gpt-oss"
NAME = re.compile(rf"\bgpt-\d|gpt-4|computer-use-preview|{_O_SERIES}")

_HIGH = patched(1.2, 2500)
_IMAGES = (
    (r"4o-mini", tiled(2833, 5667)),
    (r"o4-mini", patched(1.72, 1536)),
    (r"-mini", patched(1.62, 1536)),
    (r"-nano", patched(2.46, 1536)),
    (r"gpt-[34]|computer-use", tiled(85, 170)),
    (r"\bo[13]\b", tiled(75, 150)),
    (r"gpt-5(?:\.1)?(?![.\d])", tiled(70, 140)),
    (r"gpt-5\.[234](?!\d)", by_detail(_HIGH, original=patched(1.2, 10_000))),
    # From here on, an image keeps its size unless the request says otherwise.
    (r"gpt-5\.5(?!\d)", by_detail(patched(1.2, 10_000), high=_HIGH, low=_HIGH)),
    (r"", by_detail(patched(1.2, 30_000), high=_HIGH, low=_HIGH)),
)
# In Chat Completions, a reasoning model's tools have a longer preamble.
_REASONING_COSTS = {"openai-chat": {"tools": 100}}
_LONGEST_ANSWER = 128_000
_CHAT_IDS = CallIds(re.compile(r".{1,40}", re.DOTALL))
_RESPONSES_IDS = CallIds(re.compile(r".{1,64}", re.DOTALL))
_AT_OPENAI: Rules = {
    "tool_names": Names(re.compile(r"[^A-Za-z0-9_-]")),
    "checks_image_kinds": True,
    "limits": Limits(images=1500),
}
_IN_CHAT: Rules = {
    "call_ids": _CHAT_IDS,
    "rejects_empty_call_list": True,
    "speaker_names": Names(re.compile(r"[\s<|\\/>]")),
    "max_calls": 128,
}
_IN_RESPONSES: Rules = {
    "call_ids": _RESPONSES_IDS,
    "checks_item_ids": True,
    "longest_arguments": 1_048_576,
}
# The first row that matches counts. A model with no row does not reason.
_EFFORTS = (
    (r"o\d+(-|$)|gpt-5-codex", "low medium high"),
    (r"gpt-5-chat", ""),
    (r"gpt-5\.\d-chat", "medium"),
    (r"gpt-5-pro", "high"),
    (r"gpt-5\.\d-pro", "medium high xhigh"),
    (r"gpt-5(-|$)", "minimal low medium high"),
    (r"gpt-5\.(1-codex-max|2-codex)", "low medium high xhigh"),
    (r"gpt-5\.1-codex", "low medium high"),
    (r"gpt-5\.1", "none low medium high"),
    (r"gpt-5\.[1-5]", "none low medium high xhigh"),
    (r"gpt-(5\.6|6-sol|6-luna|6\.1-terra)", "none low medium high xhigh max"),
    (r"gpt-([5-9]|\d\d+(?<!35))(\.|-|$)", "low medium high xhigh max"),
)


class Gpt(NamedTuple):
    """The settings that a model takes. Another maker's counts as one that does not reason."""

    reasons: bool
    efforts: list[str]  # Empty: not known.
    chat_tools_need_no_reasoning: bool
    rejects_effort: bool  # Known to reject an effort, which is not known of another maker's model.
    takes_stop: bool
    takes_cache_retention: bool
    takes_cache_breakpoints: bool
    is_open: bool  # It has open weights, so OpenAI does not serve it.
    searches: bool  # It has a web search built in, and takes no temperature.

    @classmethod
    def of(cls, model_id: str) -> "Gpt":
        """Read an id in lower case."""
        name = model_id.rpartition("/")[2].rpartition("openai.")[2]
        efforts = next((row.split() for pattern, row in _EFFORTS if re.match(pattern, name)), [])
        return cls(
            bool(efforts),
            efforts,
            chat_tools_need_no_reasoning=bool(re.match(r"gpt-(5\.[4-9](?!-pro)|6)", name)),
            rejects_effort=bool(re.match(r"(chat)?gpt-[34]", name)),
            takes_stop=not re.match(
                r"o3(?!-mini)|o4|gpt-5(?!\.|-chat)|gpt-6(-luna|\.3-astra)", name
            ),
            takes_cache_retention=not re.match(r"gpt-[6-9]", name),
            takes_cache_breakpoints=bool(re.match(r"gpt-(5\.[6-9]|[6-9])", name)),
            is_open="gpt-oss" in model_id,
            searches="search-preview" in name,
        )


def _rules(route: Route) -> Rules:
    model = Gpt.of(route.model_id)
    if model.is_open:
        return template_rules(route)
    if own := {"openai-chat": _IN_CHAT, "openai-responses": _IN_RESPONSES}.get(route.api):
        return {
            **_AT_OPENAI,
            **own,
            "takes_cache_breakpoints": model.takes_cache_breakpoints,
            # Azure's versions are dates, or else words such as `preview`.
            "rejects_developer_role": route.host == "azure" and "2" < route.version < "2024-12",
        }
    return {}


def _input_room(model_id: str) -> InputRoom:
    """From GPT-5 on, the longest answer is set aside from the window whatever the request asks."""
    if re.search(r"chat|spark", model_id):
        return shared_window
    is_small = re.search(r"gpt-5(?:\.[0-3])?(?![.\d])|gpt-5.*-(?:mini|nano)", model_id)
    window = 400_000 if is_small else 1_050_000

    def room(limit: int, answer: int) -> int:
        # A listed limit is the input's own, or the whole window.
        return min(limit, max(window, limit) - max(answer, _LONGEST_ANSWER))

    return room


def family(model_id: str) -> Family:
    api = "openai-responses"
    image = next(rule for pattern, rule in _IMAGES if re.search(pattern, model_id))
    if re.search(r"\bgpt-(?:3|4(?![o.\d]))", model_id):
        return Family(
            "gpt-4", api, TokenCosts(Encoding("cl100k_base"), exact=True, image=image), _rules
        )
    if re.search(r"gpt-4|computer-use-preview", model_id):
        return Family("gpt-4o", api, TokenCosts(Encoding(), exact=True, image=image), _rules)
    if Gpt.of(model_id).is_open:  # Its template has a system prompt.
        costs = TokenCosts(Encoding(), exact=True, request=68, tools=40, schema=50, image=image)
        return Family("o-series", api, costs, _rules)
    if re.search(_O_SERIES, model_id):
        costs = TokenCosts(Encoding(), exact=True, image=image)
        return Family("o-series", api, costs, _rules, _REASONING_COSTS)
    costs = TokenCosts(
        Encoding(), exact=True, call=15, tools=18, image=image, input_room=_input_room(model_id)
    )
    return Family("gpt-5", api, costs, _rules, _REASONING_COSTS)
