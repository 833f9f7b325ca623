import json
import re
from collections import Counter
from math import comb
from pathlib import Path
from random import Random

import orjson
import pandas as pd
import polars as pl
import pytest

from g2audit_stream import Columns, InputWarning, compare
from g2audit_stream.core import ids
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.reader import read_entity_map, read_labels, read_scored
from tests import oracle
from tests.pairs.brute import clusters_at, components, entity_map, pair_frame, random_case
from tests.seeds import seeded

pytestmark = pytest.mark.filterwarnings("ignore::g2audit_stream.InputWarning")


@pytest.fixture
def file(tmp_path):
    def write(text, name="pairs"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def plain(record):
    return record.replace(ids.PART, ":").removeprefix(":")


def entities(source, **columns):
    """As text, such as `1 2 | 3`."""
    records = read_entity_map(source, Columns(**columns)).records
    groups = records.group_by("entity").agg("record")["record"]
    return " | ".join(sorted(" ".join(sorted(map(plain, group))) for group in groups))


def labels(source, **columns):
    rows = read_labels(source, Columns(**columns)).rows()
    return " ".join(sorted(f"{plain(a)}{'=' if same else '/'}{plain(b)}" for a, b, same in rows))


@seeded(30)
def test_a_match_list_equals_brute_force(seed):
    random = Random(seed)
    truth, scored = random_case(random)
    links = [pair[:2] for pair in scored]
    with pytest.warns(InputWarning) as notes:
        read = read_entity_map(pair_frame(links)).records
    expected = components(links)
    assert {plain(r): plain(entity) for r, entity, _ in read.rows()} == expected
    every = sum(comb(size, 2) for size in Counter(expected.values()).values())
    added = every - len({frozenset(link) for link in links if link[0] != link[1]})
    assert re.search(r"adds (\d+) pair", str(notes[0].message))[1] == str(added)

    threshold = random.choice(scored)[2]
    at, full = Columns(threshold=threshold), clusters_at(threshold, scored, truth)
    as_newer = compare(entity_map(truth), pair_frame(scored, "score"), newer_columns=at)
    assert oracle.counts_of(as_newer) == oracle.counts(truth, full)
    as_prior = compare(pair_frame(links), entity_map(truth))
    assert oracle.counts_of(as_prior) == oracle.counts(components(links, truth), truth)


def test_a_long_chain_in_any_order():
    names = pl.int_range(100_000, eager=True)
    for order in (names, names.shuffle(1)):
        chain = pl.DataFrame({"id_l": order[1:], "id_r": order[:-1]})
        assert read_entity_map(chain).records["entity"].unique().to_list() == ["0"]


def test_entity_ids_are_distinct_and_short():
    rows = [("A:B", "c", "x"), ("A", "B:c", "y"), ("A", "a" * 1024, "z"), ("A", "b", "w")]
    links = pl.DataFrame(rows, ["source_dataset_l", "id_l", "id_r"], orient="row")
    found = read_entity_map(links.with_columns(source_dataset_r=pl.lit("Z"))).records["entity"]
    assert sorted(found.unique().str.len_bytes()) == [3, 32, 32, 32]


SOURCES = "source_dataset_l,unique_id_l,source_dataset_r,unique_id_r"
MATCH_LISTS = {
    "leipzig": ('"idAbt","idBuy"\n1,7\n1,8\n', {}, "1 7 8"),
    "leipzig, saved by pandas": (",idAbt,idBuy\n0,1,7\n1,1,8\n", {}, "1 7 8"),
    "leipzig, scored": ("idAbt,idBuy,score\n1,7,1\n2,8,0\n", {"threshold": 1}, "1 7 | 2 | 8"),
    "two tables": ("D1|D2\n1|2\n2|2\n3|1\n", {"pair_sources": "a,b"}, "A:1 A:2 B:2 | A:3 B:1"),
    "one table": ("D1|D2\n1|2\n2|3\n", {"one_table": True}, "1 2 3"),
    "one source": ("id1,id2\n1,2\n2,3\n", {"constant_data_source": "a"}, "A:1 A:2 A:3"),
    "every pair listed": ("id1;id2\n1;2\n2;3\n3;1\n4;5\n", {}, "1 2 3 | 4 5"),
    "splink's names": ("unique_id_l,unique_id_r\n1,2\n2,3\n4,4\n", {}, "1 2 3 | 4"),
    "sources": (f"{SOURCES}\na,1,b,1\nb,2,a,3\n", {}, "A:1 B:1 | A:3 B:2"),
    "sources, renamed": (f"{SOURCES}\na,1,b,2\n", {"pair_sources": "x,y"}, "X:1 Y:2"),
    "sources, as given": (f"{SOURCES}\na,1,b,2\n", {"pair_sources": "b,a"}, "A:1 B:2"),
    "right named first": (f"{SOURCES}\na,1,b,2\n", {"pair": "unique_id_r,unique_id_l"}, "A:1 B:2"),
    "named": ("Title\n\nabt,buy\n1,7\n\nabt,buy\n", {"pair": ("ABT", "buy")}, "1 7"),
    "no header": ("1|2\n3|4\n", {"pair": "1,2"}, "1 2 | 3 4"),
    "pandas' header": (",0,1\n0,5,6\n", {"pair": "0,1"}, "5 6"),
    "attributes": ("_id,ltable_id,rtable_id,ltable_name,rtable_title\n0,1,2,x,y\n", {}, "1 2"),
    "other ids": ("unique_id_l,unique_id_r,tax_id_l,tax_id_r\n1,2,9,9\n3,4,9,9\n", {}, "1 2 | 3 4"),
    "declared": ("id1,id2,rule\n1,2,x\n", {"match_list": True}, "1 2"),
    "json": ('{"id_a": 1, "id_b": 2}\n{"id_a": 1, "id_b": 3.0}\n', {}, "1 2 3"),
    "a real Total": ("id1,id2\n1,2\nTotal,3\n", {"keep_ids": ["Total"]}, "1 2 | 3 Total"),
    "Total twice": ("id1,id2\nTotal,2\nTotal,3\n", {}, "2 3 Total"),
    "Total above": ("id1,id2\nTotal,2\n4,3\n", {}, "2 Total | 3 4"),
    "a real NA": ("id1,id2\nNA,2\n", {"keep_ids": ["NA"]}, "2 NA"),
    "threshold": ("id_l;id_r;score\n1;2;0,5\n3;4;4,9E-1\n", {"threshold": 0.5}, "1 2 | 3 | 4"),
    "weights": (
        "match_weight,match_probability,id_l,id_r\ninf,1,1,2\n2,0.8,3,4\n",
        {"threshold": 3, "score": "match_weight"},
        "1 2 | 3 | 4",
    ),
    "numbered score": (
        "1,2,.9\n3,4,.1\n",
        {"pair": "1,2", "score": "3", "threshold": 0.5},
        "1 2 | 3 | 4",
    ),
    "still a map": ("cluster_id,id\n1,2\n1,3\n", {"pair": "1,2"}, "2 3"),
}


@pytest.mark.parametrize(("text", "columns", "expected"), MATCH_LISTS.values(), ids=MATCH_LISTS)
def test_match_lists(file, text, columns, expected):
    assert entities(file(text), **columns) == expected


NO_SIDE = {
    "two tables?": ("idAbt,idBuy\n1,2\n2,3\n", {}, "1 id is in both.*one_table.*pair_sources"),
    "aligned tables": ("left_id,right_id\n1,1\n2,2\n", {}, "2 ids are in both columns"),
    "labels": ("ltable_id,rtable_id,label\n1,2,1\n", {}, "labelled pairs"),
    "labels, declared": ("id1,id2,label\n1,2,0\n", {"match_list": True}, "not labelled as a match"),
    "labels, as scores": ("id1,id2,label\n1,2,1\n", {"threshold": 1}, "labelled pairs"),
    "dedupe's labels": ('{"match": [[{"id": 1}, {"id": 2}]], "distinct": []}', {}, "labelled"),
    "scores": ("id1,id2,match_probability\n1,2,1\n", {}, "scored pairs.*threshold"),
    "a verdict": ("id_a,id_b,is_a_dup\n1,2,0\n", {}, "'is_a_dup' may say that some are no match"),
    "a verdict, y": ("id_x,id_y,y\n1,2,0\n", {}, "'y' may say"),
    "a verdict, named": ("p,q,r\n1,2,0\n", {"pair": "p,q"}, "'r' may say"),
    "a verdict, no header": ("1,2,0\n", {"pair": "1,2"}, "'column 3' may say"),
    "a verdict in some": ('{"id1": 1, "id2": 2}\n{"id1": 3, "id2": 4, "ok": 0}', {}, "'ok' may"),
    "no header": ("1|2\n3|4\n", {}, "no header.*pair='1,2'"),
    "a header": ("abt,buy\n1,2\n", {"pair": "1,2"}, "line 1: .* header.*pair='abt,buy'"),
    "ambiguous": ("tax_id_l,tax_id_r,own_id_l,own_id_r\n1,2,3,4\n", {}, "ambiguous"),
    "half a pair": (
        "id1,id2\n1,2\n3,\n4,\n",
        {},
        "line 3: left record '3' is paired with no.*1 more",
    ),
    "a marker": ("id1,id2\n1,NA\n2,NA\n", {}, "line 2: right record 'NA' looks like a missing"),
    "a total": ("id1,id2\n1,2\n3,4\nTotal,6\n,\n", {}, "line 4: 'Total' .* row of totals"),
    "a map's total": ("cluster,id\n1,2\n1,4\nGrand total:,6\n", {}, "line 4: .* row of totals"),
    "a source's total": (f"{SOURCES}\na,1,b,2\nTOTAL,1,,2\n", {}, "keep_ids=..TOTAL"),
    "rounded": ("id1,id2\n1,1.23457E+18\n", {}, "what a spreadsheet left"),
    "long": (f"id1,id2\n1,{'x' * 1025}\n", {}, "longer than"),
    "no score": ("id1,id2,score\n1,2,high\n", {"threshold": 1}, "line 2: score 'high' is not a"),
    "NaN": ("id1,id2,score\n1,2,NaN\n", {"threshold": 1}, "is not a number"),
    "no scores": ("id1,id2\n1,2\n", {"threshold": 1}, "no column of scores"),
    "a map": ("cluster_id,id\n1,2\n", {"threshold": 1}, "is for scored pairs"),
    "empty": ("id1,id2\n", {}, "no pairs"),
    "mixed sources": (f"{SOURCES}\na,1,b,2\nb,1,b,3\n", {"pair_sources": "x,y"}, "several data"),
    "one name": ("id1,id2\n1,2\n", {"pair_sources": "a,A"}, "two different names"),
}


@pytest.mark.parametrize(("text", "columns", "message"), NO_SIDE.values(), ids=NO_SIDE)
def test_what_is_no_side(file, text, columns, message):
    with pytest.raises(BadInput, match=message):
        entities(file(text), **columns)


def test_folders(file, tmp_path):
    for n, folder in enumerate(("label=0", "label=1")):
        file(f"id1,id2\n{n},x{n}\n", f"parted/{folder}/part.csv")
        file(f"id1,id2\n{n},x{n}\n", f"plain/{n}.csv")
    assert entities(tmp_path / "plain") == "0 x0 | 1 x1"
    with pytest.raises(BadInput, match="partitioned by 'label'"):
        entities(tmp_path / "parted")
    file("cluster_id,id\n1,2\n", "plain/2.csv")
    with pytest.raises(BadInput, match=r"2\.csv: it is an entity map"):
        entities(tmp_path / "plain")


def tupled(left, right):
    return {"__class__": "tuple", "__value__": [{"Id": left, "n": "x"}, {"Id": right, "n": None}]}


TRAINING = orjson.dumps({"distinct": [tupled(1, 2)], "match": [tupled("3", "4")]}).decode()
ZINGG = (
    "z_cluster,z_isMatch,id,z_zsource\nc,1,1,a\nd,0,3,a\nc,1,2,{0}\nd,0,4,{0}\ne,2,5,a\ne,2,6,a\n"
)
LABELS = {
    "splink": (
        f"{SOURCES},clerical_match_score\nb,1,a,1,0.5\na,1,a,2,.25\n",
        {},
        "A:1/A:2 A:1=B:1",
    ),
    "repeats": ("id_l,id_r,label\n1,2,1\n2,1,1\n1,2,0\n3,3,1\n4,5,\n", {}, "1/2 1=2"),
    "words": ("id1,id2,same\n1,2, Yes\n3,4,non-match\n5,6,unsure\n7,8,NA\n", {}, "1=2 3/4"),
    "leipzig": ("idAbt,idBuy,label\n1,7,1\n2,8,0\n", {}, "1=7 2/8"),
    "magellan": ("_id,ltable_id,rtable_id,label\n0,1,1,1\n", {"pair_sources": "a,b"}, "A:1=B:1"),
    "named": ("p,q,r\n1,2,0\n", {"pair": "p,q", "label": "r"}, "1/2"),
    "json": (
        '[{"id1": 1, "id2": 2, "label": true}, {"id1": 3, "id2": 4, "label": 0.0}]',
        {},
        "1=2 3/4",
    ),
    "zingg": (ZINGG.format("a"), {}, "1=2 3/4"),
    "zingg's link": (ZINGG.format("b"), {}, "A:1=B:2 A:3/B:4"),
    "dedupe": (TRAINING, {}, "1/2 3=4"),
    "in words": ("Unique Id L,Unique Id R,Label\n1,2,1\n2,3,0\n", {}, "1=2 2/3"),
}


@pytest.mark.parametrize(("text", "columns", "expected"), LABELS.values(), ids=LABELS)
def test_labels(file, text, columns, expected):
    assert labels(file(text), **columns) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id1,id2,label\n1,2,2\n", "line 2: label '2' is not 1, 0"),
        ("id1,id2,match_probability\n1,2,1\n", "no column of labels"),
        ("id1,id2\n1,2\n", "no column of labels"),
        ("id1,id2,label,gold\n1,2,1,0\n", "label column is ambiguous"),
        ("id1,id2,label\n1,2,?\n", "no pair of two records is labelled"),
        ("ltable_id,rtable_id,label\n1,1,0\n", "in both columns"),
        ("cluster_id,record_id\n1,2\n", "an entity map"),
        ("a,b\n1,2\n", "no two columns of record ids"),
        ("z_cluster,z_isMatch,id\n1,1,1\n", "z_cluster '1' is not two rows"),
        ("z_cluster,z_isMatch,name\n1,1,1\n", "name the column of record ids"),
        (TRAINING.replace("Id", "key"), "pair 1: which of 'key', 'n' is the record id"),
        ('{"match": [[1]], "distinct": []}', "pair 1: it is not two records"),
    ],
)
def test_what_is_no_labels(file, text, message):
    with pytest.raises(BadInput, match=message):
        labels(file(text))


