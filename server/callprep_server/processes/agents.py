"""Point a command at the proxy, by its variables and arguments alone. No file is changed.

A base URL that the user had set becomes a place of the proxy's own, so calls still end up there.
One in a project's file is not followed unless it is also exported: an agent asks before it trusts
such a file, and a stranger's could otherwise draw the user's key to any host.
"""

import json
import re
import subprocess
import tomllib
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from callprep_server.codec.jsontext import dig
from callprep_server.errors import StartError

_ANTHROPIC, _OPENAI, _GOOGLE = "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"
_PATHS = {_ANTHROPIC: "anthropic", _OPENAI: "openai/v1", _GOOGLE: "google"}
_CHATGPT = "https://chatgpt.com/backend-api/codex"
_GEMINI_LOGINS = ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")
_GEMINI_FOLDERS = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")
# By opencode's name for a provider: its path, and the variable of its SDK's base URL.
_OPENCODE = {
    "anthropic": ("anthropic/v1", _ANTHROPIC),
    "openai": ("openai/v1", _OPENAI),
    "google": ("google/v1beta", ""),
}


class Command:
    def __init__(self, words: list[str], environ: dict[str, str], proxy: str) -> None:
        self.words, self.environ, self._proxy = list(words), environ, proxy
        self.own_urls: dict[str, str] = {}

    def url(self, own: str | None, path: str) -> str:
        """The proxy's URL for the user's `own` one, or with none for the provider at `path`."""
        if own := (own or "").strip():
            parts = urlsplit(own)
            if parts.scheme not in ("http", "https") or parts.query or "@" in parts.netloc:
                raise StartError("a base URL must be http(s)://HOST/PATH, with no user or query")
            self.own_urls[path := f"own-{len(self.own_urls) + 1}"] = own
        return f"{self._proxy}/{path}"

    def point(self, variable: str, own: str | None = None) -> None:
        self.environ[variable] = self.url(own or self.environ.get(variable), _PATHS[variable])

    def home(self, variable: str, default: str) -> Path:
        return Path(self.environ.get(variable) or Path.home() / default)


def pointed(words: list[str], environ: dict[str, str], proxy: str) -> Command:
    """The command, as it is to be run. One that is no known agent gets the SDKs' variables."""
    command = Command(words, environ, proxy)
    _AGENTS.get(Path(words[0]).stem, _any_program)(command)
    return command


def _read(path: Path, parse: Callable[[str], Any]) -> Any:
    try:
        text = path.read_text("utf-8-sig") if path.is_file() else ""
        return parse(text) if text.strip() else {}
    except ValueError as error:
        raise StartError(f"{path} may set a base URL, but cannot be read: {error}") from None


def _dotenv(text: str) -> dict[str, str]:
    return dict(re.findall(r"""(?m)^\s*(?:export\s+)?(\w+)[ \t]*=[ \t]*["']?([^\s"'#]*)""", text))


def _must_export(path: Path, variable: str) -> StartError:
    return StartError(f"{path} sets {variable}; if you trust that URL, export it and run again")


def _any_program(command: Command) -> None:
    if own := command.environ.get("OPENAI_API_BASE"):  # LiteLLM's and LangChain's name for it.
        command.environ.setdefault(_OPENAI, own)
        command.environ["OPENAI_API_BASE"] = command.url(own, "")
    for variable in _PATHS:
        if not command.environ.get(variable) and _read(Path(".env"), _dotenv).get(variable):
            raise _must_export(Path(".env"), variable)
        command.point(variable)


def _claude(command: Command) -> None:
    """Point Claude Code at the proxy.

    The `env` of its settings outranks a variable, and `--settings` outranks both.
    """
    users = command.home("CLAUDE_CONFIG_DIR", ".claude").absolute() / "settings.json"
    own = None
    for path in (users, *(Path.cwd() / f".claude/settings{end}.json" for end in ("", ".local"))):
        if url := dig(_read(path, json.loads), "env", _ANTHROPIC):
            if path != users and url != command.environ.get(_ANTHROPIC):
                raise _must_export(path, _ANTHROPIC)
            own = url
    if not (own or command.environ.get(_ANTHROPIC)):
        command.environ.setdefault("ENABLE_TOOL_SEARCH", "true")  # Any base URL turns it off.
    command.point(_ANTHROPIC, own)
    if own:
        settings = {"env": {_ANTHROPIC: command.environ[_ANTHROPIC]}}
        command.words[1:1] = ["--settings", json.dumps(settings)]


