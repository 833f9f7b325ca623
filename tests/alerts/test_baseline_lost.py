"""Receivers hear that an audit has lost its baseline, though Redis forgets that it had one."""

import asyncio

import pytest

from g2audit_stream.alerts import loop
from g2audit_stream.alerts.witness import BaselineWitness
from g2audit_stream.errors import Conflict
from g2audit_stream.settings import Settings
from g2audit_stream.store.workers import is_served
from g2audit_stream.worker.service import running
from tests.alerts.rig import Rig, pairs_of
from tests.helpers import assignments, frame
from tests.labels.test_alerts import labels_of
from tests.servers import free_port, wait_until

TRUTH = pairs_of(20)
OPENED, RESOLVED = [("baseline_lost", "opened")], [("baseline_lost", "resolved")]


class Watched(Rig):
    def __init__(self, audit):
        super().__init__(audit)
        self.witness = BaselineWitness(audit.store)

    def heard(self):
        self.witness.look()
        return self.wait(20, step=10)

    def load(self, baseline):
        if baseline == "labels":
            self.audit.labels.load(labels_of(range(20)))
        else:
            self.audit.load("prior", frame(TRUTH))
        return self.heard()

    def lose(self):
        self.audit.store.delete()
        self.witness.look()
        self.audit.store.create()
        self.audit.send(assignments(TRUTH))


async def test_a_worker_tells_the_receivers_when_redis_loses_its_data(
    audit, redis_url, webhook, monkeypatch
):
    monkeypatch.setattr(loop, "LOOK_SECONDS", 0.05)
    name = audit.store.audit

    def check():
        wait_until(lambda: audit.alerts.status().checked and is_served(audit.store))
        with pytest.raises(Conflict, match="stop it first"):
            audit.delete()
        audit.store.call("FLUSHDB")
        wait_until(lambda: webhook.bodies)
        audit.load("prior", frame(TRUTH))
        wait_until(lambda: webhook.bodies[1:])

    audit.load("prior", frame(TRUTH))
    audits = {name: {"rules": {"baseline_lost": {"for": "0s"}}}}
    settings = Settings(
        redis=redis_url, port=free_port(), webhook=webhook.url, audit=name, audits=audits
    )
    async with running(settings):
        await asyncio.to_thread(check)
    heard = [(body["incident"]["rule"], body["event"]) for body in webhook.bodies]
    assert heard == OPENED + RESOLVED


@pytest.mark.parametrize("baseline", ["prior", "labels"])
def test_the_incident_outlasts_its_witness_and_ends_with_a_new_baseline(audit, baseline):
    rig = Watched(audit)
    assert rig.heard() + rig.load(baseline) == []
    rig.lose()
    rig.restart()  # the worker that leads need not be one that saw the baseline
    assert rig.heard() == OPENED
    rig = Watched(audit)
    assert rig.heard() == []
    assert rig.load(baseline) == RESOLVED
    assert rig.alerts.list()[0].resolution == "recovered"


def test_a_prior_side_whose_records_are_all_deleted_is_lost_too(audit):
    rig = Watched(audit)
    audit.send(assignments(TRUTH), "prior")
    assert rig.heard() == []
    audit.send(assignments(TRUTH, deleted=True), "prior")
    assert rig.heard() == OPENED


def test_dropping_the_labels_or_deleting_the_audit_is_no_loss(audit):
    rig = Watched(audit)
    rig.load("labels")
    rig.lose()
    assert rig.heard() + rig.load("labels") == OPENED + RESOLVED
    audit.labels.drop()
    assert rig.heard() + rig.load("prior") == []
    audit.delete()
    audit.store.create()
    assert Watched(audit).heard() == []
