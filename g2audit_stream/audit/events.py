"""Events as columns: what every decoder produces, and the auditor takes."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from g2audit_stream.audit.arrays import Texts, texts_in
from g2audit_stream.audit.counts import Ints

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


class Events(NamedTuple):
    """EVENTS rows of one form, as the counting takes them."""

    firsts: Ints  # the first row of each event
    record: Texts
    entity: Texts
    match_key: Texts
    only_from: Texts
    version: list[int | None] | None  # None where no event has one
    time: Ints

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        version = rows["version"]
        return cls(
            firsts=np.flatnonzero(np.diff(rows["event"].to_numpy().astype(np.int64), prepend=-1)),
            record=texts_in(rows["record"]),
            entity=texts_in(rows["entity"]),
            match_key=texts_in(rows["match_key"]),
            only_from=texts_in(rows["only_from"]),
            version=version.to_list() if version.null_count() < len(rows) else None,
            time=rows["time"].to_numpy(),
        )
