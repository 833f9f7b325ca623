"""Audit entity maps against each other, with no server."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import polars as pl

from g2audit_stream.core import ids
from g2audit_stream.core.estimate import estimates, labelled
from g2audit_stream.core.listing import listing, with_match_keys
from g2audit_stream.core.matches_only import check_no_sample, completed_map
from g2audit_stream.core.recount import recount, side_by_side
from g2audit_stream.core.scores import Estimates, Figures, figures
from g2audit_stream.core.sides import DRAWINGS, Drawing, one_of
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.reader import EntityMap, Input, name_of, read_entity_map
from g2audit_stream.formats.files.respellings import note_respellings
from g2audit_stream.formats.files.rows import shown
from g2audit_stream.formats.sz_audit import report_paths, write_listing


@dataclass(frozen=True)
class Run:
    """One of the newer sides that were ranked."""

    index: int  # among those given
    name: str
    figures: Figures
    report: str | None


def compare(
    prior: Input,
    newer: Input,
    *,
    prior_columns: Columns | None = None,
    newer_columns: Columns | None = None,
    report: str | Path | None = None,
    sample: Drawing | None = None,
    prior_matches_only: bool = False,
    newer_matches_only: bool = False,
) -> Figures:
    """Each side is a file, a folder or a data frame.

    `report` is the root of a CSV and a JSON file to write, in sz_audit's format. `sample` says
    that the prior is a sample of complete entities, and how it was drawn. A side that is
    matches-only leaves out the records that matched nothing, and they stand alone there.
    """
    (run,) = rank(
        prior,
        [newer],
        prior_columns=prior_columns,
        newer_columns=newer_columns,
        report=report,
        sample=sample,
        prior_matches_only=prior_matches_only,
        newer_matches_only=newer_matches_only,
    )
    return run.figures


def rank(
    prior: Input,
    newer: Sequence[Input],
    *,
    prior_columns: Columns | None = None,
    newer_columns: Columns | None = None,
    report: str | Path | None = None,
    sample: Drawing | None = None,
    prior_matches_only: bool = False,
    newer_matches_only: bool = False,
    progress: Callable[[str], None] = lambda step: None,
) -> list[Run]:
    """Compare each newer side with the prior, best F1 first. Several reports are numbered."""
    one_of(sample, (*DRAWINGS, None))
    if prior_matches_only:
        check_no_sample(sample)
    suffixes = [f"-{n + 1}" for n in range(len(newer))] if len(newer) > 1 else [""]
    roots = [None if report is None else f"{report}{suffix}" for suffix in suffixes]
    for root in roots:
        if root is not None:
            _check_report(root, [prior, *newer])
    runs, prior_name = [], name_of(prior, "prior")
    # A second thread fills the gaps where a step uses only one core.
    with ThreadPoolExecutor(1) as beside:
        reading = beside.submit(
            read_entity_map, prior, prior_columns, side="prior", sample=bool(sample)
        )
        for index, (source, root) in enumerate(zip(newer, roots, strict=False)):
            name = name_of(source, "newer")
            progress(f"Reading {name}")
            side = read_entity_map(source, newer_columns, side="newer")
            baseline = reading.result()
            _check_row_counts(prior_name, baseline, name, side)
            progress(f"Comparing {baseline.records.height:,} records with {side.records.height:,}")
            join = side_by_side if root is None else with_match_keys
            judged = labelled(baseline.records, baseline.drawn) if sample else baseline.records
            priors = completed_map(judged, side.records) if prior_matches_only else judged
            newers = completed_map(side.records, judged) if newer_matches_only else side.records
            records = join(priors, newers)
            listed = None if root is None else beside.submit(listing, records)
            estimated = _estimate(judged, newers, sample) if sample else None
            counted = figures(recount(records).totals, estimated)
            # Completing a side must not hide ids that are spelled differently.
            completed = prior_matches_only or newer_matches_only
            as_given = side_by_side(judged, side.records) if completed else records
            note_respellings(as_given, prior=prior_name, newer=name)
            if len(records) == len(judged) + len(side.records):
                raise BadInput(
                    f"no record is on both sides: {prior_name} has {_example(baseline)}, and "
                    f"{name} has {_example(side)}; check each side's record ids and data sources"
                )
            if root is not None and listed is not None:
                progress(f"Writing {root}.csv and {root}.json")
                write_listing(root, listed.result(), counted, side.related)
            runs.append(Run(index, name, counted, root))
    return sorted(runs, key=lambda run: run.figures.rank())


def _estimate(sample: pl.DataFrame, newer: pl.DataFrame, drawing: Drawing) -> Estimates:
    sized = newer.select("record", newer="entity", size=pl.len().over("entity"))
    return estimates(sample.rename({"entity": "prior"}).join(sized, "record", "left"), drawing)


def _check_row_counts(prior_name: str, prior: EntityMap, name: str, newer: EntityMap) -> None:
    """One row more or less would give each later row the id of another record."""
    if prior.numbered and newer.numbered and prior.numbered != newer.numbered:
        raise BadInput(
            f"{prior_name} has {prior.numbered:,} rows and {name} has {newer.numbered:,}; row "
            "numbers can be ids only if both list the same records in the same order"
        )


def _check_report(root: str, inputs: Sequence[Input]) -> None:
    """`-p truth.csv -o truth` would replace the truth set with the report."""
    paths = [Path(source) for source in inputs if isinstance(source, str | PathLike)]
    for target in report_paths(root):
        for path in paths:
            with suppress(OSError):  # reading or writing will name what is absent
                if path.samefile(target.parent) or path.samefile(target):
                    raise BadInput(
                        f"writing {target} would change the input {path}; choose another root"
                    )


def _example(side: EntityMap) -> str:
    least = pl.col("record").min()
    source, record_id = side.records.select(
        source=ids.data_source_of(least), record_id=ids.record_id_of(least)
    ).row(0)
    within = f"in data source {shown(source)}" if source else "with no data source"
    return f"record {shown(record_id)} {within}"
