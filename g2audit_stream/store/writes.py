"""What a batch writes: the edits that bring the tables up to a tally."""

from collections.abc import Iterator

import numpy as np

from g2audit_stream.core.arrays import Table, digits, integers_or
from g2audit_stream.core.assign import NEVER, Moves
from g2audit_stream.core.claims import Claimed, is_unused
from g2audit_stream.core.counts import Counts, Mask
from g2audit_stream.core.ids import FIELD, ITEM
from g2audit_stream.core.rosters import Spill
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.tally import Tally
from g2audit_stream.core.touched import Touched
from g2audit_stream.store.derived import ranks
from g2audit_stream.store.edit import Edit, parts
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.state import entity_values, values_of
from g2audit_stream.store.tables import cell_fields

RECENT_ENTRIES = 4000
_IDS_PER_RECENT_ENTRY = 50


def of_records(moves: Moves) -> Iterator[Edit]:
    before, after = moves
    records = after["record"]
    for part in parts(len(records)):
        yield Edit("records", records[part].tolist(), values_of(after, part))
    was, now = _departed(before), _departed(after)
    times = np.maximum(*(integers_or(after[f"{side}_changed"][now], -NEVER) for side in SIDES))
    yield Edit("departed", records[now].tolist(), digits(times), records[was & ~now].tolist())


def of_claims(side: Side, claimed: Claimed) -> Iterator[Edit]:
    rows = claimed.claimants
    unused = is_unused(rows)
    # An emptied entity is remembered for a while, since an older event may be in another partition.
    emptied = unused & (rows["changed"] != "")
    blank, ids = unused & ~emptied, rows["entity"]
    kept = values_of(rows, ~blank)
    yield Edit(f"{side}:claimants", ids[~blank].tolist(), kept, ids[blank].tolist())
    yield Edit(f"{side}:emptied", ids[emptied].tolist(), rows["changed"][emptied].tolist())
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


def _departed(records: Table) -> Mask:
    """Named by an event, on neither side and with no version, as in `derived.DEPARTED_AT`."""
    departed: Mask = np.ones(len(records["record"]), bool)
    for name in (*SIDES, *(f"{side}_version" for side in SIDES)):
        departed[departed] = records[name][departed] == ""
    departed[departed] = (
        records["prior_changed"][departed] + records["newer_changed"][departed] != ""
    )
    return departed


def _of_entities(touched: Touched, sequence: int) -> Iterator[Edit]:
    side, ids = touched.side, touched.ids
    kept, changed = np.flatnonzero(touched.after.size), touched.changed(sequence)
    yield Edit(f"{side}:entities", removed=ids[touched.after.size == 0].tolist())
    for part in parts(len(kept)):
        rows = kept[part]
        yield Edit(f"{side}:entities", ids[rows].tolist(), entity_values(touched, changed, rows))
    for name, spill in touched.spills.items():
        if spill:
            yield _spilling(f"{side}:{name}", spill)
    old = ranks(side, touched.before)
    for table, scores in ranks(side, touched.after).items():
        moved = np.flatnonzero(scores != old[table])
        placed, dropped = moved[scores[moved] > 0], moved[scores[moved] == 0]
        if len(moved):
            yield Edit(table, ids[placed].tolist(), digits(scores[placed]), ids[dropped].tolist())


def _of_cells(tally: Tally) -> Edit:
    rows, before, after = tally.cells
    prior, newer = (tally.entities[side] for side in SIDES)

    def between_wide(priors: Counts, newers: Counts) -> Mask:
        return (priors.degree[rows["prior"]] > 1) & (newers.degree[rows["newer"]] > 1)

    def fields(cells: Mask) -> list[str]:
        return cell_fields(prior.ids[rows["prior"][cells]], newer.ids[rows["newer"][cells]])

    was = (before > 0) & between_wide(prior.before, newer.before)
    now = (after > 0) & between_wide(prior.after, newer.after)
    return Edit("cells", fields(now), digits(after[now]), fields(was & ~now))


def _spilling(table: str, spill: Spill) -> Edit:
    added = [entry for entry, put in spill.items() if put]
    return Edit(
        table, added, ["0"] * len(added), [entry for entry, put in spill.items() if not put]
    )
