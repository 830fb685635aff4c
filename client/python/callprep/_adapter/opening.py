"""Read a stream of server-sent events only as far as it may yet turn out to be an error."""

import re

from callprep._adapter.rules import RULES

_END, _ERROR, _OPENING = (
    re.compile(each.encode()) for each in (RULES.event_end, RULES.error_event, RULES.opening_event)
)


class Opening:
    """The start of one stream. `held` is what the application has not been given yet."""

    def __init__(self) -> None:
        self.held = bytearray()
        self.error = b""  # The event with which the stream has failed, if it has.
        self._read = 0

    def goes_on(self, chunk: bytes) -> bool:
        """Take the next bytes, and say whether there has still been no content and no error."""
        self.held += chunk
        while end := _END.search(self.held, self._read):
            event, self._read = bytes(self.held[self._read : end.end()]), end.end()
            if _ERROR.search(event):
                self.error = event
                return False
            if b"data:" in event and not _OPENING.search(event):
                return False
        return len(self.held) < RULES.max_opening_bytes
