"""Every released format still opens whole, and goes on from where it was."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from g2audit_stream import migration
from g2audit_stream.errors import Loading, Outdated
from g2audit_stream.migration.tables import migrate_tables
from g2audit_stream.store.keys import TABLES
from g2audit_stream.store.schema import FORMAT
from g2audit_stream.store.store import Store
from tests import oracle
from tests.alerts.rig import Rig
from tests.helpers import assert_exact, assignments
from tests.servers import wait_until
from tests.stored.dump import GIANT, whole

FORMATS = range(1, FORMAT + 1)


def formats(numbers):
    return pytest.mark.parametrize("_stored", numbers, indirect=True)


@pytest.fixture(params=FORMATS, autouse=True)
def _stored(request, client):
    redis = client.server.node("any")
    for path in Path(__file__).parent.glob(f"format-{request.param}[.-]*"):
        for verb, *parts in map(json.loads, path.read_text().splitlines()):
            redis.execute_command(verb, *(part.encode("latin-1") for part in parts))
    return request.param


def newer(text):
    return oracle.grouping(text) | {("", record): "giant" for record in ["J", *GIANT]}


def test_claims_reviews_and_positions(client, _stored):
    assert client.audits() == ["claims", "giant", *["nightly"] * (_stored > 1), "sample"]
    audit = client.audit("claims")
    assert_exact(audit, oracle.grouping("AB CD EF GHI J"), newer("ACX BD E F GHI"))
    assert audit.snapshot().stream.positions == {"events": {"0": 6}}
    assert audit.history()[-1].records.shared == 10
    assert [each.note for each in audit.reviews.log().reviews] == ["", "one firm"]
    assert len(list(audit.findings.all(order="recent"))) == 5
    assert audit.snapshot().entities.recombined == 2

    audit.reviews.undo(1)
    audit.send([whole(4, "", 7), whole(2, "B", 4)])
    assert_exact(audit, oracle.grouping("AB CD EF GH I J"), newer("ACX BD EF GHI"))


@formats([1])
def test_old_snapshots_lack_the_later_figures(client):
    oldest = client.audit("claims").history()[0]
    assert oldest.entities.recombined is oldest.scores.v_measure is oldest.edits is None


@formats(FORMATS[1:])
def test_attributes_labels_runs_and_the_change_log(client):
    audit = client.audit("nightly")
    assert audit.store.head().buckets == 3
    assert_exact(audit, oracle.grouping("AB CD E"), oracle.grouping("ABE CD"))
    shown = audit.findings.record("", "E").record
    assert (shown.attributes, shown.link) == ({"name": "Name E"}, "https://example.com/E")
    labelled = audit.snapshot().scores.labelled
    assert (labelled.true_positive, labelled.false_positive) == (1, 1)
    assert [run.name for run in audit.runs.list()] == ["second", "first"]
    change = audit.changes(run="second")
    assert (change.false_added, change.true_lost) == (2, 1)
    audit.reviews.undo(2)
    assert audit.findings.get("merged-0").finding.unsure.reviewer == "Ana"


def test_an_incident_stays_open(client):
    rig = Rig(client.audit("claims"))
    rig.restart(floor={"kind": "floor", "score": "precision", "below": 0.99})
    assert rig.wait(30) == []
    assert list(rig.open()) == ["floor"]


def test_a_sample_and_versions(client):
    audit = client.audit("sample")
    audit.send([*assignments("C", version=2), {"record_id": "é\x1f", "entity_id": 0, "version": 8}])
    assert_exact(audit, oracle.grouping("AB CD"), oracle.grouping("ABXY C D"))
    estimated = audit.snapshot().scores.estimated
    assert (estimated.precision, estimated.recall) == (0.5, 2 / 3)


def test_a_confirmed_giant_stays_confirmed(client):
    audit = client.audit("giant")
    assert audit.findings.get("merged-high").finding.confirmed.note == "a runaway"
    audit.send([whole("high", [], 7)])
    [finding] = audit.findings.all("merged")
    assert (finding.id, finding.size, finding.confirmed.review) == ("merged-low", 401, 1)
    assert audit.reviews.log().reviews[0].seen.size == 401


def test_a_confirmation_survives_and_can_be_undone(client):
    audit = client.audit("claims")
    assert [(row.id, row.confirmed.review) for row in audit.findings.all() if row.confirmed] == [
        ("split-2", 2)
    ]
    seen = audit.reviews.log().reviews[0].seen
    assert [(each.record_id, each.group) for each in seen.records] == [("E", 1), ("F", 1)]
    audit.reviews.undo(2)
    assert audit.findings.get("split-2").finding.confirmed is None


@formats(FORMATS[:-1])
def test_no_earlier_table_is_left(client):
    redis, prefix = client.server.node("any"), "g2audit:{claims}:"
    redis.sadd(f"{prefix}generations", dead := "d" * 16)  # of a loader that was killed
    for table in ("records", "newer:claimants"):
        redis.hset(f"{prefix}{dead}:{table}", "a", "b")
    for name in client.audits():
        store = client.audit(name).store
        tables = {store.keys.table(store.head(), table) for table in TABLES}
        held = {key.decode() for key in redis.keys(store.keys.of("[0-9a-f]" * 16 + ":*"))}
        assert held and held <= tables
        assert not redis.exists(store.keys.of("activity"))


@formats(FORMATS[:-1])
def test_a_migration_that_is_killed_loses_no_key(client):
    def die(step):
        if step.startswith("Writing") and not step.endswith(" 0%"):
            raise KeyboardInterrupt

    redis = client.server.node("any")
    before = set(redis.keys("*{giant}*"))
    with pytest.raises(KeyboardInterrupt):
        client.audit("giant", die)
    assert set(redis.keys("*{giant}*")) - {b"g2audit:{giant}:commits"} == before


@formats(FORMATS[:-1])
def test_a_migration_that_is_killed_leaves_the_audit_as_it_was(client, redis_url):
    class Killed(BaseException):
        pass

    def die(step):
        if step.startswith("Writing") and not step.endswith(" 0%"):
            raise Killed

    redis, key = client.server.node("any"), "g2audit:{claims}:head"
    before = json.loads(redis.get(key))
    with pytest.raises(Killed):
        client.audit("claims", die)
    after = json.loads(redis.get(key))
    assert (after["format"], after["generation"]) == (before["format"], before["generation"])
    assert_exact(client.audit("claims"), oracle.grouping("AB CD EF GHI J"), newer("ACX BD E F GHI"))
    assert json.loads(redis.get(key))["format"] == FORMAT  # which an earlier release refuses


@formats(FORMATS[:-1])
def test_a_migration_whose_tables_were_swept_does_not_switch_to_them(client):
    store = Store(client.server, "claims")

    def stall(step):
        """A rival takes the lapsed lease and sweeps, and then finds the writers' lease held."""
        if step == "Writing to Redis: 50%":
            wait_until(lambda: len(store.call("KEYS", store.keys.of("*:records"))) == 2)
            store.call("DEL", store.keys.builder_lease)
            with pytest.raises(Loading):
                migrate_tables(migration._EitherFormat(client.server, "claims"), print)

    with pytest.raises(Outdated, match="nothing was replaced"):
        client.audit("claims", stall)
    assert_exact(client.audit("claims"), oracle.grouping("AB CD EF GHI J"), newer("ACX BD E F GHI"))


@formats([1])
def test_a_reader_does_not_migrate_under_an_earlier_releases_worker(client, g2audit):
    redis, done = client.server.node("any"), threading.Event()

    def beat():
        while not done.wait(0.2):
            redis.set("g2audit:{claims}:ends", "{}", ex=15)

    redis.set("g2audit:{claims}:ends", "{}", ex=15)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(beat)
        code, _, errors = g2audit("snapshot --audit claims")
        done.set()
    assert (code, "served by an earlier release" in errors) == (2, True)
    assert "format 1" in g2audit("doctor --audit claims")[1]
    assert json.loads(redis.get("g2audit:{claims}:head"))["format"] == 1
    assert g2audit("snapshot --audit claims")[0] == 0
