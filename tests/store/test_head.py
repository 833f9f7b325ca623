"""Heads that another release wrote, or that are damaged."""

import orjson
import pytest

from g2audit_stream.errors import Unreadable
from tests.helpers import assignments, frame


def test_fields_that_this_release_does_not_know_outlive_its_commits(audit, client):
    redis, key = client.server.node("any"), audit.store.keys.head
    head = orjson.loads(redis.get(key))
    head["later"], head["sides"]["prior"]["later"] = [1], {"a": 2}
    redis.set(key, orjson.dumps(head))
    audit.send(assignments("AB"))
    audit.load("newer", frame("AB C"))
    audit.repair()
    head = orjson.loads(redis.get(key))
    assert (head["later"], head["sides"]["prior"]["later"]) == ([1], {"a": 2})


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        (b'{"format": 99}', "format 99"),
        (b"{", "damaged"),
        (b"[]", "damaged"),
        (b'{"format": 2, "totals": 1}', "damaged"),
        (b'{"format": 1, "totals": 1}', "damaged"),
    ],
)
def test_an_unreadable_audit_leaves_the_others_listed(audit, client, g2audit, stored, words):
    client.server.node("any").pipeline().sadd("g2audit:audits", "bad").set(
        "g2audit:{bad}:head", stored
    ).execute()
    assert [each.audit for each in client.snapshots()] == [audit.store.audit]
    assert words in client.unreadable()["bad"]
    with pytest.raises(Unreadable, match=words):
        client.audit("bad").snapshot()

    code, out, errors = g2audit("audits --json")
    assert (code, len(orjson.loads(out)), words in errors) == (0, 1, True)
    assert g2audit("delete --audit bad --yes")[0] == 0
    assert client.unreadable() == {}
