"""The asyncio client. Its methods are those of `Client`, and every failure is a `CallprepError`."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar, Unpack

from google.protobuf.message import Message

from callprep import _calls, _embedded, _fork
from callprep._connection import DEFAULT_ADDRESS, Connection, Settings
from callprep._conversation import Run
from callprep._embedded import EmbeddedSettings
from callprep._transport import Transport
from callprep._transport import run_async as _run
from callprep.models import ResolvedModel
from callprep.options import AdapterOptions, Options
from callprep.results import PreparedCall, PrunedMessages, PrunedRequest
from callprep.v1.models_pb2 import ListedModel

_T = TypeVar("_T")


class AsyncConversation:
    """`Conversation` for asyncio. Make it with `AsyncClient.conversation`."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._lock = asyncio.Lock()
        _fork.watch(self)

    def _after_fork(self) -> None:
        self._lock = asyncio.Lock()

    async def prune(self, messages: Iterable[_T]) -> PrunedMessages[_T]:
        """See `Conversation.prune`."""
        async with self._lock:
            return await _run(self._run.prune(messages))

    async def close(self) -> None:
        """See `Conversation.close`."""
        async with self._lock:
            self._run.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncClient:
    """`Client` for asyncio. It may be made anywhere, and serves one event loop at a time."""

    def __init__(
        self, address: str | Sequence[str] = DEFAULT_ADDRESS, **settings: Unpack[Settings]
    ) -> None:
        from callprep._grpc_asyncio import AsyncRotation

        self._transport: Transport = AsyncRotation(Connection(address, settings))

    @classmethod
    def embedded(
        cls, path: str | os.PathLike[str] | None = None, **settings: Unpack[EmbeddedSettings]
    ) -> Self:
        """See `Client.embedded`. The work is done in the loop's threads, so the loop goes on.

        Loading the tokenizer holds up every thread, so that is done here and not in a call.
        """
        client = cls.__new__(cls)
        client._transport = _embedded.start(path, settings, asyncio.to_thread, warm=True)
        return client

    async def prune_messages(
        self, messages: Iterable[_T], *, format: str = "ai-sdk", **options: Unpack[Options]
    ) -> PrunedMessages[_T]:
        """See `Client.prune_messages`."""
        return await _run(_calls.prune_messages(self._transport, messages, format, options))

    async def prune_request(
        self, request: _T, *, format: str, **options: Unpack[Options]
    ) -> PrunedRequest[_T]:
        """See `Client.prune_request`."""
        return await _run(_calls.prune_request(self._transport, request, format, options))

    async def prepare_call(
        self,
        request: _T,
        *,
        format: str,
        target: int = 0,
        provider_error: str | bytes = b"",
        provider_status: int = 0,
        **options: Unpack[Options],
    ) -> PreparedCall[_T]:
        """See `Client.prepare_call`."""
        steps = _calls.prepare_call(
            self._transport, request, format, target, provider_error, provider_status, options
        )
        return await _run(steps)

    def conversation(
        self,
        *,
        format: str = "ai-sdk",
        request: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> AsyncConversation:
        """See `Client.conversation`."""
        return AsyncConversation(Run(self._transport, format, request, options))

    def http_client(
        self,
        *,
        transport: Any = None,
        library: str | None = None,
        **options: Unpack[AdapterOptions],
    ) -> Any:
        """See `Client.http_client`. This one is for the SDKs' async clients."""
        from callprep._adapter import calls, http

        return http.client(
            calls.Adapter(self._transport, options), library, transport, is_async=True
        )

    async def resolve_model(
        self,
        model_id: str,
        kind: str = "language",
        settings: Mapping[str, Any] | None = None,
        *,
        routing_key: str | None = None,
    ) -> ResolvedModel:
        """See `Client.resolve_model`."""
        return await _run(
            _calls.resolve_model(self._transport, model_id, kind, settings, routing_key)
        )

    async def list_models(
        self, *, provider: str | None = None, kind: str | None = None, capability: str | None = None
    ) -> list[ListedModel]:
        """See `Client.list_models`."""
        return await _run(_calls.list_models(self._transport, provider, kind, capability))

    async def call(self, rpc: str, request: Message, /) -> Any:
        """See `Client.call`."""
        return await _run(self._transport.call(rpc, request))

    async def close(self) -> None:
        """See `Client.close`."""
        await _run(self._transport.close())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
