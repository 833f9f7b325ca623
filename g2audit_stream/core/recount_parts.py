"""`recount`, for more records than fit in memory.

Records are dealt by prior entity, so each cell is in one part. That settles a prior entity's counts
but for its wide neighbours, and gives shares of the newer entities' counts, which add up. No step
holds all of one entity's records or cells, so a giant on either side needs no more memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from g2audit_stream.core import spill
from g2audit_stream.core.counts import Counts, log_sum
from g2audit_stream.core.recount import Recount, recount, sums_of, with_entities
from g2audit_stream.core.repeats import numbered
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.totals import SideTotals, Totals

_WORK = 5
_CELLS = pl.Schema({"prior": pl.String, "newer": pl.String})
_ENTITIES = pl.Schema({"entity": pl.String} | dict.fromkeys(Counts._fields, pl.Int64))


def totals_of(records: Iterable[pl.DataFrame], late: pl.Expr | None = None) -> Totals:
    """`recount(...).totals`, from one or more frames that share no record."""
    counted, sums = PartCounts(records, late), dict.fromkeys(SIDES, SideTotals())
    for side, entities in counted:
        sums[side] = with_entities(sums[side], entities)
    # An entity that is common to both sides counts once on each.
    prior = replace(sums["prior"], common=sums["newer"].common)
    return Totals(prior, sums["newer"], counted.cell_logs)


class PartCounts:
    """Yields each entity's `Counts` once. A narrow prior entity's `wide_neighbours` may be 0."""

    def __init__(self, records: Iterable[pl.DataFrame], late: pl.Expr | None = None) -> None:
        marks = {} if late is None else {"late": late}
        self._records = spill.spooled(records).select(*SIDES, **marks)
        self._late = None if late is None else pl.col("late")
        self.cell_logs = 0  # of the cells that have been read

    def __iter__(self) -> Iterator[tuple[Side, pl.DataFrame]]:
        count = spill.parts_for(_WORK * self._records.size)
        if count == 1:
            whole = recount(self._records.whole(), self._late)
            self.cell_logs = log_sum(whole.cells["cell"].to_numpy())
            yield from whole.entities.items()
            return
        newers, wide_priors = spill.Parts("entity", count, _ENTITIES), spill.Spool()
        wide_cells = spill.Parts("newer", len(newers), _CELLS)
        for counted in self._by_prior(count):
            self.cell_logs += log_sum(counted.cells["cell"].to_numpy())
            newers.add(counted.entities["newer"])
            wide_cells.add(counted.cells.filter(pl.col("prior_degree") > 1).select(SIDES))
            priors = counted.entities["prior"].with_columns(wide_neighbours=pl.lit(0, pl.Int64))
            wide_priors.add(priors.filter(pl.col("degree") > 1))
            yield "prior", priors.filter(pl.col("degree") <= 1)
            del counted, priors
        for part, entities in enumerate(spill.mapped(_summed, newers.drain())):
            yield "newer", entities
            wide = entities.filter(pl.col("degree") > 1).select(newer="entity")
            for cells in wide_cells.batches(part):
                found = (
                    cells.join(wide, "newer", "semi")
                    .group_by(entity="prior")
                    .len("wide_neighbours")
                )
                found = pl.concat([_ENTITIES.to_frame(), found], how="diagonal_relaxed")
                wide_priors.add(found.fill_null(0))
        for priors in wide_priors.last().parts("entity", _WORK).drain():
            yield "prior", _summed(priors)

    def _by_prior(self, count: int) -> Iterator[Recount]:
        parts = spill.Parts.of(self._records, "prior", count, spread=True)
        large = [part for part in range(count) if parts.rows_in(part) > 1.25 * parts.rows / count]
        usual = (parts.take(part) for part in range(count) if part not in large)
        yield from spill.mapped(partial(recount, late=self._late), usual)
        for part in large:
            yield from self._with_giant(parts.batches(part))

    def _with_giant(self, batches: Iterable[pl.DataFrame]) -> Iterator[Recount]:
        """Recount, batch by batch, a part that a giant prior entity makes too large for memory."""
        late = pl.lit(False) if self._late is None else self._late
        sums = {"cell": pl.len().cast(pl.Int64), "late": pl.col("late").sum().cast(pl.Int64)}
        shares = spill.Spool(
            rows.with_columns(late=late).group_by(SIDES).agg(**sums) for rows in batches
        )
        cells = spill.Spool(
            part.group_by(SIDES).sum() for part in shares.parts("newer", _WORK).drain()
        )
        priors = _ENTITIES.to_frame()
        for rows in cells:
            priors = _summed(
                pl.concat([priors, _entities(rows.with_columns(prior_degree=0), "prior")])
            )
        degrees = priors.select(prior="entity", prior_degree="degree")
        for rows in cells:
            rows = rows.join(degrees, "prior", "left")
            yield Recount(
                rows.drop_nulls(SIDES), {"prior": priors, "newer": _entities(rows, "newer")}
            )
            priors = priors.clear()


def _summed(entities: pl.DataFrame) -> pl.DataFrame:
    ids, places = numbered(entities["entity"])
    sums = (sums_of(len(ids), places, entities[name].to_numpy()) for name in Counts._fields)
    return pl.DataFrame({"entity": ids, **Counts(*sums)._asdict()})


def _entities(cells: pl.DataFrame, side: Side) -> pl.DataFrame:
    """What cells add to their entities. Here one-sided records make cells too."""
    is_shared = pl.all_horizontal(pl.col(SIDES).is_not_null())
    shared = pl.col("cell") * is_shared
    shares = cells.drop_nulls(side).select(
        entity=side,
        size="cell",
        shared=shared,
        degree=is_shared,
        wide_neighbours=is_shared & (pl.col("prior_degree") > 1),
        squares=shared * shared,
        late=pl.col("late") * ~is_shared,
    )
    return _summed(shares.cast(_ENTITIES))
