"""What a rule is shown, and what it remembers from one look to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from g2audit_stream.alerts.incidents import Evidence
from g2audit_stream.audit.activity import Activity, Errors, Standing
from g2audit_stream.audit.sides import Side
from g2audit_stream.store.snapshot import Snapshot

SLICE_MS = 10_000
SLICES = 150
WINDOWS_MS = (10_000, 60_000, 300_000)

_HISTORY_PER_SLICE = 4
_LEAST_HISTORY = 18

Spans = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Slice:
    """Some seconds of activity. There is none for a time in which nothing was committed."""

    start: int
    end: int
    activity: Activity

    @cached_property
    def arrived(self) -> int:
        return sum(group.placements.arrived for group in self.activity.groups)


class Window(NamedTuple):
    recent: list[Slice]
    history: list[Slice]

    def growth(self, records: Callable[[Standing], int], now: int) -> float:
        """How many times more records there are in the middle of it than of its history."""
        if not self.history:
            return 1
        first, last, start = (
            records(each.activity.before)
            for each in (self.history[0], self.history[-1], self.recent[0])
        )
        return max(1, (start + now) / max(1, first + last))


class Large(NamedTuple):
    entity: str
    size: int
    explained: int  # the size of the cell that its typical shared record is in


@dataclass(frozen=True)
class View:
    now: int
    snapshot: Snapshot
    slices: list[Slice]  # oldest first; the last may still be filling
    latest: Activity | None  # since the last look
    overflowed: bool  # `latest` lacks some commits
    baseline_settling: bool  # the prior side has just changed, and moved the scores by itself
    large: list[Large]

    def since(self, moment: int) -> list[Slice]:
        return [each for each in self.slices if each.end > moment]

    def without(self, spans: Spans) -> "View":
        kept = [s for s in self.slices if not any(start <= s.start <= end for start, end in spans)]
        return replace(self, slices=kept)

    def window(self, length: int) -> Window:
        """The last `length` slices, and enough of those before to judge them by."""
        split = max(0, len(self.slices) - length)
        first = max(0, split - max(_LEAST_HISTORY, _HISTORY_PER_SLICE * length))
        return Window(self.slices[split:], self.slices[first:split])

    def wrong_pairs(self, side: Side) -> int:
        pairs = self.snapshot.pairs
        return pairs.new_positive if side == "newer" else pairs.new_negative

    def misplaced(self, side: Side) -> float:
        """Records' worth of B-cubed loss, which is never less than the side's errors."""
        bcubed = self.snapshot.scores.bcubed
        score = bcubed.precision if side == "newer" else bcubed.recall
        return 0 if score is None else self.snapshot.records.shared * (1 - score)


@dataclass(frozen=True)
class Course:
    """What has happened since a burst was noticed."""

    initial: float  # its unexplained errors then
    shown: float  # those that its evidence tells of
    rate: float  # the errors that an arrival brought before it
    dispersion: float
    pairs: tuple[int, int]  # wrong pairs before it, and at their most
    errors: Errors
    arrived: int = 0
    calm: bool = False  # no window shows it any longer
    past: Spans = ()  # its slices, up to the last calm


@dataclass(frozen=True)
class Breach:
    summary: str
    evidence: Evidence
    peak: float = 0  # the most damage so far, in the rule's own unit
    start: int | None = None  # of the slices that hold the fault
    seen: int = 0  # when the rule last found it
    renewed: int = 0  # when a further fault came, after a calm
    course: Course | None = None


@dataclass(frozen=True)
class Mark:
    """A figure that a rule measures from."""

    value: float
    time: int = 0
    last: float = 0
    shared: int = 0
    lost: int = 0
    misplaced: float = 0


@dataclass(frozen=True)
class Track:
    breach: Breach | None = None
    mark: Mark | None = None
    since: int = 0  # when the breach began
    faults: Spans = ()  # of past breaches, whose slices are no guide to health
    told_peak: float = 0
    told_at: int = 0
