"""The report of a stored audit, from one scan of its records."""

from collections.abc import Callable
from dataclasses import replace

from g2audit_stream import times
from g2audit_stream.core import segmenting, spill
from g2audit_stream.core.attributes import Names, Values, parse_names
from g2audit_stream.core.change import Change, RunChange
from g2audit_stream.core.scores import Estimates, Figures
from g2audit_stream.core.scoring import figures, with_labels
from g2audit_stream.core.segments import BY_SOURCE
from g2audit_stream.core.state import is_late
from g2audit_stream.errors import BadInput, BeyondLog, Conflict
from g2audit_stream.queries import changes
from g2audit_stream.queries.runs import Run
from g2audit_stream.queries.segments import resolved
from g2audit_stream.queries.snapshot import Snapshot, read_snapshot
from g2audit_stream.reports.findings import examined
from g2audit_stream.reports.model import Changed, Report
from g2audit_stream.spelling import spelled
from g2audit_stream.store import attributes, runs
from g2audit_stream.store.consistent_scan import consistent_scan
from g2audit_stream.store.label_figure import follower_of
from g2audit_stream.store.schema import Head
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import TABLE_OF
from g2audit_stream.store.view import viewing


def of_audit(
    store: Store,
    *,
    by: Names = (),
    show: Names = (),
    run: str | None = None,
    since: int | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> Report:
    """The change is that of the latest run, unless another `run` or a moment is given."""
    if run is not None and since is not None:
        raise BadInput(spelled("give only one of --since and --run"))
    head = store.head()
    ways = [resolved(head, name) for name in parse_names(by)]
    shown = [attributes.named(head, name) for name in parse_names(show)]
    progress("Working out the change")
    changed = _of_run(store, run) if since is None else _since(store, since)

    columns = [name for name in ways if name not in BY_SOURCE]
    tables = [*TABLE_OF.values(), *[attributes.TABLE] * bool(columns)]
    taken = consistent_scan(store, tables, progress)
    if (taken.head.generation, taken.head.attributes) != (head.generation, head.attributes):
        raise Conflict(f"audit {store.audit} was reloaded meanwhile: try again")
    snapshot = _snapshot_at(store, taken.head)
    late = is_late(head.sample.labelled_at if head.sample else None)
    records = spill.Spool(
        part.select("record", "prior", "newer", match_key="newer_key", late=late)
        for part in taken.records()
    )
    values = taken.values(columns) if columns else None
    del taken

    def read(names: list[str]) -> list[Values]:
        rows = viewing(store, lambda view: attributes.read(view.tables, names))
        return [{name: row.get(name) for name in shown} for row in rows]

    progress("Finding the worst errors")
    segments = [
        row
        for name in ways
        for row in segmenting.segments(records, name, values, sample=bool(head.sample))
    ]
    judgement = follower_of(store).follow(store).judgement if snapshot.labels else None
    result = examined(store.audit, snapshot, records, segments, judgement, read)
    against = "its labels" if snapshot.scores.labels_only else "its baseline"
    return Report(f"Audit {store.audit}", against, [result], changed)


def _snapshot_at(store: Store, head: Head) -> Snapshot:
    """The stream runs on, so the counts are put back to those of the scan."""
    now = read_snapshot(store, exact=True)
    if now.generation != head.generation:
        raise Conflict(f"audit {store.audit} was reloaded meanwhile: try again")
    estimated, worst = now.scores.estimated, now.scores.worst_case_estimate
    estimates = Estimates(estimated, worst) if estimated else None
    counted = with_labels(figures(head.totals, estimates), now.labels)
    status = "updating" if head.run and now.status == "live" else now.status
    return replace(now, **vars(counted), sequence=head.sequence, status=status)


def _since(store: Store, moment: int) -> Changed:
    span = changes.since_time(store, moment)
    until = f", until run {span.arriving} began" if span.arriving else ""
    return Changed(
        f"Since {times.iso(moment)}{until}", changes.between(store, span.first, span.end)
    )


def _of_run(store: Store, name: str | None) -> Changed | None:
    """The change of the named run, or else of the latest that has ended, unless it is the first."""
    chosen = None if name is None else runs.find(store, name)
    with store.pinned() as connection:
        ended = runs.ended(connection, store.keys, store.read_head(connection))
        judged = (each for each in ended if each.snapshot)
        if not (chosen := chosen or next(judged, None)):
            return None
        earlier = next((each for each in judged if each.number < chosen.number), None)
    if chosen.is_first and name is None:
        return None
    own = Run.of(chosen)
    pairs: Change | RunChange
    try:
        pairs = changes.between(store, chosen.first, chosen.end)
    except BeyondLog:
        if own.change is None and name is not None:
            raise
        if own.change is None:
            return None
        pairs = own.change
    when = f"In run {own.name}" + f", which is {own.state}" * (own.state != "whole")
    before, after = earlier and Run.of(earlier).snapshot, own.snapshot
    if not (earlier and before and after and _baseline(before) == _baseline(after)):
        return Changed(when, pairs)
    return Changed(when, pairs, [(earlier.name, before), (own.name, after)])


def _baseline(figures: Figures) -> tuple[object, ...]:
    """Tells when two runs met different baselines, so that their scores cannot be compared."""
    pairs, labels = figures.pairs, figures.labels
    is_sample = figures.scores.estimated is not None
    return pairs.prior + (pairs.unjudged_prior or 0), is_sample, labels and labels.count
