"""`g2audit alerts`."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from g2audit_stream.alerts.delivery.messages import details, number
from g2audit_stream.alerts.delivery.outbox import deliveries
from g2audit_stream.alerts.incidents import Alerts, Incident, Silence
from g2audit_stream.api import Client
from g2audit_stream.cli.help import ListsByDefault
from g2audit_stream.cli.options import with_settings
from g2audit_stream.cli.output import json_option, print_json, show, table, text
from g2audit_stream.errors import Unavailable
from g2audit_stream.settings import Settings

_note_option = click.option("--note", metavar="TEXT", help="A note to keep with it.")


@click.group(cls=ListsByDefault)
def alerts() -> None:
    """List incidents, or act on them. An incident opens when an alert rule fires."""


@contextmanager
def _alerts_of(settings: Settings) -> Iterator[Alerts]:
    with Client(settings) as client:
        yield client.audit().alerts


def _state(incident: Incident) -> str:
    if incident.resolution:
        return f"resolved ({incident.resolution.replace('_', ' ')})"
    return "acknowledged" if incident.acknowledged else "open"


def _echo_silence(silence: Silence | None) -> None:
    if silence:
        click.echo(text(f"Silenced until {silence.until}. {silence.note or ''}".strip()))


@alerts.command("list")
@click.option("--open", "open_only", is_flag=True, help="Leave out resolved incidents.")
@json_option
@with_settings
def list_(settings: Settings, open_only: bool, as_json: bool) -> None:
    """List incidents, the open ones first. This is the default."""
    with Client(settings) as client:
        audit = client.audit()
        incidents, silence = audit.alerts.list(open_only=open_only), audit.alerts.silenced()
        waiting = [each for each in deliveries(audit.store) if each.pending]
        unchecked = audit.alerts.why_unchecked()
    if unchecked:
        click.echo(unchecked, err=as_json)
    if as_json:
        print_json(incidents)
        return
    if incidents:
        rows = [(i.id, _state(i), i.severity, i.rule, i.opened, i.summary) for i in incidents]
        show(table(("Incident", "State", "Severity", "Rule", "Opened", "Summary"), rows))
    elif not unchecked:
        click.echo(f"No {'open ' * open_only}incidents. The rules are being checked.")
    _echo_silence(silence)
    for each in waiting:
        click.echo(f"Notices waiting for {each.receiver}: {each.pending:,}")


@alerts.command("show")
@click.argument("incident")
@json_option
@with_settings
def show_(settings: Settings, incident: str, as_json: bool) -> None:
    """Show an incident with its evidence."""
    with _alerts_of(settings) as own:
        found, status = own.get(incident), own.status()
    if status.reason and not found.resolved:
        click.echo(status.reason, err=as_json)
    if as_json:
        print_json(found)
        return
    moments = {name: getattr(found, name) for name in ("began", "opened", "resolved")}
    lines = [
        f"Incident {found.id} is {_state(found)}: {found.rule}, {found.severity}",
        ", ".join(f"{name} {moment}" for name, moment in moments.items() if moment),
        *(f"acknowledged {each.time} {each.note or ''}".strip() for each in found.acknowledgements),
        *([f"note: {found.note}"] if found.resolution == "adopted" and found.note else []),
        "",
        found.summary,
        *(f"  {line}" for line in details(found)),
        found.link,
    ]
    click.echo("\n".join(map(text, lines)))
    _echo_silence(status.silence)


@alerts.command()
@click.argument("incident")
@_note_option
@with_settings
def acknowledge(settings: Settings, incident: str, note: str | None) -> None:
    """Record that somebody is working on an incident."""
    with _alerts_of(settings) as own:
        click.echo(f"Acknowledged incident {own.acknowledge(incident, note).id}.")


@alerts.command()
@_note_option
@json_option
@with_settings
def adopt(settings: Settings, note: str | None, as_json: bool) -> None:
    """Accept the present scores as normal.

    Rules that measure a change start again from these scores, and their open incidents resolve.
    """
    with _alerts_of(settings) as own:
        adoption = own.adopt(note)
        incidents = own.list()
    if as_json:
        print_json(adoption)
        return
    score, coverage = adoption.snapshot.scores.headline, adoption.snapshot.records.coverage
    click.echo(
        f"Audit {settings.audit} is now measured from precision {number(score.precision)}, "
        f"recall {number(score.recall)} and coverage {number(coverage)}."
    )
    for each in incidents:
        if each.id in adoption.resolved:
            click.echo(f"Resolved incident {each.id}: {each.rule}")
        elif not each.resolved:
            click.echo(f"Incident {each.id} stays open, since {each.rule} has no reference.")


@alerts.command()
@click.option(
    "--for", "duration", required=True, metavar="DURATION", help="How long, as in 30m or 2h."
)
@_note_option
@with_settings
def silence(settings: Settings, duration: str, note: str | None) -> None:
    """Hold back alerts during planned work."""
    with _alerts_of(settings) as own:
        click.echo(f"Silenced audit {settings.audit} until {own.silence(duration, note).until}.")


@alerts.command()
@with_settings
def unsilence(settings: Settings) -> None:
    """End a silence. Incidents that it held back are sent if still open."""
    with _alerts_of(settings) as own:
        own.unsilence()
    click.echo(f"Audit {settings.audit} is not silenced.")


@alerts.command()
@click.option("--webhook", metavar="URL", help="A URL to post alerts to.")
@click.option("--kafka", metavar="HOST:PORT", help="Kafka's brokers, to test the alerts topic.")
@with_settings
def test(settings: Settings) -> None:
    """Check the rules, and send a test alert to each receiver."""
    import asyncio

    from g2audit_stream.alerts.trial import trial

    if click.get_current_context().params["webhook"] and settings.own.webhook:
        click.echo(
            f"Audit {settings.audit} has its own webhook, which replaces --webhook.", err=True
        )
    outcomes = asyncio.run(trial(settings))
    for receiver, problem in outcomes.items():
        click.echo(text(f"{receiver}: {problem or 'delivered'}"))
    if failed := [receiver for receiver, problem in outcomes.items() if problem]:
        raise Unavailable(f"the trial did not reach {', '.join(failed)}")
