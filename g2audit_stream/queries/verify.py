"""Check the stored state: against a recount of its records, or against the engine's own export."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from g2audit_stream import times
from g2audit_stream.core import ids, rosters, spill
from g2audit_stream.core.columns import Table
from g2audit_stream.core.counts import Counts
from g2audit_stream.core.recount import join_sides
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.state import RowKind
from g2audit_stream.core.totals import Totals
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.respellings import note_respellings
from g2audit_stream.pipeline.housekeeping import DEPARTED_DAYS
from g2audit_stream.queries.snapshot import read_snapshot
from g2audit_stream.store import writes
from g2audit_stream.store.buckets import Entries
from g2audit_stream.store.codec import Edit
from g2audit_stream.store.consistent_scan import (
    NUMBERED,
    ConsistentScan,
    consistent_scan,
    keyed,
    parts_for_table,
)
from g2audit_stream.store.derived import Derivation, Derived
from g2audit_stream.store.keys import SORTED_SETS
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import TABLE_OF, numbering_in
from g2audit_stream.tabular import Tabular

_COUNTED = ("number", *Counts._fields, "neighbour", "signature", "unshared", "losses")
_INDEXES = ("cells", *(table for table in SORTED_SETS if table not in NUMBERED))


@dataclass(frozen=True)
class Verdict(Tabular):
    """The outcome of a recount. The audit is sound if there are no `mismatches`."""

    sequence: int
    records: int
    mismatches: list[str]


@dataclass(frozen=True)
class Disagreement:
    """An entity id is null where the record is absent, and empty where it stands alone."""

    data_source: str
    record_id: str
    stored: str | None
    exported: str | None


@dataclass(frozen=True)
class Disagreements(Tabular):
    """The `records` that an engine's export groups otherwise than the audit does, in order."""

    _ROWS = "records"

    compared: int
    left_out: int  # may have changed since the export
    lag: int | None
    records: list[Disagreement]
    count: int  # of those, beyond any limit too


def verify(store: Store, progress: Callable[[str], None]) -> Verdict:
    taken = consistent_scan(store, [*TABLE_OF.values(), "cells", *SORTED_SETS], progress)
    progress("Recounting")
    derivation, present = Derivation(taken.head, taken.count), 0
    wrong = Counter[str]()
    indexes = {table: parts_for_table(table, taken.count) for table in _INDEXES}

    def check_records(part: int) -> tuple[Table, _Checked]:
        rows = taken.rows("records", part)
        return rows, _checked(taken, "records", rows, writes.of_indexes("records", None, rows))

    def check_entities(counted: Derived) -> _Checked:
        checked = _checked(taken, counted.side, counted.given, counted.indexes())
        for name, *both in _stored_and_expected(taken, counted):
            checked.wrong[name] = _unmatched(*both)
        return checked

    def count_in(checked: _Checked) -> None:
        wrong.update(checked.wrong)
        for table, entries in checked.entries:
            indexes[table].add(entries)

    for rows, checked in spill.mapped(check_records, range(taken.count)):
        derivation.add(rows)
        count_in(checked)
        present += int(np.count_nonzero(rows["prior"] | rows["newer"]))
    for checked in derivation.entities(taken.rows, check_entities):
        count_in(checked)
    for table, expected in indexes.items():
        for part, found in enumerate(entries.frame() for entries in taken.each(table)):
            wrong[table] += _unmatched(
                found, expected[part].drop("key") if expected.rows else found.clear()
            )
    mismatches = list(_wrong_totals(taken.head.totals, derivation.totals))
    mismatches += [
        f"{n}: {c:,} rows are missing, extra or different" for n, c in wrong.items() if c
    ]
    return Verdict(taken.head.sequence, present, mismatches)


class _Checked(NamedTuple):
    wrong: dict[str, int]  # rows, by what they are
    entries: list[tuple[str, pl.DataFrame]]  # that the indexes should have


def _checked(taken: ConsistentScan, kind: RowKind, rows: Table, edits: Iterable[Edit]) -> _Checked:
    numbers = numbering_in(taken.head, kind).of(rows["id"])
    return _Checked(
        {f"{kind} numbers": int(np.count_nonzero(numbers != rows["number"]))},
        [(table, keyed(table, Entries(fields, values))) for table, fields, values, _ in edits],
    )


