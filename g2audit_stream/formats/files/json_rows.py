"""JSON Lines, or one JSON array: of flat rows, or of whole entities."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Literal

import orjson
import polars as pl

from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.columns import Columns, is_header, layout_of
from g2audit_stream.formats.files.documents import read_documents
from g2audit_stream.formats.files.rows import Rows
from g2audit_stream.formats.files.typed import texts

Object = dict[str, Any]
# Objects by their place in the file.
Chunk = dict[int, Object]

_CHUNK_OBJECTS = 20_000
_STRING = r'"(?:[^"\\]|\\.)*"'
_EXACT_ID = rf"(?:{_STRING}|-?[0-9]{{1,19}}|null)"
_SCALAR = rf"(?:{_STRING}|[0-9a-zE.+-]+)"


def read_json(data: bytes, name: str, columns: Columns) -> list[Rows]:
    data = data.removeprefix(codecs.BOM_UTF8)
    unit: Literal["line", "row"] = "row" if re.match(rb"\s*\[", data) else "line"
    objects = _objects(data, name, unit)
    first = next(objects, None)
    if first is None:
        return []
    where = f"{name}, {unit}"
    objects = chain([first], objects)
    chunks = iter(lambda: dict(islice(objects, _CHUNK_OBJECTS)), {})
    if _is_entity(first[1], columns):
        return [Rows(name, unit, read_documents(chunk, where)) for chunk in chunks]
    if unit == "line" and first[0] == 1:
        cells = _read_regular(data, first[1], name, columns)
        if cells is not None:
            return [Rows(name, unit, cells)]
    return [Rows(name, unit, _flat(chunk, where, columns)) for chunk in chunks]


def _is_entity(first: Object, columns: Columns) -> bool:
    keys = {key.lower() for key in first}
    return bool(keys & {"resolved_entity", "records"}) and not is_header(list(first), columns)


def _objects(data: bytes, name: str, unit: str) -> Iterator[tuple[int, Object]]:
    for line, text in enumerate([data] if unit == "row" else io.BytesIO(data), 1):
        if text.isspace():
            continue
        try:
            parsed = orjson.loads(text)
        except orjson.JSONDecodeError as error:
            line = error.lineno if unit == "row" else line
            raise BadInput(
                f"{name}, line {line}: not JSON ({error.msg}); "
                "give one object on each line, or one array of them"
            ) from error
        for place, value in enumerate(parsed, 1) if unit == "row" else [(line, parsed)]:
            if not isinstance(value, dict):
                raise BadInput(f"{name}, {unit} {place}: not a JSON object")
            yield place, value


def _read_regular(data: bytes, first: Object, name: str, columns: Columns) -> pl.DataFrame | None:
    """None unless every line has the first one's keys, with ids that Polars reads exactly.

    Polars would take an absent key for null, and a rounded float or an array for text.
    """
    header = list(first)
    layout = layout_of(header, columns, f"{name}, line 1")
    fields = (
        rf"\s*{pl.escape_regex(orjson.dumps(key).decode())}\s*:\s*"
        rf"{_EXACT_ID if i in layout.values() else _SCALAR}\s*"
        for i, key in enumerate(header)
    )
    regular = pl.col("line").str.contains(rf"^\{{{','.join(fields)}\}}\s*$")
    try:
        if not pl.scan_lines(data).select(regular.all()).collect(engine="streaming").item():
            return None
        frame = pl.read_ndjson(data, schema={header[i]: pl.String for i in layout.values()})
    except pl.exceptions.PolarsError:
        return None
    cells = pl.DataFrame({role: frame[header[i]] for role, i in layout.items()})
    return cells.with_row_index("place", offset=1)


def _flat(chunk: Chunk, where: str, columns: Columns) -> pl.DataFrame:
    """Objects with the same keys are read together."""
    shapes: dict[tuple[str, ...], list[int]] = {}
    for place, row in chunk.items():
        shapes.setdefault(tuple(row), []).append(place)
    frames = [_shape(chunk, header, places, where, columns) for header, places in shapes.items()]
    return pl.concat(frames, how="diagonal").sort("place")


def _shape(
    chunk: Chunk, header: tuple[str, ...], places: list[int], where: str, columns: Columns
) -> pl.DataFrame:
    cells = [
        texts([chunk[place][header[i]] for place in places], role, lambda n: f"{where} {places[n]}")
        for role, i in layout_of(header, columns, f"{where} {places[0]}").items()
    ]
    return pl.DataFrame([pl.Series("place", places, pl.UInt32), *cells])
