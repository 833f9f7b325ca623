"""What each commit moved: the records, from where, to where and under which key.

Alert evidence, what changed, a record's history and the order of findings by recency are read from
it, off the commit path. Entries are numbered from 1. Each is a small header, and a compressed block
of three tables. From `LogState.whole_from` on, it has every change of a record's newer entity.
"""

from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import cramjam
import numpy as np
import orjson
import polars as pl

from g2audit_stream import times
from g2audit_stream.core import rosters
from g2audit_stream.core.columns import ABSENT, Blobs, Table, only, stacked
from g2audit_stream.core.counts import Ints, Mask, damage_of
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.state import Layout, Rows, State, blank_rows
from g2audit_stream.core.tally import Tally
from g2audit_stream.errors import BeyondLog
from g2audit_stream.store import codec
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.schema import Head, LogGap, LoggedLoad, LogState
from g2audit_stream.store.tables import Tables

# Unless a size is set, the log keeps this much, and more if two whole runs need it. A run of
# whole-entity events can move a record twice: out of its old entity, and into the new. One move
# more is room to trim.
BYTES = 64 * 2**20
_MOVES_PER_RECORD = {None: 3, "record": 3, "entity": 5}
_LEAST_MOVES = 8  # an entry counts as at least this many, to pay for its header
_LOAD_MOVES = 2**15  # in each block of a load
_LOADS = 200  # the log keeps no more loads than this, since the head lists them
_ENTRY_BYTES = 100  # what Redis spends on one, beside its values
_ENTRIES_AT_ONCE = 50

MOVE: Layout = {
    "id": b"",
    # Rows of the block's entities.
    **{f"{side}_{end}": ABSENT for side in SIDES for end in ("from", "to")},
    "new_cell": 0,
    "key": b"",  # on the newer side
    "former_key": b"",
    "newer_time": -1,
    "prior_time": -1,
    "returned": 0,  # 1 if the newer side lacked it, but had had it before
}
MOVED_ENTITY: Layout = {
    "id": b"",
    "shared": 0,
    **{f"{name}{when}": 0 for name in ("size", "degree", "damage") for when in ("", "_before")},
}

