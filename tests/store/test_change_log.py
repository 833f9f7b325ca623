"""The change log keeps within its size and its age, and its reader learns of what it missed."""

import orjson

from g2audit_stream.alerts.unread import read_on
from g2audit_stream.core.assign import Events
from g2audit_stream.formats.events.decode import decode
from g2audit_stream.pipeline.commit import Delivery, commit
from g2audit_stream.store import change_log
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import committing
from tests.helpers import assignments, edit_head


def delivery(number):
    values = [*map(orjson.dumps, assignments({("", str(n)): f"e{number}" for n in range(5)}))]
    return Delivery("newer", Events(decode(values, [None] * 5, [0] * 5).events))


def stored_bytes(audit):
    """Redis must hold just the entries that the head names."""
    store, log = audit.store, audit.store.head().log
    held = store.server.node(store.keys.head).hgetall(store.keys.changes)
    numbers = range(log.first, log.next)
    assert set(held) == {f"{n}{end}".encode() for n in numbers for end in ("", ":block")}
    assert log.kept == sum(map(len, held.values())) + change_log._ENTRY_BYTES * len(numbers)
    return log.kept


def unread(audit, start):
    with audit.store.pinned() as connection:
        tables = Tables(connection, audit.store.keys, audit.store.head())
        found = read_on(audit.store, tables, start, tables.head.run_ended, 0, audit.snapshot())
    return len(found.commits), found.overflowed, found.next


def test_its_size_is_bounded_while_batches_are_worked_out_ahead(audit, monkeypatch):
    monkeypatch.setattr("g2audit_stream.alerts.unread._MOVES_AT_ONCE", 1)  # to count the commits
    edit_head(audit, lambda head: setattr(head.log, "size", 4000))
    batches, sizes = [delivery(number) for number in range(41)], []
    for number in range(40):
        commit(audit.store, batches[number], batches[number + 1])
        sizes.append(stored_bytes(audit))
    assert 3000 < min(sizes[20:]) <= max(sizes) <= 4000
    first = audit.store.head().log.first
    assert unread(audit, first) == (41 - first, False, 41)
    assert unread(audit, first - 1) == (41 - first, True, 41)


def test_entries_go_when_they_are_old(audit):
    moments = []
    for number in range(4):
        while moments and committing(audit.store, lambda now: now.now) == moments[-1]:
            pass
        moments.append(commit(audit.store, delivery(number)).now)

    def first_at(moment):
        def trim(transaction):
            tables = Tables(transaction.connection, audit.store.keys, transaction.head)
            transaction.commit(change_log.trim(tables, moment + tables.head.log.age))

        committing(audit.store, trim)
        stored_bytes(audit)
        return audit.store.head().log.first

    assert [first_at(moment) for moment in (moments[0] - 1, moments[1], moments[3])] == [1, 3, 5]
    commit(audit.store, delivery(4))
    assert stored_bytes(audit) > 0
    assert unread(audit, 5) == (1, False, 6)
