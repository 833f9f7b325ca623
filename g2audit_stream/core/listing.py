"""Every finding with its records, for reports.

A record is listed with its own finding, and as a stranger in at most one other. Listing each
finding with every stranger would be quadratic beside a runaway entity.
"""

import numpy as np
import polars as pl

from g2audit_stream.core.counts import Ints
from g2audit_stream.core.recount import join_sides
from g2audit_stream.core.results import RESULT, anchors, result
from g2audit_stream.core.sides import SIDES, Side

_NONE = -1


def with_match_keys(prior: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """`side_by_side`, with each record's `prior_match_key` and `newer_match_key`."""
    left, right = (
        entity_map.rename({"entity": side, "match_key": f"{side}_match_key"})
        for side, entity_map in zip(SIDES, (prior, newer), strict=True)
    )
    return join_sides(left, right)


def listing(records: pl.DataFrame) -> pl.DataFrame:
    """The rows of `side_by_side` that differ, with `finding`, `result`, `anchor` and `mixed`.

    Findings count from 1, in an order that entity ids do not affect. A common entity is listed if
    it has one-sided records. `anchor` is the newer entity of the records that are the same, and
    `mixed` says that the record's newer entity holds several prior ones.
    """
    records = records.sort("record")
    # From here on a record is its rank, and an entity is its least record.
    ranks = records.select(SIDES).with_row_index("record").with_columns(map(_least, SIDES))
    cells = _cells(ranks)
    rows = _rows(ranks, cells).join(anchors(cells), on="finding", maintain_order="left")
    order = pl.col("finding") * len(RESULT.categories) + pl.col("result").to_physical()
    rows = rows.with_columns(result()).sort(order, maintain_order=True)
    return records[rows["record"]].with_columns(
        finding=rows["finding"].rle_id() + 1,
        result=rows["result"],
        mixed=rows["mixed"],
        anchor=records["newer"].gather(rows["anchor_newer"]),
    )


def _least(side: Side) -> pl.Expr:
    least = pl.col("record").min().over(side)
    return pl.when(pl.col(side).is_not_null()).then(least).alias(side)


def _indices(column: pl.Series) -> Ints:
    """Null points at the spare last element of a table."""
    return column.cast(pl.Int64).fill_null(_NONE).to_numpy()


def _cells(ranks: pl.DataFrame) -> pl.DataFrame:
    """The cells that are less than a whole entity, each with its `finding`."""
    cells = ranks.drop_nulls().group_by(SIDES).agg(pl.col("record").min(), cell=pl.len())
    prior, newer = (_indices(cells[side]) for side in SIDES)
    sizes = {side: np.bincount(_indices(ranks[side].drop_nulls())) for side in SIDES}
    whole = np.maximum(sizes["prior"][prior], sizes["newer"][newer])
    parted = np.bincount(prior)[prior] > 1
    return cells.with_columns(
        # A split or overlapped finding is one prior entity, and any other one newer entity.
        finding=np.where(parted, 2 * prior, 2 * newer + 1),
        parted=parted,
        mixed=np.bincount(newer)[newer] > 1,
    ).filter(cells["cell"].to_numpy() < whole)


def _rows(ranks: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    """Each record under its own finding, and under the host of its newer entity.

    The host is that entity's merged finding, or else the finding of its largest cell. The host's
    own records go to the runner-up.
    """
    prior, newer = (_indices(ranks[side]) for side in SIDES)

    def by_entity(side: Side, among: pl.DataFrame, column: str) -> Ints:
        table = np.full(ranks.height + 1, _NONE)
        table[_indices(among[side])] = _indices(among[column])
        return table

    def foremost(among: pl.DataFrame) -> Ints:
        return by_entity("newer", among.unique("newer", keep="first"), "finding")

    cells = cells.sort("parted", "cell", "record", descending=[False, True, False])
    host = foremost(cells)
    runner_up = foremost(cells.filter(cells["finding"] != host[_indices(cells["newer"])]))
    own = by_entity("prior", cells, "finding")[prior]
    elsewhere = np.where(own == host[newer], runner_up[newer], host[newer])
    findings = np.column_stack([own, elsewhere])
    listed = findings != _NONE
    record, _ = listed.nonzero()
    mixed = by_entity("newer", cells, "mixed")[newer[record]] == 1
    return ranks[pl.Series(record)].with_columns(finding=findings[listed], mixed=mixed)
