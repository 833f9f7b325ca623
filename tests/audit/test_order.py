"""Events for one record that come through several partitions."""

import random

import numpy as np
import orjson
import pytest

from g2audit_stream import auditor
from g2audit_stream.audit.events import Events
from g2audit_stream.audit.order import kafka_route
from g2audit_stream.formats.events.decode import decode
from tests import oracle
from tests.helpers import assert_exact, frame

PRIOR = oracle.grouping("ABC DE F GH")


def commit(audit, messages):
    """From (route, time, event). Gives the number of records that could not be ordered."""
    routes, times, events = zip(*messages, strict=True)
    decoded = decode([*map(orjson.dumps, events)], [None] * len(events), times)

    def work(draft):
        assert draft.take("newer", Events(decoded.events, np.array(routes))) == {}
        return draft.tied

    return auditor.commit(audit.store, work)


def put(record, entity, **more):
    return {"record_id": record, "entity_id": entity, **more}


@pytest.mark.parametrize("seed", range(25))
def test_any_order_of_reading_gives_the_latest_event(audit, seed):
    chance, newer = random.Random(seed), {}
    queues = {kafka_route(topic, partition): [] for topic in range(2) for partition in range(2)}
    for time in sorted(chance.sample(range(10**12, 10**12 + 3000), 80)):
        (_, record), entity = chance.choice(list(PRIOR)), chance.choice([None, *"pqrs"])
        event = put(record, entity) if entity else {"record_id": record, "deleted": True}
        route = chance.choice(list(queues))
        queues[route].append((route, time, event))
        newer["", record] = entity

    audit.load("prior", frame(PRIOR))
    order = [route for route, queue in queues.items() for _ in queue]
    if seed % 5:  # or else one partition after another
        chance.shuffle(order)
    read = [queues[route].pop(0) for route in order]
    while read:
        size = chance.randint(1, 30)
        assert commit(audit, read[:size]) == 0
        del read[:size]
    assert_exact(audit, PRIOR, {record: entity for record, entity in newer.items() if entity})


def test_a_partition_and_a_version_outrank_timestamps(audit):
    audit.load("prior", frame(PRIOR))
    commit(audit, [(1, 900, put("A", "old")), (1, 900, put("B", "old", version=1))])
    commit(audit, [(1, 100, put("A", "new")), (2, 100, put("B", "new", version=2))])
    assert_exact(audit, PRIOR, oracle.grouping("AB"))
    assert audit.store.head().sides["newer"].crossings == 0


def test_a_tie_matters_only_if_the_events_differ_and_none_follows(audit):
    assert commit(audit, [(1, 5, put("A", "p")), (2, 5, put("A", "p"))]) == 0
    assert commit(audit, [(1, 5, put("B", "p")), (2, 5, put("B", "q")), (2, 6, put("B", "r"))]) == 0
    assert commit(audit, [(1, 6, put("B", "p"))]) == 1
