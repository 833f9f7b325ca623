"""The figures of an audit, from its totals. docs/definitions.md defines each."""

from dataclasses import dataclass
from math import comb
from typing import Literal

from g2audit_stream.audit.totals import BCUBED_BITS, Totals

HOW_TO_DECLARE = (
    "If the prior is a sample of complete entities, say so with --sample entities|records."
)

RankBy = Literal["f1", "precision", "recall"]
RANK_BY: tuple[RankBy, ...] = ("f1", "precision", "recall")


@dataclass(frozen=True)
class Records:
    shared: int
    only_prior: int
    only_newer: int
    coverage: float | None


@dataclass(frozen=True)
class Entities:
    prior: int
    newer: int
    common: int
    split: int
    merged: int
    overlapped: int


@dataclass(frozen=True)
class Pairs:
    prior: int
    newer: int
    common: int
    new_positive: int
    new_negative: int
    same_negative: int
    outside: int


@dataclass(frozen=True)
class Score:
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None


@dataclass(frozen=True)
class Estimate(Score):
    precision_error: float | None = None
    recall_error: float | None = None


@dataclass(frozen=True)
class Scores:
    pairwise: Score
    g2audit: Score
    entity: Score
    bcubed: Score
    accuracy: float | None
    adjusted_rand: float | None
    # Pairwise precision if every outside pair were wrong; null where there is none.
    worst_case_precision: float | None
    estimated: Estimate | None = None

    @property
    def headline(self) -> Score:
        return self.estimated or self.pairwise


@dataclass(frozen=True)
class Unjudged:
    matched: float | None


@dataclass(frozen=True)
class Figures:
    records: Records
    entities: Entities
    pairs: Pairs
    scores: Scores
    unjudged: Unjudged
    caveat: str | None  # what a reader must know of the precision, where there are outside pairs

    def rank(self, by: RankBy = "f1") -> tuple[float, bool, bool]:
        """Sorts the best headline score first. Having no pair to judge beats only wrong pairs."""
        score: float | None = getattr(self.scores.headline, by)
        return -(score or 0.0), not self.records.shared, score is not None


def figures(totals: Totals, estimated: Estimate | None = None) -> Figures:
    prior, newer = totals.prior, totals.newer
    shared, common = prior.shared, prior.common_pairs
    only_newer = newer.records - shared
    records = Records(shared, prior.records - shared, only_newer, _share(shared, prior.records))
    # A neighbour that is not wide lies wholly inside the entity. So a wide prior entity with only
    # such neighbours is split, and a wide newer one with any has a merged prior entity in it.
    entities = Entities(
        prior=prior.entities,
        newer=newer.entities,
        common=prior.common,
        split=prior.clean,
        merged=newer.clean + newer.mixed,
        overlapped=prior.mixed + prior.tangled,
    )
    pairs = Pairs(
        prior=prior.pairs,
        newer=newer.pairs,
        common=common,
        new_positive=newer.pairs - common,
        new_negative=prior.pairs - common,
        same_negative=comb(shared, 2) - prior.pairs - newer.pairs + common,
        outside=newer.outside,
    )
    scores = Scores(
        pairwise=pairwise(pairs),
        g2audit=g2audit(pairs),
        entity=_score(prior.common, newer.entities, prior.common, prior.entities),
        bcubed=_score(newer.bcubed, shared << BCUBED_BITS, prior.bcubed, shared << BCUBED_BITS),
        accuracy=accuracy(pairs) if shared else None,
        adjusted_rand=adjusted_rand(pairs) if shared else None,
        worst_case_precision=common / (pairs.newer + pairs.outside) if pairs.outside else None,
        estimated=estimated,
    )
    unjudged = Unjudged(_share(newer.matched, only_newer))
    return Figures(records, entities, pairs, scores, unjudged, _caveat(pairs, scores))


def _caveat(pairs: Pairs, scores: Scores) -> str | None:
    if not pairs.outside:
        return None
    caveat = (
        f"Pairwise precision is shared-only. {pairs.outside:,} more pairs join a record that the "
        f"prior lacks: if all were wrong, it would be {scores.worst_case_precision:.4f}."
    )
    return caveat if scores.estimated else f"{caveat} {HOW_TO_DECLARE}"


def pairwise(pairs: Pairs) -> Score:
    return _score(pairs.common, pairs.newer, pairs.common, pairs.prior)


def g2audit(pairs: Pairs) -> Score:
    prior = pairs.prior
    return _score(prior, prior + pairs.new_positive, prior, prior + pairs.new_negative)


def accuracy(pairs: Pairs) -> float:
    right = pairs.common + pairs.same_negative
    return ratio(right, right + pairs.new_positive + pairs.new_negative)


def adjusted_rand(pairs: Pairs) -> float:
    if not pairs.new_positive and not pairs.new_negative:
        return 1.0
    agreement = pairs.common * pairs.same_negative - pairs.new_positive * pairs.new_negative
    apart_in_newer = pairs.new_negative + pairs.same_negative
    apart_in_prior = pairs.new_positive + pairs.same_negative
    return ratio(2 * agreement, pairs.prior * apart_in_newer + pairs.newer * apart_in_prior)


def f1(precision: float, recall: float) -> float:
    return ratio(2 * precision * recall, precision + recall)


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _score(right: int, claimed: int, found: int, expected: int) -> Score:
    """Null where neither side has anything to judge."""
    if not claimed and not expected:
        return Score()
    precision, recall = ratio(right, claimed), ratio(found, expected)
    return Score(precision, recall, f1(precision, recall))
