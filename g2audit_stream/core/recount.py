"""Count an audit from scratch, by sets. `tally` reaches the same counts step by step."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from g2audit_stream.core.counts import Counts, Ints, Mask, log_sum
from g2audit_stream.core.sides import OTHER, SIDES, Side
from g2audit_stream.core.totals import Totals


@dataclass(frozen=True)
class Recount:
    cells: pl.DataFrame  # prior, newer, cell, prior_degree, newer_degree
    entities: dict[Side, pl.DataFrame]  # entity, and the columns of Counts

    @property
    def totals(self) -> Totals:
        prior, newer = (Counts.of(self.entities[side]).totals() for side in SIDES)
        return Totals(prior, newer, log_sum(self.cells["cell"].to_numpy()))


def side_by_side(prior: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """Each record of two entity maps, with its `prior` and its `newer` entity or null."""
    return join_sides(
        prior.select("record", prior="entity"), newer.select("record", newer="entity")
    )


def join_sides(prior: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    # Two runs over one input often list its records in the same order.
    if prior["record"].equals(newer["record"]):
        return prior.hstack(newer.drop("record"))
    joined = prior.lazy().join(newer.lazy(), on="record", how="full", coalesce=True)
    return joined.collect(engine="streaming")


def recount(records: pl.DataFrame, late: pl.Expr | None = None) -> Recount:
    """`late` marks the records that count towards their newer entity's `late`."""
    groups = (
        records.lazy()
        .group_by(SIDES)
        .agg(cell=pl.len(), late=pl.lit(0) if late is None else late.sum())
        .cast({"cell": pl.Int64, "late": pl.Int64})
        .collect(engine="streaming")
    )
    # An entity's sums gather at its first group, so that ids are hashed only this once more.
    firsts = groups.with_row_index().select(
        pl.col("index").min().over(side).alias(side) for side in SIDES
    )
    first = {side: firsts[side].cast(pl.Int64).to_numpy() for side in SIDES}
    is_cell = (groups["prior"].is_not_null() & groups["newer"].is_not_null()).to_numpy()
    degree = {side: _sums(first[side], is_cell)[first[side]] for side in SIDES}
    cells = groups.drop("late").with_columns(
        pl.Series(f"{side}_degree", degree[side], pl.UInt32) for side in SIDES
    )
    entities = {
        side: _entities(groups, side, first[side], is_cell, degree[OTHER[side]]) for side in SIDES
    }
    return Recount(cells.filter(is_cell), entities)


def _sums(first: Ints, values: Ints | Mask) -> Ints:
    sums = np.zeros_like(first)
    np.add.at(sums, first, values.astype(np.int64, copy=False))
    return sums


def _entities(
    groups: pl.DataFrame, side: Side, first: Ints, is_cell: Mask, other_degree: Ints
) -> pl.DataFrame:
    size = groups["cell"].to_numpy()
    cell = size * is_cell
    counts = Counts(
        size=_sums(first, size),
        shared=_sums(first, cell),
        degree=_sums(first, is_cell),
        wide_neighbours=_sums(first, is_cell & (other_degree > 1)),
        squares=_sums(first, cell * cell),
        late=_sums(first, groups["late"].to_numpy() * ~is_cell),
    )
    entities = pl.DataFrame({"entity": groups[side], **counts._asdict()})
    return entities.filter(pl.col("size") > 0, pl.col("entity").is_not_null())
