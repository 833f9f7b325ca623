import json
import os
import pty
import select
import subprocess
import sys
import termios
from pathlib import Path

import polars as pl
import pytest

from g2audit_stream.cli.review import _in_turn
from g2audit_stream.errors import Conflict
from g2audit_stream.formats.files.reader import read_entity_map
from g2audit_stream.queries.export import Export
from tests.findings.cases import Case, random_case, stream
from tests.helpers import assignments, frame
from tests.servers import wait_until
from tests.web.conftest import serving  # noqa: F401

ODD = ["a/b", "..", "?#%2F +", "\x1b[31m\x1f\x1e\x1d\x00\nz", "=1+1", "日本", "~"]


def odd_case():
    """One split for each odd text, which is also its source, its records' ids and their key."""
    case = Case({}, {})
    for text in ODD:
        for half in "xy":
            case.prior[text.upper(), text + half] = (text, text)
            case.newer[text.upper(), text + half] = (text + half, None)
    return case


@pytest.fixture
def run(audit, g2audit):
    audit.load("prior", frame("ABC D E F G HIJKLM x"))
    audit.load("newer", frame("A BC DE FG HIJKLM yz"))

    def run(arguments):
        code, out, errors = g2audit(arguments)
        assert (code, errors) == (0, "")
        return json.loads(out) if "--json" in arguments else " ".join(out.split())

    return run


def test_browsing_commands(run):
    assert "split-0 splits 2 3 2" in run("findings")
    assert "There are more" in run("findings --limit 2")
    assert "Wrong joins 2 2 merged, 0 recombined Wrong splits 2 1 split" in run("findings")
    joins = run("findings --error joins --json")
    assert [row["category"] for row in joins["findings"]] == ["merged", "merged"]
    assert joins["damage"] == {"joins": 2, "splits": 2}
    assert len(run("findings --category split --swap --all --json")["findings"]) == 2
    assert "No findings" in run("findings --match-key +NAME")
    assert "0 1 - B same - - 0 1 - C same - - 0 0 - A new negative" in run("findings split-0")
    assert [r["record_id"] for r in run("findings --only newer --json")["records"]] == ["y", "z"]
    assert "2 only in newer. There are more" in run("findings --only newer --limit 1")
    assert "merged-2" in run("lookup D")
    assert "It is in no finding" in run("lookup --newer 5")
    assert len(run("lookup --prior 5 --limit 4 --json")["records"]) == 4
    assert "(none) 14 15 2 2 1 2 100.0%" in run("breakdown --by data-source")
    assert "1 5 1 2 0 4 3 1 0 6 1 1" in run("breakdown")


def test_review_commands(run, g2audit):
    shown = run("findings split-0").rpartition(" ")[2]
    assert run(f"review confirm split-0 --fingerprint {shown} --note hm --json")["id"] == 1
    assert "confirmed" in run("findings")
    shown = run("findings split-0").rpartition(" ")[2]
    assert "moved in the baseline: 1" in run(f"review accept split-0 --fingerprint {shown}")
    assert run("snapshot --json")["entities"]["split"] == 0
    run("review undo 2")
    assert "accept, undone split-0 1" in run("review log")
    for mistake, reason in (
        ("review accept split-0", "--fingerprint"),
        ("review accept split-0 --fingerprint 00", "changed since"),
        ("findings split-0 --category split", "filters are for a listing"),
        ("findings split-0 --match-key ''", "filters are for a listing"),
        ("findings --error joins --category split", "not wrong joins"),
        ("findings nonsense", "not a finding's id"),
        ("lookup", "give one of"),
        ("lookup \udcff", "not valid Unicode"),
    ):
        code, _, errors = g2audit(mistake)
        assert (code, reason in errors) == (2, True)


def test_odd_ids_cannot_drive_the_terminal(audit, g2audit):
    stream(audit, odd_case())
    ids = [row["id"] for row in json.loads(g2audit("findings --json")[1])["findings"]]
    for command in ("findings", "breakdown", *(f"findings {finding}" for finding in ids)):
        code, out, _ = g2audit(command)
        assert (code, out.replace("\n", "").isprintable()) == (0, True)


