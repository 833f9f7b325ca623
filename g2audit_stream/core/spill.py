"""Work on more rows than fit in memory, a part at a time.

Rows are dealt into parts by the hash of a key, so that a join or a grouping on that key needs only
one part. Input that fits is a single part, which stays in memory. More parts go to a `SpillFile`.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from math import ceil
from threading import Lock
from typing import ClassVar, Self, TypeVar
from weakref import WeakSet

import numpy as np
import polars as pl

from g2audit_stream import limits
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.spill_file import SpillFile, packed

T = TypeVar("T")
U = TypeVar("U")

# What the interpreter and the libraries take, and their allocators keep.
_RESERVED_SHARE = 0.25
_HELD_SHARE = 1 / 3
_AT_ONCE = 2  # parts that are worked on
# Beside those, one part is being read and another written, and the allocators hold some more.
_SPARE = _AT_ONCE + 3
# Allocators reuse blocks of a few megabytes. Larger ones cost a page fault for every page.
_BUFFER_SHARE = 1 / 64
_PIECE_SHARE = 1 / 256
_CELL_BYTES = 16
_ROW_BYTES = 32  # of a file, where its rows are counted and not its bytes
_SAMPLED_PER_PART = 100
_GONE = "these frames have been read for the last time"


def size_of(frame: pl.DataFrame) -> int:
    texts = sum(kind in (pl.String, pl.Binary) for kind in frame.dtypes)
    return int(frame.estimated_size()) + _CELL_BYTES * frame.height * texts


def parts_for(needed: float) -> int:
    """Into how many parts to cut work that would take so many bytes at once."""
    share = needed / (limits.memory_bytes * (1 - _RESERVED_SHARE))
    return 1 if share <= 1 else ceil(share * _SPARE)


def piece_bytes() -> int:
    """How much of a file to take at once."""
    return max(1, int(limits.memory_bytes * _PIECE_SHARE))


def piece_rows(row_bytes: float) -> int:
    return max(1, int(piece_bytes() / max(row_bytes, _ROW_BYTES)))


def slices(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Pieces of a frame of any size. There is at least one."""
    step = piece_rows(frame.estimated_size() / max(1, len(frame)))
    return (frame.slice(start, step) for start in range(0, max(1, len(frame)), step))


