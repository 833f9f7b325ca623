"""The commands, the files that they write, and Markdown's limits."""

import re
import shlex
from pathlib import Path

import orjson
import polars as pl
import pytest

from g2audit_stream import compare
from g2audit_stream.errors import BadInput
from tests.helpers import assignments, frame
from tests.reports import hostile
from tests.reports.reading import read


@pytest.fixture
def run(g2audit):
    for name, grouping in {"p": "ABC DE", "v1": "AB C DE", "v2": "ABCDE", "v3": "ABC DE"}.items():
        columns = {"name": "Mx " + pl.col("RECORD_ID"), "town": pl.lit("Ely")}
        frame(grouping).with_columns(**columns).write_csv(f"{name}.csv")
    return g2audit


def test_several_results_are_ranked_with_their_gates(run):
    gates = "--min precision=0.9 --min 'recall[town=Ely]=0.5' --max-drop precision=0.1"
    code, shown, _ = run(f"compare -p p.csv -n v2.csv v3.csv --before v1.csv {gates} --report r.md")
    assert code == 3 and "Wrote r.md" in shown
    assert run(f"compare -p p.csv -n v2.csv v3.csv --before v1.csv {gates} --report r.html")[0] == 3
    page = read("r.html")
    assert [row[:2] for row in page.section("ranking").rows[1:]] == [
        ["1", "v3.csv"],
        ["2", "v2.csv"],
    ]
    assert page.section("gates").rows[1] == [
        "v2.csv: precision is at least 0.9",
        "Failed: precision is 0.4, below 0.9",
    ]
    for words in (page.words, read("r.md").words):
        assert "Gates: 2 of 6 failed" in words and "v3.csv ranks first" in words
        assert "Since v1.csv, it fixed 2 pairs of records and broke 0." in words


def test_attributes_appear_only_where_they_are_asked_for(run):
    run("load --prior p.csv --show name,town")
    run("load --newer v2.csv")
    for command in ("compare -p p.csv -n v2.csv --report r.html", "report -o r.html"):
        for flags, name, town in (("", 0, 0), ("--by town", 0, 2), ("--show NAME", 5, 0)):
            assert run(f"{command} {flags}")[0] == 0
            text = Path("r.html").read_text()
            assert (text.count("Mx "), text.count("Ely")) == (name, town)
        assert run(f"{command} --show age")[0] == 2
    assert "--report" in run("compare -p p.csv -n v2.csv --show name")[2]


def test_a_stored_audits_gates_and_status(run, audit):
    run("load --prior p.csv")
    run("load --newer v3.csv")
    assert run("report --min f1=1") == (0, "Wrote report.html.\n", "")
    assert "1 of 1 passed" in read("report.html").words
    audit.runs.begin("half")
    audit.send(assignments("AB"))
    code, _, errors = run("report --min f1=0.1 --timeout 0")
    assert code == 3 and errors.startswith("Gate failed")
    summary = read("report.html").section("summary").words
    assert "1 of 1 failed" in summary and "these figures mix two runs" in summary
    assert run("report --run half")[0] == 0
    assert "In run half, which is arriving" in read("report.html").words
    assert run("report --run half --since 1h")[0] == run("report --run none")[0] == 2


def test_only_an_earlier_report_is_replaced(run):
    Path("truth.md").write_text(truth := Path("p.csv").read_text())
    Path("link.html").symlink_to("truth.md")
    Path("parts").mkdir()
    Path("parts/0.csv").write_text(truth)
    Path("s.csv").write_text("unique_id_l,unique_id_r,match_probability\nA,B,0.9\n")
    run("load --prior p.csv")
    for command in (
        "compare -p truth.md -n v1.csv --report",
        "sweep -p truth.md -n s.csv --report",
        "report -o",
    ):
        for name in ("truth.md", "link.html", "p.csv", "none/r.html", "r.pdf", "''"):
            code, _, errors = run(f"{command} {name}")
            assert code == 2 and name.strip("'") in errors
        assert run(f"{command} r.md")[0] == run(f"{command} R.HTM")[0] == 0
    assert "would change the input" in run("compare -p parts -n v1.csv --report parts/r.md")[2]
    assert "one file" in run("compare -p p.csv -n v1.csv --report r.md --wrong-pairs r.md")[2]
    assert Path("truth.md").read_text() == truth


