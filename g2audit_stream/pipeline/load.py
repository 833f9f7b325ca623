"""Replace a side (`load`, `freeze`), or rebuild all that follows from the records (`repair`)."""

from collections.abc import Callable, Iterable

import polars as pl

from g2audit_stream import times
from g2audit_stream.core.matches_only import outright, with_implied, without_implied
from g2audit_stream.core.recount import recount
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.state import CLAIMANTS, RECORDS, is_late, side_columns
from g2audit_stream.errors import BadInput, Conflict, Torn
from g2audit_stream.formats.files.respellings import note_respellings
from g2audit_stream.logs import log
from g2audit_stream.pipeline import keeping
from g2audit_stream.store import derived
from g2audit_stream.store.edit import Edit
from g2audit_stream.store.generations import Staging, staging
from g2audit_stream.store.head import Head, Sample, SideState
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import decode
from g2audit_stream.store.transaction import TORN, whole_head

Progress = Callable[[str], None]

# An export's clock may be a little ahead of Redis's.
_CLOCK_SKEW_MS = 5000


def load_side(
    store: Store,
    side: Side,
    entity_map: pl.DataFrame,
    *,
    as_of: int | None = None,
    sample: Sample | None = None,
    matches_only: bool = False,
    discard: bool = False,
    progress: Progress,
) -> None:
    """With a `sample`, the entity map is as `estimate.labelled` gives it.

    `discard` drops the work that `keeping` would keep, or refuse to lose.
    """
    store.create()
    repair_if_torn(store)
    with staging(store) as stage:
        now = stage.old.connection.now()
        _check_as_of(stage.head, side, as_of, now)
        records = without_implied(_stored_records(stage, progress))
        later, more = records.clear(), [_draws(entity_map)] if sample else []
        if side == "prior" and not discard:
            corrected = keeping.corrections(store, stage.old, records, entity_map)
            more.append(("prior:corrected", corrected))
        if as_of is not None and not discard:
            later = keeping.later_events(stage.head, side, records, as_of)
        _begin_side(stage.head, side, now, sample)
        stage.head.sides[side].as_of = as_of
        stage.head.sides[side].matches_only = matches_only
        if side == "prior" and _is_same_baseline(stage, records, entity_map):
            stage.head.reloaded = stage.old.head.baseline  # so the alert rules forget nothing
        for topic in stage.head.topics_of(side):
            topic.start_afresh()
        # A first file does not say how old its records are. A later one brings arrivals.
        seen = (as_of or now) // 1000 if stage.head.totals.newer.records else 0
        records = _replaced(records, side, entity_map)
        note_respellings(records, prior="the prior side", newer="the newer side")
        if len(later):
            records = pl.concat([records.join(later, on="record", how="anti"), later])
        in_newer = pl.col("newer").is_not_null()
        records = records.with_columns(pl.col("seen").fill_null(pl.when(in_newer).then(seen)))
        records = with_implied(records, stage.head.matches_only)
        _rebuild(stage, records, progress, more)


def freeze(store: Store, progress: Progress) -> None:
    repair_if_torn(store)
    with staging(store) as stage:
        head = stage.head
        if head.sides["newer"].lost:
            raise Conflict("the newer side has lost events: load it again before freezing it")
        if not head.totals.newer.records:
            raise Conflict("the newer side is empty, so freezing it would only erase the baseline")
        records = _stored_records(stage, progress)
        live = records.drop_nulls("newer").select(
            "record", entity=outright(pl.col("newer")), match_key="newer_key"
        )
        _begin_side(head, "prior", stage.old.connection.now(), None)
        _rebuild(stage, _replaced(records, "prior", live), progress)


def repair(store: Store, progress: Progress) -> None:
    with staging(store) as stage:
        records = _stored_records(stage, progress)
        mended = [edit for side in SIDES for edit in _mended_claims(stage, side, records)]
        _rebuild(stage, records, progress, edits=mended)


def repair_if_torn(store: Store) -> None:
    """The records can be trusted: the torn commit's events are read again, and rewrite theirs."""
    try:
        whole_head(store)
    except Torn:
        repair(store, lambda step: None)
        log.warning("Repaired audit %s: %s", store.audit, TORN)


def _mended_claims(stage: Staging, side: Side, records: pl.DataFrame) -> Iterable[Edit]:
    """These two tables outlive a generation, so they are edited in the switch."""
    claimants = stage.old.whole(f"{side}:claimants")
    stored = {f"{side}:claimants": claimants, f"{side}:losing": stage.old.whole(f"{side}:losing")}
    for table, right in derived.claim_tables(side, records, decode(claimants, CLAIMANTS)):
        wrong = right.join(stored[table], on=["field", "value"], how="anti")
        extra = stored[table].join(right, on="field", how="anti")
        yield Edit(table, wrong["field"], wrong["value"], extra["field"])


def _check_as_of(head: Head, side: Side, as_of: int | None, now: int) -> None:
    if as_of is None and any(not topic.detached for topic in head.topics_of(side)):
        raise BadInput(
            f"the {side} side is read from Kafka, so say when the export began with --as-of TIME: "
            "events from that moment on are then read again"
        )
    if as_of is not None and as_of > now + _CLOCK_SKEW_MS:
        raise BadInput(f"--as-of {times.iso(as_of)} is in the future: check its time zone")


def _is_same_baseline(stage: Staging, records: pl.DataFrame, entity_map: pl.DataFrame) -> bool:
    """Whether the prior side is declared, drawn and grouped as before, under any entity ids."""
    old, new = stage.old.head, stage.head
    stored = records.select("record", "prior").drop_nulls()
    if (old.sample, old.matches_only, len(stored)) != (
        new.sample,
        new.matches_only,
        len(entity_map),
    ):
        return False
    if new.sample:
        table, draws = _draws(entity_map)
        if not stage.old.whole(table).sort("field").equals(draws.cast(pl.String).sort("field")):
            return False
    both = stored.join(entity_map.select("record", "entity"), on="record")
    cells = both.select("prior", "entity").unique()
    return len(both) == len(stored) and all(side.is_unique().all() for side in cells)


def _begin_side(head: Head, side: Side, now: int, sample: Sample | None) -> None:
    head.sides[side] = SideState(generation=head.generation, loaded_at=now)
    if side == "prior":
        head.sample, head.reloaded = sample, None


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
    edits: Iterable[Edit] = (),
) -> None:
    progress(f"Counting {len(records):,} records")
    counted = recount(records, is_late(stage.head.labelled_at))
    stage.write([*derived.all_tables(records, counted), *more], progress)
    stage.head.totals = counted.totals
    stage.switch(edits)
