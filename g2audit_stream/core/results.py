"""What happened to each record of a finding, told against the finding's largest cell."""

import polars as pl

RESULT = pl.Enum(["same", "new positive", "new negative", "missing"])


def anchors(cells: pl.DataFrame) -> pl.DataFrame:
    """The cell of each `finding` whose records count as the same: `anchor_prior`, `anchor_newer`.

    `cells` holds the findings' own cells: `finding`, `prior`, `newer`, `cell`, and the least
    `record` of each. That breaks ties, so that renaming entities changes no result.
    """
    return (
        cells.filter(pl.col("cell") == pl.col("cell").max().over("finding"))
        .filter(pl.col("record") == pl.col("record").min().over("finding"))
        .select("finding", anchor_prior="prior", anchor_newer="newer")
    )


def result() -> pl.Expr:
    """A `RESULT`, from a record's `prior` and `newer` entity and its finding's anchor."""
    prior, newer = pl.col("prior"), pl.col("newer")
    return (
        pl.when(prior.is_null() | newer.is_null())
        .then(pl.lit("missing", RESULT))
        .when(prior != pl.col("anchor_prior"))
        .then(pl.lit("new positive", RESULT))
        .when(newer != pl.col("anchor_newer"))
        .then(pl.lit("new negative", RESULT))
        .otherwise(pl.lit("same", RESULT))
        .alias("result")
    )
