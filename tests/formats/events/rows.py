"""Decoding, with messages and results written as a person would."""

import orjson

from g2audit_stream.core.events import EVENTS
from g2audit_stream.core.ids import PART
from g2audit_stream.formats.events.decode import NATIVE, decode


def raw(value):
    return value if value is None or isinstance(value, bytes) else orjson.dumps(value)


def run(*values, keys=None, source=NATIVE):
    keys = [raw(key) for key in keys or [None] * len(values)]
    decoded = decode([raw(v) for v in values], keys, list(range(100, 100 + len(values))), source)
    assert decoded.events.schema == EVENTS
    return decoded


def rows(decoded, *more):
    """(record, entity, *more), with a record written SOURCE/id."""
    return [
        tuple(cell.replace(PART, "/") if isinstance(cell, str) else cell for cell in row)
        for row in decoded.events.select("record", "entity", *more).rows()
    ]


def taken(*values, more=(), **options):
    decoded = run(*values, **options)
    assert decoded.rejected == {}
    return rows(decoded, *more)


def reason(value, key=None, source=NATIVE):
    decoded = run(value, keys=[key], source=source)
    assert decoded.events.is_empty()
    return decoded.rejected[0]
