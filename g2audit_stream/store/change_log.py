"""What each commit moved: the records, from where, to where and under which key.

Alert evidence and the order of findings by recency are read from it, off the commit path. Entries
are numbered from 1. Each is a small header, and a compressed block of three tables.
"""

from bisect import bisect_left
from math import inf, nan
from typing import NamedTuple

import cramjam
import numpy as np
import orjson

from g2audit_stream.core import rosters
from g2audit_stream.core.columns import ABSENT, Table, only
from g2audit_stream.core.counts import Ints, damage_of
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.state import Layout, Rows, State
from g2audit_stream.core.tally import Tally
from g2audit_stream.store import codec
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.tables import Tables

BYTES = 64 * 2**20
DAYS = 7
_ENTRY_BYTES = 100  # what Redis spends on one, beside its values

MOVE: Layout = {
    "id": b"",
    # Rows of the block's entities.
    **{f"{side}_{end}": ABSENT for side in SIDES for end in ("from", "to")},
    "new_cell": 0,
    "key": b"",  # on the newer side
    "former_key": b"",
    "newer_time": -1,
    "prior_time": -1,
}
MOVED_ENTITY: Layout = {
    "id": b"",
    "shared": 0,
    **{f"{name}{when}": 0 for name in ("size", "degree", "damage") for when in ("", "_before")},
}


class Header(NamedTuple):
    sequence: int
    time: int
    side: Side
    generation: str
    before: list[int]  # shared and only-newer records, then prior, newer and common pairs
    offset: int  # the bytes of all earlier entries
    previous: int  # the latest earlier entry with a wide entity
    wide_priors: int


class Entry(NamedTuple):
    header: Header
    wide: dict[Side, Ints]  # the numbers of the entities that it changed and left wide


class Block(NamedTuple):
    moves: Table
    entities: dict[Side, Table]


def append(tables: Tables, side: Side, now: int, state: State, tally: Tally) -> list[Command]:
    """Log a commit before its rows are written, since an entity notes its latest entry."""
    head, log = tables.head, tables.head.log
    before, after = state.records.before, state.records.after
    moves = {name: after[name] for name in ("id", "newer_time", "prior_time")}
    moves = only(
        moves | {"key": after["newer_key"], "former_key": before["newer_key"]}, tally.moved
    )
    moves["new_cell"], entities, wide = tally.new_cell, [], []
    for each, rows in state.entities.items():
        involved = np.zeros(len(rows) + 1, bool)  # ABSENT is the last
        involved[tally.origins[each]] = involved[tally.destinations[each]] = True
        involved = involved[:-1]
        places = np.append(involved.cumsum() - 1, ABSENT)
        moves[f"{each}_from"] = places[tally.origins[each]]
        moves[f"{each}_to"] = places[tally.destinations[each]]
        entities.append(codec.encode(MOVED_ENTITY, _figures(rows), np.flatnonzero(involved)))
        changed = involved | (rows.before["wide_neighbours"] != rows.after["wide_neighbours"])
        is_wide = rows.after["degree"] > 1
        is_noted = is_wide | rosters.is_spilled(rows.after, "members")
        rows.after["changed"][changed] = log.next * is_noted[changed]
        wide.append(rows.numbers[changed & is_wide].astype("<i8"))

    prior, newer = head.totals.prior, head.totals.newer
    records = [newer.shared, newer.records - newer.shared]
    figures = [*records, prior.pairs, newer.pairs, newer.common_pairs]
    header = Header(
        head.sequence, now, side, head.generation, figures, log.bytes, log.last_wide, len(wide[0])
    )
    small = b"".join([orjson.dumps(tuple(header)), b"\n", *(each.data for each in wide)])
    block = bytes(cramjam.zstd.compress(codec.pack(codec.encode(MOVE, moves), *entities), 1))
    put = ("HSET", tables.keys.changes, log.next, small, f"{log.next}:block", block)
    size = len(small) + len(block) + _ENTRY_BYTES
    # A tenth goes at a time, so that few commits look for where to cut.
    trimmed = trim(tables, now, BYTES * 9 // 10 - size) if log.kept + size > BYTES else []
    log.last_wide = log.next if any(map(len, wide)) else log.last_wide
    log.next, log.bytes, log.kept = log.next + 1, log.bytes + size, log.kept + size
    return [*trimmed, put]


def _figures(entities: Rows) -> Table:
    figures = {name: entities.after[name] for name in ("id", "shared")}
    for when, counts in (("", entities.after), ("_before", entities.before)):
        figures |= {name + when: counts[name] for name in ("size", "degree")}
        figures[f"damage{when}"] = damage_of(counts["shared"], counts["squares"])
    return figures


def trim(tables: Tables, now: int, room: float = inf) -> list[Command]:
    """Drop the oldest entries: those past their age, and those that do not fit in `room`."""
    log, numbers = tables.head.log, range(tables.head.log.first, tables.head.log.next)

    def size_from(number: int) -> float:
        found = entry(tables, number)
        is_recent = found and found.header.time > now - DAYS * 86_400_000
        return log.bytes - found.header.offset if found and is_recent else nan

    dropped = numbers[: bisect_left(numbers, True, key=lambda number: size_from(number) <= room)]
    if not dropped:
        return []
    log.first, log.kept = dropped.stop, int(size_from(dropped.stop)) if dropped != numbers else 0
    fields = (field for number in dropped for field in (number, f"{number}:block"))
    return [("HDEL", tables.keys.changes, *fields)]


def entry(tables: Tables, number: int) -> Entry | None:
    """None if the log no longer has it, as for `block`."""
    if not (value := tables.connection.call("HGET", tables.keys.changes, number)):
        return None
    line, _, packed = value.partition(b"\n")
    header = Header(*orjson.loads(line))
    wide = np.frombuffer(packed, "<i8")
    return Entry(header, {"prior": wide[: header.wide_priors], "newer": wide[header.wide_priors :]})


def block(tables: Tables, number: int) -> Block | None:
    if not (value := tables.connection.call("HGET", tables.keys.changes, f"{number}:block")):
        return None
    moves, *sides = codec.unpack(cramjam.zstd.decompress(value))
    entities = (codec.decode(MOVED_ENTITY, each) for each in sides)
    return Block(codec.decode(MOVE, moves), dict(zip(SIDES, entities, strict=True)))
