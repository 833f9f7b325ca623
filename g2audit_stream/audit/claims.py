"""Fold a batch of whole-entity events into one change for each record.

These events are keyed by entity, so they race across partitions. Each is therefore a set of claims
with a stamp, and a record belongs to the claimant with the highest (stamp, entity id). A winning
claim is stored as plain membership. A losing one is stored twice, so that either end can find it:
among the record's `rivals`, and in the claimant's `losing` roster.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.audit import rosters
from g2audit_stream.audit.assign import Moves, applied, note_times, times_of
from g2audit_stream.audit.ids import ITEM
from g2audit_stream.audit.rosters import Items, Spill
from g2audit_stream.audit.sides import Side
from g2audit_stream.audit.state import CLAIMANTS, State

_KEYED = "\r"  # between a rival and its match key; escaped in both
_CLAIM = ["record", "entity", "match_key"]


class Claimed(NamedTuple):
    moves: Moves
    claimants: pl.DataFrame  # the CLAIMANTS rows that changed
    spill: Spill  # of their `losing` rosters


def claim(side: Side, events: pl.DataFrame, state: State) -> Claimed:
    named = state.claimants(side, events["entity"].unique())
    headers = events.unique("event", keep="first", maintain_order=True)
    taken = applied(headers, named.select("entity", stored="version"), "entity")
    latest = taken.unique("entity", keep="last")
    replaced = _restamped(named, latest)

    claimed = events.drop_nulls("record")
    withdrawn = _claims_of(side, replaced, state).join(latest.select("entity", "time"), on="entity")
    touches = times_of(
        pl.concat(
            [claimed.select("record", "entity", "time"), withdrawn.drop("entity")], how="diagonal"
        )
    )
    before = state.records(touches["record"])

    holders = before.select("record", entity=side, match_key=f"{side}_key").drop_nulls("entity")
    # No event could withdraw the claim of a loaded record that stands alone, so any claim ends it.
    ended = claimed.join(taken, on="event", how="semi").select(entity="record")
    holders = holders.join(ended, on="entity", how="anti")
    old_losers = rivals_of(side, before)
    claims = pl.concat(
        [
            pl.concat([holders, old_losers]).join(replaced, on="entity", how="anti"),
            claimed.join(latest, on="event", how="semi").select(_CLAIM),
        ]
    )
    contested = pl.col("record").is_duplicated()
    involved = pl.concat([claims.filter(contested), old_losers]).select("entity").unique()
    others = involved.join(replaced, on="entity", how="anti")["entity"]
    claimants = pl.concat([replaced, state.claimants(side, others)])

    # A loaded file's entities have no stamp, and nulls sort lowest.
    ranked = claims.join(claimants.select("entity", "stamp"), on="entity", how="left").sort(
        "stamp", "entity", nulls_last=False
    )
    wins = pl.col("record").is_last_distinct()
    winners, losers = ranked.filter(wins).select(_CLAIM), ranked.filter(~wins).select(_CLAIM)
    after = note_times(side, _settled(side, before, winners, losers), touches)
    return Claimed(Moves(before, after), *_with_losses(side, claimants, old_losers, losers, state))


def from_first_effect(side: Side, events: pl.DataFrame, state: State) -> pl.DataFrame:
    """Drop the leading events that empty no entity, on a side that has taken none since its load.

    A per-record producer's tombstone with a plain key reads as one, and must not decide the form.
    """
    idle = (events["record"].is_null() & events["version"].is_null()).cum_min()
    sizes = state.entities(side, events["entity"].filter(idle))["size"]
    return events.slice(int((sizes == 0).cum_min().sum()))


def _restamped(named: pl.DataFrame, latest: pl.DataFrame) -> pl.DataFrame:
    # An entity that has emptied has no claim to stamp.
    new_stamp = pl.when(pl.col("record").is_not_null()).then(pl.coalesce("version", "time"))
    stamps = latest.select("entity", "highest", new_stamp=new_stamp)
    return (
        named.join(stamps, on="entity")
        .with_columns(stamp="new_stamp", version=pl.coalesce("highest", "version"))
        .select(CLAIMANTS.names())
    )


def _claims_of(side: Side, claimants: pl.DataFrame, state: State) -> pl.DataFrame:
    entities = state.entities(side, claimants["entity"])
    held = rosters.all_items(entities, "members", partial(state.spilled, side, "members"))
    lost = rosters.all_items(claimants, "losing", partial(state.spilled, side, "losing"))
    return pl.concat([held, lost]).rename({"item": "record"})


def rivals_of(side: Side, records: pl.DataFrame) -> pl.DataFrame:
    rivals = records.select("record", rival=pl.col(f"{side}_rivals").str.split(ITEM))
    parts = pl.col("rival").str.split_exact(_KEYED, 1)
    return (
        rivals.drop_nulls()
        .explode("rival")
        .select("record", entity=parts.struct[0], match_key=parts.struct[1])
    )


def _settled(
    side: Side, before: pl.DataFrame, winners: pl.DataFrame, losers: pl.DataFrame
) -> pl.DataFrame:
    rival = pl.concat_str("entity", "match_key", separator=_KEYED, ignore_nulls=True)
    rivals = losers.with_columns(rival=rival).group_by("record").agg(pl.col("rival").str.join(ITEM))
    return (
        before.join(winners, on="record", how="left", maintain_order="left")
        .join(rivals, on="record", how="left", maintain_order="left")
        .with_columns(**{side: "entity", f"{side}_key": "match_key", f"{side}_rivals": "rival"})
        .select(before.columns)
    )


def _with_losses(
    side: Side, claimants: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame, state: State
) -> tuple[pl.DataFrame, Spill]:
    numbered = claimants.select("entity").with_row_index("row").cast({"row": pl.Int64})

    def only_in(these: pl.DataFrame, those: pl.DataFrame) -> Items:
        found = these.join(those, on=["record", "entity"], how="anti").join(numbered, on="entity")
        return Items(found["row"].to_numpy(), found["record"])

    removed, added = only_in(old, new), only_in(new, old)
    losses = claimants["losses"].fill_null(0).to_numpy()
    lost, spill = rosters.edit(
        claimants["entity"],
        claimants["losing"].fill_null(""),
        losses,
        removed,
        added,
        partial(state.spilled, side, "losing"),
    )
    count = partial(np.bincount, minlength=len(losses))
    return claimants.with_columns(
        losses=losses - count(removed.rows) + count(added.rows),
        losing=lost,
    ), spill
