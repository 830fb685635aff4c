"""Citations, references to tools and hosted calls mean nothing without what they stand for."""

import json

import pytest

from tests.support.calls import pruned, user
from tests.support.channels import every_way
from tests.support.pruner import new_service, prune, prune_by_edits
from tests.support.routes import Route

SONNET = "claude-sonnet-4-6"
CLAUDE = Route("anthropic", SONNET, "claude")
CLAUDE_BY_SDK = Route("ai-sdk", f"anthropic:{SONNET}", "claude")
CONVERSE = Route("bedrock-converse", f"us.anthropic.{SONNET}", "claude")
typed_or_not = pytest.mark.parametrize("typed", [False, True])


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def text(said, **fields):
    return {"type": "text", "text": said, **fields}


def web_citation(url):
    return {"type": "web_search_result_location", "url": url, "encrypted_index": "aW5kZXg="}


def searched(number):
    """A turn that searches, and cites what it found."""
    id, url = f"srvtoolu_{number}", f"https://mill.test/{number}"
    found = [{"type": "web_search_result", "url": url, "encrypted_content": "QUJD" * 300}]
    return assistant(
        {"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "rye"}},
        {"type": "web_search_tool_result", "tool_use_id": id, "content": found},
        text(f"Mill {number} has rye.", citations=[web_citation(url)]),
    )


def body_of(*messages, **fields):
    return {"model": SONNET, "max_tokens": 100, "messages": list(messages), **fields}


def cited(body):
    """The texts that have citations."""
    blocks = [b for m in body["messages"] if type(m["content"]) is list for b in m["content"]]
    return [block["text"] for block in blocks if "text" in block and "citations" in block]


def test_a_citation_goes_with_its_own_search_and_its_text_stays():
    body = body_of(user("Rye?"), searched(1), user("More?"), searched(2), user("Thanks."))
    assert prune(CLAUDE, body).body == body
    answer = prune(CLAUDE, body, tool_calls="before-last-2-messages")
    assert answer.body["messages"][1] == assistant(text("Mill 1 has rye."))
    assert cited(answer.body) == ["Mill 2 has rye."]
    assert answer.report.tokens_after == prune(CLAUDE, answer.body).report.tokens_before
    assert prune_by_edits(CLAUDE, body, tool_calls="before-last-2-messages") == answer


def test_a_citation_whose_search_never_came_goes():
    body = body_of(user("Rye?"), assistant(searched(1)["content"][-1]), user("Thanks."))
    assert cited(prune(CLAUDE, body).body) == []


@every_way
def test_no_cut_leaves_a_citation_without_its_search(way):
    messages = [user("Rye?")]
    send = way(new_service(), CLAUDE, body_of(), max_input_tokens=2500)
    for number in range(12):
        again = text(f"Again {number}.", citations=[web_citation("https://mill.test/0")])
        messages = [*messages, searched(number), user("And?"), assistant(again), user("More?")]
        sent = send(messages).body
        assert sent == prune(CLAUDE, body_of(*messages), max_input_tokens=2500).body
        assert (f"Again {number}." in cited(sent)) == ('"srvtoolu_0"' in json.dumps(sent))
    assert "Again 11." in json.dumps(sent)
    assert "Again 11." not in cited(sent)


def test_losing_a_document_voids_the_citations_of_later_ones_only():
    def document(said):
        return {"type": "document", "source": {"type": "text", "data": said}}

    def citing(index):
        return text(f"{index}", citations=[{"type": "char_location", "document_index": index}])

    body = body_of(
        user([document("first"), text("Fetch.")]),
        assistant({"type": "tool_use", "id": "a", "name": "get", "input": {}}),
        user([{"type": "tool_result", "tool_use_id": "a", "content": [document("second")]}]),
        assistant(text("Got it.")),
        user([document("third"), text("Compare.")]),
        assistant(*map(citing, range(3))),
        user("Thanks."),
    )
    assert prune(CLAUDE, body).body == body
    assert cited(prune(CLAUDE, body, tool_calls="all").body) == ["0"]


def test_a_citation_of_a_fetched_document_stays_as_long_as_the_fetch_does():
    document = {"type": "document", "source": {"type": "text", "data": "Rye: 3"}}
    fetched = {"type": "web_fetch_result", "url": "https://mill.test", "content": document}
    turn = assistant(
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_fetch", "input": {}},
        {"type": "web_fetch_tool_result", "tool_use_id": "srvtoolu_1", "content": fetched},
        text("3.", citations=[{"type": "char_location", "document_index": 0}]),
    )
    body = body_of(user("Price?"), turn, user("So?"), assistant(text("Yes.")), user("Thanks."))
    assert prune(CLAUDE, body).body == body
    assert prune(CLAUDE, body, tool_calls="all").body["messages"][1] == assistant(text("3."))


def test_a_converse_citation_becomes_its_text():
    document = {"document": {"name": "Prices", "format": "txt", "source": {"text": "Rye: 3"}}}
    location = {"documentChar": {"documentIndex": 0}}
    citing = {
        "citationsContent": {"content": [{"text": "3."}], "citations": [{"location": location}]}
    }
    messages = [
        user([{"text": "Price?"}]),
        assistant({"toolUse": {"toolUseId": "a", "name": "get", "input": {}}}),
        user([{"toolResult": {"toolUseId": "a", "content": [document]}}]),
        assistant(citing),
        user([{"text": "Thanks."}]),
    ]
    body = {"modelId": CONVERSE.model, "messages": messages}
    assert prune(CONVERSE, body).body == body
    assert prune(CONVERSE, body, tool_calls="all").body["messages"][1] == assistant({"text": "3."})


def hosted(id, output=()):
    call = {"toolCallId": id, "toolName": "web_search"}
    return [
        {"type": "tool-call", **call, "input": {}, "providerExecuted": True},
        {"type": "tool-result", **call, "output": {"type": "json", "value": list(output)}},
    ]


@typed_or_not
def test_a_citation_in_the_sdks_messages_goes_with_its_search(typed):
    url = "https://mill.test"
    said = text("Rye.", providerOptions={"anthropic": {"citations": [web_citation(url)]}})
    turn = assistant(*hosted("srvtoolu_1", [{"url": url}]), said)
    body = {"messages": [user("Rye?"), turn, user("So?"), assistant(text("Yes.")), user("Bye.")]}
    assert prune(CLAUDE_BY_SDK, body, typed=typed).body == body
    sent = prune(CLAUDE_BY_SDK, body, typed=typed, tool_calls="all").body
    assert sent["messages"][1] == assistant(text("Rye.", providerOptions={"anthropic": {}}))


@typed_or_not
@pytest.mark.parametrize(
    ("model", "known"),
    [
        (f"anthropic:{SONNET}", "srvtoolu_1"),
        ("openai:gpt-5", "ws_1"),
        ("google:gemini-2.5-pro", None),
        ("groq:llama-3.3-70b-versatile", None),
    ],
)
@pytest.mark.parametrize("id", ["srvtoolu_1", "ws_1"])
def test_a_hosted_call_goes_only_to_the_provider_that_ran_it(model, known, id, typed):
    body = {"messages": [user("News?"), assistant(*hosted(id), text("Calm.")), user("More.")]}
    sent, report = prune(Route("ai-sdk", model, ""), body, typed=typed)
    assert sent["messages"][1] == (body["messages"][1] if id == known else assistant(text("Calm.")))
    assert not report.problems


def test_a_reference_to_a_tool_goes_where_the_body_shows_that_it_is_not_declared():
    def found(*names):
        references = [{"type": "tool_reference", "tool_name": name} for name in names]
        search = {"tool_use_id": "srvtoolu_1", "content": {"tool_references": references}}
        return [
            user("Plan."),
            assistant(
                {"type": "server_tool_use", "id": "srvtoolu_1", "name": "find", "input": {}},
                {"type": "tool_search_tool_result", **search},
                {"type": "tool_use", "id": "a", "name": "pay", "input": {}},
            ),
            user([{"type": "tool_result", "tool_use_id": "a", "content": references}]),
        ]

    tools, both = [{"name": "pay", "input_schema": {}}], found("gone", "pay")
    assert pruned(body_of(*both, tools=tools), "anthropic")["messages"] == found("pay")
    assert pruned(both, "anthropic") == both
    from_a_server = body_of(*both, tools=[*tools, {"type": "mcp_toolset"}])
    assert pruned(from_a_server, "anthropic") == from_a_server
