"""The one way in for entity maps and pairs: files, folders, tables, queries and data frames."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from operator import attrgetter
from os import PathLike

import polars as pl

from g2audit_stream.arguments import checked
from g2audit_stream.core import spill
from g2audit_stream.core.attributes import Names, parse_names
from g2audit_stream.core.memory_limit import limit_by_variable
from g2audit_stream.core.sides import Side
from g2audit_stream.errors import BadInput, TooLarge
from g2audit_stream.formats.files.attributes import AttributeExtractor
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.contents import Contents, read_contents
from g2audit_stream.formats.files.delimited import read_delimited
from g2audit_stream.formats.files.entity_map import (
    EntityMap,
    MapParts,
    assemble,
    in_order,
    numbered,
)
from g2audit_stream.formats.files.folders import is_delta, parts_of
from g2audit_stream.formats.files.locations import (
    Location,
    Query,
    as_folder,
    located,
    public_name,
    reporting,
)
from g2audit_stream.formats.files.markers import refusing_total
from g2audit_stream.formats.files.match_lists import clustered
from g2audit_stream.formats.files.pairs import assemble_pairs, holds_pairs, labels_of, not_pairs
from g2audit_stream.formats.files.rows import FileRows, reading
from g2audit_stream.formats.files.typed import Frame, read_frame
from g2audit_stream.formats.files.unpacking import Allowance
from g2audit_stream.spelling import spelled

__all__ = [
    "EntityMap",
    "Input",
    "MapParts",
    "name_of",
    "read_attribute_parts",
    "read_entity_map",
    "read_labels",
    "read_map_parts",
    "read_moves",
    "read_scored",
]

Input = str | PathLike[str] | Query | Frame


def name_of(source: Input | Contents, side: str | None = None) -> str:
    if isinstance(source, Contents):
        return source.name
    if isinstance(source, str | PathLike):
        return public_name(source)
    if isinstance(source, Query):
        return f"{public_name(source.url)} ({f'{side} query' if side else 'query'})"
    return f"the {side} data frame" if side else "the data frame"


@checked
def read_entity_map(
    source: Input | Contents,
    columns: Columns | None = None,
    *,
    side: Side | None = None,
    sample: bool = False,
    show: Names = (),
) -> EntityMap:
    """Read one side of an audit from a path, a URL, a `Query` or a data frame.

    A file's kind is told by its content, whatever its name. In a `sample`, a blank entity means
    "not labelled". What the reader had to assume is issued as an `InputWarning`. A match list is
    clustered, and so are scored pairs at `columns.threshold`. Those of the columns in `show` that
    an entity map has are its attributes.
    """
    limit_by_variable()
    return read_map_parts(source, columns, side=side, sample=sample, show=show).whole()


def read_map_parts(
    source: Input | Contents,
    columns: Columns | None = None,
    *,
    side: Side | None = None,
    sample: bool = False,
    show: Names = (),
) -> MapParts:
    """`read_entity_map` within the memory limit. Pairs are held whole while they are clustered."""
    columns, name = replace(columns or Columns(), show=parse_names(show)), name_of(source, side)
    pieces = _read(source, name, columns)
    first = next(pieces, None)
    pieces = chain([first] if first else [], pieces)
    if first and holds_pairs(first):
        if sample:
            raise BadInput(
                f"{name}: it holds pairs, and a sample is an entity map of complete entities"
            )
        pairs = assemble_pairs(_files(pieces), name, columns)
        read = MapParts.of(clustered(pairs, name, columns).records, matches_only=True)
        return replace(read, scored="score" in pairs)
    if first and columns.threshold is not None and not columns.mixed:
        threshold = columns.option("threshold", "X")
        raise BadInput(f"{name}: it is an entity map, and {threshold} is for scored pairs")
    pieces = _no_pairs(pieces, first.name if first else name)
    pieces, first = numbered(pieces) if columns.row_ids else pieces, None
    if not columns.show:
        return assemble(pieces, name, columns, side, sample)
    attributes = AttributeExtractor(name)
    parts = assemble(map(attributes.take, pieces), name, columns, side, sample)
    return replace(parts, attributes=attributes.frames())


def read_moves(frame: Frame, columns: Columns) -> pl.DataFrame:
    """The ids in a frame of per-record events, read as an entity map's are. See `in_order`."""
    name = name_of(frame)
    pieces = _read(frame, name, columns)
    first = next(pieces)
    if holds_pairs(first):
        raise BadInput(
            f"{name}: it holds pairs, which have no `version`, `deleted` or `attributes`"
        )
    pieces = chain([first], pieces)
    return in_order(numbered(pieces) if columns.row_ids else pieces, name, columns)


