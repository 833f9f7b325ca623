"""The one incident that cannot be kept in Redis: that Redis is down, or takes no write.

Each worker tells the receivers itself, from memory, and stores the incident once it has ended.
"""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b

import orjson

from g2audit_stream import times
from g2audit_stream.alerts.delivery.outbox import NOTICES, Event, Notice
from g2audit_stream.alerts.delivery.receivers import (
    KafkaReceiver,
    Receiver,
    Send,
    Undelivered,
    endpoints,
)
from g2audit_stream.alerts.incidents import Alerts, Evidence, Incident, Silence
from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.alerts.rules import rules_of
from g2audit_stream.errors import AuditError
from g2audit_stream.logs import log
from g2audit_stream.settings import Settings
from g2audit_stream.store.sightings import FRESH_MS
from g2audit_stream.store.store import Store

_LOOK_SECONDS = 1.0
_RETRY_SECONDS = 10.0
# Alertmanager takes an alert for resolved after an hour.
_RESTATE_MS = 600_000


class OutageAlert:
    """It follows the audit's first rule of the kind `stalled`, and is off with none."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._url, self._endpoints = store, settings.url, endpoints(settings)
        rules = rules_of(settings, store.audit).items()
        self._rules = [(name, rule) for name, rule in rules if rule.kind == "stalled"][:1]
        self._silence: Silence | None = None  # as last read
        self._began: int | None = None
        self._incident: Incident | None = None
        self._told_at = 0
        self._queues: dict[Receiver, deque[Notice]] = {}

    async def run(self, send: Send | None) -> None:
        """Until cancelled. `send` writes a key and a value to the topic for alerts."""
        receivers: list[Receiver] = [*self._endpoints, *([KafkaReceiver(send)] if send else [])]
        self._queues = {receiver: deque(maxlen=NOTICES) for receiver in receivers}
        async with asyncio.TaskGroup() as tasks:
            for receiver, queue in self._queues.items():
                tasks.create_task(_deliver(receiver, queue))
            while True:
                await asyncio.sleep(_LOOK_SECONDS)
                if fault := await asyncio.to_thread(self._fault):
                    self._note(fault, times.now())
                else:
                    await self._end(times.now())

    def _fault(self) -> AuditError | None:
        with suppress(AuditError):
            self._silence = Alerts(self._store).silenced()
        try:
            self._store.check_writable()
        except AuditError as error:
            return error
        return None

    def _note(self, fault: AuditError, now: int) -> None:
        began = self._began = self._began or now
        for name, rule in self._rules:
            is_silenced = self._silence and self._silence.until > times.iso(now)
            if self._incident and now - self._told_at > _RESTATE_MS:
                self._tell("opened", self._incident, only="alertmanager")
            if self._incident or is_silenced or now - began < FRESH_MS + rule.duration:
                return
            audit = self._store.audit
            # Workers that lost Redis in the same minute give one id, so receivers can drop repeats.
            number = blake2b(f"{audit} {began // 60_000}".encode(), digest_size=6).hexdigest()
            self._incident = Incident(
                id=number,
                audit=audit,
                rule=name,
                kind=rule.kind,
                severity=rule.severity,
                summary=f"The audit is stalled, and no other rule is checked. {fault}",
                evidence=Evidence(),
                link=f"{self._url}/#/audits/{audit}/alerts/{number}",
                generation="",
                began=times.iso(began),
                opened=times.iso(now),
                notices=1,
            )
            self._tell("opened", self._incident)

    async def _end(self, now: int) -> None:
        incident, self._incident, self._began = self._incident, None, None
        if incident:
            ended = replace(incident.closed(now, "recovered"), notices=2)
            self._tell("resolved", ended)
            await asyncio.to_thread(self._keep, ended)

    def _keep(self, incident: Incident) -> None:
        with suppress(AuditError), self._store.pinned() as connection:
            connection.call("LPUSH", AlertKeys(self._store.keys).resolved, orjson.dumps(incident))

    def _tell(self, event: Event, incident: Incident, only: str | None = None) -> None:
        log.warning("Incident %s %s: %s: %s", incident.id, event, incident.rule, incident.summary)
        self._told_at = times.now()
        for receiver, queue in self._queues.items():
            if only in (None, receiver.kind):
                queue.append(Notice(f"{incident.id}-{incident.notices}", event, incident))


async def _deliver(receiver: Receiver, queue: deque[Notice]) -> None:
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        try:
            if queue:
                await receiver.deliver(queue[0])
                queue.popleft()
        except Undelivered as error:
            log.warning("Delivery to %s has to wait: %s", receiver.kind, error)
            if error.for_good:
                queue.popleft()
            await asyncio.sleep(max(_RETRY_SECONDS, error.retry_after))
