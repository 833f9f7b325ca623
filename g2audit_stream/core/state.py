"""The rows that an audit keeps, the numbers that they go by, and those that a commit has read."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, repeat
from math import inf
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from g2audit_stream.core.columns import (
    ABSENT,
    Blobs,
    Table,
    extended,
    fewer,
    last_of,
    near_matches,
    stacked,
)
from g2audit_stream.core.counts import Counts, Ints, Mask
from g2audit_stream.core.ids import PART
from g2audit_stream.core.sides import SIDES, Side

# Each column of a row, with its blank value. The order is the stored one: add only at the end.
Layout = dict[str, int | bytes]

# A record that has left both sides keeps its row for a while, since its times still matter.
RECORD: Layout = {
    "id": b"",
    "prior": 0,  # the number of its entity
    "newer": 0,
    "prior_key": b"",
    "newer_key": b"",
    "seen": -1,  # the second in which the newer side first had it; 0 if from its first file
    "newer_time": -1,  # of its latest event since the side was loaded, in milliseconds
    "newer_route": -1,  # of the last that applied: see `assign`
    "newer_rivals": b"",  # the claims on it that lost: see `claims`
    "newer_versioned": 0,  # not 0 if it has a version, which may be any number: see `assign`
    "newer_version": 0,
    "prior_time": -1,
    "prior_route": -1,
    "prior_rivals": b"",
    "prior_versioned": 0,
    "prior_version": 0,
    "newer_run": 0,  # the number of the latest run that named it
}
# What whole-entity events have said of an entity. It may hold no record.
CLAIM: Layout = {"time": -1, "route": -1, "stamped": 0, "stamp": 0, "versioned": 0, "version": 0}
ENTITY: Layout = {
    "id": b"",
    "members": b"",  # see `rosters`
    **dict.fromkeys(Counts._fields, 0),
    "neighbour": 0,  # the sum of its neighbours' numbers, which names a sole one
    "signature": 0,  # see `signatures`
    "unshared": 0,  # the sum of its one-sided records' numbers, within `signatures.MASK`
    "changed": 0,  # its latest entry in the change log, kept only while it is wide or spilled
    **CLAIM,
    "losses": 0,
    "losing": b"",  # the records that it claims but another entity holds
}
CELL: Layout = {"cell": 0, "sum": 0}  # its size, and the sum of its records' numbers

RowKind = Literal["records", "prior", "newer"]  # of row: records, or one side's entities
LAYOUTS: dict[RowKind, Layout] = {"records": RECORD, "prior": ENTITY, "newer": ENTITY}
RosterName = Literal["members", "losing"]
ROSTERS: dict[RosterName, str] = {"members": "size", "losing": "losses"}  # with their lengths

# Records as frames, for work on a whole audit. Entities go by their ids, and a blank is null.
RECORDS = pl.Schema(
    dict.fromkeys(["record", *SIDES], pl.String)
    | {
        name: pl.String if blank == b"" else pl.Int64
        for name, blank in RECORD.items()
        if name not in ("id", *SIDES)
    }
)

ID_BITS = 51
_SOURCE_BITS = 11
_NOT_ZERO = 1 << 62
# With the very next seed, xxh3 often gives a short id the hash that the next id has now.
_SEED_STEP = 0x9E3779B97F4A7


def blank_rows(layout: Layout, length: int) -> Table:
    return {
        name: Blobs.blank(length) if isinstance(blank, bytes) else np.full(length, blank)
        for name, blank in layout.items()
    }


def counts_of(entities: Table) -> Counts:
    return Counts(*(entities[name] for name in Counts._fields))


def clear_side(records: Table, side: Side, rows: Ints) -> None:
    """Leave nothing of one side in those rows, not even a version."""
    for name, blank in RECORD.items():
        if name.startswith(side) and blank == b"":
            records[name] = records[name].put(rows, Blobs.blank(len(rows)))
        elif name.startswith(side):
            records[name][rows] = blank


def share_of(numbers: Ints, count: int) -> Ints:
    """Which of `count` equal ranges each number's slot is in."""
    bits = _slot_bits()
    slots: Ints = (numbers >> (ID_BITS - bits)) & ((1 << bits) - 1)
    return (slots * count) >> bits


