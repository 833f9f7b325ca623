"""Turns an audit's totals into figures. docs/users/definitions.md defines each."""

from dataclasses import replace
from math import comb
from typing import TypeVar

from g2audit_stream.core import caveats
from g2audit_stream.core.scores import (
    Edits,
    Entities,
    Estimates,
    Figures,
    Labelled,
    LabelTotals,
    Pairs,
    Records,
    Score,
    Scores,
    Strangers,
    Unjudged,
    VMeasure,
    f1,
    ratio,
    score_of,
    share_of,
)
from g2audit_stream.core.totals import BCUBED_BITS, Totals, n_log_n

F = TypeVar("F", bound=Figures)


def figures(
    totals: Totals, estimates: Estimates | None = None, *, swapped: bool = False
) -> Figures:
    """Compute every figure. Give `estimates` if the prior is a sample. `swapped` swaps sides."""
    totals = totals.swapped() if swapped else totals
    prior, newer = totals.prior, totals.newer
    shared, common = prior.shared, prior.common_pairs
    only_newer = newer.records - shared
    records = Records(shared, prior.records - shared, only_newer, share_of(shared, prior.records))
    # A neighbour that is not wide lies wholly inside the entity. So a wide prior entity with only
    # such neighbours is split, and a wide newer one with any has a merged prior entity in it.
    # With none, it holds only parts of prior entities.
    entities = Entities(
        prior=prior.entities,
        newer=newer.entities,
        common=prior.common,
        split=prior.clean,
        merged=newer.clean + newer.mixed,
        overlapped=prior.mixed + prior.tangled,
        recombined=newer.tangled,
    )
    pairs = replace(
        Pairs.among(comb(shared, 2), prior=prior.pairs, newer=newer.pairs, common=common),
        outside=newer.outside,
        unjudged_prior=prior.unjudged,
        unjudged_newer=newer.unjudged,
    )
    v_measure = VMeasure.of(shared, prior.shared_logs, newer.shared_logs, totals.cell_logs)
    unjudged_newer = newer.unjudged if prior.records else 0  # no prior, no worst case
    scores = Scores(
        pairwise=pairwise(pairs),
        g2audit=g2audit(pairs),
        entity=score_of(prior.common, newer.entities, prior.common, prior.entities),
        bcubed=score_of(newer.bcubed, shared << BCUBED_BITS, prior.bcubed, shared << BCUBED_BITS),
        accuracy=accuracy(pairs) if shared else None,
        adjusted_rand=adjusted_rand(pairs) if shared else None,
        worst_case_precision=common / (newer.pairs + unjudged_newer) if unjudged_newer else None,
        worst_case_recall=common / (prior.pairs + prior.unjudged) if prior.unjudged else None,
        estimated=estimates.estimated if estimates else None,
        worst_case_estimate=estimates.worst_case if estimates else None,
        completed=_completed(totals, bool(estimates)) if prior.unjudged or unjudged_newer else None,
        **(vars(v_measure) if shared else {}),
    )
    unjudged = Unjudged(share_of(newer.matched, only_newer))
    strangers = Strangers(newer.with_strangers, newer.stranger_pairs) if estimates else None
    caveat = _caveat(totals, scores, swapped) if shared else None
    edits = Edits(splits=prior.cells - prior.entities, merges=newer.cells - newer.entities)
    return Figures(
        records, entities, pairs, scores, unjudged, caveat, strangers=strangers, edits=edits
    )


def _completed(totals: Totals, is_sample: bool) -> VMeasure:
    """With each one-sided record alone. For a sample and its strangers, the least it can be."""
    prior, newer = totals.prior, totals.newer
    only_newer = newer.records - newer.shared

    def with_more(records: int, newer_logs: int) -> VMeasure:
        # A one-sided record would be a cell of one, which adds nothing to the cells' sum.
        return VMeasure.of(prior.records + records, prior.size_logs, newer_logs, totals.cell_logs)

    if not is_sample:
        return with_more(only_newer, newer.size_logs)
    # Strangers add most to the sum if they are all in one entity. They only raise completeness.
    most = min(only_newer, newer.stranger_pairs)
    logs = newer.shared_logs + n_log_n(newer.shared + most) - n_log_n(newer.shared)
    homogeneity = with_more(newer.with_strangers, min(logs, newer.size_logs)).homogeneity
    completeness = with_more(0, newer.shared_logs).completeness
    return VMeasure(homogeneity, completeness, f1(homogeneity, completeness))


def with_labels(known: F, labels: LabelTotals | None) -> F:
    """Add the scores over labelled pairs. They become the headline if there is no prior."""
    if labels is None:
        return known
    outcomes = labels.outcomes
    labelled = Labelled(
        **vars(outcomes.score),
        true_positive=outcomes.true_positive,
        false_positive=outcomes.false_positive,
        false_negative=outcomes.false_negative,
        true_negative=outcomes.true_negative,
        unjudged=outcomes.unjudged,
    )
    scores = replace(
        known.scores,
        labelled=labelled,
        worst_case_labelled=outcomes.worst_case if outcomes.unjudged else None,
        labels_only=not known.records.shared + known.records.only_prior,
    )
    return replace(known, scores=scores, labels=labels)


def _caveat(totals: Totals, scores: Scores, swapped: bool) -> str | None:
    sentences, estimated = [], bool(scores.estimated)
    if estimated:
        strangers = totals.newer.stranger_pairs
        sentences.append(caveats.of_estimate(strangers, totals.newer.outside - strangers))
    elif (precision := scores.worst_case_precision) is not None:
        sentences.append(caveats.of_precision(totals.newer.unjudged, precision, swapped=swapped))
    if (recall := scores.worst_headline_recall) is not None:
        sentences.append(
            caveats.of_recall(totals.prior.unjudged, recall, estimated=estimated, swapped=swapped)
        )
    return " ".join(sentences) or None


def pairwise(pairs: Pairs) -> Score:
    """Precision is common pairs over newer pairs, and recall is common pairs over prior pairs."""
    return score_of(pairs.common, pairs.newer, pairs.common, pairs.prior)


def g2audit(pairs: Pairs) -> Score:
    """G2Audit's pair scores, which take all the prior pairs as the true positives."""
    prior = pairs.prior
    return score_of(prior, prior + pairs.new_positive, prior, prior + pairs.new_negative)


def accuracy(pairs: Pairs) -> float:
    """The share of all pairs on which the sides agree, also known as the Rand index."""
    right, wrong = pairs.common + pairs.same_negative, pairs.new_positive + pairs.new_negative
    return right / (right + wrong) if wrong else 1.0


def adjusted_rand(pairs: Pairs) -> float:
    """The Rand index, scaled so that chance agreement is 0 and equal groupings are 1."""
    if not pairs.new_positive and not pairs.new_negative:
        return 1.0
    agreement = pairs.common * pairs.same_negative - pairs.new_positive * pairs.new_negative
    apart_in_newer = pairs.new_negative + pairs.same_negative
    apart_in_prior = pairs.new_positive + pairs.same_negative
    return ratio(2 * agreement, pairs.prior * apart_in_newer + pairs.newer * apart_in_prior)
