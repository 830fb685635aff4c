"""Which calls, results and approvals belong together. `linking.py` finds out."""

from msgspec import Struct

from callprep_server.pruning.outline import Part


class Link(Struct, eq=False, gc=False):
    """What a call and its results, or an approval request and its response, have in common."""

    first: int  # The first message that this, or what it needs, appears in.
    last: int  # The last message that has a part of it.
    name: str = ""
    call: Part | None = None  # None for an approval, and for a call that is not in the history.
    flags: int = 0  # LOADS_TOOLS, or REFERENCE where the call is stored at the provider.
    needs: "Link | None" = None  # An approval's call, or the hosted call that made this call.
    last_needed: int = -1  # The last message that has a part of something which needs it, if any.
    result: Part | None = None  # The latest result.
    # Under a provider's demands only:
    abandoned: bool = False  # The conversation moved on, and no result has come.
    step_end: int = -1  # If it did move on, the message that the result should have followed.
    # A result that came after that, where the provider takes no late ones.
    late_result: Part | None = None
    late_approval: Part | None = None  # A response that came after that, and goes with the result.
    new_id: str = ""  # In place of an id that would be rejected.


class Links(Struct, eq=False, gc=False):
    """The links of one history."""

    of: dict[Part, Link] = {}
    names: dict[Part, str] = {}  # The tool of each result or approval that does not name its own.
    # Under a provider's demands only:
    # Results and approvals that no call is waiting for, each with the result that came first.
    orphans: dict[Part, Part | None] = {}
    abandoned_after: dict[int, list[Link]] = {}  # By the message that their results should follow.
    # Calls whose caller is missing, and hosted callers that the conversation has moved past.
    unpaired: list[Part] = []
    faulty: dict[int, None] = {}  # The messages that any of these are about.

    def name_of(self, part: Part) -> str:
        """The tool that a part belongs to, if any."""
        return part.name or self.names.get(part, "")
