"""The newer entities that join strangers to a sample. No ranking is kept: a sample is small."""

import polars as pl

from g2audit_stream.queries.findings.cache import Cache
from g2audit_stream.store.view import View

# A larger sample's ranking may be this old while the stream runs. Each row is still read afresh.
_SMALL_SAMPLE = 2000
_STALE_SECONDS = 5.0


def _rank(view: View) -> list[tuple[int, str]]:
    records = view.tables.prior_records("newer_size", "newer_shared", "newer_late")
    strangers = pl.col("newer_size") - pl.col("newer_shared") - pl.col("newer_late")
    damages = records.unique("newer").select(damage=pl.col("newer_shared") * strangers, id="newer")
    return sorted(damages.filter(pl.col("damage") > 0).iter_rows())


_RANKINGS = Cache(_rank)


def ranking(view: View) -> list[tuple[int, str]]:
    """(damage, newer entity) rows, the least first."""
    if not view.sample or not view.totals.newer.with_strangers:
        return []
    return _RANKINGS.get(view, _STALE_SECONDS * (view.totals.prior.records > _SMALL_SAMPLE))
