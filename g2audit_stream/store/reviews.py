"""The review log, the marks on reviewed findings, and what an undo needs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Literal

import orjson
import polars as pl
from pydantic import BaseModel

from g2audit_stream.core.ids import PART, data_source_of, record_id_of
from g2audit_stream.errors import NotFound
from g2audit_stream.spelling import spelled
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.schema import parsed
from g2audit_stream.store.view import View
from g2audit_stream.tabular import Tabular

Action = Literal["accept", "confirm", "regroup", "unsure", "undo"]
MarkedVerdict = Literal["confirmed", "unsure"]

_BASELINE = "baseline"
_PER_READ = 500


@dataclass(frozen=True)
class SeenRecord:
    data_source: str
    record_id: str
    # An entity id is null where the side lacked the record, and empty where it stood alone.
    prior: str | None
    newer: str | None
    # The verdict: one number is one entity. 0 is in none of those, and null was not judged.
    group: int | None


@dataclass(frozen=True)
class Seen:
    """A finding as it was before its review."""

    category: str
    entity_id: str | None
    size: int
    damage: int
    records: list[SeenRecord]
    partial: bool  # it had more records


@dataclass(frozen=True)
class Review(Tabular):
    """One entry in the log of reviews: an `action` on a `finding`. Its `id` can undo it."""

    id: int  # counts from 1
    time: str
    action: Action
    finding: str
    note: str
    records: int  # that it moved in the baseline
    baseline: str  # changes when the prior side is replaced
    undoes: int | None = None
    undone_by: int | None = None
    reviewer: str = ""
    seen: Seen | None = None  # an undo has none, nor has a review from before the log kept it
    marks: list[str] = field(default_factory=list)  # the keys of the marks that it left


@dataclass(frozen=True)
class Mark:
    verdict: MarkedVerdict
    review: int
    time: str
    note: str
    reviewer: str
    record: int = 0  # the number of one of its finding's records, by which that is found again
    earlier: tuple["Mark", ...] = ()  # those that it hides, the latest first, for an undo

    def over(self, earlier: "Mark | None") -> "Mark":
        return replace(self, earlier=earlier._stack if earlier else ())

    def without(self, review: int) -> "Mark | None":
        left = tuple(each for each in self._stack if each.review != review)
        return replace(left[0], earlier=left[1:]) if left else None

    @property
    def _stack(self) -> tuple["Mark", ...]:
        return replace(self, earlier=()), *self.earlier


class Reversal(BaseModel):
    """What a correction did to the baseline."""

    records: list[str]
    entities: list[str | None]  # each record's, before
    match_keys: list[str | None]
    labels: list[str]  # each record's entity after
    sizes: dict[str, int]  # of all those entities, after

    def without(self, gone: set[str]) -> "Reversal":
        """Drop the `gone` records. One that stood alone was its own entity, so it is in `sizes`."""
        kept = [record not in gone for record in self.records]
        lists = {name: list(compress(values, kept)) for name, values in self if name != "sizes"}
        sizes = {entity: n for entity, n in self.sizes.items() if entity.rstrip(PART) not in gone}
        for record, label in zip(self.records, self.labels, strict=True):
            if record in gone and label in sizes:
                sizes[label] -= 1
        return Reversal(**lists, sizes=sizes)


class ReviewLog:
    """Writes are commands for the caller's commit."""

    def __init__(self, view: View) -> None:
        self._connection, self._baseline = view.connection, view.head.sides["prior"].generation
        self._log, self._marks, self._reversals = (
            view.store.keys.of(name) for name in ("reviews", "reviews:marks", "reviews:undo")
        )

    def length(self) -> int:
        return int(self._connection.call("LLEN", self._log))

    def between(self, first: int, last: int) -> list[Review]:
        found = (
            self._connection.call("LRANGE", self._log, first - 1, last - 1) if last >= first else []
        )
        return [parsed(Review, entry) for entry in found]

    def get(self, number: int) -> Review:
        if not 1 <= number <= self.length():
            raise NotFound(
                f"there is no review {number}: " + spelled("`g2audit review log` lists them")
            )
        return self.between(number, number)[0]

    def append(self, review: Review) -> Command:
        return ("RPUSH", self._log, orjson.dumps(review))

    def replace(self, review: Review) -> Command:
        return ("LSET", self._log, review.id - 1, orjson.dumps(review))

    def marks(self, keys: Sequence[str]) -> Iterator[tuple[str, Mark]]:
        """Asks now, and waits for the reply when it is read."""
        replies = self._connection.send([("HMGET", self._marks, *keys)] if keys else [])
        found = zip(keys, chain.from_iterable(replies), strict=True)
        return ((key, parsed(Mark, mark)) for key, mark in found if mark)

    def all_marks(self) -> Iterator[dict[str, Mark]]:
        """Read all the marks, in parts. A mark may come more than once."""
        cursor = None
        while cursor != b"0":
            scan = ("HSCAN", self._marks, cursor or 0, "COUNT", _PER_READ)
            cursor, found = self._connection.call(*scan)
            if pairs := list(zip(found[::2], found[1::2], strict=True)):
                yield {key.decode(): parsed(Mark, mark) for key, mark in pairs}

    def mark(self, key: str, mark: Mark) -> Command:
        return ("HSET", self._marks, key, orjson.dumps(mark))

    def unmark(self, key: str) -> Command:
        return ("HDEL", self._marks, key)

    def reversal(self, review: Review) -> Reversal:
        return Reversal.model_validate_json(
            self._connection.call("HGET", self._reversals, review.id)
        )

    def keep_reversal(self, review: Review, reversal: Reversal) -> Iterator[Command]:
        """Store what an undo needs.

        Reversals made on a replaced baseline are useless, so drop them.
        """
        if self._connection.call("HGET", self._reversals, _BASELINE) != review.baseline.encode():
            yield ("UNLINK", self._reversals)
        stored = reversal.model_dump_json()
        yield ("HSET", self._reversals, _BASELINE, review.baseline, review.id, stored)

    def corrected_entities(self) -> dict[str, int]:
        """The baseline's entities that reviews have corrected, each with one of those reviews."""
        baseline, reversals = self._all_reversals()
        if baseline != self._baseline:
            return {}
        return {entity: review for review, each in reversals.items() for entity in each.sizes}

    def drop_reversal(self, review: Review) -> Command:
        return ("HDEL", self._reversals, review.id)

    def forgetting(self, records: Collection[str]) -> Iterator[Command]:
        """Take these stored ids out of the log, and out of what an undo would put back."""
        record, wanted = pl.col("record"), pl.DataFrame({"record": list(records)}, {"record": str})
        names = set(wanted.select(source=data_source_of(record), id=record_id_of(record)).rows())
        for first in range(1, self.length() + 1, _PER_READ):
            for review in self.between(first, first + _PER_READ - 1):
                if seen := review.seen:
                    kept = [r for r in seen.records if (r.data_source, r.record_id) not in names]
                    if len(kept) < len(seen.records):
                        seen = replace(seen, records=kept, partial=True)
                        yield self.replace(replace(review, seen=seen))
        gone = set(records)
        for number, reversal in self._all_reversals()[1].items():
            if not gone.isdisjoint(reversal.records):
                yield ("HSET", self._reversals, number, reversal.without(gone).model_dump_json())

    def _all_reversals(self) -> tuple[str, dict[int, Reversal]]:
        """The baseline that they were made on, and each by its review."""
        found = self._connection.call("HGETALL", self._reversals)
        stored = dict(zip(found[::2], found[1::2], strict=True))
        baseline = stored.pop(_BASELINE.encode(), b"").decode()
        return baseline, {int(n): Reversal.model_validate_json(r) for n, r in stored.items()}
