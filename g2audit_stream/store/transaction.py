"""The checked commit: all of a change, on condition that nobody has committed since it was read."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import orjson

from g2audit_stream.errors import Loading, Torn, Unavailable
from g2audit_stream.store.head import Head, unique
from g2audit_stream.store.lease import Lease
from g2audit_stream.store.redis.pinned import Command, PinnedConnection, milliseconds
from g2audit_stream.store.store import Store

if TYPE_CHECKING:  # reading a snapshot imports this module, and does without Polars
    from g2audit_stream.store.edit import Edit

T = TypeVar("T")

WRITER_SECONDS = 5.0
LOADER = "loader:"  # begins the name under which a load holds the turn
TORN = "Redis applied half a commit from its log, so the tables have to be rebuilt"
_WAIT_SECONDS = 30.0


class CommitConflict(Exception):
    """Somebody else committed first, and nothing was written."""


class Transaction:
    """Reads through `link` are checked by the commit. Change `head` in place before it."""

    def __init__(
        self, store: Store, connection: PinnedConnection, writer_lease: Lease | None = None
    ) -> None:
        """With a `turn`, wait for it first, and give it up in the commit."""
        self.store, self.connection, self._writer_lease = store, connection, writer_lease
        self.committed = False
        keys = store.keys
        reads: list[Command] = [("WATCH", keys.head), ("MGET", keys.head, keys.commits), ("TIME",)]
        replies = (
            wait_for_lease(writer_lease, connection, reads)
            if writer_lease
            else connection.pipeline(reads)
        )
        _, (stored, counter), clock = replies
        self.head: Head = store.parse_head(stored)
        self.counter = int(counter or 0)
        self.now = milliseconds(clock)

    def check_whole(self) -> None:
        if self.counter != self.head.commits:
            raise Torn(f"audit {self.store.audit} waits for a repair: {TORN}")

    def commit(
        self,
        edits: Iterable["Edit"] = (),
        commands: Iterable[Command] = (),
        on_sent: Callable[[], object] = lambda: None,
    ) -> None:
        head, keys = self.head, self.store.keys
        head.token, head.commits = unique(), head.commits + 1
        if head.taps:
            edits = list(edits)
            journal = orjson.dumps([edit.to_lists() for edit in edits])
            commands = [*commands, *(("RPUSHX", keys.of(tap), journal) for tap in head.taps)]
        writes: Iterable[Command | bytes] = chain(
            # Redis can replay the first part of a commit from a torn log. The counter is raised
            # first and the head is written last, so the two then differ.
            [("INCR", keys.commits)],
            chain.from_iterable(edit.commands(keys.table(head, edit.table)) for edit in edits),
            commands,
            [("SET", keys.head, head.model_dump_json())],
            [self._writer_lease.releasing] if self._writer_lease else [],
        )
        if self.connection.atomically(writes, on_sent) is None:
            raise CommitConflict
        self.committed = True


def whole_head(store: Store) -> Head:
    """The head, without taking the turn. Raises `Torn` unless the tables agree with it."""
    with store.pinned() as connection:
        transaction = Transaction(store, connection)
        transaction.check_whole()
        connection.call("UNWATCH")
    return transaction.head


def committing(
    store: Store, work: Callable[[Transaction], T], seconds: float = WRITER_SECONDS
) -> T:
    """Run `work` in the audit's turn, held for `seconds` at most, and again if it is overtaken."""
    writer_lease = Lease(store, store.keys.writer_lease, seconds)
    transaction = None
    try:
        while True:
            with suppress(CommitConflict), store.pinned() as connection:
                transaction = Transaction(store, connection, writer_lease)
                transaction.check_whole()
                result = work(transaction)
                if not transaction.committed:
                    connection.call("UNWATCH")
                return result
    finally:
        if not (transaction and transaction.committed):
            writer_lease.release()


def wait_for_lease(
    writer_lease: Lease, connection: PinnedConnection, reads: Sequence[Command] = ()
) -> list[Any]:
    """The replies to `reads`, made in the turn. If it is free, they share its round trip."""
    audit, deadline = writer_lease.store.audit, time.monotonic() + _WAIT_SECONDS
    holder, *replies = connection.pipeline([writer_lease.taking, *reads])
    if holder.decode() == writer_lease.name:
        return replies
    while holder.decode() != writer_lease.name:
        if holder.decode().startswith(LOADER):
            raise Loading(f"a side of audit {audit} is being replaced: try again when that ends")
        if time.monotonic() > deadline:
            raise Unavailable(f"audit {audit} is busy with other writers: try again")
        time.sleep(0.002)
        holder = connection.call(*writer_lease.taking)
    return connection.pipeline([("UNWATCH",), *reads])[1:]
