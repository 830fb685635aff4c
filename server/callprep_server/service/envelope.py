"""All that a call says apart from its messages."""

from typing import Any, NamedTuple

from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec.format import Format


class Envelope(NamedTuple):
    """Calls with equal envelopes are pruned alike, so one may go on from another's history."""

    format: type[Format]
    options: bytes  # An encoded `PruneOptions`.
    rest: bytes  # The body without its messages.

    # For a call that is prepared:
    target: int = 0  # The model to prepare it for: 0 is the chosen one, and then its failovers.

    # For a call that comes from an adapter:
    version: str = ""  # Of the API, where a header names it.
    betas: tuple[str, ...] = ()  # The cuts are only reported, and the history is sent uncut.
    speaks: str = ""  # The API that targets must speak, where that is not the format's own.
    is_sent_whole: bool = False  # The cuts are only reported.
    is_from_ai_sdk: bool = False  # Then the adapter itself applies changed `providerOptions`.

    def with_options(self, **options: Any) -> "Envelope":
        """With these options over its own. In protobuf's encoding, the later value counts."""
        return self._replace(options=self.options + pb.PruneOptions(**options).SerializeToString())
