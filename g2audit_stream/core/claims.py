"""Fold a batch of whole-entity events into one change for each record.

These events are keyed by entity, so they race across partitions. Each is therefore a set of claims
with a stamp, and a record belongs to the claimant with the highest (stamp, entity id). A winning
claim is stored as plain membership. A losing one is stored twice, so that either end can find it:
among the record's `rivals`, and in the claimant's `losing` roster.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from g2audit_stream.core import rosters
from g2audit_stream.core.arrays import (
    ABSENT,
    Numbering,
    Table,
    Texts,
    digits,
    integers_or,
    joined,
    last_of,
    texts,
)
from g2audit_stream.core.assign import Moves, applied, note_seen
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.events import Events
from g2audit_stream.core.ids import ITEM, PART
from g2audit_stream.core.order import Crossings, LastEvents, crossings
from g2audit_stream.core.rosters import Items, Spill
from g2audit_stream.core.sides import Side
from g2audit_stream.core.state import State

KEYED = "\r"  # between a rival and its match key; escaped in both


class Claimed(NamedTuple):
    moves: Moves
    claimants: Table  # the CLAIMANTS rows that may have changed
    spill: Spill  # of their `losing` rosters
    crossings: Crossings


class _Claims(NamedTuple):
    record: Ints  # a row of the batch's records
    entity: Texts
    match_key: Texts

    def only(self, chosen: Mask | Ints) -> "_Claims":
        return _Claims(self.record[chosen], self.entity[chosen], self.match_key[chosen])

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class _Claimants:
    """CLAIMANTS rows, each read when its entity is first named."""

    def __init__(self, side: Side, state: State) -> None:
        self._read = partial(state.claimants, side)
        self._numbering = Numbering()
        self.table = self._read(self._numbering.ids)

    def rows(self, ids: Texts) -> Ints:
        rows = self._numbering.of(ids)
        fresh = self._read(self._numbering.ids[len(self.table["entity"]) :])
        self.table = {name: joined(self.table[name], fresh[name]) for name in fresh}
        return rows


def claim(side: Side, events: Events, state: State) -> Claimed:
    # 1. Each entity's last event that applies replaces its claims.
    claimants = _Claimants(side, state)
    taken, latest, crossed = _restamp(claimants, events)
    replaced = events.entity[latest]

    # 2. Read the records that the events name, and those that the replaced claims did.
    records, named = events.records.copy(), events.record  # a commit may be tried again
    naming = np.flatnonzero(named != ABSENT)
    withdrawn = _claims_of(side, replaced, claimants, state)
    released = records.of(withdrawn.items)
    before = state.records(records.ids)

    # 3. The claims that now stand on those records.
    held = before[side] != ""
    # No event could withdraw the claim of a loaded record that stands alone, so any claim ends it.
    claimed = named[_rows_of(taken, events)]
    held[claimed] &= np.fromiter((PART not in entity for entity in before[side][claimed]), bool)
    holders = _Claims(np.arange(len(held)), before[side], before[f"{side}_key"]).only(held)
    old_losers = _rivals(before[f"{side}_rivals"])
    old = _Claims.joined(holders, old_losers)
    is_replaced = np.fromiter(map(set(replaced).__contains__, old.entity.tolist()), bool)
    new = _Claims(named, events.entity, events.match_key).only(_rows_of(latest, events))
    claims = _Claims.joined(old.only(~is_replaced), new)

    # 4. Each record goes to its highest claimant.
    winners, losers = _settle(claims, claimants)
    after = before | _placed(side, len(held), winners, losers)
    rows = np.concatenate([named[naming], released])
    places = np.concatenate([naming, latest[withdrawn.rows]])
    after |= LastEvents.of(before, side).noted(rows, events.time[places], events.route[places])
    note_seen(side, after, named[naming], events.time[naming])
    spill = _note_losses(side, claimants, records.ids, old_losers, losers, state)
    return Claimed(Moves(before, after), claimants.table, spill, crossed)


def is_unused(claimants: Table) -> Mask:
    """The CLAIMANTS rows with no claim, and no version to remember."""
    unused: Mask = (claimants["stamp"] == "") & (claimants["version"] == "")
    unused &= claimants["losses"] == "0"
    return unused


def from_first_effect(side: Side, events: Events, state: State) -> Events:
    """Drop the leading events that empty no entity, on a side that has taken none since its load.

    A per-record producer's tombstone with a plain key reads as one, and must not decide the form.
    """
    rows = events.rows
    idle = (rows["record"].is_null() & rows["version"].is_null()).cum_min().to_numpy()
    sizes = state.ask_entities(side, events.entity[idle])().counts.size
    dropped = int(np.cumprod(sizes == 0).sum())
    is_moot = dropped < len(rows) and rows["whole"][dropped]  # the next event decides the same
    return events.with_rows(rows.slice(dropped)) if dropped and not is_moot else events


def _restamp(claimants: _Claimants, events: Events) -> tuple[Ints, Ints, Crossings]:
    """The first rows of the events that apply, and of each entity's last such event."""
    entities = np.full(len(events.entity), ABSENT)
    entities[events.firsts] = claimants.rows(events.entity[events.firsts])
    table = claimants.table
    last = LastEvents.of(table)
    crossed = crossings(events, events.firsts, entities, last)
    offered = events.firsts[~crossed.stale[events.firsts]]
    taken, table["version"] = applied(offered, entities, events, table["version"])
    table |= last.noted(entities[taken], events.time[taken], events.route[taken])
    latest = last_of(entities[taken], taken, len(table["entity"]))
    latest = latest[latest != ABSENT]
    stamps = events.time[latest].tolist()
    if versions := events.version:
        given = (versions[place] for place in latest.tolist())
        stamps = [time if own is None else own for own, time in zip(given, stamps, strict=True)]
    # An entity that has emptied has no claim to stamp.
    emptied = events.record[latest] == ABSENT
    table["stamp"][entities[latest]] = np.where(emptied, "", texts(list(map(str, stamps))))
    return taken, latest, crossed


