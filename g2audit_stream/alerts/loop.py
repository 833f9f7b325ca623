"""Looks at an audit on a timer and delivers its notices, in one worker while Redis works."""

import asyncio
import time
from functools import partial

from g2audit_stream.alerts.delivery.outage import OutageAlert
from g2audit_stream.alerts.delivery.outbox import Outbox
from g2audit_stream.alerts.delivery.receivers import (
    HttpReceiver,
    KafkaReceiver,
    Produce,
    Receiver,
    Undelivered,
    endpoints,
)
from g2audit_stream.alerts.evaluator import Evaluator
from g2audit_stream.alerts.incidents import Alerts
from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.alerts.rules import rules_of
from g2audit_stream.alerts.witness import BaselineWitness
from g2audit_stream.logs import log
from g2audit_stream.loops import Loop, Schedule, in_thread, together
from g2audit_stream.settings import Settings
from g2audit_stream.store.lease import Lease
from g2audit_stream.store.store import Store

LOOK_SECONDS = 0.5
LEASE_SECONDS = 4.0
RESTATE_SECONDS = 30.0
_IDLE_SECONDS = LEASE_SECONDS / 2
_LONGEST_WAIT_SECONDS = 60.0


class AlertLoop:
    def __init__(self, store: Store, settings: Settings, schedule: Schedule | None = None) -> None:
        self._store, self._url = store, settings.url
        self._schedule = schedule or Schedule()
        self._rules = rules_of(settings, store.audit)
        self._endpoints = endpoints(settings)
        self._lease = Lease(store, AlertKeys(store.keys).lease, LEASE_SECONDS)
        self._leads_until = 0.0
        self._restate_at = 0.0

    async def run(self, send: Produce | None) -> None:
        """Until cancelled. `send` writes a key and a value to the topic for alerts."""
        receivers: list[Receiver] = [*self._endpoints, *([KafkaReceiver(send)] if send else [])]
        store, rules, url = self._store, self._rules, self._url
        outboxes = [Outbox(store, receiver.kind) for receiver in receivers]
        evaluator = Evaluator(store, rules, url, (receiver.kind for receiver in receivers))
        outage = OutageAlert(store, rules, url, outboxes)
        # A fault here must not end the audit itself.
        loop = partial(Loop, self._schedule, seconds=LOOK_SECONDS, idle=_IDLE_SECONDS, vital=False)
        parts = [
            loop("Checking the alert rules").run(partial(self._look, evaluator)),
            loop("Watching Redis").run_in_thread(outage.look),
            loop("Watching the baseline").run_in_thread(BaselineWitness(store).look),
        ]
        for receiver, outbox in zip(receivers, outboxes, strict=True):
            delivery = loop(f"Delivery to {receiver.kind}", longest=_LONGEST_WAIT_SECONDS)
            parts.append(delivery.run(partial(self._deliver, receiver, outbox)))
        try:
            async with together(parts):
                await asyncio.Future()
        finally:
            await self._give_way()

    async def _look(self, evaluator: Evaluator) -> None:
        if not self._schedule.leads:
            return await self._give_way()
        if await in_thread(self._look_with_lease, evaluator):
            self._schedule.stir()  # for delivery
        self._schedule.failing = [f"Alert rule {name}" for name in evaluator.failing]
        return None

    def _look_with_lease(self, evaluator: Evaluator) -> bool:
        """Check the rules under the lease, and return whether there is news."""
        asked = time.monotonic()
        self._leads_until = asked + LEASE_SECONDS if self._lease.take() else 0
        notices = evaluator.look() if self._leads_until else []
        for notice in notices:
            notice.log()
        return bool(notices)

    async def _give_way(self) -> None:
        if self._leads_until:
            self._leads_until, self._schedule.failing = 0, []
            await in_thread(self._lease.release)

    async def _deliver(self, receiver: Receiver, outbox: Outbox) -> None:
        """In order, so that no receiver hears of an incident's end before its start."""
        while outbox.unstored or time.monotonic() < self._leads_until:
            waiting = await in_thread(outbox.first)
            try:
                if waiting is None:
                    return await self._restate(receiver)
                await receiver.deliver(waiting[1])
            except Undelivered as error:
                await in_thread(outbox.note_failure)
                if not (waiting and error.for_good):
                    raise
                await in_thread(outbox.settle, waiting[0], "dropped")
                log.warning("Delivery to %s failed for good: %s", receiver.kind, error)
            else:
                await in_thread(outbox.settle, waiting[0], "delivered")
        return None

    async def _restate(self, receiver: Receiver) -> None:
        due = time.monotonic() >= self._restate_at
        if due and isinstance(receiver, HttpReceiver) and receiver.kind == "alertmanager":
            incidents = await in_thread(Alerts(self._store).list, open_only=True)
            if told := [incident for incident in incidents if incident.notices]:
                await receiver.restate(told)
            self._restate_at = time.monotonic() + RESTATE_SECONDS
