import asyncio
import logging
import threading
import time
from contextlib import contextmanager, suppress

import orjson
import pytest

from g2audit_stream import connect
from g2audit_stream.alerts import loop as alert_loop
from g2audit_stream.alerts.delivery import messages, receivers
from g2audit_stream.alerts.delivery.outbox import Notice, deliveries
from g2audit_stream.alerts.trial import trial
from g2audit_stream.errors import BadInput
from g2audit_stream.settings import Settings
from tests.alerts.rig import load_both, merging, pairs_of, restoring
from tests.alerts.servers import SECRET, Alertmanager, Webhook
from tests.helpers import assignments
from tests.servers import HOST, free_port, wait_until
from tests.servers.certificates import Certificates
from tests.servers.redis import RedisServer

FAULT = range(0, 20, 2)


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(alert_loop, "LOOK_SECONDS", 0.05)


@contextmanager
def watching(audit, send=None, **urls):
    rules = {"rules": {"precision_burst": {"for": "0s"}}}
    own = alert_loop.AlertLoop(audit.store, Settings(audits={audit.store.audit: rules}, **urls))
    loop = asyncio.new_event_loop()
    task = loop.create_task(own.run(send))

    def run():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)
        loop.run_until_complete(loop.shutdown_default_executor())

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()


def counted(audit, receiver):
    [each] = (each for each in deliveries(audit.store) if each.receiver == receiver)
    return each.pending, each.delivered, each.failed, each.dropped


def test_a_notice_is_sent_again_with_its_id_and_in_order_and_no_url_is_kept(rig, webhook, caplog):
    caplog.set_level(logging.DEBUG)
    webhook.statuses = [500, 429, 404]
    with watching(rig.audit, webhook=webhook.url):
        rig.audit.send(merging(FAULT))
        wait_until(lambda: webhook.bodies)
        rig.audit.send(restoring(FAULT))
        wait_until(lambda: counted(rig.audit, "webhook") == (0, 2, 3, 0))
    [incident] = rig.alerts.list()
    sent = [(body["id"], body["event"]) for body in webhook.bodies]
    assert sent == [(f"{incident.id}-1", "opened")] * 4 + [(f"{incident.id}-2", "resolved")]
    assert webhook.bodies[-1]["incident"] == orjson.loads(orjson.dumps(incident))
    assert "HTTP 500" in caplog.text and SECRET not in caplog.text


def test_a_notice_that_is_refused_is_logged_and_does_not_block_the_next(rig, webhook, caplog):
    webhook.statuses = [400]
    with watching(rig.audit, webhook=webhook.url):
        rig.audit.send(merging(FAULT))
        wait_until(lambda: webhook.bodies)
        rig.audit.send(restoring(FAULT))
        wait_until(lambda: counted(rig.audit, "webhook") == (0, 1, 1, 1))
    assert [message for message in caplog.messages if "dropped" in message] == [
        f"Notice {webhook.bodies[0]['id']} is dropped, since webhook refused it"
    ]
    assert "HTTP 400" in caplog.text and "has to wait" not in caplog.text


def test_a_receiver_that_hangs_holds_up_no_other_and_gets_its_notices_later(
    rig, webhook, monkeypatch
):
    monkeypatch.setattr(receivers, "TIMEOUT_SECONDS", 3600)
    webhook.statuses, topic = [None], []

    async def send(key, value):
        topic.append((key.decode(), orjson.loads(value)["event"]))

    with (
        Webhook() as slack,
        watching(rig.audit, send, webhook=webhook.url, slack_webhook=slack.url),
    ):
        rig.audit.send(merging(FAULT))
        wait_until(lambda: webhook.bodies)
        rig.audit.send(restoring(FAULT))
        wait_until(lambda: len(slack.bodies) == len(topic) == 2)
    assert topic == [(rig.audit.store.audit, event) for event in ("opened", "resolved")]
    assert counted(rig.audit, "webhook") == (2, 0, 0, 0)

    monkeypatch.setattr(receivers, "TIMEOUT_SECONDS", 1)
    webhook.statuses = [None]
    with watching(rig.audit, webhook=webhook.url):
        wait_until(lambda: counted(rig.audit, "webhook")[:2] == (0, 2))
    assert counted(rig.audit, "webhook")[2] >= 1


