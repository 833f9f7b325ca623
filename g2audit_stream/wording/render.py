"""Figures and snapshots as tables for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING

from g2audit_stream.core.names import Cell, text
from g2audit_stream.core.scores import Figures, LabelTotals, Records, Scores
from g2audit_stream.queries.findings.categories import (
    ERRORS,
    Category,
    Damage,
    counts_in,
    damage_in,
)
from g2audit_stream.spelling import spelled
from g2audit_stream.wording.table import Table, TableOrLine

if TYPE_CHECKING:
    from g2audit_stream.queries.snapshot import Snapshot

_SCORE_HEADERS = ("Scores", "Precision", "Recall", "F1")
OF_LABELS = (
    "Labelled scores describe these pairs, and the whole data only if they are a random draw."
)
_AT_WORST = "  at worst"
_STATUS_NOTES = {
    "catching_up": "These figures are exact for an earlier moment: Kafka may have unread events.",
    "updating": "A run is arriving, so these figures mix two runs.",
    "stalled": "The stream is not being read, so these figures may be out of date.",
    "loading": "A side is being replaced. These figures are the old side's.",
    "incomplete": "Events were lost, so these figures may be wrong. Load the side again.",
}


def percent(share: float | None) -> str:
    """Never rounds up to 100%, nor down to 0%."""
    if share is None:
        return "-"
    return f"{share if share in (0, 1) else min(max(share, 0.001), 0.999):.1%}"


def errors(counts: Mapping[Category, int], damage: Damage) -> Table:
    """The two kinds of error. A sample's strangers have a row of their own."""

    def named(categories: Iterable[Category]) -> str:
        return ", ".join(f"{counts[each]:,} {each}" for each in categories if each in counts)

    rows = [
        (f"Wrong {error}", damage[error], named(each for each in own if each != "strangers"))
        for error, own in ERRORS.items()
    ]
    if "strangers" in damage:
        rows.insert(1, ("  and to strangers", damage["strangers"], named(["strangers"])))
    return Table(("Errors", "Pairs", "Findings"), rows)


def _estimate(scores: Scores) -> Iterator[tuple[Cell, ...]]:
    if guess := scores.estimated:
        yield "estimated", guess.precision, guess.recall, guess.f1
        yield "  standard error", guess.precision_error, guess.recall_error, None
    if lost := scores.worst_case_estimate:
        yield _AT_WORST, None, lost.recall, lost.f1


def _pairwise(name: str, shown: Figures) -> Iterator[tuple[Cell, ...]]:
    yield name, *astuple(shown.scores.pairwise)
    if shown.worst_case.f1 is not None:
        yield _AT_WORST, *astuple(shown.worst_case)


def _labelled(name: str, scores: Scores) -> Iterator[tuple[Cell, ...]]:
    if labelled := scores.labelled:
        yield name, labelled.precision, labelled.recall, labelled.f1
    if worst := scores.worst_case_labelled:
        yield _AT_WORST, *astuple(worst)


def _labels(labels: LabelTotals) -> Iterator[TableOrLine]:
    outcomes = labels.outcomes
    kinds = {
        "Same": (outcomes.true_positive, outcomes.false_negative, outcomes.unjudged_same),
        "Different": (outcomes.false_positive, outcomes.true_negative, outcomes.unjudged_different),
    }
    yield Table(
        ("Labels", "Together in newer", "Apart in newer", "Unjudged"),
        [(kind, *counts) for kind, counts in kinds.items()],
    )
    yield OF_LABELS
    if labels.both_ways or labels.connected:
        yield (
            f"Labels in conflict: {labels.both_ways:,} given both ways and left out, "
            f"{labels.connected:,} different but connected by labels of the same"
        )


def _scores(shown: Figures) -> Iterator[tuple[Cell, ...]]:
    scores = shown.scores
    basis = ", shared-only" if scores.estimated or shown.is_shared_only else ""
    yield from _estimate(scores)
    yield from _pairwise(f"pairwise{basis}", shown)
    yield f"b-cubed{basis}", *astuple(scores.bcubed)
    yield f"entity{basis}", *astuple(scores.entity)
    yield f"g2audit{basis}", *astuple(scores.g2audit)
    yield from _labelled("labelled", scores)


def _coverage(records: Records) -> str:
    shared = f"{records.shared:,} record{'s' * (records.shared != 1)}"
    return (
        f"Coverage {percent(records.coverage)}: {shared} shared, "
        f"{records.only_prior:,} only in prior, {records.only_newer:,} only in newer"
    )


