import itertools
import random

import orjson
import polars as pl
import pytest

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.events import senzing
from g2audit_stream.formats.events.decode import decode, decode_request
from g2audit_stream.formats.events.source import Fields, Source
from tests.formats.events.rows import run

RECORD = {"data_source": "A", "record_id": 1, "match_key": "+K"}
MOVE = RECORD | {"entity_id": "7", "version": 1, "deleted": False}
ROW = {"src": "A", "rid": 1, "eid": 7, "v": 1, "gone": False}
SEEDS = {
    Source(): [MOVE, RECORD | {"deleted": True}, {"entity_id": 7, "records": [RECORD, MOVE]}],
    Source("senzing"): [{"RESOLVED_ENTITY": {"ENTITY_ID": 7, "RECORDS": [RECORD, MOVE]}}],
    Source("json", Fields("a.src", "a.rid", "b.eid", "k", "b.v", "a.gone")): [{"a": ROW, "b": ROW}],
    Source("debezium", Fields("src", "rid", "eid", "k", "v", "gone")): [
        {"op": "u", "before": ROW, "after": ROW | {"rid": 2}},
        {"schema": {}, "payload": {"op": "d", "before": ROW}},
        ROW | {"__deleted": "true", "__op": "d"},
    ],
}
KEYS = [RECORD, ROW, {"a": ROW}, {"src": "A", "rid": 1}, {"entity_id": 7}, "7"]
JUNK = [None, True, 0, -1, 2**64 - 1, 1.5, "", " ", "d", "\x1e", "x" * 1025, [], [1], [{}], {}]


def mutate(value, rng):
    if rng.random() < 0.05:
        return rng.choice(JUNK)
    if isinstance(value, list):
        return [mutate(item, rng) for item in value]
    if not isinstance(value, dict):
        return value
    spellings = [[str]] * 30 + [[], [str.upper], [str.title], [str, str.swapcase]]
    return {
        spell(name): mutate(item, rng)
        for name, item in value.items()
        for spell in rng.choice(spellings)
    }


def damage(text, rng):
    at = rng.randrange(len(text))
    return rng.choice(
        [text] * 20 + [text[:at], text[:at] + rng.randbytes(1) + text[at + 1 :], rng.randbytes(9)]
    )


def messages(seeds, rng, count):
    def one():
        several = [rng.choice(seeds) for _ in range(rng.randrange(3))]
        value = mutate(rng.choice([*seeds, *seeds, several]), rng)
        return None if rng.random() < 0.05 else damage(orjson.dumps(value), rng)

    return [one() for _ in range(count)]


def each_source(test):
    return pytest.mark.parametrize("source", SEEDS, ids=lambda source: source.format)(test)


@each_source
def test_a_message_decodes_the_same_in_any_company(source):
    rng = random.Random(source.format)
    values, keys = messages(SEEDS[source], rng, 3000), messages(KEYS, rng, 3000)
    times = list(range(3000))
    together = decode(values, keys, times, source)
    events, rejected = together.events, set(together.rejected)
    assert 300 < len(rejected) < 2700
    assert rejected.isdisjoint(events["message"])
    assert all("\n" not in reason for reason in together.rejected.values())
    assert events["event"].is_sorted()
    assert events.filter(pl.col("record").is_null() & ~pl.col("whole")).is_empty()
    assert events.filter(pl.col("entity").is_null() & pl.col("whole")).is_empty()

    frames, apart = [], set()
    for start, end in itertools.pairwise([*range(100), *range(100, 3001, 100)]):
        part = decode(values[start:end], keys[start:end], times[start:end], source)
        frames.append(part.events.with_columns(pl.col("message") + start))
        apart |= {start + index for index in part.rejected}
    assert pl.concat(frames).drop("event").equals(events.drop("event"))
    # Debezium excuses a tombstone that names nothing when its delete may have come just before.
    for index in apart ^ rejected:
        assert source.format == "debezium"
        assert values[index] is None or b'"payload":null' in values[index]


@each_source
def test_an_array_is_taken_whole_or_not_at_all(source):
    rng = random.Random(2)
    events = [mutate(rng.choice(SEEDS[source]), rng) for _ in range(1500)]
    events = [event for event in events if isinstance(event, dict) and "schema" not in event]
    pairs = list(itertools.pairwise(events))
    singly, paired = run(*events, source=source), run(*pairs, source=source)
    forms = dict(singly.events.select("message", "whole").rows())
    sizes = dict(singly.events["message"].value_counts().rows())
    taken = dict(paired.events["message"].value_counts().rows())
    for index in range(len(pairs)):
        both = (index, index + 1)
        bad = any(i in singly.rejected for i in both) or {*map(forms.get, both)} == {True, False}
        assert (index in paired.rejected) == bad
        assert taken.get(index, 0) == (0 if bad else sum(sizes.get(i, 0) for i in both))


def test_distinct_ids_never_collide():
    alphabet = ["A", "E", "P", "0", "\x1b", "\x1d", "\x1e", "\x1f", "\x00", '"']
    texts = ["".join(t) for n in (1, 2) for t in itertools.product(alphabet, repeat=n)]
    texts += ["A\nA", "A\rA", "A A"]
    pairs = list(itertools.product(["", *texts], texts))
    alone = [{"data_source": s, "record_id": r, "entity_id": None} for s, r in pairs]
    numbers = [2**53, 2**53 + 1, 2**63, 2**64 - 2, 2**64 - 1, -(2**63), "000", "-0", "1e3", "\x1bp"]
    labelled = [{"record_id": "r", "entity_id": each} for each in texts + numbers]
    decoded = run(*alone, *labelled)
    assert decoded.rejected == {}
    assert decoded.events["entity"].n_unique() == len(alone) + len(labelled)


def test_a_damaged_request_is_refused_or_reads_as_its_json_does():
    rng = random.Random(3)
    event = MOVE | {"note": 'a,"]\\', "x": [[1, 2], {}]}
    outcomes = set()
    for _ in range(300):
        body = bytearray(orjson.dumps([event] * 3, option=rng.choice([0, orjson.OPT_INDENT_2])))
        body[rng.randrange(len(body))] = rng.choice(b'[]{},"\\\n 1')
        try:
            request = decode_request(bytes(body), 100)
        except BadInput as error:
            assert str(error).startswith("line ")
            outcomes.add("refused")
        else:
            expected = run(orjson.loads(body)).events
            assert request.events.drop("message").equals(expected.drop("message"))
            outcomes.add("taken")
    assert outcomes == {"refused", "taken"}


def test_info_messages_give_only_ids_that_the_engine_can_be_asked_for():
    seeds = [{"RECORD_ID": "1", "AFFECTED_ENTITIES": [{"ENTITY_ID": 7}, {"ENTITY_ID": 9}]}]
    rejected = {}
    affected = senzing.affected_entities(messages(seeds, random.Random(4), 3000), rejected)
    assert len(affected) > 300 and len(rejected) > 300
    assert affected.keys().isdisjoint(rejected)
    assert all(type(e) is int and 0 < e < 2**63 for each in affected.values() for e in each)
