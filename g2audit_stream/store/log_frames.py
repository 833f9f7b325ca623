"""Read many entries of the change log at once, as frames of moves."""

from collections.abc import Iterator, Sequence

import cramjam
import numpy as np
import polars as pl

from g2audit_stream.core import spill
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.store.change_log import beyond, block_place, stacked_blocks
from g2audit_stream.store.schema import Head
from g2audit_stream.store.tables import Tables

_ENTRIES_PER_READ = 16
_PART_BYTES = 4 * 2**20  # unpacked
_WORK = 8  # with what callers read about each record


def unpacked(tables: Tables, numbers: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    """Each block that the log still has, for `codec.unpack`."""
    for at in range(0, len(numbers), _ENTRIES_PER_READ):
        part = numbers[at : at + _ENTRIES_PER_READ]
        values = tables.connection.pipeline(("HGET", *block_place(tables, n)) for n in part)
        for number, value in zip(part, values, strict=True):
            if value:
                yield number, bytes(cramjam.zstd.decompress(value))


def moves(tables: Tables, first: int, sides: Sequence[Side] = SIDES) -> pl.DataFrame:
    """All the moves from entry `first` to the head, as `frame_of` gives them."""
    return pl.concat(parts(tables, first, sides))


def parts(tables: Tables, first: int, sides: Sequence[Side] = SIDES) -> Iterator[pl.DataFrame]:
    """Like `moves`, but in parts. There is always at least one."""
    log = tables.head.log
    if first < log.whole_from:
        raise beyond(log)
    blocks: list[tuple[int, bytes]] = []
    size, unread = 0, log.next - first
    for number, block in unpacked(tables, range(first, log.next)):
        if size > _PART_BYTES:
            yield frame_of(blocks, sides)
            blocks, size = [], 0
        blocks.append((number, block))
        size, unread = size + len(block), unread - 1
    if unread > 0:  # trimmed meanwhile
        raise beyond(Head.model_validate_json(tables.connection.call("GET", tables.keys.head)).log)
    yield frame_of(blocks, sides)


def frame_of(blocks: Sequence[tuple[int, bytes]], sides: Sequence[Side] = SIDES) -> pl.DataFrame:
    """In order, each move's `entry`, `record`, keys and entity ids on those sides, or null."""
    rows, entities = stacked_blocks([block for _, block in blocks], sides, ["id"])
    columns = {"entry": pl.Series(np.array([number for number, _ in blocks], int)[rows["block"]])}
    columns["has_had_event"] = pl.Series(rows["newer_time"] >= 0)  # since the side was loaded
    columns |= {name: rows[name].text_series() for name in ("id", "key", "former_key")}
    for side in sides:
        ids = entities[side]["id"].text_series().extend_constant(None, 1).rechunk()
        columns |= {name: ids.gather(rows[name]) for name in (f"{side}_from", f"{side}_to")}
    return pl.DataFrame(columns).rename({"id": "record"})


def net_moves(logged: spill.Frames, end: int) -> Iterator[pl.DataFrame]:
    """A row for each record that the newer side moved: MOVES, its entity `now`, and `entry`.

    That is the last entry to name it, and `prior` is as it stood then. `is_deleted` says that an
    event's delete is why it has no entity `after`. An implied record's entity ends in PART.
    """
    return (_net(part, end) for part in logged.groups("record", _WORK))


def _net(logged: pl.DataFrame, end: int) -> pl.DataFrame:
    is_move = pl.col("newer_from").ne_missing(pl.col("newer_to"))
    rows = pl.when(is_move).then(pl.int_range(pl.len(), dtype=pl.UInt32))
    places = (
        logged.select(
            "record",
            row=pl.int_range(pl.len(), dtype=pl.UInt32),
            move=rows,
            within=pl.when(pl.col("entry") < end).then(rows),
        )
        .group_by("record")
        .agg(first=pl.min("move"), last=pl.max("within"), latest=pl.max("row"))
        .drop_nulls("first")
    )

    def at(place: str, name: str) -> pl.Series:
        return logged[name].gather(places[place])

    net = places.select(
        "record",
        prior=at("latest", "prior_to"),
        before=at("first", "newer_from"),
        after=pl.when(pl.col("last").is_null())
        .then(at("first", "newer_from"))
        .otherwise(at("last", "newer_to")),
        before_key=at("first", "former_key"),
        after_key=at("last", "key"),
        now=at("latest", "newer_to"),
        entry=at("latest", "entry"),
        is_deleted=at("last", "has_had_event") & at("last", "newer_to").is_null(),
    )
    return net.with_columns(pl.col("is_deleted").fill_null(False))
