"""Read whole tables as they stand at one commit, without pausing the stream.

A scan takes many commands, and commits land between them. So the reader first puts a *tap* in the
head, which makes every commit append its edits to a list. Those edits, laid over the scan, give the
tables exactly as they were when the list was read. A Redis that takes no write needs no tap.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import orjson
import polars as pl

from g2audit_stream.errors import AuditError, Conflict, Unwritable
from g2audit_stream.store.head import Head, unique
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables, latest
from g2audit_stream.store.transaction import Transaction, committing, whole_head

_TAP_SECONDS = 30


@dataclass(frozen=True)
class ConsistentScan:
    head: Head
    tables: dict[str, pl.DataFrame]  # (field, value) rows, as text


def consistent_scan(
    store: Store, names: Iterable[str], progress: Callable[[str], None]
) -> ConsistentScan:
    tap = f"tap:{unique()}"
    key = store.keys.of(tap)

    def put_in(transaction: Transaction) -> Head:
        transaction.head.taps = [*live_taps(transaction), tap]
        transaction.commit(commands=[("RPUSH", key, "[]"), ("EXPIRE", key, _TAP_SECONDS)])
        return transaction.head

    def take_out(transaction: Transaction) -> None:
        transaction.head.taps = live_taps(transaction)
        transaction.commit()

    try:
        start = committing(store, put_in)
    except Unwritable:
        start = whole_head(store)
    parts: dict[str, list[pl.DataFrame]] = {name: [] for name in names}
    with store.pinned() as connection:
        for name, found in parts.items():
            progress(f"Reading {name}")
            for part in Tables(connection, store.keys, start).scan(name):
                found.append(part)
                connection.call("EXPIRE", key, _TAP_SECONDS)
        last: list[Command] = [("GET", store.keys.head), ("LRANGE", key, 0, -1), ("UNLINK", key)]
        stored, journal, _ = connection.atomically(last) or []
    end = store.parse_head(stored)
    tapped = journal and tap in end.taps and end.generation == start.generation
    if not tapped and end.token != start.token:
        raise Conflict(f"audit {store.audit} was reloaded or restored meanwhile: try again")
    with suppress(AuditError):  # a worker does this too
        committing(store, take_out)

    for table, fields, values in chain.from_iterable(map(orjson.loads, journal)):
        if table in parts and fields:
            rows = {"field": fields, "value": values}
            parts[table].append(pl.DataFrame(rows, dict.fromkeys(rows, pl.String)))
    return ConsistentScan(end, {name: latest(found) for name, found in parts.items()})


def live_taps(transaction: Transaction) -> list[str]:
    """The head's taps, less those whose reader has died."""
    keys = transaction.store.keys
    return [
        tap for tap in transaction.head.taps if transaction.connection.call("EXISTS", keys.of(tap))
    ]
