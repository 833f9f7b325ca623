"""Findings, their records and a record's moves, as a terminal draws them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from g2audit_stream.cli.output import MORE_ROWS, table, text
from g2audit_stream.cli.records import with_attributes
from g2audit_stream.queries.findings.models import Finding, Grid, Preview, RecordRow
from g2audit_stream.wording import findings as wording
from g2audit_stream.wording.findings import entity, seen

if TYPE_CHECKING:
    from g2audit_stream.queries.moves import RecordHistory

__all__ = ["entity", "findings", "grid", "history", "overruled", "preview", "records", "seen"]

_PARTLY = "There are too many records to compare them all, so the marks count only some."


def findings(found: Sequence[Finding]) -> RenderableType:
    made = wording.findings(found).__rich__()
    made.columns[0].no_wrap = True  # it is there to be copied
    return made


def records(rows: Sequence[RecordRow]) -> RenderableType:
    plain = wording.records(rows)
    made = with_attributes(plain.headers, plain.rows, rows)
    return Group(made, _PARTLY) if any(row.partly_compared for row in rows) else made


def grid(shown: Grid) -> Iterator[RenderableType]:
    return wording.grid(shown, records)


def preview(change: Preview) -> Iterator[RenderableType]:
    yield from wording.preview(change)
    if change.overrules:
        yield from ("", *overruled(change))


def overruled(change: Preview) -> list[str]:
    return [text(str(each)) for each in change.overrules]


def history(shown: RecordHistory) -> Iterator[RenderableType]:
    rows = [
        (
            move.time,
            move.data_source or "-",
            move.event + " in a load" * move.by_load,
            "-" if move.event == "arrived" else move.old_id or "(alone)",
            "-" if move.event == "left" else move.new_id or "(alone)",
            move.match_key or "-",
        )
        for move in shown.moves
    ]
    headers = ("Time", "Data source", "Event", "From", "To", "Match key")
    yield table(headers, rows) if rows else "The change log has no move of this record."
    if shown.more:
        yield MORE_ROWS
    elif shown.earliest:
        yield f"The log goes back to {shown.earliest}."
