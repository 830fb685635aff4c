"""What an adapter does with one call, apart from sending it. The service decides, and this obeys.

    call = adapter.call(method, url, headers)       # None: leave the request alone
    request = yield from call.start(body)           # Raises `CallprepError` to fail the call
    ... send it; then `call.accepted()`, or
    request = yield from call.again(status, error)  # None: give the application that answer

It does no I/O, but for the steps of the client's transport.
"""

import logging
import math
import re
import weakref
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from callprep._adapter import outage, outage_body, rules
from callprep._adapter.memory import Door, Health, Names, Prepared
from callprep._adapter.outgoing import Key, Outgoing, addressed
from callprep._adapter.rules import RULES, Route
from callprep._adapter.splices import difference, spliced
from callprep._adapter.stems import Stems
from callprep._transport import Replica, Steps, Transport, serialize
from callprep.errors import CallprepError, failure, invalid, too_late
from callprep.options import AdapterOptions, checked, prune_options
from callprep.v1 import prepare_pb2 as pb
from callprep.v1.errors_pb2 import ErrorReason
from callprep.v1.pruning_pb2 import Report

# The reasons for which callprep turns a call down. Any other failure is an outage.
_REFUSALS = {value.name.removeprefix("ERROR_REASON_") for value in ErrorReason.DESCRIPTOR.values}
_REFUSALS -= {"OVERLOADED", "STREAM_CLOSED", "INTERNAL"}

_log = logging.getLogger("callprep")


def _providers(given: object) -> dict[str, Key]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise invalid("providers", 'must map a provider to its key, as in {"groq": "gsk_..."}')
    keys = {name: key.strip() if isinstance(key, str) else key for name, key in given.items()}
    for name, key in keys.items():
        is_text = isinstance(key, str) and key.isascii() and key.isprintable()
        if not (key is None or is_text or callable(key)):
            problem = "must be a key, a function that gives one, or None where none is needed"
            raise invalid(f"providers.{name}", problem)
    return keys


def _fallback(given: object) -> dict[str, str]:
    if isinstance(given, Mapping) and all(
        isinstance(each, str) and each for pair in given.items() for each in pair
    ):
        return dict(given)
    raise invalid("fallback", 'must map a name to a model id, as in {"team:fast": "gpt-6-luna"}')


def _tell(callback: Callable[[Any], object] | None, news: object) -> None:
    try:
        if callback:
            callback(news)
    except Exception:
        _log.exception("an adapter's callback failed; the call goes on")


class Adapter:
    """What the calls of one HTTP client share. Threads may share it."""

    def __init__(self, transport: Transport, options: AdapterOptions) -> None:
        rest: dict[str, Any] = dict(options)
        self.keys = _providers(rest.pop("providers", None) or {})
        self.fallback = _fallback(rest.pop("fallback", None) or {})
        self.on_outage, self.on_report = rest.pop("on_outage", None), rest.pop("on_report", None)
        self.patience, self.shadow = rest.pop("patience", 1.0), rest.pop("shadow", False)
        if not (isinstance(self.patience, int | float) and 0 < self.patience < math.inf):
            raise invalid("patience", "must be a number of seconds above 0")
        if not isinstance(self.shadow, bool):
            raise invalid("shadow", "must be True or False")
        self.options = checked(prune_options, **rest)
        self.transport = transport
        self.conversations: Stems[Prepared] = Stems(RULES.conversation_bytes)
        self.names, self.health = Names(), Health()
        self._is_down = False

    def call(
        self, method: str, url: str, headers: list[tuple[str, str]], session: str = ""
    ) -> "Call | None":
        """The call for a request that names a model. Header names are in lower case.

        `session` is the routing key of this call, unless the adapter has one.
        """
        named = dict(headers)
        is_form = named.get("content-type", "").startswith("multipart/")
        if method != "POST" or is_form or "content-encoding" in named:
            return None
        found = rules.route_of(urlsplit(url).path)
        return Call(self, Outgoing(url, headers, b""), *found, session) if found else None

    def note_outage(self, error: CallprepError | None) -> None:
        """Log when an outage begins and ends, and tell the application of each call in it."""
        if error and not self._is_down:
            _log.warning("model calls go on without callprep until it answers again: %s", error)
        elif self._is_down and not error:
            _log.info("callprep answers again")
        self._is_down = error is not None
        if error:
            _tell(self.on_outage, error)


