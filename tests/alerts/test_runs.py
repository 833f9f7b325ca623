"""The rules see only whole runs, each against the one before."""

import random

import polars as pl
import pytest

from g2audit_stream.alerts import net_moves
from g2audit_stream.alerts.activity import Standing, summarise
from g2audit_stream.store import log_frames, renumbering
from g2audit_stream.store.tables import Tables
from tests.alerts.rig import Rig, glued, pairs_of
from tests.helpers import assignments, frame
from tests.seeds import seeded

RIGHT = pairs_of(2000)


def renumbered(entities, seed):
    """Under the same ids, shuffled, as engines that count from 1 do."""
    old = sorted(set(entities.values()))
    new = dict(zip(old, random.Random(seed).sample(range(len(old)), len(old)), strict=True))
    return {record: f"e{new[entity]}" for record, entity in entities.items()}


def keyed(entities, bad=()):
    events = assignments(entities, match_key="NAME+DOB")
    bad = {record for _, record in bad}
    return [e | {"match_key": "PHONE"} if e["record_id"] in bad else e for e in events]


@pytest.mark.parametrize("rule", ["recall_burst", "recall_fall"])
def test_a_renumbered_load_blames_the_key_that_changed_and_not_old_errors(audit, rule):
    truth = {("CRM", f"{n}-{m}"): f"e{n}" for n in range(500) for m in range(4)}
    truth |= {("CRM", f"old{n}-{m}"): f"old{n}" for n in range(5) for m in range(8)}
    newer = {r: f"{e}-{int(r[1][-1]) % 2}" if "old" in e else e for r, e in truth.items()}
    parted = {("CRM", f"{n}-{m}"): f"part{n}" for n in range(60) for m in range(3)}
    audit.load("prior", frame(truth))
    rig = Rig(audit)
    for night, change in enumerate([{}, parted]):
        keys = ["BAD" if record in change else "NAME" for record in newer]
        run = frame(newer | change).with_columns(
            pl.col("CLUSTER_ID") + f"/{night}", MATCH_KEY=pl.Series(keys)
        )
        audit.load("newer", run)
        rig.wait(70, 10)
    evidence = rig.open()[rule].evidence
    assert [(key.name, key.count) for key in evidence.match_keys] == [("BAD", 60)]
    assert {entity.match_key for entity in evidence.entities} == {"BAD"}


def in_halves(rig, events):
    """The notices of the half minute after each."""
    notices = []
    for half in (events[::2], events[1::2]):
        rig.audit.send(half)
        notices += rig.wait(30, 5)
    return notices


def streamed(rig, events):
    with rig.audit.runs.sending("night"):
        notices = in_halves(rig, events)
    return notices + rig.wait(30, 5)


def loaded(rig, events):
    rig.audit.load("newer", pl.DataFrame(events))
    return rig.wait(30, 5)


@pytest.fixture
def rig(rig):
    rig.restart(unfinished_run={"enabled": False})  # the test's clock runs ahead of Redis's
    return rig


@pytest.mark.parametrize("night", [streamed, loaded])
@pytest.mark.parametrize(
    ("merges", "rules"), [(200, {"precision_burst", "precision_fall"}), (12, {"precision_burst"})]
)
def test_an_equal_run_is_silent_and_a_worse_one_names_what_broke(audit, night, merges, rules):
    right = pairs_of(4000)
    audit.load("prior", frame(right))
    rig = Rig(audit)
    rig.restart(unfinished_run={"enabled": False})
    assert night(rig, keyed(right)) + night(rig, keyed(renumbered(right, 1))) == []
    wrong = glued(range(0, 2 * merges, 2))
    worse = renumbered(right | wrong, 2)
    both = [*wrong, *glued(range(1, 2 * merges, 2))]
    assert set(night(rig, keyed(worse, both))) == {(rule, "opened") for rule in rules}
    for incident in rig.open().values():
        cause = incident.evidence.match_keys[0]
        assert (cause.name, cause.count) == ("PHONE", merges)
        assert {e.entity_id for e in incident.evidence.entities} <= {worse[r] for r in wrong}
    assert night(rig, keyed(renumbered(right | wrong, 3), both)) == []
    assert set(night(rig, keyed(renumbered(right, 4)))) == {(rule, "resolved") for rule in rules}


