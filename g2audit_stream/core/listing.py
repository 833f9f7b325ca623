"""Every finding with its records, for reports.

A record is listed with its own finding, and as a stranger in at most one other. Listing each
finding with every stranger would be quadratic beside a runaway entity.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from g2audit_stream.core import spill
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.recount import join_sides
from g2audit_stream.core.repeats import first_rows, numbered
from g2audit_stream.core.results import RESULT, anchors, result
from g2audit_stream.core.sides import SIDES
from g2audit_stream.core.sorting import grouped, stable_order

_NONE = -1
_WORK = 3


def with_match_keys(prior: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """`side_by_side`, with each record's `prior_match_key` and `newer_match_key`."""
    left, right = (
        entity_map.rename({"entity": side, "match_key": f"{side}_match_key"})
        for side, entity_map in zip(SIDES, (prior, newer), strict=True)
    )
    return join_sides(left, right)


def by_prior(records: pl.DataFrame | Iterable[pl.DataFrame]) -> spill.Groups:
    return spill.spooled(records).groups("prior", _WORK)


def listing(records: spill.Groups) -> Iterator[pl.DataFrame]:
    """The rows of `side_by_side` that differ, with `finding`, `result`, `anchor` and `mixed`.

    They are given `by_prior`, and each frame has whole findings. Those count on from 1, in the
    order of their least records. A common entity is listed if it has one-sided records. `anchor`
    is the newer entity of the records that are the same, and `mixed` says that the record's newer
    entity holds several prior ones.
    """
    rows = spill.Spool(records.map(_with_homes).by("home").map(_under_findings))
    parts, before = spill.ranges(rows, "least", 2), 0
    del rows
    for listed in spill.mapped(_with_results, parts):
        yield listed.with_columns(pl.col("finding") + before)
        before += listed["finding"][-1] if len(listed) else 0


def _by_record(rows: pl.DataFrame, chosen: Mask) -> Ints:
    """The chosen rows' places. The sort merges what is in order already, at little cost."""
    return np.flatnonzero(chosen).take(rows["record"].filter(chosen).arg_sort().to_numpy())


def _leaders(groups: Ints) -> Ints:
    """For each row, the first row of its group."""
    first = np.full(groups.max(initial=0) + 1, len(groups))
    np.minimum.at(first, groups, np.arange(len(groups)))
    return first[groups]


def _firsts(values: pl.Series) -> Ints:
    return first_rows(values).astype(np.int64)


def _has(rows: pl.DataFrame, column: str) -> Mask:
    return rows[column].is_not_null().to_numpy()


def _any(groups: Ints, marked: Mask) -> Mask:
    """For each row, whether a row of its group is marked."""
    found = np.zeros(len(groups), bool)
    found[groups[marked]] = True
    return found[groups]


def _with_homes(rows: pl.DataFrame) -> pl.DataFrame:
    """From whole prior entities. One that is in several newer ones gives its `least` record.

    `home` is the newer entity, or for a record that has none, one that its prior entity is in.
    """
    prior, has_newer = _firsts(rows["prior"]), _has(rows, "newer")
    is_shared = _has(rows, "prior") & has_newer
    example = np.full(len(rows), len(rows))
    example[prior[is_shared]] = np.flatnonzero(is_shared)
    theirs = rows["newer"].gather(example[prior], null_on_oob=True)
    is_parted = _any(prior, is_shared & rows["newer"].ne_missing(theirs).to_numpy())
    rows = rows.with_columns(home=pl.coalesce("newer", theirs))
    parted, others = _by_record(rows, is_parted), np.flatnonzero(~is_parted & _has(rows, "home"))
    least = np.r_[parted[_leaders(prior[parted])], np.full(len(others), len(rows))]
    leasts = rows["record"].gather(least, null_on_oob=True)
    return rows.gather(np.r_[parted, others]).with_columns(least=leasts)


