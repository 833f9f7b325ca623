"""The commands that read and write a generation's tables, with each row in its bucket."""

from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.core.columns import Blobs, Table, near_matches, stacked
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.sorting import stable_order
from g2audit_stream.core.state import LAYOUTS, RowKind, share_of
from g2audit_stream.store import codec
from g2audit_stream.store.keys import BUCKETED, HASHES, Keys
from g2audit_stream.store.redis.pinned import Command, PinnedConnection
from g2audit_stream.store.schema import Head

_SCANS_AT_ONCE = 3
# On a store on disk, a read of _MANY_ROWS or more is shared among connections, in small commands.
_MANY_ROWS, _SMALL = 512, 1 / 32


class Entries(NamedTuple):
    """A table's entries as Redis has them."""

    fields: Blobs
    values: Blobs

    def rows(self, kind: RowKind, names: Container[str] | None = None) -> Table:
        return {"number": self.fields.numbers(), **codec.decode(LAYOUTS[kind], self.values, names)}

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame({"field": self.fields.series(), "value": self.values.series()})

    def counts(self, name: str) -> pl.DataFrame:
        """`record` and `name`, from a table of record ids and decimal numbers."""
        texts = self.frame().cast(pl.String)
        return texts.select(pl.col("field").alias("record"), pl.col("value").cast(int).alias(name))


class ScanPlace(NamedTuple):
    """How far a scan has come. It begins and ends with both at 0."""

    bucket: int = 0
    cursor: int = 0


def latest(parts: Iterable[Entries]) -> Entries:
    """The last value of each field. An empty one removes it."""
    fields, values = map(stacked, zip(*parts, strict=True))
    # Few fields repeat, and sorting their hashes finds those sooner than a hash table would.
    names, kept = fields.series(), values.lengths > 0
    hashes = names.hash().to_numpy().view(np.int64)
    ordered = np.sort(hashes)
    near = near_matches(ordered[1:][ordered[1:] == ordered[:-1]], hashes)
    kept[near] &= names.gather(near).is_last_distinct().to_numpy()
    return Entries(fields, values) if kept.all() else Entries(fields[kept], values[kept])


