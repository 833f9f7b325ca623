"""`--memory-limit`, for the commands that work on a whole file or audit."""

import os

import click

from g2audit_stream.core.memory_limit import VARIABLE, set_limit

memory_option = click.option(
    "--memory-limit",
    metavar="SIZE",
    help="Past this much memory, work in files in TMPDIR.  [default: 1GB]",
)


def limit_memory(flag: str | None, config: str | None) -> None:
    """Set the limit for a command with no other setting. Importing the settings would slow it."""
    given = os.environ.get(VARIABLE) or None if flag is None else flag
    if given is not None:
        set_limit(given)
    elif config or os.environ.get("G2AUDIT_CONFIG"):
        from g2audit_stream.settings import load_settings

        load_settings(config)
