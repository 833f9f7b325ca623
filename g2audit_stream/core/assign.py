"""Fold a batch of per-record events into one change for each record, in their right order.

A *route* is one partition of one topic, or HTTP. Within a route, events apply as they are read.
Partitions are read in no fixed order, so between them the events' timestamps decide, unless both
events have a version. HTTP has another clock, so an event from Kafka follows one from HTTP, unless
it is only being read again.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.core.columns import ABSENT, Blobs, Table, last_of
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.sides import OTHER, Side
from g2audit_stream.core.sorting import stable_order, unique
from g2audit_stream.core.state import Numbering, State

HTTP = 0  # the route of events that come by request
_PARTITIONS = 100_000
_NEVER = 2**62
# In the column `versioned`: the row's last event had a version, or only an earlier one did.
_LAST, _EARLIER = 1, 2


def kafka_route(topic_number: int, partition: int) -> int:
    return HTTP + 1 + topic_number * _PARTITIONS + partition


class Routes(NamedTuple):
    """How each message of a Kafka batch came."""

    route: Ints
    reread: Mask  # it was read before its side's last load too


class Events:
    """EVENTS rows as columns. This needs no state, so the stream does it while Redis writes."""

    def __init__(self, rows: pl.DataFrame, routes: Routes | None = None) -> None:
        self.rows, self._routes = rows, routes
        self.route, self.reread = np.full(len(rows), HTTP), np.zeros(len(rows), bool)
        if routes:
            messages = rows["message"].to_numpy()
            self.route, self.reread = routes.route[messages], routes.reread[messages]
        events = rows["event"].to_numpy().astype(np.int64)
        self.firsts = np.flatnonzero(np.diff(events, prepend=-1))  # the first row of each event
        self.record, self.entity, self.match_key, self.only_from = (
            Blobs.from_series(rows[name]) for name in ("record", "entity", "match_key", "only_from")
        )
        self.subject = self.entity[self.firsts]  # the entity of each event
        self.time = rows["time"].to_numpy()
        self.versioned, self.version = np.zeros(len(rows), bool), np.zeros(len(rows), np.int64)
        if (versions := rows["version"]).null_count() < len(rows):
            self.versioned = versions.is_not_null().to_numpy()
            self.version = versions.fill_null(strategy="zero").to_numpy()

    def number(self, seed: int) -> None:
        """Hash the ids now. The columns cache the result, so the commit need not."""
        Numbering("records", seed, {}).hashed(self.record)
        Numbering("newer", seed, {}).hashed(self.subject)

    def with_rows(self, rows: pl.DataFrame) -> "Events":
        """Some of the same messages' rows."""
        return Events(rows, self._routes)


class Ordered(NamedTuple):
    taken: Ints  # the events that apply
    crossed: int  # those that followed one from another partition
    tied: int  # rows left with two events of one time that may differ


def assign(side: Side, events: Events, state: State) -> Ordered:
    records, entities = state.records, state.entities[side]
    record_rows, entity_rows = records.name(events.record), entities.name(events.subject)
    rows = record_rows()
    after = records.after
    # Redis reads what the tally is likely to need while we fold.
    moving = rows[after[side][rows] != entities.numbering.of(events.subject)]
    for each in (side, OTHER[side]):
        state.entities[each].find(after[each][moving])
    entity = entities.numbers_at(entity_rows())

    conditional = events.only_from.lengths > 0
    ordered = order(events, np.flatnonzero(~conditional), rows, after, f"{side}_", entity)
    latest = last_of(rows[ordered.taken], ordered.taken, len(records))
    put = np.flatnonzero(latest != ABSENT)
    after[side][put] = entity[latest[put]]
    keys = after[f"{side}_key"].put(put, events.match_key[latest[put]])

    deletes = np.flatnonzero(conditional)
    named, source = rows[deletes], entities.numbers_at(entities.name(events.only_from[deletes])())
    removing = deletes[(deletes > latest[named]) & (source == after[side][named])]
    after[side][rows[removing]] = 0
    after[f"{side}_key"] = keys.put(rows[removing], Blobs.blank(len(removing)))

    routes = np.full(len(rows), ABSENT)
    for places in (ordered.taken, removing):
        routes[places] = events.route[places]
    note_events(after, f"{side}_", rows, events.time, routes)
    note_seen(side, after, rows[entity != 0], events.time[entity != 0])
    return ordered


def note_run(number: int, events: Events, state: State) -> int:
    """Mark the records that the events name. Gives how many of them the run had not named yet."""
    rows, runs = state.records.name(events.record)(), state.records.after["newer_run"]
    known = np.count_nonzero(runs == number)
    runs[rows[rows != ABSENT]] = number
    return int(np.count_nonzero(runs == number) - known)


