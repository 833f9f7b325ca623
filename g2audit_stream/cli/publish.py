"""`g2audit publish`."""

import shlex

import click

from g2audit_stream import logs
from g2audit_stream.cli.columns import show_option, showing_notes, with_columns, with_queries
from g2audit_stream.cli.help import FILE, HelpCommand
from g2audit_stream.cli.memory import memory_option
from g2audit_stream.cli.output import progress, text
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.locations import Query
from g2audit_stream.settings import load_settings


@click.command(cls=HelpCommand)
@click.argument("file", type=FILE)
@click.option("--kafka", metavar="HOST:PORT", help="Kafka's brokers.")
@click.option("--topic", metavar="NAME", help="The topic to send to.")
@click.option(
    "--run",
    metavar="NAME",
    help="Send a whole run of this name. Records that it lacks are removed.",
)
@click.option("--create", is_flag=True, help="Create the topic if it is missing.")
@show_option
@with_queries("file")
@with_columns
@memory_option
@click.option("--config", type=FILE, metavar="FILE", help="A TOML file of settings.")
def publish(
    file: str | Query,
    kafka: str | None,
    topic: str | None,
    run: str | None,
    create: bool,
    shown: list[str],
    columns: Columns,
    memory_limit: str | None,
    config: str | None,
) -> None:
    """Send a file to a Kafka topic as events.

    FILE gives the entity of each record, lists pairs, or holds events as JSON or JSON Lines.
    """
    from g2audit_stream.kafka import publishing

    settings = load_settings(config, kafka=kafka, topic=topic, memory_limit=memory_limit)
    topics = [each for each in settings.topics if each.side == "newer"]
    if not settings.kafka or len(topics) != 1:
        raise click.UsageError("say where to send it, with --kafka HOST:PORT and --topic NAME")
    topic = topics[0].name
    if not topics[0].source.reads_native:
        raise BadInput(
            f"publish writes native events, and the settings give topic {topic} a format or fields "
            "that would reject them: use `g2audit load --newer`, or another topic"
        )
    logs.configure(settings)
    with showing_notes(), progress() as step:
        sent = publishing.publish(
            settings,
            topic,
            file,
            columns=columns,
            show=shown,
            run=run,
            create=create,
            progress=step,
        )
    click.echo(f"Sent {sent:,} events to topic {topic}.")
    if shown:
        naming = f"g2audit attributes --show {shlex.quote(','.join(shown))}"
        click.echo(text(f"An audit keeps those columns if it has been told to: {naming}"))
