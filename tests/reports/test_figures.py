"""What a report says, against brute force, and the same from files as from a stored audit."""

import random
import re
from collections import Counter, defaultdict
from itertools import combinations

import polars as pl
import pytest

from g2audit_stream import compare, sweep, times
from g2audit_stream.errors import BeyondLog
from g2audit_stream.queries import changes
from tests import oracle
from tests.helpers import assignments, commit, frame
from tests.reports.reading import read
from tests.seeds import seeded

pytestmark = pytest.mark.filterwarnings("ignore::g2audit_stream.InputWarning")


def sides(seed, lacking=0.0):
    """A prior side and two runs, each with one large entity, and every record's attributes."""
    rng = random.Random(seed)
    records = [(rng.choice("AB"), f"r{n}") for n in range(90)]
    prior = {record: f"p{rng.randrange(25)}" for record in records}

    def run():
        moved = (None, "big", "big", "big", *(f"p{rng.randrange(40)}" for _ in range(4)))
        return {r: rng.choice(moved) if rng.random() < 0.4 else prior[r] for r in records}

    kept = [{r: e for r, e in each.items() if rng.random() >= lacking} for each in (prior, run())]
    names = {r: (rng.choice(["Ann", "ANN", "Bo", r[1]]), rng.choice("xyz")) for r in records}
    return *kept, run(), names


def named(names):
    columns = ["DATA_SOURCE", "RECORD_ID", "name", "town"]
    return pl.DataFrame([(*record, *own) for record, own in names.items()], columns, orient="row")


def together(side, records):
    pairs = combinations(sorted(records), 2)
    return {(a, b) for a, b in pairs if side[a] is not None and side[a] == side[b]}


def tiles(page):
    [own] = page.section("summary").all("dl")
    return {each.all("dt")[0].words: [d.words for d in each.all("dd")] for each in own.all("div")}


