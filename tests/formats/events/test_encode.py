import random

import polars as pl
import pytest

from g2audit_stream.core import ids
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.events.decode import decode
from g2audit_stream.formats.events.encode import encode
from tests.formats.events.rows import run
from tests.helpers import entity_map

CHARACTERS = 'ab7 +"\\{},$é💡\n\t\x00\x1b\x1d\x1e\x1f\u2028'


def text(rng):
    return "".join(rng.choices(CHARACTERS, k=rng.randrange(4)))


def back(messages):
    decoded = decode(messages.values, messages.keys, [0] * len(messages.keys))
    assert decoded.rejected == {}
    return decoded.events


def test_an_entity_map():
    messages = encode(entity_map([("crm", "1", "7"), ("", "2", None)]))
    assert messages.keys == [
        b'{"data_source":"CRM","record_id":"1"}',
        b'{"data_source":"","record_id":"2"}',
    ]
    assert messages.values == [
        b'{"data_source":"CRM","record_id":"1","entity_id":"7"}',
        b'{"data_source":"","record_id":"2","entity_id":null}',
    ]


def test_a_whole_entity_is_keyed_by_its_id():
    assert encode(run({"entity_id": "e\n7", "records": []}).events).keys == [b"e\n7"]


def test_nothing():
    assert encode(run().events) == encode(entity_map([])) == ([], [])


def test_round_trips():
    rng = random.Random(1)

    def record():
        return {"data_source": text(rng), "record_id": text(rng) + "r", "match_key": text(rng)}

    def event():
        forms = [
            record() | {"entity_id": text(rng)},
            record() | {"deleted": True},
            {"entity_id": "e" + text(rng), "records": [record() for _ in range(rng.randrange(4))]},
        ]
        return rng.choice(forms) | {"version": rng.choice([None, 0, 2**63 - 1, -(2**63)])}

    events = run(*(event() for _ in range(3000))).events
    assert events["event"].n_unique() == 3000
    assert back(encode(events)).drop("time").equals(events.drop("time"))

    entity_map = events.filter(~pl.col("whole")).select(list(ids.ENTITY_MAP)).drop_nulls("entity")
    messages = encode(entity_map)
    assert back(messages).select(list(ids.ENTITY_MAP)).equals(entity_map)
    tombstones = messages._replace(values=[None] * len(entity_map))
    assert back(tombstones)["record"].equals(entity_map["record"])


def test_a_conditional_delete_is_not_made_unconditional():
    events = run({"record_id": 1, "deleted": True}).events.with_columns(only_from=pl.lit("7"))
    with pytest.raises(BadInput, match="no native form"):
        encode(events)
