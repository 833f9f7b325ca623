"""Count segments, for files and for stored audits alike. `segments` defines them."""

from collections import Counter, defaultdict

import polars as pl

from g2audit_stream import limits
from g2audit_stream.core import attributes, ids, spill
from g2audit_stream.core.segments import ACROSS, BLANK, BY_SOURCE, SOURCE_PAIR, Segment, pair_name
from g2audit_stream.core.sides import SIDES
from g2audit_stream.errors import TooLarge

# In the order that `Segment.of` takes them.
_SUMS = ("records", "common", *SIDES, *(f"unjudged_{side}" for side in SIDES))
_WORK = 6
_SHARED = pl.col("prior").is_not_null() & pl.col("newer").is_not_null()


def segments(
    records: pl.DataFrame | spill.Frames,
    by: str,
    values: pl.DataFrame | spill.Frames | None = None,
    most: int | None = None,
    *,
    sample: bool = False,
) -> list[Segment]:
    """Those with the most wrong pairs first. Past the `most` largest, the rest share one.

    `records` has `record`, and its `prior` and `newer` entity or null. `values` has attributes.
    With a `sample`, only pairs with a sampled record count, and none with one marked `late`.
    """

    def counted(rows: pl.DataFrame) -> pl.DataFrame:
        has_entity = pl.any_horizontal(pl.col(SIDES).is_not_null())
        return rows.filter(has_entity, ~pl.col("late") if sample and "late" in rows else True)

    frames = spill.spooled(records).map(counted).select("record", *SIDES)
    if values is not None and by not in BY_SOURCE:
        value = pl.col(attributes.column(by)).replace(BLANK, "")
        own = spill.spooled(values).select("record", value=value)
        both = spill.together("record", 4, frames, own)
        valued = spill.Spool(
            rows.join(more, "record", "left").drop("record") for rows, more in both
        )
    else:
        source = ids.data_source_of(pl.col("record"))
        valued = spill.Spool(rows.select(*SIDES, value=source) for rows in frames)
    sums = (_by_source_pair if by == SOURCE_PAIR else _by_value)(valued, sample)
    sums = sums.filter(pl.col("records") > 0).select("value", *_SUMS)
    if most is not None and by != SOURCE_PAIR and len(sums) > most:
        sums = sums.sort("records", "value", descending=[True, False])
        sums = pl.concat([sums[:most], sums[most:].select(pl.sum(*_SUMS))], how="diagonal")
    wrong = pl.col("prior") + pl.col("newer") - 2 * pl.col("common")
    is_total = pl.col("value").eq_missing(ACROSS) & (by == SOURCE_PAIR)
    sums = sums.sort(~is_total, pl.col("value").is_null(), -wrong, -pl.col("records"), "value")
    return [Segment.of(by, *row) for row in sums.iter_rows()]


def _by_value(records: spill.Frames, sample: bool) -> pl.DataFrame:
    size, shares = pl.len().cast(pl.Int64), []
    for side in SIDES:
        # A stranger is a partner of sampled records, but is in no segment itself.
        counts = pl.all_horizontal(pl.col({side, "prior"} if sample else side).is_not_null())
        partners = {
            side: (_SHARED.sum().cast(pl.Int64).over(side) - 1) * _SHARED,
            f"every_{side}": (size.over(side) - 1) * counts,
        }
        if side == "prior":
            partners["common"] = (size.over(*SIDES) - 1) * _SHARED
            partners["records"] = _SHARED.cast(pl.Int64)
        for part in records.groups(side, _WORK):
            shares.append(part.select("value", **partners).group_by("value").sum())
    sums = pl.concat(shares, how="diagonal").group_by("value").sum()
    # A record whose value was never given may be in any segment. At worst, its wrong pairs are.
    unknown = sums.filter(pl.col("value").is_null()).drop("value").sum().row(0, named=True)
    sums = sums.group_by(pl.col("value").fill_null("")).sum()
    return sums.with_columns(
        (
            pl.col(f"every_{side}")
            - pl.col(side)
            + (pl.col("value") != "") * (unknown[f"every_{side}"] - unknown["common"])
        ).alias(f"unjudged_{side}")
        for side in SIDES
    )


def _by_source_pair(records: spill.Frames, sample: bool) -> pl.DataFrame:
    sources = sorted({source for rows in records for source in rows["value"].unique()})
    if len(sources) > limits.PAIRED_SOURCES:
        raise TooLarge(
            f"there are {len(sources):,} data sources, and source pairs are counted for up to "
            f"{limits.PAIRED_SOURCES}: go by data-source"
        )
    number = pl.col("value").cast(pl.Enum(sources)).to_physical()
    counts, held = defaultdict[str, Counter[tuple[int, int]]](Counter), Counter[int]()
    for side in SIDES:
        for part in records.map(lambda rows: rows.with_columns(number)).groups(side, _WORK):
            shared = part.filter(_SHARED)
            counts[side].update(_pairs(shared, side))
            counts[f"unjudged_{side}"].update(_pairs(part.drop_nulls(side), side))
            if sample and side == "newer":
                unlabelled = part.filter(pl.col("prior").is_null())
                counts["unjudged_newer"].subtract(_pairs(unlabelled, side))
            if side == "prior":
                counts["common"].update(_pairs(shared, *SIDES))
                held.update(dict(shared["value"].value_counts().iter_rows()))
    rows = [
        {
            "value": pair_name(sources[a], sources[b]),
            "records": sum(held[source] for source in {a, b}),
            **{name: own.get((a, b), 0) for name, own in counts.items()},
        }
        for a, b in {pair for own in counts.values() for pair in +own}
        if a in held and b in held
    ]
    if len(held) > 1:
        across = {n: sum(v for (a, b), v in own.items() if a != b) for n, own in counts.items()}
        rows.append({"value": ACROSS, "records": held.total(), **across})
    schema = pl.Schema({"value": pl.String} | dict.fromkeys(_SUMS, pl.Int64))
    unjudged = (pl.col(f"unjudged_{side}") - pl.col(side) for side in SIDES)
    return pl.DataFrame(rows, schema).with_columns(unjudged)


def _pairs(records: pl.DataFrame, *group: str) -> dict[tuple[int, int], int]:
    """Twice the pairs within these groups, for each two sources that have any."""
    counts = records.lazy().group_by(*group, "value").agg(n=pl.len().cast(pl.Int64))
    a, b = pl.col("value"), pl.col("value_right")
    partners = pl.when(a == b).then(pl.col("n") - 1).otherwise(2 * pl.col("n_right"))
    sums = (
        counts.join(counts, on=list(group))
        .filter(a <= b)
        .group_by(a, b)
        .agg((pl.col("n") * partners).sum())
        .collect(engine="streaming")
    )
    return {(one, other): pairs for one, other, pairs in sums.iter_rows() if pairs}
