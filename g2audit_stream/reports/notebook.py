"""A result as a notebook shows it: the commands' own tables and sentences, in HTML and in text."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from html import escape
from io import StringIO
from typing import Any, cast

from rich.console import Console

from g2audit_stream import times
from g2audit_stream.core.change import Change
from g2audit_stream.core.names import Cell, text
from g2audit_stream.core.scores import Figures
from g2audit_stream.core.segments import Segment
from g2audit_stream.core.sweep import Sweep
from g2audit_stream.queries.findings import models
from g2audit_stream.queries.runs import Run
from g2audit_stream.queries.snapshot import Snapshot
from g2audit_stream.reports.blocks import visible
from g2audit_stream.tabular import Rows, Tabular
from g2audit_stream.wording import change, findings, render, segments, sweep
from g2audit_stream.wording.table import Table, TableOrLine

_SHOWN = 30  # rows of a list
_ALL = "to_polars() and to_pandas() have them all."


class _Chart(str):
    """Text in which the spacing matters."""


def displayed(result: Tabular) -> dict[str, str]:
    parts = list(_parts(result))
    plain = StringIO()
    options: dict[str, Any] = dict.fromkeys(
        ("markup", "highlight", "emoji", "force_jupyter"), False
    )
    console = Console(file=plain, width=120, color_system=None, **options)
    for part in parts:
        console.print(part)
    # MathJax would take what lies between a user's dollar signs for a formula.
    html = f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, parts))}</div>'
    return {"text/plain": plain.getvalue().rstrip(), "text/html": html}


def _parts(result: Tabular) -> Iterator[TableOrLine]:
    match result:
        case Snapshot():
            yield from render.snapshot(result)
        case Figures():
            yield from render.figures(result)
            if changed := getattr(result, "change", None):
                yield from ("", *change.tables(changed, has_prior=not result.scores.labels_only))
            if found := getattr(result, "segments", None):
                yield from ("", *_parts(found))
        case Change():
            yield from change.tables(result)
        case Sweep():
            yield _Chart("\n".join(sweep.chart(result)))
            yield sweep.marks(result)
            yield from (*sweep.remarks(result), *sweep.caveats(result))
        case models.Grid():
            yield from findings.grid(result, _records)
        case models.Preview():
            yield from findings.preview(result)
            yield from map(str, result.overrules)
        case models.EntityLookup():
            yield findings.entity(result.entity)
            yield from _listed(result)
        case models.RecordLookup():
            yield _records([result.record])
            yield from map(findings.entity, filter(None, (result.prior, result.newer)))
            yield from [findings.findings(result.findings)] if result.findings else ()
        case _ if result._ROWS or isinstance(result, Rows):
            yield from _listed(result)
        case _:
            [row] = result.to_polars().iter_rows(named=True)
            cells = ((name, _cell(value)) for name, value in row.items() if value is not None)
            yield Table((type(result).__name__, ""), cells)
    if getattr(result, "next", None):
        yield "There are more: `next` leads to the following page."


def _listed(result: Tabular) -> Iterator[TableOrLine]:
    kind, rows = result._rows()
    first = rows[:_SHOWN]
    if not rows:
        yield "There are none."
    elif kind is Segment:
        yield from segments.tables(rows, _SHOWN, _ALL)
        return
    elif kind is Snapshot:
        half = _SHOWN // 2  # the latest matter as much as the oldest
        first = [*rows[:half], *rows[half:][-half:]]
        named = [((each.audit, each.time, each.status), each) for each in first]
        yield from render.summaries(("Audit", "Time", "Status"), named)
    elif kind is Run:
        yield Table(("Run", "Name", "State", "Began", "Records", "F1"), map(_run, first))
    elif kind is models.Finding:
        yield findings.findings(first)
    elif kind is models.RecordRow:
        yield _records(first)
    elif isinstance(getattr(rows[0], "figures", None), Figures):
        yield from render.summaries(
            ("Index", "Newer"), [((r.index, r.name), r.figures) for r in first]
        )
    else:
        frame = Rows(first, kind).to_polars()
        yield Table(frame.columns, ([*map(_cell, row)] for row in frame.iter_rows()))
    if len(rows) > len(first):
        yield f"{len(rows) - len(first):,} more: {_ALL}"


def _run(run: Run) -> Sequence[Cell]:
    f1 = run.snapshot.scores.headline.f1 if run.snapshot else None
    return run.number, run.name, run.state, run.began, run.records, f1


def _records(rows: Sequence[models.RecordRow]) -> Table:
    plain, names = findings.records(rows), list(rows[0].attributes) if rows else []
    cells = ([*own, *row.attributes.values()] for own, row in zip(plain.rows, rows, strict=True))
    return Table([*plain.headers, *names], cells)


def _cell(value: Any) -> Cell:
    if isinstance(value, datetime):
        return times.iso(times.parse_time(value))
    if isinstance(value, list):
        return ", ".join(map(text, value)) or None
    return str(value) if isinstance(value, bool) else cast(Cell, value)


def _html(part: TableOrLine) -> str:
    """It has no styles but alignment, so it follows the notebook's theme and changes nothing."""
    if isinstance(part, _Chart):
        return f"<pre>{escape(part)}</pre>"
    if isinstance(part, str):
        return part and f"<p>{escape(visible(part))}</p>"

    def row(tag: str, cells: Sequence[Cell]) -> str:
        drawn = (
            f'<{tag} style="text-align: {"left" if words else "right"}; white-space: pre-wrap">'
            f"<bdi>{escape(visible(cell))}</bdi></{tag}>"
            for cell, words in zip(cells, part.words, strict=True)
        )
        return f"<tr>{''.join(drawn)}</tr>"

    body = "".join(row("td", cells) for cells in part.rows)
    return f"<table><thead>{row('th', part.headers)}</thead><tbody>{body}</tbody></table>"
