"""The cells of a sheet that hold an error such as #N/A. fastexcel gives a blank or the text."""

import re
from collections.abc import Iterator, Mapping

import fastexcel

from g2audit_stream.formats.files.sheet_sizes import ODS_BOOK, ods_cells

_ODS_ERROR = re.compile(rb"""value-type=["']error""")


def error_cells(
    loaded: fastexcel.ExcelSheet, book: Mapping[str, bytes], sheets: list[str]
) -> Iterator[tuple[int, int]]:
    """Each error's column, from 0, and row, from 1."""
    columns, found = loaded.selected_columns, loaded.to_arrow_with_errors()[1]
    for each in found.errors if found else ():
        row, column = each.offset_position
        yield columns[column].absolute_index, row + 1
    if _ODS_ERROR.search(xml := book.get(ODS_BOOK, b"")):
        number = sheets.index(loaded.name) + 1
        for cell in ods_cells(xml):
            if cell.sheet == number and _ODS_ERROR.search(cell.tag[0]):
                yield cell.column - 1, cell.row
