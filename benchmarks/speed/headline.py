"""The table of docs/reference/performance.md: a real run, each figure beside a peer's."""

import functools
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from benchmarks import bodies, histories, reporting
from benchmarks.reporting import Verdict, duration, size, times
from benchmarks.speed import interfaces, runs, unary, works
from benchmarks.speed.interfaces import DUMPS, check, replaying
from benchmarks.speed.measuring import NEW, Contender, Pace, Round, agree, calling, measure
from benchmarks.speed.runs import Run
from benchmarks.speed.servers import Servers
from benchmarks.speed.works import RULES
from callprep import Client
from callprep.options import prune_options
from callprep.v1 import pruning_pb2 as pb
from tests.support.typed import from_proto, to_proto


class Row(NamedTuple):
    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None

    def cells(self) -> list[str]:
        ratio = self.ours / self.theirs
        missed = self.target is not None and ratio > self.target
        return [
            self.work,
            duration(self.ours),
            self.peer,
            duration(self.theirs),
            f"**{times(ratio)}**" if missed else times(ratio),
            f"{self.target:.3g}x" if self.target else "",
        ]


def _late_steps(servers: Servers, run: Run, pace: Pace) -> Iterator[Row]:
    client, clock = servers.client, pace.clock(servers.callprep)
    conversation = interfaces.conversation(client)
    others = [interfaces.unary(client.prune_request), interfaces.adapter(client)]
    unmarked = run._replace(marked=False)
    check(run, conversation, *others)
    check(unmarked, conversation)
    group = [replaying(each, run, clock) for each in (DUMPS, conversation, *others)]
    group.append(replaying(conversation, unmarked, clock))
    measure(group, pace)
    dumps, streamed, called, adapted, plain = group
    yield Row("A late step with a moving marker", streamed.p50, "No marker", plain.p50, 1.25)
    yield Row("A late step in a conversation", streamed.p50, dumps.name, dumps.p50, 0.5)
    yield Row("The same as a unary call", called.p50, dumps.name, dumps.p50, 1.5)
    yield Row("The same through an adapter", adapted.p50, dumps.name, dumps.p50, 1.5)
    yield Row("The mean in a conversation, cuts included", streamed.mean, dumps.name, dumps.mean)
    yield Row("The slowest 1% of those steps", streamed.p99, dumps.name, dumps.p99)


def _check_langchain(run: Run) -> None:
    from benchmarks import peers

    history = runs.as_chat(run)
    counter = peers.tiktoken_counter(peers.tokens)
    kept = peers.originals(
        peers.langchain(peers.as_langchain(history), run.budget, counter), history
    )
    fits = peers.request_tokens(kept) <= run.budget < peers.request_tokens(history)
    agree("LangChain's fitted history", (True, history[0], history[-1]), (fits, kept[0], kept[-1]))


def _embedded_run(servers: Servers, run: Run, pace: Pace) -> Iterator[Row]:
    from benchmarks import peers

    run, clock = run.whole(), pace.clock()

    def fresh_run() -> tuple[list[Any], list[int]]:
        history = runs.as_chat(run.unseen())
        return peers.as_langchain(history), [*histories.step_ends(history), len(history)]

    def langchain(given: tuple[list[Any], list[int]]) -> None:
        objects, ends = given
        counter = peers.tiktoken_counter(functools.cache(peers.tokens))
        for end in ends:
            peers.langchain(objects[:end], run.budget, counter)

    conversation = interfaces.conversation(servers.embedded)
    check(run, conversation)
    _check_langchain(run)
    ours = replaying(conversation, run, clock)
    theirs = Contender("LangChain, tiktoken memoized", calling(langchain, fresh_run, clock))
    measure([ours, theirs], pace)
    yield Row("The whole run, embedded", run.timed / ours.rate, theirs.name, 1 / theirs.rate, 0.5)


