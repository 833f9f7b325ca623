"""Estimate from the stored sample. Samples are small, so this stays off the commit path."""

import polars as pl

from g2audit_stream.core.estimate import estimates
from g2audit_stream.core.rosters import all_items
from g2audit_stream.core.scores import Estimates
from g2audit_stream.core.sides import Drawing
from g2audit_stream.store.tables import Tables, decode_entities


def estimate_stored(tables: Tables, drawing: Drawing) -> Estimates:
    priors = decode_entities(tables.whole("prior:entities"))
    members = all_items(priors, "members", lambda ids: tables.spilled("prior", "members", ids))
    records = tables.records(members["item"].to_list()).drop_nulls("prior")
    newers = tables.entities("newer", records["newer"].drop_nulls().unique().to_list())
    sizes = newers.select(newer="entity", size=pl.col("size") - pl.col("late"))
    draws = tables.whole("prior:drawn").select(record="field", draws=pl.col("value").cast(pl.Int64))
    known = records.join(sizes, on="newer", how="left").join(draws, on="record", how="left")
    return estimates(known, drawing)
