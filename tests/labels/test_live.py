"""A stored audit's labels equal brute force, whoever follows them and whatever happens to it."""

import subprocess
import sys
import time
from random import Random

import pytest

from g2audit_stream import InputWarning, compare, connect, limits
from g2audit_stream.alerts.evaluator import Evaluator
from g2audit_stream.core import state
from g2audit_stream.errors import TooLarge, Unreadable
from g2audit_stream.pipeline.labels import forget_labels
from g2audit_stream.queries.snapshot import read_snapshot
from g2audit_stream.store import label_figure, label_follower, workers
from g2audit_stream.store.label_figure import follower_of
from g2audit_stream.store.label_follower import LabelFollower
from tests import oracle
from tests.helpers import assignments, commit, edit_head, frame
from tests.labels import brute
from tests.labels.brute import labels_frame
from tests.seeds import seeded
from tests.servers import free_port

pytestmark = pytest.mark.filterwarnings("ignore::g2audit_stream.InputWarning")


@pytest.fixture
def reads(monkeypatch):
    """How many records' rows each read of a follower has asked for."""
    counts, read = [], label_follower._read

    def counted(tables, labels, records):
        counts.append(len(records))
        return read(tables, labels, records)

    monkeypatch.setattr(label_follower, "_read", counted)
    return counts


def wrong(followed):
    return followed.totals.outcomes.false_positive, followed.totals.outcomes.false_negative


@seeded(3)
def test_any_history_equals_brute_force(audit, seed, monkeypatch, redis_url):
    random, store = Random(seed), audit.store
    if seed % 2:  # most ids find their number taken
        monkeypatch.setattr(state, "ID_BITS", 6)
    if seed % 3 == 0:
        edit_head(audit, lambda head: setattr(head.log, "size", 1000))
    records = [(random.choice("AB"), f"r{n}") for n in range(random.randint(5, 25))]
    labels, newer, matches_only = brute.random_labels(random, records, 30), {}, False
    audit.labels.load(labels_frame(labels))
    followers = [LabelFollower(), LabelFollower()]

    def some():
        chosen = random.sample(records, random.randint(1, len(records)))
        return {each: random.choice([None, *"abcd"]) for each in chosen}

    steps = ["move"] * 6 + ["delete", "prior", "load", "repair", "add", "replace", "forget"]
    for step in random.choices(steps, k=24):
        if step == "move":
            newer |= (moves := some())
            commit(audit, "newer", assignments(moves))
        elif step == "delete":
            source, name = gone = random.choice(records)
            commit(audit, "newer", [{"data_source": source, "record_id": name, "deleted": True}])
            newer.pop(gone, None)
        elif step == "prior":
            commit(audit, "prior", assignments(some()))
        elif step == "load":
            newer, matches_only = some(), random.random() < 0.3
            audit.load("newer", frame(newer), matches_only=matches_only)
        elif step == "repair":
            audit.repair()
        elif step == "forget":
            gone = random.choice(records)
            labels = [label for label in labels if gone not in label]
            forget_labels(store, ["\x1e".join(gone)])
        else:
            more = brute.random_labels(random, records, random.randint(10, 30))
            labels = labels * (step == "add") + more
            audit.labels.load(labels_frame(more), add=step == "add")
        expected = brute.counts(labels, newer, matches_only)
        if random.random() < 0.5:
            known = random.choice(followers).follow(store)
            assert wrong(known) == (expected["false_positive"], expected["false_negative"])
            assert len(known.contradictions) == sum(wrong(known))
        if random.random() < 0.5:
            assert brute.counts_of(audit.snapshot()) == expected
    commit(audit, "prior", assignments(some()))
    with connect(redis_url) as restarted:
        assert brute.counts_of(restarted.audit(store.audit).snapshot()) == expected


def test_moves_come_from_the_log_and_more_labels_read_only_their_own(audit, reads):
    audit.load("newer", frame("AB CD E F"))
    audit.labels.load(labels_frame("A=B C=D A!C"))
    assert audit.send(assignments("ABC D")).scores.labelled.false_positive == 1
    assert audit.labels.load(labels_frame("A=B E=F"), add=True).scores.labelled.false_negative == 2
    assert [count for count in reads if count] == [4, 2]


def test_commits_during_a_read_of_the_rows_are_counted(audit, monkeypatch):
    audit.load("newer", frame("AB CD"))
    audit.labels.load(labels_frame("A=B C=D A!C"))
    read, changes = label_follower._read, [lambda: audit.load("newer", frame("ABCD"))]
    changes.append(lambda: commit(audit, "newer", assignments({("", "D"): "own"})))
    monkeypatch.setattr("g2audit_stream.queries.history.recorded", lambda store: None)

    def interrupted(*arguments):
        rows = read(*arguments)
        if changes:
            changes.pop(0)()
        return rows

    monkeypatch.setattr(label_follower, "_read", interrupted)
    assert wrong(LabelFollower().follow(audit.store)) == (1, 1)


