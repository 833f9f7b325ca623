"""A made-up incident, sent straight to each receiver to check the set-up."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial

from g2audit_stream import times
from g2audit_stream.alerts.delivery.outbox import Notice, ReceiverKind
from g2audit_stream.alerts.delivery.receivers import KafkaReceiver, endpoints
from g2audit_stream.alerts.incidents import Evidence, Incident
from g2audit_stream.alerts.rules import rules_of
from g2audit_stream.errors import AuditError, BadInput
from g2audit_stream.settings import Settings
from g2audit_stream.store.keys import check_name
from g2audit_stream.store.schema import unique

_LASTS_MS = 60_000


async def trial(settings: Settings) -> dict[ReceiverKind, str | None]:
    """Send a test alert. Return each receiver with its failure, or None if it was reached."""
    rules_of(settings, check_name(settings.audit))
    now, incident_id = times.now(), unique()[:12]
    incident = Incident(
        id=incident_id,
        audit=settings.audit,
        rule="test",
        kind="test",
        severity="warning",
        summary="This is a trial from `g2audit alerts test`. Nothing is wrong.",
        evidence=Evidence(),
        link=f"{settings.url}/#/audits/{settings.audit}/alerts",
        generation="",
        began=times.iso(now),
        opened=times.iso(now),
    )
    notice = Notice(f"{incident_id}-1", "test", incident)
    # Nothing will resolve the trial, so Alertmanager is told when it ends.
    ending = replace(notice, incident=replace(incident, resolved=times.iso(now + _LASTS_MS)))
    attempts: dict[ReceiverKind, Awaitable[None]] = {
        each.kind: each.deliver(ending if each.kind == "alertmanager" else notice)
        for each in endpoints(settings)
    }
    if settings.kafka and settings.kafka_outputs:
        attempts["kafka"] = _to_kafka(settings, notice)
    if not attempts:
        raise BadInput("no receiver is set: give webhook, slack_webhook, alertmanager or kafka")
    return dict(zip(attempts, await asyncio.gather(*map(_problem, attempts.values())), strict=True))


async def _to_kafka(settings: Settings, notice: Notice) -> None:
    # Faust takes a while to import.
    from g2audit_stream.kafka.admin import connected
    from g2audit_stream.kafka.outputs import ALERTS, outputs

    async with connected(settings) as cluster, outputs(cluster, settings.audit) as topics:
        await KafkaReceiver(partial(topics.send, ALERTS)).deliver(notice)


async def _problem(attempt: Awaitable[None]) -> str | None:
    try:
        await attempt
    except AuditError as error:
        return str(error)
    return None
