"""What the engine did in one commit, or in several, in a summary of bounded size.

Errors are counted in cells, not pairs: an entity in d cells holds d - 1 of them. They are wrong
joins on the newer side and wrong splits on the prior. One mistake is then one error in an entity
of any size, so that counts can be compared although sizes are heavy-tailed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from operator import add, attrgetter
from typing import Literal, NamedTuple

import numpy as np

from g2audit_stream.core.arrays import ABSENT, Numbering, Texts, integers_or, texts
from g2audit_stream.core.assign import Moves
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.ids import PART
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.tally import Tally, cell_keys
from g2audit_stream.core.totals import Totals

GROUPS = 48
_LABEL_CHARACTERS = 160
_CANDIDATES = 32
_LEADERS = 5
_LEADERS_BY_KEY = 20
_OF_EACH_KEY = 3
# A record that the prior side gets this soon after the newer is the engine's recent work.
_RECENT_SECONDS = 300

# Wrong joins, wrong splits, and matches of records that the prior side lacks.
Harm = Side | Literal["unjudged"]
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


class Placements(NamedTuple):
    """Of the records that the engine put into an entity."""

    judged: int = 0
    arrived: int = 0  # the judged ones that were not shared before
    newer: int = 0  # wrong joins
    prior: int = 0  # wrong splits
    unjudged: int = 0
    onto_baseline: int = 0  # unjudged, and newly matched to an entity with a shared record
    onto_new: int = 0  # likewise, to one without


class Group(NamedTuple):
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
    groups: list[Group]
    gains: dict[Harm, list[Gain]]


def summarise(side: Side, moves: Moves, tally: Tally, totals: Totals) -> Activity:
    """`totals` are those after the commit."""
    origins, destinations = tally.origins, tally.destinations
    placed = _placed(side, moves, tally)
    judged = placed & (destinations["prior"] != ABSENT)
    columns = {"judged": judged, "arrived": judged & (origins[side] == ABSENT)}
    errors: dict[Side, Errors] = {}
    for harmed in SIDES:
        errors[harmed], columns[harmed] = _errors(side, harmed, tally, judged)
    columns["unjudged"] = placed & ~judged
    columns["onto_baseline"], columns["onto_new"] = _matched(tally, columns["unjudged"])

    keys = moves.after["newer_key"]
    if (only_split := columns["prior"] & ~columns["newer"]).any():
        # A record that is split off seldom has a key, so it is known by the one that it lost.
        keys = np.where(only_split & (keys == ""), moves.before["newer_key"], keys)
    blamed = {**columns, "unjudged": columns["onto_baseline"] | columns["onto_new"]}
    return Activity(
        before=_before(tally, totals),
        baseline_changed=side == "prior",
        errors=errors,
        groups=_groups(keys, moves.after["record"], columns, placed),
        gains={harm: _gains(harm, tally, keys, blamed[harm]) for harm in HARMS},
    )


def combined(parts: Sequence[Activity]) -> Activity:
    """`parts` are in order of time."""
    return Activity(
        before=parts[0].before,
        baseline_changed=any(part.baseline_changed for part in parts),
        errors={side: errors_in(parts, side) for side in SIDES},
        groups=nlargest(GROUPS, groups_in(parts), key=_interest),
        gains={harm: _leading(gains_in(parts, harm), harm) for harm in HARMS},
    )


def errors_in(parts: Iterable[Activity], side: Side) -> Errors:
    return Errors(*map(sum, zip(*(part.errors[side] for part in parts), strict=True)))


def groups_in(parts: Iterable[Activity]) -> list[Group]:
    rows: dict[tuple[str, str], list[Placements]] = {}
    for part in parts:
        for match_key, data_source, placements in part.groups:
            rows.setdefault((match_key, data_source), []).append(placements)
    return [Group(*labels, total(placements)) for labels, placements in rows.items()]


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


def _placed(side: Side, moves: Moves, tally: Tally) -> Mask:
    present: Mask = tally.destinations["newer"] != ABSENT
    moved: Mask = tally.origins[side] != tally.destinations[side]
    if side == "newer":
        return present & moved
    prior, newer = (integers_or(moves.after[f"{each}_changed"], 0) for each in SIDES)
    recent = (moves.after["newer_changed"] != "") & (abs(prior - newer) <= _RECENT_SECONDS)
    placed: Mask = present & moved & recent & (tally.origins["prior"] == ABSENT)
    return placed


def _errors(side: Side, harmed: Side, tally: Tally, judged: Mask) -> tuple[Errors, Mask]:
    """The errors, and one record to blame for each that was made."""
    touched, rows = tally.entities[harmed], tally.destinations[harmed]
    change = np.maximum(touched.after.degree, 1) - np.maximum(touched.before.degree, 1)
    revised = 0
    if side == "prior":
        by_engine = np.bincount(rows[judged], minlength=len(change)) > 0
        revised, change = int(change[~by_engine].sum()), change * by_engine
    made = int(change[change > 0].sum())
    blamed = np.zeros(len(rows), bool)
    if made:
        # An entity that gained n errors owes them to the n smallest of its new cells.
        cells = tally.cells
        new = np.flatnonzero((cells.before == 0) & (change[cells.rows[harmed]] > 0))
        new = new[np.argsort(cells.rows[harmed][new] << 32 | cells.after[new])]
        entities = cells.rows[harmed][new]
        new = new[_ranks_within(entities) < change[entities]]
        suspects = np.flatnonzero(judged & (change[rows] > 0))
        wrong, held = cell_keys(cells.rows)[new], cell_keys(tally.destinations)[suspects]
        blamed[suspects[np.intersect1d(held, wrong, return_indices=True)[1]]] = True
    return Errors(made, made - int(change.sum()), revised), blamed


def _ranks_within(groups: Ints) -> Ints:
    """For each item, how many of its group come before it."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty_like(groups)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks


