"""What a file's cells are taken to mean, and how the reader says so."""

import gzip
import io
import json
import pickle
import random
import tarfile
import warnings
import zipfile
from pathlib import Path

import polars as pl
import pytest

import g2audit_stream
from g2audit_stream import Columns, InputWarning
from g2audit_stream.core import ids
from g2audit_stream.errors import BadInput, TooLarge
from g2audit_stream.formats.files import json_rows, markers
from g2audit_stream.formats.files.reader import read_entity_map
from tests.helpers import entity_map

pytestmark = pytest.mark.filterwarnings("ignore::g2audit_stream.InputWarning")

HEADER = "cluster_id,record_id"


def frame(entities, records=None):
    entities = entities.split() if isinstance(entities, str) else entities
    return pl.DataFrame({"cluster_id": entities, "record_id": records or range(len(entities))})


def entities_of(source, sample=False, **columns):
    """With `.` for a record that stands alone."""
    records = read_entity_map(source, Columns(**columns), sample=sample).records
    return " ".join(records.select(ids.entity_id_of(pl.col("entity")).fill_null("."))["entity"])


@pytest.fixture
def file(tmp_path):
    def write(content, name="map"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize(
    "marker", ["NA", "na", "N/A", "<NA>", "NULL", "null", r"\N", "NaN", "None", "-1", "-1.0"]
)
def test_markers(marker):
    with pytest.warns(InputWarning) as notes:
        assert entities_of(frame(f"1 1e+05 {marker} {marker}")) == "1 1e+05 . ."
    assert f"{marker!r} is read as blank, in 2 rows" in str(notes[0].message)
    with pytest.raises(BadInput) as error:
        entities_of(frame(f"a b {marker} {marker}"))
    assert f"Columns(alone=[{marker!r}])" in str(error.value)
    assert f"Columns(keep_ids=[{marker!r}])" in str(error.value)
    assert entities_of(frame(f"a b {marker} {marker}"), alone=marker) == "a b . ."
    assert entities_of(frame(f"a b {marker}")) == f"a b {marker}"


@pytest.mark.parametrize(
    ("given", "columns", "expected"),
    [
        ("NA NA", {}, ". ."),
        ("1 NA NULL -1", {}, "1 . . ."),
        ("-2 -1 3", {}, "-2 -1 3"),
        ("-2 -1 -1 3", {}, BadInput),
        ("1 2 x", {}, "1 2 x"),
        ("1 x x", {}, "1 x x"),
        ("1 2 x x y", {}, "1 2 x x y"),
        ("1 2 x x NA NA", {"alone": ["x"]}, "1 2 . . . ."),
        ("1 2 x x NA NA", {"alone": ["NA"]}, BadInput),
        ("0 0 1", {"alone": [0]}, ". . 1"),
        ("1.0 1.0 2", {}, "1.0 1.0 2"),
        ("1 1.0 1.1", {}, "1 1.0 1.1"),
        ("7 007", {}, "7 007"),
    ],
)
def test_only_a_sure_marker_is_read_as_blank(given, columns, expected):
    if expected is BadInput:
        with pytest.raises(BadInput, match="may mean no entity"):
            entities_of(frame(given), **columns)
    else:
        assert entities_of(frame(given), **columns) == expected


def test_a_look_at_the_first_rows_changes_no_verdict(monkeypatch):
    def verdict(entities):
        try:
            return entities_of(frame(entities))
        except BadInput as error:
            return str(error)

    chance = random.Random(1)
    for _ in range(100):
        entities = chance.choices(["1", "2", "3", "-1", "-7", "NA", "x", "long-id", "1.0"], k=6)
        with monkeypatch.context() as patch:
            patch.setattr(markers, "_PROBE_ROWS", 0)
            unhurried = verdict(entities)
        assert verdict(entities) == unhurried, entities


def test_a_sample_keeps_the_blanks_that_were_drawn(file):
    sheet = file(f"{HEADER},DRAWN\n1,a,1\n,b,2\n,c,\nNA,d,NA\nNA,e,1\n")
    read = read_entity_map(sheet, sample=True)
    assert read.records["record"].str.slice(1).to_list() == ["a", "b", "e"]
    assert len(read.drawn) == 4
    assert entities_of(frame("1 2 x NA"), sample=True, alone="x") == "1 2 ."
    with pytest.raises(BadInput, match="no record of the sample is labelled"):
        entities_of(frame("NA NA"), sample=True)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("cluster_id\n1\n\n1\n\n", "1 . 1 ."),
        ('cluster_id\n1\n""\n1\n', "1 . 1"),
        ("cluster_id,town\n1,a\n,\n\n1,b\n\n", "1 . 1"),
        ('{"cluster_id": 1}\n{"cluster_id": null}\n', "1 ."),
    ],
)
def test_an_empty_row_keeps_its_number(file, content, expected):
    assert entities_of(file(content), row_ids=True) == expected


