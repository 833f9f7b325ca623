"""`g2audit verify`."""

from dataclasses import replace
from itertools import islice

import click

from g2audit_stream import times
from g2audit_stream.cli import MISMATCH
from g2audit_stream.cli.columns import with_columns, with_queries
from g2audit_stream.cli.help import FILE, HelpCommand
from g2audit_stream.cli.memory import memory_option
from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import json_option, print_json, print_long_json, show, table
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.locations import Query
from g2audit_stream.formats.files.reader import read_map_parts
from g2audit_stream.queries import verify as checks
from g2audit_stream.queries.verify import Disagreements, Verdict
from g2audit_stream.settings import Settings

_SHOWN = 100


@click.command(cls=HelpCommand)
@click.option(
    "--repair", is_flag=True, help="First rebuild the counts and indexes from the records."
)
@click.option(
    "--against", type=FILE, metavar="FILE", help="Compare a side with the engine's own export."
)
@click.option("--as-of", metavar="TIME", help="When that export began. Later changes are left out.")
@click.option(
    "--side",
    type=click.Choice(SIDES),
    default="newer",
    show_default=True,
    help="With --against, the side to compare.",
)
@with_queries("against")
@with_columns
@json_option
@memory_option
@with_settings
def verify(
    settings: Settings,
    repair: bool,
    against: str | Query | None,
    as_of: str | None,
    side: Side,
    columns: Columns,
    as_json: bool,
) -> int:
    """Check the counts against a recount of the stored records. It exits with 1 on a mismatch."""
    if against == "":  # a script's unset variable must not turn this into a plain recount
        raise click.UsageError("--against is empty: name the export, or leave it out")
    if as_of and not against:
        raise click.UsageError("--as-of is the time of an export: give it with --against")
    began = None if as_of is None else times.parse_time(as_of)
    with working_on(settings) as audit:
        if repair:
            audit.repair()
        if against:
            exported = read_map_parts(against, columns).records
            found, records = checks.against(audit.store, side, exported, began, audit.progress)
        else:
            verdict = audit.verify()
    if not against:
        _show_verdict(verdict, as_json)
        return MISMATCH if verdict.mismatches else 0
    if as_json:
        counts = {name: value for name, value in vars(found).items() if name != "records"}
        print_long_json(counts, "records", records)
    else:
        _show_disagreements(replace(found, records=list(islice(records, _SHOWN))))
    return MISMATCH if found.count else 0


def _show_verdict(verdict: Verdict, as_json: bool) -> None:
    if as_json:
        print_json(verdict)
    elif verdict.mismatches:
        show(*verdict.mismatches, "`g2audit verify --repair` rebuilds these from the records.")
    else:
        show(f"Exact: {verdict.records:,} records recounted at commit {verdict.sequence:,}.")


def _show_disagreements(found: Disagreements) -> None:
    def entity(entity_id: str | None) -> str:
        return "(absent)" if entity_id is None else entity_id or "(alone)"

    if found.records:
        rows = [
            (record.data_source, record.record_id, entity(record.stored), entity(record.exported))
            for record in found.records
        ]
        show(table(("Data source", "Record", "Stored entity", "Exported entity"), rows))
    if found.count > _SHOWN:
        show(f"These are the first {_SHOWN}. --json lists all.")
    show(
        f"{found.count:,} of {found.compared:,} records disagree. "
        f"{found.left_out:,} more were left out, as they may have changed since the export."
    )
    if found.count > found.compared / 2:
        show("Entity ids are compared. For another run of the engine, use `g2audit compare`.")
    if found.records and found.lag:
        show(f"The worker was {found.lag:,} messages behind, which may explain some.")
