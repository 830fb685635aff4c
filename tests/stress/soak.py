"""Memory stays flat under new conversations, bad requests, dropped streams and reloads."""

import collections
import itertools
import statistics
import time

from tests.rpc.calls import MIB, START, Stream, connect, replace
from tests.stress.cases import CONFIG, case, send
from tests.stress.fuzz import PROPER, mutant
from tests.stress.memory import large
from tests.stress.process import memory
from tests.support.serving import serving

_GROWTH = 1.05


def run(args, folder):
    config = folder / "models.yaml"
    config.write_text(CONFIG.read_text())
    codes, samples = collections.Counter(), []
    seeds = itertools.count()
    with serving("--config", config) as server:
        deadline = time.monotonic() + args.soak_seconds
        while time.monotonic() < deadline:
            seed = next(seeds)
            replace(config, f"{CONFIG.read_text()}\n# {seed}\n")
            cases = [make(each) for each in itertools.islice(seeds, 50) for make in (case, mutant)]
            cases.append(large("openai-chat", MIB, seed * 100, max_input_tokens=150_000))
            with connect(server.address) as channel:
                Stream(channel).exchange(START)
                for each in cases:
                    error = send(channel, each)
                    codes[error.code.name if error else "OK"] += 1
            samples.append(memory(server) / MIB)
    quarter = len(samples) / 4
    quarters = [
        statistics.median(samples[int(n * quarter) : int((n + 1) * quarter)]) for n in range(4)
    ]
    yield (
        f"A soak of {args.soak_seconds:g} s: {codes.total():,} calls, {len(samples):,} connections",
        f"median memory by quarter: {', '.join(f'{each:.0f}' for each in quarters)} MiB",
        # The cache fills during the first quarter.
        quarters[3] <= quarters[1] * _GROWTH and set(codes) <= PROPER,
    )
