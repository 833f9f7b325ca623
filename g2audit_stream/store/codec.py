"""Columns to stored rows and back, and the large commands that carry them.

A row is a header, then its numbers, then its byte strings. The numbers are its integer fields less
their blank values, and the strings' lengths, each in as few bytes as its batch needs. The header
is half-bytes: its own length in bytes, then each number's. Fields past its end are blank.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from math import ceil
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np

from g2audit_stream.core.columns import FEW, Blobs, Selection, Table, joined
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.state import Layout
from g2audit_stream.store.redis.pinned import Command

# Commands are kept small, so that other clients wait about a millisecond behind one.
ROWS_PER_COMMAND = 2000
_MASKS = np.array([(1 << 8 * min(width, 8)) - 1 for width in range(16)], np.uint64).view(np.int64)
_PADDING = bytes(16)  # a number is read as eight bytes, and a header as up to fifteen
_NONE = Blobs.blank(0)


def encode(layout: Layout, table: Table, rows: Selection = slice(None)) -> Blobs:
    if not isinstance(rows, slice) and not len(rows):
        return _NONE
    numbers, strings = [], []
    for name, blank in layout.items():
        column = table[name][rows]
        if isinstance(blank, bytes):
            numbers.append(column.lengths)
            strings += [column] if len(column.data) else []
        else:
            numbers.append(np.asarray(column - blank if blank else column, "<i8"))
    count = len(numbers[0])
    if not count:
        return _NONE
    widths = [(int(np.maximum.reduce(n.view("<u8"))).bit_length() + 7) // 8 for n in numbers]
    halves = "".join(map(str, widths)).rstrip("0")
    halves += "0" * (1 - len(halves) % 2)
    header = bytes.fromhex(f"{(len(halves) + 1) // 2:x}{halves}")
    size, at = len(header) + sum(widths), len(header)
    fixed = np.empty(count * size, np.uint8)
    _every(fixed, count, f"V{at}", 0, size)[:] = np.void(header)
    for each, width in zip(numbers, widths, strict=True):
        if width:
            low = _every(np.ascontiguousarray(each), count, f"V{width}", 0, 8)
            _every(fixed, count, f"V{width}", at, size)[:] = low
            at += width
    return joined(Blobs(fixed, np.arange(count + 1) * size), *strings)


def decode(layout: Layout, values: Blobs, names: Container[str] | None = None) -> Table:
    """All the columns, or those `names`.

    An empty value is a blank row. A damaged one is nonsense, but never another's bytes.
    """
    count, starts, ends = len(values), values.offsets[:-1], values.offsets[1:]
    data = np.frombuffer(b"".join([values.data, _PADDING]), np.uint8)
    # Each of these matrices has a column for each row.
    header = (data[starts] >> 4) * (ends > starts)
    places = np.arange(header.max(initial=0))[:, None]
    whole = data[starts + places] * (header > places)
    widths = np.concatenate([whole >> 4, whole & 15], axis=1).reshape(2 * len(whole), count)[1:]
    used = np.flatnonzero(widths[: len(layout)].any(axis=1))
    widths = widths[used]
    at = np.array([*accumulate(widths, initial=starts + header)])
    np.minimum(at, ends, out=at)
    start, at, table = at[-1], at[:-1], {}
    if names is not None:  # a string begins where the one before it ends
        read = np.array([name in names or blank == b"" for name, blank in layout.items()])[used]
        used, widths, at = used[read], widths[read], at[read]
    numbers = _every(data, len(data) - 7, "<i8", 0, 1)[at] & _MASKS.take(widths)
    given = dict(zip(used.tolist(), numbers, strict=True))
    for place, (name, blank) in enumerate(layout.items()):
        column: Any = given.get(place)
        begin = start
        if blank == b"" and column is not None:
            start = np.minimum(start + (column & 2**32 - 1), ends)
        if names is not None and name not in names:
            continue
        if blank != b"":
            column = np.zeros(count, np.int64) if column is None else column
            table[name] = column + blank if blank else column
        else:
            table[name] = Blobs.blank(count) if column is None else values.cut(begin, start)
    return table


def _every(data: Any, count: int, kind: str, first: int, step: int) -> Any:
    """A view of `count` values, which begin `step` bytes apart."""
    return np.ndarray(count, kind, data, first, (step,))


def from_replies(values: Sequence[bytes | None]) -> Blobs:
    lengths = np.fromiter(map(length_hint, values), np.int64, len(values))
    return Blobs.split(b"".join(filter(None, values)), lengths)


def pack(*columns: Blobs) -> bytes:
    """Encode whole columns as one Redis value."""
    counts = np.array([len(columns), *map(len, columns)])
    sizes = np.concatenate([counts, *(column.lengths for column in columns)]).astype("<u4")
    return b"".join([sizes.data, *(column.data for column in columns)])


def unpack(packed: Any) -> list[Blobs]:
    sizes = np.frombuffer(packed, "<u4", len(packed) // 4)
    first = 1 + int(sizes[0])
    ends = np.cumsum([0, *sizes[1:first].tolist()]).tolist()
    last = first + ends[-1]
    whole = Blobs.split(memoryview(packed)[4 * last :], sizes[first:last].astype(np.int64))
    return [whole[start:end] for start, end in pairwise(ends)]


class Edit(NamedTuple):
    """A change to one table. A sorted set's fields are its members, and its values their scores."""

    table: str
    fields: Blobs = _NONE
    values: Blobs = _NONE
    removed: Blobs = _NONE

    def packed(self) -> bytes:
        return pack(Blobs.of([self.table]), *self[1:])


def bulk(verb: str, key: str, *columns: Blobs) -> Iterator[Command | bytes]:
    """Commands whose further arguments are the columns' values, row by row."""
    return bulk_to_keys(verb, [(key, len(columns[0]))], *columns)


def bulk_to_keys(
    verb: str, keys: Iterable[tuple[str, int]], *columns: Blobs, times: float = 1
) -> Iterator[Command | bytes]:
    """Like `bulk`, where each key takes so many of the next rows, in commands of `times` the size.

    Many are framed as whole arrays, since hiredis calls printf for each argument.
    """
    if len(columns[0]) <= FEW:
        few = zip(*(column.tolist() for column in columns), strict=True)
        yield from ((verb, key, *chain.from_iterable(islice(few, n))) for key, n in keys if n)
        return
    rows = joined(*(part for column in columns for part in (_sizes(column.lengths), column)))
    data, end, step = memoryview(rows.data), 0, ceil(times * ROWS_PER_COMMAND)
    for key, count in keys:
        first, end = end, end + count
        for start in range(first, end, step):
            stop = min(end, start + step)
            length = 2 + (stop - start) * len(columns)
            lead = f"*{length}\r\n${len(verb)}\r\n{verb}\r\n${len(key)}\r\n{key}".encode()
            yield b"".join([lead, data[rows.offsets[start] : rows.offsets[stop]], b"\r\n"])


def _sizes(lengths: Ints) -> Blobs | str:
    """What ends one argument and begins the next."""
    distinct = np.bincount(lengths).nonzero()[0]
    texts = [f"\r\n${length}\r\n" for length in distinct.tolist()]
    if len(texts) == 1:
        return texts[0]
    places = np.empty(distinct[-1] + 1, np.int64)
    places[distinct] = np.arange(len(distinct))
    return Blobs.of(texts)[places[lengths]]
