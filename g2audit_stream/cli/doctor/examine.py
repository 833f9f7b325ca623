"""All the checks, in the order in which a worker meets their subjects."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from g2audit_stream.alerts.delivery.receivers import endpoints
from g2audit_stream.alerts.rules import rules_of
from g2audit_stream.api import Client
from g2audit_stream.cli.doctor.checks import Check, Checked
from g2audit_stream.cli.doctor.kafka import check_kafka
from g2audit_stream.cli.doctor.redis import check_audit, check_redis
from g2audit_stream.errors import AuditError
from g2audit_stream.kafka.topics import check_topics
from g2audit_stream.settings import Settings
from g2audit_stream.store.schema import check_name
from g2audit_stream.store.store import Store
from g2audit_stream.worker.web.access import check_access

_SETTINGS, _REDIS = Checked("settings"), Checked("Redis")


def examine(settings: Settings) -> list[Check]:
    """A server that cannot be reached is one problem, and the other is still checked."""
    check_name(settings.audit)
    checks = list(_check_settings(settings))
    readable: Store | None = None
    with ExitStack() as stack:
        if not settings.redis and not (settings.data_dir / "redis").exists():
            found = f"No Redis is set, and the embedded server has no data in {settings.data_dir}."
            fix = "Set --redis, or let `g2audit load` or `g2audit serve` start the embedded server."
            checks.append(_REDIS.warning("connection", found, fix))
        else:
            try:
                client = stack.enter_context(Client(settings))
                store = Store(client.server, settings.audit)  # which migrates nothing
                checks += check_redis(store, embedded=client.embedded is not None)
                about_audit, exists = check_audit(store, settings)
                checks += about_audit
                readable = store if exists else None
            except AuditError as error:
                fix = "See that Redis runs, and that --redis or G2AUDIT_REDIS has its URL."
                checks.append(_REDIS.failed("connection", error, fix))
        if settings.kafka:
            checks += asyncio.run(check_kafka(settings, readable))
    return checks


def _check_settings(settings: Settings) -> Iterator[Check]:
    steps: dict[str, Callable[[], Check | None]] = {
        "access": partial(check_access, settings),
        "topics": partial(check_topics, settings),
        "rules": partial(_rules, settings),
        "receivers": partial(_receivers, settings),
    }
    for name, step in steps.items():
        try:
            if check := step():
                yield check
        except AuditError as error:
            yield _SETTINGS.failed(name, error, "Correct the setting, or `serve` will not start.")


def _rules(settings: Settings) -> Check:
    rules = rules_of(settings, settings.audit)
    return _SETTINGS.ok("rules", f"Alert rules in force: {len(rules)}.")


def _receivers(settings: Settings) -> Check:
    if kinds := ", ".join(endpoint.kind for endpoint in endpoints(settings)):
        found = f"Alerts go to {kinds}. `g2audit alerts test` tries that."
        return _SETTINGS.ok("receivers", found)
    found = "No receiver is set, so an alert calls nobody."
    return _SETTINGS.warning("receivers", found, "Set webhook, slack_webhook or alertmanager.")