def _rows_of(firsts: Ints, events: Events) -> Mask:
    """The rows in which the events that begin at `firsts` claim a record."""
    chosen = np.zeros(len(events.record), bool)
    chosen[firsts] = True
    lengths = np.diff(events.firsts, append=len(chosen))
    rows: Mask = chosen[events.firsts].repeat(lengths) & (events.record != ABSENT)
    return rows


def _claims_of(side: Side, entities: Texts, claimants: _Claimants, state: State) -> Items:
    members = state.ask_entities(side, entities)().rosters["members"]
    rows = claimants.rows(entities)
    held = rosters.listed(entities, members, partial(state.spilled, side, "members"))
    losing = claimants.table["losing"][rows]
    lost = rosters.listed(entities, losing, partial(state.spilled, side, "losing"))
    return Items(np.concatenate([held.rows, lost.rows]), joined(held.items, lost.items))


def _rivals(rivals: Texts) -> _Claims:
    rows, entities, keys = [], [], []
    for row in np.flatnonzero(rivals != "").tolist():
        for rival in rivals[row].split(ITEM):
            entity, _, key = rival.partition(KEYED)
            rows.append(row)
            entities.append(entity)
            keys.append(key)
    return _Claims(np.array(rows, np.int64), texts(entities), texts(keys))


def _settle(claims: _Claims, claimants: _Claimants) -> tuple[_Claims, _Claims]:
    """The winners and the losers."""
    is_contested = np.bincount(claims.record)[claims.record] > 1
    contested = claims.only(is_contested)
    rows = claimants.rows(contested.entity)
    stamps = claimants.table["stamp"][rows]
    # A loaded file's entities have no stamp, which ranks lowest.
    order = (contested.entity, integers_or(stamps, 0), stamps != "", contested.record)
    ranked = contested.only(np.lexsort(order))
    wins = np.diff(ranked.record, append=ABSENT) != 0
    return _Claims.joined(claims.only(~is_contested), ranked.only(wins)), ranked.only(~wins)


def _placed(side: Side, length: int, winners: _Claims, losers: _Claims) -> Table:
    entities, keys, rivals = np.full((3, length), "", object)
    entities[winners.record], keys[winners.record] = winners.entity, winners.match_key
    lists: dict[int, list[str]] = {}
    for row, entity, key in zip(*(column.tolist() for column in losers), strict=True):
        lists.setdefault(row, []).append(f"{entity}{KEYED}{key}" if key else entity)
    rivals[list(lists)] = texts(list(map(ITEM.join, lists.values())))
    return {side: entities, f"{side}_key": keys, f"{side}_rivals": rivals}


def _note_losses(
    side: Side, claimants: _Claimants, records: Texts, old: _Claims, new: _Claims, state: State
) -> Spill:
    was, now = (claimants.rows(each.entity) << 32 | each.record for each in (old, new))
    removed, added = (
        Items(keys >> 32, records[keys & 0xFFFFFFFF])
        for keys in (np.setdiff1d(was, now), np.setdiff1d(now, was))
    )
    table = claimants.table
    losses = integers_or(table["losses"], 0)
    read = partial(state.spilled, side, "losing")
    table["losing"], spill = rosters.edit(
        table["entity"], table["losing"], losses, removed, added, read
    )
    count = partial(np.bincount, minlength=len(losses))
    losses += count(added.rows) - count(removed.rows)
    table["losses"] = texts(digits(losses))
    return spill
