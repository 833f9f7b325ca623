"""Runs that come by load and by request. tests/kafka/test_runs.py has those from a topic."""

import random

import orjson
import pytest

from g2audit_stream.errors import BadInput, Behind, BeyondLog, Conflict
from g2audit_stream.pipeline import runs
from g2audit_stream.pipeline.load import load_side
from tests import oracle
from tests.helpers import assert_exact, assignments, edit_head, entity_map, frame, stored_ids
from tests.seeds import seeded


def send_run(audit, name, entities, **options):
    with audit.runs.sending(name, **options):
        audit.send(assignments(entities))
    return audit.runs.get(name)


def listed(audit):
    return [(run.name, run.state, run.records, run.removed) for run in audit.runs.list()]


@seeded(3)
def test_each_run_leaves_exactly_its_own_records(audit, monkeypatch, seed):
    monkeypatch.setattr(runs, "_REMOVALS_PER_COMMIT", 3)
    chance = random.Random(seed)

    def grouping():
        kept = chance.sample(range(40), chance.randrange(5, 40))
        return {("S", str(record)): str(chance.randrange(12)) for record in kept}

    prior, last = grouping(), {}
    audit.load("prior", frame(prior))
    for night in map(str, range(5)):
        newer = grouping()
        if chance.random() < 0.3:
            audit.load("newer", frame(newer), run=night)
        else:
            send_run(audit, night, newer)
        assert_exact(audit, prior, newer)
        run = audit.runs.get(night)
        assert (run.state, run.records, run.removed) == (
            "whole",
            len(newer),
            len({*last} - {*newer}),
        )
        assert oracle.counts_of(run.snapshot) == oracle.counts(prior, newer)
        assert len(stored_ids(audit, "records")) == len(prior | newer)
        if both := last.keys() & newer.keys():
            assert run.change.ids_kept == sum(last[r] == newer[r] for r in both) / len(both)
        last = newer


def test_events_beside_a_load_do_not_add_to_its_count_of_records(audit):
    load_side(audit.store, "newer", entity_map([("", "A", "1")]), run="file", progress=print)
    audit.send([{"record_id": "A", "entity_id": "2"}])
    assert audit.runs.get("file").records == 1


def test_a_run_that_does_not_remove_keeps_what_it_lacks(audit):
    send_run(audit, "one", "AB CD")
    assert send_run(audit, "two", "AB", removes=False).snapshot.records.only_newer == 4


def test_a_removed_record_stands_alone_on_a_matches_only_side(audit):
    audit.load("prior", frame("AB CD E"))
    audit.load("newer", frame("AB CD"), matches_only=True)
    assert send_run(audit, "two", "AB").removed == 2
    assert_exact(audit, oracle.grouping("AB CD E"), oracle.grouping("AB C D E"))


def test_a_removed_record_comes_back_whatever_its_version_was(audit):
    audit.load("prior", frame("AB"))
    audit.send(assignments("AB", version=9))
    send_run(audit, "without", "A")
    assert audit.send(assignments("AB", version=1)).pairs.common == 1


@pytest.mark.parametrize(
    ("events", "records", "problem"),
    [
        (assignments("A"), 2, "only 1 of its 2 records came"),
        (assignments("A") * 2, 2, "only 1 of its 2 records came"),
        ([], None, "it had no records"),
    ],
)
def test_a_run_that_is_short_removes_nothing(audit, events, records, problem):
    send_run(audit, "one", "AB CD")
    number = audit.runs.begin("two").number
    if events:
        audit.send(events)
    run = audit.runs.end(number, records=records)
    assert (run.state, run.problem, run.snapshot.records.only_newer) == ("unfinished", problem, 4)
    assert audit.runs.end(number) == run  # as when an answer was lost


def test_whole_entities_are_judged_whole_but_not_removed(audit):
    def entity(name):
        return [{"entity_id": name, "records": [{"record_id": name}]}]

    audit.send(entity("A"))
    with audit.runs.sending("two"):
        audit.send(entity("B"))
    assert "only a load can remove" in audit.runs.get("two").problem
    assert audit.snapshot().records.only_newer == 2


