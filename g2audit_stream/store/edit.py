"""A change to one table, and the large commands that carry it."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import polars as pl

from g2audit_stream.store.keys import HASHES

# Small enough that other clients wait about a millisecond behind one command.
ROWS_PER_COMMAND = 2000
# Fewer rows of a sorted set are not worth a call into Polars, to sort them.
_FEW_ROWS = 1500

Column = Sequence[str] | pl.Series


class Edit(NamedTuple):
    """A sorted set's fields are its members, and its values their scores."""

    table: str
    fields: Column = ()
    values: Column = ()
    removed: Column = ()

    def commands(self, key: str) -> Iterator[bytes]:
        _, fields, values, removed = self
        if self.table in HASHES:
            yield from bulk("HDEL", key, removed)
            yield from bulk("HSET", key, fields, values)
            return
        # In order, each step follows much of the last one's path through the skip list.
        if len(removed) > _FEW_ROWS:
            removed = pl.Series(removed).sort()
        if len(fields) > _FEW_ROWS:
            fields, values = pl.DataFrame({"field": fields, "value": values}).sort("field")
        yield from bulk("ZREM", key, removed)
        yield from bulk("ZADD", key, values, fields)

    def to_lists(self) -> tuple[str, list[str], list[str | None]]:
        """For JSON. A removed field's value is null."""
        values = [*self.values, *[None] * len(self.removed)]
        return self.table, [*self.fields, *self.removed], values


def parts(length: int) -> Iterator[slice]:
    """The rows of each command. Work on so few stays within the processor's cache."""
    return (slice(at, at + ROWS_PER_COMMAND) for at in range(0, length, ROWS_PER_COMMAND))


def bulk(verb: str, key: str, *columns: Column) -> Iterator[bytes]:
    """Commands whose further arguments are the columns' values, row by row."""
    for part in parts(len(columns[0])):
        texts = [_listed(column[part]) for column in columns]
        arguments = [verb, key] + [""] * (len(texts[0]) * len(texts))
        for index, column in enumerate(texts):
            arguments[2 + index :: len(texts)] = column
        yield _packed(arguments)


def _listed(column: Column) -> Sequence[str]:
    return column.cast(pl.String).to_list() if isinstance(column, pl.Series) else column


def _packed(arguments: list[str]) -> bytes:
    """hiredis calls printf for each argument, which was a tenth of a batch's time."""
    sized = arguments if all(map(str.isascii, arguments)) else map(str.encode, arguments)
    lines = [f"*{len(arguments)}"] + [""] * (2 * len(arguments) + 1)
    lines[1:-1:2] = map(_size_line, map(len, sized))
    lines[2:-1:2] = arguments
    return "\r\n".join(lines).encode()


_size_line = cache("${}".format)
