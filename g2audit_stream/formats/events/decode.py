"""Messages to `EVENTS`, for every format that needs no call to an engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from g2audit_stream import limits
from g2audit_stream.core.events import EVENTS
from g2audit_stream.errors import BadInput, TooLarge
from g2audit_stream.formats.events import debezium, named, native, senzing
from g2audit_stream.formats.events.body import Body
from g2audit_stream.formats.events.frame import MIXED_FORMS, event_frame
from g2audit_stream.formats.events.keys import read_keys
from g2audit_stream.formats.events.objects import Object, Objects
from g2audit_stream.formats.events.parse import PastLimit, Rejected, parse
from g2audit_stream.formats.events.provisos import Proviso
from g2audit_stream.formats.events.source import Source

NATIVE = Source()


@dataclass(frozen=True)
class Decoded:
    events: pl.DataFrame  # `EVENTS`
    rejected: Rejected
    # Only Kafka's keys and partitions give rise to these. Their messages are among `events`.
    provisos: Sequence[Proviso] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class Request(Decoded):
    """Each line, or each item of a JSON array, is a message. None is rejected."""

    line: Callable[[int], int]  # where a message starts, from 1


def decode(
    values: Sequence[bytes | None],
    keys: Sequence[bytes | None],
    times: Sequence[int],
    source: Source = NATIVE,
    *,
    limit: int = limits.MESSAGE_BYTES,
) -> Decoded:
    """No bytes make this raise: a message that cannot be used is rejected whole."""
    rejected: Rejected = {}
    parsed = parse(values, rejected, limit)
    bare: list[int] = []  # tombstones whose key is only an id

    def objects(tombstone: Callable[[Object | str], Any]) -> Objects:
        if None in values:
            indices = [index for index, value in enumerate(values) if value is None]
            for index, key in zip(indices, read_keys([keys[i] for i in indices]), strict=True):
                if key is None:
                    rejected[index] = "a tombstone needs a key, in UTF-8, that names what is gone"
                else:
                    parsed[index] = tombstone(key)
                    if isinstance(key, str):
                        bare.append(index)
        return Objects.of(parsed, rejected)

    match source.format:
        case "native":
            events = native.read(objects(native.tombstone), bare)
        case "senzing":
            events = senzing.read(objects(senzing.tombstone))
        case "json":
            keyed = objects(lambda key: named.tombstone(key, source.fields))
            events = named.read(keyed, values, source.fields)
        case "debezium":
            events = debezium.read(parsed, values, keys, source.fields, rejected)
        case "senzing-info":
            raise BadInput("senzing-info messages need an engine: read them from a topic with one")
    provisos = [proviso for proviso in events.provisos if proviso.messages]
    return Decoded(event_frame(events, times, source.alone), rejected, provisos=provisos)


def check_size(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise TooLarge(f"the request is larger than {limit >> 20} MiB: split it")


def decode_request(
    body: bytes, time: int, source: Source = NATIVE, *, limit: int | None = limits.REQUEST_BYTES
) -> Request:
    """JSON or JSON Lines, taken whole or refused with the first bad line. A file has no `limit`."""
    check_size(len(body), limit)
    messages = Body(body)
    frames, first, event = [EVENTS.to_frame()], 0, 0
    for values in messages.batches():
        decoded = decode(values, [None] * len(values), [time] * len(values), source)
        if decoded.rejected:
            index, reason = min(decoded.rejected.items())
            error = TooLarge if isinstance(reason, PastLimit) else BadInput
            raise error(f"line {messages.line_of_fault(first + index, reason)}: {reason}")
        frames.append(
            decoded.events.with_columns(pl.col("message") + first, pl.col("event") + event)
        )
        first += len(values)
        event = frames[-1]["event"][-1] + 1 if len(decoded.events) else event
    events = pl.concat(frames, rechunk=True)
    # A side takes one form, so no side could take all of such a request.
    other_form = events.filter(pl.col("whole") != pl.col("whole").first())
    if len(other_form):
        raise BadInput(f"line {messages.line(other_form['message'][0])}: {MIXED_FORMS}")
    return Request(events, {}, messages.line)
