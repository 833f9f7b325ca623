"""`g2audit review`."""

import getpass
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import click

from g2audit_stream.api import Audit, Client
from g2audit_stream.cli import grids, labels
from g2audit_stream.cli.findings import filter_options, grid_of
from g2audit_stream.cli.help import HelpGroup
from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import (
    Callback,
    json_option,
    limit_option,
    print_json,
    show,
    table,
    text,
)
from g2audit_stream.errors import BadInput, Conflict, NotFound, TooLarge
from g2audit_stream.queries.findings.models import Move, RecordName
from g2audit_stream.queries.findings.naming import PAGE_ROWS
from g2audit_stream.settings import Settings
from g2audit_stream.store.labels import LABEL_PREFIX
from g2audit_stream.store.reviews import Review

VerdictName = Literal["accept", "confirm", "regroup", "unsure"]

_SHOWN = 200
_QUESTIONS: dict[VerdictName, str] = {
    "accept": "The engine is right: correct the baseline?",
    "confirm": "The baseline is right: confirm the finding?",
    "regroup": "Correct the baseline so, and confirm the rest?",
    "unsure": "Set the finding aside as unsure?",
}
_KEYS: dict[str, VerdictName] = {"b": "confirm", "e": "accept", "u": "unsure"}
_PROMPT = "b: the baseline is right  e: the engine is right  u: unsure  j: skip  q: quit"


def _login() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return ""


_note_option = click.option(
    "--note", default="", metavar="TEXT", help="Your reason, for the review log."
)
_reviewer_option = click.option(
    "--reviewer",
    default=_login,
    metavar="NAME",
    help="Your name, for the review log.  [default: your login]",
)
_dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what it would change.")


@click.group(cls=HelpGroup)
def review() -> None:
    """Say whether the engine or the baseline is right about a finding, or undo that.

    FINDING is an id that `g2audit findings` or `g2audit labels` lists.
    """


def _judging(command: Callback) -> Callback:
    for option in (
        json_option,
        _reviewer_option,
        _note_option,
        click.option(
            "--fingerprint",
            metavar="TEXT",
            help="Do not ask, if the finding still has this fingerprint. "
            "`g2audit findings FINDING` shows it.",
        ),
        click.argument("finding"),
    ):
        command = option(command)
    return command


@review.command()
@_judging
@_dry_run_option
@with_settings
def accept(**options: Any) -> None:
    """The engine is right: correct the baseline to agree with it."""
    _judge("accept", **options)


@review.command()
@_judging
@with_settings
def confirm(**options: Any) -> None:
    """The baseline is right: mark the finding as a real error.

    The mark lasts while the finding's records stay grouped as they are.
    """
    _judge("confirm", **options)


@review.command()
@_judging
@click.option(
    "--move",
    nargs=2,
    multiple=True,
    metavar="RECORD OTHER",
    help="Put RECORD in the entity of OTHER.",
)
@click.option("--apart", multiple=True, metavar="RECORD", help="Give RECORD an entity of its own.")
@_dry_run_option
@with_settings
def regroup(move: list[tuple[str, str]], apart: list[str], **options: Any) -> None:
    """Each side is partly right: move single records in the baseline, and confirm the rest.

    Name a record by its id, or as SOURCE:ID.
    """
    if not move and not apart:
        raise click.UsageError("give at least one --move or --apart")
    _judge("regroup", named=(*move, *((record,) for record in apart)), **options)


@review.command()
@_judging
@with_settings
def unsure(**options: Any) -> None:
    """You cannot tell: take the finding out of the queue."""
    _judge("unsure", **options)


@review.command()
@filter_options
@_reviewer_option
@with_settings
def queue(settings: Settings, reviewer: str, review: str | None, **filters: Any) -> None:
    """Go through the findings that have no review, with one key for each verdict."""
    if not click.get_text_stream("stdin").isatty():
        raise click.UsageError("the queue needs a terminal: use `review accept` and the others")
    filters["review"] = review or "open"
    with Client(settings) as client:
        audit = client.audit()
        for finding in _in_turn(audit, filters):
            try:
                if not _ask_verdict(audit, finding, reviewer):
                    return
            except (Conflict, NotFound, TooLarge) as refusal:
                show(text(f"Nothing was changed: {refusal}."), "")
    show("That was the last.")


@review.command()
@click.argument("number", type=int)
@_note_option
@_reviewer_option
@json_option
@with_settings
def undo(settings: Settings, number: int, note: str, reviewer: str, as_json: bool) -> None:
    """Take back the review with this NUMBER."""
    with working_on(settings) as audit:
        done = audit.reviews.undo(number, note, reviewer)
    _report(done, as_json)


@review.command()
@click.argument("number", type=int, required=False)
@limit_option(50, "The most reviews to show.")
@json_option
@with_settings
def log(settings: Settings, number: int | None, limit: int, as_json: bool) -> None:
    """List reviews, the latest first, or show the finding that review NUMBER saw."""
    with working_on(settings) as audit:
        if number is not None:
            found = [audit.reviews.get(number)]
        else:
            page = audit.reviews.log(limit=min(limit, PAGE_ROWS))
            found = list(page.reviews)
            while page.next and len(found) < limit:
                page = audit.reviews.log(page.next, min(limit - len(found), PAGE_ROWS))
                found += page.reviews
    if as_json:
        print_json(found if number is None else found[0])
        return
    rows = (
        (r.id, r.time, r.reviewer or None, _action(r), _name(r), r.records, r.note or None)
        for r in found
    )
    show(table(("Review", "Time", "Reviewer", "Action", "Finding", "Moved", "Note"), rows))
    if number is not None and (seen := found[0].seen):
        show("", *grids.seen(seen))


