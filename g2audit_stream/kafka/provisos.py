"""Check what a decoder could not: the form of a topic, its partitions, and the side's records."""

from collections.abc import Callable, Iterable, Sequence

import polars as pl

from g2audit_stream.core.sides import Form
from g2audit_stream.formats.events.decode import Decoded
from g2audit_stream.formats.events.objects import Needs, Proviso
from g2audit_stream.formats.events.parse import Rejected

Present = Callable[[list[str]], Iterable[bool]]  # whether the side has each record


def form_of(decoded: Decoded) -> Form | None:
    """The form of most of the events, leaving out those that could be read as either."""
    events = decoded.events
    for proviso in decoded.provisos:
        if proviso.needs is Needs.WHOLE_ENTITY_TOPIC:
            events = without(events, proviso.messages)
    if events.is_empty():
        return None
    return "entity" if 2 * events["whole"].sum() > len(events) else "record"


def without(events: pl.DataFrame, messages: Iterable[int]) -> pl.DataFrame:
    return events.filter(~pl.col("message").is_in(list(messages)))


def need_form(provisos: Sequence[Proviso]) -> bool:
    return any(p.needs in (Needs.WHOLE_ENTITY_TOPIC, Needs.PER_RECORD_TOPIC) for p in provisos)


def unmet(
    decoded: Decoded, forms: Iterable[Form | None], partitions: int, present: Present
) -> Rejected:
    """`forms` are the topic's and its side's. One must be known, and they must not differ."""
    known = set(forms) - {None}
    met = {
        Needs.WHOLE_ENTITY_TOPIC: known == {"entity"},
        Needs.PER_RECORD_TOPIC: known == {"record"},
        Needs.ONE_PARTITION: partitions == 1,
    }
    rejected: Rejected = {}
    for needs, messages, reason in decoded.provisos:
        if needs is Needs.RECORD_PRESENT:
            messages = _deletes_of_nothing(decoded.events, messages, present)
        elif met[needs]:
            continue
        rejected = dict.fromkeys(messages, reason) | rejected
    return rejected


def _deletes_of_nothing(events: pl.DataFrame, messages: list[int], present: Present) -> list[int]:
    suspects = set(messages)
    records = events.filter(pl.col("message").is_in(messages))["record"].unique().to_list()
    there = dict(zip(records, present(records), strict=True))
    found = []
    history = events.filter(pl.col("record").is_in(records))
    for message, record, entity, only_from in history.select(
        "message", "record", "entity", "only_from"
    ).iter_rows():
        if entity is None and message in suspects and not there[record]:
            found.append(message)
        if only_from is None:  # a conditional delete may leave the record where it is
            there[record] = entity is not None
    return found
