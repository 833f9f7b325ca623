"""An entity's lists of ids: its members, its neighbours, and the claims that it lost.

A short roster is one string in the entity's row, so a roster of one item is that item. A long one
is *spilled* into a sorted set, so that an edit costs the same at any length.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.core.arrays import Texts, texts
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.ids import FIELD, ITEM

INLINE_CHARACTERS = 2048
SPILLED = ITEM

# `entity<FIELD>item` entries to put into the sorted set (True) or take out of it (False).
Spill = dict[str, bool]
ReadSpilled = Callable[[Sequence[str]], list[list[str]]]


class Items(NamedTuple):
    rows: Ints
    items: Texts


def edit(
    ids: Texts,
    stored: Texts,
    lengths: Ints,
    removed: Items,
    added: Items,
    read: ReadSpilled,
) -> tuple[Texts, Spill]:
    """Edit the rosters of `ids`, which held `lengths` items. One of under two is never spilled."""
    rosters: list[str] = stored.tolist()
    spill: Spill = {}
    shrunk = set()
    for row, item in zip(removed.rows.tolist(), removed.items.tolist(), strict=True):
        roster = rosters[row]
        if roster == item:
            rosters[row] = ""
        elif roster == SPILLED:
            spill[f"{ids[row]}{FIELD}{item}"] = False
            shrunk.add(row)
        else:
            rosters[row] = f"{ITEM}{roster}{ITEM}".replace(f"{ITEM}{item}{ITEM}", ITEM, 1)[1:-1]

    left = lengths - np.bincount(removed.rows, minlength=len(lengths))
    short = [row for row in shrunk if left[row] < 2]
    for row, items in zip(short, read([ids[row] for row in short]), strict=True):
        rosters[row] = ""
        for item in items:
            if (entry := f"{ids[row]}{FIELD}{item}") not in spill:
                rosters[row], spill[entry] = item, False

    for row, item in zip(added.rows.tolist(), added.items.tolist(), strict=True):
        roster = rosters[row]
        if not roster:
            rosters[row] = item
        elif roster == SPILLED:
            spill[f"{ids[row]}{FIELD}{item}"] = True
        elif len(roster) < INLINE_CHARACTERS:
            rosters[row] = f"{roster}{ITEM}{item}"
        else:
            spill.update((f"{ids[row]}{FIELD}{i}", True) for i in (*roster.split(ITEM), item))
            rosters[row] = SPILLED
    return texts(rosters), spill


def listed(ids: Texts, stored: Texts, read: ReadSpilled) -> Items:
    """Every item of the rosters of `ids`."""
    lists: list[list[str]] = [roster.split(ITEM) if roster else [] for roster in stored.tolist()]
    spilled = np.flatnonzero(stored == SPILLED)
    for row, items in zip(spilled.tolist(), read(ids[spilled].tolist()), strict=True):
        lists[row] = items
    rows = np.arange(len(lists)).repeat(np.fromiter(map(len, lists), np.int64, len(lists)))
    return Items(rows, texts(list(chain.from_iterable(lists))))


def gather(items: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """(entity, roster) rows and the spilled entries, from (entity, item) rows."""
    roster = pl.col("roster")
    joined = items.group_by("entity").agg(roster=pl.col("item").str.join(ITEM), length=pl.len())
    long = (roster.str.len_bytes() > INLINE_CHARACTERS) & (pl.col("length") > 1)
    entries = items.join(joined.filter(long), on="entity", how="semi").select(
        pl.concat_str("entity", "item", separator=FIELD)
    )
    rosters = joined.select("entity", roster=pl.when(long).then(pl.lit(SPILLED)).otherwise(roster))
    return rosters, entries.to_series()


def inline_items(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """(entity, item) rows for the rosters in column `name` that are not spilled."""
    roster = pl.col(name)
    inline = rows.filter((roster != "") & (roster != SPILLED))
    return inline.select("entity", item=roster.str.split(ITEM)).explode("item")


def all_items(rows: pl.DataFrame, name: str, read: ReadSpilled) -> pl.DataFrame:
    """(entity, item) rows for every roster in column `name`."""
    ids = rows.filter(pl.col(name) == SPILLED)["entity"]
    items = pl.Series(read(ids.to_list()), dtype=pl.List(pl.String))
    spilled = pl.DataFrame({"entity": ids, "item": items}).explode("item").drop_nulls()
    return pl.concat([inline_items(rows, name), spilled])