def mapped(work: Callable[[T], U], parts: Iterable[T]) -> Iterator[U]:
    """`map` in threads, since NumPy and much of Polars use one core. `work` must change nothing."""
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        running = deque[Future[U]]()
        for part in parts:
            running.append(threads.submit(work, part))
            del part
            if len(running) == _AT_ONCE:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def compact(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy to keep. Rows that were cut from a frame hold all of its text in memory."""
    return pl.read_ipc_stream(packed(frame))


class Frames:
    """Frames in their order, of any total size. They can be read again and again."""

    rows: int
    size: int  # about the bytes that they would take in memory

    def __iter__(self) -> Iterator[pl.DataFrame]:
        raise NotImplementedError

    def drain(self) -> Iterator[pl.DataFrame]:
        """Read them for the last time, so that their memory and disk are free again."""
        return iter(self)

    def last(self) -> "Frames":
        """For a reader that goes through them once, and so may `drain` them."""
        frames = _Once(self.drain())
        frames.rows, frames.size = self.rows, self.size
        return frames

    def map(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Frames":
        """Changed on each reading. `rows` and `size` stay, so a filter leaves upper bounds."""
        return _Mapped(self, change, self.rows, self.size)

    def select(self, *names: str, **more: pl.Expr | str) -> "Frames":
        """Select columns on each reading. The new `size` is estimated from the first frame."""
        chosen = self.map(lambda rows: rows.select(*names, **more))
        for rows in islice(filter(len, self), 1):
            chosen.size = self.size * size_of(rows.select(*names, **more)) // size_of(rows)
        return chosen

    def where(self, condition: pl.Expr) -> Iterator[pl.DataFrame]:
        """A compact copy of each frame's rows that meet the condition."""
        return (compact(rows.filter(condition)) for rows in self)

    def whole(self) -> pl.DataFrame:
        return pl.concat(self, how="diagonal")

    def parts(self, key: str, work: float) -> "Parts":
        """For work that takes so many times the size of its rows. There must be a frame."""
        return Parts.of(self, key, parts_for(work * self.size))

    def groups(self, key: str, work: float) -> "Groups":
        """Those parts, each once. Rows whose key is null may be in any of them."""
        return Groups(parts_for(work * self.size), iter(self)).by(key)


@dataclass(frozen=True)
class Groups:
    """`count` frames that can be read once, each with all the rows of its keys."""

    count: int
    frames: Iterator[pl.DataFrame]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.frames

    def map(self, work: Callable[[pl.DataFrame], pl.DataFrame]) -> "Groups":
        return Groups(self.count, mapped(work, self))

    def by(self, key: str) -> "Groups":
        return Groups(self.count, Parts.of(self, key, self.count, spread=True).drain())

    def once(self) -> Frames:
        """With `rows` and `size` estimated from the first that has rows."""
        frames = _Once(self.frames)
        frames.rows, frames.size = self.count * frames.rows, self.count * frames.size
        return frames


class _Once(Frames):
    """Its first rows can be looked at again, but only one reading can go past them."""

    def __init__(self, frames: Iterator[pl.DataFrame]) -> None:
        self._first: list[pl.DataFrame] = []
        self._rest: Iterator[pl.DataFrame] | None = frames
        self.rows = self.size = 0
        while not self.rows and (frame := next(frames, None)) is not None:
            self._first.append(frame)
            self.rows, self.size = len(frame), size_of(frame)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        yield from self._first
        rest, self._first, self._rest = self._rest, [], None
        assert rest is not None, _GONE
        yield from rest


@dataclass(eq=False)
class _Mapped(Frames):
    _frames: Frames
    _change: Callable[[pl.DataFrame], pl.DataFrame]
    rows: int
    size: int

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self._change, self._frames)

    def drain(self) -> Iterator[pl.DataFrame]:
        return map(self._change, self._frames.drain())


class Spool(Frames):
    """All spools share one allowance of memory. A spool's only frame stays there regardless."""

    _all: ClassVar[WeakSet["Spool"]] = WeakSet()
    _lock = Lock()

    def __init__(self, frames: Iterable[pl.DataFrame] = ()) -> None:
        self.rows = self.size = 0
        self._held: list[pl.DataFrame] = []
        self._file = SpillFile()
        self._is_drained = False
        with self._lock:
            self._all.add(self)
        for frame in frames:
            self.add(frame)

    def add(self, frame: pl.DataFrame) -> None:
        self.rows, self.size = self.rows + len(frame), self.size + size_of(frame)
        self._held.append(frame)
        with self._lock:
            held = sum(each.size for each in self._all if not each._file)
        if self._file or (len(self._held) > 1 and held > limits.memory_bytes * _HELD_SHARE):
            for each in self._held:
                self._file.add(each)
            self._held = []

    def __iter__(self) -> Iterator[pl.DataFrame]:
        assert not self._is_drained, _GONE
        yield from self._file.frames(1)
        yield from self._held

    def drain(self) -> Iterator[pl.DataFrame]:
        assert not self._is_drained, _GONE
        file, held = self._file, deque(self._held)
        self._file, self._held, self._is_drained = SpillFile(), [], True
        with self._lock:
            self._all.discard(self)
        yield from file.drain()
        while held:
            yield held.popleft()