def _wrong_totals(stored: Totals, expected: Totals) -> Iterator[str]:
    def named(totals: Totals) -> dict[str, int]:
        sums = {f"{s} {name}": n for s in SIDES for name, n in vars(getattr(totals, s)).items()}
        return sums | {"cell_logs": totals.cell_logs}

    for (name, value), right in zip(named(stored).items(), named(expected).values(), strict=True):
        if value != right:
            yield f"totals: {name} is {value:,}, and the records give {right:,}"


def _stored_and_expected(
    taken: ConsistentScan, counted: Derived
) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
    part, rows = counted.part, counted.given
    stored, expected = (pl.DataFrame({n: t[n] for n in _COUNTED}) for t in (rows, counted.rows))
    yield TABLE_OF[counted.side], stored, expected
    for name, (owners, records) in counted.rosters.items():
        inline, table = rosters.inline(rows[name]), f"{counted.side}:{name}"
        entries: list[Any] = [
            (rows["number"][inline.owners], inline.records),
            taken.part(table, part).fields.numbers().reshape(-1, 2).T,
        ]
        expected = pl.DataFrame([counted.rows["number"][owners], records])
        yield table, pl.DataFrame(list(np.hstack(entries))), expected


def _unmatched(stored: pl.DataFrame, expected: pl.DataFrame) -> int:
    """Expected rows are distinct, so equal lengths and no missing row mean equal tables."""
    missing = len(expected.join(stored, on=expected.columns, how="anti"))
    return max(missing, len(stored) - (len(expected) - missing))


def _matched(both: spill.Frames) -> spill.Frames:
    """The records that share an entity with another, as stored or as exported."""
    both = both.map(lambda rows: rows.with_columns(matched=False))
    for entity in ("stored", "exported"):
        is_matched = pl.col("matched") | pl.col(entity).is_not_null() & (pl.len().over(entity) > 1)
        both = spill.Spool(rows.with_columns(is_matched) for rows in both.last().groups(entity, 5))
    return both.map(lambda rows: rows.filter("matched"))


def against(
    store: Store,
    side: Side,
    export: spill.Frames,
    as_of: int | None,
    progress: Callable[[str], None],
) -> tuple[Disagreements, Iterator[Disagreement]]:
    """The counts, and apart from them the records, which may not fit in memory.

    The export and the events must come from one run of the engine: entity ids are compared.
    """
    if as_of is not None and times.now() - as_of > DEPARTED_DAYS * 86_400_000:
        raise BadInput(f"deletes are remembered for {DEPARTED_DAYS} days: use a newer export")
    lag = read_snapshot(store).stream.lag
    taken = consistent_scan(store, TABLE_OF.values(), progress)
    if as_of is not None and as_of < (taken.head.sides[side].as_of or 0):
        raise BadInput(f"the {side} side was loaded from a later export than this: use a newer one")
    stored = spill.Spool(
        part.select("record", stored=side, changed=f"{side}_time") for part in taken.records()
    )
    is_present = pl.col("stored").is_not_null() | pl.col("exported").is_not_null()
    sides = stored.last(), export.select("record", exported="entity").last()
    both: spill.Frames = spill.Spool(
        rows.filter(is_present) for rows in spill.joined("record", 4, join_sides, *sides)
    )
    note_respellings(both, stored=f"the {side} side", exported="the export")
    if side in taken.head.matches_only:  # an export may list a record that stands alone, or not
        both = _matched(both)
    changed = pl.col("changed").fill_null(0)
    is_settled = changed.is_not_null() if as_of is None else changed < as_of // 1000 * 1000
    settled, left_out = np.sum(
        [rows.select(is_settled.sum(), left_out=(~is_settled).sum()).row(0) for rows in both],
        axis=0,
    ).tolist()
    if left_out and not settled:
        raise BadInput("every record has changed since this export began: use a newer one")

    differs = is_settled & pl.col("stored").ne_missing(pl.col("exported"))
    differing = spill.Spool(both.last().where(differs))
    return Disagreements(settled, left_out, lag, [], differing.rows), _in_order(differing)


def _in_order(differing: spill.Frames) -> Iterator[Disagreement]:
    record, entities = pl.col("record"), pl.col("stored", "exported")
    named = ids.data_source_of(record).alias("data_source"), ids.record_id_of(record)
    shown = pl.when(entities.is_not_null()).then(ids.entity_id_of(entities).fill_null(""))
    for rows in spill.in_order(differing, "record", 4):
        yield from starmap(Disagreement, rows.select(*named, shown.name.keep()).iter_rows())
