"""Two requests in versions that aiokafka lacks, after Kafka's protocol guide."""

from typing import Any

from aiokafka.protocol.admin import CreateTopicsRequest_v3
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

_TEXT = CompactString("utf-8")
_UUID = Schema(("high", Int64), ("low", Int64))
_NODES = CompactArray(Int32)
_TAGS = ("tags", TaggedFields)


class _MetadataResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        (
            "brokers",
            CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS),
        ),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        (
            "topics",
            CompactArray(
                ("error_code", Int16),
                ("name", _TEXT),
                ("topic_id", _UUID),
                ("is_internal", Boolean),
                (
                    "partitions",
                    CompactArray(
                        ("error_code", Int16),
                        ("partition", Int32),
                        ("leader", Int32),
                        ("leader_epoch", Int32),
                        ("replicas", _NODES),
                        ("in_sync", _NODES),
                        ("offline", _NODES),
                        _TAGS,
                    ),
                ),
                ("authorized_operations", Int32),
                _TAGS,
            ),
        ),
        ("authorized_operations", Int32),
        _TAGS,
    )


class _MetadataRequest(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION = 3, 10, True
    RESPONSE_TYPE = _MetadataResponse
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _UUID), ("name", _TEXT), _TAGS)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        _TAGS,
    )


class DescribeTopic(Request[_MetadataRequest]):  # type: ignore[misc]
    """Version 10, from Kafka 2.8, is the first to give a topic's id. It creates nothing."""

    API_KEY = 3

    def __init__(self, name: str) -> None:
        self._name = name

    def build(self, struct: Any) -> Any:
        return struct([((0, 0), self._name, {})], False, False, False, {})


class _CreateTopicsRequest(CreateTopicsRequest_v3):  # type: ignore[misc]
    API_VERSION = 4


class CreateTopic(Request[_CreateTopicsRequest]):  # type: ignore[misc]
    """Version 4 is the first in which -1 asks for the broker's default."""

    API_KEY = 19

    def __init__(self, name: str, partitions: int, config: dict[str, str], timeout_ms: int) -> None:
        topic: tuple[object, ...] = (name, partitions, -1, [], list(config.items()))
        self._fields = ([topic], timeout_ms, False)

    def build(self, struct: Any) -> Any:
        return struct(*self._fields)
