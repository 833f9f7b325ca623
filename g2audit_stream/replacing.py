"""Replace a side (`load`, `freeze`), or rebuild all that follows from the records (`repair`)."""

from collections.abc import Callable, Iterable

import polars as pl

from g2audit_stream import times
from g2audit_stream.audit.recount import recount
from g2audit_stream.audit.sides import SIDES, Side
from g2audit_stream.audit.state import RECORDS, is_late, side_columns
from g2audit_stream.errors import BadInput, Conflict
from g2audit_stream.store import derived
from g2audit_stream.store.generations import Staging, staging
from g2audit_stream.store.head import Head, Sample, SideState
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import decode

Progress = Callable[[str], None]

# An export's clock may be a little ahead of Redis's.
_CLOCK_SKEW_MS = 5000


def load(
    store: Store,
    side: Side,
    entity_map: pl.DataFrame,
    *,
    as_of: int | None = None,
    sample: Sample | None = None,
    progress: Progress,
) -> None:
    """With a `sample`, the entity map is as `estimate.labelled` gives it."""
    store.create()
    with staging(store) as stage:
        now = stage.old.link.now()
        _check_as_of(stage.head, side, as_of, now)
        _begin_side(stage.head, side, now, sample)
        stage.head.sides[side].as_of = as_of
        for topic in stage.head.topics_of(side):
            topic.id, topic.positions = None, {}
        # A first file does not say how old its records are. A later one brings arrivals.
        seen = (as_of or now) // 1000 if stage.head.totals.newer.records else 0
        records = _replaced(_stored_records(stage, progress), side, entity_map)
        in_newer = pl.col("newer").is_not_null()
        records = records.with_columns(pl.col("seen").fill_null(pl.when(in_newer).then(seen)))
        _rebuild(stage, records, progress, [_draws(entity_map)] if sample else [])


def freeze(store: Store, progress: Progress) -> None:
    with staging(store) as stage:
        head = stage.head
        if head.sides["newer"].lost:
            raise Conflict("the newer side has lost events: load it again before freezing it")
        if not head.totals.newer.records:
            raise Conflict("the newer side is empty, so freezing it would only erase the baseline")
        records = _stored_records(stage, progress)
        live = records.select("record", entity="newer", match_key="newer_key").drop_nulls("entity")
        _begin_side(head, "prior", stage.old.link.now(), None)
        _rebuild(stage, _replaced(records, "prior", live), progress)


def repair(store: Store, progress: Progress) -> None:
    with staging(store) as stage:
        _rebuild(stage, _stored_records(stage, progress), progress)


def _check_as_of(head: Head, side: Side, as_of: int | None, now: int) -> None:
    if as_of is None and head.topics_of(side):
        raise BadInput(
            f"the {side} side is read from Kafka, so say when the export began with --as-of TIME: "
            "events from that moment on are then read again"
        )
    if as_of is not None and as_of > now + _CLOCK_SKEW_MS:
        raise BadInput(f"--as-of {times.iso(as_of)} is in the future: check its time zone")


def _begin_side(head: Head, side: Side, now: int, sample: Sample | None) -> None:
    head.sides[side] = SideState(generation=head.generation, loaded_at=now)
    if side == "prior":
        head.sample = sample


def _draws(sample: pl.DataFrame) -> tuple[str, pl.DataFrame]:
    return "prior:drawn", sample.filter(pl.col("draws") > 0).select(field="record", value="draws")


def _stored_records(stage: Staging, progress: Progress) -> pl.DataFrame:
    progress("Reading the stored records")
    return decode(stage.old.whole("records"), RECORDS)


def _replaced(records: pl.DataFrame, side: Side, entity_map: pl.DataFrame) -> pl.DataFrame:
    loaded = entity_map.select("record", **{side: "entity", f"{side}_key": "match_key"})
    joined = records.drop(side_columns(side)).join(loaded, on="record", how="full", coalesce=True)
    rows = pl.concat([RECORDS.to_frame(), joined], how="diagonal")
    in_use = pl.any_horizontal(pl.col(*SIDES, *(f"{s}_changed" for s in SIDES)).is_not_null())
    return rows.filter(in_use)


def _rebuild(
    stage: Staging,
    records: pl.DataFrame,
    progress: Progress,
    more: Iterable[tuple[str, pl.DataFrame]] = (),
) -> None:
    progress(f"Counting {len(records):,} records")
    counted = recount(records, is_late(stage.head.labelled_at))
    stage.write([*derived.all_tables(records, counted), *more], progress)
    stage.head.totals = counted.totals
    # The pause has left a backlog, which the workers will measure.
    for topic in stage.head.topics.values():
        for position in topic.positions.values():
            position.target = None
    stage.switch()
