"""The attributes in events. No value rejects its message, since that would change the scores."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import repeat

import polars as pl

from g2audit_stream.core import attributes
from g2audit_stream.core.names import fold
from g2audit_stream.formats.events.debezium import UNAVAILABLE
from g2audit_stream.formats.events.objects import Object, Objects

# Gives the names to keep. It is called only for events that have more than the usual fields.
Kept = Callable[[], Sequence[str]]

FIELD = "attributes"
_USUAL = {"data_source", "record_id", "entity_id", "match_key", "version", "deleted", "records"}
_NONE: Object = {}
_SPELLINGS = 8  # the most that are read of one name, since each costs a pass over the batch


def read(records: Objects, kept: Kept) -> list[pl.Series]:
    """A column for each name that some record gives, in its `attributes` or else as a field."""
    others = [key for key in records.keys if key.lower() not in _USUAL]
    if not others or not (names := kept()):
        return []
    nested = _children(records.rows, _spellings(others, FIELD))
    inner = set[str]().union(*nested)
    columns = []
    for name in names:
        found = [*_columns(nested, inner, name), *_columns(records.rows, others, name)]
        if found:
            values, _ = attributes.tidy(reduce(pl.Series.fill_null, found))
            columns.append(values.alias(attributes.column(name)))
    return columns


def _spellings(keys: Iterable[str], name: str) -> list[str]:
    folded = fold(name)
    return sorted((key for key in keys if fold(key) == folded), key=lambda k: (k != name, k))[
        :_SPELLINGS
    ]


def _columns(rows: list[Object], keys: Iterable[str], path: str) -> Iterable[pl.Series]:
    """A column for each spelling of `path`. A null field is blank, and an absent one is null."""
    for key in _spellings(keys, path):
        values = attributes.as_text([*map(dict.get, rows, repeat(key), repeat(UNAVAILABLE))])
        values = values.fill_null("") if values.has_nulls() else values
        yield values.set(absent, None) if (absent := values == UNAVAILABLE).any() else values
    first, _, rest = path.partition(".")
    if rest and (children := _children(rows, _spellings(keys, first))):
        yield from _columns(children, set[str]().union(*children), rest)


def _children(rows: list[Object], spellings: Sequence[str]) -> list[Object]:
    """The object that each row has in a field."""
    found: list[Object] = []
    for key in spellings:
        own = [child if type(child := row.get(key)) is dict else _NONE for row in rows]
        found = [a if b is _NONE else b for a, b in zip(found, own, strict=True)] if found else own
    return found
