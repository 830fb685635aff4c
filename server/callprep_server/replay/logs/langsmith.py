"""Read LangSmith's runs, as its API, its SDK and its command line give them."""

from callprep_server.codec.jsontext import dig, objects, string
from callprep_server.replay.logs import calls, langchain
from callprep_server.replay.logs.calls import LoggedCall, Row, Unreadable

NAME = "LangSmith"
_OTHER_TYPES = "chain tool retriever embedding prompt parser"


def claims(row: Row) -> bool:
    """Whether a row is a run."""
    return "run_type" in row or "runType" in row


def read(row: Row) -> LoggedCall | None:
    """The call, if the run is of a model and did not fail."""
    row = calls.folded(row)
    if not calls.is_kind(row["runtype"], "llm", _OTHER_TYPES) or row.get("error"):
        return None
    body, extra = calls.decoded(row.get("inputs")), calls.folded(row.get("extra"))
    if not isinstance(body, dict) or body.keys().isdisjoint(calls.HISTORY_KEYS):
        raise Unreadable("this run's inputs have no messages, or were not exported")
    parameters, metadata = calls.folded(extra.get("invocationparams")), extra.get("metadata")
    if messages := body.get("messages"):
        # LangChain logs a batch of histories, though each run has one.
        body["messages"] = messages[0] if isinstance(messages[0], list) else messages
        beside = {"tools": parameters.get("tools"), "cache_control": parameters.get("cachecontrol")}
        body = langchain.chat_body({key: each for key, each in beside.items() if each} | body)
    outputs = calls.folded(row.get("outputs"))
    batch = outputs.get("generations") or [[]]
    answer = next((dig(each, "message", "kwargs") for each in objects(batch[0])), None)
    totals = {"prompt_tokens": row.get("prompttokens")}
    totals["prompt_tokens_details"] = row.get("prompttokendetails")
    return calls.request(
        body,
        model=string(calls.first(calls.folded(metadata) | parameters, "lsmodelname", "model")),
        time=calls.seconds(row.get("starttime")),
        billed=calls.usage_in(outputs) or calls.usage_in(answer) or calls.usage_of(totals),
        id=string(calls.first(row, "id", "runid")),
        has_lost_markers=True,
        is_respelled=True,
    )
