"""Events as columns: what every decoder produces, and the auditor takes."""

from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.core.arrays import Numbering, texts_in
from g2audit_stream.core.counts import Ints, Mask

HTTP = 0  # the route of events that come by request

# Rows are in the order in which they apply. Ids are as `ids` makes them.
#
# A per-record event is one row. Its `entity` is null for a delete, and the record itself where it
# stands alone. A whole-entity event is one row for each record that it claims, or one row with a
# null `record` where the entity has emptied. No message mixes the two forms.
EVENTS = pl.Schema(
    {
        "message": pl.UInt32,  # which message of the batch; a message is taken or rejected whole
        "event": pl.UInt32,  # rises from event to event; equal on a whole-entity event's rows
        "whole": pl.Boolean,
        "record": pl.String,
        "entity": pl.String,
        "match_key": pl.String,
        "version": pl.Int64,
        "time": pl.Int64,  # the Kafka timestamp, or the arrival over HTTP
        "only_from": pl.String,  # a delete that applies only while the record is in this entity
    }
)


class Routes(NamedTuple):
    """How each message of a Kafka batch came: see `order`."""

    route: Ints
    reread: Mask  # it was read before its side's last load too


class Events:
    """EVENTS rows, with their columns as the counting takes them. This needs no state, so the
    stream does it while Redis writes the last batch."""

    def __init__(self, rows: pl.DataFrame, routes: Routes | None = None) -> None:
        self.rows, self._routes = rows, routes
        self.route, self.reread = np.full(len(rows), HTTP), np.zeros(len(rows), bool)
        if routes:
            messages = rows["message"].to_numpy()
            self.route, self.reread = routes.route[messages], routes.reread[messages]
        events, version = rows["event"].to_numpy().astype(np.int64), rows["version"]
        self.firsts = np.flatnonzero(np.diff(events, prepend=-1))  # the first row of each event
        self.records = Numbering()
        self.record = self.records.of(texts_in(rows["record"]))
        self.entity = texts_in(rows["entity"])
        self.match_key = texts_in(rows["match_key"])
        self.only_from = texts_in(rows["only_from"])
        self.time = rows["time"].to_numpy()
        # None where no event has one.
        self.version: list[int | None] | None = (
            version.to_list() if version.null_count() < len(rows) else None
        )

    def with_rows(self, rows: pl.DataFrame) -> "Events":
        """Some of the same messages' rows."""
        return Events(rows, self._routes)
