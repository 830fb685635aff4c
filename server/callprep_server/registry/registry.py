"""One config, ready to answer. An answer depends only on the registry and the question."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from callprep_server.errors import Refusal, invalid
from callprep_server.registry import refusals, spellings
from callprep_server.registry.catalog import Catalog
from callprep_server.registry.config.schema import MAX_ID_LENGTH, check_name, policy
from callprep_server.registry.config.shapes import Wrong
from callprep_server.registry.endpoints import BUILT_IN, SYNONYMS, Endpoint
from callprep_server.registry.resolution import Branches, Deployment, Resolution, ways
from callprep_server.registry.router import Alias, Hop, NoModel, NoProvider, PathStep, Router, takes
from callprep_server.registry.rows import Billing, Row
from callprep_server.registry.target import Target
from callprep_server.tokens.tokenizer_files import TokenizerFile

_TARGETS_KEPT = 1024  # Entries in the cache of `targets`.


class Listed(NamedTuple):
    """An id that resolves. Listings are sorted by the first three fields."""

    from_catalog: bool
    id: str
    kind: str
    under: str  # The provider that the id names.
    alias: Alias | None
    deployment: Deployment
    facts: Mapping[str, Any]


class Registry:
    """Resolves ids. `load` builds it, and nothing changes it afterwards."""

    def __init__(
        self,
        config: Mapping[str, Any],
        router: Router,
        catalog: Catalog,
        revision: str,
        tokenizers: Mapping[str, TokenizerFile],
    ) -> None:
        self.revision = revision
        self.router = router
        self.catalog = catalog
        self.branches: dict[Alias, Branches] = {}
        self.warnings: list[str] = []
        self.tokenizers = tokenizers  # By the config's name for the file.
        self.models: Mapping[str, Any] = config.get("models") or {}
        self._defaults = {
            "language": config,
            "embedding": {"settings": config.get("embeddingSettings")},
        }
        self._kept_targets = lru_cache(_TARGETS_KEPT)(self._targets)

    def resolve(self, model_id: str, kind: str = "language", key: str = "") -> list[Resolution]:
        """The model that an id gives a routing key, and then its failovers. Or raise `Refusal`."""
        return self.follow(self._find(model_id, kind, "id"), SYNONYMS.get(kind, kind), key)

    def targets(
        self, model_id: str, bare_provider: str | None = None, key: str = "", api: str = ""
    ) -> tuple[Target, ...]:
        """The language model that a history is for, and then its failovers.

        Without `bare_provider` this raises what `resolve` does. With it, the id comes from a
        body: one that names no known provider is looked up under that one, and only a mistyped
        alias is refused. With `api`, the answer has the models that speak it, if any does.
        """
        key = key if self._has_splits else ""
        short = len(model_id) + len(key) <= MAX_ID_LENGTH
        return (self._kept_targets if short else self._targets)(model_id, bare_provider, key, api)

    def target(self, model_id: str, bare_provider: str | None = None) -> Target | None:
        """The first of `targets`, if there is one."""
        return next(iter(self.targets(model_id, bare_provider)), None)

    def follow(self, hop: Hop, kind: str, key: str = "", api: str = "") -> list[Resolution]:
        """Each model that a lookup leads to, once, in the order in which to try them."""
        found: dict[str, Resolution] = {}
        for path, aliases, described_from, endpoint, name in ways(hop, self.branches, key, api):
            entries = [alias.entry for alias in aliases]
            deployment = self.deployment(endpoint, name, kind).described_by(
                entries[described_from:]
            )
            layers = [self._defaults.get(kind, {}), *entries]
            found.setdefault(deployment.id, Resolution(deployment, path, layers))
        every = list(found.values())
        speaking = [each for each in every if not api or api in each.deployment.serving.apis]
        return speaking or every[:1]

    def deployment(self, endpoint: Endpoint, name: str, kind: str) -> Deployment:
        """A model of an endpoint, with what the config's `models` says of it."""
        names = (name, name.removeprefix("models/"))
        ids = (*(self.router.join(endpoint.name, each) for each in names), *names)
        return Deployment(endpoint, name, kind, next(filter(None, map(self.models.get, ids)), {}))

    def row(self, deployment: Deployment) -> Row | None:
        """The catalog's row for the model at the end of a deployment, of whichever kind."""
        if catalog_id := deployment.details.get("catalogId"):
            return self.catalog.row(catalog_id)
        provider = deployment.endpoint.catalog_provider
        return self.catalog.find_served(provider, deployment.model_id) if provider else None

    def facts(self, deployment: Deployment) -> dict[str, Any]:
        """What the config and the catalog say of a model. A fact that is None is not known."""
        return deployment.facts(self.row(deployment))

    def refusal(self, miss: NoProvider | NoModel, model_id: str, asked: str) -> Refusal:
        """The error for a miss."""
        return refusals.refusal(self.router, self.catalog, miss, model_id, asked)

    @cached_property
    def listing(self) -> list[Listed]:
        """Every alias, then every catalog model that callers can reach, each in order of id."""
        firsts = ((alias, branches.deployments[0]) for alias, branches in self.branches.items())
        listed = [
            Listed(
                False,
                alias.id,
                alias.kind,
                alias.provider,
                alias,
                deployment,
                self.facts(deployment),
            )
            for alias, deployment in firsts
        ]
        for provider in self.router.providers.values():
            if provider.endpoint and self.router.can_name(provider.name):
                names = self.catalog.model_ids(provider.endpoint.catalog_provider)
                listed += filter(None, (self._listed(provider.endpoint, name) for name in names))
        return sorted(listed, key=lambda each: each[:3])

    @cached_property
    def _has_splits(self) -> bool:
        return any(branches.split for branches in self.branches.values())

    def _listed(self, endpoint: Endpoint, name: str) -> Listed | None:
        row = self.catalog.find(endpoint.catalog_provider, name)
        if row is None:
            return None
        try:
            hop = self.router.find_under(endpoint.name, row.kind, name)
        except NoModel:
            return None
        if hop.end is not endpoint:
            return None
        deployment = self.deployment(endpoint, name, row.kind)
        return Listed(
            True, hop.steps[0].id, row.kind, endpoint.name, None, deployment, self.facts(deployment)
        )

    def _find(self, model_id: str, asked: str, field: str) -> Hop:
        try:
            check_name(model_id)
            return self.router.find(SYNONYMS.get(asked, asked), model_id)
        except Wrong as wrong:
            raise invalid(field, str(wrong)) from None
        except (NoProvider, NoModel) as miss:
            raise self.refusal(miss, model_id, asked) from None

    def _find_for_body(self, model_id: str, bare_provider: str) -> Hop | None:
        try:
            check_name(model_id)
        except Wrong:
            return None
        router = self.router
        named, separator, name = model_id.partition(router.separator)
        provider = router.providers.get(named) if separator else None
        # `mistral:7b` is Ollama's name for a model, and not a model of the provider `mistral`.
        if provider and (provider.is_configured or not spellings.is_one_name(named, name)):
            try:
                return router.find("language", model_id)
            except NoModel as miss:
                if any(each.aliases for each in miss.passed):
                    raise self.refusal(miss, model_id, "language") from None
                return None
        if separator and not provider and router.is_near_alias(named, name):
            raise self.refusal(NoProvider(named), model_id, "language")
        default = router.providers[router.default_provider]
        is_alias = model_id in default.aliases.get("language", ())
        if is_alias and not self.catalog.find_loosely(bare_provider, model_id, anywhere=True):
            return router.find_under(default.name, "language", model_id)
        if own := self._own_endpoint_of(model_id, bare_provider):
            return Hop((PathStep(router.join(own.name, model_id), "found"),), model_id, own, ())
        try:
            return router.find_under(bare_provider, "language", model_id)
        except NoProvider:
            return None
        except NoModel as miss:
            # The body is on its way to that provider, whatever the config lets callers resolve.
            endpoint = miss.passed[0].endpoint
            if endpoint and takes(endpoint, "language", model_id):
                found = PathStep(router.join(bare_provider, model_id), "found")
                return Hop((found,), model_id, endpoint, ())
            return None

    def _own_endpoint_of(self, name: str, bare_provider: str) -> Endpoint | None:
        """The server of one's own that a body's plain model name is for, if the config tells.

        That is the only one that lists the name under `models`, or else the default provider.
        """
        listing = [
            endpoint
            for endpoint in self._own_endpoints
            if self.router.join(endpoint.name, name) in self.models
        ]
        default = [
            each for each in self._own_endpoints if each.name == self.router.default_provider
        ]
        found = listing if len(listing) == 1 else default
        if not found or self.catalog.find_loosely(bare_provider, name, anywhere=not listing):
            return None
        return found[0]

    @cached_property
    def _own_endpoints(self) -> list[Endpoint]:
        endpoints = (each.endpoint for each in self.router.providers.values() if each.is_open)
        return [each for each in endpoints if each and not each.catalog_provider]

    def _targets(
        self, model_id: str, bare_provider: str | None, key: str, api: str
    ) -> tuple[Target, ...]:
        if bare_provider is None:
            hop: Hop | None = self._find(model_id, "language", "options.model")
        else:
            hop = self._find_for_body(model_id, bare_provider)
        if hop is None:
            return ()
        alias = hop.end.id if isinstance(hop.end, Alias) else ""
        resolutions = self.follow(hop, "language", key, api)
        return tuple(self._target(each, model_id, alias) for each in resolutions)

    def _target(self, resolution: Resolution, asked: str, alias: str) -> Target:
        deployment = resolution.deployment
        endpoint, host = deployment.serving, deployment.endpoint.catalog_provider
        row = self.row(deployment)
        is_gateway = bool(host) and BUILT_IN[host].vendor_ids
        reads = (deployment.details.get("facts") or {}).get("inputModalities")
        if row and row.text_only and not is_gateway:  # A gateway may turn a file into text.
            reads = deployment.facts(row).get("inputModalities")
        if row is None and host:
            # A body may be for any compatible server, whichever provider its format is named for.
            anywhere = is_gateway or deployment.model_id == asked
            row = self.catalog.find_loosely(host, deployment.model_id, anywhere)
        facts = deployment.facts(row)
        billing = row.billing if row else Billing()
        # The config's prices hold at any size of prompt.
        if row and facts.get("prices") != row.facts.get("prices"):
            billing = Billing(billing.least_cached)
        return Target(
            provider=endpoint.name,
            api=endpoint.api,
            model_id=deployment.model_id,
            catalog_id=facts.get("catalogId", ""),
            max_input_tokens=facts.get("maxInputTokens"),
            token_ratio=deployment.details.get("tokenRatio"),
            settings=resolution.settings({}),
            prune=policy(resolution.prune()),
            instructions=resolution.instructions(),
            family=deployment.details.get("family", "").lower(),
            tokenizer=self.tokenizers.get(deployment.details.get("tokenizer", "")),
            max_output_tokens=facts.get("maxOutputTokens"),
            input_modalities=frozenset(reads) if reads else None,
            alias=alias,
            host=host,
            apis=endpoint.apis,
            prices=facts.get("prices") or {},
            billing=billing,
            resolution=resolution,
        )