@seeded(4)
def test_figures_and_findings_equal_brute_force(tmp_path, seed):
    prior, newer, before, names = sides(seed, lacking=0.1 * (seed % 2))
    file = tmp_path / "r.html"
    options = {"attributes": named(names), "show": "name", "by": "town", "before": frame(before)}
    compare(frame(prior), frame(newer), report_file=file, **options)
    page, shared = read(file), prior.keys() & newer.keys()
    true, made, was = (together(side, shared) for side in (prior, newer, before))
    right, summary = len(true & made), page.section("summary").words

    assert f"{right / len(made):.1%} of the matches that the result makes are right" in summary
    assert f"it finds {right / len(true):.1%} of the true matches" in summary
    counts = oracle.counts(prior, newer)["entities"]
    assert f"gets {counts['common']} of the baseline's {counts['prior']} entities" in summary
    fixed, broken = len((was ^ true) - (made ^ true)), len((made ^ true) - (was ^ true))
    assert f"it fixed {fixed} pairs of records and broke {broken}." in summary
    if seed % 2:
        worst = right / len(together(prior, prior))
        assert tiles(page)["Recall shared-only"][::2] == [
            f"{right / len(true):.4f}",
            f"{worst:.4f} at worst",
        ]
        assert "Recall is shared-only" in summary
    else:
        assert tiles(page)["Precision"][0] == f"{right / len(made):.4f}"

    rows = page.section("segments").rows[1:]
    assert sorted(row[0] for row in rows) == list("xyz")
    for town, _, precision, recall, *_ in rows:
        ends = [
            sum(names[r][1] == town for pair in pairs for r in pair)
            for pairs in (true & made, made, true)
        ]
        assert [precision, recall] == [f"{ends[0] / whole:.4f}" for whole in ends[1:]]

    for error, wrong, own, other in (
        ("joins", made - true, newer, prior),
        ("splits", true - made, prior, newer),
    ):
        section, damage = page.section(f"wrong-{error}"), Counter(own[a] for a, _ in wrong)
        assert f"has {len(wrong)} pairs" in section.words
        assert f"in {len(damage)} findings" in section.words
        worst = sorted(damage, key=lambda entity: (damage[entity], entity), reverse=True)[:5]
        for entity, article in zip(worst, section.all("article"), strict=True):
            size = sum(each == entity for each in own.values())
            assert f"{entity}: {size} records, {damage[entity]} wrong pair" in article.words
            parts = defaultdict(list)
            for record in sorted(r for r in shared if own[r] == entity):
                parts[other[record] or record].append(record)
            largest = sorted(parts.values(), key=lambda part: (-len(part), part[0]))[:6]
            shown = [part[: 12 // len(largest)] for part in largest]
            assert [[tuple(row[-3:]) for row in body.rows] for body in article.all("tbody")] == [
                [(names[record][0], *record) for record in part] for part in shown
            ]
            if rest := sum(map(len, parts.values())) - sum(map(len, largest)):
                assert f"{rest} more record" in article.words
            values = Counter(names[record][0].lower() for record in own if own[record] == entity)
            seen = {names[record][0].lower() for part in shown for record in part}
            unique = [e for e in article.all("bdi") if "unique" in e.attributes.get("class", "")]
            assert {e.words.lower() for e in unique} == {v for v in seen if values[v] == 1}


def pairs_labelled(prior, count=60):
    rng = random.Random(0)
    same, every = sorted(together(prior, prior)), list(combinations(sorted(prior), 2))
    rows = [
        (*a, *b, int(prior[a] == prior[b]))
        for a, b in {*rng.sample(same, count // 3), *rng.sample(every, count * 5)}
    ]
    columns = "source_dataset_l unique_id_l source_dataset_r unique_id_r clerical_match_score"
    return pl.DataFrame(sorted(rows), columns.split(), orient="row")


@pytest.mark.parametrize("kind", ["plain", "one-sided", "matches-only", "sample", "labels"])
def test_files_and_a_stored_audit_give_the_same_report(audit, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    prior, newer, before, names = sides(7, lacking=0.1 * (kind in ("one-sided", "matches-only")))
    sample = "entities" if kind == "sample" else None
    prior = {record: own for record, own in prior.items() if not sample or own < "p2"}
    labels = pairs_labelled(prior) if kind == "labels" else None
    for name, side in {"truth": prior, "v1": before, "v2": newer}.items():
        frame(side).with_columns(MATCH_KEY=pl.col("RECORD_ID").str.tail(1)).write_csv(name)
    only = kind == "matches-only"
    audit.load("prior", "truth", sample=sample, matches_only=only)
    if labels is not None:
        audit.labels.load(labels)
    for run in ("v1", "v2"):
        audit.load("newer", run, run=run)
    audit.attributes.load(named(names), "name,town")

    asked = {"show": "name", "by": ["town", "source-pair"] * (kind != "plain")}
    for suffix in ("html", "md"):
        audit.report(f"stored.{suffix}", **asked)
        compare(
            *("truth", "v2"),
            before="v1",
            sample=sample,
            prior_matches_only=only,
            labels=labels,
            attributes=named(names),
            report_file=f"files.{suffix}",
            **asked,
        )
    stored, files = (read(f"{name}.html").all("section") for name in ("stored", "files"))
    assert len(files) == 6 + (kind == "labels")
    assert stored[1:] == files[1:]
    status = r"Audit \S+ is live.*?Z\. (The prior side is matches-only.*?\. )?"
    summary = re.sub(status, "", stored[0].words).replace("In run v2", "Since v1")
    assert summary == files[0].words
    rest = [(tmp_path / f"{n}.md").read_text().split("### What")[1] for n in ("stored", "files")]
    assert rest[0] == rest[1]
    if sample:
        assert "standard error" in summary
        assert "Strangers" in read("files.html").section("wrong-joins").words


def test_strangers_leave_out_late_records(audit, tmp_path):
    audit.load("prior", frame("AB C"), sample="entities", labelled_at="2020-01-01T00:00Z")
    commit(audit, "newer", assignments("ABXY C"), times=[1000] * 5)
    commit(audit, "newer", assignments("Z"), times=[times.now()])
    audit.report(tmp_path / "r.html")
    [article] = read(tmp_path / "r.html").all("article")
    assert "5 records, 4 wrong pairs" in article.words
    assert [row[-1] for row in article.all("tbody")[1].rows] == ["X", "Y"]


def test_labels_alone(tmp_path):
    prior, newer, _, _ = sides(3)
    labels = pairs_labelled(prior)
    compare(None, frame(newer), labels=labels, before=frame(prior), report_file=tmp_path / "r.html")
    page, made = read(tmp_path / "r.html"), together(newer, newer)
    said = {((a, b), (c, d)): same for a, b, c, d, same in labels.rows()}
    right = [same for pair, same in said.items() if pair in made]
    assert tiles(page)["Precision labelled"][0] == f"{sum(right) / len(right):.4f}"
    assert "Since the before data frame, precision fell from 100.0%" in page.words
    assert "0 gained" not in page.words
    assert "only if they are a random draw" in page.section("summary").words
    for same, article in enumerate(page.section("contradicted-labels").all("article")):
        wrong = sorted(pair for pair, own in said.items() if own == same != (pair in made))
        assert f"{len(wrong)} pairs labelled" in article.words
        shown = [tuple(tuple(row[-2:]) for row in body.rows) for body in article.all("tbody")]
        assert shown == wrong[:5]
    assert same == 1


def test_a_stored_audits_change(audit, tmp_path, monkeypatch):
    def said(**which):
        audit.report(tmp_path / "r.html", **which)
        return read(tmp_path / "r.html").words

    assert "no pair of records to judge" in said()
    audit.load("prior", frame("ABC DE"))
    audit.load("newer", frame("A B C D E"), run="one")
    assert "matches no records" in said() and "What changed" not in said()
    audit.load("newer", frame("ABC DE"), run="two")
    audit.load("newer", frame("ABCDE"), run="three")
    assert "In run three, it fixed 0 pairs of records and broke 6. Precision fell from" in said()
    assert "In run two, it fixed 4 pairs of records and broke 0. Precision rose" in said(run="two")
    moment = times.now() + 1
    while times.now() <= moment:
        pass
    audit.send(assignments({("", "E"): "e"}))
    assert "it fixed 3 pairs of records and broke 1." in said(since=times.iso(moment))
    audit.load("prior", frame("ABCD E"))
    audit.load("newer", frame("AB CD E"), run="four")
    assert "In run four" in said() and "Precision stayed" not in said()  # another baseline

    def forgotten(*_):
        raise BeyondLog("the log does not go back so far")

    monkeypatch.setattr(changes, "between", forgotten)
    assert re.search("In run two, it fixed 4 .* no longer has this run", said(run="two"))
    with pytest.raises(BeyondLog):
        said(since="1h")


def test_a_giant_is_bounded(tmp_path):
    records = pl.DataFrame({"RECORD_ID": range(20_003)})
    strays = pl.col("RECORD_ID") >= 20_000
    prior, newer = (records.with_columns(CLUSTER_ID=own) for own in (strays.cast(int), pl.lit(5)))
    compare(prior, newer, report_file=tmp_path / "r.html")
    [article] = read(tmp_path / "r.html").all("article")
    assert "20,003 records, 60,000 wrong pairs" in article.words
    bulk, rest = (body.rows for body in article.all("tbody"))
    assert (len(bulk), [row[-1] for row in rest]) == (6, ["20000", "20001", "20002"])


def test_a_sweeps_curve(tmp_path):
    links = [("A", "B", 0.9), ("C", "D", 0.8), ("B", "C", 0.5), ("E", "F", 0.3), ("F", "G", 0.1)]
    scored = pl.DataFrame(links, ["unique_id_l", "unique_id_r", "match_probability"], orient="row")
    prior = oracle.grouping("AB CD EF G")
    for name in ("r.html", "r.md"):
        sweep(frame(prior), scored, large=2, report_file=tmp_path / name)
        words = read(tmp_path / name).words
        assert "The best threshold is 0.8," in words and "At 0.5 and below, one link glues" in words
    [chart, *_] = read(tmp_path / "r.html").all("svg")
    groupings = ["ABCD EFG", "ABCD EF G", "ABCD E F G", "AB CD E F G", "AB C D E F G"]
    true, made = together(prior, prior), [together(oracle.grouping(g), prior) for g in groupings]
    drawn = {line.attributes["class"].split()[0]: line for line in chart.all("polyline")}
    for name, scores in (
        ("precision", [len(true & own) / len(own) for own in made]),
        ("recall", [len(true & own) / len(true) for own in made]),
    ):
        points = [point.split(",") for point in drawn[name].attributes["points"].split()]
        assert [0.2 + 0.008 * float(y) for _, y in points] == pytest.approx(scores, abs=1e-3)
    marks = {text.words: text.attributes["x"] for text in chart.all("text")}
    assert (marks["Best F1 at 0.8"], marks["Glued at 0.5"]) == ("75.0%", "50.0%")
    sweep(frame(prior), scored[2:3], report_file=tmp_path / "r.html")
    assert "No threshold finds a true pair" in read(tmp_path / "r.html").section("summary").words
