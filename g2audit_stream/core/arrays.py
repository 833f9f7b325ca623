"""A batch's columns, as NumPy arrays. Text is as it is stored: empty where there is nothing.

Calls into Polars would be most of the cost of a small batch, so the commit path makes next to none.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count, islice

import numpy as np
import numpy.typing as npt
import polars as pl

from g2audit_stream.core.counts import Ints

Texts = npt.NDArray[np.object_]
Table = dict[str, Texts]  # stored rows, by column

ABSENT = -1


class Numbering:
    """Numbers ids from 0, as they are first named. An empty one is ABSENT."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__, {"": ABSENT})
        self.ids = texts([])

    def copy(self) -> "Numbering":
        other = Numbering()
        other._numbers = defaultdict(count(len(self.ids)).__next__, self._numbers)
        other.ids = self.ids
        return other

    def of(self, ids: Texts) -> Ints:
        numbers = np.fromiter(map(self._numbers.__getitem__, ids.tolist()), np.int64, len(ids))
        fresh = list(islice(self._numbers, 1 + len(self.ids), None))
        self.ids = joined(self.ids, texts(fresh))
        return numbers


def texts(values: Sequence[str]) -> Texts:
    return np.fromiter(values, object, len(values))


def texts_in(column: pl.Series) -> Texts:
    if column.null_count() == len(column):
        return np.full(len(column), "", object)
    found: Texts = column.to_numpy(writable=True)
    if column.null_count():
        found[column.is_null().to_numpy()] = ""
    return found


def table_of(rows: pl.DataFrame) -> Table:
    return {column.name: texts_in(column) for column in rows.cast(pl.String)}


def digits(numbers: Ints) -> list[str]:
    return list(map(str, numbers.tolist()))


def repeated_digits(numbers: Ints) -> Texts:
    """For numbers of which few are distinct, such as a batch's times: each is written once."""
    distinct, places = np.unique(numbers, return_inverse=True)
    return texts(digits(distinct))[places]


def joined(first: Texts, second: Texts) -> Texts:
    """It may be one of its arguments: a copy visits each string, and they lie all over memory."""
    return (
        np.concatenate([first, second])
        if len(first) and len(second)
        else max(first, second, key=len)
    )


def integers(column: Sequence[str]) -> Ints:
    return np.fromstring(" ".join(column), np.int64, sep=" ")


def integers_or(column: Texts, default: int) -> Ints:
    given = column != ""
    found = np.full(len(column), default)
    found[given] = integers(column[given].tolist())
    return found


def last_of(groups: Ints, places: Ints, length: int) -> Ints:
    """For each of `length` groups, the greatest of its places, or ABSENT."""
    last = np.full(length, ABSENT)
    np.maximum.at(last, groups, places)
    return last