def test_exports_load_back_and_agree_with_compare(audit, g2audit):
    case, odd = random_case(2), odd_case()
    stream(audit, Case(case.prior | odd.prior, case.newer | odd.newer))
    assert g2audit("export -o live") == (0, "Wrote live.csv and live.json.\n", "")
    g2audit("export --side prior -o p.csv")
    g2audit("export --side newer -o n.parquet")
    assert g2audit("compare -p p.csv -n n.parquet -o files")[0] == 0
    for suffix in ("csv", "json"):
        assert Path(f"live.{suffix}").read_bytes() == Path(f"files.{suffix}").read_bytes()

    first = Path("p.csv").read_bytes()
    assert g2audit("export -o live")[0] == 0
    assert "not an earlier report" in g2audit("export -o p")[2]
    audit.load("prior", "p.csv")
    g2audit("export --side prior -o p.csv")
    assert Path("p.csv").read_bytes() == first


def test_a_sample_is_exported_with_its_draws(audit, tmp_path):
    audit.load("newer", frame("AB CDE"))
    audit.load(
        "prior", frame("ABC DE").with_columns(DRAWN=pl.Series([2, 0, 0, 0, 1])), sample="records"
    )
    estimated = audit.snapshot().scores.estimated
    Export(audit.store).entity_map("prior", tmp_path / "p.csv")
    assert pl.read_csv(tmp_path / "p.csv")["DRAWN"].to_list() == [2, None, None, None, 1]
    assert audit.load("prior", tmp_path / "p.csv", sample="records").scores.estimated == estimated


def test_a_download_comes_in_parts_and_a_load_breaks_it_off(audit, tmp_path, monkeypatch):
    with pytest.raises(Conflict, match="no record"):
        Export(audit.store).csv_parts("prior")
    monkeypatch.setattr("g2audit_stream.store.codec.ROWS_PER_COMMAND", 30)
    case = stream(audit, random_case(1, records=700), batches=1)
    parts = list(Export(audit.store).csv_parts("prior"))
    (tmp_path / "p.csv").write_bytes(b"".join(parts))
    assert len(parts) > 1
    assert len(pl.read_csv(tmp_path / "p.csv", infer_schema=False)) == len(case.prior)
    download = Export(audit.store).csv_parts("prior")
    next(download)
    audit.freeze()
    with pytest.raises(Conflict, match="reloaded"):
        list(download)


def test_http(audit, audit_name, serving, tmp_path):  # noqa: F811
    stream(audit, odd_case())
    http, base = serving(), f"/audits/{audit_name}"

    def get(path, **params):
        answer = http.get(f"{base}/{path}", params=params)
        assert answer.status_code == 200, answer.text
        return answer.json()

    for text in ODD:
        (found,) = get("findings", data_source=text, match_key=text)["findings"]
        assert (found["entity_id"], found["match_keys"]) == (text, [text])
        grid = get(f"findings/{found['id']}")
        assert [row["record_id"] for row in grid["records"]] == [text + "x", text + "y"]
        assert get("record", data_source=text, record_id=text + "x")["findings"] == [found]
        assert get("entity", side="prior", entity_id=text)["findings"] == [found]
    first = get("findings", limit=4, swap=True)
    rest = get("findings", cursor=first["next"], swap=True)
    assert (first["counts"]["merged"], len(rest["findings"]), rest["next"]) == (7, 3, None)
    assert [len(get("findings", error=e)["findings"]) for e in ("joins", "splits")] == [0, 7]
    assert get("findings", match_key="")["findings"] == []
    assert {row["name"] for row in get("breakdown")["match_keys"]} == {"", *ODD}
    assert get("one-sided", side="prior") == {"records": [], "total": 0, "next": None}

    (tmp_path / "got.csv").write_bytes(http.get(f"{base}/export").content)
    Export(audit.store).entity_map("prior", tmp_path / "p.csv")
    got, written = (
        read_entity_map(tmp_path / n).records.sort("record") for n in ("got.csv", "p.csv")
    )
    assert got.equals(written)

    verdict, url = {"fingerprint": grid["fingerprint"], "note": "<b>"}, f"findings/{found['id']}"
    assert http.post(f"{base}/{url}/confirm", json=verdict).json()["id"] == 1
    assert http.post(f"{base}/{url}/accept", json=verdict).status_code == 409
    verdict["fingerprint"] = get(url)["fingerprint"]
    assert http.post(f"{base}/{url}/accept", json=verdict).json()["records"] == 1
    assert http.post(f"{base}/{url}/accept", json=verdict).status_code == 409
    assert http.get(f"{base}/{url}").status_code == 404
    assert http.post(f"{base}/reviews/2/undo").json()["undoes"] == 2
    assert get(url)["finding"]["confirmed"]["note"] == "<b>"
    assert [review["id"] for review in get("reviews")["reviews"]] == [3, 2, 1]
    assert get("reviews", before=-5)["reviews"] == []
    for bad in ("findings?limit=501", "findings?cursor=x", "findings?category=x", "record"):
        assert http.get(f"{base}/{bad}").status_code == 400
    assert http.get("/audits/absent/findings").status_code == 404


