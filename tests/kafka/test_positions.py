"""Where reading begins, and when events count as lost."""

import asyncio
import time

import pytest

from g2audit_stream import times
from g2audit_stream.errors import BadInput
from g2audit_stream.kafka import batch
from g2audit_stream.kafka.admin import connected
from g2audit_stream.kafka.batch import Cursor
from g2audit_stream.kafka.decoding import Decoder
from g2audit_stream.kafka.faust_consumer import Fetched, StalePositions
from g2audit_stream.kafka.offsets import settle
from g2audit_stream.settings import Settings, TopicSettings
from g2audit_stream.store import sightings
from tests.helpers import edit_head, frame
from tests.servers import topics


@pytest.fixture
def topic(kafka):
    return kafka.create_topic(partitions=1)


@pytest.fixture
def settled(kafka, topic, audit):
    async def run(side):
        async with connected(Settings(kafka=kafka.address)) as cluster:
            read = [TopicSettings(name=topic, side=side)]
            return await settle(audit.store, cluster, read)

    return lambda side="newer": asyncio.run(run(side))


@pytest.fixture
def write(kafka, topic):
    """Gives a moment after these messages, and before any that follow."""

    def run(count):
        topics.send(kafka, topic, [b"key"] * count, [b"[]"] * count)
        time.sleep(0.002)
        return times.iso(times.now())

    return run


def state(audit, topic):
    snapshot = audit.snapshot()
    lost = [(each.start, each.end) for each in snapshot.stream.lost]
    return snapshot.status, snapshot.stream.positions[topic]["0"], snapshot.stream.lag, lost


def test_reading_begins_at_the_export(audit, topic, settled, write):
    as_of = write(3)
    end = write(2)
    settled()
    assert state(audit, topic) == ("catching_up", 0, 5, [])
    audit.load("newer", frame("AB"), as_of=as_of)
    assert audit.snapshot().status == "catching_up"
    settled()
    assert state(audit, topic) == ("catching_up", 3, 2, [])
    audit.load("newer", frame("AB"), as_of=end)
    settled()
    assert state(audit, topic) == ("live", 5, 0, [])


def test_a_batch_from_before_a_load_is_displaced_even_at_the_same_offset(
    audit, topic, settled, write
):
    cursor = Cursor(settled(), [(topic, 0)])
    cursor.check(settled(), cursor.offsets)
    audit.load("newer", frame("AB"), as_of="now")
    with pytest.raises(StalePositions):
        cursor.check(audit.store.head(), cursor.offsets)
    assert Cursor(settled(), [(topic, 0)]).offsets == cursor.offsets
    with pytest.raises(StalePositions):
        cursor.check(audit.store.head(), cursor.offsets)


@pytest.mark.parametrize("starts", [[1], [0, 3], [0, 0]])
def test_a_fetch_that_does_not_begin_at_the_position_is_refused(audit, topic, settled, starts):
    cursor = Cursor(settled(), [(topic, 0)])
    fetches = [Fetched(topic, 0, start, start + 2, [], 0) for start in starts]
    with pytest.raises(StalePositions):
        batch.KafkaDelivery(
            cursor,
            batch.decode(cursor, TopicSettings(name=topic), fetches, Decoder()),
            print,
            print,
        ).commit(audit.store)
    assert audit.snapshot().stream.positions == {topic: {"0": 0}}


def test_a_brokers_timestamps_are_trusted(kafka, audit, topic, settled, write):
    topics.configure(kafka, topic, message_timestamp_type="LogAppendTime")
    settled()
    audit.load("newer", frame("AB"), as_of=write(3))
    topics.produce(kafka, topic, [{"value": b"[]", "timestamp_ms": 1}])
    settled()
    assert audit.snapshot().stream.positions == {topic: {"0": 3}}


@pytest.mark.parametrize(
    ("loaded", "expected"), [(False, ("incomplete", 3, 0, [(0, 3)])), (True, ("live", 3, 0, []))]
)
def test_a_topic_whose_first_events_are_gone(kafka, audit, topic, settled, write, loaded, expected):
    write(3)
    topics.trim(kafka, topic)
    if loaded:
        audit.load("newer", frame("AB"))
    settled()
    assert state(audit, topic) == expected


@pytest.mark.parametrize(
    ("config", "status"),
    [
        ({"retention_ms": 7_200_000}, "live"),
        ({"retention_ms": 60_000}, "incomplete"),
        ({"retention_bytes": 10**9}, "incomplete"),
    ],
)
def test_on_first_sight_retention_decides_whether_an_export_is_too_old(
    kafka, audit, topic, settled, write, config, status
):
    topics.configure(kafka, topic, **config)
    write(3)
    topics.trim(kafka, topic)
    audit.load("newer", frame("AB"), as_of="1h")
    settled()
    assert audit.snapshot().status == status
    audit.load("newer", frame("AB"), as_of=write(0))
    settled()
    assert audit.snapshot().status == "live"


def test_a_position_past_the_end_is_loss(audit, topic, settled, write):
    write(3)
    settled()

    def overshoot(head):
        head.topics[topic].positions[0].offset = 9

    edit_head(audit, overshoot)
    settled()
    assert state(audit, topic) == ("incomplete", 3, 0, [(3, 9)])


def test_offsets_that_a_shrunken_log_reuses_are_not_taken_for_rejected(
    audit, topic, settled, write
):
    write(3)
    settled()

    def overshoot(head):
        position = head.topics[topic].positions[0]
        position.offset, position.rejected = 9, (1, 8)

    edit_head(audit, overshoot)
    assert settled().topics[topic].positions[0].rejected is None
    edit_head(audit, overshoot)
    audit.load("newer", frame("AB"), as_of="1h")
    assert settled().topics[topic].positions[0].rejected is None


def test_repeated_loss_widens_one_range(kafka, audit, topic, settled, write):
    settled()
    for _ in range(2):
        write(3)
        topics.trim(kafka, topic)
        settled()
    assert state(audit, topic) == ("incomplete", 6, 0, [(0, 6)])


def test_an_export_from_before_the_topic_was_made_again(kafka, audit, topic, settled, write):
    settled()
    as_of = write(1)
    kafka.delete_topic(topic)
    kafka.create_topic(topic, partitions=1)
    settled()
    audit.load("newer", frame("AB"), as_of=as_of)
    settled()
    assert audit.snapshot().status == "incomplete"


def test_a_topic_stays_with_its_side(settled):
    settled("newer")
    with pytest.raises(BadInput, match="bound to this audit's newer side"):
        settled("prior")


def test_a_load_does_not_hide_what_a_detached_topic_lost(kafka, audit, topic, settled, write):
    settled()
    audit.detach(topic)
    audit.load("newer", frame("AB"))
    write(3)
    topics.trim(kafka, topic)
    settled()
    assert state(audit, topic) == ("incomplete", 3, 0, [(0, 3)])


def test_timestamps_are_tested_against_when_the_ends_were_asked_for(audit, topic, settled, write):
    audit.load("newer", frame("AB"), as_of=write(3))
    position = settled().topics[topic].positions[0]
    _, sighting = sightings.around(audit.store, topic, 0)
    assert (position.unproven.offset, position.unproven.since) == (3, sighting.asked)
