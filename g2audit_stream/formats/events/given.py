"""The events that a Python caller gives, as the JSON Lines that a request would have."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import orjson
import polars as pl

from g2audit_stream.core import ids
from g2audit_stream.core.names import fold
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.events.attributes import Kept
from g2audit_stream.formats.events.encode import MATCH_KEY, encode
from g2audit_stream.formats.files.columns import Columns, candidates
from g2audit_stream.formats.files.reader import name_of, read_entity_map, read_moves
from g2audit_stream.formats.files.typed import Frame, PandasFrame, header_of, pandas_values

Event: TypeAlias = Mapping[str, object]
Sendable: TypeAlias = Frame | Event | Iterable[Event]

_ONLY_IN_EVENTS = {"deleted", "version", "records", "attributes"}
_WHOLE_FLOAT = re.compile(rb"\.0[,}]")


def needs_entity_map(names: Sequence[str]) -> bool:
    """Whether rows name their data source as only an entity map can, and have no event's field."""
    is_events = {"data_source", *_ONLY_IN_EVENTS}.intersection(map(str.lower, names))
    return not is_events and bool(candidates(names, Columns())["data_source"])


def json_lines(events: Sendable, columns: Columns | None, kept: Kept) -> bytes:
    if not isinstance(events, pl.DataFrame | pl.LazyFrame | PandasFrame):
        if columns:
            raise BadInput("columns is for a data frame: events name their own fields")
        return _dumped([events] if isinstance(events, Mapping) else events)
    header = header_of(events)
    roles = candidates(header, columns or Columns())
    taken = {at for places in roles.values() for at in places}
    fields = {at: fold(name) for at, name in enumerate(header) if at not in taken}
    fields = {at: name for at, name in fields.items() if name in _ONLY_IN_EVENTS}
    # Beside an entity map's columns, `records` may be only a count.
    if columns or (roles["record"] and "entity_id" not in map(str.lower, header)):
        fields = {at: name for at, name in fields.items() if name != "records"}
    if not fields:
        read = read_entity_map(events, columns, show=kept())
        records = read.records
        if read.attributes is not None:
            records = records.join(read.attributes, on="record", how="left", maintain_order="left")
        return b"\n".join(encode(records).values)
    frame = events.collect() if isinstance(events, pl.LazyFrame) else events
    rows = _rows(frame, [fields.get(at, name) for at, name in enumerate(header)])
    if "records" in fields.values():
        return _dumped(rows)
    return _dumped(_with_ids(rows, frame, columns or Columns()) if rows else [])


def _with_ids(rows: list[Event], frame: Frame, columns: Columns) -> Iterator[Event]:
    """The rows as per-record events, with the ids that `load` would read."""
    if not candidates(header_of(frame), columns)["entity"] and all(r.get("deleted") for r in rows):
        frame = _with_no_entity(frame)
    record = pl.col("record")
    moves = read_moves(frame, columns).select(
        "place",
        data_source=ids.data_source_of(record),
        record_id=ids.record_id_of(record),
        entity_id=ids.entity_id_of(pl.col("entity")),
        match_key=MATCH_KEY,
    )
    named = set(moves["place"])
    for place, row in enumerate(rows, 1):
        if place not in named and row.get("deleted") is True:
            raise BadInput(f"{name_of(frame)}, row {place}: a delete needs a record id")
    others = [name for name in rows[0] if name.lower() not in (*moves.columns[1:], "records")]
    for move in moves.iter_rows(named=True):
        row = rows[move.pop("place") - 1]
        yield {name: row[name] for name in others} | move


def _with_no_entity(frame: Any) -> Any:
    """Deletes need no column of entities."""
    is_polars = isinstance(frame, pl.DataFrame)
    return frame.with_columns(entity_id=None) if is_polars else frame.assign(entity_id=None)


def _rows(frame: pl.DataFrame | PandasFrame, header: list[str]) -> list[Event]:
    """Floats stay NumPy's, which know their own precision."""
    if len(set(header)) < len(header):
        raise BadInput("two of the data frame's columns have one name")
    if isinstance(frame, pl.DataFrame):
        columns = [own.to_numpy() if own.dtype.is_float() else own.to_list() for own in frame]
    else:
        columns = [pandas_values(frame, at) for at in range(len(header))]
    return [dict(zip(header, row, strict=True)) for row in zip(*columns, strict=True)]


def _dumped(events: Iterable[Event]) -> bytes:
    lines = []
    for number, event in enumerate(events, 1):
        try:
            line = orjson.dumps(event, default=_plain)
        except TypeError as error:
            raise BadInput(f"event {number:,} cannot be written as JSON: {error}") from None
        if _WHOLE_FLOAT.search(line):
            line = orjson.dumps(_with_numpy_floats(event), default=_plain)
        lines.append(line)
    return b"\n".join(lines)


def _with_numpy_floats(value: object) -> object:
    """orjson writes Python's floats by itself, and passes only NumPy's to `_plain`."""
    if isinstance(value, Mapping):
        return {name: _with_numpy_floats(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_numpy_floats, value))
    return np.float64(value) if type(value) is float else value


def _plain(value: Any) -> object:
    if isinstance(value, np.floating):
        # One missing id makes floats of a column. Those that have lost digits stay, to be refused.
        is_exact = abs(value) < 2 ** (np.finfo(value.dtype).nmant + 1)
        return int(value) if is_exact and value.is_integer() else float(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, date | Decimal):
        return str(value)
    raise TypeError
