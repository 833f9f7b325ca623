"""Audit two entity maps, with no server."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import polars as pl

from g2audit_stream.audit import ids
from g2audit_stream.audit.listing import with_match_keys
from g2audit_stream.audit.recount import recount, side_by_side
from g2audit_stream.audit.scores import Figures, figures
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.reader import EntityMap, Source, read_entity_map
from g2audit_stream.formats.files.rows import shown
from g2audit_stream.formats.sz_audit import report_paths, write_joined_report


def compare(
    prior: Source | EntityMap,
    newer: Source | EntityMap,
    *,
    prior_columns: Columns | None = None,
    newer_columns: Columns | None = None,
    report: str | Path | None = None,
) -> Figures:
    """Each side is a file, a folder, a data frame, or an entity map that was read before.

    `report` is the root of the CSV and JSON files to write, in sz_audit's format.
    """
    if report is not None:
        protect_inputs(
            report, [side for side in (prior, newer) if isinstance(side, str | PathLike)]
        )
    if not isinstance(prior, EntityMap):
        prior = read_entity_map(prior, prior_columns)
    if not isinstance(newer, EntityMap):
        newer = read_entity_map(newer, newer_columns)
    records = (side_by_side if report is None else with_match_keys)(prior.records, newer.records)
    result = figures(recount(records).totals)
    if not result.records.shared:
        raise BadInput(
            f"no record is on both sides: the prior has {_sample(prior)}, and the newer has "
            f"{_sample(newer)}; check each side's record id and data source"
        )
    if report is not None:
        write_joined_report(report, records, result, newer.related)
    return result


def protect_inputs(report: str | Path, inputs: Sequence[str | PathLike[str]]) -> None:
    """`-p truth.csv -o truth` would replace the truth set with the report."""
    for target in filter(Path.exists, report_paths(report)):
        if any(Path(path).exists() and target.samefile(path) for path in inputs):
            raise BadInput(f"the report would replace its input {target}; give it another root")


def _sample(side: EntityMap) -> str:
    least = side.records.select(pl.col("record").min())
    source = least.select(ids.data_source_of(pl.col("record"))).item()
    record_id = least.select(ids.record_id_of(pl.col("record"))).item()
    within = f"in data source {shown(source)}" if source else "with no data source"
    return f"record {shown(record_id)} {within}"
