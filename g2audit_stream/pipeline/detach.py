"""Let an audit go on without one of its topics."""

import time

from g2audit_stream.errors import Conflict, NotFound
from g2audit_stream.store import sightings
from g2audit_stream.store.store import Store
from g2audit_stream.store.transaction import Transaction, committing

_LOOK_SECONDS = 2.5  # a worker looks at its topics every second


def detach(store: Store, topic: str) -> None:
    """The positions stay, so a worker that names the topic again loses nothing unnoticed."""
    if topic not in (topics := store.head().topics):
        known = f"its topics are {', '.join(topics)}" if topics else "it has read none"
        raise NotFound(f"audit {store.audit} has no topic {topic[:80]!r}: {known}")
    if _is_watched(store, topic):
        raise Conflict(f"a worker reads topic {topic}, and would attach it again: stop it first")

    def work(transaction: Transaction) -> None:
        transaction.head.topics[topic].detached = True
        transaction.head.sequence += 1
        transaction.commit()

    committing(store, work)


def _is_watched(store: Store, topic: str) -> bool:
    """A worker that has just stopped left fresh sightings too, so wait for the next."""
    with store.pinned() as connection:
        now = connection.now()
        if sightings.since(store, connection, [topic], now - sightings.FRESH_MS):
            time.sleep(_LOOK_SECONDS)
        return bool(sightings.since(store, connection, [topic], now))
