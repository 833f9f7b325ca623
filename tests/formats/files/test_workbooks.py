"""Workbooks of the kinds that no library here writes. LibreOffice Calc 7.4 saved them."""

from datetime import date, time
from pathlib import Path

import pytest
import xlsxwriter

from g2audit_stream import BadInput, read_entity_map

WRITTEN = Path(__file__).parent / "written"


def entities(path):
    return read_entity_map(path).records["entity"].to_list()


def test_an_xls_without_gaps_is_read():
    assert entities(WRITTEN / "calc-whole.xls") == ["1", "1", "3", "2"]


@pytest.mark.parametrize("kind", ["xls", "ods"])
def test_an_error_in_place_of_an_id_is_refused(kind):
    # Row 3 has an error too, in a column that is not read.
    with pytest.raises(BadInput, match=r"row 5: the entity id is an error .* empty$"):
        entities(WRITTEN / f"calc-error.{kind}")


def test_merged_cells_fill_their_rows_or_are_refused():
    assert entities(WRITTEN / "calc-merged.ods") == ["1", "1", "1", "2"]
    with pytest.raises(BadInput, match=r"row 4: the entity id may be .* merged.*\(1 more row"):
        entities(WRITTEN / "calc-merged.xls")


def test_no_kind_of_value_is_taken_for_an_error(tmp_path):
    values = [True, 1.5, "#N/A text", date(2020, 1, 2), time(3, 4), 1.25]
    formats = ["General", "General", "@", "yyyy-mm-dd", "hh:mm", "[h]:mm"]
    with xlsxwriter.Workbook(tmp_path / "map.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["cluster_id", "record_id"])
        for row, (value, shown) in enumerate(zip(values, formats, strict=True), 1):
            sheet.write(row, 0, value, book.add_format({"num_format": shown}))
            sheet.write(row, 1, row)
    found = entities(tmp_path / "map.xlsx")
    assert len(set(found)) == len(values)
    assert not any(entity.startswith("\x1e") for entity in found)
