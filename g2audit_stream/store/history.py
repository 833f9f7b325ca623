"""Past snapshots, thinned with age so that 30 days fit in a few megabytes."""

import zlib
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter

from g2audit_stream import times
from g2audit_stream.errors import NotFound
from g2audit_stream.store.link import Command
from g2audit_stream.store.snapshot import Snapshot
from g2audit_stream.store.store import Store


class _Tier(NamedTuple):
    """Keeps the last snapshot of each `step`, for `span`. Both are in seconds."""

    step: int
    span: int


_TIERS = (_Tier(1, 15 * 60), _Tier(60, 86400), _Tier(30 * 60, 30 * 86400))


def record(store: Store, snapshot: Snapshot) -> None:
    at, packed = times.parse_time(snapshot.time), zlib.compress(orjson.dumps(snapshot))

    def commands() -> Iterator[Command]:
        for tier, key in zip(_TIERS, _keys(store), strict=True):
            yield ("ZREMRANGEBYSCORE", key, at - at % (tier.step * 1000), at)
            yield ("ZADD", key, at, packed)
            yield ("ZREMRANGEBYSCORE", key, "-inf", f"({at - tier.span * 1000}")

    with store.link() as link:
        link.atomically(commands())


def between(store: Store, since: int | None, until: int | None, limit: int) -> list[Snapshot]:
    """Oldest first. More than `limit` are thinned evenly in time, keeping the last."""
    bounds = (since or 0, "+inf" if until is None else until)
    with store.link() as link:
        store.read_head(link)
        tiers = link.pipeline(("ZRANGEBYSCORE", key, *bounds, "WITHSCORES") for key in _keys(store))
    found = sorted(
        {
            int(at): packed
            for tier in tiers
            for packed, at in zip(tier[::2], tier[1::2], strict=True)
        }.items()
    )
    if len(found) > limit:
        first, span = found[0][0], found[-1][0] - found[0][0] + 1
        found = list({(at - first) * limit // span: (at, packed) for at, packed in found}.values())
    return [_unpack(packed) for _, packed in found]


def at(store: Store, moment: int) -> Snapshot:
    """The last snapshot that was kept from `moment` or before."""
    with store.link() as link:
        store.read_head(link)
        tiers = link.pipeline(
            ("ZREVRANGEBYSCORE", key, moment, "-inf", "LIMIT", 0, 1) for key in _keys(store)
        )
    if not any(tiers):
        raise NotFound(f"audit {store.audit} has no snapshot from {times.iso(moment)} or before")
    return max((_unpack(tier[0]) for tier in tiers if tier), key=lambda snapshot: snapshot.time)


def _keys(store: Store) -> list[str]:
    return [store.keys.of(f"history:{tier.step}") for tier in _TIERS]


def _unpack(packed: bytes) -> Snapshot:
    return _adapter().validate_json(zlib.decompress(packed))


@cache
def _adapter() -> TypeAdapter[Snapshot]:
    return TypeAdapter(Snapshot)
