import polars as pl
import pytest

from g2audit_stream.errors import BadInput, Conflict, NotFound, TooLarge
from g2audit_stream.queries.export import Export
from g2audit_stream.queries.findings import correction
from g2audit_stream.queries.findings.models import Move, RecordName
from tests import oracle
from tests.findings.cases import listed, random_case, stream
from tests.findings.test_marks import judged
from tests.helpers import assignments, commit, frame


@pytest.fixture
def loaded(audit):
    def load(prior, newer, **options):
        audit.load("prior", frame(prior), **options)
        audit.load("newer", frame(newer))

    return load


@pytest.fixture
def accept(findings, reviews):
    return lambda finding: reviews.accept(finding, findings.get(finding).fingerprint)


@pytest.fixture
def baseline(audit, tmp_path):
    def read():
        Export(audit.store).entity_map("prior", tmp_path / "prior.csv")
        return pl.read_csv(tmp_path / "prior.csv", infer_schema=False)

    return read


def groups(rows):
    return " ".join(sorted("".join(p["RECORD_ID"]) for p in rows.partition_by("CLUSTER_ID")))


def move(audit, record, entity, side="newer"):
    commit(audit, side, assignments({("", record): entity}))


@pytest.mark.parametrize("sample", [None, "entities"])
@pytest.mark.filterwarnings("ignore:.* left out of the sample")
def test_accepting_all_agrees_and_undoing_all_restores(
    audit, findings, reviews, accept, baseline, sample, either_size
):
    case = random_case(11, records=75)
    audit.load("prior", frame(case.entities("prior")), sample=sample)
    stream(audit, case)
    start, counts, done = baseline(), oracle.counts_of(audit.snapshot()), []
    categories = {row.category for row in listed(findings)}
    assert len(categories) == (5 if sample else 4)
    while rows := listed(findings):
        finding = rows[len(done) * 7 % len(rows)].id
        done.append(accept(finding))
        assert finding not in {row.id for row in listed(findings)}
    agreed = audit.snapshot()
    assert (agreed.pairs.new_positive, agreed.pairs.new_negative) == (0, 0)
    assert agreed.records.only_prior == counts["records"]["only_prior"]
    assert (agreed.pairs.outside == 0) == bool(sample)
    assert audit.verify().mismatches == []
    for review in reversed(done):
        reviews.undo(review.id)
    assert baseline().equals(start)
    assert oracle.counts_of(audit.snapshot()) == counts
    assert audit.verify().mismatches == []


@pytest.mark.parametrize(
    ("prior", "newer", "finding", "corrected"),
    [
        ("ABCx", "A BCy", "split-0", "A BCx"),
        ("Ax BCz D", "ABCy D", "merged-0", "ABCxz D"),
        ("ABCDE F", "ABC DEF", "overlapped-0", "ABC DEF"),
        ("ABCDEx Fz", "ABC DEF", "merged-1", "ABCx DEFz"),
        ("AB CDE", "A BC D E", "overlapped-0", "A BC DE"),
        ("ABCx DEF", "ABDE C F", "recombined-0", "ABDE Cx F"),
    ],
)
def test_what_accept_does(loaded, accept, baseline, prior, newer, finding, corrected):
    loaded(prior, newer)
    accept(finding)
    assert groups(baseline()) == corrected


def moves(text):
    """`AB` puts A with B, and `A` sets it apart."""
    return [Move(*map(RecordName, each)) for each in text.split()]


