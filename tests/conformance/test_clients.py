"""Every client gives the expected answers, and the same ones as the Python client."""

import contextlib
import copy
import functools
import reprlib

import pytest

from callprep import methods
from callprep.options import FORMATS, Options
from callprep.v1.errors_pb2 import ErrorReason
from tests.conformance import stages
from tests.conformance.cases import CASES, expanded
from tests.conformance.python_runner import snake
from tests.conformance.runners import COMMANDS, running

LANGUAGES = [
    pytest.param(name, marks=[] if name == "python" else [pytest.mark.clients]) for name in COMMANDS
]
STEPS = [step for case in CASES for step in case["steps"]]
STREAMS = {"step": "PruneStream", "post": "AdaptCall"}
WHOLE = ("messages", "body", "settings", "history")


def difference(found, wanted, path, partial):
    """Where `found` first departs from `wanted`, in few words however large they are."""
    if type(found) is type(wanted) is dict:
        for key in [*wanted, *([] if partial else found)]:
            pair = found.get(key, "(absent)"), wanted.get(key, "(absent)")
            if problem := difference(*pair, f"{path}.{key}", partial and key not in WHOLE):
                return problem
    elif type(found) is type(wanted) is list and len(found) == len(wanted):
        for index, pair in enumerate(zip(found, wanted, strict=True)):
            if problem := difference(*pair, f"{path}[{index}]", partial):
                return problem
    elif path.endswith(".shorterThan"):
        return f"{path} {wanted}: it has {found} bytes" if found >= wanted else None
    elif found != wanted:
        return f"{path} is {reprlib.repr(found)}, not {reprlib.repr(wanted)}"
    return None


def with_marker_at_the_end(messages):
    """Anthropic messages whose only cache marker is on the last block."""
    messages = copy.deepcopy(messages)
    for message in messages:
        for block in message["content"] if type(message["content"]) is list else ():
            block.pop("cache_control", None)
    last = messages[-1]["content"]
    last[-1] = last[-1] | {"cache_control": {"type": "ephemeral"}}
    return messages


class Harness:
    def __init__(self, stack, folders):
        self._stack, self._runners = stack, {}
        self.shared = functools.cache(lambda kind: stages.Shared(stack, kind, folders.mktemp(kind)))
        self.reference = functools.cache(lambda index: self.play("python", CASES[index]))

    def runner(self, language):
        if language not in self._runners or not self._runners[language].alive:
            self._runners[language] = self._stack.enter_context(running(language))
        return self._runners[language]

    def _stage(self, kind):
        own = {"own": stages.Own, "scripted": stages.Failing}.get(kind)
        return own() if own else contextlib.nullcontext(self.shared(kind))

    def play(self, language, case):
        """Run a case, check what it expects, and give the answers."""
        runner, answers = self.runner(language), []
        with self._stage(case["server"]) as stage, stages.Providers(case) as providers:
            keys = {k: v for k, v in (stage.connect | case["connect"]).items() if v is not None}
            assert runner.ask({"op": "connect", **keys}) == {"result": {}}
            for number, step in enumerate(providers.located(expanded(case["steps"])), 1):
                if "harness" in step:
                    getattr(stage, step["harness"])(step)
                    if step["harness"] == "revive":
                        providers.await_callprep(runner)
                    continue
                error, expect = step.pop("error", None), step.pop("expect", {})
                includes = step.pop("includes", [])
                if step.pop("movesCacheMarker", False):
                    given = answers[-1]["result"]["messages"] + step["messages"]
                    step |= {"onto": "nothing", "messages": with_marker_at_the_end(given)}
                if appended := step.pop("appends", None):
                    history = answers[-1]["requests"][-1]["body"]["messages"] + appended
                    step["sent"][0]["history"] = history
                sent, says = providers.expect(step), step.pop("says", "")
                answer = runner.ask(step)
                text = answer.get("result", {}).get("text", "")
                assert says in text, f"step {number}: {case['why']}\n{language}: {text}"
                problem = sent and difference(providers.got(), sent, f"step {number}", partial=True)
                assert not problem, f"{case['why']}\n{language}: {problem}"
                wanted = {"error": error} if error else {"result": expect}
                problem = difference(answer, wanted, f"step {number}", partial=True)
                assert not problem, f"{case['why']}\n{language}: {problem}\n{answer.get('error')}"
                for message in includes:
                    assert message in answer["result"]["messages"], f"step {number}: {case['why']}"
                if error:
                    assert answer["error"].pop("message")
                if step["op"] == "post" and "result" in answer:
                    del answer["result"]["text"]  # An adapter words its own errors.
                    for report in answer["result"]["reports"]:
                        report.pop("configRevision", None)  # It depends on the providers' ports.
                    answer["requests"] = providers.compared()
                answers.append(answer)
        return answers


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Harness(stack, tmp_path_factory)


@pytest.mark.parametrize("index", range(len(CASES)), ids=[case["name"] for case in CASES])
@pytest.mark.parametrize("language", LANGUAGES, ids=lambda name: f"{name}-client")
def test_answers_are_as_expected_and_the_same_in_every_language(harness, language, index):
    if language == "python":
        assert harness.reference(index)
        return
    answers = harness.play(language, CASES[index])
    if CASES[index]["identical"]:
        problem = difference(answers, harness.reference(index), "answers", partial=False)
        assert not problem, f"{problem}, as from Python"


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda name: f"{name}-client")
def test_a_runner_times_each_of_its_repeats(harness, language):
    runner = harness.runner(language)
    with stages.Failing() as stage:
        runner.ask({"op": "connect", **stage.connect})
        line = {"op": "pruneMessages", "format": "ai-sdk", "messages": [], "options": {}}
        seconds = runner.time(line, repeat=3, warm_up=2)
        stage.requests({"count": 5})
    assert len(seconds) == 3
    assert min(seconds) > 0


def test_every_error_reason_has_a_case():
    reasons = {value.name.removeprefix("ERROR_REASON_") for value in ErrorReason.DESCRIPTOR.values}
    covered = {step["error"].get("reason") for step in STEPS if step.get("error")}
    assert reasons - covered == {"UNSPECIFIED"}


def test_every_rpc_format_and_option_has_a_case():
    rpcs = {STREAMS.get(step.get("op"), step.get("rpc")) for step in STEPS}
    assert rpcs >= methods.PATHS.keys() - {"PrepareStream"}  # No client has a call for it.
    assert {step.get("format") for step in STEPS} >= FORMATS.keys()
    options = {name for step in STEPS for name in snake(step.get("options", {}))}
    assert options >= Options.__annotations__.keys()


def test_case_names_are_unique():
    assert len({case["name"] for case in CASES}) == len(CASES)
