"""The latest estimate, kept so that readers of a busy audit share the work."""

import time
from contextlib import suppress

import orjson

from g2audit_stream.core.scores import Estimate, Estimates
from g2audit_stream.core.sides import Drawing
from g2audit_stream.errors import AuditError
from g2audit_stream.store.redis.pinned import PinnedConnection
from g2audit_stream.store.schema import Head
from g2audit_stream.store.store import Store


def _reuse_ms(took: float) -> float:
    """A second at most, unless estimating would then take more than a third of the time."""
    return max(min(1000, 30 * took), 2 * took)


def current_estimate(store: Store, head: Head, now: int, *, exact: bool) -> Estimates | None:
    """Unless `exact`, it may be from a commit a little earlier than `head`."""
    if head.sample is None:
        return None
    key, basis = store.keys.of("estimate"), [head.generation, head.sequence, head.last_event_at]

    def keep(basis: object, until: float, estimate: object, took: float) -> None:
        with suppress(AuditError):  # a full Redis can still be read
            store.call("SET", key, orjson.dumps([basis, until, estimate, took]))

    stored = store.call("GET", key)
    old = orjson.loads(stored) if stored else None
    if old and old[0][0] == head.generation:
        old_basis, until, fields, took = old
        if old_basis == basis or (now < until and not exact):
            return Estimates(*(each and Estimate(**each) for each in fields.values()))
        if now >= until:  # other readers go on with the old one while we work
            keep(old_basis, now + _reuse_ms(took), fields, took)

    began = time.monotonic()
    with store.pinned() as connection:
        fresh = estimate_stored(connection, store, head, head.sample.drawing)
        took, finished = 1000 * (time.monotonic() - began), connection.now()
    keep(basis, finished + _reuse_ms(took), fresh, took)
    return fresh


def estimate_stored(
    connection: PinnedConnection, store: Store, head: Head, drawing: Drawing
) -> Estimates:
    """Samples are small, so this stays off the commit path."""
    # These import Polars, which is slow, and most snapshots do without it.
    from g2audit_stream.core.estimate import estimates
    from g2audit_stream.store.tables import Tables

    tables = Tables(connection, store.keys, head)
    records = tables.prior_records("newer_size", "newer_late")
    sized = records.with_columns(size=records["newer_size"] - records["newer_late"])
    draws = tables.whole("prior:drawn").counts("draws")
    return estimates(sized.join(draws, on="record", how="left"), drawing)
