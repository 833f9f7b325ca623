"""Under a limit that makes everything many parts, results are those of one part."""

import csv
import gzip
import json
import subprocess
import sys
import warnings
from itertools import groupby
from operator import itemgetter
from random import Random

import polars as pl
import pytest

from g2audit_stream import Columns, compare, limits, sweep
from g2audit_stream.core import similar, spill
from g2audit_stream.core.recount import recount
from g2audit_stream.core.recount_parts import totals_of
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.reader import read_entity_map
from g2audit_stream.settings import load_settings
from tests import oracle
from tests.attributes.conftest import stored
from tests.helpers import frame
from tests.seeds import seeded

SMALL = 6000


def both_ways(monkeypatch, work, small=SMALL):
    """Its result or refusal, with its notes: in one part, and in many."""
    outcomes = []
    for limit in (10**9, small):
        monkeypatch.setattr(limits, "memory_bytes", limit)
        with warnings.catch_warnings(record=True, action="always") as notes:
            try:
                result = work()
            except BadInput as error:
                result = str(error)
        outcomes.append((result, sorted(str(each.message) for each in notes)))
    return outcomes


def sides(seed, count=3):
    """Alike but for some records. Each may have a giant entity."""
    chance = Random(seed)
    truth = {(chance.choice("AB"), f"r{n}"): chance.randrange(25) for n in range(80)}
    made = []
    for _ in range(count):
        giant = chance.choice([0, 0, 0.6])
        made.append(
            {
                record: "giant"
                if chance.random() < giant
                else f"e{entity if chance.random() < 0.85 else chance.randrange(40)}"
                for record, entity in chance.sample(list(truth.items()), chance.choice([70, 80]))
            }
        )
    return made


@seeded(4)
def test_counts_equal_the_oracles(seed, monkeypatch):
    monkeypatch.setattr(limits, "memory_bytes", SMALL)
    prior, newer = sides(seed, 2)
    found = compare(frame(prior), frame(newer), newer_matches_only=seed % 3 == 0)
    newer = oracle.completed(newer, prior) if seed % 3 == 0 else newer
    assert oracle.counts_of(found) == oracle.counts(prior, newer)

    rows = [(prior.get(each), newer.get(each), each[0] == "A") for each in prior | newer]
    rows = [(p and str(p), n and str(n), late) for p, n, late in rows]
    records = pl.DataFrame(rows, ["prior", "newer", "late"], orient="row")
    late = pl.col("late")
    assert totals_of(records.iter_slices(9), late) == recount(records, late).totals


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))[1:]


def findings(path):
    grouped = [(number, list(rows)) for number, rows in groupby(rows_of(path), itemgetter(0))]
    assert [int(number) for number, _ in grouped] == list(range(1, len(grouped) + 1))
    return sorted([row[1:] for row in rows] for _, rows in grouped)


@seeded(1)
def test_every_option_gives_what_one_part_does(seed, monkeypatch, tmp_path):
    prior, newer, before = map(frame, sides(seed))
    number = pl.col("RECORD_ID").str.slice(1).cast(int)
    newer = newer.with_columns(MATCH_KEY=pl.format("KEY{}", number % 3), town=number % 4)
    ends = prior.select(source_dataset_l="DATA_SOURCE", unique_id_l="RECORD_ID")
    other = prior.select(source_dataset_r="DATA_SOURCE", unique_id_r="RECORD_ID").reverse()
    labels = ends.hstack(other).head(30).with_columns(label=pl.int_range(30) % 2)
    files = {name: tmp_path / f"{name}.csv" for name in ("wrong_pairs", "broken", "id_map")}

    def work():
        found = compare(
            prior,
            newer,
            before=before,
            labels=labels,
            by="town,data-source,source-pair",
            sample="entities" if seed == 3 else None,
            report=tmp_path / "out",
            report_file=tmp_path / "out.md",
            pairs_per_entity=7,
            **files,
        )
        counts = {
            (category, name): (sub["COUNT"], len(sub["SAMPLE"]))
            for category, each in json.loads((tmp_path / "out.json").read_text())["AUDIT"].items()
            for name, sub in each["SUB_CATEGORY"].items()
        }
        tables = [line for line in (tmp_path / "out.md").read_text().splitlines() if "|" in line]
        written = [sorted(rows_of(path)) for path in files.values()]
        return vars(found), findings(tmp_path / "out.csv"), counts, written, tables

    whole, in_parts = both_ways(monkeypatch, work, 2 * SMALL)
    assert whole == in_parts and whole[0][1] and whole[0][3][0]


