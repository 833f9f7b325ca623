"""Replace a side (`load`, `freeze`), or rebuild all that follows from the records (`repair`)."""

from collections.abc import Callable
from functools import partial

import polars as pl

from g2audit_stream import times
from g2audit_stream.core.matches_only import with_implied, without_implied
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.spill import Frames, Parts, Spool, spooled
from g2audit_stream.errors import BadInput, Conflict, Torn
from g2audit_stream.logs import log
from g2audit_stream.pipeline import rebuild
from g2audit_stream.pipeline.logged import LoadLog
from g2audit_stream.pipeline.replacing import Frozen, Loaded
from g2audit_stream.spelling import spelled
from g2audit_stream.store import attributes
from g2audit_stream.store.consistent_scan import Progress
from g2audit_stream.store.generations import Staging, staging
from g2audit_stream.store.numbered import claims_of
from g2audit_stream.store.redis.pinned import milliseconds
from g2audit_stream.store.schema import Head, Lost, RunState, Sample, SideState
from g2audit_stream.store.store import Store
from g2audit_stream.store.transaction import TORN, whole_head

_UNNAMED = "damage to the stored entities lost some of their ids"
# An export's clock may be a little ahead of Redis's.
_CLOCK_SKEW_MS = 5000


def load_side(
    store: Store,
    side: Side,
    entity_map: pl.DataFrame | Frames,
    *,
    as_of: int | None = None,
    sample: Sample | None = None,
    matches_only: bool = False,
    discard: bool = False,
    run: str | None = None,
    shown: pl.DataFrame | Frames | None = None,
    progress: Progress,
) -> None:
    """With a `sample`, the entity map is as `estimate.labelled` gives it.

    `discard` drops the work that `keeping` would keep, or refuse to lose. `shown` has attributes.
    A `run` names the load of a newer side, which is then left to be judged.
    """
    loaded = spooled(entity_map)
    store.create()
    repair_if_torn(store)
    _check_as_of(store, store.head(), side, as_of)
    with staging(store, side, rereads=as_of is not None) as stage:
        stored = rebuild.scan(stage, progress, loaded)

        def replace_side(head: Head) -> None:
            _check_as_of(store, head, side, as_of)
            _begin_side(head, side, stage.now, sample)
            head.sides[side].as_of, head.sides[side].matches_only = as_of, matches_only
            for topic in head.topics_of(side):
                topic.start_afresh()

        stage.change(replace_side)
        progress(f"Joining {loaded.rows:,} records to the stored ones")
        given = None
        if shown is not None:
            kept = map(partial(attributes.keep, stage.head), spooled(shown))
            given = Parts.of(kept, "record", stored.count)
        records = Loaded(stage, stored, side, loaded, as_of, discard=discard)
        written = rebuild.write_tables(stage, records, stored.count, progress)
        if run is not None:
            removed = records.checks.removed
            counted = RunState(
                name=run, source="load", until={}, records=loaded.rows, removed=removed
            )
            stage.change(partial(_begin_run, stage, counted))
        rebuild.finish(stage, stored, written, records.log, progress, given)


def freeze(store: Store, progress: Progress) -> None:
    def begin_prior(stage: Staging, head: Head) -> None:
        if head.sides["newer"].lost:
            raise Conflict("the newer side has lost events: load it again before freezing it")
        _begin_side(head, "prior", stage.now, None)

    def check(head: Head) -> None:
        if head.run:
            raise Conflict(f"run {head.run.number} is arriving: freeze it once it has ended")
        if not head.totals.newer.records:
            raise Conflict("the newer side is empty, so freezing it would only erase the baseline")

    repair_if_torn(store)
    with staging(store, "prior") as stage:
        stage.change(partial(begin_prior, stage))
        check(stage.began)
        stored = rebuild.scan(stage, progress)
        check(stored.head)
        records = Frozen(stage, stored)
        written = rebuild.write_tables(stage, records, stored.count, progress)
        rebuild.finish(stage, stored, written, LoadLog(stage), progress)


def repair(
    store: Store, progress: Progress, change: Callable[[Head], None] = lambda head: None
) -> None:
    """`change` may declare a side matches-only, or drop attributes."""
    with staging(store) as stage:
        stage.change(change)
        stored = rebuild.scan(stage, progress)
        claims = {
            side: Spool(claims_of(stored.rows(side, part)) for part in range(stored.count))
            for side in SIDES
        }
        records, matches_only = stored.records(), stage.head.matches_only
        if matches_only != stage.began.matches_only:
            records = records.map(lambda part: with_implied(without_implied(part), matches_only))
        numbered = rebuild.FromText(stage, records, claims, stored.count)
        for side in stored.unnamed:  # events could not find those entities
            stage.change(partial(_lose_names, side))
        written = rebuild.write_tables(stage, numbered, stored.count, progress)
        rebuild.finish(stage, stored, written, LoadLog(stage), progress)


def declare_matches_only(store: Store, side: Side, progress: Progress) -> None:
    """The side gains each record that only the other has, standing alone."""
    repair(store, progress, lambda head: setattr(head.sides[side], "matches_only", True))


def repair_if_torn(store: Store) -> None:
    """The records can be trusted: the torn commit's events are read again, and rewrite theirs."""
    try:
        whole_head(store)
    except Torn:
        repair(store, lambda step: None)
        log.warning("Repaired audit %s: %s", store.audit, TORN)


def _check_as_of(store: Store, head: Head, side: Side, as_of: int | None) -> None:
    if as_of is None and any(not topic.detached for topic in head.topics_of(side)):
        raise BadInput(
            f"the {side} side is read from Kafka, so say when the export began with "
            f"{spelled('--as-of TIME')}: "
            "events from that moment on are then read again"
        )
    if as_of is not None and as_of > milliseconds(store.call("TIME")) + _CLOCK_SKEW_MS:
        raise BadInput(
            f"{spelled('--as-of')} {times.iso(as_of)} is in the future: check its time zone"
        )


def _begin_run(stage: Staging, run: RunState, head: Head) -> None:
    """Begin the load's run at the scan, since its log entries start from the side as scanned."""
    begun = head.begin_run(run, stage.now)
    begun.first = min(begun.first, stage.began.log.next)
    begun.is_first |= not stage.began.totals.newer.records


def _begin_side(head: Head, side: Side, now: int, sample: Sample | None) -> None:
    head.sides[side] = SideState(generation=head.generation, loaded_at=now)
    if side == "prior":
        head.sample, head.reloaded = sample, None


def _lose_names(side: Side, head: Head) -> None:
    head.sides[side].lose(Lost(topic="-", reason=_UNNAMED))
