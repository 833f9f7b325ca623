import subprocess
import sys

import pytest

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.events.source import Fields, Source
from tests.formats.events.rows import reason, rows, run, taken

SENZING = Source("senzing")
PATHS = Fields("who.system", "who.id", "cluster", "why.rule", "meta.seq", "meta.gone")
NAMED = Source("json", PATHS)
CONSTANT = Source("json", Fields(record_id="who.id", constant_data_source="crm"))


def test_an_entity_document_claims_its_own_records_only():
    records = [
        {"DATA_SOURCE": "CRM", "RECORD_ID": "a", "MATCH_KEY": ""},
        {"DATA_SOURCE": "WEB", "RECORD_ID": "b", "MATCH_KEY": "+NAME"},
    ]
    related = {"ENTITY_ID": 9, "RECORDS": [{"DATA_SOURCE": "CRM", "RECORD_ID": "c"}]}
    document = {
        "RESOLVED_ENTITY": {"ENTITY_ID": 7, "RECORDS": records},
        "RELATED_ENTITIES": [related],
    }
    assert taken(document, source=SENZING, more=["whole", "match_key"]) == [
        ("CRM/a", "7", True, None),
        ("WEB/b", "7", True, "NAME"),
    ]


def test_an_entity_that_is_gone():
    empty = {"RESOLVED_ENTITY": {"ENTITY_ID": 7, "RECORDS": []}}
    keys = [None, b"7", {"ENTITY_ID": 7}]
    assert taken(empty, None, None, keys=keys, source=SENZING) == [(None, "7")] * 3


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"RESOLVED_ENTITY": {"ENTITY_ID": 7}}, "RECORDS is missing"),
        ({"RESOLVED_ENTITY": {"RECORDS": []}}, "ENTITY_ID is missing"),
        ({"RESOLVED_ENTITY": 7}, "RESOLVED_ENTITY must be a JSON object"),
        ({"AFFECTED_ENTITIES": []}, "RESOLVED_ENTITY is missing"),
    ],
)
def test_bad_entity_documents(document, cause):
    assert cause in reason(document, source=SENZING)


def test_json_by_named_paths():
    who = {"System": "crm", "id": 1}
    moved = {"who": who, "cluster": 7, "why": {"rule": "R"}, "meta": {"seq": 3}}
    gone = {"WHO": who, "meta": {"gone": True}}
    keys = [None, None, {"who": who}]
    assert taken(moved, gone, None, keys=keys, source=NAMED, more=["match_key", "version"]) == [
        ("CRM/1", "7", "R", 3),
        ("CRM/1", None, None, None),
        ("CRM/1", None, None, None),
    ]


def test_json_reads_no_version_delete_or_records_unasked():
    event = {"who": {"id": 1}, "entity_id": 7, "version": "v2", "deleted": 3, "records": []}
    assert taken(event, source=CONSTANT, more=["version"]) == [("CRM/1", "7", None)]


def test_a_text_key_is_a_record_id_only_with_a_constant_data_source():
    assert taken(None, keys=[b"007"], source=CONSTANT) == [("CRM/007", None)]
    assert "key must be a JSON object with who.id" in reason(None, b"007", NAMED)


def test_reasons_use_the_users_names():
    decoded = run(
        {"who": {"id": 1}, "cluster": 7},
        {"who": {"system": "A", "id": 1}},
        {"who": "me", "cluster": 7},
        {"who": {"system": None, "id": 1}, "cluster": None},
        source=NAMED,
    )
    assert decoded.rejected == {
        0: "who.system is missing",
        1: "cluster is missing",
        2: "who must be a JSON object",
    }
    assert rows(decoded) == [("/1", "/1")]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Source("avro"), "not an event format"),
        (lambda: Source("native", PATHS), "fixed field names"),
        (lambda: Fields(record_id="a..b"), "fields.record_id"),
        (lambda: Fields(version=3), "fields.version"),
        (lambda: Fields(record_id="id", entity_id="ID"), "both name"),
        (lambda: Fields(data_source="src", constant_data_source="A"), "not both"),
        (lambda: Fields(constant_data_source="x" * 1025), "at most 1024 bytes"),
    ],
)
def test_bad_sources(make, cause):
    with pytest.raises(BadInput, match=cause):
        make()


def test_sources_do_not_import_polars():
    code = "import sys, g2audit_stream.formats.events.source; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
