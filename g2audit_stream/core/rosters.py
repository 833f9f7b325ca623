"""An entity's lists of record numbers: its members, and the claims that it lost.

A short roster is packed into the entity's row. A long one is *spilled* into a sorted set, so that
an edit costs the same at any length. Its row then has a length but no list, until it empties.
"""

import numpy as np

from g2audit_stream.core.columns import ABSENT, Blobs, Table, factorized, joined, places_in
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.sides import Side
from g2audit_stream.core.state import ROSTERS, Items, Reader, RosterName

INLINE_RECORDS = 256
NONE = Items(*np.empty((2, 0), np.int64))


def is_spilled(entities: Table, name: RosterName) -> Mask:
    spilled: Mask = (entities[ROSTERS[name]] > 0) & (entities[name].lengths == 0)
    return spilled


def inline(rosters: Blobs) -> Items:
    """The owners are rows."""
    return Items(np.arange(len(rosters)).repeat(rosters.lengths // 8), rosters.numbers())


def listed(reader: Reader, side: Side, name: RosterName, numbers: Ints, entities: Table) -> Items:
    """Every entry of these entities' rosters. The owners are rows."""
    rows = np.flatnonzero(is_spilled(entities, name))
    lists = reader.spilled(side, name, numbers[rows])
    owners, records = inline(entities[name])
    spilled = rows.repeat(np.fromiter(map(len, lists), np.int64))
    return Items(np.concatenate([owners, spilled]), np.concatenate([records, *lists]))


def edit(
    numbers: Ints, entities: Table, name: RosterName, removed: Items, added: Items
) -> tuple[Items, Items]:
    """Change the rosters and their lengths. The owners given are rows.

    Gives the entries to take out of the sorted set and to put into it, whose owners are numbers.
    """
    count = len(numbers)
    if not len(removed.owners) and not len(added.owners):
        return NONE, NONE
    was_spilled, lengths = is_spilled(entities, name), entities[ROSTERS[name]]
    losses, gains = (np.bincount(each.owners, minlength=count) for each in (removed, added))
    lengths += gains - losses
    spilled = was_spilled | (lengths > INLINE_RECORDS)

    held = inline(entities[name])
    kept = np.ones(len(held.owners), bool)
    suspects = np.flatnonzero((losses > 0)[held.owners])
    kept[suspects[_among(_only(held, suspects), removed)]] = False
    # New members go last, so that an inline roster shows the latest arrivals.
    stays = _only(held, kept), _only(added, added.owners.argsort(kind="stable"))
    inside = (_only(each, ~spilled[each.owners]) for each in stays)
    entities[name] = joined(
        *(Blobs.lists(each.records, np.bincount(each.owners, minlength=count)) for each in inside)
    )

    if not spilled.any():
        return NONE, NONE
    left = _only(removed, was_spilled[removed.owners])
    came = Items(*np.hstack([_only(each, spilled[each.owners]) for each in stays]))
    return Items(numbers[left.owners], left.records), Items(numbers[came.owners], came.records)


def _only(items: Items, chosen: Mask | Ints) -> Items:
    return Items(items.owners[chosen], items.records[chosen])


def _among(items: Items, others: Items) -> Ints:
    """The places of the items that are among the others."""
    distinct, codes = factorized(others.records)
    own = places_in(distinct, items.records)
    named = np.flatnonzero(own != ABSENT)
    keys = items.owners[named] << 32 | own[named]
    found: Ints = named[places_in(others.owners << 32 | codes, keys) != ABSENT]
    return found