class Parts:
    """Rows in `count` parts. Equal values of `key`, if of one type, are in the same part of any
    two `Parts` of that count. Within a part, rows stay in the order in which they were added."""

    def __init__(
        self, key: str, count: int, schema: pl.Schema | None = None, *, spread: bool = False
    ) -> None:
        """Give a `schema` unless a frame is sure to be added. `spread` deals null keys evenly."""
        self._spread, self._rows = spread, [0] * count
        self.key, self.count, self.rows = key, count, 0
        self._empty = None if schema is None else schema.to_frame()
        self._held: list[pl.DataFrame] = []
        self._held_size = 0
        self._files = [SpillFile() for _ in range(count)]
        self._writing: Future[None] | None = None

    @classmethod
    def of(
        cls,
        frames: Iterable[pl.DataFrame],
        key: str,
        count: int,
        schema: pl.Schema | None = None,
        *,
        spread: bool = False,
    ) -> Self:
        parts = cls(key, count, schema, spread=spread)
        for frame in frames:
            parts.add(frame)
        parts.flush()
        return parts

    def add(self, frame: pl.DataFrame) -> None:
        self._empty = frame.clear() if self._empty is None else self._empty
        self._held.append(frame)
        self.rows, self._held_size = self.rows + len(frame), self._held_size + size_of(frame)
        if self._held_size > limits.memory_bytes * _BUFFER_SHARE:
            self._start_writing()

    def flush(self) -> None:
        self._start_writing()
        self._wait()

    def _part_of(self, keys: pl.Series) -> Ints:
        parts: Ints = ((keys.hash().to_numpy() >> 32) * self.count >> 32).view(np.int64)
        if self._spread and keys.has_nulls():
            return np.where(keys.is_null().to_numpy(), np.arange(len(keys)) % self.count, parts)
        return parts

    def _start_writing(self) -> None:
        """In a thread, while the caller makes more rows."""
        if self.count > 1 and self._held:
            self._wait()
            held, self._held, self._held_size = self._held, [], 0
            thread = ThreadPoolExecutor(1)
            self._writing = thread.submit(self._write, held)
            thread.shutdown(wait=False)

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, frames: list[pl.DataFrame]) -> None:
        rows = pl.concat(frames, rechunk=True)
        frames.clear()
        parts = self._part_of(rows[self.key])
        lengths = {part: n for part, n in enumerate(np.bincount(parts).tolist()) if n}
        order = parts.astype(np.min_scalar_type(self.count)).argsort(kind="stable")  # by radix
        SpillFile.deal(rows[order], (self._files[part] for part in lengths), lengths.values())
        for part, length in lengths.items():
            self._rows[part] += length

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, part: int) -> pl.DataFrame:
        self.flush()
        frames = [*self._files[part].frames(), *self._held]
        assert self._empty is not None
        return pl.concat(frames or [self._empty]).rechunk()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self.__getitem__, range(self.count))

    def rows_in(self, part: int) -> int:
        self.flush()
        return self.rows if self.count == 1 else self._rows[part]

    def batches(self, part: int) -> Iterator[pl.DataFrame]:
        """A part in frames of a bounded size, for one that a single key may have filled."""
        self.flush()
        yield from map(
            pl.DataFrame.rechunk, self._files[part].frames(limits.memory_bytes * _BUFFER_SHARE)
        )
        if self._held:
            yield pl.concat(self._held, rechunk=True)

    def rows_of(self, value: pl.Series) -> pl.DataFrame:
        """Those whose key is this one value."""
        return self[self._part_of(value).item()].filter(pl.col(self.key) == value)

    def take(self, part: int) -> pl.DataFrame:
        """Read a part for the last time, so that its memory and disk are free again."""
        frame, self._held, self._files[part] = self[part], [], SpillFile()
        return frame

    def drain(self) -> Iterator[pl.DataFrame]:
        """`take` each part."""
        return map(self.take, range(self.count))


def spooled(frames: pl.DataFrame | Iterable[pl.DataFrame]) -> Frames:
    if isinstance(frames, Frames):
        return frames
    return Spool([frames] if isinstance(frames, pl.DataFrame) else frames)


