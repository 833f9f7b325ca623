"""What a serving worker does for its audit now and then."""

from functools import partial

from g2audit_stream import migration, replacing
from g2audit_stream.audit.arrays import texts
from g2audit_stream.audit.claims import is_unused
from g2audit_stream.audit.sides import SIDES, Side
from g2audit_stream.logs import log
from g2audit_stream.store.commit import Transaction, committing
from g2audit_stream.store.edit import Edit
from g2audit_stream.store.generations import sweep
from g2audit_stream.store.picture import live_taps
from g2audit_stream.store.state import Stored
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables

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
    replacing.repair_if_torn(store)


def _forget(begun: Transaction) -> int:
    """Forget records that left both sides long ago, and the taps of dead readers."""
    records, taps = _long_gone(begun, "departed"), live_taps(begun)
    if records or taps != begun.head.taps:
        begun.head.taps = taps
        begun.commit(Edit(table, removed=records) for table in ("records", "departed"))
    return len(records)


def _forget_emptied(side: Side, begun: Transaction) -> int:
    """Some have been claimed for again since, and keep their rows."""
    if entities := _long_gone(begun, f"{side}:emptied"):
        state = Stored(Tables(begun.link, begun.store.keys, begun.head))
        rows = state.claimants(side, texts(entities))
        unused = rows["entity"][is_unused(rows)].tolist()
        begun.commit(
            [Edit(f"{side}:claimants", removed=unused), Edit(f"{side}:emptied", removed=entities)]
        )
    return len(entities)


def _long_gone(begun: Transaction, table: str) -> list[str]:
    key = begun.store.keys.table(begun.head, table)
    horizon = begun.now // 1000 - DEPARTED_DAYS * 86400
    found = begun.link.call("ZRANGEBYSCORE", key, "-inf", horizon, "LIMIT", 0, _RECORDS_PER_COMMIT)
    return [name.decode() for name in found]
