"""Notices that wait in Redis until a receiver takes them: one queue for each receiver."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

import orjson

from g2audit_stream.alerts.incidents import Incident
from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.errors import AuditError
from g2audit_stream.logs import log
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.schema import parsed
from g2audit_stream.store.store import Store

ReceiverKind = Literal["kafka", "webhook", "slack", "alertmanager"]
RECEIVER_KINDS: tuple[ReceiverKind, ...] = ("kafka", "webhook", "slack", "alertmanager")
Event = Literal["opened", "worsened", "resolved", "test"]

NOTICES = 500

_PUSH = """
if redis.call('RPUSH', KEYS[1], ARGV[1]) > tonumber(ARGV[2]) then
  redis.call('LPOP', KEYS[1])
  redis.call('HINCRBY', KEYS[2], ARGV[3], 1)
end
"""


@dataclass(frozen=True)
class Notice:
    id: str  # the same each time that it is sent
    event: Event
    incident: Incident

    @classmethod
    def of(cls, event: Event, incident: Incident) -> Self:
        """`incident.notices` must already count this notice."""
        return cls(f"{incident.id}-{incident.notices}", event, incident)

    def log(self) -> None:
        about = self.incident
        event = f"{self.event} ({about.resolution})" if about.resolution else self.event
        log.warning("Incident %s %s: %s: %s", about.id, event, about.rule, about.summary)


@dataclass(frozen=True)
class Deliveries:
    receiver: ReceiverKind
    pending: int
    delivered: int
    failed: int  # attempts
    dropped: int  # refused for good, or pushed out of a full queue


class Outbox:
    def __init__(self, store: Store, receiver: ReceiverKind) -> None:
        keys = AlertKeys(store.keys)
        self._store, self.receiver = store, receiver
        self._queue, self._counts = keys.outbox(receiver), keys.deliveries
        # Notices about an outage of Redis cannot be stored, so they wait here, and go first.
        self.unstored: deque[Notice] = deque(maxlen=NOTICES)

    def push(self, notice: Notice) -> Command:
        dropped = f"{self.receiver}:dropped"
        return ("EVAL", _PUSH, 2, self._queue, self._counts, orjson.dumps(notice), NOTICES, dropped)

    def first(self) -> tuple[bytes, Notice] | None:
        """The next notice to send, both as stored bytes and parsed, or None if there is none."""
        if self.unstored:
            return b"", self.unstored[0]
        stored = self._store.call("LINDEX", self._queue, 0)
        return (stored, parsed(Notice, stored)) if stored else None

    def settle(self, stored: bytes, outcome: Literal["delivered", "dropped"]) -> None:
        """Removes by value, so a worker that was frozen cannot take out a later notice."""
        if stored:
            with self._store.pinned() as connection:
                connection.atomically([("LREM", self._queue, 1, stored), self._count(outcome)])
        notice = parsed(Notice, stored) if stored else self.unstored.popleft()
        if outcome == "dropped":
            log.warning("Notice %s is dropped, since %s refused it", notice.id, self.receiver)

    def note_failure(self) -> None:
        with suppress(AuditError):
            self._store.call(*self._count("failed"))

    def _count(self, outcome: str) -> Command:
        return ("HINCRBY", self._counts, f"{self.receiver}:{outcome}", 1)


def deliveries(store: Store) -> list[Deliveries]:
    """Read the delivery counts of every kind of receiver in one round trip."""
    keys = AlertKeys(store.keys)

    def reads() -> Iterator[Command]:
        for kind in RECEIVER_KINDS:
            yield ("LLEN", keys.outbox(kind))
            fields = (f"{kind}:{outcome}" for outcome in ("delivered", "failed", "dropped"))
            yield ("HMGET", keys.deliveries, *fields)

    with store.pinned() as connection:
        replies = connection.pipeline(reads())
    return [
        Deliveries(kind, pending, *(int(count or 0) for count in counts))
        for kind, pending, counts in zip(RECEIVER_KINDS, replies[::2], replies[1::2], strict=True)
    ]
