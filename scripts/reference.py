"""Write the API, error and flag references in docs/reference from the protos and the parsers."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

from callprep_server.cli import build_parser, environment

ROOT = Path(__file__).resolve().parents[1]
PROTOS = ("service", "prepare", "pruning", "messages", "models", "errors")
NOTICE = "<!-- Made by `make generate` from {}. Do not edit. -->"


class Proto:
    """One file's descriptors, with their comments."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self._comments = {
            tuple(at.path): at.leading_comments for at in file.source_code_info.location
        }

    def comment(self, *path: int) -> str:
        return " ".join(self._comments.get(path, "").split())

    def services(self) -> Iterator[str]:
        for index, service in enumerate(self.file.service):
            yield from (f"## {service.name}", "", self.comment(6, index), "")
            yield from header("RPC", "Request", "Response", "")
            for at, rpc in enumerate(service.method):
                stream = "stream " if rpc.client_streaming else ""
                types = (stream + link(name) for name in (rpc.input_type, rpc.output_type))
                yield row(f"`{rpc.name}`", *types, self.comment(6, index, 2, at))
            yield ""

    def messages(self) -> Iterator[str]:
        for index, message in enumerate(self.file.message_type):
            yield from (f"### {message.name}", "", self.comment(4, index), "")
            yield from header("Field", "Type", "")
            for at, field in enumerate(message.field):
                yield row(f"`{field.name}`", type_of(message, field), self.comment(4, index, 2, at))
            yield ""

    def enums(self) -> Iterator[str]:
        for index, enum in enumerate(self.file.enum_type):
            yield from (f"### {enum.name}", "", self.comment(5, index), "", *header("Value", ""))
            for at, value in enumerate(enum.value):
                yield row(f"`{value.name}`", self.comment(5, index, 2, at))
            yield ""


def row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def header(*cells: str) -> list[str]:
    return [row(*cells), "|---" * len(cells) + "|"]


def link(type_name: str) -> str:
    name = type_name.rpartition(".")[2]
    return f"[{name}](#{name.lower()})"


def type_of(message: Any, field: Any) -> str:
    for entry in message.nested_type:
        if field.type_name.endswith(f".{entry.name}"):
            return "map of " + " to ".join(type_of(entry, each) for each in entry.field)
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = link(field.type_name) if field.type_name else scalar
    if field.label == field.LABEL_REPEATED:
        return f"repeated {name}"
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, one of `{message.oneof_decl[field.oneof_index].name}`"
    return name


def read_protos(python: str) -> dict[str, Proto]:
    with tempfile.NamedTemporaryFile() as out:
        files = [f"callprep/v1/{name}.proto" for name in PROTOS]
        options = ["--proto_path=.", "--include_source_info", f"--descriptor_set_out={out.name}"]
        command = [python, "-m", "grpc_tools.protoc", *options, *files]
        subprocess.run(command, cwd=ROOT / "protos", check=True)
        found = FileDescriptorSet.FromString(out.read()).file
    return {Path(file.name).stem: Proto(file) for file in found}


def api(protos: dict[str, Proto]) -> Iterator[str]:
    yield from ("# API reference", "", NOTICE.format("protos/"), "")
    yield from ("The package is `callprep.v1`. [Errors](errors.md) have a page of their own.", "")
    yield from protos["service"].services()
    for name in ("prepare", "pruning", "messages", "models"):
        yield from (f"## {name}.proto", "", *protos[name].messages(), *protos[name].enums())


def errors(proto: Proto) -> Iterator[str]:
    yield from ("# Errors", "", NOTICE.format("errors.proto"), "", proto.comment(5, 0), "")
    yield from header("Reason", "Status", "Meaning")
    for at, value in list(enumerate(proto.file.enum_type[0].value))[1:]:
        status, _, meaning = proto.comment(5, 0, 2, at).partition(": ")
        yield row(f"`{value.name.removeprefix('ERROR_REASON_')}`", status, meaning)
    yield ""


def flags() -> Iterator[str]:
    yield from (
        "# Flags",
        "",
        NOTICE.format("server/callprep_server/cli"),
        "",
        environment.HELP,
        "",
    )
    # A flag is described once, under the first command that has it. These two have the most.
    parsers = sorted(build_parser()[1].items(), key=lambda each: each[0] not in ("serve", "prune"))
    described_under: dict[str, str] = {}
    for name, parser in parsers:
        yield from (f"## callprep {name}", "", parser.description or "", "")
        yield from header("Argument", "Variable", "")
        shared: dict[str, list[str]] = {}
        for action in parser._actions:
            if isinstance(action, argparse._HelpAction):
                continue
            line = flag_row(name, action)
            if (
                first := described_under.setdefault(line, name)
            ) == name or not action.option_strings:
                yield line
            else:
                shared.setdefault(first, []).append(f"`{action.option_strings[0]}`")
        yield ""
        for first, names in shared.items():
            yield from (f"As for [{first}](#callprep-{first}): {', '.join(names)}.", "")


def flag_row(command: str, action: argparse.Action) -> str:
    value = action.metavar or "|".join(action.choices or ()) or action.dest.upper()
    words = [", ".join(action.option_strings), "" if action.nargs == 0 else str(value)]
    long = [flag for flag in action.option_strings if flag.startswith("--")]
    variable = f"`{environment.variable(long[0], command)}`" if long else ""
    return row(f"`{' '.join(words).strip()}`", variable, (action.help or "") % vars(action))


def main(generator_python: str) -> None:
    protos = read_protos(generator_python)
    pages = {"api": api(protos), "errors": errors(protos["errors"]), "flags": flags()}
    for name, lines in pages.items():
        (ROOT / "docs" / "reference" / f"{name}.md").write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
