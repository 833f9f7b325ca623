import json
import shlex
import subprocess
import sys
from dataclasses import asdict, replace

import pytest

from g2audit_stream import times
from g2audit_stream.queries import history
from g2audit_stream.store.schema import Lost
from g2audit_stream.store.transaction import committing
from g2audit_stream.store.workers import Attendance
from tests import oracle
from tests.helpers import assignments, frame

PRIOR, NEWER = "ABC D E F G HIJKLM", "A BC DE FG HIJKLM"


@pytest.fixture
def loaded(g2audit):
    frame(PRIOR).write_csv("p.csv")
    frame(NEWER).write_csv("n.csv")
    assert g2audit("load --prior p.csv") == (0, "Loaded 13 records as the prior side.\n", "")
    assert g2audit("load --newer n.csv")[0] == 0
    return g2audit


def test_snapshot_agrees_with_compare(loaded):
    snapshot = json.loads(loaded("snapshot --json")[1])
    compared = json.loads(loaded("compare -p p.csv -n n.csv --json")[1])
    assert oracle.counts_of(snapshot) == oracle.counts(*map(oracle.grouping, (PRIOR, NEWER)))
    assert compared == {name: snapshot[name] for name in compared}
    shown = " ".join(loaded("snapshot")[1].split())
    for part in (
        "pairwise 0.8889 0.8889 0.8889",
        "58 same negative",
        "Wrong joins 2 2 merged, 0 recombined Wrong splits 2 1 split, 0 overlapped",
        "6 prior, 5 newer, 1 common",
        "Coverage 100.0%",
    ):
        assert part in shown
    assert json.loads(loaded("snapshot --swap --json")[1])["entities"]["split"] == 2


def test_an_export_with_no_name_is_not_verified(loaded):
    code, out, err = loaded("verify --against ''")
    assert (code, out, "--against is empty" in err) == (2, "", True)


def test_a_sheet_comes_with_the_command_that_loads_it(loaded, audit_name):
    code, out, _ = loaded("sample -n 5 -o 'my sheet;1.csv'")
    words = shlex.split(out.splitlines()[-1])
    assert code == 0
    assert words[:6] == ["g2audit", "load", "--audit", audit_name, "--prior", "my sheet;1.csv"]


@pytest.mark.parametrize("flag", ["--labels", "--attributes"])
def test_only_a_side_is_loaded_as_a_run(g2audit, flag):
    code, _, err = g2audit(f"load {flag} file.csv --run monday")
    assert (code, f"{flag} takes" in err) == (2, True)


def test_history_and_freeze(loaded):
    before = json.loads(loaded("history --json")[1])[-1]
    assert before["sequence"] == 3  # two loads, and the end of the second one's run
    assert json.loads(loaded("snapshot --at now --json")[1]) == before
    assert "Froze 13 records" in loaded("freeze")[1]
    *_, earlier, frozen = (
        row for row in loaded("history --since 1h")[1].splitlines() if "live" in row
    )
    assert "1.0000" in frozen and "1.0000" not in earlier


def test_history_names_its_gaps(g2audit, audit):
    first, second, last = (times.iso(times.now() - 60_000 * age) for age in (30, 20, 10))
    for moment in (first, second, last):
        history.record(audit.store, replace(audit.snapshot(), time=moment))
    lasting = f"No snapshot was recorded from {last} until now."
    ended = f"No snapshot was recorded from {second} until {last}."
    shown = g2audit("history --limit 2")[1].splitlines()
    assert shown[-3:] == ["Earlier gaps, not shown: 1", ended, lasting]
    assert "No snapshot" not in g2audit(f"history --until {first}")[1]


def test_audits_are_ranked_and_deleted(loaded, client, audit_name, redis_server):
    for name, newer in (("glue", "ABCDEFGHIJKLM"), ("shy", "A B C D E F G H I J K LM")):
        loaded(f"load --audit {name} --prior p.csv")
        client.audit(name).send(assignments(newer))

    def ranked(by):
        return [row["audit"] for row in json.loads(loaded(f"audits --by {by} --json")[1])]

    assert ranked("f1") == [audit_name, "glue", "shy"]
    assert ranked("precision") == ["shy", audit_name, "glue"]
    assert ranked("recall") == ["glue", audit_name, "shy"]
    Attendance(client.audit("shy").store, rank=0).attend()
    assert "stop it first" in loaded("delete --audit shy --yes")[2]
    assert loaded("delete --audit glue --yes")[0] == 0
    assert ranked("f1") == [audit_name, "shy"]
    assert client.server.node("any").keys("*glue*") == []


def test_verify_against_an_export(loaded):
    assert loaded("verify --against n.csv")[0] == 0
    code, out, _ = loaded("verify --against p.csv")
    assert (code, "10 of 13 records disagree" in out) == (1, True)
    assert "For another run of the engine, use `g2audit compare`" in out


@pytest.mark.parametrize(("export", "count"), [("n.csv", 0), ("p.csv", 10)])
def test_verify_against_prints_every_record_in_batches(loaded, audit, monkeypatch, export, count):
    monkeypatch.setattr("g2audit_stream.cli.output._PRINTED_AT_ONCE", 3)
    code, out, _ = loaded(f"verify --against {export} --json")
    printed = json.loads(out)
    assert (code, len(printed["records"])) == (min(count, 1), count)
    assert printed == asdict(audit.verify_against(export))
    assert out == json.dumps(printed, indent=2) + "\n"


def test_an_incomplete_audit_passes_no_gate(loaded, audit):
    def lose(transaction):
        transaction.head.sides["newer"].lost.append(Lost(topic="moves", reason="retention"))
        transaction.commit()

    committing(audit.store, lose)
    code, out, err = loaded("snapshot --min f1=0.5")
    assert (code, "Load the side again" in out, "incomplete" in err) == (3, True, True)
    assert "lost events" in loaded("freeze")[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("snapshot --audit typo", "there is no audit named typo"),
        ("snapshot --audit 'a{b}'", "cannot name an audit"),
        ("snapshot --config absent.toml", "cannot read absent.toml"),
        ("load --prior absent.csv", "cannot read absent.csv"),
        ("load", "give one of --prior"),
        ("load --newer n.csv --as-of 2020-01-02T09:30", "has no zone"),
        ("load --newer n.csv --as-of 2999-01-01T00:00Z", "in the future"),
        ("history --since yesterday", "is not a time"),
        ("snapshot --at 1d", "has no snapshot from"),
        ("snapshot --config ''", "setting config is empty"),
        ("snapshot --redis ''", "setting redis is empty"),
        ("snapshot --redis redis://localhost --data-dir here", "not both"),
        ("history --until 9999-12-31T23:59:59-14:00", "out of range"),
        ("snapshop", "No such command"),
    ],
)
def test_a_mistake_gets_one_line(loaded, arguments, cause):
    code, out, err = loaded(arguments)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize("arguments", [["--help"], ["snapshot"]])
def test_quick_commands_load_no_heavy_library(loaded, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "g2audit_stream", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"polars", "numpy", "faust", "fastapi"}


def test_the_embedded_server_keeps_state_between_commands(loaded, tmp_path):
    assert loaded("load --data-dir state --audit kept --prior p.csv")[0] == 0
    snapshot = json.loads(loaded("snapshot --data-dir state --audit kept --json")[1])
    assert snapshot["records"]["only_prior"] == 13
    assert loaded("snapshot --audit kept")[0] == 2


def test_sides_that_share_no_record_get_a_hint(g2audit, audit):
    audit.load("prior", frame("AB"))
    audit.send(assignments("XY"))
    assert "share no record" in g2audit("snapshot")[1]
