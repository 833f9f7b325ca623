"""Data frames, Parquet and Arrow, whose ids may be numbers."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from types import NoneType
from typing import Any, Protocol, runtime_checkable

import polars as pl

from g2audit_stream.core import attributes, spill
from g2audit_stream.core.names import ATTRIBUTE, fold
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.columns import Columns, Roles, layout_of
from g2audit_stream.formats.files.rows import BadRows, FileRows, checking, headings, shown


@runtime_checkable
class PandasFrame(Protocol):
    """As much of pandas as is used, so that it need not be installed."""

    @property
    def columns(self) -> Any: ...
    @property
    def iloc(self) -> Any: ...
    @property
    def index(self) -> Any: ...


Frame = pl.DataFrame | pl.LazyFrame | PandasFrame

# From here on, neighbouring whole numbers share one float.
_EXACT_BELOW: dict[type[pl.DataType], int] = {
    pl.Float16: 2**11,
    pl.Float32: 2**24,
    pl.Float64: 2**53,
}
_ROUNDED = "has lost digits as a floating-point number; store ids as text"


def header_of(frame: Frame) -> list[str]:
    """The named levels of a pandas index follow the columns."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.collect_schema().names()
    return [*map(str, frame.columns), *(str(frame.index.names[i]) for i in _named_levels(frame))]


def _named_levels(frame: PandasFrame) -> list[int]:
    """A level that repeats a column, as after `set_index(drop=False)`, is left out."""
    taken = {fold(str(label)) for label in frame.columns}
    levels = enumerate(frame.index.names)
    return [i for i, name in levels if name is not None and fold(str(name)) not in taken]


def pandas_values(frame: PandasFrame, at: int) -> Any:
    """A column of `header_of`: NumPy's array for floats, which keeps their width, or a list."""
    if (level := at - len(frame.columns)) < 0:
        column = frame.iloc[:, at]
    else:
        column = frame.index.get_level_values(_named_levels(frame)[level]).to_series()
    if hasattr(column.array, "to_dense"):
        column = column.sparse.to_dense()
    if column.dtype.kind == "f":
        return column.to_numpy(f"f{column.dtype.itemsize}", na_value=math.nan)
    return column.astype(object).where(column.notna(), None).tolist()


def read_frame(frame: Frame, name: str, columns: Columns) -> Iterator[FileRows]:
    header = header_of(frame)
    layout = layout_of(header, columns, name)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        cells = by_role(frame.lazy(), layout).collect()
    else:
        cells = pl.DataFrame(
            [_from_pandas(pandas_values(frame, i), role, name) for role, i in layout.items()]
        )
    pieces = spill.slices(cells.with_row_index("place", offset=1))
    return as_rows(pieces, name, headings(header, layout))


def by_role(frame: pl.LazyFrame, layout: Roles) -> pl.LazyFrame:
    return frame.select(pl.nth(i).alias(role) for role, i in layout.items())


def as_rows(pieces: Iterable[pl.DataFrame], name: str, named: dict[str, str]) -> Iterator[FileRows]:
    """From frames that have `place`, and a column of any type for each role that is `named`."""

    def with_text(role: str, rows: FileRows) -> FileRows:
        return replace(rows, cells=rows.cells.with_columns(_as_text(rows, role)))

    rows: Iterator[FileRows] = (FileRows(name, "row", cells, named) for cells in pieces)
    for role in named:
        rows = checking(partial(with_text, role), rows)
    return rows


def _from_pandas(values: Any, role: str, name: str) -> pl.Series:
    """Polars' own conversion needs PyArrow, and refuses a column of mixed types."""
    if not isinstance(values, list):
        return pl.Series(role, values)
    return texts(values, role, lambda i: f"{name}, row {i + 1}")


def texts(values: list[Any], role: str, where: Callable[[int], str]) -> pl.Series:
    """A column from Python values of any mix of types."""
    if role.startswith(ATTRIBUTE):
        return attributes.as_text(values).alias(role)
    if role in ("label", "score"):
        values = [str(v) if isinstance(v, bool | float) else v for v in values]
    if not set(map(type, values)) <= {str, int, NoneType}:
        faults = [(i, cause) for i, value in enumerate(values) if (cause := _fault(value))]
        for i, cause in faults[:1]:
            count = sum(other == cause for _, other in faults)
            raise BadRows(f"{where(i)}: {role} {shown(values[i])} {cause}", cause, count)
        values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    return pl.Series(role, [None if value is None else str(value) for value in values], pl.String)


def _fault(value: object) -> str | None:
    if isinstance(value, bool | bytes | list | dict):
        return "is neither text nor a number"
    return _ROUNDED if isinstance(value, float) and abs(value) >= _EXACT_BELOW[pl.Float64] else None


def _as_text(rows: FileRows, role: str) -> pl.Expr:
    column, kind = pl.col(role), rows.cells.schema[role]
    if role.startswith(ATTRIBUTE) and not (kind == pl.String or kind.is_integer()):
        return pl.lit(attributes.as_text(rows.cells[role].to_list())).alias(role)
    if kind.is_nested() or kind in (pl.Object, pl.Binary):
        raise BadInput(f"{rows.name}: the {role} column holds {kind}; store ids as text")
    if role == "score" and kind == pl.Float64:
        return column
    if role == "score" or not kind.is_float():
        return column.cast(pl.String)
    # One missing value is enough for pandas to turn a column of whole numbers into floats.
    column = column.fill_nan(None)
    rows.refuse(role, column.abs() >= _EXACT_BELOW[kind.base_type()], _ROUNDED)
    whole = column.cast(pl.Int64).cast(pl.String)
    return pl.when(column == column.floor()).then(whole).otherwise(column.cast(pl.String))
