"""Give every long flag a `CALLPREP_*` variable.

A variable is checked as its flag is, the command line wins over it, and an empty one is unset.
"""

import argparse
from collections.abc import Mapping, Sequence
from itertools import takewhile

HELP = (
    "Each flag has a variable, such as CALLPREP_CONFIG for --config. "
    "A switch takes true or false. The command line wins."
)
_ON = ("1", "true", "yes", "on")
_OFF = ("0", "false", "no", "off")


def variable(flag: str, command: str = "") -> str:
    """The name of the variable that stands for `flag` in `command`."""
    # The other commands' `--insecure` is about a token, and must not open a server to all.
    if command in ("serve", "proxy") and flag == "--insecure":
        return f"CALLPREP_{command.upper()}_INSECURE"
    return "CALLPREP_" + flag.removeprefix("--").replace("-", "_").upper()


def parse(
    parser: argparse.ArgumentParser, words: Sequence[str], environ: Mapping[str, str]
) -> argparse.Namespace:
    """Parse `words`, taking from `environ` the flags that they neither give nor rule out."""
    typed = {word.partition("=")[0] for word in takewhile("--".__ne__, words)}
    settled = {action for action in parser._actions if typed.intersection(action.option_strings)}
    for group in parser._mutually_exclusive_groups:
        if settled.intersection(group._group_actions):
            settled.update(group._group_actions)

    implied: dict[str, str] = {}
    for action in parser._actions:
        flag = next((flag for flag in action.option_strings if flag.startswith("--")), None)
        if flag is None or flag == "--help" or action in settled:
            continue
        name = variable(flag, command=parser.prog.split()[-1])
        if not (value := environ.get(name, "").strip()):
            continue
        if action.nargs != 0:
            implied[name] = f"{flag}={value}"
        elif value.lower() in _ON:
            implied[name] = flag
        elif value.lower() not in _OFF:
            parser.error(f"{name} must be true or false")
        elif isinstance(action, argparse.BooleanOptionalAction):
            implied[name] = action.option_strings[-1]

    try:
        return parser.parse_args([*implied.values(), *words])
    except SystemExit as stop:
        if stop.code and implied:
            parser.exit(2, f"Set in the environment: {', '.join(implied)}\n")
        raise
