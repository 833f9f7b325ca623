"""Events for one record that come through several partitions."""

import random

import numpy as np
import orjson
import pytest

from g2audit_stream import times
from g2audit_stream.core.assign import Events, Routes, kafka_route
from g2audit_stream.formats.events.decode import decode
from g2audit_stream.pipeline import housekeeping
from g2audit_stream.pipeline.commit import Delivery
from g2audit_stream.pipeline.commit import commit as commit_batch
from g2audit_stream.store import sightings
from g2audit_stream.store.schema import Position, Topic
from g2audit_stream.store.transaction import committing
from tests import oracle
from tests.helpers import assert_exact, frame, stored_ids
from tests.seeds import seeded

PRIOR = oracle.grouping("ABC DE F GH")


def commit(audit, messages, *, reread=False):
    """From (route, time, event). Gives the number of records that could not be ordered."""
    routes, stamps, events = zip(*messages, strict=True)
    decoded = decode([*map(orjson.dumps, events)], [None] * len(events), stamps)

    class Noting(Delivery):
        def settle(self, pending, tied):
            assert pending.refused == {}
            self.tied = tied

    events = Events(decoded.events, Routes(np.array(routes), np.full(len(routes), reread)))
    commit_batch(audit.store, noting := Noting("newer", events))
    return noting.tied


def put(record, entity, **more):
    return {"record_id": record, "entity_id": entity, **more}


def whole(entity, records):
    return {"entity_id": entity, "records": [{"record_id": each} for each in records]}


@pytest.mark.parametrize("versioned", [False, True], ids=["no versions", "some versions"])
@pytest.mark.parametrize("form", ["record", "entity"])
@seeded(8)
def test_any_order_of_reading_gives_the_latest_event(audit, seed, form, versioned):
    chance, newer, claims = random.Random(seed), {}, {}
    queues = {kafka_route(topic, partition): [] for topic in range(2) for partition in range(2)}
    for time in sorted(chance.sample(range(10**12, 10**12 + 3000), 80)):
        (_, record), entity = chance.choice(list(PRIOR)), chance.choice([None, *"pqrs"])
        event = put(record, entity) if entity else {"record_id": record, "deleted": True}
        newer["", record] = entity
        if form == "entity":
            entity = entity or "t"
            claims.pop(entity, None)  # the latest claim goes last, and wins
            claims[entity] = chance.sample(list(PRIOR), chance.randint(0, 3))
            event = whole(entity, [record for _, record in claims[entity]])
            newer = {record: entity for entity, records in claims.items() for record in records}
        if versioned and chance.random() < 0.7:
            event["version"] = time
        route = chance.choice(list(queues))
        queues[route].append((route, time, event))

    audit.load("prior", frame(PRIOR))
    if form == "entity":
        commit(audit, [(1, 0, whole("first", "A")), (1, 0, whole("first", ""))])
    order = [route for route, queue in queues.items() for _ in queue]
    if seed % 5:  # or else one partition after another
        chance.shuffle(order)
    read = [queues[route].pop(0) for route in order]
    while read:
        size = chance.randint(1, 30)
        assert commit(audit, read[:size]) == 0
        del read[:size]
        if versioned and chance.random() < 0.3:
            audit.repair()
    assert_exact(audit, PRIOR, {record: entity for record, entity in newer.items() if entity})


def test_a_partition_and_a_version_outrank_timestamps(audit):
    audit.load("prior", frame(PRIOR))
    commit(audit, [(1, 900, put("A", "old")), (1, 900, put("B", "old", version=1))])
    commit(audit, [(1, 100, put("A", "new")), (2, 100, put("B", "new", version=2))])
    assert_exact(audit, PRIOR, oracle.grouping("AB"))
    assert audit.store.head().sides["newer"].crossings == 0