def test_a_follower_notices_that_redis_went_back(audit):
    audit.load("newer", frame("AB CD"))
    audit.labels.load(labels_frame("A=B C=D A!C"))
    store, follower = audit.store, LabelFollower()
    redis = store.server.node(store.keys.head)
    backup = {key: redis.dump(key) for key in redis.keys(f"{store.keys.prefix}*")}
    commit(audit, "newer", assignments({("", "A"): "own"}))
    assert wrong(follower.follow(store)) == (0, 1)
    redis.delete(*redis.keys(f"{store.keys.prefix}*"))
    for key, dump in backup.items():
        redis.restore(key, 0, dump)
    for entity in "xy":
        commit(audit, "newer", assignments({("", "Y"): entity, ("", "Z"): entity}))
    assert wrong(follower.follow(store)) == (0, 0)


def test_only_an_inexact_reader_takes_a_figure_that_trails(audit, monkeypatch):
    audit.load("newer", frame("AB"))
    audit.labels.load(labels_frame("A=B"))
    monkeypatch.setattr(label_figure, "_TRAILS_MS", 600_000)
    commit(audit, "newer", assignments("A B"))
    assert read_snapshot(audit.store).scores.labelled.recall == 1
    assert audit.snapshot().scores.labelled.recall == 0
    monkeypatch.setattr(label_figure, "_TRAILS_MS", -1)
    commit(audit, "newer", assignments("AB"))
    assert read_snapshot(audit.store).scores.labelled.recall == 1


@pytest.mark.parametrize(
    ("status", "is_overdue", "recall"),
    [("catching_up", False, 1), ("catching_up", True, 0), ("live", False, 0)],
)
def test_alert_rules_leave_a_backlogs_labels_to_the_worker(
    audit, monkeypatch, status, is_overdue, recall
):
    audit.load("newer", frame("AB"))
    audit.labels.load(labels_frame("A=B"))
    follower_of(audit.store).due = time.monotonic() + (-1 if is_overdue else 600)
    monkeypatch.setattr(label_figure, "_TRAILS_MS", 600_000)
    monkeypatch.setattr(
        "g2audit_stream.queries.snapshot.status_of", lambda *_, **__: (status, None)
    )
    commit(audit, "newer", assignments("A B"))
    Evaluator(audit.store, {}, "", []).look()
    assert read_snapshot(audit.store).scores.labelled.recall == recall


def test_a_reader_does_the_work_of_a_worker_that_does_not(audit, redis_url, monkeypatch):
    audit.labels.load(labels_frame("A=B"))
    commit(audit, "newer", assignments("AB"))
    workers.Attendance(audit.store, rank=0).attend()
    monkeypatch.setattr(label_figure, "_PATIENCE_SECONDS", 0.05)
    with connect(redis_url) as other:
        assert other.audit(audit.store.audit).snapshot().scores.labelled.recall == 1


def test_a_worker_follows_and_a_gate_then_imports_nothing_heavy(audit, redis_url, spawn):
    audit.labels.load(labels_frame("A=B C=D A!C"))
    flags = ("--redis", redis_url, "--audit", audit.store.audit)
    worker = spawn("serve", *flags, "--port", str(free_port()))
    worker.wait_until(lambda: workers.is_served(audit.store))
    for grouping, code in (("AB CD", 0), ("ABCD", 3)):
        commit(audit, "newer", assignments(grouping))
        command = [sys.executable, "-X", "importtime", "-m", "g2audit_stream", "snapshot", *flags]
        done = subprocess.run([*command, "--min", "precision=0.9"], capture_output=True, text=True)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert (done.returncode, imported & {"click", "polars", "numpy"}) == (code, {"click"})


def test_audits_are_ranked_and_remembered_by_their_labels(client):
    for name, grouping in (("lossy", "AB"), ("good", "AB CD"), ("glued", "ABCD")):
        client.audit(name).labels.load(labels_frame("A=B C=D A!C"))
        client.audit(name).load("newer", frame(grouping))
    assert [each.audit for each in client.snapshots()] == ["good", "glued", "lossy"]
    assert client.audit("glued").history()[-1].scores.headline.precision == 2 / 3
    assert client.audit("glued").snapshot(swapped=True).scores.labelled is None


def test_the_only_source_of_splinks_labels_is_ignored_if_the_audit_has_none(audit, g2audit):
    labels = labels_frame([(("people", "A"), ("people", "B"), True)])
    audit.labels.load(labels)
    audit.send(assignments("XY"))
    assert "No label is judged" in g2audit("snapshot")[1]
    audit.send(assignments("AB"))
    assert audit.snapshot().scores.labelled.true_positive == 1
    with pytest.warns(InputWarning, match="'PEOPLE', is ignored"):
        assert audit.labels.load(labels).scores.labelled.true_positive == 1


