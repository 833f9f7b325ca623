"""Small groupings with known counts. A letter is a record."""

from dataclasses import astuple

import numpy as np
import pytest

from g2audit_stream import compare
from g2audit_stream.core import scoring
from g2audit_stream.core.counts import log_sum
from g2audit_stream.core.scores import Pairs, Score
from g2audit_stream.formats.events.source import Source
from g2audit_stream.store.tables import Tables
from tests import oracle
from tests.helpers import assert_exact, assignments, commit, frame

# Prior, newer, and then `records`, `entities` and `pairs` in the order of their fields.
CASES = [
    (
        "ABC D E F G HIJKLM",
        "A BC DE FG HIJKLM",
        (13, 0, 0),
        (6, 5, 1, 1, 2, 0, 0),
        (18, 18, 16, 2, 2, 58),
    ),
    ("AB CD", "ABCD", (4, 0, 0), (2, 1, 0, 0, 1, 0, 0), (2, 6, 2, 4, 0, 0)),
    ("ABCD", "AB CD", (4, 0, 0), (1, 2, 0, 1, 0, 0, 0), (6, 2, 2, 0, 4, 0)),
    ("AB CD", "AC BD", (4, 0, 0), (2, 2, 0, 0, 0, 2, 2), (2, 2, 0, 2, 2, 2)),
    ("ABCDE F", "ABC DEF", (6, 0, 0), (2, 2, 0, 0, 1, 1, 0), (10, 6, 4, 2, 6, 3)),
    ("AB CDE", "A BCDE", (5, 0, 0), (2, 2, 0, 0, 1, 1, 0), (4, 6, 3, 3, 1, 3)),
    ("AB CD", "CD AB", (4, 0, 0), (2, 2, 2, 0, 0, 0, 0), (2, 2, 2, 0, 0, 4)),
    ("AB CD", "A B C D", (4, 0, 0), (2, 4, 0, 2, 0, 0, 0), (2, 0, 0, 0, 2, 4)),
    ("A B", "A B", (2, 0, 0), (2, 2, 2, 0, 0, 0, 0), (0, 0, 0, 0, 0, 1)),
    ("AB", "ABX YZ", (2, 0, 3), (1, 1, 1, 0, 0, 0, 0), (1, 1, 1, 0, 0, 0)),
    ("AB CD", "AB", (2, 2, 0), (1, 1, 1, 0, 0, 0, 0), (1, 1, 1, 0, 0, 0)),
    ("AB CD", "ABCDE", (4, 0, 1), (2, 1, 0, 0, 1, 0, 0), (2, 6, 2, 4, 0, 0)),
    ("AB", "CD", (0, 2, 2), (0, 0, 0, 0, 0, 0, 0), (0, 0, 0, 0, 0, 0)),
]


@pytest.mark.parametrize(("prior", "newer", "records", "entities", "pairs"), CASES)
@pytest.mark.parametrize("way", ["events", "files"])
def test_counts(audit, way, prior, newer, records, entities, pairs):
    for side, grouping in (("prior", prior), ("newer", newer)):
        if way == "events":
            audit.send(assignments(grouping), side)
        else:
            audit.load(side, frame(grouping))
    snapshot = audit.snapshot()
    assert astuple(snapshot.records)[:3] == records
    assert astuple(snapshot.entities) == entities
    assert astuple(snapshot.pairs)[:6] == pairs
    assert_exact(audit, oracle.grouping(prior), oracle.grouping(newer))


def scores_of(audit, prior, newer):
    audit.load("prior", frame(prior))
    return audit.load("newer", frame(newer)).scores


def test_the_standard_example(audit):
    found = scores_of(audit, *CASES[0][:2])
    assert astuple(found.pairwise) == pytest.approx((8 / 9, 8 / 9, 8 / 9))
    assert astuple(found.g2audit) == pytest.approx((0.9, 0.9, 0.9))
    assert astuple(found.entity) == pytest.approx((1 / 5, 1 / 6, 2 / 11))
    assert astuple(found.bcubed)[:2] == pytest.approx((11 / 13, 35 / 39))
    assert found.accuracy == 74 / 78
    v_measure = found.homogeneity, found.completeness, found.v_measure
    assert v_measure == pytest.approx((0.8563, 0.8964, 0.8759), abs=5e-5)
    assert astuple(audit.snapshot().edits) == (1, 2)
    assert found.adjusted_rand == pytest.approx((16 - 18 * 18 / 78) / (18 - 18 * 18 / 78))
    assert (audit.snapshot().sequence, audit.snapshot().status) == (3, "live")


def test_the_sums_of_logarithms_are_the_same_everywhere_and_fit_64_bits():
    assert log_sum(np.array([0, 1, 2, 2, 3])) == 2 * 372_130_559 + 884_719_472
    assert log_sum(np.array([10**9])) == 5_562_859_314_749_931_526 < 2**63


def test_an_engine_that_matches_nothing_scores_zero(audit):
    found = scores_of(audit, "AB CD", "A B C D")
    assert found.pairwise == Score(0, 0, 0)
    assert found.g2audit.f1 == pytest.approx(2 / 3)


