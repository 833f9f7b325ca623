"""The newer entities that join strangers to a sample. No ranking is kept: a sample is small."""

from functools import partial

import polars as pl

from g2audit_stream.core import rosters
from g2audit_stream.queries.findings.cache import Cache
from g2audit_stream.store.tables import decode_entities
from g2audit_stream.store.view import View

# A larger sample's ranking may be this old while the stream runs. Each row is still read afresh.
_SMALL_SAMPLE = 2000
_STALE_SECONDS = 5.0


def _rank(view: View) -> list[tuple[int, str]]:
    tables = view.tables
    damages: dict[str, int] = {}
    spilled = partial(tables.spilled, "prior", "neighbours")
    pairs = pl.col("shared") * (pl.col("size") - pl.col("shared") - pl.col("late"))
    for part in tables.scan("prior:entities"):
        named = rosters.all_items(decode_entities(part), "neighbours", spilled)["item"]
        newer = tables.entities("newer", named.unique().to_list())
        damages.update(newer.select("entity", pairs).filter(pl.col("shared") > 0).iter_rows())
    return sorted((damage, entity) for entity, damage in damages.items())


_RANKINGS = Cache(_rank)


def ranking(view: View) -> list[tuple[int, str]]:
    """(damage, newer entity) rows, the least first."""
    if not view.sample or not view.totals.newer.with_strangers:
        return []
    return _RANKINGS.get(view, _STALE_SECONDS * (view.totals.prior.records > _SMALL_SAMPLE))
