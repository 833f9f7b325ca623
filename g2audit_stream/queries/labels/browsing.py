"""An audit's labels, for the Python API."""

from collections.abc import Callable, Sequence
from typing import get_args

import numpy as np
import polars as pl

from g2audit_stream.arguments import checked
from g2audit_stream.core.sides import one_of
from g2audit_stream.formats.files.columns import Columns
from g2audit_stream.formats.files.contents import Contents
from g2audit_stream.formats.files.reader import Input, name_of, read_labels
from g2audit_stream.formats.splink_labels import in_splinks_columns
from g2audit_stream.pipeline import labels as changing
from g2audit_stream.queries import history
from g2audit_stream.queries.findings import naming
from g2audit_stream.queries.findings.categories import ERRORS, Error
from g2audit_stream.queries.findings.models import ReviewState
from g2audit_stream.queries.labels import listing
from g2audit_stream.queries.labels.listing import LabelledPair, LabelQuery, LabelsPage
from g2audit_stream.queries.labels.verdicts import verdict_labels
from g2audit_stream.queries.snapshot import Snapshot
from g2audit_stream.store.label_figure import follower_of
from g2audit_stream.store.store import Store
from g2audit_stream.store.view import viewing


@checked
class AuditLabels:
    """Review one as you would a finding: by its `id` and `fingerprint`, through `reviews`."""

    def __init__(self, store: Store, progress: Callable[[str], None] = lambda step: None) -> None:
        self._store, self._progress = store, progress

    def load(
        self,
        source: Input | Contents,
        *,
        add: bool = False,
        columns: Columns | None = None,
        discard: bool = False,
    ) -> Snapshot:
        """Replace the labels with a file or a data frame, or `add` it. Makes the audit if need be.

        Reviewers' verdicts outrank any file, unless `discard` drops them.
        """
        self._progress(f"Reading {name_of(source, 'labels')}")
        labels = read_labels(source, columns)
        self._progress(f"Judging {len(labels):,} labels")
        changing.load_labels(self._store, labels, add=add, discard=discard)
        return history.recorded(self._store)

    def drop(self) -> Snapshot:
        """Go on without labels. Reviewers' verdicts stay, for any that are loaded later."""
        changing.drop_labels(self._store)
        return history.recorded(self._store)

    def page(
        self,
        *,
        error: Error | None = None,
        match_key: str | None = None,
        conflicts: bool = False,
        review: ReviewState | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> LabelsPage:
        """Those that the newer side contradicts. With `conflicts`, those that other labels do."""
        key = None if match_key is None else naming.stored_match_key(match_key)
        one_of(error, [*ERRORS, None])
        query = LabelQuery(error, key, conflicts, one_of(review, [*get_args(ReviewState), None]))
        naming.check_limit(limit)
        known = follower_of(self._store).follow(self._store)
        return viewing(self._store, lambda view: listing.page(view, known, query, cursor, limit))

    def get(self, label: str) -> LabelledPair:
        """One label that is contradicted or has been reviewed, by its `id`."""
        known = follower_of(self._store).follow(self._store)
        rows = np.array([listing.find(known, label)])
        return viewing(self._store, lambda view: listing.shown(view, known, rows))[0]

    def verdicts(self, data_sources: Sequence[str] = ()) -> pl.DataFrame:
        """Reviewers' verdicts on findings and on labels, as labels in Splink's columns.

        Data sources are in upper case, but for those that `data_sources` spells otherwise.
        """
        return in_splinks_columns(viewing(self._store, verdict_labels), data_sources)