def _under_findings(rows: pl.DataFrame) -> pl.DataFrame:
    """From whole homes: each record under its own finding, and under the host of its newer entity.

    The host is that entity's merged finding, or else the finding of its largest cell. The host's
    own records go to the runner-up. A split or overlapped finding is one prior entity, and any
    other is `merged`, and one newer entity. Either goes by that entity's `least` record.
    """
    prior, home = _firsts(rows["prior"]), _firsts(rows["home"])
    has_prior, has_newer, is_parted = (_has(rows, name) for name in (*SIDES, "least"))
    is_shared = has_prior & has_newer
    is_listed = _any(home, is_shared) & _any(home, ~is_shared | (prior != prior[home]) | is_parted)
    # From here on a record is its rank, and an entity is its first record.
    order = _by_record(rows, is_listed)
    has_prior, has_newer, is_parted, is_shared = (
        each[order] for each in (has_prior, has_newer, is_parted, is_shared)
    )
    prior, home = _leaders(prior[order]), _leaders(home[order])
    newer = _leaders((home + 1) * has_newer)
    least = np.zeros(len(order), np.int64)
    least[home[has_newer]] = newer[has_newer]
    own = np.where(is_parted, 2 * prior, np.where(has_prior, 2 * least[home] + 1, _NONE))
    shared = np.flatnonzero(is_shared)
    first, cell_of = grouped(prior[shared] << 32 | newer[shared])
    size = np.bincount(cell_of)
    cells = shared[first]  # the first record of each
    cells = cells[stable_order(is_parted[cells] << 32 | len(order) - size, cells)]

    def foremost(among: Ints) -> Ints:
        table = np.full(len(order), _NONE)
        firsts = among[grouped(newer[among])[0]]
        table[newer[firsts]] = own[firsts]
        return table[newer]

    host = foremost(cells)
    elsewhere = np.where(own == host, foremost(cells[own[cells] != host[cells]]), host)
    findings = np.column_stack([own, elsewhere])
    record, is_elsewhere = (findings != _NONE).nonzero()
    finding, cell = findings[record, is_elsewhere], np.zeros(len(order), np.int64)
    cell[shared] = size[cell_of]
    is_mixed = np.bincount(newer[cells], minlength=len(order))[newer] > 1
    named = rows.select("record", "least")[order[finding // 2]]
    return (
        rows.drop("home", "least")
        .gather(order[record])
        .with_columns(
            least=named["record"].zip_with(pl.Series(finding % 2 == 1), named["least"]),
            merged=finding % 2 == 1,
            cell=cell[record] * (1 - is_elsewhere),
            mixed=is_mixed[record],
        )
    )


def _with_results(rows: pl.DataFrame) -> pl.DataFrame:
    """From whole findings. `cell` is the size of a record's cell, if that is the finding's own."""
    order, (leasts, places) = _by_record(rows, np.ones(len(rows), bool)), numbered(rows["least"])
    finding = (
        leasts.rank("dense").to_numpy().astype(np.int64)[places] * 2 + rows["merged"].to_numpy()
    )
    # A row's place stands for each of its entities.
    cells = pl.DataFrame({"finding": finding, "cell": rows["cell"]}).with_row_index("prior")[order]
    found = anchors(cells.with_row_index("record").with_columns(newer="prior"))
    anchor = np.zeros(2 * len(leasts) + 2, np.int64)
    anchor[found["finding"]] = found["anchor_prior"]
    theirs = rows.select(anchor_prior="prior", anchor_newer="newer")[anchor[finding]]
    rows = rows.hstack(theirs).with_columns(result(), finding=finding, anchor="anchor_newer")
    rank = (finding * len(RESULT.categories) + rows["result"].to_physical().to_numpy())[order]
    order = order[stable_order(rank)]
    rows = rows.drop("least", "merged", "cell", *theirs.columns).gather(order)
    return rows.with_columns(finding=pl.col("finding").rle_id() + 1)
