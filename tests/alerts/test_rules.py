import itertools

import pytest
import redis

from g2audit_stream.alerts import evidence, unread
from g2audit_stream.alerts.loop import AlertLoop
from g2audit_stream.alerts.rules import DEFAULTS, parse
from g2audit_stream.alerts.rules.burst import Burst
from g2audit_stream.alerts.rules.fall import Fall
from g2audit_stream.errors import BadInput, Unavailable
from g2audit_stream.settings import Settings
from g2audit_stream.store.schema import Lost
from g2audit_stream.store.transaction import committing
from g2audit_stream.store.view import View
from tests.alerts.rig import Rig, glued, load_both, merging, pairs_of, restoring
from tests.helpers import assignments, commit, frame

OFF = {name: {"enabled": False} for name in DEFAULTS}


def change_head(audit, **fields):
    def work(transaction):
        transaction.head = transaction.head.model_copy(update=fields)
        transaction.commit()

    committing(audit.store, work)


def strangers(count, entity, **more):
    return assignments({("WEB", f"new{n}"): entity for n in range(count)}, **more)


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({}, "give it a kind"),
        ({"kind": "flor"}, "give it a kind"),
        ({"kind": "floor", "score": "precision"}, "below: Field required"),
        ({"kind": "floor", "score": "precison", "below": 0.9}, "score: name one of precision"),
        ({"kind": "floor", "score": "f1", "below": 98}, "below: .* less than or equal to 1"),
        ({"kind": "lag", "abve": 5}, "abve: there is no such key"),
        ({"kind": "lag", "above": True}, "above"),
        ({"kind": "lag", "for": 10}, "for: '10' is not a duration"),
        ({"kind": "lag", "severity": "high"}, "severity"),
        ({"kind": "entity_size", "above": 3}, "above"),
    ],
)
def test_a_mistake_in_any_audit_is_refused_by_name(audit, table, problem):
    settings = Settings(audits={"other": {"rules": {"mine": table}}})
    with pytest.raises(BadInput, match=f"^rule mine of audit other: {problem}"):
        AlertLoop(audit.store, settings)


def test_a_table_named_like_a_default_changes_or_disables_it():
    rules = parse({"recall_fall": {"by": 0.1, "for": "1m"}, "lag": {"enabled": False}}, "a")
    fall = rules["recall_fall"]
    assert (fall.score, fall.by, fall.duration) == ("recall", 0.1, 60_000)
    assert rules.keys() == DEFAULTS.keys() - {"lag"}


def test_a_floor_holds_while_the_score_is_below_it(rig):
    rig.restart(**OFF, low={"kind": "floor", "score": "bcubed.f1", "below": 0.9999, "for": "0s"})
    assert rig.wait(1) == []
    rig.audit.send(merging([0]))
    assert rig.wait(3) == [("low", "opened")]
    evidence = rig.open()["low"].evidence
    assert (evidence.figures[0].before, evidence.entities[0].entity_id) == (1, "e1")
    rig.audit.send(restoring([0]))
    assert rig.wait(1) == [("low", "resolved")]


def test_a_fall_catches_decay_too_slow_for_a_burst_in_a_small_audit(audit):
    load_both(audit, pairs_of(250))
    rig = Rig(audit)
    heard = rig.wait(1)
    for number in range(0, 22, 2):
        audit.send(merging([number]))
        heard += rig.wait(1200, step=600)
    assert heard == [("precision_fall", "opened")]
    assert len(rig.open()["precision_fall"].evidence.entities) == 5
    audit.send(restoring(range(0, 8, 2)))
    assert rig.wait(1) == []
    audit.send(restoring([8, 10, 12]))
    assert rig.wait(1) == [("precision_fall", "resolved")]


def test_one_stray_in_a_large_entity_is_quiet(audit):
    load_both(audit, pairs_of(1000) | {("CRM", f"big{n}"): "big" for n in range(40)})
    rig = Rig(audit)
    rig.wait(1)
    audit.send(assignments({("CRM", "0a"): "big"}))
    assert audit.snapshot().scores.pairwise.precision < 0.98
    assert rig.wait(20) == []


