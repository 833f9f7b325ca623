"""What a reviewer needs: what is left, what a correction changes, and a giant's strays."""

import random
from collections import Counter
from itertools import combinations

import pytest

from g2audit_stream.errors import BadInput, NotFound
from g2audit_stream.queries.findings import counting, grid, parts
from g2audit_stream.queries.findings.categories import ERROR_OF
from g2audit_stream.queries.findings.models import Move, RecordName
from g2audit_stream.store import sources
from g2audit_stream.store.tables import Tables
from tests.findings.cases import key, listed, pages, random_case, stream
from tests.findings.test_review import moves
from tests.helpers import assignments, commit, frame
from tests.seeds import seeded


def state(row):
    return "confirmed" if row.confirmed else "unsure" if row.unsure else "open"


@pytest.mark.parametrize("search", [{}, {"data_source": "web"}, {"match_key": "PHONE"}])
def test_counts_and_lists_by_the_state_of_review(audit, findings, either_size, search, monkeypatch):
    monkeypatch.setattr(counting, "_FINDINGS_PER_REQUEST", 7)
    stream(audit, random_case(2))
    for place, row in enumerate(listed(findings)[:12]):
        judge = audit.reviews.confirm if place % 3 else audit.reviews.unsure
        judge(row.id, findings.get(row.id).fingerprint)
    audit.send(assignments({("", "new"): "runaway"}))  # so that one mark lapses
    rows = listed(findings, **search)
    for wanted, found in findings.count(**search).items():
        own = [row for row in rows if state(row) == wanted]
        assert Counter(found.counts) == Counter(row.category for row in own) != Counter()
        for error, pairs in found.damage.items():
            assert pairs == sum(row.damage for row in own if ERROR_OF[row.category] == error)
        assert listed(findings, review=wanted, limit=2, **search) == own
        recent = listed(findings, review=wanted, order="recent", limit=2, **search)
        assert sorted(row.id for row in recent) == sorted(row.id for row in own)


@pytest.mark.parametrize("order", ["damage", "recent"])
def test_a_listing_goes_on_from_any_of_its_findings(audit, findings, order):
    stream(audit, random_case(2, records=60))
    page = findings.page(order=order)
    ids = [row.id for row in page.findings]
    for place in range(0, len(ids), 3):
        rest = findings.page(order=order, cursor=page.after[ids[place]])
        assert [row.id for row in rest.findings] == ids[place + 1 :]


def test_a_preview_is_what_the_correction_then_does(audit, findings, reviews):
    case = stream(audit, random_case(7, records=50))

    def baseline():
        groups = {}
        for record in case.prior:
            home = findings.record(*record).record.prior.entity_id
            groups.setdefault(home or record, set()).add(record)
        return groups, {pair for own in groups.values() for pair in combinations(sorted(own), 2)}

    before, pairs = baseline()
    for row in listed(findings)[::3]:
        shown, preview = findings.get(row.id), reviews.preview(row.id)
        review = reviews.accept(row.id, preview.fingerprint)
        after, now = baseline()
        assert preview.records == review.records
        assert (preview.pairs_joined, preview.pairs_parted) == (len(now - pairs), len(pairs - now))
        changed = [name for name in before | after if before.get(name) != after.get(name)]
        sizes = [(len(before.get(name, ())), len(after.get(name, ()))) for name in changed]
        assert sorted((each.before, each.after) for each in preview.entities) == sorted(sizes)
        touched = set().union(*(before.get(name, ()) for name in changed))
        assert touched <= set(map(key, [*shown.records, *shown.context]))
        reviews.undo(review.id)


@seeded(2)
def test_a_preview_names_the_confirmations_that_it_contradicts(audit, findings, reviews, seed):
    case, rng = stream(audit, random_case(seed, records=45)), random.Random(seed)
    shared, rows, owns = case.prior.keys() & case.newer.keys(), listed(findings), {}
    for row in rows[::2]:
        review = reviews.confirm(row.id, findings.get(row.id).fingerprint)
        owns[review.id] = sorted(case.members(row.side)[row.entity_id] & shared)

    def together():
        homes = {r: findings.record(*r).record.prior.entity_id or r for r in shared}
        pairs = {review: combinations(own, 2) for review, own in owns.items()}
        return {review: [homes[a] == homes[b] for a, b in own] for review, own in pairs.items()}

    before, named = together(), []
    for row in rows:
        own = sorted(case.members(row.side)[row.entity_id] & shared)
        first = rng.choice(own)
        other = rng.choice(
            [r for r in sorted(shared) if case.home("prior", r) != case.home("prior", first)]
        )
        for moved in (None, [Move(RecordName(*first[::-1]), RecordName(*other[::-1]))]):
            preview = reviews.preview(row.id, moved)
            if moved:
                done = reviews.regroup(row.id, preview.fingerprint, moved)
            else:
                done = reviews.accept(row.id, preview.fingerprint)
            named.append([each.review for each in preview.overrules])
            assert named[-1] == [n for n, now in together().items() if now != before[n]]
            reviews.undo(done.id)
    assert any(named)


