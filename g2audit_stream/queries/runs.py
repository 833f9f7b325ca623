"""List an audit's runs, and judge each one when all of it has come."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Literal

import orjson

from g2audit_stream import times
from g2audit_stream.arguments import checked
from g2audit_stream.core.change import RunChange
from g2audit_stream.errors import AuditError, BadInput, BeyondLog, Conflict
from g2audit_stream.logs import log
from g2audit_stream.queries import history
from g2audit_stream.queries.snapshot import Snapshot, read_snapshot
from g2audit_stream.store import runs, sightings
from g2audit_stream.store.lease import Lease
from g2audit_stream.store.runs import check_run_name
from g2audit_stream.store.schema import Head, RunSource, RunState, parsed
from g2audit_stream.store.store import Store
from g2audit_stream.store.transaction import Transaction, committing
from g2audit_stream.tabular import Rows, Tabular

_LEASE_SECONDS = 5.0
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Run(Tabular):
    """One complete result of the engine, with its `snapshot` and its `change` from the last."""

    number: int
    name: str
    source: RunSource
    state: Literal["arriving", "whole", "unfinished"]
    problem: str | None  # why it is unfinished
    began: str
    ended: str | None
    records: int  # that it named
    removed: int  # that it lacked
    snapshot: Snapshot | None  # null while it arrives, or if another overtook it
    change: RunChange | None  # from the run before; null for a first, or if it is BeyondLog

    @classmethod
    def of(cls, run: RunState) -> Run:
        return cls(
            number=run.number,
            name=run.name,
            source=run.source,
            state="arriving" if run.ended is None else "unfinished" if run.problem else "whole",
            problem=run.problem,
            began=times.iso(run.began),
            ended=None if run.ended is None else times.iso(run.ended),
            records=run.records,
            removed=run.removed,
            snapshot=parsed(Snapshot, orjson.dumps(run.snapshot)) if run.snapshot else None,
            change=RunChange(**run.change) if run.change else None,
        )


@checked
class Runs:
    """One audit's runs."""

    def __init__(self, store: Store, progress: Callable[[str], None]) -> None:
        self._store, self._progress = store, progress

    def list(self, limit: int = 100) -> Rows[Run]:
        """Up to `limit` runs, the latest first."""
        if limit < 0:
            raise BadInput("limit cannot be negative")
        with self._store.pinned() as connection:
            every = runs.every(connection, self._store.keys, self._store.read_head(connection))
            return Rows([Run.of(each) for each in islice(every, limit)], Run)

    def get(self, name: str | int) -> Run:
        """The latest of this name, or the one of this number."""
        return Run.of(runs.find(self._store, f"#{name}" if isinstance(name, int) else name))

    def begin(self, name: str, *, removes: bool = True) -> Run:
        """The events that are sent from now on are one run, until `end`.

        With `removes`, the records that it lacks then leave the newer side.
        """
        from g2audit_stream.pipeline.runs import begin

        run = RunState(name=check_run_name(name), source="http", removes=removes)
        self._store.create()
        settle(self._store, self._progress)
        return self.get(begin(self._store, run))

    def end(self, number: int, *, records: int | None = None) -> Run:
        """Judge the run. If it named fewer than `records`, it is unfinished, and removes none."""
        return self._end(number, records, None)

    def abandon(self, number: int | None = None) -> Run:
        """Stop waiting for the run that is arriving, and judge the figures as they stand."""
        if number is None:
            if (run := self._store.head().run) is None:
                raise Conflict(f"no run of audit {self._store.audit} is arriving")
            number = run.number
        return self._end(number, None, "it was abandoned")

    @contextmanager
    def sending(self, name: str, *, removes: bool = True) -> Iterator[None]:
        """`begin` and `end` around a block. If that raises, the run is left to be sent again."""
        run = self.begin(name, removes=removes)
        yield
        self.end(run.number)

    def _end(self, number: int, records: int | None, problem: str | None) -> Run:
        from g2audit_stream.pipeline.runs import end

        if self.get(number).snapshot is None:  # else this repeats a request
            end(self._store, number, records=records, problem=problem)
            settle(self._store, self._progress)
        return self.get(number)


def settle(store: Store, progress: Callable[[str], None]) -> None:
    """If all of a run has come, see it judged, here or by a worker."""
    while not judge_if_due(store, progress):
        time.sleep(_POLL_SECONDS)


def judge_if_due(store: Store, progress: Callable[[str], None] = lambda step: None) -> bool:
    """False if a run that has all come is still to be judged."""
    head = store.head()
    if not head.run or not _has_come(store, head, head.run):
        return True
    lease = Lease(store, store.keys.of("runs:judge"), _LEASE_SECONDS)
    if not lease.take():
        return False
    with lease.kept():
        return store.head().has_run_of(head) and _judge(store, head, head.run, progress)


def _has_come(store: Store, head: Head, run: RunState) -> bool:
    if not head.is_run_sent:
        return False
    if run.gap is None or run.topic not in head.attached:
        return True
    # A stream that has stalled is quiet too.
    with store.pinned() as connection:
        seen = sightings.since(store, connection, [run.topic], run.event_at + run.gap)
    return sightings.are_read({run.topic: head.topics[run.topic]}, seen)


def _judge(store: Store, head: Head, run: RunState, progress: Callable[[str], None]) -> bool:
    """Commits may go on meanwhile. Each step can be repeated by whoever takes over."""
    from g2audit_stream.pipeline.load import declare_matches_only
    from g2audit_stream.pipeline.runs import remove_lacking, shortfall
    from g2audit_stream.queries import changes

    problem = shortfall(head, run)
    if run.matches_only and not problem and not head.sides["newer"].matches_only:
        declare_matches_only(store, "newer", progress)
        return False  # the next look sees the new tables
    if run.removes and not problem:
        progress("Removing the records that the run lacks")
        remove_lacking(store, head)
    end, change = store.head().log.next, None
    if not run.is_first:
        progress("Comparing the run with the one before")
        try:
            change = asdict(changes.counts_between(store, run.first, end))
        except BeyondLog as error:
            log.warning("Run %d has scores, but no fixed and broken pairs: %s", run.number, error)
    snapshot = read_snapshot(store, exact=True)
    status = "live" if snapshot.status == "updating" else snapshot.status
    snapshot = replace(snapshot, status=status, stream=replace(snapshot.stream, run=None))

    def close(transaction: Transaction) -> bool:
        now = transaction.head
        ended = now.run
        if not ended or not now.has_run_of(head) or (ended.gap and ended.event_at != run.event_at):
            return False
        now.sequence += 1
        now.run, now.run_ended = None, now.sequence
        ended.ended, ended.sequence, ended.end = transaction.now, now.sequence, end
        ended.problem, ended.change = problem, change
        ended.snapshot = orjson.loads(orjson.dumps(snapshot))
        transaction.commit([*runs.storing(store.keys, ended), *landmark])
        return True

    landmark = history.keeping(store, snapshot, [run.began])
    if not committing(store, close):
        return False
    if problem:
        log.warning("Run %d of audit %s is unfinished: %s", run.number, store.audit, problem)
    with suppress(AuditError):
        history.record(store, snapshot)
    return True
