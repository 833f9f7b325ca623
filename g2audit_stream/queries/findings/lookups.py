"""One record, one entity, and the records that only one side has."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice

from pydantic import BaseModel, Field

from g2audit_stream.core.columns import only
from g2audit_stream.core.ids import PART
from g2audit_stream.core.sides import OTHER, Side
from g2audit_stream.errors import BadInput, Conflict
from g2audit_stream.queries.findings import naming, subjects
from g2audit_stream.queries.findings.models import (
    EntityLookup,
    FilterValues,
    Finding,
    RecordLookup,
    RecordsPage,
)
from g2audit_stream.queries.findings.rows import entity_row, record_rows
from g2audit_stream.queries.findings.summaries import summaries
from g2audit_stream.store import sources
from g2audit_stream.store.buckets import ScanPlace
from g2audit_stream.store.codec import ROWS_PER_COMMAND
from g2audit_stream.store.view import Entity, Record, View

_RECORDS_PER_STEP = 2000
_RECORDS_PER_REQUEST = 30_000
_MATCH_KEYS = 200


class MembersCursor(BaseModel):
    start: naming.Number


class ScanCursor(BaseModel):
    generation: str
    bucket: int = Field(0, ge=0, lt=2**16)
    position: int = Field(ge=0, lt=2**64)


def record(view: View, stored: str) -> RecordLookup | None:
    if not (located := view.record(stored)):
        return None
    found, homes = located
    involved = list(homes)
    # A one-sided record goes with the rest of its entity, if all of that went to one place.
    if len(involved) == 1 and involved[0].degree == 1:
        involved += view.numbered(OTHER[involved[0].side], [involved[0].neighbour])
    rows = {home.side: entity_row(view, home) for home in homes}
    (row,) = record_rows(view, [found])
    return RecordLookup(row, rows.get("prior"), rows.get("newer"), _findings(view, involved))


def record_anywhere(view: View, record_id: str) -> RecordLookup | None:
    """In the first data source that has it. The empty one comes first."""
    name, known = naming.stored_record("", record_id), sources.known(view.tables)
    rows = view.tables.find("records", (source + name for source in known))()
    stored = sorted(each.id for each in view.present(rows))
    if not stored and len(known) == sources.MOST:
        raise BadInput(f"only {sources.MOST:,} data sources are searched: name the record's own")
    if not stored or not (found := record(view, stored[0])):
        return None
    return replace(found, also_in=[naming.plain(each.partition(PART)[0]) for each in stored[1:]])


def filter_values(view: View) -> FilterValues:
    keys: Counter[str] = Counter()
    for part in islice(view.tables.scan("records"), _RECORDS_PER_REQUEST // ROWS_PER_COMMAND):
        rows = part.rows("records")
        keys.update(chain(rows["prior_key"].texts(), rows["newer_key"].texts()))
    del keys[""]
    return FilterValues(
        data_sources=[naming.plain(name) for name in sources.known(view.tables) if name],
        match_keys=[naming.plain(key) for key, _ in keys.most_common(_MATCH_KEYS)],
    )


def entity(view: View, side: Side, stored: str, start: int, limit: int) -> EntityLookup | None:
    if not (found := view.entities([(side, stored)]).get((side, stored))):
        return None
    members = view.members(found, limit + 1, start)
    records = sorted(row for row in view.records(members[:limit]) if row.entity(side) == stored)
    neighbours = view.neighbours(found, (row.entity(OTHER[side]) for row in records))
    if found.degree == 1 and not neighbours:
        neighbours = view.numbered(OTHER[side], [found.neighbour])
    more = len(members) > limit
    is_paged = bool(start) or more
    among = subjects.first_records(view, found) if is_paged and view.head.attributes.names else []
    return EntityLookup(
        entity=entity_row(view, found),
        findings=_findings(view, [found, *neighbours]),
        records=record_rows(
            view, records, among=among, partly=is_paged and found.size > subjects.GIANT
        ),
        next=naming.cursor_text(MembersCursor(start=members[limit])) if more else None,
    )


def one_sided(view: View, side: Side, source: str, cursor: str | None, limit: int) -> RecordsPage:
    """Part of a scan, which ends at about `limit`. No index is kept of these."""
    generation, totals = view.head.generation, view.totals
    at = naming.parse_cursor(cursor, ScanCursor) if cursor else None
    if at and at.generation != generation:
        raise Conflict("a side was replaced since the first page: start again without the cursor")
    total = getattr(totals, side).records - totals.prior.shared
    if not total:
        return RecordsPage([], 0, None)
    everything = totals.prior.records + totals.newer.records - totals.prior.shared
    count = min(_RECORDS_PER_STEP, max(limit * everything // total, 500 * bool(source)))
    place = ScanPlace(at.bucket, at.position) if at else ScanPlace()
    wanted: list[Record] = []
    for _ in range(_RECORDS_PER_REQUEST // _RECORDS_PER_STEP):
        place, pairs = view.tables.scan_step("records", place, count)
        rows = pairs.rows("records")
        lone = only(rows, (rows[view.stored(side)] != 0) & (rows[view.stored(OTHER[side])] == 0))
        wanted += (record for record in view.present(lone) if record.id.startswith(source))
        if not any(place) or 2 * len(wanted) >= limit:
            break
    following = ScanCursor(generation=generation, bucket=place.bucket, position=place.cursor)
    return RecordsPage(
        record_rows(view, sorted(wanted), among=None),
        total,
        naming.cursor_text(following) if any(place) else None,
    )


def _findings(view: View, entities: Iterable[Entity]) -> list[Finding]:
    found = [subject for each in entities for subject in subjects.subjects_of(view, each)]
    return summaries(view, found)
