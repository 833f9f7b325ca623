"""Options that name a file's columns."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from g2audit_stream.cli.output import Command
from g2audit_stream.formats.files.columns import Columns

# Each field of Columns, its option, and the option's help.
_OPTIONS = {
    "entity": ("entity-column", "The column of entity ids."),
    "record": ("record-column", "The column of record ids."),
    "data_source": ("data-source-column", "The column of data sources."),
    "match_key": ("match-key-column", "The column of match keys."),
    "constant_data_source": ("data-source", "The data source of every record."),
}


def with_columns(side: str = "") -> Callable[[Command], Command]:
    """Passes `columns`, or for the side `prior`, `prior_columns` from `--prior-...` options."""
    flag, prefix = (f"--{side}-", f"{side}_") if side else ("--", "")

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**options: Any) -> Any:
            names = {field: options.pop(f"{prefix}{field}_name") for field in _OPTIONS}
            return command(**options, **{f"{prefix}columns": Columns(**names)})

        for field, (name, line) in reversed(_OPTIONS.items()):
            run = click.option(flag + name, f"{prefix}{field}_name", metavar="NAME", help=line)(run)
        return run

    return decorate
