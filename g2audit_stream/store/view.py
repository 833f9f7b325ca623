"""Small reads for queries, as plain rows: a frame would cost more than the reading does."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
import orjson

from g2audit_stream.core.columns import Table
from g2audit_stream.core.counts import Counts, Ints, damage_of
from g2audit_stream.core.ids import PART
from g2audit_stream.core.sides import OTHER, SIDES, Side
from g2audit_stream.errors import Outpaced
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import LAST, Tables, spilled_records

T = TypeVar("T")

_ENTITY = ("members", *Counts._fields, "neighbour", "signature", "unshared", "changed")
_ATTEMPTS = 3
_CHUNK = 2000


class Record(NamedTuple):
    """Text is empty where the stored row has nothing."""

    id: str
    prior: str
    newer: str
    prior_key: str
    newer_key: str
    seen: int
    number: int

    def entity(self, side: Side) -> str:
        return self.prior if side == "prior" else self.newer


class Entity(NamedTuple):
    side: Side
    id: str
    members: bytes  # empty if they have spilled
    size: int
    shared: int
    degree: int
    wide_neighbours: int
    squares: int
    late: int
    neighbour: int  # the number of the sole one, if its degree is 1
    signature: int
    unshared: int
    changed: int
    number: int

    @property
    def damage(self) -> int:
        return damage_of(self.shared, self.squares)


class KeysAndSources(NamedTuple):
    """The data sources and match keys of some records. '' is for a record with no key at all."""

    sources: set[str]
    match_keys: set[str]


class View:
    """One generation of an audit. With `swap`, each side goes by the other's name."""

    def __init__(self, store: Store, tables: Tables, swap: bool = False) -> None:
        self.store, self.tables, self.swap = store, tables, swap
        self.connection, self.head = tables.connection, tables.head
        self.totals = self.head.totals.swapped() if swap else self.head.totals
        self.sample = None if swap else self.head.sample

    def stored(self, side: Side) -> Side:
        return OTHER[side] if self.swap else side

    def key(self, side: Side, table: str) -> str:
        return self.tables.key(f"{self.stored(side)}:{table}")

    def records(self, numbers: Iterable[int]) -> list[Record]:
        return self.present(self.tables.ask("records", np.fromiter(numbers, np.int64))())

    def present(self, records: Table) -> list[Record]:
        """Those of the stored rows that are on either side, in their order."""
        return self._records(self.tables.with_entities(records, ()))

    def record(self, record_id: str) -> tuple[Record, list[Entity]] | None:
        """Read a record and its entities, or return None if there is no such record."""
        rows = self.tables.with_entities(self.tables.find("records", [record_id])(), _ENTITY)
        homes = [e for side in SIDES for e in _entities(side, rows, f"{self.stored(side)}_")]
        return next(((record, homes) for record in self._records(rows)), None)

    def _records(self, rows: Table) -> list[Record]:
        sides = [self.stored(side) for side in SIDES]
        texts = ("id", *(f"{side}_id" for side in sides), *(f"{side}_key" for side in sides))
        numbers = (rows[name].tolist() for name in ("seen", "number"))
        found = map(Record, *(rows[name].texts() for name in texts), *numbers)
        return [record for record in found if record.prior or record.newer]

    def labels(self, groups: Sequence[Sequence[int]]) -> list[KeysAndSources]:
        if not groups:
            return []
        rows = self.tables.ask("records", np.fromiter(chain.from_iterable(groups), np.int64))()
        columns = (rows[name].texts() for name in ("id", "prior_key", "newer_key"))
        records, found = zip(*columns, strict=True), []
        for group in groups:
            own = [row for row in islice(records, len(group)) if row[0]]
            keys = {prior or newer for _, prior, newer in own} | {key for *_, key in own if key}
            found.append(KeysAndSources({record.partition(PART)[0] for record, _, _ in own}, keys))
        return found

    def entities(self, named: Iterable[tuple[Side, str]]) -> dict[tuple[Side, str], Entity]:
        """Read the named entities that hold a record, in the order given for each side."""
        ids: dict[Side, list[str]] = {}
        for side, entity in dict.fromkeys(named):
            ids.setdefault(side, []).append(entity)
        asked = {side: self.tables.find(self.stored(side), own) for side, own in ids.items()}
        return {(side, e.id): e for side in asked for e in _entities(side, asked[side]())}

    def numbered(self, side: Side, numbers: Iterable[int]) -> list[Entity]:
        return _entities(side, self.tables.ask(self.stored(side), np.fromiter(numbers, np.int64))())

    def neighbours(self, entity: Entity, ids: Iterable[str]) -> list[Entity]:
        return list(self.entities((OTHER[entity.side], other) for other in ids).values())

    def neighbour_numbers(self, entity: Entity, members: int) -> list[int]:
        """Its neighbours' numbers, in order. For a wide entity, only `members` records are read."""
        if entity.degree < 2:
            return [entity.neighbour] * entity.degree
        others = self.homes(OTHER[entity.side], [self.members(entity, members)])
        found: list[int] = np.unique(others[others != 0]).tolist()
        return found

    def homes(self, side: Side, groups: Iterable[Iterable[int]]) -> Ints:
        """The number of each of these records' entity, or 0."""
        records = np.fromiter(chain.from_iterable(groups), np.int64)
        found: Ints = self.tables.ask("records", records)()[self.stored(side)]
        return found

    def cells(self, entity: Entity, neighbours: Sequence[Entity]) -> dict[str, int]:
        """The entity's cell with each of its neighbours, by their ids."""
        if entity.degree == 1:
            return {other.id: entity.shared for other in neighbours}
        wide = np.array([other.number for other in neighbours if other.degree > 1], np.int64)
        ends = (np.full(len(wide), entity.number), wide)
        priors, newers = ends if self.stored(entity.side) == "prior" else ends[::-1]
        stored = dict(zip(wide.tolist(), self.tables.cells(priors, newers).tolist(), strict=True))
        return {other.id: stored.get(other.number, other.shared) for other in neighbours}

    def members(self, entity: Entity, count: int, low: int = 0, high: int = LAST) -> list[int]:
        return self.rosters([entity], count, low, high)[0]

    def rosters(
        self, entities: Sequence[Entity], count: int, low: int = 0, high: int = LAST
    ) -> list[list[int]]:
        """For each entity, the first `count` of its members' numbers from `low` to `high`."""
        replies = self.connection.send(
            (
                *self.tables.roster_range(self.stored(e.side), "members", e.number, low, high),
                "LIMIT",
                0,
                count,
            )
            for e in entities
            if not e.members
        )
        found = []
        for entity in entities:
            own = sorted(_inline(entity)) or spilled_records(next(replies)).tolist()
            found.append(own[bisect_left(own, low) : bisect_right(own, high)][:count])
        return found

    def some_members(self, entities: Sequence[Entity], count: int) -> list[list[int]]:
        """Up to `count` members of each entity: the latest, if its roster is inline."""
        firsts = iter(self.rosters([entity for entity in entities if not entity.members], count))
        return [_inline(entity, count) or next(firsts) for entity in entities]

    def have_member(self, entities: Sequence[Entity], source: str) -> list[bool]:
        """A data source's numbers lie together, so one seek nearly always settles this."""
        low, high = self.tables.numbering("records").range_of(source)

        def in_the_rest(entity: Entity, members: list[int]) -> bool:
            while members := members and self.members(entity, _CHUNK, members[-1] + 1, high):
                if source in self.labels([members])[0].sources:
                    return True
            return False

        firsts = self.rosters(entities, 1, low, high)
        found = zip(entities, firsts, self.labels(firsts), strict=True)
        return [source in own.sources or in_the_rest(entity, first) for entity, first, own in found]


def _inline(entity: Entity, last: int = 0) -> list[int]:
    found: list[int] = np.frombuffer(entity.members[-8 * last :], ">i8").tolist()
    return found


def _entities(side: Side, rows: Table, prefix: str = "") -> list[Entity]:
    numbers = rows[prefix[:-1] or "number"].tolist()  # a record has its entity's under the side
    fields = (rows[prefix + name].tolist() for name in _ENTITY)
    columns = zip(rows[f"{prefix}id"].texts(), *fields, numbers, strict=True)
    return [entity for row in columns if (entity := Entity(side, *row)).size]


def viewing(store: Store, work: Callable[[View], T], swap: bool = False) -> T:
    """Run `work`, and again if a load dropped its tables meanwhile. Commits may land during it."""
    with store.pinned() as connection:
        stored = connection.call("GET", store.keys.head)
        for _ in range(_ATTEMPTS):
            head = store.parse_head(stored)
            result = work(View(store, Tables(connection, store.keys, head), swap))
            stored = connection.call("GET", store.keys.head)
            if stored and orjson.loads(stored).get("generation") == head.generation:
                return result
    raise Outpaced(store.audit)
