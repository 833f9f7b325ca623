"""The stored records with one side replaced, by a file or by the other side.

The side that stays keeps its entities' numbers, so its ids are never joined to its records.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from g2audit_stream.core.columns import Blobs, Table
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.ids import PART
from g2audit_stream.core.matches_only import follow_other_side
from g2audit_stream.core.sides import OTHER, SIDES, Side
from g2audit_stream.core.spill import Frames, mapped
from g2audit_stream.core.state import CLAIM, Rows, blank_rows, clear_side
from g2audit_stream.pipeline import keeping
from g2audit_stream.pipeline.load_checks import LoadChecks, Matched
from g2audit_stream.pipeline.logged import LoadLog
from g2audit_stream.store.consistent_scan import ConsistentScan
from g2audit_stream.store.generations import Staging
from g2audit_stream.store.numbered import Entities, NumberParts, RecordParts
from g2audit_stream.store.tables import numbering_in


class _Implied:
    """A matches-only side's implied entities, each in the part of its record."""

    def __init__(self, stored: ConsistentScan, side: Side) -> None:
        def found(part: int) -> pl.DataFrame:
            rows = stored.rows(side, part, ["id"])
            own = rows["id"].end_with(PART)
            ids = Blobs.from_series(rows["id"][own].series().cast(str).str.strip_suffix(PART))
            records = numbering_in(stored.head, "records").of(ids)
            return pl.DataFrame({"record": records, "entity": rows["number"][own]})

        parts = range(stored.count if side in stored.head.matches_only else 0)
        schema = pl.Schema({"record": pl.Int64, "entity": pl.Int64})
        self._parts = NumberParts.of(mapped(found, parts), "record", stored.count, schema)

    def among(self, part: int, entities: Ints) -> Mask:
        return np.isin(entities, self._parts[part]["entity"].to_numpy())


def _kept(stored: ConsistentScan, side: Side, part: int, *, has_claims: bool) -> Table:
    rows = stored.rows(side, part, ["id", *CLAIM] if has_claims else ["id"])
    return rows if has_claims else blank_rows(CLAIM, len(rows["id"])) | rows


class Frozen:
    """The records with their newer entities as their prior ones."""

    def __init__(self, stage: Staging, stored: ConsistentScan) -> None:
        self._stored, self._implied = stored, _Implied(stored, "newer")
        stage.head.renumbered["prior"] = dict(stage.head.renumbered["newer"])

    def parts(self, entities: Entities) -> Iterator[Table]:
        for side in SIDES:
            entities[side].kept = partial(_kept, self._stored, "newer", has_claims=side == "newer")
        return mapped(partial(self._part, entities), range(self._stored.count))

    def end(self) -> None:
        self._stored.drop("records")

    def _part(self, entities: Entities, part: int) -> Table:
        rows = self._stored.rows("records", part)
        clear_side(rows, "prior", np.arange(len(rows["id"])))
        rows["prior"], rows["prior_key"] = rows["newer"].copy(), rows["newer_key"]
        # The prior side is not matches-only, so there an implied record stands alone outright.
        implied = self._implied.among(part, rows["newer"])
        rows["prior"][implied] = entities["prior"].name(rows["id"][implied].series())
        return rows


class _Part(NamedTuple):
    rows: Table
    matched: Matched
    moves: pl.DataFrame | None


class Loaded:
    """The records with a file in place of one side. `checks` and `log` follow each reading."""

    def __init__(
        self,
        stage: Staging,
        stored: ConsistentScan,
        side: Side,
        file: Frames,
        as_of: int | None,
        *,
        discard: bool,
    ) -> None:
        """Unless they are to be discarded, HTTP events from `as_of` on outrank the file."""
        self._stage, self._stored, self._as_of = stage, stored, None if discard else as_of
        self._side: Side = side
        self._implied = {each: _Implied(stored, each) for each in SIDES}
        self._given, given = file, file.select("record", "entity", "match_key")
        self._file = RecordParts(given, stage.new.numbering("records"), stored.count)
        self._new_checks = partial(LoadChecks, stage, side, stored.count, discard=discard)
        # A first file does not say how old its records are. A later one brings arrivals.
        began = stage.head.sides[side].as_of or stage.now
        self._seen = began // 1000 if stage.began.totals.newer.records else 0

    def parts(self, entities: Entities) -> Iterator[Table]:
        stored = self._stored
        # The old ids of the replaced side keep their numbers too, so equal numbers mean no move.
        for side in SIDES:
            entities[side].kept = partial(_kept, stored, side, has_claims=side != self._side)
        self.checks, self.log = self._new_checks(), LoadLog(self._stage, stored.count)
        for part in mapped(partial(self._part, entities), range(stored.count)):
            self.checks.add(part.matched)
            self.log.add(part.moves)
            yield part.rows

    def end(self) -> None:
        """This may refuse the load."""
        self._stored.drop("records")
        del self._file
        self.checks.end(self._given, self._as_of)
        self.log.write(self._stored)

    def _part(self, entities: Entities, part: int) -> _Part:
        side, head, (file, ids) = self._side, self._stage.head, self._file[part]
        # 1. Find the file's records among the stored ones.
        rows = Rows.of(self._stage.new.numbering("records"), self._stored.rows("records", part))
        at = rows.name(ids)()
        before, after = rows.before, rows.after
        after["number"] = rows.numbers
        implied = {each: self._implied[each].among(part, before[each]) for each in SIDES}
        stated, given = before[side] * ~implied[side], np.zeros(len(rows), np.int64)
        given[at] = entities[side].name(file["entity"])

        # 2. Replace the side, except where a later event outranks the file.
        later = keeping.is_later(self._stage.began, side, before, self._as_of) & ~implied[side]
        clear_side(after, side, np.flatnonzero(~later))
        implied[side][:], taken = False, ~later[at]
        after[side][~later] = given[~later]
        keys = Blobs.from_series(file["match_key"].filter(taken))
        after[f"{side}_key"] = after[f"{side}_key"].put(at[taken], keys)
        other = after[OTHER[side]] * ~implied[OTHER[side]]
        after["seen"][(after["seen"] < 0) & (after["newer"] * ~implied["newer"] != 0)] = self._seen
        matched = Matched(
            after["id"], stated, given, {side: after[side] != 0, OTHER[side]: other != 0}, later
        )

        # 3. A matches-only side gains the records that it lacks.
        newer_ids = Blobs.blank(len(rows))
        if self.log.is_needed and side == "newer":
            newer_ids = newer_ids.put(at, Blobs.from_series(file["entity"]))
        for each, comes in follow_other_side(after, implied, head.matches_only):
            own = after["id"][comes] + PART
            after[each][comes] = entities[each].name(own.series())
            newer_ids = newer_ids.put(comes, own) if each == "newer" else newer_ids
        return _Part(after, matched, self.log.moves_of(before, after, newer_ids))
