"""`g2audit export`."""

import click

from g2audit_stream.audit.sides import SIDES, Side
from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import text
from g2audit_stream.exporting import Export
from g2audit_stream.settings import Settings


@click.command()
@click.option("-o", "--output", metavar="ROOT", required=True, help="With --side, a file's name.")
@click.option("--side", type=click.Choice(SIDES), help="Write this side as an entity map.")
@with_settings
def export(settings: Settings, output: str, side: Side | None) -> None:
    """Write ROOT.csv and ROOT.json in sz_audit's format, or one side as a file that loads back."""
    with working_on(settings) as audit:
        exporter = Export(audit.store, audit.progress)
        if side:
            done = f"Wrote {exporter.entity_map(side, output):,} records to {output}."
        else:
            done = "Wrote {} and {}.".format(*exporter.report(output))
    click.echo(text(done))
