"""Count an audit from scratch, by sets. `tally` reaches the same counts step by step."""

from dataclasses import dataclass

import polars as pl

from g2audit_stream.audit.counts import Counts
from g2audit_stream.audit.sides import OTHER, SIDES, Side
from g2audit_stream.audit.totals import Totals


@dataclass(frozen=True)
class Recount:
    cells: pl.DataFrame  # prior, newer, cell, prior_degree, newer_degree
    entities: dict[Side, pl.DataFrame]  # entity, and the columns of Counts

    @property
    def totals(self) -> Totals:
        return Totals(*(Counts.of(self.entities[side]).totals() for side in SIDES))


def side_by_side(prior: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """Each record of two entity maps, with its `prior` and its `newer` entity or null."""
    return prior.select("record", prior="entity").join(
        newer.select("record", newer="entity"), on="record", how="full", coalesce=True
    )


def recount(records: pl.DataFrame, late: pl.Expr | None = None) -> Recount:
    """`late` marks the records that count towards their newer entity's `late`."""
    groups = records.group_by(SIDES).agg(
        cell=pl.len().cast(pl.Int64), late=pl.lit(0) if late is None else late.sum()
    )
    cells = (
        groups.drop_nulls(SIDES)
        .drop("late")
        .with_columns(pl.len().over(side).alias(f"{side}_degree") for side in SIDES)
    )
    return Recount(cells, {side: _entities(side, groups, cells) for side in SIDES})


def _entities(side: Side, groups: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    cell = pl.col("cell")
    judged = cells.group_by(entity=side).agg(
        shared=cell.sum(),
        degree=pl.len(),
        wide=(pl.col(f"{OTHER[side]}_degree") > 1).sum(),
        squares=(cell * cell).sum(),
    )
    one_sided = groups.filter(pl.col(OTHER[side]).is_null() & pl.col(side).is_not_null())
    return (
        judged.join(
            one_sided.select("cell", "late", entity=side), on="entity", how="full", coalesce=True
        )
        .fill_null(0)
        .with_columns(size=pl.col("shared") + cell)
        .select("entity", pl.col(Counts._fields).cast(pl.Int64))
    )
