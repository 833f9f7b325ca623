"""`g2audit review`."""

from typing import Any, Literal

import click

from g2audit_stream.cli import grids
from g2audit_stream.cli.findings import gathered
from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import Callback, json_option, print_json, show, table
from g2audit_stream.queries.findings.naming import PAGE_ROWS
from g2audit_stream.settings import Settings
from g2audit_stream.store.reviews import Review

_note_option = click.option("--note", default="", metavar="TEXT", help="Why, for the log.")
_SHOWN = 200


@click.group()
def review() -> None:
    """Accept or confirm findings, and undo that."""


def _judging(command: Callback) -> Callback:
    for option in (
        json_option,
        _note_option,
        click.option("--fingerprint", metavar="TEXT", help="From `findings FINDING`. Do not ask."),
        click.argument("finding"),
    ):
        command = option(command)
    return command


@review.command()
@_judging
@with_settings
def accept(**options: Any) -> None:
    """The engine is right: correct the baseline to agree with it."""
    _judge("accept", **options)


@review.command()
@_judging
@with_settings
def confirm(**options: Any) -> None:
    """The engine is wrong: mark the finding so, for as long as it stays as it is."""
    _judge("confirm", **options)


@review.command()
@click.argument("number", type=int)
@_note_option
@json_option
@with_settings
def undo(settings: Settings, number: int, note: str, as_json: bool) -> None:
    """Take back the review with this NUMBER."""
    with working_on(settings) as audit:
        done = audit.reviews.undo(number, note)
    _report(done, as_json)


@review.command()
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@json_option
@with_settings
def log(settings: Settings, limit: int, as_json: bool) -> None:
    """List reviews, the latest first."""
    with working_on(settings) as audit:
        page = audit.reviews.log(limit=min(limit, PAGE_ROWS))
        found = list(page.reviews)
        while page.next and len(found) < limit:
            page = audit.reviews.log(page.next, min(limit - len(found), PAGE_ROWS))
            found += page.reviews
    if as_json:
        print_json(found)
        return
    rows = ((r.id, r.time, _action(r), r.finding, r.records, r.note or None) for r in found)
    show(table(("Review", "Time", "Action", "Finding", "Moved", "Note"), rows))


def _judge(
    action: Literal["accept", "confirm"],
    settings: Settings,
    finding: str,
    fingerprint: str | None,
    note: str,
    as_json: bool,
) -> None:
    if fingerprint is None:
        if as_json or not click.get_text_stream("stdin").isatty():
            raise click.UsageError(
                f"nobody can be asked here: give the --fingerprint that `findings {finding}` shows"
            )
        fingerprint = _shown_and_agreed(settings, action, finding)
    with working_on(settings) as audit:
        judge = audit.reviews.accept if action == "accept" else audit.reviews.confirm
        done = judge(finding, fingerprint, note)
    _report(done, as_json)


def _shown_and_agreed(settings: Settings, action: str, finding: str) -> str:
    with working_on(settings) as audit:
        browser = audit.findings
        grid = gathered(lambda at, size: browser.get(finding, cursor=at, limit=size), _SHOWN)
    show(*grids.grid(grid), *[f"These are only its first {_SHOWN} records."] * bool(grid.next), "")
    meaning = "the engine is right" if action == "accept" else "the engine is wrong"
    click.confirm(f"{action.title()} that {meaning}?", abort=True, err=True)
    return grid.fingerprint


def _action(done: Review) -> str:
    if done.undoes:
        return f"undo {done.undoes}"
    return f"{done.action}, undone" if done.undone_by else done.action


def _report(done: Review, as_json: bool) -> None:
    if as_json:
        print_json(done)
        return
    moved = f" Records moved in the baseline: {done.records:,}." if done.records else ""
    show(f"Review {done.id}: {_action(done)}, {done.finding}.{moved}")
