"""What whole runs did, as if one commit had done it and no entity had been renumbered.

The states that a run passes through as it arrives are none of the engine's. So each earlier entity
takes the id of its heir, and the records that still differ are moved back in a trial tally.
"""

import numpy as np
import polars as pl

from g2audit_stream.core import spill
from g2audit_stream.core.columns import Blobs, places_in
from g2audit_stream.core.ids import PART
from g2audit_stream.core.matches_only import outright
from g2audit_stream.core.state import State
from g2audit_stream.core.tally import Tally, cell_keys, tally, totals_after
from g2audit_stream.core.totals import Totals
from g2audit_stream.store import change_log, log_frames
from g2audit_stream.store.change_log import Block
from g2audit_stream.store.renumbering import Regrouped, regrouped
from g2audit_stream.store.tables import Tables

# The burst rules pass over a run that regroups more records. The others judge it by its scores.
_MOST_MOVES = 250_000
_WORK = 6


def since(tables: Tables, first: int) -> tuple[Totals, Block] | None:
    """The totals before entry `first`, and the moves from there to the present."""
    head = tables.head
    if (moves := _moves(tables, regrouped(tables, first, head.log.next))) is None:
        return None
    state = State(tables)
    records, entities = state.records, state.entities["newer"]
    ids, homes, keys = map(Blobs.from_series, moves.select("record", "before", "before_key"))
    rows = records.name(ids)()
    records.after["newer"][rows] = entities.numbers_at(entities.name(homes)())
    records.after["newer_key"] = records.after["newer_key"].put(rows, keys)
    records.after["seen"][rows] = -1  # what a run adds has arrived, whatever it passed through
    undone = tally(state, head.labelled_at)()
    earlier = totals_after(head.totals, state, undone.cells)
    for each in (records, *state.entities.values()):
        each.before, each.after = each.after, each.before
    return earlier, change_log.block_of(state, _reversed(undone))


def _moves(tables: Tables, span: Regrouped) -> pl.DataFrame | None:
    """The records that still moved once `before` is in the present ids. None if too many did."""
    before, now = pl.col("before"), pl.col("now")
    has_same_key = pl.col("before_key").eq_missing(pl.col("after_key"))
    moves = spill.Spool(
        part.select(
            "record", outright(before), now, "before_key", has_same_key=has_same_key
        ).filter(before.ne_missing(now))
        for part in log_frames.net_moves(span.logged, tables.head.log.next)
    )
    pieces = spill.Spool(
        part.group_by(before, now).agg(pl.len(), same_keys=pl.sum("has_same_key"))
        for part in moves.groups("now", _WORK)
    )
    if spill.parts_for(_WORK * pieces.size) > 1:  # about a third of them at least have moved
        return None
    moved = _renamed(tables, span, pieces.whole())
    if moved["len"].sum() > _MOST_MOVES:
        return None
    moved = moved.select(before, now, "renamed").unique()
    return pl.concat(
        spill.compact(part.join(moved, ["before", "now"], nulls_equal=True)) for part in moves
    ).with_columns(before="renamed")


def _renamed(tables: Tables, span: Regrouped, pieces: pl.DataFrame) -> pl.DataFrame:
    """The pieces that have still moved once their entity `before` is `renamed`."""
    before, now = pl.col("before"), pl.col("now")
    both = pieces.drop_nulls()
    found = tables.find("newer", pl.concat([pieces["before"], both["now"]]).drop_nulls().unique())()
    sizes = pl.DataFrame({"now": found["id"].series().cast(pl.String), "size": found["size"]})
    # An entity that kept a record is the same entity.
    came = sizes.join(pieces.group_by(now).agg(pl.sum("len")), "now", "left")
    has_stayers = pl.col("size") > pl.col("len").fill_null(0)
    lasting = span.without_left_out(came.filter(has_stayers), "now")["now"].implode()
    # Records with a new match key are the ones that the engine moved, however many they are.
    heirs = (
        both.filter(~before.is_in(lasting) & ~now.is_in(lasting))
        .sort("same_keys", "len", before, now, descending=True)
        .filter(before.is_first_distinct() & now.is_first_distinct())
        .select(before, heir=now)
    )
    # The id of an entity with no heir may now be another's.
    own = pl.when(before.is_in(lasting)).then(before).otherwise(PART + before)
    renamed = pieces.join(heirs, "before", "left").with_columns(renamed=pl.coalesce("heir", own))
    return renamed.filter(pl.col("renamed").ne_missing(now))


def _reversed(undone: Tally) -> Tally:
    cells = undone.cells
    filled = np.append(cells.before * (cells.after == 0), 0)
    # 0 is no key to `places_in`, and a one-sided record's is negative.
    places = places_in(cell_keys(cells.ends) + 1, np.maximum(cell_keys(undone.origins), -1) + 1)
    return Tally(undone.moved, undone.destinations, undone.origins, filled[places], cells)
