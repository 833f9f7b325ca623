"""What a serving worker does for its audit now and then."""

from functools import partial

from g2audit_stream.core.arrays import texts
from g2audit_stream.core.claims import is_unused
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.logs import log
from g2audit_stream.pipeline import load, migration
from g2audit_stream.store.consistent_scan import live_taps
from g2audit_stream.store.edit import Edit
from g2audit_stream.store.generations import sweep
from g2audit_stream.store.state import Stored
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import Transaction, committing

DEPARTED_DAYS = 7
_RECORDS_PER_COMMIT = 10_000


def tidy(store: Store) -> None:
    """Drop what the audit no longer needs."""
    sweep(store)
    while committing(store, _forget) == _RECORDS_PER_COMMIT:
        pass
    for side in SIDES:
        while committing(store, partial(_forget_emptied, side)) == _RECORDS_PER_COMMIT:
            pass


def recover(store: Store) -> None:
    """From what a restart or a restore of Redis can do to the audit."""
    if not store.exists():
        store.create()
        log.error("Redis has lost audit %s. Load its files again", store.audit)
    migration.migrate(store, evict=True)
    load.repair_if_torn(store)


def _forget(transaction: Transaction) -> int:
    """Forget records that left both sides long ago, and the taps of dead readers."""
    records, taps = _long_gone(transaction, "departed"), live_taps(transaction)
    if records or taps != transaction.head.taps:
        transaction.head.taps = taps
        transaction.commit(Edit(table, removed=records) for table in ("records", "departed"))
    return len(records)


def _forget_emptied(side: Side, transaction: Transaction) -> int:
    """Some have been claimed for again since, and keep their rows."""
    if entities := _long_gone(transaction, f"{side}:emptied"):
        state = Stored(Tables(transaction.connection, transaction.store.keys, transaction.head))
        rows = state.claimants(side, texts(entities))
        unused = rows["entity"][is_unused(rows)].tolist()
        transaction.commit(
            [Edit(f"{side}:claimants", removed=unused), Edit(f"{side}:emptied", removed=entities)]
        )
    return len(entities)


def _long_gone(transaction: Transaction, table: str) -> list[str]:
    key = transaction.store.keys.table(transaction.head, table)
    horizon = transaction.now // 1000 - DEPARTED_DAYS * 86400
    found = transaction.connection.call(
        "ZRANGEBYSCORE", key, "-inf", horizon, "LIMIT", 0, _RECORDS_PER_COMMIT
    )
    return [name.decode() for name in found]
