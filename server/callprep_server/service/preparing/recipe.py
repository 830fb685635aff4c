"""What a prepared call needs apart from its messages, worked out once per conversation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from msgspec import Raw, structs

from callprep.v1 import prepare_pb2
from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec import jsontext
from callprep_server.codec.document import Document, read_fields
from callprep_server.codec.format import Fields
from callprep_server.errors import Refusal, invalid
from callprep_server.formats.settings import APIS, anthropic, claude, defaults
from callprep_server.formats.settings.worksheet import Callee, Worksheet
from callprep_server.providers import family_of
from callprep_server.providers.claude import RECENT_VERSION, Claude, is_recent_version
from callprep_server.registry import Registry, Target
from callprep_server.registry.quoting import quoted
from callprep_server.service import models, wire
from callprep_server.service.envelope import Envelope
from callprep_server.service.plan import Plan, plan_for
from callprep_server.service.preparing.opening import Opening
from callprep_server.service.target import model_named, targets_of


@dataclass(frozen=True, slots=True)
class Recipe:
    """How to prune a history, and what to put around it."""

    plan: Plan
    changed: defaults.Slices  # The fields that differ from the request's.
    instructions: list[bytes]  # The alias's system messages, which go before the history.
    targets: list[bytes]  # Each an encoded `CallTarget`.
    problems: bytes  # An encoded `Report`.

    def body(self, document: Document, messages: Sequence[Any] | None, mended: Fields) -> bytes:
        """The request with this recipe applied. `messages` is None if they stay as they came."""
        fields = {**self.changed, **mended}
        if messages is None and not (fields or self.instructions):
            return document.text.removeprefix(jsontext.BOM)
        if document.is_list:
            messages = document.messages if messages is None else messages
            return document.join([*self.instructions, *messages], fields)
        key, body = document.format.key, jsontext.OBJECT.decode(document.rest) | fields
        if document.messages:
            body[key] = document.messages[0]
        else:
            del body[key]  # The provider has the history.
        return jsontext.unmask(jsontext.encode(body))


def recipe_for(registry: Registry, envelope: Envelope, opening: Opening) -> tuple[Recipe, Fields]:
    """Choose the model, and apply its alias. The fields are those of the body to send."""
    has_system = opening.system_at is not None
    return _Builder(registry, envelope, opening.routing_key, has_system).recipe()


def described_targets(
    registry: Registry, envelope: Envelope, routing_key: str
) -> list[tuple[Target, prepare_pb2.CallTarget]]:
    """The chosen model and then its failover models, or none for a name that nothing describes."""
    return _Builder(registry, envelope, routing_key, has_system=False).described()


class _Builder:
    def __init__(
        self, registry: Registry, envelope: Envelope, routing_key: str, has_system: bool
    ) -> None:
        self._registry, self._envelope, self._has_system = registry, envelope, has_system
        self._format = envelope.format
        self._api = APIS.get(envelope.format.name)  # The AI SDK applies settings itself.
        self._options = wire.parse(pb.PruneOptions, envelope.options, "options")
        if self._api and not self._options.routing_key:
            self._options.routing_key = routing_key
        self._fields = read_fields(envelope.format, envelope.rest)
        self._body = jsontext.OBJECT.decode(envelope.rest)
        self._named = model_named(registry, self._options, envelope.format.facts(self._fields))

    def recipe(self) -> tuple[Recipe, Fields]:
        found = self._targets()
        if self._envelope.target >= max(len(found), 1):
            raise invalid(
                "target", f"is {self._envelope.target}, but there are {len(found)} targets"
            )
        target = found[self._envelope.target] if found else None
        known = found if target and self._is_known(target) else ()
        sheets = [self._sheet(each) for each in known]
        sheet = sheets[self._envelope.target] if sheets else None
        changed = self._changes(sheet, target) if sheet and target else {}
        if target and known:
            changed |= defaults.apply(self._body, self._sdk_thinking(target))
        fields = self._fields_with(changed)
        opening = [*map(jsontext.encode, sheet.opening)] if sheet and not self._has_system else []
        size = len(jsontext.encode(self._body | changed)) + sum(map(len, opening))
        recipe = Recipe(
            plan=self._plan(target, fields, size),
            changed=changed,
            instructions=opening,
            targets=[
                self._describe(*each).SerializeToString()
                for each in zip(known, sheets, strict=True)
            ],
            problems=(_problems(sheet) if sheet else b"") + _lost_shares(found),
        )
        return recipe, fields

    def described(self) -> list[tuple[Target, prepare_pb2.CallTarget]]:
        found = self._targets()
        known = found if found and self._is_known(found[0]) else ()
        return [(each, self._describe(each, self._sheet(each))) for each in known]

    def _targets(self) -> tuple[Target, ...]:
        api = self._envelope.speaks or self._format.api
        found = targets_of(self._registry, self._options, self._format, self._named, api)
        if api and found and api not in found[0].apis and not self._is_plain(found[0]):
            raise invalid(
                "options.model" if self._options.model else "model",
                f"{quoted(self._named)} leads to {quoted(found[0].id)}, which takes no {api} "
                "requests, and nothing is converted between APIs; send the call through that "
                f"provider's own SDK, or give the alias a failover that speaks {api}",
            )
        return found

    def _is_plain(self, target: Target) -> bool:
        """Whether the name is the provider's own, so that the application has chosen the host."""
        return not target.alias and target.model_id == self._named

    def _is_known(self, target: Target) -> bool:
        described = target.catalog_id or target.resolution.deployment.details
        return bool(described) or not self._is_plain(target) or self._is_for_provider()

    def _is_for_provider(self) -> bool:
        """Whether callprep's AI SDK provider asks. It has no model until one is described."""
        return self._envelope.is_from_ai_sdk and bool(self._options.model)

    def _sheet(self, target: Target) -> Worksheet | None:
        if not self._api:
            return None
        model = (target.catalog_id or target.model_id).lower()
        if target.family and not family_of(model):
            model = target.family.lower()
        callee = Callee(target.provider, target.host, model)
        sheet = Worksheet(self._api, callee, target.settings, target.instructions, self._fields)
        version = self._envelope.version or jsontext.string(self._fields.get("anthropic_version"))
        if self._api is anthropic.API and is_recent_version(version):
            sheet.leave_out(f"is not taken since API version {RECENT_VERSION}", *claude.SAMPLING)
        if target.settings or target.instructions or not self._is_plain(target):
            self._api.spell(sheet)
        for middleware in (each for some in target.resolution.each("middleware") for each in some):
            sheet.left_out[f"middleware.{middleware['type']}"] = "works only in the AI SDK"
        if self._api is anthropic.API and self._may_void_thinking(sheet, target):
            anthropic.drop_stale_thinking(sheet)
        return sheet

    def _sdk_thinking(self, target: Target) -> list[defaults.Default]:
        """The defaults that do what `drop_stale_thinking` does, for a call of the AI SDK.

        The SDK takes that setting only beside adaptive thinking.
        """
        if not self._envelope.is_from_ai_sdk or target.api != "anthropic":
            return []
        keys = ("providerOptions", "anthropic", "thinking")
        found = (jsontext.dig(each, *keys) for each in (dict(target.settings), self._fields))
        thinking = {k: v for each in found if type(each) is dict for k, v in each.items()}
        model = Claude.of((target.catalog_id or target.model_id).lower())
        kind = thinking.get("type", "adaptive" if model.always_thinks else None)
        if kind != "adaptive" or "blockBinding" in thinking:
            return []
        if not self._may_void_thinking(None, target):
            return []
        wanted = {"type": kind, "blockBinding": {"prefixMismatchBehavior": "drop_block"}}
        return [defaults.Default("/".join(("", *keys, k)), value) for k, value in wanted.items()]

    def _may_void_thinking(self, sheet: Worksheet | None, target: Target) -> bool:
        """Whether rules or a budget may edit what the model's thinking is bound to."""
        if self._envelope.is_sent_whole or any(
            each.HasField("provider_drops_stale_thinking") for each in (self._options, target.prune)
        ):
            return False
        with suppress(Refusal):  # A refusal matters only once this target is the one to call.
            fields = self._fields_with(self._changes(sheet, target) if sheet else {})
            policy = self._plan(target, fields, len(self._envelope.rest)).policy
            edits = policy.budget or policy.tool_rules or policy.keep_reasoning is not None
            return policy.profile.binds_thinking_to_prefix and bool(edits)
        return False

    def _changes(self, sheet: Worksheet, target: Target) -> defaults.Slices:
        # The SDKs put `extra_body` over all else, so a default under one of its keys is lost.
        extra = self._fields.get("extra_body")
        covered = extra if type(extra) is dict else {}
        wanted = [each for each in sheet.defaults if each.pointer.split("/")[1] not in covered]
        if self._has_system and sheet.instructions:
            wanted = [each for each in wanted if each.pointer != "/instructions"]
        changed = defaults.apply(self._body, wanted)
        key = self._model_key()
        if key and self._fields.get(key) != target.model_id:
            changed[key] = Raw(jsontext.encode(target.model_id))
        return changed

    def _model_key(self) -> str:
        return self._api.model_key(self._fields) if self._api else ""

    def _fields_with(self, changed: defaults.Slices) -> Fields:
        return {**self._fields, **{key: jsontext.value(value) for key, value in changed.items()}}

    def _plan(self, target: Target | None, fields: Fields, size: int) -> Plan:
        if target and self._api:  # The settings and instructions that apply are in the body by now.
            target = replace(target, settings={}, instructions=())
        request = self._format.facts(fields)
        version, betas = (
            request.version or self._envelope.version,
            request.betas + self._envelope.betas,
        )
        request = structs.replace(request, size=size, version=version, betas=betas)
        return plan_for(self._registry, self._options, self._format, request, self._named, target)

    def _describe(self, target: Target, sheet: Worksheet | None) -> prepare_pb2.CallTarget:
        model = models.describe(self._registry, target.resolution)
        moves = models.has_own_host(model, self._format.provider)
        described = prepare_pb2.CallTarget(
            model=model,
            base_url=model.base_url if moves and not self._is_plain(target) else "",
            model_key=self._model_key(),
            alias=target.model_id != self._named,
        )
        wanted = sheet.defaults if sheet else self._sdk_thinking(target)
        for pointer, value, unless, only_with in wanted:
            text = jsontext.encode(value).decode()
            described.defaults.add(
                pointer=pointer, value_json=text, unless=unless, only_with=only_with
            )
        if sheet:
            described.model.settings.headers.update(sheet.headers)
            if sheet.opening:
                described.opening_messages_json = jsontext.encode(sheet.opening).decode()
        return described


def _lost_shares(found: tuple[Target, ...]) -> bytes:
    """A problem for each target of a split that gets no calls, since it speaks another API."""
    report, shares = pb.Report(), set[str]()
    for step in found[0].resolution.path if found else ():
        shares |= {share.id for share in step.split}
        if step.outcome == "passed_over" and step.id in shares:
            report.problems.add(
                kind=pb.PROBLEM_KIND_UNSUPPORTED_SETTING,
                description=f"the split's target {quoted(step.id)} speaks another API than this "
                "request, so its share goes to the other targets",
            )
    return report.SerializeToString()


def _problems(sheet: Worksheet) -> bytes:
    unspelled = dict.fromkeys([*sheet.settings, *sheet.options], "has no counterpart in this API")
    report = pb.Report()
    for name, why in (unspelled | sheet.left_out).items():
        kind = pb.PROBLEM_KIND_UNSUPPORTED_SETTING
        report.problems.add(kind=kind, description=f"the setting {quoted(name)} {why}")
    return report.SerializeToString()
