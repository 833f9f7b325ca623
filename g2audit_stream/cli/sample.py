"""`g2audit sample`."""

from pathlib import Path

import click

from g2audit_stream import times
from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import show, text
from g2audit_stream.errors import BadInput
from g2audit_stream.settings import Settings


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
