"""What the tables hold for a given set of records, worked out from scratch."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from g2audit_stream.core import rosters
from g2audit_stream.core.claims import KEYED
from g2audit_stream.core.counts import Counts, Ints
from g2audit_stream.core.ids import FIELD, ITEM
from g2audit_stream.core.recount import Recount
from g2audit_stream.core.sides import OTHER, SIDES, Side
from g2audit_stream.core.state import CLAIMANTS, ENTITIES, RosterName
from g2audit_stream.store.tables import encode

# Newer entities of this size or more are ranked by size.
LARGE = 25

# When a record that is on neither side, and has no version to remember, was last named.
DEPARTED_AT = pl.when(
    pl.all_horizontal(pl.col(*SIDES, *(f"{side}_version" for side in SIDES)).is_null())
).then(pl.max_horizontal(f"{side}_changed" for side in SIDES))


def ranks(side: Side, counts: Counts) -> dict[str, Ints]:
    """Each entity's score in each ranking table, or 0 where it has no place there."""
    damage = counts.damage
    scores = {f"{side}:{kind}": np.where(rows, damage, 0) for kind, rows in counts.kinds.items()}
    if side == "newer":
        scores["newer:large"] = np.where(counts.size >= LARGE, counts.size, 0)
    return scores


def roster_items(
    side: Side, records: pl.DataFrame, counted: Recount
) -> dict[RosterName, pl.DataFrame]:
    return {
        "neighbours": counted.cells.select(entity=side, item=OTHER[side]),
        "members": records.select(entity=side, item="record").drop_nulls(),
    }


def losing_claims(side: Side, records: pl.DataFrame) -> pl.DataFrame:
    """(entity, item) rows: each entity, and a record that it claims but does not hold."""
    rivals = records.select(rival=pl.col(f"{side}_rivals").str.split(ITEM), item="record")
    entity = pl.col("rival").str.split_exact(KEYED, 1).struct[0]
    return rivals.drop_nulls().explode("rival").select(entity.alias("entity"), "item")


def claim_tables(
    side: Side, records: pl.DataFrame, claimants: pl.DataFrame
) -> Iterator[tuple[str, pl.DataFrame]]:
    """The (field, value) rows of a side's claims. `claimants` gives all but the losses."""
    lost = losing_claims(side, records)
    inline, spilled = rosters.gather(lost)
    losses = lost.group_by("entity").len("losses").join(inline, on="entity")
    stamps = claimants.drop("losses", "losing")
    rows = stamps.join(losses.rename({"roster": "losing"}), on="entity", how="full", coalesce=True)
    rows = rows.filter(pl.any_horizontal(pl.exclude("entity").is_not_null()))
    rows = rows.with_columns(pl.col("losses").fill_null(0)).select(CLAIMANTS.names())
    yield f"{side}:claimants", encode(rows)
    yield f"{side}:losing", spilled.to_frame("field").with_columns(value=pl.lit("0"))


def indexes(records: pl.DataFrame, counted: Recount) -> Iterator[tuple[str, pl.DataFrame]]:
    """The (field, value) rows of the tables whose values are numbers."""
    yield "departed", records.select(field="record", value=DEPARTED_AT).drop_nulls()
    between_wide = counted.cells.filter(pl.col(f"{side}_degree") > 1 for side in SIDES)
    yield "cells", between_wide.select(field=pl.concat_str(SIDES, separator=FIELD), value="cell")
    for side, entities in counted.entities.items():
        for table, scores in ranks(side, Counts.of(entities)).items():
            yield (
                table,
                pl.DataFrame({"field": entities["entity"], "value": scores}).filter(scores > 0),
            )


def all_tables(records: pl.DataFrame, counted: Recount) -> Iterator[tuple[str, pl.DataFrame]]:
    """The (field, value) rows of every table that follows from the records."""
    yield "records", encode(records)
    yield from indexes(records, counted)
    for side, entities in counted.entities.items():
        for name, items in roster_items(side, records, counted).items():
            inline, spilled = rosters.gather(items)
            entities = entities.join(inline.rename({"roster": name}), on="entity", how="left")
            yield f"{side}:{name}", spilled.to_frame("field").with_columns(value=0)
        yield f"{side}:entities", encode(entities.with_columns(changed=0).select(ENTITIES.names()))
