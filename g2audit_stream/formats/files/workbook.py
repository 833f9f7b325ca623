"""Excel workbooks."""

import fastexcel
import polars as pl

from g2audit_stream.errors import BadInput
from g2audit_stream.formats import spreadsheet
from g2audit_stream.formats.files.columns import (
    HEADER_SEARCH_ROWS,
    ID_ROLES,
    Columns,
    is_header,
    layout_of,
)
from g2audit_stream.formats.files.data import Data
from g2audit_stream.formats.files.error_cells import error_cells
from g2audit_stream.formats.files.merged_cells import Merged, filled, merged_ranges, shows_merges
from g2audit_stream.formats.files.names import numbered
from g2audit_stream.formats.files.rows import (
    BadRows,
    FileRows,
    first_line,
    headings,
    without_repeats,
)
from g2audit_stream.formats.files.sheet_sizes import check_sizes
from g2audit_stream.formats.files.unpacking import ZIP, Allowance, Archive

_DIGITS_KEPT = 15
_NAMES = {"entity": "entity id", "record": "record id", "data_source": "data source"}
_NAMES |= {"left": "left record", "right": "right record"}


def read_workbook(data: Data, name: str, columns: Columns, allowance: Allowance) -> list[FileRows]:
    parts = {}
    if data.read(0, len(ZIP)) == ZIP:
        archive = Archive(data, name, allowance)
        parts = {member.filename: archive.read(member).read() for member in archive.members}
        check_sizes(parts, name, allowance)
    try:
        return _read(data.read(), parts, name, columns)
    except fastexcel.FastExcelError as error:
        raise BadInput(f"{name}: not a readable workbook ({first_line(error)})") from error


def _load(book: fastexcel.ExcelReader, sheet: str, kind: fastexcel.DType) -> fastexcel.ExcelSheet:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)


def _read(data: bytes, parts: dict[str, bytes], name: str, columns: Columns) -> list[FileRows]:
    book = fastexcel.read_excel(data)
    loaded = {sheet: _load(book, sheet, "string") for sheet in book.sheet_names}
    sheets = {sheet: cells.to_polars() for sheet, cells in loaded.items()}
    tops = [
        (sheet, row, cells)
        for sheet, frame in sheets.items()
        for row, cells in enumerate(frame.head(HEADER_SEARCH_ROWS).fill_null("").rows(), 1)
        if any(cells)
    ]
    if not tops:
        return []
    headers = [top for top in tops if is_header(top[2], columns)]
    sheet, row, header = headers[0] if headers else max(tops, key=lambda t: sum(map(bool, t[2])))
    for other, _, _ in headers:
        if other != sheet:
            raise BadInput(
                f"{name}: sheets {sheet!r} and {other!r} both have the columns; "
                "save the one to read as a file of its own"
            )
    if not headers and columns.by_position:
        row, header = 0, tuple(numbered(len(header)))
    layout = layout_of(header, columns, f"{name}, row {row or 1}")
    cells = sheets[sheet].select(pl.nth(i).alias(role) for role, i in layout.items())
    rows = FileRows(name, "row", cells.with_row_index("place", offset=1))
    errors = list(error_cells(loaded[sheet], parts, book.sheet_names))
    own = {role: loaded[sheet].selected_columns[i].absolute_index for role, i in layout.items()}
    for role in layout.keys() & _NAMES.keys():
        if failed := [at for column, at in errors if column == own[role] and at > row]:
            cause = f"the {_NAMES[role]} is an error such as #N/A"
            raise BadRows(
                f"{rows.where(min(failed))}: {cause}; correct it, or leave the cell empty",
                cause,
                len(failed),
            )
    for role in layout.keys() & ID_ROLES:
        long = cells[role].str.contains(rf"^-?\d{{{_DIGITS_KEPT + 1},}}$")
        if long.any():
            # Read as booleans, numbers have a value and text has none.
            numeric = _load(book, sheet, "boolean").to_polars().to_series(layout[role])
            rows.refuse(
                role,
                long & numeric.is_not_null(),
                f"is a number of over {_DIGITS_KEPT} digits, which Excel rounds; store it as text",
            )
    if not shows_merges(parts):
        _refuse_gaps(rows, row)
    merged = [each for each in merged_ranges(parts, book.sheet_names, sheet) if each.top > row]
    cells = _unmerged(rows, merged, own)
    cells = without_repeats(cells.slice(row), header, layout)
    unguarded = (spreadsheet.unguard(role) for role in layout)
    return [FileRows(name, "row", cells.with_columns(unguarded), headings(header, layout))]


def _refuse_gaps(rows: FileRows, header_row: int) -> None:
    """Where merges cannot be read, a blank under a value may be that value or none."""
    body = rows.cells.slice(header_row)
    used = pl.any_horizontal(pl.exclude("place").is_not_null())
    for role in (role for role in _NAMES if role in body.columns):
        gaps = body.filter(used, pl.col(role).is_null(), pl.col(role).forward_fill().is_not_null())
        if gaps.height:
            cause = f"the {_NAMES[role]} may be blank or merged, which is unclear in .xls and .xlsb"
            where = rows.where(gaps["place"][0])
            raise BadRows(f"{where}: {cause}; save the workbook as .xlsx", cause, gaps.height)


def _unmerged(rows: FileRows, merged: list[Merged], own: dict[str, int]) -> pl.DataFrame:
    """`own` has each role's column. A range across columns may be a subheading, and not an id."""
    cells = rows.cells
    for role, at in own.items():
        across = [each.top for each in merged if each.left < at <= each.right]
        if across and role in _NAMES:
            cause = f"the {_NAMES[role]} is merged with the cell to its left"
            raise BadRows(
                f"{rows.where(min(across))}: {cause}; unmerge them, or remove the row",
                cause,
                len(across),
            )
        cells = cells.with_columns(filled(cells[role], (m for m in merged if m.left == at)))
    return cells
