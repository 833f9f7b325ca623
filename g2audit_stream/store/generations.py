"""Build a new generation of tables beside the old, and switch to it in one commit."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from math import ceil

from g2audit_stream.core.sides import Side
from g2audit_stream.errors import AuditError, Conflict
from g2audit_stream.store import breakdowns, touched
from g2audit_stream.store.codec import Edit
from g2audit_stream.store.keys import BUCKETED, TABLES
from g2audit_stream.store.lease import Lease
from g2audit_stream.store.redis.pinned import Command, PinnedConnection
from g2audit_stream.store.schema import FORMAT, Building, Head, unique
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.transaction import (
    LOADER,
    CommitConflict,
    Transaction,
    being_replaced,
    wait_for_lease,
)

_LEASE_SECONDS = 10.0
# Redis may wait for its disk after each command, so a load's are so many times as large.
_COMMAND_TIMES = 5
# What Redis 7.0 spends on an entry beside its text. Later servers spend less.
_BYTES_PER_ENTRY = 80
# Redis writes and scans a hash of this size within the processor's cache, twice as fast as a larger
# one. But a batch takes a command for each bucket, so their number has a limit.
_BUCKET_ROWS, _MOST_BUCKETS = 2**16, 512


class Staging:
    """`old` reads the audit as it stands, and `new` as the switch will leave it, with `head`.

    Commits go on meanwhile, and note what they touch. Only an audit that none could change anyway,
    being torn or in an earlier format, `is_paused` throughout.
    """

    def __init__(
        self, store: Store, connection: PinnedConnection, building: Building, stack: ExitStack
    ) -> None:
        self.store, self.building, self._connection = store, building, connection
        self._stack, self._changes = stack, list[Callable[[Head], None]]()
        self._writer, self._writing = stack.enter_context(ThreadPoolExecutor(1)), Future[object]()
        self._writing.set_result(None)
        with ExitStack() as pause:
            fence = self._pause(pause, LOADER * self._is_stopped(Transaction(store, connection)))
            self.is_paused, self.is_torn = (
                self._is_stopped(fence),
                fence.counter != fence.head.commits,
            )
            fence.head.building = None if self.is_paused else building
            known = (building.generation, *_generations(fence.head))
            notes = ("RPUSH", store.keys.table_of(building.generation, touched.TABLE), "")
            # This also fails any commit that a writer with a lapsed lease still has in flight.
            fence.commit(commands=[("SADD", store.keys.generations, *known), notes])
            if self.is_paused:
                stack.enter_context(pause.pop_all())
        self.begin_at(fence.head)

    def begin_at(self, head: Head) -> None:
        """The new tables are built from the old ones as they were at this head."""
        self.began, self.old = head, Tables(self._connection, self.store.keys, head)
        self.now = self._connection.now()
        self.head = self._changed(head)
        self.new = Tables(self._connection, self.store.keys, self.head)

    def change(self, change: Callable[[Head], None]) -> None:
        """Apply `change` to the new head, and again at the switch, since commits continue."""
        self._changes.append(change)
        change(self.head)

    def make_room(self, rows: int, parts: int) -> None:
        """Choose the buckets, for the audit's records or so many `rows`, whichever are more.

        Each of the `parts` in which they are written gets whole buckets.
        """
        totals, parts = self.began.totals, min(parts, _MOST_BUCKETS)
        rows = max(rows, totals.prior.records, totals.newer.records, 1)
        buckets = parts * min(ceil(rows / parts / _BUCKET_ROWS), _MOST_BUCKETS // parts)
        self.change(lambda head: setattr(head, "buckets", buckets))
        self._connection.call("SET", self.new.key("buckets"), buckets)  # for a sweep

    def write(self, edits: Iterable[Edit], times: float = 1) -> None:
        """Start writing in the background, if Redis has room for `times` the edits."""
        edits = [Edit(*edit[:3]) for edit in edits if edit.fields]  # there is nothing to remove
        self.wait()
        self._check_headroom(edits, times)
        commands = chain.from_iterable(self.new.storing(edit, _COMMAND_TIMES) for edit in edits)
        self._writing = self._writer.submit(self._connection.pipeline, commands)

    def wait(self) -> None:
        """Wait for the background write, so that the connection is free again."""
        self._writing.result()

    def clear(self, table: str) -> None:
        self.wait()
        self._connection.call("UNLINK", *map(partial(self.new.key, table), self.new.buckets(table)))

    def follow(self) -> None:
        """Have `old` read the present tables, as they are numbered now."""
        self.wait()
        self.old.head = self.store.read_head(self._connection)

    def pause(self) -> None:
        """Writers wait from now until the switch."""
        self.wait()
        if not self.is_paused:
            self._pause(self._stack, "")
            self.follow()

    def switch(self, commands: Callable[[], Iterable[Command]]) -> None:
        """Commit the new generation, after `pause`. `commands` is called once `head` is final."""
        notes, built = self.new.key(touched.TABLE), self.head
        self._connection.call("WATCH", notes)  # any sweep of the new tables takes these too
        transaction = Transaction(self.store, self._connection)
        swept = not self._connection.call("EXISTS", notes)
        was_given_up = not self.is_paused and transaction.head.building != self.building
        if swept or was_given_up or transaction.head.token != self.old.head.token:
            raise CommitConflict
        self.is_torn |= transaction.counter != transaction.head.commits
        self.now = transaction.now
        head = self.head = self.new.head = transaction.head = self._changed(transaction.head)
        head.totals, head.renumbered = built.totals, built.renumbered
        head.attributes.names = built.attributes.names
        head.sequence += 1
        head.format, head.commits = FORMAT, transaction.counter  # the new tables are whole
        outdated = [("UNLINK", notes), breakdowns.erasing(self.store)]
        transaction.commit([*commands(), *outdated])

    def _changed(self, old: Head) -> Head:
        head = old.model_copy(update={"generation": self.building.generation}, deep=True)
        head.journals, head.building, head.log.last_wide = [], None, 0
        for change in self._changes:
            change(head)
        return head

    def _pause(self, stack: ExitStack, prefix: str) -> Transaction:
        name = prefix + self.building.generation
        lease = Lease(self.store, self.store.keys.writer_lease, _LEASE_SECONDS, name)
        wait_for_lease(lease, self._connection)
        stack.enter_context(lease.kept())
        return Transaction(self.store, self._connection)

    @staticmethod
    def _is_stopped(transaction: Transaction) -> bool:
        return transaction.counter != transaction.head.commits or transaction.head.format != FORMAT

    def _check_headroom(self, edits: list[Edit], times: float) -> None:
        free = self.store.server.headroom(self.store.keys.head)
        needed = times * sum(
            len(e.fields.data) + len(e.values.data) + _BYTES_PER_ENTRY * len(e.fields)
            for e in edits
        )
        if free is not None and needed > free:
            raise AuditError(
                f"this needs at least {needed / 1e6:,.0f} MB more in Redis, and "
                f"{free / 1e6:,.0f} MB are free: raise maxmemory, or give Kvrocks more disk. "
                "Nothing was changed"
            )


@contextmanager
def staging(store: Store, side: Side | None = None, *, rereads: bool = False) -> Iterator[Staging]:
    """Unless `switch` is called, the audit stays as it was. For the arguments, see `Building`."""
    building = Building(generation=unique(), side=side, rereads=rereads)
    lease = Lease(store, store.keys.builder_lease, _LEASE_SECONDS, building.generation)
    while (holder := store.call(*lease.taking)) != lease.name.encode():
        if store.call("GET", lease.key) == holder:
            raise being_replaced(store.audit)
        time.sleep(0.02)  # the lease is free, but held back for a process that was refused it
    try:
        with store.pinned() as connection, lease.kept():
            sweep(store)
            with ExitStack() as stack:
                yield Staging(store, connection, building, stack)
            connection.call("UNWATCH")
    except CommitConflict:
        raise Conflict(
            f"audit {store.audit} changed while this process stalled, so nothing was replaced"
        ) from None
    finally:
        with suppress(AuditError):  # a worker sweeps too
            sweep(store, building.generation)


def sweep(store: Store, *also: str) -> None:
    """Drop replaced tables and those of dead loaders. Works when memory is full."""
    while not _swept(store, also):
        pass


def _swept(store: Store, also: Iterable[str]) -> bool:
    """Drop the unused tables. Return False if a commit came in between, so it must be retried."""
    keys = store.keys
    with store.pinned() as connection:
        known = {name.decode() for name in connection.call("SMEMBERS", keys.generations)} | {*also}
        head = Transaction(store, connection).head
        building = (connection.call("GET", keys.builder_lease) or b"").decode()
        tables = {keys.table_of(name, table) for name in known - {building} for table in TABLES}
        unused = tables - {keys.table(head, table) for table in TABLES}
        ended = known - {building} - _generations(head)
        if head.format != FORMAT:  # only its migration knows all its tables, and whose they are
            unused = {keys.table_of(name, table) for name in ended for table in TABLES}
            ended = set()
        unused |= {keys.table_of(name, touched.TABLE) for name in known - {building}}
        logged = {load.generation for load in head.log.loads}
        unused |= {keys.changes_of(name) for name in known - {building} - logged}
        for name in known - {building, head.generation}:
            buckets = range(1, int(connection.call("GET", keys.table_of(name, "buckets")) or 1))
            unused |= {keys.table_of(name, table, each) for table in BUCKETED for each in buckets}
        commands: list[Command] = [("UNLINK", key) for key in unused]
        commands += [("SREM", keys.generations, name) for name in ended]
        return connection.atomically(commands) is not None


def _generations(head: Head) -> set[str]:
    return {head.generation, *(side.generation for side in head.sides.values())}
