"""What every kind of file is read into: text cells, each row with its place in the file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.columns import Layout


@dataclass(frozen=True)
class Rows:
    """`cells` has `place`, and a text column named after each role that the file has."""

    name: str
    unit: Literal["line", "row"]
    cells: pl.DataFrame

    def where(self, place: int) -> str:
        return f"{self.name}, {self.unit} {place}"

    def refuse(self, role: str, faulty: pl.Expr | pl.Series, cause: str) -> None:
        """Raise for the first faulty row, if there is one."""
        for place, value in self.cells.filter(faulty).select("place", role).head(1).rows():
            raise BadInput(f"{self.where(place)}: {role.replace('_', ' ')} {shown(value)} {cause}")


def without_repeats(cells: pl.DataFrame, header: Sequence[str], layout: Layout) -> pl.DataFrame:
    """A resumed export, or files joined end to end, has the header again among the rows."""
    # The second file's byte-order mark lands in its first cell.
    repeat = [
        pl.col(role).str.strip_chars('\ufeff" \t') == header[layout[role]].strip()
        for role in ("record", "entity")
    ]
    if not cells["record"].str.contains(header[layout["record"]].strip(), literal=True).any():
        return cells
    return cells.filter(~pl.all_horizontal(repeat).fill_null(False))


def shown(value: object) -> str:
    """A user's value for a message: short, on one line, and with no control characters."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