def test_unsure_labels_are_counted(file):
    with pytest.warns(InputWarning, match="1 pair is unsure or unlabelled, and left out"):
        labels(file(ZINGG.format("a")))


def test_frames_and_typed_files(tmp_path):
    frame = pl.DataFrame({"id_l": [1, 3], "id_r": [2.0, 4.0], "label": [True, False]})
    frame = frame.with_columns(score=pl.Series([0.9, 0.1], dtype=pl.Float32))
    frame.write_parquet(tmp_path / "p")
    frame.write_ipc(tmp_path / "f")
    frame.write_ndjson(tmp_path / "j")
    frame.with_columns(score=pl.Series([0.9, 0.1])).write_excel(tmp_path / "x.xlsx")
    pandas = pd.DataFrame(frame.to_dict(as_series=False)).astype({"score": "float32"})
    for source in (frame, frame.lazy(), pandas, *tmp_path.iterdir()):
        assert labels(source) == "1=2 3/4"
        assert read_scored(source)["score"].to_list() == [0.9, 0.1]
    frame[:, :2].write_excel(tmp_path / "bare.xlsx", include_header=False)
    assert entities(tmp_path / "bare.xlsx", pair="1,2") == "1 2 | 3 4"
    pl.DataFrame({"id1": ["1", "Total"], "id2": [2, 2]}).write_excel(tmp_path / "sums.xlsx")
    with pytest.raises(BadInput, match=r"row 3: .* row of totals"):
        entities(tmp_path / "sums.xlsx")


