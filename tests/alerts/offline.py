"""The rules with no Redis: they are shown two groupings that are arrays of entity numbers."""

from collections import Counter
from dataclasses import replace
from math import comb
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from g2audit_stream import times
from g2audit_stream.alerts.evaluation import Look, evaluate
from g2audit_stream.alerts.rules import parse
from g2audit_stream.alerts.state import Memory
from g2audit_stream.alerts.view import HANDFUL, EntityCounts
from g2audit_stream.core.counts import Counts
from g2audit_stream.core.scoring import figures
from g2audit_stream.core.totals import Totals
from g2audit_stream.queries.snapshot import Snapshot, Stream
from g2audit_stream.simulation.engine import ABSENT

_MEMORY = TypeAdapter(Memory)


def pairs(count, merged=0):
    """Entities of two records, of which the first `merged` twos are joined."""
    truth = np.arange(2 * count) // 2
    return np.where(truth < 2 * merged, truth // 2 * 2, truth)


class Level(NamedTuple):
    score: float
    at_best: float  # if the ten worst errors were right
    pairs: int
    errors: int
    records: int
    misplaced: float


def level_of(judged, other):
    """Precision if `judged` is the newer side, and recall if it is the prior."""
    present = (judged != ABSENT) & (other != ABSENT)
    cells = Counter(zip(judged[present].tolist(), other[present].tolist(), strict=True))
    sizes, degrees = Counter(judged[present].tolist()), Counter(entity for entity, _ in cells)
    pairs = sum(comb(size, 2) for size in sizes.values())
    common = sum(comb(cell, 2) for cell in cells.values())
    # An error is a cell beside an entity's largest, and is in at most this many wrong pairs.
    worst, largest = [], set()
    for (entity, _), cell in cells.most_common():
        if entity in largest:
            worst.append(cell * (sizes[entity] - cell))
        largest.add(entity)
    spared = common + sum(sorted(worst)[-10:])
    errors = sum(degrees.values()) - len(degrees)
    misplaced = sum(cell * (1 - cell / sizes[entity]) for (entity, _), cell in cells.items())
    score, at_best = common / max(1, pairs), spared / max(1, pairs)
    return Level(score, at_best, pairs, errors, int(present.sum()), misplaced)


class Groupings:
    """An Inspector, and the totals. Only the counts that the scores need are filled in."""

    def __init__(self, prior, newer):
        shared = (prior != ABSENT) & (newer != ABSENT)
        keys, cells = np.unique(prior[shared] << 32 | newer[shared], return_counts=True)
        self._cells, self._owners = cells, {"prior": keys >> 32, "newer": keys & 0xFFFFFFFF}
        self._counts = {}
        for side, entities in (("prior", prior), ("newer", newer)):
            size = np.bincount(entities[entities != ABSENT], minlength=1)
            shared, degree, squares = (
                np.bincount(self._owners[side], cells**power, len(size)).astype(np.int64)
                for power in (1, 0, 2)
            )
            self._counts[side] = Counts(size, shared, degree, 0 * size, squares, 0 * size)
        self.figures = figures(Totals(*(counts.totals() for counts in self._counts.values())))

    def worst(self, side):
        damage = self._counts[side].damage
        wide = np.flatnonzero(damage)
        return self.named(side, wide[np.argsort(-damage[wide])[:HANDFUL]])

    def larger_than(self, size, *, unexplained):
        counts = self._counts["newer"]
        sizes = counts.size * (counts.unexplained if unexplained else 1)
        return self.named("newer", sorted(np.flatnonzero(sizes > size), key=lambda n: -sizes[n]))

    def named(self, side, ids):
        columns = [getattr(self._counts[side], name) for name in EntityCounts._fields[1:]]
        numbers = [n for n in map(int, ids) if n < len(columns[0]) and columns[0][n]]
        return [EntityCounts(str(n), *(int(column[n]) for column in columns)) for n in numbers]

    def strays(self, side, entities):
        cells = (self._cells[self._owners[side] == int(each.id)] for each in entities)
        return {
            e.id: e.shared - int(own.max(initial=0)) for e, own in zip(entities, cells, strict=True)
        }


class Offline:
    """Set `status`, `stream` or `commits` to change what the next look sees."""

    def __init__(self, prior, **tables):
        self.prior, self.rules = prior, parse(tables, "offline")
        self.now = times.parse_time("2027-01-01T00:00:00Z")
        self.status, self.stream = "live", {}
        self.loads = self.repairs = self.sequence = 0
        self.memory, self.slices, self.open = Memory(), [], {}
        self.commits = []
        self.show(np.full_like(prior, ABSENT))

    def show(self, newer):
        self.groupings = Groupings(self.prior, newer)
        self.sequence += 1

    def load(self, newer):
        self.loads += 1
        self.show(newer)

    def repair(self):
        self.repairs += 1

    def restart(self):
        self.memory = _MEMORY.validate_json(_MEMORY.dump_json(self.memory))

    @property
    def snapshot(self):
        idle = Stream(0, 0, None, None, {}, [])
        return Snapshot(
            audit="offline",
            sequence=self.sequence,
            time=times.iso(self.now),
            status=self.status,
            **vars(self.groupings.figures),
            generation=f"{self.loads}-{self.repairs}",
            sample=None,
            stream=replace(idle, **self.stream),
        )

    def wait(self, seconds, step=1):
        """The (rule, event) of each notice in that time."""
        notices = []
        for _ in range(round(seconds / step)):
            self.now += round(step * 1000)
            sides = "baseline", str(self.loads)
            look = Look(self.now, self.snapshot, *sides, self.groupings, self.commits)
            outcome = evaluate(self.rules, look, self.memory, self.slices, self.open.values(), "")
            self.memory, self.slices, self.open = outcome.memory, outcome.slices, outcome.open
            self.commits = []
            assert not outcome.failures
            notices += outcome.notices
        return [(notice.incident.rule, notice.event) for notice in notices]
