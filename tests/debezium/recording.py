"""What the real connector wrote under each layout, for tests that run without it.

After `make debezium`, `.venv/bin/python -m tests.debezium.recording` records it again.
"""

import functools
import lzma
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import orjson

from tests.debezium.layouts import LAYOUTS
from tests.debezium.table import Table
from tests.servers.debezium import Debezium
from tests.servers.kafka import Kafka
from tests.servers.postgres import Postgres

_FILE = Path(__file__).with_name("recording.json.xz")


class Recorded(NamedTuple):
    messages: list  # each with the arguments of aiokafka's `send`, partition by partition
    entities: dict  # the table after them


def recorded(name):
    found = _all()[name]
    messages = [
        {"partition": at, "key": key and key.encode(), "value": value and value.encode()}
        for at, key, value in found["messages"]
    ]
    return Recorded(messages, {(source, id_): entity for source, id_, entity in found["rows"]})


@functools.cache
def _all():
    return orjson.loads(lzma.decompress(_FILE.read_bytes()))


def _record(debezium, layout):
    with Table(debezium, layout, seed=1, records=12) as table:
        table.change(40)
        table.flush()
        return {
            "rows": [[*record, entity] for record, entity in table.entities().items()],
            "messages": [
                [m.partition, m.key and m.key.decode(), m.value and m.value.decode()]
                for m in table.messages()
            ],
        }


if __name__ == "__main__":
    with (
        TemporaryDirectory() as folder,
        Kafka(folder) as kafka,
        Postgres() as postgres,
        Debezium(folder, kafka, postgres) as debezium,
    ):
        everything = {name: _record(debezium, layout) for name, layout in LAYOUTS.items()}
    _FILE.write_bytes(lzma.compress(orjson.dumps(everything, option=orjson.OPT_INDENT_2)))
