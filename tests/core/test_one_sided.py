"""Records that one side lacks: worst cases, gates and rankings."""

import json
import random
import zlib
from dataclasses import asdict
from operator import attrgetter

import orjson
import pytest

from g2audit_stream import compare, times
from g2audit_stream.comparison import rank
from g2audit_stream.core.gates import FIGURES, Gate
from g2audit_stream.core.scores import RANK_BY
from tests import oracle
from tests.helpers import frame
from tests.seeds import seeded

SCORES = [name for name in FIGURES if not name.startswith(("coverage", "labelled"))]


def sides(seed):
    """Two groupings that mostly agree, and each lack some records."""
    rng = random.Random(seed)
    count = rng.choice([6, 20, 60])
    truth = {("", str(n)): str(rng.randrange(count // 2)) for n in range(count)}
    wrong = {r: rng.choice([None, "99", "0"]) for r in truth if rng.random() < 0.15}

    def some_of(side):
        lost = rng.choice([0, 0.05, 0.3])
        return {r: e for r, e in side.items() if r == ("", "0") or rng.random() >= lost}

    return some_of(truth), some_of(truth | wrong)


@seeded(15)
def test_a_gate_passes_only_if_it_would_with_one_sided_records_alone(seed):
    prior, newer = sides(seed)
    figures = compare(frame(prior), frame(newer))
    assert oracle.counts_of(figures) == oracle.counts(prior, newer)
    whole = compare(frame(oracle.completed(prior, newer)), frame(oracle.completed(newer, prior)))
    assert figures.scores.worst_case_precision in (None, whole.scores.pairwise.precision)
    assert figures.scores.worst_case_recall in (None, whole.scores.pairwise.recall)
    for name in SCORES:
        shared, completed = map(attrgetter(FIGURES[name]), (figures, whole))
        if shared is None:
            continue
        least = min(shared, completed)
        assert Gate(name, least + 1e-6).failure(figures), name
        assert not Gate(name, shared).failure(figures, shared_only=True), name
        if not name.startswith(("bcubed", "entity")) or not figures.is_shared_only:
            assert not Gate(name, least - 1e-9).failure(figures), name


def test_one_lost_pair_among_many_leaves_every_gate_open():
    prior = {("", str(n)): str(n // 2) for n in range(1000)}
    figures = compare(frame(prior), frame(prior).slice(1))
    assert [name for name in SCORES if Gate(name, 0.99).failure(figures)] == []


@pytest.mark.parametrize("drawing", ["entities", "records"])
@seeded(3)
def test_an_estimate_minds_the_labelled_records_that_were_lost(audit, seed, drawing):
    prior, newer = sides(seed)
    figures = compare(frame(prior), frame(newer), sample=drawing)
    whole = compare(frame(prior), frame(oracle.completed(newer, prior)), sample=drawing)
    lost = oracle.counts(prior, newer)["pairs"]["unjudged_prior"]
    assert figures.scores.worst_case_estimate == (whole.scores.estimated if lost else None)
    for name in ("precision", "recall", "f1"):
        least = min(getattr(each.scores.estimated, name) for each in (figures, whole))
        assert Gate(name, least + 1e-6).failure(figures)
        assert not Gate(name, least).failure(figures)
    audit.load("prior", frame(prior), sample=drawing)
    assert audit.load("newer", frame(newer)).scores == audit.snapshot().scores == figures.scores


@pytest.fixture
def files(g2audit):
    def write(**groupings):
        for name, grouping in groupings.items():
            frame(grouping).write_csv(f"{name}.csv")

    return write


def test_a_run_that_omits_what_it_did_not_match(g2audit, files):
    files(p="12 34 56 78", n="12", better="12 34 56 7 8")
    code, out, err = g2audit("compare -p p.csv -n n.csv --min recall=0.95")
    assert (code, "recall is 1, but may be 0.25, below 0.95" in err) == (3, True)
    assert all(flag in err for flag in ("--shared-only", "--sample", "--newer-matches-only"))
    assert "shared-only 1.0000 1.0000 1.0000 at worst - 0.2500 0.4000" in " ".join(out.split())
    assert g2audit("compare -p p.csv -n n.csv --min recall=0.95 --shared-only")[0] == 0
    declared = g2audit("compare -p p.csv -n n.csv --min recall=0.95 --newer-matches-only")
    assert declared[2] == "Gate failed: recall is 0.25, below 0.95\n"

    ranking = g2audit("compare -p p.csv -n n.csv -n better.csv")[1].splitlines()[2:5]
    assert [" ".join(line.split()) for line in ranking] == [
        "1 better.csv exact 1.0000 0.7500 0.8571 100.0%",
        "2 n.csv shared-only 1.0000 1.0000 1.0000 25.0%",
        "at worst - 0.2500 0.4000",
    ]


def test_a_truth_set_that_lists_only_duplicates(g2audit, files):
    files(p="12", n="12 3456")
    code, out, err = g2audit("compare -p p.csv -n n.csv --min precision=0.95 --json")
    assert (code, "--prior-matches-only" in err) == (3, True)
    assert json.loads(out)["scores"]["worst_case_precision"] == 1 / 7
    declared = json.loads(g2audit("compare -p p.csv -n n.csv --prior-matches-only --json")[1])
    assert (declared["scores"]["pairwise"]["precision"], declared["caveat"]) == (1 / 7, None)


@pytest.mark.parametrize("sample", [None, "entities"])
def test_losing_records_never_wins(client, sample):
    prior, runs = "AB CD EF GH I", ["A", "AB", "AB CD EF G H", "AB CD EF G H I"]
    ranked = rank(frame(prior), list(map(frame, runs)), sample=sample)
    assert [run.index for run in ranked] == [3, 2, 1, 0]
    for index, run in enumerate(runs):
        client.audit(f"run{index}").load("prior", frame(prior), sample=sample)
        client.audit(f"run{index}").load("newer", frame(run))
    for by in ("f1", "precision", "recall"):
        assert [s.audit for s in client.snapshots(by)] == ["run3", "run2", "run1", "run0"]


def test_a_ranking_of_estimates_has_standard_errors_and_shared_only_scores(g2audit, files):
    files(p="AB CD EFG", n="ABXY CD EF G", other="AB CD EFG")
    guess = compare("p.csv", "n.csv", sample="entities").scores.estimated
    out = " ".join(g2audit("compare -p p.csv -n n.csv -n other.csv --sample entities")[1].split())
    errors = f"{guess.precision_error:.4f} {guess.recall_error:.4f}"
    assert f"standard error {errors} - shared-only 1.0000 0.6000" in out
    alone = " ".join(g2audit("compare -p p.csv -n other.csv --sample entities")[1].split())
    assert "b-cubed, shared-only" in alone and "entity, shared-only" in alone


def test_a_snapshot_from_before_these_counts_invents_none(g2audit, audit):
    audit.load("prior", frame("AB CD EFx"))
    old = asdict(audit.load("newer", frame("AC BD EFy z")))
    del old["entities"]["recombined"], old["strangers"]
    del old["pairs"]["unjudged_prior"], old["pairs"]["unjudged_newer"]
    del old["scores"]["worst_case_recall"], old["scores"]["worst_case_estimate"]
    old["time"] = moment = times.iso(times.now() - 5000)
    with audit.store.pinned() as connection:
        packed = zlib.compress(orjson.dumps(old))
        connection.call("ZADD", audit.store.keys.of("history:1"), times.parse_time(moment), packed)

    kept = audit.snapshot_at(moment)
    assert (kept.entities.recombined, kept.pairs.unjudged_prior) == (None, None)
    code, out, err = g2audit(f"snapshot --at {moment} --min recall=0.1")
    assert (code, "too old" in err) == (3, True)
    assert ("pairwise, shared-only" in out, "recombined" in out, "at worst" in out) == (1, 0, 0)
    assert "shared-only" in g2audit(f"history --until {moment}")[1]
    assert g2audit(f"snapshot --at {moment} --min recall=0.1 --shared-only")[0] == 0


@pytest.mark.parametrize("sample", [None, "entities"])
@pytest.mark.parametrize("by", RANK_BY)
def test_a_cut_run_does_not_win_by_what_is_left(sample, by):
    prior, runs = "AB CD EF GH IJ K L", ["AB", "AB CD EF GH IJ KL", "ABCDEFGHIJKL"]
    cut, whole, runaway = (compare(frame(prior), frame(run), sample=sample) for run in runs)
    assert cut.scores.headline.precision > whole.scores.headline.precision
    assert whole.rank(by) < cut.rank(by)
    nearly = compare(frame(prior), frame("AB CD EF GH I K L"), sample=sample)
    assert (nearly.rank(by) < runaway.rank(by)) == (by != "recall")


def test_rankings_mind_the_pairs_that_the_prior_cannot_judge():
    runs = ("12 78 3456", "12 78 3 4 5 6", "1278 3 4 5 6")
    glued, clean, merged = (compare(frame("12 78"), frame(run)) for run in runs)
    assert all(clean.rank(by) < glued.rank(by) for by in RANK_BY)
    assert merged.rank("precision") < glued.rank("precision")


def test_a_cut_run_is_last_against_a_truth_set_of_few_records():
    """By the worst case of its F1, it would be first: it also lost the pairs that nobody judged."""
    cut, whole = (compare(frame("AB CD"), frame(run)) for run in ("AB", "AB CD 123456"))
    assert cut.worst_case.f1 > whole.worst_case.f1
    assert whole.rank() < cut.rank()


@pytest.mark.parametrize(("short", "score"), [("newer", "precision"), ("prior", "recall")])
def test_a_swapped_view_advises_on_the_side_as_it_was_loaded(g2audit, files, short, score):
    files(**{"prior": "12 34", "newer": "12 34", short: "12"})
    for side in ("prior", "newer"):
        g2audit(f"load --{side} {side}.csv")
    code, out, err = g2audit(f"snapshot --swap --min {score}=0.9")
    assert code == 3
    for advice in (" ".join(out.split()), err):
        assert f"--matches-only to load --{short} " in advice
        assert "r-matches-only" not in advice and "--sample" not in advice
    g2audit(f"load --{short} {short}.csv --matches-only")
    assert "shared-only" not in g2audit("snapshot --swap")[1]


@seeded(15)
def test_a_samples_v_measure_at_worst_is_no_more_than_with_its_strangers_alone(seed):
    prior, newer = sides(seed)
    figures = compare(frame(prior), frame(newer), sample="entities")
    met = {newer[record] for record in prior.keys() & newer.keys()} - {None}
    near = {record: entity for record, entity in newer.items() if record in prior or entity in met}
    whole = compare(frame(oracle.completed(prior, near)), frame(oracle.completed(near, prior)))
    for name in ("homogeneity", "completeness", "v_measure"):
        assert Gate(name, getattr(whole.scores, name) + 1e-6).failure(figures), name
