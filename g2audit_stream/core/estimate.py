"""Estimate pairwise precision and recall from a sample of complete entities.

This is the ratio estimator of Binette and others (er-evaluation), without its bias correction.
"""

from collections.abc import Sequence
from math import fsum, sqrt

import polars as pl

from g2audit_stream import limits
from g2audit_stream.core import spill
from g2audit_stream.core.scores import Estimate, Estimates, f1
from g2audit_stream.core.sides import Drawing
from g2audit_stream.errors import BadInput, TooLarge


def labelled(
    entity_map: pl.DataFrame | spill.Frames, drawn: pl.Series | None, reviewed: Sequence[str] = ()
) -> pl.DataFrame:
    """The ENTITY_MAP rows of a sample's entities, with how often each record was drawn.

    On a corrected sheet, an entity with no drawn record holds those that the labeller moved out.
    Nobody looked for its other members, so it is no part of the sample. One with a `reviewed`
    record stays, to keep that correction, but has no weight in the estimate.
    """
    frames = spill.spooled(entity_map)
    if drawn is not None:
        if drawn.is_empty():
            raise BadInput("the DRAWN column marks no record: restore it, or remove the column")
        kept = pl.concat([drawn, pl.Series(reviewed, dtype=pl.String)]).implode()
        entities = pl.concat(frames.where(pl.col("record").is_in(kept)))["entity"].implode()
        frames = spill.Spool(frames.where(pl.col("entity").is_in(entities)))
    if frames.rows > limits.SAMPLE_RECORDS:
        raise TooLarge(
            f"a sample may have {limits.SAMPLE_RECORDS:,} records, and this has {frames.rows:,}"
        )
    if drawn is None:
        return frames.whole().with_columns(draws=pl.lit(0, pl.UInt32))
    draws = drawn.rename("record").value_counts(name="draws")
    rows = frames.whole().join(draws, on="record", how="left")
    return rows.with_columns(pl.col("draws").fill_null(0))


def estimates_of(sample: pl.DataFrame, records: spill.Frames, drawing: Drawing) -> Estimates:
    """From the `labelled` rows, and the frames of `side_by_side`."""
    found = pl.concat(records.where(pl.col("prior").is_not_null())).select("record", "newer")
    is_met = pl.col("newer").is_in(found["newer"].implode())
    sizes = found.clear().group_by("newer").len("size")
    for rows in records:
        more = spill.compact(rows.filter(is_met).group_by("newer").len("size"))
        sizes = pl.concat([sizes, more]).group_by("newer").sum()
    sized = found.join(sizes, "newer", "left")
    return estimates(sample.rename({"entity": "prior"}).join(sized, "record", "left"), drawing)


def estimates(records: pl.DataFrame, drawing: Drawing) -> Estimates:
    """`estimate`, and again with each `record` that the newer side lacks standing alone there."""
    lost = records.filter(pl.col("newer").is_null()).select("prior")
    if len(records.join(lost, on="prior", how="semi")) == lost.n_unique():
        return Estimates(estimate(records, drawing))  # no pair was lost
    alone = records.with_columns(pl.coalesce("newer", "record"), pl.col("size").fill_null(1))
    return Estimates(estimate(records, drawing), estimate(alone, drawing))


def estimate(records: pl.DataFrame, drawing: Drawing) -> Estimate:
    """`records` are the prior side's: `prior`, `newer`, that newer entity's `size`, and `draws`.

    Where no record has a draw, each entity counts once.
    """
    cell, shared = pl.col("cell"), pl.col("shared")
    draws = pl.col("draws").sum().over("prior") if records["draws"].sum() else pl.lit(1)
    entities = (
        records.with_columns(draws=draws)
        .filter(pl.col("newer").is_not_null() & (pl.col("draws") > 0))
        .group_by("prior", "newer")
        .agg(pl.col("size", "draws").first(), cell=pl.len().cast(pl.Int64))
        .group_by("prior")
        .agg(
            pl.col("draws").first(),
            shared=cell.sum(),
            right=(cell * (cell - 1)).sum() / 2,
            # A live entity is read a moment after its records, and may have shrunk meanwhile.
            claimed=(cell * (pl.max_horizontal("size", cell) - 1)).sum() / 2,
        )
        .with_columns(
            true=shared * (shared - 1) / 2, weight=1 / shared if drawing == "records" else 1.0
        )
    )
    if not entities["claimed"].sum() and not entities["true"].sum():
        return Estimate()
    precision, precision_error = _ratio(entities, "claimed")
    recall, recall_error = _ratio(entities, "true")
    return Estimate(precision, recall, f1(precision, recall), precision_error, recall_error)


def _ratio(entities: pl.DataFrame, pairs: str) -> tuple[float, float | None]:
    """The share of `pairs` that are right, and its standard error. `fsum` ignores row order."""
    draws, weight = entities["draws"], entities["weight"]
    right, judged = weight * entities["right"], weight * entities[pairs]
    total, m = fsum(draws * judged), draws.sum()
    if not total:
        return 0.0, None
    share = fsum(draws * right) / total
    spread = fsum(draws * (right - share * judged) ** 2)
    return share, sqrt(float(m) / float(m - 1) * spread) / total if m > 1 else None
