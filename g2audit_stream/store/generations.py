"""Build a new generation of tables beside the old, and switch to it in one commit."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from g2audit_stream.errors import AuditError, Conflict
from g2audit_stream.store.codec import Edit
from g2audit_stream.store.lease import Lease
from g2audit_stream.store.redis.pinned import Command, PinnedConnection
from g2audit_stream.store.schema import FORMAT, TABLES, Head, unique
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import LOADER, CommitConflict, Transaction, wait_for_lease

_LEASE_SECONDS = 10.0
_ROWS_PER_WRITE = 100_000
# What Redis 7.0 spends on an entry beside its text. Later servers spend less.
_BYTES_PER_ENTRY = 80


class Staging:
    """`old` reads the audit as it stands, and `new` as the switch will leave it, with `head`."""

    def __init__(self, store: Store, connection: PinnedConnection, generation: str) -> None:
        self._store, self._connection = store, connection
        # This empty commit fails any that a writer with a lapsed lease still has in flight.
        fence = Transaction(store, connection)
        known = (generation, *_generations(fence.head))
        fence.commit(commands=[("SADD", store.keys.generations, *known)])
        self.old = Tables(connection, store.keys, fence.head)
        self.head = fence.head.model_copy(update={"generation": generation}, deep=True)
        self.head.journals, self.head.log.last_wide = [], 0
        self.new = Tables(connection, store.keys, self.head)

    def write(self, edits: Iterable[Edit], progress: Callable[[str], None]) -> None:
        edits = list(edits)
        self._check_headroom(edits)
        total, done = sum(len(edit.fields) for edit in edits), 0
        for table, fields, values, _ in edits:
            for start in range(0, len(fields), _ROWS_PER_WRITE):
                progress(f"Writing to Redis: {done / total:.0%}")
                rows = slice(start, start + _ROWS_PER_WRITE)
                part = Edit(table, fields[rows], values[rows])
                self._connection.pipeline(part.commands(self.new.key(table)))
                done += len(part.fields)

    def switch(self, commands: Iterable[Command] = ()) -> None:
        generations = self._store.keys.generations
        self._connection.call("WATCH", generations)
        transaction = Transaction(self._store, self._connection)
        swept = not self._connection.call("SISMEMBER", generations, self.head.generation)
        if swept or transaction.head.token != self.old.head.token:
            raise CommitConflict
        head = transaction.head = self.head
        head.sequence += 1
        head.format, head.commits = FORMAT, transaction.counter  # the new tables are whole
        transaction.commit(commands=commands)

    def _check_headroom(self, edits: list[Edit]) -> None:
        free = self._store.server.headroom(self._store.keys.head)
        needed = sum(
            len(e.fields.data) + len(e.values.data) + _BYTES_PER_ENTRY * len(e.fields)
            for e in edits
        )
        if free is not None and needed > free:
            raise AuditError(
                f"this needs about {needed / 1e6:,.0f} MB in Redis beside the present state, and "
                f"{free / 1e6:,.0f} MB are free: raise maxmemory. Nothing was changed"
            )


@contextmanager
def staging(store: Store) -> Iterator[Staging]:
    """Commits pause meanwhile. Unless `switch` is called, the audit stays as it was."""
    generation = unique()
    writer_lease = Lease(store, store.keys.writer_lease, _LEASE_SECONDS, LOADER + generation)
    try:
        with store.pinned() as connection:
            wait_for_lease(writer_lease, connection)
            with writer_lease.kept():
                sweep(store)
                yield Staging(store, connection, generation)
                connection.call("UNWATCH")
    except CommitConflict:
        raise Conflict(
            f"audit {store.audit} changed while this process stalled, so nothing was replaced"
        ) from None
    finally:
        with suppress(AuditError):  # a worker sweeps too
            sweep(store, generation)


def sweep(store: Store, *also: str) -> None:
    """Drop replaced tables and those of dead loaders. Works when memory is full."""
    keys = store.keys
    with store.pinned() as connection:
        known = {name.decode() for name in connection.call("SMEMBERS", keys.generations)} | {*also}
        head = Transaction(store, connection).head
        building = (connection.call("GET", keys.writer_lease) or b"").decode().removeprefix(LOADER)
        tables = {keys.table_of(name, table) for name in known - {building} for table in TABLES}
        unused = tables - {keys.table(head, table) for table in TABLES}
        ended = known - {building} - _generations(head)
        if head.format != FORMAT:  # only its migration knows all its tables, and whose they are
            unused = {keys.table_of(name, table) for name in ended for table in TABLES}
            ended = set()
        commands: list[Command] = [("UNLINK", key) for key in unused]
        connection.atomically(commands + [("SREM", keys.generations, name) for name in ended])


def _generations(head: Head) -> set[str]:
    return {head.generation, *(side.generation for side in head.sides.values())}
