"""Messages to `EVENTS`, for every format that needs no call to an engine."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np
import polars as pl

from g2audit_stream import limits
from g2audit_stream.core import ids
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.events import EVENTS
from g2audit_stream.errors import BadInput, TooLarge
from g2audit_stream.formats.events import attributes, debezium, named, senzing
from g2audit_stream.formats.events.attributes import Kept
from g2audit_stream.formats.events.body import Body
from g2audit_stream.formats.events.objects import (
    EventObjects,
    Needs,
    Object,
    Objects,
    Proviso,
    Texts,
    mask,
    nulls,
    positions,
)
from g2audit_stream.formats.events.parse import PastLimit, Rejected, parse
from g2audit_stream.formats.events.source import Fields, Source

NATIVE = Source()
_NATIVE_FIELDS = Fields(version="version", deleted="deleted")
_MIXED_FORMS = "per-record and whole-entity events cannot be mixed"
_NO_KEY = "a tombstone needs a key that names what is gone: UTF-8 text, not a binary number"
_AMBIGUOUS = (
    "a tombstone's bare key could name a record or an entity: "
    'key it as {"data_source": ..., "record_id": ...} or as {"entity_id": ...}'
)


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
    kept: Kept = tuple,
) -> Decoded:
    """No bytes make this raise: a message that cannot be used is rejected whole."""
    rejected: Rejected = {}
    parsed = parse(values, rejected, limit)
    bare: list[int] = []  # tombstones whose key is only an id

    def objects(tombstone: Callable[[Object | str], Any]) -> Objects:
        """A tombstone's key is a JSON object, or else text, less the quotes of a JSON string."""
        gone = [] if all(values) else [i for i, value in enumerate(values) if value is None]
        for index, key in zip(gone, parse([keys[i] for i in gone], {}), strict=True):
            # A number in binary can pass for UTF-8, but text begins with no byte below a tab.
            if type(key) not in (dict, str) and (text := keys[index] or b"") >= b"\t":
                with suppress(UnicodeDecodeError):
                    key = text.decode()
            if type(key) in (dict, str):
                parsed[index] = tombstone(key)
            else:
                rejected[index] = _NO_KEY
            if type(key) is str:
                bare.append(index)
        return Objects.of(parsed, rejected)

    match source.format:
        case "native":
            events = read_native(objects(_native_tombstone), bare)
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
    return Decoded(event_frame(events, times, source.alone, kept), rejected, provisos=provisos)


