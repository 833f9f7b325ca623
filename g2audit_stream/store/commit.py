"""The checked commit: all of a change, on condition that nobody has committed since it was read."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import orjson

from g2audit_stream.errors import Loading, Unavailable
from g2audit_stream.store.head import Head, unique
from g2audit_stream.store.lease import Lease
from g2audit_stream.store.link import Command, Link
from g2audit_stream.store.store import Store

if TYPE_CHECKING:  # reading a snapshot imports this module, and does without Polars
    from g2audit_stream.store.edit import Edit

T = TypeVar("T")

TURN_SECONDS = 5.0
LOADER = "loader:"  # begins the name under which a load holds the turn
_WAIT_SECONDS = 30.0


class Overtaken(Exception):
    """Somebody else committed first, and nothing was written."""


class Transaction:
    """Reads through `link` are checked by the commit. Change `head` in place before it."""

    def __init__(self, store: Store, link: Link) -> None:
        self.store, self.link = store, link
        _, stored = link.pipeline([("WATCH", store.keys.head), ("GET", store.keys.head)])
        self.head: Head = store.parse_head(stored)

    def commit(
        self,
        edits: Iterable["Edit"] = (),
        commands: Iterable[Command] = (),
        on_sent: Callable[[], object] = lambda: None,
    ) -> None:
        head, keys = self.head, self.store.keys
        head.token = unique()
        if head.taps:
            edits = list(edits)
            journal = orjson.dumps([edit.to_lists() for edit in edits])
            commands = [*commands, *(("RPUSHX", keys.of(tap), journal) for tap in head.taps)]
        writes = chain(
            chain.from_iterable(edit.commands(keys.table(head, edit.table)) for edit in edits),
            commands,
            [("SET", keys.head, head.model_dump_json())],
        )
        if self.link.atomically(writes, on_sent) is None:
            raise Overtaken


def committing(store: Store, work: Callable[[Transaction], T], seconds: float = TURN_SECONDS) -> T:
    """Run `work` in the audit's turn, held for `seconds` at most, and again if it is overtaken."""
    turn = Lease(store, store.keys.turn, seconds)
    try:
        while True:
            with suppress(Overtaken), store.link() as link:
                wait_for_turn(turn, link)
                result = work(Transaction(store, link))
                link.call("UNWATCH")
                return result
    finally:
        turn.release()


def wait_for_turn(turn: Lease, link: Link) -> None:
    audit, deadline = turn.store.audit, time.monotonic() + _WAIT_SECONDS
    while (holder := turn.holder_after_taking(link)) != turn.name:
        if holder.startswith(LOADER):
            raise Loading(f"a side of audit {audit} is being replaced: try again when that ends")
        if time.monotonic() > deadline:
            raise Unavailable(f"audit {audit} is busy with other writers: try again")
        time.sleep(0.002)
