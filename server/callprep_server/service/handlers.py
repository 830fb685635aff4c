"""The handlers, one for each RPC.

Every method is safe to call from several threads.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from callprep.v1 import models_pb2
from callprep.v1 import pruning_pb2 as pb
from callprep_server import limits
from callprep_server.codec import detection, jsontext
from callprep_server.codec.document import Document, format_for
from callprep_server.errors import invalid
from callprep_server.formats.typed import Typed
from callprep_server.registry import Registry
from callprep_server.service import models, wire
from callprep_server.service.answer import Answer
from callprep_server.service.cache import Cache
from callprep_server.service.envelope import Envelope
from callprep_server.service.history import History
from callprep_server.service.revision import Revision
from callprep_server.service.stream import Stream
from callprep_server.tokens.tokenizer import Tokenizer

if TYPE_CHECKING:  # Preparing is loaded on first use, so that other commands start sooner.
    from callprep_server.service.adapting.handler import Adapting
    from callprep_server.service.preparing.stream import PrepareStream

DEFAULT_CACHE_BYTES = 64 * 1024 * 1024
DEFAULT_CONVERSATION_BYTES = 512 * 1024 * 1024
_SMALL_BYTES = 8192  # The names in an encoded answer up to this size are cached.


def _names(resolved: bytes) -> tuple[str, str]:
    return models.counted_as(models_pb2.ResolveModelResponse.FromString(resolved))


_kept_names = lru_cache(1024)(_names)


class Service:
    """Every RPC, over whichever registry is current."""

    def __init__(
        self,
        registry: Callable[[], Registry],
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        conversation_bytes: int = DEFAULT_CONVERSATION_BYTES,
    ) -> None:
        self._conversation_bytes = conversation_bytes  # For the conversations of adapters.
        self._registry = registry
        self._tokenizer = Tokenizer(cache_bytes // 4)
        self._cache = Cache(cache_bytes - cache_bytes // 4)
        self._revision = Revision(registry(), self._tokenizer)

    def warm_up(self) -> None:
        """Load all that is otherwise left until it is needed, so that no call waits for it."""
        detection.json_formats()
        self.open_prepare_stream()
        _ = self._adapting
        self._tokenizer.warm_up()
        self._registry().target("gpt-4o", "openai")

    def prune_messages(self, request: bytes) -> Answer:
        wire.check_head(pb.PruneMessagesRequest, request)
        found = wire.parse(wire.PruneMessagesRequest, request)
        limits.check("messages", len(found.messages), limits.MAX_MESSAGES)
        texts, options, edits_only = found.messages[:], found.options, found.edits_only
        del found
        revision, envelope = self._current(), Envelope(Typed, options, b"")
        history = self._prune(revision, envelope, texts)
        response = wire.PruneMessagesResponse(report=history.report())
        if edits_only:
            response.changes = history.changes(history.edited())
        else:
            response.messages.extend(history.pruned())
        answer = history.answer(response.SerializeToString())
        self._cache.put((revision, envelope), history, len(request), None)
        return answer

    def prune_json(self, request: bytes) -> Answer:
        found = wire.parse(wire.PruneJsonRequest, request)
        format = format_for(found.format, "format")
        text, options, edits_only = found.json, found.options, found.edits_only
        del found
        document = Document(format, text, self._cache.document_like(text))
        revision, envelope = self._current(), Envelope(format, options, document.rest)
        history = self._prune(revision, envelope, document.messages)
        changed = history.removed or history.rewritten
        if changed and not document.is_list:
            raise invalid(format.key, "must be a list for its content to be pruned")
        response = wire.PruneJsonResponse(report=history.report())
        if edits_only:
            response.patch = history.patch(document.pointer)
        elif changed or (history.mended_fields and document.is_list):
            response.json = document.join(history.pruned(), history.mended_fields)
        else:
            response.json = text.removeprefix(jsontext.BOM)
        answer = history.answer(b"")
        self._cache.put((revision, envelope), history, len(request), document)
        del text, document, history, changed  # Encoding a large answer needs their memory.
        return answer._replace(payload=response.SerializeToString())

    def open_stream(self) -> Stream:
        """Start a `PruneStream`."""
        return Stream(self._current)

    def prepare_call(self, request: bytes) -> Answer:
        from callprep_server.service.preparing.history import envelope_of, prepare
        from callprep_server.service.preparing.overflow import overflow_in

        found = wire.parse(wire.PrepareCallRequest, request)
        format, text = format_for(found.format, "format"), found.json
        document = Document(format, text, self._cache.document_like(text))
        revision, envelope = self._current(), envelope_of(document, found.options, found.target)
        earlier = self._cache.take((revision, envelope, "prepared"), document.messages)
        overflow = overflow_in(found.provider_status, found.provider_error)
        history = prepare(revision, envelope, document, earlier, overflow, lists_edits=True)
        response = history.response()
        if found.edits_only:
            response.patch = history.body_patch()
        else:
            response.json = history.body(document)
        answer = history.answer(response.SerializeToString())
        self._cache.put((revision, history.envelope, "prepared"), history, len(request), document)
        return answer

    def open_prepare_stream(self) -> "PrepareStream":
        """Start a `PrepareStream`."""
        from callprep_server.service.preparing.stream import PrepareStream

        return PrepareStream(self._current)

    def adapt_call(self, request: bytes) -> Answer:
        return self._adapting.answer(self._current(), request)

    def adapt_call_in_haste(self, request: bytes) -> Answer:
        """Answer `AdaptCall` without pruning, for a caller who cannot wait for that."""
        return self._adapting.answer(self._current(), request, in_haste=True)

    @cached_property
    def _adapting(self) -> "Adapting":
        from callprep_server.service.adapting.handler import Adapting

        return Adapting(self._conversation_bytes)

    def resolve_model(self, request: bytes) -> Answer:
        payload = self._current().resolve(request)
        alias, target = (_kept_names if len(payload) <= _SMALL_BYTES else _names)(payload)
        return Answer(payload, alias=alias, target=target)

    def list_models(self, request: bytes) -> Answer:
        found = wire.parse(models_pb2.ListModelsRequest, request)
        return Answer(models.list_models(self._registry(), found).SerializeToString())

    def _current(self) -> Revision:
        registry, revision = self._registry(), self._revision
        if revision.registry is not registry:
            revision = self._revision = Revision(registry, self._tokenizer)
            self._cache.clear()
        return revision

    def _prune(self, revision: Revision, envelope: Envelope, texts: Sequence[Any]) -> History:
        history = self._cache.take((revision, envelope), texts)
        history = history or History(envelope.format, *revision.plan(envelope), self._tokenizer)
        same = history.take_over(texts)
        history.update(same, texts[same:])
        return history
