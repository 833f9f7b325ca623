"""The pairs that the newer side gained and lost between two moments, judged by the prior side.

A *piece* is the records that share an entity both before and after. The pairs that changed are
those between two pieces of one entity. So records that kept their entity id matter only by their
number, and a live audit need not read them.

Each such pair is blamed on the later of its two pieces, in this order: the piece that kept the id,
those with no new match key, and then by falling size. It goes by that piece's match key.

So the blame within an entity needs no other, and many moves are judged some entities at a time.

A sample's strangers share the prior entity `ids.STRANGERS`. So each one's pairs with labelled
records are false, and the pairs within that entity, which nobody has labelled, are dropped.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from g2audit_stream.core import ids, spill
from g2audit_stream.core.change import LISTED, Change, ChangedEntity, ChangedKey, ChangedRecords
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.matches_only import completed
from g2audit_stream.core.recount import join_sides
from g2audit_stream.core.repeats import numbered
from g2audit_stream.core.sorting import grouped, stable_order
from g2audit_stream.errors import BadInput

When = Literal["before", "after"]
_OTHER: dict[When, When] = {"before": "after", "after": "before"}

# A record's entities, null where it had none, and its match keys on the newer side.
MOVES = pl.Schema(
    dict.fromkeys(("record", "prior", "before", "after", "before_key", "after_key"), pl.String)
)
# So many records of a prior entity were in a newer entity both times. Those whose prior entity is
# that of no record which came or went may be counted together, under an empty id.
STAYED = pl.Schema({"prior": pl.String(), "entity": pl.String(), "records": pl.Int64()})

_WORK, _LOOKUP_WORK, _SUMMING_WORK, _MAPPING_WORK = 2.5, 20, 5, 8
_IS_LABELLED = pl.col("prior") != ids.STRANGERS
_COUNTS = ("true_gained", "true_lost", "false_added", "false_removed")


@dataclass(frozen=True)
class Unlisted:
    """The records that are not among the MOVES. They kept their company."""

    records: int = 0
    judged: int = 0
    stayed: spill.Frames | None = None  # STAYED rows, beside a record that moved
    renamed: int = 0  # those whose whole entity took another id
    arrived: int = 0
    left: int = 0


class Regrouping:
    def __init__(self, moves: spill.Frames, unlisted: Unlisted | None = None) -> None:
        self._moves, self._unlisted = moves, unlisted or Unlisted()

    @classmethod
    def of(cls, moves: spill.Frames) -> "Regrouping":
        """From all the MOVES. Where those are many, it keeps only the regrouped entities'."""
        if spill.parts_for(_WORK * moves.size) == 1:
            return cls(moves)
        judged_rows = moves.map(lambda rows: rows.drop_nulls(["prior", *_OTHER]))
        hashes = spill.Spool(rows.select(pl.col(*_OTHER).hash()) for rows in judged_rows)
        is_kept = pl.lit(False)
        for when in _OTHER:
            pieces = (rows.unique()[when] for rows in hashes.groups(when, _WORK))
            parted = spill.Spool(
                each.filter(~each.is_first_distinct()).to_frame() for each in pieces
            )
            if spill.parts_for(_LOOKUP_WORK * parted.size) > 1:
                return cls(moves)
            is_kept |= pl.col(when).hash().is_in(parted.whole()[when].implode())
        kept = spill.Spool(judged_rows.where(is_kept))
        both, judged, moved, arrived, left = (_counted(moves) - _counted(kept)).tolist()
        return cls(kept, Unlisted(both, judged, renamed=moved, arrived=arrived, left=left))

    def change(self, limit: int = LISTED) -> Change:
        if not 1 <= limit < 2**31:
            raise BadInput(f"{limit} is no number of entities to list: give 1 or more")
        both, judged, moved, arrived, left = _counted(self._moves).tolist()
        arrived, left = arrived + self._unlisted.arrived, left + self._unlisted.left
        both, moved = both + self._unlisted.records, moved + self._unlisted.renamed
        gained, added = self._blamed("after")
        lost, removed = self._blamed("before")
        blamed = dict(zip(_COUNTS, (gained, lost, added, removed), strict=True))
        entities_broken, broken = _worst(added, lost, limit)
        entities_fixed, fixed = _worst(removed, gained, limit)
        return Change(
            **{name: sum(int(rows["pairs"].sum()) for rows in own) for name, own in blamed.items()},
            ids_kept=(both - moved) / both if both else None,
            records=ChangedRecords(judged + self._unlisted.judged, moved, arrived, left),
            entities_broken=entities_broken,
            entities_fixed=entities_fixed,
            broken=broken,
            fixed=fixed,
            match_keys=_by_key(blamed, limit),
        )

    def broken_records(self) -> Iterator[pl.DataFrame]:
        """Those that changed entity id and are in a broken pair, the worst first."""
        found = spill.Spool(each.broken(when) for when in _OTHER for each in self._pieces(when))
        order = spill.most_first(pl.col("false_added") + pl.col("true_lost"), pl.col("record"))
        summed = spill.Spool(
            part.group_by(*MOVES).sum().with_columns(order=order)
            for part in found.last().groups("record", _SUMMING_WORK)
        )
        for broken in spill.in_order(summed, "order", _SUMMING_WORK):
            yield broken.select(
                DATA_SOURCE=ids.data_source_of(pl.col("record")).replace("", None),
                RECORD_ID=ids.record_id_of(pl.col("record")),
                PRIOR_ID=ids.entity_id_of(pl.col("prior")),
                OLD_ID=ids.entity_id_of(pl.col("before")),
                NEW_ID=ids.entity_id_of(pl.col("after")),
                MATCH_KEY=ids.plain(pl.col("after_key")),
                FALSE_ADDED="false_added",
                TRUE_LOST="true_lost",
            )

    def _blamed(self, when: When) -> tuple[spill.Frames, spill.Frames]:
        true, false = spill.Spool(), spill.Spool()
        for pieces in self._pieces(when):
            for spool, rows in zip((true, false), pieces.blamed(when), strict=True):
                spool.add(spill.compact(rows))
            del pieces
        return true, false

    def _pieces(self, when: When) -> Iterable["_Pieces"]:
        """Parts that each have whole entities of that moment."""
        if self._parts == 1:
            return [self._whole]
        return map(_Pieces, spill.Parts.of(self._rows(), when, self._parts).drain())

    @cached_property
    def _parts(self) -> int:
        stayed = self._unlisted.stayed
        return spill.parts_for(_WORK * (self._moves.size + (3 * stayed.size if stayed else 0)))

    @cached_property
    def _whole(self) -> "_Pieces":
        """A single part serves both moments."""
        return _Pieces(pl.concat(self._rows()))

    def _rows(self) -> Iterator[pl.DataFrame]:
        for moves in self._moves:
            judged = moves.drop_nulls(["prior", *_OTHER])
            yield judged.select(*MOVES, records=pl.lit(1, pl.Int64))
        for stayed in filter(len, self._unlisted.stayed or ()):
            rows = stayed.select("prior", "records", before="entity", after="entity")
            yield pl.concat([MOVES.to_frame(), rows], how="diagonal")


