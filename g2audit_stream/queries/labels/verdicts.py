"""Reviewers' verdicts, on findings and on labels, as labels of pairs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from g2audit_stream.core import ids
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.queries.findings.seen import NO_GROUP, RECORDS, Name
from g2audit_stream.store.labels import LABEL_PREFIX
from g2audit_stream.store.reviews import Review, ReviewLog
from g2audit_stream.store.view import View

# The limit on "same" pairs, and on "different" ones, so that one giant cannot outweigh the rest.
PAIRS_PER_REVIEW = 500
_REVIEWS_PER_READ = 200
_JUDGED = pl.Schema(
    {"review": int, "of_label": bool, "source": str, "id": str, "group": int}
    | dict.fromkeys(SIDES, str)
)


@dataclass
class _Corrections:
    """The latest review that may have moved each record in the baseline."""

    named: dict[Name, int] = field(default_factory=dict)
    unnamed: int = 0  # the latest whose entry lacks some of its records, so it may have moved any

    def note(self, review: Review, log: ReviewLog) -> None:
        seen = (log.get(review.undoes) if review.undoes else review).seen
        if not seen or seen.partial or len(seen.records) >= RECORDS:
            self.unnamed = review.id
        else:
            self.named |= {(each.data_source, each.record_id): review.id for each in seen.records}

    def latest(self, record: Name) -> int:
        return max(self.unnamed, self.named.get(record, 0))


def verdict_labels(view: View) -> pl.DataFrame:
    """LABELS rows. A later review overrules an earlier, and one that was undone says nothing."""
    records = _records(view).lazy()
    # Strangers are in no group, and nobody has said whether they are the same as each other.
    is_known = (pl.col("group") != NO_GROUP) | (pl.col("group_right") != NO_GROUP)
    # A verdict on a finding is about where the sides differ, and not what both have right or wrong.
    is_meant = pl.any_horizontal("of_label", *(_share(side) != pl.col("same") for side in SIDES))
    # A correction changes more pairs than its entry lists, so the baseline says what became of one.
    is_together = pl.col("now") == pl.col("now_right")
    was_together = pl.when("of_label").then(_share("prior")).otherwise("same")
    is_corrected = pl.col("is_touched") | pl.col("is_touched_right")
    is_overruled = is_corrected & (is_together != was_together) & (is_together != pl.col("same"))
    place = pl.struct("left", "right").hash().rank("ordinal").over("review", "same")
    return (
        records.join(records, "review")
        .rename({"left_right": "right"})
        .filter(pl.col("left") < pl.col("right"), is_known)
        .with_columns(same=pl.col("group") == pl.col("group_right"))
        .filter(is_meant)
        .filter(pl.col("review") == pl.col("review").max().over("left", "right"))
        .filter(~is_overruled.fill_null(False))
        .filter(place <= PAIRS_PER_REVIEW)
        .select("left", "right", "same")
        .sort("left", "right")
        .collect()
    )


def _share(side: Side) -> pl.Expr:
    """An entity id is null where the side lacked the record, and empty where it stood alone."""
    return ((pl.col(side) == pl.col(f"{side}_right")) & (pl.col(side) != "")).fill_null(False)


def _records(view: View) -> pl.DataFrame:
    """Each review's judged records, with their prior entity `now`.

    One `is_touched` if a later review may have moved it.
    """
    corrections = _Corrections()
    judged = pl.DataFrame(list(_judged(ReviewLog(view), corrections)), _JUDGED, orient="row")
    names = judged.select("source", "id").rows()
    latest = pl.Series([corrections.latest(name) for name in names], dtype=pl.Int64)
    judged = judged.with_columns(
        left=ids.record(pl.col("source"), pl.col("id")), is_touched=pl.col("review") < latest
    )
    return judged.with_columns(now=view.tables.named_records(judged["left"])["prior"])


def _judged(log: ReviewLog, corrections: _Corrections) -> Iterator[tuple[object, ...]]:
    for first in range(1, log.length() + 1, _REVIEWS_PER_READ):
        for review in log.between(first, first + _REVIEWS_PER_READ - 1):
            if review.records and not review.undone_by:
                corrections.note(review, log)
            of_label = review.finding.startswith(LABEL_PREFIX)
            for each in review.seen.records if review.seen and not review.undone_by else ():
                if each.group is not None:
                    name = each.data_source, each.record_id
                    yield review.id, of_label, *name, each.group, each.prior, each.newer
