import copy
import dataclasses
import inspect
import json
import pickle
import subprocess
import sys
from types import MappingProxyType

import grpc
import pytest

import callprep
from callprep import AsyncClient, CallprepError, Client
from callprep._transport import MAX_REQUEST_BYTES
from callprep.v1.models_pb2 import ListModelsRequest
from callprep_server import limits
from tests.client.samples import example, history, step, user
from tests.support.typed import to_proto


def test_the_input_is_never_changed_and_untouched_messages_are_the_callers_own(either):
    messages = example()
    result = either.prune_messages(messages, reasoning="all", tool_calls="before-last-message")

    assert messages == example()
    assert [m["role"] for m in result.messages] == [
        *("system", "user", "assistant", "user", "assistant", "tool")
    ]
    assert result.messages[0] is messages[0]
    assert result.messages[2]["content"] == [messages[4]["content"][1]]
    assert result.messages[2]["content"][0] is messages[4]["content"][1]
    assert (result.report.messages_before, result.report.messages_after) == (8, 6)


def test_the_lists_that_come_back_are_new_even_when_nothing_is_pruned(client):
    body = {"model": "gpt-4o", "messages": [user("Hi")]}
    client.prune_request(body, format="openai-chat").request["messages"].append(user("More"))
    client.prune_messages(body["messages"]).messages.append(user("More"))
    assert body["messages"] == [user("Hi")]


def nested(levels):
    value = []
    for _ in range(levels):
        value = [value]
    return value


@pytest.mark.parametrize(
    "value",
    [b"\x00\xff", "cut \ud83d", 2**200, 1.0, nested(180), (1, 2), ["\udc00", float("inf"), b"x"]],
    ids=["bytes", "surrogate", "big", "float", "deep", "tuple", "mixed"],
)
def test_awkward_values_survive_beside_an_edit(client, value):
    messages = [user("Go"), *step(0)]
    messages[1]["content"][2]["input"] = {"value": value}
    for result in (
        client.prune_messages(messages, reasoning="all"),
        client.conversation(reasoning="all").prune(messages),
    ):
        assert [part["type"] for part in result.messages[1]["content"]] == ["text", "tool-call"]
        assert result.messages[1]["content"][1]["input"]["value"] is value


def test_an_output_with_a_lone_surrogate_can_be_shortened(client):
    messages = history(1)
    messages[2]["content"][0]["output"]["value"] = "\ud83d " + "word " * 5000
    result = client.prune_messages(messages, max_input_tokens=500)
    output = result.messages[2]["content"][0]["output"]["value"]
    assert output[1:].startswith(" word")
    assert len(output) < 5000


def test_other_containers_and_dataclasses_are_read_as_their_json(client):
    @dataclasses.dataclass
    class Reply:
        role: str
        content: tuple

    text = {"type": "text", "text": "Hi"}
    parts = ({"type": "reasoning", "text": "hm"}, text)
    messages = (
        MappingProxyType({"role": "assistant", "content": parts}),
        Reply("assistant", parts),
    )
    result = client.prune_messages(iter(messages), reasoning="all")
    assert result.messages == [{"role": "assistant", "content": [text]}] * 2


def test_protos_come_back_as_protos_that_equal_the_pruned_dicts(either):
    options = {"reasoning": "before-last-message", "max_input_tokens": 600}
    protos = [to_proto(message) for message in history(12)]
    before = copy.deepcopy(protos)
    result = either.prune_messages(protos, **options)

    assert result.report.tokens_after <= 600 < result.report.tokens_before
    assert result.messages == [
        to_proto(message) for message in either.prune_messages(history(12), **options).messages
    ]
    assert result.messages[0] is protos[0]
    assert protos == before


@pytest.mark.parametrize("kind", [str, bytes])
def test_json_text_comes_back_as_text(either, kind):
    text = '{"n": 1.10, "messages": [{"role": "user", "content": "é"}]}'
    body = text if kind is str else text.encode()
    result = either.prune_request(body, format="openai-chat")
    assert type(result.request) is kind
    assert json.loads(result.request, parse_float=str) == json.loads(text, parse_float=str)


def test_a_history_past_grpcs_default_limit_goes_and_comes_back(either):
    body = json.dumps([user("x" * 5_000_000)])
    assert json.loads(either.prune_request(body, format="ai-sdk").request) == json.loads(body)


