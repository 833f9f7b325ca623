"""Contradicted labels are listed and reviewed, and verdicts come out as labels."""

import random
from contextlib import suppress

import orjson
import pytest

from g2audit_stream import InputWarning, compare
from g2audit_stream.errors import BadInput, Conflict, NotFound
from g2audit_stream.queries.findings import seen
from g2audit_stream.queries.findings.models import Move, RecordName
from tests.helpers import assignments, frame
from tests.labels.brute import labels_frame
from tests.seeds import seeded
from tests.web.conftest import serving  # noqa: F401

LABELS = "A=B A!C D=E F=G"


@pytest.fixture
def audit(audit):
    """The engine joins C to A by phone, and parts E from D, with which it shared a name."""
    audit.send(assignments("AB C DE FG", match_key="NAME"))
    audit.labels.load(labels_frame(LABELS))
    joined = assignments({("", "C"): "0"}, match_key="PHONE")
    audit.send(joined + assignments({("", "E"): "own"}))
    return audit


def listed(audit, **filters):
    found = audit.labels.page(**filters).labels
    return {"".join(record.record_id for record in pair.records): pair for pair in found}


def review(audit, action, names, **filters):
    pair = listed(audit, **filters)[names]
    return getattr(audit.reviews, action)(pair.id, pair.fingerprint, "why", "Ann")


def exported(audit):
    rows = audit.labels.verdicts().rows()
    return " ".join(f"{left}{'=' if score else '!'}{right}" for left, right, score in rows)


def test_the_listing_names_the_pairs_and_their_match_keys(audit):
    found = [(n, p.label, p.newer, p.error, p.match_key) for n, p in listed(audit).items()]
    assert found == [
        ("AC", "different", "together", "joins", "PHONE"),
        ("DE", "same", "apart", "splits", "NAME"),
    ]
    assert list(listed(audit, error="splits")) == ["DE"]
    assert list(listed(audit, match_key="+PHONE")) == ["AC"]
    first = audit.labels.page(limit=1)
    assert (first.total, list(listed(audit, cursor=first.next))) == (2, ["DE"])
    audit.labels.load(labels_frame("X=Y"), add=True)
    with pytest.raises(Conflict, match="start again"):
        audit.labels.page(cursor=first.next)


def test_an_accept_flips_the_label_until_it_is_undone(audit):
    done = review(audit, "accept", "AC")
    assert (audit.snapshot().scores.labelled.precision, list(listed(audit))) == (1, ["DE"])
    assert (exported(audit), audit.reviews.log().reviews) == ("A=C", [done])
    audit.reviews.undo(done.id)
    assert (list(listed(audit, review="open")), exported(audit)) == (["AC", "DE"], "")
    assert listed(audit)["AC"].match_key == "PHONE"
    with pytest.raises(Conflict, match="undone already"):
        audit.reviews.undo(done.id)


def test_confirm_and_unsure_mark_the_label_and_change_no_count(audit):
    before = audit.snapshot().scores
    review(audit, "confirm", "AC")
    review(audit, "unsure", "DE")
    states = [list(listed(audit, review=each)) for each in ("open", "confirmed", "unsure")]
    assert states == [[], ["AC"], ["DE"]]
    assert (listed(audit)["AC"].confirmed.reviewer, exported(audit)) == ("Ann", "A!C")
    assert audit.snapshot().scores == before
    with pytest.raises(Conflict, match="confirmed already"):
        review(audit, "confirm", "AC")
    later = review(audit, "accept", "AC")
    assert exported(audit) == "A=C"
    audit.reviews.undo(later.id)
    assert (list(listed(audit, review="confirmed")), exported(audit)) == (["AC"], "A!C")


def test_a_verdict_is_refused_once_the_pair_has_changed(audit):
    joined, parted = listed(audit).values()
    review(audit, "unsure", "AC")
    with pytest.raises(Conflict, match="changed since it was shown"):
        audit.reviews.accept(joined.id, joined.fingerprint)
    audit.send(assignments({("", "E"): "2"}))
    with pytest.raises(NotFound, match="nothing contradicts"):
        audit.reviews.accept(parted.id, parted.fingerprint)


def test_forget_takes_an_id_out_of_the_note_on_another_pair(audit):
    pair = listed(audit)["AC"]
    audit.reviews.confirm(pair.id, pair.fingerprint, "unlike G", "Ann")
    audit.send([{"record_id": "G", "deleted": True}])
    audit.forget("", ["G"])
    assert listed(audit)["AC"].confirmed.note == "unlike [forgotten]"
    [stored] = audit.store.call("HVALS", audit.store.keys.of("labels:verdicts"))
    assert orjson.loads(stored)["note"] == "unlike [forgotten]"


def test_verdicts_outlive_loads_unless_discarded(audit):
    review(audit, "accept", "AC")
    audit.load("newer", frame("FG DE ABC"))
    with pytest.warns(InputWarning, match="reviews overrule what is said of 1 pair"):
        assert audit.labels.load(labels_frame(LABELS)).scores.labelled.f1 == 1
    assert audit.labels.load(labels_frame(LABELS), discard=True).scores.labelled.false_positive == 1


@pytest.mark.filterwarnings("ignore::g2audit_stream.InputWarning")
def test_conflicts_are_listed_and_a_review_settles_them(audit):
    audit.labels.load(labels_frame("F!G B=C"), add=True)
    found = listed(audit, conflicts=True)
    assert {n: (p.label, p.connected) for n, p in found.items()} == {
        "AC": ("different", True),
        "FG": ("both", False),
    }
    review(audit, "confirm", "FG", conflicts=True)
    review(audit, "accept", "AC", conflicts=True)
    assert (listed(audit, conflicts=True), exported(audit)) == ({}, "A=C F!G")


