"""What the engine did in one commit, or in several, in a summary of bounded size.

Errors are counted in cells, not pairs: an entity in d cells holds d - 1 of them. They are wrong
joins on the newer side and wrong splits on the prior. One mistake is then one error in an entity
of any size, so that counts can be compared although sizes are heavy-tailed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from operator import add, attrgetter
from typing import Literal, NamedTuple

import numpy as np

from g2audit_stream.core.columns import ABSENT, Blobs, Table, last_of
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.ids import PART
from g2audit_stream.core.recount import sums_of
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.sorting import grouped, stable_order
from g2audit_stream.core.tally import cell_keys
from g2audit_stream.store.change_log import Block

GROUPS = 48
_LABEL_CHARACTERS = 160
_CANDIDATES = 32
_LEADERS = 5
_LEADERS_BY_KEY = 20
_OF_EACH_KEY = 3
# A record that the prior side gets this soon after the newer is the engine's recent work.
_RECENT_MS = 300_000

# "newer" is wrong joins, "prior" is wrong splits, and "unjudged" is matches of records that the
# prior side lacks. An Activity counts a sample's strangers as unjudged. Only rules set them apart.
Harm = Side | Literal["unjudged", "strangers"]
HARMS: tuple[Harm, ...] = (*SIDES, "unjudged")


class Standing(NamedTuple):
    shared: int
    only_newer: int
    prior: int  # pairs, as are the next two
    newer: int
    common: int

    def wrong_pairs(self, side: Side) -> int:
        return (self.newer if side == "newer" else self.prior) - self.common


class Errors(NamedTuple):
    made: int = 0
    fixed: int = 0
    revised: int = 0  # the net change that came from the prior side


class Turnover(NamedTuple):
    """Shared records that went and came back, with their part of the errors fixed and made."""

    left: int = 0
    taken: int = 0
    returned: int = 0
    brought: int = 0


class Placements(NamedTuple):
    """Counts of the records that the engine put into an entity."""

    judged: int = 0
    arrived: int = 0  # the judged ones that were never shared before
    newer: int = 0  # wrong joins
    prior: int = 0  # wrong splits
    unjudged: int = 0  # those that could be a match: arrivals, and one for each merge or split
    onto_baseline: int = 0  # unjudged, and newly matched to an entity with a shared record
    onto_new: int = 0  # likewise, to one without
    returned: int = 0  # the judged ones that had left the newer side
    carried: int = 0  # the other unjudged ones, which moved with their entity
    regrouped: int = 0  # those of `unjudged` that are no arrivals


class MatchGroup(NamedTuple):
    match_key: str
    data_source: str
    placements: Placements


class Gain(NamedTuple):
    entity: str
    match_key: str
    records: int  # those to blame: one for each error, or for each unjudged match
    pairs: int
    size: int

    def weight(self, harm: Harm) -> float:
        """A large entity is expected to gain unjudged records, in step with its size."""
        return self.records**2 / self.size if harm == "unjudged" else self.pairs


@dataclass(frozen=True)
class Activity:
    before: Standing
    baseline_changed: bool
    errors: dict[Side, Errors]
    groups: list[MatchGroup]
    gains: dict[Harm, list[Gain]]
    turnover: dict[Side, Turnover] = field(default_factory=lambda: dict.fromkeys(SIDES, Turnover()))


def summarise(side: Side, before: Standing, block: Block) -> Activity:
    moves = block.moves
    placed = _placed(side, moves)
    judged = placed & (moves["prior_to"] != ABSENT)
    came = judged & (moves[f"{side}_from"] == ABSENT)
    # Whole-entity events often take a record out of one entity before they put it into the next.
    returned = came & (moves["returned"] == 1)
    columns = {"judged": judged, "arrived": came & ~returned, "returned": returned}
    errors: dict[Side, Errors] = {}
    for harmed in SIDES:
        errors[harmed], columns[harmed] = _errors(side, harmed, block, judged)
    columns |= _unjudged(block, placed & ~judged)

    # A record that is split off seldom has a key, so it is known by the one that it lost.
    keyless = np.flatnonzero(columns["prior"] & ~columns["newer"] & (moves["key"].lengths == 0))
    keys = moves["key"].put(keyless, moves["former_key"][keyless])
    blamed = {**columns, "unjudged": columns["onto_baseline"] | columns["onto_new"]}
    for harmed in SIDES:  # those that come back are probably old, unless they are most of them
        if 2 * (blamed[harmed] & returned).sum() < blamed[harmed].sum():
            blamed[harmed] = blamed[harmed] & ~returned
    return Activity(
        before=before,
        baseline_changed=side == "prior",
        errors=errors,
        groups=_groups(keys, moves["id"], columns, placed),
        gains={harm: _gains(harm, block, keys, blamed[harm]) for harm in HARMS},
        turnover={harmed: _turnover(harmed, block, returned) for harmed in SIDES},
    )


def combined(parts: Sequence[Activity]) -> Activity:
    """Add up several activities, which must be in order of time."""
    return Activity(
        before=parts[0].before,
        baseline_changed=any(part.baseline_changed for part in parts),
        errors={side: errors_in(parts, side) for side in SIDES},
        groups=nlargest(GROUPS, groups_in(parts), key=_interest),
        gains={harm: _leading(gains_in(parts, harm), harm) for harm in HARMS},
        turnover={side: turnover_in(parts, side) for side in SIDES},
    )


def turnover_in(parts: Iterable[Activity], side: Side) -> Turnover:
    return Turnover(*map(sum, zip(*(part.turnover[side] for part in parts), strict=True)))


def errors_in(parts: Iterable[Activity], side: Side) -> Errors:
    return Errors(*map(sum, zip(*(part.errors[side] for part in parts), strict=True)))


def groups_in(parts: Iterable[Activity]) -> list[MatchGroup]:
    rows: dict[tuple[str, str], list[Placements]] = {}
    for part in parts:
        for match_key, data_source, placements in part.groups:
            rows.setdefault((match_key, data_source), []).append(placements)
    return [MatchGroup(*labels, total(placements)) for labels, placements in rows.items()]


def gains_in(parts: Iterable[Activity], harm: Harm) -> list[Gain]:
    sums: dict[str, Gain] = {}
    for part in parts:
        for gain in part.gains[harm]:
            if old := sums.get(gain.entity):
                records, pairs = map(add, (old.records, old.pairs), (gain.records, gain.pairs))
                gain = gain._replace(records=records, pairs=pairs)
            sums[gain.entity] = gain
    return list(sums.values())


def total(placements: Iterable[Placements]) -> Placements:
    return Placements(*map(sum, zip(*placements, strict=True)))


def _placed(side: Side, moves: Table) -> Mask:
    placed: Mask = (moves["newer_to"] != ABSENT) & (moves[f"{side}_from"] != moves[f"{side}_to"])
    if side == "prior":
        prior, newer = moves["prior_time"], moves["newer_time"]
        placed &= (
            (newer >= 0) & (abs(prior - newer) <= _RECENT_MS) & (moves["prior_from"] == ABSENT)
        )
    return placed


def _errors(side: Side, harmed: Side, block: Block, judged: Mask) -> tuple[Errors, Mask]:
    """The errors, and one record to blame for each that was made."""
    moves, entities = block.moves, block.entities[harmed]
    rows, sizes = moves[f"{harmed}_to"], moves["new_cell"]
    change, revised = _errors_gained(entities), 0
    if side == "prior":
        by_engine = np.bincount(rows[judged], minlength=len(change)) > 0
        revised, change = int(change[~by_engine].sum()), change * by_engine
    made = int(change[change > 0].sum())
    blamed = np.zeros(len(rows), bool)
    if made:
        # An entity that gained n errors owes them to n of its new cells: first those with a
        # record under a new key, and then the smallest.
        new = _telling_first(moves, (sizes > 0) & (change[rows] > 0))
        new = new[(~judged[new]).argsort(kind="stable")]  # a judged record speaks for its cell
        cells = cell_keys({each: moves[f"{each}_to"][new] for each in SIDES})
        new = new[np.sort(grouped(cells)[0])]
        new = new[stable_order(rows[new] << 32 | _has_same_key(moves, new) << 31 | sizes[new])]
        blamed[new[_ranks_within(rows[new]) < change[rows[new]]]] = True
    return Errors(made, made - int(change.sum()), revised), blamed & judged


def _errors_gained(entities: Table) -> Ints:
    gained: Ints = np.maximum(entities["degree"], 1) - np.maximum(entities["degree_before"], 1)
    return gained


def _turnover(harmed: Side, block: Block, returned: Mask) -> Turnover:
    """An engine may regroup an entity in the commits around a deletion or a return, so all that
    the entity lost or gained is put down to those records, at up to one error each."""
    moves, entities = block.moves, block.entities[harmed]
    was, now = (
        (moves[f"prior_{end}"] != ABSENT) & (moves[f"newer_{end}"] != ABSENT)
        for end in ("from", "to")
    )
    left = was & ~now
    if not (left | returned).any():
        return Turnover()
    gained, places = _errors_gained(entities), entities["id"].distinct()[1]

    def counted(records: Mask, end: str, errors: Ints) -> tuple[int, int]:
        theirs = np.isin(places, places[moves[f"{harmed}_{end}"][records]])
        count = int(records.sum())
        return count, min(count, int(errors[theirs].clip(0).sum()))

    return Turnover(*counted(left, "from", -gained), *counted(returned, "to", gained))


def _telling_first(moves: Table, chosen: Mask) -> Ints:
    """Those under a new match key first, since the others may only have a new entity id."""
    rows = np.flatnonzero(chosen)
    rows = rows[moves["id"][rows].order()]  # they were in the order of the audit's seeded hash
    ordered: Ints = rows[stable_order(_has_same_key(moves, rows))]
    return ordered


def _has_same_key(moves: Table, rows: Ints) -> Ints:
    keys: Blobs = moves["key"][rows]
    return keys.equals(moves["former_key"][rows]).astype(np.int64)


def _ranks_within(groups: Ints) -> Ints:
    """For each item, how many of its group come before it."""
    order = stable_order(groups)
    ranks = np.empty_like(groups)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks


def _unjudged(block: Block, placed: Mask) -> dict[str, Mask]:
    """The Placements of the records that the prior side lacks.

    A new entity's first record is no match, so arrivals count alike wherever batches are cut.
    A new id for the same records counts for nothing.
    """
    if not placed.any():
        return dict.fromkeys(
            ("unjudged", "onto_baseline", "onto_new", "carried", "regrouped"), placed
        )
    moves, entities = block.moves, block.entities["newer"]
    origins, rows = moves["newer_from"], moves["newer_to"]
    returned = placed & (moves["returned"] == 1)
    arrived = placed & (origins == ABSENT) & ~returned
    is_new, with_shared = entities["size_before"][rows] == 0, entities["shared"][rows] > 0

    # Of the records that go the same way, one speaks for all.
    moved, leads = _telling_first(moves, placed & (origins != ABSENT)), np.zeros_like(placed)
    leads[moved[grouped(origins[moved] << 32 | rows[moved])[0]]] = True
    is_emptied = entities["size"][origins] == 0
    joined = leads & is_emptied & (entities["degree_before"][origins] == 0) | returned & ~is_new
    parted = leads & ~is_emptied & is_new & ~with_shared

    # An entity is founded by records that were together before, if it has any.
    founders = _telling_first(moves, (arrived | returned | leads) & is_new & ~with_shared)[::-1]
    founders = founders[(joined + 2 * arrived)[founders].argsort(kind="stable")]
    founds = np.zeros_like(placed)
    founds[founders[grouped(rows[founders])[0]]] = True
    matched = (arrived | joined) & ~founds & (entities["size"][rows] > 1)
    counted = arrived | parted | matched
    return {
        "unjudged": counted,
        "onto_baseline": matched & with_shared,
        "onto_new": matched & ~with_shared,
        "carried": placed & ~counted,
        "regrouped": counted & ~arrived,
    }


def _groups(
    keys: Blobs, records: Blobs, columns: dict[str, Mask], placed: Mask
) -> list[MatchGroup]:
    keys, sources = keys[placed], records.before(PART)[placed]
    labels = keys.distinct()[1] << 32 | sources.distinct()[1]
    first, groups = grouped(labels)
    counts = np.column_stack(
        [np.bincount(groups[columns[name][placed]], minlength=len(first)) for name in _WEIGHTS]
    )
    top = np.argsort(-counts @ list(_WEIGHTS.values()))[:GROUPS]
    rows = zip(
        keys[first[top]].texts(), sources[first[top]].texts(), counts[top].tolist(), strict=True
    )
    return [MatchGroup(_label(key), _label(source), Placements(*row)) for key, source, row in rows]


# Where groups must be dropped, those with errors stay first.
_WEIGHTS = {**dict.fromkeys(Placements._fields, 1), "newer": 20, "prior": 20}


def _interest(group: MatchGroup) -> int:
    return sum(map(int.__mul__, group.placements, _WEIGHTS.values()))


def _label(text: str) -> str:
    return text[:_LABEL_CHARACTERS]


def _gains(harm: Harm, block: Block, keys: Blobs, blamed: Mask) -> list[Gain]:
    records = np.flatnonzero(blamed)
    if not len(records):
        return []
    side: Side = "prior" if harm == "prior" else "newer"
    entities, homes = block.entities[side], block.moves[f"{side}_to"][records]
    first, groups = grouped(homes)
    rows, counts = homes[first], np.bincount(groups)
    sizes = entities["size"][rows]
    if harm == "unjudged":
        pairs = counts * (2 * sizes - counts - 1) // 2
    else:
        pairs = (entities["damage"] - entities["damage_before"])[rows]
    # An entity has a row for each commit. Its gains add up, and it goes by its last size and key.
    ids, places = entities["id"][rows].distinct()
    last = last_of(places, np.arange(len(rows)), len(ids))
    counts, pairs = (sums_of(len(ids), places, each) for each in (counts, pairs))
    sizes, keys = sizes[last], keys[records[first[last]]]
    weights = counts**2 / sizes if harm == "unjudged" else pairs.astype(float)
    top = np.argsort(-weights)
    if len(top) > _CANDIDATES:
        # Common keys must not crowd out a rare one.
        leads = _ranks_within(keys[top].distinct()[1]) < _OF_EACH_KEY
        top = np.union1d(top[:_CANDIDATES], top[leads][:_CANDIDATES])
    labels = map(_label, keys[top].texts())
    figures = (column[top].tolist() for column in (counts, pairs, sizes))
    return _leading(list(map(Gain, ids[top].texts(), labels, *figures)), harm)


def _leading(gains: list[Gain], harm: Harm) -> list[Gain]:
    """The worst by records and by weight, and some of each key, since any may prove the cause."""
    gains = sorted(gains, key=lambda gain: gain.weight(harm), reverse=True)
    by_key: dict[str, list[Gain]] = {}
    for gain in gains:
        by_key.setdefault(gain.match_key, []).append(gain)
    of_keys = [
        held[rank] for rank in range(_OF_EACH_KEY) for held in by_key.values() if rank < len(held)
    ]
    most = nlargest(_LEADERS, gains, key=attrgetter("records"))
    return list(dict.fromkeys(gains[:_LEADERS] + most + of_keys[:_LEADERS_BY_KEY]))
