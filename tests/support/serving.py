"""Run a real `callprep serve` for a test, on loopback, and leave no process behind."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

CALLPREP = str(Path(sys.executable).with_name("callprep"))


def eventually(condition, seconds=30):
    """Wait until `condition()` is true, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path
        eventually(lambda: self.events("serving") or process.poll() is not None, 60)
        assert self.events("serving"), f"the server did not start:\n{self.log()}"
        (started,) = self.events("serving")
        self.address = started["address"]
        self.http_address = started.get("http_address")
        self.health_address = started.get("health_address")
        self.metrics_address = started.get("metrics_address")

    def log(self):
        return self._log_path.read_text()

    def events(self, message):
        """The log's entries with this message."""
        lines = self.log().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if entry["message"] == message]

    def worker_pids(self):
        """Of the live workers, where there are several."""
        dead = {event["worker"] for event in self.events("a worker died")}
        return [e["pid"] for e in self.events("worker started") if e["pid"] not in dead]

    def metrics(self):
        """The page for Prometheus. Needs `--metrics-listen`."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.metrics_address}/metrics", timeout=10) as page:
            return page.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.metrics())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


@contextlib.contextmanager
def serving(*cli_args, env=None, command=(CALLPREP,), subcommand="serve"):
    """A server on a free port, unless `cli_args` has a `--listen`. `env` adds variables."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CALLPREP_", "OTEL_"))}
    defaults = {"CALLPREP_LISTEN": "127.0.0.1:0", "CALLPREP_DRAIN_DELAY": "0"}
    with tempfile.NamedTemporaryFile("a", suffix=".log") as log:
        process = subprocess.Popen(
            [*command, subcommand, *map(str, cli_args)],
            env=inherited | defaults | (env or {}),
            stdout=log,
            stderr=log,
        )
        try:
            yield Server(process, Path(log.name))
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(10)
            finally:
                process.kill()
