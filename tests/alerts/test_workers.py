"""Real `g2audit` processes."""

import orjson
from aiokafka import AIOKafkaConsumer

from g2audit_stream.alerts.delivery.outbox import deliveries
from g2audit_stream.alerts.incidents import Alerts
from tests.alerts.rig import load_both, merging, pairs_of, restoring
from tests.alerts.servers import SECRET
from tests.servers import free_port, wait_until

FAULT = range(0, 20, 2)


def test_killing_the_worker_that_leads_neither_loses_nor_repeats_an_incident(
    audit, redis_url, webhook, spawn, tmp_path
):
    name = audit.store.audit
    (tmp_path / "g2audit.toml").write_text(
        f'audit = "{name}"\nredis = "{redis_url}"\nwebhook = "{webhook.url}"\n'
        f'[audits.{name}.rules.precision_burst]\nfor = "1s"\n'
    )
    load_both(audit, pairs_of(2000))
    workers = [spawn("serve", "--config", "g2audit.toml", "--port", free_port()) for _ in range(2)]
    for worker in workers:
        worker.wait_for_log("Serving audit")

    webhook.statuses = [None]  # so the leader dies with the notice in flight
    audit.send(merging(FAULT))
    wait_until(lambda: webhook.bodies)
    [leader] = (worker for worker in workers if "opened: precision_burst" in worker.log)
    leader.kill()
    wait_until(lambda: len(webhook.bodies) == 2)
    [incident] = Alerts(audit.store).list(open_only=True)

    audit.send(restoring(FAULT))
    wait_until(lambda: sum(each.delivered for each in deliveries(audit.store)) == 2)
    assert [body["id"] for body in webhook.bodies] == [f"{incident.id}-{n}" for n in (1, 1, 2)]
    assert [each.state for each in Alerts(audit.store).list()] == ["resolved"]
    assert not any(SECRET in worker.log for worker in workers)


async def test_a_trial_reaches_the_topic(kafka, spawn, audit_name):
    command = spawn("alerts", "test", "--kafka", kafka.address, "--audit", audit_name)
    assert (command.wait(), command.log) == (0, "kafka: delivered\n")
    options = {"bootstrap_servers": kafka.address, "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer("g2audit.alerts", **options) as consumer:
        message = await anext(each async for each in consumer if each.key == audit_name.encode())
    assert orjson.loads(message.value)["event"] == "test"
