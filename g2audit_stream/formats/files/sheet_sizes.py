"""What a workbook takes in memory beyond its XML, which is checked before fastexcel reads it.

fastexcel holds every cell between a sheet's first and last, and a copy of the text for each.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import polars as pl

from g2audit_stream import limits
from g2audit_stream.errors import TooLarge
from g2audit_stream.formats.files.unpacking import Allowance

ODS_BOOK = "content.xml"
_FILLED_CELL = r"<(?:\w+:)?c\s[^>]*[^/>]>"
_PLACE = r"""\sr=["'](?<column>[A-Z]{1,7})(?<row>[0-9]{1,10})"""
_SHARED_TEXT_CELL = r"""\st=["']s["'][^>]*>\s*<(?:\w+:)?v>[0-9]{1,10}"""
_SHARED_TEXT_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")
# A cell that refers to a shorter text unpacks to no more than the ratio allows.
_LONG_TEXT_BYTES = 256
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)([\s/][^>]*)?>")
_ODS_REPEAT = re.compile(rb"""-repeated=["'](\d{1,12})""")


def check_sizes(parts: Mapping[str, bytes], name: str, allowance: Allowance) -> None:
    """`parts` are the files in an .xlsx or .ods workbook."""
    shared = b"".join(xml for part, xml in parts.items() if part.endswith("sharedStrings.xml"))
    text_bytes = pl.Series(map(len, _SHARED_TEXT_END.split(shared)), dtype=pl.Int64)
    for part, xml in parts.items():
        copies = 0
        if part == ODS_BOOK:
            copies = _check_ods(xml, name)
        elif "worksheets/" in part and part.endswith(".xml"):
            sheet = pl.Series([xml.decode(errors="replace")])
            _check_xlsx(sheet, xml.count(b"c>"), name)
            if (text_bytes > _LONG_TEXT_BYTES).any():
                used = sheet.str.extract_all(_SHARED_TEXT_CELL).explode().str.extract(r"(\d+)$")
                copies = int(text_bytes.gather(used.cast(pl.Int64), null_on_oob=True).sum())
        allowance.spend(name, packed=0, unpacked=copies)


def _most_cells(filled: int) -> int:
    return limits.SHEET_CELLS + limits.SHEET_RATIO * filled


def _check_span(rows: int, columns: int, filled: int, name: str) -> None:
    if rows * columns > _most_cells(filled):
        raise TooLarge(
            f"{name}: a sheet spans {rows:,} rows and {columns:,} columns, but is nearly empty; "
            "delete the stray cells, or save the sheet as CSV"
        )


def column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(letters[::-1])) - 1


def _check_xlsx(sheet: pl.Series, filled: int, name: str) -> None:
    # Most sheets end before column AA and a row of this many digits, which one search shows.
    digits = len(str(_most_cells(filled) // 26))
    if not sheet.str.contains(rf"""r=["'][A-Z](?:[A-Z]|[0-9]{{{digits}}})""").item():
        return
    tags = sheet.str.extract_all(_FILLED_CELL).explode().drop_nulls()
    places = tags.str.extract_groups(_PLACE).struct.unnest().drop_nulls()
    if places.height:
        last = max(column_number(letters.encode()) for letters in places["column"].unique())
        rows = places.select(pl.col("row").cast(pl.Int64).max()).item()
        _check_span(rows, last + 1, filled, name)


class OdsCell(NamedTuple):
    """One with a value. It stands for `copies` cells, and the last is at `row` and `column`."""

    tag: re.Match[bytes]
    sheet: int  # all count from 1
    row: int
    column: int
    copies: int


def ods_cells(xml: bytes) -> Iterator[OdsCell]:
    sheet = row = column = height = 0
    for tag in _ODS_TAG.finditer(xml):
        attributes = tag[2] or b""
        repeats = int(found[1]) if (found := _ODS_REPEAT.search(attributes)) else 1
        if tag[1] == b"table":
            sheet, row = sheet + 1, 0
        elif tag[1] == b"table-row":
            row, column, height = row + repeats, 0, repeats
        else:
            column += repeats
            if b"value" in attributes:
                yield OdsCell(tag, sheet, row, column, height * repeats)


def _check_ods(xml: bytes, name: str) -> int:
    """Gives the bytes that its repeated rows and cells stand for."""
    rows = columns = filled = copies = 0
    for cell in ods_cells(xml):
        rows, columns, filled = max(rows, cell.row), max(columns, cell.column), filled + 1
        if cell.copies > 1:
            end = _ODS_TAG.search(xml, cell.tag.end())
            copies += cell.copies * ((end.start() if end else len(xml)) - cell.tag.start())
    _check_span(rows, columns, filled, name)
    return copies