def test_pair_scores_are_null_without_a_pair(audit):
    found = scores_of(audit, "A B", "A B")
    assert found.pairwise == found.g2audit == Score(None, None, None)
    assert (found.entity, found.bcubed, found.adjusted_rand) == (Score(1, 1, 1), Score(1, 1, 1), 1)


def test_every_score_is_null_without_a_shared_record(audit):
    found = scores_of(audit, "AB", "CD")
    assert found.pairwise == found.entity == found.bcubed == Score(None, None, None)
    assert (found.accuracy, found.adjusted_rand, audit.snapshot().records.coverage) == (
        None,
        None,
        0,
    )


def test_one_shared_record_is_full_agreement():
    found = compare(frame("A"), frame("A")).scores
    assert (found.accuracy, found.adjusted_rand) == (1, 1)


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ((0, 0, 100, 900), (0, 0, 0, 0.9)),
        ((50, 450, 50, 450), (0.1, 0.5, 0.1667, 0.5)),
        ((85, 50, 15, 850), (0.6296, 0.85, 0.7234, 0.935)),
    ],
)
def test_confusion_matrices(matrix, expected):
    common, new_positive, new_negative, _ = matrix
    pairs = Pairs(common + new_negative, common + new_positive, *matrix, outside=0)
    found = (*astuple(scoring.pairwise(pairs)), scoring.accuracy(pairs))
    assert found == pytest.approx(expected, abs=5e-5)


def test_a_runaway_entity(audit):
    giant = {("CRM", str(record)): "junk" for record in range(70_000)}
    audit.load("prior", frame(giant))
    events = assignments(giant)
    for start in range(0, len(events), 10_000):
        commit(audit, "newer", events[start : start + 10_000])
    snapshot = audit.snapshot()
    assert snapshot.pairs.newer == snapshot.pairs.common == 2_449_965_000
    assert snapshot.scores.bcubed == Score(1, 1, 1)
    assert audit.verify().mismatches == []
    with audit.store.pinned() as connection:
        stored = Tables(connection, audit.store.keys, audit.store.head()).whole("newer:entities")
        assert 0 < len(stored.values.data) < 100


def test_no_id_collides_with_another(audit):
    awkward = [
        "a",
        "a\x1e",
        "\x1d",
        "a\x1fb",
        "\x1b",
        "\x1bf",
        "a\nb",
        "a\rb",
        "\0",
        "é",
        "*",
        "{a}",
    ]
    prior = {(s.upper(), r): e for s, e in zip(awkward, awkward, strict=True) for r in awkward}
    newer = {(source, record): record for source, record in prior}
    audit.send(assignments(prior, match_key="\x1f\x1d"), "prior")
    audit.send(assignments(newer))
    assert audit.snapshot().records.shared == len(awkward) ** 2
    assert_exact(audit, prior, newer)


def test_a_delete_that_names_an_entity_applies_only_while_the_record_is_there(audit):
    def change(op, entity):
        row = {"record_id": "A", "entity_id": entity}
        return {"op": op, "before": row if op == "d" else None, "after": None if op == "d" else row}

    def present(*changes):
        commit(audit, "newer", changes, source=Source("debezium"))
        return audit.snapshot().records.only_newer

    assert present(change("c", 1), change("c", 2), change("d", 1)) == 1
    assert present(change("d", 1)) == 1
    assert present(change("d", 2), change("c", 2)) == 1
    assert present(change("d", 2)) == 0
    assert present(change("c", 3), change("d", 3)) == 0


def test_a_side_keeps_to_one_form_until_it_is_loaded(audit):
    whole = {"entity_id": "1", "records": [{"record_id": "X"}, {"record_id": "Y"}]}
    refused = commit(audit, "newer", [*assignments("AB"), whole])
    assert refused == {2: "the newer side takes only per-record events until it is loaded again"}
    assert audit.snapshot().records.only_newer == 2
    audit.load("newer", frame("A"))
    assert list(commit(audit, "newer", [whole, *assignments("B")])) == [1]
    assert audit.snapshot().records.only_newer == 3


def test_a_stray_tombstone_does_not_decide_the_form(audit):
    audit.load("newer", frame("AB"))
    stray = {"entity_id": "CRM:A", "deleted": True}
    assert (
        commit(audit, "newer", [stray]) == commit(audit, "newer", [stray, *assignments("C")]) == {}
    )
    audit.load("newer", frame("AB"))
    assert list(commit(audit, "newer", [stray, stray | {"entity_id": 0}, *assignments("C")])) == [2]
    assert audit.snapshot().records.only_newer == 0


def test_a_loaded_record_that_stood_alone_can_leave(audit):
    audit.load("newer", frame({("S", "A"): None}))
    audit.send([{"entity_id": 7, "data_source": "s", "records": [{"record_id": "A"}]}])
    assert audit.snapshot().records.only_newer == 1
    assert audit.send([{"entity_id": 7, "records": []}]).records.only_newer == 0
