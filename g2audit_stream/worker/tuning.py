"""The interpreter's settings, for a process that does nothing but serve."""

import gc
import sys


def tune() -> None:
    """Call this once all is imported."""
    # A batch makes many short-lived objects and few cycles.
    gc.freeze()
    gc.set_threshold(200_000, 10, 10)
    # Queries and Redis's replies would each wait 5 ms for a thread that decodes.
    sys.setswitchinterval(0.001)
