"""Past snapshots, thinned with age. What a reader would look for is the last to go."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import orjson

from g2audit_stream import times
from g2audit_stream.errors import AuditError, NotFound
from g2audit_stream.queries.snapshot import Snapshot, read_snapshot
from g2audit_stream.store.redis.pinned import Command, PinnedConnection
from g2audit_stream.store.schema import parsed
from g2audit_stream.store.store import Store
from g2audit_stream.store.workers import is_served
from g2audit_stream.tabular import Tabular


class _Tier(NamedTuple):
    """Keeps the last snapshot of each `step` and its extremes, for `span`. Both are in seconds."""

    step: int
    span: int


_TIERS = (_Tier(1, 15 * 60), _Tier(60, 86400), _Tier(30 * 60, 30 * 86400))
_SPAN_MS = _TIERS[-1].span * 1000
_LANDMARKS = 2000  # the most snapshots kept around loads and incidents, and the most gaps
# A worker records at least every 10 seconds.
_GAP_MS = 30_000


@dataclass(frozen=True)
class Gap(Tabular):
    """No snapshot was recorded between these times. `end` is null while that lasts."""

    start: str
    end: str | None


class _Kept(NamedTuple):
    time: int
    packed: bytes
    generation: str
    scores: tuple[float | None, ...]  # whose extremes are kept


def recorded(store: Store) -> Snapshot:
    """The present snapshot, after a change that no worker may be there to record."""
    record(store, snapshot := read_snapshot(store, exact=True))
    return snapshot


def record_if_unserved(store: Store) -> None:
    """After a commit, which stands whether or not this fails."""
    with suppress(AuditError):
        if not is_served(store):
            record(store, read_snapshot(store))


def record(store: Store, snapshot: Snapshot) -> None:
    if snapshot.stream.run:  # the engine never had this state
        return
    new, keys = _kept(snapshot), _tier_keys(store)
    with store.pinned() as connection:
        *steps, before = connection.pipeline(
            [
                *(
                    ("ZRANGEBYSCORE", key, new.time - new.time % (tier.step * 1000), new.time)
                    for tier, key in zip(_TIERS, keys, strict=True)
                ),
                _last_up_to(keys[-1], new.time),
            ]
        )
        known = {packed: _read(packed) for packed in {*before, *(p for s in steps for p in s)}}
        commands: list[Command] = []
        for tier, key, step in zip(_TIERS, keys, steps, strict=True):
            staying = {each.packed for each in _telling([*map(known.__getitem__, step), new])}
            commands += [("ZREM", key, packed) for packed in step if packed not in staying]
            commands.append(("ZADD", key, new.time, new.packed))
            commands.append(("ZREMRANGEBYSCORE", key, "-inf", f"({new.time - tier.span * 1000}"))
        for last in map(known.__getitem__, before):
            if new.time - last.time > _GAP_MS:
                commands += _adding(_gaps_key(store), [(new.time, last.time)])
            if last.generation != new.generation:
                commands += _adding(_landmarks_key(store), [last[:2], new[:2]])
        for key in (_gaps_key(store), _landmarks_key(store)):
            commands.append(("ZREMRANGEBYSCORE", key, "-inf", f"({new.time - _SPAN_MS}"))
        connection.atomically(commands)


def keeping(store: Store, snapshot: Snapshot, moments: Iterable[int]) -> list[Command]:
    """Commands that spare this snapshot from thinning, and the last one up to each moment."""
    with store.pinned() as connection:
        earlier = [each for moment in moments if (each := _at(connection, store, moment))]
    present = [] if snapshot.stream.run else [_kept(snapshot)]
    return _adding(_landmarks_key(store), [each[:2] for each in (*earlier, *present)])


def between(store: Store, since: int | None, until: int | None, limit: int) -> list[Snapshot]:
    """Oldest first. More than `limit` are thinned evenly in time, keeping what tells most."""
    bounds = (since or 0, "+inf" if until is None else until)
    with store.pinned() as connection:
        store.read_head(connection)
        *tiers, landmarks = connection.pipeline(
            ("ZRANGEBYSCORE", key, *bounds) for key in _keys(store)
        )
    found = sorted(map(_read, {packed for tier in (*tiers, landmarks) for packed in tier}))
    if len(found) > limit:
        spared = set(landmarks) if len(landmarks) <= limit // 2 else set()
        thinned = _thinned(found, limit - len(spared))
        found = sorted({*thinned, *(each for each in found if each.packed in spared)})
    return [_unpack(each.packed) for each in found]


def gaps(store: Store, since: int | None, until: int | None) -> list[Gap]:
    """The gaps in the history that overlap that period, the oldest first."""
    with store.pinned() as connection:
        store.read_head(connection)
        now = connection.now()
        ended = connection.call("ZRANGEBYSCORE", _gaps_key(store), since or 0, "+inf", "WITHSCORES")
        last = _at(connection, store, now)
    spans: list[tuple[int, int | None]] = [
        (int(start), int(end)) for start, end in zip(ended[::2], ended[1::2], strict=True)
    ]
    if last and now - last.time > _GAP_MS:
        spans.append((last.time, None))
    return [
        Gap(times.iso(start), None if end is None else times.iso(end))
        for start, end in spans
        if until is None or start < until
    ]


def at(store: Store, moment: int) -> Snapshot:
    """The last snapshot that was kept from `moment` or before."""
    with store.pinned() as connection:
        store.read_head(connection)
        found = _at(connection, store, moment)
    if not found:
        raise NotFound(f"audit {store.audit} has no snapshot from {times.iso(moment)} or before")
    return _unpack(found.packed)


def _at(connection: PinnedConnection, store: Store, moment: int) -> _Kept | None:
    lasts = connection.pipeline(_last_up_to(key, moment) for key in _keys(store))
    return max((_read(packed) for last in lasts for packed in last), default=None)


def _telling(step: Sequence[_Kept]) -> list[_Kept]:
    """A step's snapshots to keep: the last, then each score's lowest, then its highest."""
    chosen = [step[-1]]
    for extreme in (min, max):
        for column in zip(*(each.scores for each in step), strict=True):
            holders = {
                score: each for score, each in zip(column, step, strict=True) if score is not None
            }
            chosen += [holders[extreme(holders)]] if holders else []
    return list(dict.fromkeys(chosen))


def _thinned(found: Sequence[_Kept], limit: int) -> list[_Kept]:
    first, span = found[0].time, found[-1].time - found[0].time + 1

    def in_steps(count: int) -> Iterator[_Kept]:
        for _, step in groupby(found, lambda each: (each.time - first) * count // span):
            yield from _telling(list(step))

    count = limit
    while len(thinned := list(in_steps(count))) > limit and count > 1:
        count = max(1, count * limit // len(thinned) * 19 // 20)
    return thinned[:limit]


def _adding(key: str, entries: Iterable[tuple[int, bytes | int]]) -> list[Command]:
    added: list[Command] = [("ZADD", key, moment, member) for moment, member in entries]
    return [*added, ("ZREMRANGEBYRANK", key, 0, -_LANDMARKS - 1)]


def _last_up_to(key: str, moment: int) -> Command:
    return ("ZREVRANGEBYSCORE", key, moment, "-inf", "LIMIT", 0, 1)


def _tier_keys(store: Store) -> list[str]:
    return [store.keys.of(f"history:{tier.step}") for tier in _TIERS]


def _landmarks_key(store: Store) -> str:
    return store.keys.of("history:landmarks")


def _gaps_key(store: Store) -> str:
    return store.keys.of("history:gaps")


def _keys(store: Store) -> list[str]:
    return [*_tier_keys(store), _landmarks_key(store)]


def _kept(snapshot: Snapshot, packed: bytes | None = None) -> _Kept:
    headline = snapshot.scores.headline
    return _Kept(
        times.parse_time(snapshot.time),
        packed or zlib.compress(orjson.dumps(snapshot)),
        snapshot.generation,
        (headline.precision, headline.recall, snapshot.records.coverage),
    )


def _read(packed: bytes) -> _Kept:
    return _kept(_unpack(packed), packed)


def _unpack(packed: bytes) -> Snapshot:
    return parsed(Snapshot, zlib.decompress(packed))
