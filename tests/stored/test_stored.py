"""Every released format still opens whole, and goes on from where it was."""

import json
from pathlib import Path

import pytest

from g2audit_stream.store.head import FORMAT
from tests import oracle
from tests.alerts.rig import Rig
from tests.helpers import assert_exact, assignments
from tests.stored.dump import GIANT, whole


@pytest.fixture(params=range(1, FORMAT), autouse=True)
def _stored(request, client):
    redis = client.server.node("any")
    for line in Path(__file__).with_name(f"format-{request.param}.jsonl").read_text().splitlines():
        verb, *parts = json.loads(line)
        redis.execute_command(verb, *(part.encode("latin-1") for part in parts))


def newer(text):
    return oracle.grouping(text) | {("", record): "giant" for record in ["J", *GIANT]}


def test_claims_reviews_and_positions(client):
    assert client.audits() == ["claims", "sample"]
    audit = client.audit("claims")
    assert_exact(audit, oracle.grouping("AB CD EF GHI J"), newer("ACX BD E F GHI"))
    assert audit.snapshot().stream.positions == {"events": {"0": 6}}
    assert audit.history()[-1].records.shared == 10
    assert [each.note for each in audit.reviews.log().reviews] == ["", "one firm"]
    assert len(list(audit.findings.all(order="recent"))) == 5
    assert audit.snapshot().entities.recombined == 2
    assert audit.history()[0].entities.recombined is None

    audit.reviews.undo(1)
    audit.send([whole(4, "", 7), whole(2, "B", 4)])
    assert_exact(audit, oracle.grouping("AB CD EF GH I J"), newer("ACX BD EF GHI"))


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