def test_the_order_of_parts_does_not_depend_on_entity_ids(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "memory_bytes", 3 * SMALL)
    orders = []
    for suffix in ("", "-renamed-at-some-length"):
        maps = (frame(side).with_columns(pl.col("CLUSTER_ID") + suffix) for side in sides(1, 2))
        compare(*maps, report=tmp_path / "out", wrong_pairs=tmp_path / "pairs.csv")
        orders.append(
            [[row[:5] for row in rows_of(tmp_path / f"{n}.csv")] for n in ("out", "pairs")]
        )
    assert orders[0] == orders[1]


ODD_ROWS = [
    *(b"NA,x1,", b"-1,x2,", b",x3,", b"3.0,x4,", b"x,x5,", b"x,x6,", b"1,r1,", b"99,r2,", b"7,,"),
    *(
        b'4,x7,"a\nb"',
        b'4,x8,"a\\"b\nc"',
        b'4,x9,"open',
        b"4,short",
        b"4,long,1,2",
        b"",
        b"4,x,\xe9",
    ),
    *(b"4,1.2E+17,", b"#N/A,y,", b"4,%s," % (b"z" * 1025), b"entity_id,record_id,town", b'4,"q",'),
]


@seeded(20)
def test_pieces_give_the_rows_notes_and_refusals_of_a_whole_file(seed, monkeypatch, tmp_path):
    chance, path, options = Random(seed), tmp_path / "map", {}
    lines = [b"%d,r%d,t" % (n % 9, n) for n in range(20)]
    for odd in chance.sample(ODD_ROWS, 2) * 2:
        lines.insert(chance.randrange(len(lines) + 1), odd)
    data = chance.choice([b"\n", b"\r\n"]).join([b"entity_id,record_id,town", *lines, b""])
    rows = [line.decode("latin-1").split(",")[:3] for line in lines if line.count(b",") > 1]
    table = pl.DataFrame(rows, ["entity_id", "record_id", "town"], orient="row")
    path.write_bytes(gzip.compress(data) if seed % 2 else data)
    if seed % 10 == 0:
        path.write_bytes(data.decode("latin-1").encode("utf-16"))
        options = {"encoding": "utf-16"}
    elif seed % 10 < 4:
        (table.write_ndjson, table.write_parquet, table.write_ipc)[seed % 10 - 1](path)

    def work():
        read = read_entity_map(path, Columns(**options), show="town")
        return read.records.rows(), sorted(read.attributes.rows())

    whole, in_pieces = both_ways(monkeypatch, work, 2500)
    assert whole == in_pieces


def test_attributes_are_loaded_a_piece_at_a_time(audit, monkeypatch, tmp_path):
    names = {f"r{n}": [f"name {n}"] for n in range(30)}
    audit.load("prior", frame({("", record): "1" for record in names}))
    lines = [f"{record},{name}\n" for record, [name] in names.items()]
    (tmp_path / "names.csv").write_text("".join(["record_id,name\n", *lines, lines[0]]))
    monkeypatch.setattr(limits, "memory_bytes", SMALL)
    monkeypatch.delattr(spill.Frames, "whole")
    assert audit.attributes.load(tmp_path / "names.csv", "name") == 30
    assert stored(audit) == names


@seeded(2)
def test_a_stored_audits_sheet_and_report_are_those_of_one_part(seed, audit, monkeypatch, tmp_path):
    prior, newer = map(frame, sides(seed, 2))
    chance, words = Random(seed), ["anna", "annabel", "johann", "john", "smith", "smythe"]
    names = [" ".join(chance.sample(words, 2)) for _ in range(len(newer))]
    audit.load("prior", prior)
    audit.load("newer", newer.with_columns(name=pl.Series(names)), show="name")
    monkeypatch.setattr(similar, "MOST", 5)

    def work():
        audit.sample(tmp_path / "sheet.csv", 6, seed=seed, candidates=3)
        audit.report(tmp_path / "report.md", by="name", show="name")
        lines = (tmp_path / "report.md").read_text().splitlines()
        return pl.read_csv(tmp_path / "sheet.csv").to_dict(as_series=False), [
            n for n in lines if "|" in n
        ]

    whole, in_parts = both_ways(monkeypatch, work, 2 * SMALL)
    assert whole == in_parts and any(whole[0][0]["CANDIDATE_FOR"]) and whole[0][1]


def test_a_match_list_says_that_it_cannot_keep_to_the_limit(monkeypatch):
    pairs = pl.DataFrame({"unique_id_l": range(100), "unique_id_r": range(1, 101)})
    whole, over = both_ways(monkeypatch, lambda: len(read_entity_map(pairs).records))
    assert whole[0] == over[0] == 101
    assert ["memory limit" in " ".join(notes) for _, notes in (whole, over)] == [False, True]


