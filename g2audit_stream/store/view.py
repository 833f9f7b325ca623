"""Small reads for queries, as plain rows: a frame would cost more than the reading does."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Literal, NamedTuple, TypeVar

import orjson

from g2audit_stream.core.counts import Counts, damage_of
from g2audit_stream.core.ids import FIELD, ITEM
from g2audit_stream.core.rosters import SPILLED
from g2audit_stream.core.sides import OTHER, SIDES, Side
from g2audit_stream.core.state import ENTITIES, RECORDS
from g2audit_stream.errors import Unavailable
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables, roster_range

T = TypeVar("T")
Roster = Literal["members", "neighbours"]

_ATTEMPTS = 3


class Record(NamedTuple):
    """Text is empty where the stored row has nothing."""

    id: str
    prior: str
    newer: str
    prior_key: str
    newer_key: str
    seen: str

    def entity(self, side: Side) -> str:
        return self.prior if side == "prior" else self.newer


class Entity(NamedTuple):
    side: Side
    id: str
    size: int
    shared: int
    degree: int
    wide_neighbours: int
    squares: int
    late: int
    changed: int
    neighbours: str
    members: str

    @property
    def damage(self) -> int:
        return damage_of(self.shared, self.squares)


_COUNTS = itemgetter(*(ENTITIES.names().index(name) - 1 for name in (*Counts._fields, "changed")))
_ROSTERS = itemgetter(*(ENTITIES.names().index(name) - 1 for name in ("neighbours", "members")))
_KEYS = [RECORDS.names().index(f"{side}_key") - 1 for side in SIDES]
_FIELD = FIELD.encode()


class View:
    """One generation of an audit. With `swap`, each side goes by the other's name."""

    def __init__(self, store: Store, tables: Tables, swap: bool = False) -> None:
        self.store, self.tables, self.swap = store, tables, swap
        self.connection, self.head = tables.connection, tables.head
        self.totals = self.head.totals.swapped() if swap else self.head.totals
        self.sample = None if swap else self.head.sample
        sides = [self.stored(side) for side in SIDES]
        columns = (*sides, *(f"{side}_key" for side in sides), "seen")
        self._record = itemgetter(*(RECORDS.names().index(name) - 1 for name in columns))

    def stored(self, side: Side) -> Side:
        return OTHER[side] if self.swap else side

    def key(self, side: Side, table: str) -> str:
        return self.tables.key(f"{self.stored(side)}:{table}")

    def records(self, ids: Iterable[str]) -> dict[str, Record]:
        """Those that are on either side, in the order given."""
        fields = list(ids)
        values = list(chain.from_iterable(self.tables.ask("records", fields)))
        return {record.id: record for record in self._records(fields, values)}

    def match_keys(self, groups: Sequence[Sequence[str]]) -> list[set[str]]:
        """For each group of records, the match keys that they have on either side.

        The empty key stands for a record that has one on neither.
        """
        parts = self.tables.ask("records", list(chain.from_iterable(groups)))
        values = chain.from_iterable(parts)
        found = []
        for group in groups:
            fields = _FIELD.join(filter(None, islice(values, len(group)))).decode().split(FIELD)
            prior, newer = (fields[at :: len(RECORDS) - 1] for at in _KEYS)
            keys = {*prior, *newer} - {""}
            found.append(keys | {""} if ("", "") in zip(prior, newer, strict=True) else keys)
        return found

    def scan_records(self, cursor: int, count: int) -> tuple[int, list[Record]]:
        following, found = self.connection.call(
            "HSCAN", self.tables.key("records"), cursor, "COUNT", count
        )
        return int(following), self._records([field.decode() for field in found[::2]], found[1::2])

    def entities(self, named: Iterable[tuple[Side, str]]) -> dict[tuple[Side, str], Entity]:
        """Those that exist, in the order given for each side."""
        ids: dict[Side, list[str]] = {side: [] for side in SIDES}
        for side, entity in dict.fromkeys(named):
            ids[side].append(entity)
        asked = [self.tables.ask(f"{self.stored(side)}:entities", ids[side]) for side in SIDES]
        found = {}
        for side, parts in zip(SIDES, asked, strict=True):
            for entity, value in zip(ids[side], chain.from_iterable(parts), strict=True):
                if value:
                    fields = value.decode().split(FIELD)
                    row = (side, entity, *map(int, _COUNTS(fields)), *_ROSTERS(fields))
                    found[side, entity] = Entity._make(row)
        return found

    def neighbours(self, entity: Entity, ids: Iterable[str]) -> list[Entity]:
        return list(self.entities((OTHER[entity.side], other) for other in ids).values())

    def cells(self, entity: Entity, neighbours: Sequence[Entity]) -> dict[str, int]:
        """The entity's cell with each of its neighbours, by their ids."""
        if entity.degree == 1:
            return {other.id: entity.shared for other in neighbours}
        wide = [other.id for other in neighbours if other.degree > 1]
        ends = ([entity.id] * len(wide), wide)
        priors, newers = ends if self.stored(entity.side) == "prior" else ends[::-1]
        stored = dict(zip(wide, self.tables.cells(priors, newers).tolist(), strict=True))
        return {other.id: stored.get(other.id, other.shared) for other in neighbours}

    def roster(self, entity: Entity, name: Roster, count: int, after: str = "") -> list[str]:
        return self.rosters([entity], name, count, after)[0]

    def rosters(
        self, entities: Sequence[Entity], name: Roster, count: int, after: str = ""
    ) -> list[list[str]]:
        """For each entity, the first `count` items above `after`, in order."""
        keys = {side: self.key(side, name) for side in SIDES}
        replies = self.connection.send(
            ("ZRANGEBYLEX", keys[e.side], *roster_range(e.id, after), "LIMIT", 0, count)
            for e in entities
            if getattr(e, name) == SPILLED
        )
        found = []
        for entity in entities:
            if (roster := getattr(entity, name)) == SPILLED:
                found.append([entry.decode().partition(FIELD)[2] for entry in next(replies)])
            else:
                items = sorted(roster.split(ITEM))
                start = bisect_right(items, after)
                found.append(items[start : start + count])
        return found

    def some_members(self, entities: Sequence[Entity], count: int) -> list[list[str]]:
        """The latest arrivals, where the roster is inline and so keeps their order."""
        firsts = iter(self.rosters([e for e in entities if e.members == SPILLED], "members", count))
        return [
            next(firsts) if e.members == SPILLED else e.members.rsplit(ITEM, count)[-count:]
            for e in entities
        ]

    def have_member(self, entities: Sequence[Entity], prefix: str) -> list[bool]:
        """A spilled roster is sorted, so one seek settles this at any size."""
        spilled = [entity for entity in entities if entity.members == SPILLED]
        firsts = (ITEM.join(first) for first in self.rosters(spilled, "members", 1, after=prefix))
        rosters = (next(firsts) if e.members == SPILLED else e.members for e in entities)
        return [ITEM + prefix in ITEM + roster for roster in rosters]

    def _records(self, ids: Sequence[str], values: Sequence[bytes | None]) -> list[Record]:
        rows = (
            Record(record, *self._record(value.decode().split(FIELD)))
            for record, value in zip(ids, values, strict=True)
            if value
        )
        return [row for row in rows if row.prior or row.newer]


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
    raise Unavailable(f"audit {store.audit} is being loaded again and again: try later")
