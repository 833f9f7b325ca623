"""What a rule is shown: the present figures, the engine's recent activity, and a few entities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

from g2audit_stream.alerts.activity import Activity, Standing
from g2audit_stream.core.counts import damage_of, strangers_of
from g2audit_stream.core.scores import ratio
from g2audit_stream.core.sides import Side
from g2audit_stream.queries.snapshot import Snapshot
from g2audit_stream.store.label_follower import Followed

SLICE_MS = 10_000
SLICES = 150
WINDOWS_MS = (10_000, 60_000, 300_000)
HANDFUL = 10  # of errors, and so of the entities that hold the worst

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

    @property
    def placed(self) -> int:
        return sum(each.judged + each.unjudged + each.carried for *_, each in self.activity.groups)


class Window(NamedTuple):
    recent: list[Slice]
    history: list[Slice]

    def growth(self, records: Callable[[Standing], int], now: int) -> float:
        """The audit's size in the middle of `recent`, over its size in the middle of `history`."""
        if not self.history:
            return 1
        first, last, start = (
            records(each.activity.before)
            for each in (self.history[0], self.history[-1], self.recent[0])
        )
        # One slice can hold a whole first load, so history ends where its last slice does.
        end = min(start, last + self.history[-1].placed)
        return max(1, (start + now) / max(1, first + end))

    def onset(self, excess: Callable[[Slice], float]) -> int:
        """The start of the recent slice from which the `excess` stands out most from its noise."""
        total, strengths = 0.0, {}
        for count, each in enumerate(reversed(self.recent), 1):
            total += excess(each)
            strengths[each.start] = total / count**0.5
        return max(strengths, key=strengths.__getitem__)


class EntityCounts(NamedTuple):
    id: str
    size: int
    shared: int
    degree: int  # its cells, which are one more than its errors
    squares: int  # the sum of its squared cells
    late: int  # its one-sided records that came after a sample was labelled

    @property
    def strangers(self) -> int:
        """This has a meaning only if the baseline is a sample."""
        return strangers_of(self.size, self.shared, self.late)

    @property
    def damage(self) -> int:
        return damage_of(self.shared, self.squares)

    @property
    def misplaced(self) -> float:
        """Its B-cubed loss, in records: under 2 for one stray, and n for two halves of n."""
        return self.shared - ratio(self.squares, self.shared)


class Harmed(Protocol):
    """An entity with errors, or what stands in for one."""

    @property
    def damage(self) -> int: ...
    @property
    def degree(self) -> int: ...
    @property
    def misplaced(self) -> float: ...


class Inspector(Protocol):
    """Answers for the entities as they stand now."""

    def worst(self, side: Side) -> list[EntityCounts]:
        """The HANDFUL with most wrong pairs, the worst first."""

    def most_strangers(self) -> list[str]:
        """The HANDFUL of newer entities with most pairs of a labelled record and a stranger."""

    def larger_than(self, size: int, *, unexplained: bool) -> list[EntityCounts]:
        """The HANDFUL of largest newer entities, or of those that the baseline does not explain."""

    def named(self, side: Side, ids: Sequence[str]) -> list[EntityCounts]:
        """The entities with these ids that exist, in the order given."""

    def strays(self, side: Side, entities: Sequence[EntityCounts]) -> dict[str, int]:
        """By id, each one's shared records outside its largest cell."""

    def ids_kept(self, since: int) -> float | None:
        """The share of records whose entity id is as it was then. None if runs were marked."""


class NoEntities:
    """The Inspector for a snapshot of the past, whose entities are not kept."""

    def worst(self, side: Side) -> list[EntityCounts]:
        return []

    def most_strangers(self) -> list[str]:
        return []

    def larger_than(self, size: int, *, unexplained: bool) -> list[EntityCounts]:
        return []

    def named(self, side: Side, ids: Sequence[str]) -> list[EntityCounts]:
        return []

    def strays(self, side: Side, entities: Sequence[EntityCounts]) -> dict[str, int]:
        return {entity.id: 0 for entity in entities}

    def ids_kept(self, since: int) -> float | None:
        return None


@dataclass(frozen=True)
class RuleInput:
    now: int
    snapshot: Snapshot
    entities: Inspector = field(default_factory=NoEntities)
    slices: list[Slice] = field(default_factory=list)  # oldest first; the last may be filling
    previous: Standing | None = None  # at the last look
    latest: Activity | None = None  # since the last look
    jumped: bool = False  # the figures moved in ways that `latest` lacks, as in a load
    baseline_settling: bool = False  # the prior side has lately changed
    undoing: bool = False  # a review has lately been undone
    baseline_lost: bool = False  # a worker has seen one, and there is none now
    labels: Followed | None = None  # those of the snapshot, unless that is from the past

    def since(self, moment: int) -> list[Slice]:
        return [each for each in self.slices if each.end > moment]

    def without(self, spans: Spans) -> "RuleInput":
        kept = [s for s in self.slices if not any(start <= s.start <= end for start, end in spans)]
        return replace(self, slices=kept)

    def window(self, length: int) -> Window:
        """The last `length` slices, and enough of those before to judge them by."""
        split = max(0, len(self.slices) - length)
        first = max(0, split - max(_LEAST_HISTORY, _HISTORY_PER_SLICE * length))
        return Window(self.slices[split:], self.slices[first:split])

    @property
    def standing(self) -> Standing:
        records, pairs = self.snapshot.records, self.snapshot.pairs
        return Standing(records.shared, records.only_newer, pairs.prior, pairs.newer, pairs.common)

    @property
    def to_cover(self) -> int:
        """The denominator of coverage."""
        return self.snapshot.records.shared + self.snapshot.records.only_prior

    def worst(self, side: Side) -> Sequence[Harmed]:
        return self.entities.worst(side)

    def wrong_pairs(self, side: Side) -> int:
        return self.standing.wrong_pairs(side)

    def errors(self, side: Side) -> float:
        if (edits := self.snapshot.edits) is None:  # storage format 1 did not count them
            return self.misplaced(side)
        return edits.merges if side == "newer" else edits.splits

    def misplaced(self, side: Side) -> float:
        """Records' worth of B-cubed loss, which is never less than the side's errors."""
        bcubed = self.snapshot.scores.bcubed
        score = bcubed.precision if side == "newer" else bcubed.recall
        return 0 if score is None else self.snapshot.records.shared * (1 - score)