def test_one_merge_of_two_giants_is_not(audit):
    giants = {("CRM", f"big{n}"): f"big{n % 2}" for n in range(300)}
    load_both(audit, pairs_of(1000) | giants)
    rig = Rig(audit)
    rig.wait(5)
    audit.send(assignments(giants, entity_id="big0"))
    assert rig.wait(11) == [("precision_fall", "opened")]
    assert rig.open()["precision_fall"].evidence.entities[0].entity_id == "big0"


def test_score_rules_use_the_estimate_of_a_sample(audit):
    audit.load("prior", frame(pairs_of(100)), sample="entities")
    audit.load("newer", frame(pairs_of(100)))
    rig = Rig(audit)
    rig.wait(1)
    audit.send(strangers(30, "e7", match_key="ZIP"))
    assert audit.snapshot().scores.pairwise.precision == 1
    assert rig.wait(11) == [("precision_fall", "opened")]
    incident = rig.open()["precision_fall"]
    assert incident.evidence.figures[0].figure == "estimated precision"
    assert "'ZIP'" in incident.summary and "'e7'" in incident.summary


@pytest.mark.parametrize("is_seen", [True, False])
def test_an_incident_counts_strangers_as_their_finding_does(audit, monkeypatch, is_seen):
    """Nobody has labelled a pair of two strangers, or an entity that has no labelled record."""
    if not is_seen:
        monkeypatch.setattr(evidence, "suspects", lambda *_: [])
    audit.load("prior", frame(pairs_of(100)), sample="entities")
    audit.load("newer", frame(pairs_of(100)))
    rig = Rig(audit)
    rig.wait(1)
    audit.send(strangers(30, "e7") + assignments({("WEB", f"c{n}"): "crowd" for n in range(50)}))
    rig.wait(11)
    [entity] = rig.open()["precision_fall"].evidence.entities
    finding = audit.findings.get("strangers-e7").finding
    assert (entity.entity_id, entity.records, entity.pairs) == ("e7", 30, 60)
    assert (finding.strangers, finding.damage) == (30, 60)


def test_the_record_to_blame_does_not_depend_on_the_audits_seed(audit):
    """Each wrong join has two records that could answer for it. The least id does."""
    load_both(audit, pairs_of(400))
    rig = Rig(audit)
    rig.wait(1)
    joined = {("CRM", f"{n}{half}"): f"j{n // 2}" for n in range(100, 180) for half in "ab"}
    events = assignments(joined, match_key="OTHER")
    audit.send([e | {"match_key": "LEAST"} if n % 4 == 0 else e for n, e in enumerate(events)])
    rig.wait(11)
    keys = rig.open()["precision_fall"].evidence.match_keys
    assert [(key.name, key.count) for key in keys] == [("LEAST", 40)]


def test_a_sampled_record_that_arrives_among_strangers_is_one_error(audit):
    audit.load("prior", frame(pairs_of(100) | {("CRM", "late"): "late"}), sample="entities")
    audit.load("newer", frame(pairs_of(100)))
    rig = Rig(audit)
    audit.send(strangers(40, "crowd"))
    rig.wait(70, step=10)
    audit.send(assignments({("CRM", "late"): "crowd"}))
    assert audit.snapshot().scores.estimated.precision < 0.85
    assert rig.wait(70, step=10) == []
    # The sample has stopped growing, so the next fall has no such excuse.
    audit.send(assignments({("WEB", f"w{n}"): "e7" for n in range(30)}))
    assert rig.wait(11) == [("precision_fall", "opened")]


def test_a_few_sampled_arrivals_do_not_excuse_strangers_in_many_entities(audit):
    """The estimate is uncertain before and after, by more than a third of its fall."""
    crowds = {("WEB", f"c{n}"): f"e{n % 3}" for n in range(120)}
    truth = pairs_of(1000) | {("CRM", "late"): "late"}
    audit.load("prior", frame(truth), sample="entities")
    before = audit.load("newer", frame(pairs_of(1000) | crowds)).scores.estimated
    rig = Rig(audit)
    rig.wait(70, step=10)
    more = {("WEB", f"w{n}"): f"e{n}" for n in range(10, 70)}
    after = audit.load("newer", frame(truth | crowds | more)).scores.estimated
    assert 0.02 < before.precision - after.precision < 3 * after.precision_error
    assert ("precision_fall", "opened") in rig.wait(11)