@pytest.mark.parametrize(
    ("prior", "newer", "finding", "moved", "corrected", "verdict", "left"),
    [
        ("AB C D", "ABCD", "merged-0", "CA", "ABC D", ["ABC", "D"], []),
        ("ABCD", "AB CD", "split-0", "D", "ABC D", ["ABC", "D"], []),
        ("ABCDx", "AB C D", "split-0", "C DC", "ABx CD", ["AB", "CD"], []),
        ("A B CD", "ABC D", "merged-0", "AB BC", "ABCD", ["ABC"], ["split-2"]),
        ("AB C D", "ABCD", "merged-0", "CA A", "AC B D", ["AC", "B", "D"], []),
        ("AB C D", "ABCD", "merged-0", "C DC", "AB CD", ["AB", "CD"], []),
    ],
)
def test_regrouping_moves_single_records_and_confirms_the_rest(
    audit, loaded, baseline, prior, newer, finding, moved, corrected, verdict, left
):
    loaded(prior, newer)
    start, findings = baseline(), audit.findings
    review = audit.reviews.regroup(finding, findings.get(finding).fingerprint, moves(moved))
    assert (groups(baseline()), judged(review)) == (corrected, verdict)
    assert listed(findings)
    assert [row.id for row in listed(findings) if not row.confirmed] == left
    assert audit.verify().mismatches == []
    with pytest.raises(Conflict, match="lacks the corrections"):
        audit.load("prior", frame(prior))
    audit.reviews.undo(review.id)
    assert baseline().equals(start)
    assert not any(row.confirmed for row in listed(findings))


def test_regrouping_with_one_that_stands_alone_or_a_stranger(audit, findings, reviews, baseline):
    audit.send(assignments({("", "A"): None, ("", "B"): None, ("", "C"): None}), "prior")
    audit.load("newer", frame("ABC"))
    reviews.regroup("merged-0", findings.get("merged-0").fingerprint, moves("AB"))
    assert findings.record("", "A").prior.size == 2
    audit.load("prior", frame("AB"), sample="entities", discard=True)
    audit.load("newer", frame("ABXY"))
    reviews.regroup("strangers-0", findings.get("strangers-0").fingerprint, moves("XA"))
    assert groups(baseline()) == "ABX"
    assert [(row.strangers, bool(row.confirmed)) for row in listed(findings)] == [(1, True)]


@pytest.mark.parametrize(
    ("moved", "reason"),
    [
        ("", "already groups"),
        ("AB C", "already groups"),
        ("AC CA", "circle"),
        ("AC A", "moved twice"),
        ("yA", "'y' is not in the baseline"),
        ("AQ", "'Q' is not in the baseline"),
    ],
)
def test_a_regrouping_that_makes_no_sense_is_refused(loaded, findings, reviews, moved, reason):
    loaded("AB C", "ABCy")
    with pytest.raises(BadInput, match=reason):
        reviews.regroup("merged-0", findings.get("merged-0").fingerprint, moves(moved))
    assert reviews.log().reviews == []


def test_the_largest_part_keeps_the_id(loaded, accept, findings):
    loaded("ABC", "A BC")
    assert accept("split-0").records == 1
    assert findings.record("", "B").prior.entity_id == "0"


def test_late_arrivals_stay_out_of_a_sample(audit, loaded, accept, baseline, findings):
    loaded("AB", "ABC", sample="records", labelled_at="2020-01-01T00:00:00Z")
    commit(audit, "newer", assignments({("", "D"): "0"}), [2 * 10**12])
    accept("strangers-0")
    assert groups(baseline()) == "ABC"
    assert (listed(findings), audit.snapshot().scores.estimated.precision) == ([], 1)


@pytest.mark.parametrize("action", ["accept", "confirm"])
def test_a_changed_finding_is_refused(audit, loaded, findings, reviews, action, either_size):
    loaded("ABCD EF", "AB CD EF")
    review, shown = getattr(reviews, action), findings.get("split-0").fingerprint
    commit(audit, "newer", assignments({("", "B"): "1", ("", "C"): "0"}))  # no count changes
    for stale in (shown, "", findings.swapped().get("merged-0").fingerprint):
        with pytest.raises(Conflict, match="changed since"):
            review("split-0", stale)
    shown = findings.get("split-0").fingerprint
    move(audit, "E", "elsewhere")
    assert review("split-0", shown).id == 1


def test_accept_also_minds_the_records_around(audit, loaded, findings, reviews):
    loaded("AB C D", "A BC D")
    shown = findings.get("overlapped-0").fingerprint
    move(audit, "D", "1")
    with pytest.raises(Conflict):
        reviews.accept("overlapped-0", shown)
    assert reviews.confirm("overlapped-0", shown).id == 1


