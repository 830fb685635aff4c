"""A routing key picks one target of a split, and failover lists what stands in for it."""

import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from callprep import Client
from callprep.models import resolve_request
from callprep.v1 import models_pb2 as pb
from callprep_server.registry import load
from callprep_server.service.models import counted_as, describe, resolve_model
from tests.registry.configs import EXAMPLE, problems_of, registry_of, with_aliases
from tests.rpc.calls import replace
from tests.support.serving import eventually, serving

KEYS = [f"user-{number}" for number in range(100_000)]


def split(**weights):
    return {"split": [{"model": f"openai:{name}", "weight": n} for name, n in weights.items()]}


def chosen(registry, keys, model_id="my:a"):
    return [registry.resolve(model_id, key=key)[0].deployment.model_id for key in keys]


def answer(registry, model_id="my:a", key="", kind="language", **settings):
    request = resolve_request(model_id, kind, settings=settings)
    request.routing_key = key
    return resolve_model(registry, request)


def path(response):
    names = (pb.PathOutcome.Name(step.outcome)[13:].lower() for step in response.path)
    return [f"{step.id} {name}" for step, name in zip(response.path, names, strict=True)]


def test_keys_fall_within_half_a_point_of_their_weights():
    counts = Counter(chosen(registry_of(with_aliases(a=split(x=70, y=29.5, z=0.5, off=0))), KEYS))
    shares = {name: count / 1000 for name, count in counts.items()}
    assert shares == pytest.approx({"x": 70, "y": 29.5, "z": 0.5}, abs=0.5)


def test_nested_splits_choose_independently():
    outer = {"split": [{"model": "openai:x", "weight": 1}, {"model": "my:b", "weight": 1}]}
    counts = Counter(chosen(registry_of(with_aliases(a=outer, b=split(x=1, y=1))), KEYS[:10_000]))
    assert counts["y"] == pytest.approx(2500, abs=150)


def test_another_process_chooses_alike():
    program = (
        "import sys, pathlib; from callprep_server.registry import load\n"
        "registry = load(pathlib.Path(sys.argv[1]))\n"
        "for n in range(2000):\n"
        "    print(registry.resolve('team:fast', key=f'user-{n}')[0].deployment.model_id)"
    )
    theirs = subprocess.check_output([sys.executable, "-c", program, EXAMPLE], text=True).split()
    assert theirs == chosen(load(EXAMPLE), KEYS[:2000], "team:fast")
    assert len(set(theirs)) == 2


def test_a_key_keeps_its_target_from_one_release_to_the_next():
    registry = registry_of(with_aliases(a=split(x=1, y=1)))
    assert "".join(chosen(registry, KEYS[:16])) == "xxxxyyxxyxxyxyxy"


def test_raising_a_weight_moves_keys_only_to_that_target_and_order_moves_none():
    before, after, reordered = (
        chosen(registry_of(with_aliases(a=each)), KEYS[:3000])
        for each in (split(x=5, y=2, z=3), split(x=5, y=6, z=3), split(z=3, y=2, x=5))
    )
    assert {now for was, now in zip(before, after, strict=True) if was != now} == {"y"}
    assert reordered == before


def test_raising_a_canary_under_load_moves_no_key_off_it_and_fails_no_call(tmp_path):
    def canary(percent):
        config = with_aliases(a=split(stable=100 - percent, canary=percent))
        replace(tmp_path / "models.yaml", str(config))
        return load(tmp_path / "models.yaml").revision

    def load_until_stopped(keys):
        seen = []
        while not stop.is_set():
            for key in keys:
                model = client.resolve_model("my:a", routing_key=key)
                seen.append((model.config_revision, key, model.model_id))
            rounds.append(seen[-len(keys)][0])
        return seen

    old, stop, rounds = canary(10), Event(), []
    with (
        serving("--config", tmp_path / "models.yaml") as server,
        Client(server.address, retry_for=0) as client,
        ThreadPoolExecutor(4) as threads,
    ):
        running = [threads.submit(load_until_stopped, KEYS[at:400:4]) for at in range(4)]
        try:
            eventually(lambda: len(rounds) >= 8)
            new = canary(25)
            eventually(lambda: rounds.count(new) >= 12)
        finally:
            stop.set()
        seen = {row for each in running for row in each.result()}
    was, now = (
        {key for at, key, name in seen if (at, name) == (rev, "canary")} for rev in (old, new)
    )
    assert was < now
    assert len(was) > 20


