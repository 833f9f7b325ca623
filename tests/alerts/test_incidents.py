import time

import pytest

from g2audit_stream import times
from g2audit_stream.alerts import outbox, step
from g2audit_stream.alerts.outbox import Outbox, deliveries
from g2audit_stream.errors import BadInput, Conflict, NotFound
from g2audit_stream.store import activity
from tests.alerts.rig import Rig, merging, restoring

FAULT = range(0, 20, 2)
OPENED, RESOLVED = [("precision_burst", "opened")], [("precision_burst", "resolved")]


@pytest.fixture
def burning(rig):
    rig.audit.send(merging(FAULT, "+NAME+ZIP"))
    assert rig.wait(10) == []
    assert rig.wait(1) == OPENED
    return rig


def pending(rig):
    return {each.receiver: each.pending for each in deliveries(rig.audit.store) if each.pending}


def test_an_incident_says_what_changed_and_where_to_look(burning):
    [incident] = burning.alerts.list()
    evidence = incident.evidence
    assert [(c.before, c.after) for c in evidence.figures] == [
        (1, 2000 / 2040),
        (0, 40),
        (4000, 4000),
    ]
    assert [(c.name, c.count) for c in evidence.match_keys] == [("NAME+ZIP", 10)]
    assert [(c.name, c.count) for c in evidence.data_sources] == [("CRM", 10)]
    assert len(evidence.entities) == 5
    for entity in evidence.entities:
        assert (entity.side, entity.size, entity.pairs) == ("newer", 4, 4)
        assert entity.entity_id in {f"e{n + 1}" for n in FAULT}
    assert "NAME+ZIP" in incident.summary
    assert incident.link == f"http://here/#/audits/{incident.audit}/alerts/{incident.id}"


def test_it_stays_open_through_restarts_until_the_damage_is_undone(burning):
    for _ in range(3):
        burning.restart()
        assert burning.wait(7200, step=1200) == []
    burning.audit.send(restoring(FAULT[:3]))
    assert burning.wait(2) == []
    burning.audit.send(restoring(FAULT[3:8]))
    assert burning.wait(30) == RESOLVED
    [incident] = burning.alerts.list()
    assert (incident.state, incident.resolution) == ("resolved", "recovered")
    assert pending(burning) == {"webhook": 2}

    burning.audit.send(restoring(FAULT))
    assert burning.wait(90, step=10) == []
    burning.audit.send(merging(range(100, 120, 2)))
    assert burning.wait(11) == OPENED
    assert len({each.id for each in burning.alerts.list()}) == 2


def test_a_restart_keeps_the_time_that_a_rule_has_held(rig):
    rig.audit.send(merging(FAULT))
    assert rig.wait(8) == []
    rig.restart()
    assert rig.wait(3) == OPENED


def test_a_fault_that_is_undone_within_the_duration_is_no_incident(rig):
    rig.audit.send(merging(FAULT))
    rig.wait(5)
    rig.audit.send(restoring(FAULT))
    assert rig.wait(30) == []


def test_a_fault_from_before_any_worker_ran_is_found(rig):
    rig.audit.freeze()
    rig.audit.send(merging(FAULT))
    assert rig.wait(11) == OPENED


def test_a_worker_that_froze_in_a_look_repeats_nothing(rig, monkeypatch):
    rig.audit.send(merging(FAULT))
    rig.wait(10)
    other, take, heard = Rig(rig.audit), step.Step.take, []
    other.now = rig.now

    def take_then_freeze(*args):
        take(*args)
        monkeypatch.undo()
        heard.extend(other.wait(1))

    monkeypatch.setattr(step.Step, "take", take_then_freeze)
    assert rig.wait(5) == []
    assert heard == OPENED
    assert len(rig.alerts.list()) == 1
    assert pending(rig) == {"webhook": 1}


@pytest.mark.parametrize("replace", ["freeze", "repair"])
def test_replacing_closes_incidents_even_with_no_worker(burning, replace):
    getattr(burning.audit, replace)()
    [incident] = burning.alerts.list()
    assert (incident.state, incident.resolution) == ("resolved", "replaced")
    assert burning.open() == {}
    assert burning.wait(20) == RESOLVED


def test_an_undo_that_fell_out_of_the_log_still_resolves(burning, monkeypatch):
    monkeypatch.setattr(activity, "COMMITS", 3)
    burning.audit.send(restoring(FAULT[:9]))
    for _ in range(4):
        burning.audit.send(restoring([500]))
    assert burning.wait(1) == RESOLVED


def test_changing_a_rule_ends_its_incident_unless_only_its_duration_changes(burning):
    burning.restart(precision_burst={"for": "1m"})
    assert burning.wait(1) == []
    burning.restart(precision_burst={"enabled": False})
    assert burning.wait(1) == RESOLVED
    assert burning.alerts.list()[0].resolution == "rule_removed"


def test_an_acknowledgement_lasts_until_the_damage_doubles(burning):
    burning.restart(precision_fall={"enabled": False})
    incident = burning.open()["precision_burst"]
    acknowledged = burning.alerts.acknowledge(incident.id, "on it")
    assert burning.wait(600, step=60) == []
    assert burning.alerts.get(incident.id) == acknowledged != incident

    burning.audit.send(merging(range(100, 160, 2), "PHONE"))
    assert burning.wait(5) == [("precision_burst", "worsened")]
    worse = burning.alerts.get(incident.id)
    assert (worse.acknowledged, worse.evidence.match_keys[0].name) == (None, "PHONE")


def test_a_smaller_fault_is_not_hidden_by_an_open_incident(rig):
    rig.restart(precision_fall={"enabled": False})
    rig.audit.send(merging(range(0, 400, 2)))
    assert rig.wait(3600, step=300) == OPENED
    rig.audit.send(merging(range(1000, 1020, 2), "PHONE"))
    assert rig.wait(3600, step=300) == [("precision_burst", "worsened")]
    assert rig.open()["precision_burst"].evidence.match_keys[0].name == "PHONE"


def test_only_an_open_incident_can_be_acknowledged(burning):
    with pytest.raises(NotFound):
        burning.alerts.acknowledge("nothing")
    burning.audit.freeze()
    with pytest.raises(Conflict):
        burning.alerts.acknowledge(burning.alerts.list()[0].id)


def test_a_silence_holds_notices_back_and_sends_what_is_still_open(rig):
    silence = rig.alerts.silence("2h", "new rules")
    assert abs(times.parse_time(silence.until) / 1000 - time.time() - 7200) < 60
    rig.audit.send(merging(FAULT))
    assert rig.wait(12) == []
    rig.audit.send(restoring(FAULT))
    assert rig.wait(2) == []
    rig.audit.send(merging(FAULT))
    assert rig.wait(3600, step=600) == []
    assert [each.state for each in rig.alerts.list()] == ["open", "resolved"]
    assert rig.wait(4200, step=600) == OPENED
    with pytest.raises(BadInput):
        rig.alerts.silence("31d")


def test_a_full_outbox_drops_the_oldest_and_counts_it(burning, monkeypatch):
    monkeypatch.setattr(outbox, "NOTICES", 1)
    burning.audit.send(restoring(FAULT))
    burning.wait(1)
    [webhook] = (each for each in deliveries(burning.audit.store) if each.receiver == "webhook")
    assert (webhook.pending, webhook.dropped) == (1, 1)
    assert Outbox(burning.audit.store, "webhook").first()[1].event == "resolved"
