"""Rewrite what is stored, to take ids out of it: the change log's blocks, and JSON values."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import orjson
import polars as pl

from g2audit_stream.core.columns import Blobs, stacked
from g2audit_stream.core.ids import PART
from g2audit_stream.errors import Unavailable
from g2audit_stream.store import change_log, codec, log_frames
from g2audit_stream.store.change_log import MOVE, MOVED_ENTITY
from g2audit_stream.store.redis.pinned import Command, PinnedConnection
from g2audit_stream.store.schema import unique
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import Transaction, committing

# From the name of the nearest field that holds a text, and that text, to what replaces it.
Redact = Callable[[str, str], str]

_DECODED_BYTES = 2**23  # at a time


def logged(store: Store, wanted: pl.Expr) -> pl.DataFrame:
    """The log's moves that are `wanted`, those from before a gap too."""
    return pl.concat(log_frames.frame_of(blocks).filter(wanted) for blocks in _blocks(store))


def logged_entities(store: Store, wanted: pl.Expr) -> pl.DataFrame:
    """Each `wanted` `entity` and its `entry`, which keeps it after its moves are dropped."""
    found = []
    for blocks in _blocks(store):
        tables = [(n, rows) for n, block in blocks for rows in codec.unpack(block)[1:]]
        ids = codec.decode(MOVED_ENTITY, stacked([Blobs.blank(0), *(t for _, t in tables)]), ["id"])
        entry = np.array([n for n, _ in tables], int).repeat([len(t) for _, t in tables])
        frame = pl.DataFrame({"entry": entry, "entity": ids["id"].text_series()})
        found.append(frame.filter(wanted))
    return pl.concat(found)


def _blocks(store: Store) -> Iterator[list[tuple[int, bytes]]]:
    """The whole log, in parts. There is always at least one."""
    with store.pinned() as connection:
        tables = Tables(connection, store.keys, store.read_head(connection))
        log, blocks, size = tables.head.log, [], 0
        for number, block in log_frames.unpacked(tables, range(log.first, log.next)):
            blocks.append((number, block))
            if (size := size + len(block)) > _DECODED_BYTES:
                yield blocks
                blocks, size = [], 0
    yield blocks


def rewrite_log(
    store: Store, entries: Sequence[int], records: Collection[str], renamed: Mapping[str, str]
) -> None:
    """Drop the records' moves from those entries, and give entities other ids."""
    # A record that stood alone was its own entity.
    renamed = {**renamed, **{record + end: "" for record in records for end in ("", PART)}}

    def rewrite(number: int, transaction: Transaction) -> None:
        for _, block in log_frames.unpacked(Tables.of(transaction), range(number, number + 1)):
            moves, *sides = codec.unpack(block)
            kept = np.array([id_ not in records for id_ in codec.decode(MOVE, moves)["id"].texts()])
            entities = [codec.decode(MOVED_ENTITY, rows) for rows in sides]
            for rows in entities:
                rows["id"] = Blobs.of(renamed.get(id_, id_) for id_ in rows["id"].texts())
            encoded = (codec.encode(MOVED_ENTITY, rows) for rows in entities)
            block = change_log.packed(moves[kept.astype(bool)], *encoded)
            transaction.head.log.rewrites += 1
            place = change_log.block_place(Tables.of(transaction), number)
            transaction.commit([("HSET", *place, block)])

    for number in entries:
        committing(store, partial(rewrite, number))


def rewrite_json(store: Store, keys: Sequence[str], redact: Redact, token: str) -> None:
    """Redact the keys' JSON values in one transaction. Any change also renews the `token` key."""
    while True:
        with store.pinned() as connection:
            connection.call("WATCH", *keys)
            writes = [write for key in keys for write in _rewritten(connection, key, redact)]
            renewal = [("SET", token, unique())] * bool(writes)
            if connection.atomically([*writes, *renewal]) is not None:
                return


def json_texts(store: Store, keys: Sequence[str]) -> set[tuple[str, str]]:
    """Each field and text that `rewrite_json` would offer to be redacted."""
    found = set()

    def note(field: str, text: str) -> str:
        found.add((field, text))
        return text

    with store.pinned() as connection:
        for key in keys:
            list(_rewritten(connection, key, note))
    return found


def _rewritten(connection: PinnedConnection, key: str, redact: Redact) -> Iterator[Command]:
    kind = connection.call("TYPE", key)
    places: list[tuple[Command, bytes]] = []
    if kind == b"string":
        places = [(("SET", key), connection.call("GET", key) or b"")]
    elif kind == b"list":
        values = connection.call("LRANGE", key, 0, -1)
        places = [(("LSET", key, at), value) for at, value in enumerate(values)]
    elif kind == b"hash":
        found = connection.call("HGETALL", key)
        places = [(("HSET", key, at), v) for at, v in zip(found[::2], found[1::2], strict=True)]
    for place, stored in places:
        value = orjson.loads(stored) if stored.startswith(b"{") else None
        if (redacted := _redacted(value, "", redact)) != value:
            yield (*place, orjson.dumps(redacted))


def _redacted(value: Any, field: str, redact: Redact) -> Any:
    if isinstance(value, dict):
        return {redact(f"{field} key", k): _redacted(v, k, redact) for k, v in value.items()}
    if isinstance(value, list):
        return [_redacted(each, field, redact) for each in value]
    return redact(field, value) if isinstance(value, str) else value


def rewrite_files(store: Store) -> None:
    """Redis's append-only file has every old command until it is rewritten. Wait for that."""

    def idle() -> bytes:
        while re.search(rb"aof_rewrite_\w+:1\b", info := store.call("INFO", "persistence")):
            time.sleep(0.02)
        return bytes(info)

    idle()  # a rewrite that is under way may have begun too early
    store.call("BGREWRITEAOF")
    if b"aof_last_bgrewrite_status:ok" not in idle():
        raise Unavailable("Redis could not rewrite its files, which still hold the ids: try again")