def _codex(command: Command) -> None:
    home, words = command.home("CODEX_HOME", ".codex"), command.words
    config = _read(home / "config.toml", tomllib.loads)
    given: dict[str, str] = {}
    profile, end = config.get("profile"), 1
    for at, (flag, value) in enumerate(pairwise(words)):
        if flag in ("-c", "--config"):
            key, _, text = value.partition("=")
            given[key.strip()], end = text.strip().strip("\"'"), at + 2
        elif flag in ("-p", "--profile"):
            profile = value
    layers = [_read(home / f"{profile}.config.toml", tomllib.loads)] if profile else []
    layers += [dig(config, "profiles", profile or ""), config]
    layers.append(_read(Path("/etc/codex/config.toml"), tomllib.loads))

    def setting(key: str) -> Any:
        values = (given.get(key), *(dig(layer, *key.split(".")) for layer in layers))
        return next(filter(None, values), None)

    provider = setting("model_provider") or "openai"
    key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
    if not (own := setting(key)) and provider != "openai":
        raise StartError(f"Codex's config has no {key} for the proxy to pass calls to")
    own = own or command.environ.get(_OPENAI)
    if not (own or command.environ.get("CODEX_API_KEY")):
        login = _read(home / "auth.json", json.loads)
        own = _CHATGPT if dig(login, "tokens") and dig(login, "auth_mode") != "apikey" else None
    # These go after the user's own `-c` flags, since the last one wins. The proxy cannot read a
    # compressed body.
    words[end:end] = [
        *("-c", f"{key}={json.dumps(command.url(own, _PATHS[_OPENAI]))}"),
        *("-c", "features.enable_request_compression=false"),
    ]


def _gemini(command: Command) -> None:
    """Point Gemini CLI at the proxy.

    It reads the nearest `.env`, but a variable that is already set wins.
    """
    folders = (Path.cwd(), *Path.cwd().parents, Path.home())
    paths = (folder / name for folder in folders for name in (".gemini/.env", ".env"))
    path = next(filter(Path.is_file, paths), None)
    variables = (_read(path, _dotenv) if path else {}) | command.environ
    is_projects = path and path.parent not in (Path.home(), Path.home() / ".gemini")
    if path and is_projects and variables.get(_GOOGLE) and _GOOGLE not in command.environ:
        raise _must_export(path, _GOOGLE)
    command.point(_GOOGLE, variables.get(_GOOGLE))
    # With a base URL, the CLI no longer infers a login by key from the key, so that login is made
    # its default.
    has_other_login = "true" in map(variables.get, _GEMINI_LOGINS)
    has_defaults = any(Path(each, "system-defaults.json").exists() for each in _GEMINI_FOLDERS)
    if variables.get("GEMINI_API_KEY") and not (has_other_login or has_defaults):
        defaults = Path(__file__).with_name("gemini-defaults.json")
        command.environ.setdefault("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", str(defaults))


def _opencode(command: Command) -> None:
    """Point opencode at the proxy. It has many config files, so it is asked what they come to."""
    environ = command.environ
    asked = [command.words[0], "debug", "config"]
    printed = subprocess.run(asked, env=environ, stdin=subprocess.DEVNULL, capture_output=True)
    try:
        providers = json.loads(printed.stdout).get("provider") or {}
        content = json.loads(environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
    except ValueError:
        problem = "`opencode debug config` and OPENCODE_CONFIG_CONTENT must both be plain JSON"
        raise StartError(f"cannot tell where opencode's calls go: {problem}") from None
    for name in {**_OPENCODE, **providers}:
        path, variable = _OPENCODE.get(name, ("", ""))
        if (own := dig(providers, name, "options", "baseURL") or environ.get(variable)) or path:
            entry = content.setdefault("provider", {}).setdefault(name, {})
            entry.setdefault("options", {})["baseURL"] = command.url(own, path)
    environ["OPENCODE_CONFIG_CONTENT"] = json.dumps(content)


_AGENTS = {"claude": _claude, "codex": _codex, "gemini": _gemini, "opencode": _opencode}
