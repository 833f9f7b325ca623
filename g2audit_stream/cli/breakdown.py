"""`g2audit breakdown`."""

from collections.abc import Callable, Iterator, Sequence

import click
from rich.console import RenderableType

from g2audit_stream.cli.options import with_settings, working_on
from g2audit_stream.cli.output import Cell, json_option, print_json, show, table
from g2audit_stream.cli.render import percent
from g2audit_stream.queries.findings.breakdowns import Share, Size
from g2audit_stream.queries.findings.browsing import Findings
from g2audit_stream.settings import Settings

_Columns = dict[str, Callable[[Share], Cell]]

_COLUMNS: _Columns = {
    "Prior": lambda share: share.prior_records,
    "Newer": lambda share: share.newer_records,
    "New positive": lambda share: _halves(share.new_positive),
    "New negative": lambda share: _halves(share.new_negative),
    "Only prior": lambda share: share.only_prior,
    "Only newer": lambda share: share.only_newer,
    "Matched": lambda share: percent(share.matched),
}
_STRANGERS: _Columns = {
    "Strangers": lambda share: share.strangers,
    "Stranger pairs": lambda share: _halves(share.stranger_pairs),
}
_NAMES = {"": "(none)", None: "(all others)"}


@click.command()
@click.option("--by", type=click.Choice(["data-source", "match-key", "size"]), help="Only this.")
@click.option("--limit", type=click.IntRange(1), default=30, help="Names shown.", show_default=True)
@click.option("--swap", is_flag=True, help="Judge the prior side against the newer.")
@json_option
@with_settings
def breakdown(settings: Settings, by: str | None, limit: int, swap: bool, as_json: bool) -> None:
    """Show counts by data source, match key and entity size. JSON has all of them."""
    with working_on(settings) as audit:
        audit.progress("Reading every record")
        found = Findings(audit.store, swap).breakdown()
    if as_json:
        print_json(found)
        return
    if by in (None, "data-source"):
        show(*_shares("Data source", found.data_sources, limit), "")
    if by in (None, "match-key"):
        show(*_shares("Match key", found.match_keys, limit), "")
    if by in (None, "size"):
        show(_sizes(found.sizes), "")
    if by != "size":
        show("Half of a wrong pair goes to each of its records. Matched is a share of only newer.")
    if not found.exact:
        show("The audit changed during the count, so these may not add up to its totals.")


def _shares(title: str, shares: Sequence[Share], limit: int) -> Iterator[RenderableType]:
    columns = _COLUMNS | (_STRANGERS if any(share.strangers for share in shares) else {})
    rows = (
        (_NAMES.get(share.name, share.name), *(cell(share) for cell in columns.values()))
        for share in shares[:limit]
    )
    made = table((title, *columns), rows)
    for column in made.columns[1:]:
        column.justify = "right"
    yield made
    if len(shares) > limit:
        yield f"{len(shares) - limit:,} more: raise --limit"


def _halves(pairs: float) -> str:
    return f"{pairs:,.1f}".removesuffix(".0")


def _sizes(sizes: Sequence[Size]) -> RenderableType:
    """Sizes from 10 on are shown in bands of one order of magnitude."""
    bands: dict[str, tuple[int, int]] = {}
    for row in sizes:
        least = 10 ** (len(str(row.size)) - 1)
        band = str(row.size) if row.size < 10 else f"{least:,} to {10 * least - 1:,}"
        prior, newer = bands.get(band, (0, 0))
        bands[band] = (prior + row.prior, newer + row.newer)
    rows = ((band, *counts) for band, counts in bands.items())
    return table(("Entity size", "Prior entities", "Newer entities"), rows)
