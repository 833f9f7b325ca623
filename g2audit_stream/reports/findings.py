"""The worst findings and their first records, from all the records of both sides."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from g2audit_stream.core import ids, segmenting, spill
from g2audit_stream.core.attributes import Values
from g2audit_stream.core.counts import Counts, strangers_of
from g2audit_stream.core.labels import Judgement
from g2audit_stream.core.recount import Recount, recount
from g2audit_stream.core.recount_parts import PartCounts
from g2audit_stream.core.scores import Figures
from g2audit_stream.core.segments import DATA_SOURCE, Segment
from g2audit_stream.core.sides import OTHER, SIDES, Side
from g2audit_stream.queries.findings.categories import Error, category_of
from g2audit_stream.queries.findings.subjects import GIANT
from g2audit_stream.reports.model import Result, ShownFinding, ShownPart, ShownRecord

FINDINGS = 5  # of each kind
PARTS = 6  # of each finding
RECORDS = 12  # that its parts share between them

_SIDE_OF: dict[Error, Side] = {"joins": "newer", "splits": "prior"}
# Each list's side, and whether it is of a sample's strangers.
_KINDS: list[tuple[Side, bool]] = [("newer", False), ("newer", True), ("prior", False)]
_RECORD = pl.col("record")

ReadValues = Callable[[list[str]], list[Values]]
_Wanted = dict[str, Values]  # each compared record's attributes, which one read fills at the end


def examined(
    name: str,
    figures: Figures,
    records: pl.DataFrame | spill.Frames,
    segments: Sequence[Segment],
    judgement: Judgement | None,
    values: ReadValues,
) -> Result:
    """`records` has `record`, its `prior` and `newer` entity or null, `match_key` and `late`.

    `values` gives the attributes to show of a few of them.
    """
    frames = spill.spooled(records)
    kinds = [(side, strangers) for side, strangers in _KINDS if figures.strangers or not strangers]
    fits = spill.parts_for(4 * frames.size) == 1
    records = frames.whole() if fits else _around_the_worst(frames, kinds, judgement)
    counted = recount(records, pl.col("late"))
    wanted: _Wanted = {}
    findings = [
        finding
        for side, strangers in kinds
        for finding in _worst(records, counted, side, strangers, wanted)
    ]
    contradicted = {
        error: _contradicted(records, judgement, side, wanted) if judgement else []
        for error, side in _SIDE_OF.items()
    }
    for own, found in zip(wanted.values(), values(list(wanted)) if wanted else (), strict=True):
        own.update(found)
    segments = segments or _by_data_source(frames, sample=bool(figures.strangers))
    return Result(name, figures, segments, findings, contradicted)


def _around_the_worst(
    frames: spill.Frames, kinds: Sequence[tuple[Side, bool]], judgement: Judgement | None
) -> pl.DataFrame:
    """The records of the worst entities and of their neighbours, and those of the labels shown.

    Among these, the worst have the same counts, and no other entity is worse than it really is.
    """
    worst = {kind: list[pl.DataFrame]() for kind in kinds}
    for side, entities in PartCounts(frames, pl.col("late")):
        for (own, strangers), found in worst.items():
            if own == side:
                found.append(spill.compact(_most_damaged(entities, strangers)))
    is_worst = pl.any_horizontal(
        pl.col(side).is_in(_most_damaged(pl.concat(found), strangers)["entity"].implode())
        for (side, strangers), found in worst.items()
    )
    members = pl.concat(frames.where(is_worst))
    ends = [end for side in SIDES if judgement for pair in _pairs(judgement, side) for end in pair]
    is_near = (pl.col(side).is_in(members[side].unique().implode()) for side in SIDES)
    return pl.concat(frames.where(pl.any_horizontal(*is_near, _RECORD.is_in(ends))))


def _by_data_source(records: spill.Frames, *, sample: bool) -> list[Segment]:
    """For a report that names no segments, if there are several sources."""
    source = None
    for shared in filter(len, (rows.drop_nulls(SIDES)["record"] for rows in records)):
        source = source or shared[0].split(ids.PART)[0] + ids.PART
        if not shared.str.starts_with(source).all():
            return segmenting.segments(records, DATA_SOURCE, sample=sample)
    return []


def _most_damaged(entities: pl.DataFrame, strangers: bool) -> pl.DataFrame:
    counts = Counts.of(entities)
    damage = counts.damage
    if strangers:
        damage = counts.shared * strangers_of(counts.size, counts.shared, counts.late)
    order = ["damage", "entity"]
    worst = entities.with_columns(damage=damage).filter(damage > 0).top_k(FINDINGS, by=order)
    return worst.sort(order, descending=True)


def _pairs(judgement: Judgement, side: Side) -> list[tuple[str, ...]]:
    return judgement.labels.pairs(judgement.contradicted(side)[:FINDINGS]).rows()


def _worst(
    records: pl.DataFrame, counted: Recount, side: Side, strangers: bool, wanted: _Wanted
) -> Iterator[ShownFinding]:
    """In the order that `g2audit findings` lists them."""
    other, worst = OTHER[side], _most_damaged(counted.entities[side], strangers)
    judged = ~pl.col("late") if strangers else pl.col(other).is_not_null()
    members = records.filter(pl.col(side).is_in(worst["entity"].implode()))
    for row in worst.iter_rows(named=True):
        own = members.filter(pl.col(side) == row["entity"])
        named = own.filter(judged).rename({other: "entity"})
        parts = list(_parts(named, counted.entities[other], wanted))
        yield ShownFinding(
            "strangers" if strangers else category_of(side, row["degree"], row["wide_neighbours"]),
            side,
            pl.select(ids.plain(pl.lit(row["entity"]))).item(),
            **{name: row[name] for name in ("size", "shared", "degree", "damage")},
            parts=parts,
            unshown=_unshown(own, parts, wanted),
        )


def _unshown(members: pl.DataFrame, parts: Sequence[ShownPart], wanted: _Wanted) -> list[Values]:
    shown = {(each.data_source, each.record_id) for part in parts for each in part.records}
    first = _shown(members.bottom_k(GIANT, by=_RECORD), wanted)
    return [each.attributes for each in first if (each.data_source, each.record_id) not in shown]


def _parts(members: pl.DataFrame, entities: pl.DataFrame, wanted: _Wanted) -> Iterator[ShownPart]:
    """The largest first, and then any strangers. Ties go by record, so entity ids do not matter."""
    entity = pl.col("entity")
    parts = (
        members.group_by("entity")
        .agg(_RECORD.min(), count=pl.len())
        .sort(entity.is_null(), "count", "record", descending=[True, True, False])
        .head(PARTS)
        .sort(entity.is_null(), maintain_order=True)
        .with_columns(name=ids.entity_id_of(entity))
    )
    members = members.filter(entity.is_in(parts["entity"].implode(), nulls_equal=True))
    sizes = dict(entities.filter(entity.is_in(parts["entity"].implode()))["entity", "size"].rows())
    for part, _, count, name in parts.iter_rows():
        first = members.filter(entity.eq_missing(part)).bottom_k(RECORDS // len(parts), by=_RECORD)
        yield ShownPart(name, sizes.get(part, 0), count, _shown(first.sort(_RECORD), wanted))


def _contradicted(
    records: pl.DataFrame, judgement: Judgement, side: Side, wanted: _Wanted
) -> list[list[ShownRecord]]:
    pairs = _pairs(judgement, side)
    ends = pl.DataFrame({"record": [end for pair in pairs for end in pair]}, {"record": pl.String})
    known = records.filter(_RECORD.is_in(ends["record"].implode()))
    shown = _shown(ends.join(known, "record", "left", maintain_order="left"), wanted)
    return [shown[at : at + 2] for at in range(0, len(shown), 2)]


def _shown(records: pl.DataFrame, wanted: _Wanted) -> list[ShownRecord]:
    rows = records.select(
        source=ids.data_source_of(_RECORD),
        id=ids.record_id_of(_RECORD),
        key=ids.plain(pl.col("match_key")),
    )
    found = zip(rows.iter_rows(), records["record"], strict=True)
    return [
        ShownRecord(source, name, key, wanted.setdefault(record, {}))
        for (source, name, key), record in found
    ]