def test_correcting_the_baseline_raises_nothing_and_hides_nothing(rig):
    rig.audit.send(merging(range(0, 400, 2)), "prior")
    rig.audit.send(assignments({("CRM", f"{n}a"): None for n in range(500, 700)}), "prior")
    assert rig.audit.snapshot().scores.pairwise.f1 < 0.9
    assert rig.wait(400, step=20) == []
    rig.audit.send(merging(range(1000, 1020, 2)))
    assert rig.wait(11) == [("precision_burst", "opened")]


def accept_findings(audit, count):
    findings = audit.findings
    shown = findings.page().findings[:count]
    return [audit.reviews.accept(each.id, findings.get(each.id).fingerprint) for each in shown]


@pytest.mark.parametrize("restarts", [False, True])
def test_accepting_findings_resolves_a_fall_and_undoing_that_opens_it_again(rig, restarts):
    rig.audit.send(merging(range(0, 24, 2)))
    assert len(rig.wait(11)) == 2
    accepted = accept_findings(rig.audit, 11)
    assert rig.wait(1) == [("precision_burst", "resolved"), ("precision_fall", "resolved")]
    rig.wait(120, step=10)
    for review in accepted:
        rig.audit.reviews.undo(review.id)
        rig.restart() if restarts else rig.wait(20, step=10)
    rig.wait(20, step=10)
    assert list(rig.open()) == ["precision_fall"]
    assert "is 0.9766, down from 1. " in rig.open()["precision_fall"].summary


def test_undoing_reviews_that_mended_no_fall_raises_nothing(audit):
    audit.load("prior", frame(pairs_of(2000)))
    audit.load("newer", frame(pairs_of(2000) | glued(range(0, 60, 2))))
    rig = Rig(audit)
    rig.wait(120, step=10)
    accepted = accept_findings(audit, 30)
    rig.wait(120, step=10)
    for review in accepted:
        audit.reviews.undo(review.id)
    assert audit.snapshot().scores.pairwise.precision < 0.95
    assert rig.wait(60, step=10) == []


def test_another_correction_does_not_bring_back_a_fall_that_reviews_ended(rig):
    rig.audit.send(merging(range(0, 24, 2)))
    rig.wait(11)
    accept_findings(rig.audit, 12)
    rig.wait(120, step=10)
    rig.audit.send(assignments({("CRM", f"{n}a"): None for n in range(500, 600)}), "prior")
    assert rig.audit.snapshot().scores.pairwise.precision < 0.98
    assert rig.wait(60, step=10) == []


def test_a_fault_just_after_a_first_load_is_not_hidden_by_it(audit):
    audit.load("prior", frame(pairs_of(2000)))
    rig = Rig(audit)
    audit.send(assignments(pairs_of(2000)))
    rig.wait(1)
    audit.send(merging(range(0, 20, 2)))
    assert rig.wait(11) == [("precision_burst", "opened")]


OLD_ERRORS = glued(range(2000, 2800, 2))


def leaving(records):
    return [{"data_source": source, "record_id": name, "deleted": True} for source, name in records]


def test_one_new_record_after_a_quick_first_load_hides_no_burst(audit):
    audit.load("prior", frame(pairs_of(4001)))
    rig = Rig(audit)
    audit.send(assignments(pairs_of(4000) | OLD_ERRORS))
    rig.wait(70, step=10)
    audit.send([*merging(range(0, 40, 2)), *restoring([4000])])
    assert rig.wait(11) == [("precision_burst", "opened")]
    assert rig.open()["precision_burst"].summary.startswith("About 20 more wrong joins")


