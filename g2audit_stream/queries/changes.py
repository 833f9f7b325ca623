"""What changed on the newer side of a live audit over a span of its change log.

The span is judged against the prior side as it is now. The log gives the records that moved, and
the stored counts those that stayed beside them, so the cost follows the moves since the span began.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import polars as pl

from g2audit_stream import times
from g2audit_stream.core import spill
from g2audit_stream.core.change import LISTED, Change, RunChange
from g2audit_stream.core.columns import HashFilter
from g2audit_stream.core.ids import PART, STRANGERS
from g2audit_stream.core.matches_only import outright
from g2audit_stream.core.regrouping import MOVES, Regrouping, Unlisted, id_map
from g2audit_stream.core.sides import Side
from g2audit_stream.errors import BadInput, BeyondLog, Conflict, Outpaced
from g2audit_stream.formats.changes import check_replaceable
from g2audit_stream.formats.files.writer import write_table
from g2audit_stream.spelling import spelled
from g2audit_stream.store import change_log, log_frames, past, runs
from g2audit_stream.store.consistent_scan import consistent_scan
from g2audit_stream.store.renumbering import regrouped
from g2audit_stream.store.schema import LogState
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import TABLE_OF, Tables

_ATTEMPTS = 5
_WORK = 8
_PLACE = ("record", "prior", "entry", "now")
# The alert rules first see a fault a look or two after it began.
_UNSEEN_MS = 2000


@dataclass(frozen=True)
class LoggedChange(Change):
    """A `Change` between the times `since` and `until`. The log goes back to `earliest`."""

    since: str | None  # the time of the span's first commit, and of its last; null with none
    until: str | None
    earliest: str | None  # that can be asked about; null if the log has the audit's whole life
    arriving: str | None  # the name of a run that is left out, since it has not all come


class Span(NamedTuple):
    """Entries of the change log."""

    first: int
    end: int | None = None  # the one after its last, or None for all up to now
    arriving: str | None = None  # the run that it stops short of


def of_run(store: Store, name: str) -> Span:
    run = runs.find(store, name)
    if run.snapshot is None:
        why = f"was never judged, as {run.problem}" if run.problem else "is still arriving"
        raise Conflict(f"run {run.number} {why}: {spelled('`g2audit runs`')} lists the runs")
    if run.is_first and run.source == "load":
        raise BeyondLog(
            f"run {run.number} came when the newer side was first loaded, so it has no earlier "
            f"result to differ from: {spelled('`g2audit runs`')} has its scores"
        )
    return Span(run.first, run.end)


def since_time(store: Store, moment: int | None) -> Span:
    """The span from `moment` to now. With no moment, all that the log holds."""
    with store.pinned() as connection:
        tables = Tables(connection, store.keys, store.read_head(connection))
        if moment is not None and moment > connection.now():
            raise BadInput(f"{times.iso(moment)} is in the future: check its time zone")
        held = tables.head.log.whole_from
        first = held if moment is None else change_log.first_since(tables, moment)
        return _with_whole_runs(tables, first, held)


def since_fault(store: Store, seen: int, unjudged: int | None) -> Span:
    """From before the commits that the alert rules saw at that moment, however late they looked.

    `unjudged` is the first entry that they had yet to judge when they found the fault.
    """
    with store.pinned() as connection:
        tables = Tables(connection, store.keys, store.read_head(connection))
        log = tables.head.log
        latest = change_log.entry(tables, change_log.first_since(tables, seen) - 1)
        began = min(seen - _UNSEEN_MS, latest.header.time if latest else seen)
        first = change_log.first_since(tables, max(began, log.whole_since))
        if unjudged is not None:
            first = min(first, max(unjudged, log.whole_from))
        return _with_whole_runs(tables, first, 0)


def _with_whole_runs(tables: Tables, first: int, least: int) -> Span:
    """From about entry `first` to now. Half a run is no state that the engine ever had.

    A run that is under way at `first` is taken in, unless it began before entry `least` or only
    filled the side. One that is arriving is left out.
    """
    head = tables.head
    run = next(
        (r for r in runs.ended(tables.connection, tables.keys, head) if r.first <= first), None
    )
    if run and run.end and first < run.end:
        first = run.end if run.is_first or run.first < least else run.first
    if head.run:
        return Span(first, max(first, head.run.first), head.run.name)
    return Span(first, head.log.next)


def report(
    store: Store,
    span: Span,
    limit: int = LISTED,
    broken: str | Path | None = None,
    ids: str | Path | None = None,
) -> LoggedChange:
    """Also writes the `broken` records, and the map of `ids`, where they are given a file."""
    check_replaceable(broken, ids)
    found, log = _regrouped(store, span.first, span.end)
    end = span.end or log.next
    if broken is not None:
        write_table(found.broken_records(), broken)
    if ids is not None:
        every = spill.Spool(_all_records(store, span.first, end))
        write_table(id_map(every), ids)
    with store.pinned() as connection:
        tables = Tables(connection, store.keys, store.read_head(connection))
        ends = [
            change_log.entry(tables, n) if span.first < end else None for n in (span.first, end - 1)
        ]
    since, until = (times.iso(each.header.time) if each else None for each in ends)
    earliest = times.iso(log.whole_since) if log.whole_since else None
    change = vars(found.change(limit))
    return LoggedChange(
        **change, since=since, until=until, earliest=earliest, arriving=span.arriving
    )


def between(store: Store, first: int, end: int | None = None, limit: int = LISTED) -> Change:
    """From before entry `first` to before entry `end`, or to now. Raises `BeyondLog`."""
    return _regrouped(store, first, end)[0].change(limit)


def counts_between(store: Store, first: int, end: int | None = None) -> RunChange:
    """The counts of `between`. They cost little for a record that only arrived."""
    found = _regrouped(store, first, end, counts_judged=False)[0].change()
    return RunChange(**{each.name: getattr(found, each.name) for each in fields(RunChange)})


def _regrouped(
    store: Store, first: int, end: int | None, *, counts_judged: bool = True
) -> tuple[Regrouping, LogState]:
    with store.pinned() as connection:
        for _ in range(_ATTEMPTS):
            tables = Tables(connection, store.keys, store.read_head(connection))
            log = tables.head.log
            with suppress(past.Rebuilt):
                return _regrouping(tables, first, end or log.next, counts_judged), log
    raise Outpaced(store.audit)


def _regrouping(tables: Tables, first: int, end: int, counts_judged: bool) -> Regrouping:
    """Only the count of judged records needs every arrival's prior entity."""
    head = tables.head
    span = regrouped(tables, first, end)
    moves, shared, ends, arrivals = (spill.Spool() for _ in range(4))
    records, judged, arrived = head.totals.newer.records, head.totals.newer.shared, 0
    # A record that has arrived was in no pair, so it is only counted.
    is_new = pl.col("before").is_null()
    for touched in log_frames.net_moves(span.logged, end):
        records -= touched["now"].count()
        if not counts_judged and "newer" not in head.matches_only:
            arrived += touched.filter(is_new)["after"].count()
            arrivals.add(spill.compact(touched.filter(is_new).select(_PLACE).drop_nulls("now")))
            touched = touched.filter(~is_new)
        touched = _with_priors(tables, touched)
        listed = _cells_of(touched)
        judged -= len(listed.filter(pl.col("prior") != STRANGERS))
        own = _completed(touched, head.matches_only).select(*MOVES)
        own = own.with_columns(outright(pl.col("before", "after")))
        arrived += own.filter(is_new)["after"].count()
        own = spill.compact(own.filter(~is_new))
        moves.add(own)
        shared.add(listed)
        ends.add(_cells_left_and_entered(own))
    hashes = (part["newer"].hash().to_numpy() for part in ends)
    wanted = HashFilter(hashes, min(ends.rows, spill.piece_bytes() // 2))

    def near(parts: spill.Frames, entity: str) -> Iterator[pl.DataFrame]:
        for part in parts.drain():
            yield spill.compact(part.filter(wanted.may_have(part[entity].hash().to_numpy())))

    shared = spill.Spool(near(shared, "newer"))
    for part in near(arrivals, "now"):
        shared.add(_cells_of(_with_priors(tables, part)))
    stayed = spill.Spool(
        spill.compact(span.without_left_out(_stayed(tables, *part), "entity"))
        for part in spill.together("newer", _WORK, ends, shared)
    )
    return Regrouping(moves, Unlisted(records, judged, stayed, span.renamed, arrived))


def _with_priors(tables: Tables, touched: pl.DataFrame) -> pl.DataFrame:
    return past.with_strangers(tables, past.with_priors(tables, touched), "prior")


def _cells_of(touched: pl.DataFrame) -> pl.DataFrame:
    return touched.select("prior", newer="now").drop_nulls()


def _completed(moves: pl.DataFrame, matches_only: list[Side]) -> pl.DataFrame:
    """A matches-only side has each record that is listed elsewhere, unless an event deleted it."""
    if "newer" in matches_only:
        before, after, prior = map(_if_listed, ("before", "after", "prior"))
        alone = pl.when(pl.coalesce(before, after, prior).is_not_null()).then("record")
        moves = moves.with_columns(
            before=pl.coalesce(before, alone),
            after=pl.coalesce(after, pl.when(~pl.col("is_deleted")).then(alone)),
        )
    if "prior" in matches_only:
        left_out = pl.when(~pl.col("is_deleted_prior")).then("record")
        moves = moves.with_columns(pl.col("prior").fill_null(left_out))
    return moves


def _if_listed(name: str) -> pl.Expr:
    """Null for a record that is only implied."""
    return pl.when(~pl.col(name).str.ends_with(PART)).then(name)


def _all_records(store: Store, first: int, end: int) -> Iterator[pl.DataFrame]:
    """Every record's entity `before` and `after`. Unlike the rest, this reads the whole audit."""
    taken = consistent_scan(store, TABLE_OF.values(), lambda step: None)
    with store.pinned() as connection:
        logged = spill.Spool(log_frames.parts(Tables(connection, store.keys, taken.head), first))
    net = log_frames.net_moves(logged, end)
    moved = spill.Spool(part.select("record", "before", "after") for part in net)
    stored = spill.Spool(part.select("record", "newer") for part in taken.records())
    del taken, logged
    for own, every in spill.together("record", _WORK, moved, stored):
        yield own.drop("record")
        yield every.join(own, "record", "anti").select(before="newer", after="newer")


def _cells_left_and_entered(moves: pl.DataFrame) -> pl.DataFrame:
    moved = moves.drop_nulls("prior").filter(pl.col("before") != pl.col("after"))
    ends = pl.concat(moved.select("prior", newer=when) for when in ("before", "after"))
    return ends.filter(~pl.col("newer").str.contains(PART, literal=True))


def _stayed(tables: Tables, wanted: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    """STAYED rows, for all the `wanted` cells of some newer entities.

    `listed` has the present cell of each record in those that the stored counts include.
    """
    counted = past.cells(tables, wanted.unique())
    in_cell, in_entity = (listed.group_by(by).len() for by in (["prior", "newer"], "newer"))
    listed_here = pl.col("len").fill_null(0)
    cells = counted.join(in_cell, ["prior", "newer"], "left").select(
        "prior", "newer", "shared", records=pl.col("cell") - listed_here
    )
    rest = (
        cells.group_by("newer")
        .agg(pl.first("shared"), pl.sum("records"))
        .join(in_entity, "newer", "left")
        .select(
            pl.lit("").alias("prior"),
            "newer",
            records=pl.col("shared") - pl.col("records") - listed_here,
        )
    )
    both = pl.concat([cells.drop("shared"), rest]).rename({"newer": "entity"})
    return both.filter(pl.col("records") > 0)
