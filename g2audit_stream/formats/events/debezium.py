"""Debezium's changes to a table with one row for each record, as envelopes or flattened."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.formats.events.frame import Events
from g2audit_stream.formats.events.keys import read_keys
from g2audit_stream.formats.events.objects import Mask, Object, Objects, mask, positions
from g2audit_stream.formats.events.parse import Rejected
from g2audit_stream.formats.events.source import Fields

_TRUNCATED = "the table was truncated, which no event can express: load this side again"
_UNNAMED = (
    "the delete does not name its record: put the record's columns in the key, "
    "or have deletes carry the whole row (REPLICA IDENTITY FULL)"
)


class _Change(NamedTuple):
    op: str  # Debezium's letter, or "tombstone"
    before: Any = None
    after: Any = None


def read(
    parsed: list[Any],
    values: Sequence[bytes | None],
    keys: Sequence[bytes | None],
    fields: Fields,
    rejected: Rejected,
) -> Events:
    """Each change is the delete of a row that was, the assignment of a row that is, or both."""
    payloads = [
        None if value is None else _unwrap(each) for value, each in zip(values, parsed, strict=True)
    ]
    messages = Objects.of([_TOMBSTONE if each is None else each for each in payloads], rejected)
    changes = list(map(_change, messages.rows))
    op = np.array([change.op for change in changes], np.str_)
    messages.reject(op == "t", _TRUNCATED)
    messages.reject(op == "?", "op must be one of c, u, r, d, t and m")

    named = list(map(_unwrap, read_keys(keys)))
    key = _rows(messages, [named[index] for index in messages.message.tolist()])
    before = _rows(messages, [change.before for change in changes], key)
    after = _rows(messages, [change.after for change in changes], key)
    has_source = mask([fields.constant_data_source is None]) & (
        before.has(fields.data_source) | fields.names_data_source
    )
    keyed = key.given(fields.record_id) & (key.has(fields.data_source) | ~has_source)
    known = keyed | _names_record(before, fields, has_source)

    gone = (op == "d") | (op == "tombstone")
    repeated = _repeats_delete(op, [keys[index] for index in messages.message.tolist()])
    messages.reject(gone & ~known & ~repeated, _UNNAMED)
    assigned = op == "u"
    # Under a surrogate key, an update can hand a row to another record.
    replaced = assigned & ~keyed & known & _differ(before, after, fields)

    # `before` may hold placeholders outside the key, so a key that names the record is used alone.
    old = [
        k if alone else b for k, b, alone in zip(key.rows, before.rows, keyed.tolist(), strict=True)
    ]
    rows = [row for pair in zip(old, after.rows, strict=True) for row in pair]
    used = np.column_stack([gone & known | replaced, assigned]).ravel()
    objects = Objects(rows, messages.message.repeat(2), rejected).only(used)
    deleted = np.tile([True, False], len(changes))[used] | _soft_deleted(objects, fields)
    # A record's changes share a partition only under a key that is the record and no more.
    ordered = keyed & ~key.has(fields.entity_id)
    return Events(objects, fields, deleted, conditional=deleted & ~ordered.repeat(2)[used])


_TOMBSTONE: Object = {}


def _unwrap(value: Any) -> Any:
    if type(value) is dict and len(value) == 2 and "schema" in value and "payload" in value:
        return value["payload"]
    return value


def _change(value: Object) -> _Change:
    if value is _TOMBSTONE:
        return _Change("tombstone")
    if "op" in value and (
        "after" in value
        or "before" in value
        or "ts_ms" in value
        or len(value) == 1
        or type(value.get("source")) is dict
    ):
        op = value["op"]
        if op in ("c", "u", "r"):
            after = value.get("after")
            return _Change("u", value.get("before") if op == "u" else None, after)
        return _Change(op if op in ("d", "t", "m") else "?", value.get("before"))
    if value.keys() == {"ts_ms"}:  # a heartbeat
        return _Change("m")
    if value.get("__deleted") in ("true", True) or value.get("__op") == "d":
        return _Change("d", before=value)
    return _Change("u", after=value)


def _rows(messages: Objects, rows: list[Any], key: Objects | None = None) -> Objects:
    """With the key's columns, which a value need not repeat."""
    objects = [row if type(row) is dict else {} for row in rows]
    if key is not None:
        objects = [
            row | named if row else row for row, named in zip(objects, key.rows, strict=True)
        ]
    return messages.replaced(objects)


def _names_record(row: Objects, fields: Fields, has_source: Mask) -> Mask:
    """Postgres fills the columns that it did not log with null, empty text or 0."""
    source, record_id, entity_id = (
        row.text(name).fill_null("")
        for name in (fields.data_source, fields.record_id, fields.entity_id)
    )
    no_source = (source == "").to_numpy()
    zeros = ((record_id == "0") & entity_id.is_in(["", "0"])).to_numpy() & no_source
    named: Mask = (record_id != "").to_numpy() & ~(has_source & no_source) & ~zeros
    return named


def _differ(before: Objects, after: Objects, fields: Fields) -> Mask:
    differ: pl.Series = before.text(fields.record_id).ne_missing(after.text(fields.record_id))
    if fields.constant_data_source is None:
        differ |= before.text(fields.data_source).ne_missing(after.text(fields.data_source))
    return differ.to_numpy()


def _repeats_delete(op: Any, keys: list[bytes | None]) -> Mask:
    """The tombstones that follow a delete of their key, and so add nothing to it."""
    repeated = np.zeros(len(keys), np.bool_)
    deleted = set()
    for index in positions((op == "d") | (op == "tombstone")):
        if op[index] == "d":
            deleted.add(keys[index])
        else:
            repeated[index] = keys[index] in deleted
    return repeated


def _soft_deleted(rows: Objects, fields: Fields) -> Mask:
    """MySQL's BOOLEAN arrives as 0 or 1."""
    return mask(rows.values(fields.deleted, {bool, int}, f"{fields.deleted} must be a boolean"))
