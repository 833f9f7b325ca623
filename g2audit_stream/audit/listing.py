"""Every finding with its records, for reports.

A record is listed with its own finding, and as a stranger in at most one other. Listing each
finding with every stranger would be quadratic beside a runaway entity.
"""

import polars as pl

from g2audit_stream.audit.results import anchors, result
from g2audit_stream.audit.sides import SIDES


def with_match_keys(prior: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """`side_by_side`, with each record's `prior_match_key` and `newer_match_key`."""
    left, right = (
        entity_map.lazy().rename({"entity": side, "match_key": f"{side}_match_key"})
        for side, entity_map in zip(SIDES, (prior, newer), strict=True)
    )
    return left.join(right, on="record", how="full", coalesce=True).collect(engine="streaming")


def listing(records: pl.DataFrame) -> pl.DataFrame:
    """The rows of `side_by_side` that differ, with `finding`, `result`, `anchor` and `mixed`.

    Findings count from 1, in the order of their least records. A common entity is listed if it has
    one-sided records. `anchor` is the newer entity of the records that are the same, and `mixed`
    says that the record's newer entity holds several prior ones.
    """
    records = records.sort("record")
    # From here on a record is its rank, and an entity is its least record.
    rank = pl.col("record")
    ranks = records.select(SIDES).with_row_index("record")
    ranks = ranks.with_columns(
        pl.when(pl.col(side).is_not_null()).then(rank.min().over(side)).alias(side)
        for side in SIDES
    )
    cells = _cells(ranks)
    rows = (
        _rows(ranks, cells)
        .join(anchors(cells), on="finding")
        .with_columns(result())
        .sort("finding", "result", "record")
    )
    return records[rows["record"]].with_columns(
        finding=rows["finding"].rle_id() + 1,
        result=rows["result"],
        mixed=rows["mixed"].fill_null(False),
        anchor=records["newer"].gather(rows["anchor_newer"]),
    )


def _cells(ranks: pl.DataFrame) -> pl.DataFrame:
    """The cells that are listed, each with its `finding`: that finding's least record."""
    record = pl.col("record")
    groups = ranks.group_by(SIDES).agg(record.min(), cell=pl.len())
    cells = (
        groups.filter((pl.len().over("prior") > 1) | (pl.len().over("newer") > 1))
        .drop_nulls(SIDES)
        .with_columns(parted=pl.len().over("prior") > 1, mixed=pl.len().over("newer") > 1)
    )
    return pl.concat(
        [
            cells.filter("parted").with_columns(finding=record.min().over("prior")),
            cells.filter(~pl.col("parted")).with_columns(finding=record.min().over("newer")),
        ]
    )


def _rows(ranks: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    finding = pl.col("finding")
    # A newer entity shows its records in its merged finding, or else in that of its largest cell.
    # Those that are listed there already go to the runner-up.
    hosts = (
        cells.sort("parted", "cell", "record", descending=[False, True, False])
        .unique(["newer", "finding"], keep="first", maintain_order=True)
        .group_by("newer")
        .agg(
            host=finding.first(), runner_up=finding.slice(1, 1).first(), mixed=pl.col("mixed").any()
        )
    )
    owners = cells.select("prior", "finding").unique("prior")
    rows = ranks.join(owners, on="prior", how="left").join(hosts, on="newer", how="left")
    elsewhere = pl.when(finding == pl.col("host")).then("runner_up").otherwise("host")
    return pl.concat(
        rows.select("record", *SIDES, "mixed", finding=where).drop_nulls("finding")
        for where in (finding, elsewhere)
    )
