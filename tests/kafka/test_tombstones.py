"""A native tombstone with a bare key, which could name a record or an entity."""

import asyncio
from types import SimpleNamespace

import orjson
import pytest

from g2audit_stream import times
from g2audit_stream.formats.events.source import Source
from g2audit_stream.kafka.decoding import Decoder
from g2audit_stream.kafka.outputs import REJECTED
from g2audit_stream.settings import Settings
from g2audit_stream.worker.service import running
from tests.helpers import assert_exact, assignments, frame
from tests.servers import free_port, topics, wait_until

LOADED = {("", "661"): "5", ("", "a"): "661", ("", "b"): "661"}
WITHOUT_ENTITY = {("", "661"): "5"}
TOMBSTONE = {"key": b"661", "value": None, "partition": 0}


def message(event):
    return {"key": b"key", "value": orjson.dumps(event), "partition": 0}


WHOLE = message({"entity_id": 5, "records": [{"record_id": "661"}]})
PER_RECORD = message({"record_id": "661", "entity_id": 5})


class Stream:
    def __init__(self, kafka, topic, audit):
        self.kafka, self.topic, self.audit = kafka, topic, audit

    def send(self, *messages):
        topics.produce(self.kafka, self.topic, messages)

    def read(self, *messages):
        self.send(*messages)
        end = topics.log_of(self.kafka, self.topic).ends[0]

        def has_read():
            now = self.audit.snapshot()
            return now.stream.positions.get(self.topic, {}).get("0") == end and now

        return wait_until(has_read).stream.rejected

    def load(self):
        self.audit.load("newer", frame(LOADED), as_of=times.iso(times.now() + 1))


@pytest.fixture
def stream(kafka, audit):
    audit.load("prior", frame(LOADED))
    return Stream(kafka, kafka.create_topic(partitions=1), audit)


@pytest.fixture
def serving(stream, redis_url, audit_name):
    def run(check):
        async def serve():
            servers = {"redis": redis_url, "kafka": stream.kafka.address, "port": free_port()}
            async with running(Settings(audit=audit_name, topic=stream.topic, **servers)):
                await asyncio.to_thread(check)

        asyncio.run(serve())

    return run


def test_it_decides_nothing_on_a_topic_of_unknown_form_or_of_records(stream, serving):
    def check():
        assert stream.read(TOMBSTONE) == 1
        assert stream.read(TOMBSTONE, PER_RECORD, TOMBSTONE | {"key": b"no such entity"}) == 3
        assert stream.read(TOMBSTONE) == 4
        stream.load()
        assert stream.read(TOMBSTONE) == 5
        assert stream.read(*map(message, assignments({("", "a"): "5"}))) == 5

    stream.load()
    serving(check)
    assert_exact(stream.audit, LOADED, LOADED | {("", "a"): "5"})
    kept = [dict(each.headers) for each in topics.read(stream.kafka, REJECTED)]
    own = [each for each in kept if each["g2audit.topic"] == stream.topic.encode()]
    assert [b'key it as {"data_source"' in each["g2audit.reason"] for each in own] == [True] * 5


def test_the_batch_or_an_earlier_one_shows_that_it_names_an_entity(stream, serving):
    def check():
        assert stream.read() == 0
        assert_exact(stream.audit, LOADED, WITHOUT_ENTITY)
        topics.trim(stream.kafka, stream.topic)  # so that only the audit remembers
        stream.load()
        assert stream.read(TOMBSTONE) == 0
        assert_exact(stream.audit, LOADED, WITHOUT_ENTITY)
        assert stream.read(PER_RECORD) == 0  # a load still frees the side's form

    stream.load()
    stream.send(TOMBSTONE, WHOLE)
    serving(check)


@pytest.mark.parametrize(("earlier", "after"), [(WHOLE, WITHOUT_ENTITY), (PER_RECORD, LOADED)])
def test_messages_from_before_the_first_load_show_the_form(stream, serving, earlier, after):
    stream.send(earlier | {"timestamp_ms": times.now() - 60_000})
    stream.load()
    serving(lambda: stream.read(TOMBSTONE))
    assert_exact(stream.audit, LOADED, after)
    assert stream.audit.snapshot().stream.rejected == (after == LOADED)


@pytest.mark.parametrize("size", [4, 8])
def test_a_key_from_javas_serializers_of_numbers_is_named_as_such(size):
    tombstone = SimpleNamespace(key=(661).to_bytes(size), value=None, timestamp=1, headers=[])
    decoded = Decoder(Source("senzing"))([tombstone])
    assert decoded.events.is_empty()
    assert "not a binary number" in decoded.rejected[0]


def test_a_rejected_message_counts_once_however_often_it_is_read(stream, serving):
    junk = TOMBSTONE | {"value": b"junk"}

    def reload(*messages):
        """Gives the count once the whole topic has been read again."""
        stream.audit.load("newer", frame(LOADED), as_of="1h")
        return stream.read(*messages)

    def check():
        assert stream.read(junk, PER_RECORD, junk) == 2
        assert reload() == 2
        assert reload(junk) == 3
        stream.load()  # which frees the side's form
        assert stream.read(WHOLE) == 3
        assert reload() == 4  # that event is now rejected for the first time
        assert reload() == 4

    serving(check)
