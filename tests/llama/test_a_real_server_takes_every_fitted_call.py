"""llama.cpp renders the chat template, counts the prompt and refuses one that is too long."""

import json

import anthropic
import openai
import pytest

from callprep import Client
from callprep.v1 import pruning_pb2 as pb
from tests.llama.agents import MODEL, Chat, Messages, Responses
from tests.llama.server import TOKENIZER, WINDOW, llama_server

pytestmark = [pytest.mark.llama, pytest.mark.parametrize("agent", [Chat, Responses, Messages])]
# Each chat template, with the family that a config would name for it.
TEMPLATES = {
    "smollm2": None,
    "qwen2_5": "qwen-2.5",
    "qwen3_coder": None,
    "qwen3_5_think": "qwen-3.5",
    "llama3_1": "llama-3.1",
    "mistral_nemo": "mistral",
    "glm4_7": "glm-4.7",
}


@pytest.fixture(scope="module", params=TEMPLATES)
def server(request):
    with llama_server(request.param) as url:
        yield url, TEMPLATES[request.param]


@pytest.fixture
def start(agent, server, tmp_path):
    """Start an agent on the server. Its model has one entry in the config, by its plain name."""
    url, family = server

    def started(reports, facts=None, tokenizer=TOKENIZER, **options):
        entry = {"family": family, "tokenizer": tokenizer and str(tokenizer), "facts": facts}
        (tmp_path / "models.json").write_text(json.dumps({"models": {MODEL: entry}}))
        client = Client.embedded(tmp_path / "models.json")
        return agent(url, client.http_client(on_report=reports.append, **options))

    return started


def work(agent, steps):
    """A user speaks now and then, and outputs are prose, code or JSON."""
    for step in steps:
        if step % 7 == 0:
            agent.say("user", f"Check the deliveries of week {step}.")
        rows = [{"crate": step * 31 + n, "state": "late", "note": "Größe?"} for n in range(8)]
        outputs = (
            "The driver signed for the barley at the depot.\n" * 15,
            'def total(row):\n\treturn row["weight"] * 2\n' * 10,
            json.dumps(rows, indent=1),
        )
        input = {"path": f"weeks/{step}.txt", "lines": [1, step], "mode": "text"}
        agent.step(f"call_{step}", input, outputs[step % 3])


def test_a_loop_far_past_the_window_is_never_refused_or_undercounted(start):
    agent = start(reports := [], {"maxInputTokens": WINDOW}, fit_window=True)
    for step in range(45):
        work(agent, [step])
        counted = agent.ask()
        assert (len(reports), list(reports[-1].problems)) == (step + 1, [])
        assert counted <= reports[-1].tokens_after
    assert reports[-1].tokens_before > 2 * WINDOW


def test_short_turns_are_counted_safely(start):
    agent = start(reports := [])
    agent.tools = []
    for turn in range(61):
        agent.say("assistant" if turn % 2 else "user", f"Crate {turn} is late.")
    assert (counted := agent.ask()) <= reports[-1].tokens_after < 2 * counted
    assert reports[-1].accuracy == pb.ACCURACY_ESTIMATED


@pytest.mark.parametrize("steps", [40, 600])
@pytest.mark.parametrize("tokenizer", [TOKENIZER, None], ids=["own tokenizer", "estimated"])
def test_one_retry_cures_an_overflow_of_any_size(agent, server, start, steps, tokenizer):
    fitted, alone = start([], tokenizer=tokenizer), agent(server[0], None)
    for each in (fitted, alone):
        each.say("user", "Start.")
        each.say("assistant", "Ready.")
        for step in range(steps):
            each.say("user", "The driver signed for the barley at the depot. " * 12)
            each.say("assistant", f"Noted as {step}.")
        work(each, range(3))
    with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)):
        alone.ask()
    assert fitted.ask() < WINDOW
