"""A confirmation follows its records, and the log keeps them."""

import random
from dataclasses import astuple

import pytest

from g2audit_stream.core import rosters
from g2audit_stream.queries.findings import seen, subjects
from g2audit_stream.store.reviews import ReviewLog
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.view import viewing
from tests.findings.cases import Case, events, listed, random_case, stream
from tests.helpers import assignments, commit, frame
from tests.seeds import seeded


@pytest.fixture(params=["small", "giants"])
def _any_size(request, monkeypatch):
    if request.param == "giants":
        monkeypatch.setattr(rosters, "INLINE_RECORDS", 2)
        monkeypatch.setattr(subjects, "GIANT", 3)


def confirm(audit, finding, **options):
    return audit.reviews.confirm(finding, audit.findings.get(finding).fingerprint, **options)


def confirmed(audit):
    return {(row.side, row.entity_id) for row in listed(audit.findings) if row.confirmed}


def groupings(case):
    """Each finding's entity, with its records as the other side parts them. No id is in that."""
    found = {}
    for (category, entity), (own, _, _) in case.findings().items():
        side, other = ("newer", "prior")[:: 1 if category in ("merged", "recombined") else -1]
        parts = {}
        for record in own:
            home = case.home(other, record) if record in getattr(case, other) else None
            parts.setdefault(home, set()).add(record)
        parted = frozenset((home is None, frozenset(part)) for home, part in parts.items())
        found[side, entity] = side, parted
    return found


def renumbered(side, rng):
    """The same ids, given to other entities."""
    ids = sorted({entity for entity, _ in side.values()} - {None})
    new = dict(zip(ids, rng.sample(ids, len(ids)), strict=True))
    return {record: (new.get(entity), key) for record, (entity, key) in side.items()}


@pytest.mark.usefixtures("_any_size")
@seeded(2)
def test_a_confirmation_holds_exactly_while_its_records_are_grouped_alike(audit, seed):
    rng, case = random.Random(seed), stream(audit, random_case(seed, records=60))
    for row in listed(audit.findings):
        confirm(audit, row.id)
    judged, counts = set(groupings(case).values()), set()

    def check():
        expected = {name for name, grouping in groupings(case).items() if grouping in judged}
        assert confirmed(audit) == expected
        counts.add(len(expected))

    for side in ("newer", "prior", "newer"):
        own = getattr(case, side)
        run = list(renumbered(own, rng).items())
        rng.shuffle(run)
        for part in (run[:3], run[3:30], run[30:], run):  # mixed states, and then a repeat
            own.update(part)
            commit(audit, side, events(dict(part)))
            check()
    assert len(confirmed(audit)) == len(judged) > min(counts)

    case = Case(case.prior, renumbered(case.newer, rng))
    named = {
        record: entity or f"alone {record}" for record, entity in case.entities("newer").items()
    }
    audit.load("newer", frame(named))
    assert len(confirmed(audit)) == len(judged)
    for _ in range(8):  # two records change places, which leaves many counts as they were
        one, other = rng.sample(sorted(case.newer), 2)
        case.newer[one], case.newer[other] = case.newer[other], case.newer[one]
        commit(audit, "newer", events({record: case.newer[record] for record in (one, other)}))
        check()
    assert len(confirmed(audit)) < len(judged)
    assert audit.verify().mismatches == []


@pytest.mark.parametrize(
    ("finding", "later", "holds"),
    [
        ("split-0", "AB CDE FGy Hz", "overlapped-0"),
        ("merged-2", "AB CD FGy EI Hz", "merged-2"),
        ("split-0", "AC BD FGy E Hz", None),
        ("merged-2", "AB CD FGz E Hy", None),
    ],
)
@pytest.mark.usefixtures("_any_size")
def test_only_its_own_records_count(audit, finding, later, holds):
    audit.load("prior", frame("ABCD E FI G H"))
    audit.load("newer", frame("AB CD FGy E Hz"))
    confirm(audit, finding)
    audit.send(assignments(later))
    assert [row.id for row in listed(audit.findings) if row.confirmed] == [holds] * bool(holds)


