"""A matches-only file leaves out the records that matched nothing. They stand alone on its side."""

import polars as pl

from g2audit_stream.audit.sides import Drawing
from g2audit_stream.errors import BadInput


def check_no_sample(sample: Drawing | None) -> None:
    """For a prior side that is matches-only."""
    if sample:
        raise BadInput(
            "a sample says nothing of the records that it leaves out, and a matches-only file says "
            "that they stand alone: declare the prior as one or the other"
        )


def completed_map(entity_map: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """With a row for each record that only the `other` ENTITY_MAP lists."""
    left_out = other.select("record", entity="record").join(entity_map, on="record", how="anti")
    return pl.concat([entity_map, left_out], how="diagonal")