TERMINATED = """
import os, signal, sys
from g2audit_stream import cli
from g2audit_stream.formats import spreadsheet
from g2audit_stream.store.generations import Staging
def terminate(*_, **__):
    os.kill(os.getpid(), signal.SIGTERM)
spreadsheet._write_guarded = Staging.switch = terminate
cli.main()
"""


@pytest.mark.parametrize("command", ["export --side prior -o out.csv", "freeze"])
def test_sigterm_leaves_no_draft_and_no_table(command, audit, redis_url, tmp_path):
    for side in ("prior", "newer"):
        audit.load(side, frame("AB C"))
    tables = audit.store.call("KEYS", audit.store.keys.of("*:records"))
    arguments = [*command.split(), "--redis", redis_url, "--audit", audit.store.audit]
    done = subprocess.run([sys.executable, "-c", TERMINATED, *arguments], cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir()), audit.snapshot().status) == (143, [], "live")
    assert audit.store.call("KEYS", audit.store.keys.of("*:records")) == tables


def test_the_limit_is_a_setting(g2audit, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "memory_bytes", limits.memory_bytes)
    frame("AB C").write_csv("a.csv")
    (tmp_path / "s.toml").write_text('memory_limit = "2GiB"')
    command = "compare -p a.csv -n a.csv --config s.toml"
    assert (g2audit(command)[0], limits.memory_bytes) == (0, 2**31)
    monkeypatch.setenv("G2AUDIT_MEMORY_LIMIT", "1.5gb")
    assert (g2audit(command)[0], limits.memory_bytes) == (0, 15 * 10**8)
    assert (g2audit(f"{command} --memory-limit 300MB")[0], limits.memory_bytes) == (0, 3 * 10**8)
    assert (g2audit("load --prior a.csv --memory-limit 4GB")[0], limits.memory_bytes) == (0, 4e9)
    for bad in ("512", "lots", "''", "-1GB"):
        assert "250MB or more" in g2audit(f"{command} --memory-limit {bad}")[2]
    with pytest.raises(BadInput, match="250MB or more"):
        load_settings(memory_limit="1MB")


def test_compare_does_not_import_the_settings_and_reads_a_pipe(tmp_path):
    text = frame("AB C").write_csv()
    (tmp_path / "a.csv").write_text(text)
    command = [sys.executable, "-X", "importtime", "-m", "g2audit_stream", "compare", "--json"]
    command += ["-p", tmp_path / "a.csv", "-n", "/dev/stdin", "--memory-limit", "2GB"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert json.loads(done.stdout)["records"]["shared"] == 3
    assert "pydantic" not in done.stderr and " pyarrow" not in done.stderr


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@seeded(2)
def test_files_have_the_same_bytes_at_any_limit(seed, ending, audit, monkeypatch, tmp_path):
    # A row with such an id is quoted.
    odd = pl.col("RECORD_ID").replace(["r7", "r8"], ["r;=7", 'r,"8'])
    prior, newer, before = (frame(side).with_columns(odd) for side in sides(seed))
    audit.load("prior", prior)
    audit.load("newer", newer)
    files = {name: tmp_path / f"{name}.{ending}" for name in ("wrong_pairs", "broken", "id_map")}

    def work():
        compare(prior, newer, before=before, report=tmp_path / "out", **files)
        audit.export.report(tmp_path / "export")
        audit.export.wrong_pairs(tmp_path / f"pairs.{ending}")
        audit.export.entity_map("newer", tmp_path / f"newer.{ending}")
        return {path.name: path.read_bytes() for path in tmp_path.glob("*.*")}

    whole, in_parts = both_ways(monkeypatch, work, 2 * SMALL)
    assert whole == in_parts and len(whole[0]) == 9


PAIRS = pl.DataFrame({"unique_id_l": ["A"], "unique_id_r": ["B"], "match_probability": [0.9]})


@pytest.mark.parametrize(
    "work",
    [
        lambda: compare(frame("AB"), frame("AB")),
        lambda: sweep(frame("AB"), PAIRS),
        lambda: read_entity_map(frame("AB")),
    ],
)
def test_python_takes_the_limit_from_the_variable(work, monkeypatch):
    monkeypatch.setattr(limits, "memory_bytes", limits.memory_bytes)
    monkeypatch.setattr(limits, "memory_is_set", False)
    monkeypatch.setenv("G2AUDIT_MEMORY_LIMIT", "lots")
    with pytest.raises(BadInput, match="250MB or more"):
        work()
    monkeypatch.setenv("G2AUDIT_MEMORY_LIMIT", "300MB")
    work()
    assert limits.memory_bytes == 3 * 10**8
