import subprocess
import sys

import pytest

from callprep import CallprepError
from callprep_server.service import Service
from tests.client.samples import history, user
from tests.support.serving import eventually


def config(model):
    return f"providers: {{team: {{languageModels: {{agent: '{model}'}}}}}}"


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.prune_messages([{"role": "robot", "content": "Hi"}]),
        lambda client: client.prune_messages(history(3), max_input_tokens=5),
        lambda client: client.conversation(max_input_tokens=5).prune(history(3)),
        lambda client: client.prune_request("{", format="anthropic"),
        lambda client: client.resolve_model("é" * 1000 + ":model"),
    ],
)
def test_errors_are_a_servers_to_the_letter(embed, client, call):
    errors = []
    for each in (embed(), client):
        with pytest.raises(CallprepError) as caught:
            call(each)
        errors.append(vars(caught.value))
    assert errors[0] == errors[1]


def test_calls_and_conversations_follow_the_config_and_outlast_a_broken_one(
    embed, tmp_path, monkeypatch, caplog
):
    path = tmp_path / "models.yaml"
    path.write_text(config("openai:gpt-4o"))
    monkeypatch.chdir(tmp_path)
    client, fixed = embed("models.yaml"), embed(path, reload=False)
    monkeypatch.chdir(tmp_path.parent)
    run = client.conversation(model="team:agent")
    assert run.prune([user("Hi")]).report.model == "openai:gpt-4o"

    path.write_text(config("openai:gpt-4"))
    eventually(lambda: run.prune([user("Hi")]).report.model == "openai:gpt-4")
    assert fixed.resolve_model("team:agent").model_id == "gpt-4o"

    path.write_text("providers: [")
    eventually(lambda: client.resolve_model("team:agent") and "not reloaded" in caplog.text)
    assert client.resolve_model("team:agent").model_id == "gpt-4"


def test_a_config_that_cannot_be_used_is_refused_with_its_line(embed, tmp_path):
    path = tmp_path / "models.yaml"
    path.write_text(config("opnai:gpt-4o"))
    with pytest.raises(CallprepError, match=r"models\.yaml:1: .*opnai"):
        embed(path)


@pytest.mark.parametrize("settings", [{"path": 1}, {"cache_bytes": -1}, {"timeout": 1}])
def test_a_bad_setting_is_refused(embed, settings):
    with pytest.raises(CallprepError) as caught:
        embed(**settings)
    assert [caught.value.metadata["field"]] == list(settings)


def test_a_fault_in_the_service_is_logged_without_its_words(embed, monkeypatch, caplog):
    monkeypatch.setattr(Service, "prune_json", lambda _, request: int(request))
    with pytest.raises(CallprepError) as caught:
        embed().prune_messages([user("private")])
    assert caught.value.reason == "INTERNAL"
    assert "ValueError" in caplog.text
    assert "private" not in caplog.text + str(caught.value)


def test_a_closed_client_says_so(embed):
    client = embed()
    run = client.conversation()
    run.prune([user("Hi")])
    client.close()
    for prune in (client.prune_messages, run.prune):
        with pytest.raises(CallprepError, match="closed"):
            prune([user("Hi")])


def test_it_needs_no_grpc_and_no_thread():
    code = """
import sys, threading
from callprep import Client
Client.embedded().conversation(model="openai:gpt-4o").prune([{"role": "user", "content": "Hi"}])
assert "grpc" not in sys.modules and threading.active_count() == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_async_client_has_loaded_its_tokenizer_before_its_first_call():
    program = "import callprep, toktok; callprep.AsyncClient.embedded(); assert toktok._CACHE"
    subprocess.run([sys.executable, "-c", program], check=True)
