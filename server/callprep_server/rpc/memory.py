"""Know how much memory the process holds, and give back what it has freed. Linux only."""

import ctypes
import mmap
import sys
import threading
import time
from pathlib import Path

_TRIM_SECONDS = 2.0


def resident_bytes() -> int:
    if sys.platform != "linux":
        return 0
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def trim() -> None:
    """Return freed pages to the system. glibc keeps them, each for the thread that had it."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def trim_above(size: int) -> None:
    """Start a thread that trims whenever the process holds more than `size` bytes.

    Without it, one burst would leave the process large for good.
    """

    def forever() -> None:
        while True:
            time.sleep(_TRIM_SECONDS)
            if resident_bytes() > size:
                trim()

    threading.Thread(target=forever, name="trim", daemon=True).start()
