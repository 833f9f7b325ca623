"""Write this release's stored-state fixture: `python -m tests.stored.dump`.

Run it once for each new format. Never change a released format's file.
"""

import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import polars as pl

from g2audit_stream import connect
from g2audit_stream.store import generations
from g2audit_stream.store.schema import FORMAT, Position, Topic
from g2audit_stream.store.transaction import committing
from tests.alerts.rig import Rig
from tests.helpers import assignments, commit, frame
from tests.servers.redis import RedisServer

GIANT = [f"{n:060}" for n in range(40)]  # long enough to spill


def whole(entity, records, version):
    members = [{"record_id": record, "match_key": "+NAME"} for record in records]
    return {"entity_id": entity, "records": members, "version": version}


def fill(client):
    claims = client.audit("claims")
    claims.load("prior", frame("AB CD EF GH I J"))
    events = [whole(1, "ACX", 5), whole(2, "BD", 5), whole(3, "EF", 5), whole(4, "F", 6)]
    claims.send([*events, whole(5, "GHI", 5), whole(6, ["J", *GIANT], 5)])
    claims.reviews.accept("merged-5", claims.findings.get("merged-5").fingerprint, "one firm")
    claims.reviews.confirm("split-2", claims.findings.get("split-2").fingerprint)
    rig = Rig(claims)
    rig.restart(floor={"kind": "floor", "score": "precision", "below": 0.99})
    rig.wait(12)

    def read_kafka(transaction):
        transaction.head.topics["events"] = Topic(side="newer", positions={0: Position(offset=6)})
        transaction.commit()

    committing(claims.store, read_kafka)

    sample = client.audit("sample")
    labels = frame("AB CD").with_columns(DRAWN=pl.Series([2, 0, 1, 0]))
    sample.load("prior", labels, sample="records", labelled_at="2027-01-01T00:00:00Z")
    commit(sample, "newer", assignments("ABX C D", version=3), [1000] * 5)
    sample.send([*assignments("Y"), {"record_id": "é\x1f", "deleted": True, "version": 9}])


def fill_giant(client):
    """Its losing claims spill, and are older than the prior side."""
    giant, records = client.audit("giant"), [f"{n:06}" for n in range(401)]
    giant.store.create()
    giant.send([whole("low", records, 5), whole("high", records, 6)])
    giant.load("prior", frame({("", record): f"p{int(record) % 2}" for record in records}))
    fingerprint = giant.findings.get("merged-high").fingerprint
    giant.reviews.confirm("merged-high", fingerprint, "a runaway")


def fill_nightly(client):
    """What format 2 added: buckets, attributes, labels, runs, the change log and hidden marks."""
    nightly, prior = client.audit("nightly"), frame("AB CD E")
    with patch.object(generations, "_BUCKET_ROWS", 2):
        nightly.load(
            "prior", prior.with_columns(name=pl.format("Name {}", "RECORD_ID")), show="name"
        )
        nightly.load("newer", frame("AB CD E"), run="first")
        nightly.load("newer", frame("ABE C D"), run="second")
    nightly.attributes.link("https://example.com/{record_id}")
    nightly.labels.load(pl.DataFrame({"left": ["A", "A"], "right": ["B", "E"], "label": [1, 0]}))
    nightly.send(assignments("D", entity_id="1"))
    for verdict in (nightly.reviews.unsure, nightly.reviews.confirm):
        verdict("merged-0", nightly.findings.get("merged-0").fingerprint, reviewer="Ana")


def commands(redis):
    """Those that make every lasting key again."""
    for key in sorted(redis.keys()):
        if redis.ttl(key) > 0:
            continue
        match redis.type(key):
            case b"string":
                yield "SET", key, redis.get(key)
            case b"set":
                yield "SADD", key, *redis.smembers(key)
            case b"list":
                yield "RPUSH", key, *redis.lrange(key, 0, -1)
            case b"hash":
                yield "HSET", key, *(part for pair in redis.hgetall(key).items() for part in pair)
            case b"zset":
                pairs = redis.zrange(key, 0, -1, withscores=True, score_cast_func=bytes)
                yield "ZADD", key, *(part for pair in pairs for part in reversed(pair))
            case b"stream":
                for entry, fields in redis.xrange(key):
                    yield "XADD", key, entry, *(part for pair in fields.items() for part in pair)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        with connect(server.url) as client:
            fill(client)
            fill_giant(client)
            fill_nightly(client)
        lines = (
            json.dumps([verb, *(part.decode("latin-1") for part in parts)]) + "\n"
            for verb, *parts in commands(server.client())
        )
        with Path(__file__).with_name(f"format-{FORMAT}.jsonl").open("x") as file:
            file.writelines(lines)