def test_a_failed_write_leaves_the_earlier_report(run, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    compare("p.csv", "v1.csv", report_file="r.html")
    earlier, files = Path("r.html").read_text(), sorted(Path().iterdir())
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(BadInput, match="No space left"):
        compare("p.csv", "v2.csv", report_file="r.html")
    assert (Path("r.html").read_text(), sorted(Path().iterdir())) == (earlier, files)


def test_the_other_outputs_stay_as_they_are(run):
    command = f"compare -p {Path('p.csv').absolute()} -n v2.csv --json"
    assert orjson.loads(run(f"{command} --report r.md")[1]) == orjson.loads(run(command)[1])
    assert "Against p.csv," in read("r.md").words
    compare("p.csv", "v2.csv", report="root.html")
    assert sorted(map(str, Path().glob("root*"))) == ["root.html.csv", "root.html.json"]


def test_text_stays_text_in_markdown(run):
    prior, newer = hostile.sides()
    prior.write_parquet("@p [x](y).parquet")
    newer.write_parquet("<n>`|.parquet")
    flags = ["--by", hostile.COLUMN, "--show", hostile.COLUMN, "--before", "@p [x](y).parquet"]
    flags += ["-p", "@p [x](y).parquet", "-n", "<n>`|.parquet", "--report", "r.md"]
    flags += [f"--min=recall[{hostile.COLUMN}={text}]=1" for text in hostile.TEXTS]
    assert run(f"compare {shlex.join(flags)}")[0] == 3
    page = read("r.md")
    tables = {"table", "thead", "tbody", "tr", "th", "td", "br"}
    ours = {"h2", "h3", "h4", "p", "blockquote", "code", "strong", "em"}
    assert {node.tag for node in page.all()} <= tables | ours
    cells = [cell for row in page.rows for cell in row]
    for text in hostile.SEEN:
        assert cells.count(text) >= 5  # its record, value, key, and segment in chart and table
    # GitHub makes no link, mention, emoji or formula of what is in a code span.
    outside = page.text(without=["code"]).replace("[!CAUTION]", "")
    assert not re.findall(r"[@#$<>\[\]`*_~&\\|]|:\w+:|GH-|deadbeef|example", outside)


@pytest.mark.parametrize("letter", ["x", "\U0001f600"])
def test_markdown_fits_a_comment(tmp_path, letter):
    names = [f"{letter * 90}a{n}" for n in range(20)]
    n = pl.col("RECORD_ID")
    prior = pl.DataFrame({"RECORD_ID": range(120)}).with_columns(
        *((letter * 990 + n.cast(str)).alias(name) for name in names), CLUSTER_ID=n % 10
    )
    newer = prior.select(n, CLUSTER_ID=n // 12)
    compare(prior, newer, show=names, by=names, report_file=tmp_path / "r.md")
    assert 20_000 < (tmp_path / "r.md").stat().st_size <= 65_536
    words = read(tmp_path / "r.md").words
    assert "Judged by the baseline" in words and "left out for length" in words
    assert "b-cubed" in words


@pytest.mark.parametrize("size", [40, 500])
def test_values_are_counted_beyond_the_rows_shown(tmp_path, size):
    """Each name is in two records, and the last name in more. None is shown twice."""
    names = [str(n % 15) if n < 30 else "last" for n in range(size)]
    prior = frame({("", f"{n:03}"): "p" for n in range(size)}).with_columns(name=pl.Series(names))
    newer = frame({("", f"{n:03}"): str(n < 6) for n in range(size)})
    compare(prior, newer, show="name", report_file=tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text()
    assert re.findall(r'<bdi class="attribute (\w+)">\d\d?<', text) == ["shared"] * 12
    assert ("count only 400 of its records" in text) == (size > 400)


def test_a_sentences_brackets_stay_outside_code_spans(run):
    frame("AB C").write_csv("few.csv")
    run("compare -p p.csv -n few.csv --report r.md")
    spans = re.findall("`(.+?)`", Path("r.md").read_text())
    assert "--matches-only" in spans
    assert [span for span in spans if span.count("(") != span.count(")")] == []