@pytest.mark.parametrize("away", [0, 1, 15])
@pytest.mark.parametrize("form", ["record", "entity"])
def test_records_that_leave_before_they_join_make_the_same_burst(rig, form, away):
    fault = range(0, 20, 2)
    gone, joined = leaving(glued(fault)), merging(fault)
    if form == "entity":
        gone = [{"entity_id": f"e{n}", "records": []} for n in fault]
        joined = [
            {
                "entity_id": f"e{n + 1}",
                "data_source": "CRM",
                "records": [{"record_id": f"{m}{half}"} for m in (n, n + 1) for half in "ab"],
            }
            for n in fault
        ]
    rig.audit.send(gone)
    rig.wait(away)
    rig.audit.send(joined)
    assert rig.wait(11) == [("precision_burst", "opened")]
    assert rig.open()["precision_burst"].summary.startswith("About 10 more wrong joins")


@pytest.fixture
def erring(audit):
    """An engine that has always had 400 wrong joins in 8,000 records."""
    audit.load("prior", frame(pairs_of(4000)))
    audit.load("newer", frame(pairs_of(4000) | OLD_ERRORS))
    made = Rig(audit)
    made.restart(coverage_fall={"enabled": False}, precision_fall={"enabled": False})
    made.wait(1)
    return made


@pytest.mark.parametrize("share", [0.6, 1])
def test_a_burst_stays_open_while_records_are_deleted_and_added_again(erring, share):
    newer, fault = pairs_of(4000) | OLD_ERRORS | glued(range(0, 40, 2)), range(0, 40, 2)
    erring.audit.send(merging(fault))
    assert erring.wait(400, step=20) == [("precision_burst", "opened")]
    part = dict(list(newer.items())[: int(share * len(newer))])
    erring.audit.send(leaving(part))
    assert erring.wait(30, step=10) == []
    assert erring.open()["precision_burst"].summary.startswith("About 20 more")
    erring.audit.send(assignments(part))
    assert erring.wait(400, step=20) == []
    erring.audit.send(restoring(fault))
    assert erring.wait(1) == [("precision_burst", "resolved")]


def test_records_that_return_late_hide_no_burst_under_another_key(erring):
    part = dict(list(pairs_of(4000).items())[6000:])
    erring.audit.send(leaving(part))
    erring.wait(400, step=20)
    erring.audit.send([*assignments(part, match_key="NAME"), *merging(range(0, 120, 2), "BAD")])
    assert erring.wait(11) == [("precision_burst", "opened")]


@pytest.mark.parametrize("churn", [0, 3])
def test_a_burst_that_came_slowly_resolves_when_it_is_slowly_repaired(erring, churn):
    fault, heard, steps = range(0, 120, 2), [], itertools.count(3000, 2 * churn)

    def step(events):
        at = next(steps)
        made, fixed = (range(n, n + 2 * churn, 2) for n in (at, at - 2 * churn))
        erring.audit.send([*events, *merging(made), *restoring(fixed), *restoring([3999])])
        heard.extend(erring.wait(10, step=10))

    for part in range(3):
        step(merging(fault[part::3], "BAD"))
    for _ in range(10):
        step([])
    assert list(erring.open()) == ["precision_burst"]
    for part in range(20):
        step(restoring(fault[part::20]))
    assert erring.open() == {}
    assert [event for _, event in heard if event != "worsened"] == ["opened", "resolved"]


def test_merging_and_parting_unjudged_records_is_no_shift_without_arrivals(audit):
    audit.load("prior", frame(pairs_of(100, "WEB")))
    audit.load("newer", frame(pairs_of(100, "WEB") | pairs_of(1000)))
    rig = Rig(audit)
    for events in (merging(range(0, 400, 2)), restoring(range(0, 400, 2))):
        audit.send(events)
        assert rig.wait(60, step=10) == []


@pytest.mark.parametrize("away", [0, 1, 15, 400])
def test_records_that_return_with_their_old_errors_are_no_burst(erring, away):
    rig, audit, newer = erring, erring.audit, pairs_of(4000) | OLD_ERRORS
    part = {record: newer[record] for record in list(newer)[2400:4400]}
    audit.send(leaving(part))
    heard = rig.wait(away, step=20 if away > 20 else 1)
    audit.send(assignments(part))
    assert heard + rig.wait(30, step=5) == []


