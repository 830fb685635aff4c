"""Answer one `AdaptCall`: read the request, route its name, choose an attempt and make its body.

An answer depends only on the request and the registry. What is held only saves time.
"""

from functools import lru_cache

from callprep._adapter import rules
from callprep._adapter.splices import difference
from callprep.models import KIND_NAMES
from callprep.options import FORMATS
from callprep.v1 import prepare_pb2 as pb
from callprep.v1.pruning_pb2 import PruneOptions
from callprep_server import limits
from callprep_server.codec import jsontext
from callprep_server.codec.document import Document, format_for
from callprep_server.errors import Refusal, invalid
from callprep_server.registry.quoting import quoted
from callprep_server.service import wire
from callprep_server.service.adapting import attempts, batches, bodies, routings, sites
from callprep_server.service.adapting.attempts import Next
from callprep_server.service.adapting.memos import Memo
from callprep_server.service.adapting.routings import Caller, Routed
from callprep_server.service.adapting.sessions import Session, Sessions, stem_of
from callprep_server.service.answer import Answer
from callprep_server.service.envelope import Envelope
from callprep_server.service.history import common_length
from callprep_server.service.preparing.history import PreparedHistory, envelope_of, prepare
from callprep_server.service.preparing.opening import Opening, opening_of
from callprep_server.service.preparing.recipe import recipe_for
from callprep_server.service.preparing.stream import checked_splice
from callprep_server.service.revision import Revision

_MOST_ATTEMPTS = 256
_LONGEST_NAME = 1024  # Characters.
# A routing is cached only if its options and provider names are no larger.
_SMALL_BYTES = 16 * 1024
# Work is scheduled by a request's size, so a small splice must not start a long history anew. For a
# spliced body over this size, the adapter is asked to send it whole.
_QUICK_BYTES = 64 * 1024
_ASK_WHOLE = Answer(pb.AdaptCallResponse(verdict=pb.VERDICT_ASK_WHOLE).SerializeToString())
_GIVE_UP = Answer(pb.AdaptCallResponse(verdict=pb.VERDICT_GIVE_UP).SerializeToString())
_SIGNED = (
    "a request that is already signed for AWS cannot be prepared; give the SDK a Bedrock API "
    "key, or call through boto3"
)


class Adapting:
    """The calls of all adapters. Threads may share it."""

    def __init__(self, capacity_bytes: int) -> None:
        self.sessions = Sessions(capacity_bytes)
        self.small_new_routing = lru_cache(256)(routings.for_new_conversation)
        self._revision: Revision | None = None

    def answer(self, revision: Revision, request: bytes, in_haste: bool = False) -> Answer:
        asked = wire.parse(pb.AdaptCallRequest, request)
        limits.check("attempts", len(asked.attempts), _MOST_ATTEMPTS)
        if asked.json and asked.HasField("body"):
            raise invalid("body", "takes the place of json; give only one of them")
        if bool(asked.url) == bool(asked.sdk_kind):
            raise invalid("url", "is required, unless sdkKind takes its place")
        if revision is not self._revision:
            self._revision = revision
            self.small_new_routing.cache_clear()
        session = self.sessions.by_base.get(asked.base)
        if asked.base and not session:
            return _ASK_WHOLE
        text = asked.json.encode() or checked_splice(
            session.document.text if session else b"", asked.body
        )
        return _Exchange(self, revision, asked, text, session).answer(in_haste)


