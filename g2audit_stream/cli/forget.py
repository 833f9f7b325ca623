"""`g2audit forget`."""

import click

from g2audit_stream.cli.help import HelpCommand
from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import show, text
from g2audit_stream.settings import Settings


@click.command(cls=HelpCommand)
@click.argument("record_ids", nargs=-1, required=True)
@click.option("--data-source", metavar="NAME", default="", help="The records' data source.")
@with_settings
def forget(settings: Settings, record_ids: tuple[str, ...], data_source: str) -> None:
    """Remove every trace of records that the engine has deleted.

    They are erased from the baseline, the logs and all else that the audit stores.
    """
    with working_on(settings) as audit:
        done = audit.forget(data_source, record_ids)
    given = len(set(record_ids))
    show(
        f"Forgot {done.records:,} of {given:,} records: {done.from_baseline:,} in the baseline, "
        f"and {done.moves:,} moves in the change log."
    )
    if done.records < given:
        show("No row, move or label names the others. Check their ids and --data-source.")
    for entity in done.namesakes:
        show(text(f"Entity {entity} has other records, so it keeps that id."))
    if done.namesakes:
        show("Forget the records again once no entity is named after them.")
