"""Segments against brute force, and gates on them."""

import random
from itertools import combinations

import orjson
import polars as pl
import pytest

from g2audit_stream import compare
from g2audit_stream.core.segments import Choice, SegmentGate
from g2audit_stream.errors import NotFound, TooLarge
from g2audit_stream.wording.segments import name_of
from tests.helpers import assignments, frame
from tests.seeds import seeded

SOURCES = ["", "A", "B", "R+D"]


def world(seed):
    """Two sides, and towns: blank for some records, and never given for others."""
    rng = random.Random(seed)
    records = [(rng.choice(SOURCES), str(n)) for n in range(rng.randint(8, 50))]
    lost, entities = rng.choice([0, 0.2]), [None, *map(str, range(rng.randint(1, 12)))]
    prior = {r: rng.choice(entities) for r in records if rng.random() >= lost}
    newer = {
        r: prior.get(r) if rng.random() < 0.7 else rng.choice(entities)
        for r in records
        if rng.random() >= lost
    }
    towns = {r: rng.choice(["", "x", "y", "z"]) for r in records if rng.random() >= lost}
    return prior, newer, towns


def towns_frame(towns):
    return frame(towns).rename({"CLUSTER_ID": "town"})


def together(side, a, b):
    return side.get(a) is not None and side.get(a) == side.get(b)


def scores(pairs, prior, newer):
    """Precision and recall of these pairs, with a one-sided record alone on the other side."""
    in_prior = [pair for pair in pairs if together(prior, *pair)]
    in_newer = [pair for pair in pairs if together(newer, *pair)]
    common = len(set(in_prior) & set(in_newer))
    return tuple(common / len(own) if own else None for own in (in_newer, in_prior))


def pairs_of(records, by, towns):
    """Each segment's pairs. For a value, they are each of its records with any other."""
    found = {}
    for a, b in combinations(sorted(records), 2):
        if by == "source-pair":
            name = "+".join(source or "(none)" for source in (a[0], b[0]))
            for value in [name, *["across"] * (a[0] != b[0])]:
                found.setdefault(value, []).append((a, b))
        else:
            for own, other in ((a, b), (b, a)):
                value = own[0] if by == "data-source" else towns.get(own, "")
                found.setdefault(value, []).append((own, other))
    return found


def assert_brute_force(segments, by, prior, newer, towns):
    shared = prior.keys() & newer.keys()
    expected = {v: scores(pairs, prior, newer) for v, pairs in pairs_of(shared, by, towns).items()}
    found = {each.value: (each.precision, each.recall) for each in segments}
    if by == "source-pair":  # two sources that nothing links need no row
        expected = {v: both for v, both in expected.items() if both != (None, None)}
        found = {v: both for v, both in found.items() if both != (None, None)}
    else:
        values = [r[0] if by == "data-source" else towns.get(r, "") for r in shared]
        assert {s.value: s.records for s in segments} == {v: values.count(v) for v in values}
    assert found == expected

    # The worst case is the completed audit's score, or less where some towns are not known.
    everyone = prior.keys() | newer.keys()
    for segment in segments:
        guessed = dict.fromkeys(everyone, segment.value) | towns
        worst = segment.worst_case
        for own in (towns, guessed):
            completed = scores(pairs_of(everyone, by, own)[segment.value], prior, newer)
            completed = tuple(each or 0.0 for each in completed)
            if by != "town" or everyone <= towns.keys():
                assert (worst.precision, worst.recall) == completed
            assert worst.precision <= completed[0]
            assert worst.recall <= completed[1]


@seeded(5)
def test_a_stored_audit_equals_brute_force(audit, seed, recwarn):
    prior, newer, towns = world(seed)
    audit.load("prior", frame(prior))
    audit.send(assignments(newer))
    audit.attributes.load(towns_frame(towns), "town")
    for by in ("town", "data-source", "source-pair"):
        assert_brute_force(audit.segments(by).segments, by, prior, newer, towns)
        assert_brute_force(audit.segments(by, swapped=True).segments, by, newer, prior, towns)


@seeded(12, first=12)
def test_files_equal_brute_force(seed, recwarn):
    prior, newer, towns = world(seed)
    every = ("town", "data-source", "source-pair")
    found = compare(frame(prior), frame(newer), by=every, attributes=towns_frame(towns))
    for by in every:
        own = [segment for segment in found.segments if segment.by == by]
        assert_brute_force(own, by, prior, newer, towns)
        total = sum(segment.new_negative for segment in own if segment.value != "across")
        assert total == found.pairs.new_negative


