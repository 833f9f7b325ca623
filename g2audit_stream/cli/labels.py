"""`g2audit labels`."""

from collections.abc import Iterator, Sequence
from typing import get_args

import click
from rich.console import RenderableType

from g2audit_stream.cli import grids
from g2audit_stream.cli.help import HelpCommand
from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import (
    MORE_ROWS,
    all_option,
    json_option,
    limit_option,
    print_json,
    show,
    table,
    text,
)
from g2audit_stream.core.scores import LabelTotals
from g2audit_stream.queries.findings.categories import ERRORS, Error
from g2audit_stream.queries.findings.models import RecordRow, ReviewState
from g2audit_stream.queries.findings.naming import PAGE_ROWS
from g2audit_stream.queries.labels.listing import LabelledPair
from g2audit_stream.settings import Settings

_QUESTIONS = {
    "accept": "Is the engine right, so that the label should agree with it?",
    "confirm": "Is the engine wrong?",
}


@click.command(cls=HelpCommand)
@click.argument("label", required=False)
@click.option(
    "--error", type=click.Choice(list(ERRORS)), help="Only wrong joins, or only wrong splits."
)
@click.option("--match-key", metavar="KEY", help="Only errors that are put down to this match key.")
@click.option(
    "--review",
    type=click.Choice(get_args(ReviewState)),
    help="Only labels in this state of review.",
)
@click.option("--conflicts", is_flag=True, help="List the labels that other labels contradict.")
@limit_option(50, "The most rows to show.")
@all_option
@click.option("--drop", is_flag=True, help="Remove all of the audit's labels.")
@json_option
@with_settings
def labels(
    settings: Settings,
    label: str | None,
    error: Error | None,
    match_key: str | None,
    review: ReviewState | None,
    conflicts: bool,
    limit: int,
    everything: bool,
    drop: bool,
    as_json: bool,
) -> None:
    """List the labelled pairs that the engine contradicts, or show one LABEL."""
    is_filtered = bool(error or review or conflicts) or match_key is not None
    if sum(map(bool, (label, drop, is_filtered))) > 1:
        raise click.UsageError("give only one of a label, --drop, and filters for the listing")
    with working_on(settings) as audit:
        if drop:
            snapshot = audit.labels.drop()
            return print_json(snapshot) if as_json else show("The audit has no labels now.")
        if label:
            pair = audit.labels.get(label)
            if as_json:
                return print_json(pair)
            return show(*_shown(pair), "", f"Fingerprint {pair.fingerprint}")
        found: list[LabelledPair] = []
        cursor: str | None = ""
        while cursor is not None and (everything or len(found) < limit):
            page = audit.labels.page(
                error=error,
                match_key=match_key,
                review=review,
                conflicts=conflicts,
                cursor=cursor,
                limit=PAGE_ROWS if everything else min(limit - len(found), PAGE_ROWS),
            )
            found, cursor = found + page.labels, page.next
        unseen = [] if as_json or conflicts else [*_unjudged(audit.snapshot().labels)]
    if as_json:
        return print_json({"labels": found, "total": page.total, "more": cursor is not None})
    which = "other labels contradict" if conflicts else "the newer side contradicts"
    more = [MORE_ROWS] if cursor else []
    total = f"Labels that {which}: {page.total:,}"
    return show(total, *[_table(found)] * bool(found), *more, *unseen)


def _unjudged(totals: LabelTotals | None) -> Iterator[str]:
    """An empty listing would pass for an engine that agrees with every label."""
    if totals is None:
        yield "The audit has no labels. `g2audit load --labels FILE` loads some."
    elif unjudged := totals.outcomes.unjudged:
        yield (
            f"{unjudged:,} of {totals.count:,} labels are not judged, because the newer side lacks "
            "one of their records."
        )


def agreed(pair: LabelledPair, verdict: str) -> str:
    """Show the pair, ask whether to go on, and return its fingerprint."""
    show(*_shown(pair), "")
    click.confirm(_QUESTIONS.get(verdict, "Set it aside?"), abort=True, err=True)
    return pair.fingerprint


def _shown(pair: LabelledPair) -> Iterator[RenderableType]:
    key = f", by match key {pair.match_key}" if pair.match_key else ""
    yield text(f"Labelled {_said(pair)}, and {pair.newer or 'unjudged'} in newer{key}")
    for verdict, mark in (("Confirmed", pair.confirmed), ("Unsure", pair.unsure)):
        if mark:
            note = f": {mark.note}" if mark.note else ""
            yield text(f"{verdict} in review {mark.review} at {mark.time}{note}")
    yield ""
    yield grids.records(pair.records)


def _table(found: Sequence[LabelledPair]) -> RenderableType:
    rows = (
        (
            pair.id,
            *map(_name, pair.records),
            _said(pair),
            pair.newer,
            pair.match_key,
            "unsure" if pair.unsure else "confirmed" if pair.confirmed else None,
        )
        for pair in found
    )
    made = table(("Label", "Record", "Record", "Labelled", "In newer", "Match key", "Review"), rows)
    made.columns[0].no_wrap = True  # it is there to be copied
    return made


def _said(pair: LabelledPair) -> str:
    if pair.connected:
        return "different, yet connected"
    return "both ways" if pair.label == "both" else pair.label


def _name(record: RecordRow) -> str:
    return f"{record.data_source} {record.record_id}".strip()
