"""What a batch writes: the edits that bring the tables up to a tally."""

from collections.abc import Iterator
from itertools import compress

import polars as pl

from g2audit_stream.audit.assign import Moves
from g2audit_stream.audit.claims import Claimed
from g2audit_stream.audit.counts import Counts, Mask
from g2audit_stream.audit.ids import FIELD, ITEM
from g2audit_stream.audit.rosters import Spill
from g2audit_stream.audit.sides import SIDES, Side
from g2audit_stream.audit.tally import Tally
from g2audit_stream.audit.touched import Touched
from g2audit_stream.store.commit import Edit
from g2audit_stream.store.derived import DEPARTED_AT, ranks
from g2audit_stream.store.link import Command
from g2audit_stream.store.tables import encode

RECENT_ENTRIES = 4000
_IDS_PER_RECENT_ENTRY = 50


def of_records(moves: Moves) -> Iterator[Edit]:
    yield putting("records", encode(moves.after))
    records = moves.after["record"]
    was, now = (rows.select(DEPARTED_AT).to_series() for rows in moves)
    returned = records.filter(was.is_not_null() & now.is_null())
    departed = records.filter(now.is_not_null())
    yield Edit("departed", departed.to_list(), now.drop_nulls().to_list(), returned.to_list())


def of_claims(side: Side, claimed: Claimed) -> Iterator[Edit]:
    blank = pl.col("stamp").is_null() & pl.col("version").is_null() & (pl.col("losses") == 0)
    forgotten = claimed.claimants.filter(blank)["entity"].to_list()
    yield putting(f"{side}:claimants", encode(claimed.claimants.filter(~blank)), forgotten)
    yield _spilling(f"{side}:losing", claimed.spill)


def of_tally(tally: Tally, sequence: int) -> Iterator[Edit]:
    for touched in tally.entities.values():
        yield from _of_entities(touched, sequence)
    yield _of_cells(tally)


def recent(key: str, tally: Tally, sequence: int, time: int) -> Iterator[Command]:
    """Log the wide entities that this commit changed. A ranking by time would cost far more."""
    entries = []
    for side, touched in tally.entities.items():
        ids = touched.ids[touched.wide].tolist()
        for start in range(0, len(ids), _IDS_PER_RECENT_ENTRY):
            part = ITEM.join(ids[start : start + _IDS_PER_RECENT_ENTRY])
            entries.append(FIELD.join((str(sequence), str(time), side, part)))
    if entries:
        yield ("LPUSH", key, *entries)
        yield ("LTRIM", key, 0, RECENT_ENTRIES - 1)


def putting(table: str, rows: pl.DataFrame, removed: list[str] | None = None) -> Edit:
    return Edit(table, rows["field"].to_list(), rows["value"].to_list(), removed or [])


def _of_entities(touched: Touched, sequence: int) -> Iterator[Edit]:
    side, ids = touched.side, touched.ids
    emptied = touched.after.size == 0
    kept = encode(touched.frame(sequence).filter(~emptied))
    yield putting(f"{side}:entities", kept, ids[emptied].tolist())
    for name, spill in touched.spills.items():
        yield _spilling(f"{side}:{name}", spill)
    old = ranks(side, touched.before)
    for table, scores in ranks(side, touched.after).items():
        changed = scores != old[table]
        placed, dropped = changed & (scores > 0), changed & (scores == 0)
        yield Edit(table, ids[placed].tolist(), scores[placed].tolist(), ids[dropped].tolist())


def _of_cells(tally: Tally) -> Edit:
    rows, before, after = tally.cells
    prior, newer = (tally.entities[side] for side in SIDES)

    def between_wide(priors: Counts, newers: Counts) -> Mask:
        return (priors.degree[rows["prior"]] > 1) & (newers.degree[rows["newer"]] > 1)

    def fields(cells: Mask) -> list[str]:
        ids = prior.ids[rows["prior"][cells]] + FIELD + newer.ids[rows["newer"][cells]]
        return list(ids)

    was = (before > 0) & between_wide(prior.before, newer.before)
    now = (after > 0) & between_wide(prior.after, newer.after)
    return Edit("cells", fields(now), after[now].tolist(), fields(was & ~now))


def _spilling(table: str, spill: Spill) -> Edit:
    added = list(compress(spill, spill.values()))
    return Edit(table, added, [0] * len(added), [entry for entry, put in spill.items() if not put])