def _slot_bits() -> int:
    """A number's *slot* is the leading third of its id's hash. It decides its bucket and part."""
    return ID_BITS // 3


def is_late(labelled_at: int | None) -> pl.Expr:
    """A record that arrived after the labelling is no stranger: the labellers never saw it."""
    if labelled_at is None:
        return pl.repeat(False, pl.len())
    return pl.col("prior").is_null() & pl.col("newer").is_not_null() & came_after(labelled_at)


def came_after(moment: int) -> pl.Expr:
    return pl.col("seen").fill_null(0) > moment // 1000


class Numbering(NamedTuple):
    """An id's number is a seeded hash of it. 0 stands for no id.

    A record's number begins with a hash of its data source, so that a source can be found among
    an entity's members without reading them. It keeps its slot when it is renumbered, so a
    load settles each part of the records by itself.
    """

    kind: RowKind
    seed: int
    retries: dict[str, int]  # the ids whose number was taken, with how often. The head keeps it.

    def hashed(self, ids: Blobs, known: Ints | None = None) -> Ints:
        """The numbers before any renumbering. The column keeps them, or those that are `known`."""
        key = self.kind == "records", self.seed
        if key not in ids.cache:
            ids.cache[key] = self._numbers(ids, repeat(self.seed)) if known is None else known
        numbers: Ints = ids.cache[key]
        return numbers

    def of(self, ids: Blobs) -> Ints:
        numbers = self.hashed(ids).copy()
        if retries := self.retries.copy():  # a load's other threads may add to them
            near = near_matches(self._numbers(Blobs.of(retries), repeat(self.seed)), numbers)
            seeds = (self.seed + _SEED_STEP * retries.get(each, 0) for each in ids[near].texts())
            fresh = (1 << (ID_BITS - _slot_bits() if self.kind == "records" else ID_BITS)) - 1
            numbers[near] = numbers[near] & ~fresh | self._numbers(ids[near], seeds) & fresh
        return numbers

    def range_of(self, source: str) -> tuple[int, int]:
        """All the records of a data source are in it. Those of another may be too."""
        low = int(self._prefixes(Blobs.of([source]))[0]) | _NOT_ZERO
        return low, low + (1 << ID_BITS) - 1

    def renumber(self, ids: Blobs) -> None:
        for taken in set(ids.texts()):
            self.retries[taken] = self.retries.get(taken, 0) + 1

    def _prefixes(self, sources: Blobs) -> Ints:
        hashes = _hashes(sources, repeat(self.seed))
        return (hashes & (1 << _SOURCE_BITS) - 1) << ID_BITS

    def _numbers(self, ids: Blobs, seeds: Iterable[int]) -> Ints:
        numbers = _hashes(ids, seeds) & (1 << ID_BITS) - 1 | _NOT_ZERO
        if self.kind == "records":
            sources, places = fewer(ids.before(PART))
            numbers |= self._prefixes(sources)[places]
        return numbers * (ids.lengths > 0)


def _hashes(ids: Blobs, seeds: Iterable[int]) -> Ints:
    # Not Polars' hash, which changes between its versions.
    parts = (ids[at : at + 2**16].tolist() for at in range(0, len(ids), 2**16))
    hashes = map(xxh3_64_intdigest, chain.from_iterable(parts), seeds)
    return np.fromiter(hashes, np.uint64, len(ids)).view(np.int64)


class Items(NamedTuple):
    """Entries of rosters."""

    owners: Ints
    records: Ints