def test_row_numbers_run_on_through_the_parts(file):
    file("cluster_id\n1\n2\n", "run/a")
    read = read_entity_map(file("cluster_id\n1\n", "run/b").parent, Columns(row_ids=True))
    assert read.records.equals(entity_map([("", "1", "1"), ("", "2", "2"), ("", "3", "1")]))


def test_a_partition_gives_the_data_source(file, tmp_path):
    for folder in ("source_dataset=a%3Ab/day=1", "source_dataset=__HIVE_DEFAULT_PARTITION__"):
        file(f"{HEADER}\n1,x\n", f"run/{folder}/part-0")
    for columns in (Columns(), Columns(data_source="source_dataset")):
        read = read_entity_map(tmp_path / "run", columns)
        assert read.records.equals(entity_map([("", "x", "1"), ("A:B", "x", "1")]))
    file("record_id\nx\n", "keyed/cluster_id=1/part-0")
    with pytest.raises(BadInput, match="partitioned by 'cluster_id'"):
        read_entity_map(tmp_path / "keyed")
    file("", "run/_temporary/0")
    with pytest.raises(BadInput, match="has not finished"):
        read_entity_map(tmp_path / "run")
    file("", "run/_delta_log/0.json")
    with pytest.raises(BadInput, match="Delta"):
        read_entity_map(tmp_path / "run/source_dataset=a%3Ab")


@pytest.mark.parametrize(
    "content",
    [
        " cluster_id | record_id \n------------+-----------\n 1 | a\n 2 | b\n(2 rows)\n\n",
        "cluster_id,record_id\r\n----------,---\r\n1,a\r\n2,b\r\n\r\n(2 rows affected)\r\n",
        f'{HEADER},address\n1,a,"12 Main St\nApt 4, Ash, IL"\n2,b,\n',
        '"cluster_id","record_id"\n"1","a",\n"2","b",\n',
        "cluster_id\trecord_id\n1\ta\t\n2\tb\t\n",
        'cluster_id|record_id|title\n1|a|"Hi\n2|b|\n',
        '{"cluster_id": 1, "id": "a", "x": NaN}\n{"cluster_id": 2, "id": "b", "x": "NaN"}\n',
    ],
    ids=["psql", "sqlcmd", "address", "last comma", "last tab", "lone quote", "nan"],
)
def test_look_alikes(file, content):
    expected = entity_map([("", "a", "1"), ("", "b", "2")])
    assert read_entity_map(file(content)).records.equals(expected)


def archive(kind, *names):
    data = io.BytesIO()
    if kind == "tar":
        with tarfile.open(fileobj=data, mode="w:gz") as tar:
            tar.addfile(tarfile.TarInfo("a.csv"))
    else:
        with zipfile.ZipFile(data, "w", kind) as zipped:
            for name in names:
                zipped.writestr(name, f"{HEADER}\n1,a\n")
    return data.getvalue()


