"""The options that `changes` and `compare --before` share, and how both are shown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from g2audit_stream.cli import GATE_FAILED
from g2audit_stream.cli.help import FILE
from g2audit_stream.cli.output import Callback, limit_option
from g2audit_stream.core.change import LISTED, Change
from g2audit_stream.core.drops import MaxDrop
from g2audit_stream.core.gates import GateResult

if TYPE_CHECKING:
    from rich.console import RenderableType

    from g2audit_stream.comparison import Compared


def options(command: Callback) -> Callback:
    for option in (
        click.option(
            "--id-map", type=FILE, metavar="FILE", help="Write each old entity id with its new one."
        ),
        click.option(
            "--broken", type=FILE, metavar="FILE", help="Write the records whose moves broke pairs."
        ),
        limit_option(LISTED, "The most fixed and broken entities to list."),
    ):
        command = option(command)
    return command


def before_options(command: Callback) -> Callback:
    command = click.option(
        "--max-drop",
        "drops",
        metavar="SCORE=N",
        multiple=True,
        callback=lambda _context, _option, texts: [MaxDrop.parse(each) for each in texts],
        help=f"A gate: exit with {GATE_FAILED} if the score fell by more since --before, as in "
        "recall=0.01.",
    )(options(command))
    return click.option(
        "--before",
        type=FILE,
        metavar="FILE",
        help="An earlier run: show what was fixed and broken since.",
    )(command)


def verdicts(drops: Sequence[MaxDrop], after: Compared, shared_only: bool) -> Iterator[GateResult]:
    if after.before and after.change:
        for drop in drops:
            failure = drop.failure(after.before, after, after.change, shared_only=shared_only)
            yield GateResult(f"{drop.name} falls by {drop.most:g} at most", failure)


def since_before(name: str, after: Compared) -> Iterator[RenderableType]:
    from g2audit_stream.wording.render import summaries

    if after.before and after.change:
        yield from summaries(["Change"], [(["before"], after.before), ([name], after)])
        yield from ("", *change(after.change, has_prior=not after.scores.labels_only))


def change(shown: Change, *, has_prior: bool = True) -> Iterator[RenderableType]:
    from g2audit_stream.wording.change import tables

    return tables(shown, ": raise --limit", has_prior=has_prior)
