"""The latest estimate, kept so that readers of a busy audit share the work."""

import time
from contextlib import suppress

import orjson

from g2audit_stream.audit.scores import Estimate
from g2audit_stream.errors import AuditError
from g2audit_stream.store.head import Head
from g2audit_stream.store.store import Store

# An estimate is reused for so many times as long as it took, and never for more than a second.
_REUSE = 30
_LONGEST_REUSE_MS = 1000


def current_estimate(store: Store, head: Head, now: int, *, exact: bool) -> Estimate | None:
    """Unless `exact`, it may be from a commit up to a second earlier than `head`."""
    if head.sample is None:
        return None
    key, basis = store.keys.of("estimate"), [head.generation, head.sequence, head.last_event_at]
    with store.link() as link:
        if stored := link.call("GET", key):
            old_basis, until, fields = orjson.loads(stored)
            recent = not exact and old_basis[0] == head.generation and now < until
            if old_basis == basis or recent:
                return Estimate(**fields)

        # Polars is slow to import, and most snapshots do without it.
        from g2audit_stream.store.sample import estimate_stored
        from g2audit_stream.store.tables import Tables

        began = time.monotonic()
        fresh = estimate_stored(Tables(link, store.keys, head), head.sample.drawing)
        until = now + min(_LONGEST_REUSE_MS, _REUSE * 1000 * (time.monotonic() - began))
    with suppress(AuditError), store.link() as link:  # a full Redis can still be read
        link.call("SET", key, orjson.dumps([basis, until, fresh]))
    return fresh
