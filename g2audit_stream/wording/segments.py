"""Segments as tables for people."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from g2audit_stream.core.names import Cell, text
from g2audit_stream.core.segments import (
    ACROSS,
    ACROSS_IN_WORDS,
    BLANK,
    DATA_SOURCE,
    SOURCE_PAIR,
    Segment,
)
from g2audit_stream.wording.table import Table, TableOrLine

ROWS = 30
NAMES = {"": BLANK, None: "(all others)"}
_TITLES = {DATA_SOURCE: "Data source", SOURCE_PAIR: "Source pair"}
_COLUMNS: dict[str, Callable[[Segment], Cell]] = {
    "Records": lambda row: row.records,
    "Precision": lambda row: row.precision,
    "Recall": lambda row: row.recall,
    "F1": lambda row: row.f1,
    "New positive": lambda row: halves(row.new_positive),
    "New negative": lambda row: halves(row.new_negative),
}
_AT_WORST: dict[str, Callable[[Segment], Cell]] = {
    "Worst precision": lambda row: row.worst_case_precision,
    "Worst recall": lambda row: row.worst_case_recall,
}


def halves(pairs: float) -> str:
    return f"{pairs:,.1f}".removesuffix(".0")


def tables(segments: Sequence[Segment], limit: int, more: str) -> Iterator[TableOrLine]:
    """A table for each `by` of the segments. `more` says how to see the rows past the `limit`."""
    for by, grouped in groupby(segments, lambda row: row.by):
        rows = list(grouped)
        worst = {n: cell for n, cell in _AT_WORST.items() if any(cell(r) is not None for r in rows)}
        columns = _COLUMNS | worst
        cells = [(name_of(row), *(cell(row) for cell in columns.values())) for row in rows[:limit]]
        yield Table((_TITLES.get(by, text(by)), *columns), cells, figures=True)
        if len(rows) > limit:
            yield f"{len(rows) - limit:,} more: {more}"
        if worst:
            yield (
                "These are shared-only. The worst case adds the records that one side lacks, "
                "and those whose segment is not known."
            )
        yield ""


def name_of(row: Segment) -> str:
    is_total = (row.by, row.value) == (SOURCE_PAIR, ACROSS)
    return ACROSS_IN_WORDS if is_total else NAMES.get(row.value) or str(row.value)