def _judge(
    verdict: VerdictName,
    settings: Settings,
    finding: str,
    fingerprint: str | None,
    note: str,
    reviewer: str,
    as_json: bool,
    dry_run: bool = False,
    named: tuple[tuple[str, ...], ...] = (),
) -> None:
    asks = fingerprint is None and not dry_run
    if asks and (as_json or not click.get_text_stream("stdin").isatty()):
        command = "labels" if finding.startswith(LABEL_PREFIX) else "findings"
        raise click.UsageError(
            f"nobody can be asked here: give the --fingerprint that `{command} {finding}` shows"
        )
    with Client(settings) as client:
        audit = client.audit()
        moves = [Move(*(_record(audit, name) for name in each)) for each in named] or None
        if dry_run:
            preview = audit.reviews.preview(finding, moves)
        else:
            if fingerprint is None and finding.startswith(LABEL_PREFIX):
                fingerprint = labels.agreed(audit.labels.get(finding), verdict)
            elif fingerprint is None:
                fingerprint = _show_finding(audit, finding)
                if verdict in ("accept", "regroup"):
                    show(*grids.preview(audit.reviews.preview(finding, moves)), "")
                click.confirm(_QUESTIONS[verdict], abort=True, err=True)
            judge = getattr(audit.reviews, verdict)
            done = judge(finding, fingerprint, *[moves] * bool(moves), note, reviewer)
    if not dry_run:
        _report(done, as_json)
    elif as_json:
        print_json(preview)
    else:
        show(*grids.preview(preview), "", f"Fingerprint {preview.fingerprint}")


def _record(audit: Audit, name: str) -> RecordName:
    """The record named ID or SOURCE:ID. An id may contain a colon, so ID is tried first."""
    try:
        found = audit.findings.record(None, name)
    except NotFound:
        source, colon, record_id = name.partition(":")
        if not colon:
            raise
        return RecordName(record_id, source)
    if found.also_in:
        raise BadInput(f"several data sources have record {name[:80]!r}: write it as SOURCE:ID")
    return RecordName(found.record.record_id, found.record.data_source)


def _show_finding(audit: Audit, finding: str) -> str:
    """Show the finding, and return its fingerprint."""
    grid = grid_of(audit.findings, finding, _SHOWN)
    show(*grids.grid(grid), *[f"These are only its first {_SHOWN} records."] * bool(grid.next), "")
    return grid.fingerprint


def _in_turn(audit: Audit, filters: dict[str, Any]) -> Iterator[str]:
    """Read findings one at a time, since a verdict may settle later ones too.

    It may also move one ahead of the cursor, so the list is read again until it has no new one.
    """
    offered, known = set[str](), -1
    while len(offered) > known:
        known = len(offered)
        cursor: str | None = ""
        while cursor is not None:
            page = audit.findings.page(cursor=cursor, limit=1, **filters)
            for finding in {each.id for each in page.findings} - offered:
                offered.add(finding)
                yield finding
            cursor = page.next


def _ask_verdict(audit: Audit, finding: str, reviewer: str) -> bool:
    """Show the finding and record a verdict. Return False if the reviewer quits."""
    show(finding)
    fingerprint = _show_finding(audit, finding)
    with suppress(TooLarge):
        show("If the engine is right:", *grids.preview(audit.reviews.preview(finding)), "")
    show(_PROMPT)
    while (key := click.getchar()) not in (*_KEYS, "j", "q", ""):
        pass
    if key in _KEYS and (key != "e" or _may_accept(audit, finding)):
        _report(getattr(audit.reviews, _KEYS[key])(finding, fingerprint, "", reviewer), False)
    show("")
    return key not in ("q", "")


def _may_accept(audit: Audit, finding: str) -> bool:
    """Ask before overruling a review. Preview afresh, since a colleague may just have given one."""
    preview = audit.reviews.preview(finding)
    if not preview.overrules:
        return True
    show("", *grids.overruled(preview), "y: overrule  any other key: skip")
    return click.getchar() == "y"


def _action(done: Review) -> str:
    if done.undoes:
        return f"undo {done.undoes}"
    return f"{done.action}, undone" if done.undone_by else done.action


def _name(done: Review) -> str:
    """A finding's id hides an entity id that is not URL-safe."""
    seen = done.seen
    is_encoded = seen and seen.entity_id and done.finding.startswith(f"{seen.category}~")
    return f"{seen.category} {seen.entity_id}" if seen and is_encoded else done.finding


def _report(done: Review, as_json: bool) -> None:
    if as_json:
        print_json(done)
        return
    moved = f" Records moved in the baseline: {done.records:,}." if done.records else ""
    show(text(f"Review {done.id}: {_action(done)}, {_name(done)}.{moved}"))
