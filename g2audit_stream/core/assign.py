"""Fold a batch of per-record events into one change for each record."""

from typing import NamedTuple

import numpy as np

from g2audit_stream.core.arrays import (
    ABSENT,
    Table,
    Texts,
    integers_or,
    last_of,
    repeated_digits,
    texts,
)
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.events import Events
from g2audit_stream.core.order import Crossings, LastEvents, crossings
from g2audit_stream.core.sides import Side
from g2audit_stream.core.state import State

NEVER = 2**62  # stands for a time that a record lacks


class Moves(NamedTuple):
    """RECORDS rows: the same records in the same order."""

    before: Table
    after: Table


def assign(side: Side, events: Events, state: State) -> tuple[Moves, Crossings]:
    records, rows = events.records, events.record
    before = state.records(records.ids)
    after = dict(before)

    conditional = events.only_from != ""
    last, version = LastEvents.of(before, side), f"{side}_version"
    crossed = crossings(events, np.flatnonzero(~conditional), rows, last, before[side])
    offered = np.flatnonzero(~conditional & ~crossed.stale)
    taken, after[version] = applied(offered, rows, events, before[version])
    latest = last_of(rows[taken], taken, len(records.ids))
    for name, column in ((side, events.entity), (f"{side}_key", events.match_key)):
        after[name] = np.where(latest == ABSENT, before[name], column[latest])

    deletes = np.flatnonzero(conditional)
    named = rows[deletes]
    removing = deletes[
        (deletes > latest[named]) & (events.only_from[deletes] == after[side][named])
    ]
    gone = rows[removing]
    after[side][gone] = after[f"{side}_key"][gone] = ""

    placed = events.entity != ""
    routes = np.full(len(rows), ABSENT)
    for places in (taken, removing):
        routes[places] = events.route[places]
    after |= last.noted(rows, events.time, routes)
    note_seen(side, after, rows[placed], events.time[placed])
    return Moves(before, after), crossed


def applied(offered: Ints, keys: Ints, events: Events, stored: Texts) -> tuple[Ints, Texts]:
    """The offered events that are not below their key's version, and each key's version after.

    An event with no version always applies.
    """
    if events.version is None:
        return offered, stored
    highest, taken = stored.tolist(), []
    for place, key in zip(offered.tolist(), keys[offered].tolist(), strict=True):
        if (version := events.version[place]) is not None:
            if highest[key] != "" and version < int(highest[key]):
                continue
            highest[key] = str(version)
        taken.append(place)
    return np.array(taken, np.int64), texts(highest)


def note_seen(side: Side, records: Table, rows: Ints, times: Ints) -> None:
    """When the newer side first gave each record an entity, whatever the order of events."""
    if side == "prior":
        return
    stored = integers_or(records["seen"], NEVER)
    seconds = stored.copy()
    np.minimum.at(seconds, rows, times // 1000)
    changed = seconds != stored
    records["seen"] = records["seen"].copy()
    records["seen"][changed] = repeated_digits(seconds[changed])
