"""Writing to the terminal, and the options that shape a command's output.

Rich is slow to load, so it is imported only when something is drawn.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any

import click
import orjson

from g2audit_stream import limits
from g2audit_stream.cli.help import FILE
from g2audit_stream.cli.stopping import tidying_at_sigterm
from g2audit_stream.core.names import Cell as Cell
from g2audit_stream.core.names import text as text

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table as RichTable

Callback = Callable[..., Any]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
swap_option = click.option(
    "--swap", is_flag=True, help="Swap the sides: judge the prior side against the newer."
)
all_option = click.option("--all", "everything", is_flag=True, help="Show every row.")
per_entity_option = click.option(
    "--pairs-per-entity",
    default=limits.PAIRS_PER_ENTITY,
    show_default=True,
    type=click.IntRange(1),
    metavar="N",
    help="With --wrong-pairs, the most pairs to write for one entity.",
)

report_option = click.option(
    "--report",
    "report_file",
    type=FILE,
    metavar="FILE",
    help="Write a report to share: an HTML page, or Markdown if it ends in .md.",
)

TIME_HELP = "a time, as in 2027-01-02T09:30:00Z, or 2h for two hours ago"
MORE_ROWS = "There are more: raise --limit, or give --all."

_QUIET_SECONDS = 3
_PRINTED_AT_ONCE = 10_000


def limit_option(default: int, help: str) -> Callable[[Callback], Callback]:
    return click.option(
        "--limit",
        type=click.IntRange(1),
        default=default,
        show_default=True,
        metavar="N",
        help=help,
    )


def comma_separated(_context: object, _option: object, texts: Sequence[str]) -> list[str]:
    return [name for each in texts for name in each.split(",")]


def print_json(value: object) -> None:
    click.echo(orjson.dumps(value, option=orjson.OPT_INDENT_2))


def print_long_json(fields: Mapping[str, object], name: str, rows: Iterator[object]) -> None:
    """As `print_json`, with a last field that holds the `rows`, a batch at a time."""
    start, _, end = orjson.dumps({**fields, name: []}, option=orjson.OPT_INDENT_2).rpartition(b"]")
    click.echo(start, nl=False)
    comma = b""
    while batch := list(islice(rows, _PRINTED_AT_ONCE)):
        # Two brackets deep, they are indented as in a field.
        inner = orjson.dumps([batch], option=orjson.OPT_INDENT_2)[
            len(b"[\n  [") : -len(b"\n  ]\n]")
        ]
        click.echo(comma + inner, nl=False)
        comma = b","
    click.echo((b"\n  ]" if comma else b"]") + end)


def show(*parts: RenderableType) -> None:
    from rich.console import Console

    from g2audit_stream.cli.fitting import fitted

    # A pipe has no width, and ids must not be cut.
    width = None if sys.stdout.isatty() else 10_000
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    for part in parts:
        for block in [part] if width else fitted(part, console):
            console.print(block)


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> RichTable:
    from g2audit_stream.wording.table import Table

    return Table(headers, rows).__rich__()


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Show the steps of a command's long work, and clean up if SIGTERM ends it."""
    with tidying_at_sigterm(), _showing_steps() as step:
        yield step


@contextmanager
def _showing_steps() -> Iterator[Callable[[str], None]]:
    """On standard error: a spinner in a terminal, else a line every few seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("Starting") as status:
            yield lambda step: status.update(Text(text(step)))
        return

    last = time.monotonic()

    def log(step: str) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_SECONDS:
            last = time.monotonic()
            click.echo(text(step), err=True)

    yield log
