import pytest

from g2audit_stream.formats.events.source import Fields, Source
from tests.formats.events.rows import reason, taken

TABLE = Source("debezium", Fields("src", "rid", "eid"))
KEY = {"src": "CRM", "rid": "r1"}
ROW = KEY | {"eid": 7}
SURROGATE = {"id": 40}


def change(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"table": "t"}, "op": op, "ts_ms": 1}


def wrapped(payload):
    return {"schema": {"type": "struct"}, "payload": payload}


def events(*values, key, source=TABLE):
    return taken(*values, keys=[key] * len(values), source=source, more=["only_from"])


@pytest.mark.parametrize("key", [KEY, wrapped(KEY), SURROGATE, b"40", None])
def test_assignments(key):
    values = [change("c", None, ROW), change("r", None, ROW), change("u", ROW | {"eid": 1}, ROW)]
    values += [wrapped(values[0]), ROW, wrapped(ROW | {"__deleted": "false", "__op": "u"})]
    assert events(*values, key=key) == [("CRM/r1", "7", None)] * 6


def test_upper_case_columns_and_a_record_named_only_in_the_key():
    value = change("c", None, {"EID": 7})
    assert events(value, key={"SRC": "CRM", "RID": "r1"}) == [("CRM/r1", "7", None)]


def test_a_flattened_table_may_have_columns_named_like_the_envelope():
    assert events(ROW | {"op": "x", "source": "y", "ts_ms": 1}, key=KEY) == [("CRM/r1", "7", None)]


@pytest.mark.parametrize(
    "value",
    [
        change("d", ROW),
        change("d", KEY | {"eid": 0}),  # what Postgres gives for a NOT NULL column
        change("d"),
        ROW | {"__deleted": "true"},
        {"__op": "d"},
        None,
        {"schema": None, "payload": None},
    ],
)
def test_under_the_records_own_key_a_delete_always_applies(value):
    assert events(value, key=wrapped(KEY)) == [("CRM/r1", None, None)]


def test_a_key_change_deletes_only_from_the_old_entity():
    assert events(change("d", ROW), None, key=ROW) == [("CRM/r1", None, "7")] * 2


@pytest.mark.parametrize("key", [SURROGATE, {"rid": "r1"}])
def test_where_the_key_is_not_the_record_the_row_names_it(key):
    for delete in (change("d", ROW), ROW | {"__deleted": "true"}):
        assert events(delete, None, key=key) == [("CRM/r1", None, "7")]


def test_an_update_that_hands_its_row_to_another_record():
    value = change("u", ROW, ROW | {"rid": "r2"})
    assert events(value, key=SURROGATE) == [("CRM/r1", None, "7"), ("CRM/r2", "7", None)]


@pytest.mark.parametrize(
    ("value", "key"),
    [
        (change("d", SURROGATE), SURROGATE),
        (change("d", {"src": "", "rid": "", "eid": 0}), SURROGATE),
        (change("d", {"src": "", "rid": "r1", "eid": 0}), {"rid": "r1"}),
        (None, SURROGATE),
        (None, None),
    ],
)
def test_a_delete_that_names_no_record_is_not_lost_in_silence(value, key):
    assert "does not name its record" in reason(value, key, TABLE)


def test_placeholder_zeros_are_not_a_record():
    source = Source("debezium", Fields(record_id="rid", entity_id="eid"))
    assert "does not name" in reason(change("d", {"rid": 0, "eid": 0}), SURROGATE, source)
    assert events(None, key={"rid": 0}, source=source) == [("/0", None, None)]


def test_version_and_soft_delete_columns():
    source = Source("debezium", Fields("src", "rid", "eid", version="v", deleted="gone"))
    values = [change("u", None, ROW | {"v": 2, "gone": gone}) for gone in (0, 1, True)]
    values.append(change("d", KEY | {"eid": 0, "v": 0}))
    assert taken(*values, keys=[KEY] * 4, source=source, more=["version"]) == [
        ("CRM/r1", "7", 2),
        ("CRM/r1", None, 2),
        ("CRM/r1", None, 2),
        ("CRM/r1", None, None),
    ]


def test_heartbeats_and_messages_are_ignored():
    message = {"op": "m", "ts_ms": 1, "source": {}, "message": {"prefix": "p"}}
    assert events({"ts_ms": 1}, wrapped({"ts_ms": 1}), message, key=None) == []
    assert events(key=None) == []


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (change("t"), "load this side again"),
        ({"op": "t", "source": {}, "ts_ms": 1}, "load this side again"),
        (change("x", None, ROW), "op must be"),
        (change("c"), "eid is missing"),
        (change("c", None, {"rid": 1, "eid": 1}), "src is missing"),
        (b"null", "must be a JSON object"),
    ],
)
def test_rejections(value, cause):
    assert cause in reason(value, None, TABLE)
