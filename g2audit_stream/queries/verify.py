"""Check the stored state: against a recount of its records, or against the engine's own export."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from g2audit_stream import times
from g2audit_stream.core import ids, rosters
from g2audit_stream.core.counts import Counts
from g2audit_stream.core.recount import Recount, recount
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.state import CLAIMANTS, RECORDS, RosterName, is_late
from g2audit_stream.core.totals import KINDS, Totals
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.respellings import note_respellings
from g2audit_stream.pipeline.housekeeping import DEPARTED_DAYS
from g2audit_stream.queries.snapshot import read_snapshot
from g2audit_stream.store import derived
from g2audit_stream.store.consistent_scan import ConsistentScan, consistent_scan
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import decode, decode_entities

_PER_SIDE = ("entities", "members", "neighbours", "claimants", "losing", *KINDS)
_TABLES = (
    "records",
    "cells",
    "departed",
    "newer:large",
    *(f"{side}:{name}" for side in SIDES for name in _PER_SIDE),
)


@dataclass(frozen=True)
class Verdict:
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
class Disagreements:
    compared: int
    left_out: int  # may have changed since the export
    lag: int | None
    records: list[Disagreement]


def verify(store: Store, progress: Callable[[str], None]) -> Verdict:
    taken = consistent_scan(store, _TABLES, progress)
    progress("Recounting")
    records = decode(taken.tables["records"], RECORDS)
    counted = recount(records, is_late(taken.head.labelled_at))
    mismatches = list(_wrong_totals(taken.head.totals, counted.totals))
    for name, stored, expected in _stored_and_expected(taken, records, counted):
        if wrong := _unmatched(stored, expected):
            mismatches.append(f"{name}: {wrong:,} rows are missing, extra or different")
    present = records.filter(pl.any_horizontal(pl.col(SIDES).is_not_null()))
    return Verdict(taken.head.sequence, len(present), mismatches)


def _wrong_totals(stored: Totals, expected: Totals) -> Iterator[str]:
    for side in SIDES:
        right = vars(getattr(expected, side))
        for name, value in vars(getattr(stored, side)).items():
            if value != right[name]:
                yield f"totals: {side} {name} is {value:,}, and the records give {right[name]:,}"


def _stored_and_expected(
    taken: ConsistentScan, records: pl.DataFrame, counted: Recount
) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
    for table, expected in derived.indexes(records, counted):
        yield table, taken.tables[table], expected.cast(pl.String)
    for side in SIDES:
        entities = decode_entities(taken.tables[f"{side}:entities"])
        yield f"{side}:entities", entities.select("entity", *Counts._fields), counted.entities[side]
        for name, expected in derived.roster_items(side, records, counted).items():
            yield f"{side}:{name}", _roster(taken, side, name, entities), expected
        claimants = decode(taken.tables[f"{side}:claimants"], CLAIMANTS)
        losing = _roster(taken, side, "losing", claimants)
        yield f"{side}:losing", losing, derived.losing_claims(side, records)


def _roster(
    taken: ConsistentScan, side: Side, name: RosterName, owners: pl.DataFrame
) -> pl.DataFrame:
    parts = taken.tables[f"{side}:{name}"]["field"].str.split_exact(ids.FIELD, 1)
    spilled = parts.struct.rename_fields(["entity", "item"]).struct.unnest()
    return pl.concat([rosters.inline_items(owners, name), spilled])


def _unmatched(stored: pl.DataFrame, expected: pl.DataFrame) -> int:
    """Expected rows are distinct, so equal lengths and no missing row mean equal tables."""
    missing = len(expected.join(stored, on=expected.columns, how="anti"))
    return max(missing, len(stored) - (len(expected) - missing))


def _is_matched(entity: str) -> pl.Expr:
    return pl.col(entity).is_not_null() & (pl.len().over(entity) > 1)


def against(
    store: Store,
    side: Side,
    export: pl.DataFrame,
    as_of: int | None,
    progress: Callable[[str], None],
) -> Disagreements:
    """The export and the events must come from one run of the engine: entity ids are compared."""
    if as_of is not None and times.now() - as_of > DEPARTED_DAYS * 86_400_000:
        raise BadInput(f"deletes are remembered for {DEPARTED_DAYS} days: use a newer export")
    lag = read_snapshot(store).stream.lag
    taken = consistent_scan(store, ["records"], progress)
    if as_of is not None and as_of < (taken.head.sides[side].as_of or 0):
        raise BadInput(f"the {side} side was loaded from a later export than this: use a newer one")
    records = decode(taken.tables["records"], RECORDS)
    both = (
        records.select("record", stored=side, changed=f"{side}_changed")
        .join(export.select("record", exported="entity"), on="record", how="full", coalesce=True)
        .filter(pl.col("stored").is_not_null() | pl.col("exported").is_not_null())
    )
    note_respellings(both, stored=f"the {side} side", exported="the export")
    if side in taken.head.matches_only:  # an export may list a record that stands alone, or not
        both = both.filter(_is_matched("stored") | _is_matched("exported"))
    settled = both if as_of is None else both.filter(pl.col("changed").fill_null(0) < as_of // 1000)

    def shown(column: str) -> pl.Expr:
        entity = pl.col(column)
        return (
            pl.when(entity.is_not_null()).then(ids.entity_id_of(entity).fill_null("")).alias(column)
        )

    differing = settled.filter(pl.col("stored").ne_missing(pl.col("exported"))).sort("record")
    rows = differing.select(
        ids.data_source_of(pl.col("record")).alias("data_source"),
        ids.record_id_of(pl.col("record")).alias("record_id"),
        shown("stored"),
        shown("exported"),
    )
    found = [Disagreement(*row) for row in rows.iter_rows()]
    return Disagreements(len(settled), len(both) - len(settled), lag, found)
