"""Ways in which a labelled sample could give a wrong estimate unnoticed."""

import polars as pl
import pytest

from g2audit_stream import BadInput, InputWarning, compare
from tests.helpers import assignments, frame

HEADER = "CLUSTER_ID,DATA_SOURCE,RECORD_ID,DRAWN\n"


@pytest.fixture
def refusals(g2audit, tmp_path):
    """What `load` and `compare` each say of a sheet, against the entities ABC and D."""
    frame("ABC D").with_columns(DATA_SOURCE=pl.lit("CRM")).write_csv("run.csv")
    assert g2audit("load --newer run.csv")[0] == 0

    def run(rows, flags=""):
        (tmp_path / "sheet.csv").write_text(HEADER + rows)
        for command in ("load --prior sheet.csv", "compare -p sheet.csv -n run.csv"):
            code, _, errors = g2audit(f"{command} {flags}")
            assert code == 2
            yield errors.splitlines()[-1]

    return run


@pytest.mark.parametrize("candidate", ["", ",CRM,A,\n"])
def test_a_sheet_must_be_declared_a_sample(refusals, candidate):
    for refusal in refusals(f"1,CRM,A,1\n1,CRM,B,\n{candidate}"):
        assert "give --sample records" in refusal and "remove that column" in refusal
    with pytest.raises(BadInput, match="give sample='records'"):
        compare("sheet.csv", "run.csv")


def test_a_record_in_two_sampled_entities_makes_them_one(refusals):
    for refusal in refusals("1,CRM,A,1\n1,CRM,D,\n2,CRM,D,1\n", "--sample records"):
        assert "give all the rows of both one id" in refusal and "Keep one row" not in refusal


def test_a_row_added_without_its_data_source_is_refused(refusals, audit):
    for refusal in refusals("1,CRM,A,1\n1,,D,\n", "--sample records"):
        assert "record 'D' with no data source (1 in all)" in refusal
    audit.send({"record_id": "X", "entity_id": 9})  # so such records exist
    assert audit.load("prior", "sheet.csv", sample="records").records.only_prior == 1
    with pytest.warns(InputWarning, match="record 'D' with no data source"):
        audit.load("newer", "run.csv")


def test_the_caveat_counts_the_pairs_left_out_as_late(audit):
    audit.load("prior", frame("AB"), sample="entities", labelled_at="1h")
    excused = audit.send(assignments("ABXYZ"))
    assert excused.scores.estimated.precision == 1
    assert "leaves out 6 pairs" in excused.caveat and "without --labelled-at" in excused.caveat
    assert "whole newer side" not in excused.caveat
    counted = audit.load("prior", frame("AB"), sample="entities")
    assert counted.scores.estimated.precision == 1 / 4
    assert "whole newer side" in counted.caveat and "late" not in counted.caveat


def test_a_sheets_entity_ids_survive_a_spreadsheet(audit, tmp_path):
    names = ["1.1", "1.10", "7", "007", "1e1", "10", "-0.5", "-0.50", "1" * 20, "1" * 19 + "2"]
    records = [f"r{n}" for n in range(2 * len(names))]
    audit.load("newer", pl.DataFrame({"cluster_id": names * 2, "record_id": records}))
    audit.sample(path := tmp_path / "sheet.csv", 200)
    sheet, entity = pl.read_csv(path, infer_schema=False), pl.col("CLUSTER_ID")
    as_number = entity.cast(pl.Float64, strict=False).cast(pl.String).str.strip_suffix(".0")
    sheet.with_columns(CLUSTER_ID=pl.coalesce(as_number, entity)).write_csv(path)
    assert audit.load("prior", path, sample="records").scores.estimated.recall == 1
    audit.export.entity_map("prior", path)
    assert set(pl.read_csv(path, infer_schema=False)["CLUSTER_ID"]) == set(names)
