"""Read the conformance cases, with every default filled in. README.md gives their format."""

import json
from pathlib import Path

import yaml

from tests.support.calls import step

HERE = Path(__file__).parent
_PRUNING = {"format": "ai-sdk", "options": {}}
_DEFAULTS = {
    **dict.fromkeys(("pruneMessages", "pruneRequest", "prepareCall", "conversation"), _PRUNING),
    "adapter": {"options": {}, "patienceMs": 20_000},
    "post": {"headers": {"authorization": "Bearer own-key", "content-type": "application/json"}},
}


class Generated:
    """A value too large to make before its case runs."""

    def __init__(self, tag, arguments):
        self._tag, self._arguments = tag, arguments

    def make(self):
        arguments = expanded(self._arguments)
        if self._tag == "repeat":
            return arguments[0] * arguments[1]
        if self._tag == "steps":
            return [
                each for n in range(*arguments) for each in step(n, f"page{n} " + "word " * 200)
            ]
        return [item for part in arguments for item in part]


class _Loader(yaml.SafeLoader):
    pass


_Loader.add_multi_constructor(
    "!", lambda loader, tag, node: Generated(tag, loader.construct_sequence(node, deep=True))
)


def expanded(value):
    """`value`, with what is generated in its place."""
    if isinstance(value, Generated):
        return value.make()
    if isinstance(value, dict):
        return {key: expanded(each) for key, each in value.items()}
    return list(map(expanded, value)) if isinstance(value, list) else value


def _from_yaml(path):
    file = yaml.load(path.read_bytes(), _Loader)
    for case in file["cases"]:
        yield file.get("defaults", {}) | case | {"name": f"{path.stem}/{case['name']}"}


def _from_pruning(line):
    case = json.loads(line)
    options = case["options"] | ({"model": case["model"]} if "model" in case else {})
    unary = {"op": "pruneMessages", "messages": case["messages"], "options": options}
    if "error" in case:
        steps = [unary | {"error": {"code": case["error"]}}]
    else:
        expect = {"expect": {"messages": case["expected"]}}
        steps = [
            unary | expect,
            {"op": "conversation", "options": options},
            {"op": "step", "onto": "full", "messages": case["messages"]} | expect,
        ]
    return {"name": f"pruning/{case['name']}", "why": case["why"], "steps": steps}


def with_defaults(case):
    steps = [_DEFAULTS.get(each.get("op"), {}) | each for each in case["steps"]]
    return {"server": "plain", "connect": {}, "identical": True} | case | {"steps": steps}


CASES = [
    *(with_defaults(case) for path in sorted(HERE.glob("cases/*")) for case in _from_yaml(path)),
    *(
        with_defaults(_from_pruning(line))
        for line in (HERE / "pruning.jsonl").read_bytes().splitlines()
    ),
]
