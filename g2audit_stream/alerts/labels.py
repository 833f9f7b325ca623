"""An audit as a rule on a labelled score sees it: judged labels stand in for shared records."""

from dataclasses import dataclass, fields, replace
from math import sqrt
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from g2audit_stream.alerts import evidence
from g2audit_stream.alerts.activity import Standing
from g2audit_stream.alerts.incidents import Evidence, FigureChange, LabelEvidence
from g2audit_stream.alerts.view import HANDFUL, Harmed, RuleInput
from g2audit_stream.core import ids
from g2audit_stream.core.labels import CONTRADICTED
from g2audit_stream.core.scores import LabelTotals, Outcomes, ratio
from g2audit_stream.core.sides import Side
from g2audit_stream.queries.findings import naming
from g2audit_stream.queries.labels.listing import label_id
from g2audit_stream.store.label_follower import Followed

_CONTRADICTED: dict[Side, str] = {"newer": "false positives", "prior": "false negatives"}


class _Error(NamedTuple):
    """One wrong join or split, with the labels that it contradicts."""

    damage: int
    degree: int = 2

    @property
    def misplaced(self) -> float:
        """Two halves of n records have at most n * n labels between them."""
        return sqrt(self.damage)


@dataclass(frozen=True, kw_only=True)
class LabelInput(RuleInput):
    totals: LabelTotals
    earlier: LabelTotals | None  # when the rule last took note

    @classmethod
    def of(cls, view: RuleInput, totals: LabelTotals, earlier: LabelTotals | None) -> Self:
        own = {field.name: getattr(view, field.name) for field in fields(RuleInput)}
        own["previous"] = standing_of(earlier.outcomes) if earlier else None
        return cls(**own, totals=totals, earlier=earlier)

    @property
    def standing(self) -> Standing:
        return standing_of(self.totals.outcomes)

    @property
    def to_cover(self) -> int:
        return self.totals.outcomes.judged + self.totals.outcomes.unjudged

    def errors(self, side: Side) -> float:
        return self.totals.wrong_joins if side == "newer" else self.totals.wrong_splits

    def misplaced(self, side: Side) -> float:
        """Estimate the misplaced records, taking each error as one stray record, which costs 2."""
        return 2 * self.errors(side)

    def worst(self, side: Side) -> list[Harmed]:
        sizes = self.labels.judgement.errors[side][:HANDFUL].tolist() if self.labels else []
        return [_Error(size) for size in sizes]

    def contradictions(self, side: Side) -> pl.DataFrame:
        assert self.labels
        return self.labels.contradictions.filter(outcome=CONTRADICTED[side])

    def latest_of(self, side: Side, count: int) -> pl.DataFrame:
        """The latest `count` contradicted labels, and any others from the same moment."""
        return _latest(self.contradictions(side), count)

    def revised_share(self, part: str) -> float:
        """How much of the latest change in that part of the score came from the labels."""
        now, earlier = self.totals, self.earlier
        if not earlier or not earlier.revised or not now.revised or earlier.revised == now.revised:
            return 0
        unrevised = now.outcomes.changed(now.revised, earlier.revised)
        unrevised = Outcomes(*(max(0, count) for count in vars(unrevised).values()))
        then, between, present = (
            getattr(each if part == "coverage" else each.score, part) or 0
            for each in (earlier.outcomes, unrevised, now.outcomes)
        )
        made, revised = max(0, then - between), max(0, between - present)
        return 1 - ratio(made, made + revised)

    def as_evidence(
        self, score: FigureChange, side: Side | None, before: Standing | None
    ) -> Evidence:
        """Evidence that blames the latest contradictions, as many as were added since `before`."""
        now = self.standing
        judged = FigureChange("judged labels", before.shared if before else None, now.shared)
        if side is None:
            return Evidence([score, judged])
        was, wrong = before.wrong_pairs(side) if before else None, now.wrong_pairs(side)
        figures = [score, FigureChange(_CONTRADICTED[side], was, wrong), judged]
        shown = Evidence(figures, unit="contradicted labels")
        if not self.labels:
            return shown
        # Each rule with an open incident asks at every look, and the labels change less often.
        cache, count = self.labels.cache, wrong - (was or 0)
        if (side, count) not in cache:
            cache[side, count] = _blamed(self.labels, side, self.latest_of(side, count))
        blamed: Evidence = cache[side, count]
        return replace(blamed, figures=figures, unit=shown.unit)


def standing_of(outcomes: Outcomes) -> Standing:
    right = outcomes.true_positive
    same, together = right + outcomes.false_negative, right + outcomes.false_positive
    return Standing(outcomes.judged, 0, prior=same, newer=together, common=right)


def _latest(found: pl.DataFrame, count: int) -> pl.DataFrame:
    if count >= len(found) or found.is_empty():
        return found
    return found.filter(pl.col("time") >= np.sort(found["time"].to_numpy())[-max(1, count)])


def _blamed(known: Followed, side: Side, found: pl.DataFrame) -> Evidence:
    counts = found["match_key"].drop_nulls().value_counts()
    commonest = dict(counts.top_k(evidence.SHOWN, by=["count", "match_key"]).rows())
    keys = evidence.causes(commonest | {"": found["match_key"].null_count()}, {})
    sources = evidence.causes(known.labels.records.sources(found["record"].to_numpy()), {})
    is_leading = pl.col("match_key").eq_missing(keys[0].name if keys else None)
    latest = (_latest(found.filter(part), evidence.SHOWN) for part in (is_leading, ~is_leading))
    first = pl.concat(latest).top_k(evidence.SHOWN, by=[is_leading, "time", "label"])
    pairs = known.labels.pairs(first["label"].to_numpy()).rows()
    labels = [
        LabelEvidence(
            label_id(*pair),
            side == "prior",
            [naming.plain(record.partition(ids.PART)[0]) for record in pair],
            [naming.plain(record.partition(ids.PART)[2]) for record in pair],
            naming.plain(key) if key else None,
        )
        for pair, key in zip(pairs, first["match_key"], strict=True)
    ]
    named = evidence.readable(Evidence(match_keys=keys, data_sources=sources))
    return replace(named, labels=labels)
