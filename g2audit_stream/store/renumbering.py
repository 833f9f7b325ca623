"""Read a span of the change log without the entities that were only given another id.

A nightly run renames nearly every entity, and work on its moves as text would be slow. So a long
span is read twice, a part at a time: as hashes, to find those entities, and then for the rest.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.core import spill
from g2audit_stream.core.columns import Blobs, HashFilter
from g2audit_stream.core.ids import PART
from g2audit_stream.core.sorting import stable_order
from g2audit_stream.store import log_frames, past
from g2audit_stream.store.tables import Tables

_MOMENTS = ("before", "after", "now")
_FEW_PARTS = 10  # a span of up to this many parts is read only once
_ENTITIES_PER_READ = 50_000
_WORK, _JOIN_WORK = 5, 16  # a hash table is large beside rows of one or two numbers
_WORTH_LEAVING = 0.1  # of the records. Leaving out fewer costs more than it saves.


class Regrouped(NamedTuple):
    logged: spill.Frames  # as `log_frames.moves` gives them, of all the other records
    renamed: int  # the records left out whose entity id differs between the span's ends
    homes: Iterable[pl.DataFrame]  # `now` has the hashes of the entities of all those left out

    def without_left_out(self, rows: pl.DataFrame, entity: str) -> pl.DataFrame:
        """Drop each present entity whose records are missing from `logged`, though they moved."""
        for part in self.homes:
            rows = rows.filter(~pl.col(entity).hash().is_in(part["now"].implode()))
        return rows


def regrouped(tables: Tables, first: int, end: int) -> Regrouped:
    """The moves from entry `first` to the head. The span ends before entry `end`."""
    parts = log_frames.parts(tables, first)
    leading = list(islice(parts, _FEW_PARTS + 1))
    # A span that begins with little but arrivals, as a first result does, renames few entities.
    moved = sum(part["newer_from"].count() for part in leading)
    if len(leading) <= _FEW_PARTS or moved < _WORTH_LEAVING * sum(map(len, leading)):
        return Regrouped(spill.Spool(chain(leading, parts)), 0, ())
    hashed = spill.Spool(_hashed(tables, part, end) for part in chain(leading, parts))
    del leading
    records = spill.Spool(map(_by_record, hashed.groups("record", _WORK)))
    del hashed
    left_out = _only_renamed(tables, records)
    if sum(rows["len"].sum() for rows in left_out) < records.rows * _WORTH_LEAVING:
        return Regrouped(spill.Spool(log_frames.parts(tables, first)), 0, ())
    both = spill.together("now", _JOIN_WORK, records.select("record", "now"), left_out)
    others = spill.Spool(
        own.join(homes, "now", "anti").select(hash="record") for own, homes in both
    )
    del records, both
    logged = spill.Spool(_moves_of(tables, first, others))
    renamed = sum(
        rows.filter(pl.col("before") != pl.col("after"))["len"].sum() for rows in left_out
    )
    return Regrouped(logged, int(renamed), left_out)


def _moves_of(tables: Tables, first: int, records: spill.Frames) -> Iterator[pl.DataFrame]:
    """The moves of the records with each `hash`, on either side, each one's in order."""
    # This rules out most other records, so that few are kept for the join.
    hashes = (part["hash"].to_numpy() for part in records)
    possible = HashFilter(hashes, min(records.rows, spill.piece_bytes() // 2))
    near = spill.Spool()
    for moves in log_frames.parts(tables, first):
        moves = moves.with_columns(hash=pl.col("record").hash())
        near.add(spill.compact(moves.filter(possible.may_have(moves["hash"].to_numpy()))))
    for moves, wanted in spill.together("hash", _WORK, near, records):
        yield moves.join(wanted, "hash", "semi", maintain_order="left").drop("hash")


def _hashed(tables: Tables, moves: pl.DataFrame, end: int) -> pl.DataFrame:
    """An entity's number is 0 where there is none, or where its record stands alone."""
    moves = moves.filter(pl.col("newer_from").ne_missing(pl.col("newer_to")))
    columns = {"record": moves["record"].hash(), "is_within": moves["entry"] < end}
    for name in ("from", "to"):
        ids = Blobs.from_series(moves[f"newer_{name}"])
        numbers = tables.numbering("newer").of(ids) * (ids.find(PART) < 0)
        columns |= {name: moves[f"newer_{name}"].hash(), f"{name}_number": pl.Series(numbers)}
    return pl.DataFrame(columns)


def _by_record(moves: pl.DataFrame) -> pl.DataFrame:
    """Each record's entity at the three moments."""
    hashes, is_within = moves["record"].to_numpy(), moves["is_within"].to_numpy()
    order = stable_order(hashes.view(np.int64))
    starts = np.flatnonzero(np.diff(hashes[order], prepend=~hashes[order[:1]]))
    within = np.add.reduceat(is_within[order], starts) if len(starts) else starts
    rows = {
        "before": order[starts],
        "after": order[starts + np.maximum(within - 1, 0)],
        "now": order[np.append(starts[1:], len(order))[: len(starts)] - 1],
    }
    columns = {"record": moves["record"].gather(rows["before"])}
    for suffix in ("", "_number"):
        before = columns[f"before{suffix}"] = moves[f"from{suffix}"].gather(rows["before"])
        after, now = (moves[f"to{suffix}"].gather(rows[moment]) for moment in _MOMENTS[1:])
        columns |= {
            f"after{suffix}": after.zip_with(pl.Series(within > 0), before),
            f"now{suffix}": now,
        }
    return pl.DataFrame(columns)


def _only_renamed(tables: Tables, records: spill.Frames) -> spill.Frames:
    """The groups whose entity had their records and no other, at each of the three moments."""
    numbers = [f"{moment}_number" for moment in _MOMENTS]
    groups: spill.Frames = spill.Spool(
        rows.group_by(_MOMENTS)
        .agg(pl.len(), pl.first(*numbers))
        .with_columns(is_closed=pl.col("now").is_unique())
        for rows in records.groups("now", _WORK)
    )
    named = spill.Spool(
        rows.filter("is_closed").unpivot(numbers, value_name="key").select("key").unique()
        for rows in groups
    )
    both = spill.together("key", _JOIN_WORK, named, groups.select("len", key=_key("now")))
    mixed = spill.Spool(_with_stayers(tables, *part) for part in both)
    del named
    for moment in _MOMENTS:
        keyed = groups.select(*_MOMENTS, *numbers, "len", "is_closed", key=_key(moment))
        both = spill.together("key", _WORK, keyed, mixed)
        groups = spill.Spool(_closed_at(moment, *part) for part in both)
    # An entity that a later commit has touched may no longer have the size that it had at the head.
    later = past.moves_since(tables)
    ids = Blobs.from_series(pl.concat([later["newer_from"], later["newer_to"]]))
    touched = pl.Series(tables.numbering("newer").of(ids)).implode()
    is_kept = pl.col("is_closed") & ~pl.any_horizontal(pl.col(numbers).is_in(touched))
    return spill.Spool(rows.filter(is_kept).select(*_MOMENTS, "len") for rows in groups)


def _key(moment: str) -> pl.Expr:
    """The entity's number. Groups that have none are spread over the parts by negative keys."""
    number, anywhere = pl.col(f"{moment}_number"), pl.int_range(-pl.len().cast(pl.Int64), 0)
    return pl.when(number != 0).then(number).otherwise(anywhere)


def _with_stayers(tables: Tables, named: pl.DataFrame, came: pl.DataFrame) -> pl.DataFrame:
    """Those of the `named` entities that now hold more than the records which `came`."""
    numbers = named["key"].unique()
    sizes = [
        tables.ask("newer", numbers.slice(at, _ENTITIES_PER_READ).to_numpy())()["size"].copy()
        for at in range(0, len(numbers), _ENTITIES_PER_READ)
    ]
    stored = pl.DataFrame({"key": numbers, "size": np.concatenate([np.zeros(0, int), *sizes])})
    counted = stored.join(came.group_by("key").sum(), "key", "left")
    return counted.filter(pl.col("size") != pl.col("len").fill_null(0)).select("key")


def _closed_at(moment: str, groups: pl.DataFrame, mixed: pl.DataFrame) -> pl.DataFrame:
    """Only a group that has an entity to itself, where no record stayed, is still closed."""
    is_own = pl.col(moment).is_unique() & (pl.col(f"{moment}_number") != 0)
    is_mixed = pl.col("key").is_in(mixed["key"].implode())
    return groups.with_columns(pl.col("is_closed") & is_own & ~is_mixed)
