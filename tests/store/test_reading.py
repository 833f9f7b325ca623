"""Reads that must go on when Redis is full, or when they are slow."""

import time

import pytest

from g2audit_stream import connect
from g2audit_stream.queries import estimates
from g2audit_stream.queries.snapshot import read_snapshot
from g2audit_stream.store.schema import Topic
from tests import oracle
from tests.helpers import assert_exact, assignments, commit, edit_head, frame
from tests.servers.redis import RedisServer

PRIOR, NEWER = "ABC D E", "AB CD E"


@pytest.mark.parametrize("when", ["before", "during"])
def test_export_and_verify_work_when_redis_is_full(tmp_path, when):
    with RedisServer(tmp_path / "redis") as redis, connect(redis.url) as client:
        audit = client.audit()
        audit.load("prior", frame(PRIOR))
        audit.load("newer", frame(NEWER))

        def fill(step=None):
            redis.call("CONFIG", "SET", "maxmemory", 1)

        audit.progress = fill
        if when == "before":
            fill()
        assert_exact(audit, oracle.grouping(PRIOR), oracle.grouping(NEWER))
        assert audit.export.entity_map("newer", tmp_path / "newer.csv") == 5
        assert all(path.stat().st_size for path in audit.export.report(tmp_path / "report"))
        assert audit.sample(tmp_path / "sheet.csv", 5) == 5


def test_an_estimate_that_takes_over_a_second_is_still_reused(audit, monkeypatch):
    estimate, calls = estimates.estimate_stored, []

    def slow(*arguments):
        calls.append(time.sleep(1.05))
        return estimate(*arguments)

    monkeypatch.setattr(estimates, "estimate_stored", slow)
    audit.send(assignments(NEWER))
    audit.load("prior", frame(PRIOR), sample="entities")
    for _ in range(3):
        commit(audit, "newer", assignments(NEWER))
        assert read_snapshot(audit.store).scores.estimated.recall == 1 / 3
    assert len(calls) == 1


def test_a_full_redis_is_given_as_the_cause_of_a_stall(tmp_path):
    with RedisServer(tmp_path) as redis, connect(redis.url) as client:
        audit = client.audit()
        audit.store.create()
        edit_head(audit, lambda head: head.topics.update(t=Topic(side="newer")))
        assert "No worker has read topic t" in audit.snapshot().stream.reason
        redis.call("CONFIG", "SET", "maxmemory", 1)
        assert "memory is full" in audit.snapshot().stream.reason
