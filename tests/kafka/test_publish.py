import gzip
import random
from pathlib import Path

import orjson
import pytest
from aiokafka.partitioner import murmur2 as reference

from g2audit_stream import limits
from g2audit_stream.kafka.producer import murmur2
from tests.servers import HOST, free_port, topics

EVENTS = b"""{"record_id": "A", "entity_id": 1}
{"record_id": "B", "entity_id": null}
{"record_id": "A", "deleted": true}
"""
DOCUMENT = {"RESOLVED_ENTITY": {"ENTITY_ID": 1, "RECORDS": [{"DATA_SOURCE": "", "RECORD_ID": "A"}]}}


@pytest.fixture
def publish(g2audit, kafka, topic):
    def run(content, options=""):
        Path("file").write_bytes(content)
        return g2audit(f"publish file --kafka {kafka.address} --topic {topic} {options}")

    return run


def test_keys_hash_as_in_kafkas_own_producer():
    chance = random.Random(1)
    keys = [chance.randbytes(chance.randrange(40)) for _ in range(2000)]
    assert murmur2(keys).tolist() == [reference(key) for key in keys]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (EVENTS, "", [("A", "1"), ("A", "deleted"), ("B", None)]),
        (gzip.compress(EVENTS), "", [("A", "1"), ("A", "deleted"), ("B", None)]),
        (b"RECORD_ID,CLUSTER_ID\nA,1\nB,\n", "", [("A", "1"), ("B", None)]),
        (b'[{"record_id": "A", "cluster_id": 1}]', "", [("A", "1")]),
        (b'{"id": "A", "entity_id": 1}', "--record-column id", [("A", "1")]),
        (orjson.dumps(DOCUMENT), "", [("A", "1")]),
    ],
    ids=["events", "gzip", "csv", "json rows", "named columns", "senzing export"],
)
def test_each_kind_of_file(publish, kafka, topic, content, options, expected):
    assert publish(content, options)[:2] == (0, f"Sent {len(expected)} events to topic {topic}.\n")
    events = [orjson.loads(message.value) for message in topics.read(kafka, topic)]
    events.sort(key=lambda event: event["record_id"])
    assert [(e["record_id"], e.get("entity_id", "deleted")) for e in events] == expected


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("cluster_id\n1\n2\nNA\nx\n", "--row-ids"),
        (
            '{"record_id": 1, "entity_id": 1}\n{"record_id": 2, "entity_id": 2}\n'
            '{"record_id": 3, "entity_id": -1}\n{"record_id": 4, "entity_id": "x"}\n',
            "",
        ),
    ],
    ids=["entity map", "events"],
)
def test_markers_are_published_as_standing_alone(publish, kafka, topic, content, options):
    code, _, notes = publish(content.encode("utf-16"), f"{options} --encoding utf-16 --alone x")
    assert (code, "is read as blank, in 1 row; if it is a real id, give --keep-id" in notes) == (
        0,
        True,
    )
    events = [orjson.loads(message.value) for message in topics.read(kafka, topic)]
    sent = {event["record_id"]: event["entity_id"] for event in events}
    assert sent == {"1": "1", "2": "2", "3": None, "4": None}


def test_json_with_an_entity_maps_data_source_keeps_it(publish, kafka, topic):
    line = b'{"record_id": 7, "entity_id": 1, "source_dataset": "%s"}\n'
    assert publish(line % b"crm" + line % b"web")[0] == 0
    events = [orjson.loads(message.value) for message in topics.read(kafka, topic)]
    assert sorted(event["data_source"] for event in events) == ["CRM", "WEB"]


def test_a_record_id_written_as_a_float_is_noted(publish):
    assert "'1e+05' in file looks like '100000'" in publish(b"id,cluster_id\n1e+05,1\n")[2]


def test_each_record_keeps_its_order_across_batches(publish, kafka, topic):
    lines = [b'{"record_id": %d, "entity_id": %d}' % (step % 50, step) for step in range(12_000)]
    assert publish(b"\n".join(lines))[0] == 0
    steps = {}
    for message in topics.read(kafka, topic):
        assert message.partition == (reference(message.key) & 0x7FFFFFFF) % 3
        steps.setdefault(message.key, []).append(int(orjson.loads(message.value)["entity_id"]))
    assert sorted(steps.values()) == [list(range(first, 12_000, 50)) for first in range(50)]


