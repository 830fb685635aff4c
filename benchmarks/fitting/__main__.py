"""Judge budget fitting beside its peers: what comes back, what it loses, its bill and its time."""

from pathlib import Path

from benchmarks import histories, reporting
from benchmarks.fitting.cost import cost, low_water
from benchmarks.fitting.imitation import imitation
from benchmarks.fitting.markers import markers
from benchmarks.fitting.scaling import scaling
from benchmarks.fitting.validity import validity

SECTIONS: dict[str, reporting.Section] = {
    "validity": validity,
    "cost": cost,
    "low-water": low_water,
    "markers": markers,
    "imitation": imitation,
    "scaling": scaling,
}


def main() -> None:
    flags = reporting.parser(__doc__, SECTIONS)
    flags.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw stumbles against the bill, as SVG or PNG"
    )
    flags.add_argument(
        "--baseline", type=Path, metavar="DIR", help="a checkout of another version to compare with"
    )
    flags.add_argument(
        "--held-out", action="store_true", help="only runs that no weight was chosen on"
    )
    flags.add_argument("--llama-server", type=Path, metavar="FILE", help="llama.cpp's server")
    flags.add_argument("--gguf", type=Path, metavar="FILE", help="SmolLM2-135M-Instruct, for it")
    args = flags.parse_args()
    reporting.machine(
        ["callprep", "langchain", "litellm", "headroom-ai", "cliffcompaction", "tiktoken"]
    )
    print(f"Histories are made of {histories.source()}.\n")
    reporting.run([SECTIONS[name] for name in args.only], args)


if __name__ == "__main__":
    main()
