"""A Redis that loses an audit also forgets that it had a baseline, so each worker remembers."""

from contextlib import suppress

from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.errors import AuditError
from g2audit_stream.store.schema import Head
from g2audit_stream.store.store import Store


class BaselineWitness:
    """Notes a loss in Redis, where the worker that checks the rules finds it.

    `g2audit delete` is refused while a worker serves the audit, so it leaves no witness.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last: Head | None = None  # that had a baseline

    def look(self) -> None:
        with suppress(AuditError):  # an outage has its own alert, and a lost audit is made again
            head = self._store.head()
            if has_baseline(head):
                self._last = head
            elif self._last and _only_dropped_labels(self._last, head):
                self._last = None
            elif self._last:
                self._store.call("SET", AlertKeys(self._store.keys).baseline_lost, 1)


def has_baseline(head: Head) -> bool:
    return bool(head.totals.prior.records or head.labels.version)


def _only_dropped_labels(before: Head, head: Head) -> bool:
    """Dropping labels leaves a revision, which an audit that never had any lacks."""
    return not before.totals.prior.records and bool(head.labels.revision)
