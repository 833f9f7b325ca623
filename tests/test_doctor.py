import orjson
import pytest

from g2audit_stream import connect
from g2audit_stream.cli.doctor.examine import examine
from g2audit_stream.settings import Settings
from g2audit_stream.store.schema import Lost
from g2audit_stream.store.transaction import committing
from tests.helpers import Found, assignments, frame
from tests.senzing_server import SenzingServer, info
from tests.servers import HOST, free_port, topics, wait_until
from tests.servers.redis import RedisServer

PASSWORD = "redis-s3cret"
HOOK = f"http://{HOST}/hook-s3cret"
BASELINE = {("CRM", str(number)): str(number // 2) for number in range(20)}


@pytest.fixture
def server(tmp_path):
    config = {"appendonly": "yes", "maxmemory": "100mb", "requirepass": PASSWORD}
    with RedisServer(tmp_path / "redis", **config) as started:
        started.url = f"redis://:{PASSWORD}@{HOST}:{started.port}"
        yield started


@pytest.fixture
def audit(server):
    with connect(server.url) as client:
        client.audit().load("prior", frame(BASELINE))
        yield client.audit()


@pytest.fixture
def faults(server, audit):
    """Each check that is not ok, as {"level name": what it found}."""

    def run(**settings):
        checks = examine(Settings(**{"redis": server.url, "webhook": HOOK, **settings}))
        assert all(bool(check.fix) == (check.level != "ok") for check in checks)
        assert "s3cret" not in repr(checks)
        return Found({f"{c.level} {c.name}": c.found for c in checks if c.level != "ok"})

    return run


@pytest.fixture
def faults_of(faults, kafka):
    """Those of a new topic with these messages."""

    def run(messages, partitions=3, **config):
        topic = kafka.create_topic(partitions=partitions, **config)
        topics.produce(kafka, topic, messages)
        return faults(kafka=kafka.address, topic=topic)

    return run


def keyed(entities=BASELINE, **more):
    return [
        {"key": event["record_id"].encode(), "value": orjson.dumps(event)}
        for event in assignments(entities, **more)
    ]


def test_a_healthy_set_up_passes_and_is_left_as_it_was(server, audit, kafka, topic, spawn):
    def state():
        groups = kafka.admin(lambda admin: admin.list_consumer_groups())
        return server.call("INFO")["rdb_changes_since_last_save"], set(kafka.topics()), set(groups)

    topics.produce(kafka, topic, keyed())
    before = state()
    login = {
        "G2AUDIT_REDIS": server.url,
        "G2AUDIT_WEBHOOK": HOOK,
        "G2AUDIT_KAFKA_CA_FILE": str(kafka.certificates.ca),
        "G2AUDIT_KAFKA_SASL_MECHANISM": "SCRAM-SHA-256",
        "G2AUDIT_KAFKA_USERNAME": kafka.username,
        "G2AUDIT_KAFKA_PASSWORD": kafka.password,
    }
    doctor = spawn("doctor", "--json", "--kafka", kafka.sasl_address, "--topic", topic, env=login)
    assert doctor.wait() == 0
    report = orjson.loads(doctor.log)
    assert (report["problems"], report["warnings"]) == (0, 0)
    found = {check["name"]: check["found"] for check in report["checks"]}
    assert {"eviction", "persistence", "headroom", "retention", "decoding", "keys"} < found.keys()
    assert found["overlap"] == "The baseline has 20 of the 20 records that they name."
    assert "s3cret" not in doctor.log
    after = state()
    assert after[0] == before[0]
    assert after[1] <= before[1] and after[2] <= before[2]


def test_servers_that_are_down_are_each_reported(spawn):
    redis, kafka = f"redis://:{PASSWORD}@{HOST}:{free_port()}", f"{HOST}:{free_port()}"
    doctor = spawn("doctor", "--redis", redis, "--kafka", kafka, "--topic", "events")
    assert doctor.wait() == 1
    assert doctor.log.count("cannot be reached") == 2
    assert doctor.log.count("  fix  ") == 3
    assert doctor.log.endswith("Problems: 2. Warnings: 1.\n")
    assert PASSWORD not in doctor.log


def test_mistakes_in_the_settings(faults):
    rules = {"default": {"rules": {"lag": {"abve": 1}}}}
    found = faults(host="audit.example", topic="events", webhook="hook-s3cret", audits=rules)
    assert set(found) == {f"problem {name}" for name in ("access", "topics", "rules", "receivers")}


def test_redis_settings(faults, server):
    used = server.call("INFO")["used_memory"]
    for name, bad, good, expected in [
        ("maxmemory-policy", "allkeys-lru", "noeviction", {"problem eviction"}),
        ("maxmemory", 0, "100mb", {"warning headroom"}),
        ("maxmemory", int(used * 1.5), "100mb", {"warning headroom"}),
        ("maxmemory", used // 2, "100mb", {"problem headroom", "problem writes"}),
        ("min-replicas-to-write", 1, 0, {"problem writes"}),
        ("appendonly", "no", "no", {"problem persistence"}),
    ]:
        server.call("CONFIG", "SET", name, bad)
        assert set(faults()) == expected
        server.call("CONFIG", "SET", name, good)


def test_redis_logins(faults, server):
    wrong = faults(redis=server.url.replace(PASSWORD, "other-s3cret"))
    assert "refused the login" in wrong["problem connection"]
    for user, denied in (("reader", "-@write"), ("plain", "-multi")):
        server.call("ACL", "SETUSER", user, "on", f">{PASSWORD}", "~*", "+@all", denied)
        assert set(faults(redis=server.url.replace("//", f"//{user}"))) == {"problem writes"}
    assert not server.call("KEYS", "*doctor")


def test_replication(faults, server, tmp_path):
    server.call("CONFIG", "SET", "appendonly", "no", "repl-diskless-sync-delay", 0)
    following = {"replicaof": f"{HOST} {server.port}", "masterauth": PASSWORD}
    with RedisServer(tmp_path / "replica", **following) as replica:
        wait_until(lambda: replica.call("INFO")["master_link_status"] == "up")
        assert set(faults()) == {"warning persistence", "warning replication"}
        assert "read-only replica" in faults(redis=replica.url)["problem writes"]
        server.call("CONFIG", "SET", "min-replicas-to-write", 1)
        assert "warning replication" not in faults()


def test_the_audit(faults, server, audit):
    assert set(faults(audit="misspelt")) == {"warning baseline"}
    assert not server.call("KEYS", "*misspelt*")

    def lose(transaction):
        transaction.head.sides["newer"].lost = [Lost(topic="events", reason="they went")]
        transaction.commit()

    committing(audit.store, lose)
    assert "they went" in faults()["problem state"]
    for head, words in (('{"format": 99}', "format 99"), ("?", "damaged")):
        server.call("SET", audit.store.keys.head, head)
        assert words in faults()["problem state"]


def test_the_embedded_server(tmp_path):
    def levels():
        return {c.name: c.level for c in examine(Settings(data_dir=tmp_path / "d", webhook=HOOK))}

    assert levels()["connection"] == "warning"
    assert not (tmp_path / "d").exists()
    with connect(data_dir=tmp_path / "d") as client:
        client.audit().load("prior", frame(BASELINE))
        assert set(levels().values()) == {"ok"}


def test_a_missing_topic_is_not_created(faults, kafka, audit_name):
    assert set(faults(kafka=kafka.address, topic=audit_name)) == {"problem topic"}
    assert audit_name not in kafka.topics()


def test_retention(faults_of):
    assert "kept for 1 h" in faults_of(keyed(), retention_ms=3_600_000)["warning retention"]
    assert "9,000,000 bytes" in faults_of(keyed(), retention_bytes=9_000_000)["warning retention"]
    compacted = {"cleanup_policy": "compact", "retention_ms": 1}
    assert faults_of(keyed(), **compacted) == {}
    assert set(faults_of(keyed(), **compacted, delete_retention_ms=1)) == {"warning retention"}


def test_events_that_retention_has_removed(faults, kafka, topic):
    topics.produce(kafka, topic, keyed())
    topics.trim(kafka, topic)
    found = faults(kafka=kafka.address, topic=topic)
    assert set(found) == {"problem positions", "warning decoding"}


def test_messages_that_do_not_decode(faults_of):
    bad = {"key": b"1", "value": b'{"record_id": "1"}'}
    found = faults_of([bad, *keyed()])
    assert set(found) == {"problem decoding"}
    assert "1 of the latest 21" in found["problem decoding"]
    assert "entity_id" in found["problem decoding"]
    assert set(faults_of([bad, *keyed() * 10], partitions=1)) == {"warning decoding"}
    assert faults_of([bad, *keyed() * 50], partitions=1) == {}


def test_keys(faults_of):
    def unkeyed(**more):
        return [{"value": message["value"]} for message in keyed(**more)]

    assert "20 have no key" in faults_of(unkeyed())["problem keys"]
    assert faults_of(unkeyed(version=1)) == faults_of(unkeyed(), partitions=1) == {}
    scattered = [{**keyed()[0], "partition": partition} for partition in (0, 1)]
    assert "several partitions" in faults_of(scattered)["problem keys"]


@pytest.mark.parametrize("name", ["version", "deleted", "match_key"])
def test_an_optional_field_that_no_message_has(faults, kafka, topic, name):
    def found(path):
        own = {"topics": [{"name": topic, "format": "json", "fields": {name: path}}]}
        return faults(kafka=kafka.address, audits={"default": own})

    topics.produce(kafka, topic, keyed(meta={"Given": None}))
    assert found("meta.given") == {}
    assert set(found("meta.givn")) == {"warning fields"}
    assert f"meta.givn, which fields.{name} names" in found("meta.givn")["warning fields"]


def test_mixed_forms(faults_of):
    whole = {"entity_id": "77", "records": [{"data_source": "CRM", "record_id": "1"}]}
    message = {"key": b"77", "value": orjson.dumps(whole)}
    assert faults_of([message]) == {}
    assert set(faults_of([message, *keyed()])) == {"problem form"}


def test_records_that_the_baseline_lacks(faults_of, audit):
    strangers = keyed({("CUSTOMERS", "1"): "1"})
    found = faults_of(strangers)["problem overlap"]
    assert "'CUSTOMERS', and the baseline has" in found
    assert "'CRM'" in found
    audit.send(assignments(BASELINE))
    assert set(faults_of(strangers)) == {"warning overlap"}


def test_info_messages_need_their_engine_and_no_key(faults, kafka, topic):
    topics.produce(kafka, topic, [{"value": info(7)}])
    with SenzingServer() as engine:
        engine.entities = {7: [("CRM", "1")]}
        own = {"topics": [{"name": topic, "format": "senzing-info", "engine": engine.address}]}
        assert faults(kafka=kafka.address, audits={"default": own}) == {}
    assert set(faults(kafka=kafka.address, audits={"default": own})) == {"problem engine"}


def test_a_misspelt_variable(faults, monkeypatch):
    monkeypatch.setenv("G2AUDIT_WEB_HOOK", HOOK)
    assert "G2AUDIT_WEB_HOOK" in faults()["warning variables"]
