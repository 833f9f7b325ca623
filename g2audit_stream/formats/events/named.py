"""Per-record events in any JSON, read by the paths that the user names."""

from collections.abc import Sequence
from typing import Any

from g2audit_stream.formats.events.objects import EventObjects, Object, Objects, mask
from g2audit_stream.formats.events.source import Fields


def tombstone(key: Object | str, fields: Fields) -> Any:
    """A text key is a whole record id only where no message gives a data source."""
    if isinstance(key, dict):
        return key
    if fields.constant_data_source is None:
        return {}
    event: Any = key
    for name in reversed(fields.record_id.split(".")):
        event = {name: event}
    return event


def read(objects: Objects, values: Sequence[bytes | None], fields: Fields) -> EventObjects:
    deleted = objects.flag(fields.deleted)
    if None in values:
        tombstones = mask(value is None for value in values)[objects.message]
        objects.reject(
            objects.lacks(fields.record_id, tombstones),
            f"a tombstone's key must be a JSON object with {fields.record_id}",
        )
        deleted |= tombstones
    return EventObjects(objects, fields, deleted)
