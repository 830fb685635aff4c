"""An agent's work: pruning at every step of a run, and fitting a history to a budget."""

import contextlib
import functools
import http.client
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from benchmarks import bodies, histories
from benchmarks.reporting import Verdict, size, times
from benchmarks.speed.measuring import (
    NEW,
    NEXT,
    SEEN,
    Contender,
    Pace,
    Round,
    agree,
    calling,
    compare,
    cpu_verdict,
    measure,
)
from benchmarks.speed.servers import Server, Servers, post
from benchmarks.speed.works import QUERY, RULES
from callprep import Client
from callprep.options import prune_options
from callprep.v1 import pruning_pb2 as pb
from tests.support.typed import from_proto, to_proto

_STEPS = 200
_MESSAGES = 570
_BUDGET = 16_000

Steps = Callable[[], Iterator[Any]]  # One run: the pruned history at each step.


def _timed_run(steps: Steps, seconds: float) -> Round:
    latencies: list[float] = []
    while sum(latencies) < seconds:
        ticks = [time.perf_counter(), *(time.perf_counter() for _ in steps())]
        latencies += [end - start for start, end in itertools.pairwise(ticks)]
    return Round(latencies, len(latencies), sum(latencies))


def run(pace: Pace) -> Iterator[Verdict]:
    """A 200-step run.

    A Python caller prunes its whole history before each step, so latency includes its encoding and
    decoding. It uses callprep's client, grpcio for Node gRPC, and `http.client` with msgspec for
    Node HTTP. Figures are for one step, and ratios are to the Node server that used less CPU.
    """
    history = histories.of_steps(histories.agent_run(), _STEPS)
    ends, dicts = histories.step_ends(history), bodies.ai_sdk(history)
    protos, options = [to_proto(message) for message in dicts], prune_options(**RULES)
    with Servers() as servers:
        ours, node_http, node_grpc = servers.callprep, servers.node_http, servers.node_grpc
        client = servers.enter_context(Client(ours.address))
        node_client = servers.enter_context(Client(node_grpc.address))
        connection = http.client.HTTPConnection(node_http.address)
        servers.enter_context(contextlib.closing(connection))

        def over_http() -> Iterator[Any]:
            for end in ends:
                body = msgspec.json.encode(dicts[:end])
                yield msgspec.json.decode(post(connection, f"/ai-sdk{QUERY}", body))

        def over_grpc() -> Iterator[Any]:
            for end in ends:
                request = pb.PruneMessagesRequest(messages=protos[:end], options=options)
                yield node_client.call("PruneMessages", request).messages

        def streamed(messages: list[Any]) -> Iterator[Any]:
            with client.conversation(**RULES) as conversation:
                for end in ends:
                    yield conversation.prune(messages[:end]).messages

        def unary(messages: list[Any]) -> Iterator[Any]:
            return (client.prune_messages(messages[:end], **RULES).messages for end in ends)

        entries: list[tuple[str, Steps, Server, str]] = [
            (node_http.name, over_http, node_http, ""),
            (node_grpc.name, over_grpc, node_grpc, ""),
            ("PruneStream, JSON", functools.partial(streamed, dicts), ours, NEXT),
            ("PruneStream, typed", functools.partial(streamed, protos), ours, NEXT),
            ("PruneJson", functools.partial(unary, dicts), ours, NEXT),
            ("PruneMessages", functools.partial(unary, protos), ours, NEXT),
        ]
        every_tenth = (itertools.islice(entry[1](), 9, None, 10) for entry in entries)
        for answers in zip(*every_tenth, strict=True):
            plain = [[m if isinstance(m, dict) else from_proto(m) for m in a] for a in answers]
            agree("a step of the run", *plain)
        group = [
            Contender(name, functools.partial(_timed_run, steps), server, seen)
            for name, steps, server, seen in entries
        ]
        measure(group, pace)

    group[:2] = sorted(group[:2], key=lambda peer: peer.cpu)
    work = f"{_STEPS} steps, to {size(len(msgspec.json.encode(dicts)))}"
    compare({work: group})
    for stream in group[2:4]:
        yield cpu_verdict(f"{stream.name}: {work}", stream, group[0], 0.2)


def fit(pace: Pace) -> Iterator[Verdict]:
    """Fitting to a budget.

    callprep is called through its Python client, round trip included, on a default server. A *new*
    history has every text changed; a *next step* adds the newest messages to one that was just
    fitted. LangChain runs in the caller's process on message objects that it already has. Its
    approximate counter does less: it runs no tokenizer. Ratios are to LangChain with tiktoken.
    """
    from benchmarks import peers

    history = list(itertools.islice(histories.chained(), _MESSAGES))
    *_, previous, end = histories.step_ends(history)
    history = history[:end]
    objects = peers.as_langchain(history)
    exact = peers.tiktoken_counter(peers.tokens)
    memo = peers.tiktoken_counter(peers.remembered_tokens)

    with Servers() as servers, Client(servers.callprep.address) as client:

        def ours(messages: histories.History) -> histories.History:
            options: Any = {"model": f"openai:{peers.MODEL}", "max_input_tokens": _BUDGET}
            return client.prune_messages(messages, format="openai-chat", **options).messages

        def one_step_on() -> histories.History:
            messages = histories.unseen(history)
            ours(messages[:previous])
            return messages

        def langchain(counter: Any) -> Any:
            return peers.langchain(objects, _BUDGET, counter)

        for fitted in (ours(history), peers.originals(langchain(exact), history)):
            fits = _BUDGET / 2 < peers.request_tokens(fitted) <= _BUDGET
            agree(
                "a fitted history", (True, history[0], history[-1]), (fits, fitted[0], fitted[-1])
            )
        server = servers.callprep
        group = [
            Contender("LangChain, tiktoken", calling(langchain, lambda: exact)),
            Contender("LangChain, tiktoken memoized", calling(langchain, lambda: memo), None, SEEN),
            Contender("LangChain, approximate", calling(langchain, lambda: "approximate")),
            Contender("callprep", calling(ours, lambda: histories.unseen(history)), server, NEW),
            # No server here: its CPU would include that of the step before.
            Contender("callprep", calling(ours, one_step_on), None, NEXT),
            Contender("callprep", calling(ours, lambda: history), server, SEEN),
        ]
        measure(group, pace)

    length = size(len(msgspec.json.encode(history)))
    work = f"Fit {len(history)} messages, {length}, to {_BUDGET:,} tokens"
    compare({work: group})
    for each in group[3:]:
        ratio, most = each.p50 / group[0].p50, 0.2 if each.history == NEW else 0.1
        target = f"At most {most}x the time of {group[0].name}"
        yield Verdict(work, target, times(ratio), ratio <= most, each.history)