@seeded(2)
def test_each_segment_leads_to_the_findings_with_its_records(audit, seed, recwarn, monkeypatch):
    monkeypatch.setattr("g2audit_stream.queries.findings.listing._RECORDS_PER_REQUEST", 7)
    monkeypatch.setattr("g2audit_stream.queries.findings.in_segment._MEMBERS_COMPARED", 1)
    prior, newer, towns = world(seed)
    audit.load("prior", frame(prior))
    audit.load("newer", frame(newer))
    audit.attributes.load(towns_frame(towns), "town")
    held = {
        found.id: [
            r for r, e in (prior, newer)[found.side == "newer"].items() if e == found.entity_id
        ]
        for found in audit.findings.all()
    }
    assert held
    for by in ("town", "data-source", "source-pair"):
        for segment in audit.segments(by).segments:
            listed = {found.id for found in audit.findings.all(segment=f"{by}={segment.value}")}
            pairs = {name: pairs_of(records * 2, by, towns) for name, records in held.items()}
            assert listed == {name for name in held if segment.value in pairs[name]}
            # A row's name works as the table prints it.
            printed = f"{by}={name_of(segment)}"
            assert listed == {found.id for found in audit.findings.all(segment=printed)}
            assert Choice.parse(printed).among([segment]) == segment


def test_values_past_the_limit_share_a_row_and_still_add_up(named, monkeypatch):
    monkeypatch.setattr("g2audit_stream.queries.record_scan.NAMES", 1)
    found = named.segments("NAME")
    assert found.by == "name"
    assert [(s.value, s.records) for s in found.segments] == [("ADA  byron", 1), (None, 2)]
    assert sum(s.new_positive for s in found.segments) == named.snapshot().pairs.new_positive
    with pytest.raises(NotFound, match="no attribute 'secret': it keeps name"):
        named.segments("secret")


def test_source_pairs_are_for_a_hundred_sources(audit):
    audit.load("newer", frame({(f"S{n}", "1"): "1" for n in range(101)}))
    with pytest.raises(TooLarge, match="101 data sources"):
        audit.segments("source-pair")


TRUTH = {("a", "1"): "p", ("b", "2"): "p", ("a", "3"): "q", ("b", "4"): "q", ("a", "5"): "r"}
TOWNS = dict(zip(TRUTH, "xxxxy", strict=True))
LOSING = {record: entity for record, entity in TRUTH.items() if entity != "q"}


def with_towns(side):
    return frame(side).with_columns(town=pl.Series([TOWNS[record] for record in side]))


@pytest.mark.parametrize(
    "segment", ["town=x", "data-source=a", "source-pair=b+a", "source-pair=across"]
)
@pytest.mark.parametrize("towns_from", ["prior", "newer"])
def test_a_gate_does_not_pass_by_losing_the_segments_records(audit, g2audit, segment, towns_from):
    for side, entities in (("prior", TRUTH), ("newer", LOSING)):
        audit.load(side, with_towns(entities), show="town" if side == towns_from else ())
    gate = f"snapshot --min 'recall[{segment}]=0.9'"
    code, _, errors = g2audit(gate)
    assert code == 3
    assert "is 1, but may be 0.5, below 0.9" in errors
    assert g2audit(f"{gate} --shared-only")[0] == 0
    assert g2audit(gate.replace("0.9", "0.5"))[0] == 0


def test_nor_by_leaving_out_those_that_it_failed_to_match(audit, g2audit):
    audit.load("prior", frame(TRUTH))
    audit.load("newer", with_towns(LOSING), show="town", matches_only=True)
    assert "may be 0.5" in g2audit("snapshot --min 'recall[town=x]=0.9'")[2]


@pytest.mark.parametrize(
    ("gate", "code", "reason"),
    [
        ("recall[town=X]=0", 3, "no such segment"),
        ("recall[source-pair=a+c]=0", 3, "no such segment"),
        ("recall[town=y]=0", 3, "nothing to judge"),
        ("recall[city=x]=0", 2, "no attribute 'city'"),
        ("recall[source-pair=a]=0", 2, "name a source pair as"),
        ("recall[town]=0", 2, "name a segment as"),
        ("coverage[town=x]=0", 2, "precision, recall or f1"),
        ("recall[town=x]=nan", 2, "from 0 to 1"),
    ],
)
def test_nor_by_naming_a_segment_that_is_not_there(audit, g2audit, gate, code, reason):
    audit.load("prior", with_towns(TRUTH), show="town")
    audit.load("newer", frame(TRUTH))
    found, _, errors = g2audit(f"snapshot --shared-only --min '{gate}'")
    assert (found, reason in errors) == (code, True)