class Reader(Protocol):
    def numbering(self, kind: RowKind) -> Numbering: ...

    def ask(self, kind: RowKind, numbers: Ints) -> Callable[[], Table]:
        """Send the read now. The result waits for the rows. One that is not stored is blank."""
        ...

    def cell_rows(self, priors: Ints, newers: Ints) -> Table:
        """CELL rows, only between two wide entities. The others follow from their narrow end."""
        ...

    def spilled(self, side: Side, roster: RosterName, owners: Ints) -> list[Ints]: ...


class Rows:
    """The rows of one kind that a commit has read, as they were and as they become."""

    def __init__(self, numbering: Numbering, ask: Callable[[Ints], Callable[[], Table]]) -> None:
        self.kind: RowKind = numbering.kind
        self._ask, self.numbering = ask, numbering
        self._asked: list[Callable[[], Table]] = []
        self.numbers = np.empty(0, np.int64)
        self.before = blank_rows(LAYOUTS[self.kind], 0)
        self.after = dict(self.before)

    @classmethod
    def of(cls, numbering: Numbering, stored: Table) -> Self:
        """With all the stored rows at hand, so that any other is blank."""
        layout = LAYOUTS[numbering.kind]
        rows = cls(numbering, lambda numbers: partial(blank_rows, layout, len(numbers)))
        rows.numbers, rows._asked = stored["number"], [lambda: stored]
        rows.read()
        return rows

    def __len__(self) -> int:
        return len(self.numbers)

    def find(self, numbers: Ints) -> Ints:
        """Each number's row, or ABSENT for 0. New ones are only asked for, so call `read` next."""
        if not numbers.any():
            return np.full(len(numbers), ABSENT)
        known = len(self)
        self.numbers, rows = extended(self.numbers, numbers)
        if len(self) > known:
            self._asked.append(self._ask(self.numbers[known:]))
        return rows

    def read(self, count: float = inf) -> None:
        """Wait for so many of the rows that `find` asked for. Redis reads the rest meanwhile."""
        parts = []
        count -= len(self.before["id"])
        while self._asked and count > 0:
            parts.append(self._asked.pop(0)())
            count -= len(parts[-1]["id"])
        for name in self.before if parts else ():
            was, now, more = self.before[name], self.after[name], [part[name] for part in parts]
            self.before[name] = stacked([was, *more])
            # Bytes are never changed in place, so the two can share those that are the same.
            if isinstance(now, Blobs):
                self.after[name] = self.before[name] if now is was else stacked([now, *more])
            else:
                self.after[name] = np.concatenate([now, *more])

    def name(self, ids: Blobs) -> Callable[[], Ints]:
        """Like `find`, for ids. The result gives the rows, once it has checked their ids."""
        rows = self.find(self.numbering.of(ids))
        count, given = len(self), np.flatnonzero(rows != ABSENT)

        def checked() -> Ints:
            if not len(given):
                return rows
            self.read(count)
            stored = self.after["id"]
            # A new row takes one of the ids that came to it.
            last = last_of(rows[given], given, len(stored))
            new = np.flatnonzero((last != ABSENT) & (stored.lengths == 0))
            stored = self.before["id"] = self.after["id"] = stored.put(new, ids[last[new]])
            if len(taken := given[~stored[rows[given]].equals(ids[given])]):
                self.numbering.renumber(ids[taken])
                rows[taken] = self.name(ids[taken])()
            return rows

        return checked

    def numbers_at(self, rows: Ints) -> Ints:
        return np.append(self.numbers, 0)[rows]

    def changed(self) -> Mask:
        changed = np.zeros(len(self), bool)
        for name, column in self.after.items():
            if isinstance(column, np.ndarray):
                changed |= column != self.before[name]
            elif column is not self.before[name]:
                changed |= ~column.equals(self.before[name])
        return changed


class State:
    """What one commit reads and changes."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        rows = {kind: Rows(reader.numbering(kind), partial(reader.ask, kind)) for kind in LAYOUTS}
        self.records, self.entities = rows["records"], {side: rows[side] for side in SIDES}
        # The entries that leave a spilled roster, and those that join one.
        self.spills: dict[tuple[Side, RosterName], tuple[Items, Items]] = {}