def _counted(moves: spill.Frames) -> Ints:
    before, after = (pl.col(name).is_not_null() for name in _OTHER)
    counts = {
        "both": before & after,
        "judged": before & after & _IS_LABELLED,
        "moved": pl.col("before") != pl.col("after"),
        "arrived": after & ~before,
        "left": before & ~after,
    }
    sums: Ints = np.sum([rows.select(**counts).sum().row(0) for rows in moves], axis=0)
    return sums


def moves_of(
    after: pl.DataFrame, before: pl.DataFrame, matches_only: Collection[str], *, sample: bool
) -> pl.DataFrame:
    """MOVES, from the rows of `with_match_keys` and an earlier run's ENTITY_MAP.

    Those of `prior`, `before` and `after` that are `matches_only` have every record.
    """
    joined = join_sides(
        before.select("record", before="entity", before_key="match_key"),
        after.select("record", "prior", after="newer", after_key="newer_match_key"),
    )
    if sample:
        joined = joined.with_columns(pl.col("prior").fill_null(ids.STRANGERS))
    return completed(joined, matches_only)


def id_map(moves: spill.Frames) -> Iterator[pl.DataFrame]:
    """Each old entity id, and the new one that holds most of its records, from all the MOVES.

    A tie goes to the same id, and then to the least. The new id is null if no id holds any.
    """
    parts = moves.select(*_OTHER).groups("before", _MAPPING_WORK)
    return spill.in_order(spill.Spool(map(_successors, parts)), "OLD_ID", _SUMMING_WORK)


