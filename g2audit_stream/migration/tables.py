"""Rebuild a format-1 audit from its records and claims, which are text with separators."""

from collections.abc import Callable, Iterator

import polars as pl

from g2audit_stream.core.claims import KEYED
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.spill import Parts, Spool
from g2audit_stream.core.state import RECORDS
from g2audit_stream.migration import alerts, reviews
from g2audit_stream.pipeline.rebuild import FromText, write_tables
from g2audit_stream.store import change_log
from g2audit_stream.store.buckets import Entries
from g2audit_stream.store.codec import from_replies
from g2audit_stream.store.consistent_scan import parts_of
from g2audit_stream.store.generations import staging
from g2audit_stream.store.numbered import CLAIMS
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.schema import FORMAT
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables

_FIELD, _ITEM = "\x1f", "\x1d"
_RECORD = (
    *(side + part for part in ("", "_key", "_version", "_rivals", "_time") for side in SIDES),
    "seen",
)


def migrate_tables(store: Store, progress: Callable[[str], None]) -> None:
    with staging(store) as stage:
        if stage.began.format == FORMAT:  # another process has just done it
            return
        progress("Reading the stored records")
        old, count = stage.old, parts_of(stage.old)
        stage.make_room(0, count)
        records = map(_records, _rows(old, old.head.generation, "records", _RECORD, count))
        claims = {side: Spool(_claims(old, side, count)) for side in SIDES}
        write_tables(stage, FromText(stage, records, claims, count), count, progress)
        stage.pause()
        commands = [*reviews.upgrade(store, stage), *alerts.upgrade(old), *_removals(old)]
        stage.switch(lambda: [*change_log.note_gap(stage.new, stage.now, "migration"), *commands])


def _rows(
    old: Tables, generation: str, table: str, names: tuple[str, ...], count: int
) -> Iterator[pl.DataFrame]:
    parts, cursor, key = Parts("field", count), None, old.keys.table_of(generation, table)
    while cursor != b"0":
        cursor, found = old.connection.call("HSCAN", key, cursor or 0, "COUNT", 10_000)
        parts.add(Entries(from_replies(found[::2]), from_replies(found[1::2])).frame())
    fields = pl.col("value").str.split_exact(_FIELD, len(names) - 1).struct.rename_fields(names)
    for part in parts.drain():
        rows = part.unique("field").cast(pl.String).select(fields.struct.unnest(), record="field")
        yield rows.with_columns(pl.col(names).replace("", None))


def _records(rows: pl.DataFrame) -> pl.DataFrame:
    def rivals(side: Side) -> pl.Expr:
        each = pl.element()
        line = pl.when(each.str.contains(KEYED)).then(each).otherwise(each + KEYED) + "\n"
        return pl.col(f"{side}_rivals").str.split(_ITEM).list.eval(line).list.join("")

    seconds = pl.col("prior_time", "newer_time").cast(pl.Int64)
    versioned = pl.col("prior_version", "newer_version").is_not_null().name.suffix("ed")
    rows = rows.with_columns(seconds * 1000, versioned, *map(rivals, SIDES))
    return pl.concat([RECORDS.to_frame(), rows], how="diagonal_relaxed").cast(RECORDS)


def _claims(old: Tables, side: Side, count: int) -> Iterator[pl.DataFrame]:
    names = ("stamp", "version")
    given = pl.col(names)
    for rows in _rows(old, old.head.sides[side].generation, f"{side}:claimants", names, count):
        columns = given.cast(pl.Int64).fill_null(0), given.is_not_null().name.suffix("ed")
        yield (
            rows.with_columns(*columns, id="record", time=-1, route=-1).select(*CLAIMS).cast(CLAIMS)
        )


def _removals(old: Tables) -> Iterator[Command]:
    """Drop the tables that only format 1 had, dead loaders' too. A sweep does not know them."""
    sided = (f"{side}:{name}" for side in SIDES for name in ("neighbours", "claimants"))
    tables = ("recent", "departed", *sided)
    for generation in old.connection.call("SMEMBERS", old.keys.generations):
        yield ("UNLINK", *(old.keys.table_of(generation.decode(), table) for table in tables))
