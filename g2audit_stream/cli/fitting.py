"""Fit tables to a narrow terminal without breaking their ids and names."""

from collections.abc import Iterator
from copy import copy

from rich.console import Console, Group, RenderableType
from rich.table import Column, Table

from g2audit_stream.wording import table as plain

_GAP = 3  # between two columns
_LONGEST_KEPT = 40  # a longer cell may wrap
_KEY_HEADER = "Record"


def fitted(part: RenderableType, console: Console) -> Iterator[RenderableType]:
    """A table that is too wide goes on below, with the column that tells its rows apart."""
    part = part.__rich__() if isinstance(part, plain.Table) else part
    if isinstance(part, Group):
        for each in part.renderables:
            yield from fitted(each, console)
    elif isinstance(part, Table):
        for number, columns in enumerate(_blocks(part.columns, console)):
            block = copy(part)
            block.columns = Table(*map(copy, columns)).columns  # which numbers them anew
            yield from ("", block) if number else (block,)
    else:
        yield part


def _blocks(columns: list[Column], console: Console) -> Iterator[list[Column]]:
    def width(column: Column) -> int:
        widest = max(console.measure(cell).maximum for cell in (column.header, *column.cells))
        return _GAP + (widest if column.no_wrap else min(widest, _LONGEST_KEPT))

    named = [column for column in columns if str(column.header) == _KEY_HEADER]
    keys, block, used = named or columns[:1], list[Column](), 0
    for column in columns:
        used += width(column)
        if used > console.width + _GAP and len(block) > len(keys):
            yield block
            block = [key for key in keys if any(key is each for each in block)]
            used = sum(map(width, [*block, column]))
        block.append(column)
    yield block
