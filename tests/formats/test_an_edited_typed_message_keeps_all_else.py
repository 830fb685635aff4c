"""Most edits take a typed message through JSON and back. Only what the edit names may change."""

import pytest

from callprep.options import prune_options
from callprep.v1 import messages_pb2, pruning_pb2
from callprep_server.pruning.wording import EMPTY_ERROR
from tests.service.preparing import service_of

THINKING = {"anthropic": {"thinking": {"type": "enabled", "budgetTokens": 2000}}}
CLAUDE = {"model": "anthropic:claude-sonnet-4-5", "settings": {"providerOptions": THINKING}}
NUMBERS = r'{"b": 1.0, "a": [1e400, -0, 0.10000000000000000555, 18446744073709551617, "\u00e9\/"]}'
OPTIONS = r'{ "mine": {"half": "\ud83d", "odd": ' + NUMBERS + "} }"
FILES = [
    {"data": b"\x00\xff%PDF"},
    {"data": b"\x00\xff%PDF", "tagged": True},
    {"base64": "JVBERg=="},
    {"url": "https://mill.test/a.pdf"},
    {"reference": {"ids": {"anthropic": "file_1", "openai": "file-2"}}},
    {"text": "", "tagged": True},
]
THOUGHT = {
    "reasoning": {"text": ""},
    "provider_options_json": '{"anthropic": {"redactedData": "QUJD"}}',
}


@pytest.fixture(scope="module")
def prune():
    service = service_of(agent=CLAUDE)

    def prune(messages, model="my:agent"):
        options = prune_options(model=model)
        request = pruning_pb2.PruneMessagesRequest(messages=messages, options=options)
        answer = service.prune_messages(request.SerializeToString())
        return list(pruning_pb2.PruneMessagesResponse.FromString(answer.payload).messages)

    return prune


def message(role, *parts, **fields):
    return messages_pb2.ModelMessage(role=f"ROLE_{role.upper()}", parts={"parts": parts}, **fields)


def text(said):
    return {"text": {"text": said}}


def file(data, **fields):
    return {"file": {"data": data, "media_type": "application/pdf", **fields}}


def call(id, **fields):
    return {"tool_call": {"tool_call_id": id, "tool_name": "read", "input_json": "{}", **fields}}


def result(id, **output):
    return {"tool_result": {"tool_call_id": id, "tool_name": "read", "output": output}}


def approval(id, **fields):
    return {"tool_approval_request": {"approval_id": f"ok_{id}", "tool_call_id": id, **fields}}


ASKED = message("user", text("Go."))


@pytest.mark.parametrize("summary", [None, False, True])
def test_thinking_moves_to_the_front_and_the_other_parts_stay_as_they_are(prune, summary):
    others = [
        text("So.") | {"provider_options_json": OPTIONS},
        *(file(data, filename="") for data in FILES),
        {"custom": {"kind": "mine.note"}},
        call("a", input_json=NUMBERS, provider_executed=False),
        approval("a", reason="", is_automatic=False, input_schema_input_json=NUMBERS),
    ]
    fields = {"summary": summary, "provider_options_json": OPTIONS}
    late = message("assistant", others[0], THOUGHT, *others[1:], **fields)
    assert prune([ASKED, late])[1] == message("assistant", THOUGHT, *others, **fields)


def test_a_mended_result_leaves_those_beside_it_as_they_are(prune):
    items = [*map(file, FILES), file({"file_id": "file_1"}), {"custom": {}}]
    others = [
        {"tool_approval_response": {"approval_id": "ok_b", "provider_executed": False}},
        result("b", execution_denied={}),
        result("c", execution_denied={"reason": ""}),
        result("d", text=""),
        result("e", json=NUMBERS, provider_options_json=OPTIONS),
        result("f", error_json="null"),
        result("g", content={}),
        result("h", content={"items": items}),
    ]
    calls = message("assistant", THOUGHT, *map(call, "abcdefgh"), approval("b"))
    sent = prune([ASKED, calls, message("tool", result("a", error_text=""), *others)])
    assert sent[2] == message("tool", result("a", error_text=EMPTY_ERROR), *others)


def test_an_empty_text_that_changes_its_role_is_still_a_text(prune):
    late = messages_pb2.ModelMessage(role="ROLE_SYSTEM", text="")
    history = [ASKED, message("assistant", text("Done.")), late, ASKED]
    sent = prune(history, "google:gemini-2.5-flash")
    assert sent[2] == messages_pb2.ModelMessage(role="ROLE_USER", text="")