def test_splinks_labels_are_judged_although_they_came_before_the_records(audit, redis_url, spawn):
    labels = labels_frame([(("people", "A"), ("people", "B"), True)])
    audit.labels.load(labels)
    assert audit.load("newer", frame("XY")).scores.labelled.unjudged == 1
    assert follower_of(audit.store).follow(audit.store).given.records.ids[0].startswith("PEOPLE")
    flags = ("--redis", redis_url, "--audit", audit.store.audit, "--port", str(free_port()))
    worker = spawn("serve", *flags)
    audit.send(assignments("AB"))
    worker.wait_until(lambda: read_snapshot(audit.store).scores.labelled.true_positive == 1)


def test_a_first_run_is_scored_on_fitted_labels_and_no_run_claims_unjudged_pairs(audit, g2audit):
    audit.labels.load(labels_frame([(("people", "A"), ("people", "B"), True)]))
    for name, grouping in [("first", "AB"), ("second", "A B")]:
        with audit.runs.sending(name):
            audit.send(assignments(grouping))
    assert [run.snapshot.scores.labelled.recall for run in audit.runs.list()] == [0, 1]
    [row] = [line for line in g2audit("runs")[1].splitlines() if "second" in line]
    assert row.split()[-3:] == ["-", "-", "50.0%"]


def test_a_load_fits_the_labels_that_came_first(audit):
    audit.labels.load(labels_frame([(("people", "A"), ("people", "B"), True)]))
    assert audit.load("newer", frame("AB")).scores.labelled.true_positive == 1


@pytest.mark.parametrize("matches_only", [False, True])
def test_with_no_prior_export_writes_the_contradicted_labels(audit, tmp_path, matches_only):
    labels, newer = labels_frame("A=B C=D E=F A!C G!H"), frame("ABCD E G H")
    stored, compared = tmp_path / "stored.csv", tmp_path / "compared.csv"
    audit.labels.load(labels)
    audit.load("newer", newer, matches_only=matches_only)
    assert audit.export.wrong_pairs(stored).pairs == 1 + matches_only
    compare(None, newer, labels=labels, wrong_pairs=compared, newer_matches_only=matches_only)
    assert stored.read_text() == compared.read_text()


def test_too_many_labels_change_nothing(audit, monkeypatch):
    monkeypatch.setattr(limits, "LABELS", 2)
    audit.labels.load(labels_frame("A=B C=D"))
    audit.labels.load(labels_frame("B=A"), add=True)
    with pytest.raises(TooLarge, match="3 labelled pairs"):
        audit.labels.load(labels_frame("E=F"), add=True)
    assert audit.snapshot().scores.labelled.unjudged == 2


def test_an_added_label_that_contradicts_a_stored_one_is_reported(audit):
    audit.labels.load(labels_frame("A=B"))
    with pytest.warns(InputWarning, match="1 pair labelled both the same and different"):
        assert audit.labels.load(labels_frame("B!A"), add=True).labels.both_ways == 1


def test_no_key_keeps_labels_that_are_gone(audit):
    store = audit.store
    redis = store.server.node(store.keys.head)
    audit.send(assignments(oracle.grouping("ABC")))
    audit.labels.load(labels_frame("A=B A!C"))
    [pair] = audit.labels.page().labels
    audit.reviews.accept(pair.id, pair.fingerprint)
    assert forget_labels(store, ["\x1eC"]) == 1
    assert len(redis.keys(store.keys.of("labels:*"))) == 2  # the labels, and their figure
    assert follower_of(store).follow(store).labels.records.ids.to_list() == ["\x1eA", "\x1eB"]
    assert audit.labels.drop().scores.labelled is None
    assert len(redis.keys(store.keys.of("labels:*"))) == 1


def test_lost_labels_are_named_and_can_be_loaded_again(audit, redis_url):
    store = audit.store
    audit.labels.load(labels_frame("A=B"))
    store.call("DEL", store.keys.of(f"labels:{store.head().labels.version}"))
    commit(audit, "newer", assignments("AB"))
    with connect(redis_url) as other:
        again = other.audit(store.audit)
        with pytest.raises(Unreadable, match="damaged: load them again"):
            again.snapshot()
        assert again.labels.load(labels_frame("A=B")).scores.labelled.recall == 1


def test_the_listing_gives_no_all_clear_for_labels_that_are_not_judged(audit, g2audit):
    audit.load("newer", frame("AB C"))
    assert "has no labels" in g2audit("labels")[1]
    audit.labels.load(labels_frame("A=B X=Y A!X"))
    assert "2 of 3 labels are not judged" in g2audit("labels")[1]
    audit.labels.load(labels_frame("A=B"))
    assert g2audit("labels")[1].strip() == "Labels that the newer side contradicts: 0"
