"""A thousand runs on one adapter go on, with their cuts, while two replicas restart in turn."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conformance.crowds import Crowd
from tests.conformance.runners import COMMANDS, running
from tests.support.serving import serving

RUNS = 1000


@pytest.mark.clients
@pytest.mark.parametrize("language", COMMANDS, ids=lambda name: f"{name}-client")
def test_no_call_fails_and_no_run_that_was_cut_is_sent_whole(language):
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(serving("--workers", 1)) for _ in range(2)]
        runner = stack.enter_context(running(language))
        runner.ask({"op": "connect", "address": [each.address for each in replicas]})
        crowd = stack.enter_context(Crowd(runner, RUNS, steps=10))
        was_cut = [not whole for _, whole in crowd.round()]
        assert sum(was_cut) > 0.9 * RUNS

        def restart():
            for replica in replicas:
                replica.process.send_signal(signal.SIGTERM)
                replica.process.wait()
                stack.enter_context(serving("--workers", 1, "--listen", replica.address))

        restarting, is_over = stack.enter_context(ThreadPoolExecutor(1)).submit(restart), False
        while not is_over:
            is_over = restarting.done()
            for run, (answer, whole) in enumerate(crowd.round()):
                assert answer["result"]["status"] == 200
                assert not (whole and was_cut[run]), f"run {run} was sent whole"
        restarting.result()