def _successors(moves: pl.DataFrame) -> pl.DataFrame:
    named = moves.select(
        OLD_ID=ids.entity_id_of(pl.col("before")), NEW_ID=ids.entity_id_of(pl.col("after"))
    )
    old, new = pl.col("OLD_ID"), pl.col("NEW_ID")
    pieces = named.drop_nulls("OLD_ID").group_by(old, new).len("RECORDS")
    return (
        pieces.with_columns(
            pl.col("RECORDS") * new.is_not_null(), OLD_RECORDS=pl.sum("RECORDS").over(old)
        )
        .sort(old, "RECORDS", old == new, new, descending=[False, True, True, False])
        .unique("OLD_ID", keep="first", maintain_order=True)
    )


class _Pieces:
    """The pieces of the entities that were regrouped, and their cells with the prior side."""

    def __init__(self, rows: pl.DataFrame) -> None:
        """`rows` are MOVES, each of which stands for so many `records`."""
        weights = rows["records"].to_numpy()
        homes = {when: _codes(rows[when]) for when in _OTHER}
        # Where a run only renumbered an entity, all its records agree on their other entity.
        regrouped = np.zeros(len(rows), bool)
        for when, own in homes.items():
            other, any_other = homes[_OTHER[when]], np.empty(len(rows), np.int64)
            any_other[own] = other
            is_parted = np.zeros(len(rows), bool)
            is_parted[own[any_other[own] != other]] = True
            regrouped |= is_parted[own]
        self.rows, weights = rows.filter(regrouped), weights[regrouped]
        before, after = (homes[when][regrouped] for when in _OTHER)
        self._piece, self._piece_row = _grouped(before, after)
        self._homes = {"before": before[self._piece_row], "after": after[self._piece_row]}
        self._size = _sums(self._piece, weights)
        self._has_moved = (self.rows["before"] != self.rows["after"]).to_numpy()
        prior = _codes(self.rows["prior"])
        self._cell, self._cell_row = _grouped(self._piece, prior)
        self._cell_piece, self._cell_prior = self._piece[self._cell_row], prior[self._cell_row]
        self._cell_size = _sums(self._cell, weights)

    def blamed(self, when: When) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The true pairs that were together only then, and the false: `entity`, `key`, `pairs`."""
        keys, key, is_new = self._keys(when)
        order = np.lexsort((key, -self._size, is_new, self._has_moved[self._piece_row]))
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        every = _earlier(self._homes[when], place, self._size)[self._cell_piece]
        true = _earlier(self._true_groups(when), place[self._cell_piece], self._cell_size)

        def frame(entities: str, partners: Ints) -> pl.DataFrame:
            cells = np.flatnonzero(partners)
            columns = {
                "entity": self.rows[entities].gather(self._cell_row[cells]),
                "key": keys.gather(key[self._cell_piece[cells]]),
                "pairs": (partners * self._cell_size)[cells],
            }
            return pl.DataFrame(columns)

        labelled = frame("prior", true).filter(pl.col("entity") != ids.STRANGERS)
        return labelled, frame(when, every - true)

    def broken(self, when: When) -> pl.DataFrame:
        """The MOVES that have `false_added` pairs after, or had `true_lost` ones before."""
        groups, homes = self._true_groups(when), self._homes[when]
        true = (_sums(groups, self._cell_size)[groups] - self._cell_size)[self._cell]
        every = (_sums(homes, self._size)[homes] - self._size)[self._piece]
        rows = self.rows.select(
            *MOVES,
            false_added=pl.Series((every - true) * (when == "after")),
            true_lost=pl.lit(pl.Series(true * (when == "before"))) * _IS_LABELLED,
        )
        is_broken = pl.col("false_added") + pl.col("true_lost") > 0
        return spill.compact(rows.filter(self._has_moved, is_broken))

    def _true_groups(self, when: When) -> Ints:
        return _grouped(self._homes[when][self._cell_piece], self._cell_prior)[0]

    def _keys(self, when: When) -> tuple[pl.Series, Ints, Ints]:
        """Null and the keys in order, each piece's place in those, and whether its key is new.

        A piece goes by the commonest key that its records had only then, which is likely to be
        the link that joined it, or else by their commonest.
        """
        own, other = self.rows[f"{when}_key"], self.rows[f"{_OTHER[when]}_key"]
        rows = np.flatnonzero(own.is_not_null().to_numpy() & self._has_moved)
        distinct, places = numbered(own.gather(rows))
        key = distinct.rank("ordinal").to_numpy().astype(np.int64)[places]
        is_new = own.ne_missing(other).to_numpy()[rows].astype(np.int64)
        votes, counts = np.unique(self._piece[rows] << 32 | is_new << 31 | key, return_counts=True)
        low = 2**31 - 1
        best = np.full(len(self._size), low)
        np.maximum.at(best, votes >> 32, (votes >> 31 & 1) << 62 | counts << 31 | ~votes & low)
        return distinct.clear(1).append(distinct.sort()), ~best & low, best >> 62


def _codes(values: pl.Series) -> Ints:
    return numbered(values)[1].astype(np.int64)


def _grouped(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Each row's group by two columns, and a row of each group."""
    rows, groups = grouped(first << 32 | second)
    return groups, rows


