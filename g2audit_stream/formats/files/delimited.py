"""The rows of CSV and its relatives.

Polars reads a regular file. It fills short rows with nulls and cannot name a line, so the `csv`
module, which is slower and does both, takes over at the first piece that it refuses or may misread.
"""

import csv
import io
import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from g2audit_stream import limits
from g2audit_stream.core import spill
from g2audit_stream.core.names import ATTRIBUTE
from g2audit_stream.errors import BadInput, note
from g2audit_stream.formats import spreadsheet
from g2audit_stream.formats.files.columns import (
    ID_ROLES,
    Columns,
    Roles,
)
from g2audit_stream.formats.files.csv_table import Header, lines_of, table_in, without_row_count
from g2audit_stream.formats.files.data import Data
from g2audit_stream.formats.files.rows import BadRows, FileRows, checking, headings, without_repeats

# Database dumps use these with no quoting, so that a quote is only a character.
_UNQUOTED_SEPARATORS = "\t|"
_PYTHON_ROW_BYTES = 64
_BACKSLASH_QUOTED = re.compile(rb'"(?:[^"\\]|\\.)*+(")?', re.DOTALL)


@dataclass(frozen=True)
class _Rest:
    """What is left of a file: `header.line` lines to skip, and then rows."""

    data: Data
    header: Header
    lines_before: int = 0
    has_begun: bool = False  # earlier rows were as wide as the header


