"""The order of a record's events, when they reach it by more than one route.

A *route* is one partition of one topic, or HTTP. Within a route, events apply as they are read.
Routes are read in no fixed order, so between them the events' times decide.

A record's `origin` is its last event's route times 1,000, plus the milliseconds of `changed`.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.audit.arrays import ABSENT, Table, digits, integers_or, last_of, texts
from g2audit_stream.audit.counts import Ints, Mask
from g2audit_stream.audit.events import HTTP, Events
from g2audit_stream.audit.sides import Side

_PARTITIONS = 100_000


def kafka_route(topic_number: int, partition: int) -> int:
    return HTTP + 1 + topic_number * _PARTITIONS + partition


class LastEvents(NamedTuple):
    """For each record, the latest time of its events, and the route of the last that applied."""

    time: Ints  # in milliseconds; negative if it has had none
    route: Ints  # ABSENT if that is not known

    @classmethod
    def of(cls, side: Side, records: Table) -> "LastEvents":
        route, milliseconds = np.divmod(integers_or(records[f"{side}_origin"], -1000), 1000)
        return cls(integers_or(records[f"{side}_changed"], -1) * 1000 + milliseconds, route)

    def noted(self, side: Side, rows: Ints, times: Ints, routes: Ints) -> Table:
        """The two columns after more events. A route is ABSENT where its event did not apply."""
        time, applied = self.time.copy(), np.flatnonzero(routes != ABSENT)
        np.maximum.at(time, rows, np.maximum(times, 0))
        last = last_of(rows[applied], applied, len(time))
        route = self.route.copy()
        route[last != ABSENT] = routes[last[last != ABSENT]]
        seconds, milliseconds = np.divmod(time, 1000)
        origin = np.where(route == ABSENT, ABSENT, route * 1000 + milliseconds)
        return {f"{side}_changed": _stored(seconds), f"{side}_origin": _stored(origin)}


def _stored(numbers: Ints) -> np.ndarray:
    distinct, places = np.unique(numbers, return_inverse=True)
    return np.where(distinct < 0, "", texts(digits(distinct)))[places]


class Crossings(NamedTuple):
    """What came of the Kafka events that followed one from another route."""

    stale: Mask  # for each event: a later one has applied already
    total: int
    tied: int  # records left with two different events of one time


def crossings(events: Events, offered: Ints, last: LastEvents, entities: np.ndarray) -> Crossings:
    """`entities` has each record's stored entity. An event with a version is ordered by that."""
    stale = np.zeros(len(events.record), bool)
    rows, routes = events.record[offered], events.route[offered]
    usual = last.route.copy()
    unknown = usual[rows] == ABSENT
    usual[rows[unknown]] = routes[unknown]
    mixed = np.zeros(len(usual), bool)
    mixed[rows[routes != usual[rows]]] = True

    places = offered[mixed[rows]]
    columns = (events.record, events.route, events.time, events.entity)
    known: dict[int, tuple[int, int, str]] = {}
    count, tied = 0, set[int]()
    for place, row, route, time, entity in zip(
        places.tolist(), *(column[places].tolist() for column in columns), strict=True
    ):
        was_route, was_time, was_in = known.get(row) or (
            int(last.route[row]),
            int(last.time[row]),
            entities[row],
        )
        versioned = events.version is not None and events.version[place] is not None
        if not versioned and route != HTTP and was_route not in (route, ABSENT):
            count += 1
            if time < was_time:
                stale[place] = True
                continue
            if time == was_time and entity != was_in and was_route != HTTP:
                tied.add(row)
        if time > was_time:
            tied.discard(row)
        known[row] = route, max(time, was_time), entity
    return Crossings(stale, count, len(tied))


def sent_since(side: Side, moment: int) -> pl.Expr:
    """The RECORDS rows whose last event is from `moment` on, and did not come through Kafka."""
    origin = pl.col(f"{side}_origin").fill_null(HTTP)
    time = pl.col(f"{side}_changed") * 1000 + origin % 1000
    return ((origin // 1000 == HTTP) & (time >= moment)).fill_null(False)