TABLES = {
    "truth.csv": "idAbt,idBuy\n1,7\n2,8\n",
    "run.csv": "cluster_id,source_dataset,unique_id\n1,abt,1\n1,buy,7\n2,abt,2\n3,buy,8\n3,buy,9\n",
}


def test_two_tables_meet_a_result_by_its_names(command):
    sides = "compare --json -p truth.csv -n run.csv"
    for flags in ("", "--pair-sources abt,by"):
        refusal = command(f"{sides} {flags}", TABLES).refusal
        assert "'BUY')" in refusal and "--prior-pair-sources LEFT,RIGHT" in refusal
    assert command(f"{sides} --pair-sources abt,buy").counts == (5, 0, 2, 2, 1)


def test_splinks_labels_name_a_table_that_its_result_does_not(command):
    files = {"labels.csv": f"{SOURCES},label\nt,1,t,2,1\n", "run.csv": "cluster_id,id\n1,1\n1,2\n"}
    outcome = command("compare --json --labels labels.csv -n run.csv", files)
    assert outcome.figures["scores"]["labelled"]["true_positive"] == 1
    assert "'T', is ignored" in outcome.err


def test_a_loaded_list_is_matches_only(command, audit):
    loaded = command("load --prior truth.csv --pair-sources abt,buy", TABLES)
    assert "2 pairs, in 2 entities" in loaded.err
    Path("scored.csv").write_text(
        f"{SOURCES},score\nabt,1,buy,7,.9\nabt,3,buy,9,.9\nabt,1,buy,9,.1"
    )
    assert command("load --newer scored.csv --threshold 0.5 --json").counts == (6, 0, 2, 2, 1)
    assert audit.snapshot().matches_only == ["prior", "newer"]
    assert audit.verify().mismatches == []
    assert "count twice" not in loaded.err
    assert "the prior side (none) than in" in command("load --prior truth.csv").err
    assert "a sample is an entity map" in command("load --prior truth.csv --sample records").refusal


