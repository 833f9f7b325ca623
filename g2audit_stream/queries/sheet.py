"""Draw a labelling sheet from the live side."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from g2audit_stream import limits
from g2audit_stream.core import attributes, ids, similar, spill
from g2audit_stream.core.names import fold
from g2audit_stream.errors import BadInput, Conflict
from g2audit_stream.formats.files import columns
from g2audit_stream.formats.files.writer import CANDIDATE_FOR
from g2audit_stream.store import attributes as stored
from g2audit_stream.store.consistent_scan import consistent_scan
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import TABLE_OF

_OWN = ("entity", "record", CANDIDATE_FOR, "LINK")
_WORK, _SEARCH_WORK = 3, 20


def draw_sheet(
    store: Store, count: int, seed: int, candidates: int, progress: Callable[[str], None]
) -> pl.DataFrame:
    """Random records with their fellow members: ENTITY_MAP rows, and each record's DRAWN.

    With attributes, so many `candidates` follow each entity. They have no entity, so a load leaves
    them out unless the labeller gives them one.
    """
    if not 1 <= count <= limits.SAMPLE_RECORDS or seed < 0:
        raise BadInput(f"draw 1 to {limits.SAMPLE_RECORDS:,} records, with a seed of 0 or more")
    if not 0 <= candidates <= similar.MOST:
        raise BadInput(f"list 0 to {similar.MOST} candidates for each entity")
    taken = consistent_scan(store, [*TABLE_OF.values(), stored.TABLE], progress)
    named = (
        part.select("record", entity="newer", match_key="newer_key") for part in taken.records()
    )
    live = spill.Spool(spill.compact(rows.drop_nulls("entity")) for rows in named)
    if not live.rows:
        raise Conflict(f"the newer side of audit {store.audit} has no record to draw")
    draws, drawn = _draws(live, count, seed), pl.col("DRAWN")
    sheet = pl.concat(live.where(pl.col("entity").is_in(draws["entity"].implode())))
    sheet = sheet.join(draws.drop("entity"), "record", "left").with_columns(drawn.fill_null(0))
    sheet = sheet.sort("entity", "DRAWN", "record", descending=[False, True, False])
    kept = taken.head.attributes
    if kept.names:
        values = taken.values()
        if candidates:
            progress("Looking for similar records")
            both = spill.together("record", _SEARCH_WORK, values, live.select("record"))
            parts = (own.join(present, "record", "semi") for own, present in both)
            members = _with_values(sheet, values).with_columns(drawn=drawn > 0)
            found = similar.candidates(parts, live.rows, members, candidates)
            sheet = _with_candidates(sheet, found)
        sheet = _with_values(sheet, values)
        sheet = sheet.rename({attributes.column(name): _heading(name) for name in kept.names})
    if kept.links:
        sheet = sheet.with_columns(LINK=_links(sheet, kept.links))
    return sheet.with_columns(pl.when(drawn > 0).then(drawn), pl.col(pl.String).replace("", None))


def _draws(live: spill.Frames, count: int, seed: int) -> pl.DataFrame:
    """With replacement, as the estimator assumes. Redis's own order differs from run to run."""
    picks, found = np.random.default_rng(seed).integers(live.rows, size=count), []
    for rows in spill.in_order(live.select("record", "entity"), "record", _WORK):
        times = np.bincount(picks[(picks >= 0) & (picks < len(rows))], minlength=len(rows))
        found.append(spill.compact(rows.with_columns(DRAWN=times).filter(times > 0)))
        picks -= len(rows)
    return pl.concat(found)


def _with_values(sheet: pl.DataFrame, values: spill.Frames) -> pl.DataFrame:
    own = pl.concat(values.where(pl.col("record").is_in(sheet["record"].implode())))
    return sheet.join(own, on="record", how="left", maintain_order="left")


def _with_candidates(sheet: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    entity, offered = pl.col("entity"), pl.col("offered").fill_null(False)
    # A record that stands alone needs an entity id, for its partners to be given.
    own = pl.format(f"{ids.ALONE}{{}}", entity.rank("dense"))
    named = pl.coalesce(ids.entity_id_of(entity), own)
    return (
        pl.concat([sheet, found.with_columns(offered=True)], how="diagonal")
        .sort("entity", maintain_order=True)
        .with_columns(
            pl.when(~offered).then(ids.entity(named)).alias("entity"),
            pl.when(offered).then(named).alias(CANDIDATE_FOR),
        )
        .drop("offered")
    )


def _heading(name: str) -> str:
    """One that a load takes for none of its own columns, nor a spreadsheet for a formula."""
    is_known = any(columns.candidates([name], columns.Columns()).values())
    is_taken = is_known or fold(name) in map(fold, _OWN)
    return name if name[0].isalnum() and not is_taken else f"shown {name}"


def _links(sheet: pl.DataFrame, templates: Mapping[str, str]) -> pl.Series:
    record = pl.col("record")
    parts = sheet.select(source=ids.data_source_of(record), id=ids.record_id_of(record))
    return pl.Series(
        [attributes.link(templates, *row) for row in parts.iter_rows()], dtype=pl.String
    )