def test_score_rules_wait_for_a_backlog_and_then_judge_it(rig, stream):
    stream("catching_up", lag=50)
    rig.audit.send(merging(range(0, 20, 2)))
    assert rig.wait(50, step=10) == []
    stream("live", lag=0)
    assert rig.wait(11) == [("precision_burst", "opened")]


@pytest.mark.parametrize("status", ["catching_up", "stalled"])
def test_score_rules_judge_an_audit_that_never_becomes_live(rig, stream, status):
    rig.restart(stalled={"enabled": False})
    stream(status, lag=50)
    rig.audit.send(merging(range(0, 20, 2)))
    assert rig.wait(80, step=10) == [("precision_burst", "opened")]


def test_a_stall_opens_an_incident_with_its_present_reason(rig, stream):
    stream("stalled", reason="Kafka does not answer.")
    assert rig.wait(30) == []
    assert rig.wait(1) == [("stalled", "opened")]
    stream("stalled", reason="Partition 3 is corrupt.")
    assert rig.wait(1) == []
    incident = rig.open()["stalled"]
    assert incident.summary == "The audit is stalled. Partition 3 is corrupt."
    assert incident.severity == "critical"
    stream("loading")
    assert rig.wait(1) == []
    stream("catching_up", lag=5)
    assert rig.wait(1) == [("stalled", "resolved")]


def test_entity_size_counts_records_that_the_baseline_lacks(rig):
    rig.audit.send(strangers(300, "glue", match_key="PHONE"))
    assert rig.wait(11) == [("entity_size", "opened")]
    evidence = rig.open()["entity_size"].evidence
    assert [(e.entity_id, e.size, e.match_key) for e in evidence.entities] == [
        ("glue", 300, "PHONE")
    ]
    assert evidence.data_sources[0].name == "WEB"
    rig.audit.freeze()
    assert rig.wait(11) == [("entity_size", "resolved")]
    rig.restart(entity_size={"above": 299})
    assert rig.wait(11) == [("entity_size", "opened")]


def test_entity_size_sees_past_any_number_of_larger_true_entities(audit):
    load_both(audit, {("CRM", f"{e}-{n}"): f"e{e}" for e in range(101) for n in range(1002)})
    rig = Rig(audit)
    rig.restart(**OFF | {"entity_size": {}})
    assert rig.wait(11) == []
    audit.send(strangers(1001, "glue"))
    assert rig.wait(11) == [("entity_size", "opened")]
    assert [e.entity_id for e in rig.open()["entity_size"].evidence.entities] == ["glue"]


def test_falling_coverage(rig):
    rig.audit.send(assignments(pairs_of(150), deleted=True))
    assert rig.wait(11) == [("coverage_fall", "opened")]
    rig.audit.send(assignments(pairs_of(150)))
    assert rig.wait(1) == [("coverage_fall", "resolved")]


def test_lag_spares_a_first_backlog_only_while_it_shrinks(rig, stream):
    rig.restart(lag={"above": 100, "for": "0s"})
    for lag in (900, 700, 500):
        stream("catching_up", lag=lag)
        assert rig.wait(50, step=10) == []
    rig.audit.send(restoring([0]))  # it is being read, but no faster than it grows
    assert rig.wait(20, step=10) == [("lag", "opened")]
    stream("live", lag=0)
    assert rig.wait(1) == [("lag", "resolved")]
    stream("live", lag=101)
    assert rig.wait(1) == [("lag", "opened")]


def test_a_silent_stream(rig):
    rig.restart(quiet={"kind": "silent", "after": "5m", "for": "0s"})
    assert rig.wait(300, step=60) == []
    assert rig.wait(60, step=60) == [("quiet", "opened")]
    rig.audit.send(restoring([0]))
    assert rig.wait(1) == [("quiet", "resolved")]


def test_rejected_messages(rig):
    change_head(rig.audit, rejected=3)
    assert rig.wait(300, step=30) == [("rejected", "opened")]
    assert rig.wait(30, step=30) == [("rejected", "resolved")]


