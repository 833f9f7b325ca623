"""Number the ids of a whole audit, a part at a time, and see that no two share a number."""

from collections.abc import Callable, Iterable
from threading import Lock

import numpy as np
import polars as pl

from g2audit_stream.core import repeats
from g2audit_stream.core.columns import Blobs, Table, extended, last_of, only, stacked_tables
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.spill import Parts, mapped
from g2audit_stream.core.state import CLAIM, RECORD, Layout, Numbering, blank_rows, share_of

# What cannot be worked out of an entity from the records.
IDENTITY: Layout = {"number": 0, "id": b"", **CLAIM}
CLAIMS = pl.Schema({"id": pl.Binary(), **dict.fromkeys(CLAIM, pl.Int64())})


class NumberParts(Parts):
    """Dealt by numbers, in the order of the store's buckets."""

    def _part_of(self, keys: pl.Series) -> Ints:
        return share_of(keys.to_numpy(), self.count)


class RecordParts:
    """Rows with a `record` id, each in the part that has its record's number."""

    def __init__(self, frames: Iterable[pl.DataFrame], numbering: Numbering, count: int) -> None:
        numbered = (
            rows.with_columns(number=numbering.hashed(Blobs.from_series(rows["record"])))
            for rows in frames
        )
        self._parts, self._numbering = NumberParts.of(numbered, "number", count), numbering

    def __getitem__(self, part: int) -> tuple[pl.DataFrame, Blobs]:
        """The rows, and their record ids, which need not be hashed again."""
        rows = self._parts[part]
        self._numbering.hashed(ids := Blobs.from_series(rows["record"]), rows["number"].to_numpy())
        return rows, ids


def columns_of(records: pl.DataFrame) -> Table:
    """The stored columns of RECORDS rows. Each side has its entities' ids, not their numbers."""
    rows: Table = {name: Blobs.from_series(records[name]) for name in SIDES}
    for name, blank in RECORD.items():
        if name not in SIDES:
            column = records["record" if name == "id" else name]
            rows[name] = (
                Blobs.from_series(column) if blank == b"" else column.fill_null(blank).to_numpy()
            )
    return rows


def claims_of(entities: Table) -> pl.DataFrame:
    """CLAIMS rows, for the entities that whole-entity events have named."""
    named = (entities["time"] >= 0) | (entities["stamped"] + entities["versioned"] > 0)
    rows = only({name: entities[name] for name in CLAIMS}, named)
    return pl.DataFrame(rows | {"id": rows["id"].series()}, CLAIMS)


class EntityIds:
    """One side's entities in a new generation: those that are `kept`, and those that are named."""

    def __init__(self, numbering: Numbering, count: int) -> None:
        # The IDENTITY columns of a part's entities that have their numbers already.
        self.kept: Callable[[int], Table] = lambda part: blank_rows(IDENTITY, 0)
        self._numbering, self._lock = numbering, Lock()
        self._named = NumberParts("number", count, pl.Schema({"number": pl.Int64, "id": pl.Binary}))

    def name(self, ids: pl.Series) -> Ints:
        """The ids' numbers, or 0 for null. Any thread may call this."""
        distinct, places = repeats.numbered(ids.cast(pl.Binary))
        numbers = self._numbering.of(Blobs.from_series(distinct))
        with self._lock:
            self._named.add(pl.DataFrame({"number": numbers, "id": distinct}).filter(numbers != 0))
        return numbers[places]

    def keep_claims(self, claims: Iterable[pl.DataFrame]) -> None:
        """Name the entities of CLAIMS rows, and keep their claims."""
        numbered = (rows.with_columns(number=self.name(rows["id"])) for rows in claims)
        parts = NumberParts.of(numbered, "number", self._named.count)

        def kept(part: int) -> Table:
            rows = parts[part].unique("number")  # `renumber` finds the others among the named
            numbers = {name: rows[name].to_numpy() for name in ("number", *CLAIM)}
            return numbers | {"id": Blobs.from_series(rows["id"])}

        self.kept = kept

    def renumber(self) -> bool:
        """Renumber the named ids whose number is taken. If any is, rows must be made again."""

        def taken(part: int) -> Blobs:
            rows, ids, places = self._merged(part)
            others: Blobs = ids[~rows["id"][places].equals(ids)]
            return others

        self._named.flush()
        found = list(mapped(taken, range(self._named.count))) if self._named.rows else []
        for ids in found:
            self._numbering.renumber(ids)
        return any(found)

    def part(self, part: int) -> Table:
        """The IDENTITY columns of one part. Call `renumber` first."""
        return self._merged(part)[0]

    def _merged(self, part: int) -> tuple[Table, Blobs, Ints]:
        """The part's entities, and its named ids with the row of each."""
        kept, named = self.kept(part), self._named[part]
        known, ids = len(kept["number"]), Blobs.from_series(named["id"])
        if named.is_empty():
            return kept, ids, np.empty(0, np.int64)
        numbers, places = extended(kept["number"], named["number"].to_numpy())
        new = blank_rows(IDENTITY, len(numbers) - known) | {"number": numbers[known:]}
        new["id"] = ids[last_of(places, np.arange(len(ids)), len(numbers))[known:]]
        return stacked_tables([kept, new]), ids, places


Entities = dict[Side, EntityIds]
