"""Build a config's providers, and find every name of one that dangles or loops.

Each fallback is visited once, so the work is linear in the config. A fault is reported where it
stands, and not again for whatever leads to it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from callprep_server.registry import clouds, spellings
from callprep_server.registry.catalog import Catalog
from callprep_server.registry.config.aliases import AliasLinker
from callprep_server.registry.config.schema import ENDPOINT_KEYS, TABLES, check_name
from callprep_server.registry.config.shapes import MAX_SUGGESTIONS, Problems, Wrong
from callprep_server.registry.endpoints import (
    BUILT_IN,
    DIALECT_KINDS,
    SYNONYMS,
    UPLOAD_KINDS,
    Endpoint,
)
from callprep_server.registry.quoting import Where, cycle, quoted, suggest
from callprep_server.registry.registry import Registry
from callprep_server.registry.router import (
    Alias,
    NoProvider,
    Provider,
    Router,
)
from callprep_server.tokens.tokenizer_files import TokenizerFile

MAX_FALLBACKS = 32
_CLOUD_KEYS = {key for keys in clouds.KEYS.values() for key in keys}


class References:
    """Builds a registry, which is fit for use only if nothing was added to `problems`."""

    def __init__(
        self,
        config: Mapping[str, Any],
        catalog: Catalog,
        tokenizers: Mapping[str, TokenizerFile],
        revision: str,
        problems: Problems,
    ) -> None:
        self.problems = problems
        self.warnings: Problems = []
        self._unsound: set[str] = set()  # Providers in which a miss may be due to another fault.
        self._providers: dict[str, Provider] = {}
        self._router = Router(
            self._providers,
            config.get("separator") or ":",
            config.get("defaultProvider") or "gateway",
        )
        self.registry = Registry(config, self._router, catalog, revision, tokenizers)

        for name, entry in (config.get("providers") or {}).items():
            self._providers[name] = self._provider(name, entry)
        for name, endpoint in BUILT_IN.items():
            self._providers.setdefault(name, Provider(name, endpoint, is_open=True))
        if self._router.default_provider not in self._providers:
            self._dangles(("defaultProvider",), self._router.default_provider)
        self._check_fallbacks()
        for model_id, entry in (config.get("models") or {}).items():
            self._check_model(model_id, entry or {})
        linker = AliasLinker(self.registry, self._unsound, problems, self.warnings)
        for alias in self._aliases():
            self._check_catalog_id(alias.entry, alias.where)
            if alias.entry.get("instructions") and config.get("instructions"):
                problem = "are never used, since the registry-wide instructions come first"
                self.warnings.append(((*alias.where, "instructions"), problem))
            linker.branch(alias)

    def _aliases(self) -> Iterator[Alias]:
        for provider in self._providers.values():
            for table in provider.aliases.values():
                yield from table.values()

    def _provider(self, name: str, entry: Mapping[str, Any] | None) -> Provider:
        where = ("providers", name)
        if self._is_name(name, where) and not self._router.can_name(name):
            separator = quoted(self._router.separator)
            self.problems.append((where, f"holds the separator {separator}, so no id can name it"))
        if entry is None or None in entry.values():
            self._unsound.add(name)
        entry = entry or {}
        is_open = any(key in entry for key in ENDPOINT_KEYS)
        endpoint = self._endpoint(name, entry) if is_open else BUILT_IN.get(name)
        provider = Provider(
            name, endpoint, is_open, fallback=entry.get("fallbackProvider"), is_configured=True
        )
        for table, kind in TABLES.items():
            for key, body in (entry.get(table) or {}).items():
                alias = Alias(
                    self._router.join(name, key), name, kind, body or {}, (*where, table, key)
                )
                self._is_name(key, alias.where)
                if provider.aliases.setdefault(kind, {}).setdefault(key, alias) is not alias:
                    self.problems.append((alias.where, "is in evaluationModels too"))
        for kind in UPLOAD_KINDS:
            if kind in entry:
                body = {"model": entry[kind]}
                provider.aliases[kind] = {"": Alias(name, name, kind, body, (*where, kind))}
        if not (is_open or provider.aliases or provider.fallback):
            hides = ", and hides the built-in provider" if endpoint else ""
            self.warnings.append((where, f"offers no model{hides}"))
        return provider

    def _endpoint(self, name: str, entry: Mapping[str, Any]) -> Endpoint:
        base = BUILT_IN.get(name)
        host = entry.get("catalogProvider") or (base.name if base else "")
        cloud_keys = clouds.KEYS.get(host, ())
        for key in sorted(entry.keys() & _CLOUD_KEYS - {*cloud_keys}):
            takers = " and ".join(cloud for cloud, keys in clouds.KEYS.items() if key in keys)
            problem = f"is only for {takers}, and for an endpoint with that catalogProvider"
            self.problems.append((("providers", name, key), problem))
        if base is None and cloud_keys and not {"api", "baseUrl"} <= entry.keys():
            base = replace(BUILT_IN[host], name=name)  # Another region or account of a cloud.
        api, *other_apis = [each for each in entry.get("api") or () if each] or [""]
        if base is None:
            for key in ("api", "baseUrl"):
                if entry.get(key, []) == []:
                    self.problems.append(
                        (("providers", name), f'is an endpoint, so it needs "{key}"')
                    )
            usual = [
                kind for each in (api or "openai-chat", *other_apis) for kind in DIALECT_KINDS[each]
            ]
            base = Endpoint(name, "", "", "", frozenset(usual))
        kinds = base.kinds if entry.get("kinds") is None else entry["kinds"]
        return replace(
            base,
            api=api or base.api,
            base_url=(entry.get("baseUrl") or base.base_url).rstrip("/"),
            api_key_env=entry.get("apiKeyEnv") or base.api_key_env,
            kinds=frozenset(SYNONYMS.get(kind, kind) for kind in kinds),
            catalog_provider=host,
            other_apis=tuple(other_apis) or (base.other_apis if api in ("", base.api) else ()),
            api_configured=bool(api),
            base_url_configured=bool(entry.get("baseUrl")),
            region=entry.get("region") or "",
            project=entry.get("project") or "",
            resource_name=entry.get("resourceName") or "",
            api_version=entry.get("apiVersion") or "",
        )

    def _check_fallbacks(self) -> None:
        """Report and cut every fallback that dangles, loops or goes on for too long."""
        lengths: dict[str, int] = {}
        for provider in self._providers.values():
            chain: dict[str, Provider] = {}
            while provider.name not in lengths:
                chain[provider.name] = provider
                onward = provider.fallback
                if onward is None or (onward == provider.name and provider.endpoint):
                    break
                if onward not in self._providers:
                    self._dangles(self._cut(provider), onward)
                    break
                if onward in chain:
                    names = list(chain)
                    loop = cycle(names[names.index(onward) :])
                    self.problems.append((self._cut(provider), f"closes a cycle: {loop}"))
                    break
                provider = self._providers[onward]
            for provider in reversed(chain.values()):
                lengths[provider.name] = lengths.get(provider.fallback or "", -1) + 1
                if lengths[provider.name] > MAX_FALLBACKS:
                    lengths[provider.name] = 0
                    problem = f"starts a chain of more than {MAX_FALLBACKS} fallbacks"
                    self.problems.append((self._cut(provider), problem))

    def _cut(self, provider: Provider) -> Where:
        provider.fallback = None
        self._unsound.add(provider.name)
        return ("providers", provider.name, "fallbackProvider")

    def _check_model(self, model_id: str, entry: Mapping[str, Any]) -> None:
        where = ("models", model_id)
        provider_id, separator, name = model_id.partition(self._router.separator)
        provider = self._providers.get(provider_id)
        is_plain = not separator or (not provider and spellings.is_one_name(provider_id, name))
        if separator and not name:
            example = quoted(self._router.join("openai", "gpt-5"))
            self.problems.append((where, f"must name a provider and a model, such as {example}"))
        elif provider is None and not is_plain:
            self._dangles(where, provider_id)
        elif separator and provider and not provider.endpoint and provider_id not in self._unsound:
            problem = "is not the id of a model on the wire. Put an alias's facts on the alias"
            self.problems.append((where, problem))
        self._check_catalog_id(entry, where)

    def _check_catalog_id(self, entry: Mapping[str, Any], where: Where) -> None:
        catalog, catalog_id = self.registry.catalog, entry.get("catalogId")
        if catalog_id and not catalog.row(catalog_id):
            near = suggest(catalog_id, catalog) if len(self.problems) < 5 else ""
            problem = f"names {quoted(catalog_id)}, which the catalog does not have.{near}"
            self.problems.append(((*where, "catalogId"), problem))

    def _dangles(self, where: Where, provider_id: str) -> None:
        reason = self._router.explain(NoProvider(provider_id), "", self._may_suggest)
        self.problems.append((where, f"is wrong: {reason}"))

    def _is_name(self, name: str, where: Where) -> bool:
        try:
            check_name(name)
        except Wrong as wrong:
            self.problems.append((where, f"is a name, which {wrong}"))
            return False
        return True

    @property
    def _may_suggest(self) -> bool:
        return len(self.problems) < MAX_SUGGESTIONS
