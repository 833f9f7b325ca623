import gzip
import json
import random
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from g2audit_stream import limits
from g2audit_stream.core import ids
from g2audit_stream.errors import BadInput, TooLarge
from g2audit_stream.formats.files import delimited, json_rows
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.locations import matching
from g2audit_stream.formats.files.reader import read_entity_map
from tests.helpers import entity_map

pytestmark = pytest.mark.filterwarnings("ignore::g2audit_stream.InputWarning")

BIG = "1234567890123456789"
HEADER = "CLUSTER_ID,DATA_SOURCE,RECORD_ID\n"
BODY = f"1,CRM,007\n1,WEB,NA\n,CRM,{BIG}\n"
CSV = HEADER + BODY
RECORDS = [("CRM", "007", "1"), ("WEB", "NA", "1"), ("CRM", BIG, None)]
EXPECTED = entity_map(RECORDS).rows()
OBJECTS = [{"entity_id": e, "data_source": s, "record_id": r} for s, r, e in RECORDS]


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


@pytest.fixture
def read(tmp_path):
    def read(content, **columns):
        path = tmp_path / "map"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_entity_map(path, Columns(**columns))

    return read


SAME = {
    "plain": CSV,
    "tabs": CSV.replace(",", "\t"),
    "semicolons": "sep=;\n" + CSV.replace(",", ";"),
    "pipes": CSV.replace(",", "|"),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "carriage returns": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "title": 'Truth set, 5" edition\n\n' + CSV,
    "empty rows": CSV.replace("\n", "\n\n,,\n \n"),
    "padded": CSV.replace(",", " , "),
    "space before quotes": CSV.replace(",CRM", ', "CRM"'),
    "letter case": "Cluster Id,data-source,recordId\n" + BODY.replace("CRM", "crm"),
    "separator ends rows": HEADER + BODY.replace("\n", ",\n"),
    "joined files": CSV + "\ufeff" + CSV,
    "other cells": CSV.replace("\n", ',"a,\n""b"""\n'),
    "huge cell": HEADER.replace("\n", ",JSON_DATA\n") + BODY.replace("\n", f",{'x' * 200_000}\n\n"),
    "gzip": gzip.compress(CSV.encode()),
    "splink": "cluster_id,source_dataset,unique_id\n" + BODY,
    "zingg": "z_cluster,z_zsource,id\n" + BODY,
    "dedupe": "Cluster ID,source file,Id\n" + BODY,
    "aws": "MatchID,InputSourceARN,RecordId\n" + BODY,
    "json lines": lines(*OBJECTS),
    "json numbers": lines(*OBJECTS).replace('"1"', "1").replace(f'"{BIG}"', BIG),
    "json floats": lines(*OBJECTS).replace('"1"', "1.0", 1),
    "json keys vary": "\ufeff\n" + lines(*OBJECTS).replace("record_id", "RECORD_ID", 1),
    "json array": json.dumps(OBJECTS, indent=2),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_spelling_gives_the_same_records(read, content):
    found = read(content)
    assert found.records.schema == ids.ENTITY_MAP
    assert found.records.rows() == EXPECTED
    assert found.related is None and found.drawn is None


@pytest.mark.parametrize("kind", ["plain", "windows", "title", "gzip", "json numbers"])
def test_regular_files_are_read_by_polars_alone(read, monkeypatch, kind):
    monkeypatch.delattr(delimited, "_read_by_line")
    monkeypatch.delattr(json_rows, "_flat")
    assert read(SAME[kind]).records.rows() == EXPECTED


@pytest.mark.parametrize("odd", ["a b", " a", "a\u00a0", "é", "ß", "a\x1eb", "\x1b", "a\x7f", "az"])
def test_ids_are_tidied_as_everywhere_else(odd):
    records = [("CRM", odd, "1"), (odd, "x", "2"), ("CRM", "y", odd), (None, "z", "")]
    frame = pl.DataFrame(records, ["data_source", "record_id", "entity_id"], orient="row")
    assert read_entity_map(frame).records.equals(entity_map(records))


REFUSED = {
    "empty": ("", "holds no records"),
    "header only": (HEADER, "holds no records"),
    "two entities": (CSV + "\n2,crm,007\n", r"line 6: record 'CRM 007' .* '2' here .* line 2"),
    "alone and not": (CSV + ",CRM,007\n", "line 5: .* two entities"),
    "short row": (CSV + "2,CRM", "line 5: 2 cells where the header has 3"),
    "short row, spare column": ('cluster_id,record_id,x\n1,a,",,"\n2,b\n', "line 3: 2 cells"),
    "long row, spare column": ("cluster_id,record_id,x\n1,a,x\n2,b,c,x\n", "line 3: 4 cells"),
    "long row ending empty": ("cluster_id,record_id,x\n1,a,\n2,b,c,\n", "line 3: 4 cells"),
    "open quote": (HEADER + '1,CRM,"a\n2,CRM,b\n', "line 2: a quoted cell is not closed"),
    "after a tall cell": (HEADER + '1,CRM,"a\nb"\n2,CRM,\n', "line 4: entity '2' has no record id"),
    "only a source": (CSV + ",CRM, \n", "line 5: data source 'CRM' has no record id"),
    "ambiguous": ("CLUSTER_ID,ENTITY_ID,RECORD_ID\n1,2,3\n", "line 1: the entity column is ambig"),
    "column twice": ("CLUSTER_ID,RECORD_ID,RECORD_ID\n1,2,3\n", "record column is ambiguous"),
    "unknown columns": ("Title\ngroup,key\n1,2\n", "line 2: no entity column among 'group', 'key'"),
    "rounded": (CSV + "1.23457E+18,CRM,b\n", r"line 5: entity '1.23457E\+18' .* spreadsheet"),
    "failed lookup": (CSV + "#N/A,CRM,b\n", "line 5: entity '#N/A' .* spreadsheet"),
    "latin-1": ((CSV + "2,CRM,é\n").encode("latin-1"), "line 5: the text is not UTF-8"),
    "cut gzip": (gzip.compress(CSV.encode())[:-6], "cut short"),
    "cut parquet": (b"PAR1 and no more", "cut short"),
    "cut workbook": (b"PK\x03\x04 and no more", "damaged or cut short"),
    "cut json": (lines(*OBJECTS)[:-5], "line 3: not JSON"),
    "json without entity": (lines(*OBJECTS, {"record_id": 1}), "line 4: no entity key"),
    "json list id": (lines(*OBJECTS).replace('"NA"', "[1]"), "line 2: record .* neither text"),
    "json rounded": (lines(*OBJECTS).replace('"NA"', "1.2e18"), "line 2: .* lost digits"),
    "no members asked for": (lines({"RESOLVED_ENTITY": {"ENTITY_ID": 1}}), "line 1: RECORDS is"),
    "half a draw": ("cluster_id,record_id,drawn\n1,a,0.5\n", "line 2: drawn '0.5' is not a whole"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_faults_are_refused_with_their_place(read, content, message):
    with pytest.raises(BadInput, match=message) as error:
        read(content)
    assert "\n" not in str(error.value)


def test_limits(read):
    longest = "é" * (limits.ID_BYTES // 2)
    assert read(f"{HEADER}1,CRM,{longest}\n").records.height == 1
    with pytest.raises(TooLarge, match="line 2: the record is longer"):
        read(f"{HEADER}1,CRM,{longest}x\n")
    with pytest.raises(TooLarge, match="draws"):
        read("cluster_id,record_id,drawn\n1,a,999999999\n")


def test_named_columns_win(read):
    content = "ENTITY_ID,group,RECORD_ID,key,why\n9,1,x,a,+NAME\n"
    found = read(content, entity="Group", record="key", match_key="why", constant_data_source="crm")
    assert found.records.rows() == [(f"CRM{ids.PART}a", "1", "NAME")]
    with pytest.raises(BadInput, match="no column 'src'"):
        read(content, data_source="src")


def test_draws(read):
    found = read("cluster_id,record_id,DRAWN\n1,a,2\n1,b,\n2,c,1.0\n2,d,0\n1,a,2\n")
    assert found.drawn.to_list() == [ids.PART + record for record in "aac"]


SENZING_CSV = """RESOLVED_ENTITY_ID,RELATED_ENTITY_ID,MATCH_LEVEL,MATCH_KEY,DATA_SOURCE,RECORD_ID
7,0,0,"","CRM","a"
7,9,3,"+NAME-DOB","CRM","c"
RESOLVED_ENTITY_ID,RELATED_ENTITY_ID,MATCH_LEVEL,MATCH_KEY,DATA_SOURCE,RECORD_ID
7,0,1,"+NAME+DOB","CRM","b"
"""
MEMBERS = [
    {"DATA_SOURCE": "CRM", "RECORD_ID": "a", "MATCH_KEY": ""},
    {"DATA_SOURCE": "CRM", "RECORD_ID": "b", "MATCH_KEY": "+NAME+DOB"},
]
SENZING_JSON = lines(
    {
        "RESOLVED_ENTITY": {"ENTITY_ID": 7, "RECORDS": MEMBERS},
        "RELATED_ENTITIES": [
            {"ENTITY_ID": 9, "MATCH_KEY": "+NAME-DOB", "RECORDS": [{"RECORD_ID": "c"}]}
        ],
    },
    {"RESOLVED_ENTITY": {"ENTITY_ID": 8, "RECORDS": []}},
)
ENTITY_7 = [(f"CRM{ids.PART}a", "7", None), (f"CRM{ids.PART}b", "7", "NAME+DOB")]


@pytest.mark.parametrize("export", [SENZING_CSV, SENZING_JSON], ids=["csv", "json"])
def test_senzing_relationships_are_not_members(read, export):
    found = read(export)
    assert found.records.rows() == ENTITY_7
    assert found.related.rows() == [("7", "9", "NAME-DOB")]


def test_whole_entity_events(read):
    assert read(lines({"entity_id": 7, "records": MEMBERS})).records.rows() == ENTITY_7


def test_folder_of_parts(tmp_path):
    parts = {"part-0": CSV, "part-1": "", "part-2": HEADER, "_SUCCESS": "{", ".part-0.crc": "{"}
    for name, content in parts.items():
        (tmp_path / name).write_text(content)
    assert read_entity_map(tmp_path).records.rows() == EXPECTED
    (tmp_path / "part-3").write_text(HEADER + "5,WEB,NA\n")
    with pytest.raises(BadInput, match=r"part-3, line 2: .*part-0, line 3"):
        read_entity_map(tmp_path)
    (tmp_path / "success").mkdir()
    with pytest.raises(BadInput, match=r"holds folders \('success'\)"):
        read_entity_map(tmp_path)
    with pytest.raises(BadInput, match=r"cannot read .*absent: No such file"):
        read_entity_map(tmp_path / "absent")


NUMBERS = {"cluster_id": [17.0, float("nan")], "unique_id": [int(BIG), -3]}


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pd.DataFrame])
def test_numbers_in_frames_become_exact_text(make):
    expected = entity_map([("", BIG, "17"), ("", "-3", None)])
    assert read_entity_map(make(NUMBERS)).records.equals(expected)
    with pytest.raises(BadInput, match=r"row 2: entity .* lost digits"):
        read_entity_map(make(NUMBERS | {"cluster_id": [1.0, 2.0**53]}))


def test_pandas_types():
    frame = pd.DataFrame(
        {
            "cluster_id": pd.array([int(BIG), None], "Int64"),
            "unique_id": ["007", 7.0],
            "source_dataset": pd.Categorical(["a", None]),
        }
    )
    assert read_entity_map(frame).records.equals(entity_map([("A", "007", BIG), ("", "7", None)]))


def test_parquet(tmp_path):
    path = tmp_path / "map[1].parquet"
    pl.DataFrame(OBJECTS).with_columns(pl.col("entity_id").cast(pl.Float32)).write_parquet(path)
    assert read_entity_map(path).records.rows() == EXPECTED
    pl.DataFrame(OBJECTS).with_columns(entity_id=pl.lit(2**24, pl.Float32)).write_parquet(path)
    with pytest.raises(BadInput, match="lost digits"):
        read_entity_map(path)


def workbook(path, *sheets):
    with xlsxwriter.Workbook(path) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows, 1):
                sheet.write_row(number, 1, row)
    return path


def test_workbooks(tmp_path):
    path = tmp_path / "map.xlsx"
    rows = [["Truth set"], HEADER.strip().split(","), [1, "CRM", "007"], [], ["1", "WEB", "NA"]]
    workbook(path, [["Notes"]], [*rows, [None, "CRM", BIG]], [])
    assert read_entity_map(path).records.rows() == EXPECTED
    with pytest.raises(BadInput, match=r"row 7: record .* Excel rounds"):
        read_entity_map(workbook(path, [*rows, [None, "CRM", int(BIG)]]))
    with pytest.raises(BadInput, match="both have the columns"):
        read_entity_map(workbook(path, rows, rows))


def test_merged_cells(tmp_path):
    def entities(*more):
        with xlsxwriter.Workbook(tmp_path / "map.xlsx") as book:
            book.add_worksheet("Notes").merge_range("B6:B7", "other")
            sheet = book.add_worksheet()
            sheet.merge_range("B2:C2", "Title")
            sheet.write_row("B3", ["cluster_id", "record_id"])
            sheet.write_column("C4", list("abcdef"))
            for cells, value in [("B4:B6", 1), ("B8:B9", 2), *more]:
                sheet.merge_range(cells, value)
        return read_entity_map(tmp_path / "map.xlsx").records["entity"].to_list()

    assert entities() == ["1", "1", "1", "\x1ed", "2", "2"]
    with pytest.raises(BadInput, match="row 10: the record id is merged with the cell to its left"):
        entities(("B10:C10", "Checked"))


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!"])
def test_a_failed_formula_in_place_of_an_id_is_refused(tmp_path, read, error):
    def read_with_error(sheet, cell):
        with xlsxwriter.Workbook(tmp_path / "map.xlsx") as book:
            sheets = {name: book.add_worksheet(name) for name in ("Notes", "Truth & <more>")}
            for number, row in enumerate([HEADER.strip().split(","), *map(_as_in_csv, RECORDS)]):
                sheets["Truth & <more>"].write_row(number + 1, 25, row)
            sheets[sheet].write_formula(cell, "=VLOOKUP(1,A:A,2)", None, error)
        return read_entity_map(tmp_path / "map.xlsx").records.rows()

    with pytest.raises(BadInput, match=r"line 2: entity .* in place of an id"):
        read(f"{HEADER}{error},CRM,1\n")
    assert read(f"{HEADER}'{error} ,CRM,1\n").records["entity"].to_list() == [error]
    assert read_with_error("Notes", "Z5") == EXPECTED
    for cell in ("Z1", "AC5", "Y5"):
        assert read_with_error("Truth & <more>", cell) == EXPECTED
    for cell, words in {
        "Z5": "5: the entity id",
        "AA4": "4: the data source",
        "AB3": "record id",
    }.items():
        with pytest.raises(BadInput, match=f"{words} is an error"):
            read_with_error("Truth & <more>", cell)


def _as_in_csv(record):
    return (record[2], *record[:2])


def test_polars_takes_a_file_only_where_the_csv_module_agrees(read, monkeypatch):
    def outcome(content):
        try:
            return read(content).records.rows()
        except BadInput as error:
            return str(error)

    chance = random.Random(1)
    cells = ["a", "b", "7", "x^", "", '""', '"c,d"', '"e""f"'] * 4
    cells += ['"g"h"i"', 'j"k', '"l\nm"', ' "n"', '"o', '"p""', '""q""', " "]
    for _ in range(150):
        end = chance.choice(["\n", "\r\n"])
        rows = [chance.choices(cells, k=chance.choice([3] * 9 + [1, 2, 4])) for _ in range(2)]
        content = end.join(["cluster_id,record_id,x", *map(",".join, rows)])
        content += end * chance.randrange(3)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_read_regular", lambda *_: None)
            by_line = outcome(content)
        assert outcome(content) == by_line, content


def test_numbers_in_the_names_of_parts_are_sorted_as_numbers(tmp_path):
    names = [tmp_path / f"part.{n}.csv" for n in range(1, 13)]
    for n, path in enumerate(names, 1):
        path.write_text(f"cluster_id,name\n{n},x\n")
    read = read_entity_map(tmp_path, Columns(row_ids=True)).records
    assert dict(read.select("record", "entity").rows()) == {
        f"\x1e{n}": str(n) for n in range(1, 13)
    }
    assert matching(str(tmp_path / "part.*")) == list(map(str, names))


@pytest.mark.parametrize("kind", ["parquet", "objects"])
def test_a_decimal_id_keeps_its_scale_as_in_events(kind, tmp_path):
    texts = "0.00", "7.00", "7.50", "100.00", "-10.05"
    numbers = list(map(Decimal, texts))
    source = pl.DataFrame({"cluster_id": numbers, "record_id": numbers})
    if kind == "parquet":
        source.write_parquet(source := tmp_path / "map.parquet")
    else:
        source = source.to_pandas()
    expected = {f"\x1e{text}": text for text in texts}
    assert dict(read_entity_map(source).records.select("record", "entity").rows()) == expected