def test_a_worse_run_is_noticed_although_no_look_saw_the_one_before(audit):
    audit.load("prior", frame(RIGHT))
    rig = Rig(audit)
    rig.wait(1)
    for entities in (RIGHT, renumbered(RIGHT | glued(range(0, 400, 2)), 1)):
        with audit.runs.sending("night"):
            audit.send(keyed(entities))
    assert set(rig.wait(30, 5)) == {("precision_burst", "opened"), ("precision_fall", "opened")}


def test_a_run_that_never_ends_is_an_incident(rig):
    rig.restart(unfinished_run={"quiet": "0.001s"})
    rig.audit.runs.begin("killed")
    rig.audit.send(keyed(renumbered(RIGHT, 1))[::2])
    assert rig.wait(30, 5) == [("unfinished_run", "opened")]
    assert "has had no event" in rig.open()["unfinished_run"].summary
    with rig.audit.runs.sending("killed"):
        rig.audit.send(keyed(renumbered(RIGHT, 2)))
    assert rig.wait(30, 5) == [("unfinished_run", "resolved")]


def test_so_is_one_that_other_events_keep_busy(rig):
    rig.restart()
    rig.audit.runs.begin("killed")
    assert rig.wait(3000, 500) == []
    assert rig.wait(1500, 500) == [("unfinished_run", "opened")]


@pytest.mark.parametrize("is_renumbering", [True, False])
def test_a_resolution_names_run_gap_only_after_a_renumbering(rig, is_renumbering):
    if is_renumbering:
        in_halves(rig, keyed(renumbered(RIGHT, 1)))
    else:
        for entities in (dict.fromkeys(RIGHT, "giant"), RIGHT):
            rig.audit.send(keyed(entities))
            rig.wait(30, 5)
    incidents = rig.alerts.list()
    assert incidents and not rig.open()
    assert {"run_gap" in incident.summary for incident in incidents} == {is_renumbering}


@seeded(4)
def test_a_runs_activity_is_its_net_change_whatever_the_ids(audit, monkeypatch, seed):
    chance = random.Random(seed)
    if seed % 2:  # the log is then read in two passes, and netted in parts
        monkeypatch.setattr(renumbering, "_FEW_PARTS", 0)
        monkeypatch.setattr(renumbering, "_WORTH_LEAVING", 0)
        monkeypatch.setattr(log_frames, "_WORK", 2 * 10**5)

    def grouping(size):
        return {("S", str(n)): f"e{chance.randrange(15)}" for n in chance.sample(range(50), size)}

    audit.load("prior", frame(grouping(40)))
    last = grouping(40)
    before, first = audit.load("newer", frame(last)), audit.store.head().log.next
    events = assignments(renumbered(last | grouping(chance.choice([0, 3, 20])), seed))
    with audit.runs.sending("night"):
        for part in (events[2::2], events[3::2]):
            audit.send(part)
    after = audit.snapshot()
    with audit.store.pinned() as connection:
        tables = Tables(connection, audit.store.keys, audit.store.head())
        totals, block = net_moves.since(tables, first)
    assert (totals.newer.pairs, totals.newer.common_pairs) == (
        before.pairs.newer,
        before.pairs.common,
    )
    errors = summarise("newer", Standing(0, 0, 0, 0, 0), block).errors
    assert errors["newer"].made - errors["newer"].fixed == after.edits.merges - before.edits.merges
    assert errors["prior"].made - errors["prior"].fixed == after.edits.splits - before.edits.splits
