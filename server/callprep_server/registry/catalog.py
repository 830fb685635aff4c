"""What is known of models, offline: a trimmed snapshot of LiteLLM's table (see `data/NOTICE`).

A model is found by its id, or by another spelling of that same id. Nothing is inferred from a
similar name. The snapshot is read on first use, and each row only when it is asked for.
"""

import gzip
import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

import msgspec

from callprep_server.registry import clouds, spellings
from callprep_server.registry.endpoints import BUILT_IN
from callprep_server.registry.rows import Row, read_row

SNAPSHOT = Path(__file__).parent / "data" / "catalog.json.gz"

# LiteLLM's names for built-in providers, where they differ. Only the models under the first name
# are listed.
_LITELLM_NAMES = {
    "google": ("gemini",),
    "gateway": ("vercel_ai_gateway",),
    "azure": ("azure", "azure_ai"),
    "bedrock": ("bedrock", "bedrock_mantle"),
    "vertex": ("vertex_ai",),
    "moonshotai": ("moonshot",),
    "togetherai": ("together_ai",),
    "fireworks": ("fireworks_ai",),
}
# Providers that serve their own models.
_MAKERS = [
    "openai",
    "anthropic",
    "google",
    "xai",
    "mistral",
    "deepseek",
    "moonshotai",
    "cohere",
    "voyage",
    "zai",
    "minimax",
]
# What gateways and LiteLLM write before the slash, where it is not the provider's own name.
_VENDORS = {
    **{name: provider for provider, names in _LITELLM_NAMES.items() for name in names},
    **{"x-ai": "xai", "mistralai": "mistral", "z-ai": "zai", "ollama_chat": "ollama"},
    **{"vertex_ai_beta": "vertex", "bedrock_converse": "bedrock"},
}
# Rows that price a size, a region or a commitment, and are not ids that a provider takes.
_PRICE_ROW = re.compile(r"\d-x-\d|commitment/|\*|^ft:|^together-ai-|^fireworks-ai-")
_FLAT_IDS = ("openai", "azure", "bedrock")


class Catalog:
    """The snapshot, under the rows of an operator's newer file if there is one."""

    def __init__(self, newer: bytes | None = None) -> None:
        """Raise `ValueError` if `newer` is not a table in LiteLLM's format."""
        self.digest = hashlib.sha256(SNAPSHOT.read_bytes() + (newer or b"")).digest()
        self._rows: dict[str, Row | None] = {}
        self._newer: dict[str, msgspec.Raw] = {}
        if newer is not None:
            table = split(newer.removeprefix(b"\xef\xbb\xbf"))
            self._newer = {name: raw for name, raw in table.items() if read_row(name, raw)}
            if not self._newer:
                raise ValueError("it has no models")

    @cached_property
    def _table(self) -> Mapping[str, msgspec.Raw]:
        return _snapshot() | self._newer if self._newer else _snapshot()

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def row(self, catalog_id: str) -> Row | None:
        """The row with exactly this id."""
        if catalog_id not in self._rows and catalog_id in self._table:
            self._rows[catalog_id] = read_row(catalog_id, self._table[catalog_id])
        return self._rows.get(catalog_id)

    def find(self, provider: str, model_id: str) -> Row | None:
        """A provider's own row for a model, in any spelling that the provider takes."""
        for name in spellings.same_model(provider, model_id):
            for family in _LITELLM_NAMES.get(provider, (provider,)):
                for row in map(self.row, (f"{family}/{name}", name)):
                    if row and row.provider == family:
                        return row
        return None

    def find_served(self, provider: str, model_id: str) -> Row | None:
        """The row of a model at a built-in provider.

        If a gateway has no row, the maker's is used. If a cloud has none, the maker's or another
        region's is, without the price and the deprecation date, which each cloud sets itself.
        """
        if row := self.find(provider, model_id):
            return row
        if BUILT_IN[provider].vendor_ids:
            return self._find_at_vendor(spellings.same_model(provider, model_id)[-1])
        others = spellings.elsewhere(provider, model_id) if provider in clouds.KEYS else ()
        if row := _first(self.find(_VENDORS.get(at, at), name) for at, name in others):
            shared = row.facts.keys() - {"prices", "deprecationDate"}
            return row._replace(facts={key: row.facts[key] for key in shared}, successor="")
        return None

    def find_loosely(self, provider: str, model_id: str, anywhere: bool) -> Row | None:
        """The row that has a model's limits, though perhaps not its price or its deprecation date.

        That is the undated row for a dated id. With `anywhere` it may be another provider's: the
        maker's, or else that of whichever provider knows the id and allows the least input.
        """
        for name in spellings.same_limits(model_id):
            row = self.find_served(provider, name) if provider in BUILT_IN else None
            if row := row or (self._find_anywhere(name) if anywhere else None):
                return row
        return None

    def _find_anywhere(self, model_id: str) -> Row | None:
        at_makers = (self.find(maker, model_id) for maker in _MAKERS)
        if row := _first(at_makers) or self._find_at_vendor(model_id):
            return row
        rows = [row for each in BUILT_IN if (row := self.find_served(each, model_id))]
        limited = [row for row in rows if "maxInputTokens" in row.facts]
        return min(limited, key=lambda row: row.facts["maxInputTokens"], default=self.row(model_id))

    def _find_at_vendor(self, model_id: str) -> Row | None:
        """The row for `vendor/model` at that vendor. Gateways write `5.5` for a maker's `5-5`."""
        vendor, slash, name = model_id.partition("/")
        vendor = _VENDORS.get(vendor, vendor)
        if not slash or (vendor not in BUILT_IN and vendor not in _MAKERS):
            return None
        if vendor in _MAKERS:
            return self.find(vendor, name) or self.find(vendor, name.replace(".", "-"))
        return self.find_served(vendor, name)

    def model_ids(self, provider: str) -> list[str]:
        """The ids, as the wire spells them, of the models that a built-in provider has here."""
        family = _LITELLM_NAMES.get(provider, (provider,))[0]
        names = {each.removeprefix(f"{family}/") for each in self._by_family.get(family, ())}
        if provider in _FLAT_IDS:
            names = {name for name in names if "/" not in name}
        return sorted(name for name in names if not _PRICE_ROW.search(name))

    @cached_property
    def _by_family(self) -> dict[str, list[str]]:
        families: dict[str, list[str]] = {}
        for row in filter(None, map(self.row, self)):
            families.setdefault(row.provider, []).append(row.id)
        return families


def _first(rows: Iterable[Row | None]) -> Row | None:
    return next(filter(None, rows), None)


def split(table: bytes) -> dict[str, msgspec.Raw]:
    """The unparsed rows of a table in LiteLLM's format, without its explanatory row."""
    try:
        rows = msgspec.json.decode(table, type=dict[str, msgspec.Raw])
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    rows.pop("sample_spec", None)
    return rows


@cache
def _snapshot() -> dict[str, msgspec.Raw]:
    return split(gzip.decompress(SNAPSHOT.read_bytes()))
