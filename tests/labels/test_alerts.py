"""The rules on scores, where the score is over labels."""

from random import Random

import pytest

from g2audit_stream.alerts.delivery.messages import details
from tests.alerts import rig as alerts_rig
from tests.alerts.rig import glued, merging, pairs_of, restoring
from tests.changes.test_forget import keys_with
from tests.helpers import assignments, commit, frame
from tests.labels.brute import labels_frame
from tests.seeds import seeded

COUNT = 1000
FAULT = range(0, 80, 2)  # each joins two entities that a label says are different


def record(number, half):
    return "CRM", f"{number}{half}"


def labels_of(numbers):
    same = [(record(n, "a"), record(n, "b"), True) for n in numbers]
    return labels_frame(same + [(record(n, "a"), record(n + 1, "a"), False) for n in numbers[::2]])


class Rig(alerts_rig.Rig):
    """Without the bursts, which open on the same faults."""

    def restart(self, **tables):
        off = {f"labelled_{part}_burst": {"enabled": False} for part in ("precision", "recall")}
        super().restart(**off, **tables)


@pytest.fixture
def rig(audit):
    """The engine agrees with 1,000 labels of the same and 500 of different."""
    audit.send(assignments(pairs_of(COUNT), match_key="NAME"))
    audit.labels.load(labels_of(range(COUNT)))
    made = Rig(audit)
    assert made.wait(70, 10) == []
    return made


def test_contradicted_labels_open_an_incident_that_names_pairs_and_keys(rig):
    commit(rig.audit, "newer", merging([900, 902], "OLD"))
    assert rig.wait(20, 10) == []
    commit(rig.audit, "newer", merging(FAULT, "PHONE"))
    assert rig.wait(20, 10) == [("precision_fall", "opened")]
    incident = rig.open()["precision_fall"]
    assert incident.summary.startswith("The labelled precision is 0.9597, down from 1.0000. Look")
    evidence = incident.evidence
    assert incident.summary.endswith(f"key 'PHONE', source 'CRM', {evidence.labels[0].id}.")
    assert [(key.name, key.count) for key in evidence.match_keys] == [("PHONE", 40), ("OLD", 2)]
    assert [(c.figure, c.before, c.after) for c in evidence.figures][1] == (
        "false positives",
        0,
        42,
    )
    assert {rig.audit.labels.get(each.id).match_key for each in evidence.labels} == {"PHONE"}
    told = "'CRM 8a' and 'CRM 9a' are labelled different, but together, match key 'PHONE'"
    assert f"{evidence.labels[0].id}: {told}" in details(incident)
    rig.restart()
    commit(rig.audit, "newer", restoring(FAULT))
    assert rig.wait(10, 10) == [("precision_fall", "resolved")]


def test_undoing_the_verdicts_that_ended_a_fall_opens_it_again(rig):
    commit(rig.audit, "newer", merging(range(0, 50, 2)))
    assert rig.wait(20, 10) == [("precision_fall", "opened")]
    labels, reviews = rig.audit.labels, rig.audit.reviews
    accepted = [reviews.accept(each.id, each.fingerprint) for each in labels.page().labels]
    assert rig.wait(70, 10) == [("precision_fall", "resolved")]
    for review in accepted:
        reviews.undo(review.id)
    assert rig.wait(20, 10) == [("precision_fall", "opened")]


def test_contradictions_from_before_the_level_are_not_blamed(rig):
    commit(rig.audit, "newer", merging(range(500, 700, 2), "OLD"))
    rig.wait(10, 10)
    rig.alerts.adopt()
    rig.wait(10, 10)
    commit(rig.audit, "newer", assignments({record(n, "b"): None for n in range(40)}))
    commit(rig.audit, "newer", merging(range(100, 260, 2), "PHONE"))
    rig.wait(20, 10)
    keys = {
        rule: [(key.name, key.count) for key in incident.evidence.match_keys]
        for rule, incident in rig.open().items()
    }
    assert keys == {"precision_fall": [("PHONE", 80)], "recall_fall": [("NAME", 40)]}


def test_labels_see_what_the_prior_beside_them_does_not(rig):
    rig.audit.load("prior", frame({record(n, h): f"e{n}" for n in range(500, 600) for h in "ab"}))
    rig.wait(70, 10)
    commit(rig.audit, "newer", merging(FAULT, "PHONE"))
    assert rig.wait(20, 10) == [("labelled_precision_fall", "opened")]
    assert rig.open()["labelled_precision_fall"].evidence.match_keys[0].name == "PHONE"


def test_a_bad_load_is_seen_by_a_worker_that_starts_later(audit, client):
    audit.labels.load(labels_of(range(COUNT)))
    audit.load("newer", frame(pairs_of(COUNT)))
    audit.load("newer", frame(pairs_of(COUNT) | glued(FAULT)))
    rig = Rig(audit)
    assert rig.wait(20, 10) == [("precision_fall", "opened")]
    assert len(rig.open()["precision_fall"].evidence.labels) == 5


