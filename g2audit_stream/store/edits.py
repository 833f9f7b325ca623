"""What a batch writes: the edits that bring the tables up to a tally."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from g2audit_stream.audit.assign import Moves
from g2audit_stream.audit.claims import Claimed
from g2audit_stream.audit.counts import Counts, Ints, Mask
from g2audit_stream.audit.ids import FIELD, ITEM
from g2audit_stream.audit.rosters import Spill
from g2audit_stream.audit.sides import SIDES, Side
from g2audit_stream.audit.tally import Tally
from g2audit_stream.audit.touched import Touched
from g2audit_stream.store.derived import DEPARTED_AT, ranks
from g2audit_stream.store.edit import Edit
from g2audit_stream.store.link import Command
from g2audit_stream.store.tables import encode

RECENT_ENTRIES = 4000
_IDS_PER_RECENT_ENTRY = 50


def of_records(moves: Moves) -> Iterator[Edit]:
    yield Edit("records", encode(moves.after))
    records = moves.after["record"]
    was, now = (rows.select(DEPARTED_AT).to_series() for rows in moves)
    returned = records.filter(was.is_not_null() & now.is_null())
    departed = records.filter(now.is_not_null())
    yield Edit("departed", _rows(departed, now.drop_nulls()), returned)


def of_claims(side: Side, claimed: Claimed) -> Iterator[Edit]:
    blank = pl.col("stamp").is_null() & pl.col("version").is_null() & (pl.col("losses") == 0)
    forgotten = claimed.claimants.filter(blank)["entity"]
    yield Edit(f"{side}:claimants", encode(claimed.claimants.filter(~blank)), forgotten)
    yield _spilling(f"{side}:losing", claimed.spill)


def of_tally(tally: Tally, sequence: int) -> Iterator[Edit]:
    for touched in tally.entities.values():
        yield from _of_entities(touched, sequence)
    yield _of_cells(tally)


def recent(key: str, tally: Tally, sequence: int, time: int) -> Iterator[Command]:
    """Log the wide entities that this commit changed. A ranking by time would cost far more."""
    entries = []
    for side, touched in tally.entities.items():
        ids = touched.ids[np.flatnonzero(touched.wide)].to_list()
        for start in range(0, len(ids), _IDS_PER_RECENT_ENTRY):
            part = ITEM.join(ids[start : start + _IDS_PER_RECENT_ENTRY])
            entries.append(FIELD.join((str(sequence), str(time), side, part)))
    if entries:
        yield ("LPUSH", key, *entries)
        yield ("LTRIM", key, 0, RECENT_ENTRIES - 1)


def _rows(fields: pl.Series, values: pl.Series | Ints) -> pl.DataFrame:
    return pl.DataFrame({"field": fields, "value": values})


def _of_entities(touched: Touched, sequence: int) -> Iterator[Edit]:
    side, ids = touched.side, touched.ids
    emptied = touched.after.size == 0
    kept = encode(touched.frame(sequence).filter(~emptied))
    yield Edit(f"{side}:entities", kept, ids[np.flatnonzero(emptied)])
    for name, spill in touched.spills.items():
        if spill:
            yield _spilling(f"{side}:{name}", spill)
    old = ranks(side, touched.before)
    for table, scores in ranks(side, touched.after).items():
        changed = np.flatnonzero(scores != old[table])
        placed, dropped = changed[scores[changed] > 0], changed[scores[changed] == 0]
        if len(changed):
            yield Edit(table, _rows(ids[placed], scores[placed]), ids[dropped])


def _of_cells(tally: Tally) -> Edit:
    rows, before, after = tally.cells
    prior, newer = (tally.entities[side] for side in SIDES)

    def between_wide(priors: Counts, newers: Counts) -> Mask:
        return (priors.degree[rows["prior"]] > 1) & (newers.degree[rows["newer"]] > 1)

    def fields(cells: Mask) -> pl.Series:
        return prior.ids[rows["prior"][cells]] + FIELD + newer.ids[rows["newer"][cells]]

    was = (before > 0) & between_wide(prior.before, newer.before)
    now = (after > 0) & between_wide(prior.after, newer.after)
    return Edit("cells", _rows(fields(now), after[now]), fields(was & ~now))


def _spilling(table: str, spill: Spill) -> Edit:
    entries, put = pl.Series(list(spill), dtype=pl.String), np.fromiter(spill.values(), bool)
    added = entries[np.flatnonzero(put)]
    return Edit(table, _rows(added, np.zeros(len(added), np.int64)), entries[np.flatnonzero(~put)])
