"""Labels in `compare`: counts, the headline, gates and rankings."""

import subprocess
import sys
import warnings
from itertools import combinations
from random import Random

import numpy as np
import orjson
import polars as pl
import pytest

from g2audit_stream import InputWarning, compare, limits
from g2audit_stream.comparison import rank
from g2audit_stream.core.gates import Gate
from g2audit_stream.core.labels import LabelledRecords
from g2audit_stream.errors import BadInput, TooLarge
from tests.helpers import frame
from tests.labels import brute
from tests.labels.brute import labels_frame
from tests.seeds import seeded

LABELS = "A=B C=D E=F A!C G!H"


def labelled(newer, labels=LABELS, prior=None, **options):
    prior = frame(prior) if prior else None
    return compare(prior, frame(newer), labels=labels_frame(labels), **options)


def failure(gate, figures, **options):
    return Gate.parse(gate).failure(figures, **options)


@pytest.mark.filterwarnings("ignore::g2audit_stream.InputWarning")
@seeded(20)
def test_counts_equal_brute_force(seed):
    random = Random(seed)
    records = [(random.choice(["CRM", "WEB"]), f"r{n}") for n in range(random.randint(4, 25))]
    labels = brute.random_labels(random, records, random.randint(1, 60))
    present = [labels[0][0], *(each for each in records if random.random() < 0.8)]
    newer = {each: random.choice([None, *"abcd"]) for each in present}
    prior = frame({each: random.choice("xyz") for each in present}) if seed % 2 else None
    matches_only = seed % 3 == 0
    figures = compare(
        prior, frame(newer), labels=labels_frame(labels), newer_matches_only=matches_only
    )
    assert brute.counts_of(figures) == brute.counts(labels, newer, matches_only)


def test_labels_are_the_headline_only_without_a_prior():
    alone = labelled("ABCD E F G H")
    assert (alone.scores.headline.precision, alone.scores.headline.recall) == (2 / 3, 2 / 3)
    beside = labelled("ABCD E F G H", prior="ABCD E F G H")
    assert beside.scores.labelled == alone.scores.labelled
    assert beside.scores.headline.precision == 1
    assert failure("precision=0.9", beside) is None
    assert "0.666667, below 0.9" in failure("labelled.precision=0.9", beside)
    assert "0.666667, below 0.9" in failure("precision=0.9", alone)
    assert "nothing to judge" in failure("bcubed.f1=0.1", alone)
    assert "no labels" in failure("labelled.f1=0.1", compare(frame("AB"), frame("AB")))


@pytest.mark.parametrize(
    ("newer", "gate"),
    [("AB CD G H", "recall=0.9"), ("AB CD EF G", "precision=0.9"), ("AB CD EF G", "f1=0.9")],
)
def test_a_gate_does_not_pass_by_losing_labelled_records(newer, gate):
    figures = labelled(newer)
    assert figures.scores.labelled.f1 == 1
    assert "--newer-matches-only" in failure(gate, figures)
    assert failure(gate, figures, shared_only=True) is None
    assert "0.8, below 1" in failure("coverage=1", figures)


def test_losing_labelled_records_wins_no_ranking():
    runs = ["AB CD", "AB CD E F GH", "AB CD EF G H", "AB CD EF GH"]
    ranked = rank(None, [*map(frame, runs)], labels=labels_frame(LABELS))
    assert [run.index for run in ranked] == [2, 3, 1, 0]


def test_labels_that_contradict_each_other_are_reported():
    with pytest.warns(InputWarning) as notes:
        figures = labelled("ABC DE", "A=B B=C C!A D=E E!D")
    told = " ".join(str(note.message) for note in notes)
    assert "both the same and different, and left out, such as record 'D' and record 'E'" in told
    assert "connect them, such as record 'A' and record 'C'" in told
    assert (figures.labels.both_ways, figures.labels.connected) == (1, 1)
    assert (figures.scores.labelled.true_positive, figures.scores.labelled.false_positive) == (2, 1)


def test_one_stray_is_one_error_however_many_labels_it_contradicts():
    figures = labelled("ABCX DE F", "A=B B=C A!X B!X C!X D=E D=F E=F")
    assert (figures.scores.labelled.false_positive, figures.labels.wrong_joins) == (3, 1)
    assert (figures.scores.labelled.false_negative, figures.labels.wrong_splits) == (2, 1)


@pytest.mark.parametrize("newer", ["AB C D E", "AB"])
def test_three_strays_are_three_errors_although_labels_connect_them(newer):
    labels = "A=B A=C A=D A=E C=D C=E D=E"
    assert labelled(newer, labels, newer_matches_only=True).labels.wrong_splits == 3


