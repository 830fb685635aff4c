"""Read LiteLLM's spend logs, and the payloads that its logging callbacks write.

A spend log has the request under `proxy_server_request`, with the middle of each long text left
out. A filler of the same length goes there, so that sizes are about right.
"""

import re

from callprep_server import limits
from callprep_server.codec.jsontext import dig, string
from callprep_server.replay.logs import calls
from callprep_server.replay.logs.calls import LoggedCall, Row, Unreadable

NAME = "LiteLLM"
_FILLER = "(not in the log) "
_SHORTENED = (
    "LiteLLM shortened long texts in its log. They count at their logged lengths, but stumbles on "
    "what is missing cannot be seen. Raise MAX_STRING_LENGTH_PROMPT_IN_DB in its environment."
)
_REDACTED = "redacted-by-litellm"
_GAP = re.compile(rb'\.\.\. \(litellm_truncated skipped (\d{1,12}) chars[^"]{0,400}?\) \.\.\.')
_MODEL_CALL = re.compile(r"completion|responses|messages|generate_content|pass_?through|^$")


def claims(row: Row) -> bool:
    """Whether a row is LiteLLM's."""
    return "proxy_server_request" in row or ("call_type" in row and "startTime" in row)


def read(row: Row) -> LoggedCall | None:
    """The call, if the row is of one that a language model answered."""
    is_from_cache = str(row.get("cache_hit")).lower() == "true"
    is_model_call = _MODEL_CALL.search(string(row.get("call_type")))
    if not is_model_call or is_from_cache or row.get("status") == "failure":
        return None
    body = calls.decoded(row.get("proxy_server_request")) or {}
    body = calls.decoded(body.get("body", body))
    if body.keys().isdisjoint(calls.HISTORY_KEYS):
        body = (row.get("model_parameters") or {}) | {
            "messages": calls.decoded(row.get("messages"))
        }
    history = calls.first(body, *calls.HISTORY_KEYS)
    if not history or _REDACTED in (history, dig(history[0], "content")):
        raise Unreadable(
            "LiteLLM kept no prompt; set store_prompts_in_spend_logs, with no redaction"
        )
    usage = calls.folded(row.get("metadata")).get("usageobject")
    call = calls.request(
        # The body names a group of the proxy's, and the row the model that answered.
        body | {"model": row.get("model") or body.get("model")},
        time=calls.seconds(row.get("startTime")),
        billed=calls.usage_of(usage or dig(calls.decoded(row.get("response")), "usage") or row),
        id=string(calls.first(row, "request_id", "id")),
    )
    fields, *messages = texts = [calls.encode(call.fields), *call.messages]
    if missing := sum(int(length) for text in texts for length in _GAP.findall(text)):
        limits.check("characters left out of the log", missing, limits.MAX_REQUEST_BYTES)
        fields, *messages = (_GAP.sub(_filler, text) for text in texts)
        return call._replace(
            fields=calls.decoded(fields.decode()), messages=messages, caveat=_SHORTENED
        )
    return call


def _filler(gap: re.Match[bytes]) -> bytes:
    return _FILLER.encode() * (int(gap[1]) // len(_FILLER))