def brief(shown: Figures) -> Iterator[TableOrLine]:
    """What fits a small terminal."""
    yield Table(_SCORE_HEADERS, _scores(shown))
    yield ""
    yield errors(counts_in(shown), damage_in(shown))
    yield ""
    yield _coverage(shown.records)


def figures(shown: Figures) -> Iterator[TableOrLine]:
    if shown.scores.labels_only:
        yield Table(_SCORE_HEADERS, _labelled("labelled", shown.scores))
    else:
        yield from _against_prior(shown)
    if shown.labels:
        yield ""
        yield from _labels(shown.labels)
        if shown.records.shared + shown.records.only_newer and not shown.labels.outcomes.judged:
            yield "No label is judged. Check their ids and data sources, and load them again."


def _against_prior(shown: Figures) -> Iterator[TableOrLine]:
    records, entities, pairs, scores = shown.records, shown.entities, shown.pairs, shown.scores
    yield Table(_SCORE_HEADERS, _scores(shown))
    basis = ", shared-only" if scores.estimated or shown.is_shared_only else ""
    yield f"Accuracy {text(scores.accuracy)}, adjusted Rand {text(scores.adjusted_rand)}{basis}"
    yield (
        f"V-measure {text(scores.v_measure)}: homogeneity {text(scores.homogeneity)}, "
        f"completeness {text(scores.completeness)}{basis}"
    )
    if shown.caveat:
        yield spelled(shown.caveat)
    yield ""
    yield errors(counts_in(shown), damage_in(shown))
    yield ""
    yield Table(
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
    yield f"Pairs in all: {pairs.prior:,} prior, {pairs.newer:,} newer"
    if pairs.unjudged_prior or pairs.unjudged_newer or pairs.outside:
        yield (
            f"Pairs not judged: {text(pairs.unjudged_prior)} prior, {text(pairs.unjudged_newer)} "
            f"newer ({pairs.outside:,} outside)"
        )
    joined = f", {shown.strangers.entities:,} with strangers" if shown.strangers else ""
    yield (
        f"Entities: {entities.prior:,} prior, {entities.newer:,} newer, "
        f"{entities.common:,} common{joined}"
    )
    if edits := shown.edits:
        yield f"Edits from prior to newer: splits {edits.splits:,}, merges {edits.merges:,}"
    yield _coverage(records)
    if records.only_prior and records.only_newer and not records.shared:
        yield spelled(
            "The sides share no record. Compare their ids with `g2audit findings --only SIDE`."
        )
    if shown.unjudged.matched is not None:
        yield f"Of those only in newer, {percent(shown.unjudged.matched)} are matched"


def status(shown: Snapshot) -> Iterator[str]:
    """A line, and then all that qualifies the figures."""
    stream = shown.stream
    yield f"Audit {shown.audit} is {shown.status}: commit {shown.sequence:,}, at {shown.time}"
    if shown.status in _STATUS_NOTES:
        yield _STATUS_NOTES[shown.status]
    if run := stream.run:
        yield text(f"  Run {run.name} began at {run.began}, and has named {run.records:,} records.")
    if stream.reason:
        yield text(f"  {stream.reason}")
    for lost in stream.lost:
        yield text(f"  {lost.side} side, topic {lost.topic}: {lost.reason}")
    for side in shown.matches_only:
        yield f"The {side} side is matches-only: the records that its file leaves out stand alone."


def snapshot(shown: Snapshot) -> Iterator[TableOrLine]:
    stream = shown.stream
    yield from status(shown)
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


def summaries(
    headers: Sequence[str], rows: Sequence[tuple[Sequence[Cell], Figures]]
) -> Iterator[TableOrLine]:
    """The headline of each set of figures, after the cells that say which it is."""
    lines: list[tuple[Cell, ...]] = []
    for cells, shown in rows:
        first, *rest = _headline(shown)
        lines.append((*cells, *first, percent(shown.coverage)))
        lines += ((*[""] * len(cells), *line, "") for line in rest)
    yield Table((*headers, "Basis", "Precision", "Recall", "F1", "Coverage"), lines)
    if any(shown.scores.estimated for _, shown in rows):
        yield (
            "An estimate counts strangers, and weighs each entity by how it was drawn. "
            "Shared-only scores do neither."
        )
    if any(_AT_WORST in line for line in lines):
        yield "At worst, each pair with a one-sided record is an error."


def _headline(shown: Figures) -> Iterator[tuple[Cell, ...]]:
    if shown.scores.estimated:
        yield from _estimate(shown.scores)
        yield "  shared-only", *astuple(shown.scores.pairwise)
    elif not shown.scores.labels_only:
        yield from _pairwise("shared-only" if shown.is_shared_only else "exact", shown)
    yield from _labelled("labelled", shown.scores)
