"""The columns that the core works on: integers in NumPy, and bytes in Arrow.

A call into Polars costs as much as a small batch does, so the commit makes next to none. Values
cross into Arrow as buffers, since its converters import pandas wherever that is installed.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.sorting import unique

ABSENT = -1  # in place of a row
# Up to so many rows, a loop in Python is faster than Arrow, whose code has left the processor's
# caches since the last query.
FEW = 16

# Columns of equal length, each `Ints` or `Blobs`.
Table = dict[str, Any]
Selection = Ints | Mask | slice

# Big-endian, so that Redis sorts packed numbers by value.
_PACKED = np.dtype(">i8")
_BINARY = pa.large_binary()


class Blobs:
    """A column of byte strings. Text is UTF-8, and empty where there is nothing."""

    __slots__ = ("_arrow", "cache", "data", "offsets")

    def __init__(self, data: Any, offsets: Ints, arrow: Any = None) -> None:
        """`data` is all the rows' bytes, end to end, and `offsets` begins with 0."""
        self.data = data if isinstance(data, bytes) else memoryview(data).cast("B")
        self.offsets, self._arrow = offsets, arrow
        self.cache: dict[object, Any] = {}  # of what has been worked out from it

    @classmethod
    def split(cls, data: Any, lengths: Ints) -> "Blobs":
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.add.accumulate(lengths, out=offsets[1:])
        return cls(data, offsets)

    @classmethod
    def blank(cls, length: int) -> "Blobs":
        return cls(b"", np.zeros(length + 1, np.int64))

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Blobs":
        return cls.of_bytes([text.encode() for text in texts])

    @classmethod
    def of_bytes(cls, rows: Sequence[bytes]) -> "Blobs":
        return cls.split(b"".join(rows), np.fromiter(map(len, rows), np.int64, len(rows)))

    @classmethod
    def from_series(cls, column: pl.Series) -> "Blobs":
        """Null becomes empty."""
        if column.null_count() == len(column):
            return cls.blank(len(column))
        column = column.cast(pl.Binary)
        return _blobs((column.fill_null(b"") if column.has_nulls() else column).to_arrow())

    @classmethod
    def packed(cls, *columns: Ints) -> "Blobs":
        """Eight bytes for each of a row's numbers."""
        size = 8 * len(columns)
        data = np.array(columns, _PACKED).T.tobytes()
        return cls(data, np.arange(0, len(data) + 1, size))

    @classmethod
    def lists(cls, numbers: Ints, counts: Ints) -> "Blobs":
        """Pack the numbers into rows, taking `counts[i]` of them for row i."""
        return cls.split(numbers.astype(_PACKED).tobytes(), counts * 8)

    @classmethod
    def digits(cls, numbers: Ints) -> "Blobs":
        return _blobs(_arrow(numbers).cast(pa.large_string()).view(pa.large_binary()))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: Selection) -> "Blobs":
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            if stop - start == len(self):
                return self
            offsets = self.offsets[start : max(start, stop) + 1]
            return Blobs(memoryview(self.data)[offsets[0] : offsets[-1]], offsets - offsets[0])
        places: Any = rows.nonzero()[0] if rows.dtype == bool else rows
        if not self.data or not len(places):
            return Blobs.blank(len(places))
        if len(places) <= FEW:
            return self.cut(self.offsets[:-1][places], self.offsets[1:][places])
        return _blobs(pc.call_function("array_take", [self._array, _arrow(places)]))

    @property
    def _array(self) -> Any:
        if self._arrow is None:
            buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
            self._arrow = pa.Array.from_buffers(_BINARY, len(self), buffers)
        return self._arrow

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def numbers(self) -> Ints:
        """All the numbers that the rows pack."""
        return np.frombuffer(self.data, _PACKED).astype(np.int64)

    def cut(self, starts: Ints, ends: Ints) -> "Blobs":
        """One span of `data` for each row."""
        if len(starts) <= FEW:
            return Blobs.split(b"".join(self._spans(starts, ends)), ends - starts)
        offsets = np.zeros(2 * len(starts) + 1, np.int64)
        offsets[1::2], offsets[2::2] = starts, ends
        return Blobs(self.data, offsets)[np.arange(1, len(offsets), 2)]

    def _spans(self, starts: Ints, ends: Ints) -> Iterator[Any]:
        return map(self.data.__getitem__, map(slice, starts.tolist(), ends.tolist()))

    def put(self, rows: Ints, values: "Blobs") -> "Blobs":
        """A copy in which those rows have the values."""
        if not len(rows) or not (self.data or values.data):
            return self
        places = np.arange(len(self))
        places[rows] = len(self) + np.arange(len(rows))
        both: Blobs = stacked([self, values])
        return both[places]

    def __add__(self, suffix: str) -> "Blobs":
        return joined(self, suffix)

    def equals(self, other: "Blobs") -> Mask:
        if len(self) <= FEW:
            return np.fromiter(map(bytes.__eq__, self.tolist(), other.tolist()), bool)
        return _mask(pc.equal(self._array, other._array))

    def end_with(self, part: str) -> Mask:
        return _mask(pc.ends_with(self._array, part))

    def find(self, part: str) -> Ints:
        """Where each row first has `part`, or -1."""
        if len(self) <= FEW:
            return np.array([row.find(part.encode()) for row in self.tolist()], np.int64)
        return _numpy(pc.find_substring(self._array, part), np.int64)

    def before(self, part: str) -> "Blobs":
        """Each row up to its first `part`."""
        starts = self.offsets[:-1]
        return self.cut(starts, starts + np.maximum(self.find(part), 0))

    def distinct(self) -> tuple["Blobs", Ints]:
        """The distinct values, and each row's place among them."""
        encoded = self._array.dictionary_encode()
        return _blobs(encoded.dictionary), _numpy(encoded.indices, np.int32)

    def order(self) -> Ints:
        return _numpy(pc.array_sort_indices(self._array), np.int64)

    def tolist(self) -> list[bytes]:
        if len(self) <= FEW:
            return list(map(bytes, self._spans(self.offsets[:-1], self.offsets[1:])))
        found: list[bytes] = self._array.to_pylist()
        return found

    def texts(self) -> list[str]:
        return list(map(bytes.decode, self.tolist())) if self.data else [""] * len(self)

    def series(self) -> pl.Series:
        return pl.Series(self._array)

    def text_series(self) -> pl.Series:
        """Null where a row is empty."""
        if not self.data:  # as in most columns, and this takes no memory
            return pl.Series(dtype=pl.String).clear(len(self))
        texts, blank = self.series().cast(pl.String), self.lengths == 0
        return texts.set(pl.Series(blank), None) if blank.any() else texts