def place(side: Side, entity_map: pl.DataFrame, time: int, state: State) -> None:
    """Put records where a review says. A null entity takes its record off the side."""
    records, entities = state.records, state.entities[side]
    ids, homes, keys = map(Blobs.from_series, entity_map.select("record", "entity", "match_key"))
    rows, after = records.name(ids)(), records.after
    after[side][rows] = entities.numbers_at(entities.name(homes)())
    after[f"{side}_key"], after[f"{side}_time"][rows] = after[f"{side}_key"].put(rows, keys), time


def order(
    events: Events, offered: Ints, keys: Ints, table: Table, prefix: str, entity: Ints | None = None
) -> Ordered:
    """Which of the offered events apply. Their versions go into the table.

    `keys` has each event's row there, and `prefix` begins the columns' names. For records,
    `entity` has each event's, which tells a repeated event from a different one.
    """
    # 1. Drop the events that are below their row's highest version.
    places, stale = offered[events.versioned[offered]], np.zeros(len(keys), bool)
    rows, versions = keys[places], events.version[places]
    stored, versioned = table[f"{prefix}version"], table[f"{prefix}versioned"]
    if len(places):
        # With rows rising, a running maximum of (row, rank of version) stays within each row.
        by_row = stable_order(rows)
        ranks = (rows << 32 | unique(versions)[1])[by_row]
        stale[places[by_row]] = ranks < np.maximum.accumulate(ranks)
        first = rows[versioned[rows] == 0]
        stored[first], versioned[first] = np.iinfo(np.int64).min, _EARLIER
        stale[places] |= versions < stored[rows]
        np.maximum.at(stored, rows, versions)
        offered = offered[~stale[offered]]

    # 2. Drop those that a later one from another route outranks.
    stale, crossed, tied = _crossings(events, offered, keys, table, prefix, entity)
    taken = offered[~stale[offered]]
    if versioned.any():
        last = last_of(keys[taken], taken, len(versioned))
        rows = np.flatnonzero((last != ABSENT) & (versioned != 0))
        versioned[rows] = np.where(events.versioned[last[rows]], _LAST, _EARLIER)
    return Ordered(taken, crossed, tied)


def _crossings(
    events: Events, offered: Ints, keys: Ints, table: Table, prefix: str, entity: Ints | None
) -> tuple[Mask, int, int]:
    """The events that a later one from another route outranks, and `Ordered`'s two counts."""
    stale = np.zeros(len(keys), bool)
    rows, routes = keys[offered], events.route[offered]
    last_route, last_time = table[f"{prefix}route"], table[f"{prefix}time"]
    usual = last_route.copy()
    unknown = usual[rows] == ABSENT
    usual[rows[unknown]] = routes[unknown]
    mixed = np.zeros(len(usual), bool)
    mixed[rows[routes != usual[rows]]] = True

    places = offered[mixed[rows]]
    known: dict[int, tuple[int, int, int, bool]] = {}
    count, tied, had_version = 0, set[int](), table[f"{prefix}versioned"] == _LAST
    columns = (
        each[places].tolist() for each in (keys, events.route, events.time, events.versioned)
    )
    for at, row, route, time, versioned in zip(places.tolist(), *columns, strict=True):
        stored_in, into = (0, 1) if entity is None else (table[prefix[:-1]][row], entity[at])
        was = known.get(row) or (last_route[row], last_time[row], stored_in, had_version[row])
        was_route, was_time, was_in, was_versioned = was
        if (versioned and was_versioned) or route == HTTP or was_route in (route, ABSENT):
            pass
        elif was_route == HTTP:
            stale[at] = events.reread[at]
        else:
            count += 1
            stale[at] = time < was_time
            if time == was_time and (entity is None or into != was_in):
                tied.add(row)
        if not stale[at]:
            if time > was_time:
                tied.discard(row)
            known[row] = route, max(time, was_time), into, versioned
    return stale, count, len(tied)


def note_events(table: Table, prefix: str, rows: Ints, times: Ints, routes: Ints) -> None:
    """Each row's latest time and last route. An event whose route is ABSENT did not apply."""
    applied = np.flatnonzero(routes != ABSENT)
    rows = rows[applied]
    np.maximum.at(table[f"{prefix}time"], rows, np.maximum(times[applied], 0))
    last = last_of(rows, applied, len(table["id"]))
    table[f"{prefix}route"][last != ABSENT] = routes[last[last != ABSENT]]


def note_seen(side: Side, records: Table, rows: Ints, times: Ints) -> None:
    """When the newer side first gave each record an entity, whatever the order of events."""
    if side == "newer":
        seen = records["seen"]
        seen[rows[seen[rows] < 0]] = _NEVER
        np.minimum.at(seen, rows, np.maximum(times, 0) // 1000)
