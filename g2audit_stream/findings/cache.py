"""Work that takes a scan is done once for all who ask together, and kept for a moment."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from g2audit_stream.store.view import View

T = TypeVar("T")

_AUDITS = 8


class _Kept(NamedTuple, Generic[T]):
    token: str
    finished: float
    value: T


class Cache(Generic[T]):
    def __init__(self, work: Callable[[View], T]) -> None:
        self._work = work
        self._working = threading.Lock()  # one scan at a time also bounds the memory
        self._kept: OrderedDict[str, _Kept[T]] = OrderedDict()

    def get(self, view: View, seconds: float) -> T:
        """The value at the view's commit, or one that was finished at most `seconds` ago."""
        oldest, head = time.monotonic() - seconds, view.head

        def usable() -> _Kept[T] | None:
            kept = self._kept.get(head.generation)
            fresh = kept and (kept.token == head.token or (seconds and kept.finished >= oldest))
            return kept if fresh else None

        if kept := usable():
            return kept.value
        with self._working:
            if not (kept := usable()):
                value = self._work(view)
                kept = self._kept[head.generation] = _Kept(head.token, time.monotonic(), value)
                self._kept.move_to_end(head.generation)
                if len(self._kept) > _AUDITS:
                    self._kept.popitem(last=False)
            return kept.value
