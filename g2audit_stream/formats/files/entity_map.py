"""From a file's rows to a checked entity map."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np
import polars as pl

from g2audit_stream import limits
from g2audit_stream.core import ids, spill
from g2audit_stream.core.repeats import first_rows
from g2audit_stream.core.sides import Side
from g2audit_stream.errors import BadInput, TooLarge, note
from g2audit_stream.formats.files import markers
from g2audit_stream.formats.files.columns import Columns, MapRole
from g2audit_stream.formats.files.rows import FileRows, LongRows, checking, counted, shown
from g2audit_stream.spelling import spelled

_TIDY_ROWS = 50_000
_JOINED_SAMPLE = (
    "In a sample, that makes them one entity: give all the rows of both one id. If the record "
    "belongs to only one of them, give it that id in each of its rows"
)


class UndeclaredSample(BadInput):
    """A sample scored as a whole baseline hides each wrong join to an unlabelled record."""


@dataclass(frozen=True)
class EntityMap:
    """One side as it was read. `records` is a Polars frame in the package's own spelling.

    Give it to `write_entity_map`. `matches_only` says that the file was of pairs.
    """

    # In the schema `ids.ENTITY_MAP`, in the file's order.
    records: pl.DataFrame
    # Senzing's relationships: `entity`, `related_entity` and `match_key`.
    related: pl.DataFrame | None = None
    # The records by which a sample was drawn, one element for each draw.
    drawn: pl.Series | None = None
    # How many rows were numbered, where those numbers are the record ids.
    numbered: int | None = None
    # The file was of pairs, and so leaves out the records that matched nothing.
    matches_only: bool = False
    # `record`, and those of the attributes that were asked for which the file has.
    attributes: pl.DataFrame | None = None


@dataclass(frozen=True)
class MapParts:
    """An `EntityMap` of any size. There is at least one frame, and no record is in two."""

    records: spill.Frames
    related: spill.Frames | None = None
    drawn: pl.Series | None = None
    numbered: int | None = None
    matches_only: bool = False
    attributes: spill.Frames | None = None
    scored: bool = False  # clustered at a threshold

    @classmethod
    def of(cls, records: pl.DataFrame, *, matches_only: bool = False) -> "MapParts":
        return cls(spill.Spool(spill.slices(records)), matches_only=matches_only)

    def whole(self) -> EntityMap:
        related, attributes = (
            each.whole() if each else None for each in (self.related, self.attributes)
        )
        if related is not None:
            related = related.unique(
                ["entity", "related_entity"], keep="first", maintain_order=True
            )
        return EntityMap(
            self.records.whole(), related, self.drawn, self.numbered, self.matches_only, attributes
        )


def assemble(
    pieces: Iterable[FileRows], name: str, columns: Columns, side: Side | None, sample: bool
) -> MapParts:
    """With `row_ids`, the pieces are `numbered` already."""
    read, related, hashes = spill.Spool(), spill.Spool(), spill.Spool()
    seen, has_draws, has_blanks = markers.Markers(name, columns), False, False
    files: list[FileRows] = []  # each piece's file, without cells, to name a row in an error
    for rows, members in _checked_members(pieces, related):
        has_draws |= "drawn" in members
        members = seen.seen(members)
        has_blanks |= members["entity"].has_nulls()
        read.add(members.with_columns(file=pl.lit(len(files), pl.UInt32)))
        hashes.add(members.select(hash=pl.col("record").hash()))
        files.append(FileRows(rows.name, rows.unit, pl.DataFrame()))
    if not read.rows:
        raise BadInput(f"{name}: it holds no records")
    if has_draws and side == "prior" and not sample:
        raise UndeclaredSample(
            f"{name}: it has a column DRAWN, so it is a sample: give {spelled('--sample records')}"
            ". To use it as a plain baseline, which judges only its own records, remove that column"
        )
    absent = pl.lit(None, pl.Int64)
    given = read.map(lambda rows: rows if "drawn" in rows else rows.with_columns(drawn=absent))
    given = given.map(lambda rows: rows.select("place", "file", *ids.ENTITY_MAP, "drawn"))
    records = seen.resolved(given)
    if has_blanks or records is not given:
        records = _without_blanks(records, name, columns, side, sample)
    if not spill.are_distinct(hashes):
        records = _one_row_each(records, files, columns, sample)
    return MapParts(
        records.map(lambda rows: rows.select(ids.ENTITY_MAP.names())),
        related if related.rows else None,
        _draws(records, name) if has_draws else None,
        read.rows if columns.row_ids else None,
    )


def in_order(pieces: Iterable[FileRows], name: str, columns: Columns) -> pl.DataFrame:
    """Each row's `place` and ENTITY_MAP columns, where a record may have several rows."""
    seen = markers.Markers(name, columns)
    read = spill.Spool(seen.seen(members) for _, members in _checked_members(pieces, spill.Spool()))
    return seen.resolved(read).whole().select("place", *ids.ENTITY_MAP)