def test_a_run_is_judged_whole(rig):
    renumbered = {each: f"new-{entity}" for each, entity in pairs_of(COUNT).items()}
    with rig.audit.runs.sending("nightly"):
        for half in "ab":
            part = {each: entity for each, entity in renumbered.items() if each[1].endswith(half)}
            commit(rig.audit, "newer", assignments(part))
            assert rig.wait(20, 10) == []
    assert rig.wait(20, 10) == []
    assert {past.scores.headline.recall for past in rig.audit.history() if past.labels} == {1}


def test_lost_labelled_records_are_a_fall_of_coverage(rig):
    gone = [{"data_source": "CRM", "record_id": f"{n}a", "deleted": True} for n in range(100)]
    commit(rig.audit, "newer", gone)
    assert rig.wait(20, 10) == [("coverage_fall", "opened")]


def test_harder_labels_are_no_fall_and_excuse_none(rig):
    def hard(numbers):
        """The engine misses these, and lacks those."""
        missed = [(record(n, "a"), record(n + 2, "b"), True) for n in numbers]
        return labels_frame(missed + [(record(n, "x"), record(n, "y"), True) for n in numbers])

    rig.audit.labels.load(hard(range(400, 800, 4)), add=True)
    assert rig.audit.snapshot().scores.labelled.recall < 0.91
    assert rig.wait(70, 10) == []
    commit(rig.audit, "newer", assignments({record(n, "b"): None for n in range(60)}))
    rig.audit.labels.load(hard(range(800, 840, 4)), add=True)
    assert rig.wait(20, 10) == [("recall_fall", "opened")]
    rig.audit.labels.drop()
    assert rig.wait(10, 10) == [("recall_fall", "resolved")]
    assert rig.audit.alerts.list()[0].resolution == "replaced"


def test_one_ordinary_error_is_quiet_however_many_labels_it_contradicts(rig):
    large = {("CRM", f"large{n}"): "large" for n in range(40)}
    stray, first = ("CRM", "stray"), ("CRM", "large0")
    commit(rig.audit, "newer", assignments(large | {stray: None}))
    dense = [(each, stray, False) for each in large] + [(first, each, True) for each in large]
    rig.audit.labels.load(labels_frame(dense[:40] + dense[41:]), add=True)
    rig.wait(70, 10)
    commit(rig.audit, "newer", assignments({stray: "large"}))
    assert rig.audit.snapshot().scores.labelled.precision < 0.97
    assert rig.wait(30, 10) == []


def test_a_forgotten_record_leaves_no_label_verdict_or_evidence(rig):
    audit, secret = rig.audit, ("CRM", "zz-secret")
    commit(audit, "newer", assignments({secret: None}))
    audit.labels.load(labels_frame([(secret, record(999, "a"), False)]), add=True)
    commit(audit, "newer", merging(FAULT) + assignments({secret: "e999"}, match_key="NAME"))
    rig.wait(20, 10)
    pair = audit.labels.get(rig.open()["precision_fall"].evidence.labels[0].id)
    audit.reviews.confirm(pair.id, pair.fingerprint)
    assert len(keys_with(audit, "zz-secret")) > 5
    commit(audit, "newer", [{"data_source": "CRM", "record_id": "zz-secret", "deleted": True}])
    audit.forget("CRM", ["zz-secret"])
    assert (keys_with(audit, "zz-secret"), audit.snapshot().labels.count) == (set(), 1500)
    assert audit.labels.verdicts().is_empty()


def test_a_floor_reads_the_labels(rig):
    rig.restart(low={"kind": "floor", "score": "labelled.precision", "below": 0.995, "for": "0s"})
    commit(rig.audit, "newer", merging([900, 902], "OLD"))
    assert rig.wait(10, 10) == []
    commit(rig.audit, "newer", merging(FAULT[:5], "PHONE"))
    assert rig.wait(10, 10) == [("low", "opened")]
    assert [(key.name, key.count) for key in rig.open()["low"].evidence.match_keys] == [
        ("PHONE", 5)
    ]


@seeded(2)
def test_healthy_growth_and_churn_are_quiet(audit, seed):
    random = Random(seed)
    audit.labels.load(labels_of(range(COUNT)))
    rig, records = alerts_rig.Rig(audit), random.sample(list(pairs_of(COUNT)), 2 * COUNT)

    def placed(each):
        number, chance = int(each[1][:-1]), random.random()
        return f"e{number ^ 1}" if chance < 0.02 else None if chance < 0.04 else f"e{number}"

    arrivals = [records[at : at + 100] for at in range(0, len(records), 100)]
    for batch in arrivals + [random.sample(records, 100) for _ in range(15)]:
        commit(audit, "newer", assignments({each: placed(each) for each in batch}))
        assert rig.wait(20, 10) == []
    assert 0.85 < audit.snapshot().scores.labelled.f1 < 0.99
