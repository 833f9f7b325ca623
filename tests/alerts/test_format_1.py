"""An audit as release 0.1.0 stored it: 30 of 150 pairs are merged, and two incidents are open."""

import json
from pathlib import Path

import pytest

from g2audit_stream import times
from tests.alerts.rig import Rig, merging, pairs_of, restoring
from tests.helpers import frame


@pytest.fixture
def redis(client):
    redis = client.server.node("any")
    for line in Path(__file__).with_name("format-1.jsonl").read_text().splitlines():
        verb, *parts = json.loads(line)
        redis.execute_command(verb, *(part.encode("latin-1") for part in parts))
    return redis


@pytest.fixture
def rig(client, redis):
    made = Rig(client.audit("alerts"))
    made.now = max(made.now, times.parse_time(made.alerts.list()[0].opened))
    return made


def test_incidents_stay_open_with_their_past_until_they_are_mended(rig):
    stored = rig.open()
    assert stored.keys() == {"precision_burst", "precision_fall"}
    assert rig.wait(600, step=60) == []
    for rule, incident in rig.open().items():
        assert (incident.id, incident.began) == (stored[rule].id, stored[rule].began)
        assert incident.generation != rig.audit.snapshot().generation
        assert incident.evidence.figures == stored[rule].evidence.figures
        assert incident.evidence.match_keys[0].name == "ZIP"
        assert [(e.records, e.match_key) for e in incident.evidence.entities] == [(2, "ZIP")] * 5
    assert [each.note for each in rig.open()["precision_fall"].acknowledgements] == ["on it"]
    assert [each.pairs.new_positive for each in rig.audit.history()] == [120]
    rig.audit.send(restoring(range(60)))
    assert rig.wait(1) == [("precision_burst", "resolved"), ("precision_fall", "resolved")]


def test_a_reference_outlasts_the_upgrade(rig):
    rig.audit.load("newer", frame(pairs_of(150) | {("CRM", f"{n}a"): None for n in range(60)}))
    rig.wait(11)
    assert rig.open()["recall_fall"].evidence.figures[0].before == 1


def test_a_gap_that_the_earlier_release_excused_is_no_new_fall(client, redis):
    """Its best could be any moment's, such as the recall that a runaway entity gave for a while."""
    memory = json.loads(redis.get(key := "g2audit:{alerts}:alerts:memory"))
    for track in (memory["tracks"][f"precision_{kind}"] for kind in ("fall", "burst")):
        track["breach"] = None
    memory["tracks"]["precision_fall"]["mark"]["value"] = 0.8
    redis.set(key, json.dumps(memory))
    redis.delete("g2audit:{alerts}:alerts:open")
    rig = Rig(client.audit("alerts"))
    assert rig.wait(120, step=10) == []
    rig.audit.send(merging(range(60, 120, 2)))
    assert ("precision_fall", "opened") in rig.wait(11)