def numbered(pieces: Iterable[FileRows]) -> Iterator[FileRows]:
    start, number = 1, pl.int_range(pl.len(), dtype=pl.Int64)
    for rows in pieces:
        yield replace(rows, cells=rows.cells.with_columns(record=(number + start).cast(pl.String)))
        start += rows.cells.height


def _checked_members(
    pieces: Iterable[FileRows], related: spill.Spool
) -> Iterator[tuple[FileRows, pl.DataFrame]]:
    """Each piece's members, as read and as tidied. Its relationships go to `related`."""
    for role in get_args(MapRole):
        pieces = checking(partial(_not_long, role), pieces)
    read = checking(_members, (_without_relationships(rows, related) for rows in pieces))
    for role in ("entity", "data_source"):
        read = checking(partial(_not_nameless, role), read)
    return ((rows, members.drop_nulls("record")) for rows, members in read)


def _without_relationships(rows: FileRows, found: spill.Spool) -> FileRows:
    """The members' rows, with the four main columns. Relationships go to `found`."""
    absent = {
        role: pl.lit(None, pl.String)
        for role in ("entity", "record", "data_source", "match_key")
        if role not in rows.cells
    }
    cells = rows.cells.with_columns(**absent)
    if "related_entity" in cells:
        related = pl.col("related_entity").fill_null("")
        is_member = related.str.contains(rf"^\s*(0(\.0)?|{markers.MISSING})?\s*$")
        found.add(_relationships(cells.filter(~is_member)))
        cells = cells.filter(is_member)
    return replace(rows, cells=cells)


def refuse_long(rows: FileRows) -> None:
    for role in rows.cells.select(pl.col(pl.String)).columns:
        _not_long(role, rows)


def _not_long(role: str, rows: FileRows) -> FileRows:
    if role in rows.cells and rows.cells.select(ids.too_long(pl.col(role)).any()).item():
        long = rows.cells.filter(ids.too_long(pl.col(role).str.strip_chars()))
        cause = f"the {role.replace('_', ' ')} is longer than {limits.ID_BYTES:,} bytes"
        for place in long["place"].head(1):
            raise LongRows(f"{rows.where(place)}: {cause}", cause, long.height)
    return rows