def test_exporting_a_side_replaces_no_file_unasked(g2audit, audit, tmp_path):
    audit.load("prior", frame("AB"))
    (tmp_path / "truth.csv").write_text("mine")
    assert g2audit("export --side prior -o truth.csv")[0] == 2
    assert (tmp_path / "truth.csv").read_text() == "mine"
    assert g2audit("export --side prior -o truth.csv --force")[0] == 0


def test_more_verdicts_by_command(run, g2audit):
    planned = run("review regroup split-0 --apart C --dry-run")
    assert "Pairs parted: 2" in planned and "0 3 2 C - (new) 0 1 - C" in planned
    shown = planned.rpartition(" ")[2]
    run(f"review regroup split-0 --apart C --fingerprint {shown} --reviewer Ana")
    assert "Ana regroup split-0 1" in run("review log")
    assert "0 0 - A 1 0 1 - B 1 0 1 - C 2" in run("review log 1")
    shown = run("review accept merged-2 --dry-run --json")["fingerprint"]
    assert run(f"review unsure merged-2 --fingerprint {shown} --json")["reviewer"]
    left = run("findings --review open --json")
    assert [row["id"] for row in left["findings"]] == ["merged-3"]
    assert (left["matching"]["counts"]["merged"], left["counts"]["merged"]) == (1, 3)
    assert "Wrong joins 0 0 merged" in run("findings --match-key NAME")
    for mistake, reason in (
        ("review regroup merged-3 --dry-run", "at least one --move"),
        ("review regroup merged-3 --move F Q --dry-run", "no record 'Q'"),
        ("review regroup merged-3 --move F WEB:G --dry-run", "'WEB G' is not in the baseline"),
        ("review queue", "needs a terminal"),
    ):
        code, _, errors = g2audit(mistake)
        assert (code, reason in errors) == (2, True)


def queue_with(*keys):
    """What the queue shows in a terminal, where each of its prompts gets the next key."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "g2audit_stream", "review", "queue", "--reviewer", "Ana"]
    queue, shown = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs), b""
    os.close(theirs)
    with os.fdopen(ours, "r+b", buffering=0) as terminal:  # closing it ends the command too
        for asked, key in enumerate(keys, 1):
            while shown.count(b"q: quit") + shown.count(b"y: overrule") < asked:
                assert select.select([terminal], [], [], 30)[0], shown
                shown += terminal.read(4096)
            wait_until(lambda: not termios.tcgetattr(terminal)[3] & termios.ICANON)
            terminal.write(key)
        assert queue.wait(30) == 0
    return shown


def test_overruling_a_review_in_a_terminal(run, audit):
    audit.load("prior", frame("AB CD E"))
    audit.load("newer", frame("A BCDE"))
    audit.reviews.confirm("merged-1", audit.findings.get("merged-1").fingerprint, "twins", "Bo")
    warning = "This overrules review 1 (Bo), which confirmed merged-1: twins"
    assert warning in run("review accept overlapped-0 --dry-run")
    assert warning.encode() in queue_with(b"e", b"e")
    assert len(audit.reviews.log().reviews) == 1
    queue_with(b"e", b"y")
    assert audit.reviews.get(2).action == "accept"


@pytest.mark.parametrize("order", ["damage", "recent"])
def test_the_queue_offers_each_finding_once_though_a_verdict_moves_it_forward(run, audit, order):
    audit.load("prior", frame("AB C D E F"))
    audit.load("newer", frame("A B CD E F"))
    offered = []
    for finding in _in_turn(audit, {"review": "open", "order": order}):
        if not offered:
            audit.send(assignments({("", name): "new" for name in "EFGH"}))
            audit.send(assignments({("", name): name for name in "GH"}), "prior")
        offered.append(finding)
    assert sorted(offered) == ["merged-2", "merged-new", "split-0"]


def test_the_queue_in_a_terminal(run, audit):
    assert b"Pairs parted: 2" in queue_with(b"e", b"j", b"b")
    log = audit.reviews.log().reviews
    assert [(each.action, each.finding, each.reviewer) for each in log] == [
        ("confirm", "merged-2", "Ana"),
        ("accept", "split-0", "Ana"),
    ]
