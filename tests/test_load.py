"""Replacing a side, and checking the state, while others read and write."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from g2audit_stream import connect, limits, times
from g2audit_stream.core.assign import Events
from g2audit_stream.core.columns import Blobs
from g2audit_stream.core.state import ENTITY
from g2audit_stream.errors import AuditError, BadInput, Conflict, Loading
from g2audit_stream.formats.events.decode import decode_request
from g2audit_stream.pipeline import housekeeping
from g2audit_stream.pipeline.commit import Delivery
from g2audit_stream.pipeline.commit import commit as commit_batch
from g2audit_stream.pipeline.load import load_side
from g2audit_stream.simulation.engine import Engine, Population
from g2audit_stream.store import codec, generations
from g2audit_stream.store.generations import sweep
from g2audit_stream.store.schema import Position, Topic
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import committing
from tests import oracle
from tests.helpers import (
    assert_exact,
    assignments,
    commit,
    commit_events,
    field_of,
    frame,
    stored_ids,
)
from tests.servers import wait_until
from tests.servers.process import Child
from tests.servers.redis import RedisServer

PRIOR, NEWER = "AB CD EF", "AC BD EFX"


@pytest.fixture
def audit(audit):
    audit.load("prior", frame(PRIOR))
    audit.send(assignments(NEWER))
    return audit


def assert_unchanged(audit):
    assert_exact(audit, oracle.grouping(PRIOR), oracle.grouping(NEWER))


def record_tables(audit):
    return audit.store.server.node("any").keys(f"{audit.store.keys.prefix}*:records")


def during_write(action):
    """A progress callback that acts when the new side is about to be written."""
    return lambda step: action() if step == "Writing to Redis: 0%" else None


def test_readers_see_the_old_side_and_writers_go_on(audit, client):
    seen = []

    def meddle():
        seen.append(audit.send(assignments({("", "Z"): "0"})))
        with pytest.raises(Loading):
            audit.freeze()

    after = client.audit(audit.store.audit, during_write(meddle)).load("prior", frame(NEWER + "Z"))
    assert (seen[0].status, seen[0].pairs.common) == ("loading", 1)
    assert (after.status, after.pairs.common, after.pairs.new_positive) == ("live", 5, 2)
    assert len(record_tables(audit)) == 1


def test_a_change_that_the_new_side_could_not_keep_is_refused_meanwhile(audit, client):
    def meddle():
        finding = audit.findings.get(next(audit.findings.all()).id)
        with pytest.raises(Loading):
            audit.reviews.accept(finding.finding.id, finding.fingerprint)
        with pytest.raises(Loading):
            audit.send([{"entity_id": 1, "records": [{"record_id": "A"}]}], "prior")

    client.audit(audit.store.audit, during_write(meddle)).load("prior", frame(PRIOR))
    assert_unchanged(audit)


def test_a_bad_file_leaves_the_old_side(audit, tmp_path):
    (tmp_path / "bad.csv").write_text("CLUSTER_ID,RECORD_ID\n1,A\n2,A\n")
    with pytest.raises(BadInput, match="line 3"):
        audit.load("prior", tmp_path / "bad.csv")
    assert_unchanged(audit)


STALLING_LOADER = """
import sys, time, polars, g2audit_stream
def stall(step):
    if step.startswith("Writing") and not step.endswith(" 0%"):
        print("half written", flush=True)
        time.sleep(60)