def read_attribute_parts(
    source: Input, show: Names, columns: Columns | None = None
) -> spill.Frames:
    """`record`, and those of the columns in `show` that the file has. It needs no entities."""
    columns = replace(columns or Columns(), show=parse_names(show), wanted="attributes")
    name = name_of(source)
    if not columns.show:
        raise BadInput(f"{name}: name the columns to keep, with {spelled('--show COLUMNS')}")
    attributes, pieces = AttributeExtractor(name), _read(source, name, columns)
    for piece in numbered(pieces) if columns.row_ids else pieces:
        attributes.take(piece)
    return attributes.frames()


def read_labels(source: Input | Contents, columns: Columns | None = None) -> pl.DataFrame:
    """`left`, `right` and `same`, with the lesser record on the left.

    Each pair is there once, or twice if it is labelled both ways. Unsure pairs are left out.
    """
    name = name_of(source, "labels")
    columns = replace(columns or Columns(), wanted="labels", threshold=None)
    return labels_of(assemble_pairs(_files(_read(source, name, columns)), name, columns), name)


def read_scored(source: Input | Contents, columns: Columns | None = None) -> pl.DataFrame:
    """`left`, `right` and `score`, for each row."""
    name, columns = name_of(source, "newer"), replace(columns or Columns(), wanted="scores")
    return assemble_pairs(_files(_read(source, name, columns)), name, columns)


def _no_pairs(pieces: Iterable[FileRows], first_file: str) -> Iterator[FileRows]:
    for piece in pieces:
        if holds_pairs(piece):
            raise not_pairs(first_file)
        yield piece


def _files(pieces: Iterable[FileRows]) -> list[FileRows]:
    """Each file in one piece."""
    files = [list(own) for _, own in groupby(pieces, attrgetter("name"))]
    return [
        replace(own[0], cells=pl.concat((piece.cells for piece in own), how="diagonal"))
        for own in files
    ]


def _read(source: Input | Contents, name: str, columns: Columns) -> Iterator[FileRows]:
    if isinstance(source, Contents):
        return _rows_of(source, columns, Allowance())
    if isinstance(source, str | PathLike):
        return _read_place(located(source), columns, Allowance())
    if isinstance(source, Query):
        from g2audit_stream.formats.files.databases import read_query

        return (_with_source(rows, columns) for rows in read_query(source, name, columns))
    return (_with_source(rows, columns) for rows in read_frame(source, name, columns))


def _read_place(place: Location, columns: Columns, allowance: Allowance) -> Iterator[FileRows]:
    with reporting(place):
        if (folder := as_folder(place)) and is_delta(folder):
            from g2audit_stream.formats.files.delta import read_delta

            return (_with_source(rows, columns) for rows in read_delta(folder, columns))
        files = parts_of(folder, columns) if folder else [(place, columns)]

    def read(file: tuple[Location, Columns]) -> Iterator[FileRows]:
        return _rows_of(read_contents(*file, allowance), file[1], allowance)

    return reading(read, files)


def _rows_of(file: Contents, columns: Columns, allowance: Allowance) -> Iterator[FileRows]:
    """Nothing for an empty file, which is an ordinary part of a folder."""
    try:
        with reporting(file.name):
            for piece in _pieces(file, columns, allowance):
                yield _with_source(piece, columns)
    except MemoryError:
        raise TooLarge(f"{file.name}: it does not fit in memory") from None


def _pieces(file: Contents, columns: Columns, allowance: Allowance) -> Iterable[FileRows]:
    match file.kind:
        case "parquet" | "arrow":
            from g2audit_stream.formats.files.columnar import read_columnar

            return read_columnar(file, columns, allowance)
        case "workbook":
            from g2audit_stream.formats.files.workbook import read_workbook

            return refusing_total(read_workbook(file.data, file.name, columns, allowance), columns)
        case "json":
            from g2audit_stream.formats.files.json_rows import read_json

            return read_json(file.data, file.name, columns)
        case "delimited":
            return refusing_total(read_delimited(file.data, file.name, columns), columns)


def _with_source(rows: FileRows, columns: Columns) -> FileRows:
    if columns.constant_data_source is None:
        return rows
    source = pl.lit(columns.constant_data_source)
    return replace(rows, cells=rows.cells.with_columns(data_source=source))
