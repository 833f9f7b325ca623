"""Draw a labelling sheet from the live side."""

from collections.abc import Callable

import numpy as np
import polars as pl

from g2audit_stream import limits
from g2audit_stream.errors import BadInput, Conflict
from g2audit_stream.store.consistent_scan import consistent_scan
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import TABLE_OF, all_records


def draw_sheet(
    store: Store, count: int, seed: int, progress: Callable[[str], None]
) -> pl.DataFrame:
    """Random records with their fellow members: ENTITY_MAP rows, and each record's DRAWN."""
    if not 1 <= count <= limits.SAMPLE_RECORDS or seed < 0:
        raise BadInput(f"draw 1 to {limits.SAMPLE_RECORDS:,} records, with a seed of 0 or more")
    live = (
        all_records(consistent_scan(store, TABLE_OF.values(), progress).tables)
        .select("record", entity="newer", match_key="newer_key")
        .drop_nulls("entity")
        .sort("record")  # Redis's order differs from run to run
    )
    if live.is_empty():
        raise Conflict(f"the newer side of audit {store.audit} has no record to draw")
    # With replacement, as the estimator assumes.
    picks = np.random.default_rng(seed).integers(len(live), size=count)
    drawn = pl.col("DRAWN")
    rows = live.with_columns(DRAWN=np.bincount(picks, minlength=len(live)))
    return (
        rows.join(rows.filter(drawn > 0), on="entity", how="semi")
        .sort("entity", "DRAWN", "record", descending=[False, True, False])
        .with_columns(pl.when(drawn > 0).then(drawn))
    )