def test_accept_minds_every_neighbour_of_a_giant(audit, loaded, findings, reviews, cramped):
    loaded("ABCDE F Gz", "A B C D EF G")
    shown = findings.get("overlapped-0").fingerprint
    move(audit, "G", "4")
    with pytest.raises(Conflict, match="changed since"):
        reviews.accept("overlapped-0", shown)


def test_accept_does_not_pass_a_confirmation_unseen(loaded, findings, reviews, accept):
    loaded("ABC", "A BC")
    shown = findings.get("split-0").fingerprint
    reviews.confirm("split-0", shown)
    with pytest.raises(Conflict, match="was confirmed by review 1"):
        reviews.accept("split-0", shown)
    assert accept("split-0").id == 2


def test_a_confirmation_shows_while_the_finding_is_unchanged(audit, loaded, findings, reviews):
    loaded("ABC", "A BC")
    shown = findings.get("split-0").fingerprint
    reviews.confirm("split-0", shown, "twins")
    with pytest.raises(Conflict, match="confirmed already"):
        reviews.confirm("split-0", shown)
    move(audit, "A", "0")
    audit.load("newer", frame("A BC"))
    assert listed(findings)[0].confirmed.note == "twins"
    move(audit, "B", "0")
    assert findings.get("split-0").finding.confirmed is None
    second = reviews.confirm("split-0", findings.get("split-0").fingerprint)
    reviews.undo(1)
    assert listed(findings)[0].confirmed.review == second.id
    reviews.undo(second.id, "not sure")
    assert listed(findings)[0].confirmed is None

    page = reviews.log(limit=3)
    entries = page.reviews + reviews.log(page.next).reviews
    assert [(r.id, r.action, r.undoes, r.undone_by, r.note) for r in entries] == [
        (4, "undo", 2, None, "not sure"),
        (3, "undo", 1, None, ""),
        (2, "confirm", None, 4, ""),
        (1, "confirm", None, 3, "twins"),
    ]


def test_when_undo_is_refused(audit, loaded, reviews, accept, baseline):
    loaded("AB C D", "ABC D")
    accept("merged-0")
    move(audit, "D", "0")
    accept("merged-0")
    with pytest.raises(Conflict, match="later review"):
        reviews.undo(1)
    reviews.undo(2)
    for number, reason in ((2, "undone already"), (3, "itself an undo")):
        with pytest.raises(Conflict, match=reason):
            reviews.undo(number)
    with pytest.raises(NotFound):
        reviews.undo(0)
    audit.load("newer", frame("ABCD"))
    reviews.undo(1)
    assert groups(baseline()) == "AB C D"

    last = accept("merged-0")
    audit.load("prior", frame("ABCD"))
    with pytest.raises(Conflict, match="baseline was replaced"):
        reviews.undo(last.id)
    assert reviews.log().reviews[0] == last


def test_too_much_is_refused_and_nothing_is_logged(loaded, reviews, accept, monkeypatch):
    monkeypatch.setattr(correction, "ACCEPT_RECORDS", 4)
    loaded("AB C D E F Gwxyz H", "A BCDEF GH")
    for finding in ("overlapped-0", "merged-1", "merged-2"):
        with pytest.raises(TooLarge, match="too many to accept"):
            accept(finding)
    with pytest.raises(TooLarge, match="note"):
        reviews.confirm("merged-1", "", "x" * 2001)
    assert reviews.log().reviews == []


def test_a_baseline_of_whole_entities_can_be_corrected_and_then_overridden(
    audit, reviews, accept, baseline
):
    whole = {"entity_id": "p", "records": [{"record_id": record} for record in "ABC"]}
    commit(audit, "prior", [whole])
    audit.load("newer", frame("A BC"))
    accept("split-p")
    assert groups(baseline()) == "A BC"
    commit(audit, "prior", [whole], [1])
    assert (groups(baseline()), audit.verify().mismatches) == ("ABC", [])
    with pytest.raises(Conflict, match="have changed"):
        reviews.undo(1)


def test_a_correction_is_in_the_history_without_a_worker(audit, loaded, accept):
    loaded("AB C", "ABC")
    accept("merged-0")
    assert audit.history()[-1].scores.pairwise.precision == 1