class _Exchange:
    def __init__(
        self,
        adapting: Adapting,
        revision: Revision,
        asked: pb.AdaptCallRequest,
        text: bytes,
        session: Session | None,
    ) -> None:
        self._adapting, self._revision, self._asked = adapting, revision, asked
        self._text, self._session = text, session
        self._sent_before = session.sent if session else b""
        version = asked.headers.get(rules.RULES.version_header, "")
        self._site = sites.site_of(asked.url, version) if asked.url else None
        self._response = pb.AdaptCallResponse()

    def answer(self, in_haste: bool) -> Answer:
        route = self._site.route if self._site else None
        kind = route.kind if route else KIND_NAMES.get(self._asked.sdk_kind, "")
        if not (route or kind):
            raise invalid("sdkKind", f"{self._asked.sdk_kind} is not a ModelKind")
        # Bedrock's InvokeModel takes each maker's own body, of which only Claude's is known.
        if route and route.via == "bedrock" and b'"anthropic_version"' not in self._text:
            return self._resolve("language")
        if kind and (route or kind != "language"):
            return self._resolve(kind)
        return self._model_call(route.api if route else "ai-sdk", in_haste)

    def _caller(self, own_name: str) -> Caller:
        site, asked = self._site, self._asked
        name = asked.options.model or (site.model if site else "") or own_name
        limits.check("characters in a model's name", len(name), _LONGEST_NAME)
        return Caller(self._revision.registry, site, frozenset(asked.providers), name)

    def _resolve(self, kind: str) -> Answer:
        text, options = self._text, self._asked.options
        fields = bodies.fields_of(text)
        if self._site and kind != "language":
            options.ClearField("model")  # That names the model of the adapter's model calls.
        caller = self._caller(bodies.name_in(fields))
        if kind == "batch":
            routing = pb.Routing(destinations=[sites.as_it_is(self._site, "")])
            text, fields = batches.resolved(caller, text, fields), {}
        else:
            routing = routings.for_name(caller, kind, options)
        if not (step := attempts.decide(self._asked, routing, text, "", is_model_call=False)):
            return _GIVE_UP
        self._response.routing.CopyFrom(routing)
        self._response.new_routing.CopyFrom(routing)
        body = bodies.resolved(text, fields, routing.destinations[step.destination])
        return Answer(self._send(step, body, is_streamed=False))

    def _model_call(self, api: str, in_haste: bool) -> Answer:
        asked, sessions, response = self._asked, self._adapting.sessions, self._response
        if not self._session:
            self._session = sessions.find(self._text[rules.history_start(api, self._text) :])
        document, envelope, opening = self._read(api)
        fields = jsontext.decode(envelope.rest, jsontext.OBJECT)
        routed_for = self._caller(bodies.name_in(fields)), envelope, opening.routing_key
        routed, new_routing = self._route(*routed_for)
        response.routing.CopyFrom(routed.routing)
        response.new_routing.CopyFrom(new_routing)
        if in_haste:
            response.verdict = pb.VERDICT_NOT_READY
            return Answer(response.SerializeToString())
        memo = Memo.read(asked.memo)
        if not (step := attempts.decide(asked, routed.routing, self._text, memo.holder, True)):
            return _GIVE_UP
        is_streamed = bytes(fields.get("stream", b"")) == b"true"
        if asked.presigned:
            return Answer(self._send(step, self._text, is_streamed))

        destination = routed.routing.destinations[step.destination]
        usual = envelope._replace(target=routed.targets[step.destination])
        scope = f"{routed.bounds} {destination.url} {opening.routing_key}"
        budget = memo.budget(destination.id, scope, document.messages)
        envelope = usual.with_options(max_input_tokens=budget)
        may_go_on, earlier = self._take_history(envelope, step)
        if not may_go_on:
            return _ASK_WHOLE
        readable = _readable_by(routed.routing, step, memo, document)
        history: PreparedHistory | None
        if asked.shadow:
            history, body = self._in_shadow(envelope, readable, opening, earlier)
        else:
            try:
                history = prepare(self._revision, envelope, readable, earlier, step.overflow)
            except Refusal as refusal:
                if refusal.reason != "BUDGET_TOO_SMALL" or not budget:
                    raise
                # A learnt budget that is too small must not fail this call or a later one.
                del memo.budgets[destination.id]
                history = prepare(self._revision, usual, readable, None, step.overflow)
            if history.is_tightened and not (step.overflow and step.overflow.may_pass):
                memo.learn(destination.id, scope, document.messages, history.summary.budget)
            body = history.body(readable)
        sent_fields = fields | history.recipe.changed if history else fields
        body = bodies.for_host(body, sent_fields, destination)

        stem = stem_of(document, opening)
        session = Session(stem, document, body, opening, routed_for, routed, new_routing, history)
        if history:
            response.report.ParseFromString(history.response().report)
            response.report.conversation = asked.options.routing_key or opening.routing_key
            response.report.alias = routed.routing.name if routed.routing.alias else ""
            response.report.target = usual.target
        response.base, response.memo, response.stem = session.base, memo.encoded(), len(stem)
        payload = self._send(step, body, is_streamed)
        answer = history.answer(payload) if history else Answer(payload)
        if step.only_if_changed and not (history and _is_changed(history, step)):
            answer = _GIVE_UP
        if stem:
            sessions.put(session)  # From here on, another call may take the history.
        return answer._replace(tokens_saved=0, tokens_invalidated=0) if asked.shadow else answer

    def _read(self, api: str) -> tuple[Document, Envelope, Opening]:
        site, session, asked = self._site, self._session, self._asked
        format = format_for(FORMATS[api], "url")
        document = Document(format, self._text, session.document if session else None)
        options = PruneOptions(model=site.model if site else "")
        options.MergeFrom(asked.options)
        envelope = envelope_of(document, options.SerializeToString())
        envelope = envelope._replace(is_sent_whole=asked.shadow)
        if site:
            speaks = "bedrock-converse" if site.route.via == "bedrock" else ""
            betas = asked.headers.get(rules.RULES.beta_header, "").replace(",", " ").split()
            envelope = envelope._replace(version=site.version, speaks=speaks, betas=tuple(betas))
        else:
            envelope = envelope._replace(is_from_ai_sdk=True)
        known, same = Opening(), 0
        if session and session.document.format is format:
            known, same = (
                session.opening,
                common_length(session.document.messages, document.messages),
            )
        return document, envelope, opening_of(document, known, same)

    def _route(self, caller: Caller, envelope: Envelope, key: str) -> tuple[Routed, pb.Routing]:
        session = self._session
        if session and session.routed_for == (caller, envelope, key):
            return session.routed, session.new_routing
        routed = routings.for_model_call(caller, envelope, key)
        is_small = len(envelope.options) + sum(map(len, caller.providers)) <= _SMALL_BYTES
        new = self._adapting.small_new_routing if is_small else routings.for_new_conversation
        return routed, new(caller, envelope._replace(rest=b""))

    def _take_history(self, envelope: Envelope, step: Next) -> tuple[bool, PreparedHistory | None]:
        """Take the session, and return whether the call can go on and any history to reuse.

        If it cannot go on, the adapter must be asked for the whole body.
        """
        session, is_splice = self._session, bool(self._asked.base)
        last = session.history if session else None
        is_reusable = last and last.is_for(self._revision, envelope) and not step.overflow
        if is_splice and len(self._text) > _QUICK_BYTES and not is_reusable:
            return False, None
        is_mine = session is not None and self._adapting.sessions.take(session)
        return is_mine or not is_splice, last if is_mine and is_reusable else None

    def _in_shadow(
        self,
        envelope: Envelope,
        document: Document,
        opening: Opening,
        earlier: PreparedHistory | None,
    ) -> tuple[PreparedHistory | None, bytes]:
        """Prepare for the report, but return the body uncut, with the alias's model and settings.

        A refusal to cut does not fail the call: there is then no history to report on.
        """
        try:
            history = prepare(self._revision, envelope, document, earlier)
        except Refusal:
            recipe, _ = recipe_for(self._revision.registry, envelope, opening)
            return None, recipe.body(document, None, {})
        return history, history.recipe.body(document, None, {})

    def _send(self, step: Next, body: bytes, is_streamed: bool) -> bytes:
        asked, response = self._asked, self._response
        destination = response.routing.destinations[step.destination]
        is_streamed = is_streamed or bool(rules.STREAMED_PATH.search(asked.url))
        response.verdict, response.destination = pb.VERDICT_SEND, step.destination
        response.url = destination.stream_url if is_streamed else destination.url
        response.warnings.extend([step.warning] if step.warning else [])
        if asked.presigned:
            if response.routing.alias:
                name = quoted(response.routing.name)
                raise invalid("model", f"{name} is an alias, but {_SIGNED}")
            body, response.url = self._text, asked.url
            destination.ClearField("headers")
            response.warnings.append(_SIGNED)
        if asked.json:
            response.json = body.decode()
        else:
            response.body.CopyFrom(difference(self._sent_before, body))
        return response.SerializeToString()


def _readable_by(routing: pb.Routing, step: Next, memo: Memo, document: Document) -> Document:
    """The request without what only another provider can read. The memo notes who answers now."""
    provider = routing.destinations[step.destination].provider
    if step.drops_reasoning:
        memo.origins = [(0, "")]
    memo.note_origin(provider, routing.destinations[0].provider, len(document.messages))
    if document.format.name == "openai-responses":
        return memo.without_foreign_reasoning(document, provider)
    return document


def _is_changed(history: PreparedHistory, step: Next) -> bool:
    """Whether the new body differs from the one that the provider has rejected."""
    if step.overflow:
        return history.is_tightened
    return bool(history.summary.HasField("first_changed_message"))
