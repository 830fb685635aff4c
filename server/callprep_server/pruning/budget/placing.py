"""Give each run of removed units a note, as near to its gap as there is a part to carry one.

Steps are noted in results, so that an output never gains the user's voice. The user's words are
noted in user messages, so that they never lose it. Where only one kind of host is left, it takes
both; a user message then gets nothing that could quote an output.
"""

from collections.abc import Container, Iterator, Mapping

from callprep_server.pruning.budget import notes
from callprep_server.pruning.budget.draft import Draft
from callprep_server.pruning.budget.entries import Entry
from callprep_server.pruning.budget.notes import Note
from callprep_server.pruning.budget.units import Recorded, Request, Step, Unit
from callprep_server.pruning.outline import CALL, Part
from callprep_server.pruning.wording import ASSISTANT_REPLIED, ASSISTANT_SAID, REPLY_REMOVED

Hosts = Mapping[Unit, list[Part]]  # For each unit that stays, the parts that can carry a note.


def place_notes(draft: Draft, hosts: Hosts, shortened: Container[Part]) -> dict[Part, list[Note]]:
    """The notes that each part is to carry."""
    kinds = [
        k for k in (Step, Request) if any(type(u) is k and parts for u, parts in hosts.items())
    ]
    entries = _entries if Step in kinds else _entries_without_outputs
    placed: dict[Part, list[Note]] = {}
    for kind in kinds:
        for host, is_before, run in _runs(draft, hosts, kind, takes_all=len(kinds) == 1):
            note = Note(is_before)
            for unit in run:
                note.steps += unit.steps if type(unit) is Recorded else type(unit) is Step
                note.user_messages += (
                    unit.user_messages if type(unit) is Recorded else type(unit) is Request
                )
                note.entries += entries(draft, unit) if unit in draft.entries else ()
            if note.steps or note.user_messages or note.entries:
                placed.setdefault(host, []).append(note)
    for unit, parts in hosts.items():
        if type(unit) is Request and parts and Step in kinds:
            _say_if_the_reply_is_gone(draft, unit, placed, parts[0])
        for part in filter(shortened.__contains__, parts if type(unit) is Step else ()):
            if names := draft.names.get(part):  # The names that its extract leaves out.
                note = placed.setdefault(part, [Note(is_before=False)])[-1]
                entry = Entry(draft.survey.heads.shortened(part)).written((), names)
                note.entries.insert(len(note.entries) if note.is_before else 0, entry)
    return placed


def _say_if_the_reply_is_gone(
    draft: Draft, request: Request, placed: dict[Part, list[Note]], host: Part
) -> None:
    """Say before a request that the assistant's reply to the previous one was removed.

    The reply's record is in some result, so the previous request would look unanswered.
    """
    reply, entry = draft.survey.units.answered.get(request), notes.entry(REPLY_REMOVED)
    if reply and reply not in draft.kept:
        note = placed.setdefault(host, [Note(is_before=True)])[0]
        note.entries = [*(each for each in note.entries if each != entry), entry]


def _runs(
    draft: Draft, hosts: Hosts, kind: type[Unit], takes_all: bool
) -> Iterator[tuple[Part, bool, list[Unit]]]:
    """Yield each run of removed units as (host, whether the run comes before the host, run).

    A run that directly follows a result rides in that one, and any other in the next host.
    """
    run: list[Unit] = []
    last: Part | None = None
    follows_a_result = False
    for unit in draft.survey.units.all:
        if unit not in hosts:
            is_the_users = type(unit) is Request or (type(unit) is Recorded and unit.is_the_users)
            if takes_all or is_the_users == (kind is Request):
                run.append(unit)
            continue
        if run and last and follows_a_result:
            yield last, False, run
            run = []
        own = hosts[unit] if type(unit) is kind else []
        if run and own:
            yield own[0], True, run
            run = []
        last, follows_a_result = own[-1] if own else last, bool(own) and kind is Step
    if run and last:
        yield last, False, run


def _entries(draft: Draft, unit: Unit) -> list[str]:
    record, link_of = draft.entries[unit], draft.survey.stage.link_of
    if None in record:
        return [record[None].head]
    written = []
    for part in filter(record.__contains__, unit.parts):
        # An agent with no calls has its output in the step's last part.
        output = link_of[part].result if part in link_of else unit.parts[-1]
        is_its_own = output and output is not part and (part.kind == CALL or output not in link_of)
        output_names = draft.names.get(output, ()) if output and is_its_own else ()
        written.append(record[part].written(draft.names.get(part, ()), output_names))
    # A reply may be here only because the next request answers it.
    if (question := draft.survey.units.question_of(unit)) and not draft.shows(question):
        return [each.replace(ASSISTANT_SAID, ASSISTANT_REPLIED, 1) for each in written]
    return written


def _entries_without_outputs(draft: Draft, unit: Unit) -> list[str]:
    """A unit's entries for a note in a user message, where nothing may quote a tool's output.

    The model's words may quote any earlier output. So from the first output on, only calls are
    listed, and a request is left out with the reply that ended it.
    """
    units = draft.survey.units
    if type(unit) is Recorded:
        return _entries(draft, unit) if unit.is_the_users else []
    last = units.ending.get(unit, unit) if type(unit) is Request else unit
    if last.parts[-1].at < units.first_output:
        return _entries(draft, unit)
    calls = [part for part in draft.entries[unit] if part and part.kind == CALL]
    return [notes.entry(draft.survey.heads.without_output(call)) for call in calls]
