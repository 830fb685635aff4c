"""The endpoint's API, the model's family and its host each bring their own rules."""

import pytest

from callprep_server.service import Service
from tests.registry.configs import registry_of
from tests.support.calls import CHAT, pruned, user
from tests.support.checker.rules import problems
from tests.support.histories.foreign import made_on
from tests.support.histories.sketch import draw
from tests.support.pruner import prune
from tests.support.routes import Route

CONFIG = """
providers:
  local: {api: openai-chat, baseUrl: "http://127.0.0.1:1/v1"}
models:
  local:house: {family: qwen}
"""


def profile(route):
    registry = registry_of(CONFIG)
    return prune(route, draw(route, "user:go"), through=Service(lambda: registry)).report.profile


def test_the_endpoint_decides_the_api():
    assert profile(Route("ai-sdk", "openai:gpt-4o", "openai")) == "openai-responses/gpt-4o"
    assert profile(Route("ai-sdk", "local:gpt-4o", "openai")) == "openai-chat/gpt-4o"


def test_a_config_can_name_the_family():
    assert profile(Route("ai-sdk", "local:house", "qwen")) == "openai-chat/qwen"


@pytest.mark.parametrize(
    "route",
    [
        Route("openai-chat", "mistral-large-latest", "mistral", provider="mistral"),
        Route("openai-chat", "kimi-k2.5", "kimi", provider="moonshotai"),
        Route("openai-chat", "deepseek-reasoner", "deepseek", provider="deepseek"),
    ],
    ids=str,
)
def test_a_bare_id_gets_the_rules_of_its_makers_api(route):
    bodies = [made_on(source, route, seed) for source in ("claude", "gemini") for seed in range(5)]
    assert any(problems(route, body) for body in bodies)
    for body in bodies:
        assert prune(route, body, model=None).body == prune(route, body).body


@pytest.mark.parametrize(
    ("model", "runs_template"),
    [("Mistral-Nemo-Instruct-2407", True), ("mistral-large-latest", False)],
)
def test_mistrals_published_weights_get_the_rules_of_their_chat_template(model, runs_template):
    route, registry = Route("openai-chat", f"local:{model}", "mistral"), registry_of(CONFIG)
    sent = prune(route, draw(route, "user:a | user:b"), through=Service(lambda: registry)).body
    assert len(sent["messages"]) == (1 if runs_template else 2)


def sent_to(format, body, config=CONFIG):
    registry = registry_of(config)
    return pruned(body, format, through=Service(lambda: registry))["messages"]


def test_a_dated_name_is_mistrals_api_unless_the_server_is_ones_own():
    twice = [user("a"), user("b")]
    assert sent_to(CHAT, {"model": "devstral-small-2505", "messages": twice}) == twice
    own = {"model": "local:Devstral-Small-2505", "messages": twice}
    assert sent_to(CHAT, own) == [user("a\n\nb")]


@pytest.mark.parametrize(
    ("version", "role"), [("2024-10-21", "system"), ("preview", "developer"), (None, "developer")]
)
def test_azures_older_versions_get_no_developer_role(version, role):
    config = {"providers": {"azure": {"resourceName": "acme", "apiVersion": version}}}
    body = {"model": "azure:gpt-4o", "messages": [{"role": "developer", "content": "Be brief."}]}
    assert sent_to(CHAT, body, config)[0]["role"] == role


def test_a_claude_body_brings_the_rules_of_its_version_and_its_betas():
    def sent(content, **fields):
        messages = [user(content), {"role": "assistant", "content": "So."}, user("And?")]
        body = {"model": "claude-haiku-4-5", "messages": messages, **fields}
        return sent_to("anthropic", body)[0]["content"]

    said = {"type": "text", "text": "Rye."}
    citing = [{**said, "citations": [{"type": "char_location", "document_index": 0}]}]
    assert sent(citing, anthropic_version="vertex-2023-10-16") == citing
    assert sent(citing, anthropic_version="2026-10-21") == [said]
    images = [{"type": "image", "source": {"type": "url", "url": "https://img.test"}}] * 101
    assert sent(images, betas=["context-1m-2025-08-07"]) == images != sent(images)
    assert sent(images, betas=["context-1m"], anthropic_version="bedrock-2023-05-31") != images
