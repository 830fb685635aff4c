"""Turn a config file into a registry, or into every problem that it has, each with its line."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec

from callprep_server.registry.catalog import Catalog
from callprep_server.registry.config.references import References
from callprep_server.registry.config.schema import CONFIG
from callprep_server.registry.config.shapes import Problems
from callprep_server.registry.quoting import Where, clip, dotted, quoted
from callprep_server.registry.registry import Registry
from callprep_server.terminal import printable
from callprep_server.tokens import tokenizer_files
from callprep_server.tokens.tokenizer_files import TokenizerFile

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_TOKENIZER_BYTES = 128 * 1024 * 1024
MAX_LISTED = 10_000

Content = bytes | str
"""A file's bytes, or why it cannot be read."""
Read = Callable[[Path, int], Content]
"""Gives the content of a file that may have so many bytes."""


class ConfigError(Exception):
    """A config that cannot be used. Its text has one line for each of its `problems`."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


def read(path: Path, limit: int = MAX_FILE_BYTES) -> Content:
    """What a file holds now."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or "not a path"
    return content if len(content) <= limit else f"more than {limit:,} bytes"


def load(path: Path | None, read: Read = read) -> Registry:
    """The registry of a config file, or with no file that of the built-in providers."""
    if path is None:
        return _link({}, Catalog(), {}, []).registry
    from callprep_server.registry.config.parsing import (
        ParsedFile,
        Unparsable,  # YAML is slow to import.
    )

    file = printable(str(path))
    source = read(path, MAX_FILE_BYTES)
    if isinstance(source, str):
        raise ConfigError([f"{file}: cannot be read: {source}"])
    try:
        document = ParsedFile(source)
    except Unparsable as error:
        raise ConfigError(["{}:{}: {}".format(file, *error.args)]) from None
    if not isinstance(document.root, dict):
        fault = "is empty" if document.root is None else "is not a mapping"
        raise ConfigError([f"{file}:1: the file {fault}. The least config is: providers: {{}}"])

    def report(found: Problems, *others: tuple[int, str], label: str = "") -> list[str]:
        lines = [(document.line(at), f"{_subject(at)} {text}") for at, text in found[:MAX_LISTED]]
        ordered = sorted([*others, *lines], key=lambda each: each[0])
        unlisted = len(found) - MAX_LISTED
        rest = [f"{file}: {label}and {unlisted:,} more"] if unlisted > 0 else []
        return [f"{file}:{line}: {label}{text}" for line, text in ordered] + rest

    problems: Problems = []
    config = CONFIG.convert(document.root, (), problems)
    catalog = Catalog()
    if name := config.get("catalog"):
        try:
            catalog = Catalog(_bytes(read(path.parent / name, MAX_FILE_BYTES)))
        except ValueError as error:
            reason = printable(clip(str(error), 300))
            problems.append((("catalog",), f"names {quoted(name)}, which is no use: {reason}"))
    tokenizers = _tokenizers(config, path.parent, read, problems)
    references = _link(config, catalog, tokenizers, problems)
    if problems or document.problems:
        raise ConfigError(report(problems, *document.problems))
    references.registry.warnings += report(references.warnings, label="warning: ")
    return references.registry


def _subject(at: Where) -> str:
    return dotted(at[1:] if len(at) > 1 and at[0] == "providers" else at)


def _bytes(content: Content) -> bytes:
    if isinstance(content, str):
        raise ValueError(content)
    return content


def _tokenizers(
    config: dict[str, Any], folder: Path, read: Read, problems: Problems
) -> dict[str, TokenizerFile]:
    """Each tokenizer file that the config names, by that name."""
    tables: dict[Where, Any] = {("models",): config.get("models")}
    for provider, entry in (config.get("providers") or {}).items():
        tables["providers", provider, "languageModels"] = (entry or {}).get("languageModels")
    loaded = {}
    for where, table in tables.items():
        for key, entry in (table or {}).items():
            if (name := (entry or {}).get("tokenizer")) and name not in loaded:
                try:
                    content = read(folder / name, MAX_TOKENIZER_BYTES)
                    loaded[name] = tokenizer_files.load(_bytes(content))
                except ValueError as error:
                    reason = printable(clip(str(error), 400))
                    problem = f"names {quoted(name)}, which is no use: {reason}"
                    problems.append(((*where, key, "tokenizer"), problem))
    return loaded


def _link(
    config: dict[str, Any],
    catalog: Catalog,
    tokenizers: dict[str, TokenizerFile],
    problems: Problems,
) -> References:
    """Build the registry. Its revision hashes the values, so comments and layout do not count."""
    values = msgspec.json.encode([config, [each.digest for each in tokenizers.values()]])
    revision = hashlib.sha256(catalog.digest + values).hexdigest()[:12]
    return References(config, catalog, tokenizers, revision, problems)