def together(key: str, work: float, *inputs: Frames) -> Iterator[tuple[pl.DataFrame, ...]]:
    """A part of each input at a time, with the same keys."""
    return _together(key, _parts_for_all(work, inputs), inputs)


def joined(key: str, work: float, join: Callable[..., pl.DataFrame], *inputs: Frames) -> Groups:
    """What `join` makes of the parts that `together` gives."""
    count = _parts_for_all(work, inputs)
    return Groups(count, mapped(lambda parts: join(*parts), _together(key, count, inputs)))


def _parts_for_all(work: float, inputs: Iterable[Frames]) -> int:
    return parts_for(work * sum(frames.size for frames in inputs))


def _together(key: str, count: int, inputs: Iterable[Frames]) -> Iterator[tuple[pl.DataFrame, ...]]:
    if count == 1:
        return iter([tuple(frames.whole() for frames in inputs)])
    with ThreadPoolExecutor(2) as threads:
        dealt = list(threads.map(lambda frames: Parts.of(frames, key, count), inputs))
    return (tuple(parts.take(part) for parts in dealt) for part in range(count))


class _Ranges(Parts):
    bounds: pl.Series

    def _part_of(self, keys: pl.Series) -> Ints:
        return self.bounds.search_sorted(keys).to_numpy().astype(np.int64)


def in_order(frames: Frames, key: str, work: float) -> Iterator[pl.DataFrame]:
    """`ranges`, each sorted. So the order of distinct keys does not depend on the memory limit."""
    return (rows.sort(key) for rows in ranges(frames, key, work))


def most_first(count: pl.Expr, name: pl.Expr) -> pl.Expr:
    """One key for the order of a falling count, and then of a name."""
    return (2**63 - 1 - count.cast(pl.Int64)).cast(pl.String) + name  # always of 19 digits


def ranges(frames: Frames, key: str, work: float) -> Iterator[pl.DataFrame]:
    """Unsorted parts that follow each other in the order of a key, each with all its keys' rows."""
    parts = _Ranges(key, parts_for(work * frames.size))
    step = frames.rows // (_SAMPLED_PER_PART * len(parts)) + 1
    sample = pl.concat(compact(rows.select(key).gather_every(step)) for rows in frames)[key].sort()
    parts.bounds = sample.gather_every(len(sample) // len(parts) + 1)[1:]
    for rows in frames:
        parts.add(rows)
    return parts.drain()


def reworked(
    frames: Frames, key: pl.Expr, change: Callable[[pl.DataFrame], pl.DataFrame], work: float
) -> Spool:
    """`change` sees all the rows of a key together, and each comes back to its place in its frame.

    Meanwhile they have their order in `row`, which `change` must keep.
    """
    parts, starts = Parts("_key", parts_for(work * frames.size)), [0]
    for frame in frames:
        rows = pl.int_range(starts[-1], starts[-1] + len(frame), dtype=pl.Int64)
        parts.add(frame.with_columns(row=rows, _key=key))
        starts.append(starts[-1] + len(frame))
    home = pl.lit(pl.Series(starts)).search_sorted(pl.col("row"), "right").cast(pl.Int64)
    changed = (change(part.drop("_key")).with_columns(_key=home) for part in parts.drain())
    back = Parts.of(changed, "_key", 1 if len(parts) == 1 else len(starts))
    found = (back.rows_of(pl.Series([number])) for number in range(1, len(starts)))
    return Spool(rows.sort("row").drop("row", "_key") for rows in found)


def are_distinct(hashes: Frames) -> bool:
    """Whether no value of the column `hash` repeats. That proves the same of what was hashed."""
    # Both sides are read at once, and the rows that were hashed are in memory too.
    ordered = (np.sort(part["hash"].to_numpy()) for part in hashes.last().parts("hash", 12).drain())
    return all((part[1:] != part[:-1]).all() for part in ordered)