def test_an_incomplete_audit(rig):
    sides = rig.audit.store.head().sides
    sides["newer"].lost = [Lost(topic="events", reason="retention")]
    change_head(rig.audit, sides=sides)
    assert rig.wait(11) == [("incomplete", "opened")]
    assert "may be wrong: retention. Load the newer side" in rig.open()["incomplete"].summary
    rig.audit.load("newer", frame(pairs_of(2000)))
    assert rig.wait(11) == [("incomplete", "resolved")]


def arrivals(step, wrong):
    """200 records, under the first key, but for the wrong joins that `wrong` counts by key."""
    keys = [key for key, count in wrong.items() for _ in range(count)]
    events = assignments({("CRM", f"n{step}-{n}"): None for n in range(200)}, match_key=keys[0])
    for n, key in enumerate(keys):
        events[n] |= {"entity_id": f"e{step * 200 + n}", "match_key": key}
    return events


@pytest.mark.parametrize(
    ("wrong", "alerts"),
    [
        ({"NAME": 30, "ZIP": 20}, True),
        ({"NAME": 50}, False),  # within the noise of a key that often errs
        ({"ZIP": 30}, False),  # the same work under another key
    ],
)
def test_a_key_is_judged_by_its_own_history_while_the_audit_grows(audit, wrong, alerts):
    old = {("CRM", f"o{n}"): f"e{n}" for n in range(5000)}
    new = {("CRM", f"n{step}-{n}"): None for step in range(20) for n in range(200)}
    audit.load("prior", frame(old | new))
    audit.load("newer", frame(old))
    rig, heard = Rig(audit), []
    for step in range(14):
        audit.send(arrivals(step, wrong if step >= 8 else {"NAME": 30}))
        heard += rig.wait(10, step=10)
    assert heard == [("precision_burst", "opened")] * alerts


def test_a_level_that_no_worker_saw_is_a_reference_too(audit):
    load_both(audit, pairs_of(2000))
    audit.load("newer", frame(pairs_of(2000) | glued(range(0, 200, 2))))
    rig = Rig(audit)
    assert rig.wait(11) == [("precision_burst", "opened"), ("precision_fall", "opened")]
    evidence = rig.open()["precision_fall"].evidence
    assert [(c.before, c.after) for c in evidence.figures[:2]] == [(1, 2000 / 2400), (0, 400)]
    assert [(e.size, e.records) for e in evidence.entities] == [(4, 2)] * 5


def test_commits_that_fell_out_of_the_log_excuse_no_fall(rig, monkeypatch):
    monkeypatch.setattr(unread, "COMMITS", 3)
    rig.audit.send(merging(range(0, 200, 2)))
    for _ in range(4):
        rig.audit.send(restoring([500]))
    assert rig.wait(11) == [("precision_fall", "opened")]


def test_a_baseline_that_streams_excuses_only_what_it_changed(rig):
    rig.restart(precision_burst={"enabled": False})
    heard = []
    for step in range(30):
        rig.audit.send(assignments({("CRM", "1999a"): f"x{step}"}), "prior")
        rig.audit.send(merging(range(4 * step, 4 * step + 4, 2)))
        heard += rig.wait(1)
    assert heard == [("precision_fall", "opened")]


def test_deleting_every_record_resolves_no_fall(rig):
    rig.audit.send(merging(range(0, 200, 2)))
    rig.wait(11)
    rig.audit.send(assignments(pairs_of(2000), deleted=True))
    rig.wait(11)
    assert {"precision_fall", "coverage_fall"} <= rig.open().keys()


def test_a_rule_that_raises_stops_no_other_and_is_reported(rig, monkeypatch, caplog):
    monkeypatch.setattr(Burst, "check", lambda *_: 1 / 0)
    rig.audit.send(merging(range(0, 200, 2)))
    assert rig.wait(11, failing=True) == [("precision_fall", "opened")]
    assert "precision_burst, recall_burst" in rig.alerts.status().reason
    assert caplog.text.count("ZeroDivisionError") == 2
    monkeypatch.undo()
    assert rig.wait(11) == [("precision_burst", "opened")]
    assert rig.alerts.status().checked


