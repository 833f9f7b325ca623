"""Count an audit from scratch, by sets. `tally` reaches the same counts step by step."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl

from g2audit_stream.core.counts import Counts, Ints, log_sum
from g2audit_stream.core.repeats import RowNumbers, first_rows, numbered
from g2audit_stream.core.sides import OTHER, SIDES, Side
from g2audit_stream.core.totals import SideTotals, Totals

_CACHED_ROWS = 32_000  # so few that the columns made from them stay in the cache


@dataclass(frozen=True)
class Recount:
    cells: pl.DataFrame  # prior, newer, cell, prior_degree, newer_degree
    entities: dict[Side, pl.DataFrame]  # entity, and the columns of Counts

    @property
    def totals(self) -> Totals:
        sums = {side: with_entities(SideTotals(), self.entities[side]) for side in SIDES}
        return Totals(**sums, cell_logs=log_sum(self.cells["cell"].to_numpy()))


def with_entities(sums: SideTotals, entities: pl.DataFrame) -> SideTotals:
    for part in entities.iter_slices(_CACHED_ROWS):
        sums = sums.changed(SideTotals(), Counts.of(part).totals())
    return sums


def side_by_side(prior: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """Each record of two entity maps, with its `prior` and its `newer` entity or null."""
    return join_sides(
        prior.select("record", prior="entity"), newer.select("record", newer="entity")
    )


def join_sides(prior: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """A full join on `record`, which neither side repeats."""
    # Two runs over one input often list its records in the same order.
    ours, theirs = prior["record"], newer["record"]
    if ours.head().equals(theirs.head()) and ours.equals(theirs):
        return prior.hstack(newer.drop("record"))
    partners = first_rows(pl.concat([ours, theirs]))[len(prior) :]
    only_prior = np.ones(len(prior), bool)
    only_prior[partners[partners < len(prior)]] = False
    found = prior.drop("record").rechunk().gather(partners, null_on_oob=True)
    return pl.concat([prior.filter(only_prior), newer.hstack(found)], how="diagonal")


def recount(records: pl.DataFrame, late: pl.Expr | None = None) -> Recount:
    """`late` marks the one-sided records that count towards their entity's `late`."""
    is_shared = (records["prior"].is_not_null() & records["newer"].is_not_null()).to_numpy()
    one_sided = np.flatnonzero(~is_shared)
    marks = records[one_sided].with_columns(late=False if late is None else late)["late"]
    late_rows = one_sided[marks.arg_true().to_numpy()]
    with ThreadPoolExecutor(len(SIDES)) as threads:
        sides = dict(zip(SIDES, threads.map(numbered, records.select(SIDES)), strict=True))
        (_, priors), (_, newers) = sides.values()
        keys = (priors.astype(np.int64) << 32 | newers)[is_shared]
        keys, cell = np.unique(keys, return_counts=True)
        ends = {"prior": keys >> 32, "newer": keys & 0xFFFFFFFF}  # each cell's entities
        degree = {side: np.bincount(end).astype(np.uint32)[end] for side, end in ends.items()}

        def entities(side: Side) -> pl.DataFrame:
            (ids, numbers), end = sides[side], ends[side]
            shared = sums_of(len(ids), end, cell)
            counts = Counts(
                size=shared + sums_of(len(ids), numbers[one_sided]),
                shared=shared,
                degree=sums_of(len(ids), end),
                wide_neighbours=sums_of(len(ids), end[degree[OTHER[side]] > 1]),
                squares=sums_of(len(ids), end, cell * cell),
                late=sums_of(len(ids), numbers[late_rows]),
            )
            return pl.DataFrame({"entity": ids, **counts._asdict()}).drop_nulls("entity")

        counted = threads.map(entities, SIDES)
        cells = {side: sides[side][0].gather(ends[side]) for side in SIDES}
        table = pl.DataFrame(cells | {"cell": cell} | {f"{s}_degree": degree[s] for s in SIDES})
        return Recount(table, dict(zip(SIDES, counted, strict=True)))


def sums_of(count: int, entities: Ints | RowNumbers, values: Ints | int = 1) -> Ints:
    sums = np.zeros(count, np.int64)
    np.add.at(sums, entities, values)
    return sums
