"""How the other side parts a finding's entity, and the records that help to judge that."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from g2audit_stream.core.counts import Ints
from g2audit_stream.core.sides import OTHER
from g2audit_stream.queries.findings import naming
from g2audit_stream.queries.findings.models import Part
from g2audit_stream.store.view import Entity, Record, View

SURVEYED = 50_000  # of a giant's members, in one request
_CHUNK = 2500
_PARTS = 60
_EXAMPLES = 3
_CONTEXT = 200
_CONTEXT_PER_ENTITY = 20


class Survey:
    """An entity's members, each with the number of its part. One-sided members have part 0."""

    def __init__(self, view: View, entity: Entity) -> None:
        self._view, self._entity = view, entity
        self._read: dict[int, tuple[Ints, Ints]] = {}

    def _chunks(self, low: int) -> Iterator[tuple[Ints, Ints, int | None]]:
        """Members, their parts, and where any more begin. Each chunk is read once."""
        view, following = self._view, low
        for _ in range(max(1, SURVEYED // _CHUNK)):
            if following not in self._read:
                chunk = view.members(self._entity, _CHUNK, following)
                homes = view.homes(OTHER[self._entity.side], [chunk])
                self._read[following] = np.array(chunk, np.int64), homes
            members, parts = self._read[following]
            if len(members) < _CHUNK:
                yield members, parts, None
                return
            following = int(members[-1]) + 1
            yield members, parts, following

    def find(
        self, low: int, parts: list[int], among: bool, count: int
    ) -> tuple[list[int], int | None]:
        """Up to `count` members from `low` on that are `among` the parts, or that are not. With
        them, where the search stopped, unless that is the end."""
        found: list[int] = []
        stopped = None
        for members, own, stopped in self._chunks(low):
            found += members[np.isin(own, parts) == among].tolist()
            if len(found) >= count:
                return found[:count], found[count - 1] + 1 if found[count:] else stopped
        return found, stopped

    def examples(self) -> dict[int, list[int]]:
        """The first few members of each of its parts, or of the largest among many."""
        found: dict[int, list[int]] = {}
        sizes: Counter[int] = Counter()
        for members, parts, _ in self._chunks(0):
            distinct, counts = (each.tolist() for each in np.unique(parts, return_counts=True))
            sizes.update({part: n for part, n in zip(distinct, counts, strict=True) if part})
            for part, _ in sizes.most_common(_PARTS):
                own = found.setdefault(part, [])
                own += members[parts == part][: _EXAMPLES - len(own)].tolist()
            if len(sizes) >= min(self._entity.degree, _PARTS):
                break
        return {part: found[part] for part, _ in sizes.most_common(_PARTS)}


def part_rows(view: View, entity: Entity, neighbours: Sequence[Entity]) -> list[Part]:
    """The largest first."""
    cells = view.cells(entity, neighbours)
    return [
        Part(naming.entity_id(other.id), cells[other.id], other.size - cells[other.id])
        for other in sorted(neighbours, key=lambda other: (-cells[other.id], other.id))
    ]


def elsewhere(
    view: View, subject: Entity, shown: Sequence[Record], newers: Iterable[str]
) -> list[Record]:
    """Other records of the prior entities from which a correction would take those `shown`.

    `newers` are the finding's newer entities, whose records are the finding's own.
    """
    on_page, within = Counter(record.prior for record in shown), set(newers)
    priors = [
        entity
        for entity in view.entities(("prior", name) for name in on_page if name).values()
        # A newer subject's own pages have all of a prior entity that lies within it.
        if entity.size > on_page[entity.id] and entity != subject
        if entity.degree > 1 or subject.side == "prior"
    ][:_PARTS]
    rosters = view.rosters(priors, _CONTEXT)
    others = set().union(*rosters) - {record.number for record in shown}
    taken: Counter[str] = Counter()
    found = []
    for record in sorted(view.records(sorted(others)[:_CHUNK])):
        if record.newer not in within and taken[record.prior] < _CONTEXT_PER_ENTITY:
            taken[record.prior] += 1
            found.append(record)
    return found[:_CONTEXT]
