"""Records and entities as they are shown."""

from collections.abc import Sequence

import polars as pl

from g2audit_stream.core.attributes import agreement, link
from g2audit_stream.core.ids import PART
from g2audit_stream.core.results import result
from g2audit_stream.core.state import is_late
from g2audit_stream.queries.findings import naming
from g2audit_stream.queries.findings.models import EntityRow, Membership, RecordRow
from g2audit_stream.queries.findings.subjects import strangers_in
from g2audit_stream.store import attributes
from g2audit_stream.store.view import Entity, Record, View

Anchor = tuple[str, str]  # the prior and newer entity of a finding's largest cell

_PLACES = pl.Schema({"prior": pl.String, "newer": pl.String, "seen": pl.Int64})


def entity_row(view: View, entity: Entity) -> EntityRow:
    return EntityRow(
        side=entity.side,
        entity_id=naming.entity_id(entity.id),
        size=entity.size,
        shared=entity.shared,
        parts=entity.degree,
        damage=entity.damage,
        strangers=strangers_in(view, entity),
    )


def record_rows(
    view: View,
    records: Sequence[Record],
    anchor: Anchor | None = None,
    among: Sequence[Record] | None = (),
    partly: bool = False,
) -> list[RecordRow]:
    """Each record's attributes are compared with those of the others, and of the records `among`.

    With None for `among`, the records are unrelated, and nothing is compared. `partly` says that
    there are yet more to compare with, which were not read.
    """
    results: Sequence[str | None] = [None] * len(records)
    late = [False] * len(records)
    if anchor:
        ends = {"anchor_prior": pl.lit(anchor[0]), "anchor_newer": pl.lit(anchor[1])}
        results = _frame(records).with_columns(**ends).select(result()).to_series().to_list()
    if view.sample and view.sample.labelled_at is not None:
        late = _frame(records).select(is_late(view.sample.labelled_at)).to_series().to_list()
    unlabelled = [record.newer for record in records if view.sample and not record.prior]
    homes = view.entities(("newer", entity) for entity in unlabelled).values()
    labelled = {entity.id for entity in homes if entity.shared}
    ids, count = [record.id for record in records], len(records)
    values = attributes.read(view.tables, [*ids, *{other.id for other in among or ()} - {*ids}])
    agreed = [{} for _ in records] if among is None else agreement(values)
    rows, columns = [], (records, results, late, values[:count], agreed[:count])
    for record, outcome, came_late, own, marks in zip(*columns, strict=True):
        source, name = map(naming.plain, record.id.split(PART, 1))
        rows.append(
            RecordRow(
                data_source=source,
                record_id=name,
                prior=_membership(record.prior, record.prior_key),
                newer=_membership(record.newer, record.newer_key),
                result=outcome,
                stranger=not record.prior and not came_late and record.newer in labelled,
                late=came_late,
                attributes=own,
                agreement=marks,
                partly_compared=partly and any(own.values()),
                link=link(view.head.attributes.links, source, name),
            )
        )
    return rows


def _frame(records: Sequence[Record]) -> pl.DataFrame:
    columns = {
        "prior": [record.prior or None for record in records],
        "newer": [record.newer or None for record in records],
        "seen": [record.seen for record in records],
    }
    return pl.DataFrame(columns, _PLACES)


def _membership(entity: str, match_key: str) -> Membership | None:
    return Membership(naming.entity_id(entity), naming.plain(match_key) or None) if entity else None
