"""Frames to the keys and values of native Kafka messages, one event in each."""

from typing import NamedTuple

import polars as pl

from g2audit_stream.core import ids
from g2audit_stream.core.names import ATTRIBUTE
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.events.attributes import FIELD


class Messages(NamedTuple):
    keys: list[bytes]
    values: list[bytes]


_ENTITY_ID = ids.entity_id_of(pl.col("entity"))
MATCH_KEY = ids.plain(pl.col("match_key")).str.replace(r"^([+\s])", "+$1")  # decoding trims these


def encode(frame: pl.DataFrame) -> Messages:
    """From `EVENTS`, in their order, or from an `ENTITY_MAP`, as per-record events."""
    return as_lists(encoded(frame))


def as_lists(messages: pl.DataFrame) -> Messages:
    return Messages(messages["key"].to_list(), messages["value"].to_list())


def encoded(frame: pl.DataFrame) -> pl.DataFrame:
    """`encode`, as the columns `key` and `value`."""
    if "event" not in frame.columns:
        rows = frame.lazy().with_columns(version=pl.lit(None, pl.Int64))
        return _messages(_per_record(rows))
    if frame["only_from"].is_not_null().any():
        raise BadInput("a delete that names its entity has no native form: stream it as debezium")
    rows = frame.lazy().with_row_index("row")
    both = pl.concat(
        [_per_record(rows.filter(~pl.col("whole"))), _whole(rows.filter("whole"))], how="diagonal"
    )
    return _messages(both.sort("row"))


def _messages(rows: pl.LazyFrame) -> pl.DataFrame:
    return rows.select(pl.col("key", "value").cast(pl.Binary)).collect()


def _field(name: str, value: pl.Expr, *, optional: bool = True) -> pl.Expr:
    """`,"name":value`"""
    text = pl.struct(value.alias(name)).struct.json_encode()
    text = "," + text.str.strip_prefix("{").str.strip_suffix("}")
    return pl.when(value.is_not_null()).then(text).otherwise(pl.lit("")) if optional else text


def _with_record(rows: pl.LazyFrame) -> pl.LazyFrame:
    """`key` names the record, and `open` is that with any attributes, less its closing brace."""
    record = pl.col("record")
    key = pl.struct(data_source=ids.data_source_of(record), record_id=ids.record_id_of(record))
    opened = pl.col("key").str.strip_suffix("}")
    if names := [name for name in rows.collect_schema() if name.startswith(ATTRIBUTE)]:
        given = pl.concat_str(_field(name.removeprefix(ATTRIBUTE), pl.col(name)) for name in names)
        opened = opened + f',"{FIELD}":{{' + given.str.strip_prefix(",") + "}"
    rows = rows.with_columns(key=key.struct.json_encode(), match_key=MATCH_KEY)
    return rows.with_columns(open=opened)


def _per_record(rows: pl.LazyFrame) -> pl.LazyFrame:
    return _with_record(rows).with_columns(
        value=pl.concat_str(
            "open",
            pl.when(pl.col("entity").is_null())
            .then(pl.lit(',"deleted":true'))
            .otherwise(_field("entity_id", _ENTITY_ID, optional=False)),
            _field("match_key", pl.col("match_key")),
            _field("version", pl.col("version")),
            pl.lit("}"),
        )
    )


def _whole(rows: pl.LazyFrame) -> pl.LazyFrame:
    member = pl.concat_str("open", _field("match_key", pl.col("match_key")), pl.lit("}"))
    return (
        _with_record(rows)
        .with_columns(member=pl.when(pl.col("record").is_not_null()).then(member))
        .group_by("event")
        .agg(pl.col("row", "entity", "version").first(), "member")
        .select(
            "row",
            key=_ENTITY_ID,
            value=pl.concat_str(
                pl.struct(entity_id=_ENTITY_ID).struct.json_encode().str.strip_suffix("}"),
                pl.lit(',"records":['),
                pl.col("member").list.join(","),
                pl.lit("]"),
                _field("version", pl.col("version")),
                pl.lit("}"),
            ),
        )
    )
