"""The table of attributes: from a record's id to its values, in the order of the head's names."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import numpy as np
import polars as pl
import polars.selectors as cs

from g2audit_stream.core import attributes
from g2audit_stream.core.assign import Events
from g2audit_stream.core.attributes import BETWEEN, Values, column
from g2audit_stream.core.columns import Blobs, stacked
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.names import ATTRIBUTE
from g2audit_stream.core.sides import SIDES
from g2audit_stream.core.state import State
from g2audit_stream.errors import NotFound
from g2audit_stream.spelling import spelled
from g2audit_stream.store import codec, touched
from g2audit_stream.store.buckets import Entries
from g2audit_stream.store.codec import Edit
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.schema import Head
from g2audit_stream.store.tables import Tables
from g2audit_stream.store.touched import Touched

TABLE, RELEASED = "attributes", "attributes:released"
# Stored for a blank value. An empty one was never given, which a gate must tell apart.
_BLANK = " "


def named(head: Head, name: str) -> str:
    """The attribute's name as the audit spells it."""
    names = head.attributes.names
    if found := attributes.find(name, names):
        return found
    kept = f"it keeps {', '.join(names)}" if names else spelled("`load --show COLUMNS` keeps some")
    raise NotFound(f"the audit has no attribute {name[:80]!r}: {kept}")


def keep(head: Head, rows: pl.DataFrame) -> pl.DataFrame:
    """Add the rows' attributes to the head's. Returns the rows, with the head's spellings."""
    head.attributes.names = attributes.parse_names(head.attributes.names, attributes.names_in(rows))
    return _spelled(head, rows)


def _spelled(head: Head, rows: pl.DataFrame) -> pl.DataFrame:
    given, names = attributes.names_in(rows), head.attributes.names
    return rows.rename({column(own): column(attributes.find(own, names) or own) for own in given})


def read(tables: Tables, records: Sequence[str]) -> list[Values]:
    """Read the attributes of a few records."""
    if not (names := tables.head.attributes.names):
        return [{} for _ in records]
    rows = (row.split(BETWEEN) for row in _entries(tables, Blobs.of(records)).values.texts())
    return [
        {n: value.strip() or None for n, value in zip_longest(names, row, fillvalue="")}
        for row in rows
    ]


def frame(entries: Entries, head: Head, only: Iterable[str] | None = None) -> pl.DataFrame:
    """`record`, and every attribute or `only` some."""
    names = head.attributes.names
    values = pl.col("value").str.split(BETWEEN)
    return (
        entries.frame()
        .cast(pl.String)
        .lazy()
        .select(
            pl.col("field").alias("record"),
            *(
                values.list.get(names.index(n), null_on_oob=True)
                .replace(["", _BLANK], [None, ""])
                .alias(column(n))
                for n in (names if only is None else only)
            ),
        )
        .collect()
    )


def written(rows: pl.DataFrame, head: Head) -> Edit:
    """Stores all the attributes of these records. One that was given none gets no row."""
    values = (
        pl.col(column(name)).replace("", _BLANK).fill_null("")
        if column(name) in rows
        else pl.lit("")
        for name in head.attributes.names
    )
    row = pl.concat_str(*values, pl.lit(""), separator=BETWEEN).str.strip_chars_end(BETWEEN)
    records, texts = map(Blobs.from_series, rows.select("record", row=row))
    blank = texts.lengths == 0
    return Edit(TABLE, records[~blank], texts[~blank], records[blank])


def changed(tables: Tables, rows: pl.DataFrame) -> Iterator[Command | bytes]:
    """Sets the values that are given, and leaves the others."""
    noted = touched.of_attributes(tables, rows)
    columns = list(map(column, tables.head.attributes.names))
    if any(name not in rows or rows[name].has_nulls() for name in columns):
        known = stored(tables, Blobs.from_series(rows["record"]))
        rows = known.with_columns(rows[n].fill_null(known[n]) for n in columns if n in rows)
    return tables.commands([written(rows, tables.head)], noted)


def caught_up(old: Tables, new: Tables, noted: Touched, now: int) -> Iterator[Edit]:
    """Copy to a new generation the values that commits set in the old, unless erased since.

    A record that the new one lacks is noted as RELEASED, since a later commit may bring it.
    """
    held = noted.attributes[_entries(old, noted.attributes).values.lengths > 0]
    known = stored(new, held)
    given = (_spelled(new.head, rows) for rows in noted.given())
    yield rebuilt([known, *given], known.select("record"), new.head)
    present = new.present_ids(held.texts())
    yield _released(Blobs.of({*held.texts()} - {*present.texts()}), now)


def _released(records: Blobs, now: int) -> Edit:
    return Edit(RELEASED, records, Blobs.digits(np.full(len(records), now)))


def of_events(events: Events, taken: Ints) -> pl.DataFrame | None:
    """The attributes that the `taken` events give, with one row for each record."""
    if not attributes.names_in(events.rows):
        return None
    numbers = events.rows["event"].to_numpy()
    rows = events.rows.filter(np.isin(numbers, numbers[taken])).drop_nulls(["record", "entity"])
    values = cs.starts_with(ATTRIBUTE)
    given = rows.select("record", values).filter(pl.any_horizontal(values.is_not_null()))
    return attributes.merged(given) if len(given) else None


def of_departed(head: Head, state: State, now: int) -> Iterator[Edit]:
    """A record that a commit leaves on neither side loses its attributes in that commit.

    But a whole-entity event that drops a record may be the first half of its move, so those
    attributes are only noted as RELEASED, for housekeeping to erase.
    """
    if not head.attributes.names:
        return
    records = state.records.after
    gone = (records["prior"] | records["newer"]) == 0
    released = np.zeros_like(gone)
    for side in (side for side in SIDES if head.sides[side].form == "entity"):
        released |= gone & (records[f"{side}_time"] >= 0)
    if len(ids := records["id"][gone & ~released]):
        yield Edit(TABLE, removed=ids)
    if len(ids := records["id"][released]):
        yield _released(ids, now)


def rebuilt(values: Sequence[pl.DataFrame], present: pl.DataFrame, head: Head) -> Edit:
    """The rows of a new generation, for its `present` records. Later values outrank earlier."""
    return written(attributes.merged(*values).join(present, on="record", how="semi"), head)


def stored(tables: Tables, records: Blobs) -> pl.DataFrame:
    return frame(_entries(tables, records), tables.head)


def _entries(tables: Tables, records: Blobs) -> Entries:
    replies = tables.connection.send(codec.bulk("HMGET", tables.key(TABLE), records))
    return Entries(records, stacked([*map(codec.from_replies, replies)] or [Blobs.blank(0)]))