def test_compare_shows_segments_and_gates_on_them(g2audit):
    with_towns(TRUTH).write_csv("truth.csv")
    frame(TRUTH).write_csv("bare.csv")
    towns_frame(TOWNS).rename({"RECORD_ID": "key"}).write_csv("towns.csv")
    with_towns(LOSING).write_csv("losing.csv")
    # This run parts two records, and moves them out of their town.
    parted = with_towns(TRUTH | {("b", "4"): "s"})
    parted.with_columns(town=pl.Series(list("xxzzy"))).write_csv("moving.csv")

    found = orjson.loads(g2audit("compare -p truth.csv -n moving.csv --by Town --json")[1])
    rows = [(s["value"], s["records"], s["precision"], s["recall"]) for s in found["segments"]]
    assert rows == [("x", 4, 1, 0.5), ("y", 1, None, None)]
    own_file = "--attributes towns.csv --attributes-record-column key"
    shown = g2audit(f"compare -p bare.csv -n moving.csv --by town,source-pair {own_file}")[1]
    for row in ("x 4 1.0000 0.5000 0.6667 0 1", "across sources 5 1.0000 0.5000"):
        assert row in " ".join(shown.split())
    elsewhere = f"compare -p bare.csv -n bare.csv --by town {own_file} --attributes-data-source c"
    assert "neither side has any of its records" in g2audit(elsewhere)[2]
    gate = "--min 'recall[town=x]=0.9'"
    assert g2audit(f"compare -p truth.csv -n bare.csv {gate}")[0] == 0
    for run in ("truth.csv -n moving.csv", "bare.csv -n losing.csv", "truth.csv -n losing.csv"):
        assert g2audit(f"compare -p {run} {gate}")[0] == 3
    assert g2audit(f"compare -p bare.csv -n losing.csv --newer-matches-only {gate}")[0] == 3
    assert "no column 'town'" in g2audit(f"compare -p bare.csv -n bare.csv {gate}")[2]


def test_a_value_may_hold_the_signs_of_a_gate():
    gate = SegmentGate.parse("F1[note=a]=b[c]=0.5")
    assert (gate.name, gate.segment.value, gate.least) == ("f1", "a]=b[c", 0.5)


def test_breakdown_shows_and_sorts_them(named, g2audit):
    def names(arguments):
        segments = orjson.loads(g2audit(f"breakdown --by name --json {arguments}")[1])["segments"]
        return [segment["value"][:3] for segment in segments]

    assert names("") == names("--sort precision") == ["Cy ", "ADA", "Ada"]
    assert names("--sort recall")[-1] == "Cy "
    assert names("--sort name") == ["ADA", "Ada", "Cy "]
    assert "Cy Young 1 0.0000 - 0.0000 1 0" in " ".join(g2audit("breakdown --by name")[1].split())
    both = orjson.loads(g2audit("breakdown --by data-source --json")[1])
    assert both["segments"][0]["precision"] == 1 / 3
    assert both["data_sources"][0]["new_positive"] == 2
    assert g2audit("breakdown --sort colour")[0] == 2
    for name, count in (("Cy Young", 1), ("Di Prince", 0)):
        listed = orjson.loads(g2audit(f"findings --segment 'name={name}' --json")[1])
        assert len(listed["findings"]) == listed["matching"]["counts"]["merged"] == count
    assert "no attribute 'town'" in g2audit("findings --segment town=x")[2]


def test_a_late_arrival_lowers_no_segment_of_a_sample(audit):
    audit.load("newer", frame("AB"))
    audit.load("prior", frame("AB"), sample="entities", labelled_at="1h")
    audit.send(assignments({("", record): "new" for record in "ABX"}))
    assert audit.snapshot().strangers.pairs == 0
    for by in ("data-source", "source-pair"):
        assert [each.worst_case.precision for each in audit.segments(by).segments] == [1]


def test_what_is_spelled_none_has_one_row_and_its_own_findings(audit):
    towns = {"blank": "", "spelled": "(none)", "other": "x"}
    sources = {"blank": "", "spelled": "(none)", "other": "A"}
    prior = {(sources[entity], f"{entity}{n}"): entity for entity in towns for n in "12"}
    audit.load("prior", frame(prior))
    audit.load("newer", frame(dict.fromkeys(prior)))
    audit.attributes.load(towns_frame({r: towns[entity] for r, entity in prior.items()}), "town")

    def led_to(by):
        names = map(name_of, audit.segments(by).segments)
        return sorted(
            (name, sorted(found.entity_id for found in audit.findings.all(segment=f"{by}={name}")))
            for name in names
        )

    assert led_to("town") == [("(none)", ["blank", "spelled"]), ("x", ["other"])]
    assert len(list(audit.findings.all(segment="town="))) == 2
    assert led_to("data-source") == [
        ("(NONE)", ["spelled"]),
        ("(none)", ["blank"]),
        ("A", ["other"]),
    ]
