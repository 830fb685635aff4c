"""What pruning needs to know of the model that a history is for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from callprep.v1.pruning_pb2 import PruneOptions
from callprep_server.registry.resolution import Resolution
from callprep_server.registry.rows import Billing
from callprep_server.tokens.tokenizer_files import TokenizerFile


@dataclass(frozen=True, slots=True)
class Target:
    """A language model at the end of its alias chain. Treat every field as read-only."""

    provider: str
    api: str  # The provider's dialect, such as `openai-responses`; empty where it has its own.
    model_id: str  # As it goes on the wire.
    catalog_id: str  # The alias's `catalogId`, or else the catalog's id for the model, or empty.
    max_input_tokens: int | None
    token_ratio: float | None  # The operator's ratio of this model's tokens to o200k_base tokens.
    settings: Mapping[str, Any]  # Merged, in the SDK's spelling.
    prune: PruneOptions  # The merged `prune` policies of the aliases.
    instructions: Sequence[Mapping[str, Any]]  # The default system messages, each with `content`.
    family: str  # The config's `family`, such as `claude-4.6`, or empty.
    tokenizer: TokenizerFile | None  # The config's `tokenizer`, loaded.
    max_output_tokens: int | None
    input_modalities: frozenset[str] | None  # None: not known for sure.
    alias: str  # The configured alias that was named, or empty.
    host: str  # The built-in provider that serves the model; empty for an endpoint of one's own.
    apis: tuple[str, ...]  # Every dialect in which the endpoint takes this model.
    prices: Mapping[str, float | None]  # In the config's spelling.
    billing: Billing
    resolution: Resolution

    @property
    def id(self) -> str:
        """The model as `provider:model`."""
        return self.resolution.deployment.id
