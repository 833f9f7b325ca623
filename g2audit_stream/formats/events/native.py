"""The project's own three event forms."""

from g2audit_stream.formats.events.frame import EventObjects
from g2audit_stream.formats.events.objects import Object, Objects, positions
from g2audit_stream.formats.events.provisos import Needs, Proviso
from g2audit_stream.formats.events.source import Fields

_FIELDS = Fields(version="version", deleted="deleted")
_AMBIGUOUS = (
    "a tombstone's bare key could name a record or an entity: "
    'key it as {"data_source": ..., "record_id": ...} or as {"entity_id": ...}'
)


def tombstone(key: Object | str) -> Object:
    return {"entity_id": key, "deleted": True} if isinstance(key, str) else key | {"deleted": True}


def read(objects: Objects, bare: list[int]) -> EventObjects:
    """`bare` lists the tombstones whose key is only an id, which were read as an entity's."""
    deleted = objects.flag("deleted")
    # A delete with any trace of a record is not taken for its whole entity's.
    emptied = objects.lacks("data_source", objects.lacks("record_id", deleted))
    if not (emptied.any() or objects.mentions("records")):
        return EventObjects(objects, _FIELDS, deleted)

    records = objects.values("records", {list}, "records must be an array")
    if objects.mentions("record_id"):
        both = objects.given("records") & objects.given("record_id")
        objects.reject(both, "an event has both record_id and records: give one")
    objects.reject(
        objects.lacks("entity_id", emptied), "a delete must name a record_id or an entity_id"
    )
    for index in positions(emptied):
        records[index] = []
    provisos = [Proviso(Needs.WHOLE_ENTITY_TOPIC, bare, _AMBIGUOUS)]
    return EventObjects(objects, _FIELDS, deleted, records, provisos=provisos)