@pytest.mark.parametrize("between", ["one batch", "nothing", "a repair", "a load"])
@pytest.mark.parametrize(
    ("read", "stays"),
    [
        ([(2, 20, None), (1, 10, 1)], False),
        ([(1, 10, 1), (2, 30, None), (1, 20, 2)], False),
        ([(2, 30, 2), (1, 10, 1), (1, 20, None)], True),
        ([(1, 10, 2), (2, 20, None), (3, 50, 1), (1, 30, 3)], True),
        ([(2, 20, None), (1, 10, 2), (3, 30, 1)], False),
    ],
)
def test_a_tombstone_among_versioned_events_goes_by_its_timestamp(audit, read, stays, between):
    """Each is a partition, a time and a version. A tombstone can have no version."""
    gone = {"record_id": "A", "deleted": True}
    messages = [(*at, put("A", "p", version=version) if version else gone) for *at, version in read]
    audit.load("prior", frame(PRIOR))
    for batch in [messages] if between == "one batch" else zip(messages):
        assert commit(audit, batch) == 0
        if between == "a repair":
            audit.repair()
        elif between == "a load":
            audit.load("prior", frame(PRIOR))
    assert_exact(audit, PRIOR, {("", "A"): "p"} if stays else {})


def test_a_tie_matters_only_if_the_events_differ_and_none_follows(audit):
    assert commit(audit, [(1, 5, put("A", "p")), (2, 5, put("A", "p"))]) == 0
    assert commit(audit, [(1, 5, put("B", "p")), (2, 5, put("B", "q")), (2, 6, put("B", "r"))]) == 0
    assert commit(audit, [(1, 6, put("B", "p"))]) == 1


@pytest.mark.parametrize(("reread", "expected"), [(False, "A B"), (True, "AB")])
def test_kafka_follows_http_whatever_its_clock_unless_it_is_read_again(audit, reread, expected):
    audit.load("prior", frame(PRIOR))
    audit.send([put("A", "p"), put("B", "p")])
    commit(audit, [(1, 5, put("A", "q"))], reread=reread)
    assert_exact(audit, PRIOR, oracle.grouping(expected))


def test_a_versioned_event_that_is_read_again_leaves_a_later_request_in_force(audit):
    audit.send([put("A", "p")])
    commit(audit, [(1, 5, put("A", "q", version=1))], reread=True)
    assert_exact(audit, {}, {("", "A"): "p"})
    assert stored_ids(audit, "newer") == ["p"]


def test_emptied_entities_are_forgotten_after_a_week(audit):
    old = times.now() - 8 * 86_400_000
    commit(audit, [(1, old, whole(each, "A")) for each in "pqr"])
    commit(
        audit,
        [(1, old, whole("p", "")), (1, old, whole("q", "")), (1, times.now(), whole("r", ""))],
    )
    commit(audit, [(1, old, whole("q", "B"))])
    housekeeping.tidy(audit.store)
    assert stored_ids(audit, "newer") == ["q", "r"]


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_delete_outranks_an_older_event_that_waits_in_a_backlog(audit, is_watched):
    def read_to(offset):
        def work(transaction):
            positions = {0: Position(offset=offset)}
            transaction.head.topics["t"] = Topic(side="newer", id="x", positions=positions)
            transaction.commit()

        committing(audit.store, work)
        if is_watched:
            now = times.now()
            sightings.record(audit.store, "t", sightings.Sighting(now, now, "x", [1], [1]))
        housekeeping.tidy(audit.store)

    old = times.now() - 8 * 86_400_000
    commit(audit, [(1, old + 1, {"record_id": "Z", "deleted": True})])
    read_to(0)
    commit(audit, [(2, old, put("Z", "p"))])
    assert audit.snapshot().records.only_newer == 0
    read_to(1)
    assert any("Z" in each for each in stored_ids(audit, "records")) != is_watched


@pytest.mark.parametrize("time", [-(2**63), 1_800_000_000_123_456_789, 2**63 - 1])
@pytest.mark.parametrize(
    "gone", [{"record_id": "Z", "deleted": True}, {"entity_id": "e", "records": []}]
)
def test_a_timestamp_of_any_size_is_no_damage(audit, gone, time):
    """A producer may well stamp its messages in nanoseconds."""
    audit.load("newer", frame({("", "Z"): "e"}))
    commit(audit, [(kafka_route(0, 0), time, gone)])
    assert_exact(audit, {}, {})
