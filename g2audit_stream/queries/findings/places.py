"""The two orders of findings. A place in either is a value, so it outlasts the finding there."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest
from typing import Literal, NamedTuple

from g2audit_stream import times
from g2audit_stream.core.sides import Side
from g2audit_stream.core.totals import Kind
from g2audit_stream.queries.findings import strangers
from g2audit_stream.queries.findings.categories import Category
from g2audit_stream.queries.findings.subjects import SIDE_OF
from g2audit_stream.store import rankings
from g2audit_stream.store.view import View

# A newer entity can be the subject of two findings, so strangers are a group of their own.
Group = Literal["prior", "newer", "strangers"]

_KINDS: dict[Category, tuple[Kind, ...]] = {
    "split": ("clean",),
    "overlapped": ("mixed", "tangled"),
    "merged": ("clean", "mixed"),
    "recombined": ("tangled",),
    "strangers": (),
}
_LOG_ENTRIES = 20


class Place(NamedTuple):
    """Listings run from the greatest place down."""

    rank: int  # a damage, or the sequence of a commit
    entity: str  # empty in the place that ends a commit
    group: Group

    @property
    def side(self) -> Side:
        return "prior" if self.group == "prior" else "newer"


class Stretch(NamedTuple):
    places: list[Place]
    is_last: bool
    times: dict[int, str]  # of the commits, by sequence


def group_of(category: Category) -> Group:
    return "strangers" if category == "strangers" else SIDE_OF[category]


def end_of(sequence: int) -> Place:
    return Place(sequence, "", "newer")


def by_damage(
    view: View, categories: Sequence[Category], after: Place | None, count: int
) -> Stretch:
    tables = [(SIDE_OF[category], kind) for category in categories for kind in _KINDS[category]]
    start = (after.rank, after.entity) if after else None
    # One more, since the row at `start` may be the one that was listed last.
    ranked = sorted(rankings.ranked(view, tables, start, count + 1), reverse=True)
    # And the other side may have a row of the same damage and id.
    places = [Place(*row) for row in ranked[: count + 2]]
    if "strangers" in categories:
        rows = strangers.ranking(view)
        end = bisect_right(rows, start) if start else len(rows)
        places += (Place(*row, "strangers") for row in rows[max(0, end - count - 1) : end])
    places = nlargest(count, (place for place in places if not after or place < after))
    return Stretch(places, len(places) < count, {})


def by_recency(view: View, categories: Sequence[Category], after: Place, count: int) -> Stretch:
    """Within a commit the order is by id, which still means something once the log has lost it."""
    log = rankings.recent(view, after.rank if after.entity else after.rank - 1, _LOG_ENTRIES)
    if not log:
        return Stretch([], True, {})
    groups = set(map(group_of, categories))
    changed: dict[tuple[int, Side], list[str]] = defaultdict(list)
    for changes in log:
        if changes.side in groups:
            changed[changes.sequence, changes.side] += changes.entities
    places = [end_of(log[-1].sequence)]
    for (sequence, side), entities in changed.items():
        entities.sort()
        end = bisect_right(entities, after.entity) if sequence == after.rank else len(entities)
        places += (Place(sequence, e, side) for e in entities[max(0, end - count - 1) : end])
    places = nlargest(count, (place for place in places if place < after))
    return Stretch(places, False, {at: times.iso(time) for at, time in {c[:2] for c in log}})