def test_a_threshold_is_for_those_runs_that_have_scores(g2audit):
    Path("map.csv").write_text("cluster_id,unique_id\n1,a\n1,b\n1,c\n")
    Path("list.csv").write_text("unique_id_l,unique_id_r\na,b\nb,c\n")
    Path("scored.csv").write_text("unique_id_l,unique_id_r,match_probability\na,b,0.9\nb,c,0.1\n")
    command = "compare -p map.csv --threshold 0.5 --json"
    runs = json.loads(g2audit(f"{command} -n scored.csv -n list.csv -n map.csv")[1])
    found = {run["newer"]: run["pairs"]["common"] for run in runs}
    assert found == {"scored.csv": 1, "list.csv": 3, "map.csv": 3}
    for flags, count in (
        ("--before map.csv -n scored.csv", "true_lost"),
        ("--before scored.csv -n map.csv", "true_gained"),
    ):
        assert json.loads(g2audit(f"{command} {flags}")[1])["change"][count] == 2
    for flags in ("-n map.csv", "-n map.csv -n list.csv", "--before map.csv -n map.csv"):
        code, _, err = g2audit(f"{command} {flags}")
        assert code == 2 and "--threshold X is for scored pairs" in err


@pytest.mark.parametrize(("threshold", "is_noted"), [(90, True), (-3, True), (0.1, False)])
def test_a_threshold_on_another_scale_than_the_scores_is_noted(file, threshold, is_noted):
    """Splink writes a weight and a probability, and the probability is read."""
    text = "unique_id_l,unique_id_r,match_weight,match_probability\n1,2,2,0.8\n2,3,-2,0.2\n"
    with pytest.warns(InputWarning) as notes:
        entities(file(text), threshold=threshold)
    said = " ".join(str(each.message) for each in notes)
    assert ("scores are from 0.2 to 0.8" in said) == is_noted
