"""What is known of each message before any cut: sizes and landmarks. It holds no cut's choices."""

from msgspec import Struct, field

from callprep_server.pruning.outline import Part


class CutPoint(Struct, frozen=True, gc=False):
    """A model call at which the history is cut, and what sizes alone say of that cut."""

    at: int  # The messages before this index are cut.
    unread_from: int  # The model has read all that comes before this one.
    target: int  # The tokens that the cut is to leave.
    # Shares of the target.
    newest: int  # For what the model has not read.
    standing: int  # For what the agent works by.


class Standing(Struct, frozen=True, gc=False):
    """A part that the agent works by, until a later one has the same key."""

    key: str
    part: Part
    total: int  # The tokens of all that stands, this part included.


class Landmarks(Struct, gc=False):
    """What a cut needs from however far back, so that it does not read that far itself."""

    until: int = 0  # How many messages have been looked at.
    standing: list[Standing] = []
    standing_tokens: dict[str, int] = {}  # By key.
    labels: dict[int, str] = {}  # How each user message starts that may be a tool's output.
    from_the_agent: dict[int, None] = {}  # User messages that an agent's program wrote.
    with_notes: list[Part] = []  # Those that came with a note of an earlier cut.
    # For a result that says "unchanged", the earlier result that it stands for.
    earlier_results: dict[Part, Part] = {}
    # The latest whole result for each short input, among the first `indexed` messages.
    results_by_input: dict[tuple[str, str], Part] = {}
    indexed: int = 0


class Ledger(Struct, gc=False):
    """Running totals. Each list has the tokens of the messages before each index."""

    sums: list[int] = field(default_factory=lambda: [0])
    held: list[int] = field(default_factory=lambda: [0])  # Only those that are never cut.
    latest_pins: dict[str, int] = {}  # The tokens of the latest call of each such tool.
    point: CutPoint | None = None  # The last one before the end of the history.
    point_at_end: CutPoint | None = None  # It stays one only if the model is really called there.
    reckoned: int = 0  # The target of that cut, and all that has come since.
    landmarks: Landmarks = field(default_factory=Landmarks)
