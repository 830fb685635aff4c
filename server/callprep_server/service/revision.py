"""The answers that depend only on a small request and one registry, each worked out once."""

from functools import lru_cache

from msgspec.structs import replace

from callprep.v1 import models_pb2
from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec.document import read_fields
from callprep_server.codec.format import BodyFacts, Fields, Format
from callprep_server.registry import Registry
from callprep_server.service import models, wire
from callprep_server.service.envelope import Envelope
from callprep_server.service.plan import Plan, plan
from callprep_server.tokens.tokenizer import Tokenizer

_SMALL_BYTES = 1024
_ENTRIES = 1024
_NO_BODY = BodyFacts()


class Revision:
    """One registry, with bounded caches of the answers and plans that come from it."""

    def __init__(self, registry: Registry, tokenizer: Tokenizer) -> None:
        self.registry = registry
        self.tokenizer = tokenizer
        self._resolve_small = lru_cache(_ENTRIES)(self._resolve)
        self._plan_small = lru_cache(_ENTRIES)(self._plan)

    def resolve(self, request: bytes) -> bytes:
        """The encoded answer to an encoded `ResolveModelRequest`."""
        return (self._resolve_small if len(request) <= _SMALL_BYTES else self._resolve)(request)

    def plan(self, envelope: Envelope) -> tuple[Plan, Fields]:
        """How to prune under an envelope, and its body's other fields."""
        format, options, rest = envelope.format, envelope.options, envelope.rest
        fields = read_fields(format, rest) if rest else {}
        facts = replace(format.facts(fields), size=len(rest)) if fields else _NO_BODY
        small = len(options) + len(facts.model) <= _SMALL_BYTES
        return (self._plan_small if small else self._plan)(options, format, facts), fields

    def _resolve(self, request: bytes) -> bytes:
        found = wire.parse(models_pb2.ResolveModelRequest, request)
        return models.resolve_model(self.registry, found).SerializeToString()

    def _plan(self, options: bytes, format: type[Format], facts: BodyFacts) -> Plan:
        return plan(self.registry, wire.parse(pb.PruneOptions, options, "options"), format, facts)