_GAPS: dict[LogGap, str] = {
    "limits": "as change_log_size and change_log_age allow no more",
    "load": "when the newer side was first loaded",
    "repair": "when damage to the audit was repaired",
    "migration": "when the audit was migrated",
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
    moves: int  # those of all earlier entries
    load: bool  # it is a load's entry or a gap's, with at most the newer side's ids and keys


class Entry(NamedTuple):
    header: Header
    wide: dict[Side, Ints]  # the numbers of the entities that it changed and left wide


class Block(NamedTuple):
    moves: Table
    entities: dict[Side, Table]


def append(tables: Tables, side: Side, now: int, state: State, tally: Tally) -> list[Command]:
    """Log a commit before its rows are written, since an entity notes its latest entry."""
    log, wide = tables.head.log, []
    for each, rows in state.entities.items():
        changed = _involved(each, state, tally)
        changed |= rows.before["wide_neighbours"] != rows.after["wide_neighbours"]
        is_wide = rows.after["degree"] > 1
        is_noted = is_wide | rosters.is_spilled(rows.after, "members")
        rows.after["changed"][changed] = log.next * is_noted[changed]
        wide.append(rows.numbers[changed & is_wide].astype("<i8"))

    block = packed(*_encoded(state, tally))
    stored, put = log.model_copy(), _put(tables, side, now, block, len(tally.moved), wide)
    return [*trim(tables, now, stored), put] if _is_over(tables.head, log.kept, log.held) else [put]


def block_of(state: State, tally: Tally) -> Block:
    """What `append` would log."""
    return stacked_blocks([codec.pack(*_encoded(state, tally))])


def _encoded(state: State, tally: Tally) -> list[Blobs]:
    before, after = state.records.before, state.records.after
    moves = {name: after[name] for name in ("id", "newer_time", "prior_time")}
    moves |= {"key": after["newer_key"], "former_key": before["newer_key"]}
    moves["returned"] = (before["newer"] == 0) & (after["newer"] != 0) & (before["seen"] >= 0)
    moves = only(moves, tally.moved)
    moves["new_cell"], entities = tally.new_cell, []
    for side, rows in state.entities.items():
        involved = _involved(side, state, tally)
        places = np.append(involved.cumsum() - 1, ABSENT)
        moves[f"{side}_from"] = places[tally.origins[side]]
        moves[f"{side}_to"] = places[tally.destinations[side]]
        entities.append(codec.encode(MOVED_ENTITY, _figures(rows), np.flatnonzero(involved)))
    return [codec.encode(MOVE, moves), *entities]


def _involved(side: Side, state: State, tally: Tally) -> Mask:
    involved = np.zeros(len(state.entities[side]) + 1, bool)  # ABSENT is the last
    involved[tally.origins[side]] = involved[tally.destinations[side]] = True
    return involved[:-1]


def load_blocks(moves: pl.DataFrame) -> Iterator[tuple[bytes, int]]:
    """Encode a load's moves as blocks, each with its number of moves.

    The columns are `record`, `before`, `after`, `before_key` and `after_key`.
    """
    return ((_load_block(part), len(part)) for part in moves.iter_slices(_LOAD_MOVES))


def append_load(tables: Tables, now: int, blocks: Sequence[tuple[int, int]]) -> list[Command]:
    """Log a load whose blocks are already stored. `blocks` has the bytes and moves of each."""
    log = tables.head.log
    if log.size is not None and sum(size for size, _ in blocks) > log.size:
        return note_gap(tables, now, "limits")
    stored = log.model_copy()
    log.loads = [*log.loads, LoggedLoad(log.next, log.next + len(blocks), tables.head.generation)]
    puts = [_put(tables, "newer", now, *each) for each in blocks]
    return [*trim(tables, now, stored), *puts]


def block_place(tables: Tables, number: int) -> tuple[str, str | int]:
    """The key and field of a block. A load's are too large for one commit, so they lie apart."""
    for load in tables.head.log.loads:
        if load.first <= number < load.end:
            return tables.keys.changes_of(load.generation), number - load.first
    return tables.keys.changes, f"{number}:block"


def note_gap(tables: Tables, now: int, gap: LogGap) -> list[Command]:
    """The newer side changes in ways that are not logged. An empty entry stands for them."""
    log, none = tables.head.log, Blobs.blank(0)
    put = _put(tables, "newer", now, packed(none, none, none), 0)
    log.whole_from, log.whole_since, log.gap = log.next, now + 1, gap
    return [put]


def _load_block(moves: pl.DataFrame) -> bytes:
    ends = Blobs.from_series(pl.concat([moves["before"], moves["after"]]))
    ids, places = ends.distinct()
    rows = blank_rows(MOVE, len(moves))
    rows["newer_from"], rows["newer_to"] = np.where(ends.lengths, places, ABSENT).reshape(2, -1)
    for name, column in (("id", "record"), ("key", "after_key"), ("former_key", "before_key")):
        rows[name] = Blobs.from_series(moves[column])
    entities = codec.encode(MOVED_ENTITY, blank_rows(MOVED_ENTITY, len(ids)) | {"id": ids})
    return packed(codec.encode(MOVE, rows), Blobs.blank(0), entities)


def packed(*tables: Blobs) -> bytes:
    return bytes(cramjam.zstd.compress(codec.pack(*tables), 1))


def _put(
    tables: Tables, side: Side, now: int, block: bytes | int, moves: int, wide: Sequence[Ints] = ()
) -> Command:
    """`block` is only its size if it lies apart. Only a commit has `wide` entities, by side."""
    head, log = tables.head, tables.head.log
    prior, newer = head.totals.prior, head.totals.newer
    records = [newer.shared, newer.records - newer.shared]
    header = Header(
        sequence=head.sequence,
        time=now,
        side=side,
        generation=head.generation,
        before=[*records, prior.pairs, newer.pairs, newer.common_pairs],
        offset=log.bytes,
        previous=log.last_wide,
        wide_priors=len(wide[0]) if wide else 0,
        moves=log.moves,
        load=not wide,
    )
    small = b"".join([orjson.dumps(tuple(header)), b"\n", *(each.data for each in wide)])
    put: Command = ("HSET", tables.keys.changes, log.next, small)
    if isinstance(block, bytes):
        put, block = (*put, f"{log.next}:block", block), len(block)
    size, moves = len(small) + block + _ENTRY_BYTES, max(moves, _LEAST_MOVES)
    log.last_wide = log.next if any(map(len, wide)) else log.last_wide
    log.next, log.bytes, log.kept = log.next + 1, log.bytes + size, log.kept + size
    log.moves, log.held = log.moves + moves, log.held + moves
    log.most_records = max(log.most_records, prior.records + newer.records - newer.shared)
    return put


def _figures(entities: Rows) -> Table:
    figures = {name: entities.after[name] for name in ("id", "shared")}
    for when, counts in (("", entities.after), ("_before", entities.before)):
        figures |= {name + when: counts[name] for name in ("size", "degree")}
        figures[f"damage{when}"] = damage_of(counts["shared"], counts["squares"])
    return figures


def _is_over(head: Head, size: float, moves: float) -> bool:
    log = head.log
    if log.size is not None:
        return size > log.size
    return size > BYTES and moves > _MOVES_PER_RECORD[head.sides["newer"].form] * log.most_records


def trim(tables: Tables, now: int, stored: LogState | None = None) -> list[Command]:
    """Drop the oldest entries: those past their age, and those that do not fit.

    Entries that were added to the head since it was as `stored` stay.
    """
    log = tables.head.log
    stored = stored or log
    numbers = range(log.first, stored.next)
    # A tenth goes at a time, so that few commits look for where to cut.
    spare = 10 / 9 if _is_over(tables.head, log.kept, log.held) else 1

    def stays(number: int) -> bool:
        if any(number < load.end for load in log.loads[:-_LOADS]):
            return False
        if not (found := entry(tables, number)) or found.header.time <= now - log.age:
            return False
        size, moves = log.bytes - found.header.offset, log.moves - found.header.moves
        return not _is_over(tables.head, size * spare, moves * spare)

    dropped = numbers[: bisect_left(numbers, True, key=stays)]
    if not dropped:
        return []
    size, moves = log.bytes - stored.bytes, log.moves - stored.moves
    if dropped != numbers and (kept := entry(tables, dropped.stop)):
        size, moves = log.bytes - kept.header.offset, log.moves - kept.header.moves
    if dropped.stop > log.whole_from:
        last = entry(tables, dropped[-1])
        since = last.header.time if last else now
        log.whole_from, log.whole_since, log.gap = dropped.stop, since + 1, "limits"
    log.first, log.kept, log.held = dropped.stop, size, moves
    fields: dict[str, list[str | int]] = {tables.keys.changes: [*dropped]}
    for key, field in (block_place(tables, number) for number in dropped):
        fields.setdefault(key, []).append(field)
    log.loads = [load for load in log.loads if load.end > log.first]
    return [("HDEL", key, *own) for key, own in fields.items()]


def beyond(log: LogState) -> BeyondLog:
    since = times.iso(log.whole_since)
    return BeyondLog(f"the change log goes back only to {since}, {_GAPS[log.gap]}")


def first_since(tables: Tables, moment: int) -> int:
    """The first entry of that moment or later."""
    log = tables.head.log
    if moment < log.whole_since:
        raise beyond(log)

    def is_later(number: int) -> bool:
        return not (found := entry(tables, number)) or found.header.time >= moment

    return log.whole_from + bisect_left(range(log.whole_from, log.next), True, key=is_later)


def entry(tables: Tables, number: int) -> Entry | None:
    """Read one entry, or None if the log no longer has it."""
    return next(entries(tables, [number]))


def entries(tables: Tables, numbers: Sequence[int]) -> Iterator[Entry | None]:
    for at in range(0, len(numbers), _ENTRIES_AT_ONCE):
        asked = numbers[at : at + _ENTRIES_AT_ONCE]
        for value in tables.connection.call("HMGET", tables.keys.changes, *asked):
            yield _parsed(value) if value else None


def _parsed(value: bytes) -> Entry:
    line, _, packed = value.partition(b"\n")
    header = Header(*orjson.loads(line))
    wide = np.frombuffer(packed, "<i8")
    return Entry(header, {"prior": wide[: header.wide_priors], "newer": wide[header.wide_priors :]})


def stacked_blocks(
    blocks: Sequence[bytes], sides: Sequence[Side] = SIDES, names: Container[str] | None = None
) -> Block:
    """Unpacked blocks as one, since decoding costs as much for a few rows as for a thousand.

    An entity has a row for each block, with only its `names`. A move's `block` says which it is in.
    """
    parts = [codec.unpack(block) for block in blocks] or [[Blobs.blank(0)] * 3]
    moved, *tables = zip(*parts, strict=True)
    moves, entities = codec.decode(MOVE, stacked(moved)), {}
    moves["block"] = np.arange(len(parts)).repeat([*map(len, moved)])
    for side in sides:
        own = tables[SIDES.index(side)]
        entities[side] = codec.decode(MOVED_ENTITY, stacked(own), names)
        starts = np.cumsum([0, *map(len, own)])[moves["block"]]
        for name in (f"{side}_from", f"{side}_to"):
            moves[name] = np.where(moves[name] == ABSENT, ABSENT, moves[name] + starts)
    return Block(moves, entities)
