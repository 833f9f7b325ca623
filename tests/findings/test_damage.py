"""Every wrong pair is in exactly one finding."""

from collections import Counter

import pytest

from g2audit_stream import compare
from g2audit_stream.audit import ids
from g2audit_stream.audit.counts import Counts
from g2audit_stream.audit.recount import recount, side_by_side
from tests import oracle
from tests.findings.cases import Case, events, random_case
from tests.helpers import commit, frame


def wrong_pairs(case):
    pairs = oracle.counts(case.entities("prior"), case.entities("newer"))["pairs"]
    return {"joins": pairs["new_positive"], "splits": pairs["new_negative"]}


@pytest.mark.parametrize("seed", range(6))
def test_damage_adds_up_live(audit, findings, seed):
    case = Case({}, {})
    for step in range(6):
        side = ("prior", "newer", "newer")[step % 3]
        moved = getattr(random_case(10 * seed + step // 2, records=45), side)
        getattr(case, side).update(moved)
        commit(audit, side, events(moved))
        for browser, seen in ((findings, case), (findings.swapped(), case.swapped())):
            damage = {e: sum(f.damage for f in browser.all(error=e)) for e in ("joins", "splits")}
            assert damage == browser.page().damage == wrong_pairs(seen)


@pytest.mark.parametrize("seed", range(12))
def test_damage_adds_up_in_compare(seed):
    case = random_case(seed, records=90)
    prior, newer = case.entities("prior"), case.entities("newer")
    expected = Counter(category for category, _ in case.findings())
    figures = compare(frame(prior), frame(newer))
    assert {category: getattr(figures.entities, category) for category in expected} == expected

    # The entities that `compare` counts as findings, with their damage.
    maps = (ids.entity_map((*record, e) for record, e in side.items()) for side in (prior, newer))
    counted = recount(side_by_side(*maps)).entities
    for error, side in (("joins", "newer"), ("splits", "prior")):
        counts = Counts.of(counted[side])
        damage = sum(counts.damage[rows].sum() for rows in counts.kinds.values())
        assert damage == wrong_pairs(case)[error]


def test_a_false_merge_of_parts_is_the_worst_finding(audit, findings):
    audit.load("prior", frame("ABCD EFGH"))
    assert audit.load("newer", frame("ABCEFG D H")).entities.recombined == 1
    assert [(row.error, row.id, row.damage) for row in findings.all()] == [
        ("joins", "recombined-0", 9),
        ("splits", "overlapped-1", 3),
        ("splits", "overlapped-0", 3),
    ]
    results = [row.result for row in findings.get("recombined-0").records]
    assert results == ["same"] * 3 + ["new positive"] * 3