@seeded(20)
def test_with_every_pair_labelled_the_errors_are_the_edits_between_the_groupings(seed):
    random = Random(seed)
    records = [(random.choice("AB"), f"r{n}") for n in range(20)]
    truth, newer = ({each: random.choice("abcdef") for each in records} for _ in range(2))
    labels = [(a, b, truth[a] == truth[b]) for a, b in combinations(records, 2)]
    found = compare(None, frame(newer), labels=labels_frame(labels)).labels
    cells = len({(truth[each], newer[each]) for each in records})
    assert found.wrong_joins == cells - len(set(newer.values()))
    assert found.wrong_splits == cells - len(set(truth.values()))


def test_labelled_records_are_counted_by_data_source():
    records = LabelledRecords(pl.Series(["\x1e1", "A\x1e1", "A\x1e2", "AB\x1e1", "B\x1e1"]))
    assert records.sources(np.array([3, 1, 2, 1])) == {"": 0, "A": 3, "AB": 1}


def test_a_join_against_a_conflicting_label_is_an_error():
    with pytest.warns(InputWarning, match="conflict"):
        assert labelled("ABC", "A=B B=C A!C").labels.wrong_joins == 1


def test_with_no_prior_the_wrong_pairs_are_the_contradicted_labels(tmp_path):
    labelled("ABCD E G H", wrong_pairs=tmp_path / "wrong.csv", newer_matches_only=True)
    written = pl.read_csv(tmp_path / "wrong.csv")
    assert written["error", "unique_id_l", "unique_id_r", "newer_entity_l"].rows() == [
        ("join", "A", "C", 0),
        ("split", "E", "F", 1),
    ]


def test_respelled_ids_are_named_although_a_matches_only_side_judges_their_labels():
    labels = labels_frame([(("", "1"), ("", "2.0"), True)])
    newer = frame({("", "1"): "e", ("", "2"): "e"})
    with pytest.warns(InputWarning, match=r"'2\.0' in the labels and '2' in .* look like one"):
        compare(None, newer, labels=labels, newer_matches_only=True)


def test_ids_that_a_training_script_cleaned_are_named():
    newer = frame({("", "7"): "e", ("", "conf/vldb/Müller-03"): "e", ("", "8"): "e"})
    cleaned = [(("", "7"), ("", "conf vldb muller03"), True)]
    with pytest.warns(InputWarning, match=r"'conf/vldb/Müller-03' .* clean the result's ids"):
        compare(None, newer, labels=labels_frame(cleaned))
    with warnings.catch_warnings(action="error"):
        compare(None, newer, labels=labels_frame([*cleaned, (("", "7"), ("", "8"), True)]))


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(BadInput, match="prior=, labels with labels="):
        compare(None, frame("AB"))
    with pytest.raises(BadInput, match="report= needs a prior="):
        labelled("AB", report="report")
    with pytest.raises(BadInput, match=r"no labelled record is in .* record 'A' .* it has .*'X'"):
        labelled("XY")
    monkeypatch.setattr(limits, "LABELS", 4)
    with pytest.raises(TooLarge, match="5 labelled pairs, and the limit is 4"):
        labelled("AB")


def test_the_command_needs_no_prior_and_no_arrow(g2audit, tmp_path):
    frame("ABCD E F G").write_csv(tmp_path / "run.csv")
    labels_frame(LABELS).write_csv(tmp_path / "labels.csv")
    command = "compare --labels labels.csv -n run.csv"
    code, shown, errors = g2audit(f"{command} --min recall=0.7")
    rows = [line.split() for line in shown.splitlines()]
    assert ["labelled", "0.6667", "0.6667", "0.6667"] in rows
    assert ["Different", "1", "0", "1"] in rows
    assert "pairwise" not in shown
    assert (code, errors) == (3, "Gate failed: recall is 0.666667, below 0.7\n")
    assert orjson.loads(g2audit(f"{command} --json")[1])["scores"]["labelled"]["unjudged"] == 1
    arguments = [sys.executable, "-X", "importtime", "-m", "g2audit_stream", *command.split()]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert "pyarrow.compute" not in imports


def test_with_no_prior_nothing_is_said_of_one(g2audit):
    frame("AB CD EF G H").write_csv("n.csv")
    labels_frame(LABELS).write_csv("l.csv")
    command = "compare --labels l.csv -n n.csv --before n.csv"
    scores = orjson.loads(g2audit(f"{command} --json")[1])["scores"]
    assert (scores["worst_case_precision"], scores["completed"]) == (None, None)
    out = g2audit(command)[1]
    assert "pairs needs --prior" in out and "in the baseline" not in out
