"""The pairs that the two sides disagree on, with a bounded number from each entity."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import methodcaller

import numpy as np
import polars as pl

from g2audit_stream import limits
from g2audit_stream.core import spill
from g2audit_stream.core.counts import Ints, damage_of
from g2audit_stream.core.labels import Judgement
from g2audit_stream.core.repeats import first_rows
from g2audit_stream.core.sides import OTHER, SIDES, Side
from g2audit_stream.errors import BadInput, TooLarge
from g2audit_stream.spelling import spelled

_ERRORS: dict[Side, str] = {"newer": "join", "prior": "split"}


@dataclass(frozen=True)
class WrongPairs:
    # `error`, `in_entity`, and each column of the records twice, ending in `_l` and `_r`.
    rows: Iterator[pl.DataFrame]
    count: int
    left_out: int  # pairs
    thinned: int  # the entities that have those


def wrong_pairs(
    records: pl.DataFrame | Iterable[pl.DataFrame],
    per_entity: int | None,
    *,
    strangers: bool = False,
) -> WrongPairs:
    """Wrong joins by newer entity, then wrong splits by prior entity, the worst first.

    `records` has `record`, and its `prior` and `newer` entity or null. With `strangers`, a record
    that the prior lacks is wrongly joined to each of its entity's records that the prior has.
    """
    per_entity = limits.PAIRS_PER_ENTITY if per_entity is None else per_entity
    if per_entity < 1:
        raise BadInput(f"at least 1 pair must be written for each entity, not {per_entity}")
    per_entity, frames = min(per_entity, limits.WRONG_PAIRS + 1), spill.spooled(records)
    faulty = {side: spill.Spool() for side in _ERRORS}
    total = kept = thinned = 0
    for side, found in faulty.items():
        needed = (side,) if strangers and side == "newer" else SIDES
        judged = frames.map(methodcaller("drop_nulls", needed))
        for rows, wrong in map(partial(_faulty, side), judged.groups(side, 5)):
            found.add(rows)
            total, thinned = total + int(wrong.sum()), thinned + int((wrong > per_entity).sum())
            kept += int(np.minimum(wrong, per_entity).sum())
    if kept > limits.WRONG_PAIRS:
        raise TooLarge(
            f"that makes over {limits.WRONG_PAIRS:,} wrong pairs to write; take fewer of each "
            + spelled("entity's with --pairs-per-entity")
        )
    pairs = (
        frame
        for side in _ERRORS
        for part in spill.ranges(faulty.pop(side), "order", 5)
        for frame in _pairs(side, part.drop("order").sort("record"), per_entity)
    )
    return WrongPairs(pairs, kept, total - kept, thinned)


def contradicted(judgement: Judgement, records: Iterable[pl.DataFrame]) -> WrongPairs:
    """The labels that the newer side contradicts, with those `records`. Their limit bounds them."""
    labels = judgement.labels
    known = pl.concat(map(labels.among, records))
    pairs = pl.concat(
        labels.pairs(judgement.contradicted(side)).select(
            error=pl.lit(error), in_entity=pl.lit(None, pl.Int64), record_l="left", record_r="right"
        )
        for side, error in _ERRORS.items()
    )
    for end in ("_l", "_r"):
        own = known.select(pl.all().name.suffix(end))
        pairs = pairs.join(own, f"record{end}", "left", maintain_order="left")
    return WrongPairs(iter([pairs]), len(pairs), 0, 0)


def _faulty(side: Side, records: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """Of whole entities, those with wrong pairs: their records, in an `order`, and how many."""
    own, other = (first_rows(records[each]).astype(np.int64) for each in (side, OTHER[side]))
    cells, sizes = np.unique(own << 32 | other, return_counts=True)
    squares = np.zeros(len(own), np.int64)
    np.add.at(squares, cells >> 32, sizes * sizes)
    wrong = damage_of(np.bincount(own, minlength=len(own)), squares)
    order = spill.most_first(pl.col("order"), pl.col("record").min().over(side))
    rows = records.with_columns(order=wrong[own]).filter(pl.col("order") > 0)
    return rows.with_columns(order=order), wrong[wrong > 0]


def _pairs(side: Side, records: pl.DataFrame, per_entity: int) -> Iterator[pl.DataFrame]:
    """From whole entities, in order of record. There is at least one frame."""
    # An entity or a cell goes by its least record, so the choice does not depend on entity ids.
    own, other = (first_rows(records[each]).astype(np.int64) for each in (side, OTHER[side]))
    cell = first_rows(pl.Series(own << 32 | other)).astype(np.int64)
    cell[records["prior"].is_null().to_numpy()] = len(records)  # strangers come last
    entities = _Entities.of(own, cell)
    ends = np.minimum(entities.wrong, per_entity).cumsum()
    step = spill.piece_rows(2 * records.estimated_size() / max(1, len(records)))
    count = int(ends[-1]) if len(ends) else 0
    for start in range(0, max(1, count), step):
        left, right, wrong = entities.chosen(ends, np.arange(start, min(start + step, count)))
        both = (
            records[at].select(pl.all().name.suffix(end))
            for at, end in ((left, "_l"), (right, "_r"))
        )
        first = pl.DataFrame({"in_entity": wrong}).select(
            pl.lit(_ERRORS[side]).alias("error"), "in_entity"
        )
        yield pl.concat([first.head(len(wrong)), *both], how="horizontal")


@dataclass(frozen=True)
class _Entities:
    """Records in order of entity and cell. Each is wrongly paired with its entity's later cells.

    That numbers all the wrong pairs without making them.
    """

    rows: Ints
    partner: Ints  # where each record's later cells begin
    before: Ints  # the wrong pairs of all earlier records
    first: Ints  # the number of each entity's first wrong pair
    wrong: Ints  # and how many it has

    @classmethod
    def of(cls, own: Ints, other: Ints) -> "_Entities":
        cells = own << 32 | other
        rows = cells.argsort(kind="stable")
        cells = cells[rows]
        entities = cells >> 32
        partner, end = cells.searchsorted(cells, "right"), entities.searchsorted(entities, "right")
        before = np.r_[0, (end - partner).cumsum()]
        bounds = before[np.r_[0, np.unique(end)]]
        wrong = np.diff(bounds)
        worst = np.argsort(-wrong, kind="stable")[: np.count_nonzero(wrong)]
        return cls(rows, partner, before, bounds[worst], wrong[worst])

    def chosen(self, ends: Ints, pairs: Ints) -> tuple[Ints, Ints, Ints]:
        """The rows of each pair's records, and its entity's wrong pairs. The choice is even.

        The chosen pairs are numbered, and `ends` says where each entity's end.
        """
        entity = ends.searchsorted(pairs, "right")
        start = np.where(entity > 0, ends[entity - 1], 0)
        first, wrong = self.first[entity], self.wrong[entity]
        count, step = ends[entity] - start, pairs - start
        number = first + step * (wrong // count) + step * (wrong % count) // count
        left = self.before.searchsorted(number, "right") - 1
        # Even steps could meet one partner each time, so each record starts from another.
        partners = self.before[left + 1] - self.before[left]
        turn = (left - self.before.searchsorted(first, "right") + 1) * (wrong > count)
        right = self.partner[left] + (number - self.before[left] + turn) % partners
        return self.rows[left], self.rows[right], wrong