def read_delimited(data: Data, name: str, columns: Columns) -> Iterator[FileRows]:
    # A Senzing export may hold a whole record in one cell, but an open quote takes in all the rest.
    csv.field_size_limit(min(max(2**25, limits.memory_bytes // 16), 2**31 - 1))
    data = without_row_count(data)
    if not (found := table_in(data, name, columns)):
        return iter(())
    header, layout = found
    named = headings(header.cells, layout)
    pieces: Iterator[FileRows] = (
        FileRows(name, "line", without_repeats(cells, header.cells, layout), named)
        for cells in _read_rows(_Rest(data, header), layout, name)
    )
    signs = {sign for block in data.blocks() for sign in b"+#'" if sign in block}
    if signs & set(b"+#"):
        for role in filter(layout.__contains__, ID_ROLES):
            pieces = checking(partial(_not_mangled, role), pieces)
    if ord("'") not in signs:
        return pieces
    plain = [spreadsheet.unguard(role) for role in layout]
    return (replace(rows, cells=rows.cells.with_columns(plain)) for rows in pieces)


def _not_mangled(role: str, rows: FileRows) -> FileRows:
    rows.refuse(
        role,
        pl.col(role).str.contains(rf"^\s*{spreadsheet.MANGLED}\s*$"),
        "is what a spreadsheet left in place of an id; export the ids again as text",
    )
    return rows


def _read_rows(rest: _Rest, layout: Roles, name: str) -> Iterator[pl.DataFrame]:
    """Rows that have quotes are held back until the whole file has shown what those mean."""
    if left := (yield from _while_regular(rest, layout, quotes=False)):
        yield from _read_by_convention(left, layout, name)


def _read_by_convention(rest: _Rest, layout: Roles, name: str) -> spill.Spool:
    """Quoting is the standard's, unless the file makes sense only by another convention."""
    data, header = rest.data, rest.header
    try:
        return spill.Spool(_read_quoted(rest, layout, name))
    except BadInput:
        if data.has(b'\\"'):
            with suppress(BadInput):
                doubled = replace(rest, data=Data.of(_doubling_quotes(data)))
                return spill.Spool(_read_quoted(doubled, layout, name))
        if header.separator in _UNQUOTED_SEPARATORS and not header.quoted and data.has(b'"'):
            with suppress(BadInput):
                read = spill.Spool(_read_by_line(rest, layout, name, quotes=False))
                roles = [role for role in layout if not role.startswith(ATTRIBUTE)]
                texts = (cells[role] for cells in read for role in roles)
                if not any(text.str.contains('"', literal=True).any() for text in texts):
                    note(f"{name}: its quotes do not enclose cells, so each line is read as a row.")
                    return read
        raise


def _doubling_quotes(data: Data) -> Iterator[bytes]:
    """Spark and R put a backslash before a quote within a cell, where the standard doubles it."""
    is_open = False

    def doubled(cell: re.Match[bytes]) -> bytes:
        nonlocal is_open
        is_open = not cell[1]
        return b"\\".join(part.replace(b'\\"', b'""') for part in cell[0].split(b"\\\\"))

    for piece in data.pieces():
        opening = b'"' * is_open
        yield _BACKSLASH_QUOTED.sub(doubled, opening + piece)[len(opening) :]


def _read_quoted(rest: _Rest, layout: Roles, name: str) -> Iterator[pl.DataFrame]:
    if left := (yield from _while_regular(rest, layout, quotes=True)):
        yield from _read_by_line(left, layout, name)


def _while_regular(
    rest: _Rest, layout: Roles, *, quotes: bool
) -> Generator[pl.DataFrame, None, _Rest | None]:
    """Gives back what Polars may not read, which without `quotes` is any piece that has one."""
    above = "".join(islice(lines_of(rest.data), rest.header.line))
    if re.search(r"\r(?!\n)", above):
        return rest
    start = len(above.encode())
    while True:
        end = rest.data.piece_end(start)
        piece = rest.data.read(0, end)
        if not quotes and piece.find(b'"', start) >= 0:
            return rest
        if (cells := _read_regular(piece, rest.header, layout)) is None:
            return rest
        yield cells.with_columns(pl.col("place") + rest.lines_before)
        if end == rest.data.size:
            return None
        # The next piece begins with this one's last line feed, as an empty line to skip. So Polars
        # takes no row for a byte-order mark or for compressed data.
        lines = rest.lines_before + _count(piece, "\n") - 1
        header, start = replace(rest.header, line=1), 1
        rest = _Rest(rest.data.cut(end - 1), header, lines, rest.has_begun or bool(len(cells)))


def _count(data: bytes, character: str, start: int = 0) -> int:
    """In blocks that stay in the cache, NumPy counts several times faster than `bytes.count`."""
    blocks = np.array_split(np.frombuffer(data, np.uint8)[start:], len(data) // 2**20 + 1)
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _read_regular(data: bytes, header: Header, layout: Roles) -> pl.DataFrame | None:
    """None unless every row is one line, with as many cells as the header."""
    above = b"".join(islice(io.BytesIO(data), header.line))
    if data.endswith((b"\n\n", b"\n\r\n")) and len(header.cells) > 1:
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
    if "record" not in layout and frame["blank"].any():
        return None
    if frame["maybe_short"].any():
        separators = _count(data, separator, len(above))
        if separators - frame["quoted_separators"].sum() != frame.height * (width - 1):
            return None
    return frame.filter(~pl.col("blank")).select("place", *layout)


def _quotes_are_regular(data: bytes, header: Header) -> bool:
    """Each cell is quoted whole or not at all, within its line. Polars drops stray quotes."""
    cell = f'(?:"(?:[^"]|"")*"|[^"{header.separator}]*)'
    regular = pl.col("line").str.contains(f"^{cell}(?:[{header.separator}]{cell})*$")
    lines = pl.scan_lines(data).slice(header.line)
    return bool(lines.select(regular.all()).collect(engine="streaming").item())


def _read_by_line(
    rest: _Rest, layout: Roles, name: str, *, quotes: bool = True
) -> Iterator[pl.DataFrame]:
    data, header, most = rest.data, rest.header, spill.piece_rows(_PYTHON_ROW_BYTES)
    above = rest.lines_before + header.line
    reader = csv.reader(
        islice(lines_of(data), header.line, None),
        delimiter=header.separator,
        skipinitialspace=header.separator != " ",
        strict=True,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
    )
    schema = pl.Schema({"place": pl.UInt32} | dict.fromkeys(layout, pl.String))
    positions = list(layout.values())
    named = len(header.cells)
    width = named if rest.has_begun else None
    chunk: list[list[int | str]] = []
    fault: BadRows | None = None
    line = above + 1
    try:
        for cells in reader:
            following = above + reader.line_num + 1
            text = "".join(cells)
            may_hold_rows = following > line + 1 and text.count(header.separator) >= named - 1
            if may_hold_rows and _swallows_rows(cells, header, layout):
                raise fault or BadInput(
                    f'{name}, line {line}: a quote (") opens a cell that takes in the rows up to '
                    f"line {following - 1}; export the file again with quoting, or without that "
                    "column"
                )
            cells = cells or [""]
            # Where records are known by their rows, a row of empty cells is one.
            if text.strip() or ("record" not in layout and len(cells) == named):
                # Some tools end each row, but not the header, with a separator.
                width = width or max(named, len(cells))
                if len(cells) not in (named, width) or "".join(cells[named:]).strip():
                    fault = fault or _wrong_width(f"{name}, line {line}", len(cells), named)
                    fault.count += 1
                else:
                    chunk.append([line, *[cells[i] for i in positions]])
                if len(chunk) == most:
                    yield pl.DataFrame(chunk, schema, orient="row")
                    chunk = []
            line = following
    except csv.Error as error:
        raise fault or BadInput(
            f"{name}, line {line}: a quoted cell is not closed, or has a bare quote ({error})"
        ) from error
    if fault:
        raise fault
    yield pl.DataFrame(chunk, schema, orient="row")


def _wrong_width(where: str, cells: int, named: int) -> BadRows:
    cause = "cut short" if cells < named else "missing quotes around a cell"
    if cells == named + 1:
        cause += ", or does it begin with one of R's row names (write with row.names=FALSE)"
    return BadRows(
        f"{where}: {cells} cells where the header has {named}; is the row {cause}?", "width", 0
    )


def _swallows_rows(cells: list[str], header: Header, layout: Roles) -> bool:
    """Whether a row of several lines is really several rows, between two stray quotes."""
    rows = [line.split(header.separator) for line in header.separator.join(cells).splitlines()]
    if len(rows) < 2 or any(len(row) != len(header.cells) for row in rows):
        return False
    # An address can have as many commas as a row, but then it has no ids in the right places.
    places = [layout[role] for role in layout.keys() & ID_ROLES]
    return header.separator in _UNQUOTED_SEPARATORS or all(
        len({_pattern(row[i]) for row in rows} - {""}) <= 1
        and any(_pattern(row[i]).count("9") for row in rows[1:])
        for i in places
    )


def _pattern(cell: str) -> str:
    """Ids of one column share this: `CRM-017` and `WEB-4` are both `a-9`."""
    return re.sub(r"\w+", lambda word: "9" if re.search(r"\d", word[0]) else "a", cell.strip())
