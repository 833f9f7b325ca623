"""The cells of an .xlsx sheet that hold an error such as #N/A, which fastexcel reads as blank."""

import re
from collections.abc import Mapping
from xml.etree import ElementTree

_ERROR = re.compile(rb"""<(?:\w+:)?c(\s[^>]*\bt=["']e["'][^>]*)>""")
_PLACE = re.compile(rb"""\br=["']([A-Z]+)(\d+)""")
_BOOK = "xl/workbook.xml"


def error_cells(book: Mapping[str, bytes], sheet: str) -> list[tuple[int, int]]:
    """Each error's column, from 0, and row, from 1. Workbooks other than .xlsx give none."""
    xml = sheet_xml(book, sheet)
    cells = _ERROR.findall(xml) if b'"e"' in xml or b"'e'" in xml else []
    places = filter(None, map(_PLACE.search, cells))
    return [(column_number(place[1]), int(place[2])) for place in places]


def sheet_xml(book: Mapping[str, bytes], sheet: str) -> bytes:
    """Empty unless the workbook is an .xlsx."""
    if _BOOK not in book:
        return b""
    sheets = ElementTree.fromstring(book[_BOOK]).iterfind("{*}sheets/{*}sheet")
    named = next(each for each in sheets if each.get("name") == sheet)
    link = next(value for name, value in named.items() if name.endswith("}id"))
    links = ElementTree.fromstring(book["xl/_rels/workbook.xml.rels"])
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return next(book[part] for part in book if f"/{part}".lower().endswith(target.lower()))


def column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(letters[::-1])) - 1
