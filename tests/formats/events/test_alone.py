"""Entity ids that mean "stands alone"."""

import pytest

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.events.source import Source
from tests.formats.events.rows import reason, taken

ALONE = frozenset({"NA", "0"})


@pytest.mark.parametrize("format", ["native", "json", "debezium"])
def test_the_listed_ids_join_no_records(format):
    entities = ["NA", " NA ", 0, "0", "na", "00", None]
    values = [{"record_id": n, "entity_id": entity} for n, entity in enumerate(entities, 1)]
    keys = [{"record_id": value["record_id"]} for value in values]
    found = taken(*values, keys=keys, source=Source(format, alone=ALONE))
    assert [entity for _, entity in found] == ["/1", "/2", "/3", "/4", "na", "00", "/7"]


def test_a_late_delete_of_the_lone_row_leaves_the_record_in_its_new_entity():
    key = {"record_id": 1, "entity_id": 0}
    found = taken(None, keys=[key], source=Source("debezium", alone=ALONE), more=["only_from"])
    assert found == [("/1", None, "/1")]


def test_a_whole_entity_needs_a_real_id():
    event = {"entity_id": "NA", "records": [{"record_id": 1}, {"record_id": 2}]}
    assert "listed in alone" in reason(event, source=Source(alone=ALONE))


@pytest.mark.parametrize("format", ["senzing", "senzing-info"])
def test_senzing_has_no_such_id(format):
    with pytest.raises(BadInput, match="remove alone"):
        Source(format, alone=ALONE)
