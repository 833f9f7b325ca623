"""The interpreter's settings, for a process that does nothing but serve."""

import ctypes
import gc
import os
import platform
import sys

_KEPT_BYTES = 32 * 2**20
# M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD
_MALLOC_OPTIONS = ((-8, 1), (-3, 32 * 2**20), (-1, 128 * 2**20))
_pins: list[bytes] = []


def tune() -> None:
    """Call this once all is imported."""
    # A batch makes many short-lived objects and few cycles.
    gc.freeze()
    gc.set_threshold(200_000, 10, 10)
    # Queries and Redis's replies would each wait 5 ms for a thread that decodes.
    sys.setswitchinterval(0.001)


def keep_memory() -> None:
    """Have each batch reuse the last one's memory. Left alone, the allocators hand it back to the
    system, and the page faults of taking it again are a fifth of the cost of decoding.

    Call this before importing the libraries, which start threads.
    """
    # Python frees an arena of small objects once it is empty, so leave some in each.
    _pins[:] = [bytes(400) for _ in range(_KEPT_BYTES // 400)][::1000]
    if platform.libc_ver()[0] == "glibc":
        # One heap serves Arrow and every thread, or each would keep a batch's worth: mallopt(3).
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        for option, value in _MALLOC_OPTIONS:
            ctypes.CDLL(None).mallopt(option, value)