def test_with_no_key_the_first_target_with_a_weight_is_taken_and_the_path_says_why():
    registry = registry_of(with_aliases(a="my:b", b=split(off=0, x=1, y=3)))
    response = answer(registry)
    assert path(response) == ["my:a alias", "my:b split_first", "openai:x found"]
    assert [(each.id, each.percent) for each in response.path[1].split] == [
        ("openai:off", 0),
        ("openai:x", 25),
        ("openai:y", 75),
    ]
    assert path(answer(registry, key="k"))[1] == "my:b split_by_key"
    assert counted_as(response) == ("my:a", "openai:x")
    assert counted_as(answer(registry, "openai:x")) == ("", "")


def test_an_inner_alias_fails_over_before_an_outer_and_each_model_comes_once():
    registry = registry_of(
        with_aliases(
            a={"model": "my:b", "failover": ["my:c", "openai:second", "openai:last"]},
            b={"model": "openai:first", "failover": "openai:second"},
            c={"model": "openai:third", "failover": ["openai:first", "openai:fourth"]},
        )
    )
    failover = answer(registry).failover
    assert [each.model_id for each in failover] == ["second", "third", "fourth", "last"]
    assert path(failover[2]) == ["my:a failover", "my:c failover", "openai:fourth found"]
    assert not any(each.failover for each in failover)


def test_a_failover_has_the_settings_of_the_aliases_on_its_own_way_but_not_their_facts():
    registry = registry_of(
        with_aliases(
            a={
                "model": "my:b",
                "failover": ["my:c"],
                "settings": {"seed": 1},
                "catalogId": "gpt-4o",
            },
            b={"model": "azure:ours", "settings": {"topK": 2}},
            c={"model": "openai:gpt-5", "settings": {"seed": 3, "topP": 0.5}},
        )
    )
    response = answer(registry, temperature=0)
    (failover,) = response.failover
    assert response.settings == pb.CallSettings(seed=1, top_k=2, temperature=0)
    assert failover.settings == pb.CallSettings(seed=1, top_p=0.5, temperature=0)
    assert (response.facts.catalog_id, failover.facts.catalog_id) == ("gpt-4o", "gpt-5")


def test_every_kind_splits_and_fails_over():
    registry = registry_of(
        with_aliases("imageModels", a=split(x=1, y=1) | {"failover": "google:z"})
    )
    answers = [answer(registry, key=key, kind="image") for key in KEYS[:20]]
    assert {(each.model_id, each.failover[0].model_id) for each in answers} == {
        ("x", "z"),
        ("y", "z"),
    }


def test_targets_that_do_not_speak_a_format_are_passed_over_and_the_path_says_so():
    targets = [{"model": "openai:x", "weight": 99}, {"model": "my:b", "weight": 1}]
    failover = ["google:z", "vertex:claude-z", "groq:z"]
    registry = registry_of(
        with_aliases(a={"split": targets, "failover": failover}, b="anthropic:y")
    )

    def speaking(api):
        return registry.targets("my:a", key="k", api=api)

    assert [each.id for each in speaking("openai-chat")] == ["openai:x", "groq:z"]
    assert [each.id for each in speaking("anthropic")] == ["anthropic:y", "vertex:claude-z"]
    assert [each.id for each in speaking("gemini")] == ["google:z"]
    assert [each.id for each in speaking("bedrock-converse")] == ["openai:x"]
    assert path(describe(registry, speaking("anthropic")[0].resolution)) == [
        "my:a split_by_key",
        "openai:x passed_over",
        "google:z passed_over",
        "groq:z passed_over",
        "my:b alias",
        "anthropic:y found",
    ]


