"""The blocking client. Threads may share one, and every failure is a `CallprepError`."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar, Unpack

from google.protobuf.message import Message

from callprep import _calls, _embedded, _fork
from callprep._connection import DEFAULT_ADDRESS, Connection, Settings
from callprep._conversation import Run
from callprep._embedded import EmbeddedSettings
from callprep._transport import Transport
from callprep._transport import run as _run
from callprep.models import ResolvedModel
from callprep.options import AdapterOptions, Options
from callprep.results import PreparedCall, PrunedMessages, PrunedRequest
from callprep.v1.models_pb2 import ListedModel

_T = TypeVar("_T")


class Conversation:
    """One agent run, which sends only what is new. Make it with `Client.conversation`."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._lock = _fork.Lock()

    def prune(self, messages: Iterable[_T]) -> PrunedMessages[_T]:
        """Prune the list as given, sending only what follows the part shared with the last one."""
        with self._lock:
            return _run(self._run.prune(messages))

    def close(self) -> None:
        """End the stream, as dropping the conversation does."""
        with self._lock:
            self._run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client:
    """A connection to `HOST:PORT`, `unix:PATH`, or a list of these, which take turns."""

    def __init__(
        self, address: str | Sequence[str] = DEFAULT_ADDRESS, **settings: Unpack[Settings]
    ) -> None:
        from callprep._grpc_blocking import BlockingRotation

        self._transport: Transport = BlockingRotation(Connection(address, settings))

    @classmethod
    def embedded(
        cls, path: str | os.PathLike[str] | None = None, **settings: Unpack[EmbeddedSettings]
    ) -> Self:
        """A client that needs no server. It follows the config file at `path`, if any."""
        client = cls.__new__(cls)
        client._transport = _embedded.start(path, settings, operator.call)
        return client

    def prune_messages(
        self, messages: Iterable[_T], *, format: str = "ai-sdk", **options: Unpack[Options]
    ) -> PrunedMessages[_T]:
        """Prune a list of dicts, SDK objects or `ModelMessage` protos. It is left unchanged."""
        return _run(_calls.prune_messages(self._transport, messages, format, options))

    def prune_request(
        self, request: _T, *, format: str, **options: Unpack[Options]
    ) -> PrunedRequest[_T]:
        """Prune a whole request body: a dict, a list of messages, or JSON text."""
        return _run(_calls.prune_request(self._transport, request, format, options))

    def prepare_call(
        self,
        request: _T,
        *,
        format: str,
        target: int = 0,
        provider_error: str | bytes = b"",
        provider_status: int = 0,
        **options: Unpack[Options],
    ) -> PreparedCall[_T]:
        """Turn a provider's body, whose model may be an alias, into the one to send.

        `target` picks a failover model, from 1. `provider_error` is the body of the provider's
        refusal of this call, with `provider_status`; if they say that the request is too long, it
        is fitted tighter.
        """
        steps = _calls.prepare_call(
            self._transport, request, format, target, provider_error, provider_status, options
        )
        return _run(steps)

    def conversation(
        self,
        *,
        format: str = "ai-sdk",
        request: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Conversation:
        """Start an agent run. `request` is the provider's body without its messages."""
        return Conversation(Run(self._transport, format, request, options))

    def http_client(
        self,
        *,
        transport: Any = None,
        library: str | None = None,
        **options: Unpack[AdapterOptions],
    ) -> Any:
        """An HTTP client for a provider's SDK, which prepares each model call on its way out.

        `library` is `httpx2` or `httpx`: by default that of `transport`, or the first installed.
        `transport` is what sends the requests, for a proxy or certificates of your own.
        """
        from callprep._adapter import calls, http

        return http.client(
            calls.Adapter(self._transport, options), library, transport, is_async=False
        )

    def hook_boto3(self, client: _T, /, **options: Unpack[AdapterOptions]) -> _T:
        """Prepare each model call of a `bedrock-runtime` client, and give that client back."""
        from callprep._adapter import boto, calls

        boto.hook(calls.Adapter(self._transport, options), client)
        return client

    def resolve_model(
        self,
        model_id: str,
        kind: str = "language",
        settings: Mapping[str, Any] | None = None,
        *,
        routing_key: str | None = None,
    ) -> ResolvedModel:
        """Follow an id or alias to its provider and model. `settings` override the alias's."""
        return _run(_calls.resolve_model(self._transport, model_id, kind, settings, routing_key))

    def list_models(
        self, *, provider: str | None = None, kind: str | None = None, capability: str | None = None
    ) -> list[ListedModel]:
        """The aliases and known models that pass the filters, from every page."""
        return _run(_calls.list_models(self._transport, provider, kind, capability))

    def call(self, rpc: str, request: Message, /) -> Any:
        """Make any unary call by name, such as `PruneJson`, with the usual retries and errors."""
        return _run(self._transport.call(rpc, request))

    def close(self) -> None:
        """Close the connection and its conversations."""
        _run(self._transport.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
