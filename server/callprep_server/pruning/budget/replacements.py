"""What a part holds after the edits of the stages before the cut."""

from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.edits import RecallFiles, Replace
from callprep_server.pruning.outline import HAS_MEDIA, MEDIA, Part
from callprep_server.pruning.stage import Stage


def replacement_of(decisions: Decisions, part: Part) -> Replace | None:
    """The edit that has put something else in the part's place, if any."""
    for edit in reversed(decisions.edits.get(part, ())):
        if isinstance(edit, Replace):
            return edit
    return None


def text_of(stage: Stage, part: Part) -> str:
    """The text that would be sent for the part."""
    edit = replacement_of(stage.decisions, part)
    return edit.text if edit else stage.context.content.text_of(part)


def has_files(decisions: Decisions, part: Part) -> bool:
    """Whether a file would be sent for the part."""
    if edit := replacement_of(decisions, part):
        return type(edit) is RecallFiles
    return part.kind == MEDIA or bool(part.flags & HAS_MEDIA)


def charge_on(stage: Stage, part: Part) -> int:
    """The tokens that a repair counts with the part for something that it added beside it."""
    if (tokens := stage.decisions.tokens.get(part)) is None:
        return 0
    edit = replacement_of(stage.decisions, part)
    if type(edit) is RecallFiles:
        return tokens - edit.source.tokens - edit.source.ignored_tokens - part.extra_tokens
    return tokens - (stage.context.content.tokens_with(part, edit.text) if edit else part.tokens)