def test_a_request_past_the_servers_limit_is_refused_with_its_size(client):
    assert MAX_REQUEST_BYTES == limits.MAX_REQUEST_BYTES
    with pytest.raises(CallprepError) as caught:
        client.prune_messages([user("x" * MAX_REQUEST_BYTES)])
    assert caught.value.reason == "LIMIT_EXCEEDED"
    assert int(caught.value.metadata["value"]) > int(caught.value.metadata["limit"])


def test_a_message_that_holds_itself_is_refused(client):
    message = user("Hi")
    message["again"] = message
    with pytest.raises(CallprepError, match="holds itself"):
        client.prune_messages([message])


@pytest.mark.parametrize(
    ("call", "field"),
    [
        (lambda c: c.prune_messages([], reasoning="All"), "reasoning"),
        (lambda c: c.prune_messages([], tool_calls=[{"type": "al"}]), "toolCalls[0].type"),
        (lambda c: c.prune_messages([], toolCalls="all"), "toolCalls"),
        (lambda c: c.prune_messages([], model="\ud83d"), "model"),
        (lambda c: c.prune_messages([], pinned_tools="read"), "pinnedTools"),
        (lambda c: c.prune_messages({"messages": []}), "messages"),
        (lambda c: c.prune_messages([user("Hi"), user([object()])]), "messages[1].content[0]"),
        (lambda c: c.prune_messages([to_proto(user("Hi")), user("Hi")]), "messages[1]"),
        (lambda c: c.prune_messages([{"content": "Hi"}]), "messages[0].role"),
        (lambda c: c.prune_request({}, format="openai"), "format"),
        (lambda c: c.prune_request(None, format="gemini"), "request"),
        (lambda c: c.prune_request(b"\xff", format="gemini"), "request"),
        (lambda c: c.prune_request({"tools": [object()]}, format="anthropic"), "tools[0]"),
        (lambda c: c.conversation(max_input_tokens="8000"), "maxInputTokens"),
        (lambda c: c.conversation().prune([user(object())]), "messages[0].content"),
        (lambda c: c.resolve_model("openai:gpt-4o", kind="chat"), "kind"),
        (lambda c: c.list_models(kind="chat"), "kind"),
    ],
)
def test_a_bad_argument_is_invalid_argument_with_its_path(either, call, field):
    with pytest.raises(CallprepError) as caught:
        call(either)
    assert caught.value.code is grpc.StatusCode.INVALID_ARGUMENT
    assert caught.value.metadata["field"] == field


def test_an_error_has_the_servers_code_reason_and_metadata_and_can_be_pickled(either):
    with pytest.raises(CallprepError) as caught:
        either.resolve_model("opnai:gpt-4o")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.reason) == (grpc.StatusCode.NOT_FOUND, "NO_SUCH_PROVIDER")
    assert error.metadata["providerId"] == "opnai"
    assert "opnai" in str(error)


def test_a_resolved_model_has_its_settings_as_a_dict(either):
    model = either.resolve_model("openai:gpt-4o", settings={"temperature": 0})
    assert (model.provider, model.model_id) == ("openai", "gpt-4o")
    assert model.settings == {"temperature": 0}


def test_list_models_follows_every_page(either, monkeypatch):
    monkeypatch.setattr("callprep._calls._PAGE_SIZE", 7)
    total = either.call("ListModels", ListModelsRequest(provider="openai")).total_size
    listed = either.list_models(provider="openai")
    assert len({(model.id, model.kind) for model in listed}) == len(listed) == total > 7


def test_both_clients_have_the_same_methods_and_parameters():
    def surface(cls):
        public = {name: getattr(cls, name) for name in vars(cls) if name[0] != "_"}
        public.pop("hook_boto3", None)  # boto3 has no async client.
        return {name: inspect.signature(method).parameters for name, method in public.items()}

    def text(cls):
        return {name: str(list(each.values())) for name, each in surface(cls).items()}

    assert text(Client) == text(AsyncClient)


def test_every_exported_name_loads():
    assert all(getattr(callprep, name).__name__ == name for name in callprep.__all__)


def test_options_errors_and_messages_import_without_grpc():
    code = (
        "import sys, callprep.options, callprep.errors, callprep.methods, callprep.v1.pruning_pb2;"
        "sys.exit('grpc' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
