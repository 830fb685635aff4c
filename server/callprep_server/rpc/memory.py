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


def trim_above(size: int) -> None:
    """From now on, return freed pages to the system while the process is larger than `size`.

    glibc keeps them for reuse, so one burst would leave a worker at its memory ceiling for good.
    """

    def forever() -> None:
        while True:
            time.sleep(_TRIM_SECONDS)
            if resident_bytes() > size:
                libc.malloc_trim(0)

    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        threading.Thread(target=forever, name="trim", daemon=True).start()