def judge_finding(audit, action, finding):
    return getattr(audit.reviews, action)(finding, audit.findings.get(finding).fingerprint)


def test_verdicts_on_findings_are_labels_too(audit):
    audit.load("prior", frame("AB C DE FG"))
    judge_finding(audit, "confirm", "merged-0")
    judge_finding(audit, "accept", "split-2")
    assert exported(audit) == "A!C B!C D!E"  # nobody was asked about A and B
    review(audit, "accept", "AC")
    assert exported(audit) == "A=C B!C D!E"


def test_a_correction_overrules_the_pairs_that_it_parts_outside_its_finding(audit):
    audit.load("prior", frame("ABD C"))
    audit.load("newer", frame("AC B D"))
    judge_finding(audit, "confirm", "overlapped-0")
    assert exported(audit) == "A=B A=D B=D"
    accepted = judge_finding(audit, "accept", "merged-0")
    assert exported(audit) == "A=C B=D"
    audit.reviews.undo(accepted.id)
    assert exported(audit) == "A=B A=D B=D"


def test_a_new_baseline_overrules_no_verdict(audit):
    audit.load("prior", frame("AB C DE FG"))
    judge_finding(audit, "accept", "merged-0")
    judge_finding(audit, "accept", "split-2")
    audit.load("prior", frame("AB C DE FG"), discard=True)
    assert exported(audit) == "A=C B=C D!E"


@seeded(6)
def test_no_verdict_contradicts_the_corrected_baseline(audit, seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(seen, "RECORDS", 4)
    rng, names = random.Random(seed), [f"r{n}" for n in range(30)]
    for side in ("prior", "newer"):
        audit.load(side, frame({("", name): f"e{rng.randrange(9)}" for name in names}))
    labelled = 0
    for _ in range(25):
        action = rng.choice(["confirm", "confirm", "accept", "regroup", "undo"])
        log, found = audit.reviews.log().reviews, audit.findings.page().findings
        with suppress(Conflict, BadInput):
            if action == "undo" and log:
                audit.reviews.undo(rng.choice(log).id)
            elif action != "undo" and found:
                shown = audit.findings.get(rng.choice(found).id)
                ends = (RecordName(row.record_id) for row in rng.sample(shown.records, 2))
                moves = [[Move(*ends)]] * (action == "regroup")
                getattr(audit.reviews, action)(shown.finding.id, shown.fingerprint, *moves)
        home = {n: audit.findings.record("", n).record.prior.entity_id or n for n in names}
        rows = audit.labels.verdicts().rows()
        assert [row for row in rows if (home[row[0]] == home[row[1]]) != row[2]] == []
        labelled += len(rows)
    assert labelled


def test_a_giant_entity_gives_a_bounded_number_of_labels(audit):
    halves = {("crm", f"{n:04}"): f"half{n % 2}" for n in range(3000)}
    audit.load("prior", frame(halves))
    audit.load("newer", frame(dict.fromkeys(halves, "giant")))
    judge_finding(audit, "confirm", "merged-giant")
    labels = audit.labels.verdicts(["crm"])
    assert labels["clerical_match_score"].to_list() == [0] * 500
    assert set(labels["source_dataset_l"]) == set(labels["source_dataset_r"]) == {"crm"}
    assert compare(None, frame(halves), labels=labels).scores.labelled.true_negative == 500


def test_through_the_command_line(audit, g2audit, tmp_path):
    assert "has judged a pair" in g2audit("export --verdicts -o verdicts.csv")[2]
    labels_frame("B=C").write_csv(tmp_path / "more.csv")
    code, shown, notes = g2audit("load --labels more.csv --add")
    assert (code, "The audit has 5 labels." in shown, "--conflicts" in notes) == (0, True, True)
    label, *row = g2audit("labels --error joins")[1].splitlines()[-1].split()
    assert " ".join(row) == "A C different, yet connected together PHONE -"
    fingerprint = g2audit(f"labels {label}")[1].split()[-1]
    assert g2audit(f"review accept {label} --fingerprint {fingerprint}")[0] == 0
    assert orjson.loads(g2audit("labels --json")[1])["total"] == 1
    assert g2audit("export --verdicts -o verdicts.csv")[:2] == (
        0,
        "Wrote 1 label to verdicts.csv.\n",
    )
    written = (tmp_path / "verdicts.csv").read_text()
    assert written == "unique_id_l,unique_id_r,clerical_match_score\nA,C,1.0\n"
    assert "exists" in g2audit("export --verdicts -o verdicts.csv")[2]
    assert "--add is for --labels" in g2audit("load --prior more.csv --add")[2]


def test_over_http(audit, serving):  # noqa: F811
    http = serving()
    http.base_url = http.base_url.join(f"/audits/{audit.store.audit}")
    added = http.post("/labels", json=[{"unique_id_l": "F", "unique_id_r": "A", "label": 0}])
    assert added.json()["scores"]["labelled"]["true_negative"] == 1
    [pair] = http.get("/labels?error=splits").json()["labels"]
    assert http.get(f"/labels/{pair['id']}").json() == pair
    http.post(f"/findings/{pair['id']}/confirm", json=pair).raise_for_status()
    assert http.get("/verdicts").text.splitlines()[1:] == ["D,E,1.0"]
    replaced = http.put("/labels", content=labels_frame("A=B").write_csv())
    assert replaced.json()["scores"]["labelled"]["f1"] == 1
    refused = http.put("/labels", content="nothing,useful,here\n1,2,3\n")
    assert (refused.status_code, refused.json()["detail"][:8]) == (400, "the body")
    assert http.delete("/labels").json()["labels"] is None
