"""Ways to key a table of assignments and to publish its changes, and what the audit must do."""

import itertools
import random
from dataclasses import dataclass, field

from g2audit_stream.formats.events.source import Fields

REKEY, LOG_ROWS = "message.key.columns", "REPLICA IDENTITY FULL"
_FLATTEN = "io.debezium.transforms.ExtractNewRecordState"


@dataclass(frozen=True)
class Layout:
    primary_key: str | None
    full: bool = False  # REPLICA IDENTITY FULL
    rekeyed: bool = False  # message.key.columns names the record's columns
    flattened: str | None = None  # its delete.tombstone.handling.mode
    schemas: bool = False
    partitions: int = 3
    sourced: bool = True  # or a record is just its integer id
    entity: str = "int"  # the type of the entity's column
    refusal: str | None = None  # the setting that the audit names; with none it is exact
    more: dict = field(default_factory=dict)

    @property
    def name(self):
        flags = [name for name in ("full", "rekeyed", "schemas") if getattr(self, name)]
        parts = [self.primary_key or "keyless", *flags, self.flattened or "envelopes"]
        parts += [] if self.sourced else ["sourceless"]
        return "_".join([*parts, str(self.partitions)]).replace(",", "_").replace("-", "_")

    @property
    def fields(self):
        if self.sourced:
            return Fields("src", "rid", "eid")
        return Fields(record_id="rid", entity_id="eid", constant_data_source="CRM")

    @property
    def entity_may_be_null(self):
        return "eid" not in (self.primary_key or "")

    def create(self, table):
        key = f", PRIMARY KEY ({self.primary_key})" if self.primary_key else ""
        columns = f"id serial, src text NOT NULL, rid int NOT NULL, eid {self.entity}{key}"
        identity = f"ALTER TABLE {table} REPLICA IDENTITY {'FULL' if self.full else 'DEFAULT'};"
        return f"CREATE TABLE {table} ({columns}); {identity}"

    def settings(self, table):
        settings = {
            "key.converter.schemas.enable": self.schemas,
            "value.converter.schemas.enable": self.schemas,
            "topic.creation.default.partitions": self.partitions,
        }
        if self.rekeyed:
            settings[REKEY] = f"public.{table}:{'src,rid' if self.sourced else 'rid'}"
        if self.flattened:
            settings |= {"transforms": "unwrap", "transforms.unwrap.type": _FLATTEN}
            settings["transforms.unwrap.delete.tombstone.handling.mode"] = self.flattened
        return settings | self.more


def _layouts():
    for flattened, schemas in itertools.product((None, "tombstone"), (False, True)):
        form = {"flattened": flattened, "schemas": schemas}
        yield Layout("src,rid", **form)
        yield Layout("id", full=True, rekeyed=True, **form)
        yield Layout("id", rekeyed=True, refusal=LOG_ROWS, **form)
        yield Layout("src,rid,eid", refusal=REKEY, **form)
        yield Layout("id", full=True, refusal=REKEY, **form)
        yield Layout("id", refusal=REKEY, **form)
        yield Layout(None, full=True, refusal=REKEY, **form)
        yield Layout("src,rid,eid", partitions=1, **form)
        yield Layout("id", full=True, partitions=1, refusal=flattened and REKEY, **form)
    for mode in ("rewrite", "rewrite-with-tombstone", "delete-to-tombstone"):
        yield Layout("src,rid", flattened=mode)
        yield Layout("id", full=True, partitions=1, flattened=mode, refusal=REKEY)
    yield Layout("src,rid,eid", rekeyed=True)
    yield Layout(None, full=True, rekeyed=True)
    yield Layout(None, full=True, partitions=1)
    yield Layout("id", partitions=1, refusal=REKEY)
    for flattened in (None, "tombstone"):
        yield Layout("rid", sourced=False, flattened=flattened)
        yield Layout("id", rekeyed=True, sourced=False, flattened=flattened, refusal=LOG_ROWS)


LAYOUTS = {layout.name: layout for layout in _layouts()}


def statements(layout, table, seed, records):
    """Endless inserts, moves, changes of key and deletes, which keep one row for each record."""
    rng = random.Random(seed)
    sources = ("CRM", "WEB") if layout.sourced else ("CRM",)
    absent = list(itertools.product(sources, range(records // len(sources))))
    entities = [*range(1, records // 4 + 2), *["NULL"] * layout.entity_may_be_null]
    present = []

    def move(origin, destination):
        destination.append(origin.pop(rng.randrange(len(origin))))
        return destination[-1]

    def where(record):
        return "WHERE src = '{}' AND rid = {};".format(*record)

    while True:
        kind = rng.choice(["insert"] * 3 + ["move", "move", "rename", "renumber", "delete"])
        entity = rng.choice(entities)
        if not present or (kind == "insert" and absent):
            source, record = move(absent, present)
            yield f"INSERT INTO {table} (src, rid, eid) VALUES ('{source}', {record}, {entity});"
        elif kind == "rename" and absent:
            old = move(present, [])
            source, record = move(absent, present)
            absent.append(old)
            yield f"UPDATE {table} SET src = '{source}', rid = {record} {where(old)}"
        elif kind == "renumber":
            yield f"UPDATE {table} SET id = DEFAULT {where(rng.choice(present))}"
        elif kind == "move":
            yield f"UPDATE {table} SET eid = {entity} {where(rng.choice(present))}"
        else:
            yield f"DELETE FROM {table} {where(move(present, absent))}"
