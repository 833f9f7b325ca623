"""Events from Python, and the service in a caller's event loop."""

import asyncio
import socket

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import g2audit_stream as g2


def entity_of(audit, record):
    place = audit.findings.record(None, record).record.newer
    return place and place.entity_id


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_a_frame_of_events_makes_an_audit(client, make):
    audit = client.audit("new")
    events = {
        "record_id": [1, 2, 3, 1, 4, 4],
        "entity_id": [7.0, 7.0, None, 8.0, 7.0, None],
        "deleted": [None, None, None, None, None, True],
    }
    assert audit.send(make(events)).records.only_newer == 3
    assert [entity_of(audit, record) for record in "123"] == ["8", "7", None]
    assert client.audits() == ["new"]


def test_an_entity_map_is_sent_as_load_reads_it(audit, truth, run):
    audit.load("prior", truth, show="town")
    assert audit.send(run.with_columns(town=pl.lit("z")).to_pandas()).pairs.new_positive == 2
    assert audit.findings.record(None, "a").record.attributes == {"town": "z"}
    own = pl.DataFrame({"who": ["f"], "group": [-1]})
    columns = g2.Columns(record="who", entity="group", alone=-1)
    assert audit.send(own, columns=columns).pairs.new_positive == 0
    assert audit.send(own.with_columns(deleted=True), columns=columns).records.only_prior == 1


def test_an_entity_map_with_the_names_of_events_keeps_its_sources_and_markers(audit):
    rows = {"record_id": [7, 7, 8, 9], "entity_id": [1, 1, -1, -1], "source_dataset": list("abaa")}
    with pytest.warns(g2.InputWarning, match="-1"):
        snapshot = audit.send(pl.DataFrame(rows))
    assert snapshot.records.only_newer == 4
    assert [entity_of(audit, record) for record in "89"] == [None, None]


def test_numpy_values(audit):
    audit.send({"record_id": n, "entity_id": np.float64(7), "version": n} for n in np.arange(2))
    audit.send({"record_id": np.str_("a"), "entity_id": pd.NA, "deleted": np.False_})
    assert [entity_of(audit, record) for record in "01a"] == ["7", "7", None]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("names", [("record_id", "entity_id"), ("unique_id", "Cluster ID")])
def test_a_frame_is_read_one_way_with_its_versions_and_deletes(audit, make, names):
    record, entity = names
    audit.send(make({record: ["a", "a", "b"], entity: [7.0, 8.0, 0.5], "version": [5, 4, 1]}))
    audit.send(make({record: ["a"], entity: [9], "version": [3]}))
    assert [entity_of(audit, each) for each in "ab"] == ["7", "0.5"]
    for marker, real in ((-1, 7), ("nan", "7")):
        rows = {record: list("bcde"), entity: [real, marker, marker, real]}
        with pytest.warns(g2.InputWarning, match="read as blank"):
            snapshot = audit.send(make(rows | {"deleted": [False, False, False, True]}))
        assert snapshot.records.only_newer == 4
        assert [entity_of(audit, each) for each in "bcd"] == ["7", None, None]
    assert audit.send(make({record: ["c"], "deleted": [True]})).records.only_newer == 3


def test_frames_that_cannot_be_events_are_refused(audit, scored):
    with pytest.raises(g2.BadInput, match="holds pairs"):
        audit.send(scored.drop("score").with_columns(version=1))
    with pytest.raises(g2.BadInput, match="no entity column"):
        audit.send(pl.DataFrame({"record_id": ["a", "b"], "deleted": [True, False]}))
    with pytest.raises(g2.BadInput, match="row 2: a delete needs a record id"):
        audit.send(pl.DataFrame({"record_id": ["a", None], "deleted": [True, True]}))


def test_the_dicts_of_a_frame_with_a_missing_id(audit, client):
    frame = pd.DataFrame({"record_id": [1, 2], "entity_id": [7, None], "version": [3, None]})
    audit.send(frame.to_dict("records"))
    assert [entity_of(audit, record) for record in "12"] == ["7", None]
    whole = client.audit("whole")
    whole.send(pd.DataFrame({"id": [5], "entity_id": [7.0], "records": [[{"record_id": 1.0}]]}))
    assert entity_of(whole, "1") == "7"


@pytest.mark.parametrize("index", ["RECORD_ID", ["CLUSTER_ID", "RECORD_ID"]])
@pytest.mark.parametrize("drop", [True, False])
def test_a_named_index_is_read_as_columns(audit, truth, index, drop):
    indexed = truth.reverse().to_pandas().set_index(index, drop=drop)
    assert g2.compare(truth, indexed).pairs.common == 4
    audit.load("prior", truth)
    assert audit.send(indexed.assign(version=1)).pairs.common == 4


def test_a_sparse_column(truth):
    sparse = truth.to_pandas().assign(CLUSTER_ID=pd.arrays.SparseArray([1, 1, 1, 2, 2, np.nan]))
    assert g2.compare(truth, sparse).scores.pairwise.f1 == 1


@pytest.mark.parametrize(
    "unsafe", [2.0**53, 0.5, np.float64(2**53), np.float32(2**24), np.float64(0.5)]
)
def test_an_event_with_a_float_that_is_no_exact_integer_is_refused(audit, unsafe):
    with pytest.raises(g2.BadInput, match="entity_id"):
        audit.send({"record_id": "a", "entity_id": unsafe})


@pytest.mark.parametrize("rounded", [np.float64(2**53), np.float32(2**24)])
def test_an_id_that_may_have_lost_digits_is_refused_and_makes_no_audit(client, rounded):
    frame = pd.DataFrame({"record_id": ["a"], "entity_id": [rounded], "version": [1]})
    for events in (frame, pl.from_pandas(frame), {"record_id": "a", "entity_id": rounded}):
        with pytest.raises(g2.BadInput, match=r"row 1: entity .* lost digits|line 1: entity_id"):
            client.audit("new").send(events)
    assert client.audits() == []


async def test_serving_from_an_event_loop(redis_url, truth):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        async with g2.serving(redis=redis_url, port=port, audit="own") as client:
            audit = client.audit()
            await asyncio.to_thread(audit.load, "prior", truth)
            event = {"record_id": "a", "entity_id": 1}
            (await http.post("/audits/own/events", json=event)).raise_for_status()
            assert (await asyncio.to_thread(audit.snapshot)).records.shared == 1
        with pytest.raises(httpx.ConnectError):
            await http.get("/healthz")
