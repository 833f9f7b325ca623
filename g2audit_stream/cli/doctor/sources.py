"""Whether a topic's producer says all that happens, and means what it says."""

from collections.abc import Iterator, Sequence

import polars as pl
from aiokafka import ConsumerRecord

from g2audit_stream.cli.doctor.checks import Check, Checked
from g2audit_stream.core import ids
from g2audit_stream.formats.events import debezium
from g2audit_stream.formats.events.decode import decode
from g2audit_stream.formats.events.objects import Needs
from g2audit_stream.formats.events.schemas import last_name
from g2audit_stream.formats.events.source import Fields
from g2audit_stream.formats.files.markers import MISSING
from g2audit_stream.settings import TopicSettings

_NUMBERS = ["0", "-1"]  # which may be real ids, so it takes more records to doubt them
_MANY_RECORDS = 5
_WITHOUT = {
    "version": "late events undo newer ones",
    "deleted": "deleted records stay in the audit",
    "match_key": "findings name no match key",
}
_KEEP_NULL = "value.converter.replace.null.with.default=false"
_KEEP_NULL_FRAMED = "value.converter.ignore.default.for.nullables=true (Confluent's converters)"


def check_source(
    subject: Checked,
    topic: TopicSettings,
    messages: Sequence[ConsumerRecord],
    events: pl.DataFrame,
    partitions: int,
) -> Iterator[Check]:
    yield from _fields(subject, topic, messages)
    if not topic.format.startswith("senzing"):
        yield from _alone(subject, topic, events)
    if topic.format == "debezium":
        yield from _row_key(subject, topic, messages, partitions)
        yield from _unsent(subject, topic, messages, events)


def _fields(
    subject: Checked, topic: TopicSettings, messages: Sequence[ConsumerRecord]
) -> Iterator[Check]:
    """A message may lack these fields, so a misspelt name rejects nothing."""
    for name, effect in _WITHOUT.items():
        if (path := getattr(topic.fields, name)) == getattr(Fields, name):
            continue
        quoted = f'"{last_name(path)}"'
        if not any(quoted in (m.value or b"").decode(errors="replace").lower() for m in messages):
            found = f"None of the latest messages has {path}, which fields.{name} names."
            yield subject.warning("fields", found, f"If it is misspelt, {effect}: correct it.")


def _keep_null(topic: TopicSettings) -> str:
    return _KEEP_NULL_FRAMED if topic.schema_registry else _KEEP_NULL


def _alone(subject: Checked, topic: TopicSettings, events: pl.DataFrame) -> Iterator[Check]:
    entity, size = pl.col("id"), pl.col("size")
    is_word = entity.str.contains(f"^{MISSING}$")
    is_number = entity.is_in(_NUMBERS) & (size >= _MANY_RECORDS)
    is_largest = size > size.filter(~entity.is_in(_NUMBERS) & ~is_word).max().fill_null(0)
    markers = (
        events.group_by(id=ids.entity_id_of(pl.col("entity")))
        .agg(size=pl.col("record").drop_nulls().n_unique())
        .drop_nulls("id")
        .filter(is_word & (size > 1) | is_number & is_largest)
        .sort("size", "id", descending=True)
    )
    for marker, count in markers.iter_rows():
        # Either is TOML, but only a literal string keeps \N as it is.
        quoted = f"'{marker}'" if "\\" in marker else f'"{marker}"'
        found = f"The latest messages join {count:,} records in an entity with the id {quoted}."
        fix = f'If that means "no entity", give the topic alone = [{quoted}]'
        if topic.format == "debezium":
            fix += f", or if it is the column's default for a NULL, set {_keep_null(topic)}"
        level = subject.warning if marker in _NUMBERS else subject.problem
        yield level("alone", found, f"{fix}. Then load the side again.")


def _row_key(
    subject: Checked, topic: TopicSettings, messages: Sequence[ConsumerRecord], partitions: int
) -> Iterator[Check]:
    """What would become of a delete of the latest row, though none may have come yet."""
    for message in sorted(messages, key=lambda each: each.timestamp, reverse=True):
        if delete := debezium.delete_of(message.value):
            for needs, _, reason in decode([delete], [message.key], [0], topic.source).provisos:
                if needs is Needs.ONE_PARTITION and partitions > 1:
                    found = f"With {partitions} partitions, any delete makes the audit incomplete."
                    yield subject.problem("row key", found, f"{reason[0].upper()}{reason[1:]}.")
            return


def _unsent(
    subject: Checked, topic: TopicSettings, messages: Sequence[ConsumerRecord], events: pl.DataFrame
) -> Iterator[Check]:
    """We cannot see the connector's settings, so each is doubted until a message proves it."""
    seen = debezium.traits([message.value for message in messages])
    if seen.flattened:
        yield subject.warning(
            "truncates",
            "Rows are flattened, so a TRUNCATE would leave its records in the audit unnoticed.",
            "If the table is ever truncated, remove the ExtractNewRecordState transform and set "
            "skipped.operations=none.",
        )
    elif not seen.truncates:
        yield subject.warning(
            "truncates",
            "By default Debezium skips a TRUNCATE, which then leaves its records in the audit.",
            "See that the connector has skipped.operations=none.",
        )
    if seen.flattened and not seen.deletes:
        yield subject.warning(
            "deletes",
            "None of the latest messages is a delete, and the transform can drop them.",
            "See that its delete.tombstone.handling.mode is not drop.",
        )
    if not seen.old_rows:
        yield subject.warning(
            "updates",
            "None of the latest messages is an update with its old row. Without those, changing a "
            "record's id outside the primary key leaves the old record in the audit.",
            "If the connector has message.key.columns, see that the database logs whole rows "
            "(on PostgreSQL, REPLICA IDENTITY FULL).",
        )
    stands_alone = (events["entity"] == events["record"]).any()
    if not (stands_alone or topic.alone or events.is_empty()):
        yield subject.warning(
            "nulls",
            f"No {topic.fields.entity_id} among the latest is null. A converter writes a NULL as "
            "the column's default, which would join the records that stand alone.",
            f"If the column has a default and can be NULL, set {_keep_null(topic)}.",
        )
