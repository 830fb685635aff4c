"""Checks of a config's values, beyond their shapes. Each says what is wanted."""

import re
from datetime import date
from pkgutil import iter_modules
from typing import Any
from urllib.parse import urlsplit

from callprep_server.registry.config import credentials
from callprep_server.registry.config.shapes import Problems, Wrong
from callprep_server.registry.quoting import Where, quoted
from callprep_server.registry.resolution import Deployment

_FAMILY = re.compile(r"([a-z]+)(?:-?[a-z]?\d[\w.-]*)?")


def check_split(alias: dict[str, Any], path: Where, problems: Problems) -> None:
    split = alias.get("split")
    if split is None:
        return
    seen = set()
    for index, target in enumerate(split):
        if model_id := (target or {}).get("model"):
            if model_id in seen:
                problems.append(((*path, "split", index), f"repeats the target {quoted(model_id)}"))
            seen.add(model_id)
    if all(target and target.get("weight") == 0 for target in split):
        problems.append(((*path, "split"), "needs a target with a weight above 0"))


def is_same_model(first: Deployment, second: Deployment) -> bool:
    """Whether both are of one model, at whichever hosts. Only then are its vectors alike."""
    names = (str(each.details.get("catalogId") or each.model_id) for each in (first, second))
    return len({name.rpartition("/")[2] for name in names}) == 1


def check_label(text: str) -> None:
    """Check a name for a URL, in which other characters could send a key to another host."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]{0,63}", text):
        raise Wrong("must be a name of letters, digits and hyphens, written out")


def check_project(text: str) -> None:
    if not re.fullmatch(r"(?:[a-z0-9.-]{1,64}:)?[a-z0-9][a-z0-9-]{0,63}", text):
        raise Wrong("must be the id or the number of a project, written out")


def check_url(text: str) -> None:
    if "@" in text.partition("?")[0] and ":" in text.partition("@")[0].partition("//")[2]:
        raise Wrong(credentials.REFUSED)
    if "${" in text:
        raise Wrong("must be written out: variables are not expanded")
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or " " in text or not text.isprintable():
        raise Wrong("must be an http or https URL")


def check_variable(text: str) -> None:
    if not credentials.is_variable_name(text):
        raise Wrong("must be the name of a variable, such as MY_API_KEY, never a credential")


def check_date(text: str) -> None:
    try:
        if date.fromisoformat(text).isoformat() == text:
            return
    except ValueError:
        pass
    raise Wrong("must be a date, as YYYY-MM-DD")


def check_family(text: str) -> None:
    from callprep_server import providers  # Slow to import, and few configs need it.

    modules = (each.name for each in iter_modules(providers.__path__))
    known = [name for name in modules if providers.family_of(f"{name}-4")]
    named = _FAMILY.fullmatch(text.lower())
    if not named or named[1] not in known:
        raise Wrong(f"must be one of {', '.join(known)}, alone or with a version as in claude-4.6")


def check_filled(text: str) -> None:
    if not text:
        raise Wrong("must not be empty")
