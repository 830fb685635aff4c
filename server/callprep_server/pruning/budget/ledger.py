"""What is known of each message before any cut: sizes and landmarks. It holds no cut's choices."""

from msgspec import Struct, field

from callprep_server.pruning.outline import Part


class CutPoint(Struct, frozen=True, gc=False):
    """A model call at which the history is cut, and what sizes alone say of that cut."""

    at: int  # The messages before this index are cut.
    unread_from: int  # The model has read all the messages before this index.
    target: int  # The tokens that the cut is to leave.
    # The tokens of the target that are set aside for two purposes.
    newest: int  # For what the model has not read.
    standing: int  # For the `Standing` parts: instructions, skills and plans.


class Standing(Struct, frozen=True, gc=False):
    """An instruction, skill or plan that the agent works by, until a later one has the same key."""

    key: str
    part: Part
    total: int  # The tokens of all standing parts so far, this one included.


class Landmarks(Struct, gc=False):
    """What a cut needs from however far back, so that it does not read that far itself."""

    until: int = 0  # How many messages have been looked at.
    standing: list[Standing] = []
    standing_tokens: dict[str, int] = {}  # By key.
    labels: dict[int, str] = {}  # The label of each user message that may be a tool's output.
    from_the_agent: dict[int, None] = {}  # User messages that an agent's program wrote.
    with_notes: list[Part] = []  # The parts that may carry a note of an earlier cut.
    # For a result that says "unchanged", the earlier result that it stands for.
    earlier_results: dict[Part, Part] = {}
    # The latest whole result for each short input, among the first `indexed` messages.
    results_by_input: dict[tuple[str, str], Part] = {}
    indexed: int = 0


class Ledger(Struct, gc=False):
    """Running totals. Each list has the tokens of the messages before each index."""

    sums: list[int] = field(default_factory=lambda: [0])
    held: list[int] = field(default_factory=lambda: [0])  # Only those that are never cut.
    # The tokens of the latest call and result of each `pinned_latest` tool.
    latest_pins: dict[str, int] = {}
    point: CutPoint | None = None  # The last cut point before the end of the history.
    # A cut point at the very end. It lasts only if the model is really called there.
    point_at_end: CutPoint | None = None
    reckoned: int = 0  # The target of that cut, and all that has come since.
    landmarks: Landmarks = field(default_factory=Landmarks)
