"""Judge budget fitting beside LangChain and LiteLLM: what comes back, its bill, and its scaling."""

from pathlib import Path

from benchmarks import histories, reporting
from benchmarks.fitting.cost import cost
from benchmarks.fitting.scaling import scaling
from benchmarks.fitting.validity import validity

SECTIONS: dict[str, reporting.Section] = {"validity": validity, "cost": cost, "scaling": scaling}


def main() -> None:
    flags = reporting.parser(__doc__, SECTIONS)
    flags.add_argument("--plot", type=Path, metavar="FILE", help="draw the bill, as SVG or PNG")
    args = flags.parse_args()
    reporting.machine(["callprep", "langchain-core", "litellm", "tiktoken"])
    print(f"Histories are made of {histories.source()}.\n")
    reporting.run([SECTIONS[name] for name in args.only], args)


if __name__ == "__main__":
    main()
