"""All the checks, in the order in which a worker meets their subjects."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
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
from g2audit_stream.settings import Settings, unknown_variables
from g2audit_stream.store.keys import check_name
from g2audit_stream.store.redis.url import Endpoint
from g2audit_stream.store.store import Store
from g2audit_stream.worker.web.access import check_access

_SETTINGS, _REDIS = Checked("settings"), Checked("Redis")
_START_REDIS = "See that Redis runs, and that --redis or G2AUDIT_REDIS has its URL."


def examine(settings: Settings) -> list[Check]:
    """A server that cannot be reached is one problem, and the other is still checked."""
    served = [settings.of(check_name(audit)) for audit in settings.served]
    checks = list(_check_settings(settings, served))
    readable: dict[str, Store] = {}
    with ExitStack() as stack:
        if not settings.redis and not (settings.data_dir / "redis").exists():
            found = f"No Redis is set, and the embedded server has no data in {settings.data_dir}."
            fix = "Set --redis, or let `g2audit load` or `g2audit serve` start the embedded server."
            checks.append(_REDIS.warning("connection", found, fix))
        else:
            try:
                client = stack.enter_context(Client(settings))
                checks += _check_audits(client, served, readable)
            except AuditError as error:
                checks.append(_REDIS.failed("connection", error, _START_REDIS))
        if settings.kafka:
            checks += asyncio.run(check_kafka(settings, served, readable))
    return checks


def _check_audits(
    client: Client, served: Sequence[Settings], readable: dict[str, Store]
) -> Iterator[Check]:
    """Each shard once, and then its audits. Those that can be read go into `readable`."""
    shards: dict[Endpoint, list[tuple[Store, Settings]]] = defaultdict(list)
    for own in served:
        store = Store(client.server, own.audit)  # which migrates nothing
        shards[client.server.shard(store.keys.head)].append((store, own))
    for shard, audits in shards.items():
        name = f"Redis at {shard if len(shards) > 1 else client.server.address}"
        redis = Checked("the embedded Redis" if client.embedded else name)
        try:
            yield from check_redis(redis, audits[0][0], embedded=client.embedded is not None)
            for store, own in audits:
                about_audit, exists = check_audit(store, own)
                yield from about_audit
                readable |= {store.audit: store} if exists else {}
        except AuditError as error:
            if len(shards) == 1:
                raise
            names = ", ".join(store.audit for store, _ in audits)
            yield redis.failed("connection", error, f"Bring this shard back. It holds {names}.")


def _check_settings(settings: Settings, served: Sequence[Settings]) -> Iterator[Check]:
    if unknown := unknown_variables():
        found = f"These variables name no setting, and are ignored: {', '.join(unknown)}."
        yield _SETTINGS.warning("variables", found, "Correct any that are misspelt.")
    steps: dict[str, Callable[[], Check | None]] = {
        "access": partial(check_access, settings),
        "topics": partial(check_topics, settings),
        "rules": partial(_rules, settings, served),
        "receivers": partial(_receivers, served),
    }
    for name, step in steps.items():
        try:
            if check := step():
                yield check
        except AuditError as error:
            yield _SETTINGS.failed(name, error, "Correct the setting, or `serve` will not start.")


def _rules(settings: Settings, served: Sequence[Settings]) -> Check:
    rules_of(settings, settings.audit)  # as `serve` does, of every audit in the file
    count = sum(len(rules_of(own, own.audit)) for own in served)
    return _SETTINGS.ok("rules", f"Alert rules in force: {count}.")


def _receivers(served: Sequence[Settings]) -> Check:
    kinds = {own.audit: [endpoint.kind for endpoint in endpoints(own)] for own in served}
    if unheard := [audit for audit, own in kinds.items() if not own]:
        whose = f" for {', '.join(unheard)}" if len(unheard) < len(served) else ""
        found = f"No receiver is set{whose}, so an alert calls nobody."
        fix = "Set webhook, slack_webhook or alertmanager."
        return _SETTINGS.warning("receivers", found, fix)
    every = ", ".join(dict.fromkeys(kind for own in kinds.values() for kind in own))
    return _SETTINGS.ok("receivers", f"Alerts go to {every}. `g2audit alerts test` tries that.")
