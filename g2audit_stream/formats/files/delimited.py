"""CSV and its relatives.

Polars reads a regular file. It fills short rows with nulls and cannot name a line, so a file that
it refuses or might misread goes through the `csv` module, which is slower and does both.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from g2audit_stream.errors import BadInput
from g2audit_stream.formats import spreadsheet
from g2audit_stream.formats.files.columns import (
    HEADER_SEARCH_ROWS,
    Columns,
    Layout,
    is_header,
    layout_of,
)
from g2audit_stream.formats.files.rows import Rows, without_repeats

_SEPARATORS = ",\t;|"
_CHUNK_ROWS = 100_000


@dataclass(frozen=True)
class _Header:
    cells: list[str]
    separator: str
    line: int


def read_delimited(data: bytes, name: str, columns: Columns) -> list[Rows]:
    csv.field_size_limit(2**31 - 1)  # a Senzing export may hold a whole record in one cell
    header = _find_header(data, columns)
    if header is None:
        return []
    layout = layout_of(header.cells, columns, f"{name}, line {header.line}")
    cells = _read_regular(data, header, layout)
    if cells is None:
        cells = pl.concat(_read_by_line(data, header, layout, name))
    cells = without_repeats(cells, header.cells, layout)
    rows = Rows(name, "line", cells)
    if b"+" in data or b"#" in data:
        for role in layout.keys() & {"entity", "record"}:
            rows.refuse(
                role,
                pl.col(role).str.contains(rf"^\s*{spreadsheet.MANGLED}\s*$"),
                "is what a spreadsheet left in place of an id; export the ids again as text",
            )
    if b"'" in data:
        cells = cells.with_columns(spreadsheet.unguard(pl.col(role)).alias(role) for role in layout)
    return [Rows(name, "line", cells)]


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")


def _find_header(data: bytes, columns: Columns) -> _Header | None:
    """The first row that names the columns. Failing that the widest, for the message."""
    top = list(islice(_lines(data), HEADER_SEARCH_ROWS))
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        candidates += [
            _Header(cells, separator, reader.line_num) for cells in reader if "".join(cells).strip()
        ]
    candidates.sort(key=lambda header: header.line)
    named = (header for header in candidates if is_header(header.cells, columns))
    return next(named, None) or max(candidates, key=lambda row: len(row.cells), default=None)


def _read_regular(data: bytes, header: _Header, layout: Layout) -> pl.DataFrame | None:
    """None unless every row is one line, with as many cells as the header."""
    above = b"".join(islice(io.BytesIO(data), header.line))
    if re.search(rb"\r[^\n]", above):
        return None
    if data.endswith((b"\n\n", b"\n\r\n")):
        data = data.rstrip(b"\r\n")
    quoted = data.find(b'"', len(above)) >= 0
    separator, width = header.separator, len(header.cells)
    every = [pl.col(str(i)) for i in range(width)]
    try:
        if quoted and not _quotes_are_regular(data, header):
            return None
        frame = (
            pl.scan_csv(
                data,
                skip_lines=header.line,
                has_header=False,
                separator=separator,
                schema={str(i): pl.String for i in range(width)},
                row_index_name="place",
                row_index_offset=header.line + 1,
            )
            .select(
                "place",
                *(every[i].alias(role) for role, i in layout.items()),
                # Polars notices a row that is too long only if every column is used.
                blank=pl.all_horizontal(cell.is_null() for cell in every),
                maybe_short=every[-1].is_null(),
                quoted_separators=pl.sum_horizontal(
                    cell.str.count_matches(separator, literal=True) for cell in every
                )
                if quoted
                else 0,
            )
            .collect(engine="streaming")
        )
    except pl.exceptions.PolarsError:
        return None
    if frame["maybe_short"].any():
        separators = data.count(separator.encode(), len(above)) - frame["quoted_separators"].sum()
        if separators != frame.height * (width - 1):
            return None
    return frame.filter(~pl.col("blank")).select("place", *layout)


def _quotes_are_regular(data: bytes, header: _Header) -> bool:
    """Each cell is quoted whole or not at all, within its line. Polars drops stray quotes."""
    cell = f'(?:"(?:[^"]|"")*"|[^"{header.separator}]*)'
    regular = pl.col("line").str.contains(f"^{cell}(?:[{header.separator}]{cell})*$")
    lines = pl.scan_lines(data).slice(header.line)
    return bool(lines.select(regular.all()).collect(engine="streaming").item())


def _read_by_line(
    data: bytes, header: _Header, layout: Layout, name: str
) -> Iterator[pl.DataFrame]:
    lines = islice(_lines(data), header.line, None)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    schema = pl.Schema({"place": pl.UInt32} | dict.fromkeys(layout, pl.String))
    positions = list(layout.values())
    named = len(header.cells)
    width = None
    chunk: list[list[int | str]] = []
    line = header.line + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                # Some tools end each row, but not the header, with a separator.
                width = width or max(named, len(cells))
                if len(cells) not in (named, width) or "".join(cells[named:]).strip():
                    cause = "cut short" if len(cells) < named else "missing quotes around a cell"
                    raise BadInput(
                        f"{name}, line {line}: {len(cells)} cells where the header has {named}; "
                        f"is the row {cause}?"
                    )
                chunk.append([line, *[cells[i] for i in positions]])
                if len(chunk) == _CHUNK_ROWS:
                    yield pl.DataFrame(chunk, schema, orient="row")
                    chunk = []
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{name}, line {line}: a quoted cell is not closed ({error})") from error
    yield pl.DataFrame(chunk, schema, orient="row")
