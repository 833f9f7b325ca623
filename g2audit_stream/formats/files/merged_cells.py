"""The merged ranges of an .xlsx or .ods sheet. fastexcel gives only each first cell a value."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.formats.files.error_cells import column_number, sheet_xml
from g2audit_stream.formats.files.sheet_sizes import ods_cells

_CORNER = rb"([A-Z]{1,7})([0-9]{1,10})"
_XLSX_RANGE = re.compile(rb"""mergeCell\s+ref=["']%s:%s""" % (_CORNER, _CORNER))
_ODS_SPAN = re.compile(rb"""number-(rows|columns)-spanned=["']([0-9]{1,10})""")


class Merged(NamedTuple):
    """Rows count from 1 and columns from 0. Both ends are included."""

    top: int
    bottom: int
    left: int
    right: int


def merged_ranges(book: Mapping[str, bytes], sheets: list[str], sheet: str) -> Iterator[Merged]:
    for left, top, right, bottom in _XLSX_RANGE.findall(sheet_xml(book, sheet)):
        yield Merged(int(top), int(bottom), column_number(left), column_number(right))
    if b"-spanned=" in (xml := book.get("content.xml", b"")):
        number = sheets.index(sheet) + 1
        for cell in ods_cells(xml):
            if cell.sheet == number and (spans := dict(_ODS_SPAN.findall(cell.tag[0]))):
                rows, columns = (int(spans.get(each, 1)) - 1 for each in (b"rows", b"columns"))
                yield Merged(cell.row, cell.row + rows, cell.column - 1, cell.column - 1 + columns)


def filled(column: pl.Series, ranges: Iterable[Merged]) -> pl.Series:
    """The sheet's column, with the first value of each range in all of its rows."""
    source, done = np.arange(len(column)), 0
    for each in sorted(ranges):
        source[max(each.top, done) : each.bottom] = each.top - 1
        done = max(done, each.bottom)
    return column.gather(source)
