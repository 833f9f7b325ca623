"""Begin a run, say that all of it has been sent, and remove the records that it lacks."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from g2audit_stream.core.counts import Ints
from g2audit_stream.core.state import clear_side
from g2audit_stream.errors import Conflict
from g2audit_stream.pipeline.commit import PendingCommit, writing
from g2audit_stream.spelling import spelled
from g2audit_stream.store import runs
from g2audit_stream.store.schema import Head, RunState
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import Transaction, committing

_REMOVALS_PER_COMMIT = 10_000
_MARKS_KEPT = 20
# A partition that waits for a run's turn says so this often, or it would pass for stalled.
_WAITING_MS = 5000


def begin(store: Store, run: RunState) -> int:
    """Begin a run of events that do not come through Kafka, and return its number."""

    def work(transaction: Transaction) -> int:
        begun = transaction.head.begin_run(run, transaction.now)
        transaction.head.sequence += 1
        transaction.commit()
        return begun.number

    return committing(store, work)


def begin_at_mark(store: Store, run: RunState, partition: int, after: Mapping[int, int]) -> bool:
    """Whether the partition may be read past its mark.

    The run begins once its topic has been read up to the offsets `after`, and the run before it
    has been judged. So a backlog of several runs is taken one run at a time.
    """
    assert run.topic and run.mark
    name, mark = run.topic, run.mark

    def may_begin(head: Head) -> bool:
        is_being_judged = head.run and head.run.gap is None and head.is_run_sent
        return head.topics[name].has_read(after) and not is_being_judged

    def is_due(head: Head, now: int) -> bool:
        at = head.topics[name].positions.get(partition)
        has_waited = at is not None and now - at.read_at > _WAITING_MS
        return mark not in head.topics[name].marks and (may_begin(head) or has_waited)

    def work(transaction: Transaction) -> Head:
        head, now = transaction.head, transaction.now
        if is_due(head, now):
            topic = head.topics[name]
            topic.positions[partition].read_at = now
            if may_begin(head):
                head.begin_run(_named_apart(transaction, run), now)
                topic.marks = [*topic.marks, mark][-_MARKS_KEPT:]
                head.sequence += 1
            transaction.commit()
        return head

    with store.pinned() as connection:
        head, now = store.read_head(connection), connection.now()
    if is_due(head, now):
        head = committing(store, work)
    return mark in head.topics[name].marks


def _named_apart(transaction: Transaction, run: RunState) -> RunState:
    """After a load with an early --as-of, a run's name must still lead to its first judgement."""
    earlier = runs.ended(transaction.connection, transaction.store.keys, transaction.head)
    if any(each.mark == run.mark and not each.problem for each in earlier):
        return run.model_copy(update={"name": f"{run.name} (read again)"})
    return run


def end(store: Store, number: int, *, records: int | None, problem: str | None) -> None:
    """Nothing more will come. With a `problem`, what has come is not the whole run."""

    def work(transaction: Transaction) -> None:
        run = transaction.head.run
        if run is None or run.number != number:
            raise Conflict(
                f"run {number} is not arriving: {spelled('`g2audit runs`')} lists the runs"
            )
        if run.source != "http" and not problem:
            raise Conflict(f"run {number} did not begin by request, so it ends by itself")
        if not transaction.head.is_run_sent or run.gap is not None:
            run.until, run.gap, run.expected, run.problem = {}, None, records, problem
            transaction.commit()

    committing(store, work)


def shortfall(head: Head, run: RunState) -> str | None:
    """Why what has come is not the whole run, so that no record may leave for being absent."""
    if run.problem:
        return run.problem
    if run.records < (run.expected or 0):
        return f"only {run.records:,} of its {run.expected:,} records came"
    if run.removes and not run.records:
        return "it had no records"
    if run.removes and head.sides["newer"].form == "entity":
        return "the side takes whole-entity events, so only a load can remove what a run lacks"
    return None


def remove_lacking(store: Store, head: Head) -> None:
    """Take off the newer side each record that no event has named since the run began."""
    assert head.run
    with store.pinned() as connection:
        for numbers in _lacking(Tables(connection, store.keys, head), head.run.number):
            if not writing(store, partial(_remove, head, numbers), len(numbers)):
                return


def _lacking(tables: Tables, run: int) -> Iterator[Ints]:
    found = np.empty(0, np.int64)
    for part in tables.scan("records"):
        rows = part.rows("records")
        found = np.append(found, rows["number"][(rows["newer"] != 0) & (rows["newer_run"] != run)])
        if len(found) >= _REMOVALS_PER_COMMIT:
            yield found
            found = found[:0]
    if len(found):
        yield found


def _remove(scanned: Head, numbers: Ints, transaction: Transaction) -> bool:
    run = transaction.head.run
    if not run or not transaction.head.has_run_of(scanned):
        return False
    pending = PendingCommit(Tables.of(transaction), "newer", transaction.now)
    records = pending.state.records
    records.find(numbers)
    records.read()
    clear_side(records.after, "newer", np.flatnonzero(records.after["newer_run"] != run.number))
    pending.tally()
    run.removed += int((records.before["newer"] != records.after["newer"]).sum())
    pending.encode()
    transaction.commit(pending.commands)
    return True