REFUSED = {
    "stray quotes": (f'{HEADER},t\n1,1,"Hi\n1,2,b\n2,3,12"\n', "line 2: a quote .* up to line 4"),
    "a comma in each row": ("record_id,cluster_id,n\na,1,Li, Bo\nb,1,Wu, Al\n", "4 cells"),
    "cut tsv": ('cluster_id\trecord_id\n1\t"a"\n2\t"b', "line 3: a quoted cell is not closed"),
    "magellan": ("id,ltable_id,rtable_id,label\n0,1,2,0\n", "labelled pairs"),
    "numbered pairs": ("match_id,id1,id2,score\n0,1,2,0.9\n", "scored pairs"),
    "unknown columns": ("abt,buy\n1,2\n", "if each row is one record .* a pair of records, give"),
    "json by record": ('{\n"a": 1,\n"b": 1\n}', "one JSON object"),
    "json under a comment": ('// run 7\n{"cluster_id": 1, "id": 1}\n', "line 1: not JSON"),
    "json lists": ('[["a", "b"], ["c"]]', "row 1: a JSON array"),
    "json clusters": ('[{"cluster_id": 1, "members": ["a"]}]', "cluster's members"),
    "utf-16 with no mark": (f"{HEADER}\n1,a\n".encode("utf-16-le"), "encoding='utf-16'"),
    "tar": (archive("tar"), "a tar archive"),
    "two zipped": (archive(zipfile.ZIP_DEFLATED, "a.csv", "b.csv"), "holds 2 files"),
    "zipped with bzip2": (archive(zipfile.ZIP_BZIP2, "a.csv"), "does not use deflate"),
    "gzipped twice": (gzip.compress(gzip.compress(b"a")), "compressed twice"),
    "pickle": (pickle.dumps({}), "pickle"),
    "sqlite": (b"SQLite format 3\0", r"SQLite .* sqlite:///.* Query"),
    "duckdb": (b"\xec" * 8 + b"DUCK\xe7\x03\0\0", r"DuckDB .* duckdb:///.* Query"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals_name_the_cause(file, content, message):
    with pytest.raises(BadInput, match=message):
        read_entity_map(file(content))


def test_an_entity_map_may_have_columns_like_a_pairs(file):
    assert entities_of(file(f"{HEADER},id_1,id_2,z_isMatch\n5,a,1,2,1\n")) == "5"
    assert (
        entities_of(file("idGrupo,idCliente\n5,a\n"), entity="idGrupo", record="idCliente") == "5"
    )


@pytest.mark.parametrize(
    ("first", "bad", "error"),
    [
        (HEADER, "1,", BadInput),
        (HEADER, "1,a,b", BadInput),
        (HEADER, "#N/A,a", BadInput),
        (HEADER, "1," + "x" * 1025, TooLarge),
        ('{"cluster_id": 1, "id": 1}', '{"cluster_id": 1, "id": true}', BadInput),
        ('{"cluster_id": 1, "id": 1}', '{"cluster_id": 1}', BadInput),
        ('{"cluster_id": 1, "id": 1}', '{"id": 1}', BadInput),
        ('{"cluster_id": 1, "id": 1}', '{"cluster_id": 1', BadInput),
        ('{"entity_id": 1, "records": []}', '{"entity_id": null, "records": []}', BadInput),
    ],
    ids=lambda value: str(value)[:32],
)
def test_the_other_rows_with_a_fault_are_counted(file, monkeypatch, first, bad, error):
    monkeypatch.setattr(json_rows, "_CHUNK_OBJECTS", 2)
    paths = [file("\n".join([first, bad, bad, bad]), f"run/{name}") for name in "ab"]
    for path, more in ((paths[0], 2), (paths[0].parent, 5)):
        with pytest.raises(error, match=rf"a, line 2: .*\({more} more rows have this fault\)$"):
            read_entity_map(path)


def test_python_callers_get_the_notes_as_warnings(audit):
    truth, run = frame("1 1 NA", ["01", "2", "3"]), frame("1 1 2", ["1", "2", "3"])
    calls = {
        "'NA' is read as blank": lambda: audit.load("prior", truth),
        "'01' in the prior side and '1' in the newer side": lambda: audit.load("newer", run),
        "'1' in the newer side and '01' in the export": lambda: audit.verify_against(truth),
        "'01' in the prior data frame and '1' in": lambda: g2audit_stream.compare(truth, run),
    }
    for words, call in calls.items():
        with pytest.warns(InputWarning) as notes:
            call()
        assert any(words in str(note.message) for note in notes)
    with warnings.catch_warnings(action="error"):
        g2audit_stream.compare(run, run)


@pytest.mark.parametrize(
    ("one", "other"), [("98", "98.0"), ("150000", "1.5e+05"), ("9F-a", "9f-A"), ("\xe9", "e\u0301")]
)
def test_two_spellings_of_a_record_id_are_noted(one, other):
    with pytest.warns(InputWarning, match="look like one record"):
        g2audit_stream.compare(frame("1 1", ["a", one]), frame("1 1", ["a", other]))
    with warnings.catch_warnings(action="error"):
        g2audit_stream.compare(frame("1 1", ["a", one]), frame("1 1", ["a", f"{other}7"]))


def test_load_and_verify(g2audit):
    Path("a.txt").write_text("cluster_id\n1\n1\n2\nNA\n-1\n", "utf-16")
    Path("x.csv").write_text(f"{HEADER}\n1,1\n1,2\n2,3\nx,4\nx,5\n")
    assert "such as --encoding cp1252" in g2audit("load --prior a.txt")[2]
    for command in ("load --prior", "load --newer", "verify --against"):
        code, _, notes = g2audit(f"{command} a.txt --encoding utf-16 --row-ids")
        assert code == 0
        assert "Note: a.txt: the entity id 'NA' is read as blank" in notes
        assert "give --keep-id NA." in notes and "2 rows have a blank entity" in notes
        assert ("--sample" in notes) == (command == "load --prior")
    assert "give --alone x. If" in g2audit("verify --against x.csv")[2]
    assert g2audit("verify --against x.csv --alone x")[::2] == (0, "")
    _, out, notes = g2audit(
        "load --prior a.txt --encoding utf-16 --row-ids --sample entities --json"
    )
    assert json.loads(out)["records"]["shared"] == 3 and "not labelled" in notes
