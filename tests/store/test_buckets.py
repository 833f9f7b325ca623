"""Tables of rows that are spread over many hashes."""

import csv

import hiredis
import numpy as np
import pytest

from g2audit_stream import limits
from g2audit_stream.core import state
from g2audit_stream.core.columns import Blobs
from g2audit_stream.store import codec, generations
from g2audit_stream.store.keys import BUCKETED
from g2audit_stream.store.redis.pinned import PinnedConnection
from tests.helpers import assert_exact, assignments, frame

PRIOR = {("ABC"[n % 3], str(n)): str(n // 3) for n in range(600)}
NEWER = {record: str(int(record[1]) // 4) for record in list(PRIOR)[:400]}


@pytest.fixture(params=[10**9, 200_000], ids=["in one part", "in several"])
def spread(audit, request, monkeypatch):
    monkeypatch.setattr(generations, "_BUCKET_ROWS", 50)
    monkeypatch.setattr(limits, "memory_bytes", request.param)
    audit.load("prior", frame(PRIOR))
    audit.send(assignments(NEWER))
    return audit


def hashes(audit):
    keys = (audit.store.call("KEYS", audit.store.keys.of(f"*:{table}*")) for table in BUCKETED)
    return {key.decode() for own in keys for key in own}


def test_rows_are_in_every_bucket_and_are_found_there(spread):
    head = spread.store.head()
    assert head.buckets >= len(PRIOR) / 50
    assert len(hashes(spread)) == len(BUCKETED) * head.buckets
    assert_exact(spread, PRIOR, NEWER)
    assert spread.findings.record("B", "7").newer.entity_id == "1"


def test_pages_and_downloads_have_each_record_once(spread):
    listed, cursor = [], None
    while cursor or not listed:
        page = spread.findings.one_sided("prior", cursor=cursor, limit=10)
        listed, cursor = listed + page.records, page.next
    assert sorted((r.data_source, r.record_id) for r in listed) == sorted(PRIOR.keys() - NEWER)
    rows = csv.DictReader(b"".join(spread.export.csv_parts("newer")).decode().splitlines())
    found = [((row["DATA_SOURCE"], row["RECORD_ID"]), row["CLUSTER_ID"]) for row in rows]
    assert sorted(found) == sorted(NEWER.items())


def test_a_load_leaves_no_bucket_of_the_tables_that_lost(spread, client):
    def die(step):
        if step == "Catching up":
            raise KeyboardInterrupt

    before = hashes(spread)
    with pytest.raises(KeyboardInterrupt):
        client.audit(spread.store.audit, die).freeze()
    assert hashes(spread) == before
    spread.load("newer", frame(PRIOR))
    assert not hashes(spread) & before
    assert_exact(spread, PRIOR, PRIOR)


def test_a_store_on_disk_gets_rows_in_order_and_finds_them_over_many_connections(
    spread, monkeypatch
):
    written, send = {}, PinnedConnection.send

    def noting(connection, commands):
        commands, reader = list(commands), hiredis.Reader()
        reader.feed(b"".join(each for each in commands if isinstance(each, bytes)))
        for verb, key, *rows in iter(reader.gets, False):
            if verb == b"HSET":
                written.setdefault(key.decode(), []).extend(rows[::2])
        return send(connection, commands)

    monkeypatch.setattr(PinnedConnection, "send", noting)
    monkeypatch.setattr(codec, "FEW", 0)  # so that every command is packed
    monkeypatch.setattr(spread.store.server, "is_on_disk", True)
    spread.freeze()
    assert all(written[key] == sorted(written[key]) for key in hashes(spread))
    spread.send(assignments(PRIOR))
    assert_exact(spread, NEWER, PRIOR)


def test_a_renumbered_record_keeps_its_bucket():
    ids = Blobs.of(f"\x1e{n}" for n in range(10_000, 15_000))
    for seed in range(2**47, 2**47 + 40):
        numbering = state.Numbering("records", seed, {})
        first = numbering.of(ids)
        numbering.renumber(ids[np.arange(0, len(ids), 2)])
        second = numbering.of(ids)
        assert np.array_equal(state.share_of(first, 2**17), state.share_of(second, 2**17))
        assert np.array_equal(first == second, np.arange(len(ids)) % 2 == 1)


def test_a_renumbered_entity_does_not_take_the_number_of_a_like_id():
    ids = Blobs.of(f"{n}-{copy}" for n in range(221_281, 221_381) for copy in range(10))
    for seed in range(2**47, 2**47 + 40):
        numbering = state.Numbering("newer", seed, {})
        first = numbering.of(ids)
        numbering.renumber(ids)
        assert not {*first} & {*numbering.of(ids)}
