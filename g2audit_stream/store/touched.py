"""What commits change while a new generation is built, so that it can catch up with them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.core import spill_file
from g2audit_stream.core.assign import HTTP, Events
from g2audit_stream.core.columns import Blobs, stacked
from g2audit_stream.core.events import EVENTS
from g2audit_stream.core.sides import Side
from g2audit_stream.core.state import State
from g2audit_stream.store import codec
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import CommitConflict, being_replaced

TABLE = "touched"
_NONE = Blobs.blank(0)


class Touched(NamedTuple):
    events: Blobs = _NONE  # frames of the events to replay on the side being replaced
    values: Blobs = _NONE  # frames of the attributes that were set
    records: Blobs = _NONE  # ids, as are the rest
    attributes: Blobs = _NONE  # records whose attributes were set
    prior: Blobs = _NONE  # entities, where whole-entity events name them
    newer: Blobs = _NONE

    def replayed(self) -> Events | None:
        if not self.events:
            return None
        rows = pl.concat(map(pl.read_ipc_stream, self.events.tolist()))
        return Events(rows.with_columns(event=pl.int_range(pl.len(), dtype=pl.UInt32)))

    def given(self) -> list[pl.DataFrame]:
        return [*map(pl.read_ipc_stream, self.values.tolist())]


def _framed(rows: pl.DataFrame) -> Blobs:
    frame = spill_file.packed(rows)
    return Blobs(frame, np.array([0, len(frame)]))


def of_commit(tables: Tables, side: Side, state: State, events: Events | None) -> list[Command]:
    """Commands that tell a load in progress what this commit touched. A review has no `events`."""
    head, ids = tables.head, state.records.after["id"]
    if (building := head.building) is None:
        return []
    is_whole, touched = head.sides[side].form == "entity", Touched(records=ids)
    if side != building.side:
        claimants = {side: state.entities[side].after["id"]} if is_whole else {}
        return noting(tables, touched._replace(**claimants))
    if not len(ids) or (events and building.rereads and events.route[0] != HTTP):
        return noting(tables, touched)
    if events and not is_whole:
        return noting(tables, touched._replace(events=_framed(events.rows.select(EVENTS.names()))))
    if tables.connection.call("GET", tables.keys.builder_lease) == building.generation.encode():
        raise being_replaced(tables.keys.audit)
    head.building = None  # its process has died, or can no longer switch
    return []


def of_attributes(tables: Tables, rows: pl.DataFrame) -> list[Command]:
    """Only the values that are given: a load's file may be replacing the record's others."""
    if tables.head.building is None:
        return []
    records = Blobs.from_series(rows["record"])
    return noting(tables, Touched(values=_framed(rows), attributes=records))


def noting(tables: Tables, touched: Touched) -> list[Command]:
    if (building := tables.head.building) is None or not any(map(len, touched)):
        return []
    return [("RPUSHX", tables.keys.table_of(building.generation, TABLE), codec.pack(*touched))]


def waiting(new: Tables) -> int:
    """How many commits are yet to be taken. The list's first item only keeps its key alive."""
    if not (length := new.connection.call("LLEN", new.key(TABLE))):
        raise CommitConflict  # swept
    return int(length) - 1


def taken(new: Tables, commits: int, most_rows: int) -> Iterator[Touched]:
    """Pop what the next `commits` commits touched, in batches of about `most_rows` rows."""
    key, batch, rows = new.key(TABLE), list[list[Blobs]](), 0
    for done in range(1, commits + 1):
        packed, _ = new.connection.pipeline([("LINDEX", key, 1), ("LPOP", key)])
        if packed is None:
            raise CommitConflict
        batch.append(codec.unpack(packed))
        rows += sum(map(len, batch[-1]))
        if rows >= most_rows or done == commits:
            events, values, *ids = map(stacked, zip(*batch, strict=True))
            yield Touched(events, values, *(each.distinct()[0] for each in ids))
            batch, rows = [], 0
