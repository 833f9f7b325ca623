"""A matches-only file leaves out the records that matched nothing. They stand alone on its side.

In a stored audit such a record is *implied*: it is on that side only because the other side has it,
so it comes and goes with the other side's. Its entity is the record and then PART, where a record
that was said to stand alone is its own entity. Once an event on its own side has placed or deleted
a record, that holds, as it would if the file had listed the record.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from g2audit_stream.audit.arrays import Table
from g2audit_stream.audit.ids import PART
from g2audit_stream.audit.sides import OTHER, SIDES, Drawing, Side
from g2audit_stream.errors import BadInput


def check_no_sample(sample: Drawing | None) -> None:
    """For a prior side that is matches-only."""
    if sample:
        raise BadInput(
            "a sample says nothing of the records that it leaves out, and a matches-only file says "
            "that they stand alone: declare the prior as one or the other"
        )


def completed_map(entity_map: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """With a row for each record that only the `other` ENTITY_MAP lists."""
    left_out = other.select("record", entity="record").join(entity_map, on="record", how="anti")
    return pl.concat([entity_map, left_out], how="diagonal")


def outright(entity: pl.Expr) -> pl.Expr:
    """An implied record's entity becomes that of one which was said to stand alone."""
    return entity.str.strip_suffix(PART)


def completed_batch(records: Table, matches_only: Sequence[Side]) -> Table:
    """RECORDS rows, with those implied that should be. `completed` is the same for a frame."""
    if not matches_only:
        return records
    entities = records["record"] + PART
    changes: Table = {}
    implied = {side: records[side] == entities for side in SIDES}
    stated = {side: (records[side] != "") & ~implied[side] for side in SIDES}
    for side in matches_only:
        changed = records[f"{side}_changed"]
        comes = (records[side] == "") & (changed == "") & stated[OTHER[side]]
        goes = implied[side] & ~stated[OTHER[side]]
        if comes.any() or goes.any():
            changes[side] = np.where(comes, entities, np.where(goes, "", records[side]))
            # No event deleted it, so it may come again.
            changes[f"{side}_changed"] = np.where(goes, "", changed)
    return records | changes


def completed(records: pl.DataFrame, matches_only: Sequence[Side]) -> pl.DataFrame:
    implied = {side: pl.col(side).str.ends_with(PART).fill_null(False) for side in SIDES}
    stated = {side: pl.col(side).is_not_null() & ~implied[side] for side in SIDES}
    changes: dict[str, pl.Expr] = {}
    for side in matches_only:
        changed = pl.col(f"{side}_changed")
        comes = pl.col(side).is_null() & changed.is_null() & stated[OTHER[side]]
        goes = implied[side] & ~stated[OTHER[side]]
        changes[side] = pl.when(comes).then(pl.col("record") + PART).when(~goes).then(side)
        changes[f"{side}_changed"] = pl.when(~goes).then(changed)
    return records.with_columns(**changes)
