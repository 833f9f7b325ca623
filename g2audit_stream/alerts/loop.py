"""Looks at an audit on a timer and delivers its notices, in one worker while Redis works."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from functools import partial

from g2audit_stream.alerts.delivery.outage import OutageAlert
from g2audit_stream.alerts.delivery.outbox import Outbox
from g2audit_stream.alerts.delivery.receivers import (
    HttpReceiver,
    KafkaReceiver,
    Receiver,
    Send,
    Undelivered,
    endpoints,
)
from g2audit_stream.alerts.evaluator import Evaluator
from g2audit_stream.alerts.incidents import Alerts
from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.alerts.rules import rules_of
from g2audit_stream.errors import AuditError
from g2audit_stream.logs import OutageLog, log
from g2audit_stream.settings import Settings
from g2audit_stream.store.lease import Lease
from g2audit_stream.store.store import Store

LOOK_SECONDS = 0.5
LEASE_SECONDS = 4.0
RESTATE_SECONDS = 30.0
_LONGEST_WAIT_SECONDS = 60.0


class AlertLoop:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._url = store, settings.url
        self._rules = rules_of(settings, store.audit)
        self._endpoints = endpoints(settings)
        self._lease = Lease(store, AlertKeys(store.keys).lease, LEASE_SECONDS)
        self._leads_until = 0.0
        self._restate_at = 0.0

    async def run(self, send: Send | None) -> None:
        """Until cancelled. `send` writes a key and a value to the topic for alerts."""
        receivers: list[Receiver] = [*self._endpoints, *([KafkaReceiver(send)] if send else [])]
        store, rules, url = self._store, self._rules, self._url
        outboxes = [Outbox(store, receiver.kind) for receiver in receivers]
        evaluator = Evaluator(store, rules, url, (receiver.kind for receiver in receivers))
        look = partial(asyncio.to_thread, self._look, evaluator)
        watch = partial(asyncio.to_thread, OutageAlert(store, rules, url, outboxes).look)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_repeat("Checking the alert rules", look, LEASE_SECONDS / 2))
                tasks.create_task(_repeat("Watching Redis", watch, LEASE_SECONDS / 2))
                for receiver, outbox in zip(receivers, outboxes, strict=True):
                    deliver = partial(self._deliver, receiver, outbox)
                    what = f"Delivery to {receiver.kind}"
                    tasks.create_task(_repeat(what, deliver, _LONGEST_WAIT_SECONDS))
        finally:
            await asyncio.to_thread(self._lease.release)

    def _look(self, evaluator: Evaluator) -> None:
        asked = time.monotonic()
        self._leads_until = asked + LEASE_SECONDS if self._lease.take() else 0
        if self._leads_until:
            for notice in evaluator.look():
                notice.log()

    async def _deliver(self, receiver: Receiver, outbox: Outbox) -> None:
        """In order, so that no receiver hears of an incident's end before its start."""
        while outbox.unstored or time.monotonic() < self._leads_until:
            waiting = await asyncio.to_thread(outbox.first)
            try:
                if waiting is None:
                    return await self._restate(receiver)
                await receiver.deliver(waiting[1])
            except Undelivered as error:
                await asyncio.to_thread(outbox.note_failure)
                if waiting and error.for_good:
                    await asyncio.to_thread(outbox.settle, waiting[0], "dropped")
                raise
            await asyncio.to_thread(outbox.settle, waiting[0], "delivered")
        return None

    async def _restate(self, receiver: Receiver) -> None:
        due = time.monotonic() >= self._restate_at
        if due and isinstance(receiver, HttpReceiver) and receiver.kind == "alertmanager":
            incidents = await asyncio.to_thread(Alerts(self._store).list, open_only=True)
            if told := [incident for incident in incidents if incident.notices]:
                await receiver.restate(told)
            self._restate_at = time.monotonic() + RESTATE_SECONDS


async def _repeat(what: str, work: Callable[[], Awaitable[None]], longest_wait: float) -> None:
    """Backs off while `work` fails. A fault here must not end the audit itself."""
    wait, trouble = LOOK_SECONDS, OutageLog(what)
    while True:
        try:
            await work()
        except AuditError as error:
            trouble.report(error)
            asked = error.retry_after if isinstance(error, Undelivered) else 0
            wait = min(max(wait * random.uniform(1.5, 2.5), asked), longest_wait)
        except Exception:
            log.exception("%s failed", what)
            wait = _LONGEST_WAIT_SECONDS
        else:
            trouble.clear()
            wait = LOOK_SECONDS
        await asyncio.sleep(wait)
