"""`g2audit export` and `g2audit sample`, which write an audit's records to files."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from g2audit_stream import times
from g2audit_stream.api import Audit
from g2audit_stream.cli.help import FILE, HelpCommand
from g2audit_stream.cli.memory import memory_option
from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import per_entity_option, show, text
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.errors import BadInput
from g2audit_stream.settings import Settings


@click.command(cls=HelpCommand)
@click.option(
    "-o",
    "--output",
    type=FILE,
    metavar="FILE",
    required=True,
    help="The file to write. For sz_audit's report, its name without an ending.",
)
@click.option(
    "--side", type=click.Choice(SIDES), help="Write this side, as a file that `load` reads."
)
@click.option("--wrong-pairs", is_flag=True, help="Write the wrong joins and splits as pairs.")
@per_entity_option
@click.option("--verdicts", is_flag=True, help="Write the reviews as labels, in Splink's columns.")
@click.option(
    "--data-source",
    "data_sources",
    metavar="NAME",
    multiple=True,
    help="With --verdicts, a data source, in the letter case that Splink uses for it.",
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@memory_option
@with_settings
def export(
    settings: Settings,
    output: str,
    side: Side | None,
    wrong_pairs: bool,
    pairs_per_entity: int,
    verdicts: bool,
    data_sources: Sequence[str],
    force: bool,
) -> None:
    """Write sz_audit's report, a side, the wrong pairs or the reviews' verdicts.

    With only -o, this writes FILE.csv and FILE.json in sz_audit's format.
    """
    if bool(side) + wrong_pairs + verdicts > 1:
        raise click.UsageError("give only one of --side, --wrong-pairs and --verdicts")
    if data_sources and not verdicts:
        raise click.UsageError("--data-source is for --verdicts")
    if (side or wrong_pairs or verdicts) and not force and Path(output).exists():
        raise BadInput(f"{output} exists: name another file, or replace it with --force")
    with working_on(settings) as audit:
        if side:
            done = f"Wrote {audit.export.entity_map(side, output):,} records to {output}."
        elif wrong_pairs:
            written = audit.export.wrong_pairs(output, pairs_per_entity)
            done = f"Wrote {written.pairs:,} wrong pairs to {output}."
        elif verdicts:
            done = _write_verdicts(audit, output, data_sources)
        else:
            done = "Wrote {} and {}.".format(*audit.export.report(output))
    click.echo(text(done))


def _write_verdicts(audit: Audit, output: str, data_sources: Sequence[str]) -> str:
    from g2audit_stream.formats.files.writer import write_table

    labels = audit.labels.verdicts(data_sources)
    if labels.is_empty():
        raise BadInput(f"no review of audit {audit.store.audit} has judged a pair")
    write_table(labels, output)
    has_sources = "source_dataset_l" in labels and not data_sources
    hint = " Splink heeds the letter case of data sources, which --data-source sets." * has_sources
    return f"Wrote {len(labels):,} label{'s' * (len(labels) != 1)} to {output}.{hint}"


@click.command(cls=HelpCommand)
@click.option(
    "-n", "count", metavar="N", default=400, help="How many records to draw.", show_default=True
)
@click.option(
    "--seed", metavar="N", default=0, help="The same seed gives the same sheet.", show_default=True
)
@click.option(
    "--candidates",
    metavar="N",
    default=20,
    help="How many similar records to suggest for each entity, if attributes are kept.",
    show_default=True,
)
@click.option(
    "-o",
    "--output",
    type=FILE,
    metavar="FILE",
    default="sample.csv",
    show_default=True,
    help="The sheet to write.",
)
@with_settings
def sample(settings: Settings, count: int, seed: int, candidates: int, output: str) -> None:
    """Draw random records to label, each with the other records of its entity.

    Correct the sheet, then load it as the baseline to estimate the scores.
    """
    if Path(output).exists():
        raise BadInput(f"{output} exists, and may hold corrections: name another file with -o")
    with working_on(settings) as audit:
        rows = audit.sample(output, count, seed=seed, candidates=candidates)
        is_readable = bool(audit.attributes.names)
    search = ["then search for missing members and add them. Without that, recall is overstated."]
    if not is_readable:
        search.append("To see names and likely members in it, first `load --attributes FILE`.")
    elif candidates:
        search.append("The likeliest follow it: to add one, copy CANDIDATE_FOR to its CLUSTER_ID.")
    loading = ["g2audit", "load", "--audit", settings.audit, "--prior", output]
    loading += ["--sample", "records", "--labelled-at", times.iso(times.now())]
    show(
        text(f"Wrote {output}: {count:,} draws, with {rows:,} records in all."),
        "For each DRAWN record, give any stranger in its entity another CLUSTER_ID,",
        *search,
        "If two of the sheet's entities prove to be one, give all their rows one CLUSTER_ID.",
        "Then load it. That replaces the baseline, which `g2audit export --side prior` can keep:",
        text(f"  {shlex.join(loading)}"),
    )
