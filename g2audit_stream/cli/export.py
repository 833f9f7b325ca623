"""`g2audit export`."""

from pathlib import Path

import click

from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import text
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.errors import BadInput
from g2audit_stream.settings import Settings


@click.command()
@click.option("-o", "--output", metavar="ROOT", required=True, help="With --side, a file's name.")
@click.option("--side", type=click.Choice(SIDES), help="Write this side as an entity map.")
@click.option("--force", is_flag=True, help="With --side, replace the file if it exists.")
@with_settings
def export(settings: Settings, output: str, side: Side | None, force: bool) -> None:
    """Write ROOT.csv and ROOT.json in sz_audit's format, or one side as a file that loads back."""
    if side and not force and Path(output).exists():
        raise BadInput(f"{output} exists: name another file, or replace it with --force")
    with working_on(settings) as audit:
        if side:
            done = f"Wrote {audit.export.entity_map(side, output):,} records to {output}."
        else:
            done = "Wrote {} and {}.".format(*audit.export.report(output))
    click.echo(text(done))
