"""A change to one table, and the large commands that carry it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from g2audit_stream.store.keys import HASHES
from g2audit_stream.store.link import Command

# Small enough that other clients wait about a millisecond behind one command.
ROWS_PER_COMMAND = 2000
# Below this, a call into Polars costs more than making each argument a Python string.
_FEW_ROWS = 1500

Column = Sequence[str] | Sequence[int] | pl.Series


class Edit(NamedTuple):
    """A sorted set's fields are its members, and its values their scores."""

    table: str
    fields: Column = ()
    values: Column = ()
    removed: Column = ()

    def commands(self, key: str) -> Iterator[Command | bytes]:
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

    def to_lists(self) -> tuple[str, list[str | int], list[str | None]]:
        """For JSON. A removed field's value is null."""
        values = [*map(str, self.values), *[None] * len(self.removed)]
        return self.table, [*self.fields, *self.removed], values


def bulk(verb: str, key: str, *columns: Column) -> Iterator[Command | bytes]:
    """Commands whose further arguments are the columns' values, row by row."""
    count = len(columns[0])
    if count > _FEW_ROWS:
        texts = [pl.lit(pl.Series(column)).cast(pl.String) for column in columns]
        parts = [
            part for text in texts for part in ("$", text.str.len_bytes(), "\r\n", text, "\r\n")
        ]
        rows = pl.select(pl.concat_str(pl.lit(p) if isinstance(p, str) else p for p in parts))
        begin = f"${len(verb)}\r\n{verb}\r\n${len(key)}\r\n{key}\r\n"  # keys are ASCII
        for part in rows.iter_slices(ROWS_PER_COMMAND):
            arguments = part.to_series().str.join().item()
            yield f"*{2 + len(part) * len(columns)}\r\n{begin}{arguments}".encode()
    elif count:
        values: list[str | int] = [""] * (count * len(columns))
        for index, column in enumerate(columns):
            values[index :: len(columns)] = (
                column.to_list() if isinstance(column, pl.Series) else column
            )
        yield (verb, key, *values)
