"""`g2audit runs`."""

from collections.abc import Iterator, Sequence

import click

from g2audit_stream.cli.help import ListsByDefault
from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import Cell, json_option, limit_option, print_json, show, table, text
from g2audit_stream.queries.runs import Run
from g2audit_stream.settings import Settings
from g2audit_stream.wording.render import percent

_HEADERS = ("Run", "Name", "Began", "State", "Records", "Removed", "Precision", "Recall")
_CHANGES = ("Fixed pairs", "Broken pairs", "Ids kept")


@click.group(cls=ListsByDefault)
def runs() -> None:
    """List the engine's runs, or stop waiting for one."""


@runs.command("list")
@limit_option(30, "The most runs to show.")
@json_option
@with_settings
def list_(settings: Settings, limit: int, as_json: bool) -> None:
    """List the runs, the latest first. This is the default."""
    with working_on(settings) as audit:
        _show(audit.runs.list(limit), as_json)


@runs.command()
@json_option
@with_settings
def abandon(settings: Settings, as_json: bool) -> None:
    """Stop waiting for an unfinished run, and judge the scores as they stand."""
    with working_on(settings) as audit:
        _show([audit.runs.abandon()], as_json)


def _show(found: Sequence[Run], as_json: bool) -> None:
    if as_json:
        print_json(found)
    elif not found:
        show("No run yet. `g2audit publish` and `g2audit load --newer` each make one.")
    else:
        show(table((*_HEADERS, *_CHANGES), [[*_cells(run)] for run in found]), *_notes(found))


def _cells(run: Run) -> Iterator[Cell]:
    yield from (f"#{run.number}", run.name, run.began, run.state, run.records, run.removed)
    score = run.snapshot.scores.headline if run.snapshot else None
    yield from (score.precision, score.recall) if score else (None, None)
    change = run.change
    # A pair is judged only if the prior and both runs have it. A 0 would say that nothing broke.
    if change and change.ids_kept is not None and run.snapshot and run.snapshot.records.shared:
        yield change.true_gained + change.false_removed
        yield change.true_lost + change.false_added
    else:
        yield from (None, None)
    yield percent(change.ids_kept) if change else None


def _notes(found: Sequence[Run]) -> Iterator[str]:
    for run in found:
        if run.problem:
            yield text(f"Run {run.number} is unfinished: {run.problem}.")
        if run.snapshot and run.snapshot.caveat and run is found[0]:
            yield run.snapshot.caveat
    if any(run.change for run in found):
        yield "`g2audit changes --run NAME` shows what a run fixed and broke."
