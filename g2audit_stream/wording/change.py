"""A change as tables for people."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple

from g2audit_stream.core.change import Change, ChangedEntity, RunChange
from g2audit_stream.wording.render import percent
from g2audit_stream.wording.table import Table, TableOrLine


def pairs(shown: Change | RunChange) -> Table:
    return Table(
        ("Pairs", "Fixed", "Broken"),
        [
            ("True", f"{shown.true_gained:,} gained", f"{shown.true_lost:,} lost"),
            ("False", f"{shown.false_removed:,} removed", f"{shown.false_added:,} added"),
        ],
    )


def tables(shown: Change, more: str = "", *, has_prior: bool = True) -> Iterator[TableOrLine]:
    """`more` says how to see the entities that are not listed."""
    yield pairs(shown) if has_prior else "Counting the fixed and broken pairs needs --prior."
    records = shown.records
    yield (
        f"Records: {records.judged:,} judged, {records.moved:,} changed id, "
        f"{records.arrived:,} arrived, {records.left:,} left. Ids kept: {percent(shown.ids_kept)}"
    )
    if has_prior and not records.judged:
        yield "No record is in the baseline and on the newer side both times, so none is judged."
    if any(key.match_key for key in shown.match_keys):
        headers = ("Match key", "True gained", "True lost", "False added", "False removed")
        yield from ("", Table(headers, map(astuple, shown.match_keys)))
    yield from _entities("Broken", shown.broken, shown.entities_broken, "newer", more)
    yield from _entities("Fixed", shown.fixed, shown.entities_fixed, "former newer", more)


def _entities(
    title: str, listed: Sequence[ChangedEntity], count: int, joined: str, more: str
) -> Iterator[TableOrLine]:
    if not listed:
        return
    sides = {"joins": joined, "splits": "prior"}
    width = 4 if any(row.match_key for row in listed) else 3
    rows = (
        (
            f"wrong {row.error}",
            f"{sides[row.error]} {row.entity_id}",
            row.pairs,
            row.match_key or "-",
        )[:width]
        for row in listed
    )
    yield from ("", Table((title, "Entity", "Pairs", "Match key")[:width], rows))
    if count > len(listed):
        yield f"And {count - len(listed):,} more{more}."
