"""Work that a load would lose, since no file or topic has it: keep it, or refuse the load."""

import polars as pl

from g2audit_stream import times
from g2audit_stream.core.assign import HTTP
from g2audit_stream.core.sides import Side
from g2audit_stream.errors import Conflict
from g2audit_stream.store.reviews import ReviewLog
from g2audit_stream.store.schema import Head
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.view import View


def later_events(head: Head, side: Side, records: pl.DataFrame, as_of: int) -> pl.DataFrame:
    """The RECORDS rows that HTTP events changed after the export began, and that outrank it."""
    route = pl.col(f"{side}_route")
    if not head.topics_of(side):  # a migrated row has no route, and can have only this one
        route = route.fill_null(HTTP)
    later = records.filter(route == HTTP, pl.col(f"{side}_time") >= as_of)
    if len(later) and head.sides[side].form == "entity":
        raise Conflict(
            f"whole-entity events sent over HTTP since {times.iso(as_of)} changed {len(later):,} "
            "records, and a load cannot keep those. Pause the sender and export again, "
            "or load with --discard and send them again"
        )
    return later


def regrouped(cells: pl.DataFrame) -> pl.DataFrame:
    """Of distinct `prior` and `entity` pairs, those on which the two groupings disagree."""
    return cells.filter(pl.col("prior").is_duplicated() | pl.col("entity").is_duplicated())


def corrections(
    store: Store, tables: Tables, records: pl.DataFrame, entity_map: pl.DataFrame
) -> pl.DataFrame:
    """Each record of a corrected entity, and a review that corrected it.

    A new baseline must group those as the present one does, and so must each one after it.
    """
    entities = ReviewLog(View(store, tables)).corrected_entities()
    review = pl.col("prior").replace_strict(entities, default=None, return_dtype=pl.Int64)
    earlier = tables.whole("prior:corrected").counts("earlier")
    both = (
        records.select("record", "prior")
        .drop_nulls()
        .join(earlier, "record", "left")
        .select("record", "prior", review=pl.coalesce(review, "earlier"))
        .drop_nulls()
        .join(entity_map.select("record", "entity"), "record", "left")
    )
    cells = both.group_by("prior", pl.col("entity").fill_null(pl.col("record"))).agg(
        pl.min("review")
    )
    if reviews := set(regrouped(cells)["review"]):
        raise Conflict(
            f"this baseline lacks the corrections of accepted reviews ({len(reviews):,}, from "
            f"review {min(reviews)}). To keep them, start from "
            "`g2audit export --side prior -o FILE`. "
            "To drop them, load with --discard"
        )
    return both.select("record", "review")
