"""From a file's rows to a checked entity map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from g2audit_stream import limits
from g2audit_stream.audit import ids
from g2audit_stream.errors import BadInput, TooLarge
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.rows import Rows, shown

_ROLES = ("entity", "record", "data_source", "match_key", "related_entity", "drawn")


@dataclass(frozen=True)
class EntityMap:
    # In the schema `ids.ENTITY_MAP`, in the file's order.
    records: pl.DataFrame
    # Senzing's relationships: `entity`, `related_entity` and `match_key`.
    related: pl.DataFrame | None = None
    # The records by which a sample was drawn, one element for each draw.
    drawn: pl.Series | None = None


def assemble(parts: Sequence[Rows], name: str, columns: Columns) -> EntityMap:
    members, relationships = [], []
    for number, part in enumerate(parts):
        rows = _checked(part, columns)
        if "related_entity" in part.cells:
            is_member = pl.col("related_entity").fill_null("").str.contains(r"^\s*(0(\.0)?)?\s*$")
            relationships.append(_relationships(rows.cells.filter(~is_member)))
            rows = replace(rows, cells=rows.cells.filter(is_member))
        members.append(_members(rows).with_columns(part=number))
    if not any(frame.height for frame in members):
        raise BadInput(f"{name}: it holds no records")
    records = _one_row_each(pl.concat(members), parts)
    related = None
    if any(frame.height for frame in relationships):
        related = pl.concat(relationships).unique(["entity", "related_entity"], keep="first")
    drawn = _draws(records, name) if any("drawn" in part.cells for part in parts) else None
    return EntityMap(records.select(ids.ENTITY_MAP.names()), related, drawn)


def _checked(rows: Rows, columns: Columns) -> Rows:
    """With a column for every role, and nothing too long."""
    cells = rows.cells
    if columns.constant_data_source is not None:
        cells = cells.with_columns(data_source=pl.lit(columns.constant_data_source))
    for role in cells.drop("place").columns:
        if cells.select(ids.too_long(pl.col(role)).any()).item():
            long = cells.filter(ids.too_long(pl.col(role).str.strip_chars()))
            for place in long["place"].head(1):
                raise TooLarge(
                    f"{rows.where(place)}: the {role.replace('_', ' ')} is longer than "
                    f"{limits.ID_BYTES:,} bytes"
                )
    absent = {role: pl.lit(None, pl.String) for role in _ROLES if role not in cells}
    return replace(rows, cells=cells.with_columns(**absent))


def _relationships(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.select(
        entity=ids.entity(pl.col("entity")),
        related_entity=ids.entity(pl.col("related_entity")),
        match_key=ids.match_key(pl.col("match_key")),
    )


def _is_tidy(texts: pl.Series) -> bool:
    return texts.str.contains("^[!-~]+$").all()


def _is_tidy_source(sources: pl.Series) -> bool:
    distinct = sources.unique().drop_nulls()
    return _is_tidy(distinct) and distinct.equals(distinct.str.to_uppercase())


def _members(rows: Rows) -> pl.DataFrame:
    drawn = pl.col("drawn")
    if rows.cells["drawn"].count():
        whole = drawn.str.contains(r"^\s*([0-9]{1,9}(\.0+)?)?\s*$")
        rows.refuse("drawn", ~whole, "is not a whole number of draws")
    source, record, entity = pl.col("data_source"), pl.col("record"), pl.col("entity")
    # Tidying costs more than reading the file, and most ids need none.
    if _is_tidy(rows.cells["record"]) and _is_tidy_source(rows.cells["data_source"]):
        record = pl.concat_str(source.fill_null(""), record, separator=ids.PART)
    else:
        record = ids.record(source, record)
    members = (
        rows.cells.lazy()
        .select(
            "place",
            record=record,
            entity=entity if _is_tidy(rows.cells["entity"]) else ids.entity(entity),
            match_key=ids.match_key(pl.col("match_key")),
            drawn=drawn.str.strip_chars().cast(pl.Float64, strict=False).cast(pl.Int64),
        )
        .collect(engine="streaming")
    )
    if members["record"].has_nulls():
        nameless = members["record"].is_null()
        rows.refuse("entity", nameless & members["entity"].is_not_null(), "has no record id")
        rows.refuse("data_source", (source.str.strip_chars() != "") & nameless, "has no record id")
        members = members.filter(~nameless)
    return members.with_columns(pl.col("entity").fill_null(pl.col("record")))


def _one_row_each(members: pl.DataFrame, parts: Sequence[Rows]) -> pl.DataFrame:
    # Distinct hashes prove distinct records, and are much quicker to count.
    if members["record"].hash().n_unique() == members.height:
        return members
    first = members.unique("record", keep="first")
    clashes = members.join(first, on="record", suffix="_first", maintain_order="left").filter(
        pl.col("entity") != pl.col("entity_first")
    )
    for source, record, here, there, part, place, first_part, first_place in (
        clashes.head(1)
        .select(
            ids.data_source_of(pl.col("record")).alias("source"),
            ids.record_id_of(pl.col("record")).alias("id"),
            ids.entity_id_of(pl.col("entity")).alias("here"),
            ids.entity_id_of(pl.col("entity_first")).alias("there"),
            *("part", "place", "part_first", "place_first"),
        )
        .rows()
    ):
        fix = "keep one" if source else "keep one, or name the data source column"
        raise BadInput(
            f"{parts[part].where(place)}: record {shown(f'{source} {record}'.strip())} is in two "
            f"entities, {shown(here or '')} here and {shown(there or '')} at "
            f"{parts[first_part].where(first_place)}; {fix}"
        )
    return members.group_by("record", maintain_order=True).agg(
        pl.col("entity").first(), pl.col("match_key").min(), pl.col("drawn").max()
    )


def _draws(records: pl.DataFrame, name: str) -> pl.Series:
    if records["drawn"].sum() > limits.SAMPLE_RECORDS:
        raise TooLarge(f"{name}: DRAWN adds up to more than {limits.SAMPLE_RECORDS:,} draws")
    drawn = records.filter(pl.col("drawn") > 0)
    return drawn.select(pl.col("record").repeat_by("drawn").explode()).to_series()
