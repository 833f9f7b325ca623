"""`g2audit snapshot` and `g2audit history`."""

import click

from g2audit_stream.api import Client
from g2audit_stream.audit.gates import Gate
from g2audit_stream.cli import render
from g2audit_stream.cli.gates import exit_code, failures, with_gates
from g2audit_stream.cli.options import with_settings
from g2audit_stream.cli.output import json_option, print_json, show
from g2audit_stream.settings import Settings


@click.command()
@click.option("--at", metavar="TIME", help="Show the snapshot that was kept from then.")
@click.option("--swap", is_flag=True, help="Judge the prior side against the newer.")
@with_gates
@json_option
@with_settings
def snapshot(
    settings: Settings,
    at: str | None,
    swap: bool,
    gates: list[Gate],
    shared_only: bool,
    as_json: bool,
) -> int:
    """Show the present figures."""
    if at and swap:
        raise click.UsageError("--swap is for the present snapshot: leave out --at")
    with Client(settings) as client:
        audit = client.audit()
        taken = audit.snapshot_at(at) if at else audit.snapshot(swapped=swap)
    if as_json:
        print_json(taken)
    else:
        show(*render.snapshot(taken))
    if gates and taken.status != "live":
        return exit_code([f"the audit is {taken.status}, so these may not be the engine's figures"])
    return exit_code(failures(gates, taken, shared_only))


@click.command()
@click.option("--since", metavar="TIME", help="A time, or how long ago, such as 2h.")
@click.option("--until", metavar="TIME", help="Likewise.")
@click.option(
    "--limit", type=click.IntRange(1), default=30, help="Thin to so many.", show_default=True
)
@json_option
@with_settings
def history(
    settings: Settings, since: str | None, until: str | None, limit: int, as_json: bool
) -> None:
    """Show past figures, oldest first."""
    with Client(settings) as client:
        past = client.audit().history(since, until, limit)
    if as_json:
        print_json(past)
    else:
        show(*render.summaries(("Time", "Status"), [((s.time, s.status), s) for s in past]))
