"""The merged ranges of an .xlsx or .ods sheet. fastexcel gives only each first cell a value."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import polars as pl

from g2audit_stream.formats.files.sheet_sizes import ODS_BOOK, column_number, ods_cells

_XLSX_BOOK = "xl/workbook.xml"
_CORNER = rb"([A-Z]{1,7})([0-9]{1,10})"
_XLSX_RANGE = re.compile(rb"""mergeCell\s+ref=["']%s:%s""" % (_CORNER, _CORNER))
_ODS_SPAN = re.compile(rb"""number-(rows|columns)-spanned=["']([0-9]{1,10})""")


class Merged(NamedTuple):
    """Rows count from 1 and columns from 0. Both ends are included."""

    top: int
    bottom: int
    left: int
    right: int


def shows_merges(book: Mapping[str, bytes]) -> bool:
    """False for the binary formats, .xls and .xlsb."""
    return _XLSX_BOOK in book or ODS_BOOK in book


def merged_ranges(book: Mapping[str, bytes], sheets: list[str], sheet: str) -> Iterator[Merged]:
    for left, top, right, bottom in _XLSX_RANGE.findall(_sheet_xml(book, sheet)):
        yield Merged(int(top), int(bottom), column_number(left), column_number(right))
    if b"-spanned=" in (xml := book.get(ODS_BOOK, b"")):
        number = sheets.index(sheet) + 1
        for cell in ods_cells(xml):
            if cell.sheet == number and (spans := dict(_ODS_SPAN.findall(cell.tag[0]))):
                rows, columns = (int(spans.get(each, 1)) - 1 for each in (b"rows", b"columns"))
                yield Merged(cell.row, cell.row + rows, cell.column - 1, cell.column - 1 + columns)


def _sheet_xml(book: Mapping[str, bytes], sheet: str) -> bytes:
    """Empty unless the workbook is an .xlsx."""
    if _XLSX_BOOK not in book:
        return b""
    sheets = ElementTree.fromstring(book[_XLSX_BOOK]).iterfind("{*}sheets/{*}sheet")
    named = next(each for each in sheets if each.get("name") == sheet)
    link = next(value for name, value in named.items() if name.endswith("}id"))
    links = ElementTree.fromstring(book["xl/_rels/workbook.xml.rels"])
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return next(book[part] for part in book if f"/{part}".lower().endswith(target.lower()))


def filled(column: pl.Series, ranges: Iterable[Merged]) -> pl.Series:
    """The sheet's column, with the first value of each range in all of its rows."""
    source, done = np.arange(len(column)), 0
    for each in sorted(ranges):
        source[max(each.top, done) : each.bottom] = each.top - 1
        done = max(done, each.bottom)
    return column.gather(source)
