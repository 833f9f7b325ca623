import pytest

from tests.formats.events.rows import reason, rows, run, taken

R1 = {"data_source": "CRM", "record_id": "1"}
R2 = {"data_source": "CRM", "record_id": "2"}
MOVE = R1 | {"entity_id": "7"}
WHOLE = {"entity_id": "7", "records": [R1]}


def test_the_three_forms():
    decoded = run(
        [MOVE | {"match_key": "+NAME", "version": 4}, R2 | {"deleted": True, "entity_id": "7"}],
        [],
        {"entity_id": 9, "version": -1, "records": [R1, R2 | {"match_key": " DOB"}]},
    )
    assert decoded.rejected == {}
    assert rows(
        decoded, "message", "event", "whole", "match_key", "version", "time", "only_from"
    ) == [
        ("CRM/1", "7", 0, 0, False, "NAME", 4, 100, None),
        ("CRM/2", None, 0, 1, False, None, None, 100, None),
        ("CRM/1", "9", 2, 2, True, None, -1, 102, None),
        ("CRM/2", "9", 2, 2, True, "DOB", -1, 102, None),
    ]


def test_an_empty_batch():
    assert taken() == []


@pytest.mark.parametrize(
    ("event", "row"),
    [
        ({"data_source": " crm ", "record_id": " a ", "entity_id": " b "}, ("CRM/a", "b")),
        ({"DATA_SOURCE": "A", "Record_Id": 7, "ENTITY_ID": 0, "x": [1.5]}, ("A/7", "0")),
        ({"record_id": "007", "RECORD_ID": "007", "entity_id": -1}, ("/007", "-1")),
        ({"record_id": 2**64 - 1, "entity_id": -(2**63)}, (f"/{2**64 - 1}", str(-(2**63)))),
        (R1 | {"entity_id": None}, ("CRM/1", "CRM/1")),
        (R1 | {"entity_id": " "}, ("CRM/1", "CRM/1")),
        (MOVE | {"deleted": False, "records": None}, ("CRM/1", "7")),
        (MOVE | {"deleted": None, "version": None}, ("CRM/1", "7")),
    ],
)
def test_ids_alone_and_among_other_shapes(event, row):
    assert taken(event) == [row]
    assert taken(MOVE, event, WHOLE)[1] == row


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"", "not JSON"),
        (b'{"record_id": "\xff", "entity_id": 1}', "not JSON"),
        (b'{"record_id": "\\ud800", "entity_id": 1}', "not JSON"),
        (b"null", "must be a JSON object"),
        ([MOVE, 7], "must be a JSON object"),
        ([[MOVE]], "must be a JSON object"),
        (R1, "entity_id is missing"),
        ([MOVE, R2], "entity_id is missing"),
        ({"entity_id": "7"}, "record_id is missing or blank"),
        (MOVE | {"record_id": " "}, "record_id is missing or blank"),
        (MOVE | {"record_id": 7.0}, "record_id must be text or an integer"),
        (MOVE | {"entity_id": True}, "entity_id must be text or an integer"),
        (MOVE | {"data_source": {}}, "data_source must be text or an integer"),
        (b'{"record_id": 18446744073709551616, "entity_id": 1}', "at most 64 bits"),
        (b'{"record_id": 1, "entity_id": -9223372036854775809}', "at most 64 bits"),
        (MOVE | {"ENTITY_ID": "8"}, "entity_id is given twice"),
        (R1 | {"entity_id": 1, "Entity_ID": True}, "entity_id is given twice"),
        (MOVE | {"deleted": "true"}, "deleted must be true or false"),
        (MOVE | {"deleted": 1}, "deleted must be true or false"),
        (MOVE | {"version": "3"}, "version must be a signed 64-bit integer"),
        (MOVE | {"version": True}, "version must be a signed 64-bit integer"),
        (MOVE | {"version": 2**63}, "version must be a signed 64-bit integer"),
        ({"deleted": True}, "a delete must name"),
        (MOVE | {"record_id": None, "deleted": True}, "record_id is missing"),
        ({"data_source": "CRM", "entity_id": "7", "deleted": True}, "record_id is missing"),
        (WHOLE | {"entity_id": " "}, "entity_id is blank"),
        (WHOLE | {"entity_id": None}, "entity_id is blank"),
        ({"records": [R1]}, "entity_id is missing"),
        (WHOLE | {"records": None}, "record_id is missing"),
        (WHOLE | {"records": R1}, "records must be an array"),
        (WHOLE | {"records": [R1, "2"]}, "each of records must be"),
        (WHOLE | {"records": [R1, {}]}, "record_id is missing"),
        (WHOLE | R2, "both record_id and records"),
        ([WHOLE, MOVE], "cannot be mixed"),
    ],
)
def test_a_bad_event_rejects_its_message_and_no_other(value, cause):
    assert cause in reason(value)
    decoded = run(MOVE, value, WHOLE)
    assert list(decoded.rejected) == [1]
    assert rows(decoded, "message") == [("CRM/1", "7", 0), ("CRM/1", "7", 2)]


def test_a_record_listed_twice_counts_once_in_each_event():
    twice = {"entity_id": 7, "records": [R1, {"DATA_SOURCE": "crm", "RECORD_ID": 1}]}
    assert taken([twice, twice], more=["event"]) == [("CRM/1", "7", 0), ("CRM/1", "7", 1)]


@pytest.mark.parametrize("emptied", [{"records": []}, {"deleted": True}, WHOLE | {"deleted": True}])
def test_an_emptied_entity(emptied):
    event = emptied | {"entity_id": 7, "version": 2}
    assert taken(event, more=["whole", "version"]) == [(None, "7", True, 2)]


@pytest.mark.parametrize(
    ("key", "row"),
    [
        (R1, ("CRM/1", None, False)),
        ({"RECORD_ID": 1}, ("/1", None, False)),
        ({"Entity_Id": 7}, (None, "7", True)),
        (b"7", (None, "7", True)),
        (b"007", (None, "007", True)),
        (b"1.50", (None, "1.50", True)),
        (b"9" * 30, (None, "9" * 30, True)),
        (b'"7"', (None, "7", True)),
        (b"{0a-1b}", (None, "{0a-1b}", True)),
    ],
)
def test_tombstones(key, row):
    assert taken(None, keys=[key], more=["whole"]) == [row]


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        (None, "needs a key"),
        (b"", "needs a key"),
        (b"\xff", "needs a key"),
        ((7).to_bytes(4), "not a binary number"),
        ((2**24 + 7).to_bytes(4), "not a binary number"),
        ((7).to_bytes(8), "not a binary number"),
        (b" ", "entity_id is blank"),
        ({"id": 1}, "a delete must name"),
    ],
)
def test_a_tombstone_must_name_something(key, cause):
    assert cause in reason(None, key)


@pytest.mark.parametrize("name", ["data_source", "record_id", "entity_id", "match_key"])
def test_an_id_is_tidied_the_same_among_clean_ids_and_untidy_ones(name):
    """Trimming and escaping are skipped for a column in which a scan finds nothing to do."""
    letters = [*map(chr, range(128)), "\x85", "\xa0", "\u3000", "ß"]
    events = [MOVE | {name: f"{letter}a{letter}"} for letter in letters]
    apart = [taken(MOVE, event, more=["match_key"])[1] for event in events]
    assert apart == taken(*events, more=["match_key"])
