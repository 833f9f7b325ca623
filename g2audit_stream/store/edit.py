"""A change to one table, and the large commands that carry it."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import polars as pl

from g2audit_stream.store.keys import HASHES
from g2audit_stream.store.link import Command

# Small enough that other clients wait about a millisecond behind one command.
ROWS_PER_COMMAND = 2000
# Below this, a call into Polars costs more than making each argument a Python string.
_FEW_ROWS = 1500
_NO_ROWS = pl.DataFrame(schema={"field": pl.String, "value": pl.String})


class Edit(NamedTuple):
    """A sorted set's fields are its members, and its values their scores."""

    table: str
    rows: pl.DataFrame = _NO_ROWS  # field, value
    removed: pl.Series = _NO_ROWS["field"]

    def commands(self, key: str) -> Iterator[Command | bytes]:
        if self.table in HASHES:
            yield from bulk("HDEL", key, self.removed)
            yield from bulk("HSET", key, self.rows["field"], self.rows["value"])
        else:
            # In order, each step follows much of the last one's path through the skip list.
            many = max(len(self.rows), len(self.removed)) > _FEW_ROWS
            rows = self.rows.sort("field") if many else self.rows
            yield from bulk("ZREM", key, self.removed.sort() if many else self.removed)
            yield from bulk("ZADD", key, rows["value"], rows["field"])

    def to_lists(self) -> tuple[str, list[str], list[str | None]]:
        """For JSON. A removed field's value is null."""
        fields = self.rows["field"].to_list() + self.removed.to_list()
        values = self.rows["value"].cast(pl.String).to_list()
        return self.table, fields, values + [None] * len(self.removed)

    @classmethod
    def removing(cls, table: str, fields: list[str]) -> Self:
        return cls(table, removed=pl.Series(fields, dtype=pl.String))


def bulk(verb: str, key: str, *columns: pl.Series) -> Iterator[Command | bytes]:
    """Commands whose further arguments are the columns' values, row by row."""
    count = len(columns[0])
    if count > _FEW_ROWS:
        texts = [pl.lit(column).cast(pl.String) for column in columns]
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
            values[index :: len(columns)] = column.to_list()
        yield (verb, key, *values)
