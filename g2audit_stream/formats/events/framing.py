"""How a message names its schema in a registry, after Confluent's wire format.

It begins with a zero byte and a four-byte id, or with a one and a GUID. That prefix may be in a
header instead. Apicurio can write the first form, or put its own ids in headers.
"""

from collections.abc import Sequence
from typing import Literal
from uuid import UUID

MessagePart = Literal["key", "value"]
Headers = Sequence[tuple[str, bytes | None]]
SchemaId = int | UUID

ID_BYTES, GUID_BYTES = 5, 17  # of the prefix
_NO_ID = bytes(4)
_JSON = (b'{"', b"[{", b"[]")


def with_prefix(data: bytes | None, headers: Headers, part: MessagePart) -> bytes | None:
    """The key or value, as if its schema's id were not in a header."""
    if data is None or not headers:
        return data
    named = dict(headers)  # the last of a name counts
    if prefix := named.get(f"__{part}_schema_id"):
        return prefix + data
    content_id = named.get(f"apicurio.{part}.contentId") or b""
    if len(content_id) == 8 and content_id.startswith(_NO_ID):
        return content_id[-ID_BYTES:] + data
    # Confluent's API cannot look this up. But the payload must not pass for one with a prefix.
    if (global_id := named.get(f"apicurio.{part}.globalId")) and not data.startswith(_JSON):
        return b"\0" + global_id + data
    return data


def prefixes(column: Sequence[bytes | None]) -> list[bytes]:
    """The first bytes of each key or value, where a schema's id would be."""
    return [data[: GUID_BYTES if data[0] == 1 else ID_BYTES] if data else b"" for data in column]


def schema_id(prefix: bytes) -> SchemaId | None:
    if len(prefix) == GUID_BYTES and prefix[0] == 1:
        return UUID(bytes=prefix[1:])
    if len(prefix) == ID_BYTES and prefix[0] == 0:
        number = int.from_bytes(prefix[1:], signed=True)
        return number if number > 0 else None
    return None


def why_unread(data: bytes | None, headers: Headers, part: MessagePart) -> str | None:
    """What to change, if this key or value needs a schema that it has not been read with."""
    if data is None or data.startswith(_JSON):
        return None
    framed = with_prefix(data, headers, part) or b""
    if schema_id(prefixes([framed])[0]):
        return (
            f"the {part} is Avro, Protobuf or JSON in a schema registry's format: "
            "give the topic a schema_registry"
        )
    # An id of eight bytes. Without the byte before it, that is only a number.
    if framed.startswith(b"\0" + _NO_ID) and len(framed) > 8 and any(framed[5:9]):
        return (
            f"the {part} is in Apicurio's own format: give the topic a schema_registry, and the "
            "producer apicurio.registry.use-id=contentId and apicurio.registry.as-confluent=true"
        )
    return None
