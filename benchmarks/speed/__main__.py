"""Time callprep beside its peers. It fails if their answers differ, but not on a missed target."""

import json
import shutil
import subprocess

from benchmarks import bodies, histories, reporting
from benchmarks.speed import (
    adapters,
    clients,
    commands,
    features,
    headline,
    idle,
    proxy,
    registry,
    unary,
)
from benchmarks.speed.measuring import Pace
from benchmarks.speed.servers import NODE

_FORMATS = ["ai-sdk", *bodies.PROVIDERS]
SECTIONS: dict[str, reporting.Section] = {
    "headline": headline.headline,
    "interfaces": features.every_interface,
    "splits": features.splits,
    "adapters": adapters.adapters,
    "proxy": proxy.proxy,
    "replay": commands.replay,
    "large": unary.large,
    "small": unary.small,
    "python": clients.python,
    "languages": clients.languages,
    "commands": commands.command_line,
    "registry": registry.registry,
    "idle": idle.idle,
}


def _versions() -> list[str]:
    """Of the programs and packages that are not Python's."""
    for program in ("node", "h2load"):
        if not shutil.which(program):
            raise SystemExit(f"{program} is not on PATH")
    if not (NODE / "node_modules").exists():
        raise SystemExit(f"the Node peers are not installed; run `npm ci` in {NODE}")
    node, h2load = (subprocess.getoutput(f"{name} --version") for name in ("node", "h2load"))
    pins = json.loads((NODE / "package.json").read_text())["dependencies"]
    return [f"Node {node}", *(f"{name} {pins[name]}" for name in ("ai", "@grpc/grpc-js")), h2load]


def main() -> None:
    flags = reporting.parser(__doc__, SECTIONS)
    flags.add_argument("--kb", nargs="+", type=int, help="large sizes (default: 200 2000)")
    flags.add_argument("--formats", nargs="+", choices=_FORMATS, default=_FORMATS)
    flags.add_argument(
        "--cpu",
        action="store_true",
        help="on a busy machine: time a real run's steps by the CPU of caller and server",
    )
    args = flags.parse_args()
    rounds, seconds, kilobytes = (1, 0.04, [200]) if args.quick else (5, 0.25, [200, 2000])
    sizes = [1000 * kb for kb in args.kb or kilobytes]
    pace = Pace(rounds, seconds, sizes, args.formats, args.quick, args.cpu)

    reporting.machine(["callprep", "grpcio", "langchain-core", "tiktoken"], *_versions())
    print(
        f"Where no real run is named, histories are made of {histories.source()}. "
        "Each server is one process on loopback. "
        f"CPU and throughput are medians of interleaved rounds ({rounds}, after a warm-up); "
        "p50 and p99 are over the calls of all rounds.\n"
    )
    if args.cpu:
        print("A real run's times are the CPU of caller and server, not the wall clock.\n")
    reporting.run([SECTIONS[name] for name in args.only], pace)


if __name__ == "__main__":
    main()
