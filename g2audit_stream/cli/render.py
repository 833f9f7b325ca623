"""Figures and snapshots as tables for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from g2audit_stream.audit.scores import HOW_TO_DECLARE, Figures
from g2audit_stream.cli.output import Cell, table, text

if TYPE_CHECKING:
    from rich.console import RenderableType

    from g2audit_stream.store.snapshot import Snapshot

_STATUS_NOTES = {
    "catching_up": "These figures are exact for an earlier moment: Kafka may have unread events.",
    "stalled": "The stream is not being read, so these figures may be out of date.",
    "loading": "A side is being replaced. These figures are the old side's.",
    "incomplete": "Events were lost, so these figures may be wrong. Load the side again.",
}


def percent(share: float | None) -> str:
    """Never rounds up to 100%, nor down to 0%."""
    if share is None:
        return "-"
    return f"{share if share in (0, 1) else min(max(share, 0.001), 0.999):.1%}"


def figures(shown: Figures) -> Iterator[RenderableType]:
    records, entities, pairs, scores = shown.records, shown.entities, shown.pairs, shown.scores
    rows = {
        "pairwise, shared-only" if pairs.outside else "pairwise": scores.pairwise,
        "b-cubed": scores.bcubed,
        "entity": scores.entity,
        "g2audit": scores.g2audit,
    }
    lines: list[tuple[Cell, ...]] = [
        (name, s.precision, s.recall, s.f1) for name, s in rows.items()
    ]
    if guess := scores.estimated:
        lines[:0] = [
            ("estimated", guess.precision, guess.recall, guess.f1),
            ("  standard error", guess.precision_error, guess.recall_error, None),
        ]
    yield table(("Scores", "Precision", "Recall", "F1"), lines)
    yield f"Accuracy {text(scores.accuracy)}, adjusted Rand {text(scores.adjusted_rand)}"
    if shown.caveat:
        yield shown.caveat
    yield ""
    yield table(
        ("Pairs", "Together in newer", "Apart in newer"),
        [
            (
                "Together in prior",
                f"{pairs.common:,} common",
                f"{pairs.new_negative:,} new negative",
            ),
            (
                "Apart in prior",
                f"{pairs.new_positive:,} new positive",
                f"{pairs.same_negative:,} same negative",
            ),
        ],
    )
    yield f"Pairs in all: {pairs.prior:,} prior, {pairs.newer:,} newer, {pairs.outside:,} outside"
    yield ""
    counts = vars(entities)
    yield table(("Entities", *(name.title() for name in counts)), [("", *counts.values())])
    yield ""
    yield (
        f"Coverage {percent(records.coverage)}: {records.shared:,} records shared, "
        f"{records.only_prior:,} only in prior, {records.only_newer:,} only in newer"
    )
    if records.only_prior and records.only_newer and not records.shared:
        yield "The sides share no record. Compare their ids with `g2audit findings --only SIDE`."
    if shown.unjudged.matched is not None:
        yield f"Of those only in newer, {percent(shown.unjudged.matched)} are matched"


def snapshot(shown: Snapshot) -> Iterator[RenderableType]:
    stream = shown.stream
    yield f"Audit {shown.audit} is {shown.status}: commit {shown.sequence:,}, at {shown.time}"
    if shown.status in _STATUS_NOTES:
        yield _STATUS_NOTES[shown.status]
    if stream.reason:
        yield text(f"  {stream.reason}")
    for lost in stream.lost:
        yield text(f"  {lost.side} side, topic {lost.topic}: {lost.reason}")
    yield ""
    yield from figures(shown)
    if stream.events or stream.rejected or stream.lag is not None:
        facts = [f"Events: {stream.events:,} read", f"{stream.rejected:,} messages rejected"]
        if stream.lag is not None:
            facts.append(f"lag {stream.lag:,}")
        elif stream.positions:
            facts.append("no worker is reading Kafka")
        if stream.last_event_age is not None:
            facts.append(f"the last {stream.last_event_age:,.0f} s ago")
        yield ", ".join(facts)


SUMMARY = ("Precision", "Recall", "F1", "Basis", "Coverage", "Only newer", "Outside")


def summary(shown: Figures) -> tuple[Cell, ...]:
    """One row under the SUMMARY headers."""
    score, records = shown.scores.headline, shown.records
    worst = shown.scores.worst_case_precision
    basis = "exact" if worst is None else f"shared-only ({worst:.4f})"
    return (
        score.precision,
        score.recall,
        score.f1,
        "estimated" if shown.scores.estimated else basis,
        percent(records.coverage),
        records.only_newer,
        shown.pairs.outside,
    )


def summaries(
    headers: Sequence[str], rows: Sequence[tuple[Sequence[Cell], Figures]]
) -> Iterator[RenderableType]:
    """A line for each set of figures, after the cells that say which it is."""
    lines = [(*cells, *summary(shown)) for cells, shown in rows]
    yield table((*headers, *SUMMARY), lines)
    if any(shown.pairs.outside and not shown.scores.estimated for _, shown in rows):
        yield f"In brackets: the precision if every outside pair were wrong. {HOW_TO_DECLARE}"