def _server_cpu_for_a_run(servers: Servers, run: Run, pace: Pace) -> Iterator[Row]:
    node = servers.enter_context(Client(servers.node_grpc.address))
    options = prune_options(**RULES)

    def steps(run: Run, form: Callable[[Any], Any]) -> Iterator[list[Any]]:
        history = runs.as_chat(run)
        messages = bodies.ai_sdk(history)
        formed = list(map(form, messages))
        for end in [*histories.step_ends(history), len(history)]:
            yield [*formed[: end - 1], form(runs.with_sdk_marker(messages[end - 1]))]

    def by_node(run: Run) -> Iterator[Any]:
        for messages in steps(run, to_proto):
            request = pb.PruneMessagesRequest(messages=messages, options=options)
            yield node.call("PruneMessages", request).messages

    def streamed(run: Run, **options: Any) -> Iterator[Any]:
        with servers.client.conversation(**options) as conversation:
            for messages in steps(run, dict):
                yield conversation.prune(messages).messages

    def one_run(replay: Callable[[Run], Iterator[Any]], _: float) -> Round:
        for _answer in replay(run.unseen()):
            pass
        return Round([], 1, 1)  # Only the server's CPU is read.

    by_rules = functools.partial(streamed, **RULES)
    for step, (theirs, ours) in enumerate(zip(by_node(run), by_rules(run), strict=True)):
        if step % 20 == 19:
            agree(f"step {step} and the AI SDK", list(map(from_proto, theirs)), ours)
    ruled = Contender("", functools.partial(one_run, by_rules), servers.callprep)
    peer = Contender(
        "The AI SDK, Node gRPC", functools.partial(one_run, by_node), servers.node_grpc
    )
    fitted = replaying(interfaces.conversation(servers.client), run.whole(), pace.clock())
    fitted.server = servers.callprep
    measure([ruled, fitted, peer], pace)
    yield Row(
        "Server CPU for the run on a stream, rules only", ruled.cpu, peer.name, peer.cpu, 1 / 6
    )
    whole = fitted.cpu * len(run.ends)
    yield Row("The same to the budget, which the peer cannot do", whole, peer.name, peer.cpu)


def _never_seen(servers: Servers, run: Run, pace: Pace) -> Iterator[Row]:
    from benchmarks import peers

    for work, history, target in (
        ("Server CPU for a history never seen, rules only", runs.as_chat(run), 1),
        ("The same for a short history", runs.as_chat(runs.short()), None),
    ):
        node, *others = unary.contenders(servers, works.sdk_work(work, history))
        (ours,) = (each for each in others if (each.name, each.history) == ("PruneJson", NEW))
        measure([node, ours], pace)
        yield Row(work, ours.cpu, "The AI SDK, Node HTTP", node.cpu, target)

    client, clock = servers.client, pace.clock(servers.callprep)
    fit = functools.partial(client.prune_request, format="anthropic", max_input_tokens=run.budget)
    objects, counter = peers.as_langchain(runs.as_chat(run)), peers.tiktoken_counter(peers.tokens)
    trim = functools.partial(peers.langchain, objects, run.budget)
    ours = Contender("", calling(fit, lambda: run.unseen().body(), clock))
    theirs = Contender("LangChain, tiktoken", calling(trim, lambda: counter, clock))
    measure([ours, theirs], pace)
    yield Row("A history never seen, fitted", ours.p50, theirs.name, theirs.p50, 0.2)


def _fitting_against_counting(servers: Servers, run: Run, pace: Pace) -> Iterator[Row]:
    with Client(servers.uncached.address) as client:
        count = functools.partial(client.prune_request, format="anthropic")
        fit = functools.partial(count, max_input_tokens=run.budget)
        for work, history, target in (
            ("Server CPU to fit it", run, 3),
            ("The same at ten times the length", runs.repeated(run, 10), 2),
            ("The same for the Claude run alone", runs.claude(), 3),
        ):
            body = functools.partial(bytes, json.dumps(history.body()).encode())
            pair = [Contender("", calling(each, body), servers.uncached) for each in (fit, count)]
            measure(pair, pace)
            yield Row(work, pair[0].cpu, "Only counting it", pair[1].cpu, target)


def headline(pace: Pace) -> list[Verdict]:
    """A real agent run.

    The table of docs/reference/performance.md, which gives the method. A ratio is callprep's cost
    to the peer's, so lower is better. Misses are bold.
    """
    run = runs.long(pace.quick)
    long, short = (size(len(json.dumps(each.body()))) for each in (run, runs.short()))
    print(
        f"The run has {len(run.ends)} steps, ends at {long} and is fitted to {run.budget:,} "
        f"tokens. Its last {run.timed} steps are late. The short history has {short}.\n"
    )
    parts = (
        _late_steps,
        _embedded_run,
        _server_cpu_for_a_run,
        _never_seen,
        _fitting_against_counting,
    )
    with Servers() as servers:
        rows = (row.cells() for part in parts for row in part(servers, run, pace))
        reporting.table(["Work", "callprep", "Against", "Its cost", "Ratio", "Target"], rows)
    return []
