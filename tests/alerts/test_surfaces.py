"""The commands and the HTTP routes."""

import subprocess
import sys

import orjson
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.alerts.rules import DEFAULTS
from g2audit_stream.cli import g2audit
from g2audit_stream.worker.web.app import create_app
from tests.alerts.rig import Rig, load_both, merging, pairs_of


@pytest.fixture
def incident(rig):
    rig.audit.send(merging(range(0, 20, 2), "NAME\x1b[2J"))
    rig.wait(11)
    return rig.open()["precision_burst"]


def test_commands_list_show_acknowledge_and_silence(incident, redis_url):
    def run(*args):
        where = ("--redis", redis_url, "--audit", incident.audit)
        result = CliRunner().invoke(g2audit, ["alerts", *args, *where], catch_exceptions=False)
        assert result.exit_code == 0 and "\x1b" not in result.output
        return result.output

    assert incident.id in run() and "waiting for webhook: 1" in run()
    assert orjson.loads(run("--json")) == orjson.loads(orjson.dumps([incident]))
    run("acknowledge", incident.id, "--note", "on it")
    shown = run("show", incident.id)
    assert "is acknowledged" in shown and "new positives: 0 -> 40" in shown and "on it" in shown
    run("silence", "--for", "2h")
    assert "Silenced until" in run()
    run("unsilence")
    assert "Silenced" not in run()
    adopted = run("adopt", "--note", "as agreed")
    assert "precision 0.9804" in adopted and f"Resolved incident {incident.id}" in adopted
    assert "resolved (adopted)" in run() and "as agreed" in run("show", incident.id)


def test_routes_list_acknowledge_and_silence(incident, client):
    web = TestClient(create_app(client), base_url="http://localhost")
    path = f"/audits/{incident.audit}/alerts"
    [listed] = web.get(path, params={"open": True}).json()
    assert listed == web.get(f"{path}/{incident.id}").json() == orjson.loads(orjson.dumps(incident))
    assert listed["evidence"]["match_keys"][0]["name"] == "NAME\x1b[2J"
    assert web.post(f"{path}/{incident.id}/acknowledge").json()["acknowledged"]
    assert web.post(f"{path}/{incident.id}/acknowledge", json={"note": "x"}).json()["note"] == "x"

    silence = web.post(f"{path}/silence", json={"for": "2h"}).json()
    assert web.get(f"{path}/silence").json() == silence
    assert web.delete(f"{path}/silence").status_code == 204
    assert web.get(f"{path}/silence").json() is None

    adopted = web.post(f"{path}/adopt", json={"note": "as agreed"}).json()
    assert (adopted["resolved"], adopted["snapshot"]["pairs"]["new_positive"]) == (
        [incident.id],
        40,
    )
    assert web.get(path, params={"open": True}).json() == []

    assert web.post(f"{path}/silence", json={"for": "soon"}).status_code == 400
    assert web.get(f"{path}/nothing").status_code == 404
    assert web.post("/audits/nothing/alerts/silence", json={"for": "2h"}).status_code == 404


def test_an_audit_whose_rules_nobody_checks_says_so(audit, client, redis_url):
    load_both(audit, pairs_of(10))
    name, web = audit.store.audit, TestClient(create_app(client), base_url="http://localhost")

    def check(checked, words):
        listed = CliRunner().invoke(g2audit, ["alerts", "--redis", redis_url, "--audit", name])
        assert words in listed.output and ("No incidents" in listed.output) == checked
        audits = CliRunner().invoke(g2audit, ["audits", "--redis", redis_url]).output
        assert ("0 open" in audits, "unchecked" in audits) == (checked, not checked)
        status = web.get(f"/audits/{name}/alerts/status").json()
        assert status in web.get("/alerts").json()
        assert status["checked"] == audit.alerts.status().checked == checked
        assert checked or words in status["reason"]
        assert web.get(f"/audits/{name}/alerts").headers["G2Audit-Checked"] == str(checked).lower()

    check(False, "No worker has checked")
    rig = Rig(audit)
    rig.wait(1)
    check(True, "being checked")
    with audit.store.pinned() as connection:
        assert 0 < connection.call("TTL", AlertKeys(audit.store.keys).checked) <= 15
    rig.restart(**{rule: {"enabled": False} for rule in DEFAULTS})
    rig.wait(1)
    check(False, "disabled")


def test_listing_needs_no_heavy_library():
    script = "import sys, g2audit_stream.cli.alerts; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"polars", "numpy", "httpx", "fastapi"} & set(loaded)