def _sums(groups: Ints, values: Ints) -> Ints:
    return np.bincount(groups, values).astype(np.int64)


def _earlier(groups: Ints, places: Ints, sizes: Ints) -> Ints:
    """For each item, the sum of the sizes of those in its group that have an earlier place."""
    order = stable_order(groups << 32 | places)
    sums = np.cumsum(sizes[order]) - sizes[order]
    starts = np.maximum.accumulate(sums * (np.diff(groups[order], prepend=-1) != 0))
    earlier = np.empty_like(sums)
    earlier[order] = sums - starts
    return earlier


def _worst(
    joins: spill.Frames, splits: spill.Frames, limit: int
) -> tuple[int, tuple[ChangedEntity, ...]]:
    """How many entities have such pairs, and those with most."""
    count, listed = 0, []
    for error, blamed in (("joins", joins), ("splits", splits)):
        for rows in blamed.groups("entity", _SUMMING_WORK):
            sums = rows.group_by("entity").agg(pl.sum("pairs"))
            top = sums.top_k(limit, by=["pairs", "entity"], reverse=[False, True])
            keys = rows.join(top, "entity", "semi").group_by("entity", "key").agg(pl.sum("pairs"))
            keys = keys.sort(-pl.col("pairs"), "key", nulls_last=True).unique(
                "entity", keep="first"
            )
            top = top.join(keys.drop("pairs"), "entity").with_columns(error=pl.lit(error))
            listed.append(spill.compact(top))
            count += len(sums)
    worst = pl.concat(listed).sort(-pl.col("pairs"), "error", "entity").head(limit)
    named = worst.select("error", ids.plain(pl.col("entity")), "pairs", ids.plain(pl.col("key")))
    return count, tuple(ChangedEntity(*row) for row in named.iter_rows())


def _by_key(blamed: dict[str, spill.Frames], limit: int) -> tuple[ChangedKey, ...]:
    sums = spill.Spool(
        rows.group_by("key")
        .agg(pl.sum("pairs"))
        .select("key", **{each: pl.col("pairs") * (each == name) for each in _COUNTS})
        for name, own in blamed.items()
        for rows in own
    )
    broken = pl.col("false_added") + pl.col("true_lost")
    fixed = pl.col("false_removed") + pl.col("true_gained")
    worst = next(iter(sums)).clear()
    for part in sums.parts("key", _SUMMING_WORK):  # a key may be a score, new for each record
        both = pl.concat([worst, part.group_by("key").sum()])
        worst = spill.compact(both.sort(-broken, -fixed, "key", nulls_last=True).head(limit))
    return tuple(ChangedKey(*row) for row in worst.with_columns(ids.plain(pl.col("key"))).rows())