class Buckets:
    """One generation's tables, as entries of hashes and sorted sets."""

    def __init__(self, connection: PinnedConnection, keys: Keys, head: Head) -> None:
        self.connection, self.keys, self.head = connection, keys, head

    def key(self, table: str, bucket: int = 0) -> str:
        return self.keys.table(self.head, table, bucket)

    def buckets(self, table: str) -> range:
        return range(self.head.buckets if table in BUCKETED else 1)

    def length(self, table: str) -> int:
        """Of a hash."""
        lengths = (("HLEN", self.key(table, bucket)) for bucket in self.buckets(table))
        return sum(self.connection.pipeline(lengths))

    def row_bytes(self, table: str) -> float:
        """The mean size of a value, from a sample."""
        values = self.scan_step(table, ScanPlace(), 100)[1].values
        return len(values.data) / max(1, len(values))

    def scan_step(self, table: str, place: ScanPlace, count: int) -> tuple[ScanPlace, Entries]:
        [(cursor, found)] = self._ask_step(table, place, count)
        bucket = (place.bucket + (not int(cursor))) % len(self.buckets(table))
        return ScanPlace(bucket, int(cursor)), _scanned(found)

    def scans(self, tables: Iterable[str]) -> Iterator[tuple[str, Entries]]:
        """Parts of the tables. An entry may repeat if its table is being written."""
        return self._scans((table, bucket) for table in tables for bucket in self.buckets(table))

    def scan(self, table: str) -> Iterator[Entries]:
        return (part for _, part in self.scans([table]))

    def whole(self, table: str) -> Entries:
        return latest(self.scan(table))

    def commands(
        self, edits: Iterable[codec.Edit], more: Iterable[Command] = ()
    ) -> Iterator[Command | bytes]:
        """The edits as a commit's commands. The journal of any scan under way gets them too."""
        for edit in edits:
            yield from self.storing(edit)
            for journal in self.head.journals if edit.fields or edit.removed else ():
                yield ("RPUSHX", self.keys.of(journal), edit.packed())
        yield from more

    def storing(self, edit: codec.Edit, times: int = 1) -> Iterator[Command | bytes]:
        """In commands of `times` the usual size."""
        table, fields, values, removed = edit
        is_hash = table in HASHES
        yield from self._bulk("HDEL" if is_hash else "ZREM", table, [removed], times)[1]
        columns = [fields, values] if is_hash else [values, fields]
        yield from self._bulk("HSET" if is_hash else "ZADD", table, columns, times)[1]

    def reading(
        self, table: str, *numbers: Ints, times: float = 1
    ) -> tuple[Iterator[Command | bytes], Callable[[Iterable[list[bytes | None]]], Blobs]]:
        """Commands that read a hash's rows, and what makes the rows of their replies."""
        asked = numbers[0].nonzero()[0]  # no row has the number 0
        fields = Blobs.packed(*(each[asked] for each in numbers))
        order, commands = self._bulk("HMGET", table, [fields], times)

        def values(replies: Iterable[list[bytes | None]]) -> Blobs:
            found = codec.from_replies([*chain.from_iterable(replies)])
            found = found if order is None else found[_inverse(order)]
            lengths = np.zeros(len(numbers[0]), np.int64)
            lengths[asked] = found.lengths
            return Blobs.split(found.data, lengths)

        return commands, values

    def _bulk(
        self, verb: str, table: str, columns: Sequence[Blobs], times: float
    ) -> tuple[Ints | None, Iterator[Command | bytes]]:
        """The order in which the commands take the rows, unless it is their own."""
        count, is_on_disk = len(self.buckets(table)), self.connection.is_on_disk
        if not columns[0] or table not in BUCKETED or (count == 1 and not is_on_disk):
            own = [(self.key(table), len(columns[0]))]
            return None, codec.bulk_to_keys(verb, own, *columns, times=times)
        numbers, order = columns[0].numbers(), None
        buckets = share_of(numbers, count)
        # Rows that come at random make a store on disk search all its files for each one, and
        # merge those files again and again. Rows that come in order only extend its last file.
        if is_on_disk or (buckets[1:] < buckets[:-1]).any():
            order = stable_order(buckets, numbers) if is_on_disk else stable_order(buckets)
            columns = [column[order] for column in columns]
        sizes = np.bincount(buckets)
        used = sizes.nonzero()[0]
        keys = zip((self.key(table, at) for at in used.tolist()), sizes[used].tolist(), strict=True)
        return order, codec.bulk_to_keys(verb, keys, *columns, times=times)

    def _scans(self, hashes: Iterable[tuple[str, int]]) -> Iterator[tuple[str, Entries]]:
        """A few at once, so that the store reads one while we decode another."""
        waiting = deque((table, ScanPlace(bucket)) for table, bucket in hashes)
        asked: deque[tuple[str, int, Iterator[tuple[bytes, list[bytes]]]]] = deque()

        def ask() -> None:
            while waiting and len(asked) < _SCANS_AT_ONCE:
                table, at = waiting.popleft()
                asked.append((table, at.bucket, self._ask_step(table, at, codec.ROWS_PER_COMMAND)))

        ask()
        while asked:
            table, bucket, [(cursor, found)] = asked.popleft()
            if int(cursor):
                waiting.appendleft((table, ScanPlace(bucket, int(cursor))))
            ask()
            yield table, _scanned(found)

    def _ask_step(
        self, table: str, place: ScanPlace, count: int
    ) -> Iterator[tuple[bytes, list[bytes]]]:
        command, key = "HSCAN" if table in HASHES else "ZSCAN", self.key(table, place.bucket)
        return self.connection.send([(command, key, place.cursor, "COUNT", count)])

    def _ask(self, table: str, *numbers: Ints) -> Callable[[], Blobs]:
        is_shared = self.connection.is_on_disk and len(numbers[0]) >= _MANY_ROWS
        commands, values = self.reading(table, *numbers, times=_SMALL if is_shared else 1)
        replies = (self.connection.read_together if is_shared else self.connection.send)(commands)
        return lambda: values(replies)


def _inverse(order: Ints) -> Ints:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def _scanned(found: list[bytes]) -> Entries:
    return Entries(*(Blobs.of_bytes(found[at::2]) for at in (0, 1)))
