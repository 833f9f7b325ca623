"""Breakdowns that a worker counts ahead."""

import subprocess
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pytest

from g2audit_stream import limits
from g2audit_stream.queries import counted, record_scan
from g2audit_stream.store import workers
from g2audit_stream.store.buckets import Buckets
from g2audit_stream.store.lease import Lease
from tests.helpers import assignments, frame
from tests.servers import free_port, wait_until

PRIOR = {("AB"[number % 2], str(number)): str(number // 3) for number in range(300)}
MOVED = {("A", "0"): "5"}


@pytest.fixture
def large(audit, monkeypatch):
    monkeypatch.setattr(counted, "SMALL_AUDIT", 100)
    monkeypatch.setattr(counted, "_LEAST_REST_MS", 0)
    for side in ("prior", "newer"):
        audit.load(side, frame(PRIOR))
    return audit


def wrong_pairs(found):
    return sum(share.new_positive for share in found.data_sources)


def test_only_a_workers_count_may_trail_and_it_says_so(large, g2audit, monkeypatch):
    counted.refresh(large.store)
    large.send(assignments(MOVED))
    with monkeypatch.context() as patch:
        patch.setattr(counted, "is_served", lambda store: True)
        patch.delattr(Buckets, "scans")
        found = large.findings.breakdown()
        assert (wrong_pairs(found), found.exact, found.age > 0) == (0, False, True)
        assert not large.segments("data-source").exact
        assert " s ago" in g2audit("breakdown")[1]
    found = large.findings.breakdown()
    assert (wrong_pairs(found), found.exact, found.age) == (3, True, 0)


def test_fresh_and_a_load_each_count_again(large):
    workers.Attendance(large.store, 0).attend()
    counted.refresh(large.store)
    large.send(assignments(MOVED))
    assert wrong_pairs(large.findings.breakdown()) == 0
    assert wrong_pairs(large.findings.breakdown(fresh=True)) == 3
    large.load("newer", frame(PRIOR))
    assert wrong_pairs(large.findings.breakdown()) == 0


def test_a_worker_counts_again_only_after_a_change_and_sooner_if_asked(large, monkeypatch):
    monkeypatch.setattr(counted, "_REST_IF_ASKED", 0)
    monkeypatch.setattr(counted, "_REST", 10**9)
    workers.Attendance(large.store, 0).attend()
    assert counted.due(large.store)
    counted.refresh(large.store)
    large.send(assignments(MOVED))
    assert not counted.due(large.store)
    large.segments("source-pair")
    large.findings.breakdown()
    assert "segments:source-pair" in counted.due(large.store)
    counted.refresh(large.store)
    assert wrong_pairs(large.findings.breakdown()) == 3
    assert not counted.due(large.store)


@pytest.mark.parametrize(
    ("lag", "stall", "is_wanted", "waits"),
    [(10**6, None, False, 3), (10, None, False, 0), (10**6, "x", False, 0), (10**6, None, True, 0)],
    ids=["a backlog", "a short lag", "a stall", "somebody waits"],
)
def test_a_workers_count_gives_way_to_a_backlog(large, monkeypatch, lag, stall, is_wanted, waits):
    now, slept = large.snapshot(), []

    def snapshot(store):
        stream = replace(now.stream, lag=lag * (len(slept) < 3), reason=stall)
        return replace(now, stream=stream)

    monkeypatch.setattr(counted, "read_snapshot", snapshot)
    monkeypatch.setattr(counted, "time", SimpleNamespace(monotonic=lambda: 0, sleep=slept.append))
    if is_wanted:
        large.store.call("SET", large.store.keys.of("breakdowns:counter:next"), "a query")
    monkeypatch.setattr(Lease, "take", lambda lease: lease.store.call("SET", lease.key, lease.name))
    counted.refresh(large.store)
    assert (len(slept), counted.due(large.store)) == (waits, [])


def test_parts_add_up_and_each_name_is_whole(large, monkeypatch):
    large.send(assignments(MOVED | {("C", "new"): "5"}))
    whole = large.findings.breakdown()
    monkeypatch.setattr(limits, "memory_bytes", 20_000)
    large.store.call("DEL", large.store.keys.of("breakdowns"))
    assert replace(large.findings.breakdown(), time=whole.time) == whole
    monkeypatch.setattr(record_scan, "NAMES", 1)
    large.store.call("DEL", large.store.keys.of("breakdowns"))
    [named] = [share for share in large.findings.breakdown().data_sources if share.name]
    assert named in whole.data_sources


def test_forgetting_drops_what_is_kept_and_what_is_being_counted(large, monkeypatch):
    large.send([{"data_source": "A", "record_id": "0", "deleted": True}])
    large.segments("source-pair")
    count = record_scan.RecordScan.counted

    def overtaken(scan, name):
        large.forget("A", ["0"])
        return count(scan, name)

    monkeypatch.setattr(record_scan.RecordScan, "counted", overtaken)
    large.findings.breakdown()
    assert not large.store.call("EXISTS", large.store.keys.of("breakdowns"))


def test_segments_follow_loaded_attributes_and_go_with_a_dropped_one(large):
    def load(town):
        rows = {"data_source": ["A"], "record_id": ["0"], "town": [town]}
        large.attributes.load(pl.DataFrame(rows), "town")

    workers.Attendance(large.store, 0).attend()
    load("Leeds")
    assert large.segments("town").exact
    load("York")
    assert not large.segments("town").exact
    assert "York" in [row.value for row in large.segments("town", fresh=True).segments]
    large.attributes.drop("town")
    assert not large.store.call("EXISTS", large.store.keys.of("breakdowns"))


def test_a_kept_count_does_not_wait_for_scans(large, monkeypatch):
    counted.refresh(large.store)
    monkeypatch.setattr(counted, "_scanning", threading.Semaphore(0))
    assert large.findings.breakdown().exact


def test_a_real_worker_counts_ahead_for_a_command_that_needs_no_polars(audit, spawn, redis_url):
    records = counted.SMALL_AUDIT + 1
    audit.load("prior", frame({("CRM", str(number)): "1" for number in range(records)}))
    where = ("--redis", redis_url, "--audit", audit.store.audit)
    worker = spawn("serve", *where, "--port", free_port())
    wait_until(lambda: not counted.due(audit.store), 120)
    command = [sys.executable, "-X", "importtime", "-m", "g2audit_stream", "breakdown", *where]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"{records:,}" in done.stdout
    assert "polars" not in done.stderr
    assert worker.term() == 0
