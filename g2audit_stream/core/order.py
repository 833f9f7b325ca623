"""The order of events that reach one record, or one whole entity, by more than one route.

A *route* is one partition of one topic, or HTTP. Within a route, events apply as they are read.
Partitions are read in no fixed order, so between them the events' timestamps decide. HTTP has
another clock, so an event from Kafka follows one from HTTP, unless it is only being read again.

A row's `origin` is its last event's route times 1,000, plus the milliseconds of `changed`.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.core.arrays import ABSENT, Table, Texts, integers_or, last_of, repeated_digits
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.events import HTTP, Events
from g2audit_stream.core.sides import Side

_PARTITIONS = 100_000


def kafka_route(topic_number: int, partition: int) -> int:
    return HTTP + 1 + topic_number * _PARTITIONS + partition


class LastEvents(NamedTuple):
    """For each row, the latest time of its events, and the route of the last that applied."""

    time: Ints  # in milliseconds; negative if it has had none
    route: Ints  # ABSENT if that is not known
    prefix: str  # of the two columns' names

    @classmethod
    def of(cls, table: Table, side: Side | None = None) -> "LastEvents":
        """From RECORDS rows and a side, or from CLAIMANTS rows."""
        prefix = f"{side}_" if side else ""
        route, milliseconds = np.divmod(integers_or(table[f"{prefix}origin"], -1000), 1000)
        return cls(integers_or(table[f"{prefix}changed"], -1) * 1000 + milliseconds, route, prefix)

    def noted(self, rows: Ints, times: Ints, routes: Ints) -> Table:
        """The two columns after more events. A route is ABSENT where its event did not apply."""
        time, applied = self.time.copy(), np.flatnonzero(routes != ABSENT)
        np.maximum.at(time, rows, np.maximum(times, 0))
        last = last_of(rows[applied], applied, len(time))
        route = self.route.copy()
        route[last != ABSENT] = routes[last[last != ABSENT]]
        seconds, milliseconds = np.divmod(time, 1000)
        origin = np.where(route == ABSENT, ABSENT, route * 1000 + milliseconds)
        return {f"{self.prefix}changed": _stored(seconds), f"{self.prefix}origin": _stored(origin)}


def _stored(numbers: Ints) -> Texts:
    return np.where(numbers < 0, "", repeated_digits(numbers))


class Crossings(NamedTuple):
    """What came of the Kafka events that followed one from another route."""

    stale: Mask  # for each event: a later one has applied already
    total: int  # those that followed one from another partition
    tied: int  # rows left with two events of one time that may differ


def crossings(
    events: Events, offered: Ints, keys: Ints, last: LastEvents, entities: Texts | None = None
) -> Crossings:
    """`keys` has each event's row of `last`. An event with a version is ordered by that.

    `entities` has each record's stored one, which tells a repeated event from a different one.
    """
    stale = np.zeros(len(keys), bool)
    rows, routes = keys[offered], events.route[offered]
    usual = last.route.copy()
    unknown = usual[rows] == ABSENT
    usual[rows[unknown]] = routes[unknown]
    mixed = np.zeros(len(usual), bool)
    mixed[rows[routes != usual[rows]]] = True

    places = offered[mixed[rows]]
    columns = (keys, events.route, events.time, events.entity)
    known: dict[int, tuple[int, int, str | None]] = {}
    count, tied = 0, set[int]()
    for place, row, route, time, entity in zip(
        places.tolist(), *(column[places].tolist() for column in columns), strict=True
    ):
        stored = last.route[row], last.time[row], None if entities is None else entities[row]
        was_route, was_time, was_in = known.get(row, stored)
        versioned = events.version is not None and events.version[place] is not None
        if versioned or route == HTTP or was_route in (route, ABSENT):
            pass
        elif was_route == HTTP:
            stale[place] = events.reread[place]
        else:
            count += 1
            stale[place] = time < was_time
            if time == was_time and (entities is None or entity != was_in):
                tied.add(row)
        if not stale[place]:
            if time > was_time:
                tied.discard(row)
            known[row] = route, max(time, was_time), entity
    return Crossings(stale, count, len(tied))


def sent_since(side: Side, moment: int, *, has_topics: bool) -> pl.Expr:
    """The RECORDS rows whose last event is from `moment` on, and came over HTTP."""
    origin = pl.col(f"{side}_origin")
    if not has_topics:  # a migrated row has no origin, and there is only one that it can have
        origin = origin.fill_null(HTTP)
    time = pl.col(f"{side}_changed") * 1000 + origin % 1000
    return ((origin // 1000 == HTTP) & (time >= moment)).fill_null(False)
