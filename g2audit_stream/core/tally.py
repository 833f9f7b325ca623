"""Count an audit step by step: from a batch's moved records to its cells, entities and totals.

The work for a record is constant. It changes two cells, and an entity's neighbours need a visit
only when its degree crosses between one and two, when at most one of them is not in the batch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from g2audit_stream.core.arrays import ABSENT, Table, Texts, integers_or
from g2audit_stream.core.counts import Ints, Mask, log_sum
from g2audit_stream.core.rosters import Items
from g2audit_stream.core.sides import OTHER, SIDES, Side
from g2audit_stream.core.state import State
from g2audit_stream.core.totals import Totals
from g2audit_stream.core.touched import Touched

Sides = dict[Side, Touched]
Rows = dict[Side, Ints]  # for each record or cell, the row of its entity on each side


class Cells(NamedTuple):
    rows: Rows
    before: Ints
    after: Ints


@dataclass(frozen=True)
class Tally:
    entities: Sides
    cells: Cells
    origins: Rows  # of each record, in the order given
    destinations: Rows

    def added_to(self, totals: Totals) -> Totals:
        prior, newer = (self.entities[side] for side in SIDES)
        return Totals(
            totals.prior.changed(prior.before.totals(), prior.after.totals()),
            totals.newer.changed(newer.before.totals(), newer.after.totals()),
            totals.cell_logs - log_sum(self.cells.before) + log_sum(self.cells.after),
        )


def tally(before: Table, after: Table, labelled_at: int | None, state: State) -> Tally:
    """`before` and `after` are the same records in the same order, each of them once."""
    entities = {side: Touched(side, state) for side in SIDES}
    origins: Rows = {}
    destinations: Rows = {}
    for side, touched in entities.items():
        was, now = before[side], after[side]
        rows = touched.rows(was if now is was else np.concatenate([was, now]))
        origins[side], destinations[side] = rows[: len(was)], rows[-len(was) :]
    for side, touched in entities.items():
        touched.read()
        _move_members(touched, after["record"], origins[side], destinations[side])
    if labelled_at is not None:
        for records, ends, step in ((before, origins, -1), (after, destinations, 1)):
            late = _late(records["seen"], ends, labelled_at)
            np.add.at(entities["newer"].after.late, ends["newer"][late], step)

    old_neighbours = {side: touched.rosters["neighbours"] for side, touched in entities.items()}
    cells = _changed_cells(entities, origins, destinations, state)
    for side in SIDES:
        _count_cells(entities, side, cells)
    cells = _with_crossed_cells(entities, cells, old_neighbours)
    for side in SIDES:
        _count_wide_neighbours(entities, side, cells)
    return Tally(entities, cells, origins, destinations)


def _late(seen: Texts, rows: Rows, labelled_at: int) -> Mask:
    """What `state.is_late` is to a recount."""
    only_newer: Mask = (rows["prior"] == ABSENT) & (rows["newer"] != ABSENT)
    return only_newer & (integers_or(seen, 0) > labelled_at // 1000)


def _move_members(touched: Touched, records: Texts, origins: Ints, destinations: Ints) -> None:
    moved = origins != destinations
    left, joined = moved & (origins != ABSENT), moved & (destinations != ABSENT)
    np.add.at(touched.after.size, origins[left], -1)
    np.add.at(touched.after.size, destinations[joined], 1)
    touched.edit(
        "members",
        Items(origins[left], records[left]),
        Items(destinations[joined], records[joined]),
    )


def _changed_cells(entities: Sides, origins: Rows, destinations: Rows, state: State) -> Cells:
    left, joined = cell_keys(_shared(origins)), cell_keys(_shared(destinations))
    keys, places = np.unique(np.concatenate([left, joined]), return_inverse=True)
    gains = np.bincount(places[len(left) :], minlength=len(keys))
    change = gains - np.bincount(places[: len(left)], minlength=len(keys))
    rows = _cell_rows(keys[change != 0])
    before = _stored_cells(entities, rows, state)
    return Cells(rows, before, before + change[change != 0])


def _stored_cells(entities: Sides, rows: Rows, state: State) -> Ints:
    """An entity with a single neighbour has all its shared records in that cell."""
    cells = np.zeros(len(rows["prior"]), np.int64)
    wide = np.ones(len(cells), bool)
    for side, touched in entities.items():
        degree = touched.before.degree[rows[side]]
        narrow = np.flatnonzero(degree == 1)
        others = entities[OTHER[side]].ids[rows[OTHER[side]][narrow]]
        sole = narrow[touched.rosters["neighbours"][rows[side][narrow]] == others]
        cells[sole] = touched.before.shared[rows[side][sole]]
        wide &= degree > 1
    cells[wide] = state.cells(*(entities[side].ids[rows[side][wide]] for side in SIDES))
    return cells


def _count_cells(entities: Sides, side: Side, cells: Cells) -> None:
    touched, rows = entities[side], cells.rows[side]
    emptied, filled = cells.after == 0, cells.before == 0
    np.add.at(touched.after.shared, rows, cells.after - cells.before)
    np.add.at(touched.after.squares, rows, cells.after**2 - cells.before**2)
    np.add.at(touched.after.degree, rows, filled.astype(np.int64) - emptied)
    ids, others = entities[OTHER[side]].ids, cells.rows[OTHER[side]]
    touched.edit(
        "neighbours",
        Items(rows[emptied], ids[others[emptied]]),
        Items(rows[filled], ids[others[filled]]),
    )


def _with_crossed_cells(entities: Sides, cells: Cells, old_neighbours: dict[Side, Texts]) -> Cells:
    """Add the unchanged cells of entities that became wide, or ceased to be."""
    keys, counts = [cell_keys(cells.rows)], [cells.before]
    for side, touched in entities.items():
        was, now = touched.before, touched.after
        widened = np.flatnonzero((was.degree == 1) & (now.degree > 1))
        narrowed = np.flatnonzero((was.degree > 1) & (now.degree == 1))
        stored, edited = old_neighbours[side], touched.rosters["neighbours"]
        sole = np.concatenate([stored[widened], edited[narrowed]])
        counts += [was.shared[widened], now.shared[narrowed]]
        crossed = np.concatenate([widened, narrowed])
        rows = {side: crossed, OTHER[side]: entities[OTHER[side]].rows(sole)}
        keys.append(cell_keys(rows))
    for touched in entities.values():
        touched.read()
    # The first of each key wins, so a changed cell keeps its own counts.
    distinct, first = np.unique(np.concatenate(keys), return_index=True)
    before, after = np.concatenate(counts), np.concatenate([cells.after, *counts[1:]])
    return Cells(_cell_rows(distinct), before[first], after[first])


def _count_wide_neighbours(entities: Sides, side: Side, cells: Cells) -> None:
    other, rows = entities[OTHER[side]], cells.rows[OTHER[side]]
    was = (cells.before > 0) & (other.before.degree[rows] > 1)
    now = (cells.after > 0) & (other.after.degree[rows] > 1)
    np.add.at(entities[side].after.wide_neighbours, cells.rows[side], now.astype(np.int64) - was)


def _shared(rows: Rows) -> Rows:
    both = (rows["prior"] != ABSENT) & (rows["newer"] != ABSENT)
    return {side: rows[side][both] for side in SIDES}


def cell_keys(rows: Rows) -> Ints:
    return rows["prior"] << 32 | rows["newer"]


def _cell_rows(keys: Ints) -> Rows:
    return {"prior": keys >> 32, "newer": keys & 0xFFFFFFFF}
