"""Choose a threshold for scored pairs, with no server."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from g2audit_stream.arguments import checked
from g2audit_stream.comparison import check_report_file
from g2audit_stream.core.components import Graph
from g2audit_stream.core.counts import Ints
from g2audit_stream.core.labels import Labels
from g2audit_stream.core.memory_limit import limit_by_variable
from g2audit_stream.core.merges import UNKNOWN
from g2audit_stream.core.recount import join_sides
from g2audit_stream.core.repeats import numbered
from g2audit_stream.core.sides import Side
from g2audit_stream.core.sweep import Sweep, swept
from g2audit_stream.errors import BadInput, note
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.entity_map import UndeclaredSample
from g2audit_stream.formats.files.overlap import Overlap, labels_meeting
from g2audit_stream.formats.files.reader import (
    EntityMap,
    Input,
    name_of,
    read_entity_map,
    read_labels,
    read_scored,
)
from g2audit_stream.spelling import spelled

NO_SAMPLE = (
    "a sample cannot choose a threshold: its own scores miss each wrong join to an unlabelled "
    "record, and so favour low ones. For one threshold, give compare --sample and --threshold"
)


@checked
def sweep(
    prior: Input | None,
    newer: Input,
    *,
    labels: Input | None = None,
    precision: float = 0.99,
    large: int = 10,
    prior_columns: Columns | None = None,
    newer_columns: Columns | None = None,
    labels_columns: Columns | None = None,
    prior_matches_only: bool = False,
    report_file: str | Path | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> Sweep:
    """Score every threshold of the scored pairs in `newer`, as `compare` would score each.

    The truth is `prior`, `labels` or both. Each input is a path, a URL, a `Query` or a data frame,
    and its `..._columns` says how to read it. The best recall is sought at `precision`. Entities of
    `large` records or more can be glued. `prior_matches_only` says that the prior leaves out the
    records that match nothing. `report_file` is an HTML page or Markdown to write.
    """
    limit_by_variable()
    newer_columns, name = newer_columns or Columns(), name_of(newer, "newer")
    if prior is None and labels is None:
        raise BadInput(spelled("give the truth with --prior, labels with --labels, or both"))
    if not 0 <= precision <= 1:
        raise BadInput(f"a precision is from 0 to 1, and {precision} is not")
    if large < 1:
        raise BadInput(f"a large entity has at least 1 record, not {large}")
    if newer_columns.threshold is not None or newer_columns.match_list:
        raise BadInput("a sweep takes scored pairs, and tries every threshold")
    if report_file is not None:
        check_report_file(report_file, [prior, newer, labels])
    progress(f"Reading {name}")
    with ThreadPoolExecutor(1) as beside:
        reading = beside.submit(_read_truth, prior, prior_columns)
        scored = read_scored(newer, newer_columns)
        graph, truth = Graph.of(scored), reading.result()
    known = None if labels is None else Labels.of(read_labels(labels, labels_columns))
    if known:
        for conflict in known.conflicts():
            note(conflict)
        known = labels_meeting(known, graph.records, name, labels_columns)
    entities = np.full(len(graph.records), UNKNOWN)
    if prior is not None and truth:
        names: dict[Side, str] = {"prior": name_of(prior, "prior"), "newer": name}
        records = _both_sides(truth, graph)
        of_pairs = (prior_columns or Columns()) if truth.matches_only else newer_columns
        overlap = Overlap(names, of_pairs)
        overlap.add(records)
        overlap.check()
        entities = _entities(records["prior"], prior_matches_only or truth.matches_only)
        graph = Graph(records["record"], graph.left, graph.right)
    progress(f"Clustering {len(scored):,} pairs at every threshold")
    found = swept(graph, scored["score"], entities, known, precision=precision, large=large)
    if report_file is not None:
        from g2audit_stream.reports import compared, files

        progress(f"Writing {report_file}")
        files.write(compared.of_sweep(found, newer, prior, labels), report_file)
    return found


def _read_truth(prior: Input | None, columns: Columns | None) -> EntityMap | None:
    if prior is None:
        return None
    try:
        return read_entity_map(prior, columns, side="prior")
    except UndeclaredSample:
        name = name_of(prior, "prior")
        raise BadInput(f"{name} has a column DRAWN, and {spelled(NO_SAMPLE)}") from None


def _both_sides(truth: EntityMap, graph: Graph) -> pl.DataFrame:
    """The graph's records in its order, and then those that are in no pair."""
    entities = pl.Series(numbered(truth.records["entity"])[1], dtype=pl.Int64)
    records = join_sides(
        truth.records.select("record", prior=entities),
        graph.records.to_frame("record").with_row_index("newer"),
    )
    return records.sort("newer", nulls_last=True)


def _entities(prior: pl.Series, matches_only: bool) -> Ints:
    entities = prior.fill_null(UNKNOWN).to_numpy(writable=True)
    if matches_only:
        entities[entities == UNKNOWN] = entities.max() + 1 + np.arange(prior.null_count())
    return entities
