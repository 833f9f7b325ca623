"""Gates for pipelines: a figure must be at least so much, and known to be.

A score must also hold in the *completed* audit, where each one-sided record stands alone on the
side that lacks it. Otherwise a run could pass by losing the records that it gets wrong. With a
sample, only the pairs that have a sampled record count. A score over labels must also hold with
every unjudged label contradicted.
"""

from dataclasses import dataclass, replace
from math import comb
from typing import Any, Self, cast

from g2audit_stream.core import caveats, scoring
from g2audit_stream.core.scores import Figures, Pairs, Score, Scores, ratio
from g2audit_stream.core.sides import OTHER, SIDES
from g2audit_stream.errors import BadInput

_PARTS = ("precision", "recall", "f1")
# Each name, and where its value is in Figures.
FIGURES = {
    **{part: f"scores.headline.{part}" for part in _PARTS},
    **{
        f"{score}.{part}": f"scores.{score}.{part}"
        for score in ("pairwise", "bcubed", "entity", "g2audit", "labelled")
        for part in _PARTS
    },
    **{
        name: f"scores.{name}"
        for name in ("accuracy", "adjusted_rand", "homogeneity", "completeness", "v_measure")
    },
    "coverage": "coverage",
    "labelled.coverage": "labels.outcomes.coverage",
}


def value_of(name: str, figures: Figures) -> float | None:
    value: Any = figures
    for part in FIGURES[name].split("."):
        value = value and getattr(value, part)
    return cast(float | None, value)


def is_labelled(name: str, figures: Figures) -> bool:
    """Whether the figure of that name is over labels."""
    is_headline = name in (*_PARTS, "coverage")
    return name.startswith("labelled.") or (is_headline and figures.scores.labels_only)


@dataclass(frozen=True)
class GateResult:
    gate: str  # what it asks, in words
    failure: str | None


@dataclass(frozen=True)
class Gate:
    name: str
    least: float

    @classmethod
    def parse(cls, text: str, flag: str = "--min", example: float = 0.98) -> Self:
        name, _, number = (part.strip() for part in text.lower().partition("="))
        if name not in FIGURES:
            raise BadInput(f"{flag} {text}: name one of {', '.join(FIGURES)}")
        try:
            if 0 <= float(number) <= 1:
                return cls(name, float(number))
        except ValueError:
            pass
        raise BadInput(f"{flag} {text}: give a number from 0 to 1, as in {name}={example}")

    def failure(
        self, figures: Figures, *, shared_only: bool = False, swapped: bool = False
    ) -> str | None:
        """Why the gate fails. `shared_only` says that one-sided records are not meant."""
        labelled, on_labels = figures.scores.labelled, is_labelled(self.name, figures)
        if on_labels and not labelled:
            return f"{self.name} is unknown, as there are no labels"
        value, worst = self.reading(figures, shared_only)
        if (shortfall := self._shortfall(value)) or worst is None:
            return shortfall
        if not on_labels and not _completed(figures):
            return (
                f"{self.name} depends on one-sided records, whose pairs this snapshot is too old "
                "to have counted: say --shared-only to leave them out"
            )
        if worst >= self.least:
            return None
        why = "with the one-sided records standing alone on the side that lacks them"
        if on_labels and labelled:
            lacking = caveats.pairs(labelled.unjudged)
            why = f"since the newer side lacks a record of {lacking} with a label"
        return (
            f"{self.name} is {value:.6g}, but may be {worst:.6g}, below {self.least:g}, {why}. "
            + self.advice(figures, swapped)
        )

    def reading(self, figures: Figures, shared_only: bool) -> tuple[float | None, float | None]:
        """The figure, and its worst case where that counts."""
        value = value_of(self.name, figures)
        if shared_only:
            return value, None
        if is_labelled(self.name, figures):
            part = self.name.rpartition(".")[2]
            return value, getattr(figures.scores.worst_case_labelled, part, None)
        if self.name == "coverage" or not figures.is_shared_only:
            return value, None
        completed = _completed(figures)
        return value, (completed and value_of(self.name, replace(figures, scores=completed))) or 0.0

    def advice(self, figures: Figures, swapped: bool = False) -> str:
        if not is_labelled(self.name, figures):
            return _advice(figures, swapped)
        flags = "".join(caveats.flags("newer", swapped=False))
        return f"Say what is meant: --shared-only to leave those out; or {flags}"

    def _shortfall(self, value: float | None) -> str | None:
        if value is None:
            return f"{self.name} is unknown, as there is nothing to judge"
        return None if value >= self.least else f"{self.name} is {value:.6g}, below {self.least:g}"


def _advice(figures: Figures, swapped: bool) -> str:
    is_sample = figures.scores.estimated is not None
    ways = ["--shared-only to leave out that worst case"]
    for side in SIDES:
        if figures.has_unjudged(OTHER[side]) and (side == "newer" or not is_sample):
            ways += caveats.flags(side, swapped=swapped)
    if not (is_sample or swapped or caveats.SAMPLE_FLAG in ways):
        ways.append(caveats.SAMPLE_FLAG)
    return f"Say what is meant: {'; or '.join(ways)}"


def _completed(figures: Figures) -> Scores | None:
    """The completed audit's scores. For B-cubed and entities, the least that they can be."""
    records, entities, known = figures.records, figures.entities, figures.scores
    unjudged_prior, unjudged_newer = figures.pairs.unjudged_prior, figures.pairs.unjudged_newer
    if unjudged_prior is None or unjudged_newer is None:
        return None
    every = comb(records.shared + records.only_prior + records.only_newer, 2)
    # At most so many one-sided records have company. Those that have none only raise a score.
    prior = min(records.only_prior, 2 * unjudged_prior)
    newer = min(records.only_newer, 2 * unjudged_newer)
    if figures.strangers:  # a sample says nothing of two records that are both outside it
        every -= comb(records.only_newer, 2)
        unjudged_newer = figures.strangers.pairs
        newer = min(records.only_newer, unjudged_newer)
    pairs = Pairs.among(
        every,
        prior=figures.pairs.prior + unjudged_prior,
        newer=figures.pairs.newer + unjudged_newer,
        common=figures.pairs.common,
    )
    return replace(
        known,
        pairwise=scoring.pairwise(pairs),
        g2audit=scoring.g2audit(pairs),
        accuracy=scoring.accuracy(pairs),
        adjusted_rand=scoring.adjusted_rand(pairs),
        bcubed=Score.of(
            _least(known.bcubed.precision, records.shared, newer),
            _least(known.bcubed.recall, records.shared, prior),
        ),
        entity=Score.of(
            _least(known.entity.precision, entities.newer, prior + newer),
            _least(known.entity.recall, entities.prior, prior + newer),
        ),
        estimated=known.worst_case_estimate or known.estimated,
        **(vars(known.completed) if known.completed else {}),
    )


def _least(score: float | None, judged: int, added: int) -> float:
    """A mean over `judged` records or entities, once `added` more records are judged.

    Each adds at most one to those judged, and takes at most one from their sum.
    """
    if not added:
        return score or 0.0
    return max(0.0, ratio((score or 0.0) * judged - added, judged + added))