def test_a_rule_that_raises_on_an_adoption_stops_no_other(rig, monkeypatch):
    monkeypatch.setattr(Fall, "adopt", lambda *_: 1 / 0)
    rig.alerts.adopt()
    rig.audit.send(merging(range(0, 200, 2)))
    rig.wait(1, failing=True)
    assert rig.wait(10) == [("precision_burst", "opened")]


def test_an_export_is_the_reference_for_the_backlog_that_follows_it(audit, stream):
    load_both(audit, pairs_of(2000))
    rig = Rig(audit)
    stream("catching_up", lag=200)
    rig.wait(1)
    commit(audit, "newer", merging(range(0, 200, 2)))
    stream("live", lag=0)
    assert ("precision_fall", "opened") in rig.wait(11)


def test_a_baseline_of_matches_only_excuses_no_fall(audit):
    audit.load("prior", frame(pairs_of(2000)), matches_only=True)
    audit.load("newer", frame(pairs_of(2000)))
    rig = Rig(audit)
    rig.wait(1)
    audit.send(assignments({("WEB", f"w{n}"): f"e{n}" for n in range(200)}))
    assert ("precision_fall", "opened") in rig.wait(11)


def test_a_shared_only_score_is_given_with_its_worst_case(rig):
    rig.audit.send([*merging(range(0, 200, 2)), *strangers(2, "new")])
    rig.wait(11)
    said = f"is {2000 / 2400:.4f} (shared-only, {2000 / 2401:.4f} at worst), down from 1.0000."
    assert said in rig.open()["precision_fall"].summary


def test_a_baseline_that_changes_and_changes_back_wears_no_reference_down(rig):
    heard = []
    for step in range(20):
        alone = assignments({("CRM", f"{n}a"): None for n in range(1990, 1996)})
        for events, side in (
            (alone, "prior"),
            (restoring(range(1990, 1996)), "prior"),
            (merging([2 * step]), "newer"),
        ):
            rig.audit.send(events, side)
            heard += rig.wait(20, step=20)
    assert heard == [("precision_fall", "opened")]


def test_a_bad_load_that_more_than_triples_the_audit_is_judged_too(audit):
    audit.load("prior", frame(pairs_of(4000)))
    audit.load("newer", frame(pairs_of(500)))
    rig = Rig(audit)
    rig.wait(70, step=10)
    audit.load("newer", frame(pairs_of(4000) | glued(range(0, 2000, 2))))
    assert rig.wait(600, step=10) == [("precision_fall", "opened")]


def test_a_fall_names_a_second_key_after_a_partial_repair(rig):
    second = merging(range(500, 600, 2), "ZIP")
    for events in (merging(range(0, 400, 2)), restoring(range(160)), second):
        rig.audit.send(events)
        rig.wait(20, step=10)
    keys = rig.open()["precision_fall"].evidence.match_keys
    assert [cause.name for cause in keys] == ["NAME", "ZIP"]


@pytest.mark.parametrize("sample", [None, "entities"])
def test_loading_the_same_baseline_again_erases_no_level_and_closes_no_incident(audit, sample):
    truth = pairs_of(2000)
    renamed = {record: f"renamed-{entity}" for record, entity in truth.items()}
    audit.load("prior", frame(truth), sample=sample)
    audit.load("newer", frame(truth))
    rig = Rig(audit)
    rig.restart(precision_burst={"enabled": False})
    rig.wait(70, step=10)
    for night in (renamed, truth):
        audit.load("prior", frame(night), sample=sample)
        audit.load("newer", frame(truth | glued(range(0, 400, 2))))
        heard = rig.wait(70, step=10)
        assert heard == [("precision_fall", "opened")] * (night is renamed)
    audit.load("prior", frame(truth | glued([1000])), sample=sample)
    assert rig.wait(20, step=10) == [("precision_fall", "resolved")]


def test_a_connection_that_breaks_under_a_rule_ends_the_look(rig, monkeypatch):
    def broken(*_):
        raise redis.ConnectionError("Connection closed by server.")

    rig.audit.send(merging(range(0, 100, 2)))
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="cannot be reached"):
        patch.setattr(View, "entities", broken)
        rig.wait(1)
    assert ("precision_fall", "opened") in rig.wait(11)
