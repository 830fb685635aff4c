"""What each server holds before any load."""

from collections.abc import Iterator

from benchmarks import reporting
from benchmarks.reporting import Verdict, size
from benchmarks.speed.measuring import Pace
from benchmarks.speed.servers import Servers
from callprep import Client
from tests.stress.process import memory

_MOST_BYTES = 200e6


def idle(pace: Pace) -> Iterator[Verdict]:
    """Idle memory.

    Resident memory once a server is ready. callprep loads a second vocabulary when it first counts
    for a model older than GPT-4o.
    """
    with Servers() as servers, Client(servers.callprep.address) as client:
        peers = [servers.empty, servers.node_http, servers.node_grpc]
        ours = {}
        for case, model in (("tokenizer and catalog", "gpt-4o"), ("both vocabularies", "gpt-4")):
            client.prune_messages([{"role": "user", "content": "Hi"}], model=f"openai:{model}")
            ours[case] = memory(servers.callprep)
        rows = [[peer.name, size(memory(peer))] for peer in peers]
    rows += [[f"callprep, {case}", size(held)] for case, held in ours.items()]
    reporting.table(["Server", "Memory"], rows)
    for case, held in ours.items():
        target = f"At most {size(_MOST_BYTES)}"
        yield Verdict("An idle worker", target, size(held), held <= _MOST_BYTES, case)
