"""Debezium's changes to a table with one row for each record, as envelopes or flattened."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
_ENVELOPE = {"op", "source", "ts_ms", "ts_us", "ts_ns", "transaction", "message"}
_NO_VALUE: Object = {}  # known by its identity, which no JSON can have

_ASSIGN, _DELETE, _TOMBSTONE, _TRUNCATE, _IGNORE, _UNKNOWN = range(6)
_OPS = {"c": _ASSIGN, "r": _ASSIGN, "u": _ASSIGN, "d": _DELETE, "t": _TRUNCATE, "m": _IGNORE}


def read(
    parsed: list[Any],
    values: Sequence[bytes | None],
    keys: Sequence[bytes | None],
    fields: Fields,
    rejected: Rejected,
) -> Events:
    """Each change is the delete of a row that was, the assignment of a row that is, or both."""
    payloads = [
        _NO_VALUE if value is None else _unwrap(each)
        for value, each in zip(values, parsed, strict=True)
    ]
    changes = Objects.of(payloads, rejected)
    ops, befores, afters = list(zip(*map(_change, changes.rows), strict=True)) or ((), (), ())
    op = np.array(ops, np.intp)
    changes.reject(op == _TRUNCATE, _TRUNCATED)
    changes.reject(op == _UNKNOWN, "op must be one of c, u, r, d, t and m")

    messages = changes.message.tolist()
    named = [key if type(key) is dict else {} for key in map(_unwrap, read_keys(keys))]
    key = changes.replaced([named[message] for message in messages])
    before, after = _with_key(befores, key), _with_key(afters, key)
    needs_source = before.has(fields.data_source) | fields.names_data_source
    needs_source &= fields.constant_data_source is None
    keyed = key.given(fields.record_id) & (key.has(fields.data_source) | ~needs_source)
    known = keyed | _names_record(before, fields, needs_source)

    gone = (op == _DELETE) | (op == _TOMBSTONE)
    changes.reject(gone & ~known & ~_follows_delete(op, [keys[m] for m in messages]), _UNNAMED)
    assigned = op == _ASSIGN
    # Under a surrogate key, an update can hand its row to another record.
    replaced = assigned & known & ~keyed
    replaced[replaced] = _differ(before.only(replaced), after.only(replaced), fields)

    # Outside the key `before` may hold placeholders, so a key that names the record is used alone.
    rows = before.rows + after.rows
    rows[0::2], rows[1::2] = before.rows, after.rows
    for index in positions(gone & keyed):
        rows[2 * index] = key.rows[index]
    used = np.column_stack([gone & known | replaced, assigned]).ravel()
    objects = Objects(rows, changes.message.repeat(2), rejected).only(used)
    # MySQL's BOOLEAN arrives as 0 or 1.
    marked = mask(
        objects.values(fields.deleted, {bool, int}, f"{fields.deleted} must be a boolean")
    )
    deleted = np.tile([True, False], len(changes))[used] | marked
    # A record's changes share a partition only under a key that is the record without its entity.
    ordered = keyed & ~key.has(fields.entity_id)
    return Events(objects, fields, deleted, conditional=deleted & ~ordered.repeat(2)[used])


def _unwrap(value: Any) -> Any:
    if type(value) is dict and len(value) == 2 and "schema" in value and "payload" in value:
        return _NO_VALUE if value["payload"] is None else value["payload"]
    return value


def _change(value: Object) -> tuple[int, Any, Any]:
    """The operation, the row before and the row after."""
    if value is _NO_VALUE:
        return _TOMBSTONE, None, None
    if "op" in value and ("after" in value or "before" in value or value.keys() <= _ENVELOPE):
        return _OPS.get(str(value["op"]), _UNKNOWN), value.get("before"), value.get("after")
    if len(value) == 1 and "ts_ms" in value:  # a heartbeat
        return _IGNORE, None, None
    deleted = value.get("__deleted") in ("true", True)
    op = _DELETE if deleted else _OPS.get(str(value.get("__op")), _ASSIGN)
    return (op, value, None) if op == _DELETE else (op, None, value)


def _with_key(rows: Sequence[Any], key: Objects) -> Objects:
    """A row need not repeat the columns of its key."""
    pairs = zip(rows, key.rows, strict=True)
    return key.replaced([named | row if type(row) is dict else {} for row, named in pairs])


def _names_record(row: Objects, fields: Fields, needs_source: Mask) -> Mask:
    """A column that Postgres did not log arrives as null, or if it cannot be, as "" or 0."""
    source, record_id, entity_id = (
        row.text(name).fill_null("")
        for name in (fields.data_source, fields.record_id, fields.entity_id)
    )
    no_source = (source == "").to_numpy()
    zeros = ((record_id == "0") & entity_id.is_in(["", "0"])).to_numpy() & no_source
    named: Mask = (record_id != "").to_numpy() & ~(needs_source & no_source) & ~zeros
    return named


def _differ(before: Objects, after: Objects, fields: Fields) -> Mask:
    differ = before.text(fields.record_id).ne_missing(after.text(fields.record_id))
    differ |= before.text(fields.data_source).ne_missing(after.text(fields.data_source))
    return differ.to_numpy()


def _follows_delete(op: NDArray[np.intp], keys: list[bytes | None]) -> Mask:
    """The tombstones that follow a delete of their key, and so add nothing to it."""
    follows = np.zeros(len(keys), np.bool_)
    deleted = set()
    for index in positions((op == _DELETE) | (op == _TOMBSTONE)):
        if op[index] == _DELETE:
            deleted.add(keys[index])
        else:
            follows[index] = keys[index] in deleted
    return follows
