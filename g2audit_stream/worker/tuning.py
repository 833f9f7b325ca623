"""The interpreter's settings, for a process that does nothing but serve."""

import gc
import sys

_KEPT_BYTES = 64 * 2**20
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
    system, and the page faults of taking it again are a fifth of the cost of decoding."""
    import pyarrow

    # Python frees an arena of small objects once it is empty, so leave some in each.
    _pins[:] = [bytes(400) for _ in range(_KEPT_BYTES // 400)][::1000]
    pyarrow.set_memory_pool(pyarrow.system_memory_pool())  # or it would keep a hoard of its own
    # glibc keeps blocks as large as any that it has freed, up to 32 MiB: see mallopt(3).
    bytes(31 * 2**20)
