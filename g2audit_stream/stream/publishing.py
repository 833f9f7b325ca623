"""Send a file to a topic as native events."""

import asyncio
import gzip
import re
import zlib
from collections.abc import Callable
from os import PathLike
from pathlib import Path

import polars as pl

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.events.decode import decode_request
from g2audit_stream.formats.events.encode import encode
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.reader import Input, name_of, read_entity_map
from g2audit_stream.settings import Settings
from g2audit_stream.stream.sender import sending

_GZIP = b"\x1f\x8b"
_PEEK_BYTES = 2**16
# JSON that uses an event's own field names before any of a Senzing export's.
_EVENTS = re.compile(
    rb'(\xef\xbb\xbf)?[\s\[]*\{((?!"resolved_entity").)*?"(entity_id|deleted|records)"\s*:',
    re.IGNORECASE | re.DOTALL,
)


def publish(
    settings: Settings,
    topic: str,
    source: Input,
    *,
    columns: Columns | None = None,
    create: bool = False,
    progress: Callable[[str], None] = lambda step: None,
) -> int:
    """Send events or an entity map, and count the messages. A bad file sends nothing."""
    progress(f"Reading {name_of(source)}")
    keys, values = encode(_read(source, columns or Columns()))

    async def send() -> None:
        async with sending(settings, topic, create=create) as sender:
            await sender.send(keys, values, lambda n: progress(f"Sent {n:,} of {len(keys):,}"))

    asyncio.run(send())
    return len(keys)


def _read(source: Input, columns: Columns) -> pl.DataFrame:
    may_be_events = isinstance(source, str | PathLike) and columns == Columns()
    body = _events_in(Path(name_of(source))) if may_be_events else None
    if body is None:
        return read_entity_map(source, columns).records
    try:
        return decode_request(body, 0, limit=None).events
    except BadInput as error:
        raise BadInput(f"{source}, {error}") from None


def _events_in(path: Path) -> bytes | None:
    """None for anything else, which the reader of entity maps then reads or explains."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as raw:
            file = gzip.open(raw) if raw.peek(2).startswith(_GZIP) else raw  # noqa: SIM115
            beginning = file.read(_PEEK_BYTES)
            return beginning + file.read() if _EVENTS.match(beginning) else None
    except (OSError, EOFError, zlib.error):
        return None
