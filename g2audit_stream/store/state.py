"""The stored rows as arrays, for a commit. `tables` gives the same rows as frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import orjson
import polars as pl

from g2audit_stream.core.arrays import Table, Texts, integers, texts
from g2audit_stream.core.counts import Counts, Ints, Mask
from g2audit_stream.core.ids import FIELD
from g2audit_stream.core.sides import Side
from g2audit_stream.core.state import CLAIMANTS, ENTITIES, RECORDS, Entities, RosterName
from g2audit_stream.core.touched import Touched
from g2audit_stream.store.tables import NO_ENTITY, Tables

_ENTITY_FIELDS = ENTITIES.names()[1:]


class Stored:
    """The `State` that the counting asks."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def records(self, ids: Texts) -> Table:
        return self._table("records", ids, RECORDS)

    def claimants(self, side: Side, ids: Texts) -> Table:
        return self._table(f"{side}:claimants", ids, CLAIMANTS)

    def ask_entities(self, side: Side, ids: Texts) -> Callable[[], Entities]:
        parts = self._tables.ask(f"{side}:entities", ids.tolist())
        return lambda: _entities(parts, len(ids))

    def cells(self, priors: Texts, newers: Texts) -> Ints:
        return self._tables.cells(priors.tolist(), newers.tolist())

    def spilled(self, side: Side, roster: RosterName, ids: Sequence[str]) -> list[list[str]]:
        return self._tables.spilled(side, roster, ids)

    def _table(self, table: str, ids: Texts, schema: pl.Schema) -> Table:
        key, *names = schema
        columns = np.empty((len(names), len(ids)), object)
        parts = self._tables.ask(table, ids.tolist())
        for rows, fields in _fields(parts, FIELD * (len(names) - 1)):
            columns[:, rows] = texts(fields).reshape(-1, len(names)).T
        return {key: ids, **dict(zip(names, columns, strict=True))}


def _fields(parts: Iterable[list[bytes | None]], blank: str) -> Iterator[tuple[slice, list[str]]]:
    """Each part's rows, and all their fields in one list. Redis reads the next part meanwhile."""
    start, absent = 0, blank.encode()
    for values in parts:
        joined = FIELD.encode().join([value or absent for value in values])
        yield slice(start, start + len(values)), joined.decode().split(FIELD)
        start += len(values)


def _entities(parts: Iterable[list[bytes | None]], length: int) -> Entities:
    counts = Counts(*np.empty((len(Counts._fields), length), np.int64))
    rosters = {name: np.empty(length, object) for name in ("neighbours", "members")}
    for rows, fields in _fields(parts, NO_ENTITY):
        step = len(_ENTITY_FIELDS)
        for name, numbers in counts._asdict().items():
            numbers[rows] = integers(fields[_ENTITY_FIELDS.index(name) :: step])
        for name, roster in rosters.items():
            roster[rows] = texts(fields[_ENTITY_FIELDS.index(name) :: step])
    return Entities(counts, rosters)


def values_of(table: Table, rows: slice | Mask) -> list[str]:
    """The first column is the field, and no part of the value."""
    _, *columns = table.values()
    return list(map(FIELD.join, zip(*(column[rows].tolist() for column in columns), strict=True)))


def entity_values(touched: Touched, changed: Ints, rows: Ints) -> list[str]:
    """For one or more rows."""
    numbers = np.column_stack([column[rows] for column in (*touched.after, changed)])
    # By way of `[[1,2],[3,4]]`, to save a call to `str` for each number.
    listed = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    counts = listed[2:-2].replace(",", FIELD).split(f"]{FIELD}[")
    rosters = (touched.rosters[name][rows].tolist() for name in ("neighbours", "members"))
    return list(map(FIELD.join, zip(counts, *rosters, strict=True)))