def test_aliases_that_branch_and_meet_again_cost_no_more_than_a_chain():
    aliases = {f"a{n}": {"model": f"my:a{n + 1}", "failover": f"my:a{n + 1}"} for n in range(2000)}
    response = answer(registry_of(with_aliases(**aliases, a2000="openai:x")), "my:a0")
    assert (response.model_id, len(response.failover)) == ("x", 0)


@pytest.mark.parametrize(
    ("alias", "problem"),
    [
        (split(x=-1, y=2), "a.split[0].weight must be a number from 0"),
        (split(x="10%"), "a.split[0].weight must be a number"),
        (split(x=True), "a.split[0].weight must be a number"),
        (split(x=0, y=0), "a.split needs a target with a weight above 0"),
        ({"split": []}, "a.split needs a target"),
        ({"split": {"openai:x": 1}}, "a.split must be a list"),
        ({"split": [{"model": "openai:x"}]}, 'a.split[0] needs "weight"'),
        ({"split": split(x=1)["split"] * 2}, 'a.split[1] repeats the target "openai:x"'),
        (split(x=1) | {"model": "openai:x"}, 'a has "model" and "split", but takes only one'),
        ({"failover": ["openai:x"]}, 'a needs "model" or "split"'),
        ({"split": [{"model": "my:a", "weight": 1}]}, 'a is part of a cycle: "my:a" -> "my:a"'),
        ({"model": "openai:x", "failover": ["my:b"]}, 'cycle: "my:a" -> "my:b" -> "my:a"'),
        ({"model": "openai:x", "failover": ["opnai:y"]}, 'a.failover[0] points to "opnai:y"'),
        (split(x=1, **{"text-embedding-3-small": 0}), "of the kind embedding, not language"),
        (split(**{f"m{n}": 1 for n in range(65)}), "a leads to more than 64 models"),
    ],
)
def test_a_fault_is_named_once(alias, problem):
    (found,) = problems_of(with_aliases(a=alias, b="my:a"))
    assert problem in found


@pytest.mark.parametrize(
    ("failover", "warning"),
    [
        ("mistral:x", 'speaks openai-chat, but "openai:gpt-6-luna" speaks openai-responses'),
        ("azure:blind", "vision"),
        ("openai:gpt-6-luna", "is never tried"),
        ("azure:ours", "has no known input limit for fitWindow"),
    ],
)
def test_a_target_that_may_not_suit_the_first_ones_calls_gets_a_warning(failover, warning):
    alias = {"model": "openai:gpt-6-luna", "failover": [failover], "prune": {"fitWindow": True}}
    blind = {"facts": {"capabilities": ["tools"], "maxInputTokens": 9}}
    found = registry_of(with_aliases(a=alias) | {"models": {"azure:blind": blind}}).warnings
    assert "a.failover[0]" in found[0]
    assert warning in found[0]


def test_an_embeddings_failover_to_another_model_is_warned_of():
    failover = ["openai:text-embedding-3-small", "azure:text-embedding-3-large"]
    alias = {"model": "openai:text-embedding-3-large", "failover": failover}
    warnings = registry_of({"providers": {"my": {"embeddingModels": {"a": alias}}}}).warnings
    (warning,) = (each for each in warnings if "vectors" in each)
    assert "failover[0] is never tried" in warning


def test_a_server_that_also_speaks_the_first_targets_api_gets_no_warning():
    config = with_aliases(a={"model": "anthropic:house", "failover": ["own:house"]})
    own = {"api": ["openai-chat", "anthropic"], "baseUrl": "http://localhost:8080/v1"}
    config["providers"]["own"] = own
    assert not [each for each in registry_of(config).warnings if "speaks" in each]