class Call:
    """One request of the application's, through all its attempts."""

    def __init__(
        self, adapter: Adapter, request: Outgoing, route: Route, at: re.Match[str], session: str
    ) -> None:
        self._adapter, self._request, self._route, self._at = adapter, request, route, at
        url = urlsplit(request.url)
        self._origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._caller = hash(tuple(map(dict(request.headers).get, RULES.key_headers)))
        self._question = question = pb.AdaptCallRequest(
            url=self._origin + url.path,
            options=adapter.options,
            providers=adapter.keys,
            shadow=adapter.shadow,
            presigned=dict(request.headers).get("authorization", "").startswith("AWS4-"),
            failing=adapter.health.failing(self._caller),
        )
        if session and not question.options.routing_key:
            question.options.routing_key = session
        for name in (RULES.version_header, RULES.beta_header):
            if values := [value for key, value in request.headers if key == name]:
                question.headers[name] = ",".join(values)
        version = question.headers.get(RULES.version_header, "")
        self._door = Door(self._origin + url.path[: at.start()], route.path, version)
        # The conversation's last call that a provider accepted, and callprep's latest answer.
        self._earlier: Prepared | None = None
        self._latest: Prepared | None = None
        self._routing: pb.Routing | None = None
        self._attempt = pb.FailedAttempt()  # The one under way.

    @property
    def report(self) -> Report | None:
        """What callprep did to the last request, if it prepared that as a model call."""
        answer = self._latest.answer if self._latest and not self._attempt.unprepared else None
        return answer.report if answer and answer.HasField("report") else None

    @property
    def has_failover(self) -> bool:
        """Whether the call's name leads to several models."""
        return bool(self._routing and len(self._routing.destinations) > 1)

    def start(self, body: bytes) -> Steps[Outgoing]:
        """The request to send first."""
        self._request = self._request._replace(body=body)
        if not self._route.kind:
            history = body[rules.history_start(self._route.api, body) :]
            self._earlier = self._latest = self._adapter.conversations.find(history)
        if self._earlier:
            self._question.memo = self._earlier.answer.memo
        request = yield from self._next()
        assert request, "only a call that has been tried is given up"
        return request

    def again(self, status: int, error: bytes) -> Steps[Outgoing | None]:
        """The request to send after a failure, if any. The status is as in `FailedAttempt`."""
        self._note_health(rules.fails_over(status))
        attempts = self._question.attempts
        if attempts:
            attempts[-1].error = ""  # callprep reads only the newest.
        self._attempt.status = status
        self._attempt.error = error[: RULES.max_error_bytes].decode(errors="replace")
        attempts.append(self._attempt)
        try:
            return (yield from self._next())
        except CallprepError as refusal:
            _log.warning("a failed call is not tried again: %s", refusal)
        except Exception:  # Such as from a function that gives a key.
            _log.exception("a failed call is not tried again")
        return None

    def accepted(self) -> None:
        """The provider has taken the last request, so its conversation goes on from there."""
        self._note_health(False)
        if self._latest and self._latest.stem and not self._attempt.unprepared:
            if self._earlier:
                self._adapter.conversations.take(self._earlier)
            self._adapter.conversations.put(self._latest)

    def _note_health(self, failed: bool) -> None:
        if self.has_failover:
            self._adapter.health.note(self._caller, self._attempt.destination, failed)

    def _next(self) -> Steps[Outgoing | None]:
        adapter = self._adapter
        try:
            replica = self._latest.replica() if self._latest else None
            found = yield from adapter.transport.retrying(self._ask, replica, adapter.patience)
        except CallprepError as error:
            if error.reason in _REFUSALS:
                raise
            adapter.note_outage(error)
            return self._unprepared(error)
        answer = found.answer
        for warning in answer.warnings:
            _log.warning("%s", warning)
        if answer.verdict == pb.VERDICT_GIVE_UP:
            return None
        self._routing = answer.routing
        if answer.routing.name:
            adapter.names.note(self._door, answer.new_routing)
        if answer.verdict == pb.VERDICT_NOT_READY:
            _tell(adapter.on_outage, late := too_late())
            return self._unprepared(late)
        adapter.note_outage(None)
        self._latest, destination = found, found.destination
        self._attempt = pb.FailedAttempt(destination=destination.id)
        request = self._request._replace(body=found.sent)
        request = addressed(request, answer.routing.name, destination, answer.url, adapter.keys)
        if answer.HasField("report"):
            _tell(adapter.on_report, answer.report)
        return request

    def _ask(self, replica: Replica, deadline: float) -> Steps[Prepared]:
        """Send only how the body differs from the last, or all if the worker has lost that."""
        body, question = self._request.body, self._question
        for base in (self._latest if self._latest and self._latest.answer.base else None, None):
            question.base = base.answer.base if base else b""
            question.body.CopyFrom(difference(base.given if base else b"", body))
            payload = yield replica.call("AdaptCall", serialize(question), deadline)
            answer = pb.AdaptCallResponse.FromString(payload)
            if answer.verdict != pb.VERDICT_ASK_WHOLE:
                break
        sent = spliced(base.sent if base else b"", answer.body)
        answer.ClearField("body")
        # Protobuf frees a cleared field only with its whole message, so keep a copy.
        answer = pb.AdaptCallResponse.FromString(answer.SerializeToString())
        start = rules.history_start(self._route.api, body)
        stem = body[start : start + answer.stem]
        return Prepared(self._door, stem, body, sent, answer, weakref.ref(replica))

    def _unprepared(self, error: CallprepError) -> Outgoing | None:
        """The next request, while callprep cannot say."""
        fields = outage_body.parsed(body := self._request.body)
        self._routing = routing = self._routing or self._remembered(fields, error)
        destination = outage.next_destination(routing, self._question, body, self._earlier)
        if not destination:
            return None
        self._attempt = pb.FailedAttempt(destination=destination.id, unprepared=True)
        if fields and not self._question.presigned:
            api = RULES.apis[self._route.api]
            if not self._route.kind:
                recall_tool = routing.recall_tool or self._adapter.options.recall_tool
                outage_body.repeat_changes(
                    fields, api, self._earlier_for(routing.name), recall_tool
                )
            outage_body.apply(destination, fields, api.history)
            body = outage_body.encoded(fields)
        is_streamed = fields.get("stream") is True or rules.STREAMED_PATH.search(self._at.string)
        url = destination.stream_url if is_streamed else destination.url
        request = self._request._replace(body=body)
        return addressed(request, routing.name, destination, url, self._adapter.keys)

    def _remembered(self, fields: outage_body.Json, error: CallprepError) -> pb.Routing:
        """The conversation's own routing, or else its name's, or one to the application's host."""
        adapter, at = self._adapter, self._at
        own = unquote(at[1]) if at.lastindex else fields.get("model")
        own = own if isinstance(own, str) else ""
        name = (adapter.options.model if self._route.kind in ("", "language") else "") or own
        routing, is_alias = adapter.names.find(self._door, name)
        if earlier := self._earlier_for(name):
            # A conversation stays on its side of a split, unless the config has changed.
            its = earlier.answer.routing
            if not routing or routing.config_revision == its.config_revision:
                return its
        if routing:
            return routing
        may_be_alias = bool(adapter.keys) if is_alias is None else is_alias
        if may_be_alias and name not in adapter.fallback:
            raise failure(
                "UNAVAILABLE",
                f"callprep does not answer, and has not yet told this adapter where {name!r:.200} "
                f"leads. Give the adapter a fallback for it. The cause: {error}",
            )
        destination = outage.own_host(self._origin, at, own, name, adapter.fallback.get(name, name))
        return pb.Routing(name=name, destinations=[destination])

    def _earlier_for(self, name: str) -> Prepared | None:
        """The conversation's last accepted call, if it was for this name and by the same door."""
        earlier = self._earlier
        is_same = earlier and earlier.door == self._door and earlier.answer.routing.name == name
        return earlier if is_same else None