def test_a_merge_shows_the_larger_entity_that_it_takes_a_record_from(audit, findings, reviews):
    audit.load("prior", frame("AB CDEx"))
    audit.load("newer", frame("ABC DE"))
    shown = findings.get("merged-0")
    assert [(row.record_id, row.result) for row in shown.context] == [(r, None) for r in "DEx"]
    assert [(part.entity_id, part.records, part.others) for part in shown.parts] == [
        ("0", 2, 0),
        ("1", 1, 3),
    ]
    cut = reviews.preview("merged-0").entities[0]
    assert (cut.entity_id, cut.before, cut.after, cut.loses[0].record_id) == ("1", 4, 3, "C")
    regrouped = reviews.preview("merged-0", moves("AC"))
    assert (regrouped.records, regrouped.pairs_joined, regrouped.pairs_parted) == (1, 4, 1)
    assert reviews.log().reviews == []


@pytest.fixture
def strays(audit):
    records = [("", str(number)) for number in range(6000)]
    odd = {records[number]: f"stray{number}" for number in (17, 2500, 5999)}
    audit.load("prior", frame(dict.fromkeys(records, "p")))
    audit.load("newer", frame(dict.fromkeys(records[10:], "n") | odd))
    return sorted(odd)


def test_a_giant_opens_on_its_parts_and_its_strays(findings, strays):
    shown = findings.get("split-p", limit=20)
    assert [part.records for part in shown.parts] == [5987, 1, 1, 1]
    assert [key(row) for row in shown.records[:3]] == strays
    assert {row.result for row in shown.records[3:]} <= {"same", "missing"}


def test_a_request_surveys_only_so_much_of_a_giant(findings, strays, monkeypatch):
    monkeypatch.setattr(parts, "SURVEYED", 1000)
    monkeypatch.setattr(grid, "ACCEPT_RECORDS", 1000)
    monkeypatch.setattr(parts, "_CHUNK", 500)
    read, ask = [], Tables.ask
    monkeypatch.setattr(Tables, "ask", lambda t, kind, n: read.extend(n) or ask(t, kind, n))
    findings.get("split-p", limit=20)
    assert len(read) < 1500
    found = pages(lambda at: findings.get("split-p", cursor=at, limit=500))
    rows = [key(row) for page in found for row in page.records]
    assert (sorted(rows[:3]), len(rows), len(set(rows))) == (strays, 6000, 6000)


def test_a_record_is_found_by_its_id_alone(audit, findings, monkeypatch):
    audit.load("prior", frame({("CRM", "1"): "a", ("CRM", "2"): "a"}))
    commit(audit, "newer", assignments({("WEB", "2"): "a", ("W\nX", "3"): "a"}, match_key="+NAME"))
    for _ in range(2):
        assert key(findings.record(None, " 1").record) == ("CRM", "1")
        assert key(findings.record(None, "3").record) == ("W\nX", "3")
        assert findings.record(None, "2").also_in == ["WEB"]
        values = findings.filter_values()
        assert (sorted(values.data_sources), values.match_keys) == (
            ["CRM", "W\nX", "WEB"],
            ["NAME"],
        )
        audit.repair()
    audit.send(assignments({("", "2"): "a"}))
    found = findings.record(None, "2")
    assert (key(found.record), found.also_in) == (("", "2"), ["CRM", "WEB"])
    for absent in ("4", " "):
        with pytest.raises(NotFound, match="in any data source"):
            findings.record(None, absent)
    monkeypatch.setattr(sources, "MOST", 2)
    with pytest.raises(BadInput, match="name the record's own"):
        findings.record(None, "3")
