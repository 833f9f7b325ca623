"""Breakdowns and segments from one scan of the records, a part at a time.

Entities are recounted from the records' own rows, so no other table is read, and commits keep no
journal. A record that moves meanwhile is counted once, in either place.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Self

import orjson
import polars as pl

from g2audit_stream.core import ids, segmenting
from g2audit_stream.core.segments import BY_SOURCE, Segment
from g2audit_stream.core.sides import OTHER, SIDES, Side
from g2audit_stream.core.spill import Frames, Spool, parts_for
from g2audit_stream.core.tally import is_late
from g2audit_stream.queries.counted import COUNTS
from g2audit_stream.store import attributes
from g2audit_stream.store.buckets import Entries
from g2audit_stream.store.consistent_scan import ConsistentScan, paused_scan
from g2audit_stream.store.redis.pinned import PinnedConnection
from g2audit_stream.store.schema import Head
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables

# Further names share one row. A match key may be a score, with a value for every record.
NAMES = 5000
# Work on a row takes this many bytes, plus this many copies of the row.
_WORK_BYTES, _WORK_COPIES = 400, 4
_BY = ("data_source", "match_key")
# A pair has two ends, one at each record.
_SUMMED = ("records", "one_sided", "matched", "ends", "stranger", "stranger_ends")


def tables_for(by: Iterable[str]) -> list[str]:
    return ["records", *[attributes.TABLE] * bool({*by} - {*BY_SOURCE})]


class RecordScan:
    def __init__(self, scan: ConsistentScan) -> None:
        self._scan, self._head = scan, scan.head

    @classmethod
    def of(
        cls,
        store: Store,
        connection: PinnedConnection,
        head: Head,
        names: list[str],
        on_step: Callable[[], None],
    ) -> Self:
        tables = Tables(connection, store.keys, head)
        read = tables_for(name.partition(":")[2] for name in names if name != COUNTS)
        rows, row_bytes = tables.length("records"), max(map(tables.row_bytes, read))
        count = parts_for(rows * (_WORK_BYTES + _WORK_COPIES * row_bytes))
        return cls(paused_scan(tables, read, lambda step: on_step(), count))

    def counted(self, name: str) -> bytes:
        """The counted breakdown of this name, as JSON."""
        if name == COUNTS:
            newer = self._sums("newer", {})
            both = {"prior": self._sums("prior", newer), "newer": newer}
            return orjson.dumps(both, default=pl.DataFrame.rows)
        kind, _, by = name.partition(":")
        return orjson.dumps(self.segments(by, kind == "swapped", NAMES))

    def segments(self, by: str, swap: bool, most: int | None = None) -> list[Segment]:
        records = self._records.select(
            "record", "late", **{s: OTHER[s] if swap else s for s in SIDES}
        )
        sample = bool(self._head.sample) and not swap
        if by in BY_SOURCE:
            return segmenting.segments(records, by, None, most, sample=sample)
        own = attributes.named(self._head, by)
        return segmenting.segments(records, own, self._scan.values([own]), most, sample=sample)

    @cached_property
    def _records(self) -> Frames:
        def frame(entries: Entries) -> pl.DataFrame:
            rows = entries.rows("records")
            texts = {"record": "id"} | {f"{side}_key": f"{side}_key" for side in SIDES}
            return pl.DataFrame(
                {name: rows[field].series().cast(pl.String) for name, field in texts.items()}
                | {side: pl.Series(rows[side]).replace(0, None) for side in SIDES}
                | {"late": is_late(rows, self._head.labelled_at)}
            )

        return Spool(map(frame, self._scan.each("records")))

    def _sums(self, side: Side, named: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
        """Each name's `_SUMMED`, beginning with those `named`, and each size's entities."""
        records = self._records.select(
            "late",
            entity=side,
            other=OTHER[side],
            data_source=ids.data_source_of(pl.col("record")),
            match_key=ids.plain(pl.col(f"{side}_key")),
        ).map(lambda rows: rows.drop_nulls("entity"))
        has_strangers = side == "newer" and self._head.sample is not None
        sums = {by: named[by].with_columns(pl.col(_SUMMED) * 0) for by in _BY if named}
        sizes = Counter[int]()
        for part in records.groups("entity", 2 * _WORK_COPIES):
            rows = _shares(part, has_strangers)
            sizes.update(dict(rows["size"].value_counts().iter_rows()))
            for by in _BY:
                sums[by] = _added(sums.get(by), rows.select(*_SUMMED, name=by))
        entities = {"size": [*sizes], "entities": [held // size for size, held in sizes.items()]}
        return sums | {"sizes": pl.DataFrame(entities)}


def _shares(records: pl.DataFrame, has_strangers: bool) -> pl.DataFrame:
    """What each record adds, from all the records of some entities."""
    one_sided, size, shared = pl.col("other").is_null(), pl.col("size"), pl.col("shared")
    unlabelled = one_sided & ~pl.col("late") & has_strangers
    stranger = unlabelled & (shared > 0)
    return records.with_columns(
        size=pl.len().cast(pl.Int64).over("entity"),
        shared=(~one_sided).sum().cast(pl.Int64).over("entity"),
        cell=pl.len().cast(pl.Int64).over("entity", "other"),
        strangers=unlabelled.sum().over("entity") if has_strangers else 0,
    ).with_columns(
        records=1,
        one_sided=one_sided,
        matched=one_sided & (size > 1),
        ends=pl.when(one_sided).then(0).otherwise(shared - pl.col("cell")),
        stranger=stranger,
        stranger_ends=pl.when(one_sided).then(shared * stranger).otherwise("strangers"),
    )


def _added(known: pl.DataFrame | None, rows: pl.DataFrame) -> pl.DataFrame:
    """Add `rows` to the `known` sums. Names past the limit share the row whose name is null.

    A name gets its own row when it is first met or never, so that no row has only part of a sum.
    """
    new = rows.group_by("name").agg(pl.col(_SUMMED).cast(pl.Int64).sum())
    known = new.clear() if known is None else known
    new = new.sort("records", "name", descending=[True, False])
    is_new = ~pl.col("name").is_in(known["name"].drop_nulls().implode())
    fits = is_new.cum_sum() + known["name"].count() <= NAMES
    named = new.with_columns(name=pl.when(~is_new | fits).then("name"))
    return pl.concat([known, named]).group_by("name").sum()