def test_a_bad_file_or_too_large_a_message_sends_nothing(publish, kafka, topic):
    code, _, error = publish(EVENTS + b'{"record_id": "C"}')
    assert (code, error.startswith("g2audit: file, line 4: ")) == (2, True)
    entities = [
        {"entity_id": n, "records": [{"record_id": i} for i in range(n)]} for n in (1, 40_000)
    ]
    code, _, error = publish(orjson.dumps(entities))
    assert (code, "max.message.bytes" in error) == (2, True)
    assert topics.read(kafka, topic) == []


def test_a_missing_topic_is_made_only_on_request(publish, kafka, topic):
    kafka.delete_topic(topic)
    code, _, error = publish(EVENTS)
    assert (code, f"has no topic {topic}" in error, topic in kafka.topics()) == (2, True, False)
    assert publish(EVENTS, "--create")[0] == 0
    assert len(topics.read(kafka, topic)) == 3


@pytest.mark.parametrize(
    ("listener", "settings", "words"),
    [
        ("ssl", "CA", "Sent 3"),
        ("sasl", "CA PLAIN", "Sent 3"),
        ("sasl", "CA SCRAM-SHA-256", "Sent 3"),
        ("sasl", "CA PLAIN wrong", "refused the login"),
        ("sasl", "CA SCRAM-SHA-512 wrong", "refused the login"),
        ("sasl", "CA", "SASL"),
        ("ssl", "TLS", "TLS with Kafka at 127.0.0.1"),
        ("ssl", "", "needs TLS"),
        ("nobody", "", "cannot be reached"),
        ("url", "", "HOST:PORT"),
    ],
)
def test_access(publish, kafka, monkeypatch, listener, settings, words):
    address = {
        "ssl": kafka.ssl_address,
        "sasl": kafka.sasl_address,
        "nobody": f"{HOST}:{free_port()}",
        "url": f"kafka://auditor:s3cret@{kafka.address}",
    }[listener]
    login = {"USERNAME": kafka.username, "PASSWORD": kafka.password}
    meanings = {
        "CA": {"CA_FILE": str(kafka.certificates.ca)},
        "TLS": {"TLS": "true"},
        "wrong": {"PASSWORD": "wrong-s3cret"},
    }
    for word in settings.split():
        for name, value in meanings.get(word, {"SASL_MECHANISM": word, **login}).items():
            monkeypatch.setenv(f"G2AUDIT_KAFKA_{name}", value)
    _, output, error = publish(EVENTS, f"--kafka {address}")
    [line] = (output + error).splitlines()
    assert words in line
    assert "s3cret" not in line


@pytest.mark.parametrize("kind", ["events", "entity map"])
def test_a_file_of_many_pieces_is_one_run_or_sends_nothing(
    publish, kafka, topic, monkeypatch, kind
):
    monkeypatch.setattr(limits, "memory_bytes", 30_000)
    row = b'{"record_id": %d, "entity_id": %d}\n' if kind == "events" else b"%d,%d\n"
    content = b"id,cluster\n" * (kind != "events")
    content += b"".join(row % (n % 70, n % 7) for n in range(100))
    code, _, error = publish(content + b"{\n", "--run night")
    assert (code, f"line {content.count(10) + 1}: " in error) == (2, True)
    assert topics.read(kafka, topic) == []

    assert publish(content, "--run night")[0] == 0
    messages = topics.read(kafka, topic)
    assert len(messages) == (100 if kind == "events" else 70)
    marks = [(m.offset, orjson.loads(value)) for m in messages for _, value in m.headers]
    assert [offset for offset, mark in marks if "name" in mark] == [0, 0, 0]
    [end] = [mark for _, mark in marks if "records" in mark]
    assert (end["records"], sum(end["offsets"].values())) == (70, len(messages) - 1)


@pytest.mark.parametrize(
    ("described", "code"),
    [
        ('format = "senzing"', 2),
        ('format = "debezium"\nfields = { record_id = "rid" }', 2),
        ('format = "json"\nfields = { data_source = "src" }', 2),
        ('format = "json"\nfields = { entity_id = "ENTITY_ID", deleted = "deleted" }', 0),
    ],
)
def test_a_topic_that_could_not_read_the_events_gets_none(
    publish, kafka, topic, audit_name, described, code
):
    Path("a.toml").write_text(f'[[audits.{audit_name}.topics]]\nname = "{topic}"\n{described}')
    found, _, error = publish(EVENTS, "--config a.toml")
    assert (found, "would reject" in error) == (code, bool(code))
    assert len(topics.read(kafka, topic)) == (0 if code else 3)
