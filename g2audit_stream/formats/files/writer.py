"""Entity maps as files that the reader gets back unchanged, unless an id is a marker like NA."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from g2audit_stream.arguments import checked
from g2audit_stream.core import ids, spill
from g2audit_stream.errors import BadInput
from g2audit_stream.formats import spreadsheet

CANDIDATE_FOR = "CANDIDATE_FOR"
_ROW_GROUP = 2**14  # fixed, or a file's bytes would depend on where its frames were cut


@checked
def write_entity_map(records: pl.DataFrame, path: str | Path) -> None:
    """Write the `records` that `read_entity_map` gave as CSV, or Parquet if `path` ends so.

    Any further columns are written as they are.
    """
    if any(records.schema.get(name) != kind for name, kind in ids.ENTITY_MAP.items()):
        raise BadInput("records must be the `records` of what read_entity_map gives")
    write_table(_table(records), path)


def write_sheet(sheet: pl.DataFrame, path: str | Path) -> None:
    """`write_entity_map` for a labelling sheet, whose entity ids must survive a spreadsheet."""
    table = _table(sheet)
    if not _is_parquet(path):
        entities = [name for name in ("CLUSTER_ID", CANDIDATE_FOR) if name in table]
        table = table.with_columns(spreadsheet.guard_number(pl.col(n)).alias(n) for n in entities)
    write_table(table, path)


def _is_parquet(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".parquet"


def write_grouped(records: Iterable[pl.DataFrame], path: str | Path) -> int:
    """`write_entity_map` for one or more frames, with each entity's rows together. Counts them."""
    frames = spill.spooled(records)
    write_table(
        (_table(part.sort("entity", "record")) for part in spill.ranges(frames, "entity", 6)), path
    )
    return frames.rows


def _table(records: pl.DataFrame) -> pl.DataFrame:
    return records.select(
        ids.entity_id_of(pl.col("entity")).alias("CLUSTER_ID"),
        ids.data_source_of(pl.col("record")).replace("", None).alias("DATA_SOURCE"),
        ids.record_id_of(pl.col("record")).alias("RECORD_ID"),
        ids.plain(pl.col("match_key")).alias("MATCH_KEY"),
        pl.exclude(ids.ENTITY_MAP.names()),
    )


def write_table(table: pl.DataFrame | Iterable[pl.DataFrame], path: str | Path) -> None:
    """One or more frames as CSV, or as Parquet if `path` ends so."""
    if not _is_parquet(path):
        spreadsheet.write_csv(table, path)
        return
    # Polars would wrap an error that the frames raise, so they are all made first.
    frames = spill.spooled(table)
    rows = register_io_source(lambda *_: iter(frames), schema=next(iter(frames)).schema)
    with spreadsheet.replacing(path) as draft:
        rows.sink_parquet(draft, row_group_size=_ROW_GROUP)
