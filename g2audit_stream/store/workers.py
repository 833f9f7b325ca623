"""Workers' heartbeats, from which a snapshot knows whether anybody follows the stream."""

from typing import NamedTuple, Self

import orjson

from g2audit_stream.errors import Conflict
from g2audit_stream.store.keys import Keys
from g2audit_stream.store.store import Store

Ends = dict[str, dict[str, int]]  # topic, partition, end offset

_SECONDS = 15


class Workers(NamedTuple):
    ends: Ends | None  # as a worker that reads Kafka last saw them
    without_kafka: bool  # a worker serves the audit over HTTP alone

    @classmethod
    def parse(cls, ends: bytes | None, without_kafka: bytes | None) -> Self:
        return cls(orjson.loads(ends) if ends else None, bool(without_kafka))


def heartbeat_keys(keys: Keys) -> tuple[str, str]:
    return keys.of("ends"), keys.of("without-kafka")


def beat(store: Store, ends: Ends | None) -> None:
    """Each worker does this every second or so, with None if it reads no topic."""
    key = heartbeat_keys(store.keys)[ends is None]
    with store.link() as link:
        link.call("SET", key, orjson.dumps(ends), "EX", _SECONDS)


def check_unserved(store: Store) -> None:
    with store.link() as link:
        if link.call("EXISTS", *heartbeat_keys(store.keys)):
            raise Conflict(
                f"a worker served audit {store.audit} within the last {_SECONDS} seconds: "
                "stop it first"
            )
