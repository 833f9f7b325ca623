"""Tables as frames. A stored value is its row's fields, as text, with FIELD between them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from g2audit_stream.core.counts import Ints
from g2audit_stream.core.ids import FIELD
from g2audit_stream.core.sides import Side
from g2audit_stream.core.state import ENTITIES, RECORDS, RosterName
from g2audit_stream.store.edit import ROWS_PER_COMMAND, bulk
from g2audit_stream.store.head import Head
from g2audit_stream.store.keys import HASHES, Keys
from g2audit_stream.store.redis.pinned import PinnedConnection

NO_ENTITY = FIELD.join("0" if kind == pl.Int64 else "" for kind in ENTITIES.dtypes()[1:])
_AFTER_FIELD = chr(ord(FIELD) + 1)


def encode(rows: pl.DataFrame) -> pl.DataFrame:
    """(field, value) rows. The first column is the field."""
    key, *rest = rows.columns
    value = pl.concat_str(pl.col(rest).cast(pl.String).fill_null(""), separator=FIELD)
    return rows.select(field=key, value=value)


def decode(stored: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The rows of (field, value) rows. An empty or absent field is null."""
    key, *columns = _split(stored, schema)
    texts = (c.set(c == "", None) if c.dtype == pl.String else c for c in columns)
    return pl.DataFrame([key, *texts])


def decode_entities(stored: pl.DataFrame) -> pl.DataFrame:
    """Likewise, but an absent entity has counts of 0 and empty rosters."""
    filled = stored.clone().replace_column(1, stored["value"].fill_null(NO_ENTITY))
    return pl.DataFrame(_split(filled, ENTITIES))


def _split(stored: pl.DataFrame, schema: pl.Schema) -> list[pl.Series]:
    # On a small batch, planning expressions would cost several times this.
    key, *rest = schema.names()
    parts = stored["value"].str.split_exact(FIELD, len(rest) - 1).struct.unnest()
    typed = (
        part.cast(schema[name], strict=False).alias(name)
        for part, name in zip(parts, rest, strict=True)
    )
    return [stored["field"].alias(key), *typed]


def pairs(fields: Sequence[str] | Sequence[bytes], values: Sequence[bytes | None]) -> pl.DataFrame:
    return pl.DataFrame({"field": _text(fields), "value": _text(values)})


def _text(values: Sequence[str] | Sequence[bytes | None]) -> pl.Series:
    is_text = bool(values) and isinstance(values[0], str)
    return pl.Series(values, dtype=pl.String if is_text else pl.Binary).cast(pl.String)


def latest(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The last value of each field. A null one removes it."""
    return pl.concat(parts).unique("field", keep="last").drop_nulls("value")


def cell_fields(priors: Iterable[str], newers: Iterable[str]) -> list[str]:
    return list(map(FIELD.join, zip(priors, newers, strict=True)))


def roster_range(entity: str, after: str = "") -> tuple[str, str]:
    """The lexical bounds of one entity's entries in a spilled roster, above item `after`."""
    return f"({entity}{FIELD}{after}", f"({entity}{_AFTER_FIELD}"


class Tables:
    """Reads one generation of an audit's tables."""

    def __init__(self, connection: PinnedConnection, keys: Keys, head: Head) -> None:
        self.connection, self.head = connection, head
        self._keys = keys

    def key(self, table: str) -> str:
        return self._keys.table(self.head, table)

    def ask(self, table: str, fields: Sequence[str]) -> Iterator[list[bytes | None]]:
        """Send the read now. The result waits for the values, and gives them in parts."""
        return self.connection.send(bulk("HMGET", self.key(table), fields))

    def records(self, ids: Sequence[str]) -> pl.DataFrame:
        return decode(self._pairs("records", ids), RECORDS)

    def entities(self, side: Side, ids: Sequence[str]) -> pl.DataFrame:
        return decode_entities(self._pairs(f"{side}:entities", ids))

    def cells(self, priors: Iterable[str], newers: Iterable[str]) -> Ints:
        values = chain.from_iterable(self.ask("cells", cell_fields(priors, newers)))
        return np.array([int(value or 0) for value in values], np.int64)

    def spilled(self, side: Side, roster: RosterName, ids: Sequence[str]) -> list[list[str]]:
        key = self.key(f"{side}:{roster}")
        found = self.connection.pipeline(
            ("ZRANGEBYLEX", key, *roster_range(entity)) for entity in ids
        )
        return [[entry.decode().partition(FIELD)[2] for entry in entries] for entries in found]

    def scan(self, table: str) -> Iterator[pl.DataFrame]:
        """A table's (field, value) rows, in parts. One may repeat if the table is being written."""
        command, cursor = "HSCAN" if table in HASHES else "ZSCAN", None
        while cursor != b"0":
            cursor, found = self.connection.call(
                command, self.key(table), cursor or 0, "COUNT", ROWS_PER_COMMAND
            )
            yield pairs(found[::2], found[1::2])

    def whole(self, table: str) -> pl.DataFrame:
        return latest(self.scan(table))

    def _pairs(self, table: str, ids: Sequence[str]) -> pl.DataFrame:
        return pairs(ids, list(chain.from_iterable(self.ask(table, ids))))
