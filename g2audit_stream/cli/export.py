"""`g2audit export` and `g2audit sample`, which write an audit's records to files."""

from pathlib import Path

import click

from g2audit_stream import times
from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import show, text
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


@click.command()
@click.option("-n", "count", default=400, help="How many records to draw.", show_default=True)
@click.option("--seed", default=0, help="The same seed gives the same sheet.", show_default=True)
@click.option("-o", "--output", metavar="FILE", default="sample.csv", show_default=True)
@with_settings
def sample(settings: Settings, count: int, seed: int, output: str) -> None:
    """Draw a labelling sheet: random records, each with its entity and fellow members."""
    if Path(output).exists():
        raise BadInput(f"{output} exists, and may hold corrections: name another file with -o")
    with working_on(settings) as audit:
        rows = audit.sample(output, count, seed=seed)
    show(
        text(f"Wrote {output}: {count:,} draws, with {rows:,} records in all."),
        "For each DRAWN record, give any stranger in its entity another CLUSTER_ID,",
        "then search for missing members and add them. Without that, recall is overstated.",
        "Then load it. That replaces the baseline, which `g2audit export --side prior` can keep:",
        text(
            f"  g2audit load --prior {output} --sample records "
            f"--labelled-at {times.iso(times.now())}"
        ),
    )
