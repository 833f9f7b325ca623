"""Tables as frames. A stored value is its row's fields, as text, with FIELD between them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import polars as pl

from g2audit_stream.audit.counts import Ints
from g2audit_stream.audit.ids import FIELD
from g2audit_stream.audit.sides import Side
from g2audit_stream.audit.state import CLAIMANTS, ENTITIES, RECORDS, Ids, RosterName
from g2audit_stream.store.edit import ROWS_PER_COMMAND, bulk
from g2audit_stream.store.head import Head
from g2audit_stream.store.keys import HASHES, Keys
from g2audit_stream.store.link import Link

_NO_ENTITY = FIELD.join("0" if kind == pl.Int64 else "" for kind in ENTITIES.dtypes()[1:])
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
    filled = stored.clone().replace_column(1, stored["value"].fill_null(_NO_ENTITY))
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


def pairs(fields: Ids | Sequence[bytes], values: Sequence[bytes | None]) -> pl.DataFrame:
    return pl.DataFrame({"field": _text(fields), "value": _text(values)})


def _text(values: Ids | Sequence[bytes | None]) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    is_text = bool(values) and isinstance(values[0], str)
    return pl.Series(values, dtype=pl.String if is_text else pl.Binary).cast(pl.String)


def latest(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The last value of each field. A null one removes it."""
    return pl.concat(parts).unique("field", keep="last").drop_nulls("value")


def roster_range(entity: str) -> tuple[str, str]:
    """The lexical bounds of one entity's entries in a spilled roster."""
    return f"[{entity}{FIELD}", f"({entity}{_AFTER_FIELD}"


class Tables:
    """Reads one generation of an audit's tables. This is the `State` that the counting asks."""

    def __init__(self, link: Link, keys: Keys, head: Head) -> None:
        self.link, self.head = link, head
        self._keys = keys

    def key(self, table: str) -> str:
        return self._keys.table(self.head, table)

    def records(self, ids: Ids) -> pl.DataFrame:
        return decode(self._ask("records", ids)(), RECORDS)

    def entities(self, side: Side, ids: Ids) -> pl.DataFrame:
        return self.ask_entities(side, ids)()

    def ask_entities(self, side: Side, ids: Ids) -> Callable[[], pl.DataFrame]:
        stored = self._ask(f"{side}:entities", ids)
        return lambda: decode_entities(stored())

    def claimants(self, side: Side, ids: Ids) -> pl.DataFrame:
        return decode(self._ask(f"{side}:claimants", ids)(), CLAIMANTS)

    def cells(self, priors: Ids, newers: Ids) -> Ints:
        fields = _text(priors) + FIELD + _text(newers)
        return self._ask("cells", fields)()["value"].cast(pl.Int64).fill_null(0).to_numpy()

    def spilled(self, side: Side, roster: RosterName, ids: Sequence[str]) -> list[list[str]]:
        key = self.key(f"{side}:{roster}")
        found = self.link.pipeline(("ZRANGEBYLEX", key, *roster_range(entity)) for entity in ids)
        return [[entry.decode().partition(FIELD)[2] for entry in entries] for entries in found]

    def scan(self, table: str) -> Iterator[pl.DataFrame]:
        """A table's (field, value) rows, in parts. One may repeat if the table is being written."""
        command, cursor = "HSCAN" if table in HASHES else "ZSCAN", None
        while cursor != b"0":
            cursor, found = self.link.call(
                command, self.key(table), cursor or 0, "COUNT", ROWS_PER_COMMAND
            )
            yield pairs(found[::2], found[1::2])

    def whole(self, table: str) -> pl.DataFrame:
        return latest(self.scan(table))

    def _ask(self, table: str, ids: Ids) -> Callable[[], pl.DataFrame]:
        """Send the read now. The result waits for the (field, value) rows."""
        fields = _text(ids)
        replies = self.link.send(bulk("HMGET", self.key(table), fields))
        return lambda: pairs(fields, list(chain.from_iterable(replies())))