def test_nothing_takes_half_a_run_for_the_engines_figures(audit, g2audit):
    audit.load("prior", frame("AB CD"))
    audit.load("newer", frame("AB CD"), run="one")
    number = audit.runs.begin("two").number
    snapshot = audit.send(assignments({("", "A"): "renumbered"}))
    assert (snapshot.status, snapshot.stream.run.name, snapshot.pairs.common) == (
        "updating",
        "two",
        1,
    )
    assert 1 not in {past.pairs.common for past in audit.history()}
    with pytest.raises(Behind, match="Run two is arriving"):
        audit.wait(0)
    assert g2audit("snapshot --min precision=0.5 --timeout 0")[0] == 3
    for refused in (audit.freeze, audit.alerts.adopt):
        with pytest.raises(Conflict, match="run"):
            refused()

    assert audit.runs.abandon().number == number
    assert (audit.snapshot().status, audit.history()[-1].pairs.common) == ("live", 1)
    assert audit.snapshot().records.shared == 4


def test_a_run_that_is_sent_again_is_judged_against_the_last_whole_one(audit):
    audit.load("prior", frame("AB CD"))
    send_run(audit, "one", "AB CD")
    with pytest.raises(KeyboardInterrupt), audit.runs.sending("two"):
        audit.send(assignments({("", "A"): "x", ("", "Z"): "x"}))
        raise KeyboardInterrupt
    assert listed(audit)[0] == ("two", "arriving", 2, 0)
    again = send_run(audit, "two", {("", r): e for r, e in zip("ABCD", "xxyy", strict=True)})
    assert listed(audit) == [
        ("two", "whole", 4, 1),
        ("two", "unfinished", 2, 0),
        ("one", "whole", 4, 0),
    ]
    assert (again.change.true_gained, again.change.true_lost, again.change.ids_kept) == (0, 0, 0)
    with pytest.raises(Conflict, match="not arriving"):
        audit.runs.end(2)


def test_a_run_outlasts_a_load_of_the_baseline_and_a_repair(audit):
    send_run(audit, "one", "AB CD")
    number = audit.runs.begin("two").number
    audit.send(assignments("AB"))
    audit.load("prior", frame("ABC"))
    edit_head(audit, lambda head: setattr(head.run, "records", 0))
    audit.store.call("INCR", audit.store.keys.commits)  # so that was a torn commit's doing
    audit.repair()
    assert audit.runs.end(number, records=2).removed == 2
    assert_exact(audit, oracle.grouping("ABC"), oracle.grouping("AB"))


def test_a_repair_during_the_removal_leaves_no_ghost(audit, monkeypatch):
    send_run(audit, "one", "AB CD")
    lacking, repairs = runs._lacking, [audit.repair]

    def interrupted(tables, run):
        while repairs:
            repairs.pop()()
        return lacking(tables, run)

    monkeypatch.setattr(runs, "_lacking", interrupted)
    monkeypatch.setattr("g2audit_stream.queries.history.recorded", lambda store: None)
    assert send_run(audit, "two", "AB").removed == 2


def test_the_command_lists_loads_by_their_files_names(g2audit):
    for name, entities in {"truth": "AB CD", "monday": "AB C D", "tuesday": "ABCD"}.items():
        frame(entities).write_csv(f"{name}.csv")
    g2audit("load --prior truth.csv")
    assert "No run yet" in g2audit("runs")[1]
    g2audit("load --newer ./monday.csv")
    g2audit("load --newer tuesday.csv --run '=the [b]second'")
    second, first = orjson.loads(g2audit("runs --json")[1])
    assert (first["name"], first["source"], first["change"]) == ("monday.csv", "load", None)
    assert (second["change"]["true_gained"], second["change"]["false_added"]) == (1, 4)
    assert "=the [b]second" in g2audit("runs")[1]
    assert "give --run with --newer" in g2audit("load --prior truth.csv --run x")[2]
    assert "no run of audit" in g2audit("runs abandon")[2]


def test_a_run_with_none_of_the_last_ones_records_has_no_count_of_broken_pairs(g2audit):
    for name, entities in {"truth": "AB CD", "strangers": "WX YZ", "glued": "ABCD"}.items():
        frame(entities).write_csv(f"{name}.csv")
        g2audit(f"load --{'prior' if name == 'truth' else 'newer'} {name}.csv")
    [row] = (line for line in g2audit("runs")[1].splitlines() if line.startswith("#2"))
    assert row.split()[-3:] == ["-", "-", "-"]


def test_a_first_load_has_no_change_to_show(audit):
    audit.load("newer", frame("AB CD"), run="monday")
    with pytest.raises(BeyondLog, match="no earlier result to differ from"):
        audit.changes(run="monday")


@pytest.mark.parametrize("name", ["", " ", "#1", "a\nb", "x" * 101, "\ud800"])
def test_a_runs_name_is_short_printable_text(audit, name):
    with pytest.raises(BadInput, match="cannot name a run"):
        audit.runs.begin(name)
