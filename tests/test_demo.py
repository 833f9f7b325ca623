"""`g2audit demo`. Its runs are mostly waiting, so one test plays them side by side."""

import asyncio
import re
import signal
import socket

import httpx
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from g2audit_stream.cli.demo import play, stage
from g2audit_stream.cli.demo.story import BAD_KEY, Story
from g2audit_stream.errors import Conflict
from g2audit_stream.kafka.outputs import CONFIGS
from tests.alerts.servers import Webhook
from tests.helpers import frame
from tests.servers import free_port, topics

EXACT = "The counts equal a recount of the engine's state."


@pytest.fixture
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("tmp")


def recounted(seed):
    story = Story(seed)
    list(story.healthy()), list(story.faulty())
    return story.recounted()


def groups(kafka):
    return {name for name, *_ in kafka.admin(lambda admin: admin.list_consumer_groups())}


def dashboard(demo):
    return demo.wait_until(lambda: re.search(r"Dashboard: (\S+)", demo.log))[1]


def test_it_ends_with_the_alert_and_reaches_only_whom_it_should(
    spawn, kafka, topic, audit, client, redis_url, temporary
):
    audit.load("prior", frame("AB CD"))
    before = audit.store.head()
    with Webhook() as real, Webhook() as composed:
        servers = {"G2AUDIT_REDIS": redis_url, "G2AUDIT_KAFKA": kafka.address}
        users = servers | {
            "G2AUDIT_AUDIT": audit.store.audit,
            "G2AUDIT_TOPIC": topic,
            "G2AUDIT_WEBHOOK": real.url,
            "G2AUDIT_CONFIG": "missing.toml",
            "TMPDIR": str(temporary),
        }
        compose = servers | {
            "G2AUDIT_AUDIT": "composed",
            "G2AUDIT_TOPIC": kafka.create_topic(),
            "G2AUDIT_WEBHOOK": composed.url,
            "G2AUDIT_PORT": str(free_port()),
        }
        over_http = spawn("demo", "--stay", "--seed", 2, "--port", free_port(), env=users)
        through_kafka = spawn("demo", "--kafka", kafka.address, "--port", free_port(), env=users)
        worker, engine = spawn("serve", env=compose), spawn("demo", "--engine-only", env=compose)

        assert (through_kafka.wait(120), engine.wait(120)) == (0, 0)
        over_http.wait_for_log("until you press Ctrl-C")
        served = httpx.get(f"{dashboard(over_http)}audits/demo/snapshot", trust_env=False).json()
        over_http.signal(signal.SIGINT)
        assert over_http.wait() == 0
        worker.wait_until(lambda: composed.bodies)

    for demo in (over_http, through_kafka, engine):
        assert f"Look at match key '{BAD_KEY}'" in demo.log
        assert EXACT in demo.log
    assert served["pairs"] == vars(recounted(2).pairs) != vars(recounted(1).pairs)
    assert client.audit("composed").snapshot().pairs == recounted(1).pairs
    assert BAD_KEY in str(composed.bodies[0])

    assert not real.bodies
    assert not any(topics.log_of(kafka, topic).ends.values())
    for name in CONFIGS:  # which the separate worker has made
        assert b"demo" not in {message.key for message in topics.read(kafka, name)}
    assert audit.store.head() == before
    assert client.audits() == [audit.store.audit, "composed"]
    assert re.search(r"Kafka topic (\S+)\.", through_kafka.log)[1] not in kafka.topics()
    assert {"g2audit.demo", "g2audit.composed"} & groups(kafka) == {"g2audit.composed"}
    assert not list(temporary.iterdir())


def test_it_keeps_the_consumer_group_of_a_real_audit_of_its_name(kafka, topic, audit_name):
    async def commit():
        group = f"g2audit.{audit_name}"
        async with AIOKafkaConsumer(bootstrap_servers=kafka.address, group_id=group) as consumer:
            consumer.assign([TopicPartition(topic, 0)])
            await consumer.commit({TopicPartition(topic, 0): 0})

    asyncio.run(commit())
    with stage.alone(Story(1), audit=audit_name, redis=None, kafka=kafka.address, port=None):
        pass
    assert f"g2audit.{audit_name}" in groups(kafka)


def test_ctrl_c_leaves_no_server_and_no_folder(spawn, temporary):
    demo = spawn("demo", "--port", free_port(), env={"TMPDIR": str(temporary)})
    demo.wait_for_log("precision")
    [address] = temporary.rglob("redis.sock")
    with socket.socket(socket.AF_UNIX) as redis:
        redis.connect(str(address))
        demo.signal(signal.SIGINT)
        demo.signal(signal.SIGTERM)
        assert demo.wait() == 130
        assert redis.recv(1, socket.MSG_DONTWAIT) == b""  # it has hung up
    assert not list(temporary.iterdir())


def test_it_replaces_its_own_audit_and_no_other(g2audit, client, redis_url):
    story, own = Story(1), client.audit("demo")
    for _ in range(2):
        with stage.alone(story, audit=None, redis=redis_url, kafka=None, port=None):
            assert own.snapshot().records.shared == len(story.export)

    own.load("prior", frame("AB CD"))  # which makes it the user's
    client.audit("real").load("prior", frame("AB CD"))
    for name in ("demo", "real"):
        before = client.audit(name).store.head()
        code, _, error = g2audit(f"demo --redis {redis_url} --audit {name}")
        assert (code, "not made by the demo" in error) == (2, True)
        assert client.audit(name).store.head() == before


def test_the_engine_alone_keeps_out_of_an_audit_or_a_topic_in_use(audit, client, kafka, topic):
    chosen = {"audit": audit.store.audit, "kafka": kafka.address, "topic": topic}
    settings = client.settings.model_copy(update=chosen)
    topics.send(kafka, topic, [b"key"], [b"{}"])
    with pytest.raises(Conflict, match="has events"), stage.beside_a_worker(Story(1), settings):
        pass
    assert audit.snapshot().records.only_prior == 0
    audit.load("newer", frame("AB"))
    with pytest.raises(Conflict, match="not made by"), stage.beside_a_worker(Story(1), settings):
        pass


def test_it_fails_when_an_event_is_lost_and_no_alert_comes(g2audit, monkeypatch):
    def lose_a_fault(story):
        next(faulty(story))
        return []

    faulty = Story.faulty
    monkeypatch.setattr(Story, "healthy", lambda story: [])
    monkeypatch.setattr(Story, "faulty", lose_a_fault)
    monkeypatch.setattr(play, "PATIENCE_SECONDS", 0.1)
    code, output, errors = g2audit(f"demo --port {free_port()}")
    assert code == 1
    assert "no alert came" in errors
    assert "the counts differ" in errors
    assert EXACT not in output
