"""Read whole tables as they stand at one commit, without pausing the stream.

A scan takes many commands, and commits land between them. So the reader first names a *journal* in
the head, to which every commit appends its edits. Those, laid over the scan, give the tables as
they were when the journal was read. A Redis that takes no write needs none.

The change log would not do: it lacks the rankings, and a long scan can outlast it.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from g2audit_stream.core.columns import Blobs
from g2audit_stream.errors import AuditError, Conflict, Unwritable
from g2audit_stream.store.codec import unpack
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.schema import Head, unique
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Entries, Tables, latest
from g2audit_stream.store.transaction import Transaction, committing, whole_head

_JOURNAL_SECONDS = 30


@dataclass(frozen=True)
class ConsistentScan:
    head: Head
    tables: dict[str, Entries]


def consistent_scan(
    store: Store, names: Iterable[str], progress: Callable[[str], None]
) -> ConsistentScan:
    journal = f"journal:{unique()}"
    key = store.keys.of(journal)

    def begin(transaction: Transaction) -> Head:
        transaction.head.journals.append(journal)
        transaction.commit(commands=[("RPUSH", key, ""), ("EXPIRE", key, _JOURNAL_SECONDS)])
        return transaction.head

    try:
        start = committing(store, begin)
    except Unwritable:
        start = whole_head(store)
    parts: dict[str, list[Entries]] = {name: [] for name in names}
    with store.pinned() as connection:
        for name, found in parts.items():
            progress(f"Reading {name}")
            for part in Tables(connection, store.keys, start).scan(name):
                found.append(part)
                connection.call("EXPIRE", key, _JOURNAL_SECONDS)
        last: list[Command] = [("GET", store.keys.head), ("LRANGE", key, 0, -1), ("UNLINK", key)]
        stored, edits, _ = connection.atomically(last) or []
    end = store.parse_head(stored)
    is_whole = edits and journal in end.journals and end.generation == start.generation
    if not is_whole and end.token != start.token:
        raise Conflict(f"audit {store.audit} was reloaded or restored meanwhile: try again")
    with suppress(AuditError):  # a worker does this too
        committing(store, drop_dead_scans)

    for table, fields, values, removed in map(unpack, edits[1:]):
        gone = Entries(removed, Blobs.blank(len(removed)))
        parts.get(table.texts()[0], []).extend([gone, Entries(fields, values)])
    return ConsistentScan(end, {name: latest(parts.pop(name)) for name in list(parts)})


def drop_dead_scans(transaction: Transaction) -> None:
    head, keys = transaction.head, transaction.store.keys
    live = [each for each in head.journals if transaction.connection.call("EXISTS", keys.of(each))]
    if live != head.journals:
        head.journals = live
        transaction.commit()
