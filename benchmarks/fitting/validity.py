"""Whether a fitted history can be sent, as tiktoken and the checker in tests/ judge it."""

import functools
import random
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks import histories, peers, reporting
from benchmarks.fitting import trimmers
from benchmarks.histories import History, Message
from benchmarks.reporting import Verdict
from tests.support.checker.rules import problems
from tests.support.routes import Route

_ROUTE = Route("openai-chat", peers.MODEL, "openai")
_FAULTS = ["Over budget", "Invalid", "No system message", "No task", "No latest question"]
_REFUSED = "Refused"


def _faults(history: History, fitted: History | None, budget: int) -> list[str]:
    if fitted is None:
        return [_REFUSED]
    questions = [message for message in history if message["role"] == "user"]
    found = [
        peers.request_tokens(fitted) > budget,
        bool(problems(_ROUTE, {"messages": fitted})),
        history[0] not in fitted,
        questions[0] not in fitted,
        not any(_says(message, questions[-1]["content"]) for message in fitted),
    ]
    return [name for name, is_so in zip(_FAULTS, found, strict=True) if is_so]


def _says(message: Message, text: str) -> bool:
    """Whether it is a user message with this whole text, perhaps behind a block with a note."""
    content = message["content"]
    last = content[-1]["text"] if isinstance(content, list) else content
    return bool(message["role"] == "user" and last == text)


def _judge(work: str, runs: Sequence[History], budgets: Sequence[int], sample: int) -> Verdict:
    ways = {
        "callprep": trimmers.callprep(),
        "LangChain, approximate": trimmers.langchain("approximate"),
        "LangChain, tiktoken": trimmers.langchain(),
        "LiteLLM, sampled": trimmers.litellm,
    }
    tokens = {
        (number, end): peers.request_tokens(run[:end])
        for number, run in enumerate(runs)
        for end in histories.step_ends(run)
    }
    started = functools.cache(lambda name, number: ways[name](runs[number]))
    rows, ours = [], Counter[str]()
    for budget in budgets:
        too_long = [step for step, count in tokens.items() if count > budget]
        for name, way in ways.items():
            steps = list(tokens)
            if way is trimmers.litellm:
                steps = random.Random(budget).sample(too_long, min(sample, len(too_long)))
            if not steps:
                continue
            counts = Counter[str]()
            for number, end in steps:
                fitted = started(name, number)(end, budget)
                counts.update(_faults(runs[number][:end], fitted, budget))
            if name == "callprep":
                ours += counts
            figures = [len(steps), sum(tokens[step] > budget for step in steps)]
            figures += [counts[fault] for fault in (*_FAULTS, _REFUSED)]
            rows.append([f"{budget:,}", name, *(f"{figure:,}" for figure in figures)])
    print(f"{work}:\n")
    reporting.table(["Budget", "By", "Steps", "Needing a cut", *_FAULTS, _REFUSED], rows)
    faults = sum(ours[fault] for fault in _FAULTS)
    outcome = f"{faults} faults and {ours[_REFUSED]} refusals in {len(tokens) * len(budgets):,}"
    return Verdict(work, "None over budget, invalid or without its task", outcome, not faults)


def validity(args: Namespace) -> Iterator[Verdict]:
    """What comes back.

    Every step of every history is fitted to each budget. The independent count is tiktoken's, of
    each message's text, name and calls, with 4 tokens a message, 1 a name and 3 a request;
    LangChain's tiktoken counter is that same count. *Invalid* is a call without its result, a
    result without its call, or an empty message. The *task* is the first user message (any of equal
    text counts), which the peers do not promise to keep. LiteLLM is slow, so it gets a seeded
    sample of the steps that need a cut. Few single transcripts pass 8,000 tokens, so the large
    budgets also get a chain.
    """
    transcripts = histories.airline()
    if not transcripts:
        print("Skipped: it needs the airline transcripts.\n")
        return
    transcripts = transcripts[:8] if args.quick else transcripts
    chain = histories.of_steps(histories.chained(), 100 if args.quick else 600)
    budgets = [2_000, 3_000, 4_000, 8_000, 16_000, 32_000]
    work = f"{len(transcripts)} transcripts"
    yield _judge(work, transcripts, budgets, 5 if args.quick else 100)
    work = "Transcripts chained into one run"
    yield _judge(work, [chain], budgets[3:], 0 if args.quick else 4)