def _matched(tally: Tally, unjudged: Mask) -> tuple[Mask, Mask]:
    """An entity's first record matched nothing, so batches can be cut anywhere."""
    if not unjudged.any():
        return unjudged, unjudged
    touched = tally.entities["newer"]
    origins, rows = tally.origins["newer"], tally.destinations["newer"]
    was_alone = (origins == ABSENT) | (touched.before.size[origins] == 1)
    matched = unjudged & was_alone & (touched.after.size[rows] > 1)
    with_shared = touched.after.shared[rows] > 0
    founders = np.flatnonzero(matched & ~with_shared & (touched.before.size[rows] == 0))
    matched[founders[np.unique(rows[founders], return_index=True)[1]]] = False
    return matched & with_shared, matched & ~with_shared


def _before(tally: Tally, totals: Totals) -> Standing:
    def pairs_gained(side: Side) -> int:
        was, now = tally.entities[side].before.shared, tally.entities[side].after.shared
        return int(((now - was) * (now + was - 1)).sum()) // 2

    was, now = tally.entities["newer"].before, tally.entities["newer"].after
    gained = int((now.shared - was.shared).sum())
    shared = totals.newer.shared - gained
    return Standing(
        shared=shared,
        only_newer=totals.newer.records - int((now.size - was.size).sum()) - shared,
        prior=totals.prior.pairs - pairs_gained("prior"),
        newer=totals.newer.pairs - pairs_gained("newer"),
        common=totals.newer.common_pairs - (int((now.squares - was.squares).sum()) - gained) // 2,
    )


def _groups(keys: Texts, records: Texts, columns: dict[str, Mask], placed: Mask) -> list[Group]:
    sources = texts([record[: record.index(PART)] for record in records[placed].tolist()])
    # Either may be empty, which is numbered -1.
    labels = (Numbering().of(keys[placed]) + 1) << 32 | Numbering().of(sources) + 1
    distinct, first, groups = np.unique(labels, return_index=True, return_inverse=True)
    counts = np.column_stack(
        [np.bincount(groups[columns[name][placed]], minlength=len(distinct)) for name in _WEIGHTS]
    )
    top = np.argsort(-counts @ list(_WEIGHTS.values()))[:GROUPS]
    rows = zip(keys[placed][first[top]], sources[first[top]], counts[top].tolist(), strict=True)
    return [Group(_label(key), _label(source), Placements(*row)) for key, source, row in rows]


# Where groups must be dropped, those with errors stay first.
_WEIGHTS = {**dict.fromkeys(Placements._fields, 1), "newer": 20, "prior": 20}


def _interest(group: Group) -> int:
    return sum(map(int.__mul__, group.placements, _WEIGHTS.values()))


def _label(text: str) -> str:
    return text[:_LABEL_CHARACTERS]


def _gains(harm: Harm, tally: Tally, keys: Texts, blamed: Mask) -> list[Gain]:
    records = np.flatnonzero(blamed)
    if not len(records):
        return []
    side: Side = "prior" if harm == "prior" else "newer"
    touched = tally.entities[side]
    was, now = touched.before, touched.after
    rows, first, counts = np.unique(
        tally.destinations[side][records], return_index=True, return_counts=True
    )
    if harm == "unjudged":
        pairs, weights = counts * (2 * now.size[rows] - counts - 1) // 2, counts**2 / now.size[rows]
    else:
        pairs = (now.damage - was.damage)[rows]
        weights = pairs.astype(float)
    top = np.argsort(-weights)
    if len(top) > _CANDIDATES:
        # Common keys must not crowd out a rare one.
        leads = _ranks_within(Numbering().of(keys[records[first[top]]])) < _OF_EACH_KEY
        top = np.union1d(top[:_CANDIDATES], top[leads][:_CANDIDATES])
    labels = map(_label, keys[records[first[top]]].tolist())
    figures = (column[top].tolist() for column in (counts, pairs, now.size[rows]))
    return _leading(list(map(Gain, touched.ids[rows[top]].tolist(), labels, *figures)), harm)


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
