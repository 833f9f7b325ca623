"""Read whole tables as they stand at one commit, without pausing the stream, in bounded memory.

A scan takes many commands, and commits land between them. So the reader first names a *journal* in
the head, to which every commit appends its edits. Those, laid over the scan, give the tables as
they were when the journal ended. A Redis that takes no write needs none.

The change log would not do: it lacks the rankings, and a long scan can outlast it.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from g2audit_stream.core.columns import ABSENT, Blobs, Table, places_in, stacked
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.spill import Groups, Parts, Spool, mapped, parts_for
from g2audit_stream.core.state import RECORD, RowKind
from g2audit_stream.errors import AuditError, Conflict, Unwritable
from g2audit_stream.store import attributes, codec
from g2audit_stream.store.buckets import Entries, latest
from g2audit_stream.store.keys import BUCKETED
from g2audit_stream.store.numbered import NumberParts
from g2audit_stream.store.schema import Head, unique
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import TABLE_OF, Tables, frame_of, lacks_entity
from g2audit_stream.store.transaction import Transaction, committing, whole_head

Progress = Callable[[str], None]

_JOURNAL_SECONDS = 30
_EDITS_PER_READ = 50
_SCANS_PER_FRAME = 25
# Work on a record takes this many bytes of memory, plus this many copies of its rows.
_WORK_BYTES, _WORK_COPIES = 300, 2
NUMBERED = {
    "cells",
    *TABLE_OF.values(),
    *(f"{s}:{n}" for s in SIDES for n in ("members", "losing")),
}


def keyed(table: str, entries: Entries) -> pl.DataFrame:
    """With the `key` that decides an entry's part: its first number, or else its id."""
    if table not in NUMBERED:
        return entries.frame().with_columns(key=pl.col("field").cast(pl.String))
    fields = entries.fields
    if table in BUCKETED:  # whose field is only the key
        return pl.DataFrame({"value": entries.values.series(), "key": fields.numbers()})
    return entries.frame().with_columns(key=fields.numbers()[fields.offsets[:-1] // 8])


def parts_for_table(table: str, count: int) -> Parts:
    """For what `keyed` gives."""
    return (NumberParts if table in NUMBERED else Parts)("key", count)


def entries_of(rows: pl.DataFrame) -> Entries:
    fields = Blobs.from_series(rows["field"]) if "field" in rows else None
    values = Blobs.from_series(rows["value"])
    return Entries(Blobs.packed(rows["key"].to_numpy()) if fields is None else fields, values)


class ConsistentScan:
    """Tables in `count` parts each. An entity's row, rosters and cells are in the same part."""

    def __init__(self, head: Head, names: Iterable[str], count: int) -> None:
        self.head, self.count = head, count
        self.unnamed: set[Side] = set()  # `records` has met an entity whose row is lost
        self._parts = {name: parts_for_table(name, count) for name in names}

    def add(self, table: str, entries: Entries) -> None:
        if table in self._parts:
            self._parts[table].add(keyed(table, entries))

    def read(self, tables: Tables, progress: Progress, on_step: Callable[[], object]) -> None:
        steps, rows = tables.scans(self._parts), 0
        while found := list(islice(steps, _SCANS_PER_FRAME)):
            for name in dict(found):
                own = (entries for table, entries in found if table == name)
                self.add(name, Entries(*map(stacked, zip(*own, strict=True))))
            rows += sum(len(entries.fields) for _, entries in found)
            progress(f"Reading from Redis: {rows:,} rows")
            on_step()
        self.flush()

    def flush(self) -> None:
        """Call this after the last `add`. Any thread may then read."""
        for parts in self._parts.values():
            parts.flush()

    def part(self, table: str, part: int) -> Entries:
        return latest([entries_of(self._parts[table][part])])

    def rows(self, kind: RowKind, part: int, names: Container[str] | None = None) -> Table:
        return self.part(TABLE_OF[kind], part).rows(kind, names)

    def each(self, table: str) -> Iterator[Entries]:
        return (self.part(table, part) for part in range(self.count))

    def drop(self, table: str) -> None:
        """Free a table's memory or disk."""
        del self._parts[table]

    def records(self) -> Groups:
        """RECORDS rows, from the tables of `TABLE_OF`, which this drops as it goes.

        Each part has whole prior entities.
        """
        rows = Groups(self.count, self._dropping("records", self._with_homes))
        for side in reversed(SIDES):
            rows = self._with_entities(side, rows)
        return rows.map(self._decoded)

    def ids(self, side: Side, part: int, numbers: Ints) -> Blobs:
        """The ids of some of a part's entities, blank for one that has no row."""
        rows = self.rows(side, part, ["id"])
        ids: Blobs = stacked([Blobs.blank(1), rows["id"]])
        return ids[places_in(rows["number"], numbers) - ABSENT]

    def values(self, only: Sequence[str] | None = None) -> Spool:
        """`record`, and every attribute or `only` some."""
        return Spool(
            attributes.frame(part, self.head, only) for part in self.each(attributes.TABLE)
        )

    def _dropping(self, table: str, work: Callable[[int], pl.DataFrame]) -> Iterator[pl.DataFrame]:
        yield from mapped(work, range(self.count))
        self.drop(table)

    def _with_homes(self, part: int) -> pl.DataFrame:
        values = self.part("records", part).values
        # The records that a side lacks would all be in one part, so they get negative numbers.
        nowhere = pl.int_range(len(values), eager=True).hash().to_numpy().view(np.int64) | -(2**63)
        homes = codec.decode(RECORD, values, SIDES)
        homes = {side: np.where(numbers, numbers, nowhere) for side, numbers in homes.items()}
        return pl.DataFrame({"value": values.series(), **homes})

    def _with_entities(self, side: Side, rows: Groups) -> Groups:
        dealt = NumberParts.of(rows, side, self.count)

        def named(part: int) -> pl.DataFrame:
            own = dealt.take(part)
            ids = self.ids(side, part, own[side].to_numpy())
            return own.drop(side).with_columns(ids.series().alias(f"{side}_id"))

        return Groups(self.count, self._dropping(TABLE_OF[side], named))

    def _decoded(self, rows: pl.DataFrame) -> pl.DataFrame:
        records: Table = codec.decode(RECORD, Blobs.from_series(rows["value"]))
        records |= {f"{side}_id": Blobs.from_series(rows[f"{side}_id"]) for side in SIDES}
        self.unnamed.update(side for side in SIDES if np.any(lacks_entity(records, side)))
        return frame_of(records)


def parts_of(tables: Tables, more_rows: int = 0, more_bytes: int = 0) -> int:
    """How many parts work on all the records needs, with room for a file's rows and bytes."""
    lengths = list(map(tables.length, TABLE_OF.values()))
    row_bytes = sum(map(tables.row_bytes, TABLE_OF.values()))
    rows = max(*lengths, more_rows)
    return parts_for(rows * _WORK_BYTES + _WORK_COPIES * (lengths[0] * row_bytes + more_bytes))


def paused_scan(
    tables: Tables, names: Iterable[str], progress: Progress, count: int
) -> ConsistentScan:
    """For a caller that keeps all other writers out."""
    scan = ConsistentScan(tables.head, names, count)
    scan.read(tables, progress, lambda: None)
    return scan


def consistent_scan(
    store: Store, names: Iterable[str], progress: Progress, count: int | None = None
) -> ConsistentScan:
    journal = f"journal:{unique()}"
    key = store.keys.of(journal)

    def begin(transaction: Transaction) -> Head:
        transaction.head.journals.append(journal)
        transaction.commit(commands=[("RPUSH", key, ""), ("EXPIRE", key, _JOURNAL_SECONDS)])
        return transaction.head

    try:
        start = committing(store, begin)
    except Unwritable:
        start = whole_head(store)
    with store.pinned() as connection:
        tables = Tables(connection, store.keys, start)

        def keep() -> bool:
            return bool(connection.call("EXPIRE", key, _JOURNAL_SECONDS))

        scan = ConsistentScan(start, names, count or parts_of(tables))
        scan.read(tables, progress, keep)
        stored, length = connection.atomically([("GET", store.keys.head), ("LLEN", key)]) or []
        end = scan.head = store.parse_head(stored)
        for first in range(1, length, _EDITS_PER_READ):
            edits = connection.call("LRANGE", key, first, min(first + _EDITS_PER_READ, length) - 1)
            for table, fields, values, removed in map(codec.unpack, edits):
                scan.add(table.texts()[0], Entries(removed, Blobs.blank(len(removed))))
                scan.add(table.texts()[0], Entries(fields, values))
            keep()
        scan.flush()
        is_whole = connection.call("UNLINK", key) and journal in end.journals
    if not (is_whole and end.generation == start.generation) and end.token != start.token:
        raise Conflict(f"audit {store.audit} was reloaded or restored meanwhile: try again")
    with suppress(AuditError):  # a worker does this too
        committing(store, drop_dead_scans)
    return scan


def drop_dead_scans(transaction: Transaction) -> None:
    head, keys = transaction.head, transaction.store.keys
    live = [each for each in head.journals if transaction.connection.call("EXISTS", keys.of(each))]
    if live != head.journals:
        head.journals = live
        transaction.commit()