def check_size(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise TooLarge(f"the request is larger than {limit >> 20} MiB: split it")


def decode_request(
    body: bytes,
    time: int,
    source: Source = NATIVE,
    *,
    limit: int | None = limits.REQUEST_BYTES,
    kept: Kept = tuple,
) -> Request:
    """JSON or JSON Lines, taken whole or refused with the first bad line. A file has no `limit`."""
    check_size(len(body), limit)
    messages = Body(body)
    frames = [EVENTS.to_frame(), *decode_bodies([messages], time, source, kept)]
    return Request(pl.concat(frames, how="diagonal", rechunk=True), {}, messages.line)


def decode_bodies(
    bodies: Iterable[Body], time: int, source: Source, kept: Kept
) -> Iterator[pl.DataFrame]:
    """The events of a request, or of a file's pieces. Use none until all have been read."""
    event, is_whole, other_form = 0, None, None
    for messages in bodies:
        first = 0
        for values in messages.batches():
            decoded = decode(values, [None] * len(values), [time] * len(values), source, kept=kept)
            if decoded.rejected:
                index, reason = min(decoded.rejected.items())
                error = TooLarge if isinstance(reason, PastLimit) else BadInput
                raise error(f"line {messages.line_of_fault(first + index, reason)}: {reason}")
            events = decoded.events.with_columns(pl.col("message") + first, pl.col("event") + event)
            first += len(values)
            if len(events):
                event = events["event"][-1] + 1
                is_whole = events["whole"][0] if is_whole is None else is_whole
                for message in events["message"].filter(events["whole"] != is_whole).head(1):
                    other_form = other_form or messages.line(message)
            yield events
    # A side takes one form, so no side could take all of such a request.
    if other_form:
        raise BadInput(f"line {other_form}: {_MIXED_FORMS}")


def _native_tombstone(key: Object | str) -> Object:
    return {"entity_id": key, "deleted": True} if isinstance(key, str) else key | {"deleted": True}


def read_native(objects: Objects, bare: list[int]) -> EventObjects:
    """`bare` lists the tombstones whose key is only an id, which were read as an entity's."""
    deleted = objects.flag("deleted")
    # A delete with any trace of a record is not taken for its whole entity's.
    emptied = objects.lacks("data_source", objects.lacks("record_id", deleted))
    if not (emptied.any() or objects.mentions("records")):
        return EventObjects(objects, _NATIVE_FIELDS, deleted)

    records = objects.values("records", {list}, "records must be an array")
    if objects.mentions("record_id"):
        both = objects.given("records") & objects.given("record_id")
        objects.reject(both, "an event has both record_id and records: give one")
    objects.reject(
        objects.lacks("entity_id", emptied), "a delete must name a record_id or an entity_id"
    )
    for index in positions(emptied):
        records[index] = []
    provisos = [Proviso(Needs.WHOLE_ENTITY_TOPIC, bare, _AMBIGUOUS)]
    return EventObjects(objects, _NATIVE_FIELDS, deleted, records, provisos=provisos)


def event_frame(
    events: EventObjects, times: Sequence[int], alone: Collection[str] = (), kept: Kept = tuple
) -> pl.DataFrame:
    """The rules that events of every format must meet. Gives the rows of every message that is
    not rejected, here or before."""
    objects, fields, deleted = events.objects, events.fields, events.deleted
    # 1. Read what belongs to a whole event.
    entity_id = objects.text(fields.entity_id)
    version = objects.integer(fields.version)
    if entity_id.column.has_nulls():
        absent = objects.lacks(fields.entity_id, entity_id.column.is_null().to_numpy() & ~deleted)
        objects.reject(absent, f"{fields.entity_id} is missing")

    # 2. Make one row for each record.
    rows, event, whole = objects, np.arange(len(objects)), np.zeros(len(objects), np.bool_)
    if events.records is not None:
        whole = mask(map(is_not, events.records, repeat(None)))
        mixed = (np.diff(objects.message) == 0) & np.diff(whole)
        objects.reject(positions(mixed), _MIXED_FORMS)
        deleted = deleted | whole & ~mask(events.records)
        # A per-record event stands for its record, and an emptied entity has one blank row.
        lists = [
            records or (row,) for records, row in zip(events.records, objects.rows, strict=True)
        ]
        for index in positions(whole & deleted):
            lists[index] = ({},)
        rows, event = objects.members(lists, "each of records must be a JSON object")
        entity_id = entity_id._replace(column=entity_id.column.gather(event))
        version, whole, deleted = version.gather(event), whole[event], deleted[event]

    # 3. Read the ids, and tidy them.
    texts = {
        "data_source": _data_source(events, rows, event),
        "record_id": rows.text(fields.record_id),
        "entity_id": entity_id,
        "match_key": rows.text(fields.match_key),
    }
    given = pl.DataFrame([each.column.alias(name) for name, each in texts.items()])
    record, entity, match_key = given.select_seq(_tidy(*(each.clean for each in texts.values())))
    if alone:
        # A whole-entity event is left with no entity, and so is refused below.
        listed = entity_id.column.str.strip_chars().is_in(list(alone)).fill_null(False)
        entity = _blank(record, whole).zip_with(listed, entity)

    # 4. Check them.
    for name, (column, clean) in texts.items():
        if not clean:
            reason = PastLimit(f"{getattr(fields, name)} is longer than {limits.ID_BYTES} bytes")
            rows.reject(pl.select(ids.too_long(pl.lit(column))).to_series().to_numpy(), reason)
    if record.has_nulls():
        unnamed = record.is_null().to_numpy() & ~(whole & deleted)
        rows.reject(unnamed, f"{fields.record_id} is missing or blank")
    if entity.has_nulls():
        blank = "blank, or listed in alone," if alone else "blank"
        unnamed = entity.is_null().to_numpy() & whole
        rows.reject(unnamed, f"{fields.entity_id} is {blank} in a whole-entity event")

    # 5. Make the frame.
    conditional = np.zeros_like(whole) if events.conditional is None else events.conditional[event]
    placed = entity.fill_null(record) if entity.has_nulls() else entity
    frame = pl.DataFrame(
        [
            pl.Series("message", rows.message.astype(np.uint32)),
            pl.Series("event", event.astype(np.uint32)),
            pl.Series("whole", whole),
            record.alias("record"),
            _blank(placed, deleted & ~whole).alias("entity"),
            _blank(match_key, deleted).alias("match_key"),
            version.alias("version"),
            pl.Series("time", np.fromiter(times, np.int64, len(times))[rows.message]),
            _blank(entity, ~conditional).alias("only_from"),
            *attributes.read(rows, kept),
        ]
    )
    if events.records is not None and _may_repeat(record, event):
        frame = frame.filter(pl.struct("event", "record").is_first_distinct())
    if objects.rejected:
        frame = frame.filter(~pl.col("message").is_in(list(objects.rejected)))
    return frame


def _data_source(events: EventObjects, rows: Objects, event: Ints) -> Texts:
    """Each record's own, or else its event's."""
    objects, fields = events.objects, events.fields
    if (constant := fields.constant_data_source) is not None:
        return Texts(pl.repeat(constant, len(rows), eager=True), ids.are_clean([constant]))
    column, clean = rows.text(fields.data_source)
    if rows is not objects and column.has_nulls() and objects.mentions(fields.data_source):
        shared = objects.text(fields.data_source)
        column, clean = column.fill_null(shared.column.gather(event)), clean and shared.clean
    if fields.names_data_source and column.has_nulls():
        absent = rows.lacks(fields.data_source, column.is_null().to_numpy())
        rows.reject(absent, f"{fields.data_source} is missing")
    return Texts(column, clean)


@cache
def _tidy(source: bool, record_id: bool, entity_id: bool, match_key: bool) -> list[pl.Expr]:
    """The record, the entity and the match key, given which columns are clean."""
    return [
        ids.record(pl.col("data_source"), pl.col("record_id"), clean=source and record_id),
        ids.entity(pl.col("entity_id"), clean=entity_id),
        ids.match_key(pl.col("match_key"), clean=match_key),
    ]


def _may_repeat(record: pl.Series, event: Ints) -> bool:
    """False only if no event lists a record twice. It costs a tenth of finding such records."""
    hashes = np.sort(record.hash().to_numpy() + event.astype(np.uint64))
    return bool((hashes[1:] == hashes[:-1]).any())


def _blank(column: pl.Series, where: Mask) -> pl.Series:
    """The column, with nulls wherever `where` is true."""
    if not where.any():
        return column
    blank = nulls(len(column))
    return blank if where.all() else blank.zip_with(pl.Series(where), column)