def test_the_loop_outlives_an_outage_of_redis(tmp_path, webhook, caplog):
    with RedisServer(tmp_path, appendonly="yes") as server, connect(server.url) as client:
        audit = client.audit("a")
        load_both(audit, pairs_of(2000))
        with watching(audit, webhook=webhook.url):
            server.stop()
            wait_until(lambda: "Checking the alert rules has to wait" in caplog.text)
            server.start()
            audit.send(merging(FAULT))
            wait_until(lambda: webhook.bodies)


def test_alertmanager_keeps_an_open_incident_and_resolves_it(rig, webhook, tmp_path, monkeypatch):
    with Alertmanager(tmp_path, webhook) as server, watching(rig.audit, alertmanager=server.url):
        rig.audit.send(merging(FAULT))
        [alert] = wait_until(server.alerts)
        incident = rig.open()["precision_burst"]
        assert (alert["labels"]["incident"], alert["generatorURL"]) == (incident.id, incident.link)
        time.sleep(2.2)  # past its resolve_timeout
        assert [each["status"]["state"] for each in server.alerts()] == ["active"]
        assert [body["status"] for body in webhook.bodies] == ["firing"]

    monkeypatch.setattr(alert_loop, "RESTATE_SECONDS", 0.2)
    with watching(rig.audit, alertmanager=server.url), server:
        [again] = wait_until(server.alerts)
        assert (again["fingerprint"], again["startsAt"]) == (
            alert["fingerprint"],
            alert["startsAt"],
        )
        wait_until(lambda: len(webhook.bodies) == 2)
        rig.audit.send(restoring(FAULT))
        wait_until(lambda: webhook.bodies[-1]["status"] == "resolved")
        assert server.alerts() == []


def test_ids_stay_text_in_slack(rig):
    hostile = "<!channel> <http://x.invalid|*click*> &amp;\n@here" + "<" * 900
    moved = {("CRM", f"{n + k}a"): f"{n}{hostile}" for n in range(0, 40, 2) for k in (0, 1)}
    rig.audit.send(assignments(moved, match_key=hostile))
    rig.wait(11)
    message = messages.slack(Notice("1", "opened", rig.open()["precision_burst"]))
    body, link = (block["text"] for block in message["blocks"])
    assert body["type"] == "plain_text" and len(body["text"]) <= 3000
    assert "&lt;!channel&gt; &lt;http://x.invalid|*click*&gt; &amp;amp;\\n@here" in body["text"]
    assert not set("<>") & set(body["text"])
    assert "channel" not in link["text"] + message["text"]


async def test_a_trial_reports_on_each_receiver_without_its_url(webhook):
    closed = f"http://{HOST}:{free_port()}/{SECRET}"
    outcomes = await trial(Settings(webhook=webhook.url, slack_webhook=closed))
    assert outcomes == {"webhook": None, "slack": "no answer (Connection refused)"}
    assert webhook.bodies[0]["event"] == "test"
    with pytest.raises(BadInput, match="no receiver"):
        await trial(Settings())
    with pytest.raises(BadInput, match="no receiver"):
        await trial(Settings(kafka=f"{HOST}:{free_port()}", kafka_outputs=False))
    with pytest.raises(BadInput, match=r"^setting webhook: write a URL") as refusal:
        await trial(Settings(webhook=SECRET))
    assert SECRET not in str(refusal.value)


async def test_a_trial_says_why_a_receiver_cannot_be_used(tmp_path, monkeypatch):
    files = Certificates(tmp_path)
    with Webhook(files) as secure, Webhook() as plain:
        mistaken = plain.url.replace("http:", "https:")
        outcomes = await trial(Settings(webhook=secure.url, slack_webhook=mistaken))
        assert outcomes["webhook"].startswith("its certificate is not trusted (")
        assert outcomes["slack"].startswith("TLS failed (")
        monkeypatch.setenv("SSL_CERT_FILE", str(files.ca))
        assert await trial(Settings(webhook=secure.url)) == {"webhook": None}
    with pytest.raises(BadInput, match=r"^setting webhook: its port"):
        await trial(Settings(webhook=f"http://{HOST}:80800/"))


def test_a_trial_says_when_it_passes_over_the_flag(g2audit, audit_name, webhook, tmp_path):
    (tmp_path / "own.toml").write_text(f'audits.{audit_name}.webhook = "{webhook.url}"')
    assert g2audit("alerts test --config own.toml") == (0, "webhook: delivered\n", "")
    *_, errors = g2audit(f"alerts test --config own.toml --webhook http://{HOST}:{free_port()}")
    assert errors == f"Audit {audit_name} has its own webhook, which replaces --webhook.\n"
