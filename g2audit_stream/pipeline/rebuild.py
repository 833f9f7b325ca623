"""Write all of a new generation's tables from its records, and switch to it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from g2audit_stream.core.claims import parse_rivals
from g2audit_stream.core.columns import Table, only
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.spill import Frames, Parts, Spool, mapped
from g2audit_stream.core.state import RECORD, Rows, blank_rows
from g2audit_stream.errors import Unreadable
from g2audit_stream.pipeline.catch_up import catch_up
from g2audit_stream.pipeline.logged import LoadLog
from g2audit_stream.spelling import spelled
from g2audit_stream.store import attributes, sources, writes
from g2audit_stream.store.codec import Edit
from g2audit_stream.store.consistent_scan import (
    ConsistentScan,
    Progress,
    consistent_scan,
    parts_of,
    paused_scan,
)
from g2audit_stream.store.derived import Derivation, Derived
from g2audit_stream.store.generations import Staging
from g2audit_stream.store.numbered import Entities, EntityIds, RecordParts, columns_of
from g2audit_stream.store.schema import Head
from g2audit_stream.store.tables import TABLE_OF

_ENTITY_SHARE = 0.5  # of the records' size in Redis, at least


class Records(Protocol):
    def parts(self, entities: Entities) -> Iterator[Table]:
        """The stored columns with their `number`. It tells the `entities` their ids, and is called
        again if some of those have to be renumbered."""

    def end(self) -> None:
        """Called once the records' numbers are final, to free what `parts` needed."""


class Written(NamedTuple):
    present: Parts  # the records that are on a side, if the audit has attributes
    in_run: int  # those that the arriving run has named


def scan(stage: Staging, progress: Progress, beside: Frames | None = None) -> ConsistentScan:
    """The old tables, in parts that leave room for a file's rows `beside` them."""
    names = [*TABLE_OF.values(), attributes.TABLE, attributes.RELEASED]
    if stage.building.side and beside is None:  # only a file is checked against what it replaces
        names.remove(TABLE_OF[stage.building.side])
    count = parts_of(stage.old, *((beside.rows, beside.size) if beside else ()))
    if stage.is_paused:
        stored = paused_scan(stage.old, names, progress, count)
    else:
        stored = consistent_scan(stage.store, names, progress, count)
        stage.begin_at(stored.head)
    stage.make_room(beside.rows if beside else 0, count)
    return stored


class FromText:
    """From RECORDS rows and the entities' CLAIMS. All is numbered afresh, as a repair needs."""

    def __init__(
        self,
        stage: Staging,
        records: Iterable[pl.DataFrame],
        claims: Mapping[Side, Spool],
        count: int,
    ) -> None:
        self._numbering, self._claims, self._count = stage.new.numbering("records"), claims, count
        self._given = RecordParts(records, self._numbering, count)

    def parts(self, entities: Entities) -> Iterator[Table]:
        for side in SIDES:
            entities[side].keep_claims(self._claims[side])
        return mapped(partial(self._part, entities), range(self._count))

    def end(self) -> None:
        del self._given

    def _part(self, entities: Entities, part: int) -> Table:
        given, ids = self._given[part]
        rows = columns_of(given)
        known = Rows.of(self._numbering, blank_rows(RECORD | {"number": 0}, 0))
        rows["number"] = known.numbers_at(known.name(ids)())
        for side in SIDES:
            rows[side] = entities[side].name(given[side])
            entities[side].name(parse_rivals(rows[f"{side}_rivals"])[1].series())
        return rows


def finish(
    stage: Staging,
    stored: ConsistentScan,
    written: Written,
    log: LoadLog,
    progress: Progress,
    given: Parts | None = None,
) -> None:
    """Catch up and switch. `given` has any attributes to lay over those stored."""
    if stage.head.attributes.names:
        _write_attributes(stage, stored, written.present, given)
    if stage.is_torn and (run := stage.head.run) and run.source != "load":
        # The torn commit's records were not counted.
        stage.change(partial(_count_run, written.in_run))
    catch_up(stage, log, progress)
    stage.switch(partial(log.entries, is_unnamed="newer" in stored.unnamed))


def write_tables(stage: Staging, records: Records, count: int, progress: Progress) -> Written:
    while True:
        entities = {side: EntityIds(stage.new.numbering(side), count) for side in SIDES}
        derivation = Derivation(stage.head, count)
        written = _write_records(stage, records.parts(entities), derivation, progress)
        if not any([entities[side].renumber() for side in SIDES]):  # noqa: C419
            break
        stage.clear("records")
    records.end()
    parts = derivation.entities(lambda side, part: entities[side].part(part), _tables)
    for done, edits in enumerate(parts):
        progress(f"Writing to Redis: {1 / 2 + done / (4 * count):.0%}")
        stage.write(edits)
    stage.head.totals = derivation.totals
    return written


def _write_records(
    stage: Staging, parts: Iterator[Table], derivation: Derivation, progress: Progress
) -> Written:
    head, count = stage.head, derivation.count
    present, in_run = Parts("record", count), 0
    for done, rows in enumerate(parts):
        progress(f"Writing to Redis: {done / (2 * count):.0%}")
        if not (used := writes.in_use("records", rows)).all():
            rows = only(rows, used)
        edits = [
            writes.of_rows("records", rows["number"], rows, used[used]),
            sources.of_records(rows["id"]),
            *writes.of_indexes("records", None, rows),
        ]
        stage.write(edits, times=count * (1 + _ENTITY_SHARE) - done)
        derivation.add(rows)
        if head.attributes.names:
            ids = rows["id"][(rows["prior"] | rows["newer"]) != 0]
            present.add(ids.series().cast(pl.String).to_frame("record"))
        if head.run:
            in_run += int(np.count_nonzero(rows["newer_run"] == head.run.number))
    return Written(present, in_run)


def _write_attributes(
    stage: Staging, stored: ConsistentScan, present: Parts, given: Parts | None
) -> None:
    for part, old in enumerate(stored.each(attributes.TABLE)):
        values = [attributes.frame(old, stored.head), *([given.take(part)] if given else [])]
        released = stored.part(attributes.RELEASED, part)  # an entity may yet claim them
        kept = pl.concat(
            [present.take(part), released.frame().select(record=pl.col("field").cast(str))]
        )
        rows = attributes.rebuilt(values, kept, stage.head)
        stage.write([rows, Edit(attributes.RELEASED, *released)])


def _tables(entities: Derived) -> list[Edit]:
    if (entities.rows["size"][entities.rows["id"].lengths == 0] > 0).any():
        raise Unreadable(
            "some stored entities are damaged, so nothing was replaced: "
            f"run {spelled('`g2audit verify --repair`')} first"
        )
    return list(entities.tables())


def _count_run(records: int, head: Head) -> None:
    if head.run:
        head.run.records = records
