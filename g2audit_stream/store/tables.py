"""Read an audit's tables: some rows for a commit or a query, or all of them as frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import polars as pl

from g2audit_stream.core import rosters
from g2audit_stream.core.columns import (
    Blobs,
    Table,
    fewer,
    only,
    stacked_tables,
)
from g2audit_stream.core.counts import Ints, Mask
from g2audit_stream.core.sides import SIDES, Side
from g2audit_stream.core.state import (
    CELL,
    LAYOUTS,
    RECORD,
    RECORDS,
    Numbering,
    RosterName,
    RowKind,
)
from g2audit_stream.errors import Conflict
from g2audit_stream.store import codec
from g2audit_stream.store.buckets import Buckets, Entries, latest
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.schema import Head
from g2audit_stream.store.transaction import Transaction

TABLE_OF: dict[RowKind, str] = {
    "records": "records",
    "prior": "prior:entities",
    "newer": "newer:entities",
}
LAST = 2**63 - 1  # no number is above it
UNNAMED = "unnamed-"  # begins the id that stands in for one whose row is lost

_COUNTS = ("size", "shared", "degree", "late")
_SCANS_PER_PART = 5


def numbering_in(head: Head, kind: RowKind) -> Numbering:
    return Numbering(kind, head.seed, head.renumbered[kind])


def lacks_entity(records: Table, side: Side) -> Mask:
    """Which of the records from `with_entities` name an entity whose row is missing."""
    lacks: Mask = (records[side] != 0) & (records[f"{side}_id"].lengths == 0)
    return lacks


def frame_of(records: Table, *more: str) -> pl.DataFrame:
    """RECORDS rows, and `more` columns as they are, from what `with_entities` gives."""
    sources = {"record": "id", "prior": "prior_id", "newer": "newer_id"}
    columns = []
    for name, kind in RECORDS.items():
        column = records[sources.get(name, name)]
        if name in SIDES:
            lost = np.flatnonzero(lacks_entity(records, name))
            column = column.put(lost, Blobs.of(f"{UNNAMED}{n}" for n in records[name][lost]))
        if isinstance(column, Blobs):
            columns.append(column.text_series().alias(name))
            continue
        blank = column == RECORD[name]
        if blank.all():  # most are, and this takes no memory
            columns.append(pl.Series(name, dtype=kind).clear(len(blank)))
        else:
            series = pl.Series(name, column).cast(kind, strict=False)
            columns.append(series.set(pl.Series(blank), None) if blank.any() else series)
    return pl.DataFrame(columns + [pl.Series(name, records[name]) for name in more])


class Tables(Buckets):
    """Reads one generation of an audit's tables as rows."""

    @staticmethod
    def of(transaction: Transaction) -> "Tables":
        return Tables(transaction.connection, transaction.store.keys, transaction.head)

    def numbering(self, kind: RowKind) -> Numbering:
        return numbering_in(self.head, kind)

    def ask(self, kind: RowKind, numbers: Ints) -> Callable[[], Table]:
        values = self._ask(TABLE_OF[kind], numbers)
        return lambda: {"number": numbers, **codec.decode(LAYOUTS[kind], values())}

    def cells(self, priors: Ints, newers: Ints) -> Ints:
        cells: Ints = self.cell_rows(priors, newers)["cell"]
        return cells

    def cell_rows(self, priors: Ints, newers: Ints) -> Table:
        return codec.decode(CELL, self._ask("cells", priors, newers)())

    def spilled(self, side: Side, roster: RosterName, owners: Ints) -> list[Ints]:
        ranges = (self.roster_range(side, roster, owner) for owner in owners.tolist())
        return list(map(spilled_records, self.connection.pipeline(ranges)))

    def roster_range(
        self, side: Side, roster: RosterName, owner: int, low: int = 0, high: int = LAST
    ) -> Command:
        """Reads the records from `low` to `high` of one spilled roster."""
        bounds = (b"[" + owner.to_bytes(8) + each.to_bytes(8) for each in (low, high))
        return ("ZRANGEBYLEX", self.key(f"{side}:{roster}"), *bounds)

    def members(self, side: Side, entities: Table) -> Ints:
        return rosters.listed(self, side, "members", entities["number"], entities).records

    def find(self, kind: RowKind, ids: Iterable[str]) -> Callable[[], Table]:
        """Like `ask`, but it gives only the rows that exist."""
        wanted = Blobs.of(ids)
        asked = self.ask(kind, self.numbering(kind).of(wanted))

        def found() -> Table:
            rows = asked()
            exists = rows["id"].equals(wanted) & (wanted.lengths > 0)
            return rows if exists.all() else only(rows, exists)

        return found

    def present_ids(self, records: Iterable[str]) -> Blobs:
        """Those of the record ids that are on either side."""
        found = self.find("records", records)()
        present: Blobs = found["id"][(found["prior"] | found["newer"]) != 0]
        return present

    def with_entities(self, records: Table, names: Sequence[str] = _COUNTS) -> Table:
        """A commit may empty an entity after its record was read, and that is then read again."""
        distinct = {side: fewer(records[side]) for side in SIDES}
        asked, found = {side: self.ask(side, distinct[side][0]) for side in SIDES}, dict(records)
        for side, (_, places) in distinct.items():
            rows = asked[side]()
            found |= {f"{side}_{name}": rows[name][places] for name in ("id", *names)}
        lost = lacks_entity(found, "prior") | lacks_entity(found, "newer")
        if lost.any():
            again = self.ask("records", records["number"][lost])()
            if any((again[side] != records[side][lost]).any() for side in SIDES):
                both = stacked_tables([only(found, ~lost), self.with_entities(again, names)])
                return only(both, lost.argsort(kind="stable").argsort())
        return found

    def records(self, numbers: Ints, *more: str) -> pl.DataFrame:
        """RECORDS rows. For `more`, see `frame_of`."""
        return frame_of(self.with_entities(self.ask("records", numbers)()), *more)

    def prior_records(self, *more: str) -> pl.DataFrame:
        """RECORDS rows for the whole prior side. Only for a sample, which is small."""
        members = self.members("prior", self.whole("prior:entities").rows("prior"))
        return self.records(np.unique(members), *more).drop_nulls("prior")

    def named_records(self, ids: Iterable[str]) -> pl.DataFrame:
        """A RECORDS row for each id, in order."""
        wanted = pl.DataFrame({"record": list(ids)}, {"record": pl.String})
        found = frame_of(self.with_entities(self.find("records", wanted["record"].unique())()))
        return wanted.join(found, on="record", how="left", maintain_order="left")

    def record_parts(self) -> Iterator[Table]:
        """All the records with their entities, a few thousand at a time."""
        scans = (self._scans([("records", bucket)]) for bucket in self.buckets("records"))
        scan = chain.from_iterable(_never_again(part for _, part in each) for each in scans)
        while parts := list(islice(scan, _SCANS_PER_PART)):
            yield self.with_entities(latest(parts).rows("records"))


def _never_again(steps: Iterator[Entries]) -> Iterator[Entries]:
    """Kvrocks keeps only its latest 16,384 cursors, and silently starts over from a lost one."""
    yield (first := next(steps))
    for step in steps:
        if np.isin(first.fields.numbers(), step.fields.numbers()).sum() > len(first.fields) / 2:
            raise Conflict("the store has lost this reading's place among the records: try again")
        yield step


def spilled_records(entries: list[bytes]) -> Ints:
    return codec.from_replies(entries).numbers()[1::2]