def test_a_page_reads_no_more_for_a_confirmed_giant(audit, monkeypatch):
    records = [("", str(number)) for number in range(3000)]
    audit.load("prior", frame({record: f"p{int(record[1]) % 3}" for record in records}))
    audit.load("newer", frame(dict.fromkeys(records, "one")))
    review = confirm(audit, "merged-one")
    assert (len(review.seen.records), review.seen.size, review.seen.partial) == (203, 3000, True)
    audit.send(assignments(dict.fromkeys(records, "two")))
    read, ask = [], Tables.ask
    monkeypatch.setattr(Tables, "ask", lambda t, kind, n: read.extend(n) or ask(t, kind, n))
    [found] = audit.findings.page().findings
    assert (found.id, found.confirmed.review, len(read) < 20) == ("merged-two", 1, True)


@pytest.mark.parametrize(
    ("undone", "left"), [([3, 2, 1], ["Bo", "Ana", None]), ([2, 3, 1], ["Cy", "Ana", None])]
)
def test_an_undo_brings_back_the_verdict_before(audit, undone, left):
    audit.load("prior", frame("AB C"))
    audit.load("newer", frame("ABC"))
    for name in ("Ana", "Bo"):
        audit.reviews.unsure("merged-0", audit.findings.get("merged-0").fingerprint, reviewer=name)
    confirm(audit, "merged-0", reviewer="Cy")
    for review, reviewer in zip(undone, left, strict=True):
        audit.reviews.undo(review)
        [found] = listed(audit.findings)
        shown = [mark.reviewer if mark else None for mark in (found.confirmed, found.unsure)]
        assert shown == (["Cy", None] if reviewer == "Cy" else [None, reviewer])


def test_the_log_keeps_the_finding_as_it_was_seen(audit):
    audit.load("prior", frame("ABx C D"))
    audit.load("newer", frame("ABCy D"))
    shown = audit.findings.get("merged-0").fingerprint
    audit.reviews.unsure("merged-0", shown, reviewer="Ana")
    [found] = listed(audit.findings)
    assert (found.confirmed, found.unsure.reviewer) == (None, "Ana")
    confirm(audit, "merged-0", reviewer=" Bo ")
    audit.reviews.accept("merged-0", audit.findings.get("merged-0").fingerprint)
    audit.load("newer", frame("D A B C"))

    accepted, confirmation, unsure = audit.reviews.log().reviews
    assert [each.reviewer for each in (unsure, confirmation)] == ["Ana", "Bo"]
    assert astuple(confirmation.seen)[:4] == ("merged", "0", 4, 2)
    assert sorted(astuple(record)[1:4] for record in confirmation.seen.records) == [
        ("A", "0", "0"),
        ("B", "0", "0"),
        ("C", "1", "0"),
        ("x", "0", None),
        ("y", None, "0"),
    ]
    assert [judged(each) for each in (unsure, confirmation, accepted)] == [[], ["AB", "C"], ["ABC"]]


def test_confirmed_strangers_are_in_no_group(audit):
    audit.load("prior", frame("AB"), sample="entities")
    audit.load("newer", frame("ABXY"))
    groups = {each.record_id: each.group for each in confirm(audit, "strangers-0").seen.records}
    assert groups == {"A": 1, "B": 1, "X": seen.NO_GROUP, "Y": seen.NO_GROUP}


@pytest.mark.parametrize("others", ["A", "ABC"])
def test_a_forgotten_record_leaves_the_log_and_the_rest_can_be_undone(audit, others):
    records = [("", name) for name in [*others, "secret"]]
    audit.send(assignments(dict.fromkeys(records) | {("", "A"): "a"}), "prior")
    audit.load("newer", frame(dict.fromkeys(records, "all")))
    audit.reviews.accept("merged-all", audit.findings.get("merged-all").fingerprint)
    audit.send([{"record_id": "secret", "deleted": True}], "prior")

    def forget(view):
        view.connection.pipeline(list(ReviewLog(view).forgetting(["\x1esecret"])))
        key = view.store.keys.of("reviews")
        return view.connection.pipeline([("LRANGE", key, 0, -1), ("HGETALL", f"{key}:undo")])

    assert "secret" not in repr(viewing(audit.store, forget))
    assert judged(audit.reviews.log().reviews[0]) == [others]
    audit.reviews.undo(1)
    assert (audit.snapshot().entities.prior, audit.verify().mismatches) == (len(others), [])


def judged(review):
    groups = {}
    for record in review.seen.records:
        if record.group:
            groups.setdefault(record.group, []).append(record.record_id)
    return sorted("".join(sorted(group)) for group in groups.values())
