import csv
import io

import polars as pl
import pytest

from g2audit_stream.errors import BadInput
from g2audit_stream.formats import spreadsheet
from g2audit_stream.formats.files.reader import read_entity_map
from g2audit_stream.formats.files.writer import write_entity_map, write_table
from tests.helpers import entity_map, frame

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\uff1d1", '=X("a,b")', "=a\nb", "x;=1", "x\t=1"]
OTHERS = ["'", "'=1+1", "''=1", "'007", "-5", "NA", "1.5E+18", "#N/A", "a\x1eb", "a\rb", '"', "é"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("texts", [FORMULAS, OTHERS, FORMULAS + OTHERS])
def test_ids_come_back_unchanged(tmp_path, suffix, texts):
    records = entity_map([(text, text, text) for text in texts] + [("", "alone", None)])
    records = records.with_columns(match_key=pl.lit("-DOB"))
    path = tmp_path / f"map{suffix}"
    write_entity_map(records.with_columns(DRAWN=1), path)
    found = read_entity_map(path)
    assert found.records.equals(records)
    assert found.drawn.to_list() == records["record"].to_list()


def test_no_cell_starts_a_formula(tmp_path):
    path = tmp_path / "sheet.csv"
    spreadsheet.write_csv(pl.DataFrame({"note": [*FORMULAS, "\t=1", "-5"]}), path)
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(path.read_text()), delimiter=separator)
        cells = [cell.strip() for row in rows for cell in row]
        assert len(cells) == len(FORMULAS) + 3
        assert [cell for cell in cells if cell[0] in "=+-@\uff1d"] == ["-5"]


def test_apostrophes_in_other_files_are_kept(tmp_path):
    path = tmp_path / "theirs.csv"
    path.write_text("cluster_id,record_id\n1,'=1+1\n1,=1+1\n1,'007 \n")
    expected = entity_map([("", text, "1") for text in ("'=1+1", "=1+1", "'007")])
    assert read_entity_map(path).records.equals(expected)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "map.csv"
    path.write_text("old")
    with pytest.raises(pl.exceptions.ComputeError):
        spreadsheet.write_csv(pl.DataFrame({"nested": [[1]]}), path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]
    with pytest.raises(BadInput, match=r"cannot write .*No such file"):
        spreadsheet.write_csv(pl.DataFrame({"a": [1]}), tmp_path / "absent" / "map.csv")


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "map.csv"
    path.touch(0o600)
    write_entity_map(entity_map([("crm", "a", "1")]), path)
    assert path.read_text() == "CLUSTER_ID,DATA_SOURCE,RECORD_ID,MATCH_KEY\n1,CRM,a,\n"
    assert path.stat().st_mode & 0o777 == 0o600


def test_parquet_does_not_depend_on_where_frames_were_cut(tmp_path):
    rows = pl.select(text=pl.int_range(100_000).cast(str).str.zfill(600))
    for size in (700, 9000):
        write_table(rows.iter_slices(size), tmp_path / f"{size}.parquet")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize("command", ["sample", "export --side newer"])
@pytest.mark.parametrize("name", ["s.xlsx", "s.ODS"])
def test_a_workbooks_name_is_refused(audit, g2audit, tmp_path, command, name):
    audit.load("newer", frame("AB"))
    code, _, errors = g2audit(f"{command} -o {name}")
    assert (code, "name a .csv file" in errors, (tmp_path / name).exists()) == (2, True, False)