def _relationships(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.select(
        entity=ids.entity(pl.col("entity")),
        related_entity=ids.entity(pl.col("related_entity")),
        match_key=ids.match_key(pl.col("match_key")),
    )


def _is_tidy(texts: pl.Series) -> bool:
    """Only visible ASCII, and no empty text. This is several times quicker than a pattern."""
    for start in range(0, len(texts), _TIDY_ROWS):
        joined = texts.slice(start, _TIDY_ROWS).str.join("").cast(pl.Binary).item()
        codes = np.frombuffer(joined, np.uint8)
        if len(codes) and not ord("!") <= codes.min() <= codes.max() <= ord("~"):
            return False
    return not (texts == "").any()


def _is_tidy_source(sources: pl.Series) -> bool:
    distinct = sources.unique().drop_nulls()
    return _is_tidy(distinct) and distinct.equals(distinct.str.to_uppercase())


def record_ids(cells: pl.DataFrame) -> pl.Expr:
    """The audit's record ids, from the columns `data_source` and `record`."""
    source, record = pl.col("data_source"), pl.col("record")
    # Tidying costs more than reading the file, and most ids need none.
    if _is_tidy(cells["record"]) and _is_tidy_source(cells["data_source"]):
        return pl.concat_str(source.fill_null(""), record, separator=ids.PART)
    return ids.record(source, record)


def _members(rows: FileRows) -> tuple[FileRows, pl.DataFrame]:
    drawn, key, entity, draws = pl.col("drawn"), pl.col("match_key"), pl.col("entity"), {}
    if "drawn" in rows.cells:
        whole = drawn.str.contains(rf"^\s*([0-9]{{1,9}}(\.0+)?|{markers.MISSING})?\s*$")
        rows.refuse("drawn", ~whole, "is not a whole number of draws")
        number = drawn.str.strip_chars().cast(pl.Float64, strict=False)
        draws["drawn"] = number.cast(pl.Int64, strict=False)
    members = rows.cells.lazy().select(
        "place",
        record=record_ids(rows.cells),
        entity=entity if _is_tidy(rows.cells["entity"]) else ids.entity(entity),
        match_key=ids.match_key(key) if rows.cells["match_key"].count() else key,
        **draws,
    )
    # The in-memory engine does not copy a column that it leaves as it is.
    return rows, members.collect(engine="in-memory")


def _not_nameless(role: str, read: tuple[FileRows, pl.DataFrame]) -> tuple[FileRows, pl.DataFrame]:
    rows, members = read
    if members["record"].has_nulls():
        is_given = pl.col(role).str.strip_chars() != ""
        rows.refuse(role, is_given & members["record"].is_null(), "has no record id")
    return read


def _without_blanks(
    members: spill.Frames, name: str, columns: Columns, side: Side | None, sample: bool
) -> spill.Frames:
    """A record with a blank entity stands alone. In a sample it is not labelled, unless drawn."""
    blank = pl.col("entity").is_null() & (pl.col("drawn").fill_null(0) == 0)
    count = 0 if "" in columns.alone else sum(rows.select(blank.sum()).item() for rows in members)
    have = f"{name}: {counted(count, 'row has', 'rows have')} a blank entity"
    if count and sample:
        advice = f"if they stand alone, give {columns.option('alone', '')}"
        if count == members.rows:
            raise BadInput(f"{have}, so no record of the sample is labelled; {advice}")
        note(f"{have}. Those records are not labelled, and are left out of the sample; {advice}.")
        members = spill.Spool(rows.filter(~blank) for rows in members)
    elif count:
        flag = spelled("--sample")
        advice = f"; if they are only not labelled, give {flag}" if side == "prior" else ""
        note(f"{have}. Each of those records stands alone{advice}.")
    return members.map(lambda rows: rows.with_columns(pl.col("entity").fill_null(pl.col("record"))))


def _one_row_each(
    members: spill.Frames, files: Sequence[FileRows], columns: Columns, sample: bool
) -> spill.Frames:
    earliest, count = list[pl.DataFrame](), 0

    def merged(rows: pl.DataFrame) -> pl.DataFrame:
        nonlocal count
        first = first_rows(rows["record"])
        is_repeated = np.bincount(first, minlength=len(rows))[first] > 1
        repeats, others = rows.filter(is_repeated), rows.filter(~is_repeated)
        firsts = rows.select("entity", "file", "place")[first[is_repeated]]
        clashes = repeats.hstack(firsts.select(pl.all().name.suffix("_first"))).filter(
            pl.col("entity") != pl.col("entity_first")
        )
        # A slice would keep the whole part's text in memory.
        earliest.append(pl.DataFrame(clashes.head(1).rows(), clashes.schema, orient="row"))
        count += clashes["record"].n_unique()
        kept = repeats.group_by("record").agg(
            pl.col("row", "entity").first(), pl.col("match_key").min(), pl.col("drawn").max()
        )
        return pl.concat([kept, others.select(kept.columns)])

    records = spill.reworked(members, pl.col("record"), merged, 4)
    clashes = pl.concat(earliest).sort("row")
    for source, record, here, there, file, place, first_file, first_place in (
        clashes.head(1)
        .select(
            ids.data_source_of(pl.col("record")).alias("source"),
            ids.record_id_of(pl.col("record")).alias("id"),
            ids.entity_id_of(pl.col("entity")).alias("here"),
            ids.entity_id_of(pl.col("entity_first")).alias("there"),
            *("file", "place", "file_first", "place_first"),
        )
        .rows()
    ):
        affected = counted(count, "record is", "records are")
        fix = _JOINED_SAMPLE if sample else "Keep one row for each"
        fix += (
            ". If these are not the record ids, give "
            f"{columns.option('record')}, or {columns.option('row_ids')} if the file has none"
        )
        if not source:
            fix += f". If ids repeat between data sources, give {columns.option('data_source')}"
        raise BadInput(
            f"{files[file].where(place)}: record {shown(f'{source} {record}'.strip())} is in two "
            f"entities, {shown(here or '')} here and {shown(there or '')} at "
            f"{files[first_file].where(first_place)}; {affected} affected. {fix}"
        )
    return records


def _draws(records: spill.Frames, name: str) -> pl.Series:
    found = spill.Spool(
        rows.select("record", "drawn").filter(pl.col("drawn") > 0) for rows in records
    )
    if sum(rows["drawn"].sum() for rows in found) > limits.SAMPLE_RECORDS:
        raise TooLarge(f"{name}: DRAWN adds up to more than {limits.SAMPLE_RECORDS:,} draws")
    return found.whole().select(pl.col("record").repeat_by("drawn").explode()).to_series()
