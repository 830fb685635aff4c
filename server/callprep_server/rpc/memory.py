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


def keep_trimmed() -> None:
    """Trim from now on, or each burst on each thread would leave the process larger for good."""

    def forever() -> None:
        while True:
            time.sleep(_TRIM_SECONDS)
            trim()

    threading.Thread(target=forever, name="trim", daemon=True).start()
