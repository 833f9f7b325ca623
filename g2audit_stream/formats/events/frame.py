"""The rules that events of every format must meet, and the `EVENTS` frame that they become."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np
import polars as pl

from g2audit_stream import limits
from g2audit_stream.core import ids
from g2audit_stream.core.events import EVENTS
from g2audit_stream.formats.events.objects import Mask, Objects, mask, positions
from g2audit_stream.formats.events.parse import PastLimit
from g2audit_stream.formats.events.provisos import Proviso
from g2audit_stream.formats.events.source import Fields


@dataclass(frozen=True)
class EventObjects:
    """What a format has made of its messages: one object for each event."""

    objects: Objects
    fields: Fields
    deleted: Mask
    # For each event, the records of a whole entity, or None for a per-record event.
    records: list[list[Any] | None] | None = None
    # Deletes that apply only while the record is in the entity that they name.
    conditional: Mask | None = None
    provisos: Sequence[Proviso] = ()


MIXED_FORMS = "per-record and whole-entity events cannot be mixed"
_TEXTS = ("data_source", "record_id", "entity_id", "match_key")
_TIDY = {
    "record": ids.record(pl.col("data_source"), pl.col("record_id")),
    "entity": ids.entity(pl.col("entity_id")),
    "match_key": ids.match_key(pl.col("match_key")),
    **{f"long_{name}": ids.too_long(pl.col(name)) for name in _TEXTS},
}
_COLUMNS = {name: pl.col(name) for name in EVENTS} | {
    "entity": pl.when(pl.col("whole") | ~pl.col("deleted")).then(pl.coalesce("entity", "record")),
    "match_key": pl.when(~pl.col("deleted")).then("match_key"),
    "only_from": pl.when("conditional").then("entity"),
}


def event_frame(
    events: EventObjects, times: Sequence[int], alone: Collection[str] = ()
) -> pl.DataFrame:
    """The rows of every message that is not rejected, here or before."""
    objects, fields, deleted = events.objects, events.fields, events.deleted
    none = np.zeros(len(objects), np.bool_)
    entity_id = objects.text(fields.entity_id)
    version = objects.integer(fields.version)
    if entity_id.has_nulls():
        objects.reject(
            objects.lacks(fields.entity_id, entity_id.is_null().to_numpy() & ~deleted),
            f"{fields.entity_id} is missing",
        )

    rows, event, whole = objects, np.arange(len(objects)), none
    if events.records is not None:
        whole = mask(map(is_not, events.records, repeat(None)))
        _reject_mixed(objects, whole)
        deleted = deleted | whole & ~mask(events.records)
        # A per-record event stands for its record, and an emptied entity has one blank row.
        lists = [
            records or (row,) for records, row in zip(events.records, objects.rows, strict=True)
        ]
        for index in positions(whole & deleted):
            lists[index] = ({},)
        rows, event = objects.members(lists, "each of records must be a JSON object")
        entity_id, version = entity_id.gather(event), version.gather(event)
        whole, deleted = whole[event], deleted[event]

    if fields.constant_data_source is None:
        data_source = rows.text(fields.data_source)
        if rows is not objects and data_source.has_nulls():
            data_source = data_source.fill_null(objects.text(fields.data_source).gather(event))
        if fields.names_data_source and data_source.has_nulls():
            absent = rows.lacks(fields.data_source, data_source.is_null().to_numpy())
            rows.reject(absent, f"{fields.data_source} is missing")
    else:
        data_source = pl.repeat(fields.constant_data_source, len(rows), eager=True)
    tidy = pl.DataFrame(
        {
            "message": rows.message.astype(np.uint32),
            "event": event.astype(np.uint32),
            "whole": whole,
            "deleted": deleted,
            "conditional": (none if events.conditional is None else events.conditional)[event],
            "data_source": data_source,
            "record_id": rows.text(fields.record_id),
            "entity_id": entity_id,
            "match_key": rows.text(fields.match_key),
            "version": version,
            "time": np.array(times, np.int64)[rows.message],
        }
    ).with_columns(**_TIDY)

    if alone:
        # A whole-entity event is left with no entity, and so is refused below.
        stands_alone = pl.col("entity_id").str.strip_chars().is_in(list(alone))
        own = pl.when(~pl.col("whole")).then("record")
        tidy = tidy.with_columns(entity=pl.when(stands_alone).then(own).otherwise("entity"))

    for name in _TEXTS:
        if (long := tidy[f"long_{name}"]).any():
            reason = PastLimit(f"{getattr(fields, name)} is longer than {limits.ID_BYTES} bytes")
            rows.reject(long.to_numpy(), reason)
    if tidy["record"].has_nulls():
        unnamed = tidy["record"].is_null().to_numpy() & ~(whole & deleted)
        rows.reject(unnamed, f"{fields.record_id} is missing or blank")
    if events.records is not None:
        unnamed = tidy["entity"].is_null().to_numpy() & whole
        blank = "blank, or listed in alone," if alone else "blank"
        rows.reject(unnamed, f"{fields.entity_id} is {blank} in a whole-entity event")
        tidy = tidy.filter(pl.struct("event", "record").is_first_distinct())
    if objects.rejected:
        tidy = tidy.filter(~pl.col("message").is_in(list(objects.rejected)))
    return tidy.select(**_COLUMNS)


def _reject_mixed(objects: Objects, whole: Mask) -> None:
    mixed = np.zeros_like(whole)
    mixed[1:] = (objects.message[1:] == objects.message[:-1]) & (whole[1:] != whole[:-1])
    objects.reject(mixed, MIXED_FORMS)