@lru_cache(256)
def _scalar(text: str) -> Any:
    return Blobs.of([text])._array[0]


def joined(*parts: Blobs | str) -> Blobs:
    """Concatenate the parts row by row. A plain string is repeated in every row."""
    arrays = (p._array if isinstance(p, Blobs) else _scalar(p) for p in parts)
    return _blobs(pc.call_function("binary_join_element_wise", [*arrays, _scalar("")]))


def stacked(columns: Sequence[Any]) -> Any:
    """One column after the other. It may be one of them."""
    columns = [column for column in columns if len(column)] or columns[:1]
    if len(columns) == 1:
        return columns[0]
    if isinstance(columns[0], Blobs):
        data = b"".join([column.data for column in columns])
        return Blobs.split(data, np.concatenate([column.lengths for column in columns]))
    return np.concatenate(columns)


def stacked_tables(tables: Sequence[Table]) -> Table:
    return {name: stacked([table[name] for table in tables]) for name in tables[0]}


def only(table: Table, rows: Selection) -> Table:
    return {name: column[rows] for name, column in table.items()}


def fewer(column: Any) -> tuple[Any, Selection]:
    """The column without its repeats, if it is long enough for that to pay, and the way back."""
    if len(column) <= FEW:
        return column, slice(None)
    if isinstance(column, Blobs):
        return column.distinct()
    return unique(column)


def extended(known: Ints, numbers: Ints) -> tuple[Ints, Ints]:
    """The distinct `known` numbers and then any others but 0, and where each of `numbers` is."""
    distinct, codes = unique(np.concatenate([known, numbers]))
    places = np.full(len(distinct), ABSENT)
    places[codes[: len(known)]] = np.arange(len(known))
    new = np.flatnonzero((places == ABSENT) & (distinct != 0))
    places[new] = np.arange(len(known), len(known) + len(new))
    return np.concatenate([known, distinct[new]]), places[codes[len(known) :]]


def places_in(known: Ints, numbers: Ints) -> Ints:
    """Where each of the numbers is among the `known` ones, or ABSENT."""
    places = extended(known, numbers)[1]
    return np.where(places < len(known), places, ABSENT)


def matches(known: Ints, numbers: Ints) -> tuple[Ints, Ints]:
    """Where those of the numbers that are `known` are: there, and among the numbers."""
    near = near_matches(known, numbers)
    rows = near_matches(numbers[near], known)
    places = places_in(known[rows], numbers[near])
    return rows[places[places != ABSENT]], near[places != ABSENT]


def near_matches(known: Ints, numbers: Ints) -> Ints:
    """The places of the numbers that may be `known`."""
    return np.flatnonzero(HashFilter([known], len(known)).may_have(numbers))


class HashFilter:
    """The low bits of about `count` hashes, which rule out most others."""

    def __init__(self, hashes: Iterable[Ints], count: int) -> None:
        self._possible = np.zeros(16 << count.bit_length(), bool)
        for part in hashes:
            self._possible[part & len(self._possible) - 1] = True

    def may_have(self, hashes: Ints) -> Mask:
        found: Mask = self._possible[hashes & len(self._possible) - 1]
        return found


def last_of(groups: Ints, places: Ints, length: int) -> Ints:
    """For each of `length` groups, the greatest of its places, or ABSENT."""
    last = np.full(length, ABSENT)
    np.maximum.at(last, groups, places)
    return last


def _blobs(array: Any) -> Blobs:
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    own = memoryview(data)[ends[0] : ends[-1]] if ends[-1] > ends[0] else b""
    return Blobs(own, ends - ends[0] if ends[0] else ends, array)


def _arrow(numbers: Ints) -> Any:
    data = pa.py_buffer(np.ascontiguousarray(numbers, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, data])


def _numpy(array: Any, kind: type[np.integer[Any]]) -> Ints:
    return np.frombuffer(array.buffers()[1] or b"", kind, len(array)).astype(np.int64)


def _mask(array: Any) -> Mask:
    bits = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    return np.unpackbits(bits, count=len(array), bitorder="little").view(bool)
