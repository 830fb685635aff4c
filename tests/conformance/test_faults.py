"""A seeded walk of faults gives the same requests in every language, and leaks nothing.

Several tenants, each with a key and conversations, share one adapter. Each alias is for some hosts.
"""

import os
import random

import pytest

from tests.conformance.cases import with_defaults
from tests.conformance.test_clients import LANGUAGES, difference, harness  # noqa: F401
from tests.support.calls import step, user

SEEDS = range(2 * int(os.environ.get("CALLPREP_TEST_SEEDS", 1)))
# Short enough to end before a model that kept failing is tried first again, which is by the clock.
CALLS = 60
# Each place has one provider, which takes only its own keys.
PLACES = {
    ("sent", "/a/"): "tenant-",
    ("sent", "/b/"): "gateway-key",
    ("away", "/v1/"): "private-key",
}
MAY_GO_TO = {
    "team:public": {"tenant-", "gateway-key"},
    "team:canary": {"tenant-"},
    "team:private": {"private-key"},
    "secret": {"private-key"},
    "team:forbidden": set(),
    "gpt-4o": {"tenant-"},
}
CUES = [None] * 12 + [429, 429, 503, "drop", "too long", "too long", 401]
OVERLOADED = {"events": ['data: {"error":{"message":"Overloaded","code":503}}']}


def config(main, budget):
    prune = {"maxInputTokens": budget}
    split = [{"model": f"openai:{main}", "weight": 2}, {"model": "openai:gpt-4o-mini", "weight": 1}]
    aliases = {
        "public": {"model": f"openai:{main}", "failover": ["groq:qwen3", "barred:big"]},
        "canary": {"split": split, "settings": {"temperature": 0.5}, "instructions": "Be kind."},
        "private": {"model": "private:big", "failover": ["private:small"]},
        "secret": {"model": "private:big"},
        "forbidden": {"model": "barred:big"},
    }
    providers = {
        "openai": {"baseUrl": "$HOME/a/v1"},
        "groq": {"baseUrl": "$HOME/b/v1"},
        "private": {"api": "openai-chat", "baseUrl": "$AWAY/v1"},
        "barred": {"api": "openai-chat", "baseUrl": "$HOME/barred"},
        "team": {
            "languageModels": {name: each | {"prune": prune} for name, each in aliases.items()}
        },
    }
    return {"harness": "reload", "config": {"defaultProvider": "team", "providers": providers}}


def walk(seed):
    chance = random.Random(seed)
    keys = {"groq": "gateway-key", "private": "private-key"}
    adapter = {"op": "adapter", "providers": keys, "patienceMs": 1500, "answerTimeoutMs": 1500}
    steps, is_up = [config("gpt-4o", 1500), adapter], True
    runs = [(f"tenant-{n % 3}", name) for n, name in enumerate([*MAY_GO_TO, *MAY_GO_TO])]
    lengths = dict.fromkeys(range(len(runs)), 3)
    freeze_at, hang_at = chance.sample(range(10, CALLS), 2)
    for call in range(CALLS):
        if call == freeze_at:
            steps += [{"harness": "revive"}, {"harness": "freeze"}]
            is_up = False
        elif chance.random() < (0.1 if is_up else 0.2):
            steps.append(
                {"harness": chance.choice(["kill", "kill", "slow"]) if is_up else "revive"}
            )
            is_up = not is_up
        elif chance.random() < 0.06:
            steps.append(config(chance.choice(["gpt-4o", "gpt-4.1"]), chance.choice([1200, 2500])))
        number = chance.randrange(len(runs))
        (tenant, name), lengths[number] = runs[number], lengths[number] + chance.randrange(1, 4)
        read = [each for n in range(lengths[number]) for each in step(n, f"{n} " + "word " * 200)]
        cues = chance.choices([*CUES, OVERLOADED], k=6)
        steps.append(
            {
                "op": "post",
                "path": "/a/v1/chat/completions",
                "headers": {
                    "authorization": f"Bearer {tenant}",
                    "content-type": "application/json",
                    "x-tenant": tenant,
                },
                "body": {"model": name, "messages": [user(f"{tenant} {name} {number}"), *read]},
                "cues": ["hang"] if call == hang_at else cues[:3],
                "awayCues": ["hang"] if call == hang_at else cues[3:],
                "anyRequests": True,
            }
        )
    return with_defaults({"why": f"the walk of seed {seed}", "server": "scripted", "steps": steps})


def check_nothing_leaks(answers):
    requests = [each for answer in answers for each in answer.get("requests", ())]
    reached = set()
    for request in requests:
        asker = next(each for each in request["body"]["messages"] if each["role"] == "user")
        tenant, name, _ = asker["content"].split(maxsplit=2)
        key = PLACES[request["host"], request["target"][: request["target"].index("/", 1) + 1]]
        assert key in MAY_GO_TO[name], f"a prompt for {name} went to {request['target']}"
        is_own = key == "tenant-"
        assert request["authorization"] == f"Bearer {tenant if is_own else key}"
        assert request["x-tenant"] == (tenant if is_own else None)
        reached.add(key)
    assert reached >= {"tenant-", "private-key"}


@pytest.fixture(scope="module")
def references():
    return {}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("language", LANGUAGES, ids=lambda name: f"{name}-client")
def test_a_walk_of_faults_is_alike_and_leaks_nothing(harness, references, language, seed):  # noqa: F811
    if seed not in references:
        references[seed] = harness.play("python", walk(seed))
    answers = references[seed] if language == "python" else harness.play(language, walk(seed))
    check_nothing_leaks(answers)
    problem = difference(answers, references[seed], "answers", partial=False)
    assert not problem, f"{problem}, as from Python"