rows = polars.DataFrame({"CLUSTER_ID": ["1"], "RECORD_ID": ["A"]})
g2audit_stream.connect(sys.argv[1]).audit(sys.argv[2], stall).load("prior", rows)
"""


def test_a_killed_loader_leaves_the_old_side(audit, redis_url):
    with Child([sys.executable, "-c", STALLING_LOADER, redis_url, audit.store.audit]) as loader:
        loader.wait_for_log("half written")
        wait_until(lambda: len(record_tables(audit)) == 2)  # another thread does the writing
        sweep(audit.store)
        assert len(record_tables(audit)) == 2
        loader.kill()
    lease = audit.store.keys.builder_lease
    assert audit.store.call("PTTL", lease) > 0
    audit.store.call("PEXPIRE", lease, 1)  # so as not to wait for it
    wait_until(lambda: audit.snapshot().status == "live")
    assert_unchanged(audit)
    housekeeping.tidy(audit.store)
    assert len(record_tables(audit)) == 1


@pytest.mark.parametrize("meanwhile", [sweep, housekeeping.tidy])
def test_a_loader_that_outlived_its_lease_replaces_nothing(audit, client, meanwhile):
    def lapse():
        client.server.node("any").delete(audit.store.keys.builder_lease)
        meanwhile(audit.store)

    with pytest.raises(Conflict, match="nothing was replaced"):
        client.audit(audit.store.audit, during_write(lapse)).load("prior", frame("ABCDEF"))
    assert_unchanged(audit)
    assert len(record_tables(audit)) == 1


def test_a_commit_does_not_make_a_sweep_give_up(audit, monkeypatch):
    store, events, known = audit.store, [assignments(NEWER)], generations._generations
    store.call("SADD", store.keys.generations, "dead")
    store.call("HSET", store.keys.table_of("dead", "records"), "a", "b")

    def interrupted(head):
        if events:
            audit.send(events.pop())
        return known(head)

    monkeypatch.setattr(generations, "_generations", interrupted)
    sweep(store)
    assert (events, len(record_tables(audit))) == ([], 1)


def test_a_writer_that_outlived_its_lease_starts_again(audit, client):
    attempts = []

    class Slow(Delivery):
        def settle(self, pending, tied):
            attempts.append(pending.head.sequence + 1)
            if len(attempts) == 1:
                client.server.node("any").delete(audit.store.keys.writer_lease)
                audit.send([{"record_id": "A", "entity_id": "1"}])

    events = decode_request(b'{"record_id": "C", "entity_id": "1"}', 0).events
    commit_batch(audit.store, Slow("newer", Events(events)))
    assert attempts == [3, 4]
    assert_exact(audit, oracle.grouping(PRIOR), oracle.grouping("ABCD EFX"))


def test_a_load_that_would_not_fit_is_refused(tmp_path):
    with RedisServer(tmp_path, maxmemory="8mb") as server, connect(server.url) as client:
        audit = client.audit()
        audit.load("prior", frame(PRIOR))
        with pytest.raises(AuditError, match="raise maxmemory"):
            audit.load("prior", frame({("", str(n)): str(n) for n in range(60_000)}))
        assert audit.snapshot().records.only_prior == 6


def test_a_side_with_positions_needs_the_exports_time(audit):
    def read_kafka(transaction):
        transaction.head.topics["moves"] = Topic(side="newer", positions={0: Position(offset=5)})
        transaction.commit()

    committing(audit.store, read_kafka)
    with pytest.raises(BadInput, match="as_of="):
        audit.load("newer", frame(PRIOR))
    assert_unchanged(audit)
    assert audit.load("newer", frame(PRIOR), as_of="now").stream.positions == {"moves": {}}
    with pytest.raises(BadInput, match="as_of="):
        audit.load("newer", frame(PRIOR))

    assert audit.freeze().status == "stalled"
    audit.detach("moves")
    assert audit.load("newer", frame(PRIOR)).status == "live"


def test_a_mistyped_argument_changes_nothing(audit):
    for action in (
        lambda: audit.load("new", frame("AB")),
        lambda: audit.load("prior", frame("AB"), sample="record"),
        lambda: audit.send(assignments("AB"), "new"),
    ):
        with pytest.raises(BadInput, match="must be"):
            action()
    assert_unchanged(audit)


def damage_entity(audit, entity, **columns):
    with audit.store.pinned() as connection:
        tables = Tables(connection, audit.store.keys, audit.store.head())
        value = codec.encode(ENTITY, tables.find("newer", [entity])() | columns).tolist()
        connection.call(
            "HSET", tables.key("newer:entities"), field_of(audit, "newer", entity), *value
        )


def test_verify_checks_losing_claims(audit):
    audit.load("newer", frame("AB"))
    audit.send([{"entity_id": 7, "records": [{"record_id": "A"}]}])
    assert audit.verify().mismatches == []
    damage_entity(audit, "0", losing=Blobs.blank(1))
    assert [line[:12] for line in audit.verify().mismatches] == ["newer:losing"]
    audit.repair()
    assert audit.verify().mismatches == []


def test_an_unknown_format_is_refused(audit, client):
    redis, key = client.server.node("any"), audit.store.keys.head
    redis.set(key, json.dumps({"format": 99}))
    for action in (audit.snapshot, audit.freeze, lambda: audit.send(assignments("A"))):
        with pytest.raises(AuditError, match="stored in format 99"):
            action()


@pytest.mark.parametrize(
    ("table", "damage"),
    [
        ("cells", lambda field: ("HSET", field("prior", "0") + field("newer", "0"), b"\x11\x07")),
        ("cells", lambda field: ("HSET", field("prior", "9") + field("newer", "9"), b"\x11\x01")),
        ("prior:entities", lambda field: ("HDEL", field("prior", "2"))),
        ("newer:entities", lambda field: ("HSET", field("newer", "2"), b"\xf8 not a row")),
        ("newer:entities", None),
        (
            "newer:members",
            lambda field: ("ZADD", 0, field("newer", "2") + field("records", "\x1eE")),
        ),
        ("prior:tangled", lambda field: ("ZREM", "0")),
        ("records", lambda field: ("HDEL", field("records", "\x1eX"))),
    ],
)
def test_verify_finds_damage_and_repair_mends_it(g2audit, audit, client, table, damage):
    if damage:
        verb, *arguments = damage(lambda kind, name: field_of(audit, kind, name))
        key = audit.store.keys.table(audit.store.head(), table)
        client.server.node("any").execute_command(verb, key, *arguments)
    else:
        damage_entity(audit, "2", squares=np.array([9]))
    code, out, _ = g2audit("verify")
    assert (code, "--repair" in out) == (1, True)
    assert g2audit("verify --repair")[0] == 0
    newer = NEWER.replace("X", "") if table == "records" else NEWER
    assert_exact(audit, oracle.grouping(PRIOR), oracle.grouping(newer))


def test_verify_is_exact_on_a_busy_audit_and_does_not_pause_it(client):
    engine, audit, done = (
        Engine(Population(20_000), seed=1),
        client.audit("busy"),
        threading.Event(),
    )
    load_side(audit.store, "prior", engine.truth_map(), progress=print)
    commit_events(audit.store, "newer", engine.resolve_all())

    def stream():
        while not done.is_set():
            commit_events(audit.store, "newer", engine.move_at_random(300))

    def wait_for_a_commit(step):
        sequence = audit.snapshot().sequence
        wait_until(lambda: audit.snapshot().sequence > sequence, interval=0.005)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(stream)
        try:
            verdict = client.audit("busy", wait_for_a_commit).verify()
        finally:
            done.set()
        writer.result()
    assert (verdict.records, verdict.mismatches) == (20_000, [])
    assert audit.store.head().journals == []


def test_verify_against_leaves_out_what_changed_since_the_export(audit):
    as_of = times.now() + 2000
    later = [{"record_id": "A", "entity_id": "7"}, {"record_id": "X", "deleted": True}]
    commit(audit, "newer", [*later, {"record_id": "N", "entity_id": "7"}], [as_of] * 3)
    export = oracle.grouping(NEWER) | {("", "B"): None, ("", "M"): "0"}
    del export["", "F"]
    found = audit.verify_against(frame(export), as_of=times.iso(as_of))
    rows = [(row.record_id, row.stored, row.exported) for row in found.records]
    assert rows == [("B", "1", ""), ("F", "2", None), ("M", None, "0")]
    assert (found.compared, found.left_out) == (6, 3)


@pytest.mark.parametrize("limit", [0, 7, 500])
def test_verify_against_counts_all_and_lists_the_first(client, monkeypatch, limit):
    audit, names = client.audit("renumbered"), [f"R{n:03}" for n in range(300)]
    audit.load("newer", frame({("", name): "1" for name in names}))
    monkeypatch.setattr(limits, "memory_bytes", 50_000)
    found = audit.verify_against(frame({("", name): "2" for name in names}), limit=limit)
    assert (found.count, [row.record_id for row in found.records]) == (300, names[:limit])


def test_verify_against_refuses_an_export_that_leaves_nothing_to_compare(client):
    audit = client.audit("recent")
    audit.send({"record_id": "A", "entity_id": "7"})
    with pytest.raises(BadInput, match="every record has changed"):
        audit.verify_against(frame("A"), as_of="1h")


def test_departed_records_are_forgotten_unless_they_have_a_version(audit):
    gone = [{"record_id": name, "deleted": True} for name in "OVR"]
    gone[1]["version"] = 5
    commit(audit, "newer", gone, [0, 0, times.now()])
    housekeeping.tidy(audit.store)
    assert sorted(record[1:] for record in stored_ids(audit, "records")) == list("ABCDEFRVX")


def test_a_repair_that_cannot_name_an_entity_leaves_its_side_incomplete(audit, client):
    key = audit.store.keys.table(audit.store.head(), "newer:entities")
    client.server.node("any").hdel(key, field_of(audit, "newer", "2"))
    snapshot = audit.repair()
    assert (snapshot.status, [lost.side for lost in snapshot.stream.lost]) == (
        "incomplete",
        ["newer"],
    )
    assert audit.findings.record("", "E").newer.entity_id.startswith("unnamed-")


@pytest.mark.parametrize("side", ["prior", "newer"])
def test_replacing_the_side_of_such_an_entity_makes_it_whole(audit, client, side):
    entity = getattr(audit.findings.record("", "E"), side).entity_id
    key = audit.store.keys.table(audit.store.head(), f"{side}:entities")
    assert client.server.node("any").hdel(key, field_of(audit, side, entity))
    if side == "prior":
        audit.freeze()
    else:
        audit.load(side, frame("AB CDE F"))
    assert not audit.snapshot().stream.lost
    assert audit.verify().mismatches == []


def test_a_load_beside_such_an_entity_is_refused_until_the_repair(audit, client):
    key = audit.store.keys.table(audit.store.head(), "newer:entities")
    client.server.node("any").hdel(key, field_of(audit, "newer", "2"))
    before = audit.store.head()
    for replace_prior in (audit.freeze, lambda: audit.load("prior", frame("ABCDEF"))):
        with pytest.raises(AuditError, match=r"entities are damaged.*audit\.repair\(\)"):
            replace_prior()
    assert audit.store.head().generation == before.generation
    audit.repair()
    audit.load("prior", frame("ABCDEF"))
    assert_exact(audit, oracle.grouping("ABCDEF"), oracle.grouping(NEWER))
