"""Work that a load would lose, since no file or topic has it: keep it, or refuse the load."""

import numpy as np
import polars as pl

from g2audit_stream import times
from g2audit_stream.core.assign import HTTP
from g2audit_stream.core.columns import ABSENT, Table
from g2audit_stream.core.counts import Mask
from g2audit_stream.core.sides import Side
from g2audit_stream.core.spill import Parts, compact
from g2audit_stream.errors import Conflict
from g2audit_stream.spelling import spelled
from g2audit_stream.store.reviews import ReviewLog
from g2audit_stream.store.schema import Head
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.view import View


def is_later(head: Head, side: Side, records: Table, as_of: int | None) -> Mask:
    """The records that HTTP events changed after the export began, and that outrank it."""
    route = records[f"{side}_route"]
    if as_of is None:
        return np.zeros(len(route), bool)
    # A migrated row has no route, and without topics it can have only this one.
    is_http = (route == HTTP) | (route == ABSENT) & (not head.topics_of(side))
    later: Mask = is_http & (records[f"{side}_time"] >= max(as_of, 0))
    return later


def check_later(head: Head, side: Side, records: int, as_of: int) -> None:
    """Refuse a load that cannot keep the later HTTP events, which changed this many `records`."""
    if records and head.sides[side].form == "entity":
        raise Conflict(
            f"whole-entity events sent over HTTP since {times.iso(as_of)} changed {records:,} "
            "records, and a load cannot keep those. Pause the sender and export again, "
            f"or load with {spelled('--discard')} and send them again"
        )


def regrouped(cells: pl.DataFrame) -> pl.DataFrame:
    """Of distinct `prior` and `entity` pairs, those on which the two groupings disagree."""
    return cells.filter(pl.col("prior").is_duplicated() | pl.col("entity").is_duplicated())


class SameGrouping:
    """Whether a file groups the same records as the prior side does, under any entity ids."""

    def __init__(self, count: int) -> None:
        self._cells = [Parts(end, count) for end in ("prior", "entity")]

    def add(self, records: pl.DataFrame) -> None:
        """The numbers of each record's `prior` entity and of its `entity` in the file, or null."""
        if (records["prior"].is_null() != records["entity"].is_null()).any():
            self._cells = []
        if self._cells:
            cells = records.select("prior", "entity").drop_nulls().unique()
            for parts in self._cells:
                parts.add(cells)

    def holds(self) -> bool:
        parts = (part for each in self._cells for part in each.drain())
        return bool(self._cells) and all(regrouped(part.unique()).is_empty() for part in parts)


def corrected_in_sample(store: Store) -> list[str]:
    """The records that `Corrections` will look for, if the present baseline is a sample."""
    with store.pinned() as connection:
        head = store.read_head(connection)
        if not head.sample:
            return []
        tables = Tables(connection, store.keys, head)
        entities = list(ReviewLog(View(store, tables)).corrected_entities())
        records = tables.prior_records().filter(pl.col("prior").is_in(entities))
        return [*records["record"], *tables.whole("prior:corrected").counts("earlier")["record"]]


class Corrections:
    """A new baseline must group corrected entities as the present one does, as must each after."""

    def __init__(self, store: Store, tables: Tables) -> None:
        corrected = ReviewLog(View(store, tables)).corrected_entities()
        rows = tables.find("prior", corrected)()
        reviews = map(corrected.get, rows["id"].texts())
        self._entities = dict(zip(rows["number"].tolist(), reviews, strict=True))
        self._earlier = tables.whole("prior:corrected").counts("earlier")
        self._found: list[pl.DataFrame] = []

    def add(self, records: pl.DataFrame) -> None:
        """As for `SameGrouping`, with each `record`."""
        review = pl.col("prior").replace_strict(self._entities, default=None, return_dtype=pl.Int64)
        rows = records.drop_nulls("prior").join(self._earlier, "record", "left")
        rows = rows.with_columns(review=pl.coalesce(review, "earlier")).drop_nulls("review")
        self._found.append(compact(rows))

    def checked(self) -> pl.DataFrame:
        """Each record of a corrected entity, and a review that corrected it."""
        both, lacking = pl.concat(self._found), -pl.int_range(pl.len(), dtype=pl.Int64)
        cells = both.group_by("prior", pl.col("entity").fill_null(lacking)).agg(pl.min("review"))
        if reviews := set(regrouped(cells)["review"]):
            raise Conflict(
                f"this baseline lacks the corrections of accepted reviews ({len(reviews):,}, from "
                f"review {min(reviews)}). To keep them, start from "
                + spelled(
                    "`g2audit export --side prior -o FILE`. To drop them, load with --discard"
                )
            )
        return both.select("record", "review")
