import json

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from callprep_server.runtime import aliases
from callprep_server.runtime.metrics import Counters, WorkerMetrics, _Sums
from callprep_server.service import Answer
from tests.rpc.calls import METRICS, aliasing, replace
from tests.rpc.web import HTTP, post
from tests.support.serving import eventually, serving


def record(counters, alias, target="openai:a", saved=0, invalidated=0):
    counters.recorder("PruneJson")(None, 0.0, Answer(b"", saved, invalidated, alias, target))


def scraped(name, *rows):
    page = generate_latest(_Sums(list(rows))).decode()
    samples = (s for family in text_string_to_metric_families(page) for s in family.samples)
    return {
        tuple(s.labels.values()): s.value for s in samples if s.name == f"callprep_{name}_total"
    }


def test_counts_are_summed_over_workers_reloads_and_a_workers_replacement():
    rows = WorkerMetrics(), WorkerMetrics()
    first = Counters(rows[0])
    record(first, "team:fast", saved=10, invalidated=3)
    first.serve("next")
    record(first, "team:fast", "openai:b", saved=10)
    record(first, "", "", saved=100, invalidated=100)
    record(Counters(rows[0]), "team:fast", saved=-5)
    record(Counters(rows[1]), "team:fast", invalidated=4)
    calls = {("team:fast", "openai:a"): 3, ("team:fast", "openai:b"): 1}
    assert scraped("alias_calls", *rows) == calls
    assert scraped("alias_tokens_saved", *rows) == {("team:fast",): 20}
    assert scraped("alias_tokens_invalidated", *rows) == {("team:fast",): 7}
    assert scraped("tokens_invalidated", *rows)["PruneJson",] == 107


def test_series_stay_bounded_and_aliases_in_use_keep_theirs():
    counters = Counters(row := WorkerMetrics())
    for revision in range(3):
        counters.serve(str(revision))
        record(counters, "team:steady")
        for number in range(aliases.MAX_PAIRS + 4):
            record(counters, f"team:{revision}-{number}")
    calls = scraped("alias_calls", row)
    assert len(calls) == aliases.MAX_PAIRS + 1
    assert calls["team:steady", "openai:a"] == 3
    assert calls["team:2-0", "openai:a"] == 1
    assert calls["other", "other"] == 15


def test_a_name_stays_text():
    counters = Counters(row := WorkerMetrics())
    record(counters, 'team:"} 1\nfake\x00\x1b\ud83d', "a" + "é" * 1000)
    expected = (r'team:"} 1\nfake\x00\x1b\ud83d', "a" + "é" * 127)
    assert scraped("alias_calls", row) == {expected: 1}


def test_a_server_labels_calls_with_the_configs_names_and_never_a_callers(tmp_path):
    config = tmp_path / "models.yaml"
    config.write_text(aliasing("gpt-5-mini") + "    fallbackProvider: openai\n")
    turns = [{"role": role, "content": "word " * 200} for role in ["user", "assistant"] * 9]
    with serving("--config", config, *METRICS, *HTTP) as server:
        for model in ("team:fast", "team:invented", "openai:invented"):
            body = json.dumps({"model": model, "messages": turns[:-1]})
            call = {
                "json": body,
                "format": "FORMAT_OPENAI_CHAT",
                "options": {"maxInputTokens": 1500},
            }
            assert post(server, "PrepareCall", call).status == 200
            assert post(server, "PruneJson", call).status == 200
            assert post(server, "ResolveModel", {"id": model}).status == 200
        assert server.metric("callprep_alias_tokens_saved_total", alias="team:fast") > 0
        assert server.metric("callprep_alias_calls_total") == 3
        assert "invented" not in server.metrics()

        replace(config, aliasing("gpt-5"))
        eventually(
            lambda: post(server, "ResolveModel", {"id": "team:fast"}).json["modelId"] == "gpt-5"
        )
        labels = {"name": "callprep_alias_calls_total", "alias": "team:fast"}
        assert server.metric(**labels, target="openai:gpt-5-mini") >= 3
        assert server.metric(**labels, target="openai:gpt-5") == 1
