"""A call's budget and policy come from its options, then its alias, then the model's window."""

import json

from callprep.v1 import pruning_pb2 as pb
from callprep_server.registry import load
from callprep_server.service import Service
from tests.support.calls import CHAT, TASK, refusal, run, send, tokens


def test_the_window_leaves_room_for_the_answer_only_where_they_share_it():
    def window(model, **options):
        body = {"model": model, "max_tokens": 4000, "messages": TASK}
        return send(body, CHAT, fit_window=True, **options).report.budget

    assert window("gpt-4o") == 124_000
    assert window("gpt-4o", reserve_output_tokens=0) == 128_000
    assert window("gpt-4o", max_input_tokens=500) == 500
    assert window("gpt-5") == 272_000


def test_a_window_that_is_not_known_is_not_guessed():
    body = {"model": "our-own-model", "messages": TASK}
    assert refusal(send, body, CHAT, fit_window=True).reason == "WINDOW_UNKNOWN"
    assert not send(body, CHAT).report.HasField("window")


def test_an_alias_brings_its_policy_limit_and_ratio(tmp_path):
    alias = {
        "model": "openai:gpt-4o",
        "tokenRatio": 2,
        "facts": {"maxInputTokens": 3000},
        "prune": {"toolCalls": "before-last-4-messages", "maxInputTokens": 2500},
    }
    config = tmp_path / "models.json"
    config.write_text(json.dumps({"providers": {"team": {"languageModels": {"agent": alias}}}}))
    registry = load(config)
    options = {"through": Service(lambda: registry), "model": "team:agent"}
    history = run(20)

    report = send(history, CHAT, **options).report
    assert (report.messages_after, report.budget, report.model) == (6, 2500, "openai:gpt-4o")
    assert 1.8 < report.tokens_before / tokens(history, CHAT, model="gpt-4o") <= 2
    assert report.accuracy == pb.ACCURACY_ESTIMATED

    report = send(history, CHAT, tool_calls="none", max_input_tokens=99_999, **options).report
    assert (report.messages_after, report.over_window) == (len(history), True)


def test_an_alias_is_known_behind_the_prefix_that_googles_sdks_add(tmp_path):
    alias = {"model": "google:gemini-2.5-pro", "prune": {"maxInputTokens": 2500}}
    config = tmp_path / "models.json"
    config.write_text(json.dumps({"providers": {"team": {"languageModels": {"agent": alias}}}}))
    service, contents = Service(lambda: load(config)), [{"parts": [{"text": "Hi"}]}]
    named = {"model": "models/team:agent"}
    assert send(named | {"contents": contents}, "gemini", through=service).report.budget == 2500
    assert send({"contents": contents}, "gemini", through=service, **named).report.budget == 2500
